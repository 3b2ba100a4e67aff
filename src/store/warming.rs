//! Fills RAM after a restart from a checkpoint, in the background, with the values used last.
//!
//! Sorting the keys by age would take RAM for each. So the load sums the sizes of the values by
//! age, and a walk reads the values of the youngest ages that are sure to fit. The sizes are upper
//! bounds, so that leaves room, and further walks go on to older ages until RAM is full.

use std::ops::Range;

use super::Store;
use crate::keyspace::{Tick, Tour};
use crate::vm::tuning::{ENTRIES_PER_SLICE, SPARE_SHARE};

const CLASSES_PER_DOUBLING: u32 = 16;
/// A walk fills at least half of the room left, unless its values have changed since the checkpoint.
const MOST_WALKS: usize = 8;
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

    /// The classes from `first` on that fit in `room`, with at least one that has values. `None` if
    /// no values are that old.
    fn next_within(&self, first: usize, room: usize) -> Option<Range<usize>> {
        let first = first + self.0.get(first..)?.iter().position(|&bytes| bytes > 0)?;
        let totals = self.0[first..].iter().scan(0, |total: &mut u64, &bytes| {
            *total = total.saturating_add(bytes);
            Some(*total)
        });
        Some(first..first + totals.take_while(|&total| total <= room as u64).count().max(1))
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
    ages: Ages,
    /// Those that this walk reads.
    classes: Range<usize>,
    walks: usize,
}

impl Store {
    pub fn is_warming(&self) -> bool {
        self.warming.is_some()
    }

    pub(super) fn plan_warming(&mut self, ages: Ages, loaded_at: Tick) {
        let classes = ages.next_within(0, self.room_to_warm());
        self.warming = classes.map(|classes| Warming {
            tour: Tour::default(),
            loaded_at,
            ages,
            classes,
            walks: 1,
        });
    }

    /// Returns whether more could be done right away.
    pub(super) fn warm_some(&mut self) -> bool {
        if self.warming.is_none() || self.is_loading() {
            return false;
        }
        let room = self.room_to_warm();
        if room == 0 {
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
                if warming.classes.contains(&class_of(idle_ms)) {
                    vm.read_ahead(&self.keyspace, place);
                }
            }
            if !has_more {
                warming.walks += 1;
                let next = warming.ages.next_within(warming.classes.end, room);
                match next.filter(|_| warming.walks <= MOST_WALKS) {
                    Some(classes) => (warming.tour, warming.classes) = (Tour::default(), classes),
                    None => self.warming = None,
                }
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
        assert_eq!(ages.next_within(0, 299), Some(0..class_of(1000)));
        assert_eq!(ages.next_within(0, 400), Some(0..class_of(60_000) + 1));
        assert_eq!(ages.next_within(1, 1), Some(class_of(900)..class_of(900) + 1));
        assert_eq!(ages.next_within(class_of(60_000) + 1, 400), None);
        assert!((0..100_000).map(class_of).is_sorted());
    }
}
