//! What can be wrong with a record.

use crate::swapfile::ReadError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("bit {} of its byte {} is flipped", .0 % 8, .0 / 8)]
    FlippedBit(usize),
    #[error("one bit is flipped in the links between its runs of pages")]
    FlippedLink,
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("part of it is zeros: either damage, or it was dead and its space was given back")]
    Zeroed,
    #[error("wrong checksum: either damage, or it was dead and a record was written over it")]
    MaybeOverwritten,
    #[error("it is damaged, but its key has a newer record: harmless unless it was renamed first")]
    Superseded,
}

impl Fault {
    /// Whether this is surely damage, and not perhaps a harmless leftover.
    pub fn is_certain(&self) -> bool {
        matches!(self, Self::FlippedBit(_) | Self::FlippedLink | Self::Unreadable(_))
    }
}
