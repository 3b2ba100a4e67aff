//! What the server notes about its own work, for INFO, SLOWLOG, LATENCY and MONITOR.

mod fields;
mod monitors;
mod stats;
mod surroundings;
mod timings;

pub use fields::Fields;
use monitors::Monitors;
pub use stats::Stats;
pub use surroundings::Surroundings;
use timings::Timings;
pub use timings::{Spikes, Timing};

use smallvec::SmallVec;

use crate::clients::{Client, Delay};
use crate::clock::Now;
use crate::commands::Row;
use crate::config::Config;
use crate::resp::Request;

pub struct Metrics {
    pub stats: Stats,
    pub timings: Timings,
    pub monitors: Monitors,
}

impl Metrics {
    pub fn new(commands: usize, config: &Config, now: Now) -> Self {
        Self {
            stats: Stats::new(commands, now),
            timings: Timings::new(config),
            monitors: Monitors::default(),
        }
    }

    /// For a command that was slow, or that waited for the swap file.
    #[inline(never)]
    pub fn note_timing(
        &mut self,
        client: &mut Client,
        row: Row,
        request: Request<'_>,
        timing: Timing,
        config: &Config,
        now: Now,
    ) {
        let parked = client.swap_wait.delays().into_iter().filter(|_| timing.parked_nanos > 0);
        let delays = parked.chain([(Delay::BlockingSwapIn, timing.blocking_nanos)]);
        let delays: SmallVec<[_; 3]> = delays.filter(|&(_, nanos)| nanos > 0).collect();
        if config.latency_tracking {
            delays.iter().for_each(|&(delay, nanos)| self.stats.note_delay(delay, nanos));
        }
        self.timings.note_call(client, row, request, timing.nanos, &delays, now);
        // A command inside EXEC must leave the wait of EXEC itself to be noted.
        if timing.parked_nanos == client.swap_wait.total_nanos() {
            client.swap_wait.clear();
        }
    }
}
