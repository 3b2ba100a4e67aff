//! Draws random mixes of value sizes, types, client counts and speeds. Checks every reply, and that
//! RSS never passes `vm-max-memory` + 48 MB.
//!
//! ```sh
//! PAGEDIS_MIX_SECONDS=3600 cargo test --release --test mixes -- --nocapture
//! ```
//!
//! Without that variable it runs a few small mixes. `PAGEDIS_MIX_SEED` is the seed of the first, and
//! each has the next. A mix's seed, which it prints, gives the same clients and requests again.

// A failed unwrap in a helper is a failed test.
#![allow(clippy::unwrap_used)]

// Public, because this program uses only a part of it.
#[path = "../server/support/mod.rs"]
pub mod support;

mod crowd;
mod work;

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crowd::Crowd;
use support::{Mode, Server};

const MB: usize = 1 << 20;

/// Its clients have about `bytes` of requests and replies outstanding in all.
fn run_mix(seed: u64, bytes: usize, length: Duration) {
    let random = &mut Rng::with_seed(seed);
    let limit = random.choice([2, 8, 16, 32, 64]).unwrap() * MB;
    let mode = random.choice([Mode::Blocking, Mode::Threaded, Mode::Threaded]).unwrap();
    let appends = random.choice(["no", "no", "yes"]).unwrap();
    let has_replica = random.u8(..4) == 0;
    let io_threads = [1, 3, 1, 8][seed as usize % 4];
    let count = random.usize(1..=4);
    let crowds: Vec<_> = (0..count).map(|_| Crowd::draw(random, bytes / count)).collect();
    println!("seed {seed}: {} MB, {mode:?}, AOF {appends}, replica {has_replica}", limit / MB);
    println!("  io-threads {io_threads}");
    crowds.iter().for_each(|crowd| println!("  {crowd:?}"));

    let directives = format!(
        "--vm-max-memory {limit} --vm-page-size 512 --vm-pages 8000000 --appendonly {appends} \
         --client-output-buffer-limit 'pubsub 0 0 0' --io-threads {io_threads}"
    );
    let server = Server::start(mode, &directives);
    let replica = has_replica.then(|| {
        Server::start(mode, &format!("{directives} --replicaof 127.0.0.1 {}", server.port))
    });
    let ends = Instant::now() + length;
    std::thread::scope(|scope| {
        for (index, crowd) in crowds.iter().enumerate() {
            crowd.start(scope, &server, index, random, ends);
        }
    });
    if let Some(replica) = replica {
        let mut client = server.client();
        client.expect("SET last 1", "+OK");
        client.expect("WAIT 1 0", ":1");
        assert_eq!(replica.client().run("DBSIZE"), client.run("DBSIZE"));
        replica.assert_kept_within(limit);
    }
    server.assert_kept_within(limit);
}

#[test]
fn rss_keeps_its_bound_under_random_mixes() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let first = number("PAGEDIS_MIX_SEED").unwrap_or(0);
    let Some(seconds) = number("PAGEDIS_MIX_SECONDS") else {
        return (first..first + 3).for_each(|seed| run_mix(seed, 64 * MB, Duration::ZERO));
    };
    let ends = Instant::now() + Duration::from_secs(seconds);
    let seeds = (first..).take_while(|_| Instant::now() < ends);
    let fails =
        |&seed: &u64| catch_unwind(|| run_mix(seed, 256 * MB, Duration::from_secs(2))).is_err();
    let failed: Vec<_> = seeds.filter(fails).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
