//! `verify`: checks every record, and says what is damage and what is only left over.

use std::io::{self, Write};

use ahash::HashMap;
use console::style;
use serde::Serialize;
use serde_json::json;

use crate::inspect::cli::Source;
use crate::inspect::error::Result;
use crate::inspect::fault::Fault;
use crate::inspect::image::Image;
use crate::inspect::output::{self, Key, counted, page_ranges, run_pairs, size};
use crate::inspect::scan::{Finding, scan};
use crate::inspect::survey::{Survey, cut_short};
use crate::keyspace::PARTS_DATABASE;
use crate::swapfile::Runs;

struct Problem {
    /// The database and key, if they can be read.
    name: Option<(usize, Key)>,
    runs: Runs,
    fault: Fault,
}

#[derive(Default, Serialize)]
pub struct Report {
    exact: bool,
    in_use: bool,
    sound_records: u64,
    sound_bytes: u64,
    overwritten_records: u64,
    headerless_pages: u64,
    cut_short: Option<String>,
    #[serde(skip)]
    problems: Vec<Problem>,
}

pub fn check(source: &Source) -> Result<Report> {
    let (image, witness) = source.open(None)?;
    let report = match witness {
        Some(mut witness) => check_live(Survey::take(&image, Some(&mut witness), None)?),
        None => check_alone(&image)?,
    };
    Ok(Report { in_use: image.is_in_use(), cut_short: cut_short(&image), ..report })
}

fn check_live(survey: Survey) -> Report {
    let mut report = Report { exact: true, ..Report::default() };
    let damaged_copies = survey.others.into_iter().filter(|item| item.contents.is_err());
    for item in survey.items.into_iter().chain(damaged_copies) {
        match item.contents {
            Ok(sizes) => report.note_sound(sizes.record),
            Err(fault) => {
                let name = Some((item.database, item.key));
                report.problems.push(Problem { name, runs: item.runs, fault });
            }
        }
    }
    report
}

fn check_alone(image: &Image) -> Result<Report> {
    let (mut report, mut orders) = (Report::default(), Vec::new());
    scan(image, &mut |finding, runs| match finding {
        Finding::Sound(record) => report.note_sound(record.length as u64),
        Finding::Overwritten => report.overwritten_records += 1,
        Finding::Headerless => report.headerless_pages += 1,
        Finding::Faulty(label, fault) => {
            let name = label.map(|label| (label.database, Key(label.key.into())));
            orders.push(label.map(|label| label.order));
            report.problems.push(Problem { name, runs: runs.clone(), fault });
        }
    })?;
    if !report.is_sound() {
        excuse_superseded(image, &mut report.problems, &orders)?;
    }
    // A record that a server was writing just then would look damaged.
    if !image.is_in_use() || !report.is_sound() {
        image.ensure_unchanged()?;
    }
    Ok(report)
}

/// Takes a second pass, so that checking a sound file remembers no keys.
fn excuse_superseded(
    image: &Image,
    problems: &mut [Problem],
    orders: &[Option<u64>],
) -> Result<()> {
    let names = problems.iter().filter_map(|problem| problem.name.as_ref());
    let mut newest: HashMap<_, HashMap<_, u64>> = HashMap::default();
    for (database, key) in names {
        newest.entry(key.0.clone()).or_default().insert(*database, 0);
    }
    scan(image, &mut |finding, _| {
        if let Finding::Sound(record) = finding
            && let Some(by_database) = newest.get_mut(record.label.key)
            && let Some(order) = by_database.get_mut(&record.label.database)
        {
            *order = record.label.order.max(*order);
        }
    })?;
    for (problem, &order) in problems.iter_mut().zip(orders) {
        let newest = problem.name.as_ref().map(|(database, key)| newest[&key.0][database]);
        if problem.fault.is_certain() && newest > order {
            problem.fault = Fault::Superseded;
        }
    }
    Ok(())
}

impl Report {
    pub fn is_sound(&self) -> bool {
        self.cut_short.is_none() && self.problems(true).next().is_none()
    }

    pub fn print(&self, json: bool, out: &mut dyn Write) -> io::Result<()> {
        if json {
            return self.print_json(out);
        }
        for Problem { name, runs, fault } in &self.problems {
            let verdict =
                if fault.is_certain() { style("damaged").red() } else { style("unsure ").yellow() };
            let name = match name {
                Some((PARTS_DATABASE, _)) => "a part of a big value".into(),
                Some((db, key)) => format!("db {db} key {key}"),
                None => "unknown key".into(),
            };
            let noun = if runs.page_count() == 1 { "page" } else { "pages" };
            writeln!(out, "{verdict}  {noun} {}, {name}: {fault}", page_ranges(runs))?;
        }
        if let Some(cut) = &self.cut_short {
            writeln!(out, "{}  {cut}", style("damaged").red())?;
        }
        let sound =
            format!("{} ({})", counted(self.sound_records, "sound record"), size(self.sound_bytes));
        if self.is_sound() {
            writeln!(out, "{} {sound}.", style("No damage found:").green().bold())?;
        } else {
            let damaged = counted(self.problems(true).count() as u64, "damaged record");
            writeln!(out, "{} {damaged}, {sound}.", style("Damage found:").red().bold())?;
        }
        self.print_doubts(out)
    }

    fn print_doubts(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.overwritten_records > 0 {
            let records = counted(self.overwritten_records, "dead record");
            writeln!(out, "Not damage: what is left of {records}, since written over.")?;
        }
        if self.headerless_pages > 0 {
            let pages = counted(self.headerless_pages, "page");
            writeln!(
                out,
                "No header leads to {pages}. Reuse leaves such pages, but so does a destroyed header."
            )?;
        }
        if self.headerless_pages > 0 || self.problems(false).next().is_some() {
            writeln!(
                out,
                "A file alone cannot tell which it is; a running server can (--server)."
            )?;
        } else if self.in_use && !self.exact {
            writeln!(out, "A server is using this file. Add --server HOST:PORT to be exact.")?;
        }
        Ok(())
    }

    fn print_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let describe = |Problem { name, runs, fault }: &Problem| {
            let (db, key) = name.clone().filter(|&(db, _)| db != PARTS_DATABASE).unzip();
            json!({ "db": db, "key": key, "runs": run_pairs(runs), "cause": fault.to_string() })
        };
        let mut report = serde_json::to_value(self)?;
        report["sound"] = self.is_sound().into();
        report["damaged"] = self.problems(true).map(describe).collect();
        report["unsure"] = self.problems(false).map(describe).collect();
        output::json(out, &report)
    }

    fn note_sound(&mut self, bytes: u64) {
        self.sound_records += 1;
        self.sound_bytes += bytes;
    }

    fn problems(&self, certain: bool) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(move |problem| problem.fault.is_certain() == certain)
    }
}
