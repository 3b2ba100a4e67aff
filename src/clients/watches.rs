//! The keys that clients WATCH, and whose have changed since.

use ahash::{HashMap, HashSet};

use super::id::ClientId;
use crate::roster::{DatabaseKey, KeyRoster};

#[derive(Default)]
struct Watcher {
    keys: HashSet<DatabaseKey>,
    is_tripped: bool,
}

#[derive(Default)]
pub(crate) struct Watches {
    /// Only keys that have not changed since they were watched.
    unchanged: KeyRoster<ClientId>,
    watchers: HashMap<ClientId, Watcher>,
}

impl Watches {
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

    pub fn add(&mut self, id: ClientId, database: usize, key: &[u8]) {
        self.watchers.entry(id).or_default().keys.insert((database, key.into()));
        self.unchanged.of(database).add(key, id);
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
        watches.add(early, 0, b"key");
        watches.add(elsewhere, 1, b"key");
        watches.note_change(0, b"key");
        watches.add(late, 0, b"key");
        assert_eq!([early, late, elsewhere].map(|id| watches.is_tripped(id)), [true, false, false]);
        [early, late, elsewhere].into_iter().for_each(|id| watches.forget(id));
        assert!(watches.is_empty() && watches.unchanged.key_count() == 0);
    }
}
