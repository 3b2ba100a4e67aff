//! The suites, and the steps that they share.

mod big;
mod checkpoints;
mod commands;
mod eviction;
mod families;
mod keys;

mod persistence;
mod ram;
mod replication;
mod scale;
mod swap;
mod threads;
mod wide;

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;

use crate::contender::{Contender, Setup};
use crate::files;
use crate::load::{Load, Outcome};
use crate::options::{MB, Options};
use crate::report::{Better, Metric, Report, figures};
use crate::script::Script;
use crate::server::Server;
use crate::sleeper;

const THROUGHPUT: Metric = Metric("Thousands of requests a second", Better::Higher);
const LATENCY: Metric = Metric("Latency in ms, p50 / p99 / p99.9", Better::Neither);
const CPU: Metric = Metric("Server CPU per request, in microseconds", Better::Neither);
const SECONDS: Metric = Metric("Seconds", Better::Lower);
const PEAK_RSS: Metric = Metric("Peak RSS in MB", Better::Lower);
const SWAPPED: Metric = Metric("Percent of values swapped", Better::Neither);
const RSS_PER_KEY: Metric = Metric("Bytes of RSS per key", Better::Lower);
const WORST_PING: Metric = Metric("Another client's worst PING, in ms", Better::Lower);
const WORST_NAP: Metric =
    Metric("Meanwhile, the latest that a sleeping thread woke, in ms", Better::Neither);

/// Bytes of RAM that hold a key, and a small share of the values.
const RAM_PER_KEY: u64 = 70;

#[derive(Clone, Copy, ValueEnum)]
pub enum Suite {
    /// Data eight times the size of RAM, with a warm and a cold page cache
    Swap,
    /// Other sizes, types, commands and settings, swapped and resident
    Wide,
    /// GET and SET with everything in RAM
    Ram,
    /// The main thread's CPU with and without socket threads, plain and through TLS
    Threads,
    /// RAM per swapped key
    Keys,
    /// Costs and stalls with ten times the keys
    Scale,
    /// Every family of commands, and the RAM that collections take
    Commands,
    /// One value of each type, ten times the size of RAM
    Big,
    /// Choice of victims and speed under `maxmemory`
    Eviction,
    /// Saving, restarting and the append-only file
    Persistence,
    /// Disk writes, disk use, a stop and a cold restart, with 15 GB at full size
    Checkpoints,
    /// A full sync of data ten times the size of RAM
    Replication,
}

pub struct Bench {
    pub options: Options,
    pub contenders: Vec<Contender>,
}

impl Bench {
    pub fn run(&self, suite: Suite, report: &mut Report) -> Result<()> {
        match suite {
            Suite::Swap => swap::run(self, report),
            Suite::Wide => wide::run(self, report),
            Suite::Ram => ram::run(self, report),
            Suite::Threads => threads::run(self, report),
            Suite::Keys => keys::run(self, report),
            Suite::Scale => scale::run(self, report),
            Suite::Commands => commands::run(self, report),
            Suite::Big => big::run(self, report),
            Suite::Eviction => eviction::run(self, report),
            Suite::Persistence => persistence::run(self, report),
            Suite::Checkpoints => checkpoints::run(self, report),
            Suite::Replication => replication::run(self, report),
        }
    }

    /// Starts each contender that `takes_part`, one at a time, and measures it.
    fn on_each(
        &self,
        report: &mut Report,
        takes_part: impl Fn(&Contender) -> bool,
        setup: &Setup,
        mut measure: impl FnMut(&mut Server, &mut Report) -> Result<()>,
    ) -> Result<()> {
        for contender in self.contenders.iter().filter(|contender| takes_part(contender)) {
            report.attempt("stopped early", contender, |report| {
                let mut server = Server::start(contender, setup, &self.options)?;
                let outcome = measure(&mut server, report);
                // A server's last words explain more than the broken connection does.
                server.ensure_alive().and(outcome)
            })?;
        }
        Ok(())
    }
}

fn record_speed(report: &mut Report, row: &str, server: &Server, outcome: &Outcome) {
    let (speed, cpu) = (outcome.thousands_per_second(), outcome.cpu_micros_per_request());
    let latency = figures(&outcome.percentiles_ms());
    eprintln!("  {row:44} {speed:8.1}k/s {cpu:7.2} us CPU   {latency} ms");
    report.record(THROUGHPUT, row, server.contender, &[speed]);
    report.record(CPU, row, server.contender, &[cpu]);
    report.record(PEAK_RSS, row, server.contender, &[megabytes(outcome.peak_rss_bytes)]);
}

/// A warm row that read more than this a request from the device is run again.
const WARM_DISK_BYTES: f64 = 100.0;
const WARM_TRIES: usize = 3;

/// Measures with the server's files all in the page cache, or kept out of it.
fn warm_or_cold(
    server: &Server,
    is_cold: bool,
    mut work: impl FnMut() -> Result<Outcome>,
) -> Result<Outcome> {
    if is_cold {
        return files::while_cold(&server.dir, work);
    }
    // Some hosts reclaim idle page cache behind our back, which would make this a cold row.
    let mut tries_left = WARM_TRIES;
    loop {
        files::sync(&server.dir)?;
        files::warm(&server.dir)?;
        let outcome = work()?;
        tries_left -= 1;
        if outcome.disk_bytes_per_request() < WARM_DISK_BYTES || tries_left == 0 {
            return Ok(outcome);
        }
    }
}

/// Records the worst wait of a client that pings during `action`, beside the machine's own.
fn watch_pings(
    report: &mut Report,
    row: &str,
    server: &Server,
    action: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let pinger = Load { pause: Duration::from_micros(200), ..Load::ordered(1) };
    let (lateness, (pings, ())) = sleeper::lateness_during(|| {
        pinger.during(server, &mut Script::once(["PING".into()]).endless(), || {
            std::thread::sleep(Duration::from_millis(20));
            action()?;
            // Freeing may go on after the reply.
            server.settle()
        })
    })?;
    for (metric, micros) in [(WORST_PING, pings.latency), (WORST_NAP, lateness)] {
        report.record(metric, row, server.contender, &[micros.max() as f64 / 1e3]);
    }
    Ok(())
}

fn come_to_rest(server: &Server) -> Result<()> {
    server.settle()?;
    files::sync(&server.dir)?;
    server.reset_peak_rss()
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / MB as f64
}
