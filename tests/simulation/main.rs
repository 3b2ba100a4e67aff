//! Random commands against a server that swaps, and a twin that does not. Swap jobs are held,
//! reordered and failed under real memory limits, while snapshots, the AOF and a replica race with
//! it all. Replies must agree, every copy of the data must be whole, and every used page must have
//! exactly one owner. Some seeds have tiny parts, each of which must belong to a key.
//!
//! Everything follows from the seed. `SEEDS=5000..5001` replays one run, `SEEDS=0..100000` soaks.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

mod disk;
mod link;
mod node;
#[path = "../server/support/reply.rs"]
#[allow(dead_code)]
mod reply;
mod snapshot;
mod twin;
mod workload;
mod world;

use pagedis::values::{Kind, adopt_hash_key};
use world::{Coverage, Faults, World};

const STEPS: usize = 500;

/// Runs each seed, the odd ones in blocking mode.
fn simulate(faults: Faults) -> Option<Coverage> {
    assert!(adopt_hash_key([1, 2]));
    let chosen = std::env::var("SEEDS").ok();
    let (first, end) = chosen.as_deref().unwrap_or("0..20").split_once("..").unwrap();
    let mut coverage = Coverage::default();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let mut world = World::new(seed, faults, &mut coverage);
        (0..STEPS).for_each(|_| world.step());
        world.finish();
    }
    println!("{coverage:?}");
    // One run that is being replayed cannot be asked to reach everything.
    chosen.is_none().then_some(coverage).inspect(|it| {
        assert!(it.kinds_with_swapped_parts.len() == Kind::ALL.len());
        assert!(it.shared_parts > 0);
        // There, a low `maxmemory` leaves patches no room.
        assert!(it.patched_parts > 0 || faults == Faults::RefusedWrites);
    })
}

#[test]
fn reordered_jobs_change_no_reply() {
    if let Some(it) = simulate(Faults::None) {
        assert!(it.swap_ins > it.passed_through && it.passed_through > 0);
        assert!(it.served_while_blocked > 0 && it.most_keys > 4096);
    }
}

#[test]
fn refused_writes_lose_only_the_keys_that_are_evicted() {
    if let Some(it) = simulate(Faults::RefusedWrites) {
        assert!(it.write_errors > 0 && it.evicted > 0 && it.out_of_memory > 0);
    }
}

#[test]
fn a_lying_disk_gives_the_right_value_or_an_error_for_a_damaged_key() {
    if let Some(it) = simulate(Faults::Damage) {
        assert!(it.unreadable > 0);
    }
}
