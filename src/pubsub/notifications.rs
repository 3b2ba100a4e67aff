//! Keyspace notifications: changes to keys, as messages.

use std::hash::Hash;

use super::{Message, PubSub, Topic};
use crate::config::KeyspaceEvents;
use crate::store::Change;

impl<Id: Copy + Ord + Hash> PubSub<Id> {
    /// Whether any change could reach a subscriber.
    pub fn follows_keys(&self, enabled: KeyspaceEvents) -> bool {
        enabled.intersects(KeyspaceEvents::KEYSPACE | KeyspaceEvents::KEYEVENT)
            && self.subscriber_count() > 0
    }

    pub fn notify(
        &self,
        enabled: KeyspaceEvents,
        change: Change<'_>,
        mut deliver: impl FnMut(&Message<'_, Id>),
    ) {
        if !enabled.intersects(change.event.class) || !self.follows_keys(enabled) {
            return;
        }
        let key = change.key;
        let event = change.event.name.as_bytes();
        let mut digits = itoa::Buffer::new();
        let database = digits.format(change.database).as_bytes();
        for (kind, prefix, subject, payload) in [
            (KeyspaceEvents::KEYSPACE, b"__keyspace@", key, event),
            (KeyspaceEvents::KEYEVENT, b"__keyevent@", event, key),
        ] {
            if enabled.contains(kind) {
                let channel = [prefix, database, b"__:", subject].concat();
                self.publish(Topic::Channel, &channel, payload, &mut deliver);
            }
        }
    }
}
