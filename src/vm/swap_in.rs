//! Swapping in. A value is read in one of two ways: alone, from the page cache, without waiting;
//! or in a batch, by a worker or by the calling thread.
//!
//! Either way it then waits beside its entry, under the name of its extent, until a command uses
//! it. So a result needs no lookup, and follows its key through a RENAME. A part that is changed
//! while it waits there gets a patch, and need not move into RAM.

use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;
use std::time::Instant;

use ahash::HashMap;
use smallvec::SmallVec;

use super::job::{Read, ReadResults, Reads};
use super::patches::Patches;
use super::tuning::{LOOK_AHEAD_BYTES, QUICK_READ_BYTES, QUICK_READS_PER_COMMAND, READS_PER_JOB};
use super::waits::Waits;
use super::{Job, Space, Stats, Waiter, payload};
use crate::alloc::free_in_background;
use crate::keyspace::{Backing, Entry, Held, Keyspace, Place, TableId, Ticket};
use crate::swapfile::{self, ExtentId, ReadError, Runs, Wait};
use crate::values::Value;
use crate::values::parts::Changed;

/// Where to look for a swapped entry.
#[derive(Clone, Copy)]
pub(super) struct Home {
    table: TableId,
    hash: u64,
}

impl Home {
    pub fn of(keyspace: &Keyspace, place: Place) -> Self {
        Self { table: place.table, hash: keyspace.hash(keyspace[place].key()) }
    }
}

/// A swapped value that has been asked for. It lasts until the value moves into its entry, or
/// nobody holds it.
struct Fetch {
    /// Tells its read from an earlier one of the same pages.
    ticket: Ticket,
    /// `None` while it is being read.
    outcome: Option<Result<Held, ReadError>>,
    /// Whether a command has used it, and it did not earn a place in RAM.
    is_passing: bool,
    home: Home,
    holders: SmallVec<[Waiter; 2]>,
}

impl Fetch {
    fn new(ticket: Ticket, home: Home) -> Self {
        Self { ticket, outcome: None, is_passing: false, home, holders: SmallVec::new() }
    }
}

#[derive(Default)]
pub(super) struct SwapIns {
    fetches: HashMap<ExtentId, Fetch>,
    /// Fetches that may have no holder.
    unheld: Vec<ExtentId>,
    /// Reads that no job has yet.
    queued: VecDeque<Read>,
    waits: Waits,
    patches: Patches,
    /// The reads that nobody waits for and that have not come back, with their values' sizes.
    ahead: HashMap<u64, usize>,
    ahead_bytes: usize,
    last_ticket: u64,
    /// For reads from the page cache.
    buffer: Vec<u8>,
}

impl SwapIns {
    #[inline]
    pub fn waits(&self) -> &Waits {
        &self.waits
    }

    pub fn patches(&self) -> &Patches {
        &self.patches
    }

    pub fn restore_patch(&mut self, keyspace: &Keyspace, place: Place, patch: &[u8]) {
        let id = swapped_extent(keyspace, place);
        self.patches.insert(id, Home::of(keyspace, place), patch.into());
    }

    pub fn allow_patches(&mut self, bytes: usize) {
        self.patches.allow(bytes);
    }

    pub fn take_woken(&mut self) -> Vec<Waiter> {
        self.waits.take_woken()
    }

    /// `None` if nobody has asked for it.
    #[inline]
    pub fn has_arrived(&self, id: ExtentId) -> Option<bool> {
        self.fetches.get(&id).map(|fetch| fetch.outcome.is_some())
    }

    #[inline]
    pub fn is_passing(&self, id: ExtentId) -> bool {
        self.fetches.get(&id).is_some_and(|fetch| fetch.is_passing)
    }

    #[inline]
    pub fn value(&self, id: ExtentId) -> Option<&Value> {
        self.fetches.get(&id)?.outcome.as_ref()?.as_ref().ok().map(Held::get)
    }

    /// [`Self::value`], to keep after its fetch has ended.
    pub fn share(&mut self, id: ExtentId) -> Option<Arc<Value>> {
        self.fetches.get_mut(&id)?.outcome.as_mut()?.as_mut().ok().map(Held::share)
    }

    /// Reads a small swapped value that nobody has asked for yet, if the page cache has it. Any
    /// fault is left for the read that may wait, which reports it.
    pub fn read_if_cached(
        &mut self,
        keyspace: &Keyspace,
        place: Place,
        space: &Space,
        stats: &mut Stats,
    ) -> bool {
        let id = swapped_extent(keyspace, place);
        let location = space.locate(id);
        // The size is an upper bound, of up to twice the truth.
        if location.value_bytes > 2 * QUICK_READ_BYTES
            || !matches!(location.runs, Runs::One(_))
            || self.unheld.len() >= QUICK_READS_PER_COMMAND
        {
            return false;
        }
        let disk = space.disk();
        let buffer = &mut self.buffer;
        let record =
            swapfile::read_record(&*disk.device, disk.geometry, &location, Wait::Never, buffer);
        let value = record.and_then(|it| payload::decode_patched(&it, self.patches.get(id)));
        let Ok(value) = value else { return false };
        stats.swap_ins += 1;
        stats.cached_swap_ins += 1;
        self.last_ticket += 1;
        let fetch = Fetch::new(Ticket(self.last_ticket), Home::of(keyspace, place));
        self.fetches.insert(id, Fetch { outcome: Some(Ok(Held::Owned(value))), ..fetch });
        self.unheld.push(id);
        true
    }

    /// Pins a value for `waiter`, and queues its read if it needs one.
    pub fn hold(&mut self, keyspace: &Keyspace, place: Place, waiter: Waiter, space: &Space) {
        let entry = &keyspace[place];
        let Backing::Swapped(id) = entry.backing() else {
            let pin = (keyspace.hash(entry.key()), None);
            return self.waits.pin(waiter, pin, entry.value_bytes(), false);
        };
        let bytes = space.locate(id).value_bytes + size_of::<Fetch>() + size_of::<Read>();
        let fetch = self.fetches.entry(id).or_insert_with(|| {
            self.last_ticket += 1;
            let ticket = Ticket(self.last_ticket);
            self.queued.push_back(read_of(id, ticket, space, &self.patches));
            Fetch::new(ticket, Home::of(keyspace, place))
        });
        fetch.holders.push(waiter);
        let pin = (keyspace.hash(entry.key()), Some(id));
        self.waits.pin(waiter, pin, bytes, fetch.outcome.is_none());
    }

    pub fn may_read_ahead(&self) -> bool {
        self.ahead.len() < READS_PER_JOB && self.ahead_bytes < LOOK_AHEAD_BYTES
    }

    pub fn read_ahead(&mut self, keyspace: &Keyspace, place: Place, space: &Space) {
        if let Backing::Swapped(id) = keyspace[place].backing() {
            self.read_for_nobody(id, Home::of(keyspace, place), space);
        }
    }

    fn read_for_nobody(&mut self, id: ExtentId, home: Home, space: &Space) {
        if let Slot::Vacant(slot) = self.fetches.entry(id) {
            self.last_ticket += 1;
            let read = read_of(id, Ticket(self.last_ticket), space, &self.patches);
            self.ahead.insert(read.ticket.0, read.location.value_bytes);
            self.ahead_bytes += read.location.value_bytes;
            slot.insert(Fetch::new(read.ticket, home));
            self.queued.push_back(read);
        }
    }

    #[inline]
    pub fn release(&mut self, waiter: Waiter) {
        for id in self.waits.release(waiter) {
            if let Some(fetch) = self.fetches.get_mut(&id) {
                fetch.holders.retain(|holder| *holder != waiter);
                self.unheld.push(id);
            }
        }
    }

    /// The next batch of queued reads, for a worker.
    pub fn take_job(&mut self) -> Option<Job> {
        self.take_reads().map(Job::Read)
    }

    pub fn read_queued_now(&mut self, space: &Space, stats: &mut Stats) {
        while let Some(reads) = self.take_reads() {
            self.run_blocking(reads, space, stats);
        }
    }

    /// Reads those of these values that are swapped and have not arrived. One that a worker is
    /// reading too is taken from whichever read ends first, which is this one.
    pub fn read_now(
        &mut self,
        keyspace: &Keyspace,
        places: &[Place],
        space: &Space,
        stats: &mut Stats,
    ) {
        let mut list = Vec::new();
        for &place in places {
            let Backing::Swapped(id) = keyspace[place].backing() else { continue };
            let fetch = self.fetches.entry(id).or_insert_with(|| {
                self.last_ticket += 1;
                self.unheld.push(id);
                Fetch::new(Ticket(self.last_ticket), Home::of(keyspace, place))
            });
            if fetch.outcome.is_none() {
                list.push(read_of(id, fetch.ticket, space, &self.patches));
            }
        }
        if !list.is_empty() {
            let reads = Reads { list, asked: Instant::now() };
            self.run_blocking(reads, space, stats);
        }
    }

    fn run_blocking(&mut self, reads: Reads, space: &Space, stats: &mut Stats) {
        let started = Instant::now();
        stats.blocking_swap_ins += self.finish(reads.run(space.disk()), stats);
        stats.unreported_blocking_nanos += started.elapsed().as_nanos() as u64;
    }

    /// Takes the results that are still wanted, and returns how many of those are values.
    pub fn finish(&mut self, results: ReadResults, stats: &mut Stats) -> u64 {
        stats.waited_loads += results.list.len() as u64;
        stats.load_wait += results.asked.elapsed() * results.list.len() as u32;
        let mut values = 0;
        for (id, ticket, outcome) in results.list {
            self.ahead_bytes -= self.ahead.remove(&ticket.0).unwrap_or(0);
            let outcome = outcome.map(Held::Owned);
            let is_waiting = |fetch: &&mut Fetch| fetch.ticket == ticket && fetch.outcome.is_none();
            let Some(fetch) = self.fetches.get_mut(&id).filter(is_waiting) else {
                discard(outcome);
                continue;
            };

            match outcome {
                Ok(_) => values += 1,
                Err(_) => self.patches.note_unreadable(id),
            }
            if fetch.holders.is_empty() {
                self.unheld.push(id);
            }
            fetch.outcome = Some(outcome);
            for &waiter in &fetch.holders {
                self.waits.satisfy(waiter);
            }
        }
        stats.swap_ins += values;
        values
    }

    /// Gives a command a swapped value, reading it first if need be. It moves into its entry if it
    /// `stays`, and is otherwise left for [`Self::value`].
    pub fn deliver(
        &mut self,
        keyspace: &mut Keyspace,
        place: Place,
        stays: bool,
        space: &mut Space,
        stats: &mut Stats,
    ) -> Result<(), ReadError> {
        let id = swapped_extent(keyspace, place);
        let mut slot = loop {
            match self.fetches.entry(id) {
                Slot::Occupied(slot) if slot.get().outcome.is_some() => break slot,
                _ => self.read_now(keyspace, &[place], space, stats),
            }
        };
        if !stays && matches!(slot.get().outcome, Some(Ok(_))) {
            slot.get_mut().is_passing = true;
            return Ok(());
        }
        let value = slot.remove().outcome.expect("it has been read")?;
        install(keyspace, place, value, self.patches.remove(id), space);
        Ok(())
    }

    /// Changes a part that has been delivered and has not stayed. It moves into its entry only if
    /// the change does not go into a patch.
    pub fn change_passing(
        &mut self,
        keyspace: &mut Keyspace,
        place: Place,
        change: &mut dyn FnMut(&mut Vec<u8>) -> Changed,
        space: &mut Space,
    ) {
        let id = swapped_extent(keyspace, place);
        let Some(Fetch { outcome: Some(Ok(held)), home, .. }) = self.fetches.get_mut(&id) else {
            unreachable!("a part is read before it is changed")
        };
        let Value::String(part) = held.get_mut() else { unreachable!("a part is a string") };
        if !self.patches.add(id, *home, &change(part), part) {
            let part = Held::Owned(Value::String(std::mem::take(part)));
            self.fetches.remove(&id);
            self.patches.remove(id);
            install(keyspace, place, part, true, space);
        }
    }

    /// Has up to `count` patched parts read ahead. They move into RAM as changed values of their old
    /// age, and so are soon written.
    pub fn merge_patches(&mut self, count: usize, space: &Space) {
        for _ in 0..count {
            if !self.may_read_ahead() {
                return;
            }
            let Some((id, home)) = self.patches.next_in_turn() else { return };
            self.read_for_nobody(id, home, space);
        }
    }

    #[inline]
    pub fn drop_unheld(&mut self, keyspace: &mut Keyspace, space: &mut Space, stats: &mut Stats) {
        while let Some(id) = self.unheld.pop() {
            if let Slot::Occupied(slot) = self.fetches.entry(id)
                && slot.get().holders.is_empty()
            {
                settle(id, slot.remove(), &mut self.patches, keyspace, space, stats);
            }
        }
    }

    /// These pages are about to be reused, so whatever a read brings back must not be believed.
    #[inline]
    pub fn cancel(&mut self, id: ExtentId) {
        self.patches.remove(id);
        let Some(fetch) = self.fetches.remove(&id) else { return };
        match fetch.outcome {
            Some(outcome) => discard(outcome),
            None => fetch.holders.into_iter().for_each(|waiter| self.waits.satisfy(waiter)),
        }
    }

    fn take_reads(&mut self) -> Option<Reads> {
        let mut bytes = self.queued.front()?.location.value_bytes;
        let fits = |read: &&Read| {
            bytes += read.location.value_bytes;
            bytes <= LOOK_AHEAD_BYTES
        };
        let count = 1 + self.queued.iter().take(READS_PER_JOB).skip(1).take_while(fits).count();
        Some(Reads { list: self.queued.drain(..count).collect(), asked: Instant::now() })
    }
}

#[inline]
fn read_of(id: ExtentId, ticket: Ticket, space: &Space, patches: &Patches) -> Read {
    Read { id, ticket, location: space.locate(id), patch: patches.get(id).map(Box::from) }
}

/// Ends a fetch that nobody holds.
fn settle(
    id: ExtentId,
    fetch: Fetch,
    patches: &mut Patches,
    keyspace: &mut Keyspace,
    space: &mut Space,
    stats: &mut Stats,
) {
    let Some(Ok(value)) = fetch.outcome else { return };
    if fetch.is_passing {
        stats.swap_outs += 1;
        stats.clean_swap_outs += 1;
        stats.passed_through += 1;
        return discard(Ok(value));
    }
    // Its patch is being merged, or its client was paused before it ran the command and will need
    // it again. The value still has its old age, so it is the first to go again.
    let Home { table, hash } = fetch.home;
    match keyspace.find(table, hash, |entry| entry.backing() == Backing::Swapped(id)) {
        Some(place) => install(keyspace, place, value, patches.remove(id), space),
        None => discard(Ok(value)),
    }
}

/// A value that `is_changed` differs from its record, which is then of no more use.
fn install(
    keyspace: &mut Keyspace,
    place: Place,
    value: Held,
    is_changed: bool,
    space: &mut Space,
) {
    keyspace.update(place, |entry| entry.load(value.into_value()));
    space.note_unswapped();
    if is_changed && let Some(extent) = keyspace.update(place, Entry::drop_backing) {
        space.free(extent);
    }
}

#[inline]
fn swapped_extent(keyspace: &Keyspace, place: Place) -> ExtentId {
    match keyspace[place].backing() {
        Backing::Swapped(id) => id,
        backing => panic!("swapping in a value that is {backing:?}"),
    }
}

/// Drops a value, without making clients wait if it is big.
#[inline]
fn discard(outcome: Result<Held, ReadError>) {
    if let Ok(value) = outcome {
        let bytes = value.get().heap_bytes();
        free_in_background(value, bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Rig;
    use super::*;

    const WAITER: Waiter = Waiter(1);

    #[test]
    fn a_value_that_does_not_stay_is_usable_until_the_command_has_ended() {
        let mut rig = Rig::new();
        let place = rig.add_swapped("key");
        rig.vm.swap_in(&mut rig.keyspace, place, false).unwrap();
        assert!(rig.vm.passing(&rig.keyspace[place]).is_some());
        rig.vm.drop_unheld(&mut rig.keyspace);
        assert!(rig.keyspace[place].is_swapped() && rig.vm.passing(&rig.keyspace[place]).is_none());
    }

    #[test]
    fn a_value_that_was_read_and_not_used_is_kept_for_the_retry() {
        let mut rig = Rig::new();
        let place = rig.add_swapped("key");
        rig.vm.hold(&rig.keyspace, place, WAITER);
        rig.run_jobs();
        assert_eq!(rig.vm.take_woken(), [WAITER]);
        rig.vm.release(WAITER);
        rig.vm.drop_unheld(&mut rig.keyspace);
        assert!(matches!(rig.keyspace[place].backing(), Backing::Clean(_)));
    }

    #[test]
    fn a_read_on_the_spot_overtakes_a_job_and_wakes_its_waiter_once() {
        let mut rig = Rig::new();
        let place = rig.add_swapped("key");
        rig.vm.hold(&rig.keyspace, place, WAITER);
        let late = rig.vm.take_job().unwrap();
        rig.vm.read_now(&rig.keyspace, &[place, place]);
        rig.run(late);
        assert_eq!((rig.vm.take_woken(), rig.vm.stats.swap_ins), (vec![WAITER], 1));
    }
}
