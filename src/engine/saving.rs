//! Drives snapshots, for the disk or for replicas, and holds back the writers that outrun one.

use std::task::Poll;

use super::Engine;
use crate::clients::{ClientId, State};
use crate::commands::{CommandError, Flags, Row};
use crate::persistence::Persistence;
use crate::replication::Replication;
use crate::resp::Request;

impl Engine {
    /// Returns whether there is more to do right away.
    pub(super) fn save_some(&mut self) -> bool {
        self.with_persistence(Persistence::advance_job);
        if self.persistence.is_turning_on() {
            self.answer_aof_askers();
        }
        if let Some(dump) = self.persistence.take_dump_for_replicas() {
            self.replication.end_full_sync(&mut self.clients, dump);
        }
        let replicas_wait = self.replication.is_dump_awaited(&self.clients);
        if self.with_persistence(|it, cx| it.start_job_if_due(cx, replicas_wait)) {
            let (database, is_for_valkey) = self.with_replication(Replication::begin_full_sync);
            self.with_persistence(|it, cx| it.start_dump_for_replicas(cx, database, is_for_valkey));
        }
        self.persistence.has_job() && self.store.has_batches_to_take()
    }

    /// Holds back the reply to `CONFIG SET appendonly yes` until writes would survive a crash.
    /// Returns false if it can be sent as usual.
    pub(super) fn wait_for_aof(&mut self, id: ClientId) -> bool {
        let waits =
            self.config.appendonly && self.effects.may_block && self.persistence.begin_turning_on();
        if waits {
            self.clients[id].state = State::Suspended;
            self.aof_askers.push(id);
        }
        waits
    }

    fn answer_aof_askers(&mut self) {
        let Poll::Ready(outcome) = self.persistence.poll_turning_on(&self.config) else { return };
        if outcome.is_err() {
            self.config.appendonly = false;
            self.with_persistence(Persistence::close_aof_if_unwanted);
        }
        let outcome =
            outcome.map_err(|why| CommandError::ConfigNotApplied("appendonly", why.into()));
        for id in std::mem::take(&mut self.aof_askers) {
            self.answer_suspended(id, outcome.as_ref().err());
        }
    }

    /// Answers a client that was left waiting, with `error` or else with OK, unless it has gone.
    pub(super) fn answer_suspended(&mut self, id: ClientId, error: Option<&CommandError>) {
        if self.clients.get_mut(id).is_some_and(|client| client.state == State::Suspended) {
            match error {
                Some(error) => self.reply_with_error(id, error),
                None => self.clients[id].reply.ok(),
            }
            self.clients.schedule(id);
        }
    }

    /// Whether a command would add to the snapshot's full queue, or outrun a checkpoint.
    #[inline]
    pub(super) fn must_wait_for_snapshot(
        &mut self,
        database: usize,
        row: Row,
        request: Request<'_>,
    ) -> bool {
        self.store.is_snapshotting()
            && row.spec.flags.intersects(Flags::WRITE | Flags::MAY_WRITE)
            && row.spec.keys.iter().any(|spec| {
                spec.keys(request).any(|key| self.store.must_wait_for_snapshot(database, key))
            })
    }

    /// They check their keys again.
    pub(super) fn schedule_snapshot_waiters(&mut self) {
        if self.store.has_snapshot_advanced() {
            self.store.forget_snapshot_advance();
            self.clients.schedule_those_behind_snapshot();
        }
    }
}
