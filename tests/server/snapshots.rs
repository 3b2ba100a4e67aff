//! Saving and loading dumps.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Signal, kill_process};

use crate::support::datasets::*;
use crate::support::{Client, Mode, Server, eventually};

const MODES: [Mode; 3] = [Mode::Blocking, Mode::Threaded, Mode::NoVm];

fn bgsave(client: &mut Client, status: &str) {
    client.expect("BGSAVE", "+Background saving started");
    client.await_info("rdb_bgsave_in_progress", 0);
    assert_eq!(client.info("rdb_last_bgsave_status"), status);
}

#[track_caller]
fn assert_refused(client: &mut Client, line: &str) {
    assert!(client.run(line).to_string().starts_with("-MISCONF"), "{line}");
}

#[test]
fn dumps_of_every_version_load_and_survive_a_round_trip() {
    for (name, mode) in FIXTURES.into_iter().zip(MODES.into_iter().take(2).cycle()) {
        let mut server = Server::unstarted();
        fs::copy(fixture(name, "dump.rdb"), server.path("dump.rdb")).unwrap();
        let mut client = server.restart(mode, "--enable-debug-command yes").unwrap();
        assert_holds(&mut client, &expected_of(name));
        client.swap_all_out();
        client.expect("DEBUG RELOAD", "+OK");
        assert_holds(&mut client, &expected_of(name));
        assert!(fs::read(server.path("dump.rdb")).unwrap().starts_with(b"REDIS0010"));
    }
}

#[test]
fn a_snapshot_is_one_instant_whatever_follows_it() {
    for (seed, mode) in (0..6).zip(MODES.into_iter().cycle()) {
        let (mut server, mut random) = (Server::start(mode, ""), fastrand::Rng::with_seed(seed));
        let mut client = server.client();
        pipeline(&mut client, &random_writes(&mut random, 2000));
        let before = held_by(&mut client);
        let mut lines = random_writes(&mut random, 600);
        lines[0] = "BGSAVE".into();
        lines[random.usize(1..20)] = if seed < 3 { "FLUSHDB" } else { "FLUSHALL ASYNC" }.into();
        pipeline(&mut client, &lines);
        client.await_info("rdb_saves", 1);
        client.expect("FLUSHALL", "+OK");
        if mode != Mode::NoVm {
            client.await_info("vm_stats_used_pages", 0);
        }
        assert_holds(&mut server.restart(mode, "").unwrap(), &before);
    }
}

#[test]
fn saving_loads_nothing_and_leaves_one_private_file() {
    let mut server = Server::unstarted();
    fs::write(server.path("temp-pagedis-left-by-a-crash"), "x").unwrap();
    let mut client = server.restart(Mode::Threaded, "").unwrap();
    client.script("SET a 1 => +OK \n RPUSH b 1 2 => :2 \n SAVE => +OK");
    assert_eq!(client.stat("vm_stats_swappin_count"), 0);
    assert_eq!(client.stat("rdb_changes_since_last_save"), 0);
    assert_eq!(client.run("LASTSAVE").integer() as u64, client.stat("rdb_last_save_time"));
    assert_eq!(server.names_in("."), ["dump.rdb", "output.log", "pagedis.swap"]);
    assert_eq!(server.path("dump.rdb").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn one_snapshot_runs_at_a_time_and_never_inside_a_transaction() {
    let mut server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    client.send_raw(b"BGSAVE\nBGSAVE\nSAVE\nBGREWRITEAOF\n");
    let busy = "-ERR Background save already in progress";
    let scheduled = "+Background append only file rewriting scheduled";
    for expected in ["+Background saving started", busy, busy, scheduled] {
        assert_eq!(client.receive().to_string(), expected);
    }
    client.await_info("aof_rewrites", 1);
    pipeline(&mut client, &["MULTI", "SET a 1", "BGSAVE", "SET b 2"].map(String::from));
    client.expect("EXEC", "[+OK +Background saving scheduled +OK]");
    client.await_info("rdb_saves", 2);
    server.restart(Mode::NoVm, "").unwrap().expect("MGET a b", "[1 2]");
}

#[test]
fn save_points_shutdown_and_flushall_save() {
    let mut server = Server::start(Mode::Threaded, "--save '1 2'");
    let mut client = server.client();
    client.expect("MSET a 1 b 1", "+OK");
    client.await_info("rdb_saves", 1);
    let mut client = server.restart(Mode::Threaded, "--save '1000 1'").unwrap();
    for (ending, remains) in [("SHUTDOWN", "2"), ("SHUTDOWN NOSAVE", "2"), ("", "3")] {
        client.run("INCR a");
        match ending {
            "" => kill_process(server.pid(), Signal::TERM).unwrap(),
            line => client.send(line),
        }
        assert!(server.await_exit().success());
        client = server.restart(Mode::Threaded, "--save '1000 1'").unwrap();
        client.expect("GET a", remains);
    }
    client.expect("FLUSHALL", "+OK");
    server.restart(Mode::Threaded, "").unwrap().expect("DBSIZE", ":0");
}

#[test]
fn a_full_disk_keeps_the_old_dump_stops_writes_and_prevents_shutdown() {
    let server = Server::start(Mode::NoVm, "--save '1000 1'");
    let mut client = server.client();
    client.expect("SAVE", "+OK");
    let old = fs::read(server.path("dump.rdb")).unwrap();
    client.fill(0..100, 10_000, 0);
    server.limit_file_size(Some(100_000));
    assert!(client.run("SAVE").to_string().contains("File too large"));
    bgsave(&mut client, "err");
    assert_refused(&mut client, "SET a 1");
    client.expect("STRLEN key:0", ":10000");
    client.expect("SHUTDOWN", "-ERR Errors trying to SHUTDOWN. Check logs.");
    kill_process(server.pid(), Signal::TERM).unwrap();
    eventually("a second refusal", || server.log().matches("Not shutting down").count() == 2);
    assert_eq!(fs::read(server.path("dump.rdb")).unwrap(), old);
    server.limit_file_size(None);
    client.await_info("rdb_last_bgsave_status", "ok");
    client.expect("SET a 1", "+OK");
    assert_eq!(server.names_in("."), ["dump.rdb", "output.log"]);
}

#[test]
fn damaged_keys_are_named_and_can_be_replaced_while_other_writes_are_stopped() {
    for mode in [Mode::Blocking, Mode::Threaded] {
        let server = Server::start(mode, "--save '1000 1'");
        let mut client = server.client();
        client.script("MSET one 1 two 2 sound 3 => +OK \n SAVE => +OK");
        let old = fs::read(server.path("dump.rdb")).unwrap();
        let mut swap = fs::File::options().write(true).open(server.path("pagedis.swap")).unwrap();
        for key in ["one", "two"] {
            let place = client.run(&format!("DEBUG OBJECT {key}")).text();
            let page: u64 = place.split(' ').nth(4).unwrap().parse().unwrap();
            swap.seek(SeekFrom::Start(page * 64)).unwrap();
            swap.write_all(b"oops").unwrap();
        }
        let error = client.run("SAVE").to_string();
        assert!(error.contains(r#""one" in database 0, "two" in database 0"#), "{error}");
        bgsave(&mut client, "err");
        assert_eq!(fs::read(server.path("dump.rdb")).unwrap(), old);
        assert_refused(&mut client, "SET sound 4");
        assert_refused(&mut client, "DEL one sound");
        client.expect("DEL one", ":1");
        client.expect("SET two new", "+OK");
        client.await_info("rdb_last_bgsave_status", "ok");
        client.expect("SET sound 4", "+OK");
    }
}

#[test]
fn a_dump_that_cannot_be_loaded_whole_stops_start_up_and_is_left_alone() {
    let sound = fs::read(fixture("redis-7.0.15", "dump.rdb")).unwrap();
    let unchecked = |body: &[u8]| [b"REDIS0010", body, b"\xff\0\0\0\0\0\0\0\0"].concat();
    let cases = [
        (sound[..sound.len() / 2].to_vec(), "in key"),
        ([&sound[..sound.len() - 1], b"?"].concat(), "the checksum is"),
        (Vec::new(), "at offset 0"),
        (unchecked(b"\0\x01k\x01a\0\x01k\x01b"), "offset 14, in key \"k\": it is there twice"),
        (unchecked(b"\xfe\x10\0\x01k\x01a"), "in database 16, but `databases` is 16"),
        (unchecked(b"\xf5\x01x"), "Missing library metadata"),
        (unchecked(b"\x1c\x01k\0\0"), "arrays"),
    ];
    let mut server = Server::unstarted();
    for (dump, cause) in cases {
        fs::write(server.path("dump.rdb"), &dump).unwrap();
        let log = server.restart(Mode::Threaded, "--save '1 1'").err().unwrap();
        assert!(log.contains(cause), "{log}");
        assert!(!server.await_exit().success());
        assert!(fs::read(server.path("dump.rdb")).unwrap() == dump);
    }
}

#[test]
fn clients_are_told_of_loading_and_a_shutdown_then_saves_nothing() {
    let mut server = Server::start(Mode::Threaded, "--enable-debug-command yes");
    let (mut client, mut other) = (server.client(), server.client());
    client.expect("DEBUG POPULATE 100000", "+OK");
    client.expect("SAVE", "+OK");
    let dump = fs::read(server.path("dump.rdb")).unwrap();
    client.send("DEBUG RELOAD NOSAVE");
    other.await_info("loading", 1);
    other.send_raw(b"GET key:0\nINFO persistence\nSHUTDOWN SAVE\n");
    assert_eq!(other.receive().to_string(), "-LOADING Redis is loading the dataset in memory");
    assert!(other.receive().text().contains(&format!("loading_total_bytes:{}", dump.len())));
    assert!(server.await_exit().success());
    assert!(fs::read(server.path("dump.rdb")).unwrap() == dump);
}

#[test]
fn ram_stays_bounded_while_saving_rewriting_and_loading_ten_times_the_limit() {
    const LIMIT: &str = "--vm-max-memory 8mb --vm-pages 8000000";
    const KEYS: u64 = 8000;
    let assert_bounded = |server: &Server| {
        let peak = server.peak_resident_bytes();
        assert!(peak <= (8 + 48) << 20, "a peak of {peak} bytes");
    };
    for (mode, job, done) in
        [(Mode::Threaded, "BGREWRITEAOF", "aof_rewrites"), (Mode::Blocking, "BGSAVE", "rdb_saves")]
    {
        let mut server = Server::start(mode, LIMIT);
        let mut client = server.client();
        client.fill(0..KEYS, 10_000, 0);
        client.run(job);
        while client.stat(done) == 0 {
            client.fill(0..KEYS, 10_000, KEYS);
        }
        assert_bounded(&server);
        let appendonly = if job == "BGSAVE" { "no" } else { "yes" };
        client = server.restart(mode, &format!("{LIMIT} --appendonly {appendonly}")).unwrap();
        assert_bounded(&server);
        client.expect("DBSIZE", &format!(":{KEYS}"));
        client.check(0..KEYS / 16, 10_000, 0);
    }
}

#[test]
fn each_element_written_counts_towards_a_save_point() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    for (line, changes) in [
        ("RPUSH l 1 2 3 4 5 6", 6),
        ("LPOP l 2", 2),
        ("LTRIM l 0 1", 2),
        ("SORT l STORE m", 2),
        ("SADD s a b c d e a", 5),
        ("SREM s a b x", 2),
        ("SPOP s 9", 3),
        ("HSET h a 1 b 2 a 3", 3),
        ("ZADD z 1 a 2 b 3 c", 3),
        ("ZPOPMIN z 2", 2),
        ("XADD x 1 a b", 1),
        ("XADD x 2 a b", 1),
        ("XTRIM x MAXLEN 0", 2),
    ] {
        let before = client.stat("rdb_changes_since_last_save");
        client.run(line);
        assert_eq!(client.stat("rdb_changes_since_last_save") - before, changes, "{line}");
    }
}

#[test]
fn a_restart_keeps_when_each_consumer_last_got_an_entry() {
    // A snapshot copies a small stream, shares a big one, and reads a swapped one.
    for (mode, size) in [(Mode::NoVm, 1), (Mode::NoVm, 100_000), (Mode::Threaded, 1)] {
        let mut server = Server::start(mode, "--enable-debug-command yes");
        let mut client = server.client();
        let lines = format!(
            "XADD s 1-1 a {}, XGROUP CREATE s g 0, XGROUP CREATE s h 0, EXPIRE s 100000, \
             XGROUP CREATECONSUMER s h never, XREADGROUP GROUP g once STREAMS s >, \
             DEBUG SLEEP 0.002, XREADGROUP GROUP g once STREAMS s >, XGROUP CREATECONSUMER s g b",
            "x".repeat(size)
        );
        pipeline(&mut client, &lines.split(", ").map(String::from).collect::<Vec<_>>());
        let state = |it: &mut Client| [it.run("XINFO STREAM s FULL"), it.run("PEXPIRETIME s")];
        let before = state(&mut client);
        client.script("SAVE => +OK");
        assert!(state(&mut server.restart(mode, "").unwrap()) == before, "{mode:?}, {size}");
    }
}

#[test]
fn servers_that_share_a_folder_keep_each_others_latest_dump() {
    let mut first = Server::start(Mode::NoVm, "");
    let mut second = Server::start(Mode::NoVm, &format!("--dir {:?}", first.path("")));
    for round in 1..=3 {
        for (server, key) in [(&first, "a"), (&second, "b")] {
            server
                .client()
                .script(&format!("INCR {key} => :{round} \n SAVE => +OK \n SAVE => +OK"));
        }
    }
    second.kill();
    let log = second.log();
    assert_eq!(log.matches("neither loaded nor saved").count(), 3);
    // A dump that was there at the start is this server's to replace.
    first.restart(Mode::NoVm, "").unwrap().script("MGET a b => [nil 3] \n SAVE => +OK");
    let mut kept = first.names_in(".");
    kept.retain(|name| name.starts_with("dump.rdb."));
    assert!(kept.len() == 2 && !first.log().contains("neither loaded"), "{kept:?}");
    let name = kept.iter().find(|&name| log.contains(name)).unwrap();
    let mut client = first.restart(Mode::NoVm, &format!("--dbfilename {name}")).unwrap();
    client.expect("MGET a b", "[3 nil]");
}

#[test]
fn the_files_of_an_earlier_release_load_whole() {
    let checks = fs::read_to_string(fixture("pagedis-0.1.0", "expected.txt")).unwrap();
    for (mode, appendonly) in MODES.into_iter().flat_map(|mode| [(mode, "no"), (mode, "yes")]) {
        let mut server = Server::unstarted();
        if appendonly == "yes" {
            fs::create_dir(server.path("appendonlydir")).unwrap();
            for file in fs::read_dir(fixture("pagedis-0.1.0", "appendonlydir")).unwrap().flatten() {
                fs::copy(file.path(), server.path("appendonlydir").join(file.file_name())).unwrap();
            }
        } else {
            fs::copy(fixture("pagedis-0.1.0", "dump.rdb"), server.path("dump.rdb")).unwrap();
        }
        let mut client = server.restart(mode, &format!("--appendonly {appendonly}")).unwrap();
        for database in [0, 3] {
            client.script(&format!("SELECT {database} => +OK \n FCALL f{database} 0 => :7"));
            client.script(&checks);
        }
    }
}

#[test]
fn threads_that_have_ended_leave_nothing_in_used_memory() {
    // Without these, the diagnostics would grow meanwhile.
    let server =
        Server::start(Mode::Threaded, "--slowlog-log-slower-than -1 --latency-tracking no");
    let mut client = server.client();
    client.fill(0..10, 1000, 0);
    let mut used_after = |saves| {
        (0..saves).for_each(|_| bgsave(&mut client, "ok"));
        client.stat("used_memory")
    };
    let before = used_after(5);
    used_after(100);
    eventually("used_memory to be as it was", || used_after(0) < before + 40_000);
}
