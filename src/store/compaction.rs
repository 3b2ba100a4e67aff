//! Gives back the RAM that deleted and swapped values leave as holes in the allocator's pages.
//!
//! A pass copies every entry, and its value if that is small. Each copy fills a hole in the oldest
//! page that has one, so the newer pages empty and can be returned to the system.

use crate::alloc;
use crate::keyspace::Keyspace;
use crate::vm::tuning::{BATCH_BYTES, QUICK_READ_BYTES};

/// Entries are taken this many at a time, so that their cache misses overlap.
const STEP_ENTRIES: usize = 32;
/// Copying an entry takes about as long as copying this many more bytes.
const ENTRY_COST_BYTES: usize = 512;
/// About a millisecond's copying.
const SLICE_BYTES: usize = 8 * BATCH_BYTES;

#[derive(Default)]
pub(super) struct Compactor {
    /// Where the pass goes on: the number of a table, and a scan's cursor in it.
    table: usize,
    cursor: u64,
}

impl Compactor {
    /// Does a slice of a pass. Returns whether that completed it.
    pub fn step(&mut self, keyspace: &mut Keyspace) -> bool {
        alloc::filling_holes(|| self.copy_a_slice(keyspace))
    }

    fn copy_a_slice(&mut self, keyspace: &mut Keyspace) -> bool {
        let mut positions = Vec::with_capacity(STEP_ENTRIES);
        let mut cost = 0;
        while cost < SLICE_BYTES {
            let Some((id, _)) = keyspace.tables_and_parts().nth(self.table) else {
                self.table = 0;
                return true;
            };
            let table = &mut keyspace[id];
            table.shrink_segment_at(self.cursor);
            self.cursor = table.scan(self.cursor, STEP_ENTRIES, |position| {
                table.entry(position).prefetch();
                positions.push(position);
            });
            for position in positions.drain(..) {
                cost += ENTRY_COST_BYTES + table.entry_mut(position).reallocate(QUICK_READ_BYTES);
            }
            self.table += usize::from(self.cursor == 0);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Access, Entry, KeyHasher};

    #[test]
    fn a_pass_keeps_every_value_and_shrinks_a_table_that_has_emptied() {
        let mut keyspace = Keyspace::new(2, KeyHasher::new(&mut fastrand::Rng::with_seed(1)));
        let table = keyspace.table_of(1);
        let keys = || (0..20_000_u32).map(u32::to_be_bytes);
        let value_of = |key: &[u8]| key.repeat(key[3].into());
        for key in keys() {
            let entry = Entry::new(&key, value_of(&key)[..].into(), None, Access::default());
            let hash = keyspace.hash(&key);
            keyspace[table].insert(hash, entry);
        }
        for key in keys().filter(|key| key[3] % 4 != 0) {
            let place = keyspace.find(table, keyspace.hash(&key), |it| it.key() == key).unwrap();
            keyspace[table].remove(place.position);
        }
        let before = keyspace[table].overhead_bytes();
        let mut compactor = Compactor::default();
        while !compactor.step(&mut keyspace) {}
        assert!(keyspace[table].overhead_bytes() < before * 2 / 3);
        assert_eq!(keyspace[table].len(), 5000);
        for entry in keyspace[table].iter() {
            assert_eq!(entry.value().unwrap().as_string().unwrap(), value_of(entry.key()));
        }
    }
}
