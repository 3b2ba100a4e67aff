//! CLIENT TRACKING: tells the clients that cache values when those have changed.
//!
//! A client hears either of the keys that it has read, once for each read, or of all keys with
//! certain prefixes. As in Redis, a key is the same key in every database.

use std::collections::{BTreeMap, BTreeSet};

use ahash::HashMap;

use super::client::Modes;
use super::id::ClientId;
use super::readers::Readers;
use super::registry::Clients;
use crate::alloc::free_in_background;
use crate::clock::Now;
use crate::config::Config;
use crate::quota::{Charge, Quota, bytes_for_name};
use crate::roster::Roster;

/// Where a client that speaks RESP2 is sent the invalidations of others.
const CHANNEL: &str = "__redis__:invalidate";
/// The table of keys may take this share of the memory limit, and this much in any case. It cannot
/// be swapped, so it must leave most of the limit to keys and values.
const SHARE_OF_MEMORY: usize = 8;
const LEAST_TABLE_BYTES: usize = 4 << 20;
/// It uses only what the quota has to spare, since it can give keys up, but may always have this.
const ASSURED_TABLE_BYTES: usize = 1 << 20;
/// Changes are announced before the round ends once they and their messages would take this much.
const MOST_UNANNOUNCED_BYTES: usize = 1 << 20;
/// A key's row among those, or its place in one client's message.
const UNANNOUNCED_ROW_BYTES: usize = 64;

/// Which keys a client hears of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Interest {
    #[default]
    AllReads,
    /// Only those read right after CLIENT CACHING YES.
    OptIn,
    /// All but those read right after CLIENT CACHING NO.
    OptOut,
    /// All with one of its prefixes, read or not.
    Broadcast,
}

/// One client's settings.
#[derive(Default)]
pub(crate) struct Tracker {
    pub interest: Interest,
    /// It does not hear of its own writes.
    pub has_no_loop: bool,
    /// The connection that is sent its invalidations.
    pub redirect: Option<ClientId>,
    pub is_redirect_broken: bool,
    /// CLIENT CACHING applies to its next command or transaction.
    pub has_caching: bool,
    pub prefixes: BTreeSet<Box<[u8]>>,
    /// Set by [`Tracking::start`].
    pub charge: Option<Charge>,
}

/// What it takes to send an invalidation.
pub(crate) struct Outlet<'a> {
    pub clients: &'a mut Clients,
    pub config: &'a Config,
    pub now: Now,
}

#[derive(Default)]
pub(crate) struct Tracking {
    trackers: HashMap<ClientId, Tracker>,
    readers: Readers,
    prefixes: Roster<ClientId>,
    /// How many of the trackers' prefixes have each length.
    prefix_lengths: BTreeMap<usize, usize>,
    /// Keys with a prefix that have changed in this round, and by whom, if by one client alone.
    unannounced: BTreeMap<Box<[u8]>, Option<ClientId>>,
    unannounced_bytes: usize,
    quota: Quota,
}

impl Tracking {
    pub fn new(quota: &Quota) -> Self {
        Self { quota: quota.clone(), ..Self::default() }
    }

    pub fn charged_bytes(&self, id: ClientId) -> usize {
        self.tracker(id).and_then(|tracker| tracker.charge.as_ref()).map_or(0, Charge::bytes)
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        !self.trackers.is_empty()
    }

    pub fn client_count(&self) -> usize {
        self.trackers.len()
    }

    pub fn prefix_count(&self) -> usize {
        self.prefixes.iter().len()
    }

    pub fn readers(&self) -> &Readers {
        &self.readers
    }

    pub fn tracker(&self, id: ClientId) -> Option<&Tracker> {
        self.trackers.get(&id)
    }

    /// Turns tracking on, or changes its settings. The client keeps the prefixes that it had.
    pub fn start(&mut self, id: ClientId, mut tracker: Tracker) {
        let mut prefixes = self.trackers.remove(&id).map(|old| old.prefixes).unwrap_or_default();
        for prefix in tracker.prefixes.difference(&prefixes) {
            self.prefixes.add(prefix, id);
            *self.prefix_lengths.entry(prefix.len()).or_default() += 1;
        }
        tracker.prefixes.append(&mut prefixes);
        let prefix_bytes: usize = tracker.prefixes.iter().map(|it| bytes_for_name(it)).sum();
        tracker.charge = Some(self.quota.charge(2 * size_of::<Tracker>() + prefix_bytes));
        self.trackers.insert(id, tracker);
    }

    pub fn stop(&mut self, id: ClientId) {
        let Some(tracker) = self.trackers.remove(&id) else { return };
        for prefix in &tracker.prefixes {
            self.prefixes.remove(prefix, &id);
            self.prefix_lengths.entry(prefix.len()).and_modify(|count| *count -= 1);
        }
        self.prefix_lengths.retain(|_, count| *count > 0);
        if !self.is_on() {
            self.forget_keys();
        }
    }

    pub fn set_caching(&mut self, id: ClientId, has_caching: bool) {
        self.trackers.entry(id).and_modify(|tracker| tracker.has_caching = has_caching);
    }

    /// Whether a client wants to hear of the keys that it reads now.
    pub fn wants_reads_of(&self, id: ClientId) -> bool {
        self.trackers.get(&id).is_some_and(|tracker| match tracker.interest {
            Interest::AllReads => true,
            Interest::OptIn => tracker.has_caching,
            Interest::OptOut => !tracker.has_caching,
            Interest::Broadcast => false,
        })
    }

    /// Remembers that a client has read these keys.
    pub fn note_reads<'k>(&mut self, id: ClientId, keys: impl Iterator<Item = &'k [u8]>) {
        keys.for_each(|key| self.readers.add(key, id, |other| self.trackers.contains_key(other)));
    }

    /// Invalidates unchanged keys until the table is within its limits.
    pub fn keep_to_limits(&mut self, memory_limit: usize, outlet: &mut Outlet<'_>) {
        let most_bytes = (memory_limit / SHARE_OF_MEMORY).max(LEAST_TABLE_BYTES);
        let most_bytes = most_bytes.min(self.quota.spare_bytes().max(ASSURED_TABLE_BYTES));
        let most_keys = Some(outlet.config.tracking_table_max_keys).filter(|&most| most > 0);
        while (most_keys.is_some_and(|most| self.readers.key_count() > most)
            || self.readers.heap_bytes() > most_bytes)
            && let Some(key) = self.readers.next_victim()
        {
            self.tell_readers(&key, None, outlet);
        }
    }

    /// `author` is the client whose command changed the key, unless it expired or was evicted.
    pub fn note_change(&mut self, key: &[u8], author: Option<ClientId>, outlet: &mut Outlet<'_>) {
        self.tell_readers(key, author, outlet);
        let listeners = self.listeners_of(key).count();
        if listeners > 0 {
            let sole_author = self.unannounced.entry(key.into()).or_insert(author);
            sole_author.take_if(|earlier| Some(*earlier) != author);
            self.unannounced_bytes += key.len() + (1 + listeners) * UNANNOUNCED_ROW_BYTES;
            if self.unannounced_bytes > MOST_UNANNOUNCED_BYTES {
                self.announce(outlet);
            }
        }
    }

    /// Tells every tracker to drop all that it has cached.
    pub fn invalidate_all(&mut self, outlet: &mut Outlet<'_>) {
        self.forget_keys();
        for (&id, tracker) in &mut self.trackers {
            outlet.send(id, tracker, None);
        }
    }

    #[inline]
    pub fn has_unannounced(&self) -> bool {
        !self.unannounced.is_empty()
    }

    /// Sends each client one message for each of its prefixes, with the keys that have changed.
    pub fn announce(&mut self, outlet: &mut Outlet<'_>) {
        let changed = std::mem::take(&mut self.unannounced);
        self.unannounced_bytes = 0;
        let mut messages: BTreeMap<_, Vec<&[u8]>> = BTreeMap::new();
        for (key, author) in &changed {
            for (prefix, id) in self.listeners_of(key) {
                let is_own = *author == Some(id) && self.trackers[&id].has_no_loop;
                let user = outlet.clients[id].login.user();
                if !is_own && user.is_none_or(|user| user.may_know_of(key)) {
                    messages.entry((id, prefix)).or_default().push(key);
                }
            }
        }
        for ((id, _), keys) in messages {
            if let Some(tracker) = self.trackers.get_mut(&id) {
                outlet.send(id, tracker, Some(&keys));
            }
        }
    }

    /// Each prefix of `key` that is listened to, with each client that listens.
    fn listeners_of<'k>(&self, key: &'k [u8]) -> impl Iterator<Item = (&'k [u8], ClientId)> {
        self.prefix_lengths.keys().map_while(|&length| key.get(..length)).flat_map(|prefix| {
            self.prefixes.members(prefix).into_iter().flatten().map(move |&id| (prefix, id))
        })
    }

    fn tell_readers(&mut self, key: &[u8], author: Option<ClientId>, outlet: &mut Outlet<'_>) {
        for id in self.readers.take(key) {
            if let Some(tracker) = self.trackers.get_mut(&id)
                && tracker.interest != Interest::Broadcast
                && !(tracker.has_no_loop && author == Some(id))
            {
                outlet.send(id, tracker, Some(&[key]));
            }
        }
    }

    fn forget_keys(&mut self) {
        let bytes = self.readers.heap_bytes();
        free_in_background(std::mem::take(&mut self.readers), bytes);
        self.unannounced.clear();
        self.unannounced_bytes = 0;
    }
}

impl Outlet<'_> {
    /// `None` invalidates all keys. RESP2 has no pushes, so there only a subscriber can be told.
    fn send(&mut self, id: ClientId, tracker: &mut Tracker, keys: Option<&[&[u8]]>) {
        let target = tracker.redirect.unwrap_or(id);
        let Some(receiver) = self.clients.get(target) else {
            tracker.is_redirect_broken = true;
            if self.clients[id].reply.is_resp3() {
                self.clients.push(id, self.config, self.now, |out| {
                    out.push(2);
                    out.bulk("tracking-redir-broken");
                    out.integer(target.serial() as i64);
                });
            }
            return;
        };
        let heading: &[&str] = if receiver.is_link() {
            // It would take the message for a part of the replication stream.
            return;
        } else if receiver.reply.is_resp3() {
            &["invalidate"]
        } else if tracker.redirect.is_some() && receiver.modes.contains(Modes::SUBSCRIBER) {
            &["message", CHANNEL]
        } else {
            return;
        };
        self.clients.push(target, self.config, self.now, |out| {
            out.push(heading.len() + 1);
            heading.iter().for_each(|word| out.bulk(word));
            match keys {
                Some(keys) => out.bulks(keys.iter()),
                None => out.null(),
            }
        });
    }
}
