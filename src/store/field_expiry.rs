//! Removes the expired fields of hashes in the background.
//!
//! An entry knows when its first field expires, and a directory knows that for each part. So only
//! a value or part that has an expired field is read. Those reads go in batches, and the search
//! waits for them as a parked client would, so that nobody else does.

use std::collections::VecDeque;

use super::expiry::Search;
use super::{Admission, Store};
use crate::keyspace::{Entry, Expiring, Place, TableId};
use crate::values::{Resident, Value};
use crate::vm::Waiter;
use crate::vm::tuning::READS_PER_JOB;

/// Keys and fields looked at per tick. That is about 10 ms of work, in slices.
const BUDGET_PER_TICK: usize = 100_000;
/// A part has many more fields than most whole hashes, so it takes this many places in a batch.
const PLACES_PER_PART: usize = 8;
/// No client has this number.
const WAITER: Waiter = Waiter(u64::MAX);

/// A hash with expired fields, by its table and its key's hash.
type Due = (TableId, u64);

#[derive(Default)]
pub(super) struct FieldExpirer {
    search: Search,
    /// What the search has found in one segment.
    found: VecDeque<Due>,
    /// Those whose values are held in RAM or are on their way, each with how many parts.
    held: Vec<(Due, usize)>,
}

impl FieldExpirer {
    pub fn grant_budget(&mut self) {
        self.search.budget = BUDGET_PER_TICK;
        self.search.go_round();
    }
}

impl Store {
    /// Deals with one batch of hashes. Returns whether more could be done right away.
    pub(super) fn expire_some_fields(&mut self) -> bool {
        let may_expire = self.may_expire_in_background();
        if self.field_expirer.held.is_empty() && !(may_expire && self.hold_next_batch()) {
            return false;
        }
        if self.must_sleep(WAITER) {
            return false;
        }
        for (due, parts) in std::mem::take(&mut self.field_expirer.held) {
            if let Some(place) = self.find_due(due).filter(|_| may_expire) {
                self.expire_fields_at(place, due, parts);
            }
        }
        self.release(WAITER);
        may_expire
    }

    /// Returns false if there is nothing to do until the next tick.
    fn hold_next_batch(&mut self) -> bool {
        let FieldExpirer { search, found, .. } = &mut self.field_expirer;
        if search.budget == 0 {
            return false;
        }
        if found.is_empty() {
            let next = search.next(&mut self.keyspace, Expiring::Fields, self.now.unix_ms());
            let Some((table, hashes)) = next else { return false };
            found.extend(hashes.into_iter().map(|hash| (table, hash)));
        }
        // A value that is read in order to be changed takes RAM, as a write does.
        let may_read = match self.admit() {
            Admission::Later => return false,
            Admission::Refused => false,
            Admission::Granted => true,
        };
        let mut room = READS_PER_JOB;
        while room > 0
            && (self.has_room_to_load() || self.field_expirer.held.is_empty())
            && let Some(due) = self.field_expirer.found.pop_front()
        {
            let Some(place) = self.find_due(due) else { continue };
            let cost = if self.keyspace[place].is_in_parts() { PLACES_PER_PART } else { 1 };
            let mut places = self.places_with_expired(place, room.div_ceil(cost));
            if !may_read {
                places.truncate(
                    places.iter().take_while(|&&it| !self.keyspace[it].is_swapped()).count(),
                );
            }
            if !places.is_empty() {
                room = room.saturating_sub(places.len() * cost);
                self.field_expirer.held.push((due, places.len()));
            }
            for place in places {
                self.hold_at(WAITER, place);
            }
        }
        true
    }

    fn find_due(&self, (table, hash): Due) -> Option<Place> {
        let is_it = |entry: &Entry| {
            self.has_expired_fields(entry) && self.keyspace.hash(entry.key()) == hash
        };
        let place = self.keyspace.find(table, hash, is_it)?;
        (self.may_expire(place) && !self.has_expired(&self.keyspace[place])).then_some(place)
    }

    /// The entry itself, or else those of up to `most` of its parts.
    fn places_with_expired(&self, place: Place, most: usize) -> Vec<Place> {
        let entry = &self.keyspace[place];
        match entry.value() {
            Some(Resident::Collection(Value::Hash(hash))) if entry.is_in_parts() => {
                let parts = hash.parts_with_expired(self.now.unix_ms()).take(most);
                parts.filter_map(|part| part.id()).map(|id| self.place_of_part(id)).collect()
            }
            _ => vec![place],
        }
    }

    fn expire_fields_at(&mut self, place: Place, due: Due, most_parts: usize) {
        let key = self.keyspace[place].key().to_vec();
        let mut db = self.db(self.keyspace.database_of(place.table));
        // A damaged value has been reported by whoever read it, and is tried again at the next tick.
        let looked_at = db.expire_some_fields(&key, most_parts).ok();
        let has_more = looked_at.is_some() && self.find_due(due).is_some();
        let search = &mut self.field_expirer.search;
        search.budget = search.budget.saturating_sub(looked_at.unwrap_or(1));
        if has_more {
            // Other hashes get their turn before this one has its next.
            search.go_round();
        }
    }
}
