//! The clients that must hear what happens to keys: watchers, blocked clients, subscribers,
//! and those that cache values.

use super::blocked::Blocked;
use super::id::ClientId;
use super::tracking::{Outlet, Tracking};
use super::watches::Watches;
use crate::config::Config;
use crate::pubsub::PubSub;
use crate::quota::Quota;
use crate::store::{Change, Event, Store};

pub(crate) struct Followers {
    pub watches: Watches,
    pub blocked: Blocked,
    pub pubsub: PubSub<ClientId>,
    pub tracking: Tracking,
}

impl Followers {
    pub fn new(quota: &Quota) -> Self {
        Self {
            watches: Watches::new(quota),
            blocked: Blocked::default(),
            pubsub: PubSub::new(quota),
            tracking: Tracking::new(quota),
        }
    }

    /// A client's part of the quota.
    pub fn charged_bytes(&self, id: ClientId) -> usize {
        self.watches.charged_bytes(id)
            + self.blocked.get(id).map_or(0, |waiting| waiting.charge.bytes())
            + self.pubsub.charged_bytes(id)
            + self.tracking.charged_bytes(id)
    }

    /// Whether any change could concern any of them.
    pub fn follow_keys(&self, config: &Config) -> bool {
        !self.watches.is_empty()
            || !self.blocked.is_empty()
            || self.tracking.is_on()
            || self.pubsub.follows_keys(config.notify_keyspace_events)
    }

    /// `author` is the client whose command is running, if any is.
    #[inline]
    pub fn tell(&mut self, change: Change<'_>, author: Option<ClientId>, outlet: &mut Outlet<'_>) {
        let Outlet { clients, config, now } = outlet;
        self.pubsub.notify(config.notify_keyspace_events, change, |message| {
            clients.broadcast(message, config, *now);
        });
        if change.event == Event::NEW || change.event == Event::MISS {
            return;
        }
        if !self.watches.is_empty() {
            self.watches.note_change(change.database, change.key);
        }
        if !self.blocked.is_empty() {
            self.blocked.note_change(change.database, change.key);
        }
        if self.tracking.is_on() {
            let was_asked_for = !change.event.is_expiry_or_eviction();
            self.tracking.note_change(change.key, author.filter(|_| was_asked_for), outlet);
        }
    }

    /// Call before the contents of `database` give way to nothing, or to those of `source`.
    pub fn note_replacing(&mut self, store: &mut Store, database: usize, source: Option<usize>) {
        self.note_changes_to(database, |key| {
            [database].into_iter().chain(source).any(|at| store.db(at).contains(key))
        });
    }

    /// For when it is not known which keys have changed.
    pub fn note_unknown_changes(&mut self, databases: usize) {
        (0..databases).for_each(|database| self.note_changes_to(database, |_| true));
    }

    fn note_changes_to(&mut self, database: usize, mut changes: impl FnMut(&[u8]) -> bool) {
        let watched = self.watches.unchanged_keys(database);
        let changing: Vec<Box<[u8]>> = watched.filter(|key| changes(key)).map(Box::from).collect();
        changing.iter().for_each(|key| self.watches.note_change(database, key));
        self.blocked.note_replaced(database);
    }

    pub fn forget(&mut self, id: ClientId) {
        self.watches.forget(id);
        self.blocked.remove(id);
        self.pubsub.forget(id);
        self.tracking.stop(id);
    }
}
