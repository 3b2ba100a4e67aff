//! The encoding of a value as a list of stretches, so that a big one is written a part at a time.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::ops::Range;

use super::expiring_hashes::FieldFormat;
use super::sink::Sink;
use super::stream::{put_long_node, put_node, put_pending_entries, put_pending_ids};
use crate::values::long::{LongTexts, Stub};
use crate::values::part_contents::{hash_fields, list_elements, scored_members, set_members};
use crate::values::parts::{Layout, Part, PartId, Share};
use crate::values::string::pieces;
use crate::values::{End, PartError, PartResult, Parts};

/// What a part holds, and so how it is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartFormat {
    Bytes,
    ListElements,
    SetMembers,
    HashFields(FieldFormat),
    ScoredMembers,
    StreamNode,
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
    /// To be read, and given to [`Outline::expand`].
    Stubbed(StubbedPart),
}

/// A part that has long elements.
pub struct StubbedPart {
    pub id: PartId,
    format: PartFormat,
    offsets: Range<usize>,
    /// Keeps the part as it is.
    _layout: Box<dyn Layout>,
}

/// A [`Sink`] that takes note of a value's parts, where any other would read and write them.
#[derive(Default)]
pub struct Outline(VecDeque<Stretch>);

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
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next stretch, with up to about `bytes` of parts.
    pub fn take(&mut self, texts: &LongTexts, bytes: usize) -> Option<Stretch> {
        let (format, layout, mut ranks) = match self.0.pop_front()? {
            Stretch::Parts(format, layout, ranks) => (format, layout, ranks),
            other => return Some(other),
        };
        let mut next = layout.take_bytes(&mut ranks.clone(), End::Front, bytes);
        let stubbed = layout.shares(next.clone(), End::Front).find_map(|share| {
            share.part.id().filter(|&id| texts.has_stubs_in(id)).map(|id| (id, share))
        });
        let mut part = None;
        match stubbed {
            Some((_, share)) if share.ranks.start > next.start => next.end = share.ranks.start,
            Some((id, Share { ranks, offsets, .. })) => {
                part = Some(StubbedPart { id, format, offsets, _layout: layout.frozen() });
                next = ranks;
            }
            None => {}
        }
        ranks.start = next.end;
        if !ranks.is_empty() {
            self.0.push_front(Stretch::Parts(format, layout.frozen(), ranks));
        }
        Some(part.map_or(Stretch::Parts(format, layout, next), Stretch::Stubbed))
    }

    /// Puts back the part that has just been taken, as its `bytes` and the texts of their stubs.
    pub fn expand(
        &mut self,
        part: &StubbedPart,
        bytes: &[u8],
        texts: &LongTexts,
    ) -> PartResult<()> {
        let mut sink = Expansion { outline: Self::default(), texts };
        match part.format {
            PartFormat::StreamNode => put_long_node(bytes, part.offsets.len(), &mut sink)?,
            format => format.put(bytes, part.offsets.clone(), &mut sink)?,
        }
        for stretch in sink.outline.0.into_iter().rev() {
            self.0.push_front(stretch);
        }
        Ok(())
    }

    /// Shows `emit` the encoding, uncompressed, in pieces of up to about `piece_bytes`.
    pub fn encode(
        mut self,
        parts: &mut Parts<'_>,
        piece_bytes: usize,
        mut emit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        let (mut piece, none) = (Vec::new(), LongTexts::default());
        while let Some(stretch) = self.take(parts.long_texts().unwrap_or(&none), piece_bytes) {
            match stretch {
                Stretch::Raw(raw) => piece.extend_from_slice(&raw),
                Stretch::Parts(format, layout, ranks) => {
                    layout.walk(parts, ranks, End::Front, |parts, share| {
                        let Ok(()) = format.put(parts.read(share.part)?, share.offsets, &mut piece);
                        Ok(true)
                    })?;
                }
                Stretch::Stubbed(part) => {
                    let bytes = parts.read(Part::Stored(part.id))?.to_vec();
                    self.expand(&part, &bytes, parts.long_texts().unwrap_or(&none))?;
                }
            }
            if piece.len() >= piece_bytes {
                emit(parts, &piece);
                piece.clear();
            }
            parts.make_room();
        }
        emit(parts, &piece);
        Ok(())
    }
}

/// Outlines one part, with a text in place of each stub.
pub(super) struct Expansion<'a> {
    outline: Outline,
    texts: &'a LongTexts,
}

impl Expansion<'_> {
    pub fn put_text(&mut self, stub: Stub) -> PartResult<()> {
        let Ok(()) = self.outline.put_parts(PartFormat::Bytes, self.texts.get(stub)?.directory());
        Ok(())
    }
}

impl Sink for Expansion<'_> {
    type Error = PartError;

    fn put(&mut self, bytes: &[u8]) -> PartResult<()> {
        let Ok(()) = self.outline.put(bytes);
        Ok(())
    }

    fn put_string(&mut self, string: &[u8]) -> PartResult<()> {
        let Some(stub) = Stub::of(string) else { return self.put_plain_string(string) };
        self.put_number(stub.len as u64)?;
        self.put_text(stub)
    }
}
