//! Redis's compact containers, which a dump stores as single strings: listpack, ziplist, zipmap
//! and intset. This reads them an entry at a time, so one may be bigger than RAM.
//!
//! Every redundant field (sizes, counts, backward links) is checked, as Redis does when it
//! sanitizes a payload.

use super::error::RdbError;
use super::source::{Source, StringHead};
use super::window::Window;

pub const END: u8 = 0xff;
/// In ziplists and zipmaps, says that a length is in the next four bytes.
const LONG_LENGTH: u8 = 0xfe;
/// No header is longer, nor what lies between the bytes of two entries, apart from padding.
const LONGEST_EDGE: usize = 16;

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
    /// Reads the next string of `source` as this container, and calls `visit` with the head of each
    /// entry in order. `visit` must read the bytes that follow it. A map's fields and values alternate.
    pub fn read(
        self,
        source: &mut impl Source,
        scratch: &mut Vec<u8>,
        visit: impl FnMut(StringHead, &mut Window<'_>) -> Result<(), RdbError>,
    ) -> Result<(), RdbError> {
        let walk = Walk { container: self, input: Window::over_string(source, scratch)?, visit };
        match self {
            Self::Listpack => walk.listpack(),
            Self::Ziplist => walk.ziplist(),
            Self::Zipmap => walk.zipmap(),
            Self::Intset => walk.intset(),
        }
    }

    #[cold]
    fn malformed(self) -> RdbError {
        RdbError::Malformed(match self {
            Self::Listpack => "listpack",
            Self::Ziplist => "ziplist",
            Self::Zipmap => "zipmap",
            Self::Intset => "intset",
        })
    }
}

pub fn listpack_entries(bytes: &[u8]) -> Result<Vec<Entry<'_>>, RdbError> {
    let mut entries = Vec::new();
    let visit = |head: StringHead, input: &mut Window<'_>| {
        let start = bytes.len() - input.remaining() as usize;
        entries.push(match head {
            StringHead::Integer(integer) => Entry::Integer(integer),
            _ => Entry::Bytes(&bytes[start..start + head.length()]),
        });
        input.bytes(head.length()).map(drop)
    };
    Walk { container: Container::Listpack, input: Window::over(bytes), visit }.listpack()?;
    Ok(entries)
}

/// One pass through a container.
struct Walk<'a, Visit> {
    container: Container,
    input: Window<'a>,
    visit: Visit,
}

impl<Visit: FnMut(StringHead, &mut Window<'_>) -> Result<(), RdbError>> Walk<'_, Visit> {
    /// `size:4 count:2 (entry, its size in 7-bit groups)… END`
    fn listpack(mut self) -> Result<(), RdbError> {
        self.size()?;
        let declared_count = self.unsigned(2)?;
        let mut count = 0;
        while self.has_entries() {
            let before = self.remaining();
            self.entry(listpack_head)?;
            let size = before - self.remaining();
            self.take(|rest| listpack_link(size, rest))?;
            count += 1;
        }
        self.end(count_agrees(declared_count, count))
    }

    /// `size:4 last entry's offset:4 count:2 (previous entry's size, entry)… END`
    fn ziplist(mut self) -> Result<(), RdbError> {
        let (size, last_offset) = (self.size()?, self.unsigned(4)?);
        let declared_count = self.unsigned(2)?;
        let (mut count, mut previous_size) = (0, 0);
        while self.has_entries() {
            let before = self.remaining();
            self.entry(|rest| {
                require(short_or_long_length(rest)? == previous_size)?;
                ziplist_head(rest)
            })?;
            previous_size = before - self.remaining();
            count += 1;
        }
        self.end(last_offset == size - 1 - previous_size && count_agrees(declared_count, count))
    }

    /// `count:1 (length, field, length, padding:1, value, padding…)… END`
    fn zipmap(mut self) -> Result<(), RdbError> {
        let declared_count = self.unsigned(1)?;
        let mut count = 0;
        while self.has_entries() {
            self.entry(|rest| short_or_long_length(rest).map(StringHead::Plain))?;
            let (length, padding) = (self.take(short_or_long_length)?, self.unsigned(1)?);
            self.entry(|_| Some(StringHead::Plain(length)))?;
            (0..padding).try_for_each(|_| self.unsigned(1).map(drop))?;
            count += 1;
        }
        self.end(declared_count == count || declared_count == usize::from(LONG_LENGTH))
    }

    /// `width:4 count:4 integer…`, ascending.
    fn intset(mut self) -> Result<(), RdbError> {
        let (width, count) = (self.unsigned(4)?, self.unsigned(4)?);
        self.require(
            matches!(width, 2 | 4 | 8) && count.checked_mul(width) == Some(self.remaining()),
        )?;
        let mut previous = None;
        (0..count).try_for_each(|_| {
            self.entry(|rest| {
                let integer = signed(rest, width)?;
                (previous.replace(integer) < Some(integer)).then_some(StringHead::Integer(integer))
            })
        })
    }

    #[inline]
    fn entry(
        &mut self,
        parse_head: impl FnOnce(&mut &[u8]) -> Option<StringHead>,
    ) -> Result<(), RdbError> {
        let head = self.take(parse_head)?;
        self.require(head.length() <= self.remaining())?;
        (self.visit)(head, &mut self.input)
    }

    /// Reads the container's own size.
    fn size(&mut self) -> Result<usize, RdbError> {
        let size = self.remaining();
        let declared = self.unsigned(4)?;
        self.require(declared == size).map(|()| size)
    }

    fn end(mut self, is_sound: bool) -> Result<(), RdbError> {
        let last = self.unsigned(1)?;
        self.require(is_sound && last == usize::from(END))
    }

    #[inline]
    fn has_entries(&self) -> bool {
        self.remaining() > size_of_val(&END)
    }

    #[inline]
    fn remaining(&self) -> usize {
        self.input.remaining() as usize
    }

    #[inline]
    fn unsigned(&mut self, width: usize) -> Result<usize, RdbError> {
        self.take(|rest| unsigned(rest, width))
    }

    #[inline]
    fn take<T>(&mut self, parse: impl FnOnce(&mut &[u8]) -> Option<T>) -> Result<T, RdbError> {
        self.input.parse(LONGEST_EDGE, parse)?.ok_or_else(|| self.container.malformed())
    }

    #[inline]
    fn require(&self, condition: bool) -> Result<(), RdbError> {
        require(condition).ok_or_else(|| self.container.malformed())
    }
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

#[inline]
pub fn listpack_head(rest: &mut &[u8]) -> Option<StringHead> {
    let first = unsigned(rest, 1)?;
    let len = match first {
        0x00..=0x7f => return Some(StringHead::Integer(first as i64)),
        0x80..=0xbf => first & 0x3f,
        0xc0..=0xdf => {
            let thirteen_bits = ((first & 0x1f) << 8 | unsigned(rest, 1)?) as i64;
            return Some(StringHead::Integer(thirteen_bits << 51 >> 51));
        }
        0xe0..=0xef => (first & 0x0f) << 8 | unsigned(rest, 1)?,
        0xf0 => unsigned(rest, 4)?,
        0xf1..=0xf4 => return signed(rest, [2, 3, 4, 8][first - 0xf1]).map(StringHead::Integer),
        _ => return None,
    };
    Some(StringHead::Plain(len))
}

fn ziplist_head(rest: &mut &[u8]) -> Option<StringHead> {
    let first = unsigned(rest, 1)?;
    let len = match first {
        0x00..=0x3f => first,
        0x40..=0x7f => (first & 0x3f) << 8 | unsigned(rest, 1)?,
        0x80..=0xbf => (unsigned(rest, 4)? as u32).swap_bytes() as usize,
        0xf1..=0xfd => return Some(StringHead::Integer(first as i64 - 0xf1)),
        _ => {
            let width = match first {
                0xfe => 1,
                0xc0 => 2,
                0xf0 => 3,
                0xd0 => 4,
                0xe0 => 8,
                _ => return None,
            };
            return signed(rest, width).map(StringHead::Integer);
        }
    };
    Some(StringHead::Plain(len))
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
