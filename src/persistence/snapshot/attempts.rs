//! How past saves of one kind went, and so when to try the next.

use crate::clock::Now;

/// After a failure, nothing is tried again unasked for this long.
const RETRY_MILLIS: u64 = 5000;

/// Of dumps, or of rewrites.
#[derive(Default)]
pub struct Attempts {
    pub is_scheduled: bool,
    pub has_failed: bool,
    pub failures_in_a_row: u64,
    pub completed: u64,
    pub last_seconds: Option<u64>,
    last_ended_ms: u64,
}

impl Attempts {
    pub fn note_end(&mut self, started: Now, now: Now, has_failed: bool) {
        self.completed += u64::from(!has_failed);
        self.failures_in_a_row = if has_failed { self.failures_in_a_row + 1 } else { 0 };
        self.last_seconds = Some((now.steady_ms() - started.steady_ms()) / 1000);
        (self.has_failed, self.last_ended_ms) = (has_failed, now.steady_ms());
    }

    pub fn may_retry(&self, now: Now, most_doublings: u64) -> bool {
        let pause = RETRY_MILLIS << self.failures_in_a_row.saturating_sub(1).min(most_doublings);
        !self.has_failed || now.steady_ms() >= self.last_ended_ms + pause
    }
}

pub fn seconds_since(start: Now, now: Now) -> f64 {
    (now.steady_nanos - start.steady_nanos) as f64 / 1e9
}
