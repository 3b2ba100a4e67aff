//! One bit per page, set while the page is in use, searched a word at a time.

use std::ops::Range;

use bitvec::vec::BitVec;

use super::Run;

const WORD_BITS: u64 = usize::BITS as u64;

pub(super) struct Bitmap(BitVec);

/// What a search for free pages accepts.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub at_least: u64,
    pub at_most: u64,
    /// The run starts and ends at multiples of this.
    pub aligned_to: u64,
}

impl Bitmap {
    /// `None` if the allocator refuses that much memory.
    pub fn new(pages: u64) -> Option<Self> {
        let words = usize::try_from(pages.div_ceil(WORD_BITS)).ok()?;
        // Asking first turns an abort into an error. Zeroed memory takes no RAM until it is used.
        Vec::<usize>::new().try_reserve_exact(words).ok()?;
        let mut bits = BitVec::try_from_vec(vec![0; words]).ok()?;
        bits.truncate(usize::try_from(pages).ok()?);
        Some(Self(bits))
    }

    /// No page from `end_of_used` on is used, so the copy's RAM past there stays untouched.
    pub fn longer_copy(&self, pages: u64, end_of_used: u64) -> Option<Self> {
        let mut copy = Self::new(pages)?;
        let words = end_of_used.div_ceil(WORD_BITS) as usize;
        copy.0.as_raw_mut_slice()[..words].copy_from_slice(&self.0.as_raw_slice()[..words]);
        Some(copy)
    }

    /// Every page of the run must be in the other state, or it would have two owners.
    pub fn fill(&mut self, run: Run, used: bool) {
        let words = self.0.as_raw_mut_slice();
        for (index, mask) in masks_of(run) {
            let word = &mut words[index];
            let is_sound = *word & mask == if used { 0 } else { mask };
            assert!(is_sound, "{run:?} is {} twice", if used { "allocated" } else { "freed" });
            *word ^= mask;
        }
    }

    pub fn is_free(&self, pages: Range<u64>) -> bool {
        pages.end <= self.0.len() as u64 && self.next(true, pages.clone()) == pages.end
    }

    /// The page after the last used one below `end`.
    pub fn end_of_used(&self, end: u64) -> u64 {
        self.0[..end as usize].last_one().map_or(0, |page| page as u64 + 1)
    }

    /// The first free run that starts within `starts` and is as wanted.
    pub fn find(&self, starts: Range<u64>, wanted: Wanted) -> Option<Run> {
        let mut page = starts.start;
        loop {
            let first = self.next(false, page..starts.end).next_multiple_of(wanted.aligned_to);
            if first >= starts.end {
                return None;
            }
            let end = self.next(true, first..(first + wanted.at_most).min(self.0.len() as u64));
            let count = end - end % wanted.aligned_to - first;
            if count >= wanted.at_least {
                return Some(Run { first, count });
            }
            page = end + 1;
        }
    }

    pub fn used_pages(&self) -> impl Iterator<Item = u64> {
        self.0.iter_ones().map(|page| page as u64)
    }

    /// The used pages, of which none is at or past `end`.
    pub fn used_set(&self, end: u64) -> PageSet {
        PageSet(self.0.as_raw_slice()[..end.div_ceil(WORD_BITS) as usize].to_vec())
    }

    /// The first of `pages` whose bit is `used`, or their end.
    fn next(&self, used: bool, pages: Range<u64>) -> u64 {
        next_in(self.0.as_raw_slice(), used, pages)
    }
}

/// Some pages. It takes RAM only up to its highest.
#[derive(Default)]
pub struct PageSet(Vec<usize>);

impl PageSet {
    pub fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<usize>()
    }

    #[inline]
    pub fn contains(&self, page: u64) -> bool {
        self.0
            .get((page / WORD_BITS) as usize)
            .is_some_and(|word| word >> (page % WORD_BITS) & 1 != 0)
    }

    #[inline]
    pub fn insert(&mut self, run: Run) {
        let words = run.end().div_ceil(WORD_BITS) as usize;
        if words > self.0.len() {
            let wanted = words + words / 16;
            self.0.reserve_exact(wanted - self.0.len());
            self.0.resize(wanted, 0);
        }
        for (index, mask) in masks_of(run) {
            self.0[index] |= mask;
        }
    }

    /// Removes and returns the pages that `kept` does not have.
    pub fn take_all_but(&mut self, kept: &Self) -> Self {
        let mut taken = std::mem::take(&mut self.0);
        self.0 = taken.iter().zip(&kept.0).map(|(word, kept)| word & kept).collect();
        for (word, kept) in taken.iter_mut().zip(&kept.0) {
            *word &= !kept;
        }
        Self(taken)
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> {
        let (mut page, limit) = (0, self.0.len() as u64 * WORD_BITS);
        std::iter::from_fn(move || {
            let first = next_in(&self.0, true, page..limit);
            page = next_in(&self.0, false, first..limit);
            (first < page).then(|| Run { first, count: page - first })
        })
    }
}

/// Each word that a run touches, and the run's bits in it.
#[inline]
fn masks_of(run: Run) -> impl Iterator<Item = (usize, usize)> {
    let mut page = run.first;
    std::iter::from_fn(move || {
        let count = (run.end() - page).min(WORD_BITS - page % WORD_BITS);
        let mask = usize::MAX.checked_shr((WORD_BITS - count) as u32)? << (page % WORD_BITS);
        let index = (page / WORD_BITS) as usize;
        page += count;
        Some((index, mask))
    })
}

#[inline]
fn next_in(words: &[usize], used: bool, pages: Range<u64>) -> u64 {
    let flip = if used { 0 } else { usize::MAX };
    let mut page = pages.start;
    while page < pages.end {
        let found = (words[(page / WORD_BITS) as usize] ^ flip) >> (page % WORD_BITS);
        if found != 0 {
            return pages.end.min(page + u64::from(found.trailing_zeros()));
        }
        page = (page / WORD_BITS + 1) * WORD_BITS;
    }
    pages.end
}
