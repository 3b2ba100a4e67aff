//! Virtual memory: how values leave RAM and come back. The store's policy says when and how much.
//!
//! ```text
//!             chosen           on the disk         dropped
//! Resident ----------> Storing -----------> Clean -----------> Swapped
//!    ^                    |                  |  ^                 |
//!    +------ changed -----+------------------+  +----- read ------+
//! ```
//!
//! This is a state machine that waits for nothing. Slow work leaves it as a [`Job`] and returns as
//! a [`Done`], in any order. Threaded mode gives every job to [`Workers`]. Blocking mode reads and
//! writes on the spot, and hands out only the wait for write-back. A result is applied only if its
//! entry still expects it, so no job is recalled when its key is changed, renamed or deleted.
//!
//! [`Vm`] composes three parts: `swap_in`, `swap_out`, and the `space` in the file that both use.

mod copying;
mod disk;
mod health;
mod holding;
mod job;
mod patches;
pub mod payload;
mod scrubbing;
mod space;
mod stats;
mod swap_in;
mod swap_out;
#[cfg(test)]
pub(crate) mod testing;
mod trimming;
pub mod tuning;
mod victims;
mod waits;
mod workers;

use std::io::{self, BufRead};
use std::sync::Arc;

pub use copying::Copying;
pub use disk::Disk;
pub use health::{FileState, Notice};
pub use job::{Done, Job};
pub use patches::Patches;
pub use space::Space;
pub use stats::Stats;
pub use waits::{Waiter, Waits};
pub use workers::{QueueLengths, Workers};

use crate::clock::Now;
use crate::keyspace::{Backing, Entry, Group, Keyspace, Place, Tick};
use crate::rdb::LzfString;
use crate::swapfile::{Codec, Device, Extent, ExtentId, Geometry, Location, ReadError, Run};
use crate::values::Value;
use crate::values::parts::Changed;
use scrubbing::Scrubber;
use swap_in::SwapIns;
use swap_out::SwapOuts;
use tuning::{ENTRIES_PER_SLICE, PATCH_LIFE_TICKS, READS_PER_JOB};
use victims::VictimSearch;

/// What a command does with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SwapOutError {
    #[error("This key is not in memory")]
    NotResident,
    #[error("The swap file is full")]
    Full,
    #[error("The swap file cannot be written; see the log")]
    Failing,
}

/// The RAM to be freed by [`Vm::swap_out`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub bytes: usize,
    /// Whether even values that free no RAM are to go.
    pub includes_tiny: bool,
}

/// How far [`Vm::swap_out`] came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Enough has been freed or is on its way out.
    Enough,
    /// More must go, and can at the next call.
    Unfinished,
    /// More must go, and can when jobs have completed.
    Saturated,
    /// More must go, but nothing can.
    Exhausted,
}

pub struct Vm {
    space: Space,
    swap_ins: SwapIns,
    swap_outs: SwapOuts,
    scrubber: Scrubber,
    /// 0 in blocking mode.
    threads: usize,
    /// When the latest victim had last been used.
    victim_last_used: Tick,
    pub stats: Stats,
}

impl Vm {
    /// `None` if there is no RAM for the page bitmap.
    pub fn new(device: Arc<dyn Device>, geometry: Geometry, threads: usize) -> Option<Self> {
        Some(Self {
            space: Space::new(Disk::new(device, geometry))?,
            swap_ins: SwapIns::default(),
            swap_outs: SwapOuts::default(),
            scrubber: Scrubber::default(),
            threads,
            victim_last_used: Tick::default(),
            stats: Stats::default(),
        })
    }

    pub fn set_codec(&mut self, codec: Codec) {
        self.swap_outs.set_codec(codec);
    }

    pub fn space(&self) -> &Space {
        &self.space
    }

    /// For a snapshot, which retains the pages that it has yet to read.
    pub fn space_mut(&mut self) -> &mut Space {
        &mut self.space
    }

    pub fn disk(&self) -> &Disk {
        self.space.disk()
    }

    pub fn locate(&self, id: ExtentId) -> Location {
        self.space.locate(id)
    }

    pub fn is_threaded(&self) -> bool {
        self.threads > 0
    }

    /// The number of the latest record.
    pub fn write_order(&self) -> u64 {
        self.swap_outs.last_ticket
    }

    /// Writes nothing until [`Space::end_recovery`]. Replaying the AOF repeats the writes that the
    /// last run made after `write_order`, so a `random` gap tells the new records from those.
    pub fn begin_recovery(&mut self, write_order: u64, random: u32) {
        self.swap_outs.last_ticket = write_order % (1 << 47) + (1 << 24) + u64::from(random >> 8);
        self.space.begin_recovery();
    }

    /// Frees the pages of a value that was changed or deleted.
    #[inline]
    pub fn free(&mut self, extent: Extent, was_swapped: bool) {
        if was_swapped {
            self.swap_ins.cancel(extent.id());
            self.space.note_unswapped();
        }
        self.space.free(extent);
    }

    /// Periodic upkeep. An idle server does no I/O here unless much has been freed.
    pub fn tick(&mut self, keyspace: &mut Keyspace, now: Now) {
        self.space.tick(keyspace, now);
        self.swap_outs.hurry();
        self.merge_patches(self.patches().count().div_ceil(PATCH_LIFE_TICKS), now);
        self.run_jobs_if_blocking(keyspace, now);
    }
}

/// Jobs.
impl Vm {
    pub fn has_jobs(&self) -> bool {
        self.swap_outs.is_write_back_due()
            || self.is_threaded()
                && (self.swap_outs.has_jobs()
                    || self.space.has_job()
                    || self.scrubber.queued.is_some())
    }

    /// The next job for another thread, reads first.
    pub fn take_job(&mut self) -> Option<Job> {
        let transfer = self.is_threaded().then(|| self.take_transfer()).flatten();
        transfer.or_else(|| self.swap_outs.take_write_back())
    }

    pub fn complete(&mut self, done: Done, keyspace: &mut Keyspace, now: Now) {
        let Self { space, swap_ins, swap_outs, stats, .. } = self;
        match done {
            Done::Read(results) => _ = swap_ins.finish(results, stats),
            Done::Encoded(encoded) => swap_outs.place(encoded, space, keyspace, now),
            Done::Written(written) => swap_outs.finish_write(written, space, keyspace, stats, now),
            Done::WrittenBack(written_back) => {
                swap_outs.note_write_back_ended();
                self.finish_write_back(written_back, keyspace, now);
            }
            Done::Checked(checks) => self.finish_checks(checks, keyspace),
            Done::Punched(runs) => space.finish_trim(runs, !swap_outs.is_busy()),
        }
    }

    fn take_transfer(&mut self) -> Option<Job> {
        let read = self.swap_ins.take_job();
        read.or_else(|| self.swap_outs.take_job()).or_else(|| self.take_upkeep())
    }

    fn take_upkeep(&mut self) -> Option<Job> {
        self.space.take_job().or_else(|| self.scrubber.queued.take())
    }

    pub fn run_jobs_if_blocking(&mut self, keyspace: &mut Keyspace, now: Now) {
        if !self.is_threaded() {
            self.swap_ins.read_queued_now(&self.space, &mut self.stats);
            self.write_queued_now(keyspace, now);
            if let Some(job) = self.take_upkeep() {
                self.complete(job.run(self.disk()), keyspace, now);
            }
        }
    }

    fn write_queued_now(&mut self, keyspace: &mut Keyspace, now: Now) {
        while let Some(job) = self.swap_outs.take_job() {
            self.complete(job.run(self.disk()), keyspace, now);
        }
    }

    fn finish_write_back(&mut self, done: job::WrittenBack, keyspace: &mut Keyspace, now: Now) {
        let Self { space, swap_ins, swap_outs, stats, .. } = self;
        let is_pinned = |hash| swap_ins.waits().is_pinned(hash);
        swap_outs.finish_write_back(done, is_pinned, space, keyspace, stats, now);
    }
}

/// Swapping in.
impl Vm {
    pub fn waits(&self) -> &Waits {
        self.swap_ins.waits()
    }

    /// Waiters whose reads have all completed. They must check their keys again.
    pub fn take_woken(&mut self) -> Vec<Waiter> {
        self.swap_ins.take_woken()
    }

    /// Whether a command can use this value without waiting. If `may_read`, a value that the page
    /// cache is likely to have is read from there.
    #[inline]
    pub fn make_ready(&mut self, keyspace: &Keyspace, place: Place, may_read: bool) -> bool {
        let Backing::Swapped(id) = keyspace[place].backing() else { return true };
        if let Some(has_arrived) = self.swap_ins.has_arrived(id) {
            return has_arrived;
        }
        // Even a miss starts the disk, which saves a lone read the time that its worker takes to
        // wake. But with other reads waiting, it would block while the disk's queue is full.
        let is_lone = self.is_threaded() && self.waits().is_empty();
        may_read
            && (is_lone || self.disk().device.is_warm())
            && self.swap_ins.read_if_cached(keyspace, place, &self.space, &mut self.stats)
    }

    /// Keeps a value at hand until `waiter` is released. The waiter sleeps until it has been read.
    pub fn hold(&mut self, keyspace: &Keyspace, place: Place, waiter: Waiter) {
        self.swap_ins.hold(keyspace, place, waiter, &self.space);
    }

    /// Whether so little is being read that [`Self::read_ahead`] would hold no client up.
    pub fn may_read_ahead(&self) -> bool {
        self.swap_ins.may_read_ahead()
    }

    /// Brings a value into RAM, if it is swapped, with nobody waiting for it. It keeps its age.
    pub fn read_ahead(&mut self, keyspace: &Keyspace, place: Place) {
        self.swap_ins.read_ahead(keyspace, place, &self.space);
    }

    /// Whether `waiter` must sleep for what it holds. Blocking mode reads that now instead.
    pub fn must_sleep(&mut self, waiter: Waiter) -> bool {
        if !self.is_threaded() {
            self.swap_ins.read_queued_now(&self.space, &mut self.stats);
        }
        self.waits().is_asleep(waiter)
    }

    /// Lets go of all that is held for `waiter`, which has had its turn or is gone.
    #[inline]
    pub fn release(&mut self, waiter: Waiter) {
        self.swap_ins.release(waiter);
    }

    /// Reads those of these values that are swapped, on this thread and in one batch.
    pub fn read_now(&mut self, keyspace: &Keyspace, places: &[Place]) {
        self.swap_ins.read_now(keyspace, places, &self.space, &mut self.stats);
    }

    /// Makes a swapped value usable, however long that takes. It moves into its entry if it
    /// `stays`. Otherwise [`Self::passing`] has it until the next [`Self::drop_unheld`].
    pub fn swap_in(
        &mut self,
        keyspace: &mut Keyspace,
        place: Place,
        stays: bool,
    ) -> Result<(), ReadError> {
        let outcome =
            self.swap_ins.deliver(keyspace, place, stays, &mut self.space, &mut self.stats);
        outcome.inspect_err(|error| {
            self.stats.read_errors += 1;
            let database = keyspace.database_of(place.table);
            self.space.health_mut().read_failed(keyspace[place].key(), database, error);
        })
    }

    /// The value of a swapped entry that has been read, and has not moved into it.
    #[inline]
    pub fn passing(&self, entry: &Entry) -> Option<&Value> {
        let Backing::Swapped(id) = entry.backing() else { return None };
        self.swap_ins.value(id)
    }

    /// [`Self::passing`], to keep for longer.
    pub fn share_passing(&mut self, entry: &Entry) -> Option<Arc<Value>> {
        let Backing::Swapped(id) = entry.backing() else { return None };
        self.swap_ins.share(id)
    }

    /// Disposes of the values that were read and that nobody holds. Call between commands.
    #[inline]
    pub fn drop_unheld(&mut self, keyspace: &mut Keyspace) {
        self.swap_ins.drop_unheld(keyspace, &mut self.space, &mut self.stats);
    }
}

/// Patches.
impl Vm {
    /// Whoever reads a swapped part's record, or refers to it, needs this too.
    pub fn patch_of(&self, part: &Entry) -> Option<&[u8]> {
        let Backing::Swapped(id) = part.backing() else { return None };
        self.patches().get(id)
    }

    /// Gives a swapped part of a checkpoint the patch that it had.
    pub fn restore_patch(&mut self, keyspace: &Keyspace, place: Place, patch: &[u8]) {
        self.swap_ins.restore_patch(keyspace, place, patch);
    }

    pub fn patches(&self) -> &Patches {
        self.swap_ins.patches()
    }

    /// Whether a command has used this swapped value, which is still at hand and has not stayed.
    #[inline]
    pub fn is_passing(&self, entry: &Entry) -> bool {
        matches!(entry.backing(), Backing::Swapped(id) if self.swap_ins.is_passing(id))
    }

    /// Changes such a part. If there is room for a patch, the part stays swapped.
    pub fn change_passing(
        &mut self,
        keyspace: &mut Keyspace,
        place: Place,
        change: &mut dyn FnMut(&mut Vec<u8>) -> Changed,
    ) {
        self.swap_ins.change_passing(keyspace, place, change, &mut self.space);
    }

    /// Sets the RAM that patches may take, and merges some if they take more.
    pub fn allow_patches(&mut self, bytes: usize, now: Now) {
        self.swap_ins.allow_patches(bytes);
        if self.patches().are_too_many() {
            self.merge_patches(READS_PER_JOB, now);
        }
    }

    fn merge_patches(&mut self, count: usize, now: Now) {
        // A merged part that could not be written would take far more RAM than its patch.
        if self.space.health().state(now) == FileState::Sound {
            self.swap_ins.merge_patches(count.min(READS_PER_JOB), &self.space);
        }
    }
}

/// Swapping out.
impl Vm {
    /// The RAM that will be free once the swap-outs in progress have completed.
    pub fn in_flight_bytes(&self) -> usize {
        self.swap_outs.in_flight_bytes()
    }

    pub fn is_storing(&self) -> bool {
        self.swap_outs.is_busy()
    }

    /// The RAM that swapping out has ever freed.
    pub fn freed_bytes(&self) -> u64 {
        self.swap_outs.freed_bytes()
    }

    pub fn victim_last_used(&self) -> Tick {
        self.victim_last_used
    }

    /// Has write-back confirmed as soon as this much awaits it. Each tick confirms the rest.
    pub fn confirm_after(&mut self, bytes: usize) {
        self.swap_outs.confirm_after(bytes);
    }

    /// Starts the best victims on their way out, and drops those that have a copy in the file.
    pub fn swap_out(&mut self, keyspace: &mut Keyspace, demand: Demand, now: Now) -> Progress {
        let progress = self.take_victims(keyspace, demand, 0, now);
        self.swap_outs.seal();
        self.run_jobs_if_blocking(keyspace, now);
        progress
    }

    /// The same, but they have left RAM when it returns, or have failed to. It does not wait for
    /// swap-outs that other threads have in hand. Call it again while it says that more can go.
    pub fn swap_out_now(&mut self, keyspace: &mut Keyspace, demand: Demand, now: Now) -> Progress {
        let progress = self.take_victims(keyspace, demand, self.in_flight_bytes(), now);
        self.finish_swap_outs_now(keyspace, now);
        progress
    }

    /// Swaps these values out on this thread, whatever their age and the memory in use.
    pub fn force_out(
        &mut self,
        keyspace: &mut Keyspace,
        places: &[Place],
        now: Now,
    ) -> Result<(), SwapOutError> {
        for &place in places {
            // Another thread may have such a write in hand, so it is voided and made again here.
            if let Backing::Storing(_) = keyspace[place].backing() {
                keyspace.update(place, Entry::drop_backing);
            }
            if keyspace[place].backing() == Backing::None {
                self.swap_outs.begin(keyspace, place);
            }
        }
        self.finish_swap_outs_now(keyspace, now);
        places.iter().try_for_each(|&place| {
            match (keyspace[place].backing(), self.space.health().state(now)) {
                (Backing::Clean(_), _) => {
                    self.take_victim(keyspace, place);
                    Ok(())
                }
                (Backing::Swapped(_), _) => Ok(()),
                (_, FileState::Retrying | FileState::Failing) => Err(SwapOutError::Failing),
                (_, _) => Err(SwapOutError::Full),
            }
        })
    }

    /// Starts writing a value that has just been created, if the file can take it. Its batch goes
    /// when it is full, or at the next [`Self::swap_out`].
    pub fn swap_out_new(&mut self, keyspace: &mut Keyspace, place: Place, now: Now) {
        if self.space.health().may_fit(keyspace[place].value_bytes())
            && self.in_flight_bytes() < self.space.in_flight_limit()
            && self.space.may_write(now)
        {
            self.swap_outs.begin(keyspace, place);
            if self.swap_outs.has_jobs() {
                self.run_jobs_if_blocking(keyspace, now);
            }
        }
    }

    /// Whether a dump's LZF strings may go to the file as they are. LZF is as small and as quick
    /// to read as LZ4, so compressing them again would gain nothing.
    pub fn takes_lzf_strings(&self, now: Now) -> bool {
        self.swap_outs.codec() == Codec::Lz4 && self.space.health().state(now) == FileState::Sound
    }

    /// Writes strings from a dump on this thread, so that they never take RAM. Returns the extents
    /// of the first so many, for swapped entries. Call [`Self::confirm_restored`] at the end.
    pub fn write_lzf_strings(&mut self, strings: &[LzfString<&[u8]>], now: Now) -> Vec<Extent> {
        self.swap_outs.write_restored(strings, &mut self.space, &mut self.stats, now)
    }

    /// Writes a part on this thread, a block at a time, and waits until the disk has it. Each call of
    /// `open` reads its `length` bytes from the start. `None` if the file is full or failing.
    pub fn write_long_part<Payload: BufRead>(
        &mut self,
        key: &[u8],
        length: usize,
        open: impl Fn() -> Payload,
        now: Now,
    ) -> Option<Extent> {
        let (space, stats) = (&mut self.space, &mut self.stats);
        let outcome = self.swap_outs.write_long_part(key, length, open, space, stats);
        outcome.inspect_err(|error| space.note_failed_write(error, stats, now)).ok()?
    }

    /// Waits until the disk has all that [`Self::write_lzf_strings`] wrote. After an error, the
    /// dump has the only sound copy of some values.
    pub fn confirm_restored(&mut self) -> io::Result<()> {
        self.swap_outs.confirm_restored(self.space.disk())
    }

    fn finish_swap_outs_now(&mut self, keyspace: &mut Keyspace, now: Now) {
        self.swap_outs.seal();
        self.write_queued_now(keyspace, now);
        if let Some(write_back) = self.swap_outs.take_unconfirmed() {
            self.finish_write_back(write_back.run(self.disk()), keyspace, now);
        }
    }

    /// `ignored_bytes` of those in flight do not count against the limit on them.
    fn take_victims(
        &mut self,
        keyspace: &mut Keyspace,
        demand: Demand,
        ignored_bytes: usize,
        now: Now,
    ) -> Progress {
        if demand.bytes == 0 {
            self.space.health_mut().note_no_demand(self.swap_outs.is_busy());
            return Progress::Enough;
        }
        let may_write = self.space.may_write(now);
        let mut search = VictimSearch::new(demand.bytes, now);
        let mut take_from = |vm: &mut Self, keyspace: &mut Keyspace, group| {
            vm.take_victims_from(keyspace, group, &mut search, ignored_bytes)
        };
        let mut progress = Progress::Exhausted;
        if may_write {
            progress = take_from(self, keyspace, Group::Swappable);
            if progress == Progress::Exhausted && demand.includes_tiny {
                progress = take_from(self, keyspace, Group::Tiny);
            }
            if progress == Progress::Exhausted {
                let is_all_out = keyspace.count(Group::Swappable) == 0 && !self.is_storing();
                self.space.health_mut().note_no_victim(is_all_out);
            }
        }
        // While nothing can be written, the few values that need no write are sampled directly.
        if progress == Progress::Exhausted && self.space.health().state(now) != FileState::Sound {
            progress = take_from(self, keyspace, Group::Clean);
        }
        progress
    }

    fn take_victims_from(
        &mut self,
        keyspace: &mut Keyspace,
        group: Group,
        search: &mut VictimSearch,
        ignored_bytes: usize,
    ) -> Progress {
        // Dropping a clean value puts nothing in flight.
        let in_flight_limit = match group {
            Group::Clean => usize::MAX,
            _ => self.space.in_flight_limit() + ignored_bytes,
        };
        search.restart();
        while !search.is_satisfied() {
            if search.has_run_dry(keyspace.count(group)) {
                return Progress::Exhausted;
            }
            if self.in_flight_bytes() >= in_flight_limit {
                return Progress::Saturated;
            }
            if search.samples() >= ENTRIES_PER_SLICE {
                return Progress::Unfinished;
            }
            let (health, waits) = (self.space.health(), self.waits());
            search.sample(keyspace, group, |keyspace, entry| {
                (entry.backing() != Backing::None || health.may_fit(entry.value_bytes()))
                    && (waits.is_empty() || !waits.is_pinned(keyspace.hash(entry.key())))
            });
            while self.in_flight_bytes() < in_flight_limit
                && let Some(place) = search.next_victim()
            {
                self.victim_last_used = keyspace[place].access().last;
                self.take_victim(keyspace, place);
            }
        }
        Progress::Enough
    }

    /// Drops a clean value at once, or starts writing a changed one.
    fn take_victim(&mut self, keyspace: &mut Keyspace, place: Place) {
        if keyspace[place].backing() == Backing::None {
            self.swap_outs.begin(keyspace, place);
        } else {
            self.stats.clean_swap_outs += 1;
            keyspace.update(place, |entry| {
                self.swap_outs.unload(entry, &mut self.space, &mut self.stats)
            });
        }
    }

    /// The runs of pages that belong to swap-outs which no job has in hand, for audits.
    pub fn queued_runs(&self) -> Vec<Run> {
        [self.swap_outs.owned_runs(), self.space.queued_runs()].concat()
    }
}
