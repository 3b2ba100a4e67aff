//! A command and its arguments, as ranges of the buffer they arrived in.

use std::io::{self, Read};

/// A place in a buffer of up to a terabyte. The protocol frames each word with at least six bytes,
/// so words that lie end to end, with one of these each, take less RAM than their request's size.
pub(super) type Offset = [u8; OFFSET_BYTES];
pub(super) const OFFSET_BYTES: usize = 5;

#[inline]
pub(super) fn offset(place: usize) -> Offset {
    let [a, b, c, d, e, ..] = (place as u64).to_le_bytes();
    [a, b, c, d, e]
}

#[inline]
pub(super) fn place_of([low @ .., high]: Offset) -> usize {
    (u64::from(u32::from_le_bytes(low)) | u64::from(high) << 32) as usize
}

/// How a list of offsets marks words out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    /// Each word ends where the next begins, so there is one more offset than there are words.
    EndToEnd = 0,
    /// Each word has a start and an end, since the protocol's framing still lies between them.
    Framed = 1,
}

impl Layout {
    /// The index of the offset at which the word of this index starts.
    #[inline]
    pub fn start_of(self, word: usize) -> usize {
        word << self as usize
    }

    /// How many offsets mark out this many words.
    #[inline]
    pub fn offsets_for(self, words: usize) -> usize {
        self.start_of(words) + 1 - self as usize
    }

    #[inline]
    pub fn words_in(self, offsets: usize) -> usize {
        (offsets + self as usize - 1) >> self as usize
    }
}

/// The words of one command. The first is its name.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) offsets: &'a [Offset],
    pub(super) layout: Layout,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.layout.words_in(self.offsets.len())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// False if its words and their offsets are sure to take at most this many bytes.
    #[inline]
    pub fn may_exceed(self, bytes: usize) -> bool {
        self.bytes.len() + size_of_val(self.offsets) > bytes
    }

    #[inline]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        (index < self.len()).then(|| self.word(index))
    }

    #[inline]
    pub fn name(self) -> &'a [u8] {
        self.get(0).unwrap_or_default()
    }

    /// The request without its first `count` words.
    #[inline]
    pub fn skip(self, count: usize) -> Self {
        Self { offsets: &self.offsets[self.layout.start_of(count.min(self.len()))..], ..self }
    }

    /// Only its first `count` words.
    #[inline]
    pub fn take(self, count: usize) -> Self {
        self.first(count).unwrap_or(self)
    }

    /// Only its first `count` words, if it has that many.
    #[inline]
    pub fn first(self, count: usize) -> Option<Self> {
        (count <= self.len())
            .then(|| Self { offsets: &self.offsets[..self.layout.offsets_for(count)], ..self })
    }

    /// Cuts it into requests that have these numbers of words.
    pub fn split(
        self,
        counts: impl Iterator<Item = usize> + Clone,
    ) -> impl Iterator<Item = Self> + Clone {
        counts.scan(self, |rest, count| Some(std::mem::replace(rest, rest.skip(count)).take(count)))
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone {
        (0..self.len()).map(move |index| self.word(index))
    }

    /// Whether the word at `index` is one of the `count` that follow the word `option`.
    pub fn is_value_of(self, option: &str, count: usize, index: usize) -> bool {
        let mut before = self.take(index).iter().rev().take(count);
        before.any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
    }

    pub fn to_owned(self) -> OwnedRequest {
        self.iter().collect()
    }

    /// The word at `index`, which must exist.
    #[inline]
    pub fn word(self, index: usize) -> &'a [u8] {
        let start = self.layout.start_of(index);
        let end = place_of(self.offsets[start + 1]);
        &self.bytes[place_of(self.offsets[start])..end]
    }

    /// The two words at `index`, of words that go in twos.
    #[inline]
    pub fn pair(self, index: usize) -> (&'a [u8], &'a [u8]) {
        (self.word(2 * index), self.word(2 * index + 1))
    }
}

/// A request that outlives the buffer it came in, or one that the server made up.
#[derive(Clone, Debug, Default)]
pub struct OwnedRequest {
    bytes: Vec<u8>,
    /// [`Layout::EndToEnd`], or none at all.
    offsets: Vec<Offset>,
}

impl OwnedRequest {
    /// The RAM that it takes to hold this many words, of this many bytes together.
    pub fn bytes_for(words: usize, bytes: usize) -> usize {
        bytes + words * OFFSET_BYTES
    }

    #[inline]
    pub fn push(&mut self, word: &[u8]) {
        self.bytes.extend_from_slice(word);
        self.end_word();
    }

    /// Reads a word of this `length` straight into place.
    pub fn push_from(&mut self, input: &mut impl Read, length: usize) -> io::Result<()> {
        let start = self.bytes.len();
        self.bytes.resize(start + length, 0);
        self.end_word();
        input.read_exact(&mut self.bytes[start..])
    }

    /// Keeps its memory for the next request, unless that is more than `keep` bytes.
    pub fn clear(&mut self, keep: usize) {
        if self.used_bytes() > keep {
            *self = Self::default();
        }
        self.bytes.clear();
        self.offsets.clear();
    }

    #[inline]
    pub fn borrow(&self) -> Request<'_> {
        let offsets =
            if self.offsets.is_empty() { &[[0; OFFSET_BYTES]] } else { &self.offsets[..] };
        Request { bytes: &self.bytes, offsets, layout: Layout::EndToEnd }
    }

    pub fn heap_bytes(&self) -> usize {
        Self::bytes_for(self.offsets.capacity(), self.bytes.capacity())
    }

    pub fn used_bytes(&self) -> usize {
        Self::bytes_for(self.offsets.len(), self.bytes.len())
    }

    /// Makes a word of the bytes that have been added since the last.
    #[inline]
    fn end_word(&mut self) {
        if self.offsets.is_empty() {
            self.offsets.push(Offset::default());
        }
        self.offsets.push(offset(self.bytes.len()));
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
