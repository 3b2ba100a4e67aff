//! DEBUG DIGEST and PROTOCOL, and the switch that lets scripts call DEBUG.

use crate::checkpoints::add_big_values;
use crate::support::datasets::{pipeline, random_writes};
use crate::support::{Client, Mode, Server, in_both_modes, noise};

const DEBUG: &str = "--enable-debug-command yes";
const ZEROS: &str = "+0000000000000000000000000000000000000000";

fn digest_of_every_type(client: &mut Client) -> String {
    add_big_values(client);
    let scores = "ZADD scores 1e8 a -3e15 b 12345678 c 0.1 d -inf e 1e300 f 0 g 1.5e-9 h";
    let lines = [scores, "SADD numbers 1 2 3", "SELECT 9", "SET text 12 PX 9000000", "SELECT 0"];
    pipeline(client, &lines.map(String::from));
    client.run("DEBUG DIGEST").to_string()
}

#[test]
fn a_digest_depends_on_the_data_and_not_on_where_it_is() {
    let resident = Server::start(Mode::NoVm, DEBUG);
    resident.client().expect("DEBUG DIGEST", ZEROS);
    let expected = digest_of_every_type(&mut resident.client());
    in_both_modes(&format!("{DEBUG} --vm-part-size 128"), |server| {
        let mut client = server.client();
        digest_of_every_type(&mut client);
        client.swap_all_out();
        client.expect("DEBUG DIGEST", &expected);
        let mut seen = vec![expected.clone()];
        for change in [
            "LMOVE list list LEFT RIGHT",
            "HSET hash field:7 other",
            "HEXPIRE hash 9000 FIELDS 1 field:7",
            "SREM set member:7",
            "PERSIST set",
            "ZINCRBY zset 0.5 member:7",
            "SETBIT string 70000 1",
            "XDEL stream 7-1",
            "RENAME numbers others",
            "MOVE others 1",
        ] {
            client.run(change);
            let digest = client.run("DEBUG DIGEST").to_string();
            assert!(!seen.contains(&digest), "{change}");
            seen.push(digest);
        }
    });
}

#[test]
fn a_digest_leaves_out_what_has_expired_but_debug_object_finds_it() {
    let server = Server::start(Mode::NoVm, DEBUG);
    let mut client = server.client();
    client.script(&format!(
        "DEBUG SET-ACTIVE-EXPIRE 0 => +OK\n SET a 1 PX 1 => +OK\n HSET h f 1 => :1
         HPEXPIRE h 5 FIELDS 1 f => [:1]\n DEBUG SLEEP 0.02 => +OK\n DEBUG DIGEST => {ZEROS}"
    ));
    assert!(client.run("DEBUG OBJECT a").to_string().starts_with("+Value at"));
    client.expect("DEBUG DIGEST-VALUE a h none", &format!("[{ZEROS} {ZEROS} {ZEROS}]"));
}

#[test]
fn a_digest_of_more_than_ram_holds_keeps_to_the_bound() {
    let server = Server::start(Mode::Threaded, &format!("{DEBUG} --vm-max-memory 1mb"));
    let mut client = server.client();
    // The zeros make the values cheap to swap, and take RAM all the same once they are read.
    let element = [noise(1, 100), vec![0; 30_000]].concat();
    for number in 0..1200 {
        client.call(&[b"RPUSH", b"list", &element]);
        client.call(&[b"SET", format!("key:{number}").as_bytes(), &element]);
    }
    assert_eq!(client.run("DEBUG DIGEST").to_string().len(), ZEROS.len());
    server.assert_kept_within(1 << 20);
}

#[test]
#[ignore = "needs PAGEDIS_PEER"]
fn digests_and_protocol_examples_equal_those_of_redis() {
    let program = std::env::var_os("PAGEDIS_PEER").unwrap();
    let servers = [
        Server::start_other(program.as_ref(), DEBUG),
        Server::start(Mode::Threaded, &format!("{DEBUG} --vm-part-size 128")),
    ];
    let [expected, found] = servers.map(|server| {
        let mut client = server.client();
        let mut replies = vec![digest_of_every_type(&mut client)];
        let mut writes = random_writes(&mut fastrand::Rng::with_seed(1), 300);
        writes
            .retain(|line| ["SET", "HSET", "RPUSH", "ZADD"].iter().any(|it| line.starts_with(it)));
        pipeline(&mut client, &writes);
        let mut lines = vec!["DEBUG DIGEST-VALUE scores stream list none".to_owned()];
        lines.push("DEBUG DIGEST".into());
        for kind in "string integer double bignum null array set map attrib push verbatim true no"
            .split(' ')
        {
            lines.push(format!("DEBUG PROTOCOL {kind}"));
        }
        replies.extend(lines.iter().map(|line| client.run(line).to_string()));
        replies
    });
    assert_eq!(found, expected);
}

#[test]
fn scripts_call_debug_only_after_the_switch_and_then_see_every_type() {
    let refusal = "-ERR This Redis command is not allowed from script";
    let call = |client: &mut Client, words: &str, result: &str| {
        let code = format!("redis.setresp(3) local it = redis.call(unpack(ARGV)) return {result}");
        client.run(&format!("EVAL \"{code}\" 0 {words}")).to_string()
    };
    let closed = Server::start(Mode::NoVm, "");
    for line in ["DEBUG SET-DISABLE-DENY-SCRIPTS 1", "DEBUG DIGEST", "DEBUG PROTOCOL null"] {
        assert!(
            closed.client().run(line).to_string().starts_with("-ERR DEBUG command not allowed")
        );
    }
    let server = Server::start(Mode::NoVm, DEBUG);
    let client = &mut server.client();
    assert!(call(client, "DEBUG PROTOCOL true", "it").starts_with(refusal));
    client.expect("DEBUG SET-DISABLE-DENY-SCRIPTS 1", "+OK");
    for (kind, result, expected) in [
        ("attrib", "it", "Some real reply following the attribute"),
        ("bignum", "it.big_number", "1234567999999999999999999999999999999"),
        ("double", "tostring(it.double)", "3.141"),
        ("map", "tostring(it.map[1]) .. tostring(it.map[2])", "truefalse"),
        ("set", "tostring(it.set[2])", "true"),
        ("null", "type(it)", "nil"),
        ("verbatim", "it.verbatim_string.format", "txt"),
    ] {
        assert_eq!(call(client, &format!("DEBUG PROTOCOL {kind}"), result), expected);
    }
    for words in ["DEBUG PANIC", "DEBUG RELOAD", "EVAL return 0", "SAVE", "CONFIG GET dir"] {
        assert!(call(client, words, "it").starts_with(refusal), "{words}");
    }
    client.expect("DEBUG SET-DISABLE-DENY-SCRIPTS 0", "+OK");
    assert!(call(client, "CLIENT LIST", "it").starts_with(refusal));
}
