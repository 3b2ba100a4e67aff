//! Runs everything at once for a long time, checks every value, and fails if anything creeps or
//! RSS passes its bound.
//!
//! ```sh
//! PAGEDIS_SOAK_SECONDS=1800 cargo test --release --test soak -- --nocapture
//! ```
//!
//! Without that variable it is a short smoke test. `PAGEDIS_SERVER` names another build of the
//! server, and `PAGEDIS_SOAK_SEED` gives other commands.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

// Public, because this program uses only a part of it.
#[path = "../server/support/mod.rs"]
pub mod support;

mod crowd;
mod exchange;
mod gauges;
mod models;
mod nuisances;
mod plan;
mod rounds;
mod volatile;
mod writer;

use std::time::Instant;

use gauges::{History, Sample};
use plan::Plan;
use rounds::Soak;
use support::{Mode, noise};

fn soak(mode: Mode, has_checkpoints: bool) {
    let (plan, started) = (Plan::from_environment(has_checkpoints), Instant::now());
    let mut soak = Soak::start(mode, &plan);
    // A first round allocates what a server then keeps, such as each command's histogram.
    soak.populate();
    soak.run_round();
    soak.flush();
    let mut history = History::new(mode, has_checkpoints, soak.sample());
    soak.populate();
    while history.rounds() < 2 || started.elapsed() < plan.length {
        soak.run_round();
        history.add(soak.sample());
    }
    soak.assert_all_was_exercised();
    soak.check_recovery();
    soak.flush();
    history.assert_no_creep();
    history.assert_back_at_base(soak.sample());
}

/// Cached scripts stand in for the leak, since they neither swap nor go with the keys.
#[test]
#[should_panic(expected = "the primary's used kB went from")]
fn a_small_leak_is_noticed() {
    let server = Plan::from_environment(false).start(Mode::Threaded, "--vm-pages 100000");
    let mut client = server.client();
    let mut history = History::new(Mode::Threaded, false, [Sample::take(&server, &mut client); 2]);
    for round in 0..2 {
        let text = noise(round, 500_000).escape_ascii().to_string().replace(']', "");
        client.call(&[b"SCRIPT", b"LOAD", format!("return [[{text}]]").as_bytes()]);
        history.add([Sample::take(&server, &mut client); 2]);
    }
    history.assert_no_creep();
}

#[test]
fn blocking() {
    soak(Mode::Blocking, false);
}

#[test]
fn threaded() {
    soak(Mode::Threaded, false);
}

#[test]
fn checkpoints_and_kills() {
    soak(Mode::Threaded, true);
}
