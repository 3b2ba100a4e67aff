//! The ID of a stream entry: a time in milliseconds and a sequence number.

use std::fmt;

use crate::values::field::Field;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub sequence: u64,
}

impl Id {
    /// No entry has this ID.
    pub const ZERO: Self = Self { ms: 0, sequence: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, sequence: u64::MAX };

    pub fn next(self) -> Option<Self> {
        u128::from(self).checked_add(1).map(Self::from)
    }

    pub fn previous(self) -> Option<Self> {
        u128::from(self).checked_sub(1).map(Self::from)
    }

    #[inline]
    pub fn text(self) -> IdText {
        let (mut text, mut digits) = (IdText { bytes: [b'-'; _], len: 0 }, itoa::Buffer::new());
        for (gap, part) in [(0, self.ms), (1, self.sequence)] {
            let part = digits.format(part).as_bytes();
            text.bytes[text.len + gap..][..part.len()].copy_from_slice(part);
            text.len += gap + part.len();
        }
        text
    }
}

impl From<Id> for u128 {
    fn from(id: Id) -> Self {
        Self::from(id.ms) << 64 | Self::from(id.sequence)
    }
}

impl From<u128> for Id {
    fn from(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, sequence: number as u64 }
    }
}

impl Field for Id {
    fn put(&self, out: &mut Vec<u8>) {
        (self.ms, self.sequence).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(|(ms, sequence)| Self { ms, sequence })
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.ms, self.sequence)
    }
}

/// An ID printed as `ms-sequence`, without an allocation.
pub struct IdText {
    bytes: [u8; 41],
    len: usize,
}

impl AsRef<[u8]> for IdText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}
