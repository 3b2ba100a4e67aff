//! `advise`: settings for the data in a Redis dump.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use console::style;
use serde::Serialize;

use crate::clock::{Now, SystemClock};
use crate::config::{Config, RESIDENT_SLACK_BYTES};
use crate::inspect::error::{Error, InputError, Result};
use crate::inspect::image::open_regular;
use crate::inspect::output::{self, Key, count, facts, percent, progress, size, table};
use crate::inspect::scratch_parts::ScratchParts;
use crate::inspect::sizing::{BigValue, Paging, Sizing};
use crate::rdb::{self, Omissions};
use crate::swapfile::Codec;
use crate::values::{Limits, Parts};

const MB: u64 = 1 << 20;
const SLACK_BYTES: u64 = RESIDENT_SLACK_BYTES as u64;
/// The file gets room for this many times today's data, and at least the other.
const GROWTH: u64 = 2;
const LEAST_FILE_BYTES: u64 = 64 * MB;
/// Checkpoints are advised when a save would copy at least this many times the RAM.
const CHECKPOINTS_FROM_RAMS: u64 = 2;

#[derive(Clone, Copy, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Compression {
    Lz4,
    Deflate,
    None,
}

#[derive(clap::Args)]
pub struct Options {
    /// An RDB file from Redis, Valkey or pagedis
    dump: PathBuf,
    /// The RAM that the server may have, such as 4gb or 512MiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    ram: u64,
    /// The vm-compression to size for
    #[arg(long, value_enum, default_value_t = Compression::Lz4)]
    compression: Compression,
}

fn parse_size(text: &str) -> std::result::Result<u64, &'static str> {
    let config = Config::load(None, &["--vm-max-memory".into(), text.replace(' ', "").into()]).ok();
    config.map(|config| config.vm_max_memory as u64).ok_or("expected a size such as 4gb or 512MiB")
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Empty,
    KeysDoNotFit,
    ValuesTooSmall,
    FitsWithoutVm,
    VmHelps,
}

#[derive(Serialize)]
struct Advice {
    keys: u64,
    expired_keys: u64,
    value_bytes: u64,
    record_bytes: u64,
    ram_bytes: u64,
    ram_without_vm_bytes: u64,
    /// What stays in RAM when every value is swapped.
    ram_for_keys_bytes: u64,
    ram_for_bitmap_bytes: u64,
    page_sizes: Vec<Paging>,
    verdict: Verdict,
    vm_max_memory: u64,
    vm_page_size: u64,
    vm_pages: u64,
    vm_compression: Compression,
    vm_checkpoints: bool,
    index_bytes: u64,
    dump_bytes: u64,
    disk_bytes: u64,
    values_in_parts: u64,
    biggest_values: Vec<BigValue>,
    unsupported: Vec<Obstacle>,
}

/// One kind of data in the dump that pagedis cannot hold.
#[derive(Serialize)]
struct Obstacle {
    kind: String,
    if_skipped: &'static str,
    keys: Vec<(u64, Key)>,
}

impl Obstacle {
    fn all_in(omissions: &Omissions) -> Vec<Self> {
        let obstacles = omissions.iter().map(|(kind, omitted)| Self {
            kind: kind.to_string(),
            if_skipped: kind.fate(),
            keys: omitted.keys.iter().map(|(db, key)| (*db, Key(key[..].into()))).collect(),
        });
        obstacles.collect()
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", style(format!("pagedis cannot hold {}.", self.kind)).red().bold())?;
        for (db, key) in &self.keys {
            writeln!(out, "  db {db}  {key}")?;
        }
        writeln!(
            out,
            "It refuses this dump. With skip-unsupported-data yes, {}.\n",
            self.if_skipped
        )
    }
}

pub fn run(options: &Options, json: bool, out: &mut dyn Write) -> Result<()> {
    let codec = match options.compression {
        Compression::Lz4 => Codec::Lz4,
        Compression::Deflate => Codec::Deflate,
        Compression::None => Codec::None,
    };
    let mut sizing = Sizing::new(codec);
    let dump = measure(&options.dump, &mut sizing)
        .map_err(|cause| Error::Input { path: options.dump.clone(), cause })?;
    let advice = Advice::new(&sizing, &dump, options);
    Ok(if json { output::json(out, &advice) } else { advice.print(out) }?)
}

/// What a dump has besides the keys that were sized.
struct Dump {
    bytes: u64,
    /// A server would leave these out too.
    expired_keys: u64,
    omissions: Omissions,
}

fn measure(path: &Path, sizing: &mut Sizing) -> std::result::Result<Dump, InputError> {
    let (file, metadata) = open_regular(path)?;
    let (bar, now) = (progress("Measuring", metadata.len()), Now::read(&SystemClock::default()));
    let (mut expired_keys, mut parts) = (0, ScratchParts::default());
    let mut reader = rdb::Reader::new(bar.wrap_read(file), metadata.len(), &Limits::default())?
        .omitting(Some(Omissions::keeping(usize::MAX)));
    while let Some(item) = reader.next_in_parts(&mut Parts::Stored(&mut parts)) {
        if let rdb::Item::Key { db, key, value, metadata } = item? {
            match metadata.expires_at_ms {
                Some(deadline) if deadline < now.unix_ms() => expired_keys += 1,
                deadline => sizing
                    .add((db, &key), value, deadline, &mut Parts::Stored(&mut parts))
                    .map_err(io::Error::other)?,
            }
        }
        parts.clear();
    }
    Ok(Dump { bytes: metadata.len(), expired_keys, omissions: reader.take_omissions() })
}

fn file_pages(paging: Paging) -> u64 {
    (paging.bytes() * GROWTH).max(LEAST_FILE_BYTES).next_multiple_of(LEAST_FILE_BYTES)
        / paging.page_size
}

fn bitmap_bytes(paging: Paging) -> u64 {
    file_pages(paging).div_ceil(u8::BITS.into())
}

impl Advice {
    fn new(sizing: &Sizing, dump: &Dump, options: &Options) -> Self {
        // Bigger pages make a smaller bitmap, and are worth up to a tenth more disk.
        let [tightest, ..] = sizing.pagings;
        let is_thrifty =
            |paging: &Paging| paging.bytes() <= tightest.bytes() + tightest.bytes() / 10;
        let paging = sizing.pagings.into_iter().rfind(is_thrifty).unwrap_or(tightest);
        let (ram, usable) = (sizing.ram(), options.ram.saturating_sub(SLACK_BYTES));
        let ram_for_keys_bytes = ram.swapped + paging.listing_bytes();
        let floor = ram_for_keys_bytes + bitmap_bytes(paging);
        let verdict = match () {
            () if sizing.keys() == 0 => Verdict::Empty,
            () if ram_for_keys_bytes > ram.resident / 2 => Verdict::ValuesTooSmall,
            () if floor > usable => Verdict::KeysDoNotFit,
            () if ram.resident <= usable => Verdict::FitsWithoutVm,
            () => Verdict::VmHelps,
        };
        // A quarter of what the keys leave goes to the page cache and to clients' buffers.
        let vm_max_memory = (floor + usable.saturating_sub(floor) / 4 * 3).next_multiple_of(MB);
        let vm_checkpoints = matches!(verdict, Verdict::VmHelps | Verdict::KeysDoNotFit)
            && sizing.record_bytes >= CHECKPOINTS_FROM_RAMS * options.ram;
        // A new dump or index is written beside the old one. An AOF grows to its base's size.
        let for_saving =
            if vm_checkpoints { 3 * sizing.index_bytes + dump.bytes } else { 2 * dump.bytes };
        Self {
            keys: sizing.keys(),
            expired_keys: dump.expired_keys,
            value_bytes: sizing.payload_bytes,
            record_bytes: sizing.record_bytes,
            ram_bytes: options.ram,
            ram_without_vm_bytes: ram.resident,
            ram_for_keys_bytes,
            ram_for_bitmap_bytes: bitmap_bytes(paging),
            page_sizes: sizing.pagings.into(),
            verdict,
            vm_max_memory,
            vm_page_size: paging.page_size,
            vm_pages: file_pages(paging),
            vm_compression: options.compression,
            vm_checkpoints,
            index_bytes: sizing.index_bytes,
            dump_bytes: dump.bytes,
            disk_bytes: file_pages(paging) * paging.page_size + GROWTH * for_saving,
            values_in_parts: sizing.values_in_parts,
            biggest_values: sizing.biggest.clone(),
            unsupported: Obstacle::all_in(&dump.omissions),
        }
    }

    fn print(&self, out: &mut dyn Write) -> io::Result<()> {
        for obstacle in &self.unsupported {
            obstacle.print(out)?;
        }
        if let Verdict::Empty = self.verdict {
            return writeln!(out, "The dump has no unexpired keys, so there is nothing to size.");
        }
        let each = |bytes| format!("{} ({} a key)", size(bytes), size(bytes / self.keys));
        let expired = match self.expired_keys {
            0 => String::new(),
            keys => format!(", and {} that have expired", count(keys)),
        };
        facts(
            out,
            &[
                ("Keys", count(self.keys) + &expired),
                ("Values", each(self.value_bytes)),
                ("RAM without VM", each(self.ram_without_vm_bytes)),
                ("RAM for keys", each(self.ram_for_keys_bytes) + ", with every value swapped"),
                (
                    "In parts",
                    count(self.values_in_parts) + " big values, whose directories count as keys",
                ),
            ],
        )?;
        let biggest = self.biggest_values.iter().map(|it| {
            [size(it.bytes), it.kind.into(), it.database.to_string(), it.key.to_string()]
        });
        table(out, [">BIGGEST", "TYPE", ">DB", "KEY"], biggest)?;
        let rows = self.page_sizes.iter().map(|&paging| {
            let waste = percent(paging.bytes() - self.record_bytes, paging.bytes());
            let mark = if paging.page_size == self.vm_page_size { "<- advised" } else { "" };
            let (bitmap, mark) = (size(bitmap_bytes(paging)), style(mark).green().to_string());
            [
                paging.page_size.to_string(),
                count(paging.pages),
                size(paging.bytes()),
                waste,
                bitmap,
                mark,
            ]
        });
        table(out, [">PAGE SIZE", ">PAGES", ">SWAP SPACE", ">WASTE", ">BITMAP", ""], rows)?;
        writeln!(out, "\n{}", self.conclusion())?;
        let saved = if self.vm_checkpoints { "checkpoints and one backup" } else { "two dumps" };
        writeln!(
            out,
            "Allow {} of disk, for twice this data in the swap file and in {saved}.",
            size(self.disk_bytes)
        )?;
        self.print_config(out)
    }

    fn floor(&self) -> u64 {
        self.ram_for_keys_bytes + self.ram_for_bitmap_bytes
    }

    fn conclusion(&self) -> String {
        let (ram, resident) = (size(self.ram_bytes), self.ram_without_vm_bytes);
        let (least, plain) = (size(self.floor() + SLACK_BYTES), size(resident + SLACK_BYTES));
        let (headline, detail) = match self.verdict {
            Verdict::ValuesTooSmall | Verdict::Empty => (
                style("These values are too small for VM to help much.".to_owned()).yellow(),
                format!(
                    "Keys never swap, and they are {} of the RAM. The server needs {plain} without VM\n\
                     and {least} with it; it has {ram}. Many small values in one hash swap well.",
                    percent(self.ram_for_keys_bytes.min(resident), resident)
                ),
            ),
            Verdict::KeysDoNotFit => (
                style(format!("The keys do not fit in {ram}.")).red(),
                format!("Even with every value swapped the server needs {least}, as below."),
            ),
            Verdict::FitsWithoutVm => (
                style(format!("All of this fits in {ram} without VM.")).green(),
                "With the settings below, values swap once it outgrows vm-max-memory.".to_owned(),
            ),
            Verdict::VmHelps => (
                style(format!("VM fits this in {ram}.")).green(),
                format!(
                    "The most used {} of the values stay in RAM.",
                    percent(self.vm_max_memory - self.floor(), resident - self.ram_for_keys_bytes)
                ),
            ),
        };
        format!("{}\n{detail}", headline.bold())
    }

    fn print_config(&self, out: &mut dyn Write) -> io::Result<()> {
        let fits = self.ram_without_vm_bytes + SLACK_BYTES <= self.ram_bytes;
        if matches!(self.verdict, Verdict::ValuesTooSmall) && fits {
            return writeln!(out, "\nvm-enabled no");
        }
        let file = size(self.vm_pages * self.vm_page_size);
        let compression = serde_json::to_value(self.vm_compression)?;
        writeln!(out, "\nvm-enabled yes\nvm-max-memory {}mb", self.vm_max_memory / MB)?;
        writeln!(out, "vm-page-size {}", self.vm_page_size)?;
        writeln!(
            out,
            "{}",
            style(format!("# A sparse file of {file}, for at least twice this data.")).dim()
        )?;
        writeln!(out, "vm-pages {}", self.vm_pages)?;
        writeln!(out, "vm-compression {}", compression.as_str().unwrap_or_default())?;
        if self.vm_checkpoints {
            let (dump, index) = (size(self.record_bytes), size(self.index_bytes));
            let why =
                format!("# To keep the data: a save would write {dump}, a checkpoint {index}.");
            writeln!(out, "{}\nappendonly yes\nvm-checkpoints yes\nsave \"\"", style(why).dim())?;
        }
        Ok(())
    }
}
