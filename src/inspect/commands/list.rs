//! `list`: the keys that have a record.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::io::{self, Write};

use ahash::HashMap;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use console::style;
use serde::Serialize;

use crate::glob;
use crate::inspect::cli::Source;
use crate::inspect::error::Result;
use crate::inspect::output::{self, Key, caveats, count, run_pairs, size};
use crate::inspect::survey::{Item, Survey};
use crate::keyspace::PARTS_DATABASE;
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

/// A key, with all its records summed.
#[derive(Serialize)]
pub struct Row<'a> {
    db: usize,
    key: &'a Key,
    r#type: &'static str,
    /// 0 for a value that swaps whole.
    parts: u64,
    pub value_bytes: u64,
    stored_bytes: u64,
    pages: u64,
    runs: Vec<[u64; 2]>,
    also_in_ram: Option<bool>,
    damage: Option<String>,
}

impl<'a> Row<'a> {
    /// In the order in which they begin in the file.
    pub fn all_in(survey: &'a Survey, is_wanted: impl Fn(&Item) -> bool) -> Vec<Self> {
        let (mut rows, mut of_big_values) = (Vec::new(), HashMap::default());
        let items = survey.items.iter().chain(&survey.others);
        for item in items.filter(|item| item.database != PARTS_DATABASE && is_wanted(item)) {
            let index = match item.part {
                Some(_) => *of_big_values.entry((item.database, &item.key)).or_insert(rows.len()),
                None => rows.len(),
            };
            if index == rows.len() {
                rows.push(Self::empty(item));
            }
            rows[index].add(item);
        }
        rows
    }

    fn empty(item: &'a Item) -> Self {
        Self {
            db: item.database,
            key: &item.key,
            r#type: item.kind.name(),
            parts: 0,
            value_bytes: 0,
            stored_bytes: 0,
            pages: 0,
            runs: Vec::new(),
            also_in_ram: item.is_clean,
            damage: None,
        }
    }

    fn add(&mut self, item: &Item) {
        self.parts += u64::from(item.part.is_some());
        self.value_bytes += item.sizes().value;
        self.stored_bytes += item.sizes().stored;
        self.pages += item.runs.page_count();
        self.runs.extend(run_pairs(&item.runs));
        self.also_in_ram = self.also_in_ram.min(item.is_clean);
        if let Err(fault) = &item.contents {
            self.damage = Some(fault.to_string());
        }
    }
}

pub fn run(options: &Options, json: bool, out: &mut dyn Write) -> Result<()> {
    let survey = options.source.survey()?;
    let pattern = options.pattern.as_ref().map(|pattern| pattern.as_encoded_bytes());
    let is_wanted = |item: &Item| {
        options.db.is_none_or(|db| db == item.database)
            && options.kind.is_none_or(|kind| kind == item.kind)
            && pattern.is_none_or(|pattern| glob::matches(pattern, &item.key.0))
    };
    let mut rows = Row::all_in(&survey, is_wanted);
    match options.sort {
        Order::Key => rows.sort_unstable_by_key(|row| (row.db, row.key)),
        Order::Size => rows.sort_by_key(|row| Reverse(row.value_bytes)),
        Order::Page => {}
    }
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    if json {
        rows.iter().try_for_each(|row| output::json(out, row))?;
    } else {
        print(out, &rows)?;
    }
    Ok(caveats(out, &survey.caveats)?)
}

/// Columns have fixed widths, so that millions of lines need not be held to be aligned.
pub fn print(out: &mut dyn Write, rows: &[Row<'_>]) -> io::Result<()> {
    let line = |[db, kind, value, stored, pages, first]: [&str; 6]| {
        format!("{db:>2}  {kind:<6}  {value:>10}  {stored:>10}  {pages:>7}  {first:>10}")
    };
    let titles = line(["DB", "TYPE", "SIZE", "STORED", "PAGES", "FIRST PAGE"]);
    writeln!(out, "{}", style(titles + "  KEY").bold())?;
    for row in rows {
        let [value, stored] = match row.damage {
            None => [row.value_bytes, row.stored_bytes].map(size),
            Some(_) => ["damaged", "-"].map(String::from),
        };
        let first = row.runs.first().map_or("-".into(), |[first, _]| first.to_string());
        let cells = [&row.db.to_string(), row.r#type, &value, &stored, &count(row.pages), &first];
        writeln!(out, "{}  {}", line(cells), row.key)?;
    }
    Ok(())
}
