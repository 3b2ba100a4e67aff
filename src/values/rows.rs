//! A borrowed run of packed rows: the one reader behind every collection.
//!
//! A row is a fixed-size sort key, which may be `()`, and `W` items. Keys, tags and payloads lie in
//! three columns, so searching by key and skipping rows read few cache lines.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::ops::Range;

use super::End;
use super::item::{BLOCK, Item, size_after, size_before, size_of_block};

pub trait SortKey: Copy + Default + PartialOrd + 'static {
    const SIZE: usize = size_of::<Self>();
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

impl SortKey for () {
    fn read(_: &[u8]) {}
    fn write(self, _: &mut [u8]) {}
}

macro_rules! numeric_sort_key {
    ($($number:ty),*) => {$(
        impl SortKey for $number {
            #[inline]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().unwrap_or_default())
            }

            #[inline]
            fn write(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}
numeric_sort_key!(u32, u128, f64);

pub type Row<'a, K, const W: usize> = (K, [Item<'a>; W]);

#[derive(Clone, Copy, Default)]
pub struct Rows<'a, K, const W: usize> {
    pub payloads: &'a [u8],
    pub tags: &'a [u8],
    pub keys: &'a [u8],
    key_type: PhantomData<K>,
}

impl<'a, K: SortKey, const W: usize> Rows<'a, K, W> {
    #[inline]
    pub fn new(payloads: &'a [u8], tags: &'a [u8], keys: &'a [u8]) -> Self {
        Self { payloads, tags, keys, key_type: PhantomData }
    }

    pub fn byte_len(&self) -> usize {
        self.payloads.len() + self.tags.len() + self.keys.len()
    }

    /// The indexes of the rows that have `key`, or else the empty range where they would be.
    #[inline]
    pub fn indexes_of(&self, key: K) -> Range<usize> {
        let key_at = |index: usize| K::read(&self.keys[index * K::SIZE..][..K::SIZE]);
        let start = partition_point(0..self.len(), |index| key_at(index) < key);
        let is_tied = |index| index < self.len() && key_at(index) == key;
        match is_tied(start + 1) {
            true => start..partition_point(start..self.len(), is_tied),
            false => start..start + usize::from(is_tied(start)),
        }
    }

    /// Shows `visit` each row until it returns false, and returns whether it never did.
    #[inline]
    pub fn visit_while<E>(
        mut self,
        from: End,
        mut visit: impl FnMut(Row<'a, K, W>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        while let Some(row) = if from == End::Front { self.next() } else { self.next_back() } {
            if !visit(row)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The first `count` rows and the rest. Walks the tags of whichever part is shorter.
    #[inline(always)]
    pub fn split_at(self, count: usize) -> (Self, Self) {
        let count = count.min(self.len());
        let (front, back) = self.tags.split_at(count * W);
        let payloads = self.payloads;
        let middle = match front.len() <= back.len() {
            true => end_of_payloads(front, payloads),
            false => start_of_payloads(back, payloads),
        };
        let (payloads, keys) = (payloads.split_at(middle), self.keys.split_at(count * K::SIZE));
        (Self::new(payloads.0, front, keys.0), Self::new(payloads.1, back, keys.1))
    }

    /// Those of the rows in `range` that exist.
    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        self.split_at(range.start).1.split_at(range.len()).0
    }

    /// Where the rows in `range` lie in the payload column.
    #[inline]
    pub fn payload_span(self, range: Range<usize>) -> Range<usize> {
        let (before, rest) = self.split_at(range.start);
        let start = before.payloads.len();
        start..start + rest.split_at(range.len()).0.payloads.len()
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<Row<'a, K, W>> {
        self.split_at(index).1.next()
    }

    /// The index and items of the first row that starts with `wanted`.
    #[inline]
    pub fn search(self, wanted: Item<'_>) -> Option<(usize, [Item<'a>; W])> {
        let (wanted_tag, size) = wanted.layout();
        let mut at = 0;
        for (index, tags) in self.tags.as_chunks::<W>().0.iter().enumerate() {
            if tags[0] == wanted_tag
                && size_after(wanted_tag, self.payloads, at) == size
                && Item::read(wanted_tag, &self.payloads[at..at + size]).matches(wanted)
            {
                return Some((index, read_items(tags, &mut &self.payloads[at..])));
            }
            for tag in tags {
                at += size_after(*tag, self.payloads, at);
            }
        }
        None
    }
}

/// Where the payloads of `tags` end, if those are the first tags.
#[inline(always)]
fn end_of_payloads(tags: &[u8], payloads: &[u8]) -> usize {
    let skip =
        |at, tags: &[u8]| tags.iter().fold(at, |at, tag| at + size_after(*tag, payloads, at));
    let (blocks, rest) = tags.as_chunks::<BLOCK>();
    let skip_block =
        |at, block| size_of_block(block).map_or_else(|| skip(at, block), |size| at + size);
    skip(blocks.iter().fold(0, skip_block), rest)
}

/// Where the payloads of `tags` start, if those are the last tags.
#[inline(always)]
fn start_of_payloads(tags: &[u8], payloads: &[u8]) -> usize {
    let skip =
        |at, tags: &[u8]| tags.iter().rfold(at, |at, tag| at - size_before(*tag, payloads, at));
    let (rest, blocks) = tags.as_rchunks::<BLOCK>();
    let skip_block =
        |at, block| size_of_block(block).map_or_else(|| skip(at, block), |size| at - size);
    skip(blocks.iter().rfold(payloads.len(), skip_block), rest)
}

/// The first of `indexes` that is not `is_before`. Each step could go either way, so it is taken
/// without a branch.
#[inline]
fn partition_point(indexes: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut start, mut count) = (indexes.start, indexes.len());
    while count > 1 {
        let half = count / 2;
        start = select_unpredictable(is_before(start + half), start + half, start);
        count -= half;
    }
    start + usize::from(count == 1 && is_before(start))
}

/// Takes one row's items off the front of `payloads`.
#[inline(always)]
fn read_items<'a, const W: usize>(tags: &[u8; W], payloads: &mut &'a [u8]) -> [Item<'a>; W] {
    let mut items = [Item::Integer(0); W];
    for (item, tag) in items.iter_mut().zip(tags) {
        let (payload, rest) = payloads.split_at(size_after(*tag, payloads, 0));
        (*item, *payloads) = (Item::read(*tag, payload), rest);
    }
    items
}

impl<'a, K: SortKey, const W: usize> Iterator for Rows<'a, K, W> {
    type Item = Row<'a, K, W>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (tags, other_tags) = self.tags.split_first_chunk()?;
        let (key, other_keys) = self.keys.split_at(K::SIZE);
        (self.tags, self.keys) = (other_tags, other_keys);
        Some((K::read(key), read_items(tags, &mut self.payloads)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len(), Some(self.len()))
    }
}

impl<K: SortKey, const W: usize> DoubleEndedIterator for Rows<'_, K, W> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (rest, mut last) = self.split_at(self.len().checked_sub(1)?);
        *self = rest;
        last.next()
    }
}

impl<K: SortKey, const W: usize> ExactSizeIterator for Rows<'_, K, W> {
    #[inline]
    fn len(&self) -> usize {
        self.tags.len() / W
    }
}

/// Growing columns, for packing many rows without a reallocation for each.
#[derive(Default)]
pub struct RowWriter<K, const W: usize> {
    payloads: Vec<u8>,
    tags: Vec<u8>,
    keys: Vec<u8>,
    key_type: PhantomData<K>,
}

impl<K: SortKey, const W: usize> RowWriter<K, W> {
    /// Starts with room for a typical small collection.
    pub fn roomy() -> Self {
        Self {
            payloads: Vec::with_capacity(2048),
            tags: Vec::with_capacity(256),
            ..Self::default()
        }
    }

    #[inline]
    pub fn push(&mut self, (key, items): Row<'_, K, W>) {
        key.write(grow(&mut self.keys, K::SIZE));
        for item in items {
            let (tag, size) = item.layout();
            self.tags.push(tag);
            item.write(grow(&mut self.payloads, size));
        }
    }

    pub fn extend(&mut self, rows: Rows<'_, K, W>) {
        self.payloads.extend_from_slice(rows.payloads);
        self.tags.extend_from_slice(rows.tags);
        self.keys.extend_from_slice(rows.keys);
    }

    pub fn rows(&self) -> Rows<'_, K, W> {
        Rows::new(&self.payloads, &self.tags, &self.keys)
    }

    pub fn clear(&mut self) {
        self.payloads.clear();
        self.tags.clear();
        self.keys.clear();
    }
}

/// Adds `size` bytes to `column`, and returns them to be filled.
#[inline]
pub fn grow(column: &mut Vec<u8>, size: usize) -> &mut [u8] {
    let start = column.len();
    column.resize(start + size, 0);
    &mut column[start..]
}
