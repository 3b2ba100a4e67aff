//! What a collection hands out for each of its elements.

use std::fmt;
use std::ops::Deref;

/// The bytes of one element: borrowed from its collection, or printed from a packed integer.
#[derive(Clone, Copy)]
pub struct Element<'a>(Source<'a>);

#[derive(Clone, Copy)]
enum Source<'a> {
    Borrowed(&'a [u8]),
    Printed { digits: [u8; 20], len: u8 },
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Source::Borrowed(bytes))
    }
}

impl From<i64> for Element<'_> {
    #[inline]
    fn from(integer: i64) -> Self {
        let mut buffer = itoa::Buffer::new();
        let text = buffer.format(integer).as_bytes();
        let mut digits = [0; 20];
        digits[..text.len()].copy_from_slice(text);
        let len = text.len() as u8;
        Self(Source::Printed { digits, len })
    }
}

impl Deref for Element<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Source::Borrowed(bytes) => bytes,
            Source::Printed { digits, len } => &digits[..usize::from(*len)],
        }
    }
}

impl AsRef<[u8]> for Element<'_> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Element<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Element<'_> {}

impl std::hash::Hash for Element<'_> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Element<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{}\"", self.escape_ascii())
    }
}
