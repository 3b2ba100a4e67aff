//! Subscriptions, and who gets which message. The caller does the delivering.

mod notifications;

use std::collections::BTreeSet;
use std::hash::Hash;

use ahash::HashMap;
use indexmap::IndexSet;

use crate::glob;
use crate::quota::{Charge, Quota, QuotaExceeded, bytes_for_name};
use crate::resp::Reply;
use crate::roster::Roster;

/// What a subscription names. Shard channels are a namespace apart, which no pattern matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

/// The words of a message, and the subscribers that receive them.
pub struct Message<'a, Id> {
    pub receivers: &'a BTreeSet<Id>,
    words: &'a [&'a [u8]],
}

impl<Id> Message<'_, Id> {
    pub fn size(&self) -> usize {
        self.words.iter().map(|word| word.len()).sum()
    }

    pub fn write(&self, out: &mut Reply) {
        out.push(self.words.len());
        self.words.iter().for_each(|word| out.bulk(word));
    }
}

type Names = IndexSet<Box<[u8]>, ahash::RandomState>;

struct Subscriber {
    names: [Names; 3],
    charge: Charge,
}

/// The arrays are indexed by [`Topic`]. A subscriber is listed only while it has a subscription.
pub struct PubSub<Id> {
    rosters: [Roster<Id>; 3],
    subscribers: HashMap<Id, Subscriber>,
    quota: Quota,
}

impl<Id: Copy + Ord + Hash> PubSub<Id> {
    pub fn new(quota: &Quota) -> Self {
        Self { rosters: Default::default(), subscribers: HashMap::default(), quota: quota.clone() }
    }

    /// Fails unless there is room to subscribe to all of these.
    pub fn check_room<'n>(
        &self,
        id: Id,
        topic: Topic,
        names: impl Iterator<Item = &'n [u8]>,
    ) -> Result<(), QuotaExceeded> {
        let old = self.names(id, topic);
        let new = names.filter(|&name| old.is_none_or(|old| !old.contains(name)));
        self.quota.check(new.map(bytes_for_name).sum())
    }

    pub fn subscribe(&mut self, id: Id, topic: Topic, name: &[u8]) {
        let subscriber = self.subscribers.entry(id).or_insert_with(|| Subscriber {
            names: Default::default(),
            charge: self.quota.charge(2 * size_of::<Subscriber>()),
        });
        if subscriber.names[topic as usize].insert(name.into()) {
            subscriber.charge.add(bytes_for_name(name));
            self.rosters[topic as usize].add(name, id);
        }
    }

    pub fn unsubscribe(&mut self, id: Id, topic: Topic, name: &[u8]) {
        let Some(subscriber) = self.subscribers.get_mut(&id) else { return };
        let names = &mut subscriber.names[topic as usize];
        if !names.swap_remove(name) {
            return;
        }
        if names.len() < names.capacity() / 4 {
            names.shrink_to_fit();
        }
        subscriber.charge.remove(bytes_for_name(name));
        self.rosters[topic as usize].remove(name, &id);
        if subscriber.names.iter().all(Names::is_empty) {
            self.subscribers.remove(&id);
        }
    }

    pub fn forget(&mut self, id: Id) {
        let Some(subscriber) = self.subscribers.remove(&id) else { return };
        for (roster, names) in self.rosters.iter_mut().zip(&subscriber.names) {
            names.iter().for_each(|name| roster.remove(name, &id));
        }
    }

    pub fn charged_bytes(&self, id: Id) -> usize {
        self.subscribers.get(&id).map_or(0, |subscriber| subscriber.charge.bytes())
    }

    pub fn subscriber_count(&self) -> usize {
        self.subscribers.len()
    }

    pub fn is_subscriber(&self, id: Id) -> bool {
        self.subscribers.contains_key(&id)
    }

    pub fn subscriptions(&self, id: Id, topic: Topic) -> impl Iterator<Item = &[u8]> {
        self.names(id, topic).into_iter().flatten().map(|name| &**name)
    }

    pub fn subscription_count(&self, id: Id, topic: Topic) -> usize {
        self.names(id, topic).map_or(0, Names::len)
    }

    fn names(&self, id: Id, topic: Topic) -> Option<&Names> {
        Some(&self.subscribers.get(&id)?.names[topic as usize])
    }

    pub fn roster(&self, topic: Topic) -> &Roster<Id> {
        &self.rosters[topic as usize]
    }

    /// Calls `deliver` for the channel, and for each pattern that it matches.
    pub fn publish(
        &self,
        topic: Topic,
        channel: &[u8],
        payload: &[u8],
        mut deliver: impl FnMut(&Message<'_, Id>),
    ) {
        let kind: &[u8] = if topic == Topic::Shard { b"smessage" } else { b"message" };
        if let Some(receivers) = self.roster(topic).members(channel) {
            deliver(&Message { receivers, words: &[kind, channel, payload] });
        }
        if topic == Topic::Shard {
            return;
        }
        for (pattern, receivers) in self.roster(Topic::Pattern).iter() {
            if glob::matches(pattern, channel) {
                deliver(&Message { receivers, words: &[b"pmessage", pattern, channel, payload] });
            }
        }
    }
}
