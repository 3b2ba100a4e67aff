//! One connection's state.

use super::deferred::Deferred;
use super::labels::Labels;
use super::lanes::{MOST_LIGHT_BYTES, Scale, Weight};
use super::swap_wait::{Delay, SwapWait};
use super::transaction::Transaction;
use crate::acl::Login;
use crate::clock::Now;
use crate::commands::DeferredReply;
use crate::commands::{Flags, Row, Spec};
use crate::config::{Config, OutputBufferLimits};
use crate::quota::Charge;
use crate::resp::{Inbox, Mark, Reply, RequestLimits};
use crate::store::Retry;
use crate::values::{PartResult, Parts};

/// Past this much in unsent replies, a client whose replies outweigh its requests is paused.
/// It is still read from, since it may be sending a whole pipeline before it reads.
const UNSENT_BUDGET: usize = 256 << 10;
/// Buffers up to this size are kept between requests, until the client has been idle for a while.
pub(crate) const KEPT_BUFFER_BYTES: usize = 256 << 10;
const IDLE_MILLIS: u64 = 2000;
/// What a request counts for beyond its size, since its reply is not known yet.
const REQUEST_WEIGHT_BYTES: usize = 1 << 10;
/// Its state, and what the server and the runtime keep for its socket.
pub(crate) const CONNECTION_BYTES: usize = size_of::<Client>() + 512;
/// What rustls keeps for a session, with certificates of up to the usual size.
pub(crate) const TLS_SESSION_BYTES: usize = 8 << 10;
const USUAL_CERTIFICATE_BYTES: usize = 2 << 10;

#[derive(Clone, Debug, Default)]
pub struct Peer {
    pub address: String,
    pub local_address: String,
    pub descriptor: i32,
    /// On the loopback interface or the Unix socket.
    pub is_local: bool,
    pub is_unix: bool,
    pub is_tls: bool,
    /// The size of the certificates that it has shown, which its TLS session keeps.
    pub certificate_bytes: usize,
    /// The users that its TLS certificate names. It starts as the first that exists and is on.
    pub certified_users: Vec<Vec<u8>>,
}

impl Peer {
    /// The RAM that its connection takes, apart from buffers.
    pub(crate) fn connection_bytes(&self) -> usize {
        let session_bytes =
            TLS_SESSION_BYTES + self.certificate_bytes.saturating_sub(USUAL_CERTIFICATE_BYTES);
        CONNECTION_BYTES + if self.is_tls { session_bytes } else { 0 }
    }
}

/// Whether a client's next command can run, or what it waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Ready,
    /// It has had its share of this round, and goes on in the next.
    Scheduled,
    /// Parked until its values have been read from the swap file.
    SwappingIn,
    /// Parked until swapping has made room.
    Throttled,
    /// Parked until the snapshot has caught up with writes.
    BehindSnapshot,
    /// Waits for the server to finish loading data, or to shut down.
    Suspended,
    /// Paused until it has read some of its replies.
    Unread,
    /// Its next request is big, and waits for its turn to be in RAM.
    AwaitingTurn,
    /// In a blocking command.
    Blocked,
    /// Held back by CLIENT PAUSE.
    Paused,
    /// To be closed once its replies are sent.
    Closing,
}

bitflags::bitflags! {
    /// What sets a client apart from a plain one.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Modes: u16 {
        const SUBSCRIBER = 1;
        const MONITOR = 1 << 1;
        const REPLY_OFF = 1 << 2;
        const SKIP_REPLY = 1 << 3;
        /// Becomes `SKIP_REPLY` when the running command ends.
        const SKIP_NEXT_REPLY = 1 << 4;
        const NO_TOUCH = 1 << 5;
        const NO_EVICT = 1 << 6;
        /// The two ends of a replication link.
        const PRIMARY = 1 << 7;
        const REPLICA = 1 << 8;
        /// CLIENT TRACKING has named it, so pushes may come during its own commands.
        const GETS_INVALIDATIONS = 1 << 9;
        /// It has asked for the Lua debugger, so it does not mean its next EVAL to take effect.
        const WANTS_DEBUGGER = 1 << 10;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct InputSize {
    pub pending: usize,
    pub allocated: usize,
    /// How much of what is pending is on disk.
    pub spilled: usize,
}

pub struct Client {
    pub inbox: Inbox,
    pub reply: Reply,
    pub peer: Peer,
    pub(crate) state: State,
    /// Its next command has had its turn for memory, and does not queue again after a swap-in.
    pub(crate) is_admitted: bool,
    pub(crate) swap_wait: SwapWait,
    /// For its next command, if that has had to wait for parts.
    pub(crate) retry: Retry,
    deferred: Option<Box<Deferred>>,
    /// Whether it has a turn to hold a big request in RAM.
    pub(super) has_turn: bool,
    /// What it has been sent. That counts for half each time that it sends more.
    recent_bytes: usize,
    /// What its last batch of requests counted for.
    batch_bytes: usize,
    /// It is light while those two and its reply come to at most this.
    light_bytes: usize,
    pub(crate) input_has_ended: bool,
    pub(super) is_touched: bool,
    /// Its buffers' part in the total of all clients.
    pub(super) counted_bytes: usize,
    /// The same for `maxmemory-clients`.
    pub(super) weighed_bytes: usize,
    /// For the connection itself.
    pub(super) charge: Option<Charge>,
    pub(crate) login: Login,
    pub(crate) database: usize,
    pub(crate) modes: Modes,
    pub(crate) transaction: Option<Box<Transaction>>,
    pub(crate) labels: Labels,
    pub(crate) last_command: Option<&'static Spec>,
    /// The inbox's size, while dispatch has borrowed it.
    borrowed_input: Option<InputSize>,
    /// Pushes that came during its own command, and must not land inside the reply.
    held_pushes: Option<Reply>,
    /// At most this much of what is unsent is pushes.
    pushed_bytes: usize,
    over_soft_limit_since_ms: Option<u64>,
    pub(crate) connected_ms: u64,
    pub(crate) last_active_ms: u64,
    pub(crate) last_heard_ms: u64,
    /// Where the replicas' stream was after its last write.
    pub(crate) written_offset: u64,
    /// The same in this server's own stream of writes, which is what its AOF counts in.
    pub(crate) written_stream_offset: u64,
    /// For a replica, how much the backlog has to hold for its sake.
    pub(crate) owed_bytes: usize,
}

impl Client {
    pub(crate) fn new(peer: Peer, login: Login, now: Now) -> Self {
        Self {
            inbox: Inbox::default(),
            reply: Reply::default(),
            peer,
            state: State::Ready,
            is_admitted: false,
            swap_wait: SwapWait::default(),
            retry: Retry::default(),
            deferred: None,
            has_turn: false,
            recent_bytes: 0,
            batch_bytes: 0,
            light_bytes: MOST_LIGHT_BYTES,
            input_has_ended: false,
            is_touched: false,
            counted_bytes: 0,
            weighed_bytes: 0,
            charge: None,
            login,
            database: 0,
            modes: Modes::empty(),
            transaction: None,
            labels: Labels::default(),
            last_command: None,
            borrowed_input: None,
            held_pushes: None,
            pushed_bytes: 0,
            over_soft_limit_since_ms: None,
            connected_ms: now.steady_ms(),
            last_active_ms: now.steady_ms(),
            last_heard_ms: now.steady_ms(),
            written_offset: 0,
            written_stream_offset: 0,
            owed_bytes: 0,
        }
    }

    /// A client with no connection, for a script's commands or the AOF's. MONITOR shows `name`.
    pub(super) fn internal(name: &str) -> Self {
        let peer = Peer { address: name.into(), is_local: true, ..Peer::default() };
        Self::new(peer, Login::TRUSTED, Now::default())
    }

    pub(crate) fn drop_replies(&mut self) {
        self.reply.clear();
        self.reply.shrink(KEPT_BUFFER_BYTES);
    }

    /// A client that waits on swap is not read from, which slows a writer at its source.
    /// A blocked one is, so that its disconnection is seen.
    #[inline]
    pub fn wants_input(&self) -> bool {
        (matches!(self.state, State::Ready | State::Unread) || self.is_blocked())
            && !self.input_has_ended
    }

    #[inline]
    pub(crate) fn request_limits(&self, config: &Config) -> RequestLimits {
        RequestLimits {
            longest_argument: if self.is_primary() {
                usize::MAX
            } else {
                config.proto_max_bulk_len
            },
            authenticated: !self.login.needs_password(),
        }
    }

    /// Whether only the server's own work stands between it and its next command.
    pub(super) fn is_about_to_run(&self) -> bool {
        matches!(self.state, State::Scheduled | State::SwappingIn | State::Throttled)
    }

    /// Whether nothing is left but to close the connection.
    #[inline]
    pub fn is_finished(&self) -> bool {
        self.state == State::Closing && self.reply.is_empty()
    }

    /// The commands that `row` would run, if it is EXEC.
    pub(crate) fn transaction_run_by(&self, row: Row) -> Option<&Transaction> {
        self.transaction.as_deref().filter(|_| row.has(Flags::RUNS_QUEUE))
    }

    /// Makes the next EXEC fail, if MULTI has begun.
    pub(crate) fn doom_transaction(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.doom();
        }
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.parked_for().is_some()
    }

    #[inline]
    pub(crate) fn parked_for(&self) -> Option<Delay> {
        match self.state {
            State::SwappingIn => Some(Delay::SwapIn),
            State::Throttled | State::BehindSnapshot => Some(Delay::Throttle),
            _ => None,
        }
    }

    #[inline]
    pub fn is_blocked(&self) -> bool {
        matches!(self.state, State::Blocked | State::Paused)
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.modes.is_empty() && self.transaction.is_none()
    }

    #[inline]
    pub(crate) fn is_primary(&self) -> bool {
        self.modes.contains(Modes::PRIMARY)
    }

    /// Call when its inbox, which the caller has taken, has been parsed.
    #[inline]
    pub(crate) fn note_batch(&mut self, inbox: &Inbox, scale: &mut Scale) {
        if inbox.ready() > 0 {
            let bytes = inbox.pending_bytes() + inbox.ready() * REQUEST_WEIGHT_BYTES;
            self.batch_bytes = if inbox.was_filled() { 2 * bytes } else { bytes };
            self.light_bytes = scale.note_turn(self.recent_bytes + self.batch_bytes);
        }
    }

    /// A guess at how much work its next turn will be. A replication link must never fall behind.
    #[inline]
    pub(crate) fn weight(&self) -> Weight {
        let is_light = self.recent_bytes + self.reply.len() + self.batch_bytes <= self.light_bytes
            && !self.has_deferred();
        if is_light || self.is_link() { Weight::Light } else { Weight::Heavy }
    }

    /// Whether it is one end of a replication link.
    #[inline]
    pub(crate) fn is_link(&self) -> bool {
        self.modes.intersects(Modes::PRIMARY | Modes::REPLICA)
    }

    /// In RESP2 a message looks like a reply, so such a client may run only a few commands.
    pub(crate) fn is_resp2_subscriber(&self) -> bool {
        self.modes.contains(Modes::SUBSCRIBER) && !self.reply.is_resp3()
    }

    /// Whether it is silent only because it waits for the server.
    pub(super) fn is_exempt_from_timeout(&self) -> bool {
        self.is_parked()
            || self.is_blocked()
            || matches!(self.state, State::Scheduled | State::Suspended | State::AwaitingTurn)
            || self
                .modes
                .intersects(Modes::SUBSCRIBER | Modes::MONITOR | Modes::PRIMARY | Modes::REPLICA)
    }

    pub(crate) fn take_inbox(&mut self) -> Inbox {
        self.borrowed_input = Some(self.input_size());
        std::mem::take(&mut self.inbox)
    }

    pub(crate) fn return_inbox(&mut self, inbox: Inbox) {
        self.inbox = inbox;
        self.borrowed_input = None;
    }

    #[inline]
    pub(crate) fn input_size(&self) -> InputSize {
        self.borrowed_input.unwrap_or_else(|| InputSize {
            pending: self.inbox.pending_bytes(),
            allocated: self.inbox.heap_bytes(),
            spilled: self.inbox.spilled_bytes(),
        })
    }

    /// What `client-query-buffer-limit` is compared with.
    pub(crate) fn unexecuted_bytes(&self) -> usize {
        self.inbox.pending_bytes() + self.transaction.as_deref().map_or(0, Transaction::bytes)
    }

    /// Holds pushes back until [`Self::end_reply`].
    pub(crate) fn begin_reply(&mut self) -> Mark {
        self.held_pushes = Some(self.reply.sibling());
        self.reply.mark()
    }

    /// `start` is where the reply began, or `None` if the command has yet to be answered.
    pub(crate) fn end_reply(&mut self, start: Option<Mark>) {
        if let Some(start) = start {
            if self.modes.intersects(Modes::REPLY_OFF | Modes::SKIP_REPLY) {
                self.reply.rewind(start);
            }
            self.modes.set(Modes::SKIP_REPLY, self.modes.contains(Modes::SKIP_NEXT_REPLY));
            self.modes.remove(Modes::SKIP_NEXT_REPLY);
        }
        match self.held_pushes.take() {
            Some(mut pushes) => self.reply.take_from(&mut pushes, usize::MAX),
            // The client was killed during its command, so its buffer has only the tail of a reply.
            None => self.kill(),
        }
    }

    pub(crate) fn skip_next_reply(&mut self) {
        // A plain client's command is not followed by `end_reply`.
        let will_end_reply = self.held_pushes.is_some();
        self.modes |= if will_end_reply { Modes::SKIP_NEXT_REPLY } else { Modes::SKIP_REPLY };
    }

    /// Has `write` add something that it did not ask for.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Reply)) {
        let protocol = self.reply.protocol;
        let after_deferred = self.deferred.as_mut().map(|deferred| &mut deferred.later);
        let out = self.held_pushes.as_mut().or(after_deferred).unwrap_or(&mut self.reply);
        out.protocol = protocol;
        let before = out.len();
        write(out);
        self.pushed_bytes += out.len() - before;
    }

    pub(super) fn exceeds_output_limit(&mut self, limits: &OutputBufferLimits, now: Now) -> bool {
        let (limit, unsent) = match self.sum_of_outputs(Reply::len) {
            _ if self.modes.contains(Modes::REPLICA) => (limits.replica, self.owed_bytes),
            // Subscribers and monitors are sent what they did not ask for, so only closing them
            // can bound their output.
            unsent if self.modes.intersects(Modes::SUBSCRIBER | Modes::MONITOR) => {
                (limits.pubsub, unsent)
            }
            // The same goes for invalidations, but not for the replies among them.
            unsent if (1..=self.pushed_bytes.min(unsent)).contains(&limits.pubsub.hard) => {
                return true;
            }
            unsent => (limits.normal, unsent),
        };
        let reaches = |bytes: usize| bytes > 0 && unsent >= bytes;
        let since = self.over_soft_limit_since_ms.unwrap_or(now.steady_ms());
        self.over_soft_limit_since_ms = reaches(limit.soft).then_some(since);
        reaches(limit.hard)
            || reaches(limit.soft)
                && now.steady_ms().saturating_sub(since) / 1000 > limit.soft_seconds
    }

    /// Over its replies, and the output that waits for a reply to be finished.
    #[inline]
    fn sum_of_outputs(&self, size: impl Fn(&Reply) -> usize) -> usize {
        size(&self.reply)
            + self.held_pushes.as_ref().map_or(0, &size)
            + self.deferred.as_ref().map_or(0, |deferred| size(&deferred.later))
    }

    fn outputs_mut(&mut self) -> impl Iterator<Item = &mut Reply> {
        let later = self.deferred.as_mut().map(|deferred| &mut deferred.later);
        [Some(&mut self.reply), self.held_pushes.as_mut(), later].into_iter().flatten()
    }

    /// Closes it without sending what is unsent.
    pub(crate) fn kill(&mut self) {
        self.reply = self.reply.sibling();
        self.held_pushes = None;
        self.deferred = None;
        self.state = State::Closing;
    }

    /// Nobody reads a primary's replies, or those that CLIENT REPLY has silenced.
    #[inline]
    pub(crate) fn takes_deferred_replies(&self) -> bool {
        !self.modes.intersects(Modes::PRIMARY | Modes::REPLY_OFF | Modes::SKIP_REPLY)
    }

    #[inline]
    pub(crate) fn has_deferred(&self) -> bool {
        self.deferred.is_some()
    }

    /// Takes the replies that its last command has deferred, each with its place in the output.
    pub(crate) fn defer(&mut self, replies: impl Iterator<Item = (Mark, DeferredReply)>) {
        if self.state != State::Closing && self.takes_deferred_replies() {
            self.deferred = Deferred::new(replies, &mut self.reply).map(Box::new);
        }
    }

    /// Takes one step of the first deferred reply.
    pub(crate) fn advance_deferred(&mut self, parts: &mut Parts<'_>) -> PartResult<()> {
        if let Some(deferred) = &mut self.deferred
            && deferred.advance(parts, &mut self.reply)?
        {
            self.deferred = None;
        }
        Ok(())
    }

    /// Returns whether it has to read some of its replies before any more are written.
    pub(crate) fn pause_while_unread(&mut self) -> bool {
        self.pause_if_unread(1, || 0);
        self.state == State::Unread
    }

    /// Call after each command, with how much its reply added.
    #[inline]
    pub(crate) fn pause_if_unread(
        &mut self,
        reply_bytes: usize,
        request_bytes: impl FnOnce() -> usize,
    ) {
        if self.reply.len() >= UNSENT_BUDGET
            && self.state == State::Ready
            && reply_bytes > request_bytes()
            && !self.is_link()
        {
            self.state = State::Unread;
        }
    }

    /// Returns whether it was paused and can now go on.
    pub(crate) fn note_sent(&mut self, count: usize, now: Now) -> bool {
        self.reply.mark_sent(count);
        // So two small requests after any reply, a client is light again.
        self.recent_bytes = (self.recent_bytes + count).min(3 * MOST_LIGHT_BYTES);
        if self.deferred.is_none() {
            self.pushed_bytes = self.pushed_bytes.min(self.reply.len());
        }
        self.last_active_ms = now.steady_ms();
        let can_go_on = self.state == State::Unread && self.reply.len() <= UNSENT_BUDGET / 2;
        // A long reply's next step is quicker to write to whichever buffer was freed last.
        let keeps_more = can_go_on && self.deferred.is_none();
        self.reply.shrink(if keeps_more { 16 * KEPT_BUFFER_BYTES } else { KEPT_BUFFER_BYTES });
        can_go_on
    }

    pub(crate) fn note_received(&mut self, count: usize, now: Now) {
        self.inbox.note_received();
        self.recent_bytes /= 2;
        self.input_has_ended |= count == 0;
        self.last_heard_ms = now.steady_ms();
        self.last_active_ms = self.last_heard_ms;
    }

    /// Call when all complete requests have run.
    pub(crate) fn note_drained(&mut self) {
        if !self.inbox.is_inside_request() {
            self.inbox.shrink(KEPT_BUFFER_BYTES);
        }
        if self.input_has_ended {
            self.state = State::Closing;
        }
    }

    pub(crate) fn idle_ms(&self, now: Now) -> u64 {
        now.steady_ms().saturating_sub(self.last_active_ms)
    }

    pub(super) fn shrink_if_idle(&mut self, now: Now) {
        if self.idle_ms(now) > IDLE_MILLIS {
            self.shrink();
        }
    }
}

/// The RAM of its buffers.
impl Client {
    /// Without what is in the spool's queues.
    #[inline]
    pub(crate) fn buffer_bytes(&self) -> usize {
        self.input_size().allocated
            + self.sum_of_outputs(Reply::heap_bytes)
            + self.transaction.as_deref().map_or(0, Transaction::heap_bytes)
    }

    /// All that is held for it, in RAM or on disk, alone or shared.
    pub(crate) fn total_bytes(&self) -> usize {
        size_of::<Self>()
            + self.buffer_bytes()
            + self.input_size().spilled
            + self.sum_of_outputs(Reply::queued_len)
            + self.transaction.as_deref().map_or(0, Transaction::spilled_bytes)
    }

    /// Its part of the quota, without what it follows.
    pub(crate) fn charged_bytes(&self) -> usize {
        self.charge.as_ref().map_or(0, Charge::bytes)
            + self.labels.charged_bytes()
            + self.deferred.as_ref().map_or(0, |deferred| deferred.charged_bytes())
    }

    /// Frees the buffers that hold little or nothing.
    pub(super) fn shrink(&mut self) {
        if !self.has_turn {
            self.inbox.shrink(0);
        }
        self.reply.shrink(0);
    }

    pub(super) fn spill_queued(&mut self) {
        self.outputs_mut().for_each(Reply::spill_queued);
    }

    /// Moves its replies to disk, and the commands that it has queued.
    pub(super) fn spill_output(&mut self) {
        self.outputs_mut().for_each(Reply::spill);
        if let Some(transaction) = &mut self.transaction {
            transaction.spill();
        }
    }
}
