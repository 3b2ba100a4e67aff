//! Redis's compact containers, which a dump stores as single strings: listpack, ziplist, zipmap
//! and intset. This reads them.
//!
//! Every redundant field (sizes, counts, backward links) is checked, as Redis does when it
//! sanitizes a payload. Integers are handed on as their digits.

use super::error::RdbError;

pub const END: u8 = 0xff;
/// In ziplists and zipmaps, says that a length is in the next four bytes.
const LONG_LENGTH: u8 = 0xfe;

#[derive(Clone, Copy)]
pub enum Container {
    Listpack,
    Ziplist,
    Zipmap,
    Intset,
}

pub enum Entry<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl Container {
    /// Calls `visit` with each entry of `bytes` in order. A map's fields and values alternate.
    pub fn for_each(
        self,
        bytes: &[u8],
        mut visit: impl FnMut(&[u8]) -> Result<(), RdbError>,
    ) -> Result<(), RdbError> {
        let mut digits = itoa::Buffer::new();
        let mut refusal = None;
        let visit = |entry: Entry<'_>| {
            let bytes = match entry {
                Entry::Bytes(bytes) => bytes,
                Entry::Integer(integer) => digits.format(integer).as_bytes(),
            };
            visit(bytes).map_err(|error| refusal = Some(error)).ok()
        };
        let (walked, name) = match self {
            Self::Listpack => (walk_listpack(bytes, visit), "listpack"),
            Self::Ziplist => (walk_ziplist(bytes, visit), "ziplist"),
            Self::Zipmap => (walk_zipmap(bytes, visit), "zipmap"),
            Self::Intset => (walk_intset(bytes, visit), "intset"),
        };
        walked.ok_or_else(|| refusal.unwrap_or(RdbError::Malformed(name)))
    }
}

pub fn listpack_entries(bytes: &[u8]) -> Result<Vec<Entry<'_>>, RdbError> {
    let mut entries = Vec::new();
    let walked = walk_listpack(bytes, |entry| {
        entries.push(entry);
        Some(())
    });
    walked.map(|()| entries).ok_or(RdbError::Malformed("listpack"))
}

/// `size:4 count:2 (entry, its size in 7-bit groups)… END`
fn walk_listpack<'a>(
    bytes: &'a [u8],
    mut visit: impl FnMut(Entry<'a>) -> Option<()>,
) -> Option<()> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let (size, declared_count) = (unsigned(&mut rest, 4)?, unsigned(&mut rest, 2)?);
    let mut count = 0;
    while !rest.is_empty() {
        let before = rest.len();
        let entry = listpack_entry(&mut rest)?;
        listpack_link(before - rest.len(), &mut rest)?;
        visit(entry)?;
        count += 1;
    }
    require(size == bytes.len() && count_agrees(declared_count, count))
}

/// Takes the backward link that follows an entry of this size.
#[inline]
pub fn listpack_link(entry_size: usize, rest: &mut &[u8]) -> Option<()> {
    // Read until it matches, because writers pad it for some sizes.
    let mut link = 0;
    while link < entry_size {
        link = link << 7 | (unsigned(rest, 1)? & 0x7f);
    }
    require(link == entry_size)
}

fn listpack_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    match listpack_head(rest)? {
        Head::Integer(integer) => Some(Entry::Integer(integer)),
        Head::Length(len) => rest.split_off(..len).map(Entry::Bytes),
    }
}

/// How a listpack's entry begins.
pub enum Head {
    Integer(i64),
    /// Of the bytes that follow.
    Length(usize),
}

#[inline]
pub fn listpack_head(rest: &mut &[u8]) -> Option<Head> {
    let first = unsigned(rest, 1)?;
    let len = match first {
        0x00..=0x7f => return Some(Head::Integer(first as i64)),
        0x80..=0xbf => first & 0x3f,
        0xc0..=0xdf => {
            let thirteen_bits = ((first & 0x1f) << 8 | unsigned(rest, 1)?) as i64;
            return Some(Head::Integer(thirteen_bits << 51 >> 51));
        }
        0xe0..=0xef => (first & 0x0f) << 8 | unsigned(rest, 1)?,
        0xf0 => unsigned(rest, 4)?,
        0xf1..=0xf4 => return signed(rest, [2, 3, 4, 8][first - 0xf1]).map(Head::Integer),
        _ => return None,
    };
    Some(Head::Length(len))
}

/// `size:4 last entry's offset:4 count:2 (previous entry's size, entry)… END`
fn walk_ziplist(bytes: &[u8], mut visit: impl FnMut(Entry<'_>) -> Option<()>) -> Option<()> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let (size, last_offset) = (unsigned(&mut rest, 4)?, unsigned(&mut rest, 4)?);
    let declared_count = unsigned(&mut rest, 2)?;
    let (mut count, mut previous_size) = (0, 0);
    while !rest.is_empty() {
        let before = rest.len();
        require(short_or_long_length(&mut rest)? == previous_size)?;
        visit(ziplist_entry(&mut rest)?)?;
        previous_size = before - rest.len();
        count += 1;
    }
    let ends_agree = size == bytes.len() && last_offset == size - 1 - previous_size;
    require(ends_agree && count_agrees(declared_count, count))
}

fn ziplist_entry<'a>(rest: &mut &'a [u8]) -> Option<Entry<'a>> {
    let first = unsigned(rest, 1)?;
    let len = match first {
        0x00..=0x3f => first,
        0x40..=0x7f => (first & 0x3f) << 8 | unsigned(rest, 1)?,
        0x80..=0xbf => (unsigned(rest, 4)? as u32).swap_bytes() as usize,
        0xf1..=0xfd => return Some(Entry::Integer(first as i64 - 0xf1)),
        _ => {
            let width = match first {
                0xfe => 1,
                0xc0 => 2,
                0xf0 => 3,
                0xd0 => 4,
                0xe0 => 8,
                _ => return None,
            };
            return signed(rest, width).map(Entry::Integer);
        }
    };
    rest.split_off(..len).map(Entry::Bytes)
}

/// `count:1 (length, field, length, padding:1, value, padding…)… END`
fn walk_zipmap(bytes: &[u8], mut visit: impl FnMut(Entry<'_>) -> Option<()>) -> Option<()> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let declared_count = unsigned(&mut rest, 1)?;
    let mut count = 0;
    while !rest.is_empty() {
        let field_len = short_or_long_length(&mut rest)?;
        visit(Entry::Bytes(rest.split_off(..field_len)?))?;
        let (value_len, padding) = (short_or_long_length(&mut rest)?, unsigned(&mut rest, 1)?);
        visit(Entry::Bytes(rest.split_off(..value_len)?))?;
        rest.split_off(..padding)?;
        count += 1;
    }
    require(declared_count == count || declared_count == usize::from(LONG_LENGTH))
}

/// `width:4 count:4 integer…`, ascending.
fn walk_intset(mut bytes: &[u8], mut visit: impl FnMut(Entry<'_>) -> Option<()>) -> Option<()> {
    let (width, count) = (unsigned(&mut bytes, 4)?, unsigned(&mut bytes, 4)?);
    require(matches!(width, 2 | 4 | 8) && count.checked_mul(width)? == bytes.len())?;
    let mut previous = None;
    while let Some(integer) = signed(&mut bytes, width) {
        require(previous.replace(integer) < Some(integer))?;
        visit(Entry::Integer(integer))?;
    }
    Some(())
}

/// A 16-bit count sticks at its maximum, which then means "unknown".
pub fn count_agrees(declared: usize, actual: usize) -> bool {
    declared == actual || declared == usize::from(u16::MAX)
}

fn short_or_long_length(rest: &mut &[u8]) -> Option<usize> {
    match *rest.split_off_first()? {
        END => None,
        LONG_LENGTH => unsigned(rest, 4),
        short => Some(short.into()),
    }
}

#[inline]
fn little_endian(rest: &mut &[u8], width: usize) -> Option<u64> {
    Some(rest.split_off(..width)?.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte)))
}

#[inline]
fn unsigned(rest: &mut &[u8], width: usize) -> Option<usize> {
    little_endian(rest, width)?.try_into().ok()
}

fn signed(rest: &mut &[u8], width: usize) -> Option<i64> {
    let unused_bits = 64 - 8 * width;
    Some((little_endian(rest, width)? << unused_bits).cast_signed() >> unused_bits)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
