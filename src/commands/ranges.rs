//! Positions in a list or sorted set, where a negative one counts from the end.

use std::ops::Range;

use super::{Args, CommandError};

/// `start stop`, both included.
#[derive(Clone, Copy)]
pub(super) struct RankRange {
    pub start: i64,
    pub stop: i64,
}

impl RankRange {
    pub fn parse(args: &mut Args<'_>) -> Result<Self, CommandError> {
        Ok(Self { start: args.integer()?, stop: args.integer()? })
    }

    /// The indexes it covers among `len` elements; `0..0` if there are none.
    pub fn within(self, len: usize) -> Range<usize> {
        let start = index_within(self.start, len).unwrap_or(0);
        let end = index_within(self.stop, len).map_or(0, |stop| stop.saturating_add(1).min(len));
        if start < end { start..end } else { 0..0 }
    }
}

/// Counts `position` from the front. It may lie past the end; `None` lies before the front.
pub(super) fn index_within(position: i64, len: usize) -> Option<usize> {
    usize::try_from(position).ok().or_else(|| len.checked_add_signed(position as isize))
}
