//! `info`: what a file holds, and how well it uses its pages.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use console::style;
use serde::Serialize;

use super::list;
use crate::inspect::cli::Source;
use crate::inspect::error::Result;
use crate::inspect::output::{
    self, bar, caveats, count, counted, facts, percent, ratio, size, table,
};
use crate::inspect::survey::{Item, Survey};
use crate::keyspace::PARTS_DATABASE;

const BIGGEST_SHOWN: usize = 5;
/// Free runs are counted by length, in ranges that grow by this factor: 1-3 pages, 4-15, 16-63.
const RUN_CLASS_FACTOR: u64 = 4;

#[derive(Default, Serialize)]
struct Tally {
    records: u64,
    pages: u64,
    value_bytes: u64,
    stored_bytes: u64,
    header_and_key_bytes: u64,
    last_page_waste_bytes: u64,
}

impl Tally {
    fn add(&mut self, item: &Item, page_size: u64) {
        let (pages, sizes) = (item.runs.page_count(), item.sizes());
        self.records += 1;
        self.pages += pages;
        self.value_bytes += sizes.value;
        self.stored_bytes += sizes.stored;
        self.header_and_key_bytes += sizes.record - sizes.stored;
        if item.contents.is_ok() {
            self.last_page_waste_bytes += pages * page_size - sizes.record;
        }
    }

    fn compression(&self) -> f64 {
        if self.stored_bytes == 0 { 1.0 } else { ratio(self.value_bytes, self.stored_bytes) }
    }

    fn row(&self, name: String, all: &Self) -> [String; 7] {
        [
            name,
            count(self.records),
            count(self.pages),
            size(self.value_bytes),
            size(self.stored_bytes),
            format!("{:.2}x", self.compression()),
            bar(self.pages, all.pages),
        ]
    }
}

#[derive(Serialize)]
struct FreeRuns {
    least_pages: u64,
    most_pages: u64,
    runs: u64,
    pages: u64,
}

#[derive(Serialize)]
struct Summary<'a> {
    exact: bool,
    page_size: u64,
    pages: u64,
    disk_bytes: u64,
    used: Tally,
    compression_ratio: f64,
    /// Only a server knows these two.
    swapped_records: Option<u64>,
    also_in_ram_records: Option<u64>,
    damaged_records: u64,
    scattered_records: u64,
    by_type: BTreeMap<&'static str, Tally>,
    by_db: BTreeMap<usize, Tally>,
    free_runs: Vec<FreeRuns>,
    free_pages_at_end: u64,
    biggest: Vec<list::Row<'a>>,
}

pub fn run(source: &Source, json: bool, out: &mut dyn Write) -> Result<()> {
    let survey = source.survey()?;
    let mut biggest = list::Row::all_in(&survey, |_| true);
    let by_size = |row: &list::Row<'_>| Reverse(row.value_bytes);
    if biggest.len() > BIGGEST_SHOWN {
        biggest.select_nth_unstable_by_key(BIGGEST_SHOWN, by_size);
        biggest.truncate(BIGGEST_SHOWN);
    }
    biggest.sort_by_key(by_size);
    let summary = Summary::of(&survey, biggest);
    if json {
        output::json(out, &summary)?;
    } else {
        summary.print_facts(out)?;
        summary.print_tables(out)?;
        if !summary.biggest.is_empty() {
            writeln!(out, "\n{}", style("The biggest values").bold())?;
            list::print(out, &summary.biggest)?;
        }
    }
    Ok(caveats(out, &survey.caveats)?)
}

impl<'a> Summary<'a> {
    fn of(survey: &Survey, biggest: Vec<list::Row<'a>>) -> Self {
        let page_size = survey.geometry.page_size;
        let (mut used, mut by_type, mut by_db) =
            (Tally::default(), BTreeMap::new(), BTreeMap::new());
        for item in &survey.items {
            let is_named = item.database != PARTS_DATABASE;
            let kind = by_type.entry(if is_named { item.kind.name() } else { "part" }).or_default();
            let db = is_named.then(|| by_db.entry(item.database).or_default());
            for tally in [&mut used, kind].into_iter().chain(db) {
                tally.add(item, page_size);
            }
        }
        let number =
            |is: fn(&Item) -> bool| survey.items.iter().filter(|item| is(item)).count() as u64;
        let is_from_server = survey.is_exact && survey.items.iter().all(|it| it.is_clean.is_some());
        Self {
            exact: survey.is_exact,
            page_size,
            pages: survey.geometry.pages,
            disk_bytes: survey.disk_bytes,
            compression_ratio: used.compression(),
            used,
            swapped_records: is_from_server.then(|| number(|item| item.is_clean == Some(false))),
            also_in_ram_records: is_from_server.then(|| number(|item| item.is_clean == Some(true))),
            damaged_records: number(|item| item.contents.is_err()),
            scattered_records: number(|item| item.runs.as_slice().len() > 1),
            by_type,
            by_db,
            free_runs: free_runs(survey),
            free_pages_at_end: survey.geometry.pages - survey.frontier(),
            biggest,
        }
    }

    fn print_facts(&self, out: &mut dyn Write) -> io::Result<()> {
        let (used, bytes) = (&self.used, |pages| size(pages * self.page_size));
        let share = |part| {
            format!(
                "{} ({} of the used pages)",
                size(part),
                percent(part, used.pages * self.page_size)
            )
        };
        let mut records = count(used.records);
        if let (Some(swapped), Some(clean)) = (self.swapped_records, self.also_in_ram_records) {
            records += &format!(": {} swapped, {} also in RAM", count(swapped), count(clean));
        }
        if self.scattered_records > 0 {
            records += &format!("; {} in several runs", count(self.scattered_records));
        }
        let file =
            format!("{} of {}", counted(self.pages, "page"), counted(self.page_size, "byte"));
        let gaps = self.free_runs.iter().map(|class| class.pages).sum();
        let mut lines = vec![
            ("File", format!("{}: {file}; {} on disk", bytes(self.pages), size(self.disk_bytes))),
            (
                "Used",
                format!(
                    "{}: {}  {} {}",
                    bytes(used.pages),
                    counted(used.pages, "page"),
                    bar(used.pages, self.pages),
                    percent(used.pages, self.pages)
                ),
            ),
            (
                "Free",
                format!(
                    "{} between records, {} after the last",
                    bytes(gaps),
                    bytes(self.free_pages_at_end)
                ),
            ),
            ("Records", records),
            (
                "Values",
                format!(
                    "{}, stored in {} ({:.2}x)",
                    size(used.value_bytes),
                    size(used.stored_bytes),
                    self.compression_ratio
                ),
            ),
            ("Labels", share(used.header_and_key_bytes) + " in headers and keys"),
            ("Waste", share(used.last_page_waste_bytes) + " at the ends of last pages"),
        ];
        if self.damaged_records > 0 {
            let damage = format!("{}; run verify", counted(self.damaged_records, "record"));
            lines.push(("Damaged", style(damage).red().to_string()));
        }
        facts(out, &lines)
    }

    fn print_tables(&self, out: &mut dyn Write) -> io::Result<()> {
        let types = self.by_type.iter().map(|(&name, tally)| tally.row(name.into(), &self.used));
        let dbs = self.by_db.iter().map(|(db, tally)| tally.row(format!("db {db}"), &self.used));
        let gap = (self.used.records > 0).then(Default::default);
        let titles = ["", ">RECORDS", ">PAGES", ">SIZE", ">STORED", ">RATIO", "SHARE OF PAGES"];
        table(out, titles, types.chain(gap).chain(dbs))?;
        let gaps = self.free_runs.iter().map(|class| class.pages).sum();
        let classes = self.free_runs.iter().map(|class| {
            let lengths = format!("{}-{} pages", count(class.least_pages), count(class.most_pages));
            [lengths, count(class.runs), count(class.pages), bar(class.pages, gaps)]
        });
        table(out, ["FREE RUNS OF", ">RUNS", ">PAGES", "SHARE OF GAPS"], classes)
    }
}

/// The gaps between records, by length.
fn free_runs(survey: &Survey) -> Vec<FreeRuns> {
    let mut runs: Vec<_> = survey.runs().map(|(run, _)| run).collect();
    runs.sort_by_key(|run| run.first);
    let (mut classes, mut end) = (BTreeMap::new(), survey.header_pages);
    for run in runs {
        if let Some(class) = run.first.saturating_sub(end).checked_ilog(RUN_CLASS_FACTOR) {
            let least_pages = RUN_CLASS_FACTOR.pow(class);
            let most_pages = least_pages.saturating_mul(RUN_CLASS_FACTOR) - 1;
            let empty = FreeRuns { least_pages, most_pages, runs: 0, pages: 0 };
            let class = classes.entry(class).or_insert(empty);
            class.runs += 1;
            class.pages += run.first - end;
        }
        end = end.max(run.end());
    }
    classes.into_values().collect()
}
