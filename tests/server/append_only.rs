//! The append-only file: logging, loading and rewriting.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::datasets::*;
use crate::support::{Mode, Server, encode, eventually, in_both_modes};

pub const ON: &str = "--appendonly yes";
const FIRST_INCREMENT: &str = "appendonlydir/appendonly.aof.1.incr.aof";
pub const MANIFEST: &str = "appendonlydir/appendonly.aof.manifest";

pub fn aof_of(lines: &str) -> Vec<u8> {
    lines.split(", ").flat_map(|line| encode(&line.split(' ').collect::<Vec<_>>())).collect()
}

/// A stopped server whose log is an empty base and then `increment`.
pub fn with_increment(increment: &[u8]) -> Server {
    let mut server = Server::start(Mode::NoVm, ON);
    server.kill();
    fs::write(server.path(FIRST_INCREMENT), increment).unwrap();
    server
}

#[test]
fn logs_of_every_version_load_and_can_be_continued() {
    let names = ["appendonly.aof", "rewritten.aof", "appendonlydir"];
    let sources =
        FIXTURES.into_iter().flat_map(|name| names.map(|file| (name, fixture(name, file))));
    let modes = [Mode::Threaded, Mode::Blocking, Mode::Blocking].into_iter().cycle();
    for ((name, source), mode) in sources.filter(|(_, source)| source.exists()).zip(modes) {
        println!("{source:?}");
        let mut server = Server::unstarted();
        if source.is_dir() {
            fs::create_dir(server.path("appendonlydir")).unwrap();
            for file in source.read_dir().unwrap().map(Result::unwrap) {
                let bytes = fs::read(file.path()).unwrap();
                fs::write(server.path("appendonlydir").join(file.file_name()), bytes).unwrap();
            }
        } else {
            fs::copy(&source, server.path("appendonly.aof")).unwrap();
        }
        let mut client = server.restart(mode, ON).unwrap();
        assert_holds(&mut client, &expected_of(name));
        client.expect("SET added 1", "+OK");
        let mut client = server.restart(mode, ON).unwrap();
        client.expect("GETDEL added", "1");
        assert_holds(&mut client, &expected_of(name));
    }
}

#[test]
fn replay_gives_the_same_data_across_rewrites() {
    in_both_modes("--appendonly yes --enable-debug-command yes", |server| {
        let (mut client, mut random) = (server.client(), fastrand::Rng::with_seed(1));
        let mut lines = random_writes(&mut random, 2000);
        lines[1000] = "BGREWRITEAOF".into();
        pipeline(&mut client, &lines);
        client.await_info("aof_rewrites", 2);
        let names = server.names_in("appendonlydir");
        let endings = ["2.base.rdb", "2.incr.aof", "manifest"];
        assert_eq!(names, endings.map(|ending| format!("appendonly.aof.{ending}")));
        let files = names.iter().map(|name| server.path("appendonlydir").join(name).metadata());
        let files: Vec<_> = files.map(Result::unwrap).collect();
        assert!(files.iter().all(|file| file.permissions().mode() & 0o777 == 0o600));
        assert_eq!(client.stat("aof_current_size"), files[0].len() + files[1].len());
        let before = held_by(&mut client);
        client.expect("DEBUG LOADAOF", "+OK");
        assert_holds(&mut client, &before);
        assert_holds(&mut server.restart(Mode::Threaded, ON).unwrap(), &before);
    });
}

#[test]
fn a_log_that_has_doubled_is_rewritten() {
    let server = Server::start(Mode::Threaded, "--appendonly yes --auto-aof-rewrite-min-size 1mb");
    let mut client = server.client();
    (0..15).for_each(|seed| client.fill(0..1, 100_000, seed));
    client.await_info("aof_rewrites", 2);
    assert!(client.stat("aof_current_size") < 1 << 20);
}

#[test]
fn turning_it_on_never_starts_empty() {
    let mut server = Server::start(Mode::Threaded, "");
    server.client().script("SET a 1 => +OK \n SAVE => +OK");
    let dump = fs::read(server.path("dump.rdb")).unwrap();
    server.restart(Mode::Threaded, ON).unwrap();
    fs::remove_file(server.path("dump.rdb")).unwrap();
    server.restart(Mode::Threaded, ON).unwrap().expect("GET a", "1");

    // The dump is put beside an empty log.
    let mut server = with_increment(b"");
    fs::write(server.path("dump.rdb"), dump).unwrap();
    let mut client = server.restart(Mode::Threaded, ON).unwrap();
    client.script("GET a => 1 \n CONFIG SET appendonly no => +OK \n SET b 2 => +OK");
    client.script("CONFIG SET appendonly yes => +OK \n SET c 3 => +OK");
    client.await_info("aof_rewrites", 2);
    client.expect("SET d 4", "+OK");
    server.restart(Mode::Threaded, ON).unwrap().expect("MGET a b c d", "[1 2 3 4]");
}

#[test]
fn writes_survive_a_kill_from_the_moment_that_the_aof_is_said_to_be_on() {
    let reload = ["CONFIG SET appendonly yes", "DEBUG RELOAD"];
    let transaction = ["MULTI", "CONFIG SET appendonly yes", "SET b 1", "EXEC"];
    for lines in [&reload[..1], &reload, &transaction] {
        in_both_modes("--appendfsync always --enable-debug-command yes", |server| {
            let mut client = server.client();
            client.expect("DEBUG POPULATE 5000", "+OK");
            let lines = lines.iter().chain(&["SET a 1", "SET b 1"]).map(|line| line.to_string());
            pipeline(&mut client, &lines.collect::<Vec<_>>());
            server.restart(Mode::NoVm, ON).unwrap().expect("DBSIZE", ":5002");
        });
    }
}

#[test]
fn an_aof_that_cannot_be_started_stays_off() {
    let server = Server::start(Mode::NoVm, "");
    let mut client = server.client();
    client.fill(0..20, 10_000, 0);
    server.limit_file_size(Some(100_000));
    let error = client.run("CONFIG SET appendonly yes").to_string();
    assert!(error.starts_with("-ERR CONFIG SET failed") && error.contains("too large"), "{error}");
    client.script("CONFIG GET appendonly => [appendonly no] \n SET a 1 => +OK");
    server.limit_file_size(None);
    client.expect("CONFIG SET appendonly yes", "+OK");
}

#[test]
fn zeros_at_the_end_are_cut_and_zeros_in_the_middle_stop_start_up() {
    let whole = aof_of("SET a 1");
    for torn in [&whole[..0], &whole[..5], &whole[..24]] {
        let mut server = with_increment(&[&whole, torn, &[0; 70_000]].concat());
        server.restart(Mode::NoVm, ON).unwrap().expect("INCR a", ":2");
        server.restart(Mode::NoVm, ON).unwrap().expect("GET a", "2");
    }
    let mut server = with_increment(&[&whole[..], &[0; 100], &whole].concat());
    assert!(server.restart(Mode::NoVm, ON).err().unwrap().contains("at offset 27: zeros"));
}

#[test]
fn a_torn_tail_is_cut_at_a_whole_transaction_if_that_is_allowed() {
    let (whole, transaction) = (aof_of("SET a 1"), aof_of("MULTI, INCR a, INCR a, EXEC"));
    for kept in [1, 14, 15, 40, transaction.len() - 1] {
        let torn = [&whole, &transaction[..kept]].concat();
        let mut server = with_increment(&torn);
        let log = server.restart(Mode::NoVm, "--appendonly yes --aof-load-truncated no");
        assert!(log.err().unwrap().contains(&format!("at offset {}: the file ends", whole.len())));
        assert_eq!(fs::read(server.path(FIRST_INCREMENT)).unwrap(), torn);
        server.restart(Mode::NoVm, ON).unwrap().expect("INCRBY a 10", ":11");
        server.restart(Mode::NoVm, ON).unwrap().expect("GET a", "11");
    }
}

#[test]
fn a_command_that_cannot_be_replayed_stops_start_up() {
    for (tail, cause) in [
        (aof_of("NOPE s * a b"), "in command \"NOPE\" \"s\": ERR unknown command"),
        (aof_of("LPUSH a b"), "WRONGTYPE"),
        (aof_of("SELECT 99"), "out of range"),
        (aof_of("SHUTDOWN"), "has no place"),
        (b"garbage".to_vec(), "this is not a command"),
    ] {
        let increment = [aof_of("SET a 1"), tail].concat();
        let mut server = with_increment(&increment);
        let log = server.restart(Mode::NoVm, ON).err().unwrap();
        assert!(log.contains("at offset 27") && log.contains(cause), "{log}");
        assert_eq!(fs::read(server.path(FIRST_INCREMENT)).unwrap(), increment);
    }
}

#[test]
fn the_scripts_that_redis_6_appends_are_replayed() {
    let incr = "return redis.call('incr', KEYS[1])";
    let sha = sha1_smol::Sha1::from(incr).digest().to_string();
    let commands: [&[&str]; 10] = [
        &["SCRIPT", "LOAD", incr],
        &["EVALSHA", &sha, "1", "n"],
        &["MULTI"],
        &["EVALSHA", &sha, "1", "n"],
        &["PUBLISH", "channel", "message"],
        &["EXEC"],
        &["SCRIPT", "FLUSH"],
        &["EVAL", "redis.call('incr', 'n') redis.call('lpush', 'n', 'x')", "0"],
        &["EVAL", incr, "1", "n"],
        &["EVALSHA", &sha, "1", "n"],
    ];
    for mode in [Mode::Blocking, Mode::Threaded] {
        let mut server = Server::unstarted();
        fs::write(server.path("appendonly.aof"), commands.map(encode).concat()).unwrap();
        for _ in 0..2 {
            server.restart(mode, ON).unwrap().expect("GET n", "5");
        }
    }
    // Redis passes on only a script that has written, so this one has not done what it did there.
    let mut server = with_increment(&encode(&["EVAL", "redis.call('newer')", "0"]));
    assert!(server.restart(Mode::NoVm, ON).err().unwrap().contains("in command \"EVAL\""));
}

#[test]
fn replay_ignores_the_clock_memory_limits_and_renaming() {
    let log = aof_of("SET a 1 PXAT 5, INCR a, PERSIST a, SET b 1, PEXPIREAT b 5, APPEND b x");
    let mut server = with_increment(&[b"#TS:1\r\n", &log[..]].concat());
    let renamed = "--appendonly yes --rename-command incr bump --rename-command set ''";
    let mut client = server.restart(Mode::NoVm, &format!("{renamed} --maxmemory 1")).unwrap();
    client.expect("MGET a b", "[2 nil]");
    client.expect("CONFIG SET maxmemory 0", "+OK");
    client.expect("BUMP a", ":3");
    server.restart(Mode::NoVm, ON).unwrap().expect("GET a", "3");
}

#[test]
fn a_failed_write_stops_writes_until_it_succeeds() {
    for policy in ["no", "everysec", "always"] {
        let mut server = Server::start(Mode::NoVm, &format!("{ON} --appendfsync {policy}"));
        let (mut writer, mut client) = (server.client(), server.client());
        server.limit_file_size(Some(10_000));
        writer.send(&format!("SET big {}", "x".repeat(20_000)));
        assert!(writer.try_receive().is_err(), "what is not in the file is not acknowledged");
        assert!(client.run("SET a 1").to_string().starts_with("-MISCONF Errors writing"));
        assert_eq!(client.info("aof_last_write_status"), "err");
        client.expect("STRLEN big", ":20000");
        server.limit_file_size(None);
        client.await_info("aof_last_write_status", "ok");
        client.expect("SET a 2", "+OK");
        server.restart(Mode::NoVm, ON).unwrap().script("STRLEN big => :20000 \n GET a => 2");
    }
}

#[test]
fn a_failed_rewrite_leaves_the_log_whole() {
    let mut server = Server::start(Mode::NoVm, ON);
    let mut client = server.client();
    client.fill(0..20, 10_000, 0);
    server.limit_file_size(Some(100_000));
    client.expect("BGREWRITEAOF", "+Background append only file rewriting started");
    client.await_info("aof_last_bgrewrite_status", "err");
    client.expect("SET later 1", "+OK");
    let before = held_by(&mut client);
    assert_holds(&mut server.restart(Mode::NoVm, ON).unwrap(), &before);
}

#[test]
fn the_folder_has_one_owner_and_needs_its_manifest() {
    let (mut first, mut second) = (Server::start(Mode::NoVm, ON), Server::unstarted());
    let same = format!("{ON} --dir {:?}", first.path(""));
    assert!(second.restart(Mode::NoVm, &same).err().unwrap().contains("another server is using"));
    first.kill();
    fs::remove_file(first.path(MANIFEST)).unwrap();
    assert!(second.restart(Mode::NoVm, &same).err().unwrap().contains("but no manifest"));
}

#[test]
fn a_base_that_has_lost_all_its_bytes_stops_start_up() {
    let mut server = with_increment(&aof_of("SET a 1"));
    fs::write(server.path("appendonlydir/appendonly.aof.1.base.rdb"), "").unwrap();
    let log = server.restart(Mode::NoVm, ON).err().unwrap();
    assert!(log.contains("cannot load") && log.contains("1.base.rdb"), "{log}");
}

#[test]
fn a_single_file_is_loaded_only_once() {
    let (mut server, old) = (Server::unstarted(), aof_of("SET a old"));
    fs::write(server.path("appendonly.aof"), &old).unwrap();
    server.restart(Mode::NoVm, ON).unwrap().script("SET a new GET => old \n SAVE => +OK");
    assert!(server.log().contains("appendonly.aof.replaced"));
    assert_eq!(fs::read(server.path("appendonly.aof.replaced")).unwrap(), old);
    server.kill();
    fs::remove_dir_all(server.path("appendonlydir")).unwrap();
    server.restart(Mode::NoVm, ON).unwrap().expect("GET a", "new");
}

#[test]
fn limits_on_clients_do_not_apply_to_files_or_a_primary() {
    let low = "--appendonly yes --proto-max-bulk-len 1mb --lua-max-memory 1mb";
    let (mut server, mut replica) = (Server::start(Mode::NoVm, low), Server::unstarted());
    let mut client = server.client();
    client.expect("CONFIG SET proto-max-bulk-len 4mb lua-max-memory 64mb", "+OK");
    let load = |name: &str| {
        let source = format!(
            "#!lua name={name}\nlocal s = {{}} for i = 1, 200000 do s[i] = i end \
             redis.register_function('{name}', function() return #s end)"
        );
        assert_eq!(server.client().call(&[b"FUNCTION", b"LOAD", source.as_bytes()]).text(), name);
    };
    load("early");
    let port = client.stream().peer_addr().unwrap().port();
    let mut follower = replica.restart(Mode::NoVm, low).unwrap();
    follower.expect(&format!("REPLICAOF 127.0.0.1 {port}"), "+OK");
    follower.await_info("master_link_status", "up");
    load("late");
    client.script("SETBIT a 16000000 1 => :0 \n BITFIELD b SET u8 16000000 1 => [:0]");
    client.expect("SETRANGE c 2000000 x", ":2000001");
    eventually("the replica has it all", || follower.run("EXISTS a b c").to_string() == ":3");
    for mut client in [follower, server.restart(Mode::NoVm, low).unwrap()] {
        client.expect("EXISTS a b c", ":3");
        assert_eq!(client.run("FUNCTION LIST").items().len(), 2);
    }
}

#[test]
fn what_is_cut_from_the_log_is_kept() {
    let whole = aof_of("SET a 1");
    let mut server = with_increment(b"");
    for (length, ending) in [(900, "cut-at-27"), (800, "cut-at-27.2")] {
        let damaged = format!("*3\r\n$3\r\nSET\r\n$1\r\nb\r\n${length}\r\nx\r\n");
        let tail = [damaged.into_bytes(), aof_of("SET c 3")].concat();
        fs::write(server.path(FIRST_INCREMENT), [&whole[..], &tail].concat()).unwrap();
        server.restart(Mode::NoVm, ON).unwrap().expect("DBSIZE", ":1");
        let kept = format!("{FIRST_INCREMENT}.{ending}");
        assert!(server.log().contains(&kept));
        assert_eq!(fs::read(server.path(kept)).unwrap(), tail);
    }
}

#[test]
fn a_string_too_long_to_save_is_refused_and_leaves_nothing() {
    let mut server = Server::start(Mode::NoVm, &format!("{ON} --proto-max-bulk-len {}", i64::MAX));
    let (mut client, far) = (server.client(), 1_u64 << 62);
    client.expect("SET old x", "+OK");
    for key in ["old", "new"] {
        for line in ["SETRANGE K N x", "SETBIT K N 1", "BITFIELD K SET u8 N 1"] {
            let line = line.replace(" K ", &format!(" {key} ")).replace(" N ", &format!(" {far} "));
            assert!(client.run(&line).to_string().starts_with("-ERR "), "{line}");
        }
    }
    client.expect("MGET old new", "[x nil]");
    assert!(client.stat("used_memory") < 1 << 30);
    server.restart(Mode::NoVm, ON).unwrap().expect("MGET old new", "[x nil]");
}

#[test]
fn a_rewrite_or_shutdown_does_not_give_up_a_log_that_lacks_room() {
    let mut server = Server::start(Mode::NoVm, ON);
    let (mut writer, mut client) = (server.client(), server.client());
    client.fill(0..20, 10_000, 0);
    client.run("BGREWRITEAOF");
    client.await_info("aof_rewrites", 2);
    server.limit_file_size(Some(10_000));
    writer.send(&format!("SET big {}", "x".repeat(20_000)));
    assert!(writer.try_receive().is_err());
    for line in ["BGREWRITEAOF", "SHUTDOWN"] {
        assert!(client.run(line).to_string().starts_with("-ERR"), "{line}");
    }
    // Enough for what is unwritten, but not for a rewrite.
    server.limit_file_size(Some(50_000));
    client.await_info("aof_last_write_status", "ok");
    client.expect("SET a 1", "+OK");
    server.restart(Mode::NoVm, ON).unwrap().script("STRLEN big => :20000 \n DBSIZE => :22");
}

#[test]
fn rewrites_that_keep_failing_share_an_empty_file() {
    let mut server = Server::start(Mode::NoVm, ON);
    let mut client = server.client();
    client.fill(0..20, 10_000, 0);
    server.limit_file_size(Some(100_000));
    for failures in 1..=3 {
        client.run("BGREWRITEAOF");
        client.await_info("aof_rewrites_consecutive_failures", failures);
    }
    assert_eq!(fs::read_to_string(server.path(MANIFEST)).unwrap().matches("file ").count(), 3);
    server.limit_file_size(None);
    client.run("BGREWRITEAOF");
    client.await_info("aof_rewrites_consecutive_failures", 0);
    client.expect("INCR n", ":1");
    server.restart(Mode::NoVm, ON).unwrap().script("GET n => 1 \n DBSIZE => :21");
}

#[test]
fn a_key_that_expires_in_a_reload_is_gone_from_the_log() {
    let mut server = Server::start(Mode::NoVm, "--appendonly yes --enable-debug-command yes");
    let mut client = server.client();
    client.script("DEBUG SET-ACTIVE-EXPIRE 0 => +OK \n SET a 5 PX 1 => +OK");
    client.script("DEBUG SLEEP 0.01 => +OK \n DEBUG RELOAD => +OK \n INCR a => :1");
    server.restart(Mode::NoVm, ON).unwrap().expect("GET a", "1");
}
