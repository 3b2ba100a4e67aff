//! What the VM costs when nothing needs to swap.

use anyhow::Result;

use super::{Bench, LATENCY, record_speed};
use crate::contender::{Contender, Setup};
use crate::dataset::Dataset;
use crate::load::Load;
use crate::popularity::Popularity;
use crate::report::Report;
use crate::values::Values;

/// Name, percent of writes, pipeline depth.
const ROWS: [(&str, u32, usize); 6] = [
    ("GET", 0, 1),
    ("GET x16", 0, 16),
    ("GET x128", 0, 128),
    ("SET", 100, 1),
    ("SET x16", 100, 16),
    ("SET x128", 100, 128),
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let (keys, values) = (options.keys(2_000_000), Values::new(64, options.values));
    let text = format!("{keys} values of 64 bytes, VM on, 50 connections, every read checked.");
    report.introduce("All in RAM", &text);
    let rows: Vec<_> = ROWS.into_iter().filter(|row| options.wants(row.0)).collect();
    let takes_part = |contender: &Contender| contender.speaks_all_of_redis() && !rows.is_empty();
    bench.on_each(report, takes_part, &Setup::resident(), |server, report| {
        let mut dataset = Dataset::new(server, 0..keys, &values);
        dataset.fill(server)?;
        server.settle()?;
        for &(row, write_percent, depth) in &rows {
            let mut mix = dataset.mix(Popularity::Uniform, write_percent);
            let outcome =
                Load::pipelined(depth).measure(server, &mut mix, options.row_time(2.0))?;
            record_speed(report, row, server, &outcome);
            report.record(LATENCY, row, server.contender, &outcome.percentiles_ms());
        }
        dataset.verify_sample(server)
    })
}
