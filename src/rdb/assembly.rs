//! Puts a big value together from the pieces in which it is read, so that it is never in RAM whole.

use super::build::{Column, Row, RowFormat, row_count, take_row};
use super::error::RdbError;
use super::stream::{StreamAssembly, StreamPiece};
use crate::values::long::{Contents, ElementWriter, Hold};
use crate::values::stream::Id;
use crate::values::{
    HashBuilder, Kind, ListBuilder, LongString, Parts, SetBuilder, SortedSetBuilder, Value,
};

/// A value that is bigger than this is read in pieces, each of about this size.
pub const PIECE_BYTES: usize = crate::values::LARGEST_PACKED;

pub enum Piece {
    Text(Vec<u8>),
    /// Rows of a collection, as [`take_row`] reads them.
    Rows(RowFormat, Vec<u8>),
    /// Some of a long string of the last row in the next [`Self::Rows`], where it is left empty.
    Element(Column, Vec<u8>),
    /// Some of a long node of a stream.
    Node(Vec<u8>),
    /// With the node's key.
    EndOfStreamNode(Id),
    /// What had been read of a stream when it turned out to be big.
    StreamSoFar(Box<StreamAssembly>),
    Stream(StreamPiece),
}

impl Piece {
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Text(bytes)
            | Self::Rows(_, bytes)
            | Self::Element(_, bytes)
            | Self::Node(bytes) => bytes.capacity(),
            Self::EndOfStreamNode(_) => 0,
            Self::StreamSoFar(_) => PIECE_BYTES,
            Self::Stream(piece) => piece.heap_bytes(),
        }
    }
}

/// Takes the pieces of a big value.
pub type PieceSink<'a> = &'a mut dyn FnMut(Piece) -> Result<(), RdbError>;

#[derive(Default)]
pub struct Assembly {
    so_far: Option<SoFar>,
    rows: usize,
    /// By [`Column`].
    long_strings: [Option<ElementWriter>; 2],
    node: Option<LongString>,
    /// A builder has stubs that are in no part yet, and commands may run between two pieces.
    hold: Option<Hold>,
}

enum SoFar {
    String(LongString),
    List(ListBuilder),
    Hash(HashBuilder),
    Set(SetBuilder),
    SortedSet(SortedSetBuilder),
    Stream(Box<StreamAssembly>),
}

impl Assembly {
    /// Runs `read`, which either returns a value or gives it out in pieces.
    pub fn of(
        parts: &mut Parts<'_>,
        read: impl FnOnce(PieceSink<'_>) -> Result<Option<Value>, RdbError>,
    ) -> Result<Value, RdbError> {
        let mut assembly = Self::default();
        match read(&mut |piece| assembly.add(parts, piece))? {
            Some(value) => Ok(value),
            None => assembly.finish(parts),
        }
    }

    pub fn add(&mut self, parts: &mut Parts<'_>, piece: Piece) -> Result<(), RdbError> {
        self.hold = parts.hold_texts();
        match (piece, &mut self.so_far) {
            (Piece::Text(text), Some(SoFar::String(string))) => string.append_parts(parts, &text),
            (Piece::Text(text), so_far) => {
                *so_far = Some(SoFar::String(LongString::from_bytes(parts, &text)));
            }
            (Piece::Rows(format, rows), _) => self.add_rows(parts, format, &rows),
            (Piece::Element(column, text), _) => {
                self.long_strings[column as usize].get_or_insert_default().push(parts, &text);
            }
            (Piece::Node(text), _) => {
                let node = self.node.get_or_insert_with(|| LongString::in_long_parts(parts, &[]));
                node.append_parts(parts, &text);
            }
            (Piece::EndOfStreamNode(key), Some(SoFar::Stream(stream))) => {
                stream.add_long_node(
                    parts,
                    key,
                    &self.node.take().expect("its bytes came first"),
                )?;
            }
            (Piece::StreamSoFar(stream), so_far) => *so_far = Some(SoFar::Stream(stream)),
            (Piece::Stream(piece), Some(SoFar::Stream(stream))) => stream.add(parts, piece)?,
            (Piece::Stream(_) | Piece::EndOfStreamNode(_), _) => {
                unreachable!("the first piece is what came before")
            }
        }
        Ok(())
    }

    pub fn finish(self, parts: &mut Parts<'_>) -> Result<Value, RdbError> {
        let value = match self.so_far.expect("a value has at least one piece") {
            SoFar::String(string) => return Ok(Value::LongString(Box::new(string))),
            SoFar::Stream(stream) => return stream.finish(),
            SoFar::List(list) => Value::List(list.finish(parts)),
            SoFar::Hash(hash) => Value::Hash(hash.finish(parts)?),
            SoFar::Set(set) => Value::Set(set.finish(parts)?),
            SoFar::SortedSet(set) => Value::SortedSet(set.finish(parts, |_, last| last)?),
        };
        if row_count(&value) < self.rows { Err(RdbError::Duplicate) } else { Ok(value) }
    }

    fn add_rows(&mut self, parts: &mut Parts<'_>, format: RowFormat, mut rows: &[u8]) {
        let so_far = self.so_far.get_or_insert_with(|| match format.kind {
            Kind::Hash => SoFar::Hash(HashBuilder::default()),
            Kind::Set => SoFar::Set(SetBuilder::default()),
            Kind::SortedSet => SoFar::SortedSet(SortedSetBuilder::default()),
            _ => SoFar::List(ListBuilder::default()),
        });
        let [long_name, long_value] = std::mem::take(&mut self.long_strings)
            .map(|writer| writer.map(|it| it.finish(parts, Contents::Element)));
        while let Some(Row { mut name, mut value, score, expires_at }) = take_row(format, &mut rows)
        {
            if rows.is_empty() {
                name = long_name.as_deref().unwrap_or(name);
                value = long_value.as_deref().unwrap_or(value);
            }
            self.rows += 1;
            match so_far {
                SoFar::List(list) => list.push(parts, name),
                SoFar::Hash(hash) => hash.push(parts, name, value, expires_at),
                SoFar::Set(set) => set.push(parts, name),
                SoFar::SortedSet(set) => set.push(parts, name, score),
                SoFar::String(_) | SoFar::Stream(_) => unreachable!("only a collection has rows"),
            }
        }
    }
}
