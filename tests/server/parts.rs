//! Big values, which swap in parts.

use crate::support::{Client, Mode, Reply, Server, encode, eventually, in_both_modes, noise};

const SMALL_PARTS: &str = "--vm-part-size 512";
pub const KEYS: [&str; 6] = ["list", "hash", "set", "zset", "stream", "string"];

fn element(number: u64, size: usize) -> Vec<u8> {
    [format!("{number:06}").as_bytes(), &noise(number, size - 6)].concat()
}

/// Gives `key` elements of the type that its name starts with.
pub fn fill(client: &mut Client, key: &str, count: u64, size: usize) {
    let add = |number: u64| {
        let (key, element) = (key.as_bytes(), &element(number, size)[..]);
        let number = (number + 1).to_string();
        match KEYS.into_iter().find(|kind| key.starts_with(kind.as_bytes())).unwrap() {
            "list" => encode(&[b"RPUSH", key, element]),
            "hash" => encode(&[b"HSET", key, number.as_bytes(), element]),
            "set" => encode(&[b"SADD", key, element]),
            "zset" => encode(&[b"ZADD", key, number.as_bytes(), element]),
            "stream" => encode(&[b"XADD", key, number.as_bytes(), b"job", element]),
            _ => encode(&[b"APPEND", key, element]),
        }
    };
    client
        .pipeline(0..count, add, |_, reply| assert!(!matches!(reply, Reply::Error(_)), "{reply}"));
}

/// A value of each type, of 2,000 elements that are numbers from `000000`.
fn fill_all(client: &mut Client) {
    KEYS.into_iter().for_each(|key| fill(client, key, 2000, 6));
    assert_eq!(client.stat("vm_stats_objects_in_parts"), 6);
}

/// Runs a command with every part swapped, and counts the parts that it reads.
fn reads_of(client: &mut Client, line: &str) -> u64 {
    client.swap_all_out();
    let before = client.stat("vm_stats_swappin_count");
    let reply = client.run(line);
    assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
    client.stat("vm_stats_swappin_count") - before
}

#[test]
fn a_command_reads_only_the_parts_that_it_needs() {
    let by_reads = [
        "LLEN list; HLEN hash; SCARD set; ZCARD zset; XLEN stream; STRLEN string; EXPIRE hash 999; \
         RENAME set moved; RENAME moved set; COPY zset copy; DEL copy; DEBUG OBJECT list",
        "LINDEX list 900; LSET list 900 x;  RPUSH list x; HGET hash 900; HSET hash 900 x; \
         SISMEMBER set 000900; SADD set x; SPOP set; ZSCORE zset 000900; GETBIT string 9000; \
         SETBIT string 9000 1; APPEND string x; XRANGE stream 900 + COUNT 1; XADD stream * a b",
        "ZRANK zset 000900; ZREM zset 000901; ZADD zset 5.5 x; ZPOPMIN zset; ZCOUNT zset 200 1500; \
         LTRIM list 100 -100; XTRIM stream MAXLEN 1500",
        "ZINCRBY zset 700 000800",
    ];
    in_both_modes(SMALL_PARTS, |server| {
        let client = &mut server.client();
        fill_all(client);
        let blocking_before = client.stat("vm_stats_blocking_swapins");
        for (most, lines) in (0..).zip(by_reads) {
            for line in lines.split("; ") {
                let reads = reads_of(client, line);
                assert!(reads <= most, "{line} read {reads} parts");
            }
        }
        assert_eq!(reads_of(client, "HGET hash 5"), 1);
        assert_eq!(reads_of(client, "LPOP list"), 8, "a pop reads ahead");
        if client.run("CONFIG GET vm-max-threads").items()[1].text() != "0" {
            assert_eq!(client.stat("vm_stats_blocking_swapins"), blocking_before);
        }
    });
}

#[test]
fn a_write_that_changes_nothing_writes_nothing() {
    in_both_modes(SMALL_PARTS, |server| {
        let client = &mut server.client();
        fill_all(client);
        client.swap_all_out();
        // A write that DEBUG SWAPOUT has overtaken still counts when its worker is done.
        for queue in ["newjobs", "processing", "processed"] {
            client.await_info(&format!("vm_stats_io_{queue}_len"), 0);
        }
        let written = client.stat("vm_stats_written_bytes");
        client.script(
            "SADD set 000007 => :0
             SREM set absent => :0
             HDEL hash absent => :0
             HSETNX hash 7 x => :0
             ZADD zset 8 000007 => :0
             ZREM zset absent => :0
             LREM list 0 absent => :0
             LTRIM list 0 -1 => +OK
             XDEL stream 99999 => :0",
        );
        client.swap_all_out();
        assert_eq!(client.stat("vm_stats_written_bytes"), written);
    });
}

#[test]
fn scattered_changes_to_a_big_value_share_their_writes_and_are_saved() {
    let (directives, fields) = ("--vm-max-memory 5mb --vm-compression none", 30_000);
    let counter = |step: u64| format!("count{}", step * 7919 % 3000);
    for mode in [Mode::Threaded, Mode::Blocking] {
        let mut server = Server::start(mode, directives);
        let client = &mut server.client();
        let pairs = (0..fields).flat_map(|it| [element(it, 8), element(it, 500)]);
        let words: Vec<_> = [b"HSET".to_vec(), b"hash".to_vec()].into_iter().chain(pairs).collect();
        client.call(&Vec::from_iter(words.iter().map(Vec::as_slice)));
        client.swap_above(5 << 20);
        let written = client.stat("vm_stats_written_bytes");
        let increment = |step| encode(&[&b"HINCRBY"[..], b"hash", counter(step).as_bytes(), b"1"]);
        client.pipeline(0..15_000, increment, |step, it| {
            assert_eq!(it.integer() as u64, step / 3000 + 1)
        });
        let per_change = (client.stat("vm_stats_written_bytes") - written) / 15_000;
        // Without patches, most changes write a part of over 7 kB.
        assert!(per_change < 4500, "{per_change} bytes written for each change");
        assert!(client.stat("vm_stats_patched_parts") > 0);

        client.expect("SAVE", "+OK");
        let mut client = server.restart(mode, directives).unwrap();
        client.await_info("loading", 0);
        let read = |step| encode(&[b"HGET", b"hash", counter(step).as_bytes()]);
        client.pipeline(0..3000, read, |_, reply| assert_eq!(reply.text(), "5"));
    }
}

#[test]
fn deleting_frees_every_part_once_its_last_copy_has_gone() {
    in_both_modes(SMALL_PARTS, |server| {
        let client = &mut server.client();
        fill_all(client);
        let parts = client.stat("vm_stats_parts");
        client.script("COPY hash copy => :1");
        assert_eq!(client.stat("vm_stats_parts"), parts);
        client.script("HSET copy 7 x => :0 \n HGET hash 7 => 000006 \n HGET copy 7 => x");
        client.script("DEL hash list => :2 \n SET set x => +OK \n HGET copy 8 => 000007");
        client.script("PEXPIRE zset 1 => :1 \n UNLINK copy stream set => :3 \n FLUSHALL => +OK");
        client.await_info("vm_stats_parts", 0);
        client.await_info("vm_stats_used_pages", 0);
    });
}

#[test]
fn a_huge_part_size_keeps_the_bound_on_rss() {
    const LIMIT: usize = 1 << 20;
    let directives = format!("--vm-max-memory {LIMIT} --vm-part-size 1mb --vm-page-size 1024");
    let server = Server::start(Mode::Threaded, &directives);
    let mut client = server.client();
    client.fill(0..64, 1_000_000, 0);
    client.pipeline(0..64, |it| encode(&["RPUSH", "ids", &it.to_string()]), |_, _| ());
    let values = client.run("SORT ids GET key:*");
    assert!(values.items()[63] == Reply::Bulk(noise(63, 1_000_000)));
    server.assert_kept_within(LIMIT);
}

#[test]
fn a_damaged_part_fails_only_what_needs_it_and_changes_nothing() {
    in_both_modes("--vm-part-size 512 --vm-compression none", |server| {
        let client = &mut server.client();
        fill(client, "list", 2000, 6);
        client.script("LSET list 1000 landmark => +OK \n LLEN list => :2000");
        server.damage_swapped("landmark");

        for line in [
            "LINDEX list 1000",
            "LRANGE list 0 -1",
            "LREM list 0 000003",
            "RPOP list 1500",
            "DUMP list",
            "SORT list ALPHA STORE list",
        ] {
            assert!(client.run(line).to_string().starts_with("-IOERR"), "{line}");
        }
        assert!(client.run("SAVE").to_string().starts_with('-'));
        assert!(server.log().contains("Cannot save \"list\""));
        client.script(
            "LLEN list => :2000
             LINDEX list 3 => 000003
             RPOP list => 001999
             LTRIM list 0 500 => +OK
             SAVE => +OK",
        );
    });
}

#[test]
fn a_long_reply_is_of_one_instant_and_holds_up_no_writer() {
    in_both_modes("", |server| {
        let (mut reader, mut writer) = (server.client(), server.client());
        fill(&mut writer, "list", 1500, 10_000);
        reader.send("LRANGE list 0 -1");
        reader.send("LLEN list");
        eventually("LRANGE", || writer.run("INFO commandstats").text().contains("cmdstat_lrange"));
        writer.expect("LSET list -1 changed", "+OK");
        writer.expect("DEL list", ":1");
        let reply = reader.receive();
        assert!(
            reply.items().iter().cloned().eq((0..1500).map(|it| Reply::Bulk(element(it, 10_000))))
        );
        assert_eq!(reader.receive().integer(), 0, "LLEN ran before the reply had been sent");
        writer.await_info("vm_stats_parts", 0);
    });
}

#[test]
fn debug_and_memory_usage_count_the_parts() {
    let server = Server::start(Mode::Threaded, "--vm-part-size 512 --vm-max-memory 1gb");
    let client = &mut server.client();
    fill(client, "hash", 2000, 100);
    let parts = client.stat("vm_stats_parts");
    let describes = |client: &mut Client, swapped| {
        client
            .run("DEBUG OBJECT hash")
            .text()
            .contains(&format!("parts:{parts} swapped_parts:{swapped} "))
    };
    assert!(describes(client, 0) && client.run("MEMORY USAGE hash").integer() > 200_000);
    client.expect("DEBUG SWAPOUT hash", "+OK");
    assert!(describes(client, parts) && client.run("MEMORY USAGE hash").integer() > 200_000);
    assert_eq!(client.stat("vm_stats_swapped_objects"), parts);
    client.expect("DEBUG SWAPIN hash", "+OK");
    assert!(describes(client, 0));
}

/// Debug builds have more code than the slack allows for, so this counts from the start.
fn assert_bounded(server: &Server, at_start: u64, what: &str) {
    let growth = server.peak_resident_bytes().saturating_sub(at_start);
    assert!(growth < 40 << 20, "RSS has grown by {} MB by {what}", growth >> 20);
}

#[test]
fn whole_value_commands_saves_and_restarts_keep_to_the_bound() {
    let directives =
        "--vm-max-memory 4mb --vm-page-size 256 --vm-compression none --rdbcompression no";
    let cases = [
        (Mode::Threaded, "list", "LRANGE list 0 -1; COPY list copy; DUMP list; LREM list 0 x"),
        (Mode::Blocking, "hash", "HGETALL hash; DUMP hash"),
        (
            Mode::Threaded,
            "set",
            "SUNIONSTORE copy set absent; SMEMBERS copy; SORT set ALPHA LIMIT 0 1",
        ),
        (Mode::Blocking, "zset", "ZUNIONSTORE copy 2 zset zset; ZRANGE copy 0 -1"),
        (Mode::Threaded, "stream", "XRANGE stream - +"),
        (Mode::Blocking, "string", "GET string; BITOP NOT copy string; BITCOUNT copy"),
    ];
    for (mode, key, lines) in cases {
        let mut server = Server::start(mode, directives);
        let (mut client, at_start) = (server.client(), server.peak_resident_bytes());
        fill(&mut client, key, 12_000, 4000);
        for line in lines.split("; ").chain(["SAVE"]) {
            assert!(!matches!(client.run(line), Reply::Error(_)), "{line}");
            assert_bounded(&server, at_start, line);
        }
        let read_all = lines.split("; ").find(|line| !line.contains("STORE")).unwrap();
        let before = client.run(read_all);
        let mut client = server.restart(mode, directives).unwrap();
        client.await_info("loading", 0);
        let mut replies = [before, client.run(read_all)].map(|reply| match reply {
            Reply::Many(_, items) => items,
            other => vec![other],
        });
        // Each process has its own order of hashes.
        if key == "hash" || key == "set" {
            replies.iter_mut().for_each(|items| {
                items.sort_by_cached_key(|item| match item {
                    Reply::Bulk(bytes) => bytes.clone(),
                    _ => unreachable!(),
                })
            });
        }
        assert!(replies[0] == replies[1], "{key} differs after the restart");
        assert_bounded(&server, at_start, &format!("loading the {key}"));
    }
}

#[test]
fn a_list_that_outgrows_maxmemory_is_written_once() {
    in_both_modes("--vm-max-memory 4mb --maxmemory 12mb --vm-compression none", |server| {
        let client = &mut server.client();
        fill(client, "list", 30_000, 1000);
        assert!(client.stat("vm_stats_written_bytes") < 33_000_000);
    });
}
