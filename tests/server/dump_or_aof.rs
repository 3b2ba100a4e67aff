//! Which of the dump and the AOF is loaded, what becomes of the other, and restoring a backup.

use std::fs;
use std::process::Command;

use crate::append_only::{MANIFEST, ON, aof_of, with_increment};
use crate::support::datasets::{assert_holds, expected_of, fixture, pipeline};
use crate::support::{Mode, Server, encode};

const MODES: [Mode; 2] = [Mode::Blocking, Mode::Threaded];

fn run_in_dir(server: &Server, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(server.path("")).env("BACKUP", "backup.rdb");
    assert!(shell.status().unwrap().success(), "{script}");
}

/// Expects start-up to stop, and returns the commands that it offers.
#[track_caller]
fn choices(server: &mut Server, mode: Mode, directives: &str) -> Vec<String> {
    let message = server.restart(mode, directives).err().expect("it started");
    assert!(message.contains("Nothing has been changed"), "{message}");
    message.lines().filter_map(|line| Some(line.split_once("    ")?.1.to_owned())).collect()
}

/// Makes the same doubt twice, and settles it once for the AOF and once for the dump.
#[track_caller]
fn assert_either_loads(prepare: impl Fn(Mode) -> Server, directives: &str, values: [&str; 2]) {
    for (choice, mode) in MODES.into_iter().enumerate() {
        let mut server = prepare(mode);
        let commands = choices(&mut server, mode, directives);
        run_in_dir(&server, &commands[choice]);
        let directives = [ON, directives][choice];
        for _ in 0..2 {
            server.restart(mode, directives).unwrap().expect("GET a", values[choice]);
        }
    }
}

fn with_files_of(source: &str) -> Server {
    let server = Server::unstarted();
    let [dump, aof] = ["dump.rdb", "appendonlydir"].map(|name| fixture(source, name));
    run_in_dir(&server, &format!("cp -R {dump:?} {aof:?} . && chmod -R u+w ."));
    server
}

#[test]
fn a_backup_that_is_copied_over_the_dump_stops_start_up() {
    for later in ["SAVE", "FLUSHALL"] {
        let prepare = |mode| {
            let mut server = Server::start(mode, "--appendonly yes --save '1000 1'");
            server.client().script("SET a backup => +OK \n SAVE => +OK");
            run_in_dir(&server, "cp dump.rdb backup.rdb");
            pipeline(&mut server.client(), &[later, "SET a later"].map(String::from));
            server.kill();
            run_in_dir(&server, "cp backup.rdb dump.rdb");
            server
        };
        assert_either_loads(prepare, ON, ["later", "backup"]);
    }
}

#[test]
fn the_manuals_way_to_back_up_and_restore_works() {
    let page = include_str!("../../docs/persistence.md");
    let section = page.split("\n## ").find(|it| it.starts_with("Back up and restore")).unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    let [back_up, restore] = blocks.collect::<Vec<_>>()[..] else { panic!("{section}") };
    for (mode, directives) in MODES.into_iter().flat_map(|mode| [(mode, ON), (mode, "")]) {
        let mut server = Server::start(mode, &format!("{directives} --save '1000 1'"));
        let mut client = server.client();
        client.fill(0..200, 500, 0);
        client.run("BGSAVE SCHEDULE");
        client.await_info("rdb_saves", 1);
        run_in_dir(&server, back_up);
        client.script("FLUSHALL => +OK \n SET later 1 => +OK");
        client.send("SHUTDOWN");
        server.await_exit();
        run_in_dir(&server, restore);
        for _ in 0..2 {
            client = server.restart(mode, directives).unwrap();
            client.expect("DBSIZE", ":200");
            client.check(0..200, 500, 0);
        }
    }
}

#[test]
fn a_write_during_a_background_save_is_not_missed_with_appendonly_off() {
    let prepare = |mode| {
        let mut server = Server::start(mode, ON);
        let mut client = server.client();
        pipeline(&mut client, &["SET a saved", "BGSAVE", "SET a appended"].map(String::from));
        client.await_info("rdb_saves", 1);
        server.kill();
        server
    };
    assert_either_loads(prepare, "", ["appended", "saved"]);
}

#[test]
fn after_a_clean_shutdown_either_setting_starts() {
    for mode in MODES {
        let mut server = Server::unstarted();
        for (count, directives) in (1..).zip([ON, "", "", ON, ON, ""]) {
            let mut client = server.restart(mode, directives).unwrap();
            client.expect("INCR a", &format!(":{count}"));
            client.send("SHUTDOWN SAVE");
            assert!(server.await_exit().success());
        }
        assert!(!server.names_in(".").iter().any(|name| name.starts_with("dump.rdb.")));
    }
}

#[test]
fn a_dump_saved_after_the_aof_was_turned_off_is_loaded_and_the_aof_is_kept() {
    for mode in MODES {
        let mut server = Server::start(mode, ON);
        server.client().script("SET a 1 => +OK \n CONFIG SET appendonly no => +OK");
        server.client().script("INCR a => :2 \n SAVE => +OK");
        server.restart(mode, ON).unwrap().expect("INCR a", ":3");
        assert!(server.log().contains("appendonlydir/appendonly.aof.replaced"));
        server.restart(mode, ON).unwrap().expect("GET a", "3");
        run_in_dir(&server, "rm dump.rdb && mv appendonlydir/appendonly.aof.replaced kept");
        server.restart(mode, "--appendonly yes --appenddirname kept").unwrap().expect("GET a", "1");
    }
}

#[test]
fn an_aof_that_is_out_of_date_is_never_loaded_quietly() {
    for mode in MODES {
        let mut server = Server::start(mode, ON);
        let mut client = server.client();
        let lines = ["SET a 1", "BGSAVE", "INCR a", "CONFIG SET appendonly no"];
        pipeline(&mut client, &lines.map(String::from));
        client.await_info("rdb_saves", 1);
        client.expect("INCR a", ":3");
        server.restart(mode, ON).unwrap().expect("GET a", "2");
        assert!(server.log().contains("The AOF is out of date"));
        server.restart(mode, ON).unwrap();
        assert!(!server.log().contains("out of date"));
    }
}

#[test]
fn an_aof_that_was_cut_short_by_hand_is_not_passed_over() {
    let prepare = |mode| {
        let mut server = Server::start(mode, ON);
        server.client().script("SET a 1 => +OK \n DEL a => :1 \n SAVE => +OK");
        server.kill();
        let length = encode(&["DEL", "a"]).len();
        run_in_dir(&server, &format!("truncate -s -{length} appendonlydir/*.incr.aof"));
        server
    };
    assert_either_loads(prepare, ON, ["1", "nil"]);
}

#[test]
fn with_no_dump_an_aof_is_not_ignored_either() {
    let single = Server::unstarted();
    fs::write(single.path("appendonly.aof"), aof_of("SET a 1")).unwrap();
    for mut server in [with_increment(&aof_of("SET a 1")), single] {
        let [start_empty] = &choices(&mut server, Mode::NoVm, "")[..] else { panic!() };
        run_in_dir(&server, start_empty);
        server.restart(Mode::NoVm, "").unwrap().expect("DBSIZE", ":0");
    }
}

#[test]
fn a_dump_that_is_put_beside_an_empty_aof_is_loaded() {
    let mut server = with_increment(b"");
    fs::copy(fixture("redis-7.0.15", "dump.rdb"), server.path("dump.rdb")).unwrap();
    assert_holds(&mut server.restart(Mode::Threaded, ON).unwrap(), &expected_of("redis-7.0.15"));
}

#[test]
fn of_another_servers_files_the_aof_is_loaded_and_the_dump_is_kept() {
    let dump = fs::read(fixture("redis-7.0.15", "dump.rdb")).unwrap();
    for mode in MODES {
        let mut server = with_files_of("redis-7.0.15");
        assert_eq!(choices(&mut server, mode, "").len(), 2);
        server.restart(mode, ON).unwrap().expect("SET added 1", "+OK");
        assert!(server.log().contains("dump.rdb\" is not loaded"));
        let mut client = server.restart(mode, ON).unwrap();
        client.script("GETDEL added => 1 \n SAVE => +OK \n SAVE => +OK");
        assert_holds(&mut client, &expected_of("redis-7.0.15"));
        assert!(fs::read(server.path("dump.rdb.replaced")).unwrap() == dump);
        assert!(!server.path("dump.rdb.replaced.2").exists());
    }
}

#[test]
fn an_aof_with_no_lineage_is_doubted_if_it_is_empty_or_has_a_note_beside_it() {
    for note in ["dump.rdb.order", "superseded"] {
        let mut server = with_files_of("pagedis-0.1.0");
        fs::write(server.path(format!("appendonlydir/appendonly.aof.{note}")), "").unwrap();
        let commands = choices(&mut server, Mode::NoVm, ON);
        run_in_dir(&server, &commands[0]);
        server.restart(Mode::NoVm, ON).unwrap().script("FCALL f0 0 => :7 \n SAVE => +OK");
        server.restart(Mode::NoVm, ON).unwrap();
    }
    let mut server = with_increment(b"");
    run_in_dir(&server, &format!("sed -i '/^#/d' {MANIFEST}"));
    fs::copy(fixture("redis-7.0.15", "dump.rdb"), server.path("dump.rdb")).unwrap();
    assert_eq!(choices(&mut server, Mode::NoVm, ON).len(), 2);
}

#[test]
fn a_dump_that_appears_while_the_server_runs_is_kept() {
    for mode in MODES {
        let server = Server::start(mode, "");
        let mut client = server.client();
        for (source, kept) in [("redis-7.0.15", "replaced"), ("redis-2.8.24", "replaced.2")] {
            let dump = fs::read(fixture(source, "dump.rdb")).unwrap();
            fs::write(server.path("dump.rdb"), &dump).unwrap();
            client.expect("SAVE", "+OK");
            assert!(fs::read(server.path(format!("dump.rdb.{kept}"))).unwrap() == dump);
        }
    }
}

#[test]
fn a_server_without_an_aof_can_share_dir_with_one_that_has_one() {
    let mut first = Server::start(Mode::NoVm, ON);
    first.client().script("SET old 1 => +OK \n SAVE => +OK \n SET new 2 => +OK");
    let names = first.names_in("appendonlydir");
    let second =
        Server::start(Mode::NoVm, &format!("--dir {:?} --dbfilename 2.rdb", first.path("")));
    let mut client = second.client();
    client.script("SET other 3 => +OK \n SAVE => +OK");
    first.kill();
    client.script("SET other 4 => +OK \n SAVE => +OK");
    assert_eq!(first.names_in("appendonlydir"), names);
    first.restart(Mode::NoVm, ON).unwrap().expect("MGET old new", "[1 2]");
}

#[test]
fn the_dump_that_an_aof_went_on_from_is_replaced_after_a_restart() {
    for is_turned_on_while_running in [true, false] {
        let mut server = Server::start(Mode::NoVm, "");
        let mut client = server.client();
        client.script("SET a 1 => +OK\n SAVE => +OK");
        if is_turned_on_while_running {
            client.expect("CONFIG SET appendonly yes", "+OK");
        } else {
            client = server.restart(Mode::NoVm, "--appendonly yes").unwrap();
        }
        client.expect("INCR a", ":2");
        let mut client = server.restart(Mode::NoVm, "--appendonly yes").unwrap();
        client.script("GET a => 2\n SAVE => +OK");
        let mut dumps = server.names_in(".");
        dumps.retain(|name| name.starts_with("dump.rdb"));
        assert_eq!(dumps, ["dump.rdb"], "{}", server.log());
    }
}
