//! Keeping ten times as much data as RAM: the disk's writes and room, a stop and a cold restart.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Bench, PEAK_RSS, SECONDS, come_to_rest, megabytes, record_speed};
use crate::contender::{Contender, Kind, SMALLEST_BLOB, Setup};
use crate::dataset::{Access, Dataset};
use crate::files;
use crate::interrupt::wait_until;
use crate::load::Load;
use crate::options::Options;
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::values::Values;

const WRITTEN: Metric = Metric("Bytes written to disk for each byte from clients", Better::Lower);
const DISK_USE: Metric = Metric("The most disk in use, as a multiple of the data", Better::Lower);
const REWRITES: Metric = Metric("Rewrites of the AOF meanwhile", Better::Neither);

/// For each phase, the rows of its overwrites and of the stop and the restart that follow them.
const SLOW_ROWS: [&str; 3] =
    ["Overwrites at 2 MB/s", "Clean stop", "Restart with a cold page cache"];
const FAST_ROWS: [&str; 3] =
    ["Overwrites at full speed", "Clean stop after those", "Cold restart after those"];
const KEY_BYTES: u64 = 16;
/// The share of the keys that is overwritten. It takes the AOF through at least one rewrite.
const OVERWRITTEN_SHARE: u32 = 5;
const SLOW_BYTES_PER_SECOND: u32 = 2_000_000;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let keys = options.keys((15_000_000_000 / u64::from(options.value_size)) as u32);
    let data_bytes = u64::from(keys) * (KEY_BYTES + u64::from(options.value_size));
    let text = format!(
        "{keys} values of {} bytes. Pagedis, with checkpoints, and Kvrocks, with its log, have a \
         tenth of that in RAM; Valkey holds it all, with its AOF. After a rewrite, random \
         keys are overwritten at 2 MB/s, and then a fifth as many as there are at full speed. The \
         server is stopped and started right after each phase.",
        options.value_size
    );
    report.introduce("Checkpoints", &text);
    let values = Values::new(options.value_size, options.values);
    let setup = Setup::swapping(data_bytes / 10, data_bytes).with("appendonly", "yes");
    let is_wanted = SLOW_ROWS.iter().chain(&FAST_ROWS).any(|row| options.wants(row));
    let measure = |server: &mut Server, report: &mut Report| {
        let mut dataset = Dataset::new(server, 0..keys, &values);
        dataset.fill(server)?;
        if server.contender.speaks_all_of_redis() {
            await_rewrite(server)?;
            server.client()?.run("BGREWRITEAOF")?;
        }
        let gap = Duration::from_secs(options.value_size.into()) / SLOW_BYTES_PER_SECOND;
        let slow_count = options.row_time(30.0).div_duration_f64(gap) as u32;
        for phase in [
            Phase { rows: SLOW_ROWS, count: slow_count, gap },
            Phase { rows: FAST_ROWS, count: keys / OVERWRITTEN_SHARE, gap: Duration::ZERO },
        ] {
            overwrite(server, report, &mut dataset, keys, options, &phase)?;
            stop_and_start(server, report, &phase)?;
        }
        dataset.verify_sample(server)
    };
    let is_pagedis =
        |it: &Contender| is_wanted && matches!(it.kind, Kind::Pagedis { threads: 1.. });
    bench.on_each(report, is_pagedis, &setup.clone().with("vm-checkpoints", "yes"), measure)?;
    let is_peer = |it: &Contender| match it.kind {
        Kind::Kvrocks { blobs } => is_wanted && (!blobs || options.value_size >= SMALLEST_BLOB),
        kind => is_wanted && kind == Kind::InRam,
    };
    bench.on_each(report, is_peer, &setup, measure)
}

struct Phase {
    rows: [&'static str; 3],
    count: u32,
    /// The time from one write to the next.
    gap: Duration,
}

/// 0 for a server that lacks the field.
fn counter(server: &Server, field: &str) -> Result<u64> {
    Ok(server.client()?.info_text(field)?.map_or(Ok(0), |it| it.parse())?)
}

fn await_rewrite(server: &Server) -> Result<()> {
    wait_until("the rewrite ends", || Ok(counter(server, "aof_rewrite_in_progress")? == 0))
}

fn overwrite(
    server: &Server,
    report: &mut Report,
    dataset: &mut Dataset,
    keys: u32,
    options: &Options,
    &Phase { rows: [row, ..], count, gap }: &Phase,
) -> Result<()> {
    await_rewrite(server)?;
    come_to_rest(server)?;
    let (written, rewrites) = (server.disk_bytes_written()?, counter(server, "aof_rewrites")?);
    let (mut random, start) = (fastrand::Rng::with_seed(count.into()), Instant::now());
    let writes = (0..count).map(|number| {
        std::thread::sleep((gap * number).saturating_sub(start.elapsed()));
        Access::Write(random.u32(..keys))
    });
    let depth = if gap.is_zero() { 16 } else { 1 };
    let (outcome, most_bytes) = files::most_disk_use(&server.dir, || {
        Load::pipelined(depth).run(server, &mut dataset.traffic(writes))
    })?;
    let pair_bytes = (KEY_BYTES + u64::from(options.value_size)) as f64;
    let written = (server.disk_bytes_written()? - written) as f64;
    if gap.is_zero() {
        record_speed(report, row, server, &outcome);
    }
    for (metric, figure) in [
        (WRITTEN, written / (outcome.served as f64 * pair_bytes)),
        (DISK_USE, most_bytes as f64 / (f64::from(keys) * pair_bytes)),
        (REWRITES, (counter(server, "aof_rewrites")? - rewrites) as f64),
        (PEAK_RSS, megabytes(server.peak_rss_bytes()?)),
    ] {
        report.record(metric, row, server.contender, &[figure]);
    }
    Ok(())
}

fn stop_and_start(server: &mut Server, report: &mut Report, phase: &Phase) -> Result<()> {
    let [_, stop, restart] = phase.rows;
    let start = Instant::now();
    let has_ended_well = server.stop()?;
    let stop_time = start.elapsed();
    ensure!(has_ended_well, "the server did not stop cleanly");
    files::drop_cached(&server.dir)?;
    let times: [(_, Duration); 2] = [(stop, stop_time), (restart, server.start_again()?)];
    for (row, time) in times {
        report.record(SECONDS, row, server.contender, &[time.as_secs_f64()]);
    }
    report.record(PEAK_RSS, restart, server.contender, &[megabytes(server.peak_rss_bytes()?)]);
    Ok(())
}
