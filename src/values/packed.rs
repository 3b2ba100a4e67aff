//! Rows in one allocation: a whole small collection, or a part of a large one.
//!
//! ```text
//! payloads | tags | sort keys | padding | padding's length | row count
//! ```
//!
//! The count is one byte up to [`MAX_SHORT_COUNT`], else eight bytes and a 255. Payloads come first
//! so that appending a row moves only the narrow columns. The padding fills what the allocator
//! would waste anyway, so most edits need no reallocation. No bytes at all also means no rows.

use std::hint::black_box;
use std::marker::PhantomData;
use std::mem;
use std::ops::Range;

use super::field::{Field, put_bytes, take_bytes};
use super::item::{Item, read_integer, write_integer};
use super::parts::{Changed, Replacement};
use super::rows::{Row, Rows, SortKey};

/// Last bytes between this and `LONG_COUNT` are left for an intset to mark itself with.
pub const MAX_SHORT_COUNT: u8 = 240;
pub const LONG_COUNT: u8 = u8::MAX;
pub const LONGEST_TRAILER: usize = 10;

#[derive(Clone, Default)]
pub struct Packed<K, const W: usize> {
    pub bytes: Box<[u8]>,
    key_type: PhantomData<K>,
}

impl<K: SortKey, const W: usize> Packed<K, W> {
    pub fn concat(parts: &[Rows<'_, K, W>]) -> Self {
        let count = parts.iter().map(Rows::len).sum();
        let size: usize = parts.iter().map(Rows::byte_len).sum();
        let mut bytes = Vec::with_capacity(sealed_size(size, count));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.payloads));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.tags));
        (parts.iter()).for_each(|part| bytes.extend_from_slice(part.keys));
        Self { bytes: seal(bytes, count), key_type: PhantomData }
    }

    #[inline]
    pub fn rows(&self) -> Rows<'_, K, W> {
        rows(&self.bytes)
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
        self.splice_and_describe(range, row);
    }

    #[inline(always)]
    fn splice_and_describe(&mut self, range: Range<usize>, row: Option<Row<'_, K, W>>) -> Changed {
        let (rows, old_size) = (self.rows(), self.bytes.len());
        let span = rows.payload_span(range.clone());
        let (tags_at, old_end) = (rows.payloads.len(), rows.byte_len());
        let keys_at = tags_at + rows.tags.len();
        let added = usize::from(row.is_some());
        let count = rows.len() + added - range.len();
        let layouts = row.map_or([(0, 0); W], |(_, items)| items.map(|item| item.layout()));
        let size: usize = layouts.iter().map(|(_, size)| size).sum();
        let new_end = tags_at + size - span.len() + count * (W + K::SIZE);

        // A row that is replaced by one of its own size leaves the trailer as it is.
        let is_resized = new_end != old_end || added != range.len();
        let mut bytes = mem::take(&mut self.bytes).into_vec();
        if is_resized {
            bytes.truncate(old_end);
            bytes.reserve_exact(sealed_size(new_end, count).saturating_sub(old_end));
        }
        // Back to front, so that the offsets of the columns still to edit hold.
        let column = |at, width| at + range.start * width..at + range.end * width;
        let key_gap = resize_span(&mut bytes, column(keys_at, K::SIZE), added * K::SIZE);
        if let Some((key, _)) = row {
            key.write(key_gap);
        }
        let tag_gap = resize_span(&mut bytes, column(tags_at, W), added * W);
        (tag_gap.iter_mut().zip(layouts)).for_each(|(slot, (tag, _))| *slot = tag);
        let mut payload_gap = resize_span(&mut bytes, span.clone(), size);
        if let Some((_, items)) = row {
            for (item, (_, size)) in items.into_iter().zip(layouts) {
                let (payload, rest) = payload_gap.split_at_mut(size);
                item.write(payload);
                payload_gap = rest;
            }
        }
        self.bytes = if is_resized { seal(bytes, count) } else { bytes.into() };

        let new_tags_at = tags_at + size - span.len();
        let in_column = |at: usize, width| Replacement {
            added: at + range.start * width..at + (range.start + added) * width,
            removed: range.len() * width,
        };
        Changed::Stretches([
            Replacement { added: span.start..span.start + size, removed: span.len() },
            in_column(new_tags_at, W),
            in_column(new_tags_at + count * W, K::SIZE),
            match is_resized {
                true => {
                    Replacement { added: new_end..self.bytes.len(), removed: old_size - old_end }
                }
                false => Replacement::default(),
            },
        ])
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

/// The row count and the columns, without the padding.
impl<K: SortKey, const W: usize> Field for Packed<K, W> {
    fn put(&self, out: &mut Vec<u8>) {
        let rows = self.rows();
        rows.len().put(out);
        put_bytes(&self.bytes[..rows.byte_len()], out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (count, columns) = (usize::take(input)?, take_bytes(input)?);
        (count <= columns.len() / (W + K::SIZE)).then_some(())?;
        let mut bytes = Vec::with_capacity(sealed_size(columns.len(), count));
        bytes.extend_from_slice(columns);
        Some(Self { bytes: seal(bytes, count), key_type: PhantomData })
    }
}

impl<K, const W: usize> From<Packed<K, W>> for Vec<u8> {
    fn from(packed: Packed<K, W>) -> Self {
        packed.bytes.into()
    }
}

/// The rows in the bytes of a [`Packed`].
#[inline]
pub fn rows<K: SortKey, const W: usize>(bytes: &[u8]) -> Rows<'_, K, W> {
    let (padded, padding, count) = match bytes {
        [rest @ .., padding, count @ ..=MAX_SHORT_COUNT] => (rest, *padding, usize::from(*count)),
        [] => return Rows::default(),
        bytes => {
            let (rest, trailer) = bytes.split_at(bytes.len() - LONGEST_TRAILER);
            (rest, trailer[0], read_integer(&trailer[1..9]) as usize)
        }
    };
    let columns = &padded[..padded.len() - usize::from(padding)];
    let (rest, keys) = columns.split_at(columns.len() - count * K::SIZE);
    let (payloads, tags) = rest.split_at(rest.len() - count * W);
    Rows::new(payloads, tags, keys)
}

/// The same for a search among `count` rows. It first fetches all the cache lines of the narrow
/// columns at once, where the search would wait for one after another.
#[inline]
pub fn rows_counted<K: SortKey, const W: usize>(bytes: &[u8], count: usize) -> Rows<'_, K, W> {
    let narrow = &bytes[bytes.len().saturating_sub(count * (K::SIZE + W) + usize::from(u8::MAX))..];
    black_box(narrow.iter().rev().step_by(64).fold(0, |sum, byte| sum ^ byte));
    rows(bytes)
}

/// [`Packed::splice`], for the bytes of one.
#[inline]
pub fn splice<K: SortKey, const W: usize>(
    bytes: &mut Vec<u8>,
    range: Range<usize>,
    row: Option<Row<'_, K, W>>,
) -> Changed {
    let mut packed = Packed { bytes: mem::take(bytes).into(), key_type: PhantomData };
    let changed = packed.splice_and_describe(range, row);
    *bytes = packed.into();
    changed
}

#[inline]
fn trailer_size(count: usize) -> usize {
    if count <= usize::from(MAX_SHORT_COUNT) { 2 } else { LONGEST_TRAILER }
}

/// The size of the buffer for `count` rows whose columns take `size` bytes.
#[inline]
fn sealed_size(size: usize, count: usize) -> usize {
    let needed = size + trailer_size(count);
    allocation_size(needed).min(needed.next_multiple_of(256))
}

/// Adds the padding and the trailer to the columns of `count` rows.
#[inline]
fn seal(mut bytes: Vec<u8>, count: usize) -> Box<[u8]> {
    let padded = sealed_size(bytes.len(), count) - trailer_size(count);
    let padding = (padded - bytes.len()) as u8;
    bytes.resize(padded, 0);
    if trailer_size(count) == LONGEST_TRAILER {
        let mut trailer = [padding, 0, 0, 0, 0, 0, 0, 0, 0, LONG_COUNT];
        write_integer(count as i64, &mut trailer[1..9]);
        bytes.extend_from_slice(&trailer);
    } else {
        bytes.extend_from_slice(&[padding, count as u8]);
    }
    bytes.into()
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
#[inline]
pub fn allocation_size(size: usize) -> usize {
    let step = if size <= 8 { 8 } else { (size.next_power_of_two() / 8).max(16) };
    (size + step - 1) & !(step - 1)
}
