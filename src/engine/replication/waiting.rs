//! Replicas' acknowledgements, and the clients that WAIT for them.

use std::time::Duration;

use crate::commands::Block;
use crate::engine::{ClientId, Engine};
use crate::number::parse_integer;
use crate::replication::Replica;
use crate::resp::Request;
use crate::values::Kind;

impl Engine {
    /// Call after a client's write has been propagated.
    #[inline]
    pub(in crate::engine) fn note_written(&mut self, id: ClientId) {
        self.clients[id].written_offset = self.offset();
    }

    /// How long the stream is, with the writes that have yet to reach the backlog.
    pub(super) fn offset(&self) -> u64 {
        let unrecorded = if self.is_recording_writes() { self.propagation.unrecorded() } else { 0 };
        self.replication.history.now().offset + unrecorded as u64
    }

    /// A replica is never answered, since that would land in its stream.
    pub(in crate::engine) fn hear_replica(&mut self, id: ClientId, request: Request<'_>) {
        let is =
            |index, word: &[u8]| request.get(index).is_some_and(|it| it.eq_ignore_ascii_case(word));
        let replica = self.replication.replicas.iter_mut().find(|(other, _)| *other == id);
        if is(0, b"replconf")
            && is(1, b"ack")
            && let Some(offset @ 0..) = request.get(2).and_then(parse_integer)
            && let Some((_, replica)) = replica.filter(|(_, replica)| replica.is_streaming())
        {
            replica.acknowledged = replica.acknowledged.max(Some(offset.cast_unsigned()));
            replica.acknowledged_ms = self.now.steady_ms();
            for (waiter, wanted) in self.replication.waits.clone() {
                if self.replicas_with_writes_of(waiter) >= wanted {
                    self.give_up_waiting(waiter, None);
                }
            }
        }
    }

    pub(in crate::engine) fn wait_for_replicas(
        &mut self,
        id: ClientId,
        wanted: usize,
        timeout: Duration,
    ) {
        let count = self.replicas_with_writes_of(id);
        if count >= wanted || !self.effects.may_block {
            return self.clients[id].reply.count(count);
        }
        self.effects.block = Some(Block::new([], Kind::List, timeout));
        self.replication.waits.push((id, wanted));
        self.replication.wants_acknowledgements = true;
    }

    /// If the client is in WAIT, that is over, and this is its answer.
    pub(in crate::engine) fn end_wait_for_replicas(&mut self, id: ClientId) -> Option<usize> {
        let index = self.replication.waits.iter().position(|&(waiter, _)| waiter == id)?;
        self.replication.waits.remove(index);
        Some(self.replicas_with_writes_of(id))
    }

    pub(super) fn lag_seconds(&self, replica: &Replica) -> u64 {
        (self.now.steady_ms() - replica.acknowledged_ms) / 1000
    }

    /// Those that count for `min-replicas-to-write`.
    pub(super) fn good_replicas(&self) -> usize {
        let longest = self.config.min_replicas_max_lag;
        let is_good =
            |replica: &Replica| replica.is_streaming() && self.lag_seconds(replica) <= longest;
        self.replicas().filter(|(_, replica)| is_good(replica)).count()
    }

    fn replicas_with_writes_of(&self, id: ClientId) -> usize {
        // Its last write may belong to a history that has since been replaced.
        let offset = self.clients[id].written_offset.min(self.offset());
        self.replicas().filter(|(_, replica)| replica.acknowledged >= Some(offset)).count()
    }
}
