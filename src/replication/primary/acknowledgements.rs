//! Replicas' acknowledgements, and the clients that wait for them in WAIT or WAITAOF.

use super::Replica;
use crate::clients::{ClientId, Clients};
use crate::clock::Now;
use crate::number::parse_integer;
use crate::replication::{Replication, View};
use crate::resp::Request;

/// What a client waits for.
#[derive(Clone, Copy)]
pub enum Goal {
    /// WAIT: this many replicas have applied its writes.
    Applied { replicas: usize },
    /// WAITAOF: this many replicas have synced them to their AOF, and this server too if `locally`.
    Synced { replicas: usize, locally: bool },
}

impl Goal {
    pub fn replicas(self) -> usize {
        let (Self::Applied { replicas } | Self::Synced { replicas, .. }) = self;
        replicas
    }

    pub fn needs_local_aof(self) -> bool {
        matches!(self, Self::Synced { locally: true, .. })
    }
}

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
            let synced = request.get(4).filter(|_| is(3, b"fack")).and_then(parse_integer);
            replica.synced = synced.and_then(|offset| offset.try_into().ok());
            replica.acknowledged_ms = now.steady_ms();
            return true;
        }
        false
    }

    pub fn begin_wait(&mut self, id: ClientId, goal: Goal) {
        self.waits.push((id, goal));
        if goal.replicas() > 0 {
            self.ask_for_acknowledgements();
        }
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

    #[inline]
    pub fn waits(&self) -> &[(ClientId, Goal)] {
        &self.waits
    }

    /// Returns what the client waited for, if it was in WAIT or WAITAOF.
    pub fn end_wait(&mut self, id: ClientId) -> Option<Goal> {
        let index = self.waits.iter().position(|&(waiter, _)| waiter == id)?;
        Some(self.waits.remove(index).1)
    }

    /// How many replicas have done with a client's writes what `goal` asks.
    pub fn replicas_with_writes_of(&self, view: View<'_>, id: ClientId, goal: Goal) -> usize {
        // Its last write may belong to a history that has since been replaced.
        let offset = view.clients[id].written_offset.min(self.offset(view.stream));
        let reached = |replica: &Replica| match goal {
            Goal::Applied { .. } => replica.acknowledged,
            Goal::Synced { .. } => replica.synced,
        };
        self.replicas(view.clients).filter(|(_, replica)| reached(replica) >= Some(offset)).count()
    }

    /// Those that count for `min-replicas-to-write`.
    pub fn good_replicas(&self, view: View<'_>) -> usize {
        let longest = view.config.min_replicas_max_lag;
        let is_good =
            |replica: &Replica| replica.is_streaming() && lag_seconds(replica, view.now) <= longest;
        self.replicas(view.clients).filter(|(_, replica)| is_good(replica)).count()
    }
}
