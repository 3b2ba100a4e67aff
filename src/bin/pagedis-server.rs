//! The server's command line.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use pagedis::config::{Config, Supervisor};
use pagedis::logging;
use pagedis::process::{self, PidFile};
use pagedis::server::Server;

/// A Redis-compatible server that keeps keys in RAM and swaps cold values to a page file.
#[derive(Parser)]
#[command(
    name = "pagedis-server",
    version,
    override_usage = "pagedis-server [CONFIG] [--directive value ...]",
    after_help = "Examples:\n  pagedis-server conf/vm.conf\n  pagedis-server conf/vm.conf --port 7000 --vm-max-memory 1gb\n  pagedis-server --vm-enabled yes --vm-max-threads 0"
)]
struct CommandLine {
    /// A redis.conf file, or - for standard input; then directives that override it
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "CONFIG")]
    words: Vec<OsString>,
}

fn main() -> ExitCode {
    match serve(&CommandLine::parse().words) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            for line in error.to_string().lines() {
                eprintln!("pagedis-server: {line}");
            }
            ExitCode::FAILURE
        }
    }
}

fn serve(words: &[OsString]) -> Result<(), Box<dyn Error>> {
    let config = match words {
        [file, overrides @ ..] if !file.as_encoded_bytes().starts_with(b"--") => {
            Config::load(Some(Path::new(file)), overrides)?
        }
        overrides => Config::load(None, overrides)?,
    };
    std::env::set_current_dir(&config.dir)
        .map_err(|error| format!("cannot enter dir {:?}: {error}", config.dir))?;
    let log = logging::init(&config)?;
    process::abort_on_panic();
    let supervisor = process::supervisor_socket(&config);
    if config.supervised == Supervisor::Systemd && supervisor.is_none() {
        tracing::warn!("Ignoring supervised systemd: no unit of Type=notify started this server.");
    }
    // systemd would take the exit of the foreground process for that of the server.
    let readiness = (config.daemonize && supervisor.is_none()).then(process::detach).transpose()?;
    tracing::info!("pagedis {} is starting.", env!("CARGO_PKG_VERSION"));
    for warning in config.warnings.values() {
        tracing::warn!("{warning}");
    }

    let pid_path = config.pidfile.as_ref().map(|path| config.dir.join(path));
    let mut server = Server::open(config)?;
    // Stock configurations name a file in /var/run, which an ordinary user cannot write.
    let _pid_file = pid_path.and_then(|path| {
        PidFile::create(&path).inspect_err(|error| tracing::warn!("{error}")).ok()
    });
    if let Some(readiness) = readiness {
        server.on_ready(|| readiness.announce());
    } else if let Some(socket) = supervisor {
        server.on_ready(move || tell_systemd(&socket));
    }
    server.run(Some(log))?;
    tracing::info!("pagedis has stopped.");
    Ok(())
}

fn tell_systemd(socket: &OsStr) {
    if let Err(error) = process::notify_ready(socket) {
        tracing::warn!("Cannot tell systemd that the server is ready: {error}");
    }
}
