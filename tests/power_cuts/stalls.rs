//! The main thread leaves to others all file work that grows with the data.

use std::thread;

use pagedis::config::ShutdownOption;

use crate::ALWAYS;
use crate::machine::Machine;
use crate::stories::Stage;

#[test]
fn clients_are_answered_while_the_first_start_with_the_aof_on_writes_its_base() {
    for threads in [0, 2] {
        let stage = Stage { threads, ..Stage::default() };
        let mut machine = stage.start("--appendonly no");
        machine.write(3);
        machine.run("SAVE");
        let gate = stage.faults.snapshot_gate.lock().unwrap();
        let mut machine = Machine::begin_loading(&machine.disk, threads, ALWAYS).unwrap();
        machine.await_info("aof_rewrite_in_progress:1");
        assert!(machine.text_of("INFO").contains("\nloading:1"));
        drop(gate);
        machine.await_info("\nloading:0");
        machine.verify().unwrap();
        assert_eq!(machine.written, 3);
    }
}

#[test]
fn other_clients_are_answered_while_the_aof_is_turned_on() {
    let stage = Stage::default();
    let mut machine = stage.start("--appendonly no");
    let gate = stage.faults.snapshot_gate.lock().unwrap();
    let asker = machine.send_from_another_client("CONFIG SET appendonly yes\r\n");
    machine.await_info("aof_rewrite_in_progress:1");
    machine.write(2);
    assert!(!machine.is_answered(asker));
    drop(gate);
    machine.await_info("aof_rewrites:1");
    assert!(machine.is_answered(asker));
}

#[test]
fn the_main_thread_never_waits_for_a_big_file_to_be_freed() {
    const BIG: usize = 2000;
    let mut machine =
        Stage::default().start("--appendonly yes --save 100000 1 --rdbcompression no");
    machine.run(&format!("SETRANGE big {BIG} x, SAVE, SAVE, BGREWRITEAOF"));
    machine.await_info("aof_rewrites:2");
    machine.run("FLUSHALL ASYNC, BGREWRITEAOF");
    machine.await_info("aof_rewrites:3");
    let big_ones = |machine: &Machine| {
        let mut freed = machine.disk.state().freed.clone();
        freed.retain(|&(bytes, _)| bytes > BIG);
        freed
    };
    // Two dumps and a base.
    machine.work_until(|it| big_ones(it).len() == 3);
    assert!(big_ones(&machine).iter().all(|&(_, waiter)| waiter != thread::current().id()));
}

const CHECKPOINTS: &str = "--appendonly yes --vm-checkpoints yes --vm-max-memory 1gb";

#[test]
fn writers_that_outrun_a_checkpoint_wait_for_it() {
    let mut machine = Stage::default().start(CHECKPOINTS);
    // The walk of this many keys takes more than the two slices below.
    machine.run("DEBUG POPULATE 30000");
    machine
        .send_from_another_client("CONFIG SET auto-aof-rewrite-min-size 100kb\r\nBGREWRITEAOF\r\n");
    for (size, must_wait) in [(10_000, false), (200_000, true)] {
        machine.send_from_another_client(&format!("DEBUG POPULATE 1 {size} {size}\r\n"));
        machine.engine.commit_writes(&mut Vec::new());
        machine.engine.work();
        let [writer, reader] =
            ["INCR count\r\n", "GET count\r\n"].map(|line| machine.send_from_another_client(line));
        assert!(machine.is_answered(reader));
        assert_eq!(machine.is_answered(writer), !must_wait);
    }
    machine.await_info("aof_rewrites:2");
    assert_eq!(machine.text_of("GET count"), "2");
    // What was written meanwhile counts towards the next checkpoint.
    assert!(machine.stat("aof_current_size") > machine.stat("aof_base_size") + 200_000);
}

#[test]
fn a_shutdown_waits_for_the_checkpoint_under_way_unless_it_is_in_a_hurry() {
    for (options, waits) in [(&[][..], true), (&[ShutdownOption::Now], false)] {
        let mut machine = Stage::default().start(CHECKPOINTS);
        machine.write(3);
        machine.send_from_another_client("BGREWRITEAOF\r\n");
        machine.engine.shut_down(options);
        assert_eq!(machine.engine.is_stopped(), !waits);
        machine.work_until(|it| it.engine.is_stopped());
        let disk = machine.disk.clone();
        drop(machine);
        let mut machine = Machine::start(&disk, 0, CHECKPOINTS).unwrap();
        machine.verify().unwrap();
        assert_eq!(machine.written, 3);
        assert_eq!(machine.stat("aof_current_size") == machine.stat("aof_base_size"), waits);
    }
}
