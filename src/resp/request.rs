//! A command and its arguments, as ranges of the buffer they arrived in.

use std::io::{self, Read};
use std::ops::Range;

pub(super) type Span = Range<usize>;

/// The words of one command. The first is its name.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) spans: &'a [Span],
}

impl<'a> Request<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.spans.is_empty()
    }

    /// False if its words together are sure to have at most this many bytes.
    #[inline]
    pub fn may_exceed(self, bytes: usize) -> bool {
        self.bytes.len() > bytes
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        self.bytes.get(self.spans.get(index)?.clone())
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        self.get(0).unwrap_or_default()
    }

    /// The request without its first `count` words.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(count..).unwrap_or_default() }
    }

    /// Only its first `count` words.
    #[inline]
    pub fn take(self, count: usize) -> Self {
        Self { bytes: self.bytes, spans: self.spans.get(..count).unwrap_or(self.spans) }
    }

    /// Only its first `count` words, if it has that many.
    pub fn first(self, count: usize) -> Option<Self> {
        Some(Self { bytes: self.bytes, spans: self.spans.get(..count)? })
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(move |span| &self.bytes[span.clone()])
    }

    /// Whether the word at `index` is one of the `count` that follow the word `option`.
    pub fn is_value_of(self, option: &str, count: usize, index: usize) -> bool {
        let mut before = self.take(index).iter().rev().take(count);
        before.any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
    }

    pub fn to_owned(self) -> OwnedRequest {
        self.iter().collect()
    }
}

/// A request that outlives the buffer it came in, or one that the server made up.
#[derive(Clone, Debug, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl OwnedRequest {
    pub fn push(&mut self, word: &[u8]) {
        self.spans.push(self.bytes.len()..self.bytes.len() + word.len());
        self.bytes.extend_from_slice(word);
    }

    /// Allocates room for a word of this `length`, without touching it.
    pub fn reserve(&mut self, length: usize) {
        // The spare room is for the options that may follow a huge value.
        self.bytes.reserve(length + length.min(64));
    }

    /// Reads a word of this `length` straight into place, so that a huge one is never copied.
    pub fn push_from(&mut self, input: &mut impl Read, length: usize) -> io::Result<()> {
        let start = self.bytes.len();
        self.bytes.resize(start + length, 0);
        self.spans.push(start..start + length);
        input.read_exact(&mut self.bytes[start..])
    }

    /// Keeps its memory for the next request, unless that is more than `keep` bytes.
    pub fn clear(&mut self, keep: usize) {
        if self.used_bytes() > keep {
            *self = Self::default();
        }
        self.bytes.clear();
        self.spans.clear();
    }

    pub fn borrow(&self) -> Request<'_> {
        Request { bytes: &self.bytes, spans: &self.spans }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    pub fn used_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.spans[..])
    }
}

impl<Word: AsRef<[u8]>> FromIterator<Word> for OwnedRequest {
    fn from_iter<Words: IntoIterator<Item = Word>>(words: Words) -> Self {
        let mut request = Self::default();
        for word in words {
            request.push(word.as_ref());
        }
        request
    }
}
