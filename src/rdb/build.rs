//! Builds a collection from its entries.
//!
//! Collections are quickest to fill many entries at a time, from borrowed bytes. [`extend`] does so
//! from the layout we write. [`Builder`] checks any other layout and rewrites it as that one. If
//! that comes to more than one piece, it hands the pieces on instead.

use std::iter;

use super::assembly::{PIECE_BYTES, Piece, PieceSink};
use super::compact::Container;
use super::error::RdbError;
use super::expiring_hashes::expiry_after;
use super::long_strings::read_in_pieces;
use super::sink::Sink;
use super::source::{Source, StringHead, plain_string};
use crate::values::long::LONGEST_INLINE;
use crate::values::parts::whole;
use crate::values::{End, Kind, Limits, Parts, Value};

/// An element, member or field. Only a hash's has a value and an expiry, and
/// only a sorted set's a score.
pub struct Row<'a> {
    pub name: &'a [u8],
    pub value: &'a [u8],
    pub score: f64,
    pub expires_at: Option<i64>,
}

/// One of the strings of a [`Row`].
#[derive(Clone, Copy)]
pub enum Column {
    Name,
    Value,
}

/// How a collection's rows are written.
#[derive(Clone, Copy)]
pub struct RowFormat {
    pub kind: Kind,
    /// For a hash that has an expiry before each field: the time that those count from.
    pub earliest: Option<i64>,
}

impl RowFormat {
    /// With this as the earliest time, each field's number is its whole time.
    pub const WHOLE_TIMES: i64 = 1;
}

/// A row is one plain string, or two for a hash, or one and a binary score for a sorted set.
#[inline]
pub fn take_row<'a>(format: RowFormat, rows: &mut &'a [u8]) -> Option<Row<'a>> {
    let expires_at = match format.earliest {
        Some(earliest) => expiry_after(earliest, rows.number().ok()?),
        None => None,
    };
    let row = Row { name: plain_string(rows)?, value: &[], score: 0.0, expires_at };
    Some(match format.kind {
        Kind::Hash => Row { value: plain_string(rows)?, ..row },
        Kind::SortedSet => Row { score: f64::from_le_bytes(rows.array().ok()?), ..row },
        _ => row,
    })
}

/// Adds the rows at the start of `rows` and moves past them. The collection stays whole.
pub fn extend(collection: &mut Value, format: RowFormat, rows: &mut &[u8], limits: &Limits) {
    let parts = &mut Parts::Whole(limits);
    let rows = iter::from_fn(|| take_row(format, rows));
    whole(match collection {
        Value::String(_) | Value::LongString(_) | Value::Stream(_) => Ok(()),
        Value::List(list) => list.extend(parts, End::Back, rows.map(|row| row.name)),
        Value::Set(set) => set.extend(parts, rows.map(|row| row.name)),
        Value::Hash(hash) => {
            let fields = rows.map(|row| (row.name, row.value, row.expires_at));
            hash.extend_expiring(parts, fields, format.earliest.is_some())
        }
        Value::SortedSet(set) => set.extend(parts, rows.map(|row| (row.name, row.score))),
    });
}

pub fn row_count(collection: &Value) -> usize {
    match collection {
        Value::String(_) | Value::LongString(_) | Value::Stream(_) => 0,
        Value::List(list) => list.len(),
        Value::Set(set) => set.len(),
        Value::Hash(hash) => hash.len(),
        Value::SortedSet(set) => set.len(),
    }
}

pub struct Builder<'a> {
    collection: Value,
    format: RowFormat,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
    is_in_pieces: bool,
    batch: Vec<u8>,
    /// For an entry that has to be expanded.
    scratch: Vec<u8>,
    rows: usize,
    /// A field or member has come, and its value or score is next.
    mid_row: bool,
    /// This row has a long element, which only a collection in parts can hold.
    is_long_row: bool,
}

impl<'a> Builder<'a> {
    pub fn new(empty: Value, limits: &'a Limits, pieces: PieceSink<'a>) -> Self {
        Self {
            format: RowFormat { kind: empty.kind(), earliest: None },
            collection: empty,
            limits,
            pieces,
            is_in_pieces: false,
            batch: Vec::new(),
            scratch: Vec::new(),
            rows: 0,
            mid_row: false,
            is_long_row: false,
        }
    }

    /// For a hash, each of whose fields follows a [`Self::push_expiry`].
    pub fn with_expiry(mut self) -> Self {
        self.format.earliest = Some(RowFormat::WHOLE_TIMES);
        self
    }

    /// Zero is for none.
    pub fn push_expiry(&mut self, unix_ms: u64) {
        let Ok(()) = self.batch.put_number(unix_ms);
    }

    /// Reads the string that `head` begins, for the next row. The caller must then push it. A long
    /// one goes out in pieces instead, and what is returned only keeps its place.
    #[inline]
    pub fn read<'s>(
        &mut self,
        column: Column,
        head: StringHead,
        source: &'s mut impl Source,
        scratch: &'s mut Vec<u8>,
    ) -> Result<&'s [u8], RdbError> {
        if head.length() <= LONGEST_INLINE {
            return source.string_from(head, scratch);
        }
        self.is_long_row = true;
        read_in_pieces(head, source, |text| (self.pieces)(Piece::Element(column, text)))?;
        Ok(&[])
    }

    /// Reads and pushes the string that `head` begins.
    #[inline]
    pub fn take(&mut self, head: StringHead, source: &mut impl Source) -> Result<(), RdbError> {
        let column = if self.mid_row { Column::Value } else { Column::Name };
        let mut scratch = std::mem::take(&mut self.scratch);
        let entry = self.read(column, head, source, &mut scratch)?;
        self.push(entry)?;
        self.scratch = scratch;
        Ok(())
    }

    /// Reads and pushes the next string.
    #[inline]
    pub fn take_next(&mut self, source: &mut impl Source) -> Result<(), RdbError> {
        self.take(source.string_head()?, source)
    }

    /// Reads the next string as a container, and pushes all its entries.
    pub fn take_container(
        &mut self,
        container: Container,
        source: &mut impl Source,
        scratch: &mut Vec<u8>,
    ) -> Result<(), RdbError> {
        container.read(source, scratch, |head, entries| self.take(head, entries))
    }

    /// Takes the next element, member, field, field's value or score as text.
    pub fn push(&mut self, entry: &[u8]) -> Result<(), RdbError> {
        match self.collection {
            Value::SortedSet(_) if self.mid_row => {
                let score = str::from_utf8(entry).ok().and_then(|text| text.parse().ok());
                return self.push_score(score.unwrap_or(f64::NAN));
            }
            Value::SortedSet(_) | Value::Hash(_) => self.mid_row = !self.mid_row,
            _ => {}
        }
        let Ok(()) = self.batch.put_string(entry);
        if self.mid_row { Ok(()) } else { self.end_row() }
    }

    /// Takes the score of the member just pushed.
    pub fn push_score(&mut self, score: f64) -> Result<(), RdbError> {
        if score.is_nan() {
            return Err(RdbError::NanScore);
        }
        self.batch.extend(score.to_le_bytes());
        self.mid_row = false;
        self.end_row()
    }

    /// Returns the collection, unless it has gone out in pieces.
    pub fn finish(mut self) -> Result<Option<Value>, RdbError> {
        if self.mid_row {
            return Err(RdbError::Malformed("hash or sorted set: an odd number of entries"));
        }
        if self.is_in_pieces {
            return self.hand_on().map(|()| None);
        }
        extend(&mut self.collection, self.format, &mut &self.batch[..], self.limits);
        match row_count(&self.collection) {
            0 => Err(RdbError::EmptyCollection),
            distinct if distinct < self.rows => Err(RdbError::Duplicate),
            _ => Ok(Some(self.collection)),
        }
    }

    fn end_row(&mut self) -> Result<(), RdbError> {
        self.rows += 1;
        let is_long = std::mem::take(&mut self.is_long_row);
        if is_long || self.batch.len() > PIECE_BYTES { self.hand_on() } else { Ok(()) }
    }

    fn hand_on(&mut self) -> Result<(), RdbError> {
        self.is_in_pieces = true;
        (self.pieces)(Piece::Rows(self.format, std::mem::take(&mut self.batch)))
    }
}
