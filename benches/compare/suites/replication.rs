//! A full sync between two servers of one kind, with far more data than pagedis has RAM.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Bench, PEAK_RSS, SECONDS, come_to_rest, megabytes};
use crate::contender::{Contender, Setup};
use crate::dataset::Dataset;
use crate::interrupt::wait_until;
use crate::report::Report;
use crate::server::Server;
use crate::values::Values;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let (keys, memory) = (options.swap_keys(), options.swap_data_bytes() / 10);
    let text = format!(
        "{keys} values of {} bytes; each pagedis has {:.0} MB for them, and its peers hold them all \
         in RAM. A sync lasts from REPLICAOF until the replica serves, with \
         `repl-diskless-sync-delay 0`. Peak RSS leaves out a forked child.",
        options.value_size,
        megabytes(memory),
    );
    report.introduce("Replication", &text);
    let values = Values::new(options.value_size, options.values);
    let setup = Setup::swapping(memory, options.swap_data_bytes());
    let setup = setup.with("repl-diskless-sync-delay", 0);
    bench.on_each(report, Contender::speaks_all_of_redis, &setup, |primary, report| {
        let mut dataset = Dataset::new(primary, 0..keys, &values);
        dataset.fill(primary)?;
        come_to_rest(primary)?;
        let replica = Server::start(primary.contender, &setup, options)?;
        let (mut client, start) = (replica.client()?, Instant::now());
        client.run(&format!("REPLICAOF {} {}", primary.address.ip(), primary.address.port()))?;
        wait_until("the replica is in step", || {
            Ok(client.info_text("master_link_status")?.as_deref() == Some("up"))
        })?;
        report.record(SECONDS, "Full sync", primary.contender, &[start.elapsed().as_secs_f64()]);
        for (row, server) in [("Primary", &*primary), ("Replica", &replica)] {
            report.record(
                PEAK_RSS,
                row,
                server.contender,
                &[megabytes(server.peak_rss_within_bound()?)],
            );
        }
        ensure!(client.run("DBSIZE")? == keys.to_string(), "the sync lost keys");
        dataset.verify_sample(&replica)
    })
}
