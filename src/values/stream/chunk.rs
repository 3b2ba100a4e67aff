//! Consecutive entries of a stream in one buffer, which reads in both directions.
//!
//! ```text
//! chunk  base ID | size of the names | their count | names | entry…
//! entry  tag | ms | sequence | values | tag, reversed
//!    or  tag | ms | sequence | count of fields | name, value… | tag, reversed
//! ```
//!
//! Most entries have the same field names as the chunk's first, and leave them out. The tag is
//! twice the size of what it encloses, plus one in the second form. IDs are relative to the chunk's
//! base rather than to each other, so an entry can be cut out without touching the rest.

use either::Either;

use super::Id;
use super::words::{Words, put_word};
use crate::number::parse_integer;
use crate::values::Element;
use crate::values::long::{STUB_BYTES, Stub};
use crate::values::varint::{put_number, put_reversed_number, take_last_number, take_number};

const BASE_SIZE: usize = size_of::<u128>();

/// Starts a chunk in `bytes`, which are empty. No entry's ID may be below `base`.
pub fn begin(bytes: &mut Vec<u8>, base: Id, names: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
    bytes.extend_from_slice(&u128::from(base).to_le_bytes());
    bytes.push(0);
    put_number(bytes, names.len() as u64);
    names.for_each(|name| put_word(bytes, name.as_ref()));
    let size = bytes.len() - BASE_SIZE - 1;
    fill_in_number(bytes, BASE_SIZE, size as u64);
}

/// Appends an entry whose ID is above all others. `words` are a value for each of the chunk's
/// names, or else names and values in turn if it `has_own_names`.
#[inline]
pub fn push(
    bytes: &mut Vec<u8>,
    id: Id,
    has_own_names: bool,
    words: impl ExactSizeIterator<Item: AsRef<[u8]>>,
) {
    let (start, base) = (bytes.len(), base_of(bytes));
    let ms = id.ms.wrapping_sub(base.ms);
    bytes.push(0);
    put_number(bytes, ms);
    put_number(bytes, id.sequence.wrapping_sub(sequence_base(base, ms)));
    if has_own_names {
        put_number(bytes, words.len() as u64 / 2);
    }
    words.for_each(|word| put_word(bytes, word.as_ref()));
    let tag = (bytes.len() - start - 1) as u64 * 2 + u64::from(has_own_names);
    fill_in_number(bytes, start, tag);
    put_reversed_number(bytes, tag);
}

/// Removes `count` entries, from the one at `index` on.
pub(super) fn cut(bytes: &mut Vec<u8>, index: usize, count: usize) {
    let mut entries = Entries::of(bytes);
    entries.skip_front(index);
    let start = bytes.len() - entries.rest.len();
    entries.skip_front(count);
    bytes.drain(start..bytes.len() - entries.rest.len());
    if bytes.len() < bytes.capacity() / 4 {
        bytes.shrink_to_fit();
    }
}

#[inline]
fn base_of(bytes: &[u8]) -> Id {
    bytes.first_chunk().map_or(Id::ZERO, |base| u128::from_le_bytes(*base).into())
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

    /// If its fields are a long text: their true number, and the stub as the chunk holds it.
    #[inline]
    pub fn as_long(self) -> Option<(usize, Element<'a>)> {
        if self.field_count != 1 || self.words.0.len() < STUB_BYTES {
            return None;
        }
        let (count, stub) = self.fields().next().filter(|(_, value)| Stub::of(value).is_some())?;
        Some((parse_integer(&count)?.try_into().ok()?, stub))
    }

    /// What [`push`] was given: whether it has its own names, and its words.
    pub fn as_pushed(self) -> (bool, Words<'a>) {
        (self.names.is_none(), self.words)
    }
}

#[derive(Clone, Copy)]
pub struct Entries<'a> {
    pub base: Id,
    /// The names that entries may leave out, and their count.
    pub names: Words<'a>,
    pub name_count: usize,
    rest: &'a [u8],
}

impl<'a> Entries<'a> {
    /// Bytes that are no chunk give wrong entries, but no panic.
    #[inline]
    pub fn of(chunk: &'a [u8]) -> Self {
        let mut rest = chunk.get(BASE_SIZE..).unwrap_or_default();
        let size = take_number(&mut rest).unwrap_or(0);
        let mut names = rest.split_off(..size as usize).unwrap_or_default();
        let name_count = take_number(&mut names).unwrap_or(0) as usize;
        Self { base: base_of(chunk), name_count, names: Words(names), rest }
    }

    /// Passes over entries without decoding them.
    #[inline]
    pub(super) fn skip_front(&mut self, count: usize) {
        for _ in 0..count {
            self.take_front();
        }
    }

    /// The next entry's tag, and what that encloses.
    #[inline]
    fn take_front(&mut self) -> Option<(u64, &'a [u8])> {
        let before = self.rest.len();
        let tag = take_number(&mut self.rest)?;
        let tag_size = before - self.rest.len();
        let body = self.rest.split_off(..(tag / 2) as usize)?;
        self.rest.split_off(..tag_size)?;
        Some((tag, body))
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
        let (tag, body) = self.take_front()?;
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
