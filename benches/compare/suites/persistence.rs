//! Saving, restarting and logging far more data than RAM, beside servers that hold it all.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Bench, PEAK_RSS, SECONDS, come_to_rest, megabytes, record_speed};
use crate::contender::{Contender, Kind, Setup};
use crate::dataset::Dataset;
use crate::interrupt::wait_until;
use crate::load::Load;
use crate::popularity::Popularity::Uniform;
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::values::Values;

const SAVE: &str = "SAVE";
const RESTART: &str = "Restart";
const AFTER_RESTART: &str = "Half writes x16 after a restart";
const IN_USE: Metric = Metric("Percent of vm-max-memory in use", Better::Higher);

/// A command that works in the background, and the INFO fields that tell of it.
struct Job {
    row: &'static str,
    command: &'static str,
    in_progress: &'static str,
    status: &'static str,
    copied_bytes: &'static str,
}

const JOBS: [Job; 2] = [
    Job {
        row: "Overwrites during BGSAVE",
        command: "BGSAVE",
        in_progress: "rdb_bgsave_in_progress",
        status: "rdb_last_bgsave_status",
        copied_bytes: "rdb_last_cow_size",
    },
    Job {
        row: "Overwrites during BGREWRITEAOF",
        command: "BGREWRITEAOF",
        in_progress: "aof_rewrite_in_progress",
        status: "aof_last_bgrewrite_status",
        copied_bytes: "aof_last_cow_size",
    },
];

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let (keys, memory) = (options.swap_keys(), options.swap_memory_bytes());
    let text = format!(
        "{keys} values of {} bytes; pagedis has {} MB for them, and its peers hold them all in \
         RAM. A restart lasts until the server answers. Peak RSS includes the pages that a forked \
         child had to copy.",
        options.value_size,
        megabytes(memory),
    );
    report.introduce("Persistence", &text);
    let values = Values::new(options.value_size, options.values);
    let setup = Setup::swapping(memory, options.swap_data_bytes());

    let jobs: Vec<_> = JOBS.iter().filter(|job| options.wants(job.row)).collect();
    let saves = [SAVE, RESTART, AFTER_RESTART].iter().any(|row| options.wants(row));
    let takes_part =
        |contender: &Contender| contender.speaks_all_of_redis() && (saves || !jobs.is_empty());
    bench.on_each(report, takes_part, &setup, |server, report| {
        let mut dataset = Dataset::new(server, 0..keys, &values);
        dataset.fill(server)?;
        if saves {
            save_and_restart(server, report)?;
            ensure!(server.client()?.run("DBSIZE")? == keys.to_string(), "the restart lost keys");
            dataset.verify_sample(server)?;
        }
        if options.wants(AFTER_RESTART) {
            serve_after_restart(server, report, &mut dataset, options.row_time(10.0))?;
        }
        jobs.iter().try_for_each(|job| overwrite_during(server, report, &mut dataset, job))?;
        dataset.verify_sample(server)
    })?;
    time_logged_writes(bench, report, &setup, &values)
}

fn save_and_restart(server: &mut Server, report: &mut Report) -> Result<()> {
    let mut record = |row, server: &Server, seconds| {
        report.record(SECONDS, row, server.contender, &[seconds]);
        report.record(PEAK_RSS, row, server.contender, &[megabytes(server.peak_rss_bytes()?)]);
        anyhow::Ok(())
    };
    come_to_rest(server)?;
    let start = Instant::now();
    server.client()?.run("SAVE")?;
    record(SAVE, server, start.elapsed().as_secs_f64())?;
    let time = server.restart()?;
    record(RESTART, server, time.as_secs_f64())
}

/// Whether the RAM holds values, and not the holes that those loaded at the restart have left.
fn serve_after_restart(
    server: &Server,
    report: &mut Report,
    dataset: &mut Dataset,
    time: Duration,
) -> Result<()> {
    let outcome = Load::pipelined(16).measure(server, &mut dataset.mix(Uniform, 50), time)?;
    record_speed(report, AFTER_RESTART, server, &outcome);
    let mut client = server.client()?;
    if let Some(limit) = client.info_text("vm_conf_max_memory")? {
        let percent = 100.0 * client.info("used_memory")? as f64 / limit.parse::<f64>()?;
        report.record(IN_USE, AFTER_RESTART, server.contender, &[percent]);
    }
    Ok(())
}

fn overwrite_during(
    server: &Server,
    report: &mut Report,
    dataset: &mut Dataset,
    job: &Job,
) -> Result<()> {
    come_to_rest(server)?;
    let mut client = server.client()?;
    let (writes, time) =
        Load::pipelined(16).during(server, &mut dataset.mix(Uniform, 100), || {
            let start = Instant::now();
            client.run(job.command)?;
            wait_until("the job ends", || Ok(client.info(job.in_progress)? == 0))?;
            Ok(start.elapsed())
        })?;
    ensure!(client.info_text(job.status)?.as_deref() == Some("ok"), "{} failed", job.command);
    let copied = client.info_text(job.copied_bytes)?.map_or(Ok(0), |bytes| bytes.parse())?;
    let peak = megabytes(server.peak_rss_bytes()? + copied);
    record_speed(report, job.row, server, &writes);
    report.record(SECONDS, job.row, server.contender, &[time.as_secs_f64()]);
    report.record(PEAK_RSS, &format!("{}, with any fork", job.row), server.contender, &[peak]);
    Ok(())
}

fn time_logged_writes(
    bench: &Bench,
    report: &mut Report,
    setup: &Setup,
    values: &Values,
) -> Result<()> {
    let options = &bench.options;
    let rows = ["everysec", "always"].into_iter().flat_map(|policy| {
        let row = move |(suffix, depth)| (format!("SET with AOF {policy}{suffix}"), policy, depth);
        [("", 1), (" x16", 16)].map(row)
    });
    let rows: Vec<_> = rows.filter(|(row, ..)| options.wants(row)).collect();
    let setup = setup.clone().logged();
    // Kvrocks writes its log at each request and leaves the sync to the system, much as `everysec`.
    let has_policy = |contender: &Contender, policy| {
        contender.speaks_all_of_redis()
            || matches!(contender.kind, Kind::Kvrocks { .. }) && policy == "everysec"
    };
    let takes_part = |contender: &Contender| rows.iter().any(|row| has_policy(contender, row.1));
    bench.on_each(report, takes_part, &setup, |server, report| {
        let mut dataset = Dataset::new(server, 0..options.swap_keys(), values);
        dataset.fill(server)?;
        for (row, policy, depth) in rows.iter().filter(|row| has_policy(server.contender, row.1)) {
            come_to_rest(server)?;
            if server.contender.speaks_all_of_redis() {
                server.client()?.run(&format!("CONFIG SET appendfsync {policy}"))?;
            }
            let mut writes = dataset.mix(Uniform, 100);
            let outcome =
                Load::pipelined(*depth).measure(server, &mut writes, options.row_time(2.0))?;
            record_speed(report, row, server, &outcome);
        }
        Ok(())
    })
}
