//! One connection's state.

use crate::clock::Now;
use crate::resp::{Inbox, Reply};

/// Past this much in unsent replies, a client whose replies outweigh its requests is paused.
/// It is still read from, since it may be sending a whole pipeline before it reads.
const UNSENT_BUDGET: usize = 256 << 10;
/// Buffers up to this size are kept between requests, until the client has been idle for a while.
const KEPT_BUFFER_BYTES: usize = 256 << 10;
const IDLE_MILLIS: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub address: String,
    pub local_address: String,
    pub descriptor: i32,
    /// On the loopback interface or the Unix socket.
    pub is_local: bool,
    pub is_unix: bool,
}

/// Whether a client's next command can run, or what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// It has had its share of this round, and goes on in the next.
    Scheduled,
    /// Parked until values have been loaded.
    Loading,
    /// Parked until swapping has made room.
    Throttled,
    /// Paused until it has read some of its replies.
    Unread,
    /// To be closed once its replies are sent.
    Closing,
}

pub struct Client {
    pub inbox: Inbox,
    pub reply: Reply,
    pub peer: Peer,
    pub(super) state: State,
    /// Its next command has been let in against the memory budget, and keeps that right.
    pub(super) is_admitted: bool,
    pub(super) input_has_ended: bool,
    pub(super) is_touched: bool,
    pub(super) is_authenticated: bool,
    pub(super) database: usize,
    pub(super) name: Vec<u8>,
    pub(super) last_active_ms: u64,
}

impl Client {
    pub(super) fn new(peer: Peer, is_authenticated: bool, now: Now) -> Self {
        Self {
            inbox: Inbox::default(),
            reply: Reply::default(),
            peer,
            state: State::Ready,
            is_admitted: false,
            input_has_ended: false,
            is_touched: false,
            is_authenticated,
            database: 0,
            name: Vec::new(),
            last_active_ms: now.steady_ms(),
        }
    }

    /// A client that waits on swap is not read from, which slows a writer at its source.
    #[inline]
    pub fn wants_input(&self) -> bool {
        matches!(self.state, State::Ready | State::Unread) && !self.input_has_ended
    }

    /// Whether nothing is left but to close the connection.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.state == State::Closing && self.reply.unsent().is_empty()
    }

    pub(super) fn is_parked(&self) -> bool {
        matches!(self.state, State::Loading | State::Throttled)
    }

    /// Closes it without sending what is unsent.
    pub(super) fn kill(&mut self) {
        self.reply = Reply::default();
        self.state = State::Closing;
    }

    /// Call after each command, with how much its reply added.
    #[inline]
    pub(super) fn pause_if_unread(
        &mut self,
        reply_bytes: usize,
        request_bytes: impl FnOnce() -> usize,
    ) {
        if self.reply.unsent().len() > UNSENT_BUDGET
            && self.state == State::Ready
            && reply_bytes > request_bytes()
        {
            self.state = State::Unread;
        }
    }

    /// Returns whether it was paused and can now go on.
    pub(super) fn note_sent(&mut self, count: usize, now: Now) -> bool {
        self.reply.mark_sent(count);
        self.last_active_ms = now.steady_ms();
        let can_go_on =
            self.state == State::Unread && self.reply.unsent().len() <= UNSENT_BUDGET / 2;
        self.reply.shrink(if can_go_on { 16 * KEPT_BUFFER_BYTES } else { KEPT_BUFFER_BYTES });
        can_go_on
    }

    pub(super) fn note_received(&mut self, count: usize, now: Now) {
        self.input_has_ended |= count == 0;
        self.last_active_ms = now.steady_ms();
    }

    /// Call when all complete requests have run.
    pub(super) fn note_drained(&mut self) {
        self.inbox.shrink(KEPT_BUFFER_BYTES);
        if self.input_has_ended {
            self.state = State::Closing;
        }
    }

    pub(super) fn idle_ms(&self, now: Now) -> u64 {
        now.steady_ms().saturating_sub(self.last_active_ms)
    }

    pub(super) fn shrink_if_idle(&mut self, now: Now) {
        if self.idle_ms(now) > IDLE_MILLIS {
            self.inbox.shrink(0);
            self.reply.shrink(0);
        }
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.inbox.heap_bytes() + self.reply.heap_bytes()
    }
}
