//! Every data command does the same on swapped values as on resident ones, and as its row says.

use std::fs;

use pagedis::commands::{FAMILIES, Family, Needs};

use crate::generator::{
    Data, Request, Rule, SPARSE_BYTES, Session, Subject, TINY_PARTS, Words, assert_same_data,
    run_every_command, run_every_command_on_big_values,
};
use crate::support::{Mode, Reply, Server};

/// A server that swaps, beside one that does not.
struct Swapping {
    mode: Mode,
    resident: Session,
    swapped: Session,
    /// The families that have had a request run on values in parts.
    families_in_parts: Vec<Family>,
}

impl Swapping {
    /// Runs a request with its values swapped out, and checks what it loaded.
    fn run_swapped(&mut self, request: &Request) -> Reply {
        let looks_up_keys =
            request.spec.name.starts_with("sort") && (request.has("BY") || request.has("GET"));
        let keys = if looks_up_keys { self.swapped.keys("*") } else { request.keys() };
        self.swapped.for_keys("DEBUG SWAPOUT", &keys);
        let counters = ["vm_stats_swappin_count", "vm_stats_blocking_swapins", "vm_stats_parts"];
        let before = self.swapped.stats("vm", counters);
        let reply = self.swapped.run(request);
        let after = self.swapped.stats("vm", counters);
        if request.spec.keys.iter().all(|keys| matches!(keys.needs, Needs::Key)) {
            assert_eq!(before[0], after[0], "{request} needs only keys, but loaded a value");
        }
        let has_parts = before[2] + after[2] > 0;
        if before[2] > 0
            && after[0] > before[0]
            && !self.families_in_parts.contains(&request.family)
        {
            self.families_in_parts.push(request.family);
        }
        // A part is read on the spot once a command has changed something.
        if self.mode == Mode::Threaded && !looks_up_keys && !has_parts {
            assert_eq!(before[1], after[1], "{request} read a value that its row does not name");
        }
        reply
    }
}

impl Subject for Swapping {
    fn begin(&mut self, setup: &[Words]) {
        for session in [&mut self.resident, &mut self.swapped] {
            session.0.expect("FLUSHALL", "+OK");
            session.set_up(setup);
        }
    }

    fn run(&mut self, request: &Request) -> (Reply, Data) {
        let (keys, rule) = (request.keys(), Rule::of(request));
        let before = self.resident.read(&keys);
        let (expected, reply) = (self.resident.run(request), self.run_swapped(request));
        assert!(
            rule.accepts(&expected, &reply),
            "{request}\nresident: {expected}\nswapped: {reply}"
        );
        if matches!(reply, Reply::Error(_)) {
            assert_eq!(before, self.resident.read(&keys), "{request} failed, but changed data");
        } else if request.writes() && rule.leaves_data_open() {
            self.resident.for_keys("DEL", &keys);
            self.swapped.for_keys("DEL", &keys);
        }
        if request.writes() {
            // A change that left a stale copy in the swap file shows only after another trip there.
            self.swapped.for_keys("DEBUG SWAPOUT", &keys);
            assert_same_data(&self.resident.read(&keys), &self.swapped.read(&keys), request);
        }
        (reply, before)
    }
}

fn compare_with_resident(mode: Mode) {
    let servers = [Mode::NoVm, mode].map(|mode| Server::start(mode, ""));
    let [resident, swapped] = servers.each_ref().map(Session::new);
    run_every_command(&mut Swapping { mode, resident, swapped, families_in_parts: Vec::new() });
}

fn compare_parts_with_whole_values(mode: Mode) {
    let servers = [Server::start(Mode::NoVm, ""), Server::start(mode, TINY_PARTS)];
    let [resident, swapped] = servers.each_ref().map(Session::new);
    let mut swapping = Swapping { mode, resident, swapped, families_in_parts: Vec::new() };
    run_every_command_on_big_values(&mut swapping);
    for (family, _) in FAMILIES {
        assert!(swapping.families_in_parts.contains(family), "{family:?} read no part");
    }
    swapping.swapped.0.expect("FLUSHALL", "+OK");
    swapping.swapped.0.await_info("vm_stats_parts", 0);
}

#[test]
fn blocking_swaps_of_parts_change_no_reply_and_no_data() {
    compare_parts_with_whole_values(Mode::Blocking);
}

#[test]
fn threaded_swaps_of_parts_change_no_reply_and_no_data() {
    compare_parts_with_whole_values(Mode::Threaded);
}

#[test]
fn blocking_swaps_change_no_reply_and_no_data() {
    compare_with_resident(Mode::Blocking);
}

#[test]
fn threaded_swaps_change_no_reply_and_no_data() {
    compare_with_resident(Mode::Threaded);
}

/// A server with an append-only file, in which a numbered marker precedes each step.
struct Logging {
    session: Session,
    /// For each marker, the request after it, if that must leave nothing in the file.
    silent: Vec<Option<String>>,
}

impl Logging {
    fn mark(&mut self) {
        self.session.0.expect(&format!("SET marker {}", self.silent.len()), "+OK");
        self.silent.push(None);
    }
}

impl Subject for Logging {
    /// Puts the last episode's keys aside, so that the replay has to get every episode right.
    fn begin(&mut self, setup: &[Words]) {
        self.mark();
        let keys = self.session.keys("*").into_iter().filter(|key| key != "marker");
        let put_aside = keys.flat_map(|key| {
            let name = format!("{}/{key}", self.silent.len());
            [["RENAME", &key, &name], ["MOVE", &name, "1"]].map(|words| words.map(Vec::from).into())
        });
        self.session.set_up(&put_aside.collect::<Vec<_>>());
        self.session.set_up(setup);
    }

    fn run(&mut self, request: &Request) -> (Reply, Data) {
        self.mark();
        let before = self.session.read(&request.keys());
        let reply = self.session.run(request);
        // PFCOUNT stores its result in the sketch, where GET can see it.
        let may_write = request.writes() || request.spec.name == "pfcount";
        if !may_write || matches!(reply, Reply::Error(_)) {
            *self.silent.last_mut().unwrap() = Some(request.to_string());
        }
        (reply, before)
    }
}

#[test]
fn only_writes_are_logged_and_replaying_them_gives_the_same_data() {
    let directives = "--appendonly yes --appendfsync no --auto-aof-rewrite-percentage 0";
    let mut server = Server::start(Mode::NoVm, directives);
    let mut logging = Logging { session: Session::new(&server), silent: Vec::new() };
    run_every_command(&mut logging);
    logging.session.0.run("HELLO 2");
    let data = logging.session.read_all();
    logging.session.0.send("SHUTDOWN");
    assert!(server.await_exit().success());

    let log = fs::read(server.path("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let (mut rest, mut step) = (&log[..], 0);
    while !rest.is_empty() {
        let command = Reply::read(&mut rest).unwrap();
        match command.items() {
            [_, key, number] if key.text() == "marker" => step = number.text().parse().unwrap(),
            [name, _] if name.text() == "SELECT" => {}
            _ => assert_eq!(logging.silent[step], None, "it logged {command}"),
        }
    }
    assert_eq!(step + 1, logging.silent.len());

    server
        .try_start(&format!("--save '' --hll-sparse-max-bytes {SPARSE_BYTES} {directives}"))
        .unwrap();
    server.client().await_info("loading", 0);
    let replayed = Session::new(&server).read_all();
    for (key, stored) in &data {
        assert_eq!(replayed.get(key), Some(stored), "{key}");
    }
    assert_eq!(replayed.len(), data.len());
}
