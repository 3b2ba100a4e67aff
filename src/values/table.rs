//! The lookup table of a large hash, set or sorted set: rows in the order of their first item's hash.
//!
//! The hash is keyed once for the process, so the order depends on nothing but the contents. A scan
//! cursor is simply the next hash, and it outlives any rebuild of the table. All tables share the
//! order, so asking one about another's names goes through its parts once, from first to last.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::OnceLock;

use siphasher::sip::SipHasher13;

use super::item::Item;
use super::long::LONGEST_INLINE;
use super::parts::{Appender, PartResult, Parts, Position, Slot, Tree};

static HASH_KEY: OnceLock<[u64; 2]> = OnceLock::new();

/// Random, unless one has been adopted.
#[inline]
pub fn hash_key() -> [u64; 2] {
    let random = || getrandom::u64().expect("the system has random numbers");
    *HASH_KEY.get_or_init(|| [random(), random()])
}

/// For parts that an earlier process has ordered. Returns false if another key is in use.
pub fn adopt_hash_key(key: [u64; 2]) -> bool {
    *HASH_KEY.get_or_init(|| key) == key
}

/// Checkpoints keep parts in this order, so it can never change.
#[inline]
pub fn hash_of(name: &[u8]) -> u32 {
    let [first, second] = hash_key();
    (SipHasher13::new_with_keys(first, second).hash(name) >> 32) as u32
}

/// Each row is a name and `W - 1` more items.
#[derive(Clone, Default)]
pub struct Table<const W: usize> {
    pub rows: Tree<u32, W>,
}

/// Where a name is or would go. Good until the table next changes.
#[derive(Clone, Copy)]
pub struct Spot {
    hash: u32,
    position: Position,
    is_taken: bool,
}

impl<const W: usize> Table<W> {
    /// The one part in which a name can be.
    #[inline]
    pub fn slot_for(&self, name: &[u8]) -> Option<Slot<'_, u32>> {
        let hash = hash_of(&self.rows.as_held(name));
        self.rows.slot_for(Some(hash), |_| Ordering::Equal)
    }

    #[inline]
    pub fn find<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        name: &[u8],
    ) -> PartResult<(Spot, Option<[Item<'a>; W]>)> {
        let name = &*self.rows.as_held(name);
        let hash = hash_of(name);
        let (position, row) = self.rows.seek(parts, Some(hash), |other| other.cmp(name))?;
        Ok((Spot { hash, position, is_taken: row.is_some() }, row))
    }

    /// Adds or replaces the row at `spot`.
    #[inline]
    pub fn put(&mut self, parts: &mut Parts<'_>, spot: Spot, row: [Item<'_>; W]) {
        self.rows.splice(parts, spot.position, spot.is_taken.into(), Some((spot.hash, row)));
        self.rows.directory.store_if_big(parts);
    }

    /// Removes the row at `spot` and says whether there was one.
    #[inline]
    pub fn remove(&mut self, parts: &mut Parts<'_>, spot: Spot) -> bool {
        if spot.is_taken {
            self.rows.splice(parts, spot.position, 1, None);
        }
        spot.is_taken
    }

    /// Fills an empty table from `source` for as long as that is in the table's own order, as it
    /// is after a swap. That needs no search.
    pub fn fill_while_in_order<T>(
        &mut self,
        parts: &mut Parts<'_>,
        source: &mut std::iter::Peekable<impl Iterator<Item = T>>,
        row_of: impl Fn(&T) -> [Item<'_>; W],
    ) {
        let (mut rows, mut highest) = (Appender::default(), None);
        let mut push = |next: &T| {
            let row = row_of(next);
            let hash = hash_of(&row[0].element());
            let is_in_order = highest.replace(hash) < Some(hash)
                && row.iter().all(|item| item.layout().1 <= LONGEST_INLINE);
            is_in_order.then(|| rows.push(parts, (hash, row))).is_some()
        };
        while source.next_if(&mut push).is_some() {}
        self.rows = rows.finish(parts);
    }

    /// One step of a scan: the cursor to go on from, 0 at the end, and the ranks of about `count`
    /// rows. Rows with the same hash always come in the same step.
    pub fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
    ) -> PartResult<(u64, Range<usize>)> {
        let Ok(from) = u32::try_from(cursor) else { return Ok((0, 0..0)) };
        let rank_beside = |parts: &mut Parts<'_>, hash, side| {
            self.rows
                .seek(parts, Some(hash), |_| side)
                .map(|(position, _)| self.rows.rank(position))
        };
        let start = rank_beside(parts, from, Ordering::Greater)?;
        let Some((_, (last, _))) = self.rows.get(parts, start.saturating_add(count.max(1) - 1))?
        else {
            return Ok((0, start..self.rows.len()));
        };
        let end = rank_beside(parts, last, Ordering::Less)?;
        Ok((if end == self.rows.len() { 0 } else { u64::from(last) + 1 }, start..end))
    }
}
