//! Reads a long string in pieces, even one that the dump has compressed as a whole.

use super::assembly::{PIECE_BYTES, Piece, PieceSink};
use super::error::RdbError;
use super::source::{Source, StringHead};
use crate::lzf::Expander;

/// Returns the string that `head` begins, unless it is long and has gone to `pieces`.
pub fn read_string(
    head: StringHead,
    source: &mut impl Source,
    pieces: PieceSink<'_>,
) -> Result<Option<Vec<u8>>, RdbError> {
    if head.length() <= PIECE_BYTES {
        return source.owned_string_from(head).map(Some);
    }
    read_in_pieces(head, source, |text| pieces(Piece::Text(text))).map(|()| None)
}

/// For a string that means nothing to us if it is long. A long one is passed over, and is empty.
pub fn short_string(source: &mut impl Source) -> Result<Vec<u8>, RdbError> {
    read_string(source.string_head()?, source, &mut |_| Ok(())).map(Option::unwrap_or_default)
}

/// Passes over a string. Returns whether it has any bytes.
pub fn skip_string(source: &mut impl Source) -> Result<bool, RdbError> {
    let head = source.string_head()?;
    read_in_pieces(head, source, |_| Ok(()))?;
    Ok(head.length() > 0 || matches!(head, StringHead::Integer(_)))
}

/// Shows `take` the pieces of the string that `head` begins.
pub fn read_in_pieces(
    head: StringHead,
    source: &mut impl Source,
    mut take: impl FnMut(Vec<u8>) -> Result<(), RdbError>,
) -> Result<(), RdbError> {
    StringPieces::new(head, source).try_for_each(|piece| take(piece?))
}

/// The bytes that follow a string's head, expanded. An integer has none.
pub struct StringPieces<'a, S> {
    source: &'a mut S,
    /// Counted as they are stored.
    unread_bytes: usize,
    expander: Option<Expander>,
}

impl<'a, S: Source> StringPieces<'a, S> {
    pub fn new(head: StringHead, source: &'a mut S) -> Self {
        let (unread_bytes, expander) = match head {
            StringHead::Plain(length) => (length, None),
            StringHead::Lzf { stored, length } => (stored, Some(Expander::new(length))),
            StringHead::Integer(_) => (0, None),
        };
        Self { source, unread_bytes, expander }
    }

    fn count_next(&mut self, most: usize) -> usize {
        let count = most.min(self.unread_bytes);
        self.unread_bytes -= count;
        count
    }

    fn expand_next(&mut self, mut expander: Expander) -> Result<Vec<u8>, RdbError> {
        const MALFORMED: RdbError = RdbError::Malformed("LZF string");
        /// Expands to at most about a piece.
        const STEP: usize = PIECE_BYTES / 64;
        loop {
            if let Some(piece) = expander.take(PIECE_BYTES) {
                self.expander = Some(expander);
                return Ok(piece);
            }
            match self.count_next(STEP) {
                0 => return expander.finish().ok_or(MALFORMED),
                count => expander.feed(self.source.bytes(count)?).ok_or(MALFORMED)?,
            }
        }
    }
}

impl<S: Source> Iterator for StringPieces<'_, S> {
    type Item = Result<Vec<u8>, RdbError>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(expander) = self.expander.take() {
            return Some(self.expand_next(expander));
        }
        let count = self.count_next(PIECE_BYTES);
        (count > 0).then(|| self.source.owned_bytes(count))
    }
}
