//! All connected clients, and which of them need attention.

mod budget;
mod eviction;

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use slab::Slab;

use super::client::{Client, State};
use super::id::ClientId;
use super::lanes::{Lanes, Weight};
use super::pause::Pause;
use crate::clock::Now;
use crate::config::Config;
use crate::pubsub::Message;
use crate::quota::Quota;
use crate::resp::{Protocol, Reply};
use crate::spool::Spool;
use budget::Budget;
use eviction::Eviction;

/// A shorter message is quicker to copy than to share.
const LEAST_SHARED_BYTES: usize = 1 << 10;

pub(crate) struct Clients {
    slots: Slab<(ClientId, Client)>,
    serials: u64,
    internal: usize,
    buffer_bytes: usize,
    budget: Budget,
    eviction: Eviction,
    spool: Spool,
    quota: Quota,
    /// Where shared messages are written, in RESP2 and in RESP3. One follows on from another there,
    /// so that a subscriber can list many as one range.
    shared_messages: [Reply; 2],
    touched: Vec<ClientId>,
    scheduled: Lanes,
    /// Writers that wait for the snapshot to advance, oldest first.
    behind_snapshot: Vec<ClientId>,
    pub pause: Pause,
    /// The slot that upkeep looks at next.
    hand: usize,
    /// Clients closed for `client-output-buffer-limit`, since start-up or CONFIG RESETSTAT.
    pub overflows: u64,
    /// The same for `maxmemory-clients`, and for the quota.
    pub evictions: u64,
}

impl Default for Clients {
    fn default() -> Self {
        let spool = Spool::new("What clients have yet to read or run");
        Self {
            slots: Slab::new(),
            serials: 0,
            internal: 0,
            buffer_bytes: 0,
            budget: Budget::default(),
            eviction: Eviction::default(),
            shared_messages: [Reply::new(Some(&spool)), Reply::new(Some(&spool))],
            spool,
            quota: Quota::default(),
            touched: Vec::new(),
            scheduled: Lanes::default(),
            behind_snapshot: Vec::new(),
            pause: Pause::default(),
            hand: 0,
            overflows: 0,
            evictions: 0,
        }
    }
}

impl Clients {
    /// Where buffers go that RAM has no room for.
    pub fn spool(&self) -> &Spool {
        &self.spool
    }

    /// For the RAM that cannot go there.
    pub fn quota(&self) -> &Quota {
        &self.quota
    }

    pub fn add(&mut self, mut client: Client) -> ClientId {
        client.charge = Some(self.quota.charge(client.peer.connection_bytes()));
        client.reply = Reply::new(Some(&self.spool));
        self.serials += 1;
        let id = ClientId::new(self.serials, self.slots.vacant_key());
        self.slots.insert((id, client));
        id
    }

    pub fn remove(&mut self, id: ClientId) -> Option<Client> {
        self.buffer_bytes -= self.get_mut(id)?.counted_bytes;
        self.eviction.total_bytes -= self[id].weighed_bytes;
        self.budget.forget(id);
        Some(self.slots.remove(id.slot()).1)
    }

    /// Adds a client with no connection, which is never listed, counted or removed.
    pub fn add_internal(&mut self, name: &str) -> ClientId {
        let id = ClientId::new(0, self.slots.vacant_key());
        self.slots.insert((id, Client::internal(name)));
        self.internal += 1;
        id
    }

    pub fn len(&self) -> usize {
        self.slots.len() - self.internal
    }

    #[inline]
    pub fn get(&self, id: ClientId) -> Option<&Client> {
        self.slots.get(id.slot()).filter(|(holder, _)| *holder == id).map(|(_, client)| client)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.slots.get_mut(id.slot()).filter(|(holder, _)| *holder == id).map(|(_, client)| client)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ClientId, &Client)> {
        let all = self.slots.iter().map(|(_, (id, client))| (*id, client));
        all.filter(|(id, _)| !id.is_internal())
    }

    /// The client that CLIENT ID gave this number.
    pub fn with_serial(&self, serial: i64) -> Option<ClientId> {
        self.iter().map(|(id, _)| id).find(|id| id.serial() as i64 == serial)
    }

    /// The RAM of all clients' buffers, as of each one's last [`Self::recount`].
    #[inline]
    pub fn buffer_bytes(&self) -> usize {
        self.buffer_bytes + self.spool.ram_bytes()
    }

    #[inline]
    pub fn recount(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id) {
            let now = client.buffer_bytes();
            let before = std::mem::replace(&mut client.counted_bytes, now);
            self.buffer_bytes = self.buffer_bytes + now - before;
            if self.eviction.limit.is_some() {
                self.reweigh(id);
            }
        }
    }

    #[inline(never)]
    fn reweigh(&mut self, id: ClientId) {
        let client = &mut self[id];
        let counts = !client.is_link() && !id.is_internal() && !client.is_finished();
        let now = if counts { client.total_bytes() } else { 0 };
        let before = std::mem::replace(&mut client.weighed_bytes, now);
        self.eviction.total_bytes = self.eviction.total_bytes + now - before;
    }

    /// Has the server look at a client's socket: it has replies, wants input again, or is to be closed.
    #[inline]
    pub fn touch(&mut self, id: ClientId) {
        self.recount(id);
        if self.get_mut(id).is_some_and(|client| !std::mem::replace(&mut client.is_touched, true)) {
            self.touched.push(id);
        }
    }

    pub fn take_touched(&mut self, ids: &mut Vec<ClientId>) {
        for id in self.touched.drain(..) {
            if let Some((_, client)) =
                self.slots.get_mut(id.slot()).filter(|(holder, _)| *holder == id)
            {
                client.is_touched = false;
                ids.push(id);
            }
        }
    }

    /// Sends a client something that it did not ask for.
    pub fn push(
        &mut self,
        id: ClientId,
        config: &Config,
        now: Now,
        write: impl FnOnce(&mut Reply),
    ) {
        if let Some(client) = self.get_mut(id).filter(|client| client.state != State::Closing) {
            client.push(write);
            self.enforce_output_limit(id, config, now);
            self.touch(id);
            self.relieve_if_far_over_budget();
        }
    }

    pub fn broadcast(&mut self, message: &Message<'_, ClientId>, config: &Config, now: Now) {
        self.push_to_all(message.receivers, message.size(), config, now, |out| message.write(out));
    }

    /// Sends several clients the same thing, of about `size` bytes. They share one copy of a long one.
    pub fn push_to_all(
        &mut self,
        receivers: &BTreeSet<ClientId>,
        size: usize,
        config: &Config,
        now: Now,
        write: impl Fn(&mut Reply),
    ) {
        let is_shared = receivers.len() > 1 && size >= LEAST_SHARED_BYTES;
        let mut copies = [None, None];
        for &id in receivers {
            let shared = is_shared.then(|| {
                let protocol = self[id].reply.protocol;
                let index = usize::from(protocol == Protocol::Resp3);
                &*copies[index].get_or_insert_with(|| {
                    let out = &mut self.shared_messages[index];
                    out.protocol = protocol;
                    write(out);
                    out.take_shared()
                })
            });
            self.push(id, config, now, |out| match shared.filter(|it| out.may_share(it)) {
                Some(bytes) => out.share(bytes),
                None => write(out),
            });
        }
    }

    pub fn enforce_output_limit(&mut self, id: ClientId, config: &Config, now: Now) {
        let client = &mut self[id];
        if client.exceeds_output_limit(&config.client_output_buffer_limit, now) {
            tracing::warn!(
                "Closing {}: its unsent replies are over client-output-buffer-limit",
                client.peer.address
            );
            self.overflows += 1;
            self.hang_up(id);
        }
    }

    /// Closes a client without sending what is unsent.
    pub fn hang_up(&mut self, id: ClientId) {
        self[id].kill();
        self.touch(id);
    }

    /// Closes `victim` for the command that `caller` is running. If they are the same client, it
    /// gets its reply first.
    pub fn close_on_behalf_of(&mut self, caller: ClientId, victim: ClientId) {
        if victim == caller {
            self[victim].state = State::Closing;
        } else {
            self.hang_up(victim);
        }
    }

    /// Closes the clients with new replies, since those may acknowledge writes that the AOF lacks.
    pub fn kill_those_with_new_replies(&mut self) {
        let clients = self.slots.iter_mut().map(|(_, (_, client))| client);
        clients.filter(|it| it.is_touched && !it.reply.is_empty()).for_each(Client::kill);
    }

    /// Has a client run in the next round, whatever it was waiting for.
    pub fn schedule(&mut self, id: ClientId) {
        if let Some(client) = self.get_mut(id).filter(|client| client.state != State::Closing) {
            client.state = State::Scheduled;
            let weight = client.weight();
            self.scheduled.push(id, weight);
        }
    }

    pub fn unpause(&mut self) {
        self.pause.end();
        self.schedule_paused();
    }

    pub fn schedule_paused(&mut self) {
        for id in self.pause.take_held() {
            self.schedule(id);
        }
    }

    pub fn hold_for_snapshot(&mut self, id: ClientId) {
        self[id].state = State::BehindSnapshot;
        self.behind_snapshot.push(id);
    }

    pub fn schedule_those_behind_snapshot(&mut self) {
        for id in std::mem::take(&mut self.behind_snapshot) {
            self.schedule(id);
        }
    }

    pub fn has_scheduled(&self) -> bool {
        !self.scheduled.is_empty()
    }

    pub fn scheduled_count(&self) -> usize {
        self.scheduled.len()
    }

    pub fn next_scheduled(&mut self) -> Option<(ClientId, Weight)> {
        self.scheduled.pop()
    }

    /// Times out and trims some clients, so that each is looked at about once a second.
    pub fn tick(&mut self, config: &Config, now: Now) {
        self.tend_budget(now);
        for _ in 0..self.slots.capacity().div_ceil(config.hz as usize) {
            self.hand = (self.hand + 1) % self.slots.capacity();
            let Some(&mut (id, ref mut client)) = self.slots.get_mut(self.hand) else { continue };
            if id.is_internal() {
                continue;
            }
            client.shrink_if_idle(now);
            if config.timeout > 0
                && client.idle_ms(now) / 1000 > config.timeout
                && !client.is_exempt_from_timeout()
            {
                tracing::debug!("Closing {}: it has been idle for too long", client.peer.address);
                self.hang_up(id);
            }
            self.enforce_output_limit(id, config, now);
            self.recount(id);
        }
        self.evict_if_over_limit();
    }
}

/// For the client whose command is running, which cannot disconnect meanwhile.
impl Index<ClientId> for Clients {
    type Output = Client;

    #[inline]
    fn index(&self, id: ClientId) -> &Client {
        &self.slots[id.slot()].1
    }
}

impl IndexMut<ClientId> for Clients {
    #[inline]
    fn index_mut(&mut self, id: ClientId) -> &mut Client {
        &mut self.slots[id.slot()].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acl::Login;
    use crate::clients::Peer;

    fn add(clients: &mut Clients) -> ClientId {
        clients.add(Client::new(Peer::default(), Login::TRUSTED, Now::default()))
    }

    #[test]
    fn a_new_client_in_an_old_slot_gets_nothing_that_was_meant_for_the_old_one() {
        let mut clients = Clients::default();
        let old = add(&mut clients);
        clients.push(old, &Config::default(), Now::default(), Reply::ok);
        assert!(clients.buffer_bytes() > 0);
        clients.remove(old);
        let new = add(&mut clients);
        let mut touched = Vec::new();
        clients.schedule(old);
        clients.take_touched(&mut touched);
        assert_eq!(new.slot(), old.slot());
        assert!(touched.is_empty() && !clients.has_scheduled() && clients.buffer_bytes() == 0);
    }

    #[test]
    fn an_internal_client_is_neither_listed_nor_timed_out() {
        let mut clients = Clients::default();
        let internal = clients.add_internal("lua");
        let idle = add(&mut clients);
        let mut later = Now::default();
        later.steady_nanos = 10_000_000_000;
        clients.tick(&Config { timeout: 1, hz: 1, ..Config::default() }, later);
        assert_eq!([internal, idle].map(|id| clients[id].state), [State::Ready, State::Closing]);
        assert_eq!(clients.iter().map(|(id, _)| id).collect::<Vec<_>>(), [idle]);
    }
}
