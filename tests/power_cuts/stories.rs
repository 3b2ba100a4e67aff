//! What the server does before the power is cut. Each story says what it has been promised so far.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use pagedis::filesystem::Files;
use redis::Value;

use crate::disk::{Disk, Faults, Promise};
use crate::image::{Cut, DataLoss, Image};
use crate::machine::Machine;
use crate::{ALWAYS, recover};

const NO_AOF: &str = "--appendfsync always --save 100000 1";

/// Returns the disks that it has used.
pub type Story = fn(&Stage) -> Vec<Disk>;

pub const ALL: [(&str, Story); 8] = [
    ("saves and rewrites", saves_and_rewrites),
    ("turning the AOF on and off", turning_the_aof_on_and_off),
    ("a full sync and a promotion", full_sync_and_promotion),
    ("a full sync with no AOF", full_sync_with_no_aof),
    ("the files of another server", files_of_another_server),
    ("appendfsync everysec", everysec),
    ("a sync that fails", failing_sync),
    ("recoveries", recoveries),
];

#[derive(Clone, Default)]
pub struct Stage {
    /// 0 for blocking mode.
    pub threads: usize,
    pub faults: Faults,
}

impl Stage {
    pub fn disk(&self, image: Image, promise: Promise) -> Disk {
        Disk::new(image, promise, self.faults.clone())
    }

    pub fn start(&self, directives: &str) -> Machine {
        self.start_on(&self.disk(Image::default(), Promise::default()), directives)
    }

    pub fn start_on(&self, disk: &Disk, directives: &str) -> Machine {
        let mut machine = Machine::start(disk, self.threads, directives).unwrap();
        machine.verify().unwrap();
        machine
    }
}

fn contents(disk: &Disk, name: &str) -> Vec<u8> {
    Files::new(disk.clone()).read(Path::new(name)).unwrap()
}

/// The dump of another server, which has the writes from 101 to 103.
pub fn other_dump(directives: &str) -> Vec<u8> {
    let mut other = Stage::default().start(directives);
    other.written = 100;
    other.write(3);
    other.run("SAVE");
    contents(&other.disk, "/dump.rdb")
}

/// A disk that has long held these files.
fn image_with(files: &[(&str, &[u8])]) -> Image {
    let disk = Stage::default().disk(Image::default(), Promise::default());
    for (name, bytes) in files {
        Files::new(disk.clone()).replace(Path::new(name), bytes).unwrap();
    }
    disk.state().image.clone()
}

fn saves_and_rewrites(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start(ALWAYS);
    machine.write_durably(2);
    machine.await_info("vm_stats_swapped_objects:3");
    for (line, end) in [("BGSAVE", "rdb_saves:1"), ("BGREWRITEAOF", "aof_rewrites:2")] {
        machine.run(line);
        machine.write_durably(2);
        machine.await_info(end);
        machine.write_durably(1);
    }
    for line in ["SAVE", "DEBUG RELOAD"] {
        machine.run(line);
        machine.write_durably(1);
    }
    vec![machine.disk]
}

fn turning_the_aof_on_and_off(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start(NO_AOF);
    for turn_on in ["CONFIG SET appendonly yes", "MULTI, CONFIG SET appendonly yes, EXEC"] {
        machine.write(1);
        machine.run("SAVE");
        machine.promise_all();
        machine.write(1);
        machine.run(turn_on);
        machine.promise_all();
        machine.write_durably(1);
        machine.run("CONFIG SET appendonly no");
    }
    machine.write(1);
    machine.run("SAVE");
    machine.promise_all();
    let disk = machine.disk.clone();
    drop(machine);

    // The dump is the later, so it is loaded. The AOF is not, so it must be kept.
    for name in ["2.base.rdb", "manifest"] {
        let kept = contents(&disk, &format!("/appendonlydir/appendonly.aof.{name}"));
        disk.promise(|promise| promise.kept.push(Arc::new(kept)));
    }
    stage.start_on(&disk, ALWAYS).write_durably(1);
    vec![disk]
}

fn full_sync_and_promotion(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start(ALWAYS);
    machine.write_durably(1);
    machine.run("SAVE");
    let link = machine.sync_with_primary(&other_dump(NO_AOF), 103);
    machine.promise_all();
    machine.write_from_primary(link);
    machine.promise_all();
    machine.run("REPLICAOF NO ONE");
    machine.write_durably(2);
    machine.await_info("rdb_saves:2");
    vec![machine.disk]
}

fn full_sync_with_no_aof(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start(NO_AOF);
    machine.write(1);
    machine.run("SAVE");
    machine.promise_all();
    machine.sync_with_primary(&other_dump(NO_AOF), 103);
    machine.promise_all();
    vec![machine.disk]
}

/// The single AOF of Redis 6, and a dump that is not loaded and then replaced.
fn files_of_another_server(stage: &Stage) -> Vec<Disk> {
    let aof = redis::pipe().set("key:1", 1).rpush("list", 1).get_packed_pipeline();
    let dump = other_dump(NO_AOF);
    let image = image_with(&[("/appendonly.aof", &aof), ("/dump.rdb", &dump)]);
    let disk = stage
        .disk(image, Promise { write: 1, kept: vec![dump.into(), aof.into()], directives: None });
    let mut machine = stage.start_on(&disk, ALWAYS);
    machine.write_durably(1);
    machine.run("SAVE");
    vec![disk]
}

fn everysec(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start("--appendonly yes --appendfsync everysec");
    machine.write(2);
    machine.run("SAVE");
    machine.promise_all();
    machine.write(2);
    machine.run("BGREWRITEAOF");
    machine.write(1);
    machine.await_info("aof_rewrites:2");
    machine.write(1);
    assert_eq!(machine.run("WAITAOF 1 0 0"), Value::Array(vec![Value::Int(1), Value::Int(0)]));
    machine.promise_all();
    vec![machine.disk]
}

/// The file cannot be trusted afterwards, so a rewrite replaces it.
fn failing_sync(stage: &Stage) -> Vec<Disk> {
    let mut machine = stage.start(ALWAYS);
    machine.write_durably(1);
    machine.disk.state().faults.failing_sync = Some("an increment");
    assert!(!machine.try_write());
    machine.disk.state().faults.failing_sync = None;
    machine.await_info("aof_rewrites:2");
    machine.write_durably(1);
    vec![machine.disk]
}

fn recoveries(stage: &Stage) -> Vec<Disk> {
    let mut disks = recoveries_after(stage, saves_and_rewrites);
    disks.push(recovery_with_torn_tail(stage));
    disks
}

/// Starts again after each kind of step: once after a power cut, and once after the process alone
/// has been killed, which leaves what it had not synced open to the next cut.
pub fn recoveries_after(stage: &Stage, story: Story) -> Vec<Disk> {
    let sound = Stage { threads: stage.threads, ..Stage::default() };
    let steps = story(&sound)[0].state().steps.clone();
    let mut seen = HashSet::new();
    let mut disks = Vec::new();
    for (seed, run) in (0..).zip(steps.windows(5)) {
        let step = &run[4];
        if step.change.starts_with("sync") || !seen.insert((&run[0].change, &step.change)) {
            continue;
        }
        let cut = Cut { keeps_names: vec![true; 100], data_loss: DataLoss::Random(seed) };
        for image in [step.image.after(&cut), step.image.clone()] {
            disks.push(recovery(stage, image, step.promise.clone()));
        }
    }
    disks
}

fn recovery(stage: &Stage, image: Image, promise: Promise) -> Disk {
    let disk = stage.disk(image, promise);
    let mut machine = recover(&disk, stage.threads).unwrap();
    // What the server has come up with must not be lost in a second cut.
    machine.promise_all();
    machine.write_durably(1);
    disk
}

fn recovery_with_torn_tail(stage: &Stage) -> Disk {
    let mut machine = Stage::default().start(ALWAYS);
    machine.write_durably(1);
    let name = "/appendonlydir/appendonly.aof.1.incr.aof";
    let tail = b"*3\r\n$3\r\nSET\r\n$5\r\nke".to_vec();
    let torn = [contents(&machine.disk, name), tail.clone()].concat();
    Files::new(machine.disk.clone()).replace(Path::new(name), &torn).unwrap();
    let image = machine.disk.state().image.clone();
    recovery(stage, image, Promise { write: 1, kept: vec![tail.into()], directives: None })
}
