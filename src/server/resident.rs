//! Holds the resident set, and not just the bytes allocated, to the limit.
//!
//! Freed memory stays resident for a while, and partly used pages stay for good. The first is
//! given back early; for the second, as much more is swapped out.

use std::time::{Duration, Instant};

use crate::alloc;
use crate::store::Store;

/// For code, stacks and the allocator's overhead. The rest of the slack is for work in flight.
const ALLOWED_WASTE_BYTES: usize = 20 << 20;
/// A burst can waste several megabytes between two ticks, so this goes by a shorter time.
const CHECK_EVERY: Duration = Duration::from_millis(25);

pub(super) struct ResidentBound {
    next_check: Instant,
}

impl ResidentBound {
    pub fn new() -> Self {
        Self { next_check: Instant::now() }
    }

    pub fn enforce(&mut self, store: &mut Store) {
        let now = Instant::now();
        let Some(limit) = store.memory_limit().filter(|_| now >= self.next_check) else { return };
        self.next_check = now + CHECK_EVERY;
        let Some(mut resident) = alloc::resident_bytes() else { return };
        if resident > limit.max(alloc::used_bytes()).saturating_add(ALLOWED_WASTE_BYTES) {
            alloc::return_free_memory();
            resident = alloc::resident_bytes().unwrap_or(resident);
        }
        let is_freeing = alloc::pending_frees() > 0;
        let waste = if is_freeing { 0 } else { resident.saturating_sub(alloc::used_bytes()) };
        store.set_wasted_bytes(waste.saturating_sub(ALLOWED_WASTE_BYTES));
    }
}
