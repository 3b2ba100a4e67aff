//! Builds a collection from its entries.
//!
//! Collections are quickest to fill many entries at a time, from borrowed bytes. [`extend`] does so
//! from the layout we write. [`Builder`] checks any other layout and rewrites it as that one, in
//! batches small enough to stay in the processor's cache.

use std::iter;

use super::error::RdbError;
use super::sink::Sink;
use super::source::{Source, plain_string};
use crate::values::{Limits, Value};

const BATCH_BYTES: usize = 32 * 1024;

/// Adds the rows at the start of `rows` and moves past them. A row is one plain string, or two for
/// a hash, or one and a binary score for a sorted set.
pub fn extend(collection: &mut Value, rows: &mut &[u8], limits: &Limits) {
    match collection {
        Value::String(_) | Value::Stream(_) => {}
        Value::List(list) => {
            iter::from_fn(|| plain_string(rows)).for_each(|row| list.push_back(row, limits));
        }
        Value::Set(set) => set.extend(iter::from_fn(|| plain_string(rows)), limits),
        Value::Hash(hash) => {
            hash.extend(iter::from_fn(|| Some((plain_string(rows)?, plain_string(rows)?))), limits);
        }
        Value::SortedSet(set) => {
            let row = || Some((plain_string(rows)?, f64::from_le_bytes(rows.array().ok()?)));
            set.extend(iter::from_fn(row), limits);
        }
    }
}

pub fn row_count(collection: &Value) -> usize {
    match collection {
        Value::String(_) | Value::Stream(_) => 0,
        Value::List(list) => list.len(),
        Value::Set(set) => set.len(),
        Value::Hash(hash) => hash.len(),
        Value::SortedSet(set) => set.len(),
    }
}

pub struct Builder<'a> {
    collection: Value,
    limits: &'a Limits,
    batch: Vec<u8>,
    rows: usize,
    /// A field or member has come, and its value or score is next.
    mid_row: bool,
}

impl<'a> Builder<'a> {
    pub fn new(empty: Value, limits: &'a Limits) -> Self {
        Self { collection: empty, limits, batch: Vec::new(), rows: 0, mid_row: false }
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
        if !self.mid_row {
            self.end_row();
        }
        Ok(())
    }

    /// Takes the score of the member just pushed.
    pub fn push_score(&mut self, score: f64) -> Result<(), RdbError> {
        if score.is_nan() {
            return Err(RdbError::NanScore);
        }
        self.batch.extend(score.to_le_bytes());
        self.mid_row = false;
        self.end_row();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Value, RdbError> {
        if self.mid_row {
            return Err(RdbError::Malformed("hash or sorted set: an odd number of entries"));
        }
        self.flush();
        match row_count(&self.collection) {
            0 => Err(RdbError::EmptyCollection),
            distinct if distinct < self.rows => Err(RdbError::Duplicate),
            _ => Ok(self.collection),
        }
    }

    fn end_row(&mut self) {
        self.rows += 1;
        if self.batch.len() >= BATCH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        extend(&mut self.collection, &mut &self.batch[..], self.limits);
        self.batch.clear();
    }
}
