//! Starts servers and talks to them.

pub mod certificates;
mod client;
pub mod datasets;
mod reply;
mod server;

use std::time::{Duration, Instant};

pub use client::{Client, encode};
pub use reply::Reply;
pub use server::{Mode, Server, current_peers, free_port, in_both_modes};

/// Far longer than anything takes; it only keeps a broken test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls for something that the server does by itself.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
