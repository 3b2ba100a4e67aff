//! Approximate LRU, LFU and TTL order: a few samples for each eviction feed a pool of the best
//! candidates seen so far.

use super::Usage;
use crate::clock::Now;
use crate::config::{Config, EvictionPolicy};
use crate::keyspace::{Entry, Group, Keyspace, Place, TableId, Tick};

const POOL_SIZE: usize = 16;

/// The lowest goes first. It does not change as time passes, except by LFU decay.
type Worth = (u8, i64);

#[derive(Clone, Copy)]
enum Order {
    Recency,
    Frequency,
    Expiry,
    Random,
}

struct Candidate {
    worth: Worth,
    table: TableId,
    hash: u64,
}

pub struct Evictor {
    /// `None` under `noeviction`.
    policy: Option<(Group, Order)>,
    samples: usize,
    usage: Usage,
    /// The best candidate is last.
    pool: Vec<Candidate>,
    sample: Vec<Place>,
}

impl Evictor {
    pub fn new(config: &Config) -> Self {
        let policy = match config.maxmemory_policy {
            EvictionPolicy::NoEviction => None,
            EvictionPolicy::AllKeysLru => Some((Group::All, Order::Recency)),
            EvictionPolicy::AllKeysLfu => Some((Group::All, Order::Frequency)),
            EvictionPolicy::AllKeysRandom => Some((Group::All, Order::Random)),
            EvictionPolicy::VolatileLru => Some((Group::Volatile, Order::Recency)),
            EvictionPolicy::VolatileLfu => Some((Group::Volatile, Order::Frequency)),
            EvictionPolicy::VolatileRandom => Some((Group::Volatile, Order::Random)),
            EvictionPolicy::VolatileTtl => Some((Group::Volatile, Order::Expiry)),
        };
        let (samples, usage) = (config.maxmemory_samples.max(1), Usage::new(config));
        Self { policy, samples, usage, pool: Vec::new(), sample: Vec::new() }
    }

    /// `None` if the policy leaves nothing to evict.
    pub fn choose(
        &mut self,
        keyspace: &mut Keyspace,
        now: Now,
        random: &mut fastrand::Rng,
    ) -> Option<Place> {
        let (group, order) = self.policy?;
        loop {
            self.sample.clear();
            keyspace.sample(group, self.samples, &mut self.sample);
            if self.sample.is_empty() || matches!(order, Order::Random) {
                return random.choice(&self.sample).copied();
            }
            for index in 0..self.sample.len() {
                let place = self.sample[index];
                self.offer(keyspace, place, self.worth(&keyspace[place], order, now));
            }
            while let Some(Candidate { worth, table, hash }) = self.pool.pop() {
                // It may have been used, deleted or made permanent since it was sampled.
                let is_unchanged = |entry: &Entry| {
                    keyspace.hash(entry.key()) == hash
                        && self.worth(entry, order, now) <= worth
                        && (group == Group::All || entry.expires_at().is_some())
                };
                if let Some(place) = keyspace.find(table, hash, is_unchanged) {
                    return Some(place);
                }
            }
        }
    }

    fn offer(&mut self, keyspace: &Keyspace, place: Place, worth: Worth) {
        if self.pool.len() == POOL_SIZE {
            if worth >= self.pool[0].worth {
                return;
            }
            self.pool.remove(0);
        }
        let candidate =
            Candidate { worth, table: place.table, hash: keyspace.hash(keyspace[place].key()) };
        self.pool.insert(self.pool.partition_point(|other| other.worth > worth), candidate);
    }

    #[inline]
    fn worth(&self, entry: &Entry, order: Order, now: Now) -> Worth {
        let (access, tick) = (entry.access(), Tick::at(now.steady_ms()));
        let last_used = (now.steady_ms() / Tick::MILLIS * Tick::MILLIS) as i64
            - tick.millis_since(access.last) as i64;
        match order {
            Order::Recency | Order::Random => (0, last_used),
            Order::Frequency => (self.usage.frequency(access, tick), last_used),
            Order::Expiry => (0, entry.expires_at().unwrap_or(i64::MAX)),
        }
    }
}
