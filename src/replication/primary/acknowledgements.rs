//! Replicas' acknowledgements, and the clients that WAIT for them.

use super::Replica;
use crate::clients::{ClientId, Clients};
use crate::clock::Now;
use crate::number::parse_integer;
use crate::replication::{Replication, View};
use crate::resp::Request;

pub fn lag_seconds(replica: &Replica, now: Now) -> u64 {
    (now.steady_ms() - replica.acknowledged_ms) / 1000
}

impl Replication {
    /// Returns whether the replica has acknowledged something. It is never answered, since that
    /// would land in its stream.
    pub fn hear_replica(&mut self, id: ClientId, request: Request<'_>, now: Now) -> bool {
        let is =
            |index, word: &[u8]| request.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let replica = self.replicas.iter_mut().find(|(other, _)| *other == id);
        if is(0, b"replconf")
            && is(1, b"ack")
            && let Some(offset @ 0..) = request.get(2).and_then(parse_integer)
            && let Some((_, replica)) = replica.filter(|(_, replica)| replica.is_streaming())
        {
            replica.acknowledged = replica.acknowledged.max(Some(offset.cast_unsigned()));
            replica.acknowledged_ms = now.steady_ms();
            return true;
        }
        false
    }

    pub fn begin_wait(&mut self, id: ClientId, wanted: usize) {
        self.waits.push((id, wanted));
        self.ask_for_acknowledgements();
    }

    pub fn ask_for_acknowledgements(&mut self) {
        self.wants_acknowledgements = true;
    }

    /// Whether this is a primary, and a replica that could yet acknowledge `offset` has not.
    pub fn has_replica_behind(&self, clients: &Clients, offset: u64) -> bool {
        let is_behind = |replica: &Replica| {
            replica.is_streaming()
                && replica.knows_offsets
                && replica.acknowledged.unwrap_or(0) < offset
        };
        self.link.is_none() && self.replicas(clients).any(|(_, replica)| is_behind(replica))
    }

    /// The clients in WAIT for whom enough replicas have answered.
    pub fn satisfied_waiters(&self, view: View<'_>) -> Vec<ClientId> {
        let satisfied = self
            .waits
            .iter()
            .filter(|&&(id, wanted)| self.replicas_with_writes_of(view, id) >= wanted);
        satisfied.map(|&(id, _)| id).collect()
    }

    /// Returns whether the client was in WAIT.
    pub fn end_wait(&mut self, id: ClientId) -> bool {
        self.waits.extract_if(.., |&mut (waiter, _)| waiter == id).count() > 0
    }

    pub fn replicas_with_writes_of(&self, view: View<'_>, id: ClientId) -> usize {
        // Its last write may belong to a history that has since been replaced.
        let offset = view.clients[id].written_offset.min(self.offset(view.stream));
        self.replicas(view.clients)
            .filter(|(_, replica)| replica.acknowledged >= Some(offset))
            .count()
    }

    /// Those that count for `min-replicas-to-write`.
    pub fn good_replicas(&self, view: View<'_>) -> usize {
        let longest = view.config.min_replicas_max_lag;
        let is_good =
            |replica: &Replica| replica.is_streaming() && lag_seconds(replica, view.now) <= longest;
        self.replicas(view.clients).filter(|(_, replica)| is_good(replica)).count()
    }
}
