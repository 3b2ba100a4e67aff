//! Gives the file's free blocks back to the file system after mass deletion.
//!
//! Steady churn reuses its blocks and never starts a pass. A job owns the pages that it punches,
//! so nothing can be written there until it completes.

use super::{Job, Vm};
use crate::swapfile::{Allocator, Run};

const WORTHWHILE_BYTES: u64 = 256 << 10;
/// Punching locks the file against writes, so each job is kept short.
const BYTES_PER_JOB: u64 = 32 << 20;
const RUNS_PER_JOB: usize = 256;

#[derive(Default)]
pub(super) struct Trimmer {
    /// The most pages used since the last pass began.
    peak: u64,
    /// No page from here on has been written since the last pass began.
    reach: u64,
    used_at_last_tick: u64,
    /// What is left of the pass in progress.
    pass: std::ops::Range<u64>,
    claimed: u64,
}

impl Trimmer {
    pub fn claimed_pages(&self) -> u64 {
        self.claimed
    }

    pub fn note_use(&mut self, pages: &Allocator) {
        self.peak = self.peak.max(pages.used_pages() - self.claimed);
        self.reach = self.reach.max(pages.frontier());
    }
}

impl Vm {
    pub(super) fn consider_trimming(&mut self) {
        let (used, geometry) = (self.used_pages(), self.pages.geometry());
        let trimmer = &mut self.trimmer;
        let has_settled = std::mem::replace(&mut trimmer.used_at_last_tick, used) <= used;
        let freed = trimmer.peak.saturating_sub(used);
        let is_worthwhile =
            freed > trimmer.peak / 4 && freed * geometry.page_size >= WORTHWHILE_BYTES;
        if trimmer.pass.is_empty() && has_settled && is_worthwhile {
            trimmer.pass = 0..std::mem::replace(&mut trimmer.reach, self.pages.frontier());
            trimmer.peak = used;
        }
        self.continue_trimming();
    }

    pub(super) fn finish_trim(&mut self, runs: Vec<Run>) {
        runs.into_iter().for_each(|run| self.pages.release(run));
        self.trimmer.claimed = 0;
        if self.is_threaded() && self.stores.bytes_in_flight() == 0 {
            self.continue_trimming();
        }
    }

    fn continue_trimming(&mut self) {
        let trimmer = &mut self.trimmer;
        if trimmer.claimed > 0 || trimmer.pass.is_empty() {
            return;
        }
        // Never so much that the file would seem full meanwhile.
        let step =
            (BYTES_PER_JOB / self.pages.geometry().page_size).min(self.pages.free_pages() / 2);
        let end = trimmer.pass.end.min(trimmer.pass.start + step.max(1));
        let mut runs = Vec::new();
        while trimmer.pass.start < end && runs.len() < RUNS_PER_JOB {
            let run = self.pages.claim_free_blocks(trimmer.pass.start..end);
            trimmer.pass.start = run.map_or(end, Run::end);
            runs.extend(run);
        }
        if !runs.is_empty() {
            trimmer.claimed = runs.iter().map(|run| run.count).sum();
            self.jobs.push(Job::Punch(runs));
        }
    }
}
