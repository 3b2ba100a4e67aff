//! Hashes: fields and values packed in insertion order while small, then a table.

use std::ops::Range;

use super::item::Item;
use super::limits::LARGEST_PACKED;
use super::named::{Named, whole_scan};
use super::packed::Packed;
use super::packer::Packer;
use super::parts::{Directory, End, Layout, Part, PartResult, Parts, Ranked};
use super::table::Table;
use super::{Element, Limits};

/// A field, its value, and room for the time at which it expires.
pub const ROW_WIDTH: usize = 3;

#[derive(Clone)]
pub struct Hash(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed<(), 2>),
    Large(Box<Table<ROW_WIDTH>>),
}

/// A field and its value.
pub type Pair<'a> = (Element<'a>, Element<'a>);

impl Default for Hash {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl From<Table<ROW_WIDTH>> for Hash {
    fn from(table: Table<ROW_WIDTH>) -> Self {
        Self(Form::Large(Box::new(table)))
    }
}

/// Zero stands for no expiry, and takes only its tag.
#[inline]
pub(super) fn table_row<'a>(field: &'a [u8], value: &'a [u8]) -> [Item<'a>; ROW_WIDTH] {
    [Item::new(field), Item::new(value), Item::Integer(0)]
}

impl Hash {
    /// An empty hash that is already in the large form.
    pub fn large() -> Self {
        Table::default().into()
    }

    /// An empty hash in the form that `count` fields call for.
    pub fn with_capacity(count: usize, limits: &Limits) -> Self {
        if count > limits.hash_max_entries { Self::large() } else { Self::default() }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    #[inline]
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
            Form::Large(table) => size_of_val(&**table) + table.rows.directory.heap_bytes(),
        }
    }

    /// `None` while it is packed.
    pub fn directory(&self) -> Option<&Directory<u32>> {
        if let Form::Large(table) = &self.0 { Some(&table.rows.directory) } else { None }
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        if let Form::Large(table) = &mut self.0 {
            table.rows.directory.store(parts);
        }
    }

    #[inline]
    pub fn get<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        field: &[u8],
    ) -> PartResult<Option<Element<'a>>> {
        Ok(match &self.0 {
            Form::Packed(packed) => {
                packed.rows().search(Item::new(field)).map(|(_, row)| row[1].element())
            }
            Form::Large(table) => table.find(parts, field)?.1.map(|row| row[1].element()),
        })
    }

    /// Sets `field` and says whether it is new.
    #[inline]
    pub fn insert(
        &mut self,
        parts: &mut Parts<'_>,
        field: &[u8],
        value: &[u8],
    ) -> PartResult<bool> {
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Large(table) => {
                let (row, (spot, old)) = (table_row(field, value), table.find(parts, field)?);
                let is_new = old.is_none();
                if old != Some(row) {
                    table.put(parts, spot, row);
                }
                return Ok(is_new);
            }
        };
        let (name, len) = (Item::new(field), packed.len());
        let replaced = (packed.rows().search(name)).map_or(len..len, |(index, _)| index..index + 1);
        let is_new = replaced.is_empty();
        if parts.limits().packs_hash(len + usize::from(is_new), [field, value])
            && packed.bytes.len() + field.len() + value.len() <= LARGEST_PACKED
        {
            packed.splice(replaced, Some(((), [name, Item::new(value)])));
            return Ok(is_new);
        }
        let mut large = Self::large();
        let pairs = packed.rows().map(|((), [field, value])| (field.element(), value.element()));
        large.extend(parts, pairs.chain([(field.into(), value.into())]))?;
        *self = large;
        Ok(is_new)
    }

    /// Inserts every pair. An empty hash is filled fastest in the order that another gave them.
    pub fn extend<E: AsRef<[u8]>>(
        &mut self,
        parts: &mut Parts<'_>,
        pairs: impl IntoIterator<Item = (E, E)>,
    ) -> PartResult<()> {
        let (mut pairs, limits) = (pairs.into_iter().peekable(), parts.limits());
        match (self.is_empty(), &mut self.0) {
            (true, Form::Packed(packed)) => {
                *packed = Packer::pack_while(&mut pairs, |packer, (field, value)| {
                    let pair = [field.as_ref(), value.as_ref()];
                    limits.packs_hash(packer.rows().len() + 1, pair)
                        && packer.push_distinct(pair[0], pair.map(Item::new))
                });
            }
            (true, Form::Large(table)) => {
                table.fill_while_in_order(parts, &mut pairs, |(field, value)| {
                    table_row(field.as_ref(), value.as_ref())
                })
            }
            (false, _) => {}
        }
        pairs.try_for_each(|(field, value)| {
            self.insert(parts, field.as_ref(), value.as_ref()).map(drop)
        })
    }
}

impl Ranked for Hash {
    type Item<'a> = Pair<'a>;

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn layout(&self) -> Option<&dyn Layout> {
        Some(self.directory()?)
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Pair<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        match &self.0 {
            Form::Packed(packed) => {
                let visit = |((), [field, value]): (_, [Item<'_>; 2])| {
                    visit(parts, (field.element(), value.element()))
                };
                packed.rows().slice(ranks).visit_while(from, visit).map(drop)
            }
            Form::Large(table) => {
                table.rows.visit_while(parts, ranks, from, |parts, (_, [field, value, _])| {
                    visit(parts, (field.element(), value.element()))
                })
            }
        }
    }
}

impl Named for Hash {
    #[inline]
    fn is_in_parts(&self) -> bool {
        self.directory().is_some_and(Directory::is_stored)
    }

    #[inline]
    fn part_for(&self, field: &[u8]) -> Option<Part<'_>> {
        if let Form::Large(table) = &self.0 { table.part_for(field) } else { None }
    }

    #[inline]
    fn remove(&mut self, parts: &mut Parts<'_>, field: &[u8]) -> PartResult<bool> {
        match &mut self.0 {
            Form::Packed(packed) => Ok(packed.remove_named(field)),
            Form::Large(table) => {
                let spot = table.find(parts, field)?.0;
                Ok(table.remove(parts, spot))
            }
        }
    }

    fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
        visit: impl FnMut(Pair<'_>),
    ) -> PartResult<u64> {
        let (next, ranks) = match &self.0 {
            Form::Packed(packed) => whole_scan(packed.len()),
            Form::Large(table) => table.scan(parts, cursor, count)?,
        };
        self.visit(parts, ranks, End::Front, visit).map(|()| next)
    }
}
