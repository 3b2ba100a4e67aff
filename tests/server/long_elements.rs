//! Elements of over 64 kB, which are kept as strings in parts.
//!
//! In these scripts `~a` stands for a long element that ends in `a`, and `^a` for a shorter one that
//! begins as the long ones do. So only their ends tell any of them apart.

use std::collections::BTreeSet;
use std::path::PathBuf;

use rustix::process::Signal;

use crate::checkpoints::{ON, checkpoint, stop};
use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};
use crate::swap_tool::report;

const PADDING: [(u8, usize); 2] = [(b'~', 140_000), (b'^', 5000)];

fn lengthen(word: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for byte in word.bytes() {
        match PADDING.iter().find(|(sign, _)| *sign == byte) {
            Some(&(_, length)) => bytes.resize(bytes.len() + length, b'.'),
            None => bytes.push(byte),
        }
    }
    bytes
}

fn shorten(reply: Reply) -> Reply {
    match reply {
        Reply::Bulk(bytes) => {
            let padding =
                PADDING.iter().find(|(_, length)| bytes.starts_with(&vec![b'.'; *length]));
            let short = padding.map(|&(sign, length)| [&[sign], &bytes[length..]].concat());
            Reply::Bulk(short.unwrap_or(bytes))
        }
        Reply::Many(kind, items) => Reply::Many(kind, items.into_iter().map(shorten).collect()),
        other => other,
    }
}

fn run(client: &mut Client, line: &str) -> String {
    let words: Vec<_> = line.split_whitespace().map(lengthen).collect();
    shorten(client.call(&Vec::from_iter(words.iter().map(Vec::as_slice)))).to_string()
}

#[track_caller]
fn script(client: &mut Client, script: &str) {
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (command, expected) = line.split_once(" =>").unwrap();
        let reply = run(client, command);
        assert!(reply == expected.trim(), "{command} gave {reply:.300}");
    }
}

const WRITES: &str = "
    RPUSH list first ~a ^b ~a last => :5
    HSET hash ~name ~value short ~b ~c 1 => :3
    HPEXPIREAT hash 9999999999999 FIELDS 1 ~c => [:1]
    SADD set ~a ~b ^a 7 => :4
    ZADD zset 1 ~c 1 ~a 1 ^b 1 ~b 0 ~z 2 short => :6
    XADD stream 1-1 short 1 => 1-1
    XADD stream 2-1 ~name ~value count 12 => 2-1
    XADD stream 3-1 short 3 => 3-1";

const READS: &str = "
    LRANGE list 0 -1 => [first ~a ^b ~a last]
    LPOS list ~a RANK -1 => :3
    HMGET hash ~name short ~c ~d => [~value ~b 1 nil]
    HPEXPIRETIME hash FIELDS 2 ~c ~name => [:9999999999999 :-1]
    SMISMEMBER set ~a ~c ^a 7 => [:1 :0 :1 :1]
    SORT_RO set ALPHA => [~a ~b ^a 7]
    ZRANGE zset 0 -1 => [~z ~a ~b ~c ^b short]
    ZRANK zset ~b => :2
    XRANGE stream - + => [[1-1 [short 1]] [2-1 [~name ~value count 12]] [3-1 [short 3]]]";

#[test]
fn their_whole_length_counts_towards_the_limit_on_repeated_picks() {
    in_both_modes("", |server| {
        script(
            &mut server.client(),
            "SADD set ~a => :1
            HSET hash name ~a => :1
            SRANDMEMBER set -500 => -ERR value is out of range, the reply would exceed 64 MB
            HRANDFIELD hash -500 WITHVALUES => -ERR value is out of range, the reply would exceed 64 MB
            HRANDFIELD hash -2 WITHVALUES => [name ~a name ~a]",
        );
        let names = run(&mut server.client(), "HRANDFIELD hash -500");
        assert_eq!(names.matches("name").count(), 500);
    });
}

#[test]
fn every_kind_of_command_takes_and_gives_them() {
    in_both_modes("--appendonly yes", |server| {
        let client = &mut server.client();
        script(client, WRITES);
        script(client, READS);
        script(
            client,
            "LINDEX list 1 => ~a
            LINSERT list BEFORE ~a ~b => :6
            LSET list 0 ~c => +OK
            LREM list -1 ~a => :1
            LMOVE list list LEFT RIGHT => ~c
            LMOVE list other LEFT LEFT => ~b
            LPOP list => ~a
            RPOP list 2 => [~c last]
            LMOVE other other LEFT RIGHT => ~b
            SORT other BY nosort GET # GET missing:* => [~b nil]
            HSTRLEN hash ~name => :140005
            HINCRBY hash ~c 2 => :3
            HSETNX hash ~c ~d => :0
            HSCAN hash 0 MATCH .*name COUNT 10 => [0 [~name ~value]]
            HGETDEL hash FIELDS 1 short => [~b]
            HDEL hash ~name ~other => :1
            HGETALL hash => [~c 3]
            SADD two ~b ~c => :2
            SINTER set two => [~b]
            SDIFFSTORE one two set => :1
            SUNIONSTORE all set two => :5
            SMOVE set one ~a => :1
            SREM one ~c => :1
            SRANDMEMBER one -2 => [~a ~a]
            SPOP one => ~a
            ZRANGEBYLEX zset [~ (~c LIMIT 9 1 => []
            ZINCRBY zset 1 ~z => 1
            ZUNION 2 zset two AGGREGATE MAX => [~a ~b ~c ~z ^b short]
            ZREM zset short => :1
            ZRANGEBYLEX zset (~a [~d => [~b ~c]
            BZPOPMIN zset 0 => [zset ~a 1]
            ZPOPMAX zset 2 => [^b 1 ~z 1]
            ZSCAN zset 0 MATCH *c => [0 [~c 1]]
            GEOADD places 13 38 ~a => :1
            GEOSEARCH places FROMMEMBER ~a BYRADIUS 1 km => [~a]
            MSET text:1 ~b text:2 ~a ~a 5 => +OK
            RPUSH ids 1 2 => :2
            SORT ids BY text:* ALPHA GET text:* => [~a ~b]
            SORT places BY nosort GET * => [5]
            XGROUP CREATE stream group 1-1 => +OK
            XREADGROUP GROUP group one COUNT 1 STREAMS stream > => [[stream [[2-1 [~name ~value count 12]]]]]
            XCLAIM stream group two 0 2-1 => [[2-1 [~name ~value count 12]]]
            EVAL return#redis.call('lindex','other',0) 0 => :140001
            MULTI => +OK
            LINDEX other 0 => +QUEUED
            GET text:2 => +QUEUED
            HKEYS hash => +QUEUED
            EXEC => [~b ~a [~c]]
            SADD many 1 2 => :2
            SUNIONSTORE many many two => :4
            HPEXPIRE hash 1 FIELDS 1 ~c => [:1]",
        );
        // What SPOP and expiry remove goes to the AOF in full.
        client.run("SPOP many 3");
        let left = run(client, "SMEMBERS many");
        eventually("expiry", || client.run("EXISTS hash").integer() == 0);
        let client = &mut server.restart(Mode::Threaded, "--appendonly yes").unwrap();
        script(client, &format!("SMEMBERS many => {left} \n EXISTS one => :0"));

        client.run("FLUSHALL");
        client.await_info("vm_stats_parts", 0);
        client.await_info("vm_stats_used_pages", 0);
    });
}

#[test]
fn members_that_differ_only_at_their_ends_keep_their_order() {
    let server = Server::start(Mode::Threaded, "--vm-max-memory 1gb");
    let (client, random) = (&mut server.client(), &mut fastrand::Rng::with_seed(1));
    let mut model = BTreeSet::<(u8, Vec<u8>, String)>::new();
    for _ in 0..250 {
        let member = format!("{}{}", random.choice(["~", "^", "^", "."]).unwrap(), random.u8(..12));
        model.retain(|(_, _, other)| *other != member);
        if random.u8(..4) == 0 {
            run(client, &format!("ZREM zset {member}"));
            continue;
        }
        let row = (random.u8(..2), lengthen(&member), member.clone());
        run(client, &format!("ZADD zset {} {member}", row.0));
        script(client, &format!("ZRANK zset {member} => :{}", model.range(..&row).count()));
        model.insert(row);
    }
    let all = Vec::from_iter(model.iter().map(|(_, _, member)| &member[..])).join(" ");
    script(client, &format!("ZRANGE zset 0 -1 => [{all}]"));
}

#[test]
fn they_survive_copies_restarts_and_replication() {
    in_both_modes(ON, |server| {
        let client = &mut server.client();
        script(client, WRITES);
        for key in ["list", "hash", "set", "zset", "stream"] {
            client.script(&format!("COPY {key} {key} DB 1 => :1"));
            let Reply::Bulk(payload) = client.run(&format!("DUMP {key}")) else {
                panic!("no dump")
            };
            let reply = client.call(&[b"RESTORE", key.as_bytes(), b"0", &payload, b"REPLACE"]);
            assert_eq!(reply.to_string(), "+OK");
        }
        script(client, READS);
        client.script("FLUSHDB => +OK \n SWAPDB 0 1 => +OK");
        script(client, READS);

        let replica =
            Server::start(Mode::Threaded, &format!("--replicaof 127.0.0.1 {}", server.port));
        replica.client().await_info("master_link_status", "up");
        script(&mut replica.client(), READS);

        checkpoint(client);
        stop(server);
        report(server, "verify pagedis.swap", 0);
        assert!(
            report(server, "get pagedis.swap list", 0).to_string().contains(&".".repeat(140_000))
        );
        let client = &mut server.restart(Mode::Threaded, ON).unwrap();
        script(client, READS);

        client.expect("SAVE", "+OK");
        let mut other = Server::unstarted();
        std::fs::copy(server.path("dump.rdb"), other.path("dump.rdb")).unwrap();
        script(&mut other.restart(Mode::Blocking, "").unwrap(), READS);

        client.expect("DEL list hash set zset stream", ":5");
        client.await_info("vm_stats_parts", 0);
    });
}

#[test]
#[ignore = "needs PAGEDIS_PEER"]
fn redis_and_pagedis_restore_each_others_dumps_of_them() {
    const DEBUG: &str = "--enable-debug-command yes";
    let peer = PathBuf::from(std::env::var_os("PAGEDIS_PEER").unwrap());
    let without_expiry = |script: &str| {
        Vec::from_iter(script.lines().filter(|it| !it.contains("HPEXPIRE"))).join("\n")
    };
    let (ours, theirs) = (Server::start(Mode::Threaded, DEBUG), Server::start_other(&peer, DEBUG));
    let (mut from, mut to) = (theirs.client(), ours.client());
    // Its nodes then hold long elements beside short ones.
    from.expect("CONFIG SET stream-node-max-bytes 0", "+OK");
    script(&mut from, &without_expiry(WRITES));
    for _ in 0..2 {
        for key in ["list", "hash", "set", "zset", "stream"] {
            let Reply::Bulk(payload) = from.run(&format!("DUMP {key}")) else { panic!("no dump") };
            let reply = to.call(&[b"RESTORE", key.as_bytes(), b"0", &payload, b"REPLACE"]);
            assert_eq!(reply.to_string(), "+OK");
        }
        script(&mut to, &without_expiry(READS));
        assert_eq!(to.run("DEBUG DIGEST"), from.run("DEBUG DIGEST"));
        std::mem::swap(&mut from, &mut to);
    }
}

#[test]
fn a_damaged_one_fails_what_needs_it_until_it_is_written_again() {
    in_both_modes("--vm-compression none", |server| {
        let client = &mut server.client();
        script(
            client,
            "RPUSH list short ~landmark => :2
            SADD set ~landmark => :1
            ZADD zset 1 ~landmark => :1
            HSET hash field ~landmark => :1",
        );
        client.swap_all_out();
        server.damage_swapped("landmark");
        for line in [
            "LINDEX list 1",
            "LRANGE list 0 -1",
            "RPOP list",
            "RPOP list 2",
            "LMOVE list other RIGHT LEFT",
            "SPOP set",
            "SPOP set 1",
            "ZPOPMIN zset",
            "HGETDEL hash FIELDS 1 field",
            "DUMP hash",
        ] {
            assert!(run(client, line).starts_with("-IOERR"), "{line}");
        }
        script(
            client,
            "LINDEX list 0 => short
            EXISTS set zset hash other => :3
            HSET hash field ~landmark => :0
            LRANGE list 0 -1 => [short ~landmark]",
        );
    });
}

/// `PAGEDIS_FULL_SIZE=1` tries up to 100 MB, which wants a release build.
#[test]
fn rss_keeps_its_bound_with_elements_of_any_size() {
    const MB: usize = 1 << 20;
    let is_full = std::env::var_os("PAGEDIS_FULL_SIZE").is_some();
    let sizes: &[usize] =
        if is_full { &[MB, 5 * MB, 20 * MB, 47 * MB, 100 * MB] } else { &[12 * MB] };
    for &size in sizes {
        let limit = if size <= 20 * MB { 8 * MB } else { 32 * MB };
        let directives = format!("--vm-max-memory {limit} --vm-page-size 1024 --vm-pages 4000000");
        let elements = Vec::from_iter((0..5).map(|seed| noise(seed, size)));
        let cases: [(&[&[u8]], _); _] = [
            (&[b"RPUSH", b"list", b"short", &elements[0]], "LINDEX list 1"),
            (&[b"HSET", b"hash", b"field", &elements[1]], "HGETALL hash"),
            (&[b"SADD", b"set", &elements[2]], "SUNION set none"),
            (&[b"ZADD", b"zset", b"1", &elements[3]], "ZRANGE zset 0 -1"),
            (&[b"XADD", b"stream", b"1-1", b"field", &elements[4]], "XRANGE stream - +"),
        ];
        let read_all_at_once = |server: &Server| {
            std::thread::scope(|scope| {
                for ((_, read), element) in cases.iter().zip(&elements) {
                    let mut client = server.client();
                    scope.spawn(move || {
                        assert!(last_string(client.run(read)) == *element, "{read}")
                    });
                }
            });
        };
        let mut server = Server::start(Mode::Threaded, &format!("{directives} --appendonly yes"));
        let mut client = server.client();
        client.run("RPUSH list first");
        for (write, _) in cases {
            assert!(!matches!(client.call(write), Reply::Error(_)));
        }
        client.run("LPOP list");
        read_all_at_once(&server);
        client.expect("SAVE", "+OK");
        assert!(last_string(client.run("SPOP set")) == elements[2]);
        let allowance = if size > pagedis::config::RESIDENT_SLACK_BYTES { size } else { 0 };
        server.assert_kept_within(limit + allowance);

        server
            .restart(Mode::Threaded, &format!("{directives} --appendonly yes"))
            .unwrap()
            .expect("DBSIZE", ":4");
        server.assert_kept_within(limit + allowance);
        server.kill();
        std::fs::remove_dir_all(server.path("appendonlydir")).unwrap();
        server.restart(Mode::Blocking, &directives).unwrap();
        read_all_at_once(&server);
        server.assert_kept_within(limit);
    }
}

#[test]
fn rss_keeps_its_bound_when_one_command_names_many_big_parts() {
    const LIMIT: usize = 16 << 20;
    let directives = format!("--vm-max-memory {LIMIT} --vm-page-size 1024 --vm-part-size 256kb");
    let server = Server::start(Mode::Threaded, &directives);
    let mut client = server.client();
    let names = Vec::from_iter((0..1200).map(|number| number.to_string()));
    let set =
        |it| encode(&[b"HSET", &b"hash"[..], names[it as usize].as_bytes(), &noise(it, 60_000)]);
    client.pipeline(0..1200, set, |_, reply| assert_eq!(reply.integer(), 1));
    let fields = names[..256].join(" ");
    assert_eq!(
        client.run(&format!("HMGET hash {fields}")).items()[255],
        Reply::Bulk(noise(255, 60_000))
    );
    assert_eq!(client.run("HRANDFIELD hash -256").items().len(), 256);
    client.expect(&format!("HDEL hash {fields}"), ":256");
    server.assert_kept_within(LIMIT);
}

/// Each reader first waits for a small part, which only then leads it to a long element.
#[test]
fn rss_keeps_its_bound_when_a_crowd_reads_them() {
    const LIMIT: usize = 8 << 20;
    const SIZE: usize = 600_000;
    let server =
        Server::start(Mode::Threaded, &format!("--vm-max-memory {LIMIT} --vm-page-size 1024"));
    let mut clients = Vec::from_iter((0..150).map(|number| (number, server.client())));
    for (number, client) in &mut clients {
        client.call(&[b"RPUSH", number.to_string().as_bytes(), &noise(*number, SIZE)]);
    }
    server.client().swap_all_out();
    rustix::process::kill_process(server.pid(), Signal::STOP).unwrap();
    for (number, client) in &mut clients {
        client.send(&format!("LPOP {number}"));
    }
    rustix::process::kill_process(server.pid(), Signal::CONT).unwrap();
    for (number, client) in &mut clients {
        assert!(client.receive() == Reply::Bulk(noise(*number, SIZE)));
    }
    server.assert_kept_within(LIMIT);
}

fn last_string(reply: Reply) -> Vec<u8> {
    match reply {
        Reply::Bulk(bytes) => bytes,
        Reply::Many(_, mut items) => last_string(items.pop().unwrap()),
        other => panic!("not a string: {other}"),
    }
}
