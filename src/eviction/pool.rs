//! Approximate LRU, LFU and TTL order: a few samples for each eviction feed a pool of the best
//! candidates seen so far.

use super::Usage;
use crate::clock::Now;
use crate::config::{Config, EvictionPolicy};
use crate::keyspace::{Entry, Group, Keyspace, Place, TableId, Tick};

const POOL_SIZE: usize = 16;
/// After this many samples in a row that the policy may not evict, there is taken to be no victim.
const MOST_FRUITLESS_SAMPLES: usize = 1 << 10;

/// The keys that are worth evicting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Among {
    All,
    /// Those whose values take RAM.
    Resident,
}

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
        let samples = config.maxmemory_samples.max(1);
        Self { policy, samples, usage: Usage::new(config), pool: Vec::new(), sample: Vec::new() }
    }

    /// `None` if the policy leaves nothing to evict.
    pub fn choose(
        &mut self,
        keyspace: &mut Keyspace,
        among: Among,
        now: Now,
        random: &mut fastrand::Rng,
    ) -> Option<Place> {
        let (group, order) = self.policy?;
        let sampled_group = if among == Among::Resident { Group::Swappable } else { group };
        let is_eligible = |entry: &Entry| {
            (group == Group::All || entry.expires_at().is_some())
                && (among == Among::All || !entry.is_swapped())
        };
        // A pool of stale candidates can turn a round's samples away, so there are spare rounds.
        let most_samples = keyspace.count(sampled_group).min(MOST_FRUITLESS_SAMPLES);
        for _ in 0..most_samples.div_ceil(self.samples) + POOL_SIZE.min(most_samples) {
            self.sample.clear();
            keyspace.sample(sampled_group, self.samples, &mut self.sample);
            // A part is no key. The RAM that parts take is freed by evicting values in parts.
            let sampled = self.sample.len();
            self.sample.retain(|place| place.table != keyspace.parts_table());
            keyspace.sample(Group::InParts, sampled - self.sample.len(), &mut self.sample);
            self.sample.retain(|&place| is_eligible(&keyspace[place]));
            if matches!(order, Order::Random) && !self.sample.is_empty() {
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
                        && is_eligible(entry)
                };
                if let Some(place) = keyspace.find(table, hash, is_unchanged) {
                    return Some(place);
                }
            }
        }
        None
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
        let access = entry.access();
        let tick = Tick::at(now.steady_ms());
        let last_used = (now.steady_ms() / Tick::MILLIS * Tick::MILLIS) as i64
            - tick.millis_since(access.last) as i64;
        match order {
            Order::Recency | Order::Random => (0, last_used),
            Order::Frequency => (self.usage.frequency(access, tick), last_used),
            Order::Expiry => (0, entry.expires_at().unwrap_or(i64::MAX)),
        }
    }
}
