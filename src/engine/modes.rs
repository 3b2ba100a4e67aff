//! What sets a command aside before it runs: CLIENT PAUSE, and MULTI.

use super::Engine;
use super::origin::Origin;
use crate::clients::{ClientId, Modes, State, Transaction};
use crate::commands::{CommandError, CommandResult, Flags, Row};
use crate::resp::Request;
use crate::store::{Admission, Restraints};

impl Engine {
    /// Stops or restarts expiry and eviction to match CLIENT PAUSE.
    ///
    /// Call between commands only: the writes of a transaction that begins a pause must still
    /// delete the expired keys that they find, or a replica would find those alive.
    #[inline]
    pub(super) fn heed_pause(&mut self) {
        self.store.restrain(Restraints::PAUSE, self.clients.pause.is_on());
    }

    /// Returns whether the pause applies to the command, whose client then waits for it to end.
    #[cold]
    pub(super) fn hold_if_paused(&mut self, id: ClientId, row: Row) -> bool {
        let queued =
            self.clients[id].transaction_run_by(row).map_or(Flags::empty(), Transaction::flags);
        let is_paused = self.clients.pause.applies_to(row.spec.flags | queued);
        if is_paused {
            self.clients[id].state = State::Paused;
            self.clients.pause.hold(id);
        }
        is_paused
    }

    #[inline(never)]
    pub(super) fn queue(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        if !origin.is_replay() {
            self.clients.recount(id);
            let admission = self.make_room();
            self.publish_changes();
            // Even a read takes memory while it is queued.
            if admission == Admission::Refused {
                return Err(CommandError::OutOfMemory);
            }
        }
        let client = &mut self.clients[id];
        if let Some(transaction) = &mut client.transaction {
            transaction.push(row, request);
        }
        client.reply.raw(b"+QUEUED\r\n");
        Ok(())
    }

    /// Ends MULTI, if it has begun, and all watching.
    pub(super) fn end_transaction(&mut self, id: ClientId) -> Option<Box<Transaction>> {
        self.followers.watches.forget(id);
        self.update_observation();
        self.clients[id].transaction.take()
    }

    /// Takes a client out of everything that it follows or waits for.
    pub(super) fn leave_modes(&mut self, id: ClientId) {
        self.followers.forget(id);
        self.metrics.monitors.remove(id);
        self.end_transaction(id);
        // Another client's tracking may still be redirected to it.
        self.clients[id].modes &= Modes::GETS_INVALIDATIONS;
    }
}
