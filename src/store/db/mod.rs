//! One database as a command sees it: values as if they were always in RAM, and no expired keys.
//!
//! Whatever needs only the key reads nothing from disk. A value that was not loaded beforehand is
//! read on the spot, which is the only way that a lookup can fail besides its type. A big value
//! comes as its directory, with the way to its parts.

mod fields;
mod values;

use std::sync::Arc;

pub use values::{IfMissing, LONGEST_PARSED};

use super::{Event, Store};
use crate::eviction::Usage;
use crate::keyspace::{Access, Content, Entry, Place, TableId};
use crate::swapfile::ReadError;
use crate::values::{PartError, Value};

/// Looking for a live key among expired ones gives up after this many.
const RANDOM_KEY_TRIES: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    #[error("IOERR The value cannot be read from the swap file: {0}")]
    Unreadable(Box<str>),
    /// No client is told this. The command is run again once its parts have been swapped in.
    #[error("ERR a part of the value is not in RAM")]
    NotLoaded,
}

impl From<ReadError> for StoreError {
    fn from(error: ReadError) -> Self {
        PartError::from(error).into()
    }
}

impl From<PartError> for StoreError {
    fn from(error: PartError) -> Self {
        match error {
            PartError::NotLoaded => Self::NotLoaded,
            PartError::Unreadable(cause) => Self::Unreadable(cause),
        }
    }
}

/// The expiry of a key that is given a new value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Never,
    Keep,
    /// Unix time in milliseconds.
    At(i64),
}

pub struct Db<'a> {
    store: &'a mut Store,
    index: usize,
    table: TableId,
    /// The last directory, or string long enough to lend, that was looked up. Its view borrows it.
    frozen: Option<Arc<Value>>,
    /// Whether lookups count in `keyspace_hits` and `keyspace_misses`.
    pub counts_hits: bool,
    /// Whether lookups count as uses of the key.
    pub touches: bool,
}

impl<'a> Db<'a> {
    #[inline]
    pub(super) fn new(store: &'a mut Store, index: usize) -> Self {
        Self {
            table: store.keyspace.table_of(index),
            store,
            index,
            frozen: None,
            counts_hits: false,
            touches: true,
        }
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// `None` if there is no database with that number.
    pub fn other(&mut self, index: usize) -> Option<Db<'_>> {
        (index < self.store.keyspace.databases()).then(|| Db::new(self.store, index))
    }

    #[inline]
    pub fn unix_ms(&self) -> i64 {
        self.store.now.unix_ms()
    }

    /// Whether the command comes from a primary or from the AOF.
    #[inline]
    pub fn is_replaying(&self) -> bool {
        self.store.is_replaying()
    }

    /// Whether a key given this expiry should be deleted right away.
    pub fn has_passed(&self, deadline: i64) -> bool {
        deadline <= self.unix_ms() && self.store.heeds_time()
    }

    /// A generator of its own, so that it can be used while a value is borrowed.
    pub fn random(&mut self) -> fastrand::Rng {
        fastrand::Rng::with_seed(self.store.attempt.seed(&mut self.store.random))
    }

    pub fn key_count(&self) -> usize {
        self.store.keyspace[self.table].len()
    }

    /// The RAM that all its keys take. No key is longer.
    pub fn key_bytes(&self) -> usize {
        self.store.keyspace[self.table].key_bytes()
    }

    /// Makes lookups of these keys soon after this quicker.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        let keyspace = &self.store.keyspace;
        keyspace.prefetch(keys.map(|key| (self.table, keyspace.hash(key))));
    }

    /// The key's type, expiry and access data. Does not count as a use.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<&Entry> {
        self.look_up(key).map(|place| &self.store.keyspace[place])
    }

    #[inline]
    pub fn contains(&mut self, key: &[u8]) -> bool {
        self.peek(key).is_some()
    }

    /// Counts a use of the key, if it exists.
    pub fn touch(&mut self, key: &[u8]) -> bool {
        self.look_up(key).map(|place| self.touch_at(place)).is_some()
    }

    /// Milliseconds since the key's last use, and its LFU counter.
    pub fn usage(&mut self, key: &[u8]) -> Option<(u64, u8)> {
        let (access, now) = (self.peek(key)?.access(), self.store.tick_now());
        Some((now.millis_since(access.last), self.store.usage.frequency(access, now)))
    }

    /// The key even if it has expired, and the milliseconds since its last use.
    pub fn inspect(&self, key: &[u8]) -> Option<(&Entry, u64)> {
        let entry = &self.store.keyspace[self.store.find(self.table, key)?];
        Some((entry, self.store.tick_now().millis_since(entry.access().last)))
    }

    /// For a key that brings its history from elsewhere.
    pub fn set_usage(&mut self, key: &[u8], idle_ms: Option<u64>, frequency: Option<u8>) {
        if let Some(place) = self.find(key) {
            let last = self.store.tick_now().earlier_by(idle_ms.unwrap_or(0));
            let entry = self.store.keyspace[place.table].entry_mut(place.position);
            let frequency = frequency.unwrap_or(entry.access().frequency);
            entry.set_access(Access { last, frequency });
        }
    }

    /// Gives `key` a new value, whatever it held. `content` is a `&[u8]` or a `Value`.
    #[inline]
    pub fn set<'c>(&mut self, key: &[u8], content: impl Into<Content<'c>>, expiry: Expiry) {
        let content = content.into().split_if_big(&mut self.parts());
        let place = self.find(key);
        let expires_at = match expiry {
            Expiry::Never => None,
            Expiry::Keep => place.and_then(|place| self.store.keyspace[place].expires_at()),
            Expiry::At(deadline) => Some(deadline),
        };
        let Some(place) = place else {
            self.insert(Entry::new(key, content, expires_at, Usage::first(self.store.tick_now())));
            return;
        };
        self.store.capture(place);
        let last_used = self.store.keyspace[place].access().last;
        self.touch_at(place);
        let replaced = self.store.keyspace.update(place, |entry| match content {
            Content::Text(text) if entry.overwrite_in_place(text) => {
                entry.set_expires_at(expires_at);
                None
            }
            content => {
                let mut new = Entry::new(key, content, expires_at, entry.access());
                new.set_epoch(entry.epoch());
                Some(std::mem::replace(entry, new))
            }
        });
        if expiry != Expiry::Keep {
            self.store.note_expiry(place);
        }
        let Some(replaced) = replaced else { return };
        let was_swapped = replaced.is_swapped();
        let was_in_parts = replaced.is_in_parts();
        self.store.dispose(replaced);
        if was_in_parts {
            // The next big value then takes this one's RAM, instead of fresh pages.
            self.store.reap_some_parts();
        }
        if was_swapped {
            self.store.note_overwrite(place, last_used);
        }
    }

    /// Returns whether the key exists.
    pub fn set_expiry(&mut self, key: &[u8], expires_at: Option<i64>) -> bool {
        let Some(place) = self.find(key) else { return false };
        self.store.capture(place);
        self.touch_at(place);
        self.store.keyspace.update(place, |entry| entry.set_expires_at(expires_at));
        self.store.note_expiry(place);
        true
    }

    /// Removes a key and reports that as a `del` event. Returns whether it existed.
    pub fn delete(&mut self, key: &[u8]) -> bool {
        let existed = self.remove(key);
        if existed {
            self.changed(key, Event::DEL);
        }
        existed
    }

    /// Gives a key another name, database or both, replacing what was there. Reads nothing.
    pub fn relocate(&mut self, key: &[u8], database: usize, new_key: &[u8]) {
        let Some(place) = self.find(key).filter(|_| database < self.store.keyspace.databases())
        else {
            return;
        };
        let mut entry = self.store.take_entry(place);
        entry.rename(new_key);
        let mut destination = Db::new(self.store, database);
        destination.remove(new_key);
        destination.insert(entry);
    }

    /// Reports a change: to WATCH, subscribers, blocked clients and persistence.
    #[inline]
    pub fn changed(&mut self, key: &[u8], event: Event) {
        self.count_changes(1);
        self.announce(key, event);
    }

    /// Reports another event of a change that is counted elsewhere.
    #[inline]
    pub fn announce(&mut self, key: &[u8], event: Event) {
        self.store.changes.note(self.index, key, event);
    }

    /// Reports changes that only persistence hears of, such as a delivery to a stream's consumer.
    #[inline]
    pub fn count_changes(&mut self, count: usize) {
        self.store.changes.count += count as u64;
    }

    /// Reports that elements were removed, and deletes the key if there are none `left`.
    #[inline]
    pub fn shrunk(&mut self, key: &[u8], event: Event, left: usize) {
        self.changed(key, event);
        if left == 0 && self.remove(key) {
            self.announce(key, Event::DEL);
        }
    }

    /// Stores the result of a `*STORE` command; an empty collection deletes the key.
    pub fn store_result(&mut self, key: &[u8], result: Value, event: Event) {
        if result.is_empty_collection() {
            self.delete(key);
        } else {
            self.set(key, result, Expiry::Never);
            self.changed(key, event);
        }
    }

    pub fn random_key(&mut self) -> Option<&[u8]> {
        for _ in 0..RANDOM_KEY_TRIES {
            let position = self.store.keyspace[self.table].random(&mut self.store.random)?;
            if let Some(place) = self.store.unless_expired(Place { table: self.table, position }) {
                return Some(self.store.keyspace[place].key());
            }
        }
        None
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.store.keyspace[self.table].iter().filter(|entry| !self.store.has_expired(entry))
    }

    /// Visits about `count` entries, and returns the cursor to go on from, or 0 at the end.
    pub fn scan(&mut self, cursor: u64, count: usize, mut visit: impl FnMut(&Entry)) -> u64 {
        let (table, mut found) =
            (&self.store.keyspace[self.table], Vec::with_capacity(count.min(1024)));
        let next = table.scan(cursor, count, |position| found.push(table.entry(position)));
        found.iter().for_each(|entry| entry.prefetch());
        let mut expired = Vec::new();
        for entry in found {
            if self.store.has_expired(entry) {
                expired.push(entry.key().to_vec())
            } else {
                visit(entry)
            }
        }
        // Looking a key up is what expires it.
        expired.iter().for_each(|key| _ = self.find(key));
        next
    }

    #[inline]
    fn find(&mut self, key: &[u8]) -> Option<Place> {
        self.store.find_live(self.table, key)
    }

    #[inline]
    fn look_up(&mut self, key: &[u8]) -> Option<Place> {
        let place = self.find(key);
        if self.counts_hits && place.is_some() {
            self.store.stats.hits += 1;
        } else if self.counts_hits {
            self.store.stats.misses += 1;
            self.store.changes.note(self.index, key, Event::MISS);
        }
        place
    }

    #[inline]
    fn touch_at(&mut self, place: Place) {
        if self.touches {
            let now = self.store.tick_now();
            let entry = self.store.keyspace[place.table].entry_mut(place.position);
            entry.set_access(self.store.usage.touch(entry.access(), now, &mut self.store.random));
        }
    }

    #[inline]
    pub(super) fn insert(&mut self, mut entry: Entry) -> Place {
        if !self.store.restraints.is_empty()
            && self.store.heeds_time()
            && let Some(hidden) = self.store.find(self.table, entry.key())
        {
            self.store.expire(hidden);
        }
        entry.set_epoch(self.store.snapshot.epoch);
        self.store.changes.note(self.index, entry.key(), Event::NEW);
        let hash = self.store.keyspace.hash(entry.key());
        let position = self.store.keyspace[self.table].insert(hash, entry);
        let place = Place { table: self.table, position };
        self.store.note_expiry(place);
        place
    }

    /// Removes a key without reporting it, for a command that goes on to create it anew.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let Some(place) = self.find(key) else { return false };
        let entry = self.store.take_entry(place);
        self.store.dispose(entry);
        true
    }
}

impl Store {
    /// Finds a key even if it has expired.
    #[inline]
    pub(super) fn find(&self, table: TableId, key: &[u8]) -> Option<Place> {
        self.keyspace.find(table, self.keyspace.hash(key), |entry| entry.key() == key)
    }

    #[inline]
    pub(super) fn find_live(&mut self, table: TableId, key: &[u8]) -> Option<Place> {
        self.unless_expired(self.find(table, key)?)
    }
}
