//! From a client's inbox to its replies: look each command up, check it, admit it, call it.

use super::client::State;
use super::table::{Handler, Row};
use super::{ClientId, Engine};
use crate::commands::{Args, CommandError, CommandResult, Context, Flags};
use crate::resp::{Inbox, Request, RequestLimits};

/// Requests parsed at a time. It is also as far as a parked client looks ahead.
const PARSED_AT_ONCE: usize = 128;
/// Table lookups overlap when this many are started together.
const PREFETCHED_AT_ONCE: usize = 16;
/// After this long, a client with more to run lets the others have a turn.
const TURN_NANOS: u64 = 1_000_000;

/// Whether a request is done with, or is to be tried again when its client is woken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    Parked,
}

impl Engine {
    /// Runs a client's requests until they run out, or it has to wait.
    pub(super) fn run(&mut self, id: ClientId) {
        let Some(client) = self.clients.get_mut(id) else { return };
        if client.state == State::Scheduled {
            client.state = State::Ready;
        }
        // Handlers need the whole engine, while their arguments point into the inbox.
        let mut inbox = std::mem::take(&mut client.inbox);
        let is_drained = self.run_inbox(id, &mut inbox);
        let client = &mut self.clients[id];
        client.inbox = inbox;
        if is_drained {
            client.note_drained();
        }
        if client.state != State::Loading {
            self.store.release(id.into());
        }
        self.clients.touch(id);
    }

    /// Returns whether it ran out of requests.
    fn run_inbox(&mut self, id: ClientId, inbox: &mut Inbox) -> bool {
        self.now.advance(&*self.clock);
        let turn_ends = self.now.steady_nanos + TURN_NANOS;
        while self.clients[id].state == State::Ready && !self.is_stopped {
            let limits = RequestLimits {
                longest_argument: self.config.proto_max_bulk_len,
                authenticated: self.is_authenticated(id),
            };
            match inbox.parse(PARSED_AT_ONCE, limits) {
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
                // Nearly every command's first argument is a key, and a wrong guess is harmless.
                let keys =
                    requests.clone().take(PREFETCHED_AT_ONCE).filter_map(|request| request.get(1));
                keys.for_each(|key| db.prefetch(key));
            }
            let Some(request) = requests.next() else { return done };
            let unsent = self.clients[id].reply.unsent().len();
            if self.execute(id, request, &requests) == Progress::Parked {
                return done;
            }
            done += 1;
            let client = &mut self.clients[id];
            let reply_bytes = client.reply.unsent().len().saturating_sub(unsent);
            client.pause_if_unread(reply_bytes, || request.iter().map(|word| word.len() + 6).sum());
            if client.state != State::Ready || self.is_stopped {
                return done;
            }
        }
    }

    #[inline]
    fn execute<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &(impl Iterator<Item = Request<'r>> + Clone),
    ) -> Progress {
        self.store.now = self.now;
        let row = match self.commands.find(request) {
            Ok(row) => row,
            Err(error) => return self.reject(id, None, request, &error),
        };
        match self.check(id, row, request).and_then(|()| self.admit(id, row, request, later)) {
            Ok(Progress::Done) => self.call(id, row, request),
            Ok(Progress::Parked) => return Progress::Parked,
            Err(error) => return self.reject(id, Some(row), request, &error),
        }
        Progress::Done
    }

    #[inline]
    fn check(&self, id: ClientId, row: Row, request: Request<'_>) -> CommandResult {
        if !row.spec.arity.allows(request.len()) {
            return Err(CommandError::WrongArity(row.spec.name));
        }
        if !self.is_authenticated(id) && !row.spec.flags.contains(Flags::NO_AUTH) {
            return Err(CommandError::NotAuthenticated);
        }
        Ok(())
    }

    #[inline]
    pub(super) fn is_authenticated(&self, id: ClientId) -> bool {
        self.clients[id].is_authenticated || self.config.requirepass.is_none()
    }

    /// Runs a command that has passed every check.
    #[inline]
    pub(super) fn call(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        let args = &mut Args::new(row.spec.name, request.skip(row.name_words.into()));
        let client = &mut self.clients[id];
        let start = client.reply.mark();
        let outcome = match row.handler {
            Handler::Data(handler) => {
                let mut db = self.store.db(client.database);
                db.counts_hits = row.spec.flags.contains(Flags::READONLY);
                let (reply, effects, config) = (&mut client.reply, &mut self.effects, &self.config);
                handler(&mut Context { db, reply, effects, config }, args)
            }
            Handler::Admin(handler) => handler(self, id, args),
        };
        if let Err(error) = &outcome {
            self.clients[id].reply.rewind(start);
            self.reply_with_error(id, error);
        }
        let nanos = self.now.advance(&*self.clock);
        self.stats.note_call(row, nanos, outcome.is_err());
        self.publish_changes();
    }

    /// Tells whoever follows keys what has happened to them.
    #[inline]
    pub(super) fn publish_changes(&mut self) {
        if !self.store.changes.is_empty() {
            self.store.changes.drain(|_| {});
        }
    }

    #[cold]
    fn reject(
        &mut self,
        id: ClientId,
        row: Option<Row>,
        request: Request<'_>,
        error: &CommandError,
    ) -> Progress {
        // A web page can make a browser send HTTP here, with commands in its body.
        if [&b"post"[..], b"host:"].iter().any(|word| request.name().eq_ignore_ascii_case(word)) {
            tracing::debug!("Closing {}: it speaks HTTP", self.clients[id].peer.address);
            self.clients[id].kill();
            return Progress::Done;
        }
        row.into_iter().for_each(|row| self.stats.note_rejection(row));
        self.reply_with_error(id, error);
        Progress::Done
    }

    #[cold]
    fn reply_with_error(&mut self, id: ClientId, error: &CommandError) {
        let text = error.to_string();
        self.stats.note_error(&text);
        self.clients[id].reply.error(text);
    }
}
