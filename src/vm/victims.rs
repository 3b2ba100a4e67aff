//! Chooses the values that leave RAM: by swappability, age × ln(1 + size), as Redis 2.x did.
//!
//! It takes a window of resident values and swaps out the best fifth, so each victim costs five
//! samples however few values are resident.

use super::tuning::{ENTRIES_PER_SLICE, SAMPLES_PER_VICTIM};
use crate::clock::Now;
use crate::keyspace::{Entry, Group, Keyspace, Place, Tick};

/// Values sampled together, so that their cache misses overlap.
const WINDOW: usize = 32 * SAMPLES_PER_VICTIM;
/// After this many samples in a row of which none can go, there is taken to be no victim.
const MOST_FRUITLESS_SAMPLES: usize = ENTRIES_PER_SLICE / 8;

struct Candidate {
    swappability: f32,
    bytes: usize,
    place: Place,
}

/// One search for victims that together free so many bytes.
pub(super) struct VictimSearch {
    wanted_bytes: usize,
    now: Tick,
    samples: usize,
    fruitless_samples: usize,
    window: Vec<Place>,
    /// The best of the latest window. The very best is last.
    chosen: Vec<Candidate>,
}

impl VictimSearch {
    pub fn new(wanted_bytes: usize, now: Now) -> Self {
        Self {
            wanted_bytes,
            now: Tick::at(now.steady_ms()),
            samples: 0,
            fruitless_samples: 0,
            window: Vec::new(),
            chosen: Vec::new(),
        }
    }

    /// Call before going on in another group.
    pub fn restart(&mut self) {
        self.fruitless_samples = 0;
    }

    pub fn is_satisfied(&self) -> bool {
        self.wanted_bytes == 0
    }

    /// Whether a group of this size seems to have no value left that can go.
    pub fn has_run_dry(&self, population: usize) -> bool {
        self.fruitless_samples >= population.min(MOST_FRUITLESS_SAMPLES)
    }

    pub fn samples(&self) -> usize {
        self.samples
    }

    /// Chooses the next victims from a new window, among the values that `may_go`.
    pub fn sample(
        &mut self,
        keyspace: &mut Keyspace,
        group: Group,
        may_go: impl Fn(&Keyspace, &Entry) -> bool,
    ) {
        self.window.clear();
        self.chosen.clear();
        keyspace.sample(group, WINDOW, &mut self.window);
        self.samples += self.window.len();
        for &place in &self.window {
            let entry = &keyspace[place];
            if may_go(keyspace, entry) {
                let bytes = entry.value_bytes();
                // Half a tick on every age, so that size decides among the very newest.
                let age = self.now.millis_since(entry.access().last) + Tick::MILLIS / 2;
                let swappability = age as f32 * (bytes as f32 + 1.0).ln();
                self.chosen.push(Candidate { swappability, bytes, place });
            }
        }
        if self.chosen.is_empty() {
            self.fruitless_samples += self.window.len();
        } else {
            self.fruitless_samples = 0;
            self.keep_best(keyspace.count(group));
        }
    }

    /// `None` when enough has been taken, or another window is needed.
    pub fn next_victim(&mut self) -> Option<Place> {
        let victim = self.chosen.pop().filter(|_| !self.is_satisfied())?;
        self.wanted_bytes = self.wanted_bytes.saturating_sub(victim.bytes);
        Some(victim.place)
    }

    fn keep_best(&mut self, population: usize) {
        let chosen = &mut self.chosen;
        let mean_bytes = chosen.iter().map(|it| it.bytes).sum::<usize>() / chosen.len();
        // If even twice the estimate of all their bytes would not be enough, there is no choosing.
        let all_must_go = mean_bytes.saturating_mul(population) < self.wanted_bytes / 2;
        let count = chosen.len().div_ceil(SAMPLES_PER_VICTIM);
        let best_first = |a: &Candidate, b: &Candidate| b.swappability.total_cmp(&a.swappability);
        if !all_must_go && count < chosen.len() {
            chosen.select_nth_unstable_by(count, best_first);
            chosen.truncate(count);
        }
        chosen.sort_unstable_by(|a, b| best_first(b, a));
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Rig, at};
    use super::*;
    use crate::keyspace::Access;

    #[test]
    fn the_oldest_values_that_may_go_are_taken_until_there_are_enough() {
        let mut rig = Rig::new();
        for tick in 0..100 {
            let place = rig.add(&tick.to_string());
            let access = Access { last: Tick(tick), frequency: 0 };
            rig.keyspace.update(place, |entry| entry.set_access(access));
        }
        let mut search = VictimSearch::new(2500, at(5000));
        search.sample(&mut rig.keyspace, Group::Swappable, |_, entry| entry.key() != b"1");
        let victims = std::iter::from_fn(|| search.next_victim());
        let keys: Vec<_> = victims.map(|place| rig.keyspace[place].key()).collect();
        assert_eq!(keys, [b"0", b"2", b"3"]);
    }
}
