//! Makes a hash, set or sorted set of any size from elements in any order, in bounded RAM.
//!
//! Inserting them one by one would read and rewrite a part for each. So they are sorted first, and
//! each part is written once.

use smallvec::SmallVec;

use super::hash_field::row;
use super::item::Item;
use super::long::Stub;
use super::parts::{Appender, PartResult, Parts, Ranked, Sorter, whole};
use super::sorted_set::{Large, score};
use super::table::{Table, hash_of};
use super::{Hash, LARGEST_PACKED, Set, SortedSet};

/// The tags, lengths and score in a packed sorted set's row.
const MOST_ROW_OVERHEAD: usize = 26;

/// Names, each with some bytes.
#[derive(Default)]
struct ByName(Sorter);

impl ByName {
    #[inline]
    fn push(&mut self, parts: &mut Parts<'_>, name: &[u8], value: &[u8]) {
        let name = parts.keep(name);
        self.0.push(parts, hash_of(&name).into(), &name, value);
    }

    /// Shows `visit` each name once, in the order of a table. It comes with its hash, and with what
    /// `merge` has made of its values in the order they came.
    fn drain(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(&mut Vec<u8>, &[u8]),
        mut visit: impl FnMut(&mut Parts<'_>, u32, [&[u8]; 2]),
    ) -> PartResult<()> {
        let (mut hash, mut name, mut value) = (None, Vec::new(), Vec::new());
        self.0.drain(parts, |parts, record| -> PartResult<()> {
            match hash.replace(record.key as u32) {
                Some(_) if name == record.name => merge(&mut value, record.value),
                previous => {
                    if let Some(hash) = previous {
                        visit(parts, hash, [&name, &value]);
                    }
                    record.name.clone_into(&mut name);
                    record.value.clone_into(&mut value);
                }
            }
            Ok(())
        })?;
        if let Some(hash) = hash {
            visit(parts, hash, [&name, &value]);
        }
        Ok(())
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
        let mut rows = Appender::default();
        large.drain(
            parts,
            |_, _| {},
            |parts, hash, [member, _]| rows.push(parts, (hash, [Item::new(member)])),
        )?;
        Ok(Table { rows: rows.finish(parts) }.into())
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
        let mut rows = Appender::default();
        self.fields.drain(parts, keep_last, |parts, hash, [name, sorted]| {
            let (&expiry_length, rest) = sorted.split_last().expect("it ends with a length");
            let (value, expiry) = rest.split_at(rest.len() - usize::from(expiry_length));
            let expires_at = expiry.try_into().ok().map(i64::from_ne_bytes);
            rows.push(parts, (hash, row(name, value, expires_at)));
        })?;
        Ok(Table { rows: rows.finish(parts) }.into())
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
        // The members so far, for as long as all of them can be packed.
        let (mut few, mut few_bytes) = (Some(Vec::<(f64, u32, SmallVec<[u8; 24]>)>::new()), 0);
        let mut large = LargeBuilder::default();
        self.drain(parts, merge, |parts, hash, member, score| {
            few_bytes += member.len() + MOST_ROW_OVERHEAD;
            let fits = |few: &&mut Vec<_>| {
                few_bytes <= LARGEST_PACKED
                    && parts.limits().packs_sorted_set(few.len() + 1, member)
            };
            if let Some(few) = few.as_mut().filter(fits) {
                return few.push((score, hash, SmallVec::from_slice(member)));
            }
            for (score, hash, member) in few.take().into_iter().flatten() {
                large.push(parts, hash, &member, score);
            }
            large.push(parts, hash, member, score);
        })?;
        let Some(mut few) = few else { return large.finish(parts).map(SortedSet::from) };
        few.sort_unstable_by(|one, other| {
            let by_score = score::sort_key(one.0).cmp(&score::sort_key(other.0));
            by_score.then_with(|| one.2.cmp(&other.2))
        });
        let mut small = SortedSet::default();
        small.extend(parts, few.iter().map(|(score, _, member)| (member, *score)))?;
        Ok(small)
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
        let mut large = LargeBuilder::default();
        self.drain(parts, merge, |parts, hash, member, score| {
            large.push(parts, hash, member, score)
        })?;
        large.finish(parts)
    }

    fn drain(
        self,
        parts: &mut Parts<'_>,
        merge: impl Fn(f64, f64) -> f64,
        mut visit: impl FnMut(&mut Parts<'_>, u32, &[u8], f64),
    ) -> PartResult<()> {
        let merge = |so_far: &mut Vec<u8>, next: &[u8]| {
            let merged = merge(read_score(so_far), read_score(next));
            so_far.copy_from_slice(&merged.to_ne_bytes());
        };
        self.0.drain(parts, merge, |parts, hash, [member, score]| {
            visit(parts, hash, member, read_score(score))
        })
    }
}

/// Takes distinct members in the order of a table.
#[derive(Default)]
struct LargeBuilder {
    rows: Appender<u32, 2>,
    by_score: Sorter,
    /// Stubs do not sort as their members do, so these are inserted one by one.
    stubs: Sorter,
}

impl LargeBuilder {
    #[inline]
    fn push(&mut self, parts: &mut Parts<'_>, hash: u32, member: &[u8], score: f64) {
        if Stub::of(member).is_some() {
            return self.stubs.push(parts, hash.into(), member, &score.to_ne_bytes());
        }
        self.rows.push(parts, (hash, [Item::new(member), score::pack(score, &mut [0; 8])]));
        self.by_score.push(parts, score::sort_key(score), member, &score.to_ne_bytes());
    }

    fn finish(self, parts: &mut Parts<'_>) -> PartResult<Large> {
        let scores = Table { rows: self.rows.finish(parts) };
        let mut order = Appender::default();
        self.by_score.drain(parts, |parts, record| -> PartResult<()> {
            order.push(parts, (read_score(record.value), [Item::new(record.name)]));
            Ok(())
        })?;
        let mut large = Large { scores, order: order.finish(parts) };
        large.store_parts_together(parts);
        self.stubs.drain(parts, |parts, stub| {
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
