//! Stories in which the AOF's base is an index, so that the swap file must survive the cut too.

use crate::disk::{Disk, Promise};
use crate::image::Image;
use crate::machine::Machine;
use crate::stories::{Stage, Story, other_dump, recoveries_after};

macro_rules! in_parts {
    ($more:literal) => {
        concat!(
            "--appendonly yes --appendfsync always --vm-part-size 128 --vm-compression none",
            $more
        )
    };
}

const OFF: &str = in_parts!("");
const ON: &str = in_parts!(" --vm-checkpoints yes");
/// The header takes 192 of these pages.
const SMALL_FILE: &str = in_parts!(" --vm-checkpoints yes --vm-pages 232");

pub const ALL: [(&str, Story); 6] = [
    ("checkpoints beside a save", checkpoints_beside_a_save),
    ("checkpoints of a full file", full_file),
    ("turning checkpoints on and off", turning_on_and_off),
    ("a full sync with checkpoints", full_sync),
    ("a sync of the swap file that fails", failing_sync),
    ("recoveries from checkpoints", recoveries),
];

fn start(stage: &Stage, directives: &'static str) -> Machine {
    let promise = Promise { directives: Some(directives), ..Promise::default() };
    stage.start_on(&stage.disk(Image::default(), promise), directives)
}

fn await_swapping(machine: &mut Machine) {
    machine.work_until(|it| it.engine.store().vm().is_some_and(|vm| !vm.is_storing()));
}

/// Each write replaces records that the last checkpoint names.
fn write_and_swap(machine: &mut Machine, count: usize) {
    for _ in 0..count {
        machine.write_durably(1);
        await_swapping(machine);
    }
}

fn checkpoints_beside_a_save(stage: &Stage) -> Vec<Disk> {
    let mut machine = start(stage, ON);
    write_and_swap(&mut machine, 2);
    let gate = stage.faults.snapshot_gate.lock().unwrap();
    machine.run("BGREWRITEAOF");
    write_and_swap(&mut machine, 1);
    drop(gate);
    machine.await_info("aof_rewrites:2");
    assert!(machine.stat("vm_stats_parts") > 0);
    let gate = stage.faults.snapshot_gate.lock().unwrap();
    machine.run("BGSAVE, BGREWRITEAOF");
    write_and_swap(&mut machine, 2);
    assert!(machine.stat("vm_stats_held_pages") > 0);
    drop(gate);
    machine.await_info("aof_rewrites:3");
    write_and_swap(&mut machine, 2);
    vec![machine.disk]
}

/// Freed pages are wanted again at once, and the index has to hold the values that find none.
fn full_file(stage: &Stage) -> Vec<Disk> {
    let mut machine = start(stage, SMALL_FILE);
    machine.write(12);
    machine.promise_all();
    machine.await_info("vm_state:full");
    machine.run("BGREWRITEAOF");
    machine.await_info("aof_rewrites:2");
    write_and_swap(&mut machine, 3);
    machine.work_until(|it| it.stat("aof_rewrites") > 2);
    write_and_swap(&mut machine, 1);
    vec![machine.disk]
}

fn turning_on_and_off(stage: &Stage) -> Vec<Disk> {
    let disk = start(stage, OFF).disk;
    for (directives, base) in [(OFF, 0), (ON, 1), (OFF, 0)] {
        disk.promise(|promise| promise.directives = Some(directives));
        let mut machine = stage.start_on(&disk, directives);
        machine.write_durably(1);
        machine.await_info(&format!("aof_base_is_checkpoint:{base}"));
        write_and_swap(&mut machine, 1);
    }
    vec![disk]
}

fn full_sync(stage: &Stage) -> Vec<Disk> {
    let mut machine = start(stage, ON);
    write_and_swap(&mut machine, 1);
    machine.run("BGREWRITEAOF");
    machine.await_info("aof_rewrites:2");
    let link = machine.sync_with_primary(&other_dump(OFF), 103);
    machine.promise_all();
    machine.await_info("aof_rewrites:3");
    assert_eq!(machine.stat("aof_base_is_checkpoint"), 1);
    machine.write_from_primary(link);
    machine.promise_all();
    vec![machine.disk]
}

/// The file cannot be trusted afterwards, so the next base holds every value itself.
fn failing_sync(stage: &Stage) -> Vec<Disk> {
    let mut machine = start(stage, ON);
    write_and_swap(&mut machine, 2);
    machine.disk.state().faults.failing_sync = Some("the swap file");
    machine.run("BGREWRITEAOF");
    machine.await_info("aof_last_bgrewrite_status:err");
    machine.disk.state().faults.failing_sync = None;
    write_and_swap(&mut machine, 1);
    machine.run("BGREWRITEAOF");
    machine.await_info("aof_base_is_checkpoint:0");
    write_and_swap(&mut machine, 1);
    vec![machine.disk]
}

fn recoveries(stage: &Stage) -> Vec<Disk> {
    recoveries_after(stage, checkpoints_beside_a_save)
}
