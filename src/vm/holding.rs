//! Keeps the pages that a checkpoint names from being reused, until a later one has replaced it.
//!
//! Invariant: a page is named from when a checkpoint's walk refers to it until another checkpoint
//! commits without it. A checkpoint that fails may still have reached the disk, so its pages stay
//! named too. A named page that is freed is *held*: still used in the allocator, and owned here.

use crate::swapfile::{Allocator, Extent, PageSet, Run};

#[derive(Default)]
pub(super) struct Holding {
    /// By any checkpoint that a restart could load, or that is being written.
    named: PageSet,
    /// By the one that is being written.
    naming: PageSet,
    held: PageSet,
    held_pages: u64,
    /// The ends of the blocks in which named records end.
    closed: Vec<Run>,
}

impl Holding {
    pub fn held_pages(&self) -> u64 {
        self.held_pages
    }

    /// The held pages, and a few more.
    pub fn owned_pages(&self) -> u64 {
        self.held_pages + self.closed.iter().map(|run| run.count).sum::<u64>()
    }

    pub fn owned_runs(&self) -> impl Iterator<Item = Run> {
        self.held.runs().chain(self.closed.iter().copied())
    }

    pub fn heap_bytes(&self) -> usize {
        self.named.heap_bytes() + self.naming.heap_bytes() + self.held.heap_bytes()
    }

    pub fn begin_checkpoint(&mut self) {
        self.naming = PageSet::default();
    }

    #[inline]
    pub fn name(&mut self, runs: &[Run]) {
        for &run in runs {
            self.named.insert(run);
            self.naming.insert(run);
        }
    }

    /// Frees an extent's pages, or holds them.
    #[inline]
    pub fn free(&mut self, extent: Extent, pages: &mut Allocator) {
        for &run in pages.dissolve(extent).runs.as_slice() {
            if self.named.contains(run.first) { self.hold(run) } else { pages.release(run) }
        }
    }

    /// Call when the checkpoint that was being written is the only one that a restart could load.
    pub fn commit(&mut self, pages: &mut Allocator) {
        self.named = std::mem::take(&mut self.naming);
        for run in self.held.take_all_but(&self.named).runs() {
            self.held_pages -= run.count;
            pages.release(run);
        }
        self.close_last_blocks(pages);
    }

    /// Call when every used page belongs to the checkpoint that is being loaded.
    pub fn name_all(&mut self, pages: &mut Allocator) {
        self.named = pages.used_set();
        self.close_last_blocks(pages);
    }

    /// New records would go on in the disk block where named ones end, and so have it rewritten.
    fn close_last_blocks(&mut self, pages: &mut Allocator) {
        for run in self.closed.drain(..) {
            pages.release(run);
        }
        for next in pages.next_pages() {
            if self.named.contains(next - 1) {
                self.closed.extend(pages.claim_rest_of_block(next));
            }
        }
    }

    fn hold(&mut self, run: Run) {
        self.held.insert(run);
        self.held_pages += run.count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::swapfile::Geometry;

    #[test]
    fn pages_are_held_until_a_checkpoint_commits_without_them() {
        let mut pages = Allocator::new(Geometry { page_size: 4096, pages: 100 }).unwrap();
        let mut holding = Holding::default();
        let [failed, committed, never] =
            [1, 2, 4].map(|it| pages.place(it << 12, 0, 0, true).unwrap());
        for placement in [&failed, &committed] {
            holding.begin_checkpoint();
            holding.name(placement.runs.as_slice());
        }
        for placement in [failed, committed, never] {
            holding.free(placement.extent, &mut pages);
        }
        assert_eq!((holding.held_pages(), pages.used_pages()), (3, 3));
        holding.commit(&mut pages);
        assert_eq!((holding.held_pages(), pages.used_pages()), (2, 2));
        holding.begin_checkpoint();
        holding.commit(&mut pages);
        assert_eq!((holding.held_pages(), pages.used_pages()), (0, 0));
    }
}
