//! Runs clients' commands, one at a time, and knows who waits for what.
//!
//! The engine is synchronous and touches no socket. Its caller appends bytes to a client's inbox,
//! sends what is in its reply, runs the swap jobs that come out, and supplies the clock and the
//! seed. So a test can drive it, hold or fail any job, and replay it all.
//!
//! Start at `dispatch`, the one path that every command takes. The engine owns the parts below it,
//! which never see it: `contexts` and `handlers` give each just what it needs.

mod blocking;
mod changes;
mod checks;
mod contexts;
mod control;
mod dialects;
mod dispatch;
mod handlers;
mod loading;
mod modes;
mod origin;
mod parking;
mod rationing;
mod receiving;
mod replaying;
mod roles;
mod saving;
mod scripts;
mod sending;
mod serving;
mod stopping;
#[cfg(test)]
mod tests;
mod waiting;

use std::path::Path;
use std::time::Duration;

pub use handlers::command_table;
pub use scripts::SocketPoller;

pub use crate::clients::{Client, ClientId, Peer};
pub use crate::metrics::Surroundings;
pub use crate::persistence::{PersistenceError, find_index};

use crate::acl::{Acl, Environment, Log, Login, Users, UsersError};
use crate::clients::{Clients, Followers, Lanes, Scale, Tracking};
use crate::clock::{Clock, Now};
use crate::commands::{CommandTable, Effects, RenameError};
use crate::config::{AppendFsync, Config};
use crate::metrics::Metrics;
use crate::persistence::Persistence;
use crate::propagation::{Propagation, Reader};
use crate::replication::Replication;
use crate::store::Store;
use crate::vm::{Done, Job, Vm};
use handlers::Handler;
use scripts::Scripts;
use stopping::Stopping;

/// A mistake in the configuration that shows only against the command table.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Rename(#[from] RenameError),
    #[error(transparent)]
    Users(#[from] UsersError),
}

/// Why a new connection is turned away. The text is its error reply.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("ERR max number of clients reached")]
    TooManyClients,
    #[error("ERR max number of clients reached: vm-max-memory has no room for more")]
    NoRoom,
    #[error(
        "DENIED pagedis is running in protected mode: no password is set, so it accepts connections \
         only from the loopback interface. Set requirepass, or turn protected-mode off if the \
         network itself is trusted."
    )]
    Protected,
}

pub struct Engine {
    config: Config,
    /// Set when CONFIG SET has changed something that the caller may have to apply.
    is_reconfigured: bool,
    clock: Box<dyn Clock>,
    now: Now,
    round_started: Now,
    commands: CommandTable,
    handlers: Box<[Handler]>,
    store: Store,
    acl: Acl,
    clients: Clients,
    /// Clients whose values have come, and that have yet to run.
    woken: Lanes,
    /// Clients that wait for memory.
    throttled: Lanes,
    scale: Scale,
    /// Until then, a light client is likely to be back soon, so heavy ones get short slices.
    expects_light_until_nanos: u64,
    /// Whether memory was above `maxmemory` when the running command was admitted.
    is_out_of_memory: bool,
    /// The client that the AOF's commands run on.
    aof_client: ClientId,
    followers: Followers,
    effects: Effects,
    propagation: Propagation,
    persistence: Persistence,
    replication: Replication,
    scripts: Scripts,
    metrics: Metrics,
    pub surroundings: Surroundings,
    /// Clients whose `CONFIG SET appendonly yes` is answered once the AOF has its base.
    aof_askers: Vec<ClientId>,
    stopping: Option<Stopping>,
    is_stopped: bool,
    /// Why it has stopped, if it was not asked to.
    fatal: Option<PersistenceError>,
}

impl Engine {
    pub fn new(
        config: Config,
        vm: Option<Vm>,
        clock: Box<dyn Clock>,
        seed: u64,
    ) -> Result<Self, StartError> {
        let now = Now::read(&*clock);
        let commands = command_table(&config.rename_command)?;
        let users = Users::configured(Environment { commands: &commands, config: &config })?;
        let mut clients = Clients::default();
        clients.configure(&config);
        let spool = clients.spool().clone();
        let quota = clients.quota().clone();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut store = Store::new(&config, vm, now, random.u64(..));
        store.changes.spill_to(&spool);
        let mut engine = Self {
            store,
            metrics: Metrics::new(commands.rows().len(), &config, now),
            surroundings: Surroundings::new(now, &mut random),
            config,
            is_reconfigured: false,
            clock,
            now,
            round_started: now,
            commands,
            handlers: handlers::handlers(),
            scripts: Scripts::new(clients.add_internal("lua")),
            aof_client: clients.add_internal("aof"),
            clients,
            acl: Acl { users, log: Log::default() },
            is_out_of_memory: false,
            woken: Lanes::default(),
            throttled: Lanes::default(),
            scale: Scale::default(),
            expects_light_until_nanos: 0,
            followers: Followers::new(&quota),
            effects: Effects::new(&spool, &quota),
            propagation: Propagation::new(&spool),
            persistence: Persistence::new(now),
            replication: Replication::new(random.fork(), &spool),
            aof_askers: Vec::new(),
            stopping: None,
            is_stopped: false,
            fatal: None,
        };
        spool.set_ram_limit(engine.store.swap_threshold());
        engine.update_quota();
        engine.take_configured_role();
        Ok(engine)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The configuration, if it has changed since the last call.
    pub fn take_new_config(&mut self) -> Option<&Config> {
        std::mem::take(&mut self.is_reconfigured).then_some(&self.config)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Lets buffers that RAM has no room for go to files in `folder`.
    pub fn spill_buffers_to(&mut self, folder: &Path) {
        self.clients.spool().set_place(folder, u64::MAX);
    }

    pub fn connect(&mut self, peer: Peer) -> Result<ClientId, Refusal> {
        let users = &self.acl.users;
        let refusal = if self.clients.len() >= self.surroundings.most_clients {
            Refusal::TooManyClients
        } else if !self.has_room_for_connection(&peer, 0) {
            Refusal::NoRoom
        } else if self.config.protected_mode && users.default_user().is_open() && !peer.is_local {
            Refusal::Protected
        } else {
            self.metrics.stats.connections += 1;
            let mut certified = peer.certified_users.iter().filter_map(|name| users.get(name));
            let login = match certified.find(|user| user.is_enabled()) {
                Some(user) => Login::authenticated(user),
                None => Login::by_default(users.default_user()),
            };
            return Ok(self.clients.add(Client::new(peer, login, self.now)));
        };
        self.metrics.stats.rejected_connections += 1;
        Err(refusal)
    }

    pub fn disconnect(&mut self, id: ClientId) {
        if self.clients.get_mut(id).is_some() {
            self.unpark(id);
            self.with_replication(|it, cx| it.forget_client(cx, id));
            self.leave_modes(id);
            self.clients.remove(id);
        }
    }

    #[inline]
    pub fn client_mut(&mut self, id: ClientId) -> Option<&mut Client> {
        self.clients.get_mut(id)
    }

    /// Notes that `count` bytes of a client's replies have been sent.
    pub fn note_sent(&mut self, id: ClientId, count: usize) {
        self.metrics.stats.output_bytes += count as u64;
        self.metrics.stats.writes += 1;
        if self.clients.get_mut(id).is_some_and(|client| client.note_sent(count, self.now)) {
            self.clients.schedule(id);
        }
        self.clients.recount(id);
    }

    /// The same for a socket thread's write, during which the client may have been killed or been
    /// given more to send.
    #[inline]
    pub fn note_relayed_output(&mut self, id: ClientId, count: usize) {
        let count = count.min(self.clients[id].reply.len());
        if count > 0 {
            self.metrics.stats.threaded_writes += 1;
            self.note_sent(id, count);
        }
        if !self.clients[id].reply.is_empty() || self.clients[id].is_finished() {
            self.clients.touch(id);
        }
    }

    /// Has [`Self::commit_writes`] name this client.
    pub fn touch(&mut self, id: ClientId) {
        self.clients.touch(id);
    }

    /// Commits the writes made so far: they go to the AOF, and then to replicas. Call it before
    /// sending any reply. Adds to `ids` the clients that have replies to send, want input again, or
    /// are to be closed.
    pub fn commit_writes(&mut self, ids: &mut Vec<ClientId>) {
        let offset = self.replication.offset(&self.propagation);
        // A full sync costs what checkpoints are there to avoid, so it is spared even after a crash.
        let position = self.config.vm_checkpoints.then(|| self.position_to_save()).flatten();
        if !self.with_persistence(|it, cx| it.commit_aof(cx, offset, position)) {
            self.clients.kill_those_with_new_replies();
        }
        self.share_aof_progress();
        self.with_replication(Replication::feed_replicas);
        // Evicting keys would only make these bigger.
        let buffers = self.propagation.heap_bytes() + self.replication.backlog_bytes();
        self.store.set_uncounted_bytes(buffers + self.persistence.unwritten_bytes());
        if self.followers.tracking.has_unannounced() {
            self.with_tracking(Tracking::announce);
        }
        self.clients.take_touched(ids);
    }

    /// Whether [`Self::commit_writes`] would give more of the stream to a replica that has its dump.
    pub fn can_feed_stream(&self) -> bool {
        self.replication.replicas_to_feed(&self.clients).any(|replica| replica.is_streaming())
    }

    /// Whether replies wait for a sync, so that it pays to gather more of them first.
    pub fn is_awaiting_sync(&self) -> bool {
        self.config.appendfsync == AppendFsync::Always
            && self.propagation.unread_bytes(Reader::Aof) > 0
    }

    /// Call before each round of work.
    pub fn read_clock(&mut self) {
        self.now = Now::read(&*self.clock);
        self.store.now = self.now;
        self.round_started = self.now;
    }

    pub fn take_jobs(&mut self) -> impl Iterator<Item = Job> {
        self.store.take_jobs()
    }

    /// Takes a job's result. The clients that it was for run in the next [`Self::resume`].
    pub fn complete(&mut self, done: Done) {
        self.store.complete(done);
    }

    /// Runs the clients that can go on without new input.
    pub fn resume(&mut self) {
        if self.clients.pause.deadline().is_some_and(|deadline| deadline <= self.now.steady_nanos) {
            self.clients.unpause();
        }
        self.heed_pause();
        self.time_out_blocked();
        self.keep_buffers_to_budget();
        self.clients.give_turns(self.now);
        self.resume_parked();
        self.schedule_snapshot_waiters();
        self.run_scheduled();
    }

    /// How soon [`Self::resume`] will have a timeout to act on.
    pub fn time_to_deadline(&self) -> Option<Duration> {
        let blocked = self.followers.blocked.first_deadline().map(|(deadline, _)| deadline);
        let first = blocked.into_iter().chain(self.clients.pause.deadline()).min()?;
        Some(Duration::from_nanos(first).saturating_sub(self.clock.steady()))
    }

    /// Does a short slice of background work. Returns whether there is more to do right away.
    pub fn work(&mut self) -> bool {
        self.go_on_stopping();
        let has_changed_role = self.replication.is_failing_over() && self.go_on_failing_over();
        self.heed_pause();
        self.store.set_client_bytes(self.clients.buffer_bytes());
        let has_file_work =
            !self.is_stopped && if self.is_loading() { self.load_some() } else { self.save_some() };
        let more = has_changed_role | has_file_work | (self.fatal.is_none() && self.store.work());
        self.publish_changes();
        // A key that has expired may have had a consumer waiting on it.
        self.serve_blocked();
        more
    }

    /// Whether [`Self::resume`] has anyone to run, or [`Self::take_jobs`] anything to give.
    pub fn has_runnable(&mut self) -> bool {
        self.clients.has_scheduled()
            || self.clients.has_turn_to_give()
            || self.may_resume_parked()
            || self.replication.replicas_to_feed(&self.clients).next().is_some()
            || self.store.has_snapshot_advanced()
            || self.store.vm().is_some_and(Vm::has_jobs)
    }

    /// Upkeep, `hz` times a second.
    pub fn tick(&mut self) {
        self.store.tick();
        self.clients.spool().set_ram_limit(self.store.swap_threshold());
        self.with_persistence(Persistence::tend_aof);
        self.with_replication(Replication::tend);
        // The stream of writes may have lost its last reader.
        self.update_observation();
        self.metrics.stats.tick(self.now);
        self.keep_to_quota();
        self.clients.tick(&self.config, self.now);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
