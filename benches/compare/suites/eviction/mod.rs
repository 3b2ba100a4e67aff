//! `maxmemory` with the VM off: how well each server chooses victims, and how fast.
//!
//! Redis's LRU clock ticks once a second, so experiments on the choice of victims are spread over
//! seconds. They time nothing and mostly sleep, so they all run at once.

mod chart;
mod classic;
mod hit_ratio;

use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Bench, record_speed};
use crate::contender::{Contender, Setup};
use crate::dataset::{Access, Dataset};
use crate::load::Load;
use crate::options::MB;
use crate::popularity::Popularity;
use crate::report::Report;
use crate::server::Server;
use crate::values::Values;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let text = "VM off. The classic experiment fills the server, touches every key in order and \
                adds half as many again. Hit ratios are for a cache of 8 MB that stores what it \
                misses, with values of 1,000 bytes. All servers get the same requests at the same \
                pace; short runs favour the finer clock.";
    report.introduce("Eviction", text);
    classic::run(bench, report)?;
    hit_ratio::run(bench, report)?;
    time_writes(bench, report)
}

/// Runs every experiment on every contender, each on a server of its own, all at once.
fn all_at_once<'a, E: Sync, T: Send>(
    bench: &'a Bench,
    experiments: &'a [E],
    setup: impl Fn(&E) -> Setup,
    conduct: impl Fn(&Server, &E) -> Result<T> + Sync,
) -> Vec<(&'a Contender, &'a E, Result<T>)> {
    let contenders = bench.contenders.iter().filter(|contender| contender.speaks_all_of_redis());
    let trials =
        contenders.flat_map(|contender| experiments.iter().map(move |each| (contender, each)));
    std::thread::scope(|scope| {
        let threads: Vec<_> = trials
            .map(|(contender, experiment)| {
                let server = Server::start(contender, &setup(experiment), &bench.options);
                (contender, experiment, scope.spawn(|| conduct(&server?, experiment)))
            })
            .collect();
        let results = threads.into_iter().map(|(contender, experiment, thread)| {
            (contender, experiment, thread.join().expect("experiments do not panic"))
        });
        results.collect()
    })
}

/// One connection that spreads `requests` over about `time`.
fn paced(requests: u32, time: Duration) -> Load<'static> {
    const DEPTH: u32 = 32;
    Load { pause: time * DEPTH / requests, ..Load::ordered(DEPTH as usize) }
}

fn time_writes(bench: &Bench, report: &mut Report) -> Result<()> {
    const VALUE_SIZE: u32 = 100;
    let options = &bench.options;
    let limit = u64::from(options.scaled(64).max(8)) * MB;
    let more_than_fit = (limit / u64::from(VALUE_SIZE)) as u32;
    let values = Values::new(VALUE_SIZE, options.values);
    for policy in ["allkeys-lru", "allkeys-lfu", "allkeys-random"] {
        let row = format!("SET x16 while evicting by {policy}");
        let setup = Setup::default().with("maxmemory", limit).with("maxmemory-policy", policy);
        let takes_part =
            |contender: &Contender| contender.speaks_all_of_redis() && options.wants(&row);
        bench.on_each(report, takes_part, &setup, |server, report| {
            let (load, mut dataset) =
                (Load::pipelined(16), Dataset::new(server, 0..10 * more_than_fit, &values));
            load.run(server, &mut dataset.traffic((0..more_than_fit).map(Access::Write)))?;
            ensure!(server.client()?.info("evicted_keys")? > 0, "nothing was evicted");
            let mut writes = dataset.mix(Popularity::Uniform, 100);
            record_speed(
                report,
                &row,
                server,
                &load.measure(server, &mut writes, options.row_time(2.0))?,
            );
            Ok(())
        })?;
    }
    Ok(())
}
