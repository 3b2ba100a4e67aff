//! This server's place in replication: its history, its primary and its replicas.
//!
//! A dataset is a [`Position`] in a history: an id, and how many bytes of that history's stream of
//! writes have been applied. Two servers at the same position hold the same data.
//!
//! A primary's history is its propagated writes. A replica's is the bytes that it has applied.
//! Nothing here saves, loads or runs a command.

mod backlog;
mod failover;
mod history;
mod primary;
mod replica;
mod report;

use std::task::Waker;

use ahash::HashMap;

pub use failover::{FailoverError, FailoverRequest, FailoverStep};
pub use history::Position;
pub use primary::Goal;
pub use replica::{Answer, SyncAttempt, SyncError};

use crate::clients::{ClientId, Clients, Modes};
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult};
use crate::config::Config;
use crate::filesystem::Files;
use crate::logging;
use crate::persistence::SavedPosition;
use crate::propagation::{Propagation, Reader};
use crate::resp::Reply;
use crate::spool::Spool;
use crate::store::{Restraints, Store};
use failover::Failover;
use history::History;
use primary::{Introduction, Replica};
use replica::Link;

/// How often each end shows the other that it is alive, when there is nothing else to say.
const HEARTBEAT_MILLIS: u64 = 1000;

/// All that it may use beyond its own state.
pub struct Context<'a> {
    pub config: &'a Config,
    pub now: Now,
    pub clients: &'a mut Clients,
    pub store: &'a mut Store,
    pub stream: &'a mut Propagation,
}

/// The same, to read only.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub config: &'a Config,
    pub now: Now,
    pub clients: &'a Clients,
    pub store: &'a Store,
    pub stream: &'a Propagation,
}

pub struct Replication {
    files: Files,
    /// Woken by the threads that read files for replicas.
    waker: Waker,
    history: History,
    /// The backlog lacks writes that could not be read back from disk, so no replica may be fed from it.
    has_gap: bool,
    replicas: Vec<(ClientId, Replica)>,
    introductions: HashMap<ClientId, Introduction>,
    /// Clients in WAIT or WAITAOF.
    waits: Vec<(ClientId, Goal)>,
    failover: Option<Failover>,
    wants_acknowledgements: bool,
    /// For replicas, once the transaction or script that published them has ended.
    messages: Reply,
    /// Only a replica has one.
    link: Option<Link<ClientId>>,
    /// What the primary has sent of a transaction that has yet to run.
    unapplied: Reply,
    /// The store's count of changes, had only the primary made any. If a replica's differs, clients
    /// have written to it, and its data is not quite its history's.
    primary_changes: u64,
    last_heartbeat_ms: u64,
    last_ping_ms: u64,
    last_replica_ms: u64,
}

impl Replication {
    pub fn new(random: fastrand::Rng, spool: &Spool) -> Self {
        Self {
            files: Files::default(),
            waker: Waker::noop().clone(),
            history: History::new(random),
            has_gap: false,
            replicas: Vec::new(),
            introductions: HashMap::default(),
            waits: Vec::new(),
            failover: None,
            wants_acknowledgements: false,
            messages: Reply::new(Some(spool)),
            link: None,
            unapplied: Reply::new(Some(spool)),
            primary_changes: 0,
            last_heartbeat_ms: 0,
            last_ping_ms: 0,
            last_replica_ms: 0,
        }
    }

    pub fn start(&mut self, files: Files, waker: Waker) {
        self.files = files;
        self.waker = waker;
    }

    pub fn backlog_bytes(&self) -> usize {
        self.history.heap_bytes()
    }

    /// Takes the role that `replicaof` asks for. Returns whether it has begun to follow a primary.
    pub fn take_configured_role(&mut self, cx: &mut Context<'_>) -> bool {
        let old = self.link.as_ref();
        if old.map(|link| &link.primary) == cx.config.replicaof.as_ref() {
            return false;
        }
        let database = old.map_or(0, |link| link.database);
        self.record_writes(cx.stream);
        self.hang_up_on_primary(cx.clients);
        self.drop_replicas(cx.clients);
        if self.link.is_none() {
            self.primary_changes = cx.store.changes.count;
        }
        self.link = cx.config.replicaof.clone().map(|primary| Link::new(primary, database));
        cx.store.restrain(Restraints::REPLICA, self.link.is_some());
        logging::set_replica(self.link.is_some());
        if let Some(link) = &self.link {
            tracing::info!("Now a replica of {}.", link.primary);
        } else {
            tracing::info!("Now a primary.");
            if cx.store.changes.count != self.primary_changes {
                self.history.forget();
            }
            self.history.branch(None);
            self.last_replica_ms = cx.now.steady_ms();
        }
        self.update_reading(cx);
        self.link.is_some()
    }

    /// Where the data is, if another server could hold the same history.
    #[inline]
    pub fn position_to_save(&self, view: View<'_>) -> Option<SavedPosition> {
        let has_own_writes =
            self.link.is_some() && view.store.changes.count != self.primary_changes;
        let is_in_stream = !view.stream.is_in_group() && view.store.changes.is_empty();
        if !self.history.is_recording() || has_own_writes || !is_in_stream {
            return None;
        }
        let database = self.link.as_ref().map_or(0, |link| link.database);
        SavedPosition::new(&self.history.now().id, self.offset(view.stream), database)
    }

    /// Call when start-up has loaded data that was saved at `position`.
    pub fn resume_history(&mut self, cx: &mut Context<'_>, position: SavedPosition) {
        let SavedPosition { id, offset, database } = position;
        if database >= cx.config.databases {
            return;
        }
        let id = String::from_utf8_lossy(&id).into_owned();
        tracing::info!("Replication can go on from offset {offset} of {id}.");
        self.restart_history(cx.store, Some(Position { id, offset }), database);
        if self.link.is_none() {
            // Replicas may have heard of writes that were lost since, so the future gets a new id.
            self.history.branch(None);
            self.last_replica_ms = cx.now.steady_ms();
        }
        self.update_reading(cx);
    }

    /// Call when the data changes in a way that the stream does not tell.
    pub fn forget_history(&mut self, cx: &mut Context<'_>) {
        self.record_writes(cx.stream);
        self.drop_replicas(cx.clients);
        self.history.forget();
        self.update_reading(cx);
    }

    /// Call when a client is going.
    pub fn forget_client(&mut self, cx: &mut Context<'_>, id: ClientId) {
        self.introductions.remove(&id);
        self.waits.retain(|&(waiter, _)| waiter != id);
        if cx.clients[id].modes.contains(Modes::REPLICA) {
            tracing::info!("The replica {} has gone.", cx.clients[id].peer.address);
            self.replicas.retain(|&(replica, _)| replica != id);
        } else if self.primary_client() == Some(id) {
            self.lose_primary(cx, "the connection was closed");
        }
    }

    /// Upkeep, `hz` times a second.
    pub fn tend(&mut self, cx: &mut Context<'_>) {
        self.history.configure(cx.config);
        let now_ms = cx.now.steady_ms();
        if now_ms >= self.last_heartbeat_ms + HEARTBEAT_MILLIS {
            self.last_heartbeat_ms = now_ms;
            self.tend_replicas(cx);
            self.tend_link(cx);
        }
    }

    /// Refuses writes on a replica, or on a primary that is short of replicas.
    pub fn check_role_allows_writes(&self, view: View<'_>) -> CommandResult {
        let config = view.config;
        let wanted = config.min_replicas_to_write;
        match self.link {
            Some(_) if config.replica_read_only && !view.store.is_applying_primary => {
                Err(CommandError::ReadOnlyReplica)
            }
            None if config.min_replicas_max_lag > 0 && self.good_replicas(view) < wanted => {
                Err(CommandError::TooFewReplicas)
            }
            _ => Ok(()),
        }
    }

    /// Whether propagated writes go to the backlog.
    fn is_recording_writes(&self) -> bool {
        self.history.is_recording() && self.link.is_none()
    }

    /// Call when that may have changed.
    fn update_reading(&self, cx: &mut Context<'_>) {
        if self.is_recording_writes() {
            cx.stream.open(Reader::Backlog, &mut cx.store.changes);
        } else {
            cx.stream.close(Reader::Backlog);
        }
    }

    /// Copies to the backlog the propagated writes that it does not have yet.
    fn record_writes(&mut self, stream: &mut Propagation) {
        self.has_gap |= stream.read(Reader::Backlog, |piece| self.history.append(piece)).is_err();
    }

    /// How long the history is, with the writes that have yet to reach the backlog.
    #[inline]
    pub fn offset(&self, stream: &Propagation) -> u64 {
        self.history.now().offset + stream.unread_bytes(Reader::Backlog) as u64
    }
}
