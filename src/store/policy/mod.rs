//! The memory policy: what to swap, keep, slow down, evict or refuse.
//!
//! It does no I/O and reads no global. It is given [`Readings`] and the time, and the store carries
//! out its answers. Each kind of RAM has its own remedy:
//!
//! | Too much of | Remedy |
//! |---|---|
//! | Garbage from flushes and deleted values | Free it; make writers wait if they outrun that |
//! | Values | Swap values out |
//! | Buffers | Swap values out, up to a budget; clients' buffers keep to that |
//! | A big request | Swap values out; run it from a mapped file |
//! | Connections, subscriptions and watches | Swap values out, up to a quota; refuse more |
//! | Values on their way out | Make writers wait |
//! | Holes in the heap | Compact it; see [`waste`] |
//! | Keys, or values that the file cannot take | Above `maxmemory`, evict or refuse |
//!
//! Its constants are in [`crate::vm::tuning`].

#[cfg(test)]
mod tests;
mod waste;

pub use waste::Heap;

use crate::clock::Now;
use crate::config::{Config, RESIDENT_SLACK_BYTES};
use crate::eviction::Among;
use crate::keyspace::Tick;
use crate::vm::tuning::{
    BATCH_BYTES, BUFFER_BYTES, ENTRIES_PER_SLICE, IN_FLIGHT_BYTES, LEAST_QUOTA_BYTES,
    OVERDRAFT_BYTES, OVERDRAWN_SHARE, PATCHES_SHARE, PROBATION_FACTOR, SPARE_SHARE,
    WRITE_BACK_BYTES,
};
use crate::vm::{Demand, FileState, Notice, Progress};
use waste::Waste;

/// Below `maxmemory`, swapping leaves an eighth of it, or at most this, for values on their way out.
const HEADROOM_BYTES: usize = IN_FLIGHT_BYTES + IN_FLIGHT_BYTES / 2;
/// A slice of eviction takes this many keys, and more only to make up for growth since the last.
const EVICTIONS_PER_SLICE: usize = ENTRIES_PER_SLICE / 32;
const MOST_EVICTIONS_PER_SLICE: usize = 2 * ENTRIES_PER_SLICE;
/// INFO names an oversized request for this long, so that monitoring sees it.
const REPORTED_MILLIS: u64 = 60_000;

/// Whether a command that takes more memory may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Granted,
    /// Not until swapping has caught up.
    Later,
    /// Memory is above `maxmemory`, and nothing can be swapped or evicted.
    Refused,
}

/// Where a big request or transaction is while it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestPlace {
    Ram,
    MappedFile,
}

/// The RAM in use, in bytes, and the state of what can free it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Readings {
    /// All of it. The other sizes are parts of this.
    pub used: usize,
    /// What would be left of the data with every value swapped: keys, tables and the page bitmap.
    pub keys: usize,
    /// Clients' requests and replies.
    pub clients: usize,
    /// Writes on their way to the AOF and to replicas. Evicting keys would only add to them.
    pub propagation: usize,
    /// Copies that a snapshot has yet to save.
    pub snapshot: usize,
    /// Values that are kept only until parked clients have run.
    pub pinned: usize,
    /// Values on their way out.
    pub in_flight: usize,
    /// What swapping out has ever freed.
    pub ever_freed: u64,
    /// `None` without VM.
    pub file: Option<FileState>,
    /// Whether the file was full, and has room again.
    pub has_room_again: bool,
    /// Whether a snapshot is about to free flushed keys, or pages of a full file.
    pub awaits_snapshot: bool,
}

/// The next step at `maxmemory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    Evict(Among),
    Stop(Admission),
}

/// A spell during which swapping is behind.
#[derive(Clone, Copy)]
struct Backlog {
    used_at_start: usize,
    freed_at_start: u64,
}

/// A spell above `maxmemory`.
#[derive(Clone, Copy)]
struct Excess {
    since_ms: u64,
    /// Where the last slice of eviction left memory.
    level: usize,
}

#[derive(Default)]
pub struct Policy {
    /// These two are `usize::MAX` when there is no such limit.
    maxmemory: usize,
    swap_limit: usize,
    waste: Waste,
    /// Up to this much memory, nothing needs checking.
    calm_up_to: usize,
    /// The memory in use when the last check ended.
    used_after_check: usize,
    wants_another_check: bool,
    backlog: Option<Backlog>,
    excess: Option<Excess>,
    /// The time spent in spells above `maxmemory` that have ended.
    exceeded_ms: u64,
    /// As of the last check.
    key_bytes: usize,
    do_keys_exceed_limit: bool,
    keys_notice: Notice,
    oversized_request_ms: Option<u64>,
    request_notice: Notice,
}

impl Policy {
    pub fn configure(&mut self, config: &Config) {
        self.maxmemory = if config.maxmemory == 0 { usize::MAX } else { config.maxmemory };
        let below_maxmemory = self.maxmemory - (self.maxmemory / 8).min(HEADROOM_BYTES);
        let before = self.swap_limit;
        self.swap_limit =
            if config.vm_enabled { config.vm_max_memory.min(below_maxmemory) } else { usize::MAX };
        if self.swap_limit < config.vm_max_memory && self.swap_limit != before {
            tracing::info!(
                "maxmemory lowers the swap threshold from vm-max-memory to {} bytes, so that values \
                 are swapped before any key is evicted.",
                self.swap_limit
            );
        }
        self.request_check();
    }

    /// The lower of the two limits as configured, or `usize::MAX`.
    pub fn limit(&self) -> usize {
        self.swap_limit.min(self.maxmemory)
    }

    /// The memory above which values are swapped.
    #[inline]
    pub fn threshold(&self) -> usize {
        self.swap_limit.saturating_sub(self.waste.reserved_bytes())
    }

    /// `vm-max-memory 0` means every value, even one whose swapping frees nothing.
    pub fn swaps_everything(&self) -> bool {
        self.swap_limit == 0
    }

    /// Whether a swapped value that is used again stays in RAM: if there is room, or if it had
    /// been idle for far less time than the values that are leaving. A value that is read once
    /// therefore costs no victim, and a scan of any size or speed leaves the hot values alone.
    #[inline]
    pub fn keeps(&self, used: usize, last_used: Tick, victim_last_used: Tick, now: Tick) -> bool {
        let threshold = self.threshold();
        used < threshold - threshold / SPARE_SHARE
            || now.millis_since(last_used) * PROBATION_FACTOR <= now.millis_since(victim_last_used)
    }

    /// The most RAM for clients' buffers, which take `buffers` of the `used` bytes. They may have
    /// all that is free. When none is, values make way for their share, as fast as the disk allows.
    #[inline]
    pub fn buffer_budget(&self, used: usize, buffers: usize) -> usize {
        if self.swap_limit == usize::MAX {
            return usize::MAX;
        }
        let threshold = self.threshold();
        let free = threshold.saturating_sub(used.saturating_sub(buffers));
        let within_reach = threshold.saturating_add(IN_FLIGHT_BYTES + buffers).saturating_sub(used);
        let usual = self.overdrawn_above().saturating_sub(used.saturating_sub(buffers));
        let usual = usual.clamp(BUFFER_BYTES / OVERDRAWN_SHARE, BUFFER_BYTES);
        usual.max(free).max(within_reach.min(threshold / SPARE_SHARE))
    }

    /// The most RAM that clients may hold in ways that cannot go to disk, beside this much in keys.
    /// Of the RAM that keys leave, it is the part that patches may not take. If they leave none,
    /// there is no bound on RSS for the sake of which a client should be refused.
    pub fn client_quota(&self, key_bytes: usize) -> Option<usize> {
        let room = self.swap_limit.checked_sub(key_bytes)?;
        (self.swap_limit != usize::MAX).then(|| LEAST_QUOTA_BYTES + room - room / PATCHES_SHARE)
    }

    /// The memory above which whatever can wait or go to disk must do so sooner than usual.
    #[inline]
    pub fn overdrawn_above(&self) -> usize {
        self.threshold().max(self.key_bytes).saturating_add(OVERDRAFT_BYTES)
    }

    /// For a request of this size, which counts in `readings`, and which values have made way for
    /// as far as they can. A disk that fails to read a mapped file stops the server, so a request
    /// is mapped only where the bound on RSS needs that, and never on a disk that is in trouble.
    pub fn place_request(&mut self, bytes: usize, readings: &Readings, now: Now) -> RequestPlace {
        if readings.used <= self.overdrawn_above() {
            return RequestPlace::Ram;
        }
        if bytes > RESIDENT_SLACK_BYTES {
            self.note_oversized_request(bytes, now);
        } else if readings.file == Some(FileState::Sound) {
            return RequestPlace::MappedFile;
        }
        RequestPlace::Ram
    }

    pub fn note_heap(&mut self, heap: Heap, now: Now) {
        let was_overrun = self.waste.is_overrun();
        let limit = Some(self.swap_limit).filter(|&limit| limit != usize::MAX);
        self.waste.note(heap, limit, now);
        if self.waste.is_overrun() != was_overrun || heap.used > self.threshold() {
            self.request_check();
        }
    }

    pub fn wants_compaction(&self) -> bool {
        self.waste.wants_compaction()
    }

    pub fn note_compacted(&mut self, used: usize) {
        self.waste.note_compacted(used);
        self.request_check();
    }
}

/// A check of memory: [`Self::begin_check`], then [`Self::demand`] and [`Self::after_swapping`],
/// and if that gives no answer, [`Self::eviction`] until it does.
impl Policy {
    /// Whether commands may run without a check.
    #[inline]
    pub fn is_calm(&self, used: usize) -> bool {
        used <= self.calm_up_to
    }

    /// Whether a check would get further right away.
    pub fn wants_another_check(&self) -> bool {
        self.wants_another_check
    }

    pub fn request_check(&mut self) {
        self.wants_another_check = true;
        self.calm_up_to = 0;
    }

    pub fn begin_check(&mut self) {
        self.wants_another_check = false;
        self.calm_up_to = 0;
    }

    /// Ends a check that has freed some garbage and left more, in place of swapping or evicting.
    /// Garbage may hold next to no RAM, so writers may use only what freeing it has given back.
    pub fn while_freeing_garbage(&mut self, used: usize) -> Admission {
        self.request_check();
        let level = self.backlog.map_or(self.used_after_check, |backlog| backlog.used_at_start);
        if used <= level.max(self.threshold().min(self.maxmemory)) {
            Admission::Granted
        } else {
            Admission::Later
        }
    }

    pub fn demand(&self, readings: &Readings) -> Demand {
        let threshold = self.threshold();
        let excess = readings.used.saturating_sub(readings.in_flight).saturating_sub(threshold);
        // Going a little under the threshold makes the next victims a batch.
        let extra = (threshold / (4 * SPARE_SHARE)).min(BATCH_BYTES);
        let bytes = if excess == 0 { 0 } else { excess + extra };
        Demand { bytes, includes_tiny: self.swaps_everything() }
    }

    /// `None` if swapping has done all that it needs to, or all that it can.
    pub fn after_swapping(
        &mut self,
        before: &Readings,
        after: &Readings,
        progress: Progress,
        now: Now,
    ) -> Option<Admission> {
        self.used_after_check = after.used;
        self.key_bytes = after.keys;
        self.note_keys(after, progress, now);
        let is_above_maxmemory = self.counted(after) > self.maxmemory;
        let is_behind = match progress {
            Progress::Unfinished | Progress::Saturated => true,
            Progress::Enough => is_above_maxmemory,
            Progress::Exhausted => match after.file {
                Some(FileState::Retrying) => true,
                // What is in flight may make eviction needless.
                Some(FileState::Full | FileState::Failing) => {
                    is_above_maxmemory && after.in_flight > 0
                }
                Some(FileState::Sound) | None => false,
            },
        };
        let is_overdrawn = after.used > self.overdrawn_above()
            && after.in_flight > IN_FLIGHT_BYTES / OVERDRAWN_SHARE;
        let is_behind = is_behind || is_overdrawn;
        // A failing disk's retries must not hold writers up: they can use RAM up to `maxmemory`.
        if !is_behind || after.file == Some(FileState::Failing) && !is_above_maxmemory {
            self.backlog = None;
            return self.waste.is_overrun().then_some(Admission::Later);
        }
        // Otherwise a job's result or a tick brings the next check.
        self.wants_another_check = progress == Progress::Unfinished
            || progress != Progress::Exhausted && after.in_flight == 0;
        let start = Backlog { used_at_start: before.used, freed_at_start: before.ever_freed };
        let backlog = *self.backlog.get_or_insert(start);
        // Writers may use half of what swapping frees, so they go on while memory only falls.
        let kept_back = (after.ever_freed - backlog.freed_at_start) as usize / 2;
        let has_room = after.used < backlog.used_at_start.saturating_sub(kept_back);
        Some(if has_room && !self.waste.is_overrun() {
            Admission::Granted
        } else {
            Admission::Later
        })
    }

    /// How much may be written before the disk is asked to confirm it. To wait for more saves CPU,
    /// but keeps those values in RAM, so it is not done while anyone waits for that RAM.
    pub fn confirm_after_bytes(&self, readings: &Readings) -> usize {
        if self.backlog.is_some() || self.counted(readings) > self.maxmemory {
            return 0;
        }
        (self.threshold() / SPARE_SHARE).min(WRITE_BACK_BYTES)
    }

    /// How much RAM the changes to swapped parts may take while they wait to be written.
    pub fn patch_bytes(&self, readings: &Readings) -> usize {
        self.threshold().saturating_sub(readings.keys) / PATCHES_SHARE
    }

    /// `evicted` keys have gone in this check so far.
    pub fn eviction(&mut self, readings: &Readings, evicted: usize, now: Now) -> Eviction {
        let level = self.unswappable(readings);
        if level <= self.maxmemory || evicted > 0 && readings.has_room_again {
            self.end_excess(now);
            self.wants_another_check |= level > self.maxmemory;
            self.end_check(readings);
            return Eviction::Stop(Admission::Granted);
        }
        let excess =
            self.excess.get_or_insert(Excess { since_ms: now.steady_ms(), level: usize::MAX });
        let is_slice_over = evicted >= EVICTIONS_PER_SLICE && level < excess.level
            || evicted >= MOST_EVICTIONS_PER_SLICE;
        if readings.awaits_snapshot || is_slice_over {
            excess.level = level;
            self.wants_another_check |= is_slice_over;
            // To evict until the snapshot had freed what it holds would take most keys.
            let waits = readings.awaits_snapshot;
            return Eviction::Stop(if waits { Admission::Later } else { Admission::Granted });
        }
        // Evicting a swapped key frees pages, and next to no RAM. Pages help only a full file.
        let needs_ram =
            readings.file == Some(FileState::Failing) && readings.keys <= self.maxmemory;
        Eviction::Evict(if needs_ram { Among::Resident } else { Among::All })
    }

    /// Ends a check that leaves nothing to do until memory has grown by another batch.
    pub fn end_check(&mut self, readings: &Readings) {
        let next = self.threshold().min(self.maxmemory).max(readings.used + BATCH_BYTES);
        self.calm_up_to = next.min(self.maxmemory.saturating_add(readings.propagation));
    }

    /// Whether a command that is still running should stop to swap. That waits for the disk, so it
    /// is done only for as much as one write-back usually covers.
    #[inline]
    pub fn is_overrun_by_command(&mut self, used: usize) -> bool {
        // What has been freed since the check is not the command's to take.
        self.used_after_check = self.used_after_check.min(used);
        used.saturating_sub(WRITE_BACK_BYTES) > self.threshold().max(self.used_after_check)
    }

    pub fn note_swapped_for_command(&mut self, used: usize) {
        self.used_after_check = used;
    }

    /// What `maxmemory` is compared with.
    fn counted(&self, readings: &Readings) -> usize {
        let clients = if readings.file.is_some() { readings.clients } else { 0 };
        readings.used.saturating_sub(readings.propagation + readings.snapshot + clients)
    }

    /// What eviction goes by. Evicting a swapped key frees only about 50 bytes, so while the file
    /// takes values, keys are never evicted to make room for anything but other keys.
    fn unswappable(&self, readings: &Readings) -> usize {
        match readings.file {
            Some(FileState::Sound | FileState::Retrying) => {
                self.counted(readings).min(readings.keys)
            }
            _ => self.counted(readings).saturating_sub(readings.pinned),
        }
    }
}

/// What INFO and the log say.
impl Policy {
    pub fn do_keys_exceed_limit(&self) -> bool {
        self.do_keys_exceed_limit
    }

    pub fn has_had_oversized_request(&self, now: Now) -> bool {
        self.oversized_request_ms.is_some_and(|then| now.steady_ms() < then + REPORTED_MILLIS)
    }

    /// How long memory has now been above `maxmemory`.
    pub fn current_excess_ms(&self, now: Now) -> u64 {
        self.excess.map_or(0, |excess| now.steady_ms().saturating_sub(excess.since_ms))
    }

    pub fn total_excess_ms(&self, now: Now) -> u64 {
        self.exceeded_ms + self.current_excess_ms(now)
    }

    pub fn reset_stats(&mut self) {
        self.exceeded_ms = 0;
    }

    pub fn end_excess(&mut self, now: Now) {
        self.exceeded_ms = self.total_excess_ms(now);
        self.excess = None;
    }

    fn note_oversized_request(&mut self, bytes: usize, now: Now) {
        self.oversized_request_ms = Some(now.steady_ms());
        if self.request_notice.is_news(now) {
            tracing::warn!(
                "A request or transaction of {bytes} bytes is bigger than the {} MB that RSS may \
                 take above vm-max-memory. It may add its own size while it runs.",
                RESIDENT_SLACK_BYTES >> 20
            );
        }
    }

    fn note_keys(&mut self, readings: &Readings, progress: Progress, now: Now) {
        // The threshold will not do, since holes in the heap lower it.
        let limit = self.swap_limit;
        if readings.keys <= limit || self.swaps_everything() {
            self.do_keys_exceed_limit = false;
        } else if progress == Progress::Exhausted && readings.file == Some(FileState::Sound) {
            self.do_keys_exceed_limit = true;
            if self.keys_notice.is_news(now) {
                tracing::warn!(
                    "Memory stays above the limit of {limit} bytes with every value \
                     swapped. Keys and the page bitmap take {} bytes. Raise vm-max-memory to keep \
                     hot values in RAM.",
                    readings.keys
                );
            }
        }
    }
}
