//! How past snapshots of one kind went, and so when to try the next.

use crate::clock::Now;

/// After a failure, nothing is tried again unasked for this long.
const RETRY_MILLIS: u64 = 5000;

/// Of dumps, or of rewrites.
#[derive(Default)]
pub struct Attempts {
    is_scheduled: bool,
    has_failed: bool,
    failures_in_a_row: u64,
    completed: u64,
    last_seconds: Option<u64>,
    last_ended_ms: u64,
}

impl Attempts {
    /// Asks for one as soon as no other snapshot is under way.
    pub fn schedule(&mut self) {
        self.is_scheduled = true;
    }

    pub fn is_scheduled(&self) -> bool {
        self.is_scheduled
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn failures_in_a_row(&self) -> u64 {
        self.failures_in_a_row
    }

    pub fn completed(&self) -> u64 {
        self.completed
    }

    pub fn last_seconds(&self) -> Option<u64> {
        self.last_seconds
    }

    pub fn note_start(&mut self) {
        self.is_scheduled = false;
    }

    pub fn note_end(&mut self, started: Now, now: Now, has_failed: bool) {
        self.completed += u64::from(!has_failed);
        self.failures_in_a_row = if has_failed { self.failures_in_a_row + 1 } else { 0 };
        self.last_seconds = Some((now.steady_ms() - started.steady_ms()) / 1000);
        self.has_failed = has_failed;
        self.last_ended_ms = now.steady_ms();
    }

    /// For a failure that has been reported to the client who asked, and so need not stop writes.
    pub fn forgive_failure(&mut self) {
        self.has_failed = false;
    }

    /// The pause doubles with each failure in a row, at most `most_doublings` times.
    pub fn may_retry(&self, now: Now, most_doublings: u64) -> bool {
        let pause = RETRY_MILLIS << self.failures_in_a_row.saturating_sub(1).min(most_doublings);
        !self.has_failed || now.steady_ms() >= self.last_ended_ms + pause
    }
}

/// How much of its time the server has spent on snapshots that copy every value.
#[derive(Default)]
pub struct TimeSaving {
    since: Now,
    seconds: f64,
    is_reported: bool,
}

impl TimeSaving {
    /// Less than this in all is no burden, however young the server is.
    const LEAST_SECONDS: f64 = 10.0;

    pub fn since(since: Now) -> Self {
        Self { since, ..Self::default() }
    }

    /// Returns the share of the time, once, when it has passed a tenth.
    pub fn add(&mut self, started: Now, now: Now) -> Option<f64> {
        self.seconds += seconds_since(started, now);
        let share = self.seconds / seconds_since(self.since, now);
        let is_news = share > 0.1 && self.seconds >= Self::LEAST_SECONDS && !self.is_reported;
        self.is_reported |= is_news;
        is_news.then_some(share)
    }
}

pub fn seconds_since(start: Now, now: Now) -> f64 {
    (now.steady_nanos - start.steady_nanos) as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Now {
        let mut now = Now::default();
        now.steady_nanos = seconds * 1_000_000_000;
        now
    }

    #[test]
    fn saving_for_over_a_tenth_of_the_time_is_reported_once() {
        let mut time = TimeSaving::since(at(0));
        assert_eq!(time.add(at(0), at(5)), None);
        assert_eq!(time.add(at(190), at(200)), None);
        assert_eq!(time.add(at(265), at(400)), Some(0.375));
        assert_eq!(time.add(at(400), at(900)), None);
    }

    #[test]
    fn the_pause_doubles_up_to_its_limit_and_ends_with_a_success() {
        let mut attempts = Attempts::default();
        for _ in 0..3 {
            attempts.note_end(at(0), at(100), true);
        }
        assert!(!attempts.may_retry(at(119), 9) && attempts.may_retry(at(120), 9));
        assert!(!attempts.may_retry(at(104), 0) && attempts.may_retry(at(105), 0));
        attempts.note_end(at(98), at(100), false);
        assert!(attempts.may_retry(at(100), 9));
        assert_eq!((attempts.completed(), attempts.last_seconds()), (1, Some(2)));
    }
}
