//! With socket threads, clients see what they see without them.
//!
//! `PAGEDIS_DIRECTIVES='--io-threads 3'` runs any other test with them too.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use socket2::SockRef;

use crate::scripts::busy_with;
use crate::support::certificates::Authority;
use crate::support::{Client, Mode, Reply, Server, encode, eventually, noise};

fn start(mode: Mode, more: &str) -> Server {
    Server::start(mode, &format!("--io-threads 3 {more}"))
}

#[test]
fn crowds_are_served_in_order_with_and_without_tls() {
    let authority = Authority::generate();
    for mode in [Mode::Blocking, Mode::Threaded] {
        let (port, tls) = authority.directives();
        let server = start(mode, &tls);
        std::thread::scope(|scope| {
            for number in 0..16 {
                let mut client =
                    if number % 2 == 0 { server.client() } else { authority.client(port) };
                let (count, size) = [(200, 10), (50, 3000), (2, 700_000)][number as usize % 3];
                scope.spawn(move || {
                    let keys = 1000 * number..1000 * number + count;
                    client.fill(keys.clone(), size, 0);
                    client.check(keys, size, 0);
                });
            }
        });
        let mut client = server.client();
        assert_eq!(client.stat("io_threads_active"), 1);
        assert!(client.stat("io_threaded_reads_processed") > 16);
        assert!(client.stat("io_threaded_writes_processed") > 16);
        client.await_info("connected_clients", 1);
        server.assert_kept_within(0);
    }
}

#[test]
fn one_thread_is_the_default_and_info_says_so() {
    let server = Server::start(Mode::NoVm, "--io-threads 1 --io-threads-do-reads yes");
    let mut client = server.client();
    assert_eq!(pagedis::config::Config::default().io_threads, 1);
    assert_eq!(client.stat("io_threads_active"), 0);
    assert_eq!(client.stat("io_threaded_reads_processed"), 0);
    assert!(client.run("CONFIG SET io-threads 2").to_string().starts_with("-ERR"));
}

#[test]
fn connections_end_only_after_their_replies_unless_they_are_killed() {
    let server = start(Mode::Threaded, "");
    let big = noise(1, 8 << 20);
    let mut observer = server.client();
    observer.call(&[b"SET", b"big", &big]);
    let [mut quitter, mut half_closed, mut victim] = [(); 3].map(|()| server.client());
    let id = victim.run("CLIENT ID").to_string();
    victim.send("GET big");
    quitter.send_raw(b"GET big\r\nQUIT\r\n");
    half_closed.send("GET big");
    half_closed.stream().shutdown(Shutdown::Write).unwrap();
    observer.await_info("keyspace_hits", 3);
    observer.expect(&format!("CLIENT KILL ID {}", &id[1..]), ":1");
    assert!(victim.try_receive().is_err());
    assert!(quitter.receive() == Reply::Bulk(big.clone()));
    assert_eq!(quitter.receive().to_string(), "+OK");
    assert!(half_closed.receive() == Reply::Bulk(big));
    assert!(quitter.try_receive().is_err() && half_closed.try_receive().is_err());
}

/// With `hz 1`, a reply that waited for the next tick would make this take minutes.
#[test]
fn a_push_that_follows_a_write_does_not_wait_for_a_tick() {
    let server = start(Mode::NoVm, "--hz 1");
    let [mut subscriber, mut publisher] = [(); 2].map(|()| server.client());
    subscriber.run("SUBSCRIBE news");
    for _ in 0..300 {
        publisher.send_raw(b"PUBLISH news a\r\n");
        publisher.send_raw(b"PUBLISH news b\r\n");
        let heard = [(); 2].map(|()| subscriber.receive().to_string());
        assert_eq!(heard, ["[message news a]", "[message news b]"]);
        assert_eq!([(); 2].map(|()| publisher.receive().to_string()), [":1", ":1"]);
    }
}

#[test]
fn a_busy_script_s_caller_loses_nothing_and_others_are_answered() {
    let server = start(Mode::Threaded, "");
    let mut caller = server.client();
    caller.expect("CONFIG SET busy-reply-threshold 1", "+OK");
    caller.send("BLPOP list 0");
    caller.send("EVAL 'while true do end' 0");
    let mut other = server.client();
    other.await_info("blocked_clients", 1);
    // The caller is being read from when its script starts.
    other.send("RPUSH list a");
    eventually("BUSY", || server.client().run("PING").to_string().starts_with("-BUSY"));
    caller.send("ECHO later");
    (0..20).for_each(|_| assert!(server.client().run("PING").to_string().starts_with("-BUSY")));
    server.client().expect("SCRIPT KILL", "+OK");
    assert_eq!(caller.receive().to_string(), "[list a]");
    assert!(caller.receive().to_string().contains("Script killed"));
    assert_eq!(caller.receive().to_string(), "later");

    let mut server = server;
    let (_caller, mut other) = busy_with(&server, "EVAL 'while true do end' 0");
    other.send("SHUTDOWN NOSAVE");
    assert!(server.await_exit().success());
}

#[test]
fn a_replica_follows_over_tls() {
    let authority = Authority::generate();
    let (port, tls) = authority.directives();
    let primary = start(Mode::Threaded, &tls);
    let mut writer = primary.client();
    writer.fill(0..200, 5000, 1);
    let link = format!("--tls-replication yes --replicaof 127.0.0.1 {port}");
    let replica = start(Mode::Threaded, &format!("{} {link}", authority.directives().1));
    let mut reader = replica.client();
    reader.await_info("master_link_status", "up");
    writer.fill(200..400, 5000, 1);
    writer.expect("WAIT 1 0", ":1");
    reader.check(0..400, 5000, 1);
    writer.expect("CLIENT KILL TYPE replica", ":1");
    writer.await_info("sync_partial_ok", 1);
}

#[test]
fn acknowledged_writes_are_in_the_aof_and_a_shutdown_sends_the_last_replies() {
    let folder = tempfile::TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let directives =
        format!("--io-threads 3 --appendonly yes --appendfsync always --unixsocket {path:?}");
    let mut server = Server::start(Mode::Threaded, &directives);
    server.client().fill(0..200, 100, 0);
    server.restart(Mode::Threaded, &directives).unwrap().check(0..200, 100, 0);
    let (mut stream, mut replies) = (UnixStream::connect(&path).unwrap(), String::new());
    stream.write_all(b"PING\r\nSHUTDOWN\r\n").unwrap();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!(replies, "+PONG\r\n");
    assert!(server.await_exit().success());
}

#[test]
fn slow_readers_and_senders_keep_the_bound_and_hold_nobody_up() {
    const LIMIT: usize = 8 << 20;
    const SIZE: usize = 300_000;
    const GETS: u64 = 20;
    let server = start(Mode::Threaded, &format!("--io-threads 200 --vm-max-memory {LIMIT}"));
    let mut client = server.client();
    client.expect("CONFIG GET io-threads", "[io-threads 16]");
    client.fill(0..GETS, SIZE, 0);
    let gets: Vec<_> = (0..GETS).flat_map(|it| encode(&["GET", &format!("key:{it}")])).collect();
    let echo = encode(&[&b"ECHO"[..], &noise(0, SIZE)]);
    let mut readers: Vec<Client> = (0..100).map(|_| server.client()).collect();
    let mut senders: Vec<Client> = (0..200).map(|_| server.client()).collect();
    for reader in &mut readers {
        SockRef::from(reader.stream()).set_recv_buffer_size(64 << 10).unwrap();
        reader.send_raw(&gets);
    }
    senders.iter_mut().for_each(|sender| sender.send_raw(&echo[..SIZE]));
    eventually("the senders' bytes", || client.stat("total_net_input_bytes") > 220 * SIZE as u64);
    client.check(0..GETS, SIZE, 0);
    for sender in senders.iter_mut().step_by(20) {
        sender.send_raw(&echo[SIZE..]);
        assert!(sender.receive() == Reply::Bulk(noise(0, SIZE)));
    }
    for reader in readers.iter_mut().step_by(20) {
        (0..GETS).for_each(|number| assert!(reader.receive() == Reply::Bulk(noise(number, SIZE))));
    }
    server.assert_kept_within(LIMIT);
}
