//! A view of the store at one instant, taken without fork while writes and swapping go on.
//!
//! Beginning a snapshot flips the store's epoch, which makes every entry *pending*. A walk then
//! captures each pending entry into a [`Batch`] and gives it the new epoch. Whatever is about to
//! change or remove a pending entry captures it first, so each key is captured once, as it was.
//!
//! Nothing here waits. The caller takes batches, reads them anywhere, and gives them back.

mod batch;
mod index;
mod parts;

use std::collections::VecDeque;

pub use batch::{Batch, Saved};

use super::Store;
use crate::keyspace::{Entry, Group, Place, Table, TableId, Tick};
use crate::rdb::{KeyMetadata, ValueRef, Version, outline_key};
use crate::values::parts::Layout;
use crate::values::{End, Value};
use crate::vm::Vm;
use index::IndexWalk;
use parts::{BigValue, BigValues};

const BATCH_BYTES: usize = 256 << 10;
/// The walk keeps this much queued, and leaves the rest of the queue to writers.
const WALK_BYTES: usize = 2 << 20;
/// With this much queued, writers of pending keys wait.
const QUEUE_BYTES: usize = 4 << 20;
/// A string in parts is saved in one piece up to this length, since only so can it be compressed.
const LONGEST_GATHERED: usize = QUEUE_BYTES / 4;
/// Entries are looked at this many at a time, so that their cache misses overlap.
const STEP_ENTRIES: usize = 32;
const STEPS_PER_SLICE: usize = 32;

/// How many keys a database had when the snapshot began.
#[derive(Clone, Copy, Debug)]
pub struct DatabaseSize {
    pub database: usize,
    pub keys: usize,
    pub expiring_keys: usize,
}

/// A key whose value is in parts.
struct Frozen {
    database: usize,
    key: Box<[u8]>,
    value: std::sync::Arc<Value>,
}

/// The way through one table.
struct Walk {
    table: TableId,
    /// Its number when the snapshot began, whatever SWAPDB has done since.
    database: usize,
    pending: usize,
    cursor: u64,
    /// The table's entries, once it has been flushed.
    flushed: Option<Box<dyn Iterator<Item = Entry>>>,
}

#[derive(Default)]
pub(super) struct Snapshot {
    /// What every entry that is not pending has.
    pub epoch: bool,
    /// False while a snapshot that was given up has pending entries, which are only marked.
    is_wanted: bool,
    /// Sorted by table. Those before `current` have nothing pending.
    walks: Vec<Walk>,
    current: usize,
    pending: usize,
    flushed_tables: usize,
    big_values: BigValues,
    /// Of the file that it is for, which big values are outlined in.
    version: Version,
    /// There is one if the snapshot is a checkpoint.
    index: Option<IndexWalk>,
    open: Batch,
    sealed: VecDeque<Batch>,
    /// Of the batches that are sealed or taken.
    queued_weight: usize,
    queued_resident_bytes: usize,
    has_advanced: bool,
}

impl Snapshot {
    /// RAM that is taken only until it has been saved.
    pub fn resident_bytes(&self) -> usize {
        self.queued_resident_bytes + self.open.resident_bytes
    }

    pub fn holds_flushed_tables(&self) -> bool {
        self.flushed_tables > 0
    }

    pub fn is_checkpoint(&self) -> bool {
        self.index.is_some()
    }

    pub fn is_behind(&self) -> bool {
        self.queued_weight >= QUEUE_BYTES
    }

    fn may_walk(&self) -> bool {
        self.current < self.walks.len() && self.queued_weight < WALK_BYTES
    }

    fn has_parts_left(&self) -> bool {
        !self.big_values.is_empty() || self.index.as_ref().is_some_and(IndexWalk::has_parts_left)
    }

    fn walk_of(&self, table: TableId) -> Option<usize> {
        self.walks.binary_search_by_key(&table, |walk| walk.table).ok()
    }

    /// `entry` must be pending. If its value is in parts, the caller has to capture those.
    fn capture(
        &mut self,
        table: TableId,
        entry: &mut Entry,
        (metadata, now): (KeyMetadata, Tick),
        vm: Option<&mut Vm>,
    ) -> Option<Frozen> {
        entry.set_epoch(self.epoch);
        let walk = self.walk_of(table).map(|index| &mut self.walks[index])?;
        walk.pending -= 1;
        self.pending -= 1;
        let database = self.is_wanted.then_some(walk.database)?;
        match (&mut self.index, vm) {
            (Some(index), Some(vm)) => {
                index.capture(&mut self.open, (database, entry), metadata, now, vm);
            }
            _ if entry.is_in_parts() => {
                return Some(Frozen { database, key: entry.key().into(), value: entry.share()? });
            }
            (_, vm) => self.open.add(database, entry, metadata, vm),
        }
        self.seal_if_full();
        None
    }

    fn seal_if_full(&mut self) {
        if self.open.weight >= BATCH_BYTES {
            self.seal();
        }
    }

    fn seal(&mut self) {
        if self.open.weight > 0 {
            self.queued_weight += self.open.weight;
            self.queued_resident_bytes += self.open.resident_bytes;
            self.sealed.push_back(std::mem::take(&mut self.open));
        }
    }
}

impl Store {
    /// There is one snapshot at a time: this ends any other.
    pub fn begin_snapshot(&mut self) -> Vec<DatabaseSize> {
        self.end_snapshot();
        while self.tidy_after_snapshot() {}
        let (mut walks, mut sizes) = (Vec::new(), Vec::new());
        for (table, entries) in self.keyspace.tables().filter(|(_, entries)| !entries.is_empty()) {
            let (database, keys) = (self.keyspace.database_of(table), entries.len());
            walks.push(Walk { table, database, pending: keys, cursor: 0, flushed: None });
            let expiring_keys = entries.count(Group::Volatile);
            sizes.push(DatabaseSize { database, keys, expiring_keys });
        }
        let (snapshot, pending) = (&mut self.snapshot, sizes.iter().map(|size| size.keys).sum());
        (snapshot.epoch, snapshot.is_wanted) = (!snapshot.epoch, true);
        (snapshot.walks, snapshot.current, snapshot.pending) = (walks, 0, pending);
        sizes
    }

    /// The oldest version that holds the data as it is now. `is_for_valkey` chooses among the newer.
    pub fn version_needed(&self, is_for_valkey: bool) -> Version {
        match (self.keyspace.count(Group::VolatileFields), is_for_valkey) {
            (0, _) => Version::Redis70,
            (_, false) => Version::Redis74,
            (_, true) => Version::Valkey9,
        }
    }

    /// Call before beginning a snapshot for a file.
    pub fn set_snapshot_version(&mut self, version: Version) {
        self.snapshot.version = version;
    }

    /// The next keys to save. It may walk on for a short slice, and still find none.
    pub fn take_batch(&mut self) -> Option<Batch> {
        if self.snapshot.sealed.is_empty() && self.snapshot.queued_weight < WALK_BYTES {
            self.copy_some();
            if !self.snapshot.index.as_ref().is_some_and(IndexWalk::is_copying) {
                self.walk_a_slice();
                if self.snapshot.pending == 0 {
                    self.capture_some_parts();
                    self.index_some_parts();
                }
            }
            self.snapshot.seal();
        }
        self.snapshot.sealed.pop_front()
    }

    /// Whether [`Self::take_batch`] can do more before a batch is given back.
    pub fn has_batches_to_take(&self) -> bool {
        let snapshot = &self.snapshot;
        let has_more = match snapshot.index.as_ref().filter(|index| index.is_copying()) {
            Some(index) => index.can_copy_more(),
            None => snapshot.may_walk() || snapshot.open.weight > 0 || snapshot.has_parts_left(),
        };
        !snapshot.sealed.is_empty() || has_more && snapshot.queued_weight < WALK_BYTES
    }

    /// Takes back a batch of the current snapshot, in any order.
    pub fn give_back(&mut self, batch: Batch) {
        self.snapshot.queued_weight -= batch.weight;
        self.snapshot.queued_resident_bytes -= batch.resident_bytes;
        self.snapshot.has_advanced = true;
        if let Some(vm) = &mut self.vm {
            vm.space_mut().end_retention(batch.retained);
        }
    }

    /// Whether every key has been taken and given back.
    pub fn is_snapshot_complete(&self) -> bool {
        let snapshot = &self.snapshot;
        snapshot.pending + snapshot.queued_weight + snapshot.open.weight == 0
            && !snapshot.has_parts_left()
    }

    /// Ends the snapshot, complete or not. Batches that are still out must have been dropped.
    pub fn end_snapshot(&mut self) {
        let snapshot = &mut self.snapshot;
        (snapshot.open, snapshot.sealed, snapshot.big_values) = Default::default();
        snapshot.index = None;
        (snapshot.queued_weight, snapshot.queued_resident_bytes) = (0, 0);
        (snapshot.is_wanted, snapshot.has_advanced) = (false, true);
        if let Some(vm) = &mut self.vm {
            vm.space_mut().end_all_retention();
        }
    }

    #[inline]
    pub fn is_snapshotting(&self) -> bool {
        self.snapshot.is_wanted
    }

    /// Keys that the snapshot has yet to capture.
    pub fn pending_keys(&self) -> usize {
        self.snapshot.pending
    }

    /// Whether a write to `key` would add to a full queue or outrun a checkpoint, and so should wait
    /// for [`Self::has_snapshot_advanced`].
    pub fn must_wait_for_snapshot(&self, database: usize, key: &[u8]) -> bool {
        let is_pending = |place: Place| self.keyspace[place].epoch() != self.snapshot.epoch;
        self.snapshot.index.as_ref().is_some_and(|index| index.is_outrun)
            || self.snapshot.is_behind()
                && self.find(self.keyspace.table_of(database), key).is_some_and(is_pending)
    }

    /// Whether a batch has come back or the snapshot has ended, since this was last forgotten.
    pub fn has_snapshot_advanced(&self) -> bool {
        self.snapshot.has_advanced
    }

    pub fn forget_snapshot_advance(&mut self) {
        self.snapshot.has_advanced = false;
    }

    /// Call before an entry's name, value or expiry changes, and before it is removed.
    #[inline]
    pub(super) fn capture(&mut self, place: Place) {
        if self.keyspace[place].epoch() != self.snapshot.epoch {
            let (metadata, now) = (self.metadata_of(&self.keyspace[place]), self.tick_now());
            let entry = self.keyspace[place.table].entry_mut(place.position);
            let big = self.snapshot.capture(place.table, entry, (metadata, now), self.vm.as_mut());
            self.capture_in_parts(big, metadata);
        }
    }

    /// Finishes what [`Snapshot::capture`] has begun for a value in parts.
    fn capture_in_parts(&mut self, frozen: Option<Frozen>, metadata: KeyMetadata) {
        let Some(Frozen { database, key, value }) = frozen else { return };
        match &*value {
            Value::LongString(string) if string.len() <= LONGEST_GATHERED => {
                let layout: &dyn Layout = string.directory();
                let mut batch = std::mem::take(&mut self.snapshot.open);
                let parts: Vec<_> = layout
                    .shares(0..string.len(), End::Front)
                    .map(|it| self.capture_part(&mut batch, it))
                    .collect();
                batch.add_gathered(database, &key, metadata, parts);
                self.snapshot.open = batch;
                self.snapshot.seal_if_full();
            }
            value => {
                let value = ValueRef::Value(value).for_version(self.snapshot.version);
                let outline = outline_key(database as u64, &key, value, metadata);
                self.snapshot.big_values.push_back(BigValue { database, key, outline });
            }
        }
    }

    /// Keeps a flushed table if some of its entries are pending, and otherwise gives it back.
    pub(super) fn keep_for_snapshot(&mut self, id: TableId, table: Table) -> Option<Table> {
        let walk = self.snapshot.walk_of(id).map(|index| &mut self.snapshot.walks[index]);
        let Some(walk) = walk.filter(|walk| walk.pending > 0 && walk.flushed.is_none()) else {
            return Some(table);
        };
        walk.flushed = Some(Box::new(table.into_segments().flatten()));
        self.snapshot.flushed_tables += 1;
        None
    }

    /// Marks some of what an abandoned snapshot left pending. Returns whether there was any.
    pub(super) fn tidy_after_snapshot(&mut self) -> bool {
        let has_work = !self.snapshot.is_wanted && self.snapshot.may_walk();
        if has_work {
            self.walk_a_slice();
        }
        has_work
    }

    /// Access data is saved so that the same values are resident, or evicted first, after a restart.
    fn metadata_of(&self, entry: &Entry) -> KeyMetadata {
        let (access, now, usage) = (entry.access(), self.tick_now(), self.usage);
        KeyMetadata {
            expires_at_ms: entry.expires_at(),
            idle_seconds: Some(now.millis_since(access.last) / 1000),
            frequency: usage.counts_frequency.then(|| usage.frequency(access, now)),
        }
    }

    fn walk_a_slice(&mut self) {
        let mut positions = Vec::with_capacity(STEP_ENTRIES);
        for _ in 0..STEPS_PER_SLICE {
            let snapshot = &mut self.snapshot;
            let Some(walk) = snapshot.walks.get_mut(snapshot.current) else { return };
            let table = walk.table;
            if !snapshot.sealed.is_empty() {
                return;
            } else if walk.flushed.is_some() {
                self.walk_flushed(table);
            } else if walk.pending == 0 {
                snapshot.current += 1;
            } else {
                let entries = &self.keyspace[table];
                let next = entries.scan(walk.cursor, STEP_ENTRIES, |position| {
                    entries.entry(position).prefetch();
                    positions.push(position);
                });
                for position in positions.drain(..) {
                    // The cursor stays, and the next slice skips what this one has captured.
                    if !self.snapshot.sealed.is_empty() {
                        return;
                    }
                    self.capture(Place { table, position });
                }
                self.snapshot.walks[self.snapshot.current].cursor = next;
            }
        }
    }

    /// Captures and frees a step's worth of the current walk's flushed entries.
    fn walk_flushed(&mut self, table: TableId) {
        for _ in 0..STEP_ENTRIES {
            let flushed = &mut self.snapshot.walks[self.snapshot.current].flushed;
            let Some(mut entry) = flushed.as_mut().and_then(Iterator::next) else {
                *flushed = None;
                self.snapshot.flushed_tables -= 1;
                return;
            };
            if entry.epoch() != self.snapshot.epoch {
                let (metadata, now) = (self.metadata_of(&entry), self.tick_now());
                let big =
                    self.snapshot.capture(table, &mut entry, (metadata, now), self.vm.as_mut());
                self.capture_in_parts(big, metadata);
            }
            self.flushed.note_freed(1);
            self.dispose(entry);
            if !self.snapshot.sealed.is_empty() {
                return;
            }
        }
    }
}
