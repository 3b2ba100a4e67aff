//! What swaps, when, and at what cost in RAM and reads.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Advice, FlockOperation, fadvise, fcntl_lock};

use crate::support::{Mode, Server, encode, eventually, in_both_modes, noise};

#[test]
fn values_go_out_and_come_back_with_every_codec() {
    for codec in ["lz4", "deflate", "none"] {
        in_both_modes(&format!("--vm-compression {codec}"), |server| {
            let mut client = server.client();
            let text = "compress me ".repeat(1000);
            client.expect(&format!("SET text '{text}'"), "+OK");
            client.await_info("vm_stats_swapped_objects", 1);
            assert_eq!(client.stat("vm_stats_used_pages") > 100, codec == "none");
            client.expect("GET text", &text);
            assert_eq!(client.stat("vm_stats_swappin_count"), 1);
        });
    }
}

#[test]
fn nothing_swaps_below_the_limit_and_the_limit_can_be_changed() {
    in_both_modes("--vm-max-memory 64mb", |server| {
        let mut client = server.client();
        client.fill(0..2000, 4000, 0);
        assert_eq!(client.stat("vm_stats_swappout_count"), 0);
        client.expect("CONFIG SET vm-max-memory 4mb", "+OK");
        eventually("memory at the limit", || client.stat("used_memory") <= 4 << 20);
        assert!(client.stat("vm_stats_swapped_objects") >= 900);
        client.check(0..2000, 4000, 0);

        client.expect("CONFIG SET vm-max-memory 64mb", "+OK");
        client.check(0..2000, 4000, 0);
        client.check(0..2000, 4000, 0);
        let swap_ins = client.stat("vm_stats_swappin_count");
        client.check(0..2000, 4000, 0);
        assert_eq!(client.stat("vm_stats_swappin_count"), swap_ins);
    });
}

#[test]
fn commands_that_need_only_the_key_read_nothing() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.script(
            "MSET a 1 b 2 c 3 d 4 => +OK
             TYPE a => +string
             EXISTS a b => :2
             EXPIRE a 1000 => :1
             TTL a => :1000
             PERSIST a => :1
             RENAME a b => +OK
             MOVE b 1 => :1
             SCAN 0 MATCH c TYPE string => [0 [c]]
             SET c 5 => +OK
             SETNX c 6 => :0
             SETEX c 1000 7 => +OK
             LPUSH c x => -WRONGTYPE Operation against a key holding the wrong kind of value
             DEL c => :1
             PEXPIRE d 1 => :1",
        );
        client.await_info("expired_keys", 1);
        assert_eq!(client.stat("vm_stats_swappin_count"), 0);
        client.script("SELECT 1 => +OK \n GET b => 1 \n DEL b => :1");
        client.await_info("vm_stats_used_pages", 0);
        assert_eq!(client.stat("vm_stats_swappin_count"), 1);
    });
}

#[test]
fn pages_come_back_however_keys_go() {
    in_both_modes("", |server| {
        let mut client = server.client();
        for removal in ["FLUSHALL", "FLUSHALL ASYNC", "FLUSHDB"] {
            client.fill(0..5000, 300, 0);
            client.await_info("vm_stats_swapped_objects", 5000);
            client.expect(removal, "+OK");
            client.await_info("vm_stats_used_pages", 0);
            assert_eq!(client.stat("vm_stats_swapped_objects"), 0);
        }
    });
}

#[test]
fn an_unchanged_value_is_not_written_again() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.fill(0..100, 1000, 0);
        client.await_info("vm_stats_swapped_objects", 100);
        let written = client.stat("vm_stats_written_bytes");
        client.check(0..100, 1000, 0);
        client.await_info("vm_stats_swapped_objects", 100);
        assert_eq!(client.stat("vm_stats_written_bytes"), written);
    });
}

#[test]
fn older_values_go_first_and_then_bigger_ones() {
    // With at most one worker, values lie in a new file in the order in which they were chosen.
    for threads in [0, 1] {
        let directives = format!("--vm-max-memory 1gb --vm-max-threads {threads}");
        let server = Server::start(Mode::Threaded, &directives);
        let mut client = server.client();
        client.call(&[b"SET", b"old", &noise(1, 1000)]);
        eventually("a second's age", || client.run("OBJECT IDLETIME old").integer() >= 1);
        let [small, medium, big] = [1000, 8000, 60_000].map(|size| noise(2, size));
        client.send_raw(
            &[
                encode(&[&b"MSET"[..], b"medium", &medium, b"big", &big, b"small", &small]),
                encode(&["CONFIG", "SET", "vm-max-memory", "0"]),
            ]
            .concat(),
        );
        assert_eq!([client.receive().text(), client.receive().text()], ["OK", "OK"]);
        client.await_info("vm_stats_swapped_objects", 4);
        let mut keys = ["small", "medium", "big", "old"];
        keys.sort_by_cached_key(|key| {
            let place = client.run(&format!("DEBUG OBJECT {key}")).text();
            place.split(' ').find_map(|word| word.parse::<u64>().ok()).unwrap()
        });
        assert_eq!(keys, ["old", "big", "medium", "small"]);
    }
}

#[test]
fn a_burst_many_times_the_limit_stays_within_it() {
    const KEYS: u64 = 75_000;
    in_both_modes("--vm-max-memory 16mb --vm-page-size 256", |server| {
        let mut client = server.client();
        // One pipeline: nothing is read until all has been sent.
        let mut pipeline = std::io::BufWriter::new(client.stream());
        for key in 0..KEYS {
            pipeline
                .write_all(&encode(&[b"SET", format!("key:{key}").as_bytes(), &noise(key, 4096)]))
                .unwrap();
        }
        drop(pipeline);
        (0..KEYS).for_each(|_| assert_eq!(client.receive().text(), "OK"));
        client.check(0..KEYS, 4096, 0);
        assert!(
            server.peak_resident_bytes() < 64 << 20,
            "{} MB",
            server.peak_resident_bytes() >> 20
        );
    });
}

#[test]
fn writers_go_on_when_keys_alone_exceed_the_limit() {
    in_both_modes("--vm-max-memory 2mb", |server| {
        let mut client = server.client();
        client.fill(0..60_000, 40, 0);
        client.await_info("vm_state", "keys_exceed_limit");
        client.check(59_000..60_000, 40, 0);
        assert_eq!(server.log().matches("Keys and the page bitmap take").count(), 1);
    });
}

#[test]
fn a_command_gets_all_its_values_even_if_they_exceed_the_limit() {
    in_both_modes("", |server| {
        let mut client = server.client();
        client.fill(0..400, 50_000, 0);
        client.await_info("vm_stats_swapped_objects", 400);
        let keys: Vec<_> = (0..400).map(|key| format!("key:{key}")).collect();
        assert_eq!(client.run(&format!("MGET {}", keys.join(" "))).items().len(), 400);
        assert_eq!(client.stat("vm_stats_swappin_count"), 400);
    });
}

#[test]
fn the_legacy_debug_calls_answer_as_they_did() {
    in_both_modes("--vm-max-memory 1gb", |server| {
        let mut client = server.client();
        client.expect("SET k hello", "+OK");
        assert!(
            client.run("DEBUG OBJECT k").text().contains(" encoding:embstr serializedlength:6 ")
        );
        for (command, reply) in [
            ("DEBUG SWAPOUT k", "+OK"),
            ("DEBUG OBJECT k", "+Value swapped at: page 1 using 1 pages"),
            ("DEBUG SWAPOUT k", "-ERR This key is not in memory"),
            ("DEBUG SWAPOUT missing", "-ERR no such key"),
            ("DEBUG OBJECT missing", "-ERR no such key"),
            ("DEBUG SWAPIN missing", "+OK"),
            ("DEBUG SWAPIN k", "+OK"),
        ] {
            client.expect(command, reply);
        }
        assert!(!client.is_swapped("k"));
        assert!(
            client.run("DEBUG SLEEP 0").to_string().starts_with("-ERR DEBUG command not allowed")
        );
    });
    let server = Server::start(Mode::NoVm, "");
    server.client().expect("DEBUG SWAPOUT k", "-ERR Virtual Memory is disabled");
    assert_eq!(server.client().info("vm_enabled"), "0");
}

#[test]
fn values_come_back_from_the_disk_itself_while_their_neighbours_are_written() {
    // These make records start at every offset within a disk sector, and end the file inside one.
    for geometry in ["--vm-page-size 100 --vm-pages 200001", "--vm-page-size 4096 --vm-pages 9000"]
    {
        in_both_modes(geometry, |server| {
            let mut client = server.client();
            client.fill(0..3000, 700, 0);
            for version in 1..4 {
                client.await_info("vm_stats_swapped_objects", 3000);
                drop_from_page_cache(server);
                client.check(1000..2000, 700, 0);
                client.fill(0..1000, 700, version);
                client.check(2000..3000, 700, 0);
                client.check(0..1000, 700, version);
            }
            assert_eq!(client.stat("vm_stats_read_errors"), 0);
        });
    }
}

fn drop_from_page_cache(server: &Server) {
    let file = File::open(server.path("pagedis.swap")).unwrap();
    file.sync_data().unwrap();
    fadvise(&file, 0, None, Advice::DontNeed).unwrap();
}

#[test]
fn the_file_has_the_lock_that_redis_2_4_looks_for_and_the_log_says_how_it_is_read() {
    in_both_modes("", |server| {
        let file = File::options().write(true).open(server.path("pagedis.swap")).unwrap();
        fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive).unwrap_err();
        assert_eq!(server.log().matches("The swap file is read ").count(), 1);
    });
}
