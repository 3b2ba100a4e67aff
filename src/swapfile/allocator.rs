//! Chooses the pages for each record.
//!
//! In order of preference:
//! 1. right after the previous record, so that a batch is one write;
//! 2. wholly free disk blocks below the frontier, once half of that area is free;
//! 3. the frontier, past which no page is used;
//! 4. any hole that is big enough;
//! 5. several holes.
//!
//! The first three never write part of a block that holds other data, which would cost a read.
//! The last means that a record fits whenever enough pages are free, however they lie.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use super::bitmap::{Bitmap, Wanted};
use super::extent::{Unpacked, stamp_of};
use super::transfer::LINK_BYTES;
use super::{Extent, ExtentId, Geometry, Location, PageSet, Run, Runs};

/// How far one search for a good place looks before a worse one will do.
const SEARCH_PAGES: u64 = 16 << 10;

/// Where one record is to be written.
#[derive(Debug)]
pub struct Placement {
    pub extent: Extent,
    pub runs: Runs,
    /// The rest of the block that the batch's previous record ended in. Writing zeros there
    /// makes that a whole-block write. The job owns these pages until it completes.
    pub padding_before: Option<Run>,
}

impl Placement {
    /// In the order in which they are written.
    pub fn all_runs(&self) -> impl Iterator<Item = Run> {
        self.padding_before.iter().chain(self.runs.as_slice()).copied()
    }
}

/// Why a record of an earlier run cannot have the pages that it is said to have.
#[derive(Debug, PartialEq, Eq)]
pub enum AdoptError {
    PastEnd,
    Taken,
}

#[derive(Debug, thiserror::Error)]
pub enum GrowError {
    #[error("it can only be raised while the server runs")]
    Fewer,
    #[error("there is not enough RAM for one bit per page")]
    NoRam,
    #[error("the swap file cannot be made {0} bytes long: {1}")]
    Resize(u64, io::Error),
}

pub struct Allocator {
    geometry: Geometry,
    header_pages: u64,
    bitmap: Bitmap,
    /// The locations that do not fit in an [`ExtentId`], by their first page.
    listed: BTreeMap<u64, Location>,
    used: u64,
    frontier: u64,
    /// The page after the previous record.
    cursor: u64,
    /// Where the next search starts. It goes round the used part of the file.
    hand: u64,
    /// Set when growing has failed, as on a full disk: holes come before the frontier.
    pub avoid_growth: bool,
}

impl Allocator {
    /// `None` if there is no RAM for the bitmap.
    pub fn new(geometry: Geometry) -> Option<Self> {
        let mut bitmap = Bitmap::new(geometry.pages)?;
        let first = geometry.header_pages().min(geometry.pages);
        bitmap.fill(Run { first: 0, count: first }, true);
        Some(Self {
            geometry,
            header_pages: first,
            bitmap,
            listed: BTreeMap::new(),
            used: 0,
            frontier: first,
            cursor: first,
            hand: first,
            avoid_growth: false,
        })
    }

    /// Makes room for a longer header, before any page is used.
    pub fn reserve_header(&mut self, bytes: usize) {
        assert_eq!(self.used, 0, "the header grows over records");
        let end = self.geometry.pages_for(bytes).min(self.geometry.pages);
        self.bitmap.fill(Run { first: self.header_pages, count: end - self.header_pages }, true);
        self.header_pages = end;
        self.frontier = end;
        self.cursor = end;
    }

    /// Takes on more pages once `lengthen` has made room for them in the file.
    pub fn grow(
        &mut self,
        pages: u64,
        lengthen: impl FnOnce(Geometry) -> io::Result<()>,
    ) -> Result<(), GrowError> {
        if pages < self.geometry.pages {
            return Err(GrowError::Fewer);
        }
        let bitmap = self.bitmap.longer_copy(pages, self.frontier).ok_or(GrowError::NoRam)?;
        let geometry = Geometry { pages, ..self.geometry };
        lengthen(geometry).map_err(|cause| GrowError::Resize(geometry.file_bytes(), cause))?;
        self.bitmap = bitmap;
        self.geometry = geometry;
        Ok(())
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Leaves out the header.
    pub fn used_pages(&self) -> u64 {
        self.used
    }

    pub fn free_pages(&self) -> u64 {
        self.geometry.pages.saturating_sub(self.header_pages + self.used)
    }

    /// Whether pages can be spent on what only saves time.
    pub fn is_roomy(&self) -> bool {
        self.free_pages() > self.geometry.pages / 8
    }

    /// The RAM of the bitmap, and of the locations that do not fit in their entries.
    pub fn heap_bytes(&self) -> usize {
        (self.geometry.pages / 8) as usize + self.listed.len() * size_of::<Location>()
    }

    /// No page from here on is used.
    pub fn frontier(&self) -> u64 {
        self.frontier
    }

    /// Every used page but the header's, for audits.
    pub fn marked_pages(&self) -> impl Iterator<Item = u64> {
        self.bitmap.used_pages().skip(self.header_pages as usize)
    }

    pub fn used_set(&self) -> PageSet {
        self.bitmap.used_set(self.frontier)
    }

    /// Where the next record is likely to go.
    pub fn next_pages(&self) -> [u64; 2] {
        [self.cursor, self.frontier]
    }

    /// Takes the pages of a record that an earlier run wrote.
    #[inline]
    pub fn adopt(&mut self, location: Location) -> Result<Extent, AdoptError> {
        for &run in location.runs.as_slice() {
            if run.end() > self.geometry.pages {
                return Err(AdoptError::PastEnd);
            } else if !self.bitmap.is_free(run.first..run.end()) {
                return Err(AdoptError::Taken);
            }
            self.claim(run);
        }
        self.cursor = self.frontier;
        Ok(Extent::from_id(self.name(location)))
    }

    /// Finds pages for the record written as number `order`.
    pub fn place(
        &mut self,
        record_bytes: usize,
        value_bytes: usize,
        order: u64,
        starts_batch: bool,
    ) -> Option<Placement> {
        let count = self.geometry.pages_for(record_bytes);
        if count > self.free_pages() {
            return None;
        }
        let previous_end = self.cursor;
        let runs = match self.find_run(count, starts_batch) {
            Some(first) => Runs::One(self.claim(Run { first, count })),
            None => match self.claim_scattered(record_bytes)?[..] {
                // The wider search has found one hole for it all, so it needs no room for a link.
                [hole] => {
                    self.release(hole);
                    Runs::One(self.claim(Run { count, ..hole }))
                }
                ref runs => Runs::Several(runs.into()),
            },
        };
        self.cursor = runs.as_slice().last().map_or(previous_end, |run| run.end());
        let padding_before =
            if starts_batch { None } else { self.claim_rest_of_block(previous_end) };
        let location = Location { runs: runs.clone(), stamp: stamp_of(order), value_bytes };
        Some(Placement { extent: Extent::from_id(self.name(location)), runs, padding_before })
    }

    #[inline]
    pub fn locate(&self, id: ExtentId) -> Location {
        match id.unpack(self.geometry) {
            Unpacked::Direct(location) => location,
            Unpacked::Listed { first_page } => self.listed[&first_page].clone(),
        }
    }

    pub fn free(&mut self, extent: Extent) {
        for &run in self.dissolve(extent).runs.as_slice() {
            self.release(run);
        }
    }

    /// Ends an extent, and leaves its runs for the caller to [`Self::release`].
    #[inline]
    pub fn dissolve(&mut self, extent: Extent) -> Location {
        match extent.into_id().unpack(self.geometry) {
            Unpacked::Direct(location) => location,
            Unpacked::Listed { first_page } => {
                self.listed.remove(&first_page).expect("an extent is freed only once")
            }
        }
    }

    /// Claims the next run of wholly free blocks among `pages`, so that it can be punched.
    pub fn claim_free_blocks(&mut self, pages: Range<u64>) -> Option<Run> {
        let aligned_to = self.geometry.block_pages();
        let at_most = pages.end.saturating_sub(pages.start).next_multiple_of(aligned_to);
        let run = self.bitmap.find(pages, Wanted { at_least: aligned_to, at_most, aligned_to })?;
        Some(self.claim(run))
    }

    /// Frees padding, or blocks that were claimed for punching.
    pub fn release(&mut self, run: Run) {
        self.bitmap.fill(run, false);
        self.used -= run.count;
        if run.end() == self.frontier {
            self.frontier = self.bitmap.end_of_used(run.first);
            self.cursor = self.cursor.min(self.frontier);
        }
    }

    fn claim(&mut self, run: Run) -> Run {
        self.bitmap.fill(run, true);
        self.used += run.count;
        self.frontier = self.frontier.max(run.end());
        run
    }

    pub fn claim_rest_of_block(&mut self, first: u64) -> Option<Run> {
        let end = first.next_multiple_of(self.geometry.block_pages());
        (self.is_roomy() && first < end && self.bitmap.is_free(first..end))
            .then(|| self.claim(Run { first, count: end - first }))
    }

    fn name(&mut self, location: Location) -> ExtentId {
        ExtentId::direct(self.geometry, &location).unwrap_or_else(|| {
            let first_page = location.runs.first_page();
            self.listed.insert(first_page, location);
            ExtentId::listed(first_page)
        })
    }

    fn find_run(&mut self, count: u64, starts_batch: bool) -> Option<u64> {
        let block = self.geometry.block_pages();
        let half_free = self.used < self.frontier / 2;
        let may_grow = self.frontier + count <= self.geometry.pages;
        let stop_growing =
            self.cursor == self.frontier && (self.avoid_growth || starts_batch && half_free);
        let through_block = self.cursor..(self.cursor + count).next_multiple_of(block);
        if !stop_growing && self.bitmap.is_free(through_block) {
            return Some(self.cursor);
        }
        let must_reuse = !may_grow || self.avoid_growth;
        let blocks = count.next_multiple_of(block);
        let whole_blocks = Wanted { at_least: blocks, at_most: blocks, aligned_to: block };
        let any_hole = Wanted { at_least: count, at_most: count, aligned_to: 1 };
        let reach = SEARCH_PAGES.max(count * 16);
        let reused = (half_free.then(|| self.search(whole_blocks, reach)).flatten())
            .or_else(|| must_reuse.then(|| self.search(any_hole, reach)).flatten());
        reused.map(|run| run.first).or(may_grow.then_some(self.frontier))
    }

    /// Takes the biggest holes near at hand, then smaller ones, then any in the file.
    fn claim_scattered(&mut self, record_bytes: usize) -> Option<Vec<Run>> {
        let smallest = self.geometry.pages_for(2 * LINK_BYTES);
        let mut at_least = self.geometry.pages_for(record_bytes) / 4;
        let mut runs = Vec::new();
        let mut left = record_bytes;
        while left > 0 {
            let at_most = self.geometry.pages_for(left + LINK_BYTES).min(u64::from(u32::MAX));
            let last_resort = at_least <= smallest;
            let reach = if last_resort { self.geometry.pages } else { SEARCH_PAGES };
            let wanted =
                Wanted { at_least: at_least.max(smallest).min(at_most), at_most, aligned_to: 1 };
            match self.search(wanted, reach).or_else(|| self.at_frontier(wanted)) {
                Some(run) => {
                    runs.push(self.claim(run));
                    let holds = (run.count * self.geometry.page_size) as usize - LINK_BYTES;
                    left = left.saturating_sub(holds);
                }
                None if last_resort => {
                    runs.into_iter().for_each(|run| self.release(run));
                    return None;
                }
                None => at_least /= 4,
            }
        }
        Some(runs)
    }

    fn at_frontier(&self, wanted: Wanted) -> Option<Run> {
        let count = wanted.at_most.min(self.geometry.pages - self.frontier);
        (count >= wanted.at_least).then_some(Run { first: self.frontier, count })
    }

    /// Moves the hand on by up to `reach` pages, looking for a run that starts below the frontier.
    fn search(&mut self, wanted: Wanted, reach: u64) -> Option<Run> {
        let mut left = reach.min(self.frontier);
        while left > 0 {
            if self.hand >= self.frontier {
                self.hand = 0;
            }
            let end = self.frontier.min(self.hand + left);
            if let Some(run) = self.bitmap.find(self.hand..end, wanted) {
                self.hand = run.first;
                return Some(run);
            }
            left -= end - self.hand;
            self.hand = end;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocator(page_size: u64, pages: u64) -> Allocator {
        Allocator::new(Geometry { page_size, pages }).unwrap()
    }

    #[test]
    fn no_page_has_two_owners_and_all_come_back() {
        for (seed, page_size) in [1, 8, 32, 100, 256, 4096, 16384].into_iter().enumerate() {
            let mut random = fastrand::Rng::with_seed(seed as u64);
            let mut pages = allocator(page_size, 3001);
            let mut placed: Vec<Placement> = Vec::new();
            for order in 0..3000 {
                if random.u8(..5) < 2 && !placed.is_empty() {
                    let placement = placed.swap_remove(random.usize(..placed.len()));
                    pages.free(placement.extent);
                    placement.padding_before.into_iter().for_each(|run| pages.release(run));
                } else {
                    let bytes = random.usize(1..page_size as usize * 60);
                    placed.extend(pages.place(bytes, bytes, order, random.bool()));
                }
            }
            let runs = placed.iter().flat_map(|placement| {
                let located = pages.locate(placement.extent.id()).runs.as_slice().to_vec();
                located.into_iter().chain(placement.padding_before)
            });
            let mut owned: Vec<u64> = runs.flat_map(|run| run.first..run.end()).collect();
            owned.sort_unstable();
            assert_eq!(owned, pages.marked_pages().collect::<Vec<_>>());
            assert_eq!(owned.len() as u64, pages.used_pages());
        }
    }

    #[test]
    fn a_record_fits_a_file_of_single_page_holes() {
        let mut pages = allocator(256, 1001);
        let all: Vec<_> =
            (0..1000).map(|order| pages.place(256, 0, order, true).unwrap()).collect();
        assert!(pages.place(1, 0, 0, true).is_none());
        all.into_iter().step_by(2).for_each(|placement| pages.free(placement.extent));
        let placement = pages.place(100_000, 0, 0, true).unwrap();
        assert_eq!(placement.runs.page_count(), 100_000_u64.div_ceil(256 - LINK_BYTES as u64));
    }

    #[test]
    fn a_record_that_fits_one_distant_hole_has_no_link() {
        let mut pages = allocator(4096, 3 * SEARCH_PAGES);
        let mut place = |count: u64| pages.place(count as usize * 4096, 0, 0, true).unwrap();
        let [_, hole, _] = [2 * SEARCH_PAGES, 3, SEARCH_PAGES - 4].map(&mut place);
        pages.free(hole.extent);
        let runs = pages.place(2 * 4096, 0, 0, true).unwrap().runs;
        assert!(matches!(runs, Runs::One(Run { count: 2, .. })), "{runs:?}");
        assert_eq!(pages.free_pages(), 1);
    }

    #[test]
    fn a_value_that_compresses_well_takes_no_ram_here_and_its_size_is_known() {
        for pages in [1000, 100 << 20] {
            let mut pages = allocator(32, pages);
            let empty = pages.heap_bytes();
            for (order, value_bytes) in [100, 5000, 70_000, 4 << 20].into_iter().enumerate() {
                let placement = pages.place(150, value_bytes, order as u64, true).unwrap();
                let location = pages.locate(placement.extent.id());
                assert!((value_bytes..2 * value_bytes).contains(&location.value_bytes));
                assert_eq!(location.runs.as_slice(), placement.runs.as_slice());
                assert_eq!(location.stamp, order as u32);
            }
            assert_eq!(pages.heap_bytes(), empty);
        }
    }

    #[test]
    #[should_panic(expected = "is freed twice")]
    fn a_double_free_is_not_survived() {
        let mut pages = allocator(32, 1000);
        let id = pages.place(100, 100, 0, true).unwrap().extent.into_id();
        pages.free(Extent::from_id(id));
        pages.free(Extent::from_id(id));
    }

    #[test]
    fn churn_reuses_low_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut pages = allocator(256, 1 << 24);
        let mut live: Vec<_> = (0..5000).map(|_| pages.place(700, 0, 0, true).unwrap()).collect();
        for order in 0..100_000 {
            pages.free(live.swap_remove(random.usize(..live.len())).extent);
            live.push(pages.place(700, 0, order, true).unwrap());
        }
        assert!(pages.frontier() < 3 * pages.used_pages(), "frontier at {}", pages.frontier());
    }
}
