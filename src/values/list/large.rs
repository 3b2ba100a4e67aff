//! A large list: a deque of chunks.
//!
//! Invariants: no chunk is empty; an element too big to share a chunk has its own; each chunk's
//! origin is the previous one's plus its length. Origins wrap and only their differences count, so
//! a change at either end touches one chunk, and an index is found by binary search.

use std::collections::VecDeque;
use std::ops::Range;

use super::chunk::{Chunk, Elements};
use crate::values::item::Item;

#[derive(Clone, Default)]
pub struct Large {
    chunks: VecDeque<Chunk>,
    len: usize,
    /// Tags and payloads.
    packed_bytes: usize,
}

impl Large {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn packed_bytes(&self) -> usize {
        self.packed_bytes
    }

    /// Exact for the two ends, which have spare room; the chunks between are close to full.
    pub fn heap_bytes(&self) -> usize {
        let spare = |chunk: &Chunk| chunk.heap_bytes() - chunk.elements().byte_len();
        let mut chunks = self.chunks.iter();
        let ends = chunks.next().map_or(0, spare) + chunks.next_back().map_or(0, spare);
        let handles = size_of::<Self>() + self.chunks.capacity() * size_of::<Chunk>();
        handles + ends + self.packed_bytes + self.packed_bytes / 64
    }

    /// The elements in `range`, which must exist, a chunk's share at a time.
    pub fn slices(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Elements<'_>> + Clone {
        let chunks = if range.is_empty() {
            0..0
        } else {
            self.locate(range.start).0..self.locate(range.end - 1).0 + 1
        };
        self.chunks.range(chunks).map(move |chunk| {
            let first = self.first_index(chunk);
            chunk.elements().slice(range.start.saturating_sub(first)..range.end - first)
        })
    }

    /// Puts `item` before the element at `index`, or last if `index` is the length.
    pub fn insert(&mut self, index: usize, item: Item<'_>) {
        let size = item.layout().1;
        if index == self.len && self.chunks.back().is_some_and(|last| last.has_room(1, size)) {
            return self.edit(self.chunks.len() - 1, |chunk| chunk.push_back(item));
        }
        let (mut at, mut offset) = self.locate(index);
        if !self.chunks.get(at).is_some_and(|chunk| chunk.has_room(1, size)) {
            (at, offset) = self.make_room(at, offset, size);
        }
        self.edit(at, |chunk| chunk.splice(offset..offset, Some(item)));
    }

    pub fn replace(&mut self, index: usize, item: Item<'_>) {
        let (at, offset) = self.locate(index);
        let chunk = &self.chunks[at];
        let old_size = chunk.elements().payload_span(offset..offset + 1).len();
        if chunk.has_room(0, item.layout().1.saturating_sub(old_size)) {
            self.edit(at, |chunk| chunk.splice(offset..offset + 1, Some(item)));
        } else {
            self.remove(index..index + 1);
            self.insert(index, item);
        }
    }

    /// Removes the elements in `range`, which must exist, be at least one, and lie at an end or
    /// within one chunk.
    pub fn remove(&mut self, range: Range<usize>) {
        let (mut left, from_front) = (range.len(), range.start == 0);
        while left > 0 {
            let (at, offset) = self.locate(if from_front { 0 } else { range.start + left - 1 });
            let doomed = if from_front {
                0..left.min(self.chunks[at].len())
            } else {
                (offset + 1).saturating_sub(left)..offset + 1
            };
            left -= doomed.len();
            self.edit(at, |chunk| chunk.splice(doomed, None));
            if self.chunks[at].len() == 0 {
                self.chunks.remove(at);
                self.release_spare_handles();
            }
        }
    }

    /// Lets `filter` take elements out of each chunk in turn until it returns false, then joins
    /// neighbours that have become small.
    pub fn filter_chunks(&mut self, from_back: bool, mut filter: impl FnMut(&mut Chunk) -> bool) {
        let count = self.chunks.len();
        let mut visited = 0..0;
        for step in 0..count {
            visited = if from_back { count - 1 - step..count } else { 0..step + 1 };
            let chunk = &mut self.chunks[if from_back { visited.start } else { step }];
            let (old_len, old_bytes) = (chunk.len(), chunk.elements().byte_len());
            let go_on = filter(chunk);
            self.len -= old_len - chunk.len();
            self.packed_bytes -= old_bytes - chunk.elements().byte_len();
            if !go_on {
                break;
            }
        }
        // The chunks not visited keep their origins, and the others line up against them.
        let mut kept: Vec<Chunk> = Vec::new();
        for chunk in self.chunks.drain(visited.clone()).filter(|chunk| chunk.len() > 0) {
            match kept.last_mut() {
                Some(last) if last.has_room(chunk.len(), chunk.elements().payloads.len()) => {
                    last.append(chunk.elements());
                }
                _ => kept.push(chunk),
            }
        }
        if from_back {
            for mut chunk in kept {
                chunk.origin = self.chunks.back().map_or(0, end_origin);
                self.chunks.push_back(chunk);
            }
        } else {
            for mut chunk in kept.into_iter().rev() {
                chunk.origin = self.base().wrapping_sub(chunk.len());
                self.chunks.push_front(chunk);
            }
        }
        self.release_spare_handles();
    }

    #[inline]
    fn base(&self) -> usize {
        self.chunks.front().map_or(0, |chunk| chunk.origin)
    }

    #[inline]
    fn first_index(&self, chunk: &Chunk) -> usize {
        chunk.origin.wrapping_sub(self.base())
    }

    /// The chunk that holds `index` and the offset in it. The length maps to the last chunk's end.
    #[inline]
    fn locate(&self, index: usize) -> (usize, usize) {
        let (Some(first), Some(last)) = (self.chunks.front(), self.chunks.back()) else {
            return (0, 0);
        };
        let at = if index < first.len() {
            0
        } else if index >= self.first_index(last) {
            self.chunks.len() - 1
        } else {
            self.chunks.partition_point(|chunk| self.first_index(chunk) <= index) - 1
        };
        (at, index - self.first_index(&self.chunks[at]))
    }

    /// Given a place in a full chunk, returns the same place in one that can take `size` bytes.
    fn make_room(&mut self, at: usize, offset: usize, size: usize) -> (usize, usize) {
        let Some(chunk) = self.chunks.get_mut(at) else {
            self.chunks.push_back(Chunk::default());
            return (0, 0);
        };
        let origin = chunk.origin.wrapping_add(offset);
        if 0 < offset && offset < chunk.len() {
            let back = Chunk::new(chunk.elements().split_at(offset).1, origin);
            chunk.splice(offset..chunk.len(), None);
            chunk.shrink_to_fit();
            self.chunks.insert(at + 1, back);
        } else {
            chunk.shrink_to_fit();
        }
        let next = at + usize::from(offset > 0);
        let has_room =
            |at| self.chunks.get(at).is_some_and(|chunk: &Chunk| chunk.has_room(1, size));
        if next > 0 && has_room(next - 1) {
            return (next - 1, self.chunks[next - 1].len());
        }
        if !has_room(next) {
            self.chunks.insert(next, Chunk::new(Elements::default(), origin));
        }
        (next, 0)
    }

    /// Changes one chunk, and shifts the origins on whichever side of it has fewer.
    #[inline]
    fn edit(&mut self, at: usize, change: impl FnOnce(&mut Chunk)) {
        let chunk = &mut self.chunks[at];
        let (old_len, old_bytes) = (chunk.len(), chunk.elements().byte_len());
        change(chunk);
        let added = chunk.len().wrapping_sub(old_len);
        self.len = self.len.wrapping_add(added);
        self.packed_bytes = self.packed_bytes + chunk.elements().byte_len() - old_bytes;
        if added == 0 || at + 1 == self.chunks.len() {
            return;
        }
        let (shifted, shift) = if at < self.chunks.len() / 2 {
            (0..at + 1, added.wrapping_neg())
        } else {
            (at + 1..self.chunks.len(), added)
        };
        for chunk in self.chunks.range_mut(shifted) {
            chunk.origin = chunk.origin.wrapping_add(shift);
        }
    }

    fn release_spare_handles(&mut self) {
        if self.chunks.capacity() > 4 * self.chunks.len() + 4 {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
    }
}

fn end_origin(chunk: &Chunk) -> usize {
    chunk.origin.wrapping_add(chunk.len())
}
