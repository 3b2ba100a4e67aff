//! The replica's side: calls the primary, takes its answer, and keeps the link alive.

use std::fmt::Display;
use std::time::Duration;

use crate::engine::client::{Modes, State};
use crate::engine::{Client, ClientId, Engine, Peer};
use crate::replication::{Answer, Call, CallError, LinkState};

impl Engine {
    /// A call to the primary, if one is due. Its outcome goes to [`Self::connect_primary`] or
    /// [`Self::fail_call`], unless it has been abandoned by then.
    #[inline]
    pub fn take_call(&mut self) -> Option<Call> {
        let link = self.replication.link.as_mut().filter(|_| !self.store.is_loading)?;
        let progress = link.begin_call(self.now.steady_ms())?;
        let (config, history) = (&self.config, &self.replication.history);
        let user = config.masteruser.iter().filter(|_| config.masterauth.is_some());
        Some(Call {
            primary: link.primary.clone(),
            credentials: user.chain(&config.masterauth).cloned().collect(),
            own_host: config.replica_announce_ip.clone(),
            own_port: match config.replica_announce_port {
                0 => self.surroundings.port,
                port => port,
            },
            point: history.is_recording().then(|| history.now().clone()),
            timeout: Duration::from_secs(config.repl_timeout),
            keeps_dump: !config.save.is_empty(),
            databases: config.databases,
            limits: self.store.limits(),
            dump_path: self.dump_path(),
            progress,
        })
    }

    pub fn fail_call(&mut self, error: &CallError) {
        self.lose_primary(error);
    }

    /// Makes the primary a client, which has already sent `stream_start`.
    pub fn connect_primary(
        &mut self,
        peer: Peer,
        answer: Answer,
        stream_start: &[u8],
    ) -> Result<ClientId, CallError> {
        let mut full_sync = None;
        match answer {
            Answer::Continue { id } => {
                tracing::info!("The primary goes on from its backlog.");
                if id.as_ref().is_some_and(|id| *id != self.replication.history.now().id) {
                    self.replication.history.branch(id);
                    self.drop_replicas();
                }
            }
            Answer::Replace { point, dump } => {
                full_sync = Some((dump.stream_database, point.is_some()));
                self.load_from_primary(dump)?;
                self.replication.history.restart_at(point);
                self.replication.obeyed_changes = self.store.changes.count;
            }
        }
        let mut client = Client::new(peer, true, self.now);
        client.inbox.room().extend_from_slice(stream_start);
        (client.modes, client.state) = (Modes::PRIMARY, State::Throttled);
        let id = self.clients.add(client);
        if let Some(link) = &mut self.replication.link {
            (link.database, link.acknowledges) = full_sync.unwrap_or((link.database, true));
            self.clients[id].database = link.database;
            link.note_up(id);
        }
        self.replication.unapplied = Default::default();
        if !self.is_loading() {
            self.start_applying();
        }
        Ok(id)
    }

    /// Call once the data is where the stream starts. A diskless primary waits to be told so.
    pub(in crate::engine) fn start_applying(&mut self) {
        if let Some(id) = self.primary_client() {
            self.clients[id].last_heard_ms = self.now.steady_ms();
            self.clients.schedule(id);
            self.acknowledge();
        }
    }

    /// Whether the link is up, and the primary's dump has been loaded.
    pub(in crate::engine) fn is_in_step(&self) -> bool {
        self.primary_client().is_some() && !self.is_loading()
    }

    /// Returns whether replication had stopped, and now starts again.
    pub(in crate::engine) fn restart_stopped_link(&mut self) -> bool {
        let link = self.replication.link.as_mut();
        let stopped = link.filter(|link| matches!(link.state, LinkState::Stopped));
        stopped.map(|link| link.state = LinkState::Down { retry_ms: 0 }).is_some()
    }

    /// Ends the link, or the call for one, and tries again soon.
    pub(in crate::engine) fn lose_primary(&mut self, cause: impl Display) {
        self.hang_up_on_primary();
        let link = self.replication.link.iter_mut();
        for link in link.filter(|link| !matches!(link.state, LinkState::Stopped)) {
            link.note_failure(&cause, self.now.steady_ms());
        }
    }

    pub(super) fn primary_client(&self) -> Option<ClientId> {
        self.replication.link.as_ref()?.client()
    }

    pub(super) fn hang_up_on_primary(&mut self) {
        self.primary_client().into_iter().for_each(|id| self.hang_up(id));
    }

    /// While the dump is loading there is no offset to acknowledge, and an empty line must do.
    pub(super) fn acknowledge(&mut self) {
        let link = self.replication.link.as_ref().filter(|link| link.acknowledges);
        let Some(id) = link.and_then(|link| link.client()) else { return };
        let (offset, is_loading) = (self.offset(), self.is_loading());
        self.clients.push(id, &self.config, self.now, |out| match is_loading {
            true => out.raw(b"\n"),
            false => out.bulks(["REPLCONF", "ACK", itoa::Buffer::new().format(offset)].iter()),
        });
    }

    /// Call each second.
    pub(super) fn tend_link(&mut self) {
        let Some(id) = self.primary_client() else { return };
        let (client, now_ms) = (&mut self.clients[id], self.now.steady_ms());
        // The silence is ours while we do not read.
        if !client.wants_input() {
            client.last_heard_ms = now_ms;
        }
        if now_ms - client.last_heard_ms > self.config.repl_timeout * 1000 {
            self.lose_primary("the primary has been silent for repl-timeout");
        } else {
            self.acknowledge();
        }
    }
}
