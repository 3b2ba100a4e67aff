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

/// Shows `take` the string that `head` begins.
pub fn read_in_pieces(
    head: StringHead,
    source: &mut impl Source,
    mut take: impl FnMut(Vec<u8>) -> Result<(), RdbError>,
) -> Result<(), RdbError> {
    const MALFORMED: RdbError = RdbError::Malformed("LZF string");
    match head {
        StringHead::Plain(length) => (0..length)
            .step_by(PIECE_BYTES)
            .try_for_each(|start| take(source.owned_bytes(PIECE_BYTES.min(length - start))?)),
        StringHead::Lzf { stored, length } => {
            /// Expands to at most about a piece.
            const STEP: usize = PIECE_BYTES / 64;
            let mut expander = Expander::new(length);
            for start in (0..stored).step_by(STEP) {
                expander.feed(source.bytes(STEP.min(stored - start))?).ok_or(MALFORMED)?;
                while let Some(text) = expander.take(PIECE_BYTES) {
                    take(text)?;
                }
            }
            take(expander.finish().ok_or(MALFORMED)?)
        }
        StringHead::Integer(_) => take(source.owned_string_from(head)?),
    }
}
