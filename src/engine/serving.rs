//! Gives a client its turn: parses its inbox, and hands each request to `dispatch`.
//!
//! A light client runs as soon as its input comes. A heavy one does so only while that holds nobody
//! up. Otherwise it is scheduled, and the sockets are served between the slices of such clients.

use super::Engine;
use super::dispatch::{NO_PIPELINE, Outcome, Pipeline, likely_key};
use super::origin::Origin;
use crate::clients::{ClientId, KEPT_BUFFER_BYTES, Modes, State, Weight};
use crate::commands::Flags;
use crate::keyspace::Prefetcher;
use crate::resp::{Inbox, Request};

/// Requests parsed at a time. It is also as far as a parked client looks ahead.
pub(super) const PARSED_AT_ONCE: usize = 128;
/// A pipeline's keys are prefetched this far ahead, so that commands run while the cache fills.
const PREFETCHED_AHEAD: usize = 2 * Prefetcher::LAG;
/// A reply this big is counted in the clients' memory at once, not at the end of the turn.
const BIG_REPLY_BYTES: usize = 16 << 10;
/// Replies are sent once there are this many, while the CPU's cache still has them.
const SENT_AT_ONCE_BYTES: usize = 512 << 10;
/// After this long, a client with more to run lets the others have a turn.
const TURN_NANOS: u64 = 1_000_000;
/// While light clients are about, a slice ends after this long with the next heavy client. It is
/// still many times what a round costs by itself.
const SHORT_SLICE_NANOS: u64 = TURN_NANOS / 10;
/// They count as about for this long after one has run.
const LIGHT_MEMORY_NANOS: u64 = 10 * TURN_NANOS;

impl Engine {
    /// Runs each of these clients as far as it can go.
    pub fn run_together(&mut self, ids: &[ClientId]) {
        self.keep_buffers_to_budget();
        // Clients that do not pipeline have only each other's lookups to overlap with.
        if ids.len() > 1 {
            for &id in ids {
                if let Some(client) = self.clients.get_mut(id).filter(|it| it.state == State::Ready)
                {
                    // A protocol error is met again, and reported, when the client runs.
                    let _ = client.inbox.parse(1, client.request_limits(&self.config));
                }
            }
            let clients = ids.iter().filter_map(|&id| self.clients.get(id));
            self.store.prefetch(clients.filter_map(|client| {
                Some((client.database as u64, likely_key(client.inbox.requests().next()?)?))
            }));
        }
        for &id in ids {
            let is_ready = || self.clients.get(id).is_some_and(|it| it.state == State::Ready);
            // It is better to send the replies so far than to move them to disk.
            if self.clients.is_over_budget(0) && self.scripts.busy.is_none() && is_ready() {
                self.clients.schedule(id);
            } else {
                let is_late = self.is_late_for_heavy_clients();
                self.take_turn(id, is_late);
                if self
                    .clients
                    .get(id)
                    .is_some_and(|it| it.weight() == Weight::Light && !it.is_link())
                {
                    self.expects_light_until_nanos = self.now.steady_nanos + LIGHT_MEMORY_NANOS;
                }
            }
        }
    }

    /// When replies wait for a sync, a longer round holds up nobody and makes fewer syncs.
    #[inline]
    fn is_late_for_heavy_clients(&self) -> bool {
        let round_nanos = self.now.steady_nanos - self.round_started.steady_nanos;
        round_nanos > self.heavy_slice_nanos()
            && self.scripts.busy.is_none()
            && !self.is_awaiting_sync()
    }

    #[inline]
    fn heavy_slice_nanos(&self) -> u64 {
        let expects_light = self.now.steady_nanos < self.expects_light_until_nanos;
        if expects_light { SHORT_SLICE_NANOS } else { 2 * TURN_NANOS }
    }

    /// Runs the clients that have been scheduled.
    pub(super) fn run_scheduled(&mut self) {
        self.run_a_slice(self.clients.scheduled_count(), |engine| {
            engine.clients.next_scheduled().inspect(|&(id, _)| engine.run(id))
        });
    }

    /// Calls `run_next` up to `count` times, until it has nobody to run. Once that has taken a
    /// while, or made much to send, the rest wait until the sockets have been served.
    pub(super) fn run_a_slice(
        &mut self,
        count: usize,
        run_next: impl Fn(&mut Self) -> Option<(ClientId, Weight)>,
    ) {
        let started = self.now.steady_nanos;
        let most_bytes = self.clients.buffer_bytes() + SENT_AT_ONCE_BYTES;
        for _ in 0..count {
            let Some((_, weight)) = run_next(self) else { break };
            let nanos = self.now.steady_nanos - started;
            if nanos > TURN_NANOS
                || self.clients.buffer_bytes() > most_bytes
                || weight == Weight::Heavy
                    && nanos > self.heavy_slice_nanos()
                    && !self.is_awaiting_sync()
            {
                break;
            }
        }
    }

    /// Runs a client's requests until they run out, or it has to wait.
    pub(super) fn run(&mut self, id: ClientId) {
        self.take_turn(id, false);
    }

    /// The same, but if the round `is_late` it is scheduled as soon as it shows itself to be heavy.
    fn take_turn(&mut self, id: ClientId, is_late: bool) {
        self.clients.relieve_if_far_over_budget();
        let Some(client) = self.clients.get_mut(id) else { return };
        if client.state == State::Scheduled {
            client.state = State::Ready;
        }
        // Handlers need the whole engine, while their arguments point into the inbox.
        let mut inbox = client.take_inbox();
        self.clients.recount(id);
        let is_drained = self.run_inbox(id, &mut inbox, is_late);
        let client = &mut self.clients[id];
        client.return_inbox(inbox);
        if let Some(delay) = client.parked_for() {
            client.swap_wait.begin(delay, self.now.steady_nanos);
        }
        if is_drained || client.is_blocked() {
            client.note_drained();
        }
        self.end_turn(id);
        self.clients.enforce_output_limit(id, &self.config, self.now);
        self.clients.touch(id);
        if self.scripts.busy.is_none() {
            self.clients.evict_if_over_limit();
        }
    }

    /// Returns whether it ran out of requests.
    fn run_inbox(&mut self, id: ClientId, inbox: &mut Inbox, is_late: bool) -> bool {
        self.now.advance(&*self.clock);
        self.clients[id].swap_wait.end(self.now.steady_nanos);
        let turn_ends = self.now.steady_nanos + TURN_NANOS;
        while self.clients[id].state == State::Ready && !self.is_stopped {
            if self.clients[id].has_deferred()
                && !is_late
                && self.scripts.busy.is_none()
                && self.now.steady_nanos <= turn_ends
            {
                self.send_deferred(id);
                continue;
            } else if self.clients[id].has_deferred() {
                self.clients.schedule(id);
                break;
            }
            let client = &mut self.clients[id];
            let parsed = inbox.parse(PARSED_AT_ONCE, client.request_limits(&self.config));
            client.note_batch(inbox, &mut self.scale);
            let must_yield =
                self.now.steady_nanos > turn_ends || is_late && client.weight() == Weight::Heavy;
            match parsed {
                Ok(0) if inbox.is_spilled() && self.bring_back_requests(id, inbox) => {}
                Ok(0) => return true,
                Ok(_) if must_yield => self.clients.schedule(id),
                Ok(_) => {
                    let done = self.run_parsed(id, inbox, is_late);
                    inbox.consume(done);
                    if done > 0 && self.clients.end_request_turn(id) {
                        inbox.shrink(KEPT_BUFFER_BYTES);
                    }
                }
                Err(error) => self.refuse_input(id, error.into()),
            }
        }
        false
    }

    /// Returns how many requests are done with.
    fn run_parsed(&mut self, id: ClientId, inbox: &Inbox, is_late: bool) -> usize {
        let mut requests = inbox.requests();
        let mut done = 0;
        let mut keys_ahead = requests.clone().map(likely_key);
        let mut prefetcher = Prefetcher::default();
        let mut steps_due = if inbox.ready() > 1 { PREFETCHED_AHEAD } else { 0 };
        loop {
            let Some(request) = requests.next() else { return done };
            let keyspace = self.store.keyspace();
            let table = keyspace.table_of(self.clients[id].database);
            for _ in 0..std::mem::replace(&mut steps_due, 1) {
                let key = keys_ahead.next().flatten();
                prefetcher.step(keyspace, key.map(|key| (table, keyspace.hash(key))));
            }
            let unsent = self.clients[id].reply.len();
            if self.serve(id, request, &requests) == Outcome::Parked {
                return done;
            }
            self.hand_over_deferred(id);
            self.serve_blocked();
            self.heed_pause();
            done += 1;
            let client = &mut self.clients[id];
            let reply_bytes = client.reply.len().saturating_sub(unsent);
            client.pause_if_unread(reply_bytes, || request.iter().map(|word| word.len() + 6).sum());
            if client.state != State::Ready || client.has_deferred() || self.is_stopped {
                return done;
            }
            if reply_bytes > BIG_REPLY_BYTES {
                self.clients.recount(id);
                if is_late && self.clients[id].weight() == Weight::Heavy {
                    return done;
                }
            }
        }
    }

    #[inline]
    fn serve<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Outcome {
        if self.scripts.busy.is_some() {
            return self.serve_during_script(id, request);
        }
        self.store.now = self.now;
        if !self.clients[id].is_plain() {
            return self.serve_in_modes(id, request, later);
        }
        let dispatched = self.dispatch(id, Origin::Client, request, later);
        self.answer(id, dispatched)
    }

    /// For a replication link, and for a client that gets pushes, silences replies or is in MULTI.
    #[inline(never)]
    fn serve_in_modes<'r>(
        &mut self,
        id: ClientId,
        request: Request<'r>,
        later: &impl Pipeline<'r>,
    ) -> Outcome {
        if self.clients[id].is_primary() {
            return self.apply_from_primary(id, request, later);
        }
        if self.clients[id].modes.contains(Modes::REPLICA) {
            self.hear_replica(id, request);
            return Outcome::Answered;
        }
        let mut start = self.clients[id].begin_reply();
        let dispatched = self.dispatch(id, Origin::Client, request, later);
        let succeeded = self.clients[id].last_command.filter(|_| dispatched.is_ok());
        let flags = succeeded.map_or(Flags::empty(), |spec| spec.flags);
        let outcome = self.answer(id, dispatched);
        let client = &mut self.clients[id];
        if flags.contains(Flags::PUSHES) && client.transaction.is_none() {
            // CLIENT REPLY does not silence pushes, so they do not count as the reply.
            start = client.reply.mark();
        }
        client.end_reply((outcome == Outcome::Answered).then_some(start));
        let keeps_caching = outcome == Outcome::Parked
            || client.transaction.is_some()
            || flags.contains(Flags::SETS_CACHING);
        if !keeps_caching && client.modes.contains(Modes::GETS_INVALIDATIONS) {
            self.followers.tracking.set_caching(id, false);
        }
        outcome
    }

    /// The store's time must stand still, and no key may be evicted, until the script has ended.
    #[cold]
    fn serve_during_script(&mut self, id: ClientId, request: Request<'_>) -> Outcome {
        if self.clients[id].modes.intersects(Modes::PRIMARY | Modes::REPLICA) {
            // A replication link cannot be told to try again, so it waits.
            self.clients.schedule(id);
            return Outcome::Parked;
        }
        let start = self.clients[id].begin_reply();
        let dispatched = self.dispatch(id, Origin::ClientDuringScript, request, NO_PIPELINE);
        let outcome = self.answer(id, dispatched);
        self.clients[id].end_reply(Some(start));
        outcome
    }
}
