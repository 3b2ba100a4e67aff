//! Drives snapshots, for the disk or for replicas, and holds back the writers that outrun one.

use super::Engine;
use crate::commands::{Flags, Needs, Row};
use crate::persistence::Persistence;
use crate::replication::Replication;
use crate::resp::Request;

impl Engine {
    /// Returns whether there is more to do right away.
    pub(super) fn save_some(&mut self) -> bool {
        self.with_persistence(Persistence::advance_job);
        if let Some(dump) = self.persistence.take_dump_for_replicas() {
            self.replication.end_full_sync(&mut self.clients, dump, self.persistence.waker());
        }
        let replicas_wait = self.replication.is_dump_awaited(&self.clients);
        if self.with_persistence(|it, cx| it.start_job_if_due(cx, replicas_wait)) {
            let database = self.with_replication(Replication::begin_full_sync);
            self.with_persistence(|it, cx| it.start_dump_for_replicas(cx, database));
        }
        self.persistence.has_job() && self.store.has_batches_to_take()
    }

    /// Whether a command would add to the snapshot's full queue, or copy a value that it is saving.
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
                let in_place = matches!(spec.needs, Needs::Write);
                let mut keys = spec.keys(request);
                keys.any(|key| self.store.must_wait_for_snapshot(database, key, in_place))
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
