//! Hashes: fields and values packed in insertion order while small, then a table.

use std::ops::Range;

use either::Either;

use super::item::Item;
use super::packed::Packed;
use super::packer::Packer;
use super::table::Table;
use super::{Element, Limits};

#[derive(Clone)]
pub struct Hash(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed<(), 2>),
    Large(Box<Table<2>>),
}

/// A field and its value.
pub type Pair<'a> = (Element<'a>, Element<'a>);

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl Hash {
    /// An empty hash that is already in the large form.
    pub fn large() -> Self {
        Self(Form::Large(Box::default()))
    }

    /// An empty hash in the form that `count` fields call for.
    pub fn with_capacity(count: usize, limits: &Limits) -> Self {
        if count > limits.hash_max_entries { Self::large() } else { Self::default() }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len(),
            Form::Large(table) => table.rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Large(table) => table.heap_bytes(),
        }
    }

    pub fn get(&self, field: &[u8]) -> Option<Element<'_>> {
        Some(match &self.0 {
            Form::Packed(packed) => packed.rows().search(Item::new(field))?.1[1].element(),
            Form::Large(table) => table.spill.element(table.find(field).1?[1]),
        })
    }

    /// The pair at `index` in iteration order. A random index gives a fair pick.
    pub fn at(&self, index: usize) -> Option<Pair<'_>> {
        self.range(index..index.saturating_add(1)).next()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Pair<'_>> + Clone {
        self.range(0..self.len())
    }

    /// One step of HSCAN: the next cursor, and about `count` pairs (all of them while packed).
    pub fn scan(
        &self,
        cursor: u64,
        count: usize,
    ) -> (u64, impl ExactSizeIterator<Item = Pair<'_>> + Clone) {
        let (next, indexes) = match &self.0 {
            Form::Packed(packed) => (0, 0..packed.len()),
            Form::Large(table) => table.scan(cursor, count),
        };
        (next, self.range(indexes))
    }

    /// Sets `field` and says whether it is new.
    pub fn insert(&mut self, field: &[u8], value: &[u8], limits: &Limits) -> bool {
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Large(table) => return table.insert([field, value]),
        };
        let (name, len) = (Item::new(field), packed.len());
        let replaced = (packed.rows().search(name)).map_or(len..len, |(index, _)| index..index + 1);
        let is_new = replaced.is_empty();
        if !limits.packs_hash(len + usize::from(is_new), [field, value]) {
            self.unpack();
            return self.insert(field, value, limits);
        }
        packed.splice(replaced, Some(((), [name, Item::new(value)])));
        is_new
    }

    /// Inserts every pair; fastest for pairs in the order that another hash gave them.
    pub fn extend<E: AsRef<[u8]>>(
        &mut self,
        pairs: impl IntoIterator<Item = (E, E)>,
        limits: &Limits,
    ) {
        let mut pairs = pairs.into_iter().peekable();
        if self.is_packed() && self.is_empty() {
            self.0 = Form::Packed(Packer::pack_while(&mut pairs, |packer, (field, value)| {
                let pair = [field.as_ref(), value.as_ref()];
                limits.packs_hash(packer.rows().len() + 1, pair)
                    && packer.push_distinct(pair[0], pair.map(Item::new))
            }));
        }
        loop {
            if let Form::Large(table) = &mut self.0 {
                return table.extend(pairs.map(Into::into));
            }
            let Some((field, value)) = pairs.next() else { return };
            self.insert(field.as_ref(), value.as_ref(), limits);
        }
    }

    /// Removes `field` and says whether it was there.
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) => packed.remove_named(field),
            Form::Large(table) => table.remove(table.find(field).0),
        }
    }

    fn range(&self, indexes: Range<usize>) -> impl ExactSizeIterator<Item = Pair<'_>> + Clone {
        match &self.0 {
            Form::Packed(packed) => Either::Left(
                (packed.rows().slice(indexes))
                    .map(|((), [field, value])| (field.element(), value.element())),
            ),
            Form::Large(table) => {
                Either::Right(table.rows.range(indexes).map(|(_, [field, value])| {
                    (table.spill.element(field), table.spill.element(value))
                }))
            }
        }
    }

    fn unpack(&mut self) {
        let mut large = Self::large();
        large.extend(self.iter(), &Limits::NONE);
        *self = large;
    }
}
