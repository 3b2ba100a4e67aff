//! What has happened to keys since it was last asked: for WATCH, notifications and blocked clients.

use std::collections::VecDeque;
use std::io;

use crate::config::KeyspaceEvents;
use crate::resp::{OwnedRequest, Request};
use crate::spool::{ByteQueue, Spool};

/// Records go to the spool in blocks of about this size, which only a very wide command fills.
const BLOCK_BYTES: usize = 512 << 10;
const KEPT_BYTES: usize = 128 << 10;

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
    /// Each record is a database, an index into `events`, a key's length and the key.
    latest: Vec<u8>,
    /// The blocks of records that came before those.
    earlier: ByteQueue,
    block_lengths: Vec<usize>,
    /// Each event that has a record, once.
    events: Vec<Event>,
    /// For each record of [`Event::FIELDS_EXPIRED`].
    expired_fields: VecDeque<OwnedRequest>,
}

impl Changes {
    /// Without a spool, all records stay in RAM.
    pub fn spill_to(&mut self, spool: &Spool) {
        self.earlier = ByteQueue::new(Some(spool));
    }

    #[inline]
    pub(super) fn note(&mut self, database: usize, key: &[u8], event: Event) {
        if self.records(event) {
            self.record(database, key, event);
        }
    }

    fn record(&mut self, database: usize, key: &[u8], event: Event) {
        if self.latest.len() > BLOCK_BYTES && self.earlier.spool().is_some() {
            self.earlier.push_on_disk(&self.latest);
            self.block_lengths.push(self.latest.len());
            self.latest.clear();
        }
        let index = self.events.iter().position(|&known| known == event).unwrap_or_else(|| {
            self.events.push(event);
            self.events.len() - 1
        });
        let head = [database, index, key.len()].map(usize::to_ne_bytes);
        self.latest.extend_from_slice(head.as_flattened());
        self.latest.extend_from_slice(key);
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
        self.latest.is_empty()
    }

    /// Hands over the recorded changes, oldest first, and forgets them. If the spool cannot be read,
    /// the rest are lost.
    pub fn drain(&mut self, mut each: impl FnMut(Change<'_>)) -> io::Result<()> {
        let mut hand_over = |mut records: &[u8]| {
            while let Some((database, event, key)) = take_record(&mut records, &self.events) {
                let names = self.expired_fields.pop_front_if(|_| event == Event::FIELDS_EXPIRED);
                let expired_fields = names.as_ref().map(OwnedRequest::borrow);
                each(Change { database, key, event, expired_fields });
            }
        };
        let mut outcome = Ok(());
        for length in self.block_lengths.drain(..) {
            let (spooled, mut block) = (self.earlier.take_front(length), Vec::new());
            outcome = outcome.and_then(|()| spooled.read(0..length, &mut block));
            if outcome.is_ok() {
                hand_over(&block);
            }
        }
        if outcome.is_ok() {
            hand_over(&self.latest);
        }
        self.events.clear();
        self.expired_fields.clear();
        self.latest.clear();
        self.latest.shrink_to(KEPT_BYTES);
        outcome
    }
}

#[inline]
fn take_record<'a>(records: &mut &'a [u8], events: &[Event]) -> Option<(usize, Event, &'a [u8])> {
    let mut number = || {
        let bytes = records.split_off(..size_of::<usize>())?;
        bytes.try_into().ok().map(usize::from_ne_bytes)
    };
    let (database, index, length) = (number()?, number()?, number()?);
    Some((database, *events.get(index)?, records.split_off(..length)?))
}
