//! The one door to keys and values. Behind it, values expire, swap and get evicted.

mod attempt;
mod changes;
mod collection;
mod compaction;
mod db;
mod expiry;
mod fetch;
mod field_expiry;
mod flushed;
mod memory;
mod parts;
mod policy;
mod recovery;
mod restoring;
mod restraints;
mod snapshot;
mod upgrade;
mod warming;

pub use crate::vm::Use;
pub use attempt::Retry;
pub use changes::{Change, Changes, Event, Recorded};
pub use collection::{Collection, LEAST_LENT_BYTES, TextView, View};
pub use db::{Db, Expiry, IfMissing, LONGEST_PARSED, StoreError};
pub use fetch::Need;
pub use parts::Footprint;
pub use policy::{Admission, Heap};
pub use recovery::{Recovery, RecoveryFault};
pub use restoring::RestoreFault;
pub use restraints::Restraints;
pub use snapshot::{Batch, DatabaseSize, Saved};

use crate::alloc::{Trimmer, free_in_background};
use crate::clock::Now;
use crate::config::{Compression, Config};
use crate::eviction::{Evictor, Usage};
use crate::keyspace::{Entry, KeyHasher, Keyspace, Place, Tick};
use crate::swapfile::{Codec, GrowError};
use crate::values::Limits;
use crate::vm::{self, Done, Job, Space, Vm};

/// Commands read and prepare parts by the dozen or the hundred, and so many bigger ones would not
/// fit in the slack above `vm-max-memory`.
const LARGEST_PART_SIZE: usize = 64 << 10;

/// Counters since start-up or CONFIG RESETSTAT.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
}

pub struct Store {
    keyspace: Keyspace,
    vm: Option<Vm>,
    /// The time of the running command. It stands still throughout a transaction.
    pub now: Now,
    pub changes: Changes,
    pub stats: Stats,
    expected_key_bytes: usize,
    restraints: Restraints,
    local_expiries: restraints::LocalExpiries,
    /// Set while the primary's command runs, which sees no key as expired.
    pub is_applying_primary: bool,
    limits: Limits,
    usage: Usage,
    evictor: Evictor,
    policy: policy::Policy,
    gauges: memory::Gauges,
    trimmer: Trimmer,
    compactor: compaction::Compactor,
    is_main_thread_busy: bool,
    expirer: expiry::Expirer,
    field_expirer: field_expiry::FieldExpirer,
    snapshot: snapshot::Snapshot,
    flushed: flushed::Flushed,
    parts: parts::PartTable,
    attempt: attempt::Attempt,
    warming: Option<warming::Warming>,
    tick_millis: u64,
    random: fastrand::Rng,
}

impl Store {
    pub fn new(config: &Config, vm: Option<Vm>, now: Now, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut store = Self {
            keyspace: Keyspace::new(config.databases, KeyHasher::new(&mut random)),
            vm,
            now,
            changes: Changes::default(),
            stats: Stats::default(),
            expected_key_bytes: 0,
            restraints: Restraints::empty(),
            local_expiries: restraints::LocalExpiries::new(),
            is_applying_primary: false,
            limits: Limits::default(),
            usage: Usage::new(config),
            evictor: Evictor::new(config),
            policy: policy::Policy::default(),
            gauges: memory::Gauges::default(),
            trimmer: Trimmer::default(),
            compactor: compaction::Compactor::default(),
            is_main_thread_busy: false,
            expirer: expiry::Expirer::default(),
            field_expirer: field_expiry::FieldExpirer::default(),
            snapshot: snapshot::Snapshot::default(),
            flushed: flushed::Flushed::default(),
            parts: parts::PartTable::default(),
            attempt: attempt::Attempt::default(),
            warming: None,
            tick_millis: 0,
            random,
        };
        store.configure(config);
        store
    }

    pub fn configure(&mut self, config: &Config) {
        self.limits = Limits {
            hash_max_entries: config.hash_max_listpack_entries,
            hash_max_value: config.hash_max_listpack_value,
            set_max_intset_entries: config.set_max_intset_entries,
            set_max_entries: config.set_max_listpack_entries,
            set_max_value: config.set_max_listpack_value,
            sorted_set_max_entries: config.zset_max_listpack_entries,
            sorted_set_max_value: config.zset_max_listpack_value,
            list_max_size: config.list_max_listpack_size,
            stream_max_entries: config.stream_node_max_entries,
            stream_max_bytes: config.stream_node_max_bytes,
            part_size: config.vm_part_size.min(LARGEST_PART_SIZE),
        };
        self.usage = Usage::new(config);
        self.evictor = Evictor::new(config);
        self.policy.configure(config);
        self.tick_millis = 1000 / u64::from(config.hz);
        if let Some(vm) = &mut self.vm {
            vm.set_scrub_rate(if config.vm_checkpoints { config.vm_scrub_rate } else { 0 });
            vm.set_codec(match config.vm_compression {
                Compression::None => Codec::None,
                Compression::Lz4 => Codec::Lz4,
                Compression::Deflate => Codec::Deflate,
            });
        }
    }

    /// `index` must be below the number of databases.
    #[inline]
    pub fn db(&mut self, index: usize) -> Db<'_> {
        Db::new(self, index)
    }

    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    pub fn vm(&self) -> Option<&Vm> {
        self.vm.as_ref()
    }

    pub fn space_mut(&mut self) -> Option<&mut Space> {
        self.vm.as_mut().map(Vm::space_mut)
    }

    /// Without VM there is no file to grow.
    pub fn grow_swap_file(&mut self, pages: u64) -> Result<(), GrowError> {
        self.vm.as_mut().map_or(Ok(()), |vm| vm.space_mut().grow(pages))
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// How long the main thread has waited for the swap file since this was last asked.
    #[inline]
    pub fn take_blocking_nanos(&mut self) -> u64 {
        self.vm.as_mut().map_or(0, |vm| std::mem::take(&mut vm.stats.unreported_blocking_nanos))
    }

    pub fn reset_stats(&mut self) {
        self.stats = Stats::default();
        self.policy.reset_stats();
        if let Some(vm) = &mut self.vm {
            vm.stats = vm::Stats::default();
        }
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        self.keyspace.swap_databases(first, second);
        self.changes.count += 1;
    }

    /// Empties a database at once. Its memory and pages follow as [`Self::work`] gets to them.
    pub fn flush(&mut self, database: usize) {
        let id = self.keyspace.table_of(database);
        let table = self.keyspace.take_table(id);
        self.changes.count += table.len() as u64;
        self.flushed.note_flushed(table.len());
        self.local_expiries.retain(|&(table, _)| table != id);
        if let Some(table) = self.keep_for_snapshot(id, table).filter(|table| !table.is_empty()) {
            self.flushed.push(table);
        }
    }

    /// Frees all that flushing has left.
    pub fn finish_flushing(&mut self) {
        while self.free_some_garbage() {}
    }

    /// Keys that have been flushed and not yet freed.
    pub fn flushed_keys(&self) -> usize {
        self.flushed.keys()
    }

    pub fn take_jobs(&mut self) -> impl Iterator<Item = Job> {
        std::iter::from_fn(|| self.vm.as_mut()?.take_job())
    }

    pub fn complete(&mut self, done: Done) {
        if let Some(vm) = &mut self.vm {
            if matches!(done, Done::WrittenBack(_)) {
                self.policy.request_check();
            }
            vm.complete(done, &mut self.keyspace, self.now);
        }
    }

    /// Upkeep, `hz` times a second.
    pub fn tick(&mut self) {
        self.end_use_of_texts();
        self.expirer.grant_budget();
        self.field_expirer.grant_budget();
        self.policy.request_check();
        let is_loading = self.is_loading();
        if let Some(vm) = &mut self.vm {
            if !is_loading {
                vm.scrub(&self.keyspace, self.tick_millis, self.now);
            }
            vm.tick(&mut self.keyspace, self.now);
        }
    }

    /// Does a short slice of background work. Returns whether more could be done right away.
    pub fn work(&mut self) -> bool {
        self.free_some_garbage()
            | self.tidy_after_snapshot()
            | self.expire_some()
            | self.expire_some_fields()
            | self.warm_some()
            | self.keep_to_limits()
    }

    fn has_garbage(&self) -> bool {
        self.has_parts_to_reap() || !self.flushed.is_empty()
    }

    /// Frees some of what flushes and deleted big values have left. Returns whether there was any.
    fn free_some_garbage(&mut self) -> bool {
        if self.reap_some_parts() {
            return true;
        }
        let Some(entries) = self.flushed.next_segment() else { return false };
        entries.iter().for_each(Entry::prefetch);
        for entry in entries {
            self.dispose(entry);
        }
        true
    }

    #[inline]
    fn tick_now(&self) -> Tick {
        Tick::at(self.now.steady_ms())
    }

    /// Removes a key that no command asked to remove.
    fn drop_key(&mut self, place: Place, event: Event) {
        let entry = self.take_entry(place);
        self.changes.note(self.keyspace.database_of(place.table), entry.key(), event);
        self.dispose(entry);
    }

    #[inline]
    fn take_entry(&mut self, place: Place) -> Entry {
        self.capture(place);
        self.forget_local_expiry(place);
        self.keyspace[place.table].remove(place.position)
    }

    /// Every entry that leaves the keyspace ends here, or its pages would leak.
    #[inline]
    fn dispose(&mut self, entry: Entry) {
        let was_swapped = entry.is_swapped();
        let is_in_parts = entry.is_in_parts();
        let (value, extent) = entry.dismantle();
        // A directory is dropped here, so that its parts are known to be garbage at once.
        if let Some(value) = value.filter(|_| !is_in_parts) {
            let bytes = value.get().heap_bytes();
            free_in_background(value, bytes);
        }
        if let Some(extent) = extent {
            self.vm.as_mut().expect("only VM gives values pages").free(extent, was_swapped);
        }
    }
}
