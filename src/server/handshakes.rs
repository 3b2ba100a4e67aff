//! TLS connections that have yet to finish their handshakes. The engine knows nothing of them.

use std::io::ErrorKind;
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

struct Handshake {
    stream: Stream,
    peer: Peer,
    waker: Waker,
    started: Instant,
}

pub(super) struct Handshakes {
    pending: Slab<Handshake>,
    wakeups: Wakeups<usize>,
    failure_warnings: Throttle,
}

impl Handshakes {
    pub fn new(event_loop: Waker) -> Self {
        Self {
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
        let outcome = unless_blocked(stream.tls.as_mut()?.shake_hands(wire)).transpose()?;
        let Handshake { stream, peer, .. } = self.pending.remove(key);
        let Err(error) = outcome else { return Some((stream, peer)) };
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
        None
    }
}
