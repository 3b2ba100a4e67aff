//! Slow TLS connections keep next to nothing in RAM, and lose nothing.
//!
//! `PAGEDIS_FULL_SIZE=1` makes each crowd 2,000, which wants a release build.

use std::io::{BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use pagedis::tls::Connector;
use rustls::{ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use crate::support::certificates::Authority;
use crate::support::{Client, Mode, PATIENCE, Reply, Server, encode, eventually, noise};

type Connection = StreamOwned<ClientConnection, TcpStream>;

const LIMIT: usize = 8 << 20;
/// A connection takes about 12 kB. One record more would make it 28.
const MOST_BYTES_EACH: u64 = 20 << 10;
/// What the whole crowd may keep in RAM beyond that.
const SHARED_BYTES: u64 = 1 << 20;

/// Small segments and a small window keep the kernel's buffers small at both ends.
fn connect(port: u16, connector: &Connector) -> Connection {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.set_tcp_mss(1400).unwrap();
    socket.set_recv_buffer_size(16 << 10).unwrap();
    socket.set_tcp_nodelay(true).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(&SocketAddr::from(([127, 0, 0, 1], port)).into()).unwrap();
    connector.connect("127.0.0.1", socket.into()).unwrap()
}

/// Waits until the server has nothing to do. Returns its RAM, less that of requests and replies.
fn settled_bytes(observer: &mut Client) -> u64 {
    let mut before = None;
    let field = |name: &str, info: &str| -> u64 {
        info.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap()
    };
    let mut bytes = 0;
    eventually("the crowd to stall", || {
        std::thread::sleep(Duration::from_millis(100));
        let info = observer.run("INFO").text();
        bytes = field("used_memory:", &info) - field("mem_clients_normal:", &info);
        let state = (field("keyspace_hits:", &info), bytes >> 16);
        before.replace(state) == Some(state)
    });
    bytes
}

/// Has each of a crowd `stall`, checks the server's RAM, and has some of them `finish`.
fn keeps_the_bound<T>(
    prepare: impl Fn(&mut Client),
    stall: impl Fn(&mut Connection) -> T,
    finish: impl Fn(Connection, T),
) {
    let count = if std::env::var_os("PAGEDIS_FULL_SIZE").is_some() { 2000 } else { 250 };
    let authority = Authority::generate();
    let (port, directives) = authority.directives();
    let server = Server::start(Mode::Threaded, &format!("{directives} --vm-max-memory {LIMIT}"));
    let mut observer = server.client();
    prepare(&mut observer);
    let before = settled_bytes(&mut observer);
    let connector = Connector::load(&authority.client_config(Some("client"))).unwrap();
    let mut crowd: Vec<_> = (0..count).map(|_| connect(port, &connector)).collect();
    let stalled: Vec<_> = crowd.iter_mut().map(stall).collect();
    let each = settled_bytes(&mut observer).saturating_sub(before + SHARED_BYTES) / count;
    println!("{each} bytes each");
    assert!(each < MOST_BYTES_EACH, "each connection takes {each} bytes");
    for (connection, rest) in crowd.into_iter().zip(stalled).step_by(20) {
        finish(connection, rest);
    }
    server.assert_kept_within(LIMIT);
}

#[test]
fn a_crowd_reads_slowly() {
    const SIZE: usize = 50_000;
    const GETS: u64 = 20;
    let gets: Vec<_> = (0..GETS).flat_map(|it| encode(&["GET", &format!("key:{it}")])).collect();
    keeps_the_bound(
        |client| client.fill(0..GETS, SIZE, 0),
        |connection| connection.write_all(&gets).unwrap(),
        |connection, ()| {
            let mut replies = BufReader::new(connection);
            for number in 0..GETS {
                assert!(Reply::read(&mut replies).unwrap() == Reply::Bulk(noise(number, SIZE)));
            }
        },
    );
}

#[test]
fn a_crowd_stalls_in_the_middle_of_a_record() {
    let text = noise(0, 48_000);
    keeps_the_bound(
        |_| (),
        |connection| {
            connection.conn.writer().write_all(&encode(&[&b"ECHO"[..], &text])).unwrap();
            let mut records = Vec::new();
            while connection.conn.write_tls(&mut records).unwrap() > 0 {}
            let rest = records.split_off(records.len() - 100);
            connection.sock.write_all(&records).unwrap();
            rest
        },
        |mut connection, rest| {
            connection.sock.write_all(&rest).unwrap();
            let reply = Reply::read(&mut BufReader::new(connection)).unwrap();
            assert!(reply == Reply::Bulk(text.clone()));
        },
    );
}

/// The records of all but the end of a ClientHello of 60 kB.
fn unfinished_hello() -> Vec<u8> {
    let message = [&[1, 0, 0xf0, 0][..], &[0; 60_000]].concat();
    let record = |it: &[u8]| [&[22, 3, 1], &(it.len() as u16).to_be_bytes()[..], it].concat();
    message.chunks(16_000).flat_map(record).collect()
}

#[test]
fn a_crowd_leaves_long_handshakes_unfinished() {
    for threads in [1, 3] {
        let authority = Authority::generate();
        let (port, directives) = authority.directives();
        let directives = format!("{directives} --vm-max-memory {LIMIT} --io-threads {threads}");
        let server = Server::start(Mode::Threaded, &directives);
        let hello = unfinished_hello();
        let stall = |_| {
            let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let _ = socket.write_all(&hello);
            socket
        };
        let _crowd: Vec<_> = (0..800).map(stall).collect();
        authority.client(port).expect("PING", "+PONG");
        settled_bytes(&mut server.client());
        server.assert_kept_within(LIMIT);
        assert!(server.log().contains("unfinished handshakes take too much RAM"));
    }
}

#[test]
fn a_crowd_that_arrives_at_once_is_all_served() {
    let count = if std::env::var_os("PAGEDIS_FULL_SIZE").is_some() { 9_990 } else { 300 };
    for threads in [1, 3] {
        let authority = Authority::generate();
        let (port, directives) = authority.directives();
        let directives =
            format!("{directives} --vm-max-memory 512mb --io-threads {threads} --tcp-backlog 4096");
        let _server = Server::start(Mode::Threaded, &directives);
        let connector = Connector::load(&authority.client_config(Some("client"))).unwrap();
        let say_hello = |_| {
            let mut session = connector.start("127.0.0.1").unwrap();
            let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
            socket.set_nodelay(true).unwrap();
            session.write_tls(&mut socket).unwrap();
            StreamOwned::new(session, socket)
        };
        let mut crowd: Vec<_> = (0..count).map(say_hello).collect();
        crowd.iter_mut().rev().for_each(|it| it.write_all(b"PING\r\n").unwrap());
        for connection in &mut crowd {
            assert_eq!(Reply::read(&mut BufReader::new(connection)).unwrap().text(), "PONG");
        }
    }
}

#[test]
fn a_session_counts_in_the_quota() {
    let authority = Authority::generate();
    let (port, directives) = authority.directives();
    let server = Server::start(Mode::Threaded, &format!("{directives} --vm-max-memory {LIMIT}"));
    let mut observer = server.client();
    let before = observer.stat("client_quota_used_bytes");
    let connector = Connector::load(&authority.client_config(Some("client"))).unwrap();
    let _connection = connect(port, &connector);
    eventually("the charge", || observer.stat("client_quota_used_bytes") > before + (8 << 10));
}

#[test]
fn watches_cannot_take_the_room_of_unfinished_handshakes() {
    let authority = Authority::generate();
    let (port, directives) = authority.directives();
    let server = Server::start(Mode::Threaded, &format!("{directives} --vm-max-memory {LIMIT}"));
    let mut client = server.client();
    // These take all of the quota but 2 MB, and the handshakes take 3 MB.
    let count = (client.stat("client_quota_bytes") - (2 << 20)) / 400;
    let watch =
        format!("WATCH {}", Vec::from_iter((0..count).map(|it| format!("{it:026}"))).join(" "));
    client.expect(&watch, "+OK");
    client.expect("UNWATCH", "+OK");
    let _crowd = Vec::from_iter((0..330).map(|_| TcpStream::connect(("127.0.0.1", port)).unwrap()));
    eventually("a refusal", || {
        let reply = client.run(&watch).to_string();
        client.expect("UNWATCH", "+OK");
        reply.starts_with("-OOM")
    });
}
