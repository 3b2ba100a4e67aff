//! Reading RDB's lengths and strings, from memory or from a file.
//!
//! Invariant: a declared length is compared with the bytes that remain before it sizes anything.

use super::error::RdbError;
use super::format::length;
use crate::lzf;

/// How a string is stored, as its first bytes say.
#[derive(Clone, Copy)]
pub enum StringHead {
    Plain(usize),
    Integer(i64),
    Lzf { stored: usize, length: usize },
}

impl StringHead {
    /// Of the string once it has been expanded, or 0 for an integer.
    #[inline]
    pub fn length(self) -> usize {
        match self {
            Self::Plain(length) | Self::Lzf { length, .. } => length,
            Self::Integer(_) => 0,
        }
    }
}

pub trait Source {
    fn remaining(&self) -> u64;

    /// The next `len` bytes, or [`RdbError::Truncated`].
    fn bytes(&mut self, len: usize) -> Result<&[u8], RdbError>;

    fn owned_bytes(&mut self, len: usize) -> Result<Vec<u8>, RdbError> {
        self.bytes(len).map(<[u8]>::to_vec)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], RdbError> {
        self.bytes(N)?.first_chunk().copied().ok_or_else(truncated)
    }

    #[inline]
    fn byte(&mut self) -> Result<u8, RdbError> {
        self.array().map(|[byte]| byte)
    }

    /// A number in the length encoding that does not measure what follows.
    #[inline]
    fn number(&mut self) -> Result<u64, RdbError> {
        let first = self.byte()?;
        number_from(first, self)
    }

    /// A count of things that follow, each of at least one byte.
    #[inline]
    fn count(&mut self) -> Result<usize, RdbError> {
        let declared = self.number()?;
        within(declared, self.remaining())
    }

    #[inline]
    fn string_head(&mut self) -> Result<StringHead, RdbError> {
        Ok(match self.byte()? {
            first @ ..length::INT_8 => {
                StringHead::Plain(within(number_from(first, self)?, self.remaining())?)
            }
            length::INT_8 => StringHead::Integer(i8::from_le_bytes(self.array()?).into()),
            length::INT_16 => StringHead::Integer(i16::from_le_bytes(self.array()?).into()),
            length::INT_32 => StringHead::Integer(i32::from_le_bytes(self.array()?).into()),
            length::LZF => match (self.count()?, self.number()?) {
                (stored, length) if length <= lzf::max_expanded_len(stored) as u64 => {
                    StringHead::Lzf { stored, length: length as usize }
                }
                _ => return Err(RdbError::Malformed("LZF length")),
            },
            _ => return Err(RdbError::Malformed("string encoding")),
        })
    }

    /// The string that `head` begins. It is borrowed from the source if it is stored plainly, and
    /// otherwise built in `scratch`.
    #[inline]
    fn string_from<'a>(
        &'a mut self,
        head: StringHead,
        scratch: &'a mut Vec<u8>,
    ) -> Result<&'a [u8], RdbError> {
        match head {
            StringHead::Plain(length) => return self.bytes(length),
            StringHead::Integer(integer) => {
                itoa::Buffer::new().format(integer).as_bytes().clone_into(scratch)
            }
            StringHead::Lzf { stored, length } => drop(self.lzf_string(stored, length, scratch)?),
        }
        Ok(scratch)
    }

    /// A string with no spare capacity.
    fn owned_string(&mut self) -> Result<Vec<u8>, RdbError> {
        let head = self.string_head()?;
        self.owned_string_from(head)
    }

    /// The same after its head.
    fn owned_string_from(&mut self, head: StringHead) -> Result<Vec<u8>, RdbError> {
        match head {
            StringHead::Plain(length) => self.owned_bytes(length),
            StringHead::Integer(integer) => Ok(itoa::Buffer::new().format(integer).into()),
            StringHead::Lzf { stored, length } => {
                let mut string = Vec::new();
                self.lzf_string(stored, length, &mut string)?;
                Ok(string)
            }
        }
    }

    /// An LZF string after its head: checked by expanding it into `expanded`, and returned.
    fn lzf_string(
        &mut self,
        stored: usize,
        length: usize,
        expanded: &mut Vec<u8>,
    ) -> Result<&[u8], RdbError> {
        let compressed = self.bytes(stored)?;
        expanded.reserve_exact(length.saturating_sub(expanded.len()));
        expanded.resize(length, 0);
        lzf::expand(compressed, expanded).ok_or(RdbError::Malformed("LZF string"))?;
        Ok(compressed)
    }
}

impl Source for &[u8] {
    #[inline]
    fn remaining(&self) -> u64 {
        self.len() as u64
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&[u8], RdbError> {
        self.split_off(..len).ok_or_else(truncated)
    }
}

/// Takes a string that is stored as it is from the front of `bytes`.
#[inline]
pub fn plain_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = bytes.count().ok()?;
    bytes.split_off(..len)
}

#[cold]
fn truncated() -> RdbError {
    RdbError::Truncated
}

#[inline]
fn number_from(first: u8, source: &mut (impl Source + ?Sized)) -> Result<u64, RdbError> {
    Ok(match first {
        ..length::BITS_14 => first.into(),
        length::BITS_14..length::BITS_32 => {
            u16::from_be_bytes([first - length::BITS_14, source.byte()?]).into()
        }
        length::BITS_32 => u32::from_be_bytes(source.array()?).into(),
        length::BITS_64 => u64::from_be_bytes(source.array()?),
        _ => return Err(RdbError::Malformed("length")),
    })
}

#[inline]
fn within(declared: u64, remaining: u64) -> Result<usize, RdbError> {
    match usize::try_from(declared) {
        Ok(len) if declared <= remaining => Ok(len),
        _ => Err(RdbError::LengthPastEnd { declared, remaining }),
    }
}
