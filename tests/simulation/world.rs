//! An engine, its clients, its clock and its workers, each moved one random step at a time.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use pagedis::clock::Clock;
use pagedis::config::{Compression, Config};
use pagedis::engine::{ClientId, Engine, Peer};
use pagedis::keyspace::Backing;
use pagedis::swapfile::{Geometry, Run};
use pagedis::vm::{Done, Job, Stats, Vm};

use crate::disk::{Behaviour, MemoryDisk};
use crate::reference::{Command, DATABASES, Reference};
use crate::snapshot::Saver;

const CLIENTS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    None,
    FailedWrites,
    /// Also lost writes, failed reads and flipped bits, after which a reply may be an error.
    Any,
}

#[derive(Clone, Default)]
struct ManualClock(Rc<Cell<u64>>);

impl Clock for ManualClock {
    fn steady(&self) -> Duration {
        Duration::from_millis(self.0.get())
    }

    fn wall(&self) -> Duration {
        self.steady()
    }
}

struct Connection {
    id: ClientId,
    selected: usize,
    unanswered: VecDeque<Command>,
}

pub struct World {
    random: fastrand::Rng,
    faults: Faults,
    clock: ManualClock,
    disk: Arc<MemoryDisk>,
    engine: Engine,
    reference: Reference,
    connections: Vec<Connection>,
    saver: Option<Saver>,
    queued: Vec<Job>,
    /// Jobs that have run, with the pages that they own until the engine hears of it.
    finished: Vec<(Done, Vec<Run>)>,
}

impl World {
    pub fn new(seed: u64, threads: usize, faults: Faults) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        // Some files fill up and fragment; the biggest have enough freed to punch holes.
        let page_size = [32, 100, 256, 4096][random.usize(..4)];
        let geometry = Geometry {
            page_size,
            pages: [64 << 10, 256 << 10, 2 << 20][random.usize(..3)] / page_size,
        };
        let config = Config {
            vm_enabled: true,
            vm_max_memory: 0,
            vm_compression: [Compression::Lz4, Compression::Deflate, Compression::None]
                [random.usize(..3)],
            databases: DATABASES,
            save: Vec::new(),
            ..Config::default()
        };
        let (clock, disk) =
            (ManualClock::default(), Arc::new(MemoryDisk::new(geometry.file_bytes() as usize)));
        let vm = Vm::new(disk.clone(), geometry, threads).unwrap();
        let engine = Engine::new(config, Some(vm), Box::new(clock.clone()), seed).unwrap();
        let (reference, connections, saver, queued, finished) = Default::default();
        let mut world = Self {
            random,
            faults,
            clock,
            disk,
            engine,
            reference,
            connections,
            saver,
            queued,
            finished,
        };
        (0..CLIENTS).for_each(|_| world.connect());
        world
    }

    pub fn step(&mut self) {
        self.misbehave();
        match self.random.u8(..108) {
            0..30 => self.send(),
            30..55 => self.run_job(),
            55..78 => self.deliver_result(),
            78..88 => self.pass_time(),
            88..99 => self.engine.resume(),
            99 => self.reconnect(),
            _ => self.save_some(),
        }
        self.settle();
        self.audit_pages();
    }

    /// Lets all jobs finish, and checks that every command is answered and every page comes back.
    pub fn finish(mut self) -> Stats {
        self.disk.platter().behaviour = Behaviour::Sound;
        self.drain();
        for database in 0..DATABASES {
            self.submit(0, vec![Command::Select(database), Command::Flush]);
            self.drain();
        }
        let vm = self.engine.store().vm().unwrap();
        assert_eq!(
            (vm.space().used_pages(), vm.space().swapped_values(), vm.waits().pinned_bytes()),
            (0, 0, 0)
        );
        vm.stats
    }

    fn drain(&mut self) {
        for _ in 0..10_000 {
            let is_answered =
                self.connections.iter().all(|connection| connection.unanswered.is_empty());
            if is_answered
                && self.saver.is_none()
                && self.queued.is_empty()
                && self.finished.is_empty()
                && !self.engine.work()
            {
                return;
            }
            self.saver.take_if(|saver| saver.step(self.engine.store_mut(), &mut self.random));
            self.run_job();
            self.deliver_result();
            self.engine.resume();
            self.settle();
        }
        panic!("a client waits for ever");
    }

    fn connect(&mut self) {
        let id = self.engine.connect(Peer { is_local: true, ..Peer::default() }).unwrap();
        self.connections.push(Connection { id, selected: 0, unanswered: VecDeque::new() });
    }

    fn reconnect(&mut self) {
        let connection = self.connections.swap_remove(self.random.usize(..CLIENTS));
        self.engine.disconnect(connection.id);
        self.connect();
    }

    fn misbehave(&mut self) {
        let mut platter = self.disk.platter();
        platter.behaviour = match (self.random.u8(..40), self.faults) {
            (0..3, Faults::FailedWrites | Faults::Any) => Behaviour::FailsWrites,
            (3..5, Faults::Any) => Behaviour::LosesWrites,
            (5..7, Faults::Any) => Behaviour::FailsReads,
            (7, Faults::Any) => {
                platter.bytes[self.random.usize(..60_000)] ^= 1 << self.random.u8(..8);
                Behaviour::Sound
            }
            (20.., _) => Behaviour::Cold,
            _ => Behaviour::Sound,
        };
    }

    fn send(&mut self) {
        let commands =
            (0..self.random.usize(1..5)).map(|_| Command::random(&mut self.random)).collect();
        let connection = self.random.usize(..CLIENTS);
        self.submit(connection, commands);
    }

    fn submit(&mut self, connection: usize, commands: Vec<Command>) {
        let connection = &mut self.connections[connection];
        let client = self.engine.client_mut(connection.id).unwrap();
        if client.wants_input() {
            let bytes: Vec<u8> = commands.iter().flat_map(Command::encode).collect();
            client.inbox.room().extend_from_slice(&bytes);
            connection.unanswered.extend(commands);
            self.engine.note_received(connection.id, bytes.len());
            self.engine.run_together(&[connection.id]);
        }
    }

    fn run_job(&mut self) {
        if !self.queued.is_empty() {
            let job = self.queued.swap_remove(self.random.usize(..self.queued.len()));
            let owned = job.owned_runs();
            self.finished.push((job.run(self.engine.store().vm().unwrap().disk()), owned));
        }
    }

    fn deliver_result(&mut self) {
        if !self.finished.is_empty() {
            let (done, _) = self.finished.swap_remove(self.random.usize(..self.finished.len()));
            self.engine.complete(done);
        }
    }

    fn save_some(&mut self) {
        let store = self.engine.store_mut();
        if self.saver.is_none() {
            let (data, now_ms) = (self.reference.clone(), self.clock.0.get());
            self.saver = Some(Saver::begin(store, data, now_ms, self.faults == Faults::Any));
        } else if self.random.u8(..20) == 0 {
            self.saver = None;
            store.end_snapshot();
        } else {
            self.saver.take_if(|saver| saver.step(store, &mut self.random));
        }
    }

    fn pass_time(&mut self) {
        self.clock.0.set(self.clock.0.get() + self.random.u64(1..120));
        self.engine.read_clock();
        self.engine.tick();
        self.engine.work();
    }

    /// Collects new jobs, and checks new replies in the order in which their clients ran.
    fn settle(&mut self) {
        self.queued.extend(self.engine.take_jobs());
        let mut touched = Vec::new();
        self.engine.commit_writes(&mut touched);
        for id in touched {
            let connection =
                self.connections.iter_mut().find(|connection| connection.id == id).unwrap();
            let replies = self.engine.client_mut(id).unwrap().reply.unsent().to_vec();
            let mut rest = &replies[..];
            while !rest.is_empty() {
                let command = connection.unanswered.pop_front().unwrap();
                let first_line = rest.split_inclusive(|&byte| byte == b'\n').next().unwrap();
                if self.faults == Faults::Any && first_line.starts_with(b"-IOERR") {
                    rest = &rest[first_line.len()..];
                    continue;
                }
                let asked = command.describe();
                let expected =
                    self.reference.run(command, &mut connection.selected, self.clock.0.get());
                rest = rest.strip_prefix(&expected[..]).unwrap_or_else(|| {
                    panic!("{asked} gave {}", first_line.escape_ascii());
                });
            }
            self.engine.note_sent(id, replies.len());
        }
    }

    fn audit_pages(&self) {
        let store = self.engine.store();
        if store.flushed_keys() > 0 {
            return;
        }
        let vm = store.vm().unwrap();
        let mut runs: Vec<Run> = self.queued.iter().flat_map(Job::owned_runs).collect();
        runs.extend(self.finished.iter().flat_map(|(_, owned)| owned));
        runs.extend(vm.queued_runs());
        for extent in vm.space().orphaned_extents() {
            runs.extend(vm.locate(extent).runs.as_slice());
        }
        let mut swapped = 0;
        for entry in store.keyspace().tables().flat_map(|(_, table)| table.iter()) {
            if let Backing::Clean(extent) | Backing::Swapped(extent) = entry.backing() {
                runs.extend(vm.locate(extent).runs.as_slice());
                swapped += usize::from(entry.is_swapped());
            }
        }
        runs.sort_by_key(|run| run.first);
        let owned = runs.iter().flat_map(|run| run.first..run.end());
        assert!(owned.eq(vm.space().pages().marked_pages()), "a used page has no owner, or two");
        assert_eq!(swapped, vm.space().swapped_values());
    }
}
