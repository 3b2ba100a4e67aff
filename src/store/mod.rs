//! The one door to keys and values. Behind it, values expire, swap and get evicted.

mod changes;
mod collection;
mod db;
mod expiry;
mod fetch;
mod memory;
mod restoring;
mod restraints;
mod snapshot;

use std::collections::VecDeque;

pub use changes::{Change, Changes, Event};
pub use collection::Collection;
pub use db::{Db, Expiry, StoreError};
pub use fetch::Need;
pub use memory::Admission;
pub use restoring::RestoreFault;
pub use restraints::Restraints;
pub use snapshot::{Batch, DatabaseSize, SavedKey};

use crate::alloc::free_in_background;
use crate::clock::Now;
use crate::config::{Compression, Config};
use crate::eviction::{Evictor, Usage};
use crate::keyspace::{Entry, KeyHasher, Keyspace, Place, Tick};
use crate::swapfile::Codec;
use crate::values::Limits;
use crate::vm::{self, Done, Job, Vm};

/// Counters since start-up or CONFIG RESETSTAT.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub evicted_keys: u64,
    /// Time spent above `maxmemory`, not counting the current spell.
    pub exceeded_ms: u64,
}

type Segments = Box<dyn Iterator<Item = Vec<Entry>>>;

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
    budget: memory::Budget,
    expirer: expiry::Expirer,
    snapshot: snapshot::Snapshot,
    /// Flushed tables whose entries have yet to be freed.
    flushed: VecDeque<Segments>,
    flushed_keys: usize,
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
            budget: memory::Budget::default(),
            expirer: expiry::Expirer::default(),
            snapshot: snapshot::Snapshot::default(),
            flushed: VecDeque::new(),
            flushed_keys: 0,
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
        };
        (self.usage, self.evictor) = (Usage::new(config), Evictor::new(config));
        self.budget.configure(config);
        if let Some(vm) = &mut self.vm {
            vm.codec = match config.vm_compression {
                Compression::None => Codec::None,
                Compression::Lz4 => Codec::Lz4,
                Compression::Deflate => Codec::Deflate,
            };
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

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn reset_stats(&mut self) {
        self.stats = Stats::default();
        self.vm.iter_mut().for_each(|vm| vm.stats = vm::Stats::default());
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
        self.flushed_keys += table.len();
        self.local_expiries.retain(|&(table, _)| table != id);
        if let Some(table) = self.keep_for_snapshot(id, table).filter(|table| !table.is_empty()) {
            self.flushed.push_back(Box::new(table.into_segments().map(Iterator::collect)));
        }
    }

    /// Frees all that flushing has left.
    pub fn finish_flushing(&mut self) {
        while self.free_some_flushed() {}
    }

    /// Keys that have been flushed and not yet freed.
    pub fn flushed_keys(&self) -> usize {
        self.flushed_keys
    }

    pub fn take_jobs(&mut self) -> impl Iterator<Item = Job> {
        self.vm.as_mut().map(Vm::take_jobs).into_iter().flatten()
    }

    pub fn complete(&mut self, done: Done) {
        if let Some(vm) = &mut self.vm {
            vm.complete(done, &mut self.keyspace, self.now);
        }
    }

    /// Upkeep, `hz` times a second.
    pub fn tick(&mut self) {
        self.expirer.grant_budget();
        self.budget.force_check();
        if let Some(vm) = &mut self.vm {
            vm.tick(&mut self.keyspace, self.now);
        }
    }

    /// Does a short slice of background work. Returns whether more could be done right away.
    pub fn work(&mut self) -> bool {
        self.free_some_flushed()
            | self.tidy_after_snapshot()
            | self.expire_some()
            | self.keep_to_limits()
    }

    fn free_some_flushed(&mut self) -> bool {
        let Some(segments) = self.flushed.front_mut() else { return false };
        match segments.next() {
            Some(entries) => {
                self.flushed_keys -= entries.len();
                entries.iter().for_each(Entry::prefetch);
                entries.into_iter().for_each(|entry| self.dispose(entry));
            }
            None => drop(self.flushed.pop_front()),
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
        let (value, extent) = entry.dismantle();
        if let Some(value) = value {
            let bytes = value.get().heap_bytes();
            free_in_background(value, bytes);
        }
        if let (Some(extent), Some(vm)) = (extent, &mut self.vm) {
            vm.free(extent, was_swapped);
        }
    }
}
