//! Runs the primary's commands. Each is applied or else stops replication; none is skipped.
//!
//! They wait for values and for memory like any client's, which slows the link. They are never
//! refused, they see keys whose time has passed, and their replies are dropped.

use super::dispatch::{Pipeline, Progress};
use super::{Engine, dialects};
use crate::clients::{ClientId, State, Transaction};
use crate::commands::{CommandError, Flags};
use crate::resp::{OwnedRequest, Request};

/// What a primary sends besides commands on data.
const OTHER_COMMANDS: &[&str] = &[
    "exec",
    "multi",
    "ping",
    "publish",
    "replconf",
    "script|flush",
    "script|load",
    "select",
    "spublish",
];

impl Engine {
    pub(super) fn obey_primary<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Progress {
        let (start, changes) = (self.clients[id].reply.mark(), self.store.changes.count);
        (self.store.is_obeying, self.effects.may_block) = (true, false);
        let outcome = self.apply(id, request, later);
        (self.store.is_obeying, self.effects.may_block) = (false, true);
        self.replication.note_obeyed(self.store.changes.count - changes);
        self.clients[id].reply.rewind(start);
        match outcome {
            Ok(Progress::Parked) => return Progress::Parked,
            Err(error) => self.reply_with_error(id, &error),
            Ok(Progress::Done) if self.clients[id].state == State::Closing => {
                self.clients.hang_up(id)
            }
            Ok(Progress::Done) => self.with_replication(|it, cx| it.note_applied(cx, id, request)),
        }
        Progress::Done
    }

    fn apply<'r>(
        &mut self,
        id: ClientId,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Result<Progress, CommandError> {
        let translated = dialects::translate(request);
        let request = translated.as_ref().map_or(request, OwnedRequest::borrow);
        self.clients[id].last_command = None;
        let row = self.commands.find_replayed(request)?;
        self.clients[id].last_command = Some(row.spec);
        row.check_arity(request)?;
        let writes = row.spec.flags.intersects(Flags::WRITE | Flags::MAY_WRITE);
        if !self.is_on_data(row) && !writes && !OTHER_COMMANDS.contains(&row.spec.name) {
            return Err(CommandError::NotReplayable);
        }
        let progress = match &mut self.clients[id].transaction {
            _ if row.spec.name == "replconf" => return Ok(Progress::Done),
            Some(transaction) if Transaction::queues(row) => {
                transaction.push(row, request);
                return Ok(Progress::Done);
            }
            Some(_) if row.spec.name == "exec" => self.admit_transaction(id, later)?,
            _ => self.admit(id, row, request, later)?,
        };
        if progress == Progress::Done {
            self.call(id, row, request);
        }
        Ok(progress)
    }
}
