//! One round of the soak: work with everything going on at once, then come to rest and compare.

use std::fs;
use std::time::{Duration, Instant};

use fastrand::Rng;
use pagedis::config::RESIDENT_SLACK_BYTES;

use crate::crowd::Crowd;
use crate::gauges::Sample;
use crate::nuisances::Nuisances;
use crate::plan::Plan;
use crate::support::{Client, Mode, PATIENCE, Reply, Server, eventually};
use crate::volatile::Volatile;
use crate::writer::Writer;

const WRITERS: usize = 4;
/// After each step. It keeps the soak to a fraction of a core.
const PAUSE: Duration = Duration::from_millis(40);
/// Steps for which a flood goes on once keys are being evicted.
const EVICTING_STEPS: usize = 5;
/// A soak that never did one of these things says nothing about it.
const EXERCISES: [&str; 9] = [
    "total_commands_processed",
    "total_connections_received",
    "vm_stats_swappin_count",
    "expired_keys",
    "evicted_keys",
    "rdb_saves",
    "aof_rewrites",
    "sync_full",
    "sync_partial_ok",
];

pub struct Soak<'a> {
    mode: Mode,
    plan: &'a Plan,
    primary: Server,
    replica: Server,
    to_primary: Client,
    to_replica: Client,
    writers: Vec<Writer>,
    volatile: Volatile,
    nuisances: Nuisances,
    random: Rng,
    /// The [`EXERCISES`] of the primaries that have been killed.
    counts: [u64; EXERCISES.len()],
}

impl<'a> Soak<'a> {
    pub fn start(mode: Mode, plan: &'a Plan) -> Self {
        let primary = plan.start(mode, &plan.for_primary());
        let replica = plan.start(mode, &Plan::for_replica(&primary));
        let (mut random, bytes) = (Rng::with_seed(plan.seed), plan.data_bytes / WRITERS);
        let writer = |at| Writer::new(primary.client(), &format!("w{at}"), bytes, random.fork());
        Self {
            mode,
            plan,
            to_primary: primary.client(),
            to_replica: replica.client(),
            writers: (0..WRITERS).map(writer).collect(),
            volatile: Volatile::new(primary.client(), random.fork()),
            nuisances: Nuisances::new(random.fork()),
            primary,
            replica,
            random,
            counts: Default::default(),
        }
    }

    pub fn populate(&mut self) {
        self.writers.iter_mut().for_each(Writer::populate);
        self.come_to_rest(self.key_count());
    }

    pub fn run_round(&mut self) {
        let mut chores = [Self::save, Self::rewrite, Self::sync_afresh, Self::flood, Self::crowd];
        self.random.shuffle(&mut chores);
        self.to_replica.expect("CLIENT KILL TYPE master", ":1");
        self.step();
        self.catch_up();
        for chore in chores {
            let ends = Instant::now() + self.plan.round_length() / chores.len() as u32;
            chore(self);
            if self.plan.has_checkpoints && self.random.bool() {
                self.kill_one();
            }
            self.step();
            while Instant::now() < ends {
                self.step();
            }
        }
        self.nuisances.dismiss();
        self.volatile.expire_all();
        self.come_to_rest(self.key_count());
        for writer in &self.writers {
            writer.check_all(&mut self.to_primary);
            writer.check_all(&mut self.to_replica);
        }
        // PFCOUNT writes, and so may have started a rewrite.
        self.come_to_rest(self.key_count());
    }

    pub fn flush(&mut self) {
        self.to_primary.expect("FLUSHALL", "+OK");
        self.come_to_rest(0);
    }

    /// Call at rest.
    pub fn sample(&mut self) -> [Sample; 2] {
        if self.plan.has_checkpoints {
            for client in [&mut self.to_primary, &mut self.to_replica] {
                client.await_info("vm_warming", 0);
                client.swap_all_out();
                // Held pages count as used.
                eventually("a checkpoint", || {
                    client.run("BGREWRITEAOF");
                    eventually("rest", || is_at_rest(client));
                    client.stat("vm_stats_held_pages") == 0
                });
            }
        }
        [
            Sample::take(&self.primary, &mut self.to_primary),
            Sample::take(&self.replica, &mut self.to_replica),
        ]
    }

    /// Checks that a server started on the primary's files, as after a crash, has all the data.
    pub fn check_recovery(&self) {
        let mut heir = self.plan.start(self.mode, "");
        heir.kill();
        let log = self.primary.names_in("appendonlydir").into_iter();
        let swap_file = self.plan.has_checkpoints.then(|| "pagedis.swap".to_owned());
        for name in log.map(|name| format!("appendonlydir/{name}")).chain(swap_file) {
            fs::copy(self.primary.path(&name), heir.path(&name)).unwrap();
        }
        let mut client = self.plan.restart(&mut heir, self.mode, "");
        client.expect("DBSIZE", &format!(":{}", self.key_count()));
        self.writers.iter().for_each(|writer| writer.check_all(&mut client));
    }

    pub fn assert_all_was_exercised(&mut self) {
        let counts: Vec<_> = EXERCISES.into_iter().zip(self.counts_so_far()).collect();
        println!("{:?} {counts:?}", self.mode);
        assert!(counts.iter().all(|&(_, count)| count > 0));
    }

    fn counts_so_far(&mut self) -> [u64; EXERCISES.len()] {
        std::array::from_fn(|at| self.counts[at] + self.to_primary.stat(EXERCISES[at]))
    }

    /// Kills the primary or the replica, somewhere in the chore that has just begun.
    fn kill_one(&mut self) {
        (0..self.random.u8(..3)).for_each(|_| self.step());
        std::thread::sleep(PAUSE.mul_f32(self.random.f32().powi(3)));
        if self.random.bool() {
            let directives = Plan::for_replica(&self.primary);
            self.to_replica = self.plan.restart(&mut self.replica, self.mode, &directives);
            return;
        }
        self.counts = self.counts_so_far();
        self.to_primary = self.plan.restart(&mut self.primary, self.mode, &self.plan.for_primary());
        self.volatile.client = self.primary.client();
        self.writers.iter_mut().for_each(|writer| writer.client = self.primary.client());
    }

    fn key_count(&self) -> usize {
        self.writers.iter().map(Writer::key_count).sum()
    }

    /// All the clients have requests outstanding together.
    fn step(&mut self) {
        let sent: Vec<_> = self.writers.iter_mut().map(Writer::send_some).collect();
        self.nuisances.step(&self.primary, self.random.choice(&self.writers).unwrap());
        self.volatile.step();
        self.writers.iter_mut().zip(sent).for_each(|(writer, sent)| writer.check(sent));
        for (name, server) in [("primary", &self.primary), ("replica", &self.replica)] {
            let peak = server.peak_resident_bytes() as usize;
            assert!(
                peak <= self.plan.ram_bytes + RESIDENT_SLACK_BYTES,
                "the {name}'s RSS was {peak}\n{}",
                server.client().run("INFO").text()
            );
        }
        std::thread::sleep(PAUSE);
    }

    fn save(&mut self) {
        self.start_job("BGSAVE SCHEDULE");
    }

    fn rewrite(&mut self) {
        self.start_job("BGREWRITEAOF");
    }

    fn start_job(&mut self, command: &str) {
        if let Reply::Error(error) = self.to_primary.run(command) {
            assert!(error.contains("already in progress"), "{command}: {error}");
        }
    }

    /// A replica that has been promoted has a history of its own, and so needs a full sync.
    fn sync_afresh(&mut self) {
        self.to_replica.expect("REPLICAOF NO ONE", "+OK");
        self.to_replica.expect(&format!("REPLICAOF 127.0.0.1 {}", self.primary.port), "+OK");
    }

    fn flood(&mut self) {
        let (evicted, started) = (self.to_primary.stat("evicted_keys"), Instant::now());
        let mut evicting_steps = 0;
        while evicting_steps < EVICTING_STEPS {
            assert!(started.elapsed() < PATIENCE, "nothing is evicted");
            self.volatile.flood();
            self.step();
            evicting_steps += usize::from(self.to_primary.stat("evicted_keys") > evicted);
        }
    }

    fn crowd(&mut self) {
        let crowd = Crowd::arrive(&self.primary, self.plan, self.random.u64(..));
        eventually("buffers on disk", || {
            self.step();
            self.to_primary.stat("client_buffers_disk_bytes") > 0
        });
        crowd.leave(&self.primary);
    }

    fn catch_up(&mut self) {
        // WAIT goes by its own client's last write.
        self.to_primary.expect("SET mark 1", "+OK");
        self.to_primary.expect("DEL mark", ":1");
        self.to_primary.expect("WAIT 1 0", ":1");
    }

    /// Waits until both servers hold only so many keys, and have no other work or clients left.
    fn come_to_rest(&mut self, keys: usize) {
        let keys = format!(":{keys}");
        eventually("expiry", || self.to_primary.run("DBSIZE").to_string() == keys);
        self.catch_up();
        self.to_replica.expect("DBSIZE", &keys);
        // Besides the writers, there are the link, `volatile` and `to_primary`.
        self.to_primary.await_info("connected_clients", WRITERS + 3);
        for client in [&mut self.to_primary, &mut self.to_replica] {
            eventually("rest", || is_at_rest(client));
            assert_eq!(client.info("rdb_last_bgsave_status"), "ok");
            assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
        }
    }
}

fn is_at_rest(client: &mut Client) -> bool {
    let info = client.run("INFO").text();
    [
        "rdb_bgsave_in_progress",
        "aof_rewrite_in_progress",
        "aof_rewrite_scheduled",
        "lazyfree_pending_objects",
        "blocked_clients",
        "client_buffers_disk_bytes",
        "pubsub_channels",
        "pubsub_patterns",
    ]
    .iter()
    .all(|field| info.contains(&format!("\n{field}:0\r")))
}
