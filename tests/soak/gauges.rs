//! What a server holds when it is at rest, and whether that creeps from round to round.

use std::fs;
use std::time::Instant;

use crate::support::{Client, Mode, Server};

struct Gauge {
    title: &'static str,
    read: fn(&Server, &mut Client) -> u64,
    /// How far a reading may rise above an earlier one, since the data is never quite the same.
    slack: fn(u64) -> u64,
}

const GAUGES: [Gauge; 7] = [
    // Tables double, and stay that big until the keys are flushed.
    Gauge {
        title: "used kB",
        read: used_kilobytes,
        slack: |kilobytes| (kilobytes / 3).max(1 << 10),
    },
    Gauge {
        title: "RSS kB",
        read: |_, client| client.stat("used_memory_rss") >> 10,
        // The allocator gives freed memory back when it sees fit.
        slack: |_| 24 << 10,
    },
    Gauge {
        title: "pages",
        read: |_, client| client.stat("vm_stats_used_pages"),
        slack: |pages| pages / 20,
    },
    Gauge {
        title: "quota",
        read: |_, client| client.stat("client_quota_used_bytes"),
        slack: |_| 0,
    },
    Gauge { title: "fds", read: |server, _| count_in_proc(server, "fd"), slack: |_| 0 },
    // The thread that frees big things starts when it is first needed.
    Gauge { title: "threads", read: |server, _| count_in_proc(server, "task"), slack: |_| 1 },
    Gauge {
        title: "files",
        read: |server, _| {
            [".", "appendonlydir"].map(|it| server.names_in(it)).concat().len() as u64
        },
        slack: |_| 0,
    },
];

/// What a process holds depends on how long ago it started, so with kills only these compare.
const ON_DISK: [&str; 2] = ["pages", "files"];

/// Buffers are left out, since they have limits of their own and shrink only in time.
fn used_kilobytes(_: &Server, client: &mut Client) -> u64 {
    let info = client.run("INFO memory").text();
    let field = |name: &str| -> u64 {
        let value = info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        value.unwrap().parse().unwrap()
    };
    (field("used_memory") - field("mem_clients_normal") - field("mem_not_counted_for_evict")) >> 10
}

fn count_in_proc(server: &Server, folder: &str) -> u64 {
    let folder = format!("/proc/{}/{folder}", server.pid().as_raw_nonzero());
    fs::read_dir(folder).unwrap().count() as u64
}

/// A reading of each gauge.
#[derive(Clone, Copy)]
pub struct Sample([u64; GAUGES.len()]);

impl Sample {
    /// Swaps every value out first. Otherwise swapping would make room for a leak, and hide it.
    pub fn take(server: &Server, client: &mut Client) -> Self {
        client.swap_all_out();
        client.expect("SLOWLOG RESET", "+OK");
        // The lowest of several, to miss what lasts only a moment, such as a thread that is ending.
        let mut lowest = [u64::MAX; GAUGES.len()];
        for _ in 0..10 {
            for (lowest, gauge) in lowest.iter_mut().zip(&GAUGES) {
                *lowest = (gauge.read)(server, client).min(*lowest);
            }
        }
        Self(lowest)
    }
}

/// Samples of the primary and the replica, printed as they come.
pub struct History {
    mode: Mode,
    has_kills: bool,
    started: Instant,
    empty: [Sample; 2],
    rounds: Vec<[Sample; 2]>,
}

impl History {
    pub fn new(mode: Mode, has_kills: bool, empty: [Sample; 2]) -> Self {
        let history = Self { mode, has_kills, started: Instant::now(), empty, rounds: Vec::new() };
        let titles = GAUGES.map(|gauge| format!("{:>8}", gauge.title)).concat();
        println!("{mode:?} {:>13} | primary{titles} | replica{titles}", "");
        history.print("empty", empty);
        history
    }

    pub fn add(&mut self, samples: [Sample; 2]) {
        self.rounds.push(samples);
        self.print(&format!("round {}", self.rounds()), samples);
    }

    pub fn rounds(&self) -> usize {
        self.rounds.len()
    }

    /// Compares the last third of the rounds with the first.
    pub fn assert_no_creep(&self) {
        let third = self.rounds.len().div_ceil(3);
        self.assert_not_above(&self.rounds[self.rounds.len() - third..], &self.rounds[..third]);
    }

    pub fn assert_back_at_base(&self, empty: [Sample; 2]) {
        self.print("empty", empty);
        self.assert_not_above(&[empty], &[self.empty]);
    }

    fn print(&self, title: &str, samples: [Sample; 2]) {
        let [primary, replica] = samples.map(|it| it.0.map(|it| format!("{it:>8}")).concat());
        let (mode, seconds) = (self.mode, self.started.elapsed().as_secs());
        println!("{mode:?} {title:8}{seconds:>4}s | {primary:>63} | {replica:>63}");
    }

    /// Fails if all the late readings of a gauge are above all the early ones, by more than its slack.
    fn assert_not_above(&self, late: &[[Sample; 2]], early: &[[Sample; 2]]) {
        for (server, name) in ["primary", "replica"].into_iter().enumerate() {
            for (index, gauge) in GAUGES.iter().enumerate() {
                if self.has_kills && !ON_DISK.contains(&gauge.title) {
                    continue;
                }
                let reading = |samples: &[Sample; 2]| samples[server].0[index];
                let before = early.iter().map(reading).max().unwrap();
                let after = late.iter().map(reading).min().unwrap();
                assert!(
                    after <= before + (gauge.slack)(before),
                    "the {name}'s {} went from {before} to {after}",
                    gauge.title
                );
            }
        }
    }
}
