//! How often a cache of a given size has what is asked of it.

use std::time::Duration;

use anyhow::{Result, bail};
use fastrand::Rng;

use super::{all_at_once, paced};
use crate::contender::Setup;
use crate::dataset::Access;
use crate::load::Workload;
use crate::popularity::Zipf;
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::suites::Bench;
use crate::values::{Texture, Values, key_name};
use crate::wire::{Protocol, Reply};

const HIT_RATIO: Metric = Metric("Percent of reads that hit / keys held", Better::Higher);
/// About ten times what fits.
const KEYS: u32 = 70_000;
const WARMING_READS: u32 = 30_000;
const MEASURED_READS: u32 = 90_000;

/// Picks the key for a read, given the read's number and a key drawn by Zipf's law.
type Pattern = fn(u32, u32) -> u32;

const PATTERNS: [(&str, Pattern); 3] = [
    ("power-law", |_, popular| popular),
    // A quarter of the time goes to bursts of keys that are never read again.
    ("scanning", |read, popular| if read % 20_000 < 15_000 { popular } else { KEYS + read }),
    // Every so often, other keys become the popular ones.
    ("shifting", |read, popular| popular + read / 30_000 * KEYS),
];

struct Experiment {
    row: String,
    policy: &'static str,
    pattern: Pattern,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let experiments = ["allkeys-lru", "allkeys-lfu"].into_iter().flat_map(|policy| {
        PATTERNS.map(|(name, pattern)| Experiment {
            row: format!("Hits by {policy}, {name}"),
            policy,
            pattern,
        })
    });
    let experiments: Vec<_> = experiments.filter(|each| bench.options.wants(&each.row)).collect();
    let setup = |each: &Experiment| {
        Setup::default().with("maxmemory", "8mb").with("maxmemory-policy", each.policy)
    };
    let time = Duration::from_secs(bench.options.scaled(24).clamp(4, 24).into());
    let conduct = |server: &Server, each: &Experiment| measure(server, each.pattern, time);
    for (contender, Experiment { row, .. }, figures) in
        all_at_once(bench, &experiments, setup, conduct)
    {
        report.attempt(row, contender, |report| {
            report.record(HIT_RATIO, row, contender, &figures?);
            Ok(())
        })?;
    }
    Ok(())
}

fn measure(server: &Server, pattern: Pattern, time: Duration) -> Result<[f64; 2]> {
    let (zipf, mut rng, total) =
        (Zipf::new(KEYS), Rng::with_seed(5), WARMING_READS + MEASURED_READS);
    let mut trace = (0..total).map(|read| pattern(read, zipf.pick(&mut rng)));
    let values = Values::new(1000, Texture::Json);
    let mut misses_in = |reads: u32| {
        let trace = trace.by_ref().take(reads as usize);
        let mut cache = CacheUser { trace, values: &values, missed: Vec::new() };
        anyhow::Ok(paced(total, time).run(server, &mut cache)?.misses as f64)
    };
    misses_in(WARMING_READS)?;
    let hits = 1.0 - misses_in(MEASURED_READS)? / f64::from(MEASURED_READS);
    Ok([100.0 * hits, server.client()?.run("DBSIZE")?.parse()?])
}

/// Reads the keys of a trace, and stores each one that it misses.
struct CacheUser<'a, I> {
    trace: I,
    values: &'a Values,
    missed: Vec<u32>,
}

impl<I: Iterator<Item = u32>> Workload for CacheUser<'_, I> {
    type Ticket = Access;

    fn request(&mut self, out: &mut Vec<u8>) -> Option<Access> {
        if let Some(key) = self.missed.pop() {
            let (stamp, body) = self.values.get(key, 0);
            Protocol::Resp.put_set(out, &key_name(key), &stamp, body);
            return Some(Access::Write(key));
        }
        let key = self.trace.next()?;
        Protocol::Resp.put_get(out, &key_name(key));
        Some(Access::Read(key))
    }

    fn check(&mut self, access: Access, reply: Reply<'_>) -> Result<bool> {
        match (access, reply) {
            (Access::Write(_), Reply::Line(b"OK")) => Ok(true),
            (Access::Read(key), Reply::Bulk(value))
                if self.values.version_of(key, value) == Some(0) =>
            {
                Ok(true)
            }
            (Access::Read(key), Reply::Nil) => {
                self.missed.push(key);
                Ok(false)
            }
            (Access::Read(key) | Access::Write(key), _) => bail!("wrong reply for key {key:#x}"),
        }
    }
}
