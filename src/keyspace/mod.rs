//! Keys, with their expiry, access data and the whereabouts of their values.
//!
//! This is a data structure only. It decides nothing about expiring, evicting or swapping.

mod access;
mod block;
mod buckets;
mod cursor;
mod entry;
mod prefetcher;
mod segment;
mod table;

use std::ops::{Index, IndexMut};

pub use access::{Access, Tick};
pub use entry::{Backing, Content, Entry, Held, Ticket};
pub use prefetcher::Prefetcher;
pub use segment::{Expiring, Group};
pub use table::{KeyHasher, Position, Table};

/// Names a table for as long as it lives. Unlike a database's number, SWAPDB does not change it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableId(usize);

/// Where an entry is, until the next insertion into or removal from its table.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub table: TableId,
    pub position: Position,
}

/// A way through all keys and parts, which misses none that is there throughout.
#[derive(Default)]
pub struct Tour {
    table: usize,
    cursor: u64,
}

/// Stands for a database in the swap file's record of a part.
pub const PARTS_DATABASE: usize = u32::MAX as usize;

/// The numbered databases, and the parts of their big values.
pub struct Keyspace {
    /// A table for each database, and last the one for parts.
    tables: Vec<Table>,
    table_of_database: Vec<TableId>,
    database_of_table: Vec<usize>,
    hasher: KeyHasher,
}

impl Keyspace {
    pub fn new(databases: usize, hasher: KeyHasher) -> Self {
        Self {
            tables: (0..=databases).map(|_| Table::new(hasher.clone())).collect(),
            table_of_database: (0..databases).map(TableId).collect(),
            database_of_table: (0..databases).chain([PARTS_DATABASE]).collect(),
            hasher,
        }
    }

    pub fn databases(&self) -> usize {
        self.table_of_database.len()
    }

    #[inline]
    pub fn parts_table(&self) -> TableId {
        TableId(self.databases())
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        self.hasher.hash(key)
    }

    #[inline]
    pub fn table_of(&self, database: usize) -> TableId {
        self.table_of_database[database]
    }

    pub fn database_of(&self, table: TableId) -> usize {
        self.database_of_table[table.0]
    }

    pub fn swap_databases(&mut self, first: usize, second: usize) {
        self.database_of_table
            .swap(self.table_of_database[first].0, self.table_of_database[second].0);
        self.table_of_database.swap(first, second);
    }

    /// Leaves an empty table in its place.
    pub fn take_table(&mut self, table: TableId) -> Table {
        std::mem::replace(&mut self.tables[table.0], Table::new(self.hasher.clone()))
    }

    /// The databases' tables.
    pub fn tables(&self) -> impl Iterator<Item = (TableId, &Table)> {
        self.tables_and_parts().take(self.databases())
    }

    pub fn tables_and_parts(&self) -> impl Iterator<Item = (TableId, &Table)> {
        self.tables.iter().enumerate().map(|(index, table)| (TableId(index), table))
    }

    #[inline]
    pub fn find(&self, table: TableId, hash: u64, is_it: impl Fn(&Entry) -> bool) -> Option<Place> {
        self[table].find(hash, is_it).map(|position| Place { table, position })
    }

    /// Starts fetching the entries that lookups of these hashes will most likely read.
    #[inline]
    pub fn prefetch(&self, keys: impl Iterator<Item = (TableId, u64)>) {
        let mut prefetcher = Prefetcher::default();
        keys.for_each(|key| prefetcher.step(self, Some(key)));
        (0..Prefetcher::LAG).for_each(|_| prefetcher.step(self, None));
    }

    /// Changes an entry in any way but its key.
    #[inline]
    pub fn update<T>(&mut self, place: Place, change: impl FnOnce(&mut Entry) -> T) -> T {
        self[place.table].update(place.position, change)
    }

    pub fn count(&self, group: Group) -> usize {
        self.tables[..self.tables_with(group)].iter().map(|table| table.count(group)).sum()
    }

    /// Adds about `wanted` more entries to `places`. Returns whether there may be more.
    pub fn tour(&self, tour: &mut Tour, wanted: usize, places: &mut Vec<Place>) -> bool {
        let Some(entries) = self.tables.get(tour.table) else { return false };
        tour.cursor = entries.scan(tour.cursor, wanted, |position| {
            entries.entry(position).prefetch();
            places.push(Place { table: TableId(tour.table), position });
        });
        tour.table += usize::from(tour.cursor == 0);
        tour.table < self.tables.len()
    }

    /// Parts swap as any value does, but they are no keys.
    fn tables_with(&self, group: Group) -> usize {
        if group == Group::All { self.databases() } else { self.tables.len() }
    }

    /// Adds about `wanted` distinct members of `group` to `sample`, from each table in proportion.
    /// Successive calls go round all members before any comes again.
    pub fn sample(&mut self, group: Group, wanted: usize, sample: &mut Vec<Place>) {
        let total = self.count(group);
        let tables = self.tables_with(group);
        for (index, table) in self.tables[..tables].iter_mut().enumerate() {
            if table.count(group) > 0 {
                let share = (table.count(group) as u64 * wanted as u64).div_ceil(total as u64);
                let keep = |position| sample.push(Place { table: TableId(index), position });
                table.sweep(group, share as usize, keep);
            }
        }
    }
}

impl Index<TableId> for Keyspace {
    type Output = Table;

    #[inline]
    fn index(&self, table: TableId) -> &Table {
        &self.tables[table.0]
    }
}

impl IndexMut<TableId> for Keyspace {
    #[inline]
    fn index_mut(&mut self, table: TableId) -> &mut Table {
        &mut self.tables[table.0]
    }
}

impl Index<Place> for Keyspace {
    type Output = Entry;

    #[inline]
    fn index(&self, place: Place) -> &Entry {
        self[place.table].entry(place.position)
    }
}
