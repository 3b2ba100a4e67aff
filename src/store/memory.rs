//! Takes the readings for the memory [`Policy`](super::policy), and carries out what it says.

use super::policy::{Admission, Eviction, Heap, Readings, RequestPlace};
use super::{Event, Store};
use crate::alloc;
use crate::keyspace::{Place, Tick};
use crate::vm::tuning::{
    BATCH_BYTES, OVERDRAFT_BYTES, OVERDRAWN_SHARE, TRIMMED_ABOVE_BYTES, WRITE_BACK_BYTES,
};
use crate::vm::{Demand, FileState, Progress};

/// What the store cannot measure for itself.
#[derive(Default)]
pub(super) struct Gauges {
    /// Stands in for the allocator's count.
    meter: Option<fn(&Store) -> usize>,
    client_bytes: usize,
    /// The memory in use when a running command last had RSS looked at.
    used_at_trim: usize,
    propagation_bytes: usize,
}

/// Readings.
impl Store {
    /// Has the memory in use measured by `meter`, for a store that shares its process with others.
    /// It counts keys and values only.
    pub fn set_meter(&mut self, meter: fn(&Self) -> usize) {
        self.gauges.meter = Some(meter);
    }

    /// The size of clients' requests and replies.
    #[inline]
    pub fn set_client_bytes(&mut self, bytes: usize) {
        self.gauges.client_bytes = bytes;
    }

    /// The size of the buffers of the AOF and of replication, which never cause eviction.
    pub fn set_uncounted_bytes(&mut self, bytes: usize) {
        self.gauges.propagation_bytes = bytes;
    }

    pub fn uncounted_bytes(&self) -> usize {
        self.gauges.propagation_bytes
    }

    pub fn note_heap(&mut self, heap: Heap) {
        self.policy.note_heap(heap, self.now);
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.gauges.meter.map_or_else(alloc::used_bytes, |meter| meter(self))
    }

    fn readings(&self) -> Readings {
        let if_counted = |buffers| if self.gauges.meter.is_none() { buffers } else { 0 };
        let without_vm = Readings {
            used: self.used_bytes(),
            clients: if_counted(self.gauges.client_bytes),
            propagation: if_counted(self.gauges.propagation_bytes),
            snapshot: if_counted(self.snapshot.resident_bytes()),
            awaits_snapshot: self.snapshot.holds_flushed_tables(),
            ..Readings::default()
        };
        let Some(vm) = &self.vm else { return without_vm };
        let space = vm.space();
        let file = space.health().state(self.now);
        // Until it ends, a checkpoint keeps the parts and pages of every key that is evicted.
        let awaits_checkpoint = file == FileState::Full && self.snapshot.is_checkpoint();
        let key_bytes: usize = self.keyspace.tables().map(|(_, table)| table.key_bytes()).sum();
        Readings {
            keys: key_bytes + self.directory_bytes() + space.heap_bytes(),
            pinned: vm.waits().pinned_bytes(),
            in_flight: vm.in_flight_bytes(),
            ever_freed: vm.freed_bytes(),
            file: Some(file),
            has_room_again: space.has_room_again(),
            awaits_snapshot: without_vm.awaits_snapshot
                || space.awaits_snapshot()
                || awaits_checkpoint,
            ..without_vm
        }
    }
}

/// Reports.
impl Store {
    /// The memory above which values are swapped.
    pub fn swap_threshold(&self) -> usize {
        self.policy.threshold()
    }

    /// The lower of `vm-max-memory` and `maxmemory`, or `usize::MAX` if there is neither.
    pub fn memory_limit(&self) -> usize {
        self.policy.limit()
    }

    /// The most memory that stays in use once swapping has caught up: the limit, or else the keys.
    pub fn lasting_memory(&self) -> usize {
        self.policy.limit().max(self.readings().keys)
    }

    /// INFO's word for the exception to the bound on RSS that applies. Clients' buffers go to the
    /// swap file's disk too, so it counts as failing if it `refuses_buffers`.
    pub fn vm_state(&self, refuses_buffers: bool) -> &'static str {
        match self.vm.as_ref().map(|vm| vm.space().health().state(self.now)) {
            Some(FileState::Retrying | FileState::Failing) => "failing",
            Some(FileState::Full) => "full",
            _ if refuses_buffers => "failing",
            _ if self.policy.do_keys_exceed_limit() => "keys_exceed_limit",
            _ if self.policy.has_had_oversized_request(self.now) => "request_exceeds_slack",
            _ => "ok",
        }
    }

    /// The most RAM that clients' buffers may take, which now take `buffer_bytes`.
    #[inline]
    pub fn buffer_budget(&self, buffer_bytes: usize) -> usize {
        self.policy.buffer_budget(self.used_bytes(), buffer_bytes)
    }

    /// The limit of clients' [quota](crate::quota). There is none without VM.
    pub fn client_quota(&self) -> Option<usize> {
        self.policy.client_quota(self.readings().keys)
    }

    /// How long memory has now been above `maxmemory`.
    pub fn current_excess_ms(&self) -> u64 {
        self.policy.current_excess_ms(self.now)
    }

    pub fn total_excess_ms(&self) -> u64 {
        self.policy.total_excess_ms(self.now)
    }
}

/// Remedies.
impl Store {
    /// Makes room before a command, and says whether one that takes more may run.
    #[inline]
    pub fn admit(&mut self) -> Admission {
        self.drop_unheld();
        if self.policy.is_calm(self.used_bytes()) { Admission::Granted } else { self.make_room() }
    }

    /// For a command that runs long, to call between steps, when it borrows no value. If it has
    /// taken memory more than 2 MB past the limit, values are swapped out on this thread until
    /// memory is within it or none can go. No key is evicted, and every [`Place`] stays valid.
    #[inline]
    pub fn swap_out_excess_now(&mut self) {
        if self.is_overrun_by_command() {
            self.swap_out_for_command();
        }
    }

    #[inline]
    pub(super) fn is_overrun_by_command(&mut self) -> bool {
        let used = self.used_bytes();
        // New values may not fit the free pages, so RSS can grow while memory is well below the limit.
        if used.abs_diff(self.gauges.used_at_trim) > BATCH_BYTES {
            self.gauges.used_at_trim = used;
            self.trim_resident();
        }
        self.policy.is_overrun_by_command(used)
    }

    /// Call when the RAM for a big request or transaction has been reserved.
    pub fn make_way_for_request(&mut self) {
        if self.used_bytes() > self.policy.threshold() {
            self.swap_out_for_command();
        }
    }

    /// Call once values have made way for a request of these `bytes`, while they are still reserved.
    pub fn should_map_request(&mut self, bytes: usize) -> bool {
        self.policy.place_request(bytes, &self.readings(), self.now) == RequestPlace::MappedFile
    }

    /// Whether memory is overdrawn, and the values on their way in or out have yet to fall to the
    /// share that they then get.
    pub fn is_still_draining(&self) -> bool {
        let Readings { used, in_flight, pinned, .. } = self.readings();
        used > self.policy.overdrawn_above()
            && in_flight + pinned > OVERDRAFT_BYTES / OVERDRAWN_SHARE
    }

    /// Gives free pages back to the system, if they take RSS too far above the limit.
    #[inline]
    pub fn trim_resident(&mut self) {
        if let Some(most_bytes) = self.policy.limit().checked_add(TRIMMED_ABOVE_BYTES) {
            self.trimmer.glance(most_bytes);
        }
    }

    /// Does a slice of what memory needs between commands. Returns whether there is more to do.
    pub(super) fn keep_to_limits(&mut self) -> bool {
        if self.policy.wants_compaction() && self.compactor.step(&mut self.keyspace) {
            self.policy.note_compacted(self.used_bytes());
        }
        self.admit();
        self.policy.wants_another_check() || self.policy.wants_compaction()
    }

    /// Whether a swapped value that was last used then, and is used again now, stays in RAM.
    #[inline]
    pub(super) fn has_earned_ram(&self, last_used: Tick) -> bool {
        self.vm.as_ref().is_none_or(|vm| {
            self.policy.keeps(self.used_bytes(), last_used, vm.victim_last_used(), self.tick_now())
        })
    }

    /// For a new or changed value in place of a swapped one that was last used then. Unless it has earned a
    /// place in RAM it follows that to the file, which spares the search for a victim.
    #[inline]
    pub(super) fn note_overwrite(&mut self, place: Place, last_used: Tick) {
        if !self.has_earned_ram(last_used) {
            self.swap_out_new(place);
        }
    }

    pub(super) fn swap_out_new(&mut self, place: Place) {
        if let Some(vm) = &mut self.vm
            && !self.keyspace[place].is_in_parts()
            && (!self.keyspace[place].is_tiny() || self.policy.swaps_everything())
        {
            vm.swap_out_new(&mut self.keyspace, place, self.now);
        }
    }

    #[inline]
    fn drop_unheld(&mut self) {
        if let Some(vm) = &mut self.vm {
            vm.drop_unheld(&mut self.keyspace);
        }
    }

    fn make_room(&mut self) -> Admission {
        self.trim_resident();
        self.policy.begin_check();
        let limit = self.policy.threshold().min(self.policy.limit());
        // What is already garbage goes before any live value.
        if self.used_bytes() > limit && self.free_some_garbage() && self.has_garbage() {
            return self.policy.while_freeing_garbage(self.used_bytes());
        }
        let before = self.readings();
        let progress = match &mut self.vm {
            Some(vm) => vm.swap_out(&mut self.keyspace, self.policy.demand(&before), self.now),
            None => Progress::Exhausted,
        };
        let after = self.readings();
        let admission = self.policy.after_swapping(&before, &after, progress, self.now);
        if let Some(vm) = &mut self.vm {
            vm.confirm_after(self.policy.confirm_after_bytes(&after));
            vm.allow_patches(self.policy.patch_bytes(&after), self.now);
        }
        admission.unwrap_or_else(|| self.evict_some(after))
    }

    fn evict_some(&mut self, mut readings: Readings) -> Admission {
        if !self.restraints.is_empty() {
            self.policy.end_check(&readings);
            return Admission::Granted;
        }
        let mut evicted = 0;
        loop {
            let among = match self.policy.eviction(&readings, evicted, self.now) {
                Eviction::Evict(among) => among,
                Eviction::Stop(admission) => return admission,
            };
            let victim = self.evictor.choose(&mut self.keyspace, among, self.now, &mut self.random);
            let Some(place) = victim else { return Admission::Refused };
            self.stats.evicted_keys += 1;
            self.drop_key(place, Event::EVICTED);
            evicted += 1;
            if self.has_parts_to_reap() {
                // Only once the value's parts have been freed does it show how much that was.
                self.policy.request_check();
                return Admission::Granted;
            }
            readings = self.readings();
        }
    }

    #[cold]
    fn swap_out_for_command(&mut self) {
        self.drop_unheld();
        while self.used_bytes() > self.policy.threshold() && self.free_some_garbage() {}
        loop {
            let before = self.readings();
            let Some(vm) = &mut self.vm else { break };
            // Victims are in RAM twice from when they are encoded until they have been written.
            let demand = self.policy.demand(&before);
            let step = Demand { bytes: demand.bytes.min(WRITE_BACK_BYTES), ..demand };
            let is_last = step.bytes == demand.bytes;
            let progress = vm.swap_out_now(&mut self.keyspace, step, self.now);
            let has_freed_some = vm.freed_bytes() > before.ever_freed;
            if !has_freed_some
                || progress == Progress::Exhausted
                || is_last && progress == Progress::Enough
            {
                break;
            }
        }
        self.trim_resident();
        self.policy.note_swapped_for_command(self.used_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::super::Expiry;
    use super::*;
    use crate::clock::Now;
    use crate::config::{Config, EvictionPolicy};
    use crate::keyspace::Entry;
    use crate::vm::testing::vm_in_memory;

    const LIMIT: usize = 1 << 20;

    fn value_bytes(store: &Store) -> usize {
        store.keyspace.tables().flat_map(|(_, table)| table.iter()).map(Entry::value_bytes).sum()
    }

    #[test]
    fn a_long_command_swaps_its_excess_out_by_itself_and_evicts_nothing() {
        let config = Config {
            vm_enabled: true,
            vm_max_memory: LIMIT,
            maxmemory: 2 * LIMIT,
            maxmemory_policy: EvictionPolicy::AllKeysLru,
            ..Config::default()
        };
        for threads in [0, 4] {
            let mut store = Store::new(&config, Some(vm_in_memory(threads).0), Now::default(), 1);
            store.set_meter(value_bytes);
            for key in 0..400_u32 {
                store.db(0).set(&key.to_be_bytes(), &[7; 50_000][..], Expiry::Never);
                store.swap_out_excess_now();
                assert!(value_bytes(&store) < 4 * LIMIT);
            }
            assert_eq!(store.db(0).key_count(), 400);
            assert_eq!(store.take_jobs().count(), 0);
            assert_eq!(store.db(0).string(&[0; 4]).unwrap().unwrap()[..], [7; 50_000]);
        }
    }

    #[test]
    fn writers_wait_for_a_stalled_disk_even_if_each_write_leaves_garbage() {
        let config = Config { vm_enabled: true, vm_max_memory: LIMIT, ..Config::default() };
        let mut store = Store::new(&config, Some(vm_in_memory(4).0), Now::default(), 1);
        store.set_meter(value_bytes);
        // Nothing runs the store's jobs.
        let is_admitted = |key: &u32| {
            store.db(0).set(&key.to_be_bytes(), &[7; 50_000][..], Expiry::Never);
            store.db(1).set(b"garbage", &b"x"[..], Expiry::Never);
            store.finish_flushing();
            store.flush(1);
            // A writer that has to wait asks again.
            (0..2).any(|_| store.admit() == Admission::Granted)
        };
        let admitted = (0..1000).take_while(is_admitted).count();
        assert!((LIMIT..LIMIT + OVERDRAFT_BYTES).contains(&(admitted * 50_000)), "{admitted}");
    }
}
