//! `watch`: a line for each interval, from the change in a running server's INFO.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::style;
use redis::InfoDict;
use serde::Serialize;

use crate::inspect::error::Result;
use crate::inspect::login::Login;
use crate::inspect::output::{self, count, percent, ratio, size};
use crate::inspect::remote::Remote;

const LINES_PER_HEADING: u64 = 20;

#[derive(clap::Args)]
pub struct Options {
    /// The server to watch: HOST:PORT, a redis:// or rediss:// URL, or a Unix socket
    #[arg(short, long, default_value = "127.0.0.1:6379")]
    server: String,
    #[command(flatten)]
    login: Login,
    /// Seconds between lines
    #[arg(short, long, value_name = "SECONDS", default_value = "1", value_parser = parse_interval)]
    interval: Duration,
    /// Stop after this many lines
    #[arg(short, long, value_name = "N")]
    count: Option<u64>,
}

fn parse_interval(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.01..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0.01 to 86400")
}

#[derive(Serialize)]
struct Line {
    commands_per_second: u64,
    swap_ins_per_second: u64,
    swap_outs_per_second: u64,
    written_bytes_per_second: u64,
    /// `None` if nothing was read, as the next is if nothing was waited for.
    share_from_ram: Option<f64>,
    load_microseconds: Option<u64>,
    parked_clients: u64,
    slowed_clients: u64,
    used_memory: u64,
    used_pages: u64,
    pages: u64,
    state: String,
}

pub fn run(options: &Options, json: bool, out: &mut dyn Write) -> Result<()> {
    let mut remote = Remote::new(options.login.connect(&options.server)?);
    let (mut before, mut then) = (remote.info()?, Instant::now());
    for number in 0..options.count.unwrap_or(u64::MAX) {
        if !json && number % LINES_PER_HEADING == 0 {
            let titles = [
                "CMD/S", "IN/S", "OUT/S", "WRITE/S", "IN RAM", "LOAD", "PARK", "SLOW", "MEMORY",
                "FILE",
            ];
            writeln!(out, "{}", style(columns(titles.map(String::from), "STATE")).bold())?;
            out.flush()?;
        }
        std::thread::sleep(options.interval.saturating_sub(then.elapsed()));
        let (after, now) = (remote.info()?, Instant::now());
        let line = Line::between(&before, &after, now - then);
        if json { output::json(out, &line) } else { line.print(out) }?;
        out.flush()?;
        (before, then) = (after, now);
    }
    Ok(())
}

fn columns(cells: [String; 10], state: &str) -> String {
    const WIDTHS: [usize; 10] = [9, 8, 8, 10, 7, 8, 5, 5, 10, 6];
    let padded = cells.iter().zip(WIDTHS).map(|(cell, width)| format!("{cell:>width$} "));
    padded.chain([" ".into(), state.into()]).collect()
}

impl Line {
    fn between(before: &InfoDict, after: &InfoDict, time: Duration) -> Self {
        let level = |field: &str| after.get(field).unwrap_or(0_u64);
        // A counter that fell was reset meanwhile.
        let rise = |field| {
            level(field).checked_sub(before.get(field).unwrap_or(0)).unwrap_or(level(field))
        };
        let rate = |field| (rise(field) as f64 / time.as_secs_f64()).round() as u64;
        let reads = rise("keyspace_hits");
        let from_ram = reads.saturating_sub(rise("vm_stats_swappin_count"));
        Self {
            commands_per_second: rate("total_commands_processed"),
            swap_ins_per_second: rate("vm_stats_swappin_count"),
            swap_outs_per_second: rate("vm_stats_swappout_count"),
            written_bytes_per_second: rate("vm_stats_written_bytes"),
            share_from_ram: (reads > 0).then(|| ratio(from_ram, reads)),
            load_microseconds: rise("vm_stats_load_wait_usec")
                .checked_div(rise("vm_stats_waited_loads")),
            parked_clients: level("vm_stats_blocked_clients"),
            slowed_clients: level("vm_stats_throttled_clients"),
            used_memory: level("used_memory"),
            used_pages: level("vm_stats_used_pages"),
            pages: level("vm_conf_pages"),
            state: after.get::<String>("vm_state").unwrap_or_default().escape_debug().to_string(),
        }
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        let load = |micros| format!("{:.2} ms", micros as f64 / 1000.0);
        let cells = [
            count(self.commands_per_second),
            count(self.swap_ins_per_second),
            count(self.swap_outs_per_second),
            size(self.written_bytes_per_second),
            self.share_from_ram.map_or("-".into(), |share| format!("{:.1}%", share * 100.0)),
            self.load_microseconds.map_or("-".into(), load),
            count(self.parked_clients),
            count(self.slowed_clients),
            size(self.used_memory),
            percent(self.used_pages, self.pages),
        ];
        writeln!(out, "{}", columns(cells, &self.state))
    }
}
