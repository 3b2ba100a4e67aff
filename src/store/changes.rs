//! What has happened to keys since it was last asked: for WATCH, notifications and blocked clients.

use crate::config::KeyspaceEvents;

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
    /// These two change nothing by themselves.
    pub const NEW: Self = Self { class: KeyspaceEvents::NEW, name: "new" };
    pub const MISS: Self = Self { class: KeyspaceEvents::KEY_MISS, name: "keymiss" };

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

#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub database: usize,
    pub key: &'a [u8],
    pub event: Event,
}

#[derive(Default)]
pub struct Changes {
    /// Changes made by commands, ever. A command that leaves this as it was changed nothing.
    pub count: u64,
    /// Nothing is recorded while nobody would read it.
    pub is_observed: bool,
    keys: Vec<u8>,
    /// Database, key length and event.
    records: Vec<(usize, usize, Event)>,
}

impl Changes {
    #[inline]
    pub(super) fn note(&mut self, database: usize, key: &[u8], event: Event) {
        if self.is_observed {
            self.keys.extend_from_slice(key);
            self.records.push((database, key.len(), event));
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
            each(Change { database, key: keys.split_off(..length).unwrap_or_default(), event });
        }
        self.keys.clear();
        self.keys.shrink_to(64 << 10);
        self.records.shrink_to(4 << 10);
    }
}
