//! What users run instead of the swap suite's table: other sizes, types, commands and settings.

mod cases;
mod collections;
mod wrapping;

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use self::cases::{Action, CASES, Case, Data, Probe, Twist};
use self::collections::Collections;
use self::wrapping::{InScript, InTransaction};
use super::{Bench, LATENCY, RAM_PER_KEY, SWAPPED, megabytes, record_speed, warm_or_cold};
use crate::contender::{Contender, Kind};
use crate::dataset::{Access, Dataset};
use crate::load::{Load, Outcome, Workload};
use crate::options::{MB, Options};
use crate::popularity::Popularity::Uniform;
use crate::report::{Better, Metric, Report};
use crate::server::Server;
use crate::values::Values;

const FILE_USED: Metric = Metric("Percent of the swap file in use", Better::Neither);
const FULL_ROW_SECONDS: f64 = 0.4;
/// Overwrites per key, on average, before the nearly full file is measured.
const CHURN_ROUNDS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Warm,
    Cold,
    Resident,
}

struct Row {
    /// A peer's figure for the base case goes under several names.
    names: Vec<String>,
    place: Place,
    probe: Probe,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    // Cases are many, so their data shrinks faster than the scale does.
    let data_bytes = ((512.0 * options.scale().powi(2)) as u64).max(12) * MB;
    let text = format!(
        "{} MB of data in an eighth as much RAM, or in {RAM_PER_KEY} bytes a key where that is \
         more. Uniform access, every reply checked. The base case has 50 connections, JSON-like \
         values of 1,000 bytes, pages of 256 bytes and LZ4; each other case changes what it \
         names, and the peers' figures for pages and codecs are those of the base case. \
         Collections hold 1,000 bytes in 16 elements, or in 4 for streams, unless their size is named. They and the values of \
         100 B have a quarter of the data and RAM. AOF is `everysec`, beside Kvrocks's \
         write-ahead log. The nearly full file holds random values of 100 to 3,900 bytes, and \
         only pagedis churns them first. Kvrocks with blob files sits out where no value is large \
         enough for one. Resident rows have no limit on RAM.",
        megabytes(data_bytes),
    );
    report.introduce("Going wide", &text);

    let has_peer_in_ram = bench.contenders.iter().any(|contender| contender.kind == Kind::InRam);
    for is_resident in [false, true] {
        if is_resident && !has_peer_in_ram {
            continue;
        }
        for case in &CASES {
            let rows = |contender: &Contender| rows(options, case, contender, is_resident);
            let takes_part = |contender: &Contender| !rows(contender).is_empty();
            let data_bytes = case.share_of(data_bytes);
            let setup = case.setup(data_bytes, is_resident);
            bench.on_each(report, takes_part, &setup, |server, report| {
                let (values, time) = (case.values(), options.row_time(FULL_ROW_SECONDS));
                let start = Instant::now();
                let mut stock = Stock::fill(server, case, case.keys(data_bytes), &values)?;
                let load_time = start.elapsed();
                server.settle()?;
                eprintln!("  loaded in {load_time:.1?}, at rest after {:.1?}", start.elapsed());
                let rows = rows(server.contender);
                rows.iter().try_for_each(|row| {
                    let outcome = stock.measure(server, case, row, time)?;
                    record(report, case, row, server, &outcome)
                })
            })?;
        }
    }
    Ok(())
}

fn places(options: &Options, case: &Case, contender: &Contender) -> &'static [Place] {
    const SWAPPED: &[Place] = &[Place::Warm, Place::Cold];
    match contender.kind {
        Kind::Pagedis { threads: 0 } if options.servers.is_empty() => &[],
        Kind::Pagedis { .. } if case.is_about_the_swap_file() => SWAPPED,
        Kind::Pagedis { .. } => &[Place::Warm, Place::Cold, Place::Resident],
        Kind::Kvrocks { blobs }
            if !case.only_tunes_pagedis() && (case.has_large_pieces() || !blobs) =>
        {
            SWAPPED
        }
        Kind::InRam if !case.is_about_the_swap_file() => &[Place::Resident],
        _ => &[],
    }
}

/// The wanted rows. Writes come last, so that no read meets the compaction that they cause.
fn rows(options: &Options, case: &Case, contender: &Contender, is_resident: bool) -> Vec<Row> {
    let lends = case.twist == Twist::Base && matches!(contender.kind, Kind::Kvrocks { .. });
    let borrowers = CASES.iter().filter(|other| lends && other.only_tunes_pagedis());
    let row = |place: Place, probe: Probe| {
        let cases = borrowers.clone().chain([case]).filter(|case| case.probes.contains(&probe));
        let names = cases.map(|case| format!("{place:?} {}", case.label(probe)));
        Row { names: names.filter(|name| options.wants(name)).collect(), place, probe }
    };
    let mut rows: Vec<_> = places(options, case, contender)
        .iter()
        .filter(|&&place| (place == Place::Resident) == is_resident)
        .flat_map(|&place| case.probes.iter().map(move |&probe| (place, probe)))
        .map(|(place, probe)| row(place, probe))
        .filter(|row| !row.names.is_empty())
        .collect();
    rows.sort_by_key(|row| row.probe.action);
    rows
}

/// A case's data, once it is on a server.
enum Stock<'a> {
    Strings(Dataset<'a>),
    Collections(Collections<'a>),
}

impl<'a> Stock<'a> {
    fn fill(server: &Server, case: &Case, keys: u32, values: &'a Values) -> Result<Self> {
        if let Data::Collections(shape) = case.data {
            return Collections::fill(server, shape, keys, values).map(Self::Collections);
        }
        let mut dataset = Dataset::new(server, 0..keys, values);
        dataset.expires = case.twist == Twist::Expiry;
        dataset.fill(server)?;
        if case.twist == Twist::Churn && is_pagedis(server) {
            let mut rng = Rng::with_seed(7);
            let writes = (0..CHURN_ROUNDS * keys as usize).map(|_| Access::Write(rng.u32(..keys)));
            Load::pipelined(16).run(server, &mut dataset.traffic(writes))?;
        }
        Ok(Self::Strings(dataset))
    }

    fn measure(
        &mut self,
        server: &Server,
        case: &Case,
        row: &Row,
        time: Duration,
    ) -> Result<Outcome> {
        let load = row.probe.load();
        let mut work = || match (&mut *self, row.probe.action) {
            (Self::Collections(all), action) => load.measure(server, &mut all.mix(action), time),
            (Self::Strings(all), Action::ReadMany) => load.measure(server, &mut all.mgets(), time),
            (Self::Strings(all), action) => {
                let write_percent = if action == Action::Write { 100 } else { 0 };
                measure_as(case.twist, load, server, all.mix(Uniform, write_percent), time)
            }
        };
        match row.place {
            Place::Resident => work(),
            place => warm_or_cold(server, place == Place::Cold, work),
        }
    }
}

fn measure_as<W: Workload>(
    twist: Twist,
    load: Load,
    server: &Server,
    mut work: W,
    time: Duration,
) -> Result<Outcome> {
    match twist {
        Twist::Script => load.measure(server, &mut InScript::new(server, work)?, time),
        Twist::Transaction => {
            let load = Load { depth: load.depth * InTransaction::<W>::REQUESTS, ..load };
            load.measure(server, &mut InTransaction::new(work), time)
        }
        _ => load.measure(server, &mut work, time),
    }
}

fn is_pagedis(server: &Server) -> bool {
    matches!(server.contender.kind, Kind::Pagedis { .. })
}

fn record(
    report: &mut Report,
    case: &Case,
    row: &Row,
    server: &Server,
    outcome: &Outcome,
) -> Result<()> {
    for name in &row.names {
        record_speed(report, name, server, outcome);
        report.record(LATENCY, name, server.contender, &outcome.percentiles_ms());
        if row.place != Place::Resident && is_pagedis(server) {
            let mut client = server.client()?;
            let (keys, pages): (u64, _) =
                (client.run("DBSIZE")?.parse()?, client.info("vm_conf_pages")?);
            let values =
                keys + client.info("vm_stats_parts")? - client.info("vm_stats_objects_in_parts")?;
            let mut percent =
                |part, whole: u64| anyhow::Ok([100.0 * client.info(part)? as f64 / whole as f64]);
            let swapped = percent("vm_stats_swapped_objects", values)?;
            report.record(SWAPPED, name, server.contender, &swapped);
            if case.twist == Twist::Churn {
                report.record(
                    FILE_USED,
                    name,
                    server.contender,
                    &percent("vm_stats_used_pages", pages)?,
                );
            }
        }
    }
    Ok(())
}
