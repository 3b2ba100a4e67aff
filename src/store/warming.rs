//! Fills RAM after a restart from a checkpoint, in the background, with the values used last.
//!
//! Sorting the keys by age would take RAM for each. So the load sums the sizes of the values by
//! age, which gives the greatest age that fits, and one walk reads the values that are younger.

use super::Store;
use crate::keyspace::{Tick, Tour};
use crate::vm::tuning::{ENTRIES_PER_SLICE, SPARE_SHARE};

const CLASSES_PER_DOUBLING: u32 = 16;
const ENTRIES_PER_STEP: usize = 32;

/// The size of the swapped values in each class of age.
#[derive(Default)]
pub(super) struct Ages(Vec<u64>);

impl Ages {
    #[inline]
    pub fn note(&mut self, idle_ms: u64, value_bytes: usize) {
        let class = class_of(idle_ms);
        if class >= self.0.len() {
            self.0.resize(class + 1, 0);
        }
        self.0[class] = self.0[class].saturating_add(value_bytes as u64);
    }

    /// How many of the youngest classes fit in `room`.
    fn classes_within(&self, mut room: u64) -> usize {
        self.0
            .iter()
            .take_while(|&&bytes| room.checked_sub(bytes).map(|it| room = it).is_some())
            .count()
    }
}

/// Classes grow with age, so that each spans a like share of it.
#[inline]
fn class_of(idle_ms: u64) -> usize {
    let shift = (idle_ms / u64::from(CLASSES_PER_DOUBLING)).checked_ilog2().unwrap_or(0);
    (u64::from(shift * CLASSES_PER_DOUBLING) + (idle_ms >> shift)) as usize
}

pub(super) struct Warming {
    tour: Tour,
    /// The time that ages are counted up to.
    loaded_at: Tick,
    classes: usize,
}

impl Store {
    pub fn is_warming(&self) -> bool {
        self.warming.is_some()
    }

    pub(super) fn plan_warming(&mut self, ages: &Ages, loaded_at: Tick) {
        // The sizes are upper bounds, by half on average. The walk stops anyway once RAM is full.
        let classes = ages.classes_within(self.room_to_warm() as u64 / 2 * 3);
        self.warming = Some(Warming { tour: Tour::default(), loaded_at, classes });
    }

    /// Returns whether more could be done right away.
    pub(super) fn warm_some(&mut self) -> bool {
        if self.warming.is_none() || self.is_loading() {
            return false;
        }
        if self.room_to_warm() == 0 {
            self.warming = None;
        }
        let (Some(warming), Some(vm)) = (&mut self.warming, &mut self.vm) else { return false };
        let mut places = Vec::new();
        for _ in 0..ENTRIES_PER_SLICE / ENTRIES_PER_STEP {
            if !vm.may_read_ahead() {
                break;
            }
            let has_more = self.keyspace.tour(&mut warming.tour, ENTRIES_PER_STEP, &mut places);
            for place in places.drain(..) {
                let idle_ms = warming.loaded_at.millis_since(self.keyspace[place].access().last);
                if class_of(idle_ms) < warming.classes {
                    vm.read_ahead(&self.keyspace, place);
                }
            }
            if !has_more {
                self.warming = None;
                break;
            }
        }
        vm.run_jobs_if_blocking(&mut self.keyspace, self.now);
        vm.drop_unheld(&mut self.keyspace);
        vm.may_read_ahead()
    }

    fn room_to_warm(&self) -> usize {
        let threshold = self.swap_threshold();
        (threshold - threshold / SPARE_SHARE).saturating_sub(self.used_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_youngest_classes_are_chosen_for_as_long_as_they_fit() {
        let mut ages = Ages::default();
        for idle_ms in [0, 900, 1000, 60_000] {
            ages.note(idle_ms, 100);
        }
        let classes = ages.classes_within(299);
        assert!(class_of(900) < classes && class_of(1000) >= classes);
        assert!(class_of(60_000) < ages.classes_within(400));
        assert!((0..100_000).map(class_of).is_sorted());
    }
}
