//! The README's first screen and the files in `conf/` do what they say.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::support::{Client, PATIENCE, Reply, Server, encode, noise};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// A 4 MB file and 8 MB of RAM, which `KEYS` values of `SIZE` bytes overflow.
const SHRUNK: &str = "--vm-pages 16384 --vm-max-memory 4mb --maxmemory 8mb";
const KEYS: u64 = 5000;
const SIZE: usize = 4000;

fn start(server: &mut Server, file: &str, overrides: &str) -> Client {
    server.try_start(&format!("'{PROJECT}/conf/{file}' {overrides}")).unwrap();
    server.client()
}

fn stop(server: &mut Server) {
    kill_process(server.pid(), Signal::TERM).unwrap();
    assert!(server.await_exit().success());
}

#[test]
fn the_readme_sends_a_value_to_disk_and_back() {
    let readme = include_str!("../../README.md");
    let options = readme.lines().find_map(|line| line.strip_prefix("pagedis-server ")).unwrap();
    let mut server = Server::unstarted();
    server.try_start(options.split('#').next().unwrap()).unwrap();

    let session = readme.split("```").find_map(|block| block.strip_prefix("console\n")).unwrap();
    let (typed, shown): (Vec<_>, Vec<_>) = session.lines().partition(|line| line.starts_with("$ "));
    let script = typed.join("\n").replace("$ ", "").replace("6379", &server.port.to_string());
    let output = Command::new("bash").args(["-ec", &script]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), shown);
    assert_eq!(server.client().stat("vm_stats_swappin_count"), 1);
}

#[test]
fn each_file_gives_8_gb_from_256_mb_on_loopback() {
    for (file, threads) in
        [("vm", 4), ("blocking", 0), ("cache", 4), ("durable", 4), ("shard", 4), ("replica", 4)]
    {
        let mut server = Server::unstarted();
        let overrides = "--replicaof no one --vm-swap-file here.swap";
        let mut client = start(&mut server, &format!("{file}.conf"), overrides);
        assert_eq!(fs::metadata(server.path("here.swap")).unwrap().len(), 8 << 30, "{file}");
        assert_eq!(client.stat("vm_conf_max_memory"), 256 << 20, "{file}");
        assert_eq!(client.stat("vm_stats_io_active_threads"), threads, "{file}");
        assert!(client.run("CONFIG GET bind").items()[1].text().starts_with("127.0.0.1"), "{file}");
        client.script("SET k v => +OK \n GET k => v");
        assert_eq!(client.stat("vm_stats_swappin_count"), 1, "{file}");
    }
}

#[test]
fn the_vm_files_swap_by_themselves_and_save_at_exit() {
    for file in ["vm.conf", "blocking.conf"] {
        let mut server = Server::unstarted();
        let mut client = start(&mut server, file, "--vm-max-memory 8mb");
        client.fill(0..KEYS, SIZE, 1);
        assert!(client.stat("vm_stats_swapped_objects") > 0, "{file}");
        stop(&mut server);
        assert_eq!(server.names_in("."), ["dump.rdb", "output.log"]);
        start(&mut server, file, "").check(0..KEYS, SIZE, 1);
    }
}

#[test]
fn the_cache_evicts_once_its_file_is_full_and_leaves_nothing() {
    let mut server = Server::unstarted();
    let mut client = start(&mut server, "cache.conf", SHRUNK);
    client.fill(0..KEYS, SIZE, 1);
    assert!(client.stat("evicted_keys") > 0 && client.stat("vm_stats_swapped_objects") > 0);
    client.check(KEYS - 1..KEYS, SIZE, 1);
    stop(&mut server);
    assert_eq!(server.names_in("."), ["output.log"]);
}

#[test]
fn the_durable_store_refuses_writes_when_full_and_survives_a_kill() {
    let mut server = Server::unstarted();
    let mut client = start(&mut server, "durable.conf", SHRUNK);
    client.expect("CONFIG GET appendfsync", "[appendfsync always]");
    let mut acknowledged = Vec::new();
    let set = |key: u64| encode(&[b"SET", key.to_string().as_bytes(), &noise(key, SIZE)]);
    client.pipeline(0..KEYS, set, |key, reply| match reply.to_string() {
        ok if ok == "+OK" => acknowledged.push(key),
        refusal => assert!(refusal.starts_with("-OOM"), "{refusal}"),
    });
    assert!((1..KEYS as usize).contains(&acknowledged.len()));

    let mut client = start(&mut server, "durable.conf", SHRUNK);
    client.expect("DBSIZE", &format!(":{}", acknowledged.len()));
    for key in acknowledged {
        assert!(client.run(&format!("GET {key}")) == Reply::Bulk(noise(key, SIZE)));
    }
}

#[test]
fn the_large_store_keeps_its_swap_file_and_makes_no_dump() {
    let mut server = Server::unstarted();
    let shrunk = "--vm-pages 65536 --vm-max-memory 4mb";
    start(&mut server, "large.conf", shrunk).fill(0..2000, SIZE, 1);
    stop(&mut server);
    assert_eq!(server.names_in("."), ["appendonlydir", "output.log", "pagedis.swap"]);
    let mut client = start(&mut server, "large.conf", shrunk);
    assert_eq!(client.stat("aof_base_is_checkpoint"), 1);
    client.check(0..2000, SIZE, 1);
}

#[test]
fn the_unit_hears_that_the_server_is_ready_and_stops_it_cleanly() {
    let unit = include_str!("../../conf/pagedis.service");
    let line = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    let (_, options) = line.split_once("/pagedis.conf ").unwrap();
    let mut server = Server::unstarted();
    start(&mut server, "durable.conf", "").fill(0..1000, SIZE, 1);

    // A socket's path must be short, which the server's folder may not be.
    let folder = tempfile::tempdir().unwrap();
    let systemd = UnixDatagram::bind(folder.path().join("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    server.environment.push(("NOTIFY_SOCKET", folder.path().join("notify").into()));
    let mut client = start(&mut server, "durable.conf", &format!("--daemonize yes {options}"));
    let mut message = [0; 64];
    let length = systemd.recv(&mut message).unwrap();
    assert_eq!(&message[..length], b"READY=1\n");
    client.check(0..1000, SIZE, 1);
    assert_eq!(client.info("process_id"), server.pid().as_raw_nonzero().to_string());
    stop(&mut server);
    assert!(server.path("dump.rdb").exists());
}
