//! Every family of commands on resident values, and the RAM that collections take.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::families::{FAMILIES, Family};
use super::{Bench, record_speed};
use crate::contender::{Contender, Setup};
use crate::load::Load;
use crate::report::{Better, Metric, Report};
use crate::script::Script;
use crate::server::Server;

const MEMORY: Metric = Metric("Bytes per element, by RSS / by used_memory", Better::Lower);
const COLLECTIONS: [&str; 6] =
    ["lists", "hashes", "sets", "integer sets", "sorted sets", "streams"];
const FULL_ROW_SECONDS: f64 = 0.5;
const SMALL: Shape = Shape { name: "small", first_key: 0, keys: 1000, members: 16 };

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    first_key: u32,
    keys: u32,
    members: u32,
}

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let members = bench.options.scaled(500_000);
    let large = Shape { name: "large", first_key: SMALL.keys, keys: 1, members };
    let text = format!(
        "All in RAM, VM on, 50 connections, pipelines of about 32. Small is {} keys of {} \
         elements; large is one key of {members}. An error or a nil fails the row.",
        SMALL.keys, SMALL.members,
    );
    report.introduce("Commands", &text);
    for family in &FAMILIES {
        time_family(bench, report, family, large)?;
    }
    time_publishing(bench, report)?;

    let elements = bench.options.scaled(1_000_000);
    let many = Shape { name: "many small", keys: elements.div_ceil(SMALL.members), ..SMALL };
    let few = Shape { name: "few large", keys: 4, members: elements.div_ceil(4), ..SMALL };
    for family in FAMILIES.iter().filter(|family| COLLECTIONS.contains(&family.name)) {
        weigh(bench, report, family, many)?;
        weigh(bench, report, family, few)?;
    }
    Ok(())
}

impl Shape {
    fn fill(self, server: &Server, template: &str) -> Result<()> {
        let mut rng = Rng::with_seed(3);
        let each = template.split_once(" | ").map_or(template, |(_, each)| each);
        let first = template.replace(" | ", "; ");
        let lines = (0..self.keys * self.members).map(|element| {
            let (key, member) = (self.first_key + element / self.members, element % self.members);
            render(if member == 0 { &first } else { each }, key, member, &mut rng)
        });
        Load::ordered(256).run(server, &mut Script::once(lines)).map(drop)
    }

    /// Pipelines hold whole templates, so that no connection sees another's half done.
    fn load(self, template: &str) -> Load<'static> {
        if self.keys == 1 && template.starts_with("SORT") {
            // One round of full pipelines would take minutes.
            return Load::ordered(1);
        }
        Load::pipelined(32_usize.next_multiple_of(template.split("; ").count()))
    }

    fn script(self, template: &str) -> Script {
        let mut rng = Rng::with_seed(4);
        let lines = (0..self.members.max(4000)).map(|_| {
            let (key, member) = (self.first_key + rng.u32(..self.keys), rng.u32(..self.members));
            render(template, key, member, &mut rng)
        });
        Script::once(lines.take(50_000)).endless()
    }
}

fn render(template: &str, key: u32, member: u32, rng: &mut Rng) -> String {
    let number = rng.u32(..1_000_000);
    // Between the braces lie the odd pieces. Places form a grid about a kilometre apart.
    let pieces = template.split(['{', '}']).enumerate().map(|(index, piece)| match piece {
        text if index % 2 == 0 => text.to_owned(),
        "k" => key.to_string(),
        "m" => member.to_string(),
        "m+9" => (member + 9).to_string(),
        "n" => number.to_string(),
        "lon" => (f64::from(member % 1000) / 100.0).to_string(),
        "lat" => (f64::from(member / 1000) / 100.0).to_string(),
        unknown => unreachable!("no placeholder is called {unknown}"),
    });
    pieces.collect()
}

fn time_family(bench: &Bench, report: &mut Report, family: &Family, large: Shape) -> Result<()> {
    let small_rows = family.small.iter().chain(family.both).map(|template| (SMALL, *template));
    let rows: Vec<_> = small_rows
        .chain(family.both.iter().map(|template| (large, *template)))
        .map(|(shape, template)| (row_name(family, shape, template), shape, template))
        .filter(|(row, ..)| bench.options.wants(row))
        .collect();
    if rows.is_empty() {
        return Ok(());
    }
    let time = bench.options.row_time(FULL_ROW_SECONDS);
    // Rows are short, so the servers take turns at each before the machine's speed can drift.
    let mut servers = Vec::new();
    for contender in bench.contenders.iter().filter(|contender| contender.speaks_all_of_redis()) {
        report.attempt(family.name, contender, |_| {
            let server = Server::start(contender, &Setup::resident(), &bench.options)?;
            SMALL.fill(&server, family.fill)?;
            if rows.iter().any(|(_, shape, _)| shape.name == large.name) {
                large.fill(&server, family.fill)?;
            }
            servers.push(server);
            Ok(())
        })?;
    }
    for (row, shape, template) in rows {
        let (load, script) = (shape.load(template), shape.script(template));
        for server in &servers {
            report.attempt(&row, server.contender, |report| {
                let outcome = load.measure(server, &mut script.clone(), time)?;
                record_speed(report, &row, server, &outcome);
                Ok(())
            })?;
        }
    }
    Ok(())
}

fn row_name(family: &Family, shape: Shape, template: &str) -> String {
    let verbs: Vec<_> =
        template.split("; ").filter_map(|command| command.split(' ').next()).collect();
    let name = format!("{}: {}", family.name, verbs.join(" + "));
    if family.both.is_empty() { name } else { format!("{name} ({})", shape.name) }
}

fn time_publishing(bench: &Bench, report: &mut Report) -> Result<()> {
    const SUBSCRIBERS: usize = 4;
    const PUBLISH: &str = "PUBLISH news:today message:{n}";
    for (row, subscribe) in [
        ("pub/sub: PUBLISH to 4 subscribers", "SUBSCRIBE news:today"),
        ("pub/sub: PUBLISH to 4 patterns", "PSUBSCRIBE news:*"),
    ] {
        let takes_part =
            |contender: &Contender| contender.speaks_all_of_redis() && bench.options.wants(row);
        bench.on_each(report, takes_part, &Setup::resident(), |server, report| {
            for _ in 0..SUBSCRIBERS {
                let mut subscriber = server.client()?;
                subscriber.run(subscribe)?;
                // The thread ends when the server does.
                std::thread::spawn(|| subscriber.discard_replies());
            }
            let time = bench.options.row_time(FULL_ROW_SECONDS);
            let outcome = SMALL.load(PUBLISH).measure(server, &mut SMALL.script(PUBLISH), time)?;
            record_speed(report, row, server, &outcome);
            let reached: usize = server.client()?.run(PUBLISH)?.parse()?;
            ensure!(reached == SUBSCRIBERS, "only {reached} subscribers kept up");
            Ok(())
        })?;
    }
    Ok(())
}

fn weigh(bench: &Bench, report: &mut Report, family: &Family, shape: Shape) -> Result<()> {
    let row = format!("memory: {} {}", shape.name, family.name);
    let takes_part =
        |contender: &Contender| contender.speaks_all_of_redis() && bench.options.wants(&row);
    bench.on_each(report, takes_part, &Setup::resident(), |server, report| {
        let mut client = server.client()?;
        let mut usage =
            || anyhow::Ok([server.rss_bytes()? as f64, client.info("used_memory")? as f64]);
        // What the first commands set up is no cost of the elements.
        Shape { first_key: shape.keys, keys: 64, ..SMALL }.fill(server, family.fill)?;
        usage()?;
        let before = usage()?;
        shape.fill(server, family.fill)?;
        let (after, elements) = (usage()?, f64::from(shape.keys * shape.members));
        let per_element = [0, 1].map(|index| (after[index] - before[index]) / elements);
        report.record(MEMORY, &row, server.contender, &per_element);
        Ok(())
    })
}
