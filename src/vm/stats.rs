//! What INFO reports of swapping.

use std::time::Duration;

/// Counters since start-up or CONFIG RESETSTAT.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub swap_ins: u64,
    /// Of `swap_ins`, those served from the page cache without parking anyone.
    pub cached_swap_ins: u64,
    /// Of `swap_ins`, those that every client waited for.
    pub blocking_swap_ins: u64,
    /// The time that those took, since a command was last charged with it.
    pub unreported_blocking_nanos: u64,
    /// Reads that clients waited for, and the time from asking to having the value, in all.
    pub waited_loads: u64,
    pub load_wait: Duration,
    pub swap_outs: u64,
    /// Of `swap_outs`, those that needed no write.
    pub clean_swap_outs: u64,
    /// Of `clean_swap_outs`, those that were read for a command and not kept.
    pub passed_through: u64,
    pub written_bytes: u64,
    pub read_errors: u64,
    pub write_errors: u64,
    /// Of the check in the background.
    pub scrubbed_records: u64,
    pub scrub_errors: u64,
    pub scrub_passes: u64,
}
