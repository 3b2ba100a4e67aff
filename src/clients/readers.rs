//! The table behind CLIENT TRACKING: which clients have read each key since it last changed.

use indexmap::IndexMap;
use smallvec::SmallVec;

use super::id::ClientId;

/// In order, so that they can be searched.
type Ids = SmallVec<[ClientId; 2]>;

/// What a key takes beyond its name: its row and its slot in the table, which may be half empty.
const KEY_OVERHEAD_BYTES: usize = 2 * (size_of::<(u64, Box<[u8]>, Ids)>() + size_of::<usize>());

#[derive(Default)]
pub(crate) struct Readers {
    keys: IndexMap<Box<[u8]>, Ids, ahash::RandomState>,
    name_bytes: usize,
    pair_count: usize,
    /// Goes round the table, so that every key is a victim in its turn.
    hand: usize,
}

impl Readers {
    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Each key counts once for each client that has read it.
    pub fn pair_count(&self) -> usize {
        self.pair_count
    }

    /// An estimate, on the high side.
    pub fn heap_bytes(&self) -> usize {
        self.name_bytes
            + self.key_count() * KEY_OVERHEAD_BYTES
            + 2 * self.pair_count * size_of::<ClientId>()
    }

    /// A client that leaves is not searched for. It is dropped from a key's list once that is
    /// full, if `is_tracking` no longer holds for it.
    pub fn add(&mut self, key: &[u8], id: ClientId, is_tracking: impl Fn(&ClientId) -> bool) {
        let index = self.keys.get_index_of(key).unwrap_or_else(|| {
            self.name_bytes += key.len();
            self.keys.insert_full(key.into(), Ids::new()).0
        });
        let ids = &mut self.keys[index];
        if ids.binary_search(&id).is_ok() {
            return;
        }
        self.pair_count -= ids.len();
        if ids.len() == ids.capacity() {
            ids.retain(|other| is_tracking(other));
        }
        ids.insert(ids.partition_point(|&other| other < id), id);
        self.pair_count += ids.len();
    }

    /// Forgets a key, and returns who had read it.
    pub fn take(&mut self, key: &[u8]) -> Ids {
        let Some(ids) = self.keys.swap_remove(key) else { return Ids::new() };
        self.name_bytes -= key.len();
        self.pair_count -= ids.len();
        if self.keys.len() < self.keys.capacity() / 8 {
            self.keys.shrink_to_fit();
        }
        ids
    }

    /// The key to give up when the table is too big.
    pub fn next_victim(&mut self) -> Option<Box<[u8]>> {
        self.hand = (self.hand + 1).checked_rem(self.keys.len())?;
        self.keys.get_index(self.hand).map(|(key, _)| key.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clients_that_have_left_do_not_pile_up_under_a_key_that_never_changes() {
        let mut readers = Readers::default();
        let resident = ClientId::new(1, 0);
        readers.add(b"key", resident, |_| true);
        for serial in 2..1000 {
            readers.add(b"key", ClientId::new(serial, 1), |&id| id == resident);
            readers.add(b"key", resident, |&id| id == resident);
        }
        assert_eq!(readers.pair_count(), 2);
        assert_eq!(readers.take(b"key")[..], [resident, ClientId::new(999, 1)]);
        assert_eq!(readers.heap_bytes(), 0);
    }

    #[test]
    fn old_keys_give_way_to_new_ones() {
        let mut readers = Readers::default();
        for key in 0..100_u8 {
            readers.add(&[key], ClientId::new(1, 0), |_| true);
            if readers.key_count() > 10 {
                let victim = readers.next_victim().expect("there are keys");
                readers.take(&victim);
            }
        }
        assert!(readers.keys.keys().all(|key| key[0] >= 80));
    }
}
