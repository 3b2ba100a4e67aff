//! Watches the resident set, which is what the promise on memory is about.
//!
//! It gives free pages back to the system, and takes the readings by which the store's policy
//! deals with the waste that is left.

use std::time::{Duration, Instant};

use crate::alloc::{self, AllocatorStats};
use crate::store::{Heap, Store};
use crate::vm::tuning::{ALLOWED_WASTE_BYTES, IN_FLIGHT_BYTES, TRIMMED_ABOVE_BYTES};

/// A check takes tens of microseconds.
const CHECK_EVERY: Duration = Duration::from_millis(25);
/// Huge pages can add tens of megabytes between two checks, so growth is looked for more often.
const GLANCE_EVERY: Duration = Duration::from_millis(2);
/// Two huge pages. Less is noise.
const NOTABLE_BYTES: usize = IN_FLIGHT_BYTES / 2;

pub(super) struct ResidentWatch {
    next_check: Instant,
    next_glance: Instant,
    resident_at_check: usize,
    used_at_check: usize,
    peak_resident: usize,
    allows_huge_pages: bool,
}

impl ResidentWatch {
    pub fn new() -> Self {
        Self {
            next_check: Instant::now(),
            next_glance: Instant::now(),
            resident_at_check: 0,
            used_at_check: 0,
            peak_resident: 0,
            allows_huge_pages: true,
        }
    }

    /// Call in each round.
    pub fn look(&mut self, store: &mut Store, disable_thp: bool) {
        let now = Instant::now();
        if now < self.next_glance {
            return;
        }
        let limit = store.memory_limit();
        self.next_glance = now + if limit == usize::MAX { CHECK_EVERY } else { GLANCE_EVERY };
        let Some(resident) = alloc::resident_bytes() else { return };
        let has_grown = resident > self.resident_at_check + NOTABLE_BYTES;
        if !has_grown && now < self.next_check {
            return;
        }
        self.next_check = now + CHECK_EVERY;
        // Use that stays above the limit must not cause a purge at every check.
        let needed = alloc::used_bytes() + ALLOWED_WASTE_BYTES;
        if resident > needed.max(limit.saturating_add(TRIMMED_ABOVE_BYTES)) {
            alloc::return_free_memory();
        } else {
            alloc::return_old_free_memory();
        }
        let resident = alloc::resident_bytes().unwrap_or(resident);
        let used = alloc::used_bytes();
        self.steer_huge_pages(resident, used, store.lasting_memory(), disable_thp);
        self.resident_at_check = resident;
        self.used_at_check = used;
        if let Some(stats) = AllocatorStats::gather() {
            store.note_heap(Heap {
                used,
                holes: stats.active.saturating_sub(stats.allocated),
                overhead: resident.saturating_sub(stats.resident) + stats.metadata,
            });
        }
    }

    /// The kernel makes a huge page by filling the gaps between small ones, so it would take back
    /// what has been returned to it. It may make them only while the heap has few gaps, or is
    /// growing into them, and never for a passing excess over the memory that `lasts`.
    fn steer_huge_pages(&mut self, resident: usize, used: usize, lasts: usize, is_disabled: bool) {
        self.peak_resident = self.peak_resident.max(resident);
        let is_whole = resident + NOTABLE_BYTES >= self.peak_resident;
        let is_growing = used > self.used_at_check + NOTABLE_BYTES / 4;
        let has_room = resident < lasts.saturating_add(ALLOWED_WASTE_BYTES);
        let is_allowed = !is_disabled && has_room && (is_whole || is_growing);
        if std::mem::replace(&mut self.allows_huge_pages, is_allowed) != is_allowed {
            alloc::allow_huge_pages(is_allowed);
        }
    }
}
