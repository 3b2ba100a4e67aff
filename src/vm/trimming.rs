//! Gives the file's free blocks back to the file system after mass deletion.
//!
//! Steady overwriting reuses its blocks and never starts a pass. A job owns the pages that it
//! punches, so nothing can be written there until it completes.

use std::ops::Range;

use super::tuning::BATCH_BYTES;
use crate::swapfile::{Allocator, Run};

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
    /// The pages that the pass in progress has yet to look at.
    pass: Range<u64>,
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

    /// Begins a pass once a quarter of the data has been deleted, and the deleting has stopped.
    pub fn tick(&mut self, pages: &Allocator) {
        let used = pages.used_pages() - self.claimed;
        let has_settled = std::mem::replace(&mut self.used_at_last_tick, used) <= used;
        let freed = self.peak.saturating_sub(used);
        let is_worthwhile =
            freed > self.peak / 4 && freed * pages.geometry().page_size >= BATCH_BYTES as u64;
        if self.pass.is_empty() && has_settled && is_worthwhile {
            self.pass = 0..std::mem::replace(&mut self.reach, pages.frontier());
            self.peak = used;
        }
    }

    /// The next free blocks to punch, unless the last are still claimed.
    pub fn claim_next(&mut self, pages: &mut Allocator) -> Option<Vec<Run>> {
        if self.claimed > 0 {
            return None;
        }
        // Never so much that the file would seem full meanwhile.
        let step = (BYTES_PER_JOB / pages.geometry().page_size).min(pages.free_pages() / 2);
        let end = self.pass.end.min(self.pass.start + step.max(1));
        let mut runs = Vec::new();
        while self.pass.start < end && runs.len() < RUNS_PER_JOB {
            let run = pages.claim_free_blocks(self.pass.start..end);
            self.pass.start = run.map_or(end, Run::end);
            runs.extend(run);
        }
        self.claimed = runs.iter().map(|run| run.count).sum();
        (!runs.is_empty()).then_some(runs)
    }

    pub fn release(&mut self, runs: Vec<Run>, pages: &mut Allocator) {
        for run in runs {
            pages.release(run);
        }
        self.claimed = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::swapfile::Geometry;

    #[test]
    fn blocks_are_punched_only_when_a_mass_deletion_has_ended() {
        let mut pages = Allocator::new(Geometry { page_size: 4096, pages: 4000 }).unwrap();
        let mut trimmer = Trimmer::default();
        let placed: Vec<_> = (0..1000).map(|it| pages.place(4096, 0, it, true).unwrap()).collect();
        trimmer.note_use(&pages);
        trimmer.tick(&pages);
        placed.into_iter().take(900).for_each(|placement| pages.free(placement.extent));
        trimmer.tick(&pages);
        assert_eq!(trimmer.claim_next(&mut pages), None);
        trimmer.tick(&pages);
        assert_eq!(trimmer.claim_next(&mut pages), Some(vec![Run { first: 1, count: 900 }]));
    }
}
