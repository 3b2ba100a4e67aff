//! A stream's entries, in a deque of chunks, and what it remembers of those that are gone.
//!
//! Invariants: IDs ascend, no chunk is empty, and no entry is above `last_id`.

use std::collections::VecDeque;

use super::{Chunk, Entry, Id};
use crate::values::Limits;
use crate::values::packed::allocation_size;

/// The most bytes of names and values in an entry. It also bounds a chunk, which has to fit a
/// listpack when it is saved.
pub const LARGEST_ENTRY: usize = 1 << 30;
/// Room for an entry's tags and ID, as they usually are.
const USUAL_OVERHEAD: usize = 12;

/// Which of the oldest entries a trim removes.
#[derive(Clone, Copy)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Default)]
pub struct Log {
    chunks: VecDeque<Chunk>,
    len: usize,
    chunk_bytes: usize,
    /// The highest ID so far, even if its entry is gone.
    pub last_id: Id,
    /// The highest ID removed by [`Self::remove`]. Trims do not count.
    pub max_deleted_id: Id,
    /// How many entries it has ever had.
    pub entries_added: i64,
}

impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.chunks.iter()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.chunk_bytes + allocation_size(self.chunks.capacity() * size_of::<Chunk>())
    }

    /// The ID of the oldest entry, or zero.
    pub fn first_id(&self) -> Id {
        self.chunks.front().and_then(|chunk| chunk.entries().next()).map_or(Id::ZERO, |it| it.id)
    }

    /// The ID of the newest entry, or zero.
    pub fn top_id(&self) -> Id {
        self.chunks.back().map_or(Id::ZERO, Chunk::last_id)
    }

    /// The entries from `start` to `end`, both included.
    #[inline]
    pub fn between(&self, start: Id, end: Id) -> impl DoubleEndedIterator<Item = Entry<'_>> {
        let first = self.chunk_for(start);
        let after = (self.chunk_for(end) + 1).clamp(first, self.chunks.len());
        self.chunks.range(first..after).flat_map(move |chunk| chunk.between(start, end))
    }

    #[inline]
    pub fn after(&self, id: Id) -> impl Iterator<Item = Entry<'_>> {
        let (start, end) = id.next().map_or((Id::MAX, Id::ZERO), |start| (start, Id::MAX));
        self.between(start, end)
    }

    pub fn get(&self, id: Id) -> Option<Entry<'_>> {
        let chunk = self.chunks.get(self.chunk_for(id))?;
        chunk.between(id, Id::MAX).next().filter(|entry| entry.id == id)
    }

    /// `id` must be above `last_id`. `words` are names and values in turn.
    #[inline]
    pub fn append<'w>(
        &mut self,
        id: Id,
        words: impl ExactSizeIterator<Item = &'w [u8]> + Clone,
        limits: &Limits,
    ) {
        let names = words.clone().step_by(2);
        let size = words.clone().map(|word| word.len() + 2).sum::<usize>() + USUAL_OVERHEAD;
        let (most_entries, most_bytes) = limits.stream_chunk();
        let has_room = |chunk: &Chunk| {
            chunk.len() < most_entries && chunk.used_bytes() + size < most_bytes.min(LARGEST_ENTRY)
        };
        if !self.chunks.back().is_some_and(has_room) {
            // The next chunk is likely to grow as large as the last.
            let expected = self.chunks.back().map_or(0, Chunk::used_bytes).min(most_bytes);
            let buffer = Vec::with_capacity(allocation_size(expected.max(size)));
            self.add_chunk(Chunk::new(id, names.clone(), buffer));
        }
        self.edit_chunk(self.chunks.len() - 1, |chunk| {
            let (count, shared) = chunk.names();
            if count == names.len() && shared.zip(names).all(|(ours, theirs)| *ours == *theirs) {
                chunk.push(id, false, words.skip(1).step_by(2));
            } else {
                chunk.push(id, true, words);
            }
        });
        (self.last_id, self.entries_added) = (id, self.entries_added.saturating_add(1));
    }

    /// For loading. The chunk's entries must be above all others.
    pub fn load_chunk(&mut self, mut chunk: Chunk) {
        if chunk.len() > 0 {
            chunk.shrink_to_fit();
            self.add_chunk(chunk);
        }
    }

    /// Returns whether there was such an entry.
    pub fn remove(&mut self, id: Id) -> bool {
        let is_removed =
            self.edit_chunk(self.chunk_for(id), |chunk| chunk.remove(id)) == Some(true);
        if is_removed {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        is_removed
    }

    /// Trims only whole chunks, of at most `limit` entries in all.
    pub fn trim_chunks(&mut self, threshold: Threshold, limit: usize) {
        let fewest = self.len.saturating_sub(limit);
        while let Some(chunk) = self.chunks.front()
            && self.len - chunk.len() >= fewest
            && match threshold {
                Threshold::MaxLen(most) => self.len - chunk.len() >= most,
                Threshold::MinId(least) => chunk.last_id() < least,
            }
        {
            self.drop_chunk(0);
        }
    }

    pub fn trim(&mut self, threshold: Threshold) {
        self.trim_chunks(threshold, usize::MAX);
        let mut lengths = (1..=self.len).rev();
        let goes = |id| match threshold {
            Threshold::MaxLen(most) => lengths.next().is_some_and(|len| len > most),
            Threshold::MinId(least) => id < least,
        };
        self.edit_chunk(0, |chunk| chunk.remove_while(goes));
    }

    /// Whether counting entries from `id` on would miss some that were deleted.
    pub(super) fn has_gaps_from(&self, id: Id) -> bool {
        let deleted = self.max_deleted_id;
        id <= deleted && !self.is_empty() && self.first_id() <= deleted
    }

    /// How many entries had been added up to `id`, where that can still be told.
    pub fn entries_added_by(&self, id: Id) -> Option<i64> {
        if self.entries_added == 0 || id == self.last_id || self.is_empty() && id < self.last_id {
            return Some(self.entries_added);
        }
        let first = self.first_id();
        let trimmed = self.entries_added.saturating_sub(self.len as i64);
        (id <= first && self.max_deleted_id < first).then(|| trimmed + i64::from(id == first))
    }

    /// The index of the only chunk that can hold `id`, or the number of chunks.
    #[inline]
    fn chunk_for(&self, id: Id) -> usize {
        if id > self.top_id() {
            return self.chunks.len();
        }
        self.chunks.partition_point(|chunk| chunk.last_id() < id)
    }

    fn add_chunk(&mut self, chunk: Chunk) {
        match self.chunks.len().checked_sub(1) {
            Some(last) => _ = self.edit_chunk(last, Chunk::shrink_to_fit),
            // Most streams never need a second.
            None => self.chunks.reserve_exact(1),
        }
        self.len += chunk.len();
        self.chunk_bytes += chunk.heap_bytes();
        self.chunks.push_back(chunk);
    }

    #[inline]
    fn edit_chunk<R>(&mut self, index: usize, edit: impl FnOnce(&mut Chunk) -> R) -> Option<R> {
        let chunk = self.chunks.get_mut(index)?;
        let others = (self.len - chunk.len(), self.chunk_bytes - chunk.heap_bytes());
        let outcome = edit(chunk);
        (self.len, self.chunk_bytes) = (others.0 + chunk.len(), others.1 + chunk.heap_bytes());
        if chunk.len() == 0 {
            self.drop_chunk(index);
        }
        Some(outcome)
    }

    fn drop_chunk(&mut self, index: usize) {
        if let Some(chunk) = self.chunks.remove(index) {
            self.len -= chunk.len();
            self.chunk_bytes -= chunk.heap_bytes();
        }
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }
}
