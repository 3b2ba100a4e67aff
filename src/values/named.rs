//! What hashes, sets and sorted sets have in common: elements that are found by name.

use std::iter::{Map, Take};
use std::ops::Range;

use either::Either;

use super::long::LONGEST_INLINE;
use super::parts::{
    MOST_PREPARED, Part, PartResult, Parts, Ranked, STEP_BYTES, Slot, Sorter, count_in_one_step,
    count_prepared, or_roll_back,
};
use super::table::hash_of;

/// The parts of this many names fit in a batch even if their elements are as long as any.
const FEW_NAMES: usize = 16;

/// All of a command's changes, or the next few of them in the order of a table.
type Reordered<ChangeAt, C> = Either<Map<Range<usize>, ChangeAt>, std::vec::IntoIter<C>>;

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
        changes: Changes,
        prepare: impl Fn(&Self, &mut Parts<'_>, Take<Changes>) -> PartResult<()>,
        apply: impl FnMut(&mut Self, &mut Parts<'_>, Changes::Item) -> PartResult<bool>,
    ) -> PartResult<usize> {
        let has_long = || changes.clone().any(|it| it.longest() > Self::LONGEST_PREPARED);
        let has_batches =
            || self.is_in_parts() && changes.len() > self.batch_len(parts, changes.clone());
        let may_fail_halfway = changes.len() > 1 && (has_batches() || has_long());
        or_roll_back(self, may_fail_halfway, |this| {
            change_in_batches(this, parts, changes, prepare, apply)
        })
    }

    /// The same for `len` changes whose order matters only among those of one name. Very many are
    /// sorted into the order of the table, so that each of its parts is read and written once, and
    /// those that they have passed can leave RAM.
    #[inline]
    fn change_in_any_order<C: Change + Clone, ChangeAt: Fn(usize) -> C + Clone>(
        &mut self,
        parts: &mut Parts<'_>,
        (len, change_at): (usize, ChangeAt),
        prepare: impl Fn(&Self, &mut Parts<'_>, Take<Reordered<ChangeAt, C>>) -> PartResult<()>,
        mut apply: impl FnMut(&mut Self, &mut Parts<'_>, C) -> PartResult<bool>,
    ) -> PartResult<usize> {
        let changes = (0..len).map(change_at.clone());
        if len <= 1 || fit_one_step(changes.clone()) {
            return self.change_all(parts, Either::Left(changes), prepare, apply);
        }
        or_roll_back(self, true, |this| {
            let (mut count, mut sorter) = (0, Sorter::default());
            for (index, change) in changes.enumerate() {
                // A packed collection keeps the order in which its names came.
                if sorter.is_empty() && !this.is_in_parts() {
                    count += usize::from(apply(this, parts, change)?);
                } else {
                    sorter.push(parts, hash_of(change.name()).into(), &[], &index.to_ne_bytes());
                }
            }
            let (mut left, mut step, mut step_bytes) = (sorter.len(), Vec::new(), 0);
            sorter.drain(parts, |parts, record| -> PartResult<()> {
                let index = usize::from_ne_bytes(record.value.try_into().expect("it is an index"));
                let change = change_at(index);
                (left, step_bytes) = (left - 1, step_bytes + change.longest());
                step.push(change);
                if left == 0 || step.len() == MOST_PREPARED || step_bytes > STEP_BYTES {
                    let changes = Either::Right(std::mem::take(&mut step).into_iter());
                    count += change_in_batches(this, parts, changes, &prepare, &mut apply)?;
                    parts.make_room();
                    step_bytes = 0;
                }
                Ok(())
            })?;
            Ok(count)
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

/// Whether all of these can be made without a pause for swapping.
#[inline]
pub fn fit_one_step(changes: impl ExactSizeIterator<Item: Change>) -> bool {
    changes.len() == count_in_one_step(changes.map(|change| change.longest()))
}

/// [`Named::change_all`], without its roll-back.
#[inline]
fn change_in_batches<T: Named, Changes: ExactSizeIterator<Item: Change> + Clone>(
    all: &mut T,
    parts: &mut Parts<'_>,
    mut changes: Changes,
    prepare: impl Fn(&T, &mut Parts<'_>, Take<Changes>) -> PartResult<()>,
    mut apply: impl FnMut(&mut T, &mut Parts<'_>, Changes::Item) -> PartResult<bool>,
) -> PartResult<usize> {
    let (is_prepared, mut count) = (changes.len() > 1 && all.is_in_parts(), 0);
    loop {
        let batch = all.batch_len(parts, changes.clone());
        if is_prepared {
            prepare(all, parts, changes.clone().take(batch))?;
        }
        for change in changes.by_ref().take(batch) {
            count += usize::from(apply(all, parts, change)?);
        }
        if changes.len() == 0 {
            return Ok(count);
        }
        if is_prepared {
            parts.make_room();
        }
    }
}

/// The ranks for one step of a scan of a packed collection, which is its only step.
pub(super) fn whole_scan(len: usize) -> (u64, Range<usize>) {
    (0, 0..len)
}
