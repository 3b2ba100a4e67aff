//! A [`Source`] over the inside of a string, of which only the next piece or two are in RAM.

use std::borrow::Cow;

use super::assembly::PIECE_BYTES;
use super::error::RdbError;
use super::long_strings::StringPieces;
use super::source::Source;

type Pieces<'a> = Box<dyn Iterator<Item = Result<Vec<u8>, RdbError>> + 'a>;

pub struct Window<'a> {
    at_hand: Cow<'a, [u8]>,
    consumed: usize,
    later: Option<Pieces<'a>>,
    later_bytes: usize,
}

impl<'a> Window<'a> {
    pub fn over(bytes: &'a [u8]) -> Self {
        Self { at_hand: bytes.into(), consumed: 0, later: None, later_bytes: 0 }
    }

    /// The pieces must come to `length` bytes.
    pub fn over_pieces(
        length: usize,
        pieces: impl Iterator<Item = Result<Vec<u8>, RdbError>> + 'a,
    ) -> Self {
        Self { later: Some(Box::new(pieces)), later_bytes: length, ..Self::over(&[]) }
    }

    /// Over the next string of `source`, all of which the caller must then read.
    #[inline]
    pub fn over_string(
        source: &'a mut impl Source,
        scratch: &'a mut Vec<u8>,
    ) -> Result<Self, RdbError> {
        let head = source.string_head()?;
        if head.length() <= PIECE_BYTES {
            return source.string_from(head, scratch).map(Self::over);
        }
        Ok(Self::over_pieces(head.length(), StringPieces::new(head, source)))
    }

    /// Lets `parse` take some bytes off the front of at least `most`, or of all that remain.
    #[inline]
    pub fn parse<T>(
        &mut self,
        most: usize,
        parse: impl FnOnce(&mut &[u8]) -> T,
    ) -> Result<T, RdbError> {
        self.fetch(most)?;
        let mut rest = &self.at_hand[self.consumed..];
        let parsed = parse(&mut rest);
        self.consumed = self.at_hand.len() - rest.len();
        Ok(parsed)
    }

    /// Has `count` bytes at hand, or all that remain.
    #[inline]
    fn fetch(&mut self, count: usize) -> Result<(), RdbError> {
        while self.later_bytes > 0 && self.at_hand.len() - self.consumed < count {
            self.fetch_piece()?;
        }
        Ok(())
    }

    #[cold]
    fn fetch_piece(&mut self) -> Result<(), RdbError> {
        let piece = self.later.as_mut().and_then(Iterator::next).ok_or(RdbError::Truncated)??;
        self.later_bytes = self.later_bytes.saturating_sub(piece.len());
        let unread = &self.at_hand[std::mem::take(&mut self.consumed)..];
        self.at_hand = if unread.is_empty() { piece } else { [unread, &piece].concat() }.into();
        Ok(())
    }
}

impl Source for Window<'_> {
    #[inline]
    fn remaining(&self) -> u64 {
        (self.at_hand.len() - self.consumed + self.later_bytes) as u64
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&[u8], RdbError> {
        self.fetch(len)?;
        let Some(bytes) = self.at_hand[self.consumed..].get(..len) else {
            return Err(RdbError::Truncated);
        };
        self.consumed += len;
        Ok(bytes)
    }
}
