//! The command line, and the sizes that follow from it.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::suites::Suite;
use crate::values::Texture;

pub const MB: u64 = 1 << 20;

/// Benchmarks pagedis beside whichever of valkey-server, redis-server, kvrocks and memcached are
/// on PATH or named with --peer.
#[derive(Parser)]
pub struct Options {
    /// Suites to run [default: all]
    suites: Vec<Suite>,
    /// Run only these: pagedis, pagedis-blocking, valkey, redis, kvrocks, kvrocks-blob, memcached,
    /// redis-2.4, redis-2.4-blocking
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    pub servers: Vec<String>,
    /// Run only rows whose name contains one of these; a final `$` matches the end of the name
    #[arg(long, value_delimiter = ',', value_name = "TEXTS")]
    rows: Vec<String>,
    /// The pagedis-server to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_pagedis-server"))]
    pub pagedis: PathBuf,
    /// Where to find valkey, redis, kvrocks, memcached or redis-2.4
    #[arg(long = "peer", value_name = "NAME=PATH")]
    pub peers: Vec<String>,
    /// An extra directive for pagedis
    #[arg(long = "set", value_name = "NAME=VALUE")]
    pub directives: Vec<String>,
    /// Full size: 2M values of 1,000 bytes in 256 MB, and longer rows
    #[arg(long, conflicts_with = "scale")]
    full: bool,
    /// The share of the full size to run
    #[arg(long, default_value = "0.1", value_parser = positive)]
    scale: f64,
    /// Keys in the swap, ram, keys, scale and persistence suites, or elements in the big one [default: by scale]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    keys: Option<u32>,
    /// RAM for data in the swap, big and persistence suites [default: about an eighth of the data]
    #[arg(long, value_name = "MB")]
    memory: Option<u32>,
    /// Bytes per value in the swap and persistence suites
    #[arg(long, default_value = "1000", value_parser = value_parser!(u32).range(32..=64 << 20))]
    pub value_size: u32,
    /// Bytes per element in the big suite
    #[arg(long, default_value = "100", value_parser = value_parser!(u32).range(32..=1 << 20))]
    pub element_size: u32,
    /// How well values compress
    #[arg(long, default_value = "json")]
    pub values: Texture,
    /// Seconds measured per row, after half as long of warming up [default: by suite and scale]
    #[arg(long, value_parser = positive)]
    seconds: Option<f64>,
    /// Run each suite this many times and print medians
    #[arg(long, default_value = "1", value_parser = value_parser!(u32).range(1..))]
    pub repeats: u32,
    /// Where servers keep their files; cold rows need a real disk
    #[arg(long, default_value = env!("CARGO_TARGET_TMPDIR"))]
    pub dir: PathBuf,
    /// Write the charts of the swap and eviction suites into this folder
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    pub bench: bool,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number| (0.001..=3600.0).contains(number));
    number.ok_or("expected a number from 0.001 to 3600")
}

impl Options {
    pub fn suites(&self) -> &[Suite] {
        if self.suites.is_empty() { Suite::value_variants() } else { &self.suites }
    }

    pub fn wants(&self, row: &str) -> bool {
        let row = format!("{}$", row.to_lowercase());
        self.rows.is_empty() || self.rows.iter().any(|text| row.contains(&text.to_lowercase()))
    }

    pub fn scale(&self) -> f64 {
        if self.full { 1.0 } else { self.scale }
    }

    pub fn scaled(&self, full: u32) -> u32 {
        (f64::from(full) * self.scale()).ceil() as u32
    }

    pub fn keys(&self, full: u32) -> u32 {
        self.keys.unwrap_or(self.scaled(full))
    }

    /// Keys that make 2 GB at full size, whatever the size of a value.
    pub fn swap_keys(&self) -> u32 {
        self.keys(2_000_000_000 / self.value_size)
    }

    pub fn swap_data_bytes(&self) -> u64 {
        u64::from(self.swap_keys()) * u64::from(self.value_size)
    }

    /// 256 MB for each 2 GB of data.
    pub fn swap_memory_bytes(&self) -> u64 {
        self.memory_for((self.swap_data_bytes() * 256).div_ceil(2_000_000_000) * MB)
    }

    /// Whole megabytes.
    pub fn memory_for(&self, default_bytes: u64) -> u64 {
        self.memory.map_or(default_bytes.div_ceil(MB), u64::from) * MB
    }

    /// How long to measure a row that takes `full_seconds` at full size.
    pub fn row_time(&self, full_seconds: f64) -> Duration {
        Duration::from_secs_f64(self.seconds.unwrap_or(full_seconds * self.scale().clamp(0.1, 1.0)))
    }

    pub fn write_chart(&self, name: &str, draw: impl FnOnce() -> String) -> anyhow::Result<()> {
        let Some(dir) = &self.charts else { return Ok(()) };
        std::fs::create_dir_all(dir)?;
        Ok(std::fs::write(dir.join(name), draw())?)
    }

    /// The longest wait for a server's background work to end.
    pub fn settle_time(&self) -> Duration {
        Duration::from_secs_f64((15.0 * self.scale()).max(1.0))
    }
}
