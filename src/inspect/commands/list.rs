//! `list`: the keys that have a record.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io::{self, Write};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use console::style;
use serde::Serialize;

use crate::glob;
use crate::inspect::cli::Source;
use crate::inspect::error::Result;
use crate::inspect::output::{self, Key, caveats, count, run_pairs, size};
use crate::inspect::survey::Item;
use crate::values::Kind;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    /// By database, then key
    Key,
    /// The biggest value first
    Size,
    /// As they lie in the file
    Page,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// Only keys that match this pattern, as in KEYS
    #[arg(short = 'm', long = "match", value_name = "GLOB")]
    pattern: Option<OsString>,
    /// Only values of this type
    #[arg(short = 't', long = "type", value_name = "TYPE", value_parser = kind_parser())]
    kind: Option<Kind>,
    /// Only this database
    #[arg(short = 'n', long)]
    db: Option<usize>,
    /// The order of the lines
    #[arg(long, value_enum, default_value_t = Order::Key)]
    sort: Order,
    /// At most this many keys
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

fn kind_parser() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.map(Kind::name))
        .try_map(|name| Kind::from_name(name.as_bytes()).ok_or("no such type"))
}

/// An item, for JSON.
#[derive(Serialize)]
pub struct Row<'a> {
    db: usize,
    key: &'a Key,
    r#type: &'static str,
    value_bytes: u64,
    stored_bytes: u64,
    pages: u64,
    runs: Vec<[u64; 2]>,
    also_in_ram: Option<bool>,
    damage: Option<String>,
}

impl<'a> From<&'a Item> for Row<'a> {
    fn from(item: &'a Item) -> Self {
        Self {
            db: item.database,
            key: &item.key,
            r#type: item.kind.name(),
            value_bytes: item.sizes().value,
            stored_bytes: item.sizes().stored,
            pages: item.runs.page_count(),
            runs: run_pairs(&item.runs),
            also_in_ram: item.is_clean,
            damage: item.contents.as_ref().err().map(ToString::to_string),
        }
    }
}

pub fn run(options: &Options, json: bool, out: &mut dyn Write) -> Result<()> {
    let survey = options.source.survey()?;
    let pattern = options.pattern.as_ref().map(|pattern| pattern.as_encoded_bytes());
    let is_wanted = |item: &&Item| {
        options.db.is_none_or(|db| db == item.database)
            && options.kind.is_none_or(|kind| kind == item.kind)
            && pattern.is_none_or(|pattern| glob::matches(pattern, &item.key.0))
    };
    let mut items: Vec<_> = survey.items.iter().filter(is_wanted).collect();
    match options.sort {
        Order::Key => items.sort_unstable_by_key(|&item| (item.database, &item.key)),
        Order::Size => items.sort_by_key(|item| Reverse(item.sizes().value)),
        Order::Page => {}
    }
    items.truncate(options.limit.unwrap_or(usize::MAX));
    if json {
        items.iter().try_for_each(|&item| output::json(out, &Row::from(item)))?;
    } else {
        print(out, &items)?;
    }
    Ok(caveats(out, &survey.caveats)?)
}

/// Columns have fixed widths, so that millions of lines need not be held to be aligned.
pub fn print(out: &mut dyn Write, items: &[&Item]) -> io::Result<()> {
    let line = |[db, kind, value, stored, pages, first]: [&str; 6]| {
        format!("{db:>2}  {kind:<6}  {value:>10}  {stored:>10}  {pages:>7}  {first:>10}")
    };
    let titles = line(["DB", "TYPE", "SIZE", "STORED", "PAGES", "FIRST PAGE"]);
    writeln!(out, "{}", style(titles + "  KEY").bold())?;
    for item in items {
        let [value, stored] = match item.contents {
            Ok(sizes) => [sizes.value, sizes.stored].map(size),
            Err(_) => ["damaged", "-"].map(String::from),
        };
        let (pages, first) = (count(item.runs.page_count()), item.runs.first_page().to_string());
        let cells = [&item.database.to_string(), item.kind.name(), &value, &stored, &pages, &first];
        writeln!(out, "{}  {}", line(cells), item.key)?;
    }
    Ok(())
}
