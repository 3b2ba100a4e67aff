//! RAM that is resident and not in use, which counts against the promise on RSS all the same.
//!
//! Most of it is holes: free slots in pages that also hold something live. Swapping more out only
//! makes more holes, so the threshold gives way to them by a sixteenth at most. Halfway there, the
//! heap is compacted instead. Only what a compaction could not free is given way to in full.

use crate::vm::tuning::{
    ALLOWED_WASTE_BYTES, COMPACTION_SLACK_BYTES, SPARE_SHARE, WRITE_BACK_BYTES,
};

/// The process's memory as the kernel and the allocator see it, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Heap {
    pub resident: usize,
    pub used: usize,
    pub holes: usize,
}

#[derive(Clone, Copy, Default)]
enum Compaction {
    #[default]
    Idle,
    Running {
        at_start: Heap,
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

    pub fn note(&mut self, heap: Heap, limit: usize) {
        if let Compaction::Ended { freed_meanwhile } = self.compaction {
            self.lasting_holes = heap.holes.saturating_sub(freed_meanwhile);
            self.compaction = Compaction::Idle;
        } else if heap.holes < self.lasting_holes / 2 {
            self.lasting_holes = heap.holes;
        }
        let size = limit.max(heap.used);
        let excess = heap.resident.saturating_sub(heap.used + ALLOWED_WASTE_BYTES);
        let new_holes = heap.holes.saturating_sub(self.lasting_holes);
        // A compaction copies all that is in use, so it must free a share of that. With RAM to
        // spare there is no hurry. Values in flight make and fill holes all the time.
        let is_tight = heap.resident > limit;
        let worthwhile = if is_tight { size / SPARE_SHARE / 2 } else { heap.used / 2 };
        let worthwhile = worthwhile.max(WRITE_BACK_BYTES);
        self.reserved_bytes = excess.saturating_sub(new_holes.saturating_sub(2 * worthwhile));
        self.is_overrun = false;
        if let Compaction::Running { at_start } = self.compaction {
            let allowed = at_start.resident.max(size.saturating_add(ALLOWED_WASTE_BYTES));
            self.is_overrun = heap.resident.saturating_sub(COMPACTION_SLACK_BYTES) > allowed;
        } else if new_holes.min(excess) > worthwhile {
            self.compaction = Compaction::Running { at_start: heap };
        }
    }

    pub fn note_compacted(&mut self, used: usize) {
        if let Compaction::Running { at_start } = self.compaction {
            let freed_meanwhile = at_start.used.saturating_sub(used);
            self.compaction = Compaction::Ended { freed_meanwhile };
            self.is_overrun = false;
        }
    }
}
