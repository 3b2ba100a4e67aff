//! Consecutive entries of a stream in one buffer, which reads in both directions.
//!
//! ```text
//! chunk  size of the names | their count | names | entry…
//! entry  tag | ms | sequence | values | tag, reversed
//!    or  tag | ms | sequence | count of fields | name, value… | tag, reversed
//! ```
//!
//! Most entries have the same field names as the chunk's first, and leave them out. The tag is
//! twice the size of what it encloses, plus one in the second form. IDs are relative to the chunk's
//! base rather than to each other, so an entry can be cut out without touching the rest.

use std::ops::Range;

use either::Either;

use super::Id;
use super::words::{
    Words, put_number, put_reversed_number, put_word, take_last_number, take_number,
};
use crate::values::Element;
use crate::values::packed::allocation_size;

#[derive(Clone)]
pub struct Chunk {
    base: Id,
    last: Id,
    len: usize,
    bytes: Vec<u8>,
}

impl Chunk {
    /// No entry's ID may be below `base`. `buffer` is empty, and brings its capacity.
    pub fn new(
        base: Id,
        names: impl ExactSizeIterator<Item: AsRef<[u8]>>,
        mut buffer: Vec<u8>,
    ) -> Self {
        buffer.push(0);
        put_number(&mut buffer, names.len() as u64);
        names.for_each(|name| put_word(&mut buffer, name.as_ref()));
        let size = buffer.len() as u64 - 1;
        fill_in_number(&mut buffer, 0, size);
        Self { base, last: base, len: 0, bytes: buffer }
    }

    /// The reverse of [`Self::parts`]. Wrong parts give wrong entries, but no panic.
    pub fn from_parts(base: Id, len: usize, bytes: Vec<u8>) -> Option<Self> {
        let mut chunk = Self { base, last: base, len, bytes };
        chunk.last = chunk.entries().next_back()?.id;
        Some(chunk)
    }

    /// Its base, its number of entries and its buffer.
    pub fn parts(&self) -> (Id, usize, &[u8]) {
        (self.base, self.len, &self.bytes)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn last_id(&self) -> Id {
        self.last
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        allocation_size(self.bytes.capacity())
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    /// The names that its entries may leave out, and their count.
    #[inline]
    pub fn names(&self) -> (usize, Words<'_>) {
        let entries = self.entries();
        (entries.name_count, entries.names)
    }

    /// Appends an entry whose ID is above all others. `words` are a value for each of
    /// [`Self::names`], or else names and values in turn if it `has_own_names`.
    #[inline]
    pub fn push(
        &mut self,
        id: Id,
        has_own_names: bool,
        words: impl ExactSizeIterator<Item: AsRef<[u8]>>,
    ) {
        let (start, bytes) = (self.bytes.len(), &mut self.bytes);
        let ms = id.ms.wrapping_sub(self.base.ms);
        bytes.push(0);
        put_number(bytes, ms);
        put_number(bytes, id.sequence.wrapping_sub(sequence_base(self.base, ms)));
        if has_own_names {
            put_number(bytes, words.len() as u64 / 2);
        }
        words.for_each(|word| put_word(bytes, word.as_ref()));
        let tag = (bytes.len() - start - 1) as u64 * 2 + u64::from(has_own_names);
        fill_in_number(bytes, start, tag);
        put_reversed_number(bytes, tag);
        (self.last, self.len) = (id, self.len + 1);
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        let mut rest = &self.bytes[..];
        let size = take_number(&mut rest).unwrap_or(0);
        let mut names = rest.split_off(..size as usize).unwrap_or_default();
        let name_count = take_number(&mut names).unwrap_or(0) as usize;
        Entries { base: self.base, name_count, names: Words(names), rest }
    }

    /// The entries from `start` to `end`, both included.
    #[inline]
    pub(super) fn between(&self, start: Id, end: Id) -> Entries<'_> {
        let mut entries = self.entries();
        if start > self.base {
            entries.skip_while_id(|id| id < start);
        }
        let mut ahead = entries;
        while end < self.last && ahead.next_back().is_some_and(|entry| entry.id > end) {
            entries = ahead;
        }
        entries
    }

    /// Returns whether there was such an entry.
    pub(super) fn remove(&mut self, id: Id) -> bool {
        let mut entries = self.entries();
        entries.skip_while_id(|found| found < id);
        let start = self.offset_of(&entries);
        let is_found = entries.next().is_some_and(|entry| entry.id == id);
        if is_found {
            self.cut(start..self.offset_of(&entries), 1);
        }
        is_found
    }

    /// Removes the oldest entries for as long as `goes` says, and returns how many.
    pub(super) fn remove_while(&mut self, goes: impl FnMut(Id) -> bool) -> usize {
        let mut entries = self.entries();
        let start = self.offset_of(&entries);
        let count = entries.skip_while_id(goes);
        self.cut(start..self.offset_of(&entries), count);
        count
    }

    fn offset_of(&self, entries: &Entries<'_>) -> usize {
        self.bytes.len() - entries.rest.len()
    }

    fn cut(&mut self, span: Range<usize>, count: usize) {
        self.bytes.drain(span);
        self.len = self.len.saturating_sub(count);
        self.last = self.entries().next_back().map_or(self.base, |entry| entry.id);
        if self.bytes.len() < self.bytes.capacity() / 4 {
            self.shrink_to_fit();
        }
    }
}

/// Sequence numbers start again with each millisecond.
#[inline]
fn sequence_base(base: Id, ms_since_base: u64) -> u64 {
    if ms_since_base == 0 { base.sequence } else { 0 }
}

/// Puts `number` in place of the one byte that was left for it `at`.
#[inline]
fn fill_in_number(bytes: &mut Vec<u8>, at: usize, number: u64) {
    if let Ok(short) = i8::try_from(number) {
        bytes[at] = short.cast_unsigned();
        return;
    }
    let end = bytes.len();
    put_number(bytes, number);
    bytes[at] = bytes.remove(end);
    let longer_by = bytes.len() - end;
    bytes[at + 1..].rotate_right(longer_by);
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: Id,
    pub field_count: usize,
    /// The chunk's names, unless it has its own among `words`.
    names: Option<Words<'a>>,
    words: Words<'a>,
}

impl<'a> Entry<'a> {
    /// Each field's name and value.
    #[inline]
    pub fn fields(self) -> impl Iterator<Item = (Element<'a>, Element<'a>)> {
        let mut words = self.words;
        match self.names {
            Some(names) => Either::Left(names.zip(words)),
            None => Either::Right(std::iter::from_fn(move || words.next().zip(words.next()))),
        }
    }

    /// What [`Chunk::push`] was given: whether it has its own names, and its words.
    pub fn as_pushed(self) -> (bool, Words<'a>) {
        (self.names.is_none(), self.words)
    }
}

#[derive(Clone, Copy)]
pub struct Entries<'a> {
    base: Id,
    name_count: usize,
    names: Words<'a>,
    rest: &'a [u8],
}

impl<'a> Entries<'a> {
    /// Returns how many it skipped.
    #[inline]
    fn skip_while_id(&mut self, mut skips: impl FnMut(Id) -> bool) -> usize {
        let (mut ahead, mut count) = (*self, 0);
        while ahead.next().is_some_and(|entry| skips(entry.id)) {
            (self.rest, count) = (ahead.rest, count + 1);
        }
        count
    }

    #[inline]
    fn entry(&self, tag: u64, mut body: &'a [u8]) -> Option<Entry<'a>> {
        let (ms, sequence) = (take_number(&mut body)?, take_number(&mut body)?);
        let sequence = sequence.wrapping_add(sequence_base(self.base, ms));
        let id = Id { ms: self.base.ms.wrapping_add(ms), sequence };
        let (field_count, names) = match tag % 2 {
            0 => (self.name_count, Some(self.names)),
            _ => (take_number(&mut body)? as usize, None),
        };
        Some(Entry { id, field_count, names, words: Words(body) })
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let before = self.rest.len();
        let tag = take_number(&mut self.rest)?;
        let tag_size = before - self.rest.len();
        let body = self.rest.split_off(..(tag / 2) as usize)?;
        self.rest.split_off(..tag_size)?;
        self.entry(tag, body)
    }
}

impl DoubleEndedIterator for Entries<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        let before = self.rest.len();
        let tag = take_last_number(&mut self.rest)?;
        let tag_size = before - self.rest.len();
        let whole =
            self.rest.split_off(self.rest.len().checked_sub(tag_size + (tag / 2) as usize)?..)?;
        self.entry(tag, whole.get(tag_size..)?)
    }
}
