//! CLIENT TRACKING. A PING after each step shows that no other push has come.

use crate::support::{Client, Mode, Server, encode, in_both_modes};

/// A connection that speaks RESP3, and has tracking on with these options.
fn tracker(server: &Server, options: &str) -> Client {
    let mut client = server.client();
    client.run("HELLO 3");
    client.expect(&format!("CLIENT TRACKING ON {options}"), "+OK");
    client
}

#[track_caller]
fn expect_pushes(client: &mut Client, keys: &[&str]) {
    client.send("PING");
    for keys in keys {
        assert_eq!(client.receive().to_string(), format!(">[invalidate {keys}]"));
    }
    assert_eq!(client.receive().to_string(), "+PONG");
}

#[test]
fn a_reader_hears_once_of_each_change_and_never_of_swapping() {
    in_both_modes("", |server| {
        let (mut writer, mut reader) = (server.client(), tracker(server, ""));
        writer.script("MSET a 1 b 2 => +OK");
        writer.swap_all_out();
        reader.expect("MGET a missing", "[1 nil]");
        reader.expect("EVAL \"return redis.call('get', 'b')\" 1 declared", "2");
        writer.swap_all_out();
        expect_pushes(&mut reader, &[]);
        writer
            .script("INCR a => :2\n INCR a => :3\n MSET declared 1 missing 1 => +OK\n DEL b => :1");
        expect_pushes(&mut reader, &["[a]", "[missing]", "[b]"]);
        for line in ["SWAPDB 0 1", "FLUSHALL"] {
            writer.expect(line, "+OK");
            expect_pushes(&mut reader, &["nil"]);
        }
    });
}

#[test]
fn its_own_write_is_announced_after_the_reply_or_with_noloop_not_at_all() {
    let server = Server::start(Mode::Threaded, "");
    let mut client = tracker(&server, "");
    for line in ["MULTI", "GET a", "SET a 1", "GET b"] {
        client.run(line);
    }
    client.expect("EXEC", "[nil +OK nil]");
    expect_pushes(&mut client, &["[a]"]);
    client.expect("CLIENT TRACKING ON NOLOOP", "+OK");
    client.expect(
        "EVAL \"redis.call('set', 'b', 1, 'px', 50) return redis.call('get', 'b')\" 0",
        "1",
    );
    // Expiry is nobody's own write.
    assert_eq!(client.receive().to_string(), ">[invalidate [b]]");
    client.expect("EXISTS b", ":0");
}

#[test]
fn caching_applies_to_the_next_command_or_transaction() {
    let server = Server::start(Mode::NoVm, "");
    for (mode, answer, expected) in
        [("OPTIN", "YES", ["[a]", "[c]"]), ("OPTOUT", "NO", ["[b]", "[d]"])]
    {
        let mut client = tracker(&server, mode);
        let caching = format!("CLIENT CACHING {answer}");
        for line in
            [&caching, "GET a", "GET b", &caching, "MULTI", "PING", "GET c", "EXEC", "GET d"]
        {
            client.run(line);
        }
        server.client().expect("MSET a 1 b 1 c 1 d 1", "+OK");
        expect_pushes(&mut client, &expected);
    }
}

#[test]
fn a_broadcast_has_the_keys_of_each_prefix_that_the_user_may_know_of() {
    let server = Server::start(Mode::NoVm, "--user alice on nopass +@all ~a:1");
    let mut all = tracker(&server, "BCAST PREFIX a: PREFIX bb:");
    let mut alice = tracker(&server, "BCAST");
    alice.expect("AUTH alice any", "+OK");
    assert!(all.run("CLIENT TRACKING ON BCAST PREFIX bb:1").to_string().contains("overlaps"));
    all.expect("CLIENT TRACKINGINFO", "%[flags ~[on bcast] redirect :0 prefixes [a: bb:]]");
    server.client().expect("MSET a:2 x a:1 x bb:1 x b x a:2 y", "+OK");
    expect_pushes(&mut all, &["[a:1 a:2]", "[bb:1]"]);
    expect_pushes(&mut alice, &["[a:1]"]);
    drop(alice);
    all.expect("RESET", "+RESET");
    all.await_info("tracking_total_prefixes", 0);
}

#[test]
fn invalidations_can_go_to_a_resp2_subscriber_until_it_leaves() {
    let server = Server::start(Mode::NoVm, "");
    let (mut listener, mut writer) = (server.client(), server.client());
    let id = listener.run("CLIENT ID").integer();
    listener.run("SUBSCRIBE __redis__:invalidate");
    let mut reader = tracker(&server, &format!("REDIRECT {id}"));
    reader.expect("MGET a b", "[nil nil]");
    writer.expect("SET a 1", "+OK");
    assert_eq!(listener.receive().to_string(), "[message __redis__:invalidate [a]]");
    writer.expect(&format!("CLIENT KILL ID {id}"), ":1");
    writer.await_info("connected_clients", 2);
    writer.expect("SET b 1", "+OK");
    assert_eq!(reader.receive().to_string(), format!(">[tracking-redir-broken :{id}]"));
    assert!(reader.run("CLIENT INFO").text().contains(" flags=tR "));
}

#[test]
fn the_table_is_bounded_in_keys_and_in_bytes() {
    let server = Server::start(Mode::Threaded, "--tracking-table-max-keys 100");
    // It speaks RESP2, so it is sent nothing.
    let mut reader = server.client();
    reader.expect("CLIENT TRACKING ON", "+OK");
    let read = |reader: &mut Client| {
        reader.pipeline(0..2000, |key| encode(&["GET", &format!("{key:>10000}")]), |_, _| {});
        reader.stat("tracking_total_keys")
    };
    assert_eq!(read(&mut reader), 100);
    reader.expect("CONFIG SET tracking-table-max-keys 0", "+OK");
    assert!((300..420).contains(&read(&mut reader)));
    let mut told = tracker(&server, "");
    told.expect("GET a", "nil");
    read(&mut reader);
    expect_pushes(&mut told, &["[a]"]);
}

#[test]
fn a_client_that_does_not_read_its_invalidations_is_closed() {
    let server = Server::start(Mode::NoVm, "--client-output-buffer-limit 'pubsub 1mb 0 0'");
    let (mut idle, mut writer) = (tracker(&server, "BCAST"), server.client());
    writer.fill(0..1, 3 << 20, 0);
    assert_eq!(idle.receive().to_string(), ">[invalidate [key:0]]");
    idle.check(0..1, 3 << 20, 0);
    let key = "k".repeat(100_000);
    for _ in 0..300 {
        writer.call(&[b"INCR", key.as_bytes()]);
    }
    writer.await_info("client_output_buffer_limit_disconnections", 1);
}
