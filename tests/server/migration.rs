//! MIGRATE, to a second server and to one that fails part of the way through.

use std::io::{BufReader, Write};
use std::net::TcpListener;

use crate::support::{Mode, Reply, Server, in_both_modes};

const REFUSED: &str = "-ERR Target instance replied with error:";

#[test]
fn keys_move_with_their_expiry_unless_the_target_refuses_them() {
    in_both_modes("", |server| {
        let target = Server::start(Mode::NoVm, "");
        let (mut client, migrate) = (server.client(), format!("MIGRATE 127.0.0.1 {}", target.port));
        client.script(&format!(
            "SET a one EX 100000 => +OK
             RPUSH b x y => :2
             SADD c z => :1
             {migrate} missing 0 20000 => +NOKEY
             {migrate} a 0 20000 KEYS b => -ERR When using MIGRATE KEYS option, the key argument must be set to the empty string
             {migrate} a 0 20000 AUTH2 name => -ERR syntax error
             {migrate} a 0 soon => -ERR value is not an integer or out of range
             {migrate} a 99 20000 => {REFUSED} ERR DB index is out of range
             {migrate} b 0 20000 COPY => +OK
             RPUSH b w => :3
             {migrate} '' 0 20000 KEYS a b missing c => {REFUSED} BUSYKEY Target key name already exists.
             KEYS * => [b]
             {migrate} b 0 20000 REPLACE => +OK
             DBSIZE => :0
             COMMAND GETKEYS {migrate} '' 0 0 AUTH KEYS KEYS a b => [a b]"
        ));
        let mut target = target.client();
        target.script("GET a => one\nLRANGE b 0 -1 => [x y w]\nSMEMBERS c => [z]\nTTL b => :-1");
        assert!((1..=100_000).contains(&target.run("TTL a").integer()));
    });
}

#[test]
fn many_keys_go_in_several_batches() {
    let [source, target] = [Mode::Threaded, Mode::NoVm].map(|mode| Server::start(mode, ""));
    let mut client = source.client();
    client.fill(0..100, 5000, 0);
    client.swap_all_out();
    let keys: String = (0..100).map(|key| format!(" key:{key}")).collect();
    client.expect(&format!("MIGRATE 127.0.0.1 {} '' 0 20000 KEYS{keys}", target.port), "+OK");
    assert_eq!(client.stat("vm_stats_blocking_swapins"), 0);
    client.expect("DBSIZE", ":0");
    target.client().check(0..100, 5000, 0);
}

#[test]
fn passwords_reach_the_target_but_not_the_slow_log() {
    let source = Server::start(Mode::NoVm, "--slowlog-log-slower-than 0");
    let target = Server::start(Mode::NoVm, "--requirepass secret");
    let (mut client, migrate) = (source.client(), format!("MIGRATE 127.0.0.1 {}", target.port));
    client.script(&format!(
        "MSET a 1 b 2 => +OK
         {migrate} a 0 20000 => {REFUSED} NOAUTH Authentication required.
         {migrate} a 0 20000 AUTH wrong => {REFUSED} WRONGPASS invalid username-password pair or user is disabled.
         {migrate} a 0 20000 AUTH secret => +OK
         {migrate} b 0 20000 AUTH2 default secret => +OK"
    ));
    let log = client.run("SLOWLOG GET -1").to_string();
    assert!(log.contains("AUTH2 (redacted) (redacted)") && !log.contains("secret"), "{log}");
    target.client().script("AUTH secret => +OK\nMGET a b => [1 2]");
}

#[test]
fn only_acknowledged_keys_are_deleted_here_and_in_the_log() {
    let mut server = Server::start(Mode::Blocking, "--appendonly yes --appendfsync always");
    let target = TcpListener::bind("127.0.0.1:0").unwrap();
    let migrate = format!("MIGRATE 127.0.0.1 {}", target.local_addr().unwrap().port());
    let (mut client, failure) =
        (server.client(), "-IOERR error or timeout reading to target instance");
    // What follows the acknowledgement of the first key, before the target hangs up.
    for rest in ["", "+O", "HTTP/1.1 400\r\n+OK\r\n"] {
        client.expect("MSET a 1 b 2 c 3", "+OK");
        client.send(&format!("{migrate} '' 0 20000 KEYS a b c"));
        let mut link = BufReader::new(target.accept().unwrap().0);
        for (commands, answer) in [(1, ""), (3, rest)] {
            (0..commands).for_each(|_| drop(Reply::read(&mut link).unwrap()));
            link.get_mut().write_all(format!("+OK\r\n{answer}").as_bytes()).unwrap();
        }
        drop(link);
        assert_eq!(client.receive().to_string(), failure);
        client.expect("MGET a b c", "[nil 2 3]");
    }
    // The connection is made, but nobody answers.
    client.expect(&format!("{migrate} b 0 50"), failure);
    client.expect(
        "MIGRATE 127.0.0.1 no-port b 0 50",
        "-IOERR error or timeout connecting to the client",
    );

    server.try_start("--appendonly yes --save ''").unwrap();
    server.client().await_info("loading", 0);
    server.client().expect("MGET a b c", "[nil 2 3]");
}
