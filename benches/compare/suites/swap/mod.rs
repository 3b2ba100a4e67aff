//! Far more data than RAM: bulk load, then reads and writes with a warm and a cold page cache.

mod chart;
mod disk;

use std::time::Duration;

use anyhow::Result;

use super::{Bench, LATENCY, THROUGHPUT, megabytes, record_speed, warm_or_cold};
use crate::contender::{Contender, Kind, Setup};
use crate::dataset::Dataset;
use crate::files;
use crate::load::{Load, Outcome, percentiles_ms};
use crate::options::Options;
use crate::popularity::Popularity::{self, Uniform, Zipf};
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::sleeper;
use crate::values::Values;

const DISK_READS: Metric = Metric("Bytes read from the device per request", Better::Neither);
const DISK_READ_RATE: Metric =
    Metric("Thousands of reads a second that reached the disk", Better::Neither);
const MISSES: Metric = Metric("Percent of requests that found a value lost", Better::Neither);
const BYSTANDER: Metric = Metric(
    "Latency in ms of a client on resident keys while 50 others are busy, p50 / p99 / p99.9",
    Better::Lower,
);
const SLEEPER: Metric = Metric(
    "Meanwhile, how late in ms a thread that only sleeps 500 microseconds wakes, p50 / p99 / p99.9",
    Better::Neither,
);

const BULK_LOAD: &str = "Bulk load";
const DURING_COLD_READS: &str = "Beside cold reads";
const DURING_BULK_LOAD: &str = "Beside a load of new keys";
const HOT_KEYS: u32 = 16;
const FULL_ROW_SECONDS: f64 = 3.0;

/// Name, popularity, percent of writes, pipeline depth.
const MIXES: [(&str, Popularity, u32, usize); 5] = [
    ("uniform", Uniform, 0, 1),
    ("uniform x16", Uniform, 0, 16),
    ("Zipf", Zipf, 5, 1),
    ("Zipf x16", Zipf, 5, 16),
    ("half writes x16", Uniform, 50, 16),
];

struct Row {
    name: String,
    is_cold: bool,
    popularity: Popularity,
    write_percent: u32,
    depth: usize,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let (keys, memory) = (options.swap_keys(), options.swap_memory_bytes());
    let values = Values::new(options.value_size, options.values);
    let text = format!(
        "{keys} keys of 16 bytes, values of {} bytes ({}% after LZ4), {} MB of RAM for data, \
         50 connections, every read checked. Zipf is 0.99 with 5% writes. Cold rows drop the \
         server's files from the page cache every 50 ms. Valkey and Redis hold everything in RAM; \
         memcached is loaded at a pace it can keep.",
        options.value_size,
        values.compressed_percent(),
        megabytes(memory),
    );
    report.introduce("Swapping", &text);

    let reads_cold = |it: &Contender| options.wants(DURING_COLD_READS) && uses_disk(it);
    let loads_more = |it: &Contender| options.wants(DURING_BULK_LOAD) && it.kind != Kind::Memcached;
    let takes_part = |contender: &Contender| {
        options.wants(BULK_LOAD)
            || reads_cold(contender)
            || loads_more(contender)
            || !rows(options, contender).is_empty()
    };
    let setup = Setup::swapping(memory, options.swap_data_bytes());
    let time = options.row_time(FULL_ROW_SECONDS);
    bench.on_each(report, takes_part, &setup, |server, report| {
        let mut dataset = Dataset::new(server, 0..keys, &values);
        let loaded = dataset.fill(server)?;
        record(report, BULK_LOAD, server, &loaded)?;
        for row in rows(options, server.contender) {
            report.attempt(&row.name, server.contender, |report| {
                let outcome = measure(server, &mut dataset, &row, time)?;
                record(report, &row.name, server, &outcome)
            })?;
        }
        let mut hot = Dataset::new(server, keys..keys + HOT_KEYS, &values);
        if reads_cold(server.contender) {
            let mut reads = dataset.mix(Uniform, 0);
            files::while_cold(&server.dir, || {
                measure_bystander(server, report, DURING_COLD_READS, &mut hot, || {
                    Load::pipelined(16).measure(server, &mut reads, time)
                })
            })?;
        }
        if loads_more(server.contender) {
            let first = keys + HOT_KEYS;
            let mut more = Dataset::new(server, first..first + keys / 4, &values);
            measure_bystander(server, report, DURING_BULK_LOAD, &mut hot, || more.fill(server))?;
        }
        Ok(())
    })?;
    disk::run(options, report, time)?;

    let mut speeds = report.first_medians(THROUGHPUT);
    if speeds.is_empty() {
        return Ok(());
    }
    // memcached is loaded at a set pace, which is no speed.
    for (row, bars) in &mut speeds {
        bars.retain(|&(server, _)| (*row, server) != (BULK_LOAD, "memcached"));
    }
    options.write_chart("swap.svg", || chart::draw(THROUGHPUT.0, &speeds))
}

fn uses_disk(contender: &Contender) -> bool {
    contender.kind != Kind::InRam
}

fn rows(options: &Options, contender: &Contender) -> Vec<Row> {
    let rows = [("Warm", false), ("Cold", true)].into_iter().flat_map(|(cache, is_cold)| {
        MIXES.map(|(mix, popularity, write_percent, depth)| Row {
            name: format!("{cache} {mix}"),
            is_cold,
            popularity,
            write_percent,
            depth,
        })
    });
    rows.filter(|row| options.wants(&row.name) && (uses_disk(contender) || !row.is_cold)).collect()
}

fn measure(server: &Server, dataset: &mut Dataset, row: &Row, time: Duration) -> Result<Outcome> {
    server.settle()?;
    server.reset_peak_rss()?;
    let mut mix = dataset.mix(row.popularity, row.write_percent);
    let work = || Load::pipelined(row.depth).measure(server, &mut mix, time);
    warm_or_cold(server, row.is_cold, work)
}

fn measure_bystander(
    server: &Server,
    report: &mut Report,
    row: &str,
    hot: &mut Dataset,
    others: impl FnOnce() -> Result<Outcome>,
) -> Result<()> {
    server.settle()?;
    hot.fill(server)?;
    let bystander = Load { pause: Duration::from_micros(500), ..Load::ordered(1) };
    let (lateness, (outcome, _)) =
        sleeper::lateness_during(|| bystander.during(server, &mut hot.mix(Uniform, 0), others))?;
    report.record(BYSTANDER, row, server.contender, &outcome.percentiles_ms());
    report.record(SLEEPER, row, server.contender, &percentiles_ms(&lateness));
    Ok(())
}

fn record(report: &mut Report, row: &str, server: &Server, outcome: &Outcome) -> Result<()> {
    let contender = server.contender;
    record_speed(report, row, server, outcome);
    report.record(LATENCY, row, contender, &outcome.percentiles_ms());
    report.record(DISK_READS, row, contender, &[outcome.disk_bytes_per_request()]);
    report.record(DISK_READ_RATE, row, contender, &[outcome.thousands_of_disk_reads_per_second()]);
    if contender.kind == Kind::Memcached {
        let share = outcome.misses as f64 / (outcome.misses + outcome.served) as f64;
        report.record(MISSES, row, contender, &[100.0 * share]);
    }
    Ok(())
}
