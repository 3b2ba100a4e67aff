//! Streams and consumer groups.

use std::fs;
use std::path::Path;

use crate::blocking::blocked_in;
use crate::support::{Client, Mode, Reply, Server, in_both_modes};

#[test]
fn entries_are_added_ranged_and_removed() {
    in_both_modes("--stream-node-max-entries 2", |server| {
        server.client().script(
            "XADD s NOMKSTREAM * a 1 => nil
             XADD s 0-0 a 1 => -ERR The ID specified in XADD must be greater than 0-0
             EXISTS s => :0
             XADD s 0-* a 1 => 0-1
             XADD s 5-5 a -2 => 5-5
             XADD s 5-* b 007 b '' => 5-6
             XADD s 5 a 1 => -ERR The ID specified in XADD is equal or smaller than the target stream top item
             XADD s 6 a x => 6-0
             XRANGE s (0-1 5 => [[5-5 [a -2]] [5-6 [b 007 b ]]]
             XREVRANGE s + - COUNT 1 => [[6-0 [a x]]]
             XDEL s 5-5 junk => -ERR Invalid stream ID specified as stream command argument
             XTRIM s MAXLEN ~ 3 => :0
             XTRIM s MAXLEN ~ 0 LIMIT 3 => :2
             XDEL s 5-5 6 6 => :1
             XTRIM s MINID 9 => :1
             TYPE s => +stream
             XSETID s 5-9 => -ERR The ID specified in XSETID is smaller than current max_deleted_entry_id
             XSETID s 18446744073709551615-18446744073709551615 => +OK
             XADD s * a 1 => -ERR The stream has exhausted the last possible ID, unable to add more items",
        );
    });
}

#[test]
fn a_group_tracks_what_each_consumer_owes() {
    in_both_modes("", |server| {
        server.client().script(
            "XGROUP CREATE s streams $ MKSTREAM => +OK
             XADD s 1 n 1 => 1-0
             XADD s 2 n 2 => 2-0
             XADD s 3 n 3 => 3-0
             COMMAND GETKEYS XREADGROUP GROUP streams streams STREAMS s t > > => [s t]
             XREADGROUP GROUP streams ann COUNT 2 STREAMS s > => [[s [[1-0 [n 1]] [2-0 [n 2]]]]]
             XINFO GROUPS s => [[name streams consumers :1 pending :2 last-delivered-id 2-0 entries-read :2 lag :1]]
             XDEL s 1 => :1
             XREADGROUP GROUP streams ann STREAMS s 0 => [[s [[1-0 nil[]] [2-0 [n 2]]]]]
             XCLAIM s streams bob 3600000 2 => []
             XAUTOCLAIM s streams bob 0 - JUSTID => [0-0 [2-0] [1-0]]
             XCLAIM s streams ann 0 3 FORCE => [[3-0 [n 3]]]
             XPENDING s streams => [:2 2-0 3-0 [[ann 1] [bob 1]]]
             XACK s streams 2 2 => :1
             XGROUP DELCONSUMER s streams ann => :1
             XPENDING s streams => [:0 nil nil nil[]]
             XADD s MAXLEN 1 4 n 4 => 4-0
             XINFO GROUPS s => [[name streams consumers :1 pending :0 last-delivered-id 2-0 entries-read :2 lag :1]]",
        );
    });
}

#[test]
fn a_reader_that_is_not_satisfied_holds_up_nobody() {
    in_both_modes("", |server| {
        let mut writer = server.client();
        writer.script("XADD s 1 n 1 => 1-0\n XGROUP CREATE s g $ => +OK");
        let [mut far, mut first, mut second, mut tailing] = [
            "XREAD BLOCK 0 STREAMS s 2",
            "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >",
            "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >",
            "XREAD BLOCK 0 STREAMS other s $ $",
        ]
        .map(|line| blocked_in(server, line));
        for (n, readers) in [(2, [&mut first, &mut tailing]), (3, [&mut far, &mut second])] {
            writer.script(&format!("XADD s {n} n {n} => {n}-0"));
            for reader in readers {
                assert_eq!(reader.receive().to_string(), format!("[[s [[{n}-0 [n {n}]]]]]"));
            }
        }
        writer.run("HELLO 3");
        writer.script("XREAD STREAMS s 2 => %[s [[3-0 [n 3]]]]\n XREAD BLOCK 1 STREAMS s $ => nil");
    });
}

#[test]
fn a_group_reader_fails_when_its_key_or_group_goes() {
    in_both_modes("", |server| {
        let mut other = server.client();
        for (command, error) in [
            ("DEL s", "-NOGROUP"),
            ("XGROUP DESTROY s g", "-NOGROUP"),
            ("PEXPIRE s 1", "-NOGROUP"),
            ("FLUSHALL", "-NOGROUP"),
            ("SWAPDB 0 1", "-NOGROUP"),
            ("SET s text", "-WRONGTYPE"),
        ] {
            other.script("XGROUP CREATE s g $ MKSTREAM => +OK");
            let mut reader = blocked_in(server, "XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
            other.swap_all_out();
            other.run(command);
            assert!(reader.receive().to_string().starts_with(error), "{command}");
        }
    });
}

#[test]
fn changes_are_announced_under_the_names_that_redis_uses() {
    let server = Server::start(Mode::Threaded, "--notify-keyspace-events Kt");
    let (mut listener, mut client) = (server.client(), server.client());
    listener.run("SUBSCRIBE __keyspace@0__:s");
    for (command, events) in [
        ("XADD s MAXLEN 0 1 a 1", "xadd xtrim"),
        ("XGROUP CREATE s g 0", "xgroup-create"),
        ("XADD s MAXLEN 9 2 a 1", "xadd"),
        ("XREADGROUP GROUP g c STREAMS s >", "xgroup-createconsumer"),
        ("XACK s g 2", ""),
        ("XDEL s 2", "xdel"),
        ("XSETID s 9", "xsetid"),
        ("XGROUP SETID s g $", "xgroup-setid"),
        ("XGROUP DELCONSUMER s g c", "xgroup-delconsumer"),
        ("XGROUP DESTROY s g", "xgroup-destroy"),
    ] {
        client.run(command);
        for event in events.split_whitespace() {
            assert_eq!(listener.receive().items()[2].text(), event, "{command}");
        }
    }
}

/// All that XINFO says of a stream but `active-time`, which a save does not keep.
fn saved_state(client: &mut Client, key: &str) -> String {
    let full = client.run(&format!("XINFO STREAM {key} FULL COUNT 0")).to_string();
    let parts = full.split("active-time :");
    parts.map(|part| part.trim_start_matches(|c: char| c == '-' || c.is_ascii_digit())).collect()
}

#[test]
fn real_dumps_load_and_survive_swapping_copying_and_saving() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams");
    for name in ["redis-6.2", "redis-7.2", "redis-8.8", "valkey-9.1"] {
        let mut server = Server::unstarted();
        fs::copy(folder.join(name).with_added_extension("rdb"), server.path("dump.rdb")).unwrap();
        let mut client = server.restart(Mode::Threaded, "").unwrap();
        client.await_info("loading", 0);
        client.script(
            "XLEN empty => :0
             XRANGE jobs - + => [[1-9 [n 1]] [3-0 [n -70000 note x]] [4-0 [n 4]] [5-0 [n five]]]
             XPENDING jobs workers => [:3 1-9 3-0 [[ann 2] [bob 1]]]
             XREADGROUP GROUP workers bob COUNT 1 STREAMS jobs > => [[jobs [[4-0 [n 4]]]]]
             XGROUP CREATECONSUMER jobs workers idler => :1",
        );
        let whole = client.run("XINFO STREAM jobs FULL");
        assert!(whole.to_string().contains("active-time :-1"), "{whole}");
        client.script(&format!("COPY jobs copy => :1\n XINFO STREAM copy FULL => {whole}"));

        let expected = saved_state(&mut client, "jobs");
        let Reply::Bulk(payload) = client.run("DUMP jobs") else { panic!("no payload") };
        client.call(&[b"RESTORE", b"restored", b"0", &payload]);
        client.script("SAVE => +OK");
        let mut client = server.restart(Mode::Blocking, "").unwrap();
        client.await_info("loading", 0);
        for key in ["jobs", "restored"] {
            assert_eq!(saved_state(&mut client, key), expected, "{key} of {name}");
        }
    }
}
