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

const OVERWRITES: &str = "Overwrites";
const SLOW_OVERWRITES: &str = "Overwrites at 2 MB/s";
const STOP: &str = "Clean stop";
const RESTART: &str = "Restart with a cold page cache";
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
         tenth of that in RAM; Valkey holds it all, with its AOF. Random keys are overwritten at \
         2 MB/s, and then at full speed, a fifth as many as there are. The server is stopped right \
         after.",
        options.value_size
    );
    report.introduce("Checkpoints", &text);
    let values = Values::new(options.value_size, options.values);
    let setup = Setup::swapping(data_bytes / 10, data_bytes).with("appendonly", "yes");
    let is_wanted =
        [SLOW_OVERWRITES, OVERWRITES, STOP, RESTART].iter().any(|row| options.wants(row));
    let measure = |server: &mut Server, report: &mut Report| {
        let mut dataset = Dataset::new(server, 0..keys, &values);
        dataset.fill(server)?;
        let gap = Duration::from_secs(options.value_size.into()) / SLOW_BYTES_PER_SECOND;
        let slow_count = options.row_time(30.0).div_duration_f64(gap) as u32;
        for phase in [
            Phase { row: SLOW_OVERWRITES, count: slow_count, gap },
            Phase { row: OVERWRITES, count: keys / OVERWRITTEN_SHARE, gap: Duration::ZERO },
        ] {
            overwrite(server, report, &mut dataset, keys, options, &phase)?;
        }
        stop_and_start(server, report)?;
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
    row: &'static str,
    count: u32,
    /// The time from one write to the next.
    gap: Duration,
}

fn overwrite(
    server: &Server,
    report: &mut Report,
    dataset: &mut Dataset,
    keys: u32,
    options: &Options,
    &Phase { row, count: write_count, gap }: &Phase,
) -> Result<()> {
    let mut client = server.client()?;
    let mut count =
        |field| anyhow::Ok(client.info_text(field)?.map_or(Ok(0), |it| it.parse::<u64>())?);
    wait_until("the rewrite ends", || Ok(count("aof_rewrite_in_progress")? == 0))?;
    come_to_rest(server)?;
    let (written, rewrites) = (server.disk_bytes_written()?, count("aof_rewrites")?);
    let (mut random, start) = (fastrand::Rng::with_seed(write_count.into()), Instant::now());
    let writes = (0..write_count).map(|number| {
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
        (REWRITES, (count("aof_rewrites")? - rewrites) as f64),
        (PEAK_RSS, megabytes(server.peak_rss_bytes()?)),
    ] {
        report.record(metric, row, server.contender, &[figure]);
    }
    Ok(())
}

fn stop_and_start(server: &mut Server, report: &mut Report) -> Result<()> {
    let start = Instant::now();
    let has_ended_well = server.stop()?;
    let stop_time = start.elapsed();
    ensure!(has_ended_well, "the server did not stop cleanly");
    files::drop_cached(&server.dir)?;
    let times: [(_, Duration); 2] = [(STOP, stop_time), (RESTART, server.start_again()?)];
    for (row, time) in times {
        report.record(SECONDS, row, server.contender, &[time.as_secs_f64()]);
    }
    report.record(PEAK_RSS, RESTART, server.contender, &[megabytes(server.peak_rss_bytes()?)]);
    Ok(())
}
