//! Runs the primary's commands. Each is applied or else stops replication; none is skipped.
//!
//! They wait for values and for memory like any client's, which slows the link. They are never
//! refused, they see keys whose time has passed, and their replies are dropped.

use crate::commands::{CommandError, Flags};
use crate::engine::client::State;
use crate::engine::dispatch::{Pipeline, Progress};
use crate::engine::table::{Handler, Row};
use crate::engine::transaction::Transaction;
use crate::engine::{ClientId, Engine, dialects};
use crate::resp::{OwnedRequest, Request};

const KEPT_BUFFER_BYTES: usize = 256 << 10;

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
    pub(in crate::engine) fn obey_primary<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Progress {
        let (start, changes) = (self.clients[id].reply.mark(), self.store.changes.count);
        (self.store.is_obeying, self.effects.may_block) = (true, false);
        let outcome = self.apply(id, request, later);
        (self.store.is_obeying, self.effects.may_block) = (false, true);
        self.replication.obeyed_changes += self.store.changes.count - changes;
        self.clients[id].reply.rewind(start);
        match outcome {
            Ok(Progress::Parked) => return Progress::Parked,
            Err(error) => self.stop_replication(id, &error),
            Ok(Progress::Done) if self.clients[id].state == State::Closing => self.hang_up(id),
            Ok(Progress::Done) => self.note_applied(id, request),
        }
        Progress::Done
    }

    /// The data may hold part of a transaction now, so it belongs to no history any more.
    #[cold]
    pub(in crate::engine) fn stop_replication(&mut self, id: ClientId, error: &CommandError) {
        let link = self.replication.link.as_mut();
        let Some(link) = link.filter(|link| link.client() == Some(id)) else { return };
        let name = self.clients[id].last_command.map_or("command", |spec| spec.name);
        link.stop(format_args!("the primary's {name} failed with: {error}"), self.now.steady_ms());
        self.hang_up(id);
        self.drop_replicas();
        self.replication.history.forget();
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
        let row =
            self.replication.commands.find(request).or_else(|_| self.commands.find(request))?;
        self.clients[id].last_command = Some(row.spec);
        if !row.spec.arity.allows(request.len()) {
            return Err(CommandError::WrongArity(row.spec.name));
        }
        if !is_for_replicas(row) {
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

    /// A command has only one encoding as an array, so this gives the primary's own bytes again.
    fn note_applied(&mut self, id: ClientId, request: Request<'_>) {
        let (replication, client) = (&mut self.replication, &self.clients[id]);
        replication.unapplied.bulks(request.iter());
        if client.transaction.is_none() {
            replication.history.append(replication.unapplied.unsent());
            replication.unapplied.mark_sent(replication.unapplied.unsent().len());
            replication.unapplied.shrink(KEPT_BUFFER_BYTES);
            replication.link.iter_mut().for_each(|link| link.database = client.database);
        }
        if request.name().eq_ignore_ascii_case(b"replconf") {
            self.acknowledge();
        }
    }
}

fn is_for_replicas(row: Row) -> bool {
    matches!(row.handler, Handler::Data(_))
        || row.spec.flags.intersects(Flags::WRITE | Flags::MAY_WRITE)
        || OTHER_COMMANDS.contains(&row.spec.name)
}
