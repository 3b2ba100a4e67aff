//! How one element is packed: a tag byte and a payload, kept in separate columns.
//!
//! ```text
//! tag        payload
//! 0..=127    that many bytes
//! 128..=143  low byte of the length, the bytes, the low byte again; the tag has four more bits
//! 144        8-byte length, the bytes, the length again
//! 145..=152  an integer in 1 to 8 bytes
//! 153..=255  none: the integers 0 to 102
//! ```
//!
//! A payload's size can be told from either of its ends, so a run of items reads in both
//! directions. Invariant: text that is a canonical integer is always packed as one, so equal
//! elements are equal items.

use super::Element;
use super::long::Stub;
use crate::number::parse_integer;

const MEDIUM: u8 = 128;
const LONG: u8 = 144;
const INTEGER: u8 = 145;
const TINY: u8 = 153;

const MEDIUM_LIMIT: usize = (LONG - MEDIUM) as usize * 256;

/// The payload size for each tag, or `VARIABLE`.
const SIZES: [u8; 256] = {
    let mut sizes = [0; 256];
    let mut tag = 0;
    while tag < TINY {
        sizes[tag as usize] = match tag {
            0..MEDIUM => tag,
            MEDIUM..=LONG => VARIABLE,

            _ => tag - INTEGER + 1,
        };
        tag += 1;
    }
    sizes
};
const VARIABLE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Item<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        parse_integer(bytes).map_or(Self::Bytes(bytes), Self::Integer)
    }

    #[inline]
    pub fn read(tag: u8, payload: &'a [u8]) -> Self {
        match tag {
            0..MEDIUM => Self::Bytes(payload),
            MEDIUM..=LONG => {
                let edge = edge_size(tag);
                Self::Bytes(&payload[edge..payload.len() - edge])
            }

            INTEGER..TINY => Self::Integer(read_integer(payload)),
            TINY.. => Self::Integer(i64::from(tag - TINY)),
        }
    }

    /// The tag and the size of the payload.
    #[inline]
    pub fn layout(self) -> (u8, usize) {
        match self {
            Self::Bytes(bytes) => match bytes.len() {
                len if len < usize::from(MEDIUM) => (len as u8, len),
                len @ ..MEDIUM_LIMIT => (MEDIUM + (len >> 8) as u8, len + 2 * edge_size(MEDIUM)),
                len => (LONG, len + 2 * edge_size(LONG)),
            },
            Self::Integer(integer) if (0..=i64::from(u8::MAX - TINY)).contains(&integer) => {
                (TINY + integer as u8, 0)
            }
            Self::Integer(integer) => {
                let size = integer_size(integer);
                (INTEGER + size as u8 - 1, size)
            }
        }
    }

    /// Fills `payload`, which has the size that [`Self::layout`] gave.
    #[inline]
    pub fn write(self, payload: &mut [u8]) {
        match self {
            Self::Bytes(bytes) => {
                let edge = (payload.len() - bytes.len()) / 2;
                payload[edge..][..bytes.len()].copy_from_slice(bytes);
                write_integer(bytes.len() as i64, &mut payload[..edge]);
                write_integer(bytes.len() as i64, &mut payload[edge + bytes.len()..]);
            }
            Self::Integer(integer) => write_integer(integer, payload),
        }
    }

    /// Equality for searches. Names tend to differ near the end, so that is tried before `memcmp`.
    #[inline]
    pub fn matches(self, other: Item<'_>) -> bool {
        match (self, other) {
            (Self::Bytes(ours), Item::Bytes(theirs)) => {
                let ends_match = match ours.last_chunk::<4>() {
                    Some(end) => theirs.last_chunk() == Some(end),
                    None => ours.last() == theirs.last(),
                };
                ends_match && ours == theirs
            }
            _ => self == other,
        }
    }

    #[inline]
    pub fn element(self) -> Element<'a> {
        match self {
            Self::Bytes(bytes) => bytes.into(),
            Self::Integer(integer) => integer.into(),
        }
    }

    #[inline]
    pub fn is_stub(self) -> bool {
        matches!(self, Self::Bytes(bytes) if Stub::of(bytes).is_some())
    }

    pub fn integer(self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(integer) } else { None }
    }
}

/// How many tags [`size_of_block`] takes at once.
pub const BLOCK: usize = 32;

/// The size of the payloads of `tags`, if the tags alone tell it. With no branch and no table, this
/// becomes a few vector instructions, which makes skipping the rows of a full part cheap.
#[inline]
pub fn size_of_block(tags: &[u8; BLOCK]) -> Option<usize> {
    let is_variable = tags.iter().fold(false, |any, tag| any | (MEDIUM..=LONG).contains(tag));
    let sizes = tags.map(|tag| {
        let integer_size = if tag < TINY { tag.wrapping_sub(LONG) } else { 0 };
        if tag < MEDIUM { tag } else { integer_size }
    });
    (!is_variable).then(|| sizes.iter().map(|&size| u16::from(size)).sum::<u16>().into())
}

/// The size of the payload that starts at `start`.
#[inline]
pub fn size_after(tag: u8, payloads: &[u8], start: usize) -> usize {
    payload_size(tag, |edge| &payloads[start..start + edge])
}

/// The size of the payload that ends at `end`.
#[inline]
pub fn size_before(tag: u8, payloads: &[u8], end: usize) -> usize {
    payload_size(tag, |edge| &payloads[end - edge..end])
}

#[inline]
fn payload_size<'a>(tag: u8, edge: impl FnOnce(usize) -> &'a [u8]) -> usize {
    match SIZES[usize::from(tag)] {
        VARIABLE => variable_size(tag, edge(edge_size(tag))),
        size => usize::from(size),
    }
}

fn variable_size(tag: u8, edge: &[u8]) -> usize {
    let len = match edge {
        [low] => usize::from(tag - MEDIUM) << 8 | usize::from(*low),
        _ => read_integer(edge) as usize,
    };
    len + 2 * edge.len()
}

const fn edge_size(tag: u8) -> usize {
    if tag == LONG { 8 } else { 1 }
}

/// The fewest bytes that hold `integer` with its sign.
#[inline]
pub fn integer_size(integer: i64) -> usize {
    let magnitude = integer ^ (integer >> 63);
    (64 - magnitude.leading_zeros() as usize) / 8 + 1
}

/// Reads a signed little-endian integer of up to eight bytes.
#[inline]
pub fn read_integer(bytes: &[u8]) -> i64 {
    let Some((top, rest)) = bytes.split_last() else {
        return 0;
    };
    let top = i64::from(top.cast_signed());
    rest.iter().rfold(top, |sum, byte| sum << 8 | i64::from(*byte))
}

#[inline]
pub fn write_integer(mut integer: i64, bytes: &mut [u8]) {
    for byte in bytes {
        *byte = integer as u8;
        integer >>= 8;
    }
}
