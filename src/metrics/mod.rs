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
pub use timings::Spikes;
use timings::Timings;

use crate::clock::Now;
use crate::config::Config;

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
}
