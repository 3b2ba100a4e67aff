//! WAITAOF and FAILOVER.

use super::{NO_PINGS, READ_ONLY, assert_identical, follow, syncs};
use crate::support::datasets::pipeline;
use crate::support::{Client, Mode, Server, eventually, free_port, in_both_modes};

const AOF: &str = "--save '' --appendonly yes";

/// The server that starts as the primary ends as a replica, and has lost no write.
pub fn fail_over(old: &Server, new: &Server) {
    let mut client = old.client();
    let before = client.run("INCR a").integer();
    new.client().expect("CONFIG RESETSTAT", "+OK");
    client.expect(&format!("FAILOVER TO 127.0.0.1 {}", new.port), "+OK");
    // The write is held back until the roles have changed.
    client.expect("INCR a", READ_ONLY);
    client.await_info("master_link_status", "up");
    assert_eq!(client.info("master_failover_state"), "no-failover");
    assert_eq!(new.client().run("INCR a").integer(), before + 1);
    assert_identical(old, new);
    assert_eq!(syncs(new), [0, 1]);
}

/// Both must have the AOF on.
pub fn wait_for_both_aofs(primary: &Server) {
    primary.client().script("SET a 1 => +OK \n WAITAOF 1 1 0 => [:1 :1]");
}

/// A replica that says it listens on `port`, and acknowledges only what the test tells it to.
fn silent_replica(primary: &Server, port: u16) -> Client {
    let mut replica = primary.client();
    replica.expect(&format!("REPLCONF listening-port {port}"), "+OK");
    replica.send("PSYNC ? -1");
    let mut client = primary.client();
    eventually("the sync", || client.run("INFO replication").text().contains("state=online"));
    replica
}

#[test]
fn waitaof_waits_for_the_local_disk_under_every_policy() {
    for policy in ["no", "everysec", "always"] {
        let server = Server::start(Mode::Threaded, &format!("{AOF} --appendfsync {policy}"));
        let mut client = server.client();
        client.script("WAITAOF 1 0 0 => [:1 :0] \n SET a 1 => +OK \n WAITAOF 1 0 0 => [:1 :0]");
        pipeline(&mut client, &["MULTI", "SET a 2", "EXEC"].map(String::from));
        if policy == "no" {
            client.expect("WAITAOF 0 0 0", "[:0 :0]");
        }
        client.script("WAITAOF 1 0 0 => [:1 :0] \n WAITAOF 0 1 1 => [:1 :0]");
    }
}

#[test]
fn waitaof_counts_only_replicas_that_have_synced() {
    in_both_modes(AOF, |primary| {
        let mut replica = silent_replica(primary, 1);
        let mut client = primary.client();
        client.script("SET a 1 => +OK \n WAITAOF 1 0 0 => [:1 :0]");
        let offset = client.stat("master_repl_offset");
        replica.send(&format!("REPLCONF ACK {offset} FACK {}", offset - 1));
        client.script("WAIT 1 0 => :1 \n WAITAOF 0 1 1 => [:1 :0]");
        replica.send(&format!("REPLCONF ACK {offset} FACK {offset}"));
        client.expect("WAITAOF 1 1 0", "[:1 :1]");
    });
}

#[test]
fn a_replica_says_how_far_its_aof_is_synced() {
    let primary = Server::start(Mode::Threaded, AOF);
    let replica = Server::start(Mode::Blocking, "");
    let mut follower = follow(&replica, &primary);
    primary.client().script("SET a 1 => +OK \n WAIT 1 0 => :1 \n WAITAOF 1 0 0 => [:1 :0]");
    follower.expect("CONFIG SET appendonly yes", "+OK");
    wait_for_both_aofs(&primary);
    assert!(follower.run("WAITAOF 0 0 0").to_string().contains("with replica instances"));
}

#[test]
fn waitaof_needs_the_aof_for_a_local_count() {
    let server = Server::start(Mode::NoVm, AOF);
    let mut waiter = server.client();
    let mut client = server.client();
    waiter.send("WAITAOF 1 1 0");
    client.await_info("blocked_clients", 1);
    client.expect("CONFIG SET appendonly no", "+OK");
    for reply in [waiter.receive(), client.run("WAITAOF 1 0 0")] {
        assert!(reply.to_string().contains("appendonly is disabled"), "{reply}");
    }
    client.expect("WAITAOF 0 0 0", "[:0 :0]");
    for line in ["WAITAOF 2 0 0", "WAITAOF 0 -1 0", "WAITAOF 0 0 -1"] {
        assert!(client.run(line).to_string().starts_with("-ERR"), "{line}");
    }
}

#[test]
fn failover_swaps_the_roles_without_a_full_sync() {
    in_both_modes(NO_PINGS, |first| {
        let second = Server::start(Mode::Threaded, NO_PINGS);
        follow(&second, first);
        fail_over(first, &second);
        fail_over(&second, first);
        first.client().expect("FAILOVER", "+OK");
        second.client().await_info("role", "master");
    });
}

#[test]
fn a_failover_that_waits_can_time_out_or_be_aborted() {
    let primary = Server::start(Mode::NoVm, "");
    let mut client = primary.client();
    client.expect("FAILOVER", "-ERR FAILOVER requires connected replicas.");
    let _replica = silent_replica(&primary, 1);
    for line in ["TO 127.0.0.1 2", "TO 127.0.0.1 1 FORCE", "TIMEOUT 0", "ABORT", "NOW"] {
        assert!(client.run(&format!("FAILOVER {line}")).to_string().starts_with("-ERR"), "{line}");
    }
    client.script("FAILOVER TIMEOUT 1 => +OK \n INCR a => :1 \n FAILOVER => +OK");
    let mut writer = primary.client();
    writer.send("INCR a");
    client.await_info("blocked_clients", 1);
    assert_eq!(client.info("master_failover_state"), "waiting-for-sync");
    client.expect("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.");
    client.script("CLIENT UNPAUSE => +OK \n GET a => 1 \n FAILOVER ABORT => +OK");
    assert_eq!(writer.receive().integer(), 2);
}

#[test]
fn a_forced_failover_is_undone_if_the_target_refuses_and_waits_if_it_is_not_there() {
    let stranger = Server::start(Mode::NoVm, "");
    for port in [stranger.port, free_port()] {
        let primary = Server::start(Mode::NoVm, "");
        let _replica = silent_replica(&primary, port);
        let mut client = primary.client();
        client.expect("SET a 1", "+OK");
        client.expect(&format!("FAILOVER TO 127.0.0.1 {port} FORCE TIMEOUT 1"), "+OK");
        if port != stranger.port {
            client.await_info("master_failover_state", "failover-in-progress");
            client.expect("FAILOVER ABORT", "+OK");
        }
        client.expect("INCR a", ":2");
        assert_eq!(client.info("role"), "master");
    }
}
