//! Changes of role, and the link to a primary, where they concern more than the replication.

use std::fmt::Display;

use super::Engine;
use crate::clients::{ClientId, Peer};
use crate::commands::CommandError;
use crate::persistence::SavedPosition;
use crate::replication::{Answer, FailoverStep, Replication, SyncAttempt, SyncError};

impl Engine {
    /// An attempt to sync with the primary, if one is due. Its outcome goes to [`Self::connect_primary`] or
    /// [`Self::fail_sync_attempt`], unless it has been abandoned by then.
    #[inline]
    pub fn take_sync_attempt(&mut self) -> Option<SyncAttempt> {
        let is_tls = self.config.tls_replication && self.config.tls_port != 0;
        let port = if is_tls { self.config.tls_port } else { self.surroundings.port };
        let landing = || self.persistence.landing(&self.config);
        self.replication.take_sync_attempt(&self.config, self.now, &self.store, port, landing)
    }

    pub fn fail_sync_attempt(&mut self, error: &SyncError) {
        if self.replication.is_failing_over() {
            // The target may have taken over before the attempt failed.
            self.go_on_failing_over();
        }
        self.with_replication(|it, cx| it.lose_primary(cx, error));
        // After any other failure it may have taken over unheard, so only the operator may abort.
        if self.replication.is_failing_over() && matches!(error, SyncError::Refused { .. }) {
            self.abort_failover(error);
        }
    }

    /// Makes the primary a client, which has already sent `stream_start`.
    pub fn connect_primary(
        &mut self,
        peer: Peer,
        answer: Answer,
        stream_start: &[u8],
    ) -> Result<ClientId, SyncError> {
        match answer {
            Answer::Continue { id } => self.replication.continue_history(&mut self.clients, id),
            Answer::Replace { position, dump } => {
                let database = dump.stream_database;
                self.with_persistence(|it, cx| it.load_from_primary(cx, dump))?;
                self.discard_data();
                self.replication.restart_history(&self.store, position, database);
            }
        }
        Ok(self.with_replication(|it, cx| it.add_primary(cx, peer, stream_start)))
    }

    #[inline]
    pub(super) fn position_to_save(&self) -> Option<SavedPosition> {
        self.replication.position_to_save(self.replication_view())
    }

    /// Takes the role that `replicaof` asks for. Never call it inside a transaction.
    pub(super) fn take_configured_role(&mut self) {
        if self.with_replication(Replication::take_configured_role) {
            let blocked = self.clients.iter().filter(|(_, client)| client.is_blocked());
            for id in blocked.map(|(id, _)| id).collect::<Vec<_>>() {
                self.give_up_waiting(id, Some(CommandError::UnblockedByRole));
            }
        }
    }

    /// Returns whether the server's role has changed.
    pub(super) fn go_on_failing_over(&mut self) -> bool {
        match self.replication.next_failover_step(self.replication_view()) {
            FailoverStep::Wait => {}
            FailoverStep::Follow(target) => {
                tracing::info!("Failing over to {target}.");
                self.replication.begin_handing_over();
                self.config.replicaof = Some(target);
                self.take_configured_role();
                return true;
            }
            FailoverStep::TimeOut => self.abort_failover("no replica caught up in time"),
            FailoverStep::End => self.end_failover(),
        }
        false
    }

    /// Goes on as the primary.
    pub(super) fn abort_failover(&mut self, cause: impl Display) {
        tracing::warn!("FAILOVER is aborted: {cause}");
        self.config.replicaof = None;
        // EXEC does it for a transaction, which must not be split between two histories.
        if !self.propagation.is_in_group() {
            self.take_configured_role();
        }
        self.end_failover();
    }

    fn end_failover(&mut self) {
        self.replication.end_failover();
        self.clients.pause.set_for_failover(false);
        self.clients.schedule_paused();
    }
}
