//! Who waits for a slow disk. The server runs in this process, with a gate before its swap file.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, unbounded};
use pagedis::config::Config;
use pagedis::swapfile::{Device, SwapFile};

use crate::support::{Client, PATIENCE};
use crate::wrapped_disk::WrappedServer;

/// Nothing is ever cached, and each read waits to be let through.
struct Gate {
    file: Arc<SwapFile>,
    started: Sender<u64>,
    arrived: Sender<()>,
    opened: Receiver<()>,
}

impl Device for Gate {
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.arrived.send(()).unwrap();
        self.opened.recv_timeout(PATIENCE).unwrap();
        self.file.read(buffer, offset)
    }

    fn read_if_cached(&self, _: &mut [u8], offset: u64) -> io::Result<()> {
        self.announce(offset, 0);
        Err(io::ErrorKind::WouldBlock.into())
    }

    fn announce(&self, offset: u64, _: u64) {
        self.started.send(offset).unwrap();
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write(bytes, offset)
    }

    fn write_back(&self) -> io::Result<()> {
        self.file.write_back()
    }

    fn punch(&self, offset: u64, length: u64) -> io::Result<()> {
        self.file.punch(offset, length)
    }
}

struct GatedServer {
    server: WrappedServer,
    started: Receiver<u64>,
    arrived: Receiver<()>,
    open: Sender<()>,
}

impl GatedServer {
    /// The keys `cold`, `cold2` and `cold3` are swapped, and `hot` is not.
    fn start(vm_max_threads: usize) -> Self {
        let (start, started) = unbounded();
        let (arrive, arrived) = unbounded();
        let (open, opened) = unbounded();
        let config = Config { vm_max_threads, vm_pages: 1000, ..Config::default() };
        let server = WrappedServer::start(config, move |file| {
            Arc::new(Gate {
                file,
                started: start.clone(),
                arrived: arrive.clone(),
                opened: opened.clone(),
            })
        });
        let server = Self { server, started, arrived, open };
        let mut client = server.client();
        client.expect("MSET hot h cold c cold2 c2 cold3 c3", "+OK");
        ["cold", "cold2", "cold3"]
            .iter()
            .for_each(|key| client.expect(&format!("DEBUG SWAPOUT {key}"), "+OK"));
        server
    }

    fn client(&self) -> Client {
        self.server.client()
    }

    /// A client whose requests have led to a read that is now held.
    fn held_client(&self, requests: &str) -> Client {
        let mut client = self.client();
        client.send_raw(requests.as_bytes());
        self.arrived.recv_timeout(PATIENCE).unwrap();
        client
    }

    fn let_through(&self, reads: usize) {
        (0..reads).for_each(|_| self.open.send(()).unwrap());
    }
}

#[test]
fn in_threaded_mode_only_the_client_that_needs_the_value_waits() {
    let server = GatedServer::start(2);
    let mut waiting = server.held_client("GET cold\r\nINCR turn\r\n");
    let mut other = server.client();
    other.expect("GET hot", "h");
    other.expect("INCR turn", ":1");
    assert_eq!(other.stat("vm_stats_blocked_clients"), 1);
    server.let_through(1);
    assert_eq!((waiting.receive().text(), waiting.receive().integer()), ("c".into(), 2));
}

#[test]
fn in_blocking_mode_everyone_waits() {
    let server = GatedServer::start(0);
    let mut other = server.client();
    other.expect("PING", "+PONG");
    let mut waiting = server.held_client("GET cold\r\n");
    // This is sent while the read is held, and shows that it ran only after the read.
    other.send("INFO vm");
    server.let_through(1);
    assert!(other.receive().text().contains("vm_stats_swappin_count:1\r\n"));
    assert_eq!(waiting.receive().text(), "c");
}

#[test]
fn a_parked_pipeline_starts_all_its_reads_at_once() {
    let server = GatedServer::start(1);
    let mut client = server.held_client("GET cold\r\nGET hot\r\nGET cold2\r\nGET cold3\r\n");
    assert_eq!(server.started.try_iter().collect::<std::collections::BTreeSet<_>>().len(), 3);
    server.let_through(3);
    assert_eq!([(); 4].map(|()| client.receive().text()), ["c", "h", "c2", "c3"]);
}

#[test]
fn a_woken_client_sees_what_happened_to_its_key_meanwhile() {
    for (meanwhile, seen) in [
        ("DEL cold", "nil"),
        ("SET cold new", "new"),
        ("RENAME hot cold", "h"),
        ("FLUSHALL", "nil"),
        ("SWAPDB 0 1", "nil"),
    ] {
        let server = GatedServer::start(2);
        let mut waiting = server.held_client("GET cold\r\n");
        server.client().run(meanwhile);
        server.let_through(1);
        assert_eq!(waiting.receive().to_string(), seen, "after {meanwhile}");
    }
}

#[test]
fn clients_that_wait_for_one_key_share_one_read() {
    let server = GatedServer::start(2);
    let (mut first, mut second) = (server.held_client("GET cold\r\n"), server.client());
    second.send("GET cold");
    server.client().await_info("vm_stats_blocked_clients", 2);
    server.let_through(1);
    assert_eq!([first.receive().text(), second.receive().text()], ["c", "c"]);
    assert_eq!(first.stat("vm_stats_swappin_count"), 1);
}

#[test]
fn a_wait_for_the_disk_shows_in_the_slow_log_and_in_latency() {
    let cases = [
        (2, "MGET hot cold\r\n", "swap-in", r#"[MGET hot cold (swap-in of \"cold\": "#),
        (
            2,
            "MULTI\r\nGET hot\r\nGET cold\r\nEXEC\r\n",
            "swap-in",
            r#"[EXEC (swap-in of \"cold\": "#,
        ),
        (
            2,
            "EVAL \"return redis.call('get', 'cold')\" 0\r\n",
            "swap-in-blocking",
            "[get cold (swap-in-blocking: ",
        ),
        (0, "GET cold\r\n", "swap-in-blocking", "[GET cold (swap-in-blocking"),
    ];
    for (threads, requests, event, logged) in cases {
        let server = GatedServer::start(threads);
        let mut other = server.client();
        other.expect("CONFIG SET latency-monitor-threshold 20", "+OK");
        let mut waiting = server.held_client(requests);
        // The disk is this slow.
        std::thread::sleep(Duration::from_millis(25));
        server.let_through(1);
        requests.lines().for_each(|_| drop(waiting.receive()));
        let log = other.run("SLOWLOG GET");
        let entry =
            log.items().iter().find(|entry| entry.items()[3].to_string().starts_with(logged));
        assert!(entry.unwrap_or_else(|| panic!("{log}")).items()[2].integer() >= 25_000, "{log}");
        let spikes = other.run(&format!("LATENCY HISTORY {event}"));
        assert!(spikes.items()[0].items()[1].integer() >= 25);
        let percentiles = other.info(&format!("latency_percentiles_usec_{event}"));
        let median: f64 = percentiles.split([',', '=']).nth(1).unwrap().parse().unwrap();
        assert!(median >= 24_000.0, "{percentiles}");
    }
}
