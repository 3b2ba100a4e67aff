//! What hashes, sets and sorted sets have in common: elements that are found by name.

use std::ops::Range;

use super::long::LONGEST_INLINE;
use super::parts::{
    MOST_PREPARED, Part, PartResult, Parts, Ranked, Slot, count_prepared, or_roll_back,
};

/// The parts of this many names fit in a batch even if their elements are as long as any.
const FEW_NAMES: usize = 16;

/// One of the changes that a command makes together.
pub trait Change {
    fn name(&self) -> &[u8];

    /// The length of its longest element.
    fn longest(&self) -> usize;
}

impl Change for &[u8] {
    fn name(&self) -> &[u8] {
        self
    }

    fn longest(&self) -> usize {
        self.len()
    }
}

impl Change for (&[u8], &[u8]) {
    fn name(&self) -> &[u8] {
        self.0
    }

    fn longest(&self) -> usize {
        self.0.len().max(self.1.len())
    }
}

impl Change for (&[u8], f64) {
    fn name(&self) -> &[u8] {
        self.0
    }

    fn longest(&self) -> usize {
        self.0.len()
    }
}

pub trait Named: Ranked + Clone {
    /// A change with a longer element may need parts that were not prepared, or swap those out.
    const LONGEST_PREPARED: usize = LONGEST_INLINE;

    fn name_of<'i>(item: &'i Self::Item<'_>) -> &'i [u8];

    fn is_in_parts(&self) -> bool;

    /// The one part in which a name can be. `None` while the collection is packed.
    fn slot_for(&self, name: &[u8]) -> Option<Slot<'_, u32>>;

    #[inline]
    fn part_for(&self, name: &[u8]) -> Option<Part<'_>> {
        self.slot_for(name).map(|slot| slot.part)
    }

    /// How many of the first names can have their parts read in one batch.
    #[inline]
    fn batch_len(&self, parts: &Parts<'_>, names: impl ExactSizeIterator<Item: Change>) -> usize {
        if names.len() <= FEW_NAMES || !self.is_in_parts() || !parts.has_swapped() {
            return MOST_PREPARED;
        }
        count_prepared(names.map(|it| self.slot_for(it.name()).map_or(0, |slot| slot.size)))
    }

    /// Removes an element and says whether it was there.
    fn remove(&mut self, parts: &mut Parts<'_>, name: &[u8]) -> PartResult<bool>;

    /// One step of a scan. Shows `visit` about `count` elements, or all of a packed collection, and
    /// returns the next cursor.
    fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
        visit: impl FnMut(&mut Parts<'_>, Self::Item<'_>) -> PartResult<()>,
    ) -> PartResult<u64>;

    /// Reads the parts in which these names are looked up, in one batch.
    #[inline]
    fn check_names<'n>(
        &self,
        parts: &mut Parts<'_>,
        names: impl Iterator<Item = &'n [u8]> + Clone,
    ) -> PartResult<()> {
        parts.check(names.filter_map(|name| self.part_for(name)))
    }

    /// Reads all the parts that removing these names would change.
    fn check_removal<'n>(
        &self,
        parts: &mut Parts<'_>,
        names: impl Iterator<Item = &'n [u8]> + Clone,
    ) -> PartResult<()> {
        self.check_names(parts, names)
    }

    /// Lets `look_up` look each name up, with their parts read in batches.
    #[inline]
    fn for_each_name<'n>(
        &self,
        parts: &mut Parts<'_>,
        mut names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
        mut look_up: impl FnMut(&mut Parts<'_>, &'n [u8]) -> PartResult<()>,
    ) -> PartResult<()> {
        while names.len() > 1 && self.is_in_parts() {
            let batch = self.batch_len(parts, names.clone());
            self.check_names(parts, names.clone().take(batch))?;
            names.by_ref().take(batch).try_for_each(|name| look_up(parts, name))?;
            parts.make_room();
        }
        names.try_for_each(|name| look_up(parts, name))
    }

    /// Applies every one of `changes`, or none, and counts those for which `apply` says true.
    /// `prepare` must read all the parts that applying the changes which it is shown could need.
    #[inline]
    fn change_all<Changes: ExactSizeIterator<Item: Change> + Clone>(
        &mut self,
        parts: &mut Parts<'_>,
        mut changes: Changes,
        prepare: impl Fn(&Self, &mut Parts<'_>, std::iter::Take<Changes>) -> PartResult<()>,
        mut apply: impl FnMut(&mut Self, &mut Parts<'_>, Changes::Item) -> PartResult<bool>,
    ) -> PartResult<usize> {
        let is_prepared = changes.len() > 1 && self.is_in_parts();
        let mut batch = self.batch_len(parts, changes.clone());
        let has_long = || changes.clone().any(|it| it.longest() > Self::LONGEST_PREPARED);
        let may_fail_halfway =
            is_prepared && changes.len() > batch || changes.len() > 1 && has_long();
        or_roll_back(self, may_fail_halfway, |this| {
            let mut count = 0;
            loop {
                if is_prepared {
                    prepare(this, parts, changes.clone().take(batch))?;
                }
                for change in changes.by_ref().take(batch) {
                    count += usize::from(apply(this, parts, change)?);
                }
                if changes.len() == 0 {
                    return Ok(count);
                }
                if is_prepared {
                    parts.make_room();
                    batch = this.batch_len(parts, changes.clone());
                }
            }
        })
    }

    /// Once a part has been emptied, names that it did not have lead to its neighbour. If that one is
    /// swapped, it was not prepared, and so has none of the names that were. That does not follow once
    /// long elements have come into play, since those swap other parts out.
    #[inline]
    fn is_beyond_prepared(&self, parts: &Parts<'_>, name: &[u8]) -> bool {
        self.part_for(name).is_some_and(|part| !parts.is_loaded(part)) && !parts.has_met_stubs()
    }

    /// Removes all of `names`, or none, and counts those that were there.
    #[inline]
    fn remove_all<'n>(
        &mut self,
        parts: &mut Parts<'_>,
        names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    ) -> PartResult<usize> {
        let is_prepared = names.len() > 1;
        let remove = |this: &mut Self, parts: &mut Parts<'_>, name| {
            let is_absent = is_prepared && this.is_beyond_prepared(parts, name);
            if is_absent { Ok(false) } else { this.remove(parts, name) }
        };
        self.change_all(parts, names, |this, parts, names| this.check_removal(parts, names), remove)
    }
}

/// The ranks for one step of a scan of a packed collection, which is its only step.
pub(super) fn whole_scan(len: usize) -> (u64, Range<usize>) {
    (0, 0..len)
}
