//! Keeping ten times as much data as RAM: the disk's writes and room, a stop and a cold restart.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Bench, PEAK_RSS, SECONDS, come_to_rest, megabytes, record_speed};
use crate::contender::{Contender, Kind, SMALLEST_BLOB, Setup};
use crate::dataset::{Access, Dataset};
use crate::files;
use crate::interrupt::wait_until;
use crate::load::{Load, Outcome};
use crate::options::Options;
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::values::Values;

const WRITTEN: Metric = Metric("Bytes written to disk for each byte from clients", Better::Lower);
const DISK_USE: Metric = Metric("The most disk in use, as a multiple of the data", Better::Lower);
const REWRITES: Metric = Metric("Rewrites of the AOF meanwhile", Better::Neither);

/// For each phase, the rows of its overwrites and of the stop and the restart that follow them.
const SLOW_ROWS: [&str; 3] =
    ["A whole cycle, rewriting at 2 MB/s", "Clean stop", "Restart with a cold page cache"];
const FAST_ROWS: [&str; 3] =
    ["Overwrites at full speed", "Clean stop after those", "Cold restart after those"];
const KEY_BYTES: u64 = 16;
/// The share of the keys that is overwritten. It takes the AOF through at least one rewrite.
const OVERWRITTEN_SHARE: u32 = 5;
const SLOW_BYTES_PER_SECOND: u32 = 2_000_000;
/// The default `auto-aof-rewrite-min-size`. By default a rewrite is also due only at twice the base.
const LEAST_REWRITTEN_BYTES: u64 = 64 << 20;
/// More than the AOF adds to a value: the command, the key, and a position.
const AOF_BYTES_PER_WRITE: u64 = 128;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let keys = options.keys((15_000_000_000 / u64::from(options.value_size)) as u32);
    let data_bytes = u64::from(keys) * (KEY_BYTES + u64::from(options.value_size));
    let text = format!(
        "{keys} values of {} bytes. Pagedis, with checkpoints, and Kvrocks, with its log, have a \
         tenth of that in RAM; Valkey holds it all, with its AOF. The first phase lasts \
         from the end of one rewrite to the end of the next. Random keys are overwritten at full \
         speed until the rewrite is nearly due, and from then on at 2 MB/s; Kvrocks has only that \
         second part. Then a fifth of the keys are overwritten at full speed. The server is stopped \
         and started right after each phase.",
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
        let random = fastrand::Rng::with_seed(1);
        let mut writer = Writer { dataset: &mut dataset, keys, options, random, served: 0 };
        writer.measure(server, report, SLOW_ROWS[0], |it| it.go_through_a_cycle(server))?;
        stop_and_start(server, report, SLOW_ROWS)?;
        let outcome = writer.measure(server, report, FAST_ROWS[0], |it| {
            it.overwrite(server, keys / OVERWRITTEN_SHARE, Duration::ZERO)
        })?;
        record_speed(report, FAST_ROWS[0], server, &outcome);
        stop_and_start(server, report, FAST_ROWS)?;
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

/// 0 for a server that lacks the field.
fn counter(server: &Server, field: &str) -> Result<u64> {
    Ok(server.client()?.info_text(field)?.map_or(Ok(0), |it| it.parse())?)
}

fn await_rewrite(server: &Server) -> Result<()> {
    wait_until("the rewrite ends", || Ok(counter(server, "aof_rewrite_in_progress")? == 0))
}

/// Overwrites random keys.
struct Writer<'a, 'v> {
    dataset: &'a mut Dataset<'v>,
    keys: u32,
    options: &'a Options,
    random: fastrand::Rng,
    served: u64,
}

impl Writer<'_, '_> {
    /// Records what `write` costs the disk.
    fn measure<T>(
        &mut self,
        server: &Server,
        report: &mut Report,
        row: &str,
        write: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        await_rewrite(server)?;
        come_to_rest(server)?;
        self.served = 0;
        let (written, rewrites) = (server.disk_bytes_written()?, counter(server, "aof_rewrites")?);
        let (outcome, most_bytes) = files::most_disk_use(&server.dir, || write(self))?;
        let pair_bytes = (KEY_BYTES + u64::from(self.options.value_size)) as f64;
        let written = (server.disk_bytes_written()? - written) as f64;
        for (metric, figure) in [
            (WRITTEN, written / (self.served as f64 * pair_bytes)),
            (DISK_USE, most_bytes as f64 / (f64::from(self.keys) * pair_bytes)),
            (REWRITES, (counter(server, "aof_rewrites")? - rewrites) as f64),
            (PEAK_RSS, megabytes(server.peak_rss_within_bound()?)),
        ] {
            report.record(metric, row, server.contender, &[figure]);
        }
        Ok(outcome)
    }

    /// `gap` is the time from one write to the next.
    fn overwrite(&mut self, server: &Server, count: u32, gap: Duration) -> Result<Outcome> {
        let (random, keys, start) = (&mut self.random, self.keys, Instant::now());
        let writes = (0..count).map(|number| {
            std::thread::sleep((gap * number).saturating_sub(start.elapsed()));
            Access::Write(random.u32(..keys))
        });
        let depth = if gap.is_zero() { 16 } else { 1 };
        let outcome = Load::pipelined(depth).run(server, &mut self.dataset.traffic(writes))?;
        self.served += outcome.served;
        Ok(outcome)
    }

    /// Call just after a rewrite. At 2 MB/s throughout, a cycle would take four minutes at full size.
    fn go_through_a_cycle(&mut self, server: &Server) -> Result<()> {
        let value_size = self.options.value_size;
        let gap = Duration::from_secs(value_size.into()) / SLOW_BYTES_PER_SECOND;
        let writes_in = |time: Duration| (time.div_duration_f64(gap) as u32).max(1);
        let slow_count = writes_in(self.options.row_time(30.0));
        if !server.contender.speaks_all_of_redis() {
            return self.overwrite(server, slow_count, gap).map(drop);
        }
        let rewrites = counter(server, "aof_rewrites")?;
        let due_at = (2 * counter(server, "aof_base_size")?).max(LEAST_REWRITTEN_BYTES);
        loop {
            let left = due_at.saturating_sub(counter(server, "aof_current_size")?);
            let count = left / (u64::from(value_size) + AOF_BYTES_PER_WRITE);
            let fast_count = (count as u32).saturating_sub(slow_count);
            if fast_count == 0 || counter(server, "aof_rewrites")? > rewrites {
                break;
            }
            self.overwrite(server, fast_count, Duration::ZERO)?;
        }
        while counter(server, "aof_rewrites")? == rewrites
            || counter(server, "aof_rewrite_in_progress")? > 0
        {
            self.overwrite(server, writes_in(Duration::from_secs(1)), gap)?;
        }
        Ok(())
    }
}

fn stop_and_start(server: &mut Server, report: &mut Report, rows: [&str; 3]) -> Result<()> {
    let [_, stop, restart] = rows;
    let start = Instant::now();
    let has_ended_well = server.stop()?;
    let stop_time = start.elapsed();
    ensure!(has_ended_well, "the server did not stop cleanly");
    files::drop_cached(&server.dir)?;
    let times: [(_, Duration); 2] = [(stop, stop_time), (restart, server.start_again()?)];
    for (row, time) in times {
        report.record(SECONDS, row, server.contender, &[time.as_secs_f64()]);
    }
    report.record(
        PEAK_RSS,
        restart,
        server.contender,
        &[megabytes(server.peak_rss_within_bound()?)],
    );
    Ok(())
}
