//! Replication with real servers: `cargo test --test server -- --ignored replication::`.
//!
//! `PAGEDIS_PEER` names a Redis 7.2. `PAGEDIS_OTHER_PEERS` may list more programs, as `PATH` does.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::every_command::replicate_every_command;
use super::handover::{fail_over, wait_for_both_aofs};
use super::{NO_PINGS, assert_identical, follow, replicate_under_writes, syncs};
use crate::generator::Peer;
use crate::support::{Mode, Server, current_peers, eventually};

const BACKLOG: &str = "--save '' --repl-backlog-size 64mb --repl-diskless-sync-delay 0";

fn programs() -> Vec<PathBuf> {
    let others = env::var_os("PAGEDIS_OTHER_PEERS").into_iter();
    let others = others.flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    others.chain([env::var_os("PAGEDIS_PEER").expect("PAGEDIS_PEER is not set").into()]).collect()
}

fn is_redis_2(program: &Path) -> bool {
    let output = Command::new(program).arg("--version").output().unwrap();
    let version = String::from_utf8_lossy(&output.stdout);
    print!("{version}");
    version.contains("version 2.")
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn pagedis_follows_each_peer() {
    for program in programs() {
        if is_redis_2(&program) {
            let (primary, replica) =
                (Server::start_other(&program, ""), Server::start(Mode::Threaded, ""));
            // Its expiry times are relative, so they would not be equal to the millisecond.
            let is_known = |line: &str| {
                !["LMOVE", "COPY", "SWAPDB", "EXPIRE"].iter().any(|name| line.starts_with(name))
            };
            replicate_under_writes(&replica, &primary, is_known);
            continue;
        }
        for (diskless, mode) in [("yes", Mode::Threaded), ("no", Mode::Blocking)] {
            let directives = format!("{BACKLOG} --repl-diskless-sync {diskless}");
            let (primary, replica) =
                (Server::start_other(&program, &directives), Server::start(mode, ""));
            replicate_under_writes(&replica, &primary, |_| true);
            assert_eq!(syncs(&primary), [1, 1]);
            primary.client().script("SET a 1 => +OK \n WAIT 1 0 => :1");
        }
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn each_peer_follows_pagedis_and_takes_over_without_a_full_sync() {
    for program in programs().iter().filter(|program| !is_redis_2(program)) {
        let directives = format!("{BACKLOG} {NO_PINGS}");
        let (ours, peer) =
            (Server::start(Mode::Threaded, &directives), Server::start_other(program, &directives));
        replicate_under_writes(&peer, &ours, |_| true);
        assert_eq!(syncs(&ours), [1, 1]);
        for (new, old) in [(&peer, &ours), (&ours, &peer)] {
            let offset = |server: &Server| server.client().stat("master_repl_offset");
            eventually("equal offsets", || offset(new) == offset(old));
            new.client().script("CONFIG RESETSTAT => +OK \n REPLICAOF NO ONE => +OK");
            follow(old, new);
            assert_identical(old, new);
            assert_eq!(syncs(new), [0, 1]);
        }
    }
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn every_command_replicates_from_and_to_each_peer() {
    for program in programs().iter().filter(|program| !is_redis_2(program)) {
        replicate_both_ways(program, Peer::Redis72);
    }
}

#[test]
#[ignore = "needs Redis 8 and Valkey 9, named by PAGEDIS_CURRENT_PEERS"]
fn newer_commands_replicate_from_and_to_current_peers() {
    for (peer, program) in Peer::CURRENT.into_iter().zip(current_peers()) {
        replicate_both_ways(&program, peer);
    }
}

fn replicate_both_ways(program: &Path, peer: Peer) {
    let start = || [Server::start(Mode::NoVm, ""), Server::start_other(program, BACKLOG)];
    let [ours, theirs] = start();
    replicate_every_command(&ours, &theirs, Some(peer));
    let [ours, theirs] = start();
    replicate_every_command(&theirs, &ours, Some(peer));
}

#[test]
#[ignore = "needs Redis 7.2, named by PAGEDIS_PEER"]
fn failover_and_waitaof_work_in_both_directions() {
    for program in programs().iter().filter(|program| !is_redis_2(program)) {
        let directives = format!("{BACKLOG} {NO_PINGS} --appendonly yes");
        let ours = Server::start(Mode::Threaded, &directives);
        let peer = Server::start_other(program, &directives);
        follow(&peer, &ours);
        for (old, new) in [(&ours, &peer), (&peer, &ours)] {
            wait_for_both_aofs(old);
            fail_over(old, new);
        }
    }
}
