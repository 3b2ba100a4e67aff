//! Flushed tables whose entries have yet to be freed, which is done a segment at a time.

use std::collections::VecDeque;

use crate::keyspace::{Entry, Table};

#[derive(Default)]
pub(super) struct Flushed {
    tables: VecDeque<Box<dyn Iterator<Item = Vec<Entry>>>>,
    /// Includes the keys of flushed tables that a snapshot has kept.
    keys: usize,
}

impl Flushed {
    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn note_flushed(&mut self, keys: usize) {
        self.keys += keys;
    }

    pub fn note_freed(&mut self, keys: usize) {
        self.keys -= keys;
    }

    pub fn push(&mut self, table: Table) {
        self.tables.push_back(Box::new(table.into_segments().map(Iterator::collect)));
    }

    /// The next entries, for the caller to free.
    pub fn next_segment(&mut self) -> Option<Vec<Entry>> {
        loop {
            if let Some(entries) = self.tables.front_mut()?.next() {
                self.note_freed(entries.len());
                return Some(entries);
            }
            self.tables.pop_front();
        }
    }
}
