//! How a use of a key changes its access data.

use crate::config::Config;
use crate::keyspace::{Access, Tick};

/// A new key starts above zero, so that it has a chance to be used before it is evicted.
const INITIAL_FREQUENCY: u8 = 5;
const MINUTE_MILLIS: u64 = 60_000;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub counts_frequency: bool,
    log_factor: u32,
    decay_minutes: u32,
}

impl Usage {
    pub fn new(config: &Config) -> Self {
        Self {
            counts_frequency: config.maxmemory_policy.is_lfu(),
            log_factor: config.lfu_log_factor,
            decay_minutes: config.lfu_decay_time,
        }
    }

    pub fn first(now: Tick) -> Access {
        Access { last: now, frequency: INITIAL_FREQUENCY }
    }

    #[inline]
    pub fn touch(self, access: Access, now: Tick, random: &mut fastrand::Rng) -> Access {
        let mut frequency = access.frequency;
        if self.counts_frequency {
            frequency = self.frequency(access, now);
            let odds =
                u64::from(frequency.saturating_sub(INITIAL_FREQUENCY)) * u64::from(self.log_factor);
            frequency = frequency.saturating_add(u8::from(random.u64(..=odds) == 0));
        }
        Access { last: now, frequency }
    }

    /// The counter, less one for every `lfu-decay-time` minutes since the last use.
    ///
    /// Minutes are counted on the clock, as in Redis, so a key in constant use decays too.
    #[inline]
    pub fn frequency(self, access: Access, now: Tick) -> u8 {
        let into_minute = access.last.millis_since(Tick(0)) % MINUTE_MILLIS;
        let minutes = (into_minute + now.millis_since(access.last)) / MINUTE_MILLIS;
        let periods = minutes.checked_div(self.decay_minutes.into()).unwrap_or(0);
        access.frequency.saturating_sub(periods.try_into().unwrap_or(u8::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(log_factor: u32, decay_minutes: u32) -> Usage {
        Usage { counts_frequency: true, log_factor, decay_minutes }
    }

    #[test]
    fn the_counter_grows_as_redis_documents() {
        let table: [(u32, [u32; 4]); 4] = [
            (0, [104, 255, 255, 255]),
            (1, [18, 49, 255, 255]),
            (10, [10, 18, 142, 255]),
            (100, [8, 11, 49, 143]),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for (factor, expected) in table {
            let mut keys = [Usage::first(Tick(0)); 16];
            // Creating the key is the first hit.
            for (more_hits, expected) in [99, 900, 99_000, 900_000].into_iter().zip(expected) {
                for key in keys.iter_mut().filter(|key| key.frequency < u8::MAX) {
                    (0..more_hits)
                        .for_each(|_| *key = usage(factor, 1).touch(*key, Tick(0), &mut random));
                }
                let mean = keys.iter().map(|key| u32::from(key.frequency)).sum::<u32>() / 16;
                assert!(
                    mean.abs_diff(expected) <= 2 + expected / 12,
                    "factor {factor}: {mean}, not {expected}"
                );
            }
        }
    }

    #[test]
    fn the_counter_decays_by_the_minute_unless_told_not_to() {
        let access = Access { last: Tick(0), frequency: 20 };
        let after = |minutes: u64| Tick::at(minutes * MINUTE_MILLIS);
        assert_eq!(usage(10, 1).frequency(access, after(7)), 13);
        assert_eq!(usage(10, 2).frequency(access, after(7)), 17);
        assert_eq!(usage(10, 1).frequency(access, after(1000)), 0);
        assert_eq!(usage(10, 0).frequency(access, after(1000)), 20);
    }
}
