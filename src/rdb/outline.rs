//! The encoding of a value as a list of stretches, so that a big one is written a part at a time.

use std::convert::Infallible;
use std::ops::Range;

use super::expiring_hashes::FieldFormat;
use super::sink::Sink;
use super::stream::{put_node, put_pending_entries, put_pending_ids, put_swapped_node};
use crate::values::part_contents::{hash_fields, list_elements, scored_members, set_members};
use crate::values::parts::Layout;
use crate::values::string::pieces;
use crate::values::{End, PartResult, Parts};

/// What a part holds, and so how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartFormat {
    Bytes,
    ListElements,
    SetMembers,
    HashFields(FieldFormat),
    ScoredMembers,
    StreamNode,
    SwappedStreamNode,
    PendingEntries,
    PendingIds,
}

impl PartFormat {
    /// A collection's part is written whole. Of a string's, only the bytes at `offsets` are.
    pub fn put<S: Sink>(
        self,
        part: &[u8],
        offsets: Range<usize>,
        sink: &mut S,
    ) -> Result<(), S::Error> {
        match self {
            Self::Bytes => pieces(part, offsets).try_for_each(|piece| sink.put(piece)),
            Self::ListElements => list_elements(part).try_for_each(|it| sink.put_string(&it)),
            Self::SetMembers => set_members(part).try_for_each(|it| sink.put_string(&it)),
            Self::HashFields(format) => hash_fields(part).try_for_each(|it| format.put(it, sink)),
            Self::ScoredMembers => scored_members(part).try_for_each(|(member, score)| {
                sink.put_string(&member)?;
                sink.put(&score.to_le_bytes())
            }),
            Self::StreamNode => put_node(part, offsets.len(), sink),
            Self::SwappedStreamNode => put_swapped_node(part, offsets.len(), sink),
            Self::PendingEntries => put_pending_entries(part, sink),
            Self::PendingIds => put_pending_ids(part, sink),
        }
    }
}

pub enum Stretch {
    /// Bytes to write as they are.
    Raw(Vec<u8>),
    /// A frozen directory, and the ranks that are yet to be written.
    Parts(PartFormat, Box<dyn Layout>, Range<usize>),
}

/// A [`Sink`] that takes note of a value's parts, where any other would read and write them.
#[derive(Default)]
pub struct Outline(pub std::collections::VecDeque<Stretch>);

impl Sink for Outline {
    type Error = Infallible;

    fn put(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        match self.0.back_mut() {
            Some(Stretch::Raw(raw)) => raw.extend_from_slice(bytes),
            _ => self.0.push_back(Stretch::Raw(bytes.to_vec())),
        }
        Ok(())
    }

    fn put_parts(&mut self, format: PartFormat, layout: &dyn Layout) -> Result<(), Infallible> {
        self.0.push_back(Stretch::Parts(format, layout.frozen(), 0..layout.element_count()));
        Ok(())
    }
}

impl Outline {
    /// Shows `emit` the encoding, uncompressed, in pieces of up to about `piece_bytes`.
    pub fn encode(
        self,
        parts: &mut Parts<'_>,
        piece_bytes: usize,
        mut emit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        let mut piece = Vec::new();
        for stretch in self.0 {
            let (format, layout, mut ranks) = match stretch {
                Stretch::Raw(raw) => {
                    piece.extend_from_slice(&raw);
                    continue;
                }
                Stretch::Parts(format, layout, ranks) => (format, layout, ranks),
            };
            while !ranks.is_empty() {
                let next = layout.take_bytes(&mut ranks, End::Front, piece_bytes);
                layout.walk(parts, next, End::Front, |parts, share| {
                    let Ok(()) = format.put(parts.read(share.part)?, share.offsets, &mut piece);
                    Ok(true)
                })?;
                if piece.len() >= piece_bytes {
                    emit(parts, &piece);
                    piece.clear();
                }
                parts.make_room();
            }
        }
        emit(parts, &piece);
        Ok(())
    }
}
