//! A stream's entries, with a chunk of them in each part, and what it remembers of those that are gone.
//!
//! Invariants: IDs ascend, and no entry is above `last_id`.

use std::ops::Range;

use super::chunk::{self, Entries};
use super::{Entry, Id};
use crate::values::field::Field;
use crate::values::limits::LARGEST_PACKED;
use crate::values::packed::allocation_size;
use crate::values::parts::{
    Changed, Directory, End, Layout, Owners, PartResult, Parts, Ranked, Slot,
};

/// Once a stream has this many chunks, they grow to a full part whatever `stream-node-max-*` say.
/// Nodes of 100 short entries would leave a directory of several percent of the stream in RAM.
const MOST_SMALL_CHUNKS: usize = 256;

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

/// The IDs of a chunk's first and last entries.
#[derive(Clone, Copy)]
pub struct Span {
    first: Id,
    last: Id,
}

impl Span {
    fn of(mut entries: Entries<'_>) -> Option<Self> {
        Some(Self { first: entries.clone().next()?.id, last: entries.next_back()?.id })
    }
}

impl Field for Span {
    fn put(&self, out: &mut Vec<u8>) {
        (self.first, self.last).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(|(first, last)| Self { first, last })
    }
}

#[derive(Clone, Default)]
pub struct Log {
    chunks: Directory<Span>,
    /// The highest ID so far, even if its entry is gone.
    pub last_id: Id,
    /// The highest ID removed by [`Self::remove`]. Trims do not count.
    pub max_deleted_id: Id,
    /// How many entries it has ever had.
    pub entries_added: i64,
}

impl Log {
    #[inline]
    pub fn len(&self) -> usize {
        self.chunks.len()
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    pub fn directory(&self) -> &Directory<Span> {
        &self.chunks
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.chunks.store(parts);
    }

    pub(super) fn save(&self, out: &mut Vec<u8>) {
        ((self.last_id, self.max_deleted_id), self.entries_added).put(out);
        self.chunks.save(out);
    }

    pub(super) fn restore(input: &mut &[u8], owners: Option<&mut Owners>) -> Option<Self> {
        let ((last_id, max_deleted_id), entries_added) = Field::take(input)?;
        Some(Self {
            last_id,
            max_deleted_id,
            entries_added,
            chunks: Directory::restore(input, owners)?,
        })
    }

    /// The ID of the oldest entry, or zero.
    #[inline]
    pub fn first_id(&self) -> Id {
        self.chunks.first().map_or(Id::ZERO, |slot| slot.fence.first)
    }

    /// The ID of the newest entry, or zero.
    #[inline]
    pub fn top_id(&self) -> Id {
        self.chunks.last().map_or(Id::ZERO, |slot| slot.fence.last)
    }

    /// The only chunk that can hold `id`, if any.
    #[inline]
    pub fn chunk_for(&self, id: Id) -> Option<Slot<'_, Span>> {
        self.chunks
            .seek(|span| span.first <= id)
            .filter(|it| (it.fence.first..=it.fence.last).contains(&id))
    }

    pub fn get<'a>(&'a self, parts: &'a mut Parts<'_>, id: Id) -> PartResult<Option<Entry<'a>>> {
        let Some(slot) = self.chunk_for(id) else { return Ok(None) };
        Ok(Entries::of(parts.read(slot.part)?)
            .find(|entry| entry.id >= id)
            .filter(|entry| entry.id == id))
    }

    /// How many entries have a lower ID.
    #[inline]
    pub fn count_below(&self, parts: &mut Parts<'_>, id: Id) -> PartResult<usize> {
        let Some(slot) = self.chunks.seek(|span| span.first <= id) else { return Ok(0) };
        let in_chunk = match *slot.fence {
            Span { first, .. } if id <= first => 0,
            Span { last, .. } if id > last => slot.count,
            // A reader that keeps up with the stream asks about the newest entries.
            Span { first, last }
                if u128::from(last) - u128::from(id) < u128::from(id) - u128::from(first) =>
            {
                slot.count
                    - Entries::of(parts.read(slot.part)?).rev().take_while(|it| it.id >= id).count()
            }
            _ => Entries::of(parts.read(slot.part)?).take_while(|entry| entry.id < id).count(),
        };
        Ok(self.chunks.rank(slot.path) + in_chunk)
    }

    /// The ranks of the first `count` entries whose IDs are above `id`.
    #[inline]
    pub fn ranks_after(
        &self,
        parts: &mut Parts<'_>,
        id: Id,
        count: usize,
    ) -> PartResult<Range<usize>> {
        Ok(End::Front.take(&mut (self.count_up_to(parts, id)?..self.len()), count))
    }

    /// The ranks of the `count` entries nearest to `from` among those from `start` to `end`, both
    /// included. The chunk at the far end is read only if `count` reaches it.
    pub fn ranks_between(
        &self,
        parts: &mut Parts<'_>,
        [start, end]: [Id; 2],
        from: End,
        count: usize,
    ) -> PartResult<Range<usize>> {
        let span_at = |rank| self.chunks.at(rank).map(|(slot, _)| *slot.fence);
        let mut ranks = match from {
            _ if start > end => return Ok(0..0),
            End::Front => from.take(&mut (self.count_below(parts, start)?..self.len()), count),
            End::Back => from.take(&mut (0..self.count_up_to(parts, end)?), count),
        };
        if from == End::Front
            && ranks.clone().next_back().and_then(span_at).is_some_and(|it| it.last > end)
        {
            ranks.end = ranks.end.min(self.count_up_to(parts, end)?);
        }
        if from == End::Back && span_at(ranks.start).is_some_and(|span| span.first < start) {
            ranks.start = ranks.start.max(self.count_below(parts, start)?);
        }
        Ok(ranks)
    }

    /// `id` must be above `last_id`. `words` are names and values in turn.
    #[inline]
    pub fn append<'w>(
        &mut self,
        parts: &mut Parts<'_>,
        id: Id,
        words: impl ExactSizeIterator<Item = &'w [u8]> + Clone,
    ) -> PartResult<()> {
        let names = words.clone().step_by(2);
        let size = words.clone().map(|word| word.len() + 2).sum::<usize>() + USUAL_OVERHEAD;
        let push = |bytes: &mut Vec<u8>| {
            if bytes.capacity() - bytes.len() < size {
                bytes.reserve_exact(allocation_size(bytes.len() + size) - bytes.len());
            }
            let shared = Entries::of(bytes);
            if shared.name_count == names.len()
                && shared.names.zip(names.clone()).all(|(ours, theirs)| *ours == *theirs)
            {
                chunk::push(bytes, id, false, words.clone().skip(1).step_by(2));
            } else {
                chunk::push(bytes, id, true, words.clone());
            }
        };
        if let Some(last) = self.chunks.last().filter(|last| self.has_room(parts, last, size)) {
            parts.read(last.part)?;
            self.chunks.change(parts, last.path, last.count + 1, |span, bytes| {
                span.last = id;
                let start = bytes.len();
                push(bytes);
                Changed::stretch(start..bytes.len(), 0)
            });
        } else {
            let mut bytes = Vec::new();
            chunk::begin(&mut bytes, id, names.clone());
            push(&mut bytes);
            self.chunks.insert(parts, self.len(), (Span { first: id, last: id }, 1, bytes));
        }
        self.last_id = id;
        self.entries_added = self.entries_added.saturating_add(1);
        Ok(())
    }

    /// For loading. The chunk has `count` entries, which must be above all others.
    pub fn load_chunk(&mut self, parts: &mut Parts<'_>, count: usize, mut bytes: Vec<u8>) {
        let Some(span) = Span::of(Entries::of(&bytes)) else { return };
        let last = self
            .chunks
            .last()
            .filter(|last| self.fills_whole_parts() && self.has_room(parts, last, bytes.len()));
        if last.is_some_and(|last| parts.read(last.part).is_ok()) {
            let counters = (self.last_id, self.entries_added);
            for entry in Entries::of(&bytes) {
                let words: Vec<_> = entry.fields().flat_map(<[_; 2]>::from).collect();
                self.append(parts, entry.id, words.iter().map(AsRef::as_ref))
                    .expect("the last chunk is in RAM");
            }
            (self.last_id, self.entries_added) = counters;
        } else {
            bytes.shrink_to_fit();
            self.chunks.insert(parts, self.len(), (span, count, bytes));
        }
    }

    /// Returns whether there was such an entry.
    pub fn remove(&mut self, parts: &mut Parts<'_>, id: Id) -> PartResult<bool> {
        let Some(slot) = self.chunk_for(id) else { return Ok(false) };
        let Some(index) = Entries::of(parts.read(slot.part)?).position(|entry| entry.id == id)
        else {
            return Ok(false);
        };
        self.cut(parts, self.chunks.rank(slot.path), index, 1);
        self.max_deleted_id = self.max_deleted_id.max(id);
        Ok(true)
    }

    /// Trims only whole chunks, of at most `limit` entries in all. That reads nothing.
    pub fn trim_chunks(&mut self, parts: &mut Parts<'_>, threshold: Threshold, limit: usize) {
        let fewest = self.len().saturating_sub(limit);
        while let Some(first) = self.chunks.first()
            && self.len() - first.count >= fewest
            && match threshold {
                Threshold::MaxLen(most) => self.len() - first.count >= most,
                Threshold::MinId(least) => first.fence.last < least,
            }
        {
            self.chunks.remove(parts, first.path);
        }
    }

    /// How many entries an exact trim would remove, once `added` more have been appended. Reads the
    /// chunk that it would divide.
    pub fn excess(
        &self,
        parts: &mut Parts<'_>,
        threshold: Threshold,
        added: usize,
    ) -> PartResult<usize> {
        let excess = match threshold {
            Threshold::MaxLen(most) => (self.len() + added).saturating_sub(most),
            Threshold::MinId(least) => self.count_below(parts, least)?,
        };
        match self.chunks.at(excess) {
            Some((slot, 1..)) => parts.read(slot.part).map(|_| excess),
            _ => Ok(excess),
        }
    }

    pub fn trim(&mut self, parts: &mut Parts<'_>, threshold: Threshold) -> PartResult<()> {
        let kept = self.len() - self.excess(parts, threshold, 0)?;
        self.trim_chunks(parts, Threshold::MaxLen(kept), usize::MAX);
        if self.len() > kept {
            self.cut(parts, 0, 0, self.len() - kept);
        }
        Ok(())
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
        let trimmed = self.entries_added.saturating_sub(self.len() as i64);
        (id <= first && self.max_deleted_id < first).then(|| trimmed + i64::from(id == first))
    }

    #[inline]
    fn count_up_to(&self, parts: &mut Parts<'_>, id: Id) -> PartResult<usize> {
        id.next().map_or(Ok(self.len()), |next| self.count_below(parts, next))
    }

    fn fills_whole_parts(&self) -> bool {
        self.chunks.part_count() >= MOST_SMALL_CHUNKS
    }

    /// Whether `size` more bytes go in the last chunk.
    #[inline]
    fn has_room(&self, parts: &Parts<'_>, last: &Slot<'_, Span>, size: usize) -> bool {
        let (limits, size) = (parts.limits(), last.size + size);
        let (most_entries, most_bytes) = limits.stream_chunk();
        last.count < most_entries && size < most_bytes.min(LARGEST_PACKED)
            || self.fills_whole_parts() && size <= limits.part_size
    }

    /// Removes `count` entries from `index` on in the chunk that holds `rank`, which has been read.
    fn cut(&mut self, parts: &mut Parts<'_>, rank: usize, index: usize, count: usize) {
        let Some((Slot { path, count: before, .. }, _)) = self.chunks.at(rank) else { return };
        if count == before {
            return self.chunks.remove(parts, path);
        }
        self.chunks.change(parts, path, before - count, |span, bytes| {
            chunk::cut(bytes, index, count);
            *span = Span::of(Entries::of(bytes)).expect("some entries are left");
            Changed::Everything
        });
    }
}

impl Ranked for Log {
    type Item<'a> = Entry<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn layout(&self) -> Option<&dyn Layout> {
        Some(&self.chunks)
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Entry<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        let (layout, mut copy): (&dyn Layout, _) = (&self.chunks, Vec::new());
        layout.walk(parts, ranks, from, |parts, share| {
            // The chunk is copied, since `visit` may swap it out.
            parts.read(share.part)?.clone_into(&mut copy);
            let mut entries = Entries::of(&copy);
            match from {
                End::Front => entries.skip_front(share.offsets.start),
                End::Back => (share.offsets.end..share.count).for_each(|_| _ = entries.next_back()),
            }
            for _ in share.offsets {
                let entry = if from == End::Front { entries.next() } else { entries.next_back() };
                if !entry.map_or(Ok(true), |entry| visit(parts, entry))? {
                    return Ok(false);
                }
            }
            Ok(true)
        })
    }
}
