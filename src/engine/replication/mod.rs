//! The server's role, and what that role refuses.
//!
//! A primary's history is its propagated writes. A replica's is the bytes that it has applied.

mod applying;
mod feeding;
mod following;
mod report;
mod waiting;

use ahash::HashMap;

use super::client::Modes;
use super::table::Row;
use super::{ClientId, CommandTable, Engine};
use crate::commands::{CommandError, CommandResult, Flags};
use crate::replication::{History, Introduction, Link, Replica};
use crate::resp::Reply;

/// How often each end shows the other that it is alive, when there is nothing else to say.
const HEARTBEAT_MILLIS: u64 = 1000;

pub(super) struct Replication {
    history: History,
    replicas: Vec<(ClientId, Replica)>,
    introductions: HashMap<ClientId, Introduction>,
    /// Clients in WAIT, and how many replicas each waits for.
    waits: Vec<(ClientId, usize)>,
    wants_acknowledgements: bool,
    /// Only a replica has one.
    link: Option<Link<ClientId>>,
    /// A primary uses commands' own names, whatever `rename-command` says here.
    commands: CommandTable,
    /// What the primary has sent of a transaction that has yet to run.
    unapplied: Reply,
    /// The store's count of changes, had only the primary made any. If a replica's differs, clients
    /// have written to it, and its data is not quite its history's.
    obeyed_changes: u64,
    last_heartbeat_ms: u64,
    last_ping_ms: u64,
    last_replica_ms: u64,
}

impl Replication {
    pub fn new(random: fastrand::Rng) -> Self {
        Self {
            history: History::new(random),
            replicas: Vec::new(),
            introductions: HashMap::default(),
            waits: Vec::new(),
            wants_acknowledgements: false,
            link: None,
            commands: CommandTable::unrenamed(),
            unapplied: Reply::default(),
            obeyed_changes: 0,
            last_heartbeat_ms: 0,
            last_ping_ms: 0,
            last_replica_ms: 0,
        }
    }

    pub fn backlog_bytes(&self) -> usize {
        self.history.heap_bytes()
    }
}

impl Engine {
    #[inline]
    pub(super) fn is_replica(&self) -> bool {
        self.store.is_replica()
    }

    /// Whether propagated writes go to the backlog.
    #[inline]
    pub(super) fn is_recording_writes(&self) -> bool {
        self.replication.history.is_recording() && !self.is_replica()
    }

    /// Takes the role that `replicaof` asks for. Never call it inside a transaction.
    pub(super) fn take_configured_role(&mut self) {
        let old = self.replication.link.as_ref();
        if old.map(|link| &link.primary) == self.config.replicaof.as_ref() {
            return;
        }
        let database = old.map_or(0, |link| link.database);
        self.commit_log();
        self.hang_up_on_primary();
        self.drop_replicas();
        let primary = self.config.replicaof.clone();
        if !self.is_replica() {
            self.replication.obeyed_changes = self.store.changes.count;
        }
        self.store.set_replica(primary.is_some());
        self.replication.link = primary.map(|primary| Link::new(primary, database));
        if let Some(link) = &self.replication.link {
            tracing::info!("Now a replica of {}.", link.primary);
            let blocked = self.clients.iter().filter(|(_, client)| client.is_blocked());
            for id in blocked.map(|(id, _)| id).collect::<Vec<_>>() {
                self.give_up_waiting(id, Some(CommandError::UnblockedByRole));
            }
        } else {
            tracing::info!("Now a primary.");
            if self.store.changes.count != self.replication.obeyed_changes {
                self.replication.history.forget();
            }
            self.replication.history.branch(None);
            self.replication.last_replica_ms = self.now.steady_ms();
        }
        self.update_propagating();
    }

    /// Call when the data changes in a way that the stream does not tell.
    pub(super) fn forget_history(&mut self) {
        self.commit_log();
        self.drop_replicas();
        self.replication.history.forget();
        self.update_propagating();
    }

    /// Call when a client has gone.
    pub(super) fn forget_in_replication(&mut self, id: ClientId) {
        self.replication.introductions.remove(&id);
        self.replication.waits.retain(|&(waiter, _)| waiter != id);
        if self.clients[id].modes.contains(Modes::REPLICA) {
            tracing::info!("The replica {} has gone.", self.clients[id].peer.address);
            self.replication.replicas.retain(|&(replica, _)| replica != id);
        } else if self.primary_client() == Some(id) {
            self.lose_primary("the connection was closed");
        }
    }

    pub(super) fn tend_replication(&mut self) {
        let now_ms = self.now.steady_ms();
        if now_ms >= self.replication.last_heartbeat_ms + HEARTBEAT_MILLIS {
            self.replication.last_heartbeat_ms = now_ms;
            self.tend_replicas();
            self.tend_link();
        }
    }

    /// Refuses what a replica, or a primary short of replicas, may not do.
    #[inline]
    pub(super) fn check_replication(&self, id: ClientId, row: Row) -> CommandResult {
        if self.is_replica() || self.config.min_replicas_to_write > 0 {
            self.check_against_role(id, row)
        } else {
            Ok(())
        }
    }

    fn check_against_role(&self, id: ClientId, row: Row) -> CommandResult {
        let executed = self.clients[id].transaction.as_ref().filter(|_| row.spec.name == "exec");
        if executed.map_or(row.spec.flags, |queue| queue.flags()).contains(Flags::WRITE) {
            self.check_role_allows_writes()?;
        }
        let needs_fresh_data = self.is_replica()
            && !self.config.replica_serve_stale_data
            && !row.spec.flags.intersects(Flags::LOADING | Flags::ADMIN);
        if needs_fresh_data && !self.is_in_step() { Err(CommandError::PrimaryDown) } else { Ok(()) }
    }

    pub(super) fn check_role_allows_writes(&self) -> CommandResult {
        let wanted = self.config.min_replicas_to_write;
        match self.is_replica() {
            true if self.config.replica_read_only && !self.store.is_obeying => {
                Err(CommandError::ReadOnlyReplica)
            }
            false if self.config.min_replicas_max_lag > 0 && self.good_replicas() < wanted => {
                Err(CommandError::TooFewReplicas)
            }
            _ => Ok(()),
        }
    }

    fn hang_up(&mut self, id: ClientId) {
        self.clients[id].kill();
        self.clients.touch(id);
    }
}
