//! Removes expired keys: when they are looked up, and in the background. Never reads the disk.

use super::{Event, Store};
use crate::keyspace::{Entry, Expiring, Keyspace, Place, TableId};

/// Keys examined per tick when few have expired.
const BUDGET_PER_TICK: usize = 20_000;
/// Each expired key pays for this many more, so the search goes on while a tenth are expired.
const BUDGET_PER_EXPIRED: usize = 10;

/// A background search for expired keys or fields: where it has come to, and how much more it may do.
#[derive(Default)]
pub(super) struct Search {
    pub budget: usize,
    /// Tables that may still be gone through before the next tick.
    tables_left: usize,
    database: usize,
    segment: usize,
}

impl Search {
    /// Has every table gone through once more, as far as the budget goes.
    pub fn go_round(&mut self) {
        self.tables_left = usize::MAX;
    }

    /// The hashes of the keys in the next segment that may have something expired. `None` when the
    /// budget is spent, or every table has been gone through.
    pub fn next(
        &mut self,
        keyspace: &mut Keyspace,
        what: Expiring,
        unix_ms: i64,
    ) -> Option<(TableId, Vec<u64>)> {
        let databases = keyspace.databases();
        // One more than all, since the search may have begun in the middle of a table.
        self.tables_left = self.tables_left.min(databases + 1);
        while self.budget > 0 && self.tables_left > 0 {
            let table = keyspace.table_of(self.database);
            if let Some(found) = keyspace[table].find_expired(what, self.segment, unix_ms) {
                self.budget = self.budget.saturating_sub(found.examined);
                self.segment = found.next_segment;
                return Some((table, found.hashes));
            }
            self.database = (self.database + 1) % databases;
            self.segment = 0;
            self.tables_left -= 1;
        }
        None
    }
}

#[derive(Default)]
pub(super) struct Expirer {
    pub is_disabled: bool,
    search: Search,
}

impl Expirer {
    pub fn grant_budget(&mut self) {
        self.search.budget = BUDGET_PER_TICK;
        self.search.go_round();
    }

    /// The caller must remove the keys that are found.
    fn search(&mut self, keyspace: &mut Keyspace, unix_ms: i64) -> Option<(TableId, Vec<u64>)> {
        let (table, hashes) = self.search.next(keyspace, Expiring::Key, unix_ms)?;
        let earned = hashes.len() * BUDGET_PER_EXPIRED;
        self.search.budget = (self.search.budget + earned).min(BUDGET_PER_TICK);
        Some((table, hashes))
    }
}

impl Store {
    /// Whether keys and fields expire in the background, as well as on lookup.
    pub fn set_active_expiry(&mut self, enabled: bool) {
        self.expirer.is_disabled = !enabled;
    }

    #[inline]
    pub(super) fn has_expired(&self, entry: &Entry) -> bool {
        entry.is_expired(self.now.unix_ms()) && self.heeds_time()
    }

    /// Whether keys can be expired at all. A replayed write found its keys alive when it first ran,
    /// and must find them so again, whatever the time is now.
    #[inline]
    pub(super) fn heeds_time(&self) -> bool {
        !self.is_replaying()
    }

    /// Whether writes come from a file or a primary, and so have been accepted once already.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.is_loading() || self.is_applying_primary
    }

    #[inline]
    pub(super) fn unless_expired(&mut self, place: Place) -> Option<Place> {
        if !self.has_expired(&self.keyspace[place]) {
            return Some(place);
        }
        if self.may_expire(place) {
            self.expire(place);
        }
        None
    }

    pub(super) fn expire(&mut self, place: Place) {
        self.stats.expired_keys += 1;
        self.drop_key(place, Event::EXPIRED);
    }

    pub(super) fn may_expire_in_background(&self) -> bool {
        !self.expirer.is_disabled && self.may_expire_any() && !self.snapshot.is_behind()
    }

    /// Clears one segment. Returns whether the budget allows another.
    pub(super) fn expire_some(&mut self) -> bool {
        if !self.may_expire_in_background() {
            return false;
        }
        let Some((table, hashes)) = self.expirer.search(&mut self.keyspace, self.now.unix_ms())
        else {
            return false;
        };
        for hash in hashes {
            let is_it =
                |entry: &Entry| self.has_expired(entry) && self.keyspace.hash(entry.key()) == hash;
            if let Some(place) = self.keyspace.find(table, hash, is_it) {
                self.unless_expired(place);
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::keyspace::{Access, KeyHasher};

    #[test]
    fn a_search_finds_what_is_due_in_any_database_and_then_rests() {
        let mut keyspace = Keyspace::new(3, KeyHasher::new(&mut fastrand::Rng::with_seed(1)));
        let table = keyspace.table_of(2);
        for (key, deadline) in [(b"due", 10), (b"not", 30)] {
            let entry = Entry::new(key, b"value"[..].into(), Some(deadline), Access::default());
            let hash = keyspace.hash(key);
            keyspace[table].insert(hash, entry);
        }
        let mut expirer = Expirer::default();
        assert_eq!(expirer.search(&mut keyspace, 20), None);
        expirer.grant_budget();
        assert_eq!(expirer.search(&mut keyspace, 20), Some((table, vec![keyspace.hash(b"due")])));
        assert_eq!(expirer.search(&mut keyspace, 20), None);
    }
}
