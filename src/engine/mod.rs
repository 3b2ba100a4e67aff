//! Runs clients' commands, one at a time, and knows who waits for what.
//!
//! The engine is synchronous and touches no socket. Its caller appends bytes to a client's inbox,
//! sends what is in its reply, runs the swap jobs that come out, and supplies the clock and the
//! seed. So a test can drive it, hold or fail any job, and replay it all.

mod admin;
mod blocked;
mod blocking;
mod changes;
mod client;
mod clients;
mod dialects;
mod dispatch;
mod modes;
mod monitor;
mod parking;
mod pause;
mod persistence;
mod propagation;
mod replication;
mod scripts;
mod stats;
mod table;
mod timings;
mod transaction;
mod watches;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

pub use client::{Client, Peer};
pub use clients::ClientId;
pub use persistence::PersistenceError;
pub use propagation::Propagation;
pub use scripts::Attendant;
pub use stats::Surroundings;
pub use table::{CommandTable, RenameError, Row};

use crate::clock::{Clock, Now};
use crate::commands::Effects;
use crate::config::Config;
use crate::pubsub::PubSub;
use crate::store::Store;
use crate::vm::{Done, Job, Vm};
use blocked::Blocked;
use clients::Clients;
use pause::Pause;
use persistence::{FinalSave, Persistence};
use replication::Replication;
use scripts::Scripts;
use stats::Stats;
use timings::Timings;
use watches::Watches;

/// Why a new connection is turned away. The text is its error reply.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("ERR max number of clients reached")]
    TooManyClients,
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
    store: Store,
    clients: Clients,
    /// Clients that wait for memory, oldest first.
    throttled: VecDeque<ClientId>,
    blocked: Blocked,
    pause: Pause,
    watches: Watches,
    pubsub: PubSub<ClientId>,
    monitors: BTreeSet<ClientId>,
    effects: Effects,
    propagation: Propagation,
    persistence: Persistence,
    replication: Replication,
    scripts: Scripts,
    timings: Timings,
    stats: Stats,
    pub surroundings: Surroundings,
    is_stopped: bool,
}

impl Engine {
    pub fn new(
        config: Config,
        vm: Option<Vm>,
        clock: Box<dyn Clock>,
        seed: u64,
    ) -> Result<Self, RenameError> {
        let (now, commands) = (Now::read(&*clock), CommandTable::new(&config.rename_command)?);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut engine = Self {
            store: Store::new(&config, vm, now, random.u64(..)),
            stats: Stats::new(commands.rows().len(), now),
            surroundings: Surroundings::new(now, &mut random),
            timings: Timings::new(&config),
            config,
            is_reconfigured: false,
            clock,
            now,
            round_started: now,
            commands,
            clients: Clients::default(),
            throttled: VecDeque::new(),
            blocked: Blocked::default(),
            pause: Pause::default(),
            watches: Watches::default(),
            pubsub: PubSub::default(),
            monitors: BTreeSet::new(),
            effects: Effects { may_block: true, ..Effects::default() },
            propagation: Propagation::default(),
            persistence: Persistence::new(now),
            replication: Replication::new(random.fork()),
            scripts: Scripts::default(),
            is_stopped: false,
        };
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

    pub fn commands(&self) -> &CommandTable {
        &self.commands
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    pub fn connect(&mut self, peer: Peer) -> Result<ClientId, Refusal> {
        let has_password = self.config.requirepass.is_some();
        let refusal = if self.clients.len() >= self.surroundings.most_clients {
            Refusal::TooManyClients
        } else if self.config.protected_mode && !has_password && !peer.is_local {
            Refusal::Protected
        } else {
            self.stats.connections += 1;
            return Ok(self.clients.add(Client::new(peer, !has_password, self.now)));
        };
        self.stats.rejected_connections += 1;
        Err(refusal)
    }

    pub fn disconnect(&mut self, id: ClientId) {
        if self.clients.get_mut(id).is_some() {
            self.unpark(id);
            self.forget_in_replication(id);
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
        self.stats.output_bytes += count as u64;
        if self.clients.get_mut(id).is_some_and(|client| client.note_sent(count, self.now)) {
            self.clients.schedule(id);
        }
        self.clients.recount(id);
    }

    /// Runs what it can after `count` bytes were appended to a client's inbox. 0 is end of input.
    pub fn note_received(&mut self, id: ClientId, count: usize) {
        self.stats.input_bytes += count as u64;
        let Some(client) = self.clients.get_mut(id) else { return };
        client.note_received(count, self.now);
        if client.unexecuted_bytes() > self.config.client_query_buffer_limit && !client.is_primary()
        {
            tracing::warn!(
                "Closing {}: its unexecuted input is over client-query-buffer-limit",
                client.peer.address
            );
            self.stats.query_buffer_disconnections += 1;
            client.kill();
        }
        self.run(id);
    }

    /// Has [`Self::take_touched`] name this client.
    pub fn touch(&mut self, id: ClientId) {
        self.clients.touch(id);
    }

    /// Adds to `ids` the clients that have replies to send, want input again, or are to be closed.
    /// The append-only file first gets the writes that those replies acknowledge.
    pub fn take_touched(&mut self, ids: &mut Vec<ClientId>) {
        self.commit_log();
        self.feed_replicas();
        self.clients.take_touched(ids);
    }

    /// Call before each round of work.
    pub fn read_clock(&mut self) {
        self.now = Now::read(&*self.clock);
        (self.store.now, self.round_started) = (self.now, self.now);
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
        if self.pause.deadline().is_some_and(|deadline| deadline <= self.now.steady_nanos) {
            self.unpause();
        }
        self.time_out_blocked();
        self.resume_parked();
        self.schedule_snapshot_waiters();
        for id in self.clients.take_scheduled() {
            self.run(id);
        }
    }

    /// How soon [`Self::resume`] will have a timeout to act on.
    pub fn time_to_deadline(&self) -> Option<Duration> {
        let blocked = self.blocked.first_deadline().map(|(deadline, _)| deadline);
        let first = blocked.into_iter().chain(self.pause.deadline()).min()?;
        Some(Duration::from_nanos(first).saturating_sub(self.clock.steady()))
    }

    /// Does a short slice of background work. Returns whether there is more to do right away.
    pub fn work(&mut self) -> bool {
        self.store.set_client_bytes(self.clients.buffer_bytes());
        let more = self.persist_some() | self.store.work();
        self.publish_changes();
        // A key that has expired may have had a consumer waiting on it.
        self.serve_blocked();
        more
    }

    /// Whether [`Self::resume`] has anyone to run, or [`Self::take_jobs`] anything to give.
    pub fn has_runnable(&mut self) -> bool {
        self.clients.has_scheduled()
            || self.may_resume_parked()
            || self.can_feed_replicas()
            || self.store.has_snapshot_advanced()
            || self.store.vm().is_some_and(Vm::has_jobs)
    }

    /// Upkeep, `hz` times a second.
    pub fn tick(&mut self) {
        self.store.tick();
        self.tend_log();
        self.tend_replication();
        self.stats.tick(self.now);
        self.clients.tick(&self.config, self.now);
    }

    /// Does what SHUTDOWN does. If the final save fails, that is logged and the engine goes on.
    pub fn shut_down(&mut self) {
        let _ = self.try_shut_down(FinalSave::IfConfigured, false);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }
}
