//! Rows in one exact allocation: a whole small collection, or a leaf of a large one.
//!
//! ```text
//! payloads | tags | sort keys | row count
//! ```
//!
//! The count is one byte up to [`MAX_SHORT_COUNT`], else eight bytes and a 255. Payloads come first
//! so that appending a row moves only the narrow columns. No bytes at all also means no rows.

use std::marker::PhantomData;
use std::mem;
use std::ops::Range;

use super::item::{Item, read_integer, write_integer};
use super::rows::{Row, Rows, SortKey};

/// Last bytes between this and `LONG_COUNT` are left for an intset to mark itself with.
pub const MAX_SHORT_COUNT: u8 = 240;
pub const LONG_COUNT: u8 = u8::MAX;

#[derive(Clone, Default)]
pub struct Packed<K, const W: usize> {
    pub bytes: Box<[u8]>,
    key_type: PhantomData<K>,
}

impl<K: SortKey, const W: usize> Packed<K, W> {
    pub fn concat(parts: &[Rows<'_, K, W>]) -> Self {
        let count = parts.iter().map(Rows::len).sum();
        let size: usize = parts.iter().map(Rows::byte_len).sum();
        let mut bytes = Vec::with_capacity(size + count_size(count));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.payloads));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.tags));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.keys));
        push_count(&mut bytes, count);
        Self { bytes: bytes.into(), key_type: PhantomData }
    }

    #[inline]
    pub fn rows(&self) -> Rows<'_, K, W> {
        let (columns, count) = match &*self.bytes {
            [] => return Rows::default(),
            [rest @ .., LONG_COUNT] => {
                let (columns, count) = rest.split_at(rest.len() - 8);
                (columns, read_integer(count) as usize)
            }
            [columns @ .., count] => (columns, usize::from(*count)),
        };
        let (rest, keys) = columns.split_at(columns.len() - count * K::SIZE);
        let (payloads, tags) = rest.split_at(rest.len() - count * W);
        Rows::new(payloads, tags, keys)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows().len()
    }

    pub fn heap_bytes(&self) -> usize {
        allocation_size(self.bytes.len())
    }

    /// Replaces the rows in `range`, which must exist, with `row` or with nothing.
    pub fn splice(&mut self, range: Range<usize>, row: Option<Row<'_, K, W>>) {
        let rows = self.rows();
        let span = rows.payload_span(range.clone());
        let (tags_at, old_end) = (rows.payloads.len(), rows.byte_len());
        let keys_at = tags_at + rows.tags.len();
        let added = usize::from(row.is_some());
        let count = rows.len() + added - range.len();
        let layouts = row.map_or([(0, 0); W], |(_, items)| items.map(|item| item.layout()));
        let size: usize = layouts.iter().map(|(_, size)| size).sum();
        let new_end = tags_at + size - span.len() + count * (W + K::SIZE);

        let mut bytes = mem::take(&mut self.bytes).into_vec();
        bytes.truncate(old_end);
        bytes.reserve_exact((new_end + count_size(count)).saturating_sub(old_end));
        // Back to front, so that the offsets of the columns still to edit hold.
        let column = |at, width| at + range.start * width..at + range.end * width;
        let key_gap = resize_span(&mut bytes, column(keys_at, K::SIZE), added * K::SIZE);
        if let Some((key, _)) = row {
            key.write(key_gap);
        }
        let tag_gap = resize_span(&mut bytes, column(tags_at, W), added * W);
        (tag_gap.iter_mut().zip(layouts)).for_each(|(slot, (tag, _))| *slot = tag);
        let mut payload_gap = resize_span(&mut bytes, span, size);
        if let Some((_, items)) = row {
            for (item, (_, size)) in items.into_iter().zip(layouts) {
                let (payload, rest) = payload_gap.split_at_mut(size);
                item.write(payload);
                payload_gap = rest;
            }
        }
        push_count(&mut bytes, count);
        self.bytes = bytes.into();
    }

    pub fn insert(&mut self, index: usize, row: Row<'_, K, W>) {
        self.splice(index..index, Some(row));
    }

    pub fn remove(&mut self, index: usize) {
        self.splice(index..index + 1, None);
    }

    /// Removes the first row that starts with `name`, and says whether there was one.
    pub fn remove_named(&mut self, name: &[u8]) -> bool {
        let index = self.rows().search(Item::new(name)).map(|(index, _)| index);
        index.map(|index| self.remove(index)).is_some()
    }
}

fn count_size(count: usize) -> usize {
    if count <= usize::from(MAX_SHORT_COUNT) { 1 } else { 9 }
}

#[inline]
fn push_count(bytes: &mut Vec<u8>, count: usize) {
    if count_size(count) == 1 {
        return bytes.push(count as u8);
    }
    let mut trailer = [LONG_COUNT; 9];
    write_integer(count as i64, &mut trailer[..8]);
    bytes.extend_from_slice(&trailer);
}

/// Makes `span` `size` bytes long by moving what follows it, and returns it to be filled.
#[inline]
pub fn resize_span(bytes: &mut Vec<u8>, span: Range<usize>, size: usize) -> &mut [u8] {
    let (old_len, end) = (bytes.len(), span.start + size);
    if end != span.end {
        let new_len = old_len + size - span.len();
        bytes.resize(old_len.max(new_len), 0);
        bytes.copy_within(span.end..old_len, end);
        bytes.truncate(new_len);
    }
    &mut bytes[span.start..end]
}

/// What jemalloc sets aside for `size` bytes: it has four classes to each doubling.
pub fn allocation_size(size: usize) -> usize {
    let step = if size <= 8 { 8 } else { (size.next_power_of_two() / 8).max(16) };
    size.next_multiple_of(step)
}
