//! What a command must pass before it may run, or even wait.

use super::Engine;
use crate::clients::ClientId;
use crate::commands::{CommandError, CommandResult, Family, Flags, Row};
use crate::resp::Request;

impl Engine {
    #[inline]
    pub(super) fn check(&mut self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        let client = &mut self.clients[id];
        client.last_command = Some(row.spec);
        row.check_arity(request)?;
        if !client.is_authorized(&self.config) && !row.spec.flags.contains(Flags::NO_AUTH) {
            return Err(CommandError::NotAuthenticated);
        }
        if self.store.is_replica() || self.config.min_replicas_to_write > 0 {
            self.check_against_role(id, row)?;
        }
        if self.store.is_loading() || self.persistence.is_failing() {
            self.check_against_files(id, row, request)?;
        }
        Ok(())
    }

    /// For a script, whose writes cannot be known beforehand.
    pub(super) fn check_writes_are_allowed(&self) -> CommandResult {
        self.replication.check_role_allows_writes(self.replication_view())?;
        if self.store.is_obeying {
            Ok(())
        } else {
            self.persistence.check_writes_are_kept(&self.config)
        }
    }

    /// Whether this is a replica without its primary, which is not to serve what it has.
    pub(super) fn is_stale(&self) -> bool {
        self.store.is_replica()
            && !self.config.replica_serve_stale_data
            && !self.replication.is_in_step(&self.store)
    }

    pub(super) fn is_too_stale_for(&self, row: Row) -> bool {
        self.is_stale() && !row.spec.flags.intersects(Flags::LOADING | Flags::ADMIN)
    }

    /// Refuses what a replica, or a primary short of replicas, may not do.
    fn check_against_role(&self, id: ClientId, row: Row) -> CommandResult {
        let executed = self.clients[id].transaction_run_by(row);
        if executed.map_or(row.spec.flags, |queue| queue.flags()).contains(Flags::WRITE) {
            self.replication.check_role_allows_writes(self.replication_view())?;
        }
        // A script's own flags decide, once it has been found.
        let runs_script = row.family == Family::Scripting && row.name_words == 1;
        if !runs_script && self.is_too_stale_for(row) {
            return Err(CommandError::PrimaryDown);
        }
        Ok(())
    }

    /// Refuses a command while data is being loaded, or a write that could not be kept.
    #[cold]
    fn check_against_files(&self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        let check = |(database, row, request): (usize, Row, Request<'_>)| {
            if self.store.is_loading() && !row.spec.flags.contains(Flags::LOADING) {
                return Err(CommandError::Loading);
            }
            self.persistence.check_command(&self.config, database, row, request)
        };
        let client = &self.clients[id];
        match client.transaction_run_by(row) {
            None => check((client.database, row, request)),
            Some(queue) => {
                queue.by_database(client.database, self.config.databases).try_for_each(check)
            }
        }
    }
}
