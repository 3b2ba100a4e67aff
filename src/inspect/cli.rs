//! The command line, and how the process ends.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use super::checkpoint::{Checkpoint, index_beside};
use super::commands::{advise, get, info, list, map, verify, watch};
use super::error::{Error, NO, NO_ANSWER, Result};
use super::image::Image;
use super::login::Login;
use super::output::Key;
use super::remote::Remote;
use super::survey::{Survey, Witness};

/// See inside a pagedis swap file, and size one before you start. It only reads.
#[derive(Parser)]
#[command(
    name = "pagedis-swap",
    version,
    after_help = "Examples:\n  pagedis-swap advise dump.rdb --ram 4gb\n  pagedis-swap info --server 127.0.0.1:6379\n  pagedis-swap list pagedis.swap --match 'user:*' --sort size --limit 10\n  pagedis-swap verify pagedis.swap"
)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Sum up what a file holds and how well it uses its pages
    Info(Source),
    /// Draw which pages are in use, and by what
    Map(map::Options),
    /// List the keys that have a record
    List(list::Options),
    /// Print one key's value
    #[command(allow_missing_positional = true)]
    Get(get::Options),
    /// Check every record; exit 0 if sound, 1 if damaged, 2 if it could not be checked
    Verify(Source),
    /// Work out the RAM, swap space and settings for the data in a Redis dump
    Advise(advise::Options),
    /// Print a line a second about a running server's swapping
    Watch(watch::Options),
}

#[derive(Args)]
pub struct Source {
    /// The swap file. With --server it may be left out
    #[arg(required_unless_present = "server")]
    file: Option<PathBuf>,
    /// The server that is using the file, which knows what records are live: HOST:PORT, a
    /// redis:// or rediss:// URL, or a Unix socket
    #[arg(short, long)]
    server: Option<String>,
    /// The checkpoint's index, which knows the same with no server [default: that of an
    /// appendonlydir beside the file]
    #[arg(long, value_name = "FILE", conflicts_with = "server")]
    index: Option<PathBuf>,
    #[command(flatten)]
    login: Login,
}

impl Source {
    /// A checkpoint is asked only about `key`, if one is given.
    pub fn open(&self, key: Option<&Key>) -> Result<(Image, Option<Witness>)> {
        let connect = |server| self.login.connect(server).map(Remote::new);
        let mut remote = self.server.as_deref().map(connect).transpose()?;
        let path = match (&self.file, &mut remote) {
            (None, Some(remote)) => remote.swap_file()?,
            (file, _) => file.clone().unwrap_or_default(),
        };
        let mut image = Image::open(&path)?;
        if let Some(remote) = remote {
            return Ok((image, Some(Witness::Server(remote))));
        }
        let index = self.index.clone().or_else(|| image.durable.and_then(|_| index_beside(&path)));
        let checkpoint = index.map(|index| Checkpoint::read(&index, &image, key)).transpose()?;
        if let Some(checkpoint) = &checkpoint {
            image.geometry.pages = image.geometry.pages.max(checkpoint.header.pages);
        }
        Ok((image, checkpoint.map(Box::new).map(Witness::Checkpoint)))
    }

    /// Lets go of the file before anything is printed, so a waiting pager keeps no server from it.
    pub fn survey(&self) -> Result<Survey> {
        let (image, mut witness) = self.open(None)?;
        Survey::take(&image, witness.as_mut(), None)
    }
}

/// The whole of `pagedis-swap`.
pub fn run() -> ExitCode {
    let CommandLine { command, json } = CommandLine::parse();
    let out = &mut BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let mut status = 0;
    let outcome = match command {
        Command::Info(source) => info::run(&source, json, out),
        Command::Map(options) => map::run(&options, json, out),
        Command::List(options) => list::run(&options, json, out),
        Command::Get(options) => get::run(&options, json, out),
        Command::Verify(source) => verify::check(&source).and_then(|report| {
            status = if report.is_sound() { 0 } else { NO };
            Ok(report.print(json, out)?)
        }),
        Command::Advise(options) => advise::run(&options, json, out),
        Command::Watch(options) => watch::run(&options, json, out),
    };
    match outcome.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => {}
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => {
            status = if error.is_answer() { NO } else { NO_ANSWER };
            // There is nowhere left to report a failure of this.
            let _ = writeln!(io::stderr(), "pagedis-swap: {error}");
        }
    }
    status.into()
}
