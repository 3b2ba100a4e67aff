//! One database's keys: an extendible hash table.
//!
//! It grows by splitting one small segment at a time, so there is no rehash pause and memory
//! never doubles. Some bits of each key's hash, its *order*, choose the segment, and each segment
//! holds one range of orders. A scan goes through those ranges, which splits do not disturb.

use std::hash::{BuildHasher, Hasher};

use bitvec::vec::BitVec;

use super::Entry;
use super::cursor::{Cursor, ORDER_BITS};
use super::segment::{Expiring, Group, Membership, Segment};
use crate::values::Value;

/// Splitting this many takes about a fifth of a millisecond. Fewer fit in the 8,192 buckets that a
/// scan's cursor can name.
const SPLIT_AT: usize = 6720;

/// Keyed, so that clients cannot choose keys that collide.
#[derive(Clone)]
pub struct KeyHasher(ahash::RandomState);

impl KeyHasher {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let mut seed = || random.u64(..);
        Self(ahash::RandomState::with_seeds(seed(), seed(), seed(), seed()))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

/// A segment's buckets go by a hash's lowest bits, so these are others.
#[inline]
fn order_of(hash: u64) -> usize {
    (hash >> 32) as usize % (1 << ORDER_BITS)
}

/// Where an entry is in its table, until the next insertion or removal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    segment: u32,
    bucket: u32,
}

impl Position {
    #[inline]
    fn new(segment: usize, bucket: usize) -> Self {
        Self { segment: segment as u32, bucket: bucket as u32 }
    }
}

pub struct Expired {
    pub hashes: Vec<u64>,
    pub examined: usize,
    pub next_segment: usize,
}

#[derive(Default)]
struct GroupIndex {
    count: usize,
    /// A bit for each segment that has members.
    segments: BitVec,
    /// Where the next sweep starts.
    hand: Position,
}

pub struct Table {
    /// The segment for each value of an order's first `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    segments: Vec<Segment>,
    len: usize,
    bucket_bytes: usize,
    /// Of all entries, without their values and expiry.
    entry_bytes: usize,
    groups: [GroupIndex; Group::MARKED.len()],
    /// The scan cursor at which the next sweep of all entries starts.
    hand: u64,
    /// Of all expiry times, for their average.
    expiry_sum: i128,
    hasher: KeyHasher,
}

impl Table {
    pub fn new(hasher: KeyHasher) -> Self {
        Self {
            directory: vec![0],
            depth: 0,
            segments: vec![Segment::default()],
            len: 0,
            bucket_bytes: 0,
            entry_bytes: 0,
            groups: Default::default(),
            hand: 0,
            expiry_sum: 0,
            hasher,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn count(&self, group: Group) -> usize {
        self.groups.get(group as usize).map_or(self.len, |index| index.count)
    }

    pub fn average_expiry(&self) -> Option<i64> {
        self.expiry_sum.checked_div(self.count(Group::Volatile) as i128).map(|mean| mean as i64)
    }

    /// The RAM taken by the table itself, without its entries.
    pub fn overhead_bytes(&self) -> usize {
        self.segments.len() * size_of::<Segment>() + self.bucket_bytes
    }

    /// About the RAM that it would take with every value swapped.
    pub fn key_bytes(&self) -> usize {
        let times = self.count(Group::Volatile) + self.count(Group::VolatileFields);
        self.overhead_bytes() + self.entry_bytes + times * size_of::<i64>()
    }

    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(&Entry) -> bool) -> Option<Position> {
        let segment = self.segment_of(order_of(hash));
        let bucket = self.segments[segment].entries.find(hash, is_it)?;
        Some(Position::new(segment, bucket))
    }

    /// Starts fetching the bucket where a lookup of `hash` begins.
    #[inline]
    pub(super) fn prefetch_bucket(&self, hash: u64) {
        self.segments[self.segment_of(order_of(hash))].entries.prefetch(hash);
    }

    #[inline]
    pub(super) fn prefetch_entry(&self, hash: u64) {
        self.find(hash, |entry| {
            entry.prefetch();
            true
        });
    }

    #[inline]
    pub fn entry(&self, position: Position) -> &Entry {
        let entries = &self.segments[position.segment as usize].entries;
        entries.get(position.bucket as usize).expect("a position is used only while valid")
    }

    /// Whichever entry is now at a position that may no longer be valid.
    #[inline]
    pub fn entry_now_at(&self, position: Position) -> Option<&Entry> {
        self.segments.get(position.segment as usize)?.entries.get(position.bucket as usize)
    }

    /// For changes to access data or epoch. Backing and expiry change through [`Self::update`].
    #[inline]
    pub fn entry_mut(&mut self, position: Position) -> &mut Entry {
        let entries = &mut self.segments[position.segment as usize].entries;
        entries.get_mut(position.bucket as usize).expect("a position is used only while valid")
    }

    /// The value of an entry of which the swap file has no copy, for changing it.
    #[inline]
    pub fn value_mut(&mut self, position: Position) -> &mut Value {
        if self.entry(position).is_embedded() {
            self.update(position, Entry::unembed);
        }
        self.entry_mut(position).value_mut()
    }

    /// Takes a loaded value out of its entry, until [`Entry::return_value`].
    #[inline]
    pub fn take_value(&mut self, position: Position) -> Value {
        if self.entry(position).is_embedded() {
            self.update(position, Entry::unembed);
        }
        self.entry_mut(position).take_value()
    }

    /// Changes or replaces an entry, but not its key.
    #[inline]
    pub fn update<T>(&mut self, position: Position, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.entry_mut(position);
        let before = Indexed::of(entry);
        let outcome = change(entry);
        let after = Indexed::of(entry);
        self.reindex(position, before, after);
        outcome
    }

    /// The key must be absent.
    pub fn insert(&mut self, hash: u64, entry: Entry) -> Position {
        while !self.segments[self.segment_of(order_of(hash))].entries.has_room() {
            self.make_room(order_of(hash));
        }
        self.len += 1;
        self.entry_bytes += entry.bare_bytes();
        self.put(hash, entry)
    }

    pub fn remove(&mut self, position: Position) -> Entry {
        let index = position.segment as usize;
        let entry = self.segments[index].entries.remove(position.bucket as usize);
        let entry = entry.expect("a position is used only while valid");
        self.len -= 1;
        self.entry_bytes -= entry.bare_bytes();
        self.reindex(position, Indexed::of(&entry), Indexed::default());
        let segment = &self.segments[index];
        if self.len == 0 && self.segments.len() > 1 {
            *self = Self::new(self.hasher.clone());
        } else if segment.entries.len() < segment.entries.bucket_count() / 16 {
            self.refit(index);
        }
        entry
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.segments.iter().flat_map(|segment| segment.entries.iter())
    }

    /// Takes a table apart a segment at a time, so that the work can be spread out.
    pub fn into_segments(self) -> impl ExactSizeIterator<Item = impl Iterator<Item = Entry>> {
        self.segments.into_iter().map(|segment| segment.entries.into_entries())
    }

    pub fn random(&self, random: &mut fastrand::Rng) -> Option<Position> {
        let start = self.segment_of(random.usize(..1 << ORDER_BITS));
        let mut around = (start..self.segments.len()).chain(0..start);
        let segment = around.find(|&index| self.segments[index].entries.len() > 0)?;
        let entries = &self.segments[segment].entries;
        // A segment is at least a sixteenth full, so this ends soon.
        let mut buckets = std::iter::repeat_with(|| random.usize(..entries.bucket_count()));
        let bucket = buckets.find(|&bucket| entries.get(bucket).is_some())?;
        Some(Position::new(segment, bucket))
    }

    /// Visits about `wanted` entries and returns the next cursor, which is 0 at the end.
    ///
    /// If the cursor's segment has been rebuilt since, the whole segment is visited at once:
    /// nothing is missed, and the scan is sure to advance.
    pub fn scan(&self, cursor: u64, wanted: usize, mut visit: impl FnMut(Position)) -> u64 {
        let Some(start) = Cursor::decode(cursor) else { return 0 };
        let mut order = start.order;
        let mut first_bucket = start.bucket;
        let mut left = wanted.max(1);
        while order < 1 << ORDER_BITS {
            let index = self.segment_of(order);
            let segment = &self.segments[index];
            let cursor_at = |bucket| {
                Cursor { order, depth: segment.depth, generation: segment.generation, bucket }
                    .encode()
            };
            let is_rebuilt = first_bucket > 0 && cursor_at(first_bucket) != cursor;
            let buckets = if is_rebuilt { 0 } else { first_bucket }..segment.entries.bucket_count();
            for bucket in buckets.filter(|&bucket| segment.entries.get(bucket).is_some()) {
                if left == 0 && !is_rebuilt {
                    return cursor_at(bucket);
                }
                left = left.saturating_sub(1);
                visit(Position::new(index, bucket));
            }
            let orders = 1 << (ORDER_BITS - segment.depth);
            order = order - order % orders + orders;
            first_bucket = 0;
        }
        0
    }

    /// Every member of `group`, which must not be [`Group::All`].
    pub fn members(&self, group: Group) -> impl Iterator<Item = &Entry> {
        self.segments.iter().flat_map(move |segment| {
            segment.members(group, 0).filter_map(|bucket| segment.entries.get(bucket))
        })
    }

    /// Shrinks the segment that a scan has reached if it is mostly empty. Removal leaves it far
    /// emptier than this, so that a table that grows and shrinks is not rebuilt all the time.
    pub fn shrink_segment_at(&mut self, cursor: u64) {
        let Some(cursor) = Cursor::decode(cursor) else { return };
        let index = self.segment_of(cursor.order);
        let segment = &self.segments[index];
        if segment.entries.len() < segment.entries.bucket_count() / 2 {
            self.refit(index);
        }
    }

    /// Visits the next `wanted` members of `group`, or all if there are fewer, going round the
    /// table. Keys lie in random order, so this is sampling without replacement.
    pub fn sweep(&mut self, group: Group, wanted: usize, mut visit: impl FnMut(Position)) {
        let mut left = wanted.min(self.count(group));
        let Some(index) = self.groups.get_mut(group as usize) else {
            while left > 0 {
                self.hand = self.scan(self.hand, left, |position| {
                    if let Some(fewer) = left.checked_sub(1) {
                        self.entry(position).prefetch();
                        visit(position);
                        left = fewer;
                    }
                });
            }
            return;
        };
        while left > 0 {
            let number = index.hand.segment as usize;
            let segment = &self.segments[number];
            for bucket in segment.members(group, index.hand.bucket as usize).take(left) {
                segment.entries.get(bucket).map(Entry::prefetch);
                visit(Position::new(number, bucket));
                index.hand = Position::new(number, bucket + 1);
                left -= 1;
            }
            if left > 0 {
                index.hand = Position::new(index.segment_after(number), 0);
            }
        }
    }

    /// Searches the first segment from number `first` on that may hold expired keys, or hashes with
    /// expired fields, if any does. Those hashes come most overdue first.
    pub fn find_expired(&mut self, what: Expiring, first: usize, unix_ms: i64) -> Option<Expired> {
        let group = what.group();
        let is_due = |segment: &Segment| {
            segment.counts[group as usize] > 0 && segment.earliest_expiry[what as usize] < unix_ms
        };
        let index = first + self.segments.get(first..)?.iter().position(is_due)?;
        let segment = &self.segments[index];
        let volatile =
            || segment.members(group, 0).filter_map(|bucket| segment.entries.get(bucket));
        volatile().for_each(Entry::prefetch);
        let mut expired = Vec::from_iter(volatile().filter(|it| what.deadline(it) < Some(unix_ms)));
        if what == Expiring::Fields {
            expired.sort_unstable_by_key(|entry| entry.fields_expire_at());
        }
        let hashes = expired.into_iter().map(|entry| self.hasher.hash(entry.key())).collect();
        let examined = segment.counts[group as usize].into();
        // The caller must remove the keys that are found, but it may leave fields for later.
        let remains = |&deadline: &i64| what == Expiring::Fields || deadline >= unix_ms;
        let earliest = volatile().filter_map(|entry| what.deadline(entry)).filter(remains).min();
        self.segments[index].earliest_expiry[what as usize] = earliest.unwrap_or(i64::MAX);
        Some(Expired { hashes, examined, next_segment: index + 1 })
    }

    #[inline]
    fn segment_of(&self, order: usize) -> usize {
        self.directory[order >> (ORDER_BITS - self.depth)] as usize
    }

    /// The segment must have room.
    #[inline]
    fn put(&mut self, hash: u64, entry: Entry) -> Position {
        let segment = self.segment_of(order_of(hash));
        let indexed = Indexed::of(&entry);
        let bucket = self.segments[segment].entries.insert(hash, entry);
        let position = Position::new(segment, bucket);
        self.reindex(position, Indexed::default(), indexed);
        position
    }

    #[inline]
    fn reindex(&mut self, position: Position, before: Indexed, after: Indexed) {
        let number = position.segment as usize;
        if before.deadlines != after.deadlines {
            let total = |it: Indexed| i128::from(it.deadlines[Expiring::Key as usize].unwrap_or(0));
            self.expiry_sum += total(after) - total(before);
            for (earliest, new) in
                self.segments[number].earliest_expiry.iter_mut().zip(after.deadlines)
            {
                *earliest = new.map_or(*earliest, |deadline| deadline.min(*earliest));
            }
        }
        if before.groups == after.groups {
            return;
        }
        for group in Group::MARKED {
            let is_member = after.groups.has(group);
            if is_member != before.groups.has(group) {
                let segment = &mut self.segments[number];
                let index = &mut self.groups[group as usize];
                segment.set_member(group, position.bucket as usize, is_member);
                index.count = if is_member { index.count + 1 } else { index.count - 1 };
                if segment.counts[group as usize] == u16::from(is_member) {
                    index.set_segment(number, is_member);
                }
            }
        }
    }

    fn make_room(&mut self, order: usize) {
        let index = self.segment_of(order);
        let segment = &self.segments[index];
        if segment.entries.len() < SPLIT_AT || segment.depth == ORDER_BITS {
            self.refit(index);
        } else {
            self.split(order);
        }
    }

    fn refit(&mut self, index: usize) {
        let segment = &mut self.segments[index];
        self.bucket_bytes -= segment.entries.heap_bytes();
        segment.refit();
        self.bucket_bytes += segment.entries.heap_bytes();
    }

    /// Replaces the segment that has this order with one for each half of its range.
    fn split(&mut self, order: usize) {
        let index = self.segment_of(order);
        let mut old = std::mem::take(&mut self.segments[index]);
        if old.depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&segment| [segment; 2]).collect();
            self.depth += 1;
        }
        let half = 1 << (self.depth - old.depth - 1);
        let upper = (order >> (ORDER_BITS - self.depth)) / (2 * half) * (2 * half) + half;
        self.directory[upper..upper + half].fill(self.segments.len() as u32);
        for (group, count) in self.groups.iter_mut().zip(old.counts) {
            group.count -= usize::from(count);
            group.set_segment(index, false);
        }

        self.bucket_bytes -= old.entries.heap_bytes();
        old.entries.iter().for_each(Entry::prefetch);
        let entries = std::mem::take(&mut old.entries).into_entries();
        let hashed = Vec::from_iter(entries.map(|entry| (self.hasher.hash(entry.key()), entry)));
        let staying = hashed.iter().filter(|it| self.segment_of(order_of(it.0)) == index).count();
        let (lower, upper) = (old.half(staying), old.half(hashed.len() - staying));
        self.bucket_bytes += lower.entries.heap_bytes() + upper.entries.heap_bytes();
        self.segments[index] = lower;
        self.segments.push(upper);
        for (hash, entry) in hashed {
            self.expiry_sum -= i128::from(entry.expires_at().unwrap_or(0));
            self.put(hash, entry);
        }
    }
}

impl GroupIndex {
    fn set_segment(&mut self, number: usize, has_members: bool) {
        if self.segments.len() <= number {
            self.segments.resize(number + 1, false);
        }
        self.segments.set(number, has_members);
    }

    /// The next segment with members, going round.
    fn segment_after(&self, number: usize) -> usize {
        let later = self.segments.get(number + 1..).and_then(|rest| rest.first_one());
        later.map(|offset| number + 1 + offset).or_else(|| self.segments.first_one()).unwrap_or(0)
    }
}

/// What the table's indexes record about an entry.
#[derive(Clone, Copy, Default)]
struct Indexed {
    groups: Membership,
    deadlines: [Option<i64>; Expiring::ALL.len()],
}

impl Indexed {
    #[inline]
    fn of(entry: &Entry) -> Self {
        Self {
            groups: Membership::of(entry),
            deadlines: [entry.expires_at(), entry.fields_expire_at()],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::keyspace::Access;

    fn table() -> Table {
        Table::new(KeyHasher::new(&mut fastrand::Rng::with_seed(1)))
    }

    fn insert(table: &mut Table, number: u32, expires_at: Option<i64>) {
        let key = number.to_be_bytes();
        let entry = Entry::new(&key, b"v"[..].into(), expires_at, Access::default());
        table.insert(table.hasher.hash(&key), entry);
    }

    fn remove(table: &mut Table, number: u32) {
        let key = number.to_be_bytes();
        table.remove(table.find(table.hasher.hash(&key), |entry| entry.key() == key).unwrap());
    }

    fn number(entry: &Entry) -> u32 {
        u32::from_be_bytes(entry.key().try_into().unwrap())
    }

    #[test]
    fn a_scan_sees_every_lasting_key_while_the_table_grows_and_shrinks() {
        let mut table = table();
        (0..500).for_each(|number| insert(&mut table, number, None));
        let (mut seen, mut cursor, mut extra) = (BTreeSet::new(), 0, 500..500);
        for step in 0.. {
            cursor = table.scan(cursor, 7, |at| _ = seen.insert(number(table.entry(at))));
            if cursor == 0 {
                assert!(step > 100, "the scan ended before the table had changed");
                break;
            }
            if step % 60 == 1 {
                extra.end += 20_000;
                extra.clone().for_each(|number| insert(&mut table, number, None));
            } else if step % 60 == 58 {
                extra.by_ref().for_each(|number| remove(&mut table, number));
            }
        }
        assert!((0..500).all(|number| seen.contains(&number)));
    }

    #[test]
    fn groups_and_expiry_follow_entries_through_splits_and_shrinking() {
        let mut table = table();
        let expiry = |number: u32| number.is_multiple_of(100).then_some(i64::from(number));
        (0..40_000).for_each(|number| insert(&mut table, number, expiry(number)));
        (1000..40_000).for_each(|number| remove(&mut table, number));
        assert_eq!(table.average_expiry(), Some(450));

        let mut swept = Vec::new();
        (0..2).for_each(|_| table.sweep(Group::Volatile, 5, |position| swept.push(position)));
        let swept: BTreeSet<_> = swept.into_iter().map(|at| number(table.entry(at))).collect();
        assert_eq!(swept, (0..1000).step_by(100).collect());

        let (mut expired, mut next) = (BTreeSet::new(), 0);
        while let Some(found) = table.find_expired(Expiring::Key, next, 300) {
            expired.extend(found.hashes);
            next = found.next_segment;
        }
        assert_eq!(
            expired,
            [0_u32, 100, 200].map(|key| table.hasher.hash(&key.to_be_bytes())).into()
        );
    }
}
