//! TLS connections that have yet to finish their handshakes. The engine knows nothing of them.

use std::io::{self, ErrorKind};
use std::task::Waker;
use std::time::{Duration, Instant};

use slab::Slab;

use super::socket::{Wire, unless_blocked};
use super::stream::Stream;
use super::wakeups::Wakeups;
use crate::engine::Peer;
use crate::logging::Throttle;

/// A connection that has not finished by then is closed, since it takes a client's place.
const TIMEOUT: Duration = Duration::from_secs(30);
/// A step can take a millisecond, so a crowd of new connections must not have a round to itself.
const STEPS_PER_ROUND: usize = 4;
/// A handshake may always have been sent this much, which holds any usual ClientHello. The engine
/// allows for it in the RAM of a connection.
const USUAL_INPUT_BYTES: usize = 3 << 10;
/// What the handshakes of all threads together may have been sent beyond that. A client sends its
/// certificates in one go with the end of its handshake, so even a crowd uses little of this.
const EXCESS_BYTES: usize = 4 << 20;

struct Handshake {
    stream: Stream,
    peer: Peer,
    waker: Waker,
    started: Instant,
}

impl Handshake {
    fn excess_bytes(&self) -> usize {
        let retained = self.stream.tls.as_ref().map_or(0, |tls| tls.retained_bytes());
        retained.saturating_sub(USUAL_INPUT_BYTES)
    }
}

pub(super) struct Handshakes {
    most_excess_bytes: usize,
    pending: Slab<Handshake>,
    wakeups: Wakeups<usize>,
    failure_warnings: Throttle,
}

impl Handshakes {
    /// For one of the `threads` that make handshakes.
    pub fn new(event_loop: Waker, threads: usize) -> Self {
        Self {
            most_excess_bytes: EXCESS_BYTES / threads,
            pending: Slab::new(),
            wakeups: Wakeups::new(event_loop),
            failure_warnings: Throttle::new(Duration::from_secs(10)),
        }
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn add(&mut self, stream: Stream, peer: Peer) {
        let entry = self.pending.vacant_entry();
        let waker = self.wakeups.waker_for(entry.key());
        waker.wake_by_ref();
        entry.insert(Handshake { stream, peer, waker, started: Instant::now() });
    }

    /// Goes on with a few whose sockets are ready, and returns those that have finished.
    pub fn advance_ready(&mut self) -> Vec<(Stream, Peer)> {
        let ready: Vec<_> = self.wakeups.take().take(STEPS_PER_ROUND).collect();
        ready.into_iter().filter_map(|key| self.advance(key, true)).collect()
    }

    pub fn has_ready(&self) -> bool {
        !self.wakeups.is_empty()
    }

    /// Goes on with all of them, without asking the runtime.
    pub fn advance_all_now(&mut self) -> Vec<(Stream, Peer)> {
        let all: Vec<_> = self.pending.iter().map(|(key, _)| key).collect();
        all.into_iter().filter_map(|key| self.advance(key, false)).collect()
    }

    pub fn close_overdue(&mut self) {
        self.pending.retain(|_, handshake| handshake.started.elapsed() < TIMEOUT);
    }

    fn advance(&mut self, key: usize, asks_runtime: bool) -> Option<(Stream, Peer)> {
        let Handshake { stream, waker, .. } = self.pending.get_mut(key)?;
        let wire = &mut Wire { socket: &mut stream.socket, waker: asks_runtime.then_some(waker) };
        match unless_blocked(stream.tls.as_mut()?.shake_hands(wire)) {
            Ok(Some(())) => return self.pending.try_remove(key).map(|it| (it.stream, it.peer)),
            Ok(None) if self.pending[key].excess_bytes() > 0 => self.keep_to_budget(),
            Ok(None) => {}
            Err(error) => self.fail(key, &error),
        }
        None
    }

    /// Closes those that have been sent most.
    fn keep_to_budget(&mut self) {
        loop {
            let excesses = self.pending.iter().map(|(key, it)| (it.excess_bytes(), key));
            let total: usize = excesses.clone().map(|(bytes, _)| bytes).sum();
            let biggest = excesses.max().filter(|_| total > self.most_excess_bytes);
            let Some((_, key)) = biggest else { return };
            self.fail(key, &io::Error::other("unfinished handshakes take too much RAM"));
        }
    }

    fn fail(&mut self, key: usize, error: &io::Error) {
        let Handshake { stream, peer, .. } = self.pending.remove(key);
        stream.close();
        let message = format_args!("The TLS handshake with {} failed: {error}", peer.address);
        // Health checks connect and hang up all day.
        let has_hung_up =
            matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        if !has_hung_up && self.failure_warnings.allows() {
            tracing::warn!("{message}");
        } else {
            tracing::debug!("{message}");
        }
    }
}
