//! The keys that clients WATCH, and whose have changed since.

use ahash::{HashMap, HashSet};

use super::id::ClientId;
use crate::quota::{Charge, Quota, QuotaExceeded, bytes_for_name};
use crate::roster::{DatabaseKey, KeyRoster};

struct Watcher {
    keys: HashSet<DatabaseKey>,
    is_tripped: bool,
    charge: Charge,
}

#[derive(Default)]
pub(crate) struct Watches {
    /// Only keys that have not changed since they were watched.
    unchanged: KeyRoster<ClientId>,
    watchers: HashMap<ClientId, Watcher>,
    quota: Quota,
}

impl Watches {
    pub fn new(quota: &Quota) -> Self {
        Self { quota: quota.clone(), ..Self::default() }
    }

    pub fn charged_bytes(&self, id: ClientId) -> usize {
        self.watchers.get(&id).map_or(0, |watcher| watcher.charge.bytes())
    }

    pub fn is_empty(&self) -> bool {
        self.watchers.is_empty()
    }

    pub fn client_count(&self) -> usize {
        self.watchers.len()
    }

    /// Leaves out those that have changed since they were last watched.
    pub fn key_count(&self) -> usize {
        self.unchanged.key_count()
    }

    /// If the keys do not fit, the client counts as tripped. It may have sent its transaction
    /// already, which must not run unguarded.
    pub fn add<'k>(
        &mut self,
        id: ClientId,
        database: usize,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
    ) -> Result<(), QuotaExceeded> {
        let room = self.quota.check(keys.clone().map(bytes_for_name).sum());
        let watcher = self.watchers.entry(id).or_insert_with(|| Watcher {
            keys: HashSet::default(),
            is_tripped: false,
            charge: self.quota.charge(2 * size_of::<Watcher>()),
        });
        room.inspect_err(|_| watcher.is_tripped = true)?;
        for key in keys {
            if watcher.keys.insert((database, key.into())) {
                watcher.charge.add(bytes_for_name(key));
            }
            self.unchanged.of(database).add(key, id);
        }
        Ok(())
    }

    pub fn note_change(&mut self, database: usize, key: &[u8]) {
        for id in self.unchanged.of(database).take(key).into_iter().flatten() {
            self.watchers.entry(id).and_modify(|watcher| watcher.is_tripped = true);
        }
    }

    pub fn unchanged_keys(&self, database: usize) -> impl Iterator<Item = &[u8]> {
        self.unchanged.keys_in(database)
    }

    /// Whether a key that the client watches has changed.
    pub fn is_tripped(&self, id: ClientId) -> bool {
        self.watchers.get(&id).is_some_and(|watcher| watcher.is_tripped)
    }

    pub fn keys_of(&self, id: ClientId) -> impl Iterator<Item = &DatabaseKey> {
        self.watchers.get(&id).into_iter().flat_map(|watcher| &watcher.keys)
    }

    pub fn forget(&mut self, id: ClientId) {
        for (database, key) in
            self.watchers.remove(&id).into_iter().flat_map(|watcher| watcher.keys)
        {
            self.unchanged.of(database).remove(&key, &id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_trips_only_those_who_watched_before_it() {
        let [early, late, elsewhere] = [1, 2, 3].map(|serial| ClientId::new(serial, 0));
        let mut watches = Watches::default();
        let key = || [&b"key"[..]].into_iter();
        watches.add(early, 0, key()).unwrap();
        watches.add(elsewhere, 1, key()).unwrap();
        watches.note_change(0, b"key");
        watches.add(late, 0, key()).unwrap();
        assert_eq!([early, late, elsewhere].map(|id| watches.is_tripped(id)), [true, false, false]);
        [early, late, elsewhere].into_iter().for_each(|id| watches.forget(id));
        assert!(watches.is_empty() && watches.unchanged.key_count() == 0);
    }
}
