//! Swapping in: from the page cache at once, by a worker, or while everyone waits.

use std::time::Instant;

use ahash::HashMap;

use super::job::{Load, Loaded, discard};
use super::waits::Waits;
use super::{Job, Vm, Waiter};
use crate::keyspace::{Backing, Keyspace, Place, TableId, Ticket};
use crate::swapfile::{ExtentId, Location, ReadError, Runs, Wait};
use crate::values::Value;

/// Up to this size, reading a cached value or copying a shared one is quicker than parking.
const QUICK_BYTES: usize = 64 << 10;
/// A job's waiters wake only when all of it is done, so it is kept short.
const LOADS_PER_JOB: usize = 64;
const BYTES_PER_JOB: usize = 1 << 20;
/// A miss starts the disk, which costs the main thread several times what a hit does.
const PROBES_SKIPPED_AFTER_MISS: u32 = 16;

struct InFlight {
    ticket: Ticket,
    table: TableId,
    hash: u64,
    /// For INFO alone: nothing is decided by it.
    asked: Instant,
    waiters: Vec<Waiter>,
}

#[derive(Default)]
pub(super) struct Loads {
    in_flight: HashMap<ExtentId, InFlight>,
    queued: Vec<Load>,
    queued_bytes: usize,
    /// Kept while clients are parked, so that they get the error without reading again.
    failed: HashMap<ExtentId, ReadError>,
    issued: u64,
    buffer: Vec<u8>,
    /// Reads still to be left to the workers, after one that the page cache did not have.
    skipped_probes: u32,
    /// Whether the main thread has more to do than keep up, so that workers should do all reads.
    is_main_thread_busy: bool,
}

impl Loads {
    /// Its pages are about to be reused, so whatever a read brings back must not be believed.
    #[inline]
    pub fn cancel(&mut self, id: ExtentId, waits: &mut Waits) {
        if !waits.is_empty() || !self.in_flight.is_empty() {
            self.failed.remove(&id);
            let waiters = self.in_flight.remove(&id).map(|load| load.waiters);
            waiters.into_iter().flatten().for_each(|waiter| waits.satisfy(waiter));
        }
    }
}

fn is_quick(location: &Location) -> bool {
    location.value_bytes <= QUICK_BYTES && matches!(location.runs, Runs::One(_))
}

impl Vm {
    pub fn set_main_thread_busy(&mut self, is_busy: bool) {
        self.loads.is_main_thread_busy = is_busy;
    }

    /// Whether a command can use this value without waiting. Loads it if that takes no waiting.
    #[inline]
    pub fn make_ready(&mut self, keyspace: &mut Keyspace, place: Place, writes: bool) -> bool {
        let entry = &keyspace[place];
        let Backing::Swapped(id) = entry.backing() else {
            return !(writes
                && entry.is_being_read_elsewhere()
                && entry.value_bytes() > QUICK_BYTES);
        };
        if self.loads.failed.contains_key(&id) {
            return true;
        }
        let location = self.pages.locate(id);
        if self.loads.is_main_thread_busy
            || !is_quick(&location)
            || self.loads.in_flight.contains_key(&id)
        {
            return false;
        }
        if let Some(fewer) = self.loads.skipped_probes.checked_sub(1) {
            self.loads.skipped_probes = fewer;
            return false;
        }
        // Any failure is left for the read that may wait, which reports it.
        let value = self.disk.read_value(&location, Wait::Never, &mut self.loads.buffer);
        let Ok(value) = value else {
            self.loads.skipped_probes = PROBES_SKIPPED_AFTER_MISS;
            return false;
        };
        self.stats.cached_swap_ins += 1;
        self.install(keyspace, place, value);
        true
    }

    /// Keeps a value in RAM until `waiter` is released. If it is not `ready`, as
    /// [`Self::make_ready`] said, the waiter also sleeps until it is.
    pub fn hold(&mut self, keyspace: &Keyspace, place: Place, waiter: Waiter, ready: bool) {
        let entry = &keyspace[place];
        let hash = keyspace.hash(entry.key());
        let (Backing::Swapped(id), false) = (entry.backing(), ready) else {
            if !ready {
                self.waits.add_writer(waiter);
            }
            return self.waits.pin(waiter, hash, entry.value_bytes(), !ready);
        };
        let location = self.pages.locate(id);
        self.waits.pin(waiter, hash, location.most_value_bytes(), true);
        if let Some(load) = self.loads.in_flight.get_mut(&id) {
            return load.waiters.push(waiter);
        }
        if self.loads.queued.len() >= LOADS_PER_JOB
            || self.loads.queued_bytes + location.value_bytes > BYTES_PER_JOB
        {
            self.seal_loads();
        }
        self.loads.issued += 1;
        let ticket = Ticket(self.loads.issued);
        let load = InFlight {
            ticket,
            table: place.table,
            hash,
            asked: Instant::now(),
            waiters: vec![waiter],
        };
        self.loads.in_flight.insert(id, load);
        self.loads.queued_bytes += location.value_bytes;
        self.loads.queued.push(Load { id, ticket, location });
    }

    /// Whether another client may start loading. One always may when none is waiting.
    pub fn has_room_to_load(&self) -> bool {
        self.waits.has_room()
    }

    pub fn may_look_ahead(&self, waiter: Waiter) -> bool {
        self.waits.may_look_ahead(waiter)
    }

    pub fn has_woken(&self) -> bool {
        self.waits.has_woken()
    }

    /// Waiters whose jobs have all completed. They must check their keys again.
    pub fn take_woken(&mut self) -> Vec<Waiter> {
        self.waits.take_woken()
    }

    /// Lets go of all that is held for `waiter`, which has been woken or is gone.
    pub fn release(&mut self, waiter: Waiter) {
        self.waits.release(waiter);
        if self.waits.is_empty() {
            self.loads.failed.clear();
        }
    }

    /// Loads a swapped value on this thread, however long that takes.
    pub fn load_now(&mut self, keyspace: &mut Keyspace, place: Place) -> Result<(), ReadError> {
        let Backing::Swapped(id) = keyspace[place].backing() else { return Ok(()) };
        if let Some(error) = self.loads.failed.remove(&id) {
            return Err(error);
        }
        let location = self.pages.locate(id);
        let mut one_off = Vec::new();
        let buffer = if is_quick(&location) { &mut self.loads.buffer } else { &mut one_off };
        let asked = Instant::now();
        let value = self.disk.read_value(&location, Wait::ForDisk, buffer);
        self.note_wait(asked, Instant::now());
        let value = value.inspect_err(|error| self.note_read_error(keyspace, place, error))?;
        self.stats.blocking_swap_ins += 1;
        self.install(keyspace, place, value);
        Ok(())
    }

    pub(super) fn seal_loads(&mut self) {
        if !self.loads.queued.is_empty() {
            self.loads.queued_bytes = 0;
            self.jobs.push(Job::Load(std::mem::take(&mut self.loads.queued)));
        }
    }

    pub(super) fn finish_loads(&mut self, loads: Vec<Loaded>, keyspace: &mut Keyspace) {
        let arrived = Instant::now();
        for load in loads.iter().filter_map(|loaded| self.loads.in_flight.get(&loaded.id)) {
            keyspace[load.table].prefetch(load.hash);
        }
        for Loaded { id, ticket, value } in loads {
            let is_current =
                self.loads.in_flight.get(&id).is_some_and(|load| load.ticket == ticket);
            let load = is_current.then(|| self.loads.in_flight.remove(&id)).flatten();
            let place = load.and_then(|load| {
                self.note_wait(load.asked, arrived);
                load.waiters.into_iter().for_each(|waiter| self.waits.satisfy(waiter));
                keyspace
                    .find(load.table, load.hash, |entry| entry.backing() == Backing::Swapped(id))
            });
            match (place, value) {
                (Some(place), Ok(value)) => self.install(keyspace, place, value),
                (Some(place), Err(error)) => {
                    self.note_read_error(keyspace, place, &error);
                    if !self.waits.is_empty() {
                        self.loads.failed.insert(id, error);
                    }
                }
                (None, Ok(value)) => discard(value),
                (None, Err(_)) => {}
            }
        }
    }

    fn install(&mut self, keyspace: &mut Keyspace, place: Place, value: Value) {
        keyspace.update(place, |entry| entry.load(value));
        self.swapped_values -= 1;
        self.stats.swap_ins += 1;
    }

    fn note_wait(&mut self, asked: Instant, arrived: Instant) {
        self.stats.waited_loads += 1;
        self.stats.load_wait += arrived - asked;
    }

    fn note_read_error(&mut self, keyspace: &Keyspace, place: Place, error: &ReadError) {
        self.stats.read_errors += 1;
        self.health.read_failed(keyspace[place].key(), keyspace.database_of(place.table), error);
    }
}
