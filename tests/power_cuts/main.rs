//! Cuts the power after every change that the server makes to its disk, and starts it again.
//!
//! `kill -9` leaves the page cache whole, so it cannot show that a sync is missing. Here a cut drops,
//! reorders and tears what was not synced, names included. `PAGEDIS_SEED` chooses other cuts.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

mod checkpoints;
mod disk;
mod image;
mod machine;
mod stalls;
mod stories;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagedis::filesystem::{Access, FileSystem};

use disk::{Disk, Faults, Promise};
use image::Image;
use machine::Machine;
use stories::{Stage, Story};

const ALWAYS: &str = "--appendonly yes --appendfsync always";

/// Starts the server as an operator would. Where a cut has left a hole in the part of the AOF that
/// was not synced, that means following the advice to cut the file there.
fn recover(disk: &Disk, threads: usize) -> Result<Machine, String> {
    let directives = disk.state().promise.directives.unwrap_or(ALWAYS);
    let mut machine = Machine::start(disk, threads, directives).or_else(|message| {
        let (path, offset) = advice_to_truncate(&message).ok_or(message.clone())?;
        disk.open(Path::new(path), Access::Append).unwrap().truncate(offset).unwrap();
        Machine::start(disk, threads, directives)
    })?;
    machine.verify().map(|()| machine)
}

fn advice_to_truncate(message: &str) -> Option<(&str, u64)> {
    let offset = message.split_once("at offset ")?.1.split_once(": zeros have taken")?.0;
    Some((message.split('"').nth(1)?, offset.parse().ok()?))
}

fn check(image: Image, promise: &Promise, threads: usize) -> Result<(), String> {
    let has = |kept: &Arc<Vec<u8>>| lasting_files(&image).iter().any(|(_, it)| it.ends_with(kept));
    if !promise.kept.iter().all(has) {
        return Err("a file that was not loaded is gone".into());
    }
    let written = recover(&Disk::new(image, promise.clone(), Faults::default()), threads)?.written;
    if written < promise.write {
        return Err(format!("write {} was acknowledged, but {written} is the last", promise.write));
    }
    Ok(())
}

/// All but temporary files, which start-up removes.
fn lasting_files(image: &Image) -> Vec<(PathBuf, Arc<Vec<u8>>)> {
    let files = image.named_files().filter(|(path, _)| !path.to_str().unwrap().contains("temp-"));
    files.map(|(path, contents)| (path.into(), Arc::clone(contents))).collect()
}

/// Returns how many different outcomes of a cut it has checked, or the first that lost something.
fn cut_at_every_step(disks: &[Disk], threads: usize) -> Result<usize, String> {
    let seed = std::env::var("PAGEDIS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut checked = HashSet::new();
    for disk in disks {
        let steps = disk.state().steps.clone();
        for (number, step) in steps.iter().enumerate() {
            for cut in step.image.possible_cuts(&mut random) {
                let image = step.image.after(&cut);
                let swap_file = image.durable_swap_file().cloned();
                if checked.insert((lasting_files(&image), swap_file, step.promise.clone())) {
                    check(image, &step.promise, threads).map_err(|loss| {
                        format!("after step {number}, {}, and {cut:?}: {loss}", step.change)
                    })?;
                }
            }
        }
    }
    Ok(checked.len())
}

fn assert_nothing_is_lost(stage: &Stage, stories: &[(&str, Story)]) {
    for (name, story) in stories {
        let outcomes = cut_at_every_step(&story(stage), stage.threads);
        println!("{name}: {} outcomes", outcomes.unwrap_or_else(|loss| panic!("{name}: {loss}")));
    }
}

#[test]
fn nothing_acknowledged_is_lost_in_blocking_mode() {
    assert_nothing_is_lost(&Stage { threads: 0, ..Stage::default() }, &stories::ALL);
}

#[test]
fn nothing_acknowledged_is_lost_in_threaded_mode() {
    assert_nothing_is_lost(&Stage { threads: 2, ..Stage::default() }, &stories::ALL);
}

#[test]
fn nothing_acknowledged_is_lost_with_checkpoints_in_blocking_mode() {
    assert_nothing_is_lost(&Stage { threads: 0, ..Stage::default() }, &checkpoints::ALL);
}

#[test]
fn nothing_acknowledged_is_lost_with_checkpoints_in_threaded_mode() {
    assert_nothing_is_lost(&Stage { threads: 2, ..Stage::default() }, &checkpoints::ALL[..2]);
}

#[test]
fn files_are_kept_where_there_are_no_links() {
    let faults = Faults { has_no_links: true, ..Faults::default() };
    assert_nothing_is_lost(&Stage { threads: 0, faults }, &[stories::ALL[1], stories::ALL[4]]);
}

/// This shows that the tests above can fail, and that the server makes no sync that it could spare.
#[test]
fn the_lack_of_any_kind_of_sync_is_caught() {
    let kinds_in = |story: Story| -> BTreeSet<String> {
        let disks = story(&Stage::default());
        disks.iter().flat_map(|disk| disk.state().kinds_of_sync.clone()).collect()
    };
    let stories = stories::ALL.iter().chain(&checkpoints::ALL[..1]);
    let stories: Vec<_> = stories.map(|&(_, story)| (story, kinds_in(story))).collect();
    let kinds: BTreeSet<_> = stories.iter().flat_map(|(_, kinds)| kinds).collect();
    let mut missed = Vec::new();
    for kind in kinds {
        let faults = Faults { ignored_sync: Some(kind.clone()), ..Faults::default() };
        let stage = Stage { threads: 0, faults };
        let mut with_kind = stories.iter().filter(|(_, kinds)| kinds.contains(kind));
        match with_kind.find_map(|(story, _)| cut_at_every_step(&story(&stage), 0).err()) {
            Some(loss) => println!("Without syncing {kind}: {loss}"),
            None => missed.push(kind),
        }
    }
    assert!(missed.is_empty(), "nothing was lost without syncing {missed:#?}");
}

#[test]
fn a_file_system_that_cannot_sync_folders_is_no_obstacle_but_one_that_fails_to_is() {
    let start = |error| {
        let faults = Faults { folder_sync_error: Some(error), ..Faults::default() };
        Machine::start(&Disk::new(Image::default(), Promise::default(), faults), 0, ALWAYS)
    };
    let mut machine = start(libc::EINVAL).unwrap();
    machine.write(1);
    machine.run("SAVE, DEBUG RELOAD");
    assert!(start(libc::EIO).err().unwrap().contains("Input/output error"));
}
