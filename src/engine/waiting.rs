//! WAIT and WAITAOF: clients that wait until replicas, or the disk, have their writes.

use std::time::Duration;

use super::Engine;
use crate::clients::ClientId;
use crate::commands::{Block, CommandError, CommandResult};
use crate::persistence::Persistence;
use crate::replication::Goal;
use crate::resp::Request;
use crate::values::Kind;

impl Engine {
    /// Answers at once if the goal is met or the client cannot block, and otherwise blocks it.
    pub(super) fn wait_for(
        &mut self,
        id: ClientId,
        goal: Goal,
        timeout: Duration,
    ) -> CommandResult {
        if self.is_met(id, goal) || !self.effects.may_block {
            self.write_progress(id, goal);
        } else {
            self.effects.block = Some(Block::new([], Kind::List, timeout));
            self.replication.begin_wait(id, goal);
        }
        Ok(())
    }

    pub(super) fn hear_replica(&mut self, id: ClientId, request: Request<'_>) {
        if self.replication.hear_replica(id, request, self.now) {
            self.end_waits_that_are_over();
        }
    }

    /// Passes on how far the AOF is synced: to a primary, or to clients in WAITAOF.
    #[inline]
    pub(super) fn share_aof_progress(&mut self) {
        if self.store.is_replica() {
            let synced = self.persistence.synced_offsets().map(|it| it.replication);
            self.with_replication(|it, cx| it.note_aof_synced(cx, synced));
        } else if !self.replication.waits().is_empty() {
            let needs_sync = |&(id, goal): &(ClientId, Goal)| {
                goal.needs_local_aof() && !self.is_synced_locally(id)
            };
            if self.replication.waits().iter().any(needs_sync) {
                self.with_persistence(Persistence::hasten_sync);
            }
            self.end_waits_that_are_over();
        }
    }

    /// The reply of WAIT or WAITAOF.
    pub(super) fn write_progress(&mut self, id: ClientId, goal: Goal) {
        let replicas = self.replication.replicas_with_writes_of(self.replication_view(), id, goal);
        let is_synced_locally = self.is_synced_locally(id);
        let reply = &mut self.clients[id].reply;
        if let Goal::Synced { .. } = goal {
            reply.array(2);
            reply.count(is_synced_locally.into());
        }
        reply.count(replicas);
    }

    fn end_waits_that_are_over(&mut self) {
        let outcome = |&(id, goal): &(ClientId, Goal)| {
            if goal.needs_local_aof() && !self.config.appendonly {
                return Some((id, Some(CommandError::WaitAofWithoutAof)));
            }
            self.is_met(id, goal).then_some((id, None))
        };
        for (id, error) in self.replication.waits().iter().filter_map(outcome).collect::<Vec<_>>() {
            self.give_up_waiting(id, error);
        }
    }

    fn is_met(&self, id: ClientId, goal: Goal) -> bool {
        let replicas = self.replication.replicas_with_writes_of(self.replication_view(), id, goal);
        replicas >= goal.replicas() && (!goal.needs_local_aof() || self.is_synced_locally(id))
    }

    fn is_synced_locally(&self, id: ClientId) -> bool {
        let written = self.clients[id].written_stream_offset;
        self.persistence.synced_offsets().is_some_and(|synced| synced.stream >= written)
    }
}
