//! Removes expired keys: when they are looked up, and in the background. Never reads the disk.

use super::{Event, Store};
use crate::keyspace::{Entry, Place};

/// Keys examined per tick when few have expired.
const BUDGET_PER_TICK: usize = 20_000;
/// Each expired key pays for this many more, so the search goes on while a tenth are expired.
const BUDGET_PER_EXPIRED: usize = 10;

#[derive(Default)]
pub(super) struct Expirer {
    is_disabled: bool,
    budget: usize,
    /// Tables that may still be gone through before the next tick.
    tables_left: usize,
    database: usize,
    segment: usize,
}

impl Expirer {
    pub fn grant_budget(&mut self) {
        self.budget = if self.is_disabled { 0 } else { BUDGET_PER_TICK };
        self.tables_left = usize::MAX;
    }
}

impl Store {
    /// Whether keys expire in the background, as well as on lookup.
    pub fn set_active_expiry(&mut self, enabled: bool) {
        (self.expirer.is_disabled, self.expirer.budget) = (!enabled, 0);
    }

    #[inline]
    pub(super) fn has_expired(&self, entry: &Entry) -> bool {
        entry.is_expired(self.now.unix_ms()) && self.heeds_time()
    }

    /// Writes that are replayed found their keys alive, whatever the time is now.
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

    /// Clears one segment. Returns whether the budget allows another.
    pub(super) fn expire_some(&mut self) -> bool {
        if !self.may_expire_any() || self.snapshot.is_behind() {
            return false;
        }
        let databases = self.keyspace.databases();
        self.expirer.tables_left = self.expirer.tables_left.min(databases + 1);
        while self.expirer.budget > 0 && self.expirer.tables_left > 0 {
            let (table, expirer) =
                (self.keyspace.table_of(self.expirer.database), &mut self.expirer);
            let Some(found) =
                self.keyspace[table].find_expired(expirer.segment, self.now.unix_ms())
            else {
                (expirer.database, expirer.segment) = ((expirer.database + 1) % databases, 0);
                expirer.tables_left -= 1;
                continue;
            };
            expirer.segment = found.next_segment;
            let expired_before = self.stats.expired_keys;
            for hash in found.hashes {
                let is_it = |entry: &Entry| {
                    self.has_expired(entry) && self.keyspace.hash(entry.key()) == hash
                };
                self.keyspace.find(table, hash, is_it).and_then(|place| self.unless_expired(place));
            }
            let earned = (self.stats.expired_keys - expired_before) as usize * BUDGET_PER_EXPIRED;
            self.expirer.budget =
                (self.expirer.budget + earned).saturating_sub(found.examined).min(BUDGET_PER_TICK);
            return true;
        }
        false
    }
}
