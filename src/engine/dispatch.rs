//! From a client's inbox to its replies: look each command up, check it, admit it, call it.

use super::Engine;
use crate::clients::{Client, ClientId, State};
use crate::commands::{CommandError, Family, Row};
use crate::config::Config;
use crate::resp::{Inbox, Request, RequestLimits};
use crate::scripting::ScriptError;

/// Requests parsed at a time. It is also as far as a parked client looks ahead.
const PARSED_AT_ONCE: usize = 128;
/// Table lookups overlap when this many are started together.
const PREFETCHED_AT_ONCE: usize = 16;
const BIG_REPLY_BYTES: usize = 16 << 10;
/// After this long, a client with more to run lets the others have a turn.
const TURN_NANOS: u64 = 1_000_000;

/// Whether a request is done with, or is to be tried again when its client is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    Parked,
}

/// The requests that a client has sent after the one at hand.
pub(super) trait Pipeline<'r>: Iterator<Item = Request<'r>> + Clone {}

impl<'r, Requests: Iterator<Item = Request<'r>> + Clone> Pipeline<'r> for Requests {}

impl Engine {
    /// Runs each of these clients as far as it can go.
    pub fn run_together(&mut self, ids: &[ClientId]) {
        // Clients that do not pipeline have only each other's lookups to overlap with.
        if ids.len() > 1 {
            for &id in ids {
                if let Some(client) = self.clients.get_mut(id).filter(|it| it.state == State::Ready)
                {
                    // A fault comes up again when the client runs.
                    let _ = client.inbox.parse(1, request_limits(client, &self.config));
                }
            }
            let clients = ids.iter().filter_map(|&id| self.clients.get(id));
            self.store.prefetch(clients.filter_map(|client| {
                Some((client.database as u64, likely_key(client.inbox.requests().next()?)?))
            }));
        }
        ids.iter().for_each(|&id| self.run(id));
    }

    /// Runs a client's requests until they run out, or it has to wait.
    pub(super) fn run(&mut self, id: ClientId) {
        let Some(client) = self.clients.get_mut(id) else { return };
        if client.state == State::Scheduled {
            client.state = State::Ready;
        }
        // Handlers need the whole engine, while their arguments point into the inbox.
        let mut inbox = client.lend_inbox();
        self.clients.recount(id);
        let is_drained = self.run_inbox(id, &mut inbox);
        let client = &mut self.clients[id];
        client.return_inbox(inbox);
        if is_drained || client.is_blocked() {
            client.note_drained();
        }
        if client.state != State::Loading {
            self.store.release(id.into());
        }
        self.clients.enforce_output_limit(id, &self.config, self.now);
        self.clients.touch(id);
    }

    /// Returns whether it ran out of requests.
    fn run_inbox(&mut self, id: ClientId, inbox: &mut Inbox) -> bool {
        self.now.advance(&*self.clock);
        let turn_ends = self.now.steady_nanos + TURN_NANOS;
        while self.clients[id].state == State::Ready && !self.is_stopped {
            match inbox.parse(PARSED_AT_ONCE, request_limits(&self.clients[id], &self.config)) {
                Ok(0) => return true,
                Ok(_) if self.now.steady_nanos > turn_ends => self.clients.schedule(id),
                Ok(_) => inbox.consume(self.run_parsed(id, inbox)),
                Err(error) => {
                    tracing::debug!(
                        "Closing {}: protocol error: {error}",
                        self.clients[id].peer.address
                    );
                    self.reply_with_error(id, &CommandError::Protocol(error));
                    self.clients[id].state = State::Closing;
                }
            }
        }
        false
    }

    /// Returns how many requests are done with.
    fn run_parsed(&mut self, id: ClientId, inbox: &Inbox) -> usize {
        let (mut requests, mut done) = (inbox.requests(), 0);
        loop {
            if done % PREFETCHED_AT_ONCE == 0 && inbox.ready() > done + 1 {
                let db = self.store.db(self.clients[id].database);
                db.prefetch(requests.clone().take(PREFETCHED_AT_ONCE).filter_map(likely_key));
            }
            let Some(request) = requests.next() else { return done };
            let unsent = self.clients[id].reply.unsent().len();
            if self.execute(id, request, &requests) == Progress::Parked {
                return done;
            }
            self.serve_blocked();
            self.heed_pause();
            done += 1;
            let client = &mut self.clients[id];
            let reply_bytes = client.reply.unsent().len().saturating_sub(unsent);
            client.pause_if_unread(reply_bytes, || request.iter().map(|word| word.len() + 6).sum());
            if client.state != State::Ready || self.is_stopped {
                return done;
            }
            if reply_bytes > BIG_REPLY_BYTES {
                self.clients.recount(id);
            }
        }
    }

    #[inline]
    fn execute<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Progress {
        if self.scripts.busy.is_some() {
            return self.execute_while_busy(id, request);
        }
        self.store.now = self.now;
        if !self.clients[id].is_plain() || self.clients.pause.deadline().is_some() {
            return self.execute_in_modes(id, request, later);
        }
        let row = match self.commands.find(request) {
            Ok(row) => row,
            Err(error) => {
                self.reject(id, None, request, error);
                return Progress::Done;
            }
        };
        match self.check(id, row, request).and_then(|()| self.admit(id, row, request, later)) {
            Ok(Progress::Done) => self.call(id, row, request),
            Ok(Progress::Parked) => return Progress::Parked,
            Err(error) => self.reject(id, Some(row), request, error),
        }
        Progress::Done
    }

    /// Runs a command that has passed every check.
    #[inline]
    pub(super) fn call(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        if self.metrics.monitors.is_empty() {
            self.invoke(id, row, request);
        } else {
            self.invoke_monitored(id, row, request);
        }
    }

    /// A script is shown before the commands that it calls.
    #[cold]
    fn invoke_monitored(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        let show = |this: &mut Self| {
            this.metrics.monitors.show(id, row, request, &mut this.clients, &this.config, this.now)
        };
        if row.family == Family::Scripting {
            show(self);
            self.invoke(id, row, request);
        } else {
            self.invoke(id, row, request);
            show(self);
        }
    }

    /// Runs a command's handler, for the first time or not. Returns false if it has blocked.
    #[inline]
    pub(super) fn invoke(&mut self, id: ClientId, row: Row, request: Request<'_>) -> bool {
        let (started, changes_before) = (self.now.steady_nanos, self.store.changes.count);
        let start = self.clients[id].reply.mark();
        let outcome = self.run_handler(id, row, request);
        if let Err(error) = &outcome {
            self.clients[id].reply.rewind(start);
            self.reply_with_error(id, error);
        }
        self.now.advance(&*self.clock);
        self.publish_changes();
        if self.propagation.is_on() {
            self.propagate(id, row, request, self.store.changes.count != changes_before);
        }
        if self.effects.block.is_some() {
            self.block(id, row, request);
            return false;
        }
        self.note_call(id, row, request, self.now.steady_nanos - started, outcome.is_err());
        true
    }

    /// Counts a command that has been answered.
    #[inline]
    pub(super) fn note_call(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        nanos: u64,
        failed: bool,
    ) {
        self.metrics.stats.note_call(row, nanos, failed, self.config.latency_tracking);
        if self.metrics.timings.is_notable(nanos) {
            self.metrics.timings.note_call(&self.clients[id], row, request, nanos, self.now);
        }
    }

    #[cold]
    pub(super) fn reject(
        &mut self,
        id: ClientId,
        row: Option<Row>,
        request: Request<'_>,
        mut error: CommandError,
    ) {
        // A web page can make a browser send HTTP here, with commands in its body.
        if [&b"post"[..], b"host:"].iter().any(|word| request.name().eq_ignore_ascii_case(word)) {
            tracing::debug!("Closing {}: it speaks HTTP", self.clients[id].peer.address);
            return self.clients[id].kill();
        }
        row.into_iter().for_each(|row| self.metrics.stats.note_rejection(row));
        if row.is_some_and(|row| row.spec.name == "exec") {
            self.end_transaction(id);
            error = CommandError::ExecRejected(error.into());
        } else if let Some(transaction) = &mut self.clients[id].transaction {
            transaction.is_doomed = true;
        }
        self.reply_with_error(id, &error);
    }

    #[cold]
    pub(super) fn reply_with_error(&mut self, id: ClientId, error: &CommandError) {
        if self.clients[id].is_primary() {
            return self.with_replication(|it, cx| it.stop_following(cx, id, error));
        }
        let text = error.to_string();
        if !matches!(error, CommandError::Script(ScriptError::Relayed(_))) {
            self.metrics.stats.note_error(&text);
        }
        self.clients[id].reply.error(text);
    }
}

#[inline]
fn request_limits(client: &Client, config: &Config) -> RequestLimits {
    RequestLimits {
        longest_argument: if client.is_primary() { usize::MAX } else { config.proto_max_bulk_len },
        authenticated: client.is_authorized(config),
    }
}

/// Nearly every command's first argument is a key, and to prefetch a wrong guess is harmless.
#[inline]
fn likely_key(request: Request<'_>) -> Option<&[u8]> {
    request.get(1)
}
