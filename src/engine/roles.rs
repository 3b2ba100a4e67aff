//! Changes of role, and the link to a primary, where they concern more than the replication.

use super::Engine;
use crate::clients::{ClientId, Peer};
use crate::commands::CommandError;
use crate::persistence::dump_path;
use crate::replication::{Answer, Replication, SyncAttempt, SyncError};
use crate::resp::Request;

impl Engine {
    /// An attempt to the primary, if one is due. Its outcome goes to [`Self::connect_primary`] or
    /// [`Self::fail_sync_attempt`], unless it has been abandoned by then.
    #[inline]
    pub fn take_sync_attempt(&mut self) -> Option<SyncAttempt> {
        let is_tls = self.config.tls_replication && self.config.tls_port != 0;
        let port = if is_tls { self.config.tls_port } else { self.surroundings.port };
        self.with_replication(|it, cx| it.take_sync_attempt(cx, port, || dump_path(cx.config)))
    }

    pub fn fail_sync_attempt(&mut self, error: &SyncError) {
        self.with_replication(|it, cx| it.lose_primary(cx, error));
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

    /// Takes the role that `replicaof` asks for. Never call it inside a transaction.
    pub(super) fn take_configured_role(&mut self) {
        if self.with_replication(Replication::take_configured_role) {
            let blocked = self.clients.iter().filter(|(_, client)| client.is_blocked());
            for id in blocked.map(|(id, _)| id).collect::<Vec<_>>() {
                self.give_up_waiting(id, Some(CommandError::UnblockedByRole));
            }
        }
    }

    pub(super) fn hear_replica(&mut self, id: ClientId, request: Request<'_>) {
        if self.replication.hear_replica(id, request, self.now) {
            for waiter in self.replication.satisfied_waiters(self.replication_view()) {
                self.give_up_waiting(waiter, None);
            }
        }
    }
}
