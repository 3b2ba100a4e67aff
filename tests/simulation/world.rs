//! A primary, its clients, its replica and their clock, each moved one random step at a time.

use std::collections::BTreeSet;
use std::fs;

use tempfile::TempDir;

use crate::disk::{Behaviour, Damage};
use crate::link::Link;
use crate::node::{ManualClock, Node};
use crate::snapshot::{Contents, Saver, assert_same, contents};
use crate::twin::Twin;
use crate::workload::{Operation, Workload};

const CLIENTS: [&str; 4] = ["a", "b", "c", "d"];
/// Any value of over 1 kB is in parts.
const TINY_PARTS: &str = "--vm-part-size 128 --list-max-listpack-size 4 \
    --hash-max-listpack-entries 4 --set-max-listpack-entries 4 --zset-max-listpack-entries 4 \
    --stream-node-max-entries 2";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Faults {
    None,
    /// The disk refuses writes, at once or at write-back, for a moment or for long. It says so.
    RefusedWrites,
    /// Also lost writes, bad sectors and flipped bits, of which it says nothing.
    Damage,
}

/// How often the runs have reached what they are meant to test.
#[derive(Debug, Default)]
pub struct Coverage {
    pub swap_ins: u64,
    pub passed_through: u64,
    pub write_errors: u64,
    pub evicted: usize,
    pub out_of_memory: usize,
    pub unreadable: usize,
    pub served_while_blocked: usize,
    pub most_keys: usize,
    pub kinds_with_swapped_parts: BTreeSet<&'static str>,
    pub shared_parts: usize,
    pub patched_parts: usize,
}

pub struct World<'a> {
    random: fastrand::Rng,
    faults: Faults,
    /// The disk refuses everything until then.
    outage_ends_ms: u64,
    clock: ManualClock,
    workload: Workload,
    primary: Node,
    replica: Node,
    link: Link,
    twin: Twin,
    /// A snapshot of the primary, and what the twin held when it began.
    saver: Option<(Saver, Contents)>,
    /// Whether the file is so big and sound that no key may be evicted, nor any write refused.
    /// Never so with tiny parts, whose directories alone can pass `maxmemory`.
    has_room: bool,
    folders: [TempDir; 2],
    coverage: &'a mut Coverage,
}

fn new_folder() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Some files fill up and fragment; the biggest have enough freed to punch holes.
fn vm_directives(file_bytes: usize, threads: u64, random: &mut fastrand::Rng) -> String {
    let page_size = random.choice([32, 100, 256, 1024]).unwrap();
    format!(
        "--vm-enabled yes --vm-max-threads {threads} --vm-page-size {page_size} --vm-pages {} \
         --vm-max-memory {} --vm-compression {}",
        file_bytes / page_size,
        random.choice(["0", "5kb", "15kb", "60kb"]).unwrap(),
        random.choice(["lz4", "deflate", "none"]).unwrap(),
    )
}

impl<'a> World<'a> {
    pub fn new(seed: u64, faults: Faults, coverage: &'a mut Coverage) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let clock = ManualClock::default();
        let folders = [new_folder(), new_folder()];
        let threads = if seed.is_multiple_of(2) { 4 } else { 0 };
        let is_crowded = [4, 13].contains(&(seed % 20)) && faults != Faults::Damage;
        let has_tiny_parts = seed % 8 >= 5 && !is_crowded;
        let parts = match seed % 16 {
            _ if !has_tiny_parts => String::new(),
            // Patches need RAM beyond that of the keys, and parts that are longer than they are.
            6..8 | 14.. => {
                format!("{TINY_PARTS} --vm-part-size 400 --vm-max-memory {}kb", 10 + seed % 4 * 4)
            }
            _ => TINY_PARTS.into(),
        };
        let file_bytes = random.choice([64 << 10, 256 << 10, 8 << 20]).unwrap();
        let directives = format!(
            "{} {parts} --maxmemory {} --maxmemory-policy {} --notify-keyspace-events Ee --dir {} \
             --appendonly yes --appendfsync no",
            vm_directives(file_bytes, threads, &mut random),
            match faults {
                _ if is_crowded => "1mb",
                Faults::RefusedWrites => random.choice(["20kb", "50kb"]).unwrap(),
                Faults::None | Faults::Damage => random.choice(["0", "50kb", "120kb"]).unwrap(),
            },
            random.choice(["noeviction", "allkeys-lru", "allkeys-random", "volatile-ttl"]).unwrap(),
            folders[0].path().display(),
        );
        let mut primary = Node::new(&directives, &clock, seed);
        primary.start_persistence();
        let directives = format!(
            "{} {parts} --replicaof primary 1 --dir {}",
            vm_directives(1 << 20, threads, &mut random),
            folders[1].path().display(),
        );
        let mut replica = Node::new(&directives, &clock, seed + 1);
        replica.start_persistence();
        let link = Link::connect(&mut primary, &mut replica);
        let mut twin = Twin::new(&mut primary, &clock);
        for address in CLIENTS {
            twin.connect(&mut primary, address);
        }
        Self {
            random,
            faults,
            outage_ends_ms: 0,
            clock,
            workload: Workload {
                is_crowded,
                meets_damage: faults == Faults::Damage,
                has_tiny_parts,
                crowd: 0,
            },
            primary,
            replica,
            link,
            twin,
            saver: None,
            has_room: faults == Faults::None && file_bytes == 8 << 20 && !has_tiny_parts,
            folders,
            coverage,
        }
    }

    pub fn step(&mut self) {
        self.misbehave();
        let node = if self.random.u8(..4) == 0 { &mut self.replica } else { &mut self.primary };
        match self.random.u8(..130) {
            0..30 => self.send(),
            30..45 => self.catch_up_on_jobs(),
            45..66 => node.run_job(&mut self.random),
            66..88 => node.deliver_result(&mut self.random),
            88..102 => node.engine.resume(),
            102..112 => self.pass_time(),
            112..120 => {
                self.link.carry(&mut self.primary, &mut self.replica, self.random.usize(..50_000));
            }
            120..122 => self.twin.connect(&mut self.primary, self.random.choice(CLIENTS).unwrap()),
            _ => self.save_some(),
        }
        self.check();
        if !self.workload.is_crowded || self.random.u8(..30) == 0 {
            self.primary.audit_pages();
            self.coverage.patched_parts += self.primary.vm().patches().count();
            let parts = self.primary.audit_parts();
            self.coverage.shared_parts += parts.values().filter(|&&keys| keys > 1).count();
            self.coverage.kinds_with_swapped_parts.extend(self.primary.kinds_with_swapped_parts());
        }
    }

    /// Lets all work finish, checks each copy of the data, and checks that every page comes back.
    pub fn finish(mut self) {
        self.primary.disk.platter().behaviour = Behaviour::Sound;
        self.drain();
        self.primary.audit_memory();
        self.replica.audit_memory();
        self.replica.audit_pages();
        self.primary.audit_owners();
        self.replica.audit_owners();
        let expected = contents(self.twin.node.engine.store_mut());
        self.coverage.most_keys = self.coverage.most_keys.max(expected.len());
        let found = contents(self.primary.engine.store_mut());
        assert_same("the primary", &found, &expected, self.faults == Faults::Damage);
        assert_same("the replica", &contents(self.replica.engine.store_mut()), &expected, false);
        assert_same("the AOF", &self.replay_aof(), &expected, false);

        self.twin.submit(&mut self.primary, "a", vec![Operation::of_line("FLUSHALL ASYNC")]);
        self.drain();
        for node in [&self.primary, &self.replica] {
            assert_eq!(node.engine.store().part_count(), 0);
            let vm = node.vm();
            let held = vm.waits().pinned_bytes() + vm.in_flight_bytes();
            assert_eq!((vm.space().used_pages(), vm.space().swapped_values(), held), (0, 0, 0));
        }
        let stats = self.primary.vm().stats;
        self.coverage.swap_ins += stats.swap_ins;
        self.coverage.passed_through += stats.passed_through;
        self.coverage.write_errors += stats.write_errors;
    }

    /// Starts a server on a copy of the primary's AOF, whose folder is locked.
    fn replay_aof(&mut self) -> Contents {
        let folder = new_folder();
        let copy = folder.path().join("appendonlydir");
        fs::create_dir(&copy).unwrap();
        for file in fs::read_dir(self.folders[0].path().join("appendonlydir")).unwrap() {
            let file = file.unwrap();
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
        let directives = format!(
            "{} {} --appendonly yes --dir {}",
            vm_directives(1 << 20, self.random.u64(..2), &mut self.random),
            if self.workload.has_tiny_parts { TINY_PARTS } else { "" },
            folder.path().display(),
        );
        let mut node = Node::new(&directives, &self.clock, 0);
        node.start_persistence();
        contents(node.engine.store_mut())
    }

    /// Goes on until nothing is left to do, even after a tick.
    fn drain(&mut self) {
        let mut quiet_rounds = 0;
        for _ in 0..10_000 {
            let used_before = [&self.primary, &self.replica].map(Node::used_bytes);
            let mut is_busy = self.primary.work(&mut self.random);
            is_busy |= self.replica.work(&mut self.random);
            // A patch that has been merged takes a little RAM, which only the next tick looks at.
            is_busy |= [&self.primary, &self.replica].map(Node::used_bytes) != used_before;
            is_busy |= self.link.carry(&mut self.primary, &mut self.replica, usize::MAX);
            self.check();
            if self.saver.is_some() {
                self.save_some();
            } else if is_busy {
                quiet_rounds = 0;
            } else if CLIENTS.iter().all(|it| self.twin.is_answered(it)) && quiet_rounds > 3 {
                return;
            } else {
                quiet_rounds += 1;
                self.pass_time();
                self.check();
            }
            for address in CLIENTS {
                if self.twin.is_blocked(address) {
                    self.twin.connect(&mut self.primary, address);
                }
            }
        }
        panic!("a client waits for ever");
    }

    fn check(&mut self) {
        let losses_before = self.coverage.evicted + self.coverage.out_of_memory;
        self.twin.catch_up(&mut self.primary, self.coverage);
        let losses = self.coverage.evicted + self.coverage.out_of_memory - losses_before;
        assert!(losses == 0 || !self.has_room, "eviction came before swapping");
        if self.faults == Faults::Damage {
            self.twin.damaged_keys = self.primary.damaged_keys();
        }
    }

    fn misbehave(&mut self) {
        let is_refusing = self.faults != Faults::None;
        if is_refusing && self.random.u32(..150) == 0 {
            self.outage_ends_ms = self.clock.millis() + self.random.u64(..2000);
        }
        let mut platter = self.primary.disk.platter();
        platter.behaviour = match (self.random.u8(..40), self.faults) {
            _ if self.clock.millis() < self.outage_ends_ms => Behaviour::RefusesWriteBack,
            (0, _) if is_refusing => Behaviour::FailsWrites,
            (1..4, _) if is_refusing => Behaviour::RefusesWriteBack,
            (4..6, Faults::Damage) => Behaviour::LosesWrites,
            (6, Faults::Damage) => {
                let damage = self.random.choice([Damage::WrongByte, Damage::BadSector]).unwrap();
                platter.harm(self.random.usize(..30_000), damage);
                Behaviour::Sound
            }
            (20.., _) => Behaviour::Cold,
            _ => Behaviour::Sound,
        };
        drop(platter);
        if self.faults == Faults::Damage {
            self.twin.damaged_keys.extend(self.primary.damaged_keys());
        }
    }

    /// Several steps in a row. Without this, few values would get through all of their jobs.
    fn catch_up_on_jobs(&mut self) {
        for _ in 0..6 {
            self.primary.work(&mut self.random);
            self.replica.work(&mut self.random);
            self.check();
        }
    }

    fn send(&mut self) {
        let count = self.random.usize(1..5);
        let address = self.random.choice(CLIENTS).unwrap();
        // If every client could block, soon none would be left to wake the others.
        let may_block = address == CLIENTS[0];
        let operations = (0..count).map(|_| self.workload.draw(may_block, &mut self.random));
        self.twin.submit(&mut self.primary, address, operations.collect());
    }

    fn save_some(&mut self) {
        let store = self.primary.engine.store_mut();
        let Some((saver, expected)) = &mut self.saver else {
            if !self.workload.is_crowded || self.random.u8(..4) == 0 {
                self.saver =
                    Some((Saver::begin(store), contents(self.twin.node.engine.store_mut())));
            }
            return;
        };
        if self.random.u8(..20) == 0 {
            self.saver = None;
            store.end_snapshot();
        } else if let Some(found) = saver.step(store, &mut self.random) {
            assert_same("a snapshot", &found, expected, self.faults == Faults::Damage);
            self.saver = None;
        }
    }

    fn pass_time(&mut self) {
        self.clock.advance(self.random.u64(1..120));
        for node in [&mut self.primary, &mut self.replica, &mut self.twin.node] {
            node.tick();
        }
    }
}
