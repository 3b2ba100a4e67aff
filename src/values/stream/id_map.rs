//! A map sorted by entry ID, for pending entries. Each ID has `W` numbers.

use std::cmp::Ordering;

use super::Id;
use crate::values::item::Item;
use crate::values::parts::{Directory, End, Owners, Part, PartResult, Parts, Tree};

#[derive(Clone, Default)]
pub struct IdMap<const W: usize> {
    rows: Tree<u128, W>,
}

impl<const W: usize> IdMap<W> {
    pub(super) fn new(is_stored: bool) -> Self {
        Self { rows: Tree { directory: Directory::new(is_stored) } }
    }

    pub(super) fn restore(input: &mut &[u8], owners: Option<&mut Owners>) -> Option<Self> {
        Some(Self { rows: Tree { directory: Directory::restore(input, owners)? } })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn directory(&self) -> &Directory<u128> {
        &self.rows.directory
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.rows.directory.store(parts);
    }

    /// The one part in which an ID can be.
    pub fn part_for(&self, id: Id) -> Option<Part<'_>> {
        self.rows.slot_for(Some(id.into()), |_| Ordering::Equal).map(|slot| slot.part)
    }

    pub fn get(&self, parts: &mut Parts<'_>, id: Id) -> PartResult<Option<[i64; W]>> {
        Ok(self.rows.seek(parts, Some(id.into()), |_| Ordering::Equal)?.1.map(numbers))
    }

    /// The ID of this rank, if there is one.
    pub fn id_at(&self, parts: &mut Parts<'_>, rank: usize) -> PartResult<Option<Id>> {
        Ok(self.rows.get(parts, rank)?.map(|(_, (id, _))| id.into()))
    }

    /// Shows `visit` the IDs from `start` on, until it returns false.
    pub fn visit_from(
        &self,
        parts: &mut Parts<'_>,
        start: Id,
        mut visit: impl FnMut(&mut Parts<'_>, Id, [i64; W]) -> PartResult<bool>,
    ) -> PartResult<()> {
        let position = self.rows.seek(parts, Some(start.into()), |_| Ordering::Equal)?.0;
        let ranks = self.rows.rank(position)..self.len();
        self.rows.visit_while(parts, ranks, End::Front, |parts, (id, row)| {
            visit(parts, id.into(), numbers(row))
        })
    }

    /// Returns the numbers that it replaces.
    pub(super) fn insert(
        &mut self,
        parts: &mut Parts<'_>,
        id: Id,
        new: [i64; W],
    ) -> PartResult<Option<[i64; W]>> {
        self.replace(parts, id, Some(new))
    }

    pub(super) fn remove(&mut self, parts: &mut Parts<'_>, id: Id) -> PartResult<Option<[i64; W]>> {
        self.replace(parts, id, None)
    }

    fn replace(
        &mut self,
        parts: &mut Parts<'_>,
        id: Id,
        new: Option<[i64; W]>,
    ) -> PartResult<Option<[i64; W]>> {
        let (position, old) = self.rows.seek(parts, Some(id.into()), |_| Ordering::Equal)?;
        let old = old.map(numbers);
        if old != new {
            let row = new.map(|new| (id.into(), new.map(Item::Integer)));
            self.rows.splice(parts, position, old.is_some().into(), row);
        }
        Ok(old)
    }
}

/// The IDs and numbers in one of a map's parts.
pub fn ids_in<const W: usize>(part: &[u8]) -> impl Iterator<Item = (Id, [i64; W])> {
    crate::values::packed::rows::<u128, W>(part).map(|(id, row)| (id.into(), numbers(row)))
}

fn numbers<const W: usize>(row: [Item<'_>; W]) -> [i64; W] {
    row.map(|item| item.integer().expect("a map of IDs holds only numbers"))
}
