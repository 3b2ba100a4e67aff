//! Too many connections, too few descriptors, the largest value and a very long pipeline.

use std::fs;
use std::time::Duration;

use pagedis::process::raise_descriptor_limit;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use socket2::SockRef;

use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};

const TOO_MANY_CLIENTS: &str = "-ERR max number of clients reached";
const FEW_DESCRIPTORS: u64 = 64;

/// Connects clients, each of which is served, until one is refused.
fn crowd(server: &Server) -> Vec<Client> {
    let admit = || {
        let mut client = server.client();
        // Closing then leaves no port in TIME_WAIT, where other tests could not use it.
        SockRef::from(client.stream()).set_linger(Some(Duration::ZERO)).unwrap();
        let reply = client.run("PING").to_string();
        assert!(reply == "+PONG" || reply == TOO_MANY_CLIENTS, "{reply}");
        (reply == "+PONG").then_some(client)
    };
    std::iter::from_fn(admit).collect()
}

/// Runs a test in each swap mode, on a server with some keys, a log and a configuration file.
fn with_files_in_both_modes(test: impl Fn(Mode, &mut Server, Client)) {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut server = Server::unstarted();
        fs::write(server.path("my.conf"), "appendonly yes\nsave ''\n").unwrap();
        server.try_start(&format!("my.conf {}", mode.directives())).unwrap();
        let mut client = server.client();
        client.fill(0..100, 1000, 0);
        test(mode, &mut server, client);
    }
}

fn limit_descriptors(server: &Server, limit: Rlimit) -> Rlimit {
    prlimit(Some(server.pid()), Resource::Nofile, limit).unwrap()
}

fn start_replica(mode: Mode, primary: &Server) -> Server {
    Server::start(mode, &format!("--replicaof 127.0.0.1 {}", primary.port))
}

/// Returns the replies of the commands that need new files, once their work has ended.
fn use_files(client: &mut Client) -> [Reply; 3] {
    let replies = ["CONFIG REWRITE", "SAVE", "BGREWRITEAOF"].map(|command| client.run(command));
    client.await_info("aof_rewrite_in_progress", 0);
    replies
}

#[test]
fn thousands_of_clients_are_served_and_the_next_is_refused() {
    // The other tests in this process need descriptors too.
    let most = raise_descriptor_limit(6000) / 2;
    in_both_modes(&format!("--maxclients {most}"), |server| {
        let mut first = server.client();
        first.fill(0..1000, 100, 0);
        let mut clients = crowd(server);
        assert_eq!(clients.len() + 1, most);
        let keys = (0..1000).cycle();
        for (client, key) in clients.iter_mut().zip(keys.clone()) {
            client.send(&format!("GET key:{key}"));
        }
        for (client, key) in clients.iter_mut().zip(keys) {
            assert_eq!(client.receive(), Reply::Bulk(noise(key, 100)));
        }
        drop(clients);
        first.await_info("connected_clients", 1);
        server.client().expect("PING", "+PONG");
    });
}

#[test]
fn clients_leave_enough_descriptors_for_files() {
    with_files_in_both_modes(|mode, server, mut client| {
        let few = Some(FEW_DESCRIPTORS);
        limit_descriptors(server, Rlimit { current: few, maximum: few });
        // This makes it look at the limit, as it does at start-up.
        client.expect("CONFIG SET maxclients 1000", "+OK");
        let mut clients = crowd(server);
        assert!(server.log().contains("The limit on open files allows only"));
        clients.pop();
        let replica = start_replica(mode, server);
        replica.client().await_info("master_link_status", "up");
        let replies = use_files(&mut client);
        assert!(!replies.iter().any(|reply| matches!(reply, Reply::Error(_))), "{replies:?}");
        assert_eq!(client.info("aof_last_bgrewrite_status"), "ok");
    });
}

#[test]
fn running_out_of_descriptors_is_refused_by_name_and_loses_nothing() {
    with_files_in_both_modes(|mode, server, mut client| {
        let few = Rlimit { current: Some(FEW_DESCRIPTORS), ..getrlimit(Resource::Nofile) };
        let plenty = limit_descriptors(server, few);
        let mut clients = crowd(server);
        assert!(crowd(server).is_empty());
        assert_eq!(server.log().matches("Too many open files").count(), 1);
        assert!(use_files(&mut client).iter().all(|reply| matches!(reply, Reply::Error(_))));

        // With each descriptor that comes free, the work fails at a later step.
        for version in 1..4 {
            clients.pop();
            client.await_info("connected_clients", clients.len() + 1);
            for reply in use_files(&mut client) {
                let Reply::Error(error) = reply else { continue };
                assert!(error.contains("Too many open files"), "{error}");
            }
            client.check(0..100, 1000, version - 1);
            client.fill(0..100, 1000, version);
        }

        // A replica takes the last descriptor, which leaves none for its snapshot.
        clients.extend(crowd(server));
        clients.pop();
        let replica = start_replica(mode, server);
        // Files are closed in the background, so others may yet come free and let the sync through.
        eventually("the end of a sync", || {
            server.log().contains("no snapshot for the replicas")
                || replica.client().info("master_link_status") == "up"
        });
        limit_descriptors(server, plenty);
        replica.client().await_info("master_link_status", "up");
        replica.client().check(0..100, 1000, 3);
        server.restart(mode, "--appendonly yes").unwrap().check(0..100, 1000, 3);
    });
}

#[test]
fn the_largest_value_is_swapped_saved_and_replicated_but_cannot_grow() {
    const LARGEST: usize = 4 << 20;
    // As by default, such a value is more than a replica may fall behind by.
    let directives = "--proto-max-bulk-len 4mb --client-output-buffer-limit 'replica 2mb 0 0'";
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut server = Server::start(mode, directives);
        let replica = start_replica(mode, &server);
        replica.client().await_info("master_link_status", "up");
        let mut client = server.client();
        client.fill(0..1, LARGEST, 0);
        client.script(&format!(
            "APPEND key:0 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
             SETRANGE key:0 {LARGEST} x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
             WAIT 1 0 => :1
             SAVE => +OK"
        ));
        eventually("the value is swapped", || client.is_swapped("key:0"));
        client.check(0..1, LARGEST, 0);
        replica.client().check(0..1, LARGEST, 0);
        server.restart(mode, directives).unwrap().check(0..1, LARGEST, 0);
    }
}

/// Both its requests and its replies are more than the kernel will buffer, so a server that stopped
/// reading until its replies were read would never get the end of it.
#[test]
fn a_long_pipeline_is_taken_whole_before_any_reply_is_read() {
    const COMMANDS: usize = 50_000;
    let keys: Vec<_> = (0..2000).map(|key| (noise(key, 300), noise(!key, 400))).collect();
    let gets: Vec<_> = keys.iter().map(|(key, _)| encode(&[&b"GET"[..], key])).collect();
    let pipeline = gets.concat().repeat(COMMANDS / keys.len());
    for (mode, limit) in [(Mode::Blocking, "0"), (Mode::Threaded, "0"), (Mode::Threaded, "1gb")] {
        let server = Server::start(mode, &format!("--vm-max-memory {limit}"));
        let (mut client, mut other) = (server.client(), server.client());
        for (key, value) in &keys {
            assert_eq!(client.call(&[b"SET", key, value]).text(), "OK");
        }
        client.send_raw(&pipeline);
        other.fill(0..1, 10, 0);
        other.check(0..1, 10, 0);
        for (_, value) in keys.iter().cycle().take(COMMANDS) {
            assert!(matches!(client.receive(), Reply::Bulk(held) if held == *value));
        }
    }
}
