//! Makes a hash, set or sorted set of any size from elements in any order, in bounded RAM.
//!
//! Inserting them one by one would read and rewrite a part for each. So they are sorted first, and
//! each part is written once.

use super::hash_field::row;
use super::item::Item;
use super::long::Stub;
use super::parts::{Appender, End, PartResult, Parts, Ranked, Sorter, whole};
use super::sorted_set::{Large, score};
use super::table::{Table, hash_of};
use super::{Hash, Set, SortedSet};

/// Names, each with some bytes.
#[derive(Default)]
struct ByName(Sorter);

impl ByName {
    #[inline]
    fn push(&mut self, parts: &mut Parts<'_>, name: &[u8], value: &[u8]) {
        let name = parts.keep(name);
        self.0.push(parts, hash_of(&name).into(), &name, value);
    }

    /// `append` gets each name once, with what `merge` has made of its values in the order they came.
    fn into_table<const W: usize>(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(&mut Vec<u8>, &[u8]),
        mut append: impl FnMut(&mut Parts<'_>, &mut Appender<u32, W>, u32, [&[u8]; 2]),
    ) -> PartResult<Table<W>> {
        let mut rows = Appender::default();
        let (mut hash, mut name, mut value) = (None, Vec::new(), Vec::new());
        self.0.drain(parts, |parts, record| -> PartResult<()> {
            match hash.replace(record.key as u32) {
                Some(_) if name == record.name => merge(&mut value, record.value),
                previous => {
                    if let Some(hash) = previous {
                        append(parts, &mut rows, hash, [&name, &value]);
                    }
                    record.name.clone_into(&mut name);
                    record.value.clone_into(&mut value);
                }
            }
            Ok(())
        })?;
        if let Some(hash) = hash {
            append(parts, &mut rows, hash, [&name, &value]);
        }
        Ok(Table { rows: rows.finish(parts) })
    }
}

/// Members go into a small set for as long as they fit one, and are sorted only after that.
#[derive(Default)]
pub struct SetBuilder {
    small: Set,
    large: Option<ByName>,
}

impl SetBuilder {
    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, member: &[u8]) {
        if self.large.is_none()
            && self.small.insert_if_it_stays_small(member, parts.limits()).is_some()
        {
            return;
        }
        let large = self.large.get_or_insert_with(|| {
            let mut large = ByName::default();
            whole(self.small.visit_all(parts, |parts, member| {
                large.push(parts, &member, &[]);
                Ok(())
            }));
            large
        });
        large.push(parts, member, &[]);
    }

    pub fn finish(self, parts: &mut Parts<'_>) -> PartResult<Set> {
        let Some(large) = self.large else { return Ok(self.small) };
        let table = large.into_table(
            parts,
            |_, _| {},
            |parts, rows, hash, [member, _]| rows.push(parts, (hash, [Item::new(member)])),
        );
        table.map(Set::from)
    }
}

/// For a hash that is known to be large.
#[derive(Default)]
pub struct HashBuilder {
    fields: ByName,
    /// What is sorted with a name: the value, then any expiry, then that one's length.
    scratch: Vec<u8>,
}

impl HashBuilder {
    #[inline]
    pub fn push(
        &mut self,
        parts: &mut Parts<'_>,
        name: &[u8],
        value: &[u8],
        expires_at: Option<i64>,
    ) {
        let expiry = expires_at.map(i64::to_ne_bytes);
        let expiry = expiry.as_slice().as_flattened();
        parts.keep(value)[..].clone_into(&mut self.scratch);
        self.scratch.extend(expiry.iter().chain([&(expiry.len() as u8)]));
        self.fields.push(parts, name, &self.scratch);
    }

    /// A field that came twice has its last value.
    pub fn finish(self, parts: &mut Parts<'_>) -> PartResult<Hash> {
        let keep_last = |value: &mut Vec<u8>, last: &[u8]| last.clone_into(value);
        let table =
            self.fields.into_table(parts, keep_last, |parts, rows, hash, [name, sorted]| {
                let (&expiry_length, rest) = sorted.split_last().expect("it ends with a length");
                let (value, expiry) = rest.split_at(rest.len() - usize::from(expiry_length));
                rows.push(
                    parts,
                    (hash, row(name, value, expiry.try_into().ok().map(i64::from_ne_bytes))),
                );
            });
        table.map(Hash::from)
    }
}

#[derive(Default)]
pub struct SortedSetBuilder(ByName);

impl SortedSetBuilder {
    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, member: &[u8], score: f64) {
        self.0.push(parts, member, &score.to_ne_bytes());
    }

    /// `merge` makes one score of those that a member came with, in the order they came.
    pub fn finish(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(f64, f64) -> f64,
    ) -> PartResult<SortedSet> {
        if let Some(small) = self.as_packed(parts, &merge) {
            return Ok(small);
        }
        let large = self.finish_large(parts, merge)?;
        if large.len() > parts.limits().sorted_set_max_entries {
            return Ok(large);
        }
        let mut small = SortedSet::default();
        large.visit_while(parts, 0..large.len(), End::Front, |parts, (member, score)| {
            small.insert(parts, &member, score).map(|_| small.is_packed())
        })?;
        Ok(if small.is_packed() { small } else { large })
    }

    /// `None` unless so few members came that they can be packed one by one, unsorted.
    fn as_packed(&self, parts: &Parts<'_>, merge: impl Fn(f64, f64) -> f64) -> Option<SortedSet> {
        let (Self(ByName(members)), limits) = (self, parts.limits());
        let mut small = SortedSet::default();
        for member in
            members.unsorted().filter(|_| members.len() <= limits.sorted_set_max_entries)?
        {
            if !limits.packs_sorted_set(0, member.name) {
                return None;
            }
            let score = read_score(member.value);
            let merged = |old: Option<f64>| Some(old.map_or(score, |old| merge(old, score)));
            whole(small.update(&mut Parts::Whole(limits), member.name, merged));
        }
        small.is_packed().then_some(small)
    }

    /// The same in the large form, however few the members are.
    pub fn finish_large(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(f64, f64) -> f64,
    ) -> PartResult<SortedSet> {
        self.into_large(parts, merge).map(SortedSet::from)
    }

    pub(super) fn into_large(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(f64, f64) -> f64,
    ) -> PartResult<Large> {
        let merge = |so_far: &mut Vec<u8>, next: &[u8]| {
            let merged = merge(read_score(so_far), read_score(next));
            so_far.copy_from_slice(&merged.to_ne_bytes());
        };
        // Stubs do not sort as their members do, so those members are inserted one by one.
        let (mut by_score, mut stubs) = (Sorter::default(), Sorter::default());
        let scores = self.0.into_table(parts, merge, |parts, rows, hash, [member, score]| {
            if Stub::of(member).is_some() {
                return stubs.push(parts, hash.into(), member, score);
            }
            rows.push(
                parts,
                (hash, [Item::new(member), score::pack(read_score(score), &mut [0; 8])]),
            );
            by_score.push(parts, score::sort_key(read_score(score)), member, score);
        })?;
        let mut order = Appender::default();
        by_score.drain(parts, |parts, record| -> PartResult<()> {
            order.push(parts, (read_score(record.value), [Item::new(record.name)]));
            Ok(())
        })?;
        let mut large = Large { scores, order: order.finish(parts) };
        large.store_parts_together(parts);
        stubs.drain(parts, |parts, stub| {
            parts.make_room();
            large.update(parts, stub.name, |_| Some(read_score(stub.value))).map(drop)
        })?;
        Ok(large)
    }
}

#[inline]
fn read_score(bytes: &[u8]) -> f64 {
    f64::from_ne_bytes(bytes.try_into().expect("it is a score"))
}
