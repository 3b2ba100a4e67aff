//! Packed rows in parts, ordered by sort key and then by each row's first item.
//!
//! Keyed by score it is a sorted set's order; by hash, the table of a large hash or set; by ID, a
//! list of pending stream entries; and with no key, a large list.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;

use super::{Changed, Directory, End, Layout, PartResult, Parts, Path, Slot};
use crate::values::hash_field::{self, earliest_expiry, sooner};
use crate::values::item::Item;
use crate::values::long::{self, HEAD_BYTES};
use crate::values::packed::{self, LONGEST_TRAILER, Packed};
use crate::values::rows::{Row, RowWriter, Rows, SortKey};

/// A sort key, and the fences that part its rows.
pub trait Order: SortKey {
    type Fence: Clone + Default + Send + Sync + 'static;

    /// Which item says when a row expires, in rows that are wide enough to have it.
    const EXPIRY_ITEM: usize = usize::MAX;

    /// A fence after `last` and not after `first`, or `None` if those rows must stay together.
    fn fence(last: (Self, Item<'_>), first: (Self, Item<'_>)) -> Option<Self::Fence>;

    /// Whether a search for `key`, as in [`Tree::seek`], leads to this fence or past it.
    fn reaches(fence: &Self::Fence, key: Option<Self>, compare: impl Fn(&[u8]) -> Ordering)
    -> bool;
}

impl Order for () {
    type Fence = ();

    fn fence(_: ((), Item<'_>), _: ((), Item<'_>)) -> Option<()> {
        Some(())
    }

    fn reaches((): &(), _: Option<()>, _: impl Fn(&[u8]) -> Ordering) -> bool {
        true
    }
}

/// Rows seldom have the same hash and never the same ID, so such a key is fence enough.
macro_rules! order_by_key_alone {
    ($($key:ty { $($more:item)* }),*) => {$(
        impl Order for $key {
            type Fence = Self;
            $($more)*

            fn fence((last, _): (Self, Item<'_>), (first, _): (Self, Item<'_>)) -> Option<Self> {
                (last != first).then_some(first)
            }

            #[inline]
            fn reaches(fence: &Self, key: Option<Self>, _: impl Fn(&[u8]) -> Ordering) -> bool {
                Some(*fence) <= key
            }
        }
    )*};
}

order_by_key_alone!(u32 { const EXPIRY_ITEM: usize = hash_field::EXPIRY_ITEM; }, u128 {});

impl Order for f64 {
    /// A score, and as much of a member as tells it from the one before. That is usually nothing.
    /// It ends one byte past the head of a stub, even if that does not tell them apart.
    type Fence = (Self, Box<[u8]>);

    fn fence(last: (Self, Item<'_>), first: (Self, Item<'_>)) -> Option<Self::Fence> {
        let (before, member) = (last.1.element(), first.1.element());
        let common = before.iter().zip(&*member).take_while(|(one, other)| one == other).count();
        let length = if last.0 == first.0 { common.min(HEAD_BYTES) + 1 } else { 0 };
        Some((first.0, member[..length].into()))
    }

    #[inline]
    fn reaches(
        fence: &Self::Fence,
        key: Option<Self>,
        compare: impl Fn(&[u8]) -> Ordering,
    ) -> bool {
        let by_score = key.and_then(|key| fence.0.partial_cmp(&key)).unwrap_or(Ordering::Equal);
        by_score.then_with(|| compare(&fence.1)).is_le()
    }
}

#[derive(Clone, Default)]
pub struct Tree<K: Order, const W: usize> {
    pub directory: Directory<K::Fence>,
}

/// A row, or the gap before it, in a part that has been read. Good until the tree next changes.
#[derive(Clone, Copy, Default)]
pub struct Position {
    path: Path,
    row: usize,
}

impl Position {
    /// The gap after this row.
    pub fn next(self) -> Self {
        Self { row: self.row + 1, ..self }
    }
}

impl<K: Order, const W: usize> Tree<K, W> {
    #[inline]
    pub fn len(&self) -> usize {
        self.directory.len()
    }

    pub fn is_empty(&self) -> bool {
        self.directory.is_empty()
    }

    pub fn layout(&self) -> &dyn Layout {
        &self.directory
    }

    /// What a row would have for `element`, to search by.
    #[inline]
    pub fn as_held<'e>(&self, element: &'e [u8]) -> Cow<'e, [u8]> {
        if self.directory.is_stored() { long::as_held(element) } else { element.into() }
    }

    /// The one part in which [`Self::seek`] looks.
    #[inline]
    pub fn slot_for(
        &self,
        key: Option<K>,
        compare: impl Fn(&[u8]) -> Ordering,
    ) -> Option<Slot<'_, K::Fence>> {
        self.directory.seek(|fence| K::reaches(fence, key, &compare))
    }

    /// Finds the row that has `key` and whose first item `compare` calls equal, or else the gap
    /// where it would go. Without a key, `compare` alone decides.
    #[inline]
    pub fn seek<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        key: Option<K>,
        compare: impl Fn(&[u8]) -> Ordering,
    ) -> PartResult<(Position, Option<[Item<'a>; W]>)> {
        let Some(slot) = self.slot_for(key, &compare) else { return Ok(Default::default()) };
        let rows = packed::rows_counted::<K, W>(parts.read(slot.part)?, slot.count);
        let ties = key.map_or(0..slot.count, |key| rows.indexes_of(key));
        let (mut row, mut unsearched) = (ties.start, rows.slice(ties));
        while let (front, mut back) = unsearched.split_at(unsearched.len() / 2)
            && let Some((_, items)) = back.next()
        {
            match compare(&items[0].element()) {
                Ordering::Less => (row, unsearched) = (row + front.len() + 1, back),
                Ordering::Greater => unsearched = front,
                Ordering::Equal => {
                    return Ok((Position { path: slot.path, row: row + front.len() }, Some(items)));
                }
            }
        }
        Ok((Position { path: slot.path, row }, None))
    }

    /// The row of this rank, if there is one.
    #[inline]
    pub fn get<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        rank: usize,
    ) -> PartResult<Option<(Position, Row<'a, K, W>)>> {
        let Some((slot, row)) = self.directory.at(rank) else { return Ok(None) };
        let found = packed::rows(parts.read(slot.part)?).get(row);
        Ok(found.map(|found| (Position { path: slot.path, row }, found)))
    }

    pub fn rank(&self, position: Position) -> usize {
        self.directory.rank(position.path) + position.row
    }

    /// Shows `visit` those of `ranks` that exist, until it returns false.
    #[inline]
    pub fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Row<'_, K, W>) -> PartResult<bool>,
    ) -> PartResult<()> {
        self.layout().walk(parts, ranks, from, |parts, share| {
            // The rows are copied, since `visit` may swap their part out.
            let copy = Packed::<K, W>::concat(&[
                packed::rows(parts.read(share.part)?).slice(share.offsets)
            ]);
            copy.rows().visit_while(from, |row| visit(parts, row))
        })
    }

    /// Replaces `count` rows of one part, from `position` on, with `row` or with nothing.
    pub fn splice(
        &mut self,
        parts: &mut Parts<'_>,
        position: Position,
        count: usize,
        row: Option<Row<'_, K, W>>,
    ) {
        self.store_if_stubbed(parts, row);
        let Position { path, row: start } = position;
        let Some(slot) = self.directory.slot(path) else {
            return self.insert_alone(parts, 0, row);
        };
        let left = slot.count - count + usize::from(row.is_some());
        if left == 0 {
            return self.directory.remove(parts, path);
        }
        let (mut size, old_deadline) = (0, slot.deadline);
        let mut deadline = old_deadline;
        self.directory.change(parts, path, left, |_, bytes| {
            let replaced = || packed::rows::<K, W>(bytes).slice(start..start + count);
            let loses_earliest =
                deadline.is_some() && earliest_expiry(replaced(), None) == deadline;
            let changed = packed::splice::<K, W>(bytes, start..start + count, row);
            if loses_earliest {
                deadline = earliest_expiry(packed::rows::<K, W>(bytes), deadline);
            }
            size = bytes.len();
            changed
        });
        deadline = sooner(deadline, row.and_then(expiry_of));
        if deadline != old_deadline {
            self.directory.set_deadline(parts, path, deadline);
        }
        let part_size = parts.limits().part_size;
        if size > part_size && left > 1 {
            self.split(parts, position, count == 0);
        } else if size < part_size / 4 && row.is_none() {
            self.merge_with_previous(parts, path);
        }
    }

    /// Removes those of `ranks` that exist. Only the parts at its two ends are read, and first.
    pub fn remove_range(&mut self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()> {
        let mut ranks = ranks.start..ranks.end.min(self.len());
        if !ranks.is_empty() {
            self.expect_cuts(parts, &[ranks.start, ranks.end])?;
        }
        // From the back, so that the ranks still to go do not shift.
        while let Some(share) = self.layout().take_share(&mut ranks, End::Back) {
            let (start, count) = (share.ranks.start, share.ranks.len());
            let Some((slot, row)) = self.directory.at(start) else { break };
            self.splice(parts, Position { path: slot.path, row }, count, None);
        }
        Ok(())
    }

    /// Reads each part that a cut just before one of these ranks would divide.
    #[inline]
    pub fn expect_cuts(&self, parts: &mut Parts<'_>, ranks: &[usize]) -> PartResult<()> {
        let slots = ranks.iter().filter_map(|&rank| self.directory.at(rank));
        parts.gather(slots.filter(|&(_, offset)| offset > 0), |parts, (slot, _)| {
            parts.read(slot.part).map(drop)
        })
    }

    /// Call before adding `row`, since only a part in the store can own a long element.
    #[inline]
    fn store_if_stubbed(&mut self, parts: &mut Parts<'_>, row: Option<Row<'_, K, W>>) {
        if row.is_some_and(|(_, items)| items.iter().any(|item| item.is_stub())) {
            self.directory.store(parts);
        }
    }

    /// Adds a part with just one row, which must be first or have no key.
    fn insert_alone(&mut self, parts: &mut Parts<'_>, rank: usize, row: Option<Row<'_, K, W>>) {
        self.store_if_stubbed(parts, row);
        let mut bytes = Vec::new();
        packed::splice::<K, W>(&mut bytes, 0..0, row);
        self.directory.insert(parts, rank, (K::Fence::default(), 1, bytes));
        self.note_deadline(parts, rank, row.and_then(expiry_of));
    }

    /// For a part that has just been added at `rank`.
    #[inline]
    fn note_deadline(&mut self, parts: &mut Parts<'_>, rank: usize, deadline: Option<i64>) {
        if let Some(path) = deadline.and_then(|_| self.directory.at(rank)).map(|it| it.0.path) {
            self.directory.set_deadline(parts, path, deadline);
        }
    }

    /// Cuts a part that has grown too big, at `position`, into parts that fit.
    #[cold]
    fn split(&mut self, parts: &mut Parts<'_>, position: Position, was_insertion: bool) {
        let (first_rank, part_size) =
            (self.directory.rank(position.path), parts.limits().part_size);
        let Some(slot) = self.directory.slot(position.path) else { return };
        let rows = packed::rows::<K, W>(parts.read(slot.part).expect("it has just been changed"));
        // Rows that come in order leave full parts behind them, where halving would not.
        let preferred_cut = match first_rank + position.row {
            0 if was_insertion => Some(1),
            rank if was_insertion && rank + 1 == self.len() => Some(position.row),
            _ => None,
        };
        let mut pieces = Vec::new();
        cut(rows, slot.fence.clone(), preferred_cut, part_size, &mut pieces);
        let whole = slot.deadline;
        let deadline_of =
            |bytes: &[u8]| whole.and_then(|_| earliest_expiry(packed::rows::<K, W>(bytes), whole));
        let mut pieces = pieces.into_iter();
        let Some((_, mut rank, bytes)) = pieces.next() else { return };
        self.directory.set_deadline(parts, position.path, deadline_of(&bytes));
        self.directory.replace(parts, position.path, rank, bytes);
        for piece in pieces {
            let (count, deadline) = (piece.1, deadline_of(&piece.2));
            self.directory.insert(parts, first_rank + rank, piece);
            self.note_deadline(parts, first_rank + rank, deadline);
            rank += count;
        }
    }

    /// Does so only if the previous part is in RAM already, and the two fit in one with room left.
    fn merge_with_previous(&mut self, parts: &mut Parts<'_>, path: Path) {
        let before = self.directory.rank(path).checked_sub(1);
        let Some(((previous, _), slot)) =
            before.and_then(|rank| self.directory.at(rank)).zip(self.directory.slot(path))
        else {
            return;
        };
        if previous.size + slot.size > parts.limits().part_size / 4 * 3
            || !parts.is_loaded(previous.part)
            || parts.read(previous.part).is_err()
        {
            return;
        }
        let back = parts.read(slot.part).expect("it has just been changed").to_vec();
        let deadline = sooner(previous.deadline, slot.deadline);
        let (previous, count) = (previous.path, previous.count + slot.count);
        self.directory.set_deadline(parts, previous, deadline);
        self.directory.change(parts, previous, count, |_, bytes| {
            *bytes = Packed::<K, W>::concat(&[packed::rows(bytes), packed::rows(&back)]).into();
            Changed::Everything
        });
        self.directory.remove(parts, path);
    }
}

impl<const W: usize> Tree<(), W> {
    /// Puts `row` before the one of this rank, or last if there is none. At an end whose part is
    /// full, that reads nothing.
    #[inline]
    pub fn insert(
        &mut self,
        parts: &mut Parts<'_>,
        rank: usize,
        row: Row<'_, (), W>,
    ) -> PartResult<()> {
        let size: usize = row.1.iter().map(|item| item.layout().1 + 1).sum();
        let nearest = self.directory.at(rank.min(self.len().saturating_sub(1)));
        let is_at_end = rank == 0 || rank == self.len();
        match nearest.filter(|(slot, _)| !is_at_end || has_room(slot.size, size, parts)) {
            Some((slot, offset)) => {
                parts.read(slot.part)?;
                let row_index = offset + usize::from(rank == self.len());
                self.splice(parts, Position { path: slot.path, row: row_index }, 0, Some(row));
            }
            None => self.insert_alone(parts, rank, Some(row)),
        }
        Ok(())
    }

    /// Replaces the rows of the part that holds `rank`, which has been read.
    pub fn replace_part(&mut self, parts: &mut Parts<'_>, rank: usize, rows: Rows<'_, (), W>) {
        let Some(path) = self.directory.at(rank).map(|(slot, _)| slot.path) else { return };
        if rows.len() == 0 {
            return self.directory.remove(parts, path);
        }
        self.directory.replace(parts, path, rows.len(), Packed::concat(&[rows]).into());
    }
}

#[inline]
fn expiry_of<K: Order, const W: usize>((_, items): Row<'_, K, W>) -> Option<i64> {
    hash_field::expiry_in(items.get(K::EXPIRY_ITEM))
}

#[inline]
fn has_room(part_size: usize, row_size: usize, parts: &Parts<'_>) -> bool {
    part_size + row_size <= parts.limits().part_size
}

/// Adds `rows` to `pieces`, halved until each piece fits or cannot be divided.
fn cut<K: Order, const W: usize>(
    rows: Rows<'_, K, W>,
    fence: K::Fence,
    preferred_cut: Option<usize>,
    part_size: usize,
    pieces: &mut Vec<(K::Fence, usize, Vec<u8>)>,
) {
    let halves = |at| {
        let (front, back) = rows.split_at(at);
        Some((front, back, fence_between(front, back)?))
    };
    let middle = || {
        let mut rest = rows;
        while rest.byte_len() > rows.byte_len() / 2 && rest.next().is_some() {}
        let middle = rows.len() - rest.len();
        (middle..rows.len()).chain((1..middle).rev()).find_map(halves)
    };
    let is_too_big = preferred_cut.is_some() || rows.byte_len() + LONGEST_TRAILER > part_size;
    match is_too_big.then(|| preferred_cut.and_then(halves).or_else(middle)).flatten() {
        Some((front, back, between)) => {
            cut(front, fence, None, part_size, pieces);
            cut(back, between, None, part_size, pieces);
        }
        None => pieces.push((fence, rows.len(), Packed::concat(&[rows]).into())),
    }
}

fn fence_between<K: Order, const W: usize>(
    mut front: Rows<'_, K, W>,
    mut back: Rows<'_, K, W>,
) -> Option<K::Fence> {
    let ((last_key, last), (first_key, first)) = (front.next_back()?, back.next()?);
    K::fence((last_key, last[0]), (first_key, first[0]))
}

/// Makes a tree from rows that come in order, a part at a time and without any search.
pub struct Appender<K: Order, const W: usize> {
    tree: Tree<K, W>,
    pending: RowWriter<K, W>,
    fence: K::Fence,
    deadline: Option<i64>,
}

impl<K: Order, const W: usize> Default for Appender<K, W> {
    fn default() -> Self {
        let (tree, fence) = Default::default();
        Self { tree, pending: RowWriter::roomy(), fence, deadline: None }
    }
}

impl<K: Order, const W: usize> Appender<K, W> {
    /// All the rows, if they have not yet filled a part and have no stub.
    pub fn rows_if_few(&self) -> Option<Rows<'_, K, W>> {
        (self.tree.is_empty() && !self.tree.directory.is_stored()).then(|| self.pending.rows())
    }

    fn last(&self) -> Option<Row<'_, K, W>> {
        self.pending.rows().next_back()
    }

    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, row @ (key, items): Row<'_, K, W>) {
        let size = K::SIZE + items.iter().map(|item| item.layout().1 + 1).sum::<usize>();
        // Ordered rows get some room to spare, or the first insertion would split each part.
        let used = self.pending.rows().byte_len();
        let spare = if K::SIZE == 0 { 0 } else { used / 7 };
        if !has_room(used + spare + LONGEST_TRAILER, size, parts)
            && let Some((last_key, last)) = self.last()
            && let Some(fence) = K::fence((last_key, last[0]), (key, items[0]))
        {
            self.flush(parts);
            self.fence = fence;
            parts.make_room();
        }
        self.tree.store_if_stubbed(parts, Some(row));
        self.pending.push(row);
        self.deadline = sooner(self.deadline, expiry_of(row));
    }

    pub fn finish(mut self, parts: &mut Parts<'_>) -> Tree<K, W> {
        self.flush(parts);
        self.tree
    }

    fn flush(&mut self, parts: &mut Parts<'_>) {
        let (rows, directory) = (self.pending.rows(), &mut self.tree.directory);
        if rows.len() > 0 {
            let part =
                (std::mem::take(&mut self.fence), rows.len(), Packed::concat(&[rows]).into());
            let rank = directory.len();
            directory.insert(parts, rank, part);
            directory.store_if_big(parts);
            let deadline = self.deadline.take();
            self.tree.note_deadline(parts, rank, deadline);
            self.pending.clear();
        }
    }
}
