//! Reads numbers from a text that may be in parts, and steps over its bytes.

use std::ops::Range;

use crate::swapfile::ReadError;
use crate::values::{PartError, PartResult, Parts, Text};

#[derive(Clone)]
pub struct Cursor<'a> {
    text: Text<'a>,
    unread: Range<usize>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: Text<'a>, range: Range<usize>) -> Self {
        Self { text, unread: range }
    }

    pub fn position(&self) -> usize {
        self.unread.start
    }

    pub fn is_at_end(&self) -> bool {
        self.unread.is_empty()
    }

    /// Moves past `count` bytes, and returns where they are.
    pub fn skip(&mut self, count: usize) -> PartResult<Range<usize>> {
        if count > self.unread.len() {
            return Err(malformed());
        }
        self.unread.start += count;
        Ok(self.unread.start - count..self.unread.start)
    }

    /// The same, with a cursor for them.
    pub fn split(&mut self, count: usize) -> PartResult<Self> {
        Ok(Self::new(self.text, self.skip(count)?))
    }

    pub fn array<const N: usize>(&mut self, parts: &mut Parts<'_>) -> PartResult<[u8; N]> {
        let mut bytes = [0; N];
        self.text.read(parts, self.skip(N)?.start, &mut bytes).map(|()| bytes)
    }

    /// In LEB128.
    pub fn number(&mut self, parts: &mut Parts<'_>) -> PartResult<u64> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let [byte] = self.array(parts)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed())
    }

    pub fn size(&mut self, parts: &mut Parts<'_>) -> PartResult<usize> {
        self.number(parts)?.try_into().map_err(|_| malformed())
    }
}

pub fn malformed() -> PartError {
    ReadError::Undecodable.into()
}
