//! A small hash table of entries, of any size, in which a lookup usually reads one cache line.
//!
//! A general hash table doubles, so it is 44% full at worst, and takes up to 21 bytes a key. This
//! one takes 9 to 11. It can afford to grow in small steps because each bucket keeps the 16 bits of
//! the hash that decide its place, so moving an entry needs no look at its key.
//!
//! An entry lies in the line that its tag points to or, if that was full, in the next with room.
//! Invariant: no entry has passed over a line that has an unused bucket, so a search ends there.

use super::Entry;
use super::block::prefetch;

const PER_LINE: usize = 8;
/// The tag of a bucket that no search has to pass.
const UNUSED: u16 = 0;
/// The tag of an empty bucket that searches must pass.
const TOMBSTONE: u16 = 1;
/// Lines are allocated 4 kB at a time, so that what one table frees as it grows fits the next. Odd
/// sizes would leave gaps in the heap, and giving those back to the system breaks its huge pages up.
const PER_PAGE: usize = 64;

#[derive(Default)]
#[repr(align(64))]
struct Line {
    tags: [u16; PER_LINE],
    entries: [Option<Entry>; PER_LINE],
}

const _: () = assert!(size_of::<Line>() == 64);

impl Line {
    /// A bit for each bucket with this tag. It compiles to one vector comparison.
    #[inline]
    fn matches(&self, tag: u16) -> u8 {
        (0..PER_LINE).fold(0, |bits, slot| bits | u8::from(self.tags[slot] == tag) << slot)
    }
}

#[inline]
fn tag_of(hash: u64) -> u16 {
    (hash as u16).max(TOMBSTONE + 1)
}

/// Entries keep their buckets until [`Self::refit`].
#[derive(Default)]
pub(super) struct Buckets {
    pages: Box<[Box<[Line]>]>,
    line_count: usize,
    len: usize,
    tombstones: usize,
}

impl Buckets {
    /// About the smallest that holds these entries and a sixteenth more.
    pub fn fitting(entries: usize) -> Self {
        let needed = (entries + entries.div_ceil(16)).div_ceil(PER_LINE - 1).max(1);
        let per_page = needed.next_power_of_two().min(PER_PAGE);
        let page = || std::iter::repeat_with(Line::default).take(per_page).collect();
        let pages: Box<[_]> =
            std::iter::repeat_with(page).take(needed.div_ceil(per_page)).collect();
        Self { line_count: pages.len() * per_page, pages, len: 0, tombstones: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn bucket_count(&self) -> usize {
        self.line_count * PER_LINE
    }

    pub fn heap_bytes(&self) -> usize {
        self.line_count * size_of::<Line>()
    }

    /// One bucket in eight stays unused, which keeps searches short.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.len + self.tombstones < self.line_count * (PER_LINE - 1)
    }

    #[inline]
    pub fn get(&self, bucket: usize) -> Option<&Entry> {
        self.line(bucket / PER_LINE)?.entries[bucket % PER_LINE].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, bucket: usize) -> Option<&mut Entry> {
        self.line_mut(bucket / PER_LINE)?.entries[bucket % PER_LINE].as_mut()
    }

    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(&Entry) -> bool) -> Option<usize> {
        let tag = tag_of(hash);
        let mut index = self.home_of(tag);
        loop {
            let line = self.line(index)?;
            let mut matches = line.matches(tag);
            while matches != 0 {
                let slot = matches.trailing_zeros() as usize;
                if line.entries[slot].as_ref().is_some_and(&is_it) {
                    return Some(index * PER_LINE + slot);
                }
                matches &= matches - 1;
            }
            if line.matches(UNUSED) != 0 {
                return None;
            }
            index = self.after(index);
        }
    }

    /// Starts fetching the line where a search for `hash` begins, and the next.
    #[inline]
    pub fn prefetch(&self, hash: u64) {
        if let Some(home) = self.line(self.home_of(tag_of(hash))).map(std::ptr::from_ref) {
            prefetch(home);
            prefetch(home.wrapping_add(1));
        }
    }

    /// Returns the entry's bucket. The key must be absent, and there must be room.
    #[inline]
    pub fn insert(&mut self, hash: u64, entry: Entry) -> usize {
        debug_assert!(self.has_room());
        let tag = tag_of(hash);
        let mut index = self.home_of(tag);
        loop {
            let line = &mut self.pages[index / PER_PAGE][index % PER_PAGE];
            let empty = line.matches(UNUSED) | line.matches(TOMBSTONE);
            if empty != 0 {
                let slot = empty.trailing_zeros() as usize;
                self.tombstones -= usize::from(line.tags[slot] == TOMBSTONE);
                self.len += 1;
                line.tags[slot] = tag;
                line.entries[slot] = Some(entry);
                return index * PER_LINE + slot;
            }
            index = self.after(index);
        }
    }

    #[inline]
    pub fn remove(&mut self, bucket: usize) -> Option<Entry> {
        let line = self.line_mut(bucket / PER_LINE)?;
        let entry = line.entries[bucket % PER_LINE].take()?;
        let may_have_been_passed = line.matches(UNUSED) == 0;
        line.tags[bucket % PER_LINE] = if may_have_been_passed { TOMBSTONE } else { UNUSED };
        self.len -= 1;
        self.tombstones += usize::from(may_have_been_passed);
        Some(entry)
    }

    /// Moves the entries to lines that fit them, and returns the new bucket for each old one.
    pub fn refit(&mut self) -> Vec<u16> {
        let old = std::mem::replace(self, Self::fitting(self.len));
        let mut moves = vec![0; old.bucket_count()];
        // Successive entries go to the same line, and to search its tags just after writing one
        // would stall the CPU. So its entries are counted here.
        let mut counts = vec![0; self.line_count];
        for (from, moves) in old.pages.into_iter().flatten().zip(moves.chunks_mut(PER_LINE)) {
            for ((tag, entry), bucket) in from.tags.into_iter().zip(from.entries).zip(moves) {
                if entry.is_none() {
                    continue;
                }
                let mut index = self.home_of(tag);
                while counts[index] == PER_LINE {
                    index = self.after(index);
                }
                let (line, slot) =
                    (&mut self.pages[index / PER_PAGE][index % PER_PAGE], counts[index]);
                (line.tags[slot], line.entries[slot]) = (tag, entry);
                counts[index] += 1;
                *bucket = (index * PER_LINE + slot) as u16;
            }
        }
        self.len = old.len;
        moves
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.pages.iter().flatten().flat_map(|line| line.entries.iter().flatten())
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.pages.into_iter().flatten().flat_map(|line| line.entries).flatten()
    }

    #[inline]
    fn line(&self, index: usize) -> Option<&Line> {
        self.pages.get(index / PER_PAGE)?.get(index % PER_PAGE)
    }

    #[inline]
    fn line_mut(&mut self, index: usize) -> Option<&mut Line> {
        self.pages.get_mut(index / PER_PAGE)?.get_mut(index % PER_PAGE)
    }

    #[inline]
    fn home_of(&self, tag: u16) -> usize {
        (usize::from(tag) * self.line_count) >> u16::BITS
    }

    #[inline]
    fn after(&self, line: usize) -> usize {
        if line + 1 == self.line_count { 0 } else { line + 1 }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::keyspace::Access;

    #[test]
    fn entries_are_found_in_their_buckets_through_collisions_tombstones_and_moves() {
        // Few tags, at both ends of their range, so that searches are long and wrap round.
        let hash = |key: u8| u64::from(u16::from(key % 5).wrapping_sub(3));
        let mut random = fastrand::Rng::with_seed(1);
        let (mut buckets, mut model) = (Buckets::default(), BTreeMap::new());
        for _ in 0..20_000 {
            let key = random.u8(..100);
            let found = buckets.find(hash(key), |entry| entry.key() == [key]);
            assert_eq!(found, model.remove(&key));
            if let Some(bucket) = found {
                assert_eq!(buckets.remove(bucket).unwrap().key(), [key]);
                continue;
            }
            if !buckets.has_room() {
                let moves = buckets.refit();
                model.values_mut().for_each(|bucket| *bucket = moves[*bucket].into());
            }
            let entry = Entry::new(&[key], b""[..].into(), None, Access::default());
            model.insert(key, buckets.insert(hash(key), entry));
            assert_eq!((buckets.len(), buckets.iter().count()), (model.len(), model.len()));
        }
    }

    #[test]
    fn a_table_that_has_just_grown_takes_at_most_eleven_bytes_a_key() {
        for entries in 3400..6700 {
            assert!(Buckets::fitting(entries).heap_bytes() <= entries * 11, "{entries}");
        }
    }
}
