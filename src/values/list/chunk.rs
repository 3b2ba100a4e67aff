//! A few kilobytes of a large list, with room to grow or shrink at both ends without moving the rest.

use std::ops::Range;

use crate::values::item::Item;
use crate::values::packed::{allocation_size, resize_span};
use crate::values::rows::{Rows, grow};

/// Both are allocator size classes, so a full chunk wastes next to nothing.
const MAX_PAYLOAD_BYTES: usize = 8192;
const MAX_ELEMENTS: usize = 2048;

pub type Elements<'a> = Rows<'a, (), 1>;

#[derive(Clone, Default)]
pub struct Chunk {
    payloads: Column,
    tags: Column,
    /// The index of the first element, plus an offset that all chunks of the list share.
    pub origin: usize,
}

impl Chunk {
    pub fn new(elements: Elements<'_>, origin: usize) -> Self {
        let column = |bytes: &[u8]| Column { bytes: bytes.to_vec(), start: 0 };
        Self { payloads: column(elements.payloads), tags: column(elements.tags), origin }
    }

    #[inline]
    pub fn elements(&self) -> Elements<'_> {
        Rows::new(self.payloads.live(), self.tags.live(), &[])
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.tags.live().len()
    }

    /// Whether `count` more elements with payloads of `size` in all would fit.
    #[inline]
    pub fn has_room(&self, count: usize, size: usize) -> bool {
        self.len() + count <= MAX_ELEMENTS && self.payloads.live().len() + size <= MAX_PAYLOAD_BYTES
    }

    pub fn heap_bytes(&self) -> usize {
        allocation_size(self.payloads.bytes.capacity())
            + allocation_size(self.tags.bytes.capacity())
    }

    /// Replaces the elements in `range` with `item` or with nothing.
    #[inline]
    pub fn splice(&mut self, range: Range<usize>, item: Option<Item<'_>>) {
        let span = self.elements().payload_span(range.clone());
        let (tag, size) = item.map_or((0, 0), Item::layout);
        let payload = self.payloads.resize_span(span, size);
        let tags = self.tags.resize_span(range, usize::from(item.is_some()));
        if let Some(item) = item {
            item.write(payload);
            tags[0] = tag;
        }
    }

    /// A quicker [`Self::splice`] for the commonest edit.
    #[inline]
    pub fn push_back(&mut self, item: Item<'_>) {
        let (tag, size) = item.layout();
        item.write(self.payloads.extend(size));
        self.tags.extend(1)[0] = tag;
    }

    pub fn append(&mut self, elements: Elements<'_>) {
        let Elements { payloads, tags, .. } = elements;
        self.payloads.extend(payloads.len()).copy_from_slice(payloads);
        self.tags.extend(tags.len()).copy_from_slice(tags);
    }

    /// Gives up the room kept for growth.
    pub fn shrink_to_fit(&mut self) {
        self.payloads.shrink_to_fit();
        self.tags.shrink_to_fit();
    }
}

/// Bytes with spare room in front as well as behind.
#[derive(Clone, Default)]
struct Column {
    bytes: Vec<u8>,
    start: usize,
}

impl Column {
    const MIN_ROOM: usize = 64;

    #[inline]
    fn live(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Makes `span` of the live bytes `size` long, and returns it to be filled.
    #[inline]
    fn resize_span(&mut self, span: Range<usize>, size: usize) -> &mut [u8] {
        let old_len = self.live().len();
        let (new_len, growth) = (old_len + size - span.len(), size.saturating_sub(span.len()));
        if span.start == 0 && span.end < old_len {
            if growth > self.start {
                self.move_to(self.room_for(growth));
            }
            self.start = self.start + span.len() - size;
        } else {
            self.reserve(growth);
            resize_span(&mut self.bytes, self.start + span.start..self.start + span.end, size);
        }
        if self.bytes.capacity() > 4 * (new_len + Self::MIN_ROOM) {
            self.shrink_to_fit();
        }
        &mut self.bytes[self.start + span.start..][..size]
    }

    /// Adds `size` bytes at the back, and returns them to be filled.
    #[inline]
    fn extend(&mut self, size: usize) -> &mut [u8] {
        self.reserve(size);
        grow(&mut self.bytes, size)
    }

    #[inline]
    fn reserve(&mut self, growth: usize) {
        if growth > self.bytes.capacity() - self.bytes.len() {
            self.drop_front_room();
            self.bytes.reserve_exact(self.room_for(growth));
        }
    }

    /// How much room to make when `growth` is needed: half as much again, up to a full chunk.
    fn room_for(&self, growth: usize) -> usize {
        let len = self.live().len();
        let until_full = MAX_PAYLOAD_BYTES.saturating_sub(len + growth);
        growth + (len / 2).max(Self::MIN_ROOM).min(until_full)
    }

    fn move_to(&mut self, start: usize) {
        let mut bytes = Vec::with_capacity(start + self.live().len());
        bytes.resize(start, 0);
        bytes.extend_from_slice(self.live());
        *self = Self { bytes, start };
    }

    fn drop_front_room(&mut self) {
        self.bytes.drain(..self.start);
        self.start = 0;
    }

    fn shrink_to_fit(&mut self) {
        self.drop_front_room();
        self.bytes.shrink_to_fit();
    }
}
