//! The replica's side: connects to the primary, takes its answer, and keeps the link alive.

mod attempt;
mod handshake;
mod link;
mod transfer;

use std::fmt::Display;
use std::time::Duration;

pub use attempt::{SyncAttempt, SyncError};
pub use handshake::Answer;
pub use link::{Link, LinkState};

use super::{Context, Position, Replication};
use crate::acl::Login;
use crate::clients::{Client, ClientId, Clients, Modes, Peer, State};
use crate::clock::Now;
use crate::commands::CommandError;
use crate::config::Config;
use crate::persistence::Landing;
use crate::resp::Request;
use crate::store::Store;
use attempt::Progress;

impl Replication {
    /// An attempt to sync with the primary, if one is due. `port` is the one that we listen on.
    pub fn take_sync_attempt(
        &mut self,
        config: &Config,
        now: Now,
        store: &Store,
        port: u16,
        landing: impl FnOnce() -> Landing,
    ) -> Option<SyncAttempt> {
        let link = self.link.as_mut().filter(|_| !store.is_loading())?;
        let progress = link.begin_attempt(now.steady_ms())?;
        let history = &self.history;
        let user = config.masteruser.iter().filter(|_| config.masterauth.is_some());
        Some(SyncAttempt {
            primary: link.primary.clone(),
            credentials: user.chain(&config.masterauth).cloned().collect(),
            own_host: config.replica_announce_ip.clone(),
            own_port: match config.replica_announce_port {
                0 => port,
                announced => announced,
            },
            position: history.is_recording().then(|| history.now().clone()),
            timeout: Duration::from_secs(config.repl_timeout),
            databases: config.databases,
            limits: store.limits(),
            skips_unsupported: config.skip_unsupported_data,
            landing: landing(),
            is_failover: self.failover.is_some(),
            progress,
        })
    }

    /// The primary goes on from our offset, perhaps under a new `id`.
    pub fn continue_history(&mut self, clients: &mut Clients, id: Option<String>) {
        tracing::info!("The primary goes on from its backlog.");
        if id.as_ref().is_some_and(|id| *id != self.history.now().id) {
            self.history.branch(id);
            self.drop_replicas(clients);
        }
        if let Some(link) = &mut self.link {
            link.acknowledges = true;
        }
    }

    /// The data is giving way to the primary's as of `position`, whose stream has `database` selected.
    pub fn restart_history(&mut self, store: &Store, position: Option<Position>, database: usize) {
        if let Some(link) = &mut self.link {
            link.database = database;
            link.acknowledges = position.is_some();
            // These were offsets in the old history.
            link.synced = None;
            link.awaited_sync = None;
        }
        self.history.restart_at(position);
        self.primary_changes = store.changes.count;
    }

    /// Makes the primary a client, which has already sent `stream_start`.
    pub fn add_primary(
        &mut self,
        cx: &mut Context<'_>,
        peer: Peer,
        stream_start: &[u8],
    ) -> ClientId {
        let mut client = Client::new(peer, Login::TRUSTED, cx.now);
        client.inbox.room().extend_from_slice(stream_start);
        client.modes = Modes::PRIMARY;
        client.state = State::Suspended;
        let id = cx.clients.add(client);
        if let Some(link) = &mut self.link {
            cx.clients[id].database = link.database;
            link.note_up(id);
        }
        self.unapplied.clear();
        if !cx.store.is_loading() {
            self.start_applying(cx);
        }
        id
    }

    /// Call once the data is where the stream starts. A diskless primary waits to be told so.
    pub fn start_applying(&mut self, cx: &mut Context<'_>) {
        if let Some(id) = self.primary_client() {
            cx.clients[id].last_heard_ms = cx.now.steady_ms();
            cx.clients.schedule(id);
            self.acknowledge(cx);
        }
    }

    /// Counts changes to the store as the primary's.
    pub fn note_primary_changes(&mut self, changes: u64) {
        self.primary_changes += changes;
    }

    /// A command has only one encoding as an array, so this gives the primary's own bytes again.
    pub fn note_applied(
        &mut self,
        cx: &mut Context<'_>,
        id: ClientId,
        request: Request<'_>,
        wants_ack: bool,
    ) {
        let client = &cx.clients[id];
        self.unapplied.bulks(request.iter());
        if client.transaction.is_none() {
            self.has_gap |= !self.history.take_all(&mut self.unapplied);
            if let Some(link) = &mut self.link {
                link.database = client.database;
            }
        }
        if wants_ack {
            self.acknowledge(cx);
            if let Some(link) = self.link.as_mut().filter(|link| link.synced.is_some()) {
                link.awaited_sync = Some(self.history.now().offset);
            }
        }
    }

    /// Call with how far the AOF is synced, if it is on. The primary may be waiting for that.
    pub fn note_aof_synced(&mut self, cx: &mut Context<'_>, synced: Option<u64>) {
        let Some(link) = &mut self.link else { return };
        let has_advanced = std::mem::replace(&mut link.synced, synced) != synced;
        if has_advanced && link.awaited_sync.is_some() {
            link.awaited_sync.take_if(|awaited| synced.is_none_or(|synced| synced >= *awaited));
            self.acknowledge(cx);
        }
    }

    /// The data may hold part of a transaction now, so it belongs to no history any more.
    #[cold]
    pub fn stop_following(&mut self, cx: &mut Context<'_>, id: ClientId, error: &CommandError) {
        let Some(link) = self.link.as_mut().filter(|link| link.client() == Some(id)) else {
            return;
        };
        let name = cx.clients[id].last_command.map_or("command", |spec| spec.name);
        link.stop(format_args!("the primary's {name} failed with: {error}"), cx.now.steady_ms());
        cx.clients.hang_up(id);
        self.forget_history(cx);
    }

    /// Whether the link is up, and the primary's dump has been loaded.
    pub fn is_in_step(&self, store: &Store) -> bool {
        self.primary_client().is_some() && !store.is_loading()
    }

    pub fn has_stopped_following(&self) -> bool {
        self.link.as_ref().is_some_and(|link| matches!(link.state, LinkState::Stopped))
    }

    /// Why replication has stopped for good, if it has.
    pub fn stop_cause(&self) -> Option<&str> {
        self.link.as_ref().filter(|_| self.has_stopped_following())?.error.as_deref()
    }

    /// Returns whether replication had stopped, and now starts again.
    pub fn restart_stopped_link(&mut self) -> bool {
        let link = self.link.as_mut();
        let stopped = link.filter(|link| matches!(link.state, LinkState::Stopped));
        stopped.map(|link| link.state = LinkState::Down { retry_ms: 0 }).is_some()
    }

    /// Ends the link, or the attempt for one, and tries again soon.
    pub fn lose_primary(&mut self, cx: &mut Context<'_>, cause: impl Display) {
        self.hang_up_on_primary(cx.clients);
        if !self.has_stopped_following()
            && let Some(link) = &mut self.link
        {
            link.note_failure(&cause, cx.now.steady_ms());
        }
    }

    pub(super) fn primary_client(&self) -> Option<ClientId> {
        self.link.as_ref()?.client()
    }

    pub(super) fn hang_up_on_primary(&self, clients: &mut Clients) {
        if let Some(id) = self.primary_client() {
            clients.hang_up(id);
        }
    }

    /// While the dump is loading there is no offset to acknowledge, and an empty line must do.
    fn acknowledge(&mut self, cx: &mut Context<'_>) {
        let Some(link) = self.link.as_ref().filter(|link| link.acknowledges) else { return };
        let Some(id) = link.client() else { return };
        let mut words = vec!["REPLCONF".into(), "ACK".into(), self.offset(cx.stream).to_string()];
        if let Some(synced) = link.synced {
            words.extend(["FACK".into(), synced.to_string()]);
        }
        let is_loading = cx.store.is_loading();
        cx.clients.push(id, cx.config, cx.now, |out| {
            if is_loading { out.raw(b"\n") } else { out.bulks(words.iter()) }
        });
    }

    /// Call each second.
    pub(super) fn tend_link(&mut self, cx: &mut Context<'_>) {
        let Some(id) = self.primary_client() else { return };
        let client = &mut cx.clients[id];
        let now_ms = cx.now.steady_ms();
        // While this server is not reading the link, the primary cannot be blamed for silence.
        if !client.wants_input() {
            client.last_heard_ms = now_ms;
        }
        if now_ms - client.last_heard_ms > cx.config.repl_timeout * 1000 {
            self.lose_primary(cx, "the primary has been silent for repl-timeout");
        } else {
            self.acknowledge(cx);
        }
    }
}
