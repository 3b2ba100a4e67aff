//! A request that is no bigger than the slack keeps the bound on RSS, even if RAM has no room for it.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::{Client, Mode, Reply, Server, encode, eventually, noise};

const MB: usize = 1 << 20;
const LIMIT: usize = 2 * MB;
const SIZE: usize = 47 * MB;
const AOF: &str = "--appendonly yes --auto-aof-rewrite-percentage 0";

fn directives(more: &str) -> String {
    format!("--vm-max-memory {LIMIT} --vm-page-size 1024 --vm-pages 1000000 {more}")
}

fn start(more: &str) -> Server {
    Server::start(Mode::Threaded, &directives(more))
}

fn incremental_aof(server: &Server) -> PathBuf {
    let name = server.names_in("appendonlydir").into_iter().find(|it| it.ends_with("incr.aof"));
    server.path("appendonlydir").join(name.unwrap())
}

#[track_caller]
fn assert_no_exception(server: &Server) {
    server.assert_kept_within(LIMIT);
    assert_eq!(server.client().info("vm_state"), "ok");
}

/// Sets keys from `first` on in one transaction, and returns how many.
fn set_in_transaction(client: &mut Client, first: u64, size: usize) -> u64 {
    let count = (SIZE / size) as u64;
    let set = |seed| encode(&[b"SET", format!("key:{seed}").as_bytes(), &noise(seed, size)]);
    client.expect("MULTI", "+OK");
    client.pipeline(first..first + count, set, |_, reply| assert_eq!(reply.text(), "QUEUED"));
    assert_eq!(client.run("EXEC").items().len() as u64, count);
    count
}

#[test]
fn a_request_and_a_transaction_keep_the_bound_on_a_primary_a_replica_and_a_restart() {
    for (mode, size) in [(Mode::Blocking, 15 * MB), (Mode::Threaded, 20_000)] {
        let mut primary = Server::start(mode, &directives(AOF));
        let follows = format!("--replicaof 127.0.0.1 {}", primary.port);
        let replica = Server::start(mode, &directives(&follows));
        replica.client().await_info("master_link_status", "up");
        let mut client = primary.client();
        client.fill(0..1, SIZE, 0);
        let count = set_in_transaction(&mut client, 1, size);
        client.expect("WAIT 1 0", ":1");
        let check = |server: &Server| {
            server.client().check(0..1, SIZE, 0);
            server.client().check(1..1 + count, size, 0);
            assert_no_exception(server);
        };
        check(&primary);
        check(&replica);
        primary.restart(mode, &directives(AOF)).unwrap();
        check(&primary);
    }
}

#[test]
fn a_request_that_is_paused_goes_back_to_disk_and_runs_in_its_place() {
    let server = start("");
    let (mut writer, mut other) = (server.client(), server.client());
    other.expect("CLIENT PAUSE 600000 WRITE", "+OK");
    writer.send_raw(&encode(&[b"SET", &b"key:0"[..], &noise(0, SIZE)]));
    writer.send("STRLEN key:0");
    let has_mapping = || {
        let mappings = fs::read_to_string(format!("/proc/{}/maps", server.pid())).unwrap();
        mappings.lines().any(|it| it.contains(&*server.path("").to_string_lossy()))
    };
    other.await_info("blocked_clients", 1);
    eventually("the request is no longer mapped", || !has_mapping());
    other.script("EXISTS key:0 => :0 \n CLIENT UNPAUSE => +OK");
    assert_eq!((writer.receive().text(), writer.receive().integer()), ("OK".into(), SIZE as i64));
    writer.check(0..1, SIZE, 0);
    assert_no_exception(&server);
}

#[test]
fn a_request_runs_from_ram_if_the_disk_refuses_its_file() {
    let server = start("");
    let (mut client, message) = (server.client(), noise(0, SIZE));
    let request = encode(&[b"ECHO", &message[..]]);
    let (most, last) = request.split_at(request.len() - 1);
    client.send_raw(most);
    let on_disk = || server.client().stat("client_buffers_disk_bytes") as usize;
    eventually("it has arrived", || on_disk() > SIZE - MB);
    server.limit_file_size(Some(MB as u64));
    client.send_raw(last);
    assert!(client.receive() == Reply::Bulk(message));
    assert!(server.log().contains("cannot grow on disk"));
}

#[test]
fn a_big_transaction_that_is_torn_in_the_aof_leaves_nothing() {
    let mut server = start(AOF);
    let mut client = server.client();
    client.expect("SET before 1", "+OK");
    set_in_transaction(&mut client, 0, 5 * MB);
    server.kill();
    let file = File::options().write(true).open(incremental_aof(&server)).unwrap();
    file.set_len(file.metadata().unwrap().len() - MB as u64).unwrap();
    server.restart(Mode::Threaded, &directives(AOF)).unwrap().expect("KEYS *", "[before]");
    assert_no_exception(&server);
}

#[test]
fn migrate_times_out_in_a_big_transaction() {
    let (server, silent) = (start(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut client = server.client();
    client.script("SET key 1 => +OK \n MULTI => +OK");
    client.run(&format!("MIGRATE 127.0.0.1 {} key 0 50", silent.local_addr().unwrap().port()));
    client.call(&[b"SET", b"big", &noise(0, SIZE)]);
    client.expect("EXEC", "[-IOERR error or timeout reading to target instance +OK]");
    assert_no_exception(&server);
}

#[test]
fn no_command_copies_a_long_argument_whole() {
    let (server, long) = (start(""), [&b"*"[..], &vec![b'A'; SIZE]].concat());
    let mut client = server.client();
    client.script("XGROUP CREATE stream group 0 MKSTREAM => +OK \n RPUSH list a b => :2");
    for (command, expected) in [
        ("XGROUP CREATE stream _ 0", "name cannot be longer than 1 MB"),
        ("XGROUP CREATECONSUMER stream group _", "name cannot be longer than 1 MB"),
        ("XCLAIM stream group _ 0 1", "name cannot be longer than 1 MB"),
        ("XAUTOCLAIM stream group _ 0 0", "name cannot be longer than 1 MB"),
        ("SORT list BY _", "at most 4 MB of arguments"),
        ("ACL SETUSER _", "at most 4 MB of arguments"),
        ("ACL SETUSER user _", "at most 4 MB of arguments"),
        ("MIGRATE _ 1 list 0 10", "IOERR"),
        ("REPLICAOF _ 1", "must be an IP address or a host name"),
        ("FCALL _ 0", "Function not found"),
        ("APPEND string _", &format!(":{}", long.len())),
        ("HSET hash _ value", ":1"),
        ("XADD stream 1 name _", "1-0"),
    ] {
        let words = command.split(' ').map(|it| if it == "_" { &long[..] } else { it.as_bytes() });
        let reply = client.call(&Vec::from_iter(words)).to_string();
        assert!(reply.contains(expected), "{command}: {reply:.200}");
        server.assert_kept_within(LIMIT);
    }
}

#[test]
fn sort_makes_few_keys_at_a_time_from_a_long_pattern() {
    let (server, pattern) = (start(""), [&b"*"[..], &vec![b'a'; 3 * MB]].concat());
    let mut client = server.client();
    client.expect(&format!("RPUSH list {}", "a ".repeat(100)), ":100");
    assert_eq!(client.call(&[b"SORT", b"list", b"BY", &pattern]).items().len(), 100);
    assert_no_exception(&server);
}

#[test]
fn the_aof_loads_whole_whatever_the_size_of_a_command_or_transaction() {
    let mut server = start(AOF);
    let mut client = server.client();
    let sizes = || (0..).zip((MB / 2..4 * MB).step_by(MB / 3));
    for (seed, size) in sizes() {
        // An option after the value makes a growing buffer twice as big as the command.
        let set = |client: &mut Client, seed| {
            let key = format!("key:{seed}");
            client.call(&[b"SET", key.as_bytes(), &noise(seed, size), b"EX", b"100000"]);
        };
        set(&mut client, 3 * seed);
        client.run("INCR after");
        client.run("MULTI");
        (1..3).for_each(|index| set(&mut client, 3 * seed + index));
        client.run("EXEC");
    }
    let mut client = server.restart(Mode::Threaded, &directives(AOF)).unwrap();
    sizes().for_each(|(seed, size)| client.check(3 * seed..3 * seed + 3, size, 0));
    assert_eq!(client.run("GET after").text(), sizes().count().to_string());
}

#[test]
fn a_sort_that_is_too_long_for_a_client_is_replayed() {
    let mut server = start(AOF);
    server.client().expect("RPUSH list b a", ":2");
    server.kill();
    let sort = encode(&[&b"SORT"[..], b"list", b"BY", &vec![b'x'; 5 * MB], b"STORE", b"copy"]);
    File::options().append(true).open(incremental_aof(&server)).unwrap().write_all(&sort).unwrap();
    server.restart(Mode::Threaded, &directives(AOF)).unwrap().expect("LRANGE copy 0 -1", "[b a]");
}
