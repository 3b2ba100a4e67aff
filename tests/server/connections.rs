//! The protocol, authentication and the limits on clients.

use std::net::Shutdown;

use pagedis::clock::SystemClock;
use pagedis::config::Config;
use pagedis::engine::{Engine, Peer, Refusal};

use crate::support::{Client, Mode, Server, encode, eventually, in_both_modes};

#[track_caller]
fn assert_dropped(mut client: Client, input: &[u8], error: &str) {
    client.send_raw(input);
    assert_eq!(client.receive().to_string(), error);
    assert!(client.try_receive().is_err());
}

#[test]
fn a_pipeline_runs_whole_although_its_sender_has_closed_without_reading() {
    for threads in [1, 3] {
        in_both_modes(&format!("--io-threads {threads}"), |server| {
            let (mut sender, mut other) = (server.client(), server.client());
            sender.send_raw(&b"INCR count\r\n".repeat(2000));
            drop(sender);
            eventually("every command has run", || other.run("GET count").to_string() == "2000");
        });
    }
}

#[test]
fn inline_commands_and_both_protocols_are_spoken() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.send_raw(b"set k 'a b'\nGET k\r\n\r\nget missing\r\n");
        assert_eq!([(); 3].map(|()| client.receive().to_string()), ["+OK", "a b", "nil"]);
        assert!(
            client.run("HELLO 3").to_string().starts_with("%[server redis version 7.4.0 proto :3 ")
        );
        client.script(
            r#"CONFIG GET databases => %[databases 16]
               HELLO 4 => -NOPROTO unsupported protocol version
               SELECT 16 => -ERR DB index is out of range
               GET => -ERR wrong number of arguments for 'get' command
               CONFIG NOPE => -ERR unknown subcommand 'NOPE'. Try CONFIG HELP."#,
        );
        client.expect(
            r#""a\r\n+OK" b"#,
            "-ERR unknown command 'a  +OK', with args beginning with: 'b' ",
        );
    });
}

#[test]
fn malformed_requests_get_a_protocol_error_and_are_dropped() {
    let server = Server::start(Mode::Threaded, "");
    assert_dropped(
        server.client(),
        b"*1\r\n$536870913\r\n",
        "-ERR Protocol error: invalid bulk length",
    );
    assert_dropped(server.client(), b"*a\r\n", "-ERR Protocol error: invalid multibulk length");
    assert_dropped(server.client(), b"*1\r\nfoo\r\n", "-ERR Protocol error: expected '$', got 'f'");
    let mut browser = server.client();
    browser.send_raw(b"POST / HTTP/1.1\r\nSET planted 1\r\n");
    assert!(browser.try_receive().is_err());
    server.client().expect("DBSIZE", ":0");
}

#[test]
fn strangers_must_authenticate_and_get_small_limits() {
    let server = Server::start(Mode::Threaded, "--requirepass sesame");
    assert_dropped(
        server.client(),
        b"*11\r\n",
        "-ERR Protocol error: unauthenticated multibulk length",
    );
    assert_dropped(
        server.client(),
        b"*1\r\n$16385\r\n",
        "-ERR Protocol error: unauthenticated bulk length",
    );
    let mut client = server.client();
    client.expect("GET k", "-NOAUTH Authentication required.");
    client.expect("AUTH sesam", "-WRONGPASS invalid username-password pair or user is disabled.");
    assert!(client.run("HELLO 3").to_string().starts_with("-NOAUTH HELLO must be called"));
    client.send_raw(
        &[encode(&["AUTH", "default", "sesame"]), encode(&["SET", "k", &"v".repeat(20_000)])]
            .concat(),
    );
    assert_eq!([client.receive().text(), client.receive().text()], ["OK", "OK"]);
}

#[test]
fn protected_mode_admits_remote_clients_only_with_a_password() {
    let connect = |config| {
        Engine::new(config, None, Box::new(SystemClock::default()), 0)
            .unwrap()
            .connect(Peer::default())
    };
    assert_eq!(connect(Config::default()), Err(Refusal::Protected));
    assert!(connect(Config { requirepass: Some(b"sesame".into()), ..Config::default() }).is_ok());
    assert!(connect(Config { protected_mode: false, ..Config::default() }).is_ok());
}

#[test]
fn commands_can_be_renamed_and_removed() {
    let server =
        Server::start(Mode::NoVm, "--rename-command config SECRET --rename-command flushall ''");
    let mut client = server.client();
    client.expect("secret GET databases", "[databases 16]");
    for gone in ["CONFIG GET databases", "FLUSHALL"] {
        assert!(client.run(gone).to_string().starts_with("-ERR unknown command"));
    }
}

#[test]
fn clients_are_limited_in_number_idleness_and_input() {
    let server = Server::start(Mode::NoVm, "--maxclients 2 --client-query-buffer-limit 1mb");
    let (mut first, mut second) = (server.client(), server.client());
    second.expect("PING", "+PONG");
    assert_dropped(server.client(), b"", "-ERR max number of clients reached");
    second.send_raw(&encode(&["ECHO", &"x".repeat(2 << 20)])[..(1 << 20) + 1]);
    assert!(second.try_receive().is_err());
    first.expect("CONFIG SET timeout 1", "+OK");
    assert!(first.try_receive().is_err());
}

#[test]
fn a_pipeline_sent_whole_is_answered_whole_without_piling_replies_up() {
    in_both_modes("", |server| {
        let (mut client, mut other) = (server.client(), server.client());
        client.fill(0..1, 50_000, 0);
        client.send_raw(&b"GET key:0\r\n".repeat(3000));
        client.stream().shutdown(Shutdown::Write).unwrap();
        eventually("some replies", || other.stat("total_net_output_bytes") > 100_000);
        other.expect("PING", "+PONG");
        assert_eq!(std::iter::from_fn(|| client.try_receive().ok()).count(), 3000);
        assert!(server.peak_resident_bytes() < 48 << 20);
    });
}
