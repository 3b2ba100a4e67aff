//! The main thread leaves to others all file work that grows with the data.

use std::thread;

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
