//! What has happened to keys since it was last asked: for WATCH, notifications and blocked clients.

use std::collections::VecDeque;

use crate::config::KeyspaceEvents;
use crate::resp::{OwnedRequest, Request};

/// A keyspace event, under the name that subscribers see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub class: KeyspaceEvents,
    pub name: &'static str,
}

impl Event {
    pub const DEL: Self = Self::generic("del");
    pub const EXPIRED: Self = Self { class: KeyspaceEvents::EXPIRED, name: "expired" };
    pub const EVICTED: Self = Self { class: KeyspaceEvents::EVICTED, name: "evicted" };
    pub const FIELDS_EXPIRED: Self = Self::hash("hexpired");
    /// These two change nothing by themselves.
    pub const NEW: Self = Self { class: KeyspaceEvents::NEW, name: "new" };
    pub const MISS: Self = Self { class: KeyspaceEvents::KEY_MISS, name: "keymiss" };

    /// Whether the server made the change, and no command asked for it.
    #[inline]
    pub fn is_expiry_or_eviction(self) -> bool {
        [Self::EXPIRED, Self::EVICTED, Self::FIELDS_EXPIRED].contains(&self)
    }

    pub const fn generic(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::GENERIC, name }
    }

    pub const fn string(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::STRING, name }
    }

    pub const fn list(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::LIST, name }
    }

    pub const fn hash(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::HASH, name }
    }

    pub const fn set(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::SET, name }
    }

    pub const fn sorted_set(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::SORTED_SET, name }
    }

    pub const fn stream(name: &'static str) -> Self {
        Self { class: KeyspaceEvents::STREAM, name }
    }
}

#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub database: usize,
    pub key: &'a [u8],
    pub event: Event,
    /// Their names, for [`Event::FIELDS_EXPIRED`].
    pub expired_fields: Option<Request<'a>>,
}

/// Nothing is recorded that nobody would read, since one command can change a million keys.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recorded {
    #[default]
    Nothing,
    /// Expiry and eviction, which the AOF and replicas learn of in no other way.
    Removals,
    All,
}

#[derive(Default)]
pub struct Changes {
    /// Changes made by commands, ever. A command that leaves this as it was changed nothing.
    pub count: u64,
    pub recorded: Recorded,
    keys: Vec<u8>,
    /// Database, key length and event.
    records: Vec<(usize, usize, Event)>,
    /// For each record of [`Event::FIELDS_EXPIRED`].
    expired_fields: VecDeque<OwnedRequest>,
}

impl Changes {
    #[inline]
    pub(super) fn note(&mut self, database: usize, key: &[u8], event: Event) {
        if self.records(event) {
            self.keys.extend_from_slice(key);
            self.records.push((database, key.len(), event));
        }
    }

    pub(super) fn note_expired_fields(&mut self, database: usize, key: &[u8], names: OwnedRequest) {
        self.note(database, key, Event::FIELDS_EXPIRED);
        if self.records(Event::FIELDS_EXPIRED) {
            self.expired_fields.push_back(names);
        }
    }

    #[inline]
    fn records(&self, event: Event) -> bool {
        match self.recorded {
            Recorded::Nothing => false,
            Recorded::Removals => event.is_expiry_or_eviction(),
            Recorded::All => true,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Hands over the recorded changes, oldest first, and forgets them.
    pub fn drain(&mut self, mut each: impl FnMut(Change<'_>)) {
        let mut keys = &self.keys[..];
        for (database, length, event) in self.records.drain(..) {
            let key = keys.split_off(..length).unwrap_or_default();
            let names = self.expired_fields.pop_front_if(|_| event == Event::FIELDS_EXPIRED);
            each(Change {
                database,
                key,
                event,
                expired_fields: names.as_ref().map(OwnedRequest::borrow),
            });
        }
        self.keys.clear();
        self.keys.shrink_to(64 << 10);
        self.records.shrink_to(4 << 10);
    }
}
