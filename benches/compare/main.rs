//! Runs pagedis beside its peers over loopback TCP and prints Markdown tables.
//!
//! Tables go to stdout and progress to stderr. Servers are reached only as a user would reach
//! them: through their binaries and sockets. Measurements of a process come from Linux's `/proc`.

mod client;
mod contender;
mod dataset;
mod drawing;
mod files;
mod interrupt;
mod link;
mod load;
mod options;
mod popularity;
mod report;
mod script;
mod server;
mod sleeper;
mod suites;
mod values;
mod wire;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::options::Options;
use crate::report::Report;
use crate::suites::Bench;

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: Options) -> Result<()> {
    if cfg!(debug_assertions) && !options.bench {
        // `cargo test --all-targets` runs benchmarks too, unoptimised and without `--bench`.
        eprintln!("Unoptimised timings mean nothing: run `cargo bench`.");
        return Ok(());
    }
    interrupt::watch()?;
    // A thousand connections pass the usual limit, here and in the servers, which inherit it.
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files })?;
    let bench = Bench { contenders: contender::find(&options)?, options };
    print_preamble(&bench)?;

    let mut failures = 0;
    for &suite in bench.options.suites() {
        let (start, mut report) = (Instant::now(), Report::default());
        // Whole rounds repeat, so that a drift in the machine's speed touches all servers alike.
        let outcome = (0..bench.options.repeats).try_for_each(|_| bench.run(suite, &mut report));
        print!("{report}");
        eprintln!("\nThat suite took {:.0?}.", start.elapsed());
        outcome?;
        failures += report.failure_count();
    }
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}

fn print_preamble(Bench { options, contenders }: &Bench) -> Result<()> {
    println!("# pagedis beside its peers\n");
    for contender in contenders {
        println!("- {}: {}", contender.name, contender.version);
    }
    if !options.directives.is_empty() {
        println!("- pagedis also has: {}", options.directives.join(", "));
    }
    let cores = std::thread::available_parallelism()?;
    println!("\nClient and server share {cores} cores. Runs per figure: {}.", options.repeats);
    println!("A ratio above 1 is in pagedis's favour; losses are in bold.");
    println!("A measurement fails if pagedis's RSS passes `vm-max-memory` + 48 MB.");
    if options.scale() < 1.0 {
        println!("Scaled down to {} of the full size, which `--full` runs.", options.scale());
        println!("Small sizes give Kvrocks and memcached more than their share of RAM.");
    }
    Ok(())
}
