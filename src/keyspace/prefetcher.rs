//! Overlaps the cache misses of many lookups.
//!
//! A lookup is two misses in a row: its bucket, and then its entry. Each step starts the first for
//! one key, and the second for an earlier key whose bucket has had time to arrive.

use super::{Keyspace, TableId};

#[derive(Default)]
pub struct Prefetcher {
    recent: [Option<(TableId, u64)>; Self::LAG],
    steps: usize,
}

impl Prefetcher {
    /// A key's entry is fetched this many steps after its bucket.
    pub const LAG: usize = 8;

    /// `key` is a table and a hash.
    #[inline]
    pub fn step(&mut self, keyspace: &Keyspace, key: Option<(TableId, u64)>) {
        if let Some((table, hash)) = key {
            keyspace[table].prefetch_bucket(hash);
        }
        if let Some((table, hash)) =
            std::mem::replace(&mut self.recent[self.steps % Self::LAG], key)
        {
            keyspace[table].prefetch_entry(hash);
        }
        self.steps += 1;
    }
}
