//! RAM that is resident and not in use, which counts against the promise on RSS all the same.
//!
//! Most of it is holes: free slots in pages that also hold something live. To swap more out would
//! only make more holes, so new ones never lower the threshold. It leaves them a fixed share of
//! the limit, and when they outgrow that, the heap is compacted. The threshold gives way only to
//! the waste that compaction cannot free.

use crate::clock::Now;
use crate::vm::tuning::{
    ALLOWED_WASTE_BYTES, COMPACTION_SLACK_BYTES, HOLES_SHARE, IN_FLIGHT_BYTES, RECOMPACT_MILLIS,
};

/// The process's memory in bytes, without the free pages that can be given back at any time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heap {
    pub used: usize,
    pub holes: usize,
    /// Code, stacks and the allocator's own records.
    pub overhead: usize,
}

#[derive(Clone, Copy, Default)]
enum Compaction {
    #[default]
    Idle,
    Running {
        used_at_start: usize,
        excess_at_start: usize,
    },
    /// The next reading shows what it left. This much was freed meanwhile, perhaps behind it.
    Ended {
        freed_meanwhile: usize,
    },
}

#[derive(Default)]
pub(super) struct Waste {
    compaction: Compaction,
    /// The holes that the last compaction left.
    lasting_holes: usize,
    /// When to try those again, and how many such tries there have been in a row.
    retry_at_ms: u64,
    retries: u32,
    reserved_bytes: usize,
    is_overrun: bool,
}

impl Waste {
    /// By how much the swap threshold is lowered.
    #[inline]
    pub fn reserved_bytes(&self) -> usize {
        self.reserved_bytes
    }

    pub fn wants_compaction(&self) -> bool {
        matches!(self.compaction, Compaction::Running { .. })
    }

    /// Whether RSS is growing faster than compaction can follow, so that writers must wait for it.
    pub fn is_overrun(&self) -> bool {
        self.is_overrun
    }

    /// `limit` is `None` if there is no promise on RSS to keep.
    pub fn note(&mut self, heap: Heap, limit: Option<usize>, now: Now) {
        if let Compaction::Ended { freed_meanwhile } = self.compaction {
            self.compaction = Compaction::Idle;
            self.lasting_holes = heap.holes.saturating_sub(freed_meanwhile);
            self.retry_at_ms = now.steady_ms() + (RECOMPACT_MILLIS << self.retries.min(16));
        } else if heap.holes < self.lasting_holes / 2 {
            self.lasting_holes = heap.holes;
        }
        let new_holes = heap.holes.saturating_sub(self.lasting_holes);
        // With RAM to spare, a compaction is worth its time only if it frees a third of the heap.
        let mut is_due = new_holes > heap.used / 2 + IN_FLIGHT_BYTES;
        let mut is_retry_due = false;
        let mut excess = 0;
        if let Some(limit) = limit {
            let room_for_holes = limit.max(heap.used) / HOLES_SHARE;
            let expected_waste = heap.overhead + self.lasting_holes + room_for_holes;
            self.reserved_bytes = expected_waste.saturating_sub(ALLOWED_WASTE_BYTES);
            let allowed = limit.saturating_add(IN_FLIGHT_BYTES).max(heap.used);
            let resident = heap.used + heap.holes + heap.overhead;
            excess = resident.saturating_sub(allowed.saturating_add(ALLOWED_WASTE_BYTES));
            is_due |= excess > 0 && new_holes > room_for_holes;
            is_retry_due = self.lasting_holes.min(self.reserved_bytes) > 2 * room_for_holes
                && now.steady_ms() >= self.retry_at_ms;
        }
        if let Compaction::Running { excess_at_start, .. } = self.compaction {
            self.is_overrun = excess > excess_at_start + COMPACTION_SLACK_BYTES;
        } else if is_due || is_retry_due {
            self.retries = if is_due { 0 } else { self.retries + 1 };
            self.compaction =
                Compaction::Running { used_at_start: heap.used, excess_at_start: excess };
        }
    }

    pub fn note_compacted(&mut self, used: usize) {
        if let Compaction::Running { used_at_start, .. } = self.compaction {
            let freed_meanwhile = used_at_start.saturating_sub(used);
            self.compaction = Compaction::Ended { freed_meanwhile };
            self.is_overrun = false;
        }
    }
}
