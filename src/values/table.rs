//! The lookup table of a large hash, set or sorted set: rows in the order of their first item's hash.
//!
//! The hash is keyed once for the process, so the order depends on nothing but the contents. A scan
//! cursor is simply the next hash, and it outlives any rebuild of the table.
//!
//! The rows sit in a shallow tree, not in a directory of buckets. Copying one set into another feeds
//! it in hash order, which would pile everything into a directory's first buckets; a tree does not
//! mind, never rehashes, and its counts make a random pick exactly fair.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::LazyLock;

use super::item::Item;
use super::packed::allocation_size;
use super::rows::RowWriter;
use super::spill::Spill;
use super::tree::{Position, Tree};

static HASHER: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);

#[inline]
pub fn hash_of(name: &[u8]) -> u32 {
    (HASHER.hash_one(name) >> 32) as u32
}

/// Each row is a name and `W - 1` more items. Names longer than `MAX_INLINE` are spilled.
#[derive(Clone, Default)]
pub struct Table<const W: usize, const MAX_INLINE: usize = 127> {
    pub rows: Tree<u32, W>,
    pub spill: Spill,
}

/// Where a name is or would go. Good until the table's rows next change.
#[derive(Clone, Copy)]
pub struct Slot {
    hash: u32,
    position: Position,
    /// If the name is there, the spill id of each item in its row.
    occupant: Option<[Option<usize>; 2]>,
}

impl<const W: usize, const MAX_INLINE: usize> Table<W, MAX_INLINE> {
    pub fn heap_bytes(&self) -> usize {
        allocation_size(size_of::<Self>()) + self.rows.heap_bytes() + self.spill.heap_bytes()
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> (Slot, Option<[Item<'_>; W]>) {
        let hash = hash_of(name);
        let (position, row) = self.rows.seek(Some(hash), |item| self.compare(item, name));
        let occupant = row.map(|row| [0, 1].map(|column| row.get(column)?.spill_id()));
        (Slot { hash, position, occupant }, row)
    }

    #[inline]
    pub fn compare(&self, stored: Item<'_>, name: &[u8]) -> Ordering {
        (*self.spill.element(stored)).cmp(name)
    }

    /// Adds or replaces the row at `slot` with the one that `row` builds around the stored name,
    /// and returns that name.
    pub fn put<'n: 'v, 'v>(
        &mut self,
        slot: Slot,
        name: &'n [u8],
        row: impl FnOnce(Item<'v>, &mut Spill) -> [Item<'v>; W],
    ) -> Item<'n> {
        let [name_id, value_id] = slot.occupant.unwrap_or_default();
        value_id.into_iter().for_each(|id| self.spill.release(id));
        let name = name_id.map_or_else(|| self.spill.store(name, MAX_INLINE), Item::Spilled);
        let row = (slot.hash, row(name, &mut self.spill));
        self.rows.splice(slot.position, usize::from(slot.occupant.is_some()), Some(row));
        name
    }

    /// Removes the row at `slot` and says whether there was one.
    pub fn remove(&mut self, slot: Slot) -> bool {
        let Some(ids) = slot.occupant else { return false };
        ids.into_iter().flatten().for_each(|id| self.spill.release(id));
        self.rows.splice(slot.position, 1, None);
        true
    }

    pub fn remove_at(&mut self, rank: usize) {
        self.rows.remove_range(rank..rank.saturating_add(1), |rows| {
            if !self.spill.is_empty() {
                let ids = rows.flat_map(|(_, items)| items).filter_map(Item::spill_id);
                ids.for_each(|id| self.spill.release(id));
            }
        });
    }

    /// Puts many rows, each a name and `W - 1` more elements. Those that come in the table's own
    /// order, as after a swap, are appended without a search.
    pub fn extend<E: AsRef<[u8]>>(&mut self, rows: impl Iterator<Item = [E; W]>) {
        let mut pending = RowWriter::default();
        let mut highest = self.rows.last().map(|(hash, _)| hash);
        for row in rows {
            let row = row.each_ref().map(AsRef::as_ref);
            let hash = hash_of(row[0]);
            if highest < Some(hash) {
                highest = Some(hash);
                let items = row.map(|bytes| self.spill.store(bytes, MAX_INLINE));
                self.rows.append(&mut pending, (hash, items));
            } else {
                self.rows.flush(&mut pending);
                self.insert(row);
            }
        }
        self.rows.flush(&mut pending);
    }

    /// Puts a name and `W - 1` more elements, and says whether the name is new.
    pub fn insert(&mut self, row: [&[u8]; W]) -> bool {
        let (slot, old) = self.find(row[0]);
        let is_new = old.is_none();
        if is_new || W > 1 {
            self.put(slot, row[0], |name, spill| {
                std::array::from_fn(|column| match column {
                    0 => name,
                    _ => spill.store(row[column], MAX_INLINE),
                })
            });
        }
        is_new
    }

    /// One step of a scan: the cursor to go on from, 0 at the end, and the ranks of about `count`
    /// rows. Rows with the same hash always come in the same step.
    pub fn scan(&self, cursor: u64, count: usize) -> (u64, Range<usize>) {
        let Ok(from) = u32::try_from(cursor) else { return (0, 0..0) };
        let rank_beside = |hash, side| self.rows.rank(self.rows.seek(Some(hash), |_| side).0);
        let start = rank_beside(from, Ordering::Greater);
        let Some((last, _)) = self.rows.get(start.saturating_add(count.max(1) - 1)) else {
            return (0, start..self.rows.len());
        };
        let end = rank_beside(last, Ordering::Less);
        (self.rows.get(end).map_or(0, |(next, _)| u64::from(next)), start..end)
    }
}
