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
use crate::values::allocation_size;

const PER_LINE: usize = 8;
/// The tag of a bucket that no search has to pass.
const UNUSED: u16 = 0;
/// The tag of an empty bucket that searches must pass.
const TOMBSTONE: u16 = 1;
/// The allocator rounds a big size up to a multiple of this.
const PAGE_BYTES: usize = 4 << 10;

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

/// Entries keep their buckets until [`Self::move_to`].
#[derive(Default)]
pub(super) struct Buckets {
    lines: Box<[Line]>,
    len: usize,
    tombstones: usize,
}

impl Buckets {
    /// The smallest that holds these entries and a sixteenth more, and wastes none of its allocation.
    pub fn fitting(entries: usize) -> Self {
        let lines = (entries + entries.div_ceil(16)).div_ceil(PER_LINE - 1).max(1);
        let bytes = lines * size_of::<Line>();
        let lines =
            allocation_size(bytes).min(bytes.next_multiple_of(PAGE_BYTES)) / size_of::<Line>();
        Self {
            lines: std::iter::repeat_with(Line::default).take(lines).collect(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn bucket_count(&self) -> usize {
        self.lines.len() * PER_LINE
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.lines)
    }

    /// One bucket in eight stays unused, which keeps searches short.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.len + self.tombstones < self.lines.len() * (PER_LINE - 1)
    }

    #[inline]
    pub fn get(&self, bucket: usize) -> Option<&Entry> {
        self.lines.get(bucket / PER_LINE)?.entries[bucket % PER_LINE].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, bucket: usize) -> Option<&mut Entry> {
        self.lines.get_mut(bucket / PER_LINE)?.entries[bucket % PER_LINE].as_mut()
    }

    #[inline]
    pub fn find(&self, hash: u64, is_it: impl Fn(&Entry) -> bool) -> Option<usize> {
        let tag = tag_of(hash);
        let mut index = self.home_of(tag);
        loop {
            let line = self.lines.get(index)?;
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
        let home = self.lines.as_ptr().wrapping_add(self.home_of(tag_of(hash)));
        prefetch(home);
        prefetch(home.wrapping_add(1));
    }

    /// Returns the entry's bucket. The key must be absent, and there must be room.
    #[inline]
    pub fn insert(&mut self, hash: u64, entry: Entry) -> usize {
        debug_assert!(self.has_room());
        let tag = tag_of(hash);
        let mut index = self.home_of(tag);
        loop {
            let line = &mut self.lines[index];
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
        let line = self.lines.get_mut(bucket / PER_LINE)?;
        let entry = line.entries[bucket % PER_LINE].take()?;
        self.len -= 1;
        let may_have_been_passed = line.matches(UNUSED) == 0;
        line.tags[bucket % PER_LINE] = if may_have_been_passed { TOMBSTONE } else { UNUSED };
        self.tombstones += usize::from(may_have_been_passed);
        Some(entry)
    }

    /// Moves every entry to `other`, and returns its new bucket there, by its old one.
    pub fn move_to(self, other: &mut Self) -> Vec<u16> {
        let mut moves = Vec::with_capacity(self.bucket_count());
        for Line { tags, entries } in self.lines {
            for (tag, entry) in tags.into_iter().zip(entries) {
                moves.push(entry.map_or(0, |entry| other.insert(tag.into(), entry) as u16));
            }
        }
        moves
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.lines.iter().flat_map(|line| line.entries.iter().flatten())
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.lines.into_iter().flat_map(|line| line.entries).flatten()
    }

    #[inline]
    fn home_of(&self, tag: u16) -> usize {
        (usize::from(tag) * self.lines.len()) >> u16::BITS
    }

    #[inline]
    fn after(&self, line: usize) -> usize {
        if line + 1 == self.lines.len() { 0 } else { line + 1 }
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
                let old = std::mem::replace(&mut buckets, Buckets::fitting(model.len()));
                let moves = old.move_to(&mut buckets);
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
