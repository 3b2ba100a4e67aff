//! One value of each type that is many times the size of RAM, used one element at a time.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{
    Bench, PEAK_RSS, SECONDS, come_to_rest, megabytes, record_speed, warm_or_cold, watch_pings,
};
use crate::contender::{Contender, Kind, Setup};
use crate::load::{Load, Workload};
use crate::options::{MB, Options};
use crate::report::{Better, Metric, Report};
use crate::script::Script;
use crate::server::Server;
use crate::values::{Texture, Values};
use crate::wire::{self, Reply};

const LOADED: Metric = Metric("Thousands of elements loaded a second", Better::Higher);
const BYSTANDER: Metric =
    Metric("Another client's p99 during the cold reads, in ms", Better::Lower);
const COLD_RAM: Metric =
    Metric("RAM for the swapped value, in percent of its size", Better::Neither);

const ELEMENTS_PER_LOAD: u32 = 100;

/// In a template, `{index}` is an element's number, `{id}` the same from 1, `{offset}` its first
/// bit, `{name}` a field for it, `{element}` its text, `{new}` another text, and `{score}` any score.
struct Shape {
    name: &'static str,
    /// A command, and what it repeats for each element, if it takes several.
    load: (&'static str, &'static str),
    read: &'static str,
    write: &'static str,
    /// Timed on one connection, since a peer may take seconds for each.
    slow_elsewhere: Option<&'static str>,
}

const fn shape(
    name: &'static str,
    load: (&'static str, &'static str),
    [read, write]: [&'static str; 2],
) -> Shape {
    Shape { name, load, read, write, slow_elsewhere: None }
}

const SHAPES: [Shape; 7] = [
    shape("List", ("RPUSH big", "{element}"), ["LINDEX big {index}", "LSET big {index} {new}"]),
    shape("Queue", ("RPUSH big", "{element}"), ["LINDEX big 0", "LPOP big; RPUSH big {new}"]),
    shape(
        "Stream",
        ("XADD big {id}-0 job {element}", ""),
        ["XRANGE big {id}-0 + COUNT 1", "XADD big * job {new}"],
    ),
    shape("Hash", ("HSET big", "{name} {element}"), ["HGET big {name}", "HSET big {name} {new}"]),
    shape("Set", ("SADD big", "{element}"), ["SISMEMBER big {element}", "SADD big {new}"]),
    Shape {
        slow_elsewhere: Some("ZRANK big {element}"),
        ..shape(
            "Sorted set",
            ("ZADD big", "{score} {element}"),
            ["ZSCORE big {element}", "ZADD big {score} {element}"],
        )
    },
    shape(
        "Bitmap",
        ("SETBIT big {offset} 1", ""),
        ["GETBIT big {offset}", "SETBIT big {offset} {bit}"],
    ),
];

/// Fills in templates, for elements in order or at random.
struct Requests<'a> {
    /// The words of each command, and those that follow it for each element.
    commands: Vec<Vec<&'static str>>,
    repeated: Vec<&'static str>,
    values: &'a Values,
    elements: u32,
    /// While loading, the next element.
    loading: Option<u32>,
    sent: usize,
    rng: Rng,
}

impl<'a> Requests<'a> {
    fn random(template: &'static str, values: &'a Values, elements: u32) -> Self {
        let commands = template.split("; ").map(|it| it.split(' ').collect()).collect();
        let rng = Rng::new();
        Self { commands, repeated: Vec::new(), values, elements, loading: None, sent: 0, rng }
    }

    fn load(shape: &Shape, values: &'a Values, elements: u32) -> Self {
        let repeated = shape.load.1.split_whitespace().collect();
        Self { repeated, loading: Some(0), ..Self::random(shape.load.0, values, elements) }
    }

    fn put(&self, out: &mut Vec<u8>, words: &[&str], index: u32, rng: &mut Rng) {
        let digits = &mut itoa::Buffer::new();
        for &word in words {
            let (stamp, text) =
                self.values.get(index, if word == "{new}" { rng.u16(1..) } else { 0 });
            let (head, tail): (&[u8], &[u8]) = match word {
                "{element}" | "{new}" => (&stamp, text),
                "{name}" => (b"field:", digits.format(index).as_bytes()),
                "{index}" => (digits.format(index).as_bytes(), b""),
                "{id}-0" => (digits.format(index + 1).as_bytes(), b"-0"),
                "{offset}" => {
                    (digits.format(index as usize * 8 * (stamp.len() + text.len())).as_bytes(), b"")
                }
                "{score}" => (digits.format(rng.u32(..)).as_bytes(), b""),
                "{bit}" => (digits.format(rng.u8(..2)).as_bytes(), b""),
                _ => (word.as_bytes(), b""),
            };
            wire::put_word(out, head, tail);
        }
    }
}

impl Workload for Requests<'_> {
    type Ticket = ();

    fn request(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let mut rng = self.rng.fork();
        let first = self.loading.unwrap_or_else(|| rng.u32(..self.elements));
        let count = if self.repeated.is_empty() { 1 } else { ELEMENTS_PER_LOAD };
        let indexes = first..self.elements.min(first + count);
        self.loading = self.loading.map(|_| indexes.end);
        let command =
            self.commands.get(self.sent % self.commands.len()).filter(|_| !indexes.is_empty())?;
        wire::put_word_count(out, command.len() + indexes.len() * self.repeated.len());
        self.put(out, command, first, &mut rng);
        indexes.for_each(|index| self.put(out, &self.repeated, index, &mut rng));
        self.sent += 1;
        Some(())
    }

    fn check(&mut self, (): (), reply: Reply<'_>) -> Result<bool> {
        let is_lookup = self.commands[0][0] == "SISMEMBER";
        let is_missing =
            matches!(reply, Reply::Nil) || is_lookup && matches!(reply, Reply::Line(b"0"));
        ensure!(!is_missing && reply.leaves().next().is_some(), "an element is missing");
        Ok(true)
    }
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let options = &bench.options;
    let size = options.element_size;
    let elements = options.keys(2_000_000_000 / size);
    let bytes_of = |elements| u64::from(elements) * u64::from(size);
    let memory = options.memory_for(bytes_of(elements) / 10);
    let text = format!(
        "{elements} elements of {size} bytes under one key, in {} MB. A bitmap has at most 512 MB.",
        memory / MB
    );
    report.introduce("Big values", &text);
    // A sorted set holds each member twice.
    let setup = Setup::swapping(memory, 3 * bytes_of(elements));
    let values = Values::new(size, Texture::Json);
    for shape in &SHAPES {
        let takes_part = |contender: &Contender| {
            matches!(contender.kind, Kind::Pagedis { .. } | Kind::Kvrocks { blobs: false })
                && options.wants(shape.name)
        };
        let most = if shape.name == "Bitmap" { u32::MAX / 8 / size } else { u32::MAX };
        let elements = elements.min(most);
        bench.on_each(report, takes_part, &setup, |server, report| {
            let start = Instant::now();
            Load::ordered(64).run(server, &mut Requests::load(shape, &values, elements))?;
            let speed = f64::from(elements) / start.elapsed().as_secs_f64() / 1e3;
            eprintln!("  {:44} {speed:8.1}k/s", shape.name);
            report.record(LOADED, shape.name, server.contender, &[speed]);
            time_elements(server, report, options, shape, |it| {
                Requests::random(it, &values, elements)
            })?;
            if matches!(server.contender.kind, Kind::Pagedis { .. }) {
                save_and_restart(server, report, shape.name)?;
                weigh_and_delete(server, report, shape.name, bytes_of(elements))?;
            } else {
                report.record(
                    PEAK_RSS,
                    shape.name,
                    server.contender,
                    &[megabytes(server.peak_rss_bytes()?)],
                );
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn time_elements<'a>(
    server: &Server,
    report: &mut Report,
    options: &Options,
    shape: &Shape,
    requests: impl Fn(&'static str) -> Requests<'a>,
) -> Result<()> {
    let time = options.row_time(2.0);
    let mut rows = Vec::new();
    for (what, template) in [("read", shape.read), ("write", shape.write)] {
        rows.push((what.to_owned(), template, Load::pipelined(1)));
        rows.push((format!("{what} x16"), template, Load::pipelined(16)));
    }
    rows.extend(shape.slow_elsewhere.map(|template| ("rank".into(), template, Load::ordered(1))));
    for (what, template, load) in rows {
        for (cache, is_cold) in [("warm", false), ("cold", true)] {
            server.settle()?;
            let outcome = warm_or_cold(server, is_cold, || {
                load.measure(server, &mut requests(template), time)
            })?;
            record_speed(report, &format!("{}: {cache} {what}", shape.name), server, &outcome);
        }
    }
    let bystander = Load { pause: Duration::from_micros(200), ..Load::ordered(1) };
    let mut increments = Script::once(["INCR small".into()]).endless();
    let (outcome, _) = bystander.during(server, &mut increments, || {
        warm_or_cold(server, true, || {
            Load::pipelined(16).measure(server, &mut requests(shape.read), time)
        })
    })?;
    report.record(BYSTANDER, shape.name, server.contender, &[outcome.percentiles_ms()[1]]);
    Ok(())
}

/// Fails if RSS has passed its bound at any time since the server started.
fn save_and_restart(server: &mut Server, report: &mut Report, name: &str) -> Result<()> {
    let start = Instant::now();
    server.client()?.run("SAVE")?;
    let saving = start.elapsed();
    let peak_before = server.peak_rss_within_bound()?;
    for (step, time) in [("save", saving), ("restart", server.restart()?)] {
        report.record(SECONDS, &format!("{name}: {step}"), server.contender, &[time.as_secs_f64()]);
    }
    let peak = peak_before.max(server.peak_rss_within_bound()?);
    report.record(PEAK_RSS, name, server.contender, &[megabytes(peak)]);
    Ok(())
}

fn weigh_and_delete(server: &Server, report: &mut Report, name: &str, size: u64) -> Result<()> {
    let mut client = server.client()?;
    client.run("DEBUG SWAPOUT big")?;
    come_to_rest(server)?;
    let with_value = client.info("used_memory")?;
    watch_pings(report, &format!("{name}: DEL"), server, || {
        ensure!(client.run("DEL big")? == "1", "the key was gone");
        Ok(())
    })?;
    let bytes = with_value.saturating_sub(client.info("used_memory")?);
    report.record(COLD_RAM, name, server.contender, &[100.0 * bytes as f64 / size as f64]);
    Ok(())
}
