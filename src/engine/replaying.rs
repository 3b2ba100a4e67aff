//! Replays writes that were accepted once already: a primary's, and the AOF's.
//!
//! They wait for values and for memory like any client's, and look ahead in the same way. They
//! are never refused, they see keys whose time has passed, and their replies are dropped. One that
//! fails stops replication, or the load. Only `skip-unsupported-data` lets any be skipped.

use super::dialects::Translation;
use super::dispatch::{Dispatched, Outcome, Pipeline};
use super::origin::Origin;
use super::{Engine, dialects};
use crate::clients::{ClientId, State};
use crate::commands::Flags;
use crate::persistence::{LoadFailure, Loading};
use crate::resp::{OwnedRequest, Request};

/// The AOF's commands that are replayed before clients get a turn.
const COMMANDS_PER_SLICE: usize = 1024;

impl Engine {
    pub(super) fn apply_from_primary<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Outcome {
        let changes_before = self.store.changes.count;
        // REPLCONF GETACK counts in the stream's offset, but is answered by the link itself.
        let is_for_link =
            self.find(Origin::Primary, request).is_ok_and(|row| row.has(Flags::FOR_LINK));
        self.store.is_applying_primary = true;
        let dispatched = if is_for_link {
            Ok(Outcome::Answered)
        } else {
            self.replay(id, Origin::Primary, request, later)
        };
        self.store.is_applying_primary = false;
        self.replication.note_primary_changes(self.store.changes.count - changes_before);
        match dispatched {
            Ok(Outcome::Parked) => return Outcome::Parked,
            Err(error) => self.reply_with_error(id, &error),
            Ok(_) if self.clients[id].state == State::Closing => self.clients.hang_up(id),
            Ok(_) => self.with_replication(|it, cx| it.note_applied(cx, id, request, is_for_link)),
        }
        Outcome::Answered
    }

    /// Replays some of the commands that `loading` has ready. Returns false if it must wait for
    /// swapping, which will wake the caller.
    pub(super) fn replay_from_aof(&mut self, loading: &mut Loading) -> Result<bool, LoadFailure> {
        let id = self.aof_client;
        if self.clients[id].state != State::Ready {
            return Ok(false);
        }
        self.clients[id].database = loading.database;
        let mut commands = loading.commands();
        let mut replayed = 0;
        while replayed < COMMANDS_PER_SLICE
            && let Some((offset, request)) = commands.next()
        {
            let later = commands.clone().map(|(_, request)| request);
            match self.replay(id, Origin::Aof, request, &later) {
                Ok(Outcome::Parked) => break,
                Ok(_) => replayed += 1,
                Err(cause) => return Err(loading.command_failure(offset, request, &cause)),
            }
        }
        drop(commands);
        loading.finish_commands(replayed);
        loading.database = self.clients[id].database;
        self.end_turn(id);
        Ok(self.clients[id].state == State::Ready)
    }

    #[inline(always)]
    fn replay<'r>(
        &mut self,
        id: ClientId,
        origin: Origin,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Dispatched {
        let translated = match dialects::translate(request, self.config.skip_unsupported_data)? {
            Translation::Unchanged => None,
            Translation::Skipped => return Ok(Outcome::Answered),
            Translation::Into(other) => Some(other),
        };
        let request = translated.as_ref().map_or(request, OwnedRequest::borrow);
        let reply_start = self.clients[id].reply.mark();
        self.clients[id].last_command = None;
        let dispatched = self.dispatch(id, origin, request, later);
        self.clients[id].reply.rewind(reply_start);
        dispatched
    }
}
