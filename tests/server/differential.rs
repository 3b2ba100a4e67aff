//! pagedis beside a real Redis 7.2: `PAGEDIS_PEER=<redis-server> cargo test --test server -- --ignored`.
//! What is newer is compared with the Redis 8 and Valkey 9 in `PAGEDIS_CURRENT_PEERS`.

use std::collections::BTreeSet;

use pagedis::engine::command_table;

use crate::generator::{
    Data, Peer, Request, Rule, Session, Subject, TINY_PARTS, Words, assert_same_data,
    numbers_as_numbers, run_every_command, run_every_command_on_big_values, setup,
};
use crate::support::{Mode, Reply, Server, current_peers};

struct SideBySide {
    peer: Peer,
    redis: Session,
    pagedis: Session,
}

impl SideBySide {
    fn rule_of(&mut self, request: &Request) -> Rule {
        let name = request.spec.name;
        // A range by member is defined only where all scores are equal.
        let mut has_mixed_scores = |key: &String| {
            self.redis.0.run(&format!("ZCOUNT {key} 0 0"))
                != self.redis.0.run(&format!("ZCARD {key}"))
        };
        let is_by_member = name.contains("lex") || request.has("BYLEX");
        if is_by_member && request.keys().iter().any(&mut has_mixed_scores) {
            Rule::Anything
        } else if ["object|encoding", "object|refcount", "xinfo|stream"].contains(&name) {
            // docs/compatibility.md says how these differ.
            Rule::Shape
        } else {
            Rule::of(request)
        }
    }
}

impl Subject for SideBySide {
    fn peer(&self) -> Option<Peer> {
        Some(self.peer)
    }

    fn begin(&mut self, setup: &[Words]) {
        for session in [&mut self.redis, &mut self.pagedis] {
            session.0.expect("FLUSHALL", "+OK");
            session.set_up(setup);
        }
    }

    fn run(&mut self, request: &Request) -> (Reply, Data) {
        let (keys, rule) = (request.keys(), self.rule_of(request));
        let before = self.redis.read(&keys);
        let mut both = [&mut self.redis, &mut self.pagedis];
        let [expected, reply] =
            both.each_mut().map(|session| numbers_as_numbers(request.family, session.run(request)));
        // pagedis words its errors as the oldest Redis that has the command does.
        let was_reworded = expected.to_string().contains("Unbalanced")
            || request.spec.usage.contains("LT] FIELDS");
        let is_worded_otherwise = matches!((&expected, &reply), (Reply::Error(_), Reply::Error(_)))
            && (self.peer == Peer::Valkey9 || self.peer == Peer::Redis8 && was_reworded);
        let peer = self.peer;
        assert!(
            rule.accepts(&expected, &reply) || is_worded_otherwise,
            "{request}\n{peer:?}: {expected}\npagedis: {reply}\non {before:?}"
        );
        if request.writes() && rule.leaves_data_open() {
            both.iter_mut().for_each(|session| drop(session.for_keys("DEL", &keys)));
        } else if request.writes() {
            let [expected, data] = both.map(|session| session.read(&keys));
            assert_same_data(&expected, &data, request);
        }
        (reply, before)
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn every_command_answers_as_redis_does() {
    let servers = [Server::start_peer(), Server::start(Mode::NoVm, "")];
    let [redis, pagedis] = servers.each_ref().map(Session::new);
    run_every_command(&mut SideBySide { peer: Peer::Redis72, redis, pagedis });
}

#[test]
#[ignore = "needs Redis 8 and Valkey 9, named by PAGEDIS_CURRENT_PEERS"]
fn newer_commands_answer_as_current_peers_do() {
    for (peer, program) in Peer::CURRENT.into_iter().zip(current_peers()) {
        let servers = [Server::start_other(&program, "--save ''"), Server::start(Mode::NoVm, "")];
        let [redis, pagedis] = servers.each_ref().map(Session::new);
        run_every_command(&mut SideBySide { peer, redis, pagedis });
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn every_command_on_values_in_parts_answers_as_redis_does() {
    let servers = [Server::start_peer(), Server::start(Mode::Threaded, TINY_PARTS)];
    let [redis, pagedis] = servers.each_ref().map(Session::new);
    run_every_command_on_big_values(&mut SideBySide { peer: Peer::Redis72, redis, pagedis });
}

/// Sends each episode's keys from one server to the other and back, in DUMP's format.
struct RoundTrips {
    sessions: [Session; 2],
    ports: [u16; 2],
}

impl RoundTrips {
    fn migrate(&mut self, from: usize, keys: &[String]) {
        let (source, target) = (&mut self.sessions[from], self.ports[1 - from]);
        let data = source.read(keys);
        source.0.expect(
            &format!("MIGRATE 127.0.0.1 {target} '' 0 20000 KEYS {}", keys.join(" ")),
            "+OK",
        );
        source.0.expect("DBSIZE", ":0");
        assert_same_data(&data, &self.sessions[1 - from].read(keys), "MIGRATE");
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn values_of_every_type_migrate_to_redis_and_back() {
    let servers = [Server::start_peer(), Server::start(Mode::Threaded, "")];
    let (sessions, ports) =
        (servers.each_ref().map(Session::new), servers.each_ref().map(|server| server.port));
    let (mut trips, mut rng) = (RoundTrips { sessions, ports }, fastrand::Rng::with_seed(0));
    for episode in 0..16 {
        let setup = setup(&mut rng, episode);
        for session in &mut trips.sessions {
            session.set_up(&setup);
        }
        let origin = episode as usize / 4 % 2;
        trips.sessions[1 - origin].0.expect("FLUSHALL", "+OK");
        trips.sessions[1].0.swap_all_out();
        let keys = trips.sessions[origin].keys("*");
        trips.migrate(origin, &keys);
        trips.migrate(1 - origin, &keys);
        trips.sessions[origin].0.expect("FLUSHALL", "+OK");
    }
}

/// The commands that docs/compatibility.md lists as absent, named as in rows.
fn documented_as_absent() -> BTreeSet<String> {
    let (_, rest) =
        include_str!("../../docs/compatibility.md").split_once("## Absent commands").unwrap();
    let table = rest
        .lines()
        .skip_while(|line| !line.starts_with('|'))
        .take_while(|line| line.starts_with('|'));
    let names = table.flat_map(|line| line.split('`').skip(1).step_by(2));
    names.map(|name| name.to_lowercase().replace(' ', "|")).collect()
}

/// Whether `name`, or the command that it is a subcommand of, is one of `names`.
fn is_among(names: &BTreeSet<String>, name: &str) -> bool {
    names.contains(name) || name.split_once('|').is_some_and(|(command, _)| names.contains(command))
}

#[test]
fn no_command_that_exists_is_documented_as_absent() {
    let (absent, table) = (documented_as_absent(), command_table(&[]).unwrap());
    let names = table.rows().iter().map(|row| row.spec.name);
    assert_eq!(names.filter(|name| is_among(&absent, name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn every_command_of_redis_exists_or_is_documented_as_absent() {
    let [redis, pagedis] = [Server::start_peer(), Server::start(Mode::NoVm, "")].map(|server| {
        server.client().run("COMMAND LIST").items().iter().map(Reply::text).collect::<BTreeSet<_>>()
    });
    let absent = documented_as_absent();
    // CLUSTER is one row that refuses every subcommand, as Redis does outside cluster mode.
    let is_explained = |name: &str| is_among(&absent, name) || name.starts_with("cluster|");
    let missing = redis.difference(&pagedis).filter(|name| !is_explained(name));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
    assert_eq!(
        absent.difference(&redis).collect::<Vec<_>>(),
        [""; 0],
        "Redis has no such commands"
    );
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn info_has_each_field_of_redis_unless_the_manual_says_otherwise() {
    let names = |server: Server| -> Vec<String> {
        let info = server.client().run("INFO").text();
        info.lines().filter_map(|line| Some(line.split_once(':')?.0.into())).collect()
    };
    let ours = names(Server::start(Mode::Threaded, ""));
    let manual = include_str!("../../docs/monitoring.md").split_once("are absent").unwrap().1;
    let absent: Vec<_> = manual.split('`').skip(1).step_by(2).collect();
    let mut misreported = names(Server::start_peer());
    misreported.retain(|name| {
        let matches = |pattern: &&str| pagedis::glob::matches(pattern.as_bytes(), name.as_bytes());
        ours.contains(name) == absent.iter().any(matches)
    });
    assert_eq!(misreported, [""; 0]);
}
