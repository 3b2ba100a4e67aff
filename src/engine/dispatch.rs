//! The one path that runs a command, whatever its [`Origin`].
//!
//! 1. Find its row in the command table.
//! 2. Check that it may run (`checks`).
//! 3. Hold it back for CLIENT PAUSE, or queue it for EXEC (`modes`).
//! 4. Admit it against the memory limit, and swap its values in (`parking`).
//! 5. Call its handler, pass on what it changed (`changes`), and count it. If the handler lacks a
//!    part of a big value, it has changed nothing, and is called again once that is in RAM.
//!
//! Every caller names its origin as a constant, and the steps are inlined. So each origin gets
//! code of its own, without the branches that it cannot take.

use super::Engine;
use super::origin::Origin;
use crate::clients::ClientId;
use crate::commands::{CommandError, Family, Flags, Row};
use crate::metrics::Timing;
use crate::resp::Request;
use crate::scripting::ScriptError;
use crate::store::StoreError;

/// What became of a command that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    /// Its reply has been written, if it has one.
    Answered,
    /// It waits for a key or for replicas. `blocking` keeps a copy, and will answer it.
    Blocked,
    /// It has done nothing. The caller keeps the request, and runs it again when its client wakes.
    Parked,
}

/// An error has not been written to the client's reply: see [`Engine::answer`].
pub(super) type Dispatched = Result<Outcome, CommandError>;

/// The requests that follow the one at hand, whose values can be swapped in together with its own.
pub(super) trait Pipeline<'r>: Iterator<Item = Request<'r>> + Clone {}

impl<'r, Requests: Iterator<Item = Request<'r>> + Clone> Pipeline<'r> for Requests {}

/// For an origin that cannot park, and so never looks ahead.
pub(super) const NO_PIPELINE: &std::iter::Empty<Request<'static>> = &std::iter::empty();

/// Nearly every command's first argument is a key, and to prefetch a wrong guess is harmless.
#[inline]
pub(super) fn likely_key(request: Request<'_>) -> Option<&[u8]> {
    request.get(1)
}

impl Engine {
    #[inline(always)]
    pub(super) fn dispatch<'r>(
        &mut self,
        id: ClientId,
        origin: Origin,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Dispatched {
        match self.find(origin, request) {
            Ok(row) => self.execute(id, origin, row, request, later),
            Err(error) => Err(self.refuse_unknown(id, origin, request, error)),
        }
    }

    /// Step 1.
    #[inline(always)]
    pub(super) fn find(&self, origin: Origin, request: Request<'_>) -> Result<Row, CommandError> {
        if origin.is_replay() {
            self.commands.find_replayed(request)
        } else {
            self.commands.find(request)
        }
    }

    /// Steps 2 to 5. A queued or blocked command starts here, since its row is known.
    #[inline(always)]
    pub(super) fn execute<'r>(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Dispatched {
        match self.prepare(id, origin, row, request, later) {
            Ok(None) => self.call(id, origin, row, request, later),
            Ok(Some(outcome)) => Ok(outcome),
            Err(error) => Err(self.refuse(id, origin, row, error)),
        }
    }

    /// Steps 2 to 4. `None` if the handler is to be called now.
    #[inline(always)]
    fn prepare<'r>(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Result<Option<Outcome>, CommandError> {
        self.check(id, origin, row, request)?;
        if !origin.may_park() {
            return Ok(None);
        }
        if origin == Origin::Client && self.clients.pause.is_on() && self.hold_if_paused(id, row) {
            return Ok(Some(Outcome::Parked));
        }
        let is_admitted = if self.clients[id].transaction.is_none() {
            self.admit(id, row, request, later)?
        } else if row.has(Flags::NOT_QUEUED) {
            self.admit_in_transaction(id, row, request, later)?
        } else {
            self.queue(id, origin, row, request)?;
            return Ok(Some(Outcome::Answered));
        };
        Ok((!is_admitted).then_some(Outcome::Parked))
    }

    /// Step 5.
    #[inline(always)]
    fn call<'r>(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Dispatched {
        let is_monitored = origin.is_monitored() && !self.metrics.monitors.is_empty();
        // A script is shown before the commands that it calls.
        if is_monitored && row.family == Family::Scripting {
            self.show_to_monitors(id, row, request);
        }
        let started_nanos = self.now.steady_nanos;
        let changes_before = self.store.changes.count;
        let reply_start = self.clients[id].reply.mark();
        self.effects.may_block = origin.may_block();
        self.effects.is_in_script = origin == Origin::Script;

        self.effects.may_defer = origin.may_defer() && self.clients[id].takes_deferred_replies();

        let result = loop {
            let mut result = self.run_handler(id, origin.may_park(), row, request);
            let Err(error) = &mut result else { break result };
            error.repeat_subcommand_of(request);
            self.clients[id].reply.rewind(reply_start);
            if !matches!(error, CommandError::Store(StoreError::NotLoaded)) {
                break result;
            }
            if !self.swap_in_parts(id, row, request, later.clone()) {
                return Ok(Outcome::Parked);
            }
        };

        self.now.advance(&*self.clock);
        self.publish_changes_by(Some(id));
        if self.followers.tracking.is_on() && row.has(Flags::READONLY) {
            self.track_reads(id, row, request);
        }
        if self.propagation.is_on() {
            self.propagate(id, row, request, self.store.changes.count != changes_before);
        }
        if is_monitored && row.family != Family::Scripting {
            self.show_to_monitors(id, row, request);
        }
        let nanos = self.now.steady_nanos - started_nanos;
        let timing = self.take_timing(id, origin, nanos);
        if origin.may_block() && self.effects.block.is_some() {
            self.clients[id].swap_wait.clear();
            return self.block(id, row, request);
        }
        if origin.is_counted() {
            self.count_call(id, row, request, timing, result.is_err());
        }
        result.map(|()| Outcome::Answered)
    }

    /// Writes a command's error, if it had one, as its reply.
    #[inline(always)]
    pub(super) fn answer(&mut self, id: ClientId, dispatched: Dispatched) -> Outcome {
        dispatched.unwrap_or_else(|error| {
            self.reply_with_error(id, &error);
            Outcome::Answered
        })
    }

    /// Nobody reads a primary's replies, so its error stops replication instead.
    #[cold]
    pub(super) fn reply_with_error(&mut self, id: ClientId, error: &CommandError) {
        if self.clients[id].is_primary() {
            return self.with_replication(|it, cx| it.stop_following(cx, id, error));
        }
        if matches!(error, CommandError::Http) {
            tracing::debug!("Closing {}: it speaks HTTP", self.clients[id].peer.address);
            return self.clients[id].kill();
        }
        let text = error.to_string();
        // An error that a script passes on was counted when its command failed.
        if !matches!(error, CommandError::Script(ScriptError::Relayed(_))) {
            self.metrics.stats.note_error(&text);
        }
        match error {
            CommandError::Script(error) => self.clients[id].reply.error_bytes(&error.to_bytes()),
            _ => self.clients[id].reply.error(text),
        }
    }

    /// A transaction's wait belongs to its EXEC, and not to the first command that EXEC runs.
    #[inline(always)]
    fn take_timing(&mut self, id: ClientId, origin: Origin, nanos: u64) -> Timing {
        let parked_nanos =
            if origin.may_park() { self.clients[id].swap_wait.total_nanos() } else { 0 };
        Timing { nanos, blocking_nanos: self.store.take_blocking_nanos(), parked_nanos }
    }

    #[inline]
    pub(super) fn count_call(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        timing: Timing,
        failed: bool,
    ) {
        self.metrics.stats.note_call(row, timing.nanos, failed, self.config.latency_tracking);
        if self.metrics.timings.is_notable(timing) {
            self.metrics.note_timing(
                &mut self.clients[id],
                row,
                request,
                timing,
                &self.config,
                self.now,
            );
        }
    }

    #[cold]
    fn show_to_monitors(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        self.metrics.monitors.show(id, row, request, &mut self.clients, &self.config, self.now);
    }

    /// For a command that does not get as far as its handler. Returns the error to give.
    #[cold]
    fn refuse(
        &mut self,
        id: ClientId,
        origin: Origin,
        row: Row,
        error: CommandError,
    ) -> CommandError {
        self.metrics.stats.note_rejection(row);
        if origin.may_park() {
            self.clients[id].swap_wait.clear();
        }
        if row.has(Flags::RUNS_QUEUE) && origin != Origin::Script {
            self.end_transaction(id);
            return CommandError::ExecRejected(error.into());
        }
        self.clients[id].doom_transaction();
        error
    }

    /// The same for a request that names no command.
    #[cold]
    fn refuse_unknown(
        &mut self,
        id: ClientId,
        origin: Origin,
        request: Request<'_>,
        error: CommandError,
    ) -> CommandError {
        self.clients[id].doom_transaction();
        match (origin, error) {
            (Origin::Script, CommandError::WrongArity(_)) => CommandError::WrongArityInScript,
            (Origin::Script, _) => CommandError::UnknownInScript,
            (Origin::Client | Origin::ClientDuringScript, _) if is_http(request) => {
                CommandError::Http
            }
            (_, error) => error,
        }
    }
}

/// A web page can make a browser send HTTP here, with commands in its body.
fn is_http(request: Request<'_>) -> bool {
    [&b"post"[..], b"host:"].iter().any(|word| request.name().eq_ignore_ascii_case(word))
}
