//! Gives free pages back as soon as they threaten the bound on RSS.
//!
//! Buffers of many sizes can leave tens of megabytes of them within one round of the event loop, or
//! one long command. So whatever frees much looks here as it goes.

use std::time::{Duration, Instant};

/// A glance is one system call.
const GLANCE_EVERY: Duration = Duration::from_millis(1);
/// One huge page. RSS that stays high for another reason must not cause a purge at every glance.
const NOTABLE_BYTES: usize = 2 << 20;

#[derive(Default)]
pub struct Trimmer {
    next_glance: Option<Instant>,
    /// The least RSS since the last purge.
    lowest_bytes: usize,
}

impl Trimmer {
    /// Purges if RSS has grown, and is above `most_bytes`. Quick enough to call for each command.
    pub fn glance(&mut self, most_bytes: usize) {
        let now = Instant::now();
        if self.next_glance.is_some_and(|next| now < next) {
            return;
        }
        self.next_glance = Some(now + GLANCE_EVERY);
        let Some(resident) = super::resident_bytes() else { return };
        self.lowest_bytes = self.lowest_bytes.min(resident);
        if resident > most_bytes.max(self.lowest_bytes + NOTABLE_BYTES) {
            super::return_free_memory();
            self.lowest_bytes = super::resident_bytes().unwrap_or(resident);
        }
    }
}
