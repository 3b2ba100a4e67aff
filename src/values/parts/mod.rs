//! How a big value is cut into parts, which swap in and out one by one.
//!
//! A part is a self-contained byte string of about `vm-part-size`. A value's [`Directory`] lists
//! its parts and counts their elements. While the value is small the directory holds the parts
//! itself, and the value swaps whole. After that they are kept by a [`PartStore`], and only the
//! directory stays in RAM.

mod directory;
mod node;
mod owners;
mod patch;
mod sorter;
mod tree;
mod walk;

use std::sync::Arc;

pub use directory::{Directory, Path, Slot};
pub use node::Part;
pub use owners::{Owners, PartId};
pub use patch::{Changed, Replacement, apply_patch};
pub use sorter::{Record, Sorter};
pub use tree::{Appender, Order, Position, Tree};
pub use walk::{End, Layout, Ranked, Share};

use super::long::{LongTexts, Stub};
use super::{Limits, Value};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PartError {
    /// The command has changed nothing, and is run again once its parts have been swapped in.
    #[error("the part is not in RAM")]
    NotLoaded,
    #[error("{0}")]
    Unreadable(Box<str>),
}

pub type PartResult<T> = Result<T, PartError>;

/// Keeps the parts of big values, in RAM or out of it.
pub trait PartStore {
    fn limits(&self) -> &Limits;

    fn owners(&mut self) -> &mut Owners;

    /// Those of [`Self::owners`].
    fn long_texts(&self) -> &LongTexts;

    /// The new part has one owner.
    fn create(&mut self, bytes: Vec<u8>) -> PartId;

    /// Frees a part that has no owner left, without reading it.
    fn destroy(&mut self, id: PartId);

    /// False if every part is sure to be in RAM.
    fn has_swapped(&self) -> bool;

    /// A swapped part may be loaded all the same, for the running command alone.
    fn is_swapped(&self, id: PartId) -> bool;

    fn is_loaded(&self, id: PartId) -> bool;

    /// Asks for several parts in one batch of reads. A damaged one is not reported yet.
    fn expect(&mut self, ids: &[PartId]) -> PartResult<()>;

    /// Fails as [`Self::read`] would, but does not count as a use of the part.
    fn check(&mut self, id: PartId) -> PartResult<()>;

    fn read(&mut self, id: PartId) -> PartResult<&[u8]>;

    /// [`Self::read`] for a part that is to be kept without a copy. `None` unless it is in RAM.
    fn lend(&mut self, _: PartId) -> Option<Arc<Value>> {
        None
    }

    /// Calls `change` once, on a part that has been created or read since the last [`Self::make_room`].
    fn change(&mut self, id: PartId, change: &mut dyn FnMut(&mut Vec<u8>) -> Changed);

    /// Swaps out whatever is over the memory limit. Long operations call it between their steps.
    fn make_room(&mut self);
}

/// What an operation on a value is given, to reach the value's parts and the limits on its form.
pub enum Parts<'a> {
    Stored(&'a mut dyn PartStore),
    /// There is no store, as on a worker's thread, so the value stays whole however big it grows.
    Whole(&'a Limits),
}

impl Parts<'_> {
    /// For reading a value that is not in parts.
    pub fn none() -> Self {
        Self::Whole(&Limits::NONE)
    }

    #[inline]
    pub fn limits(&self) -> &Limits {
        match self {
            Self::Stored(store) => store.limits(),
            Self::Whole(limits) => limits,
        }
    }

    /// Whether a value of this many bytes belongs in the store, part by part.
    #[inline]
    pub fn splits(&self, bytes: usize) -> bool {
        matches!(self, Self::Stored(store) if bytes > store.limits().largest_whole())
    }

    pub fn make_room(&mut self) {
        if let Self::Stored(store) = self {
            store.make_room();
        }
    }

    #[inline]
    pub fn has_swapped(&self) -> bool {
        matches!(self, Self::Stored(store) if store.has_swapped())
    }

    pub fn is_loaded(&self, part: Part<'_>) -> bool {
        match (self, part) {
            (Self::Stored(store), Part::Stored(id)) => store.is_loaded(id),
            _ => true,
        }
    }

    #[inline]
    pub fn read<'p>(&'p mut self, part: Part<'p>) -> PartResult<&'p [u8]> {
        match part {
            Part::Inline(bytes) => Ok(bytes),
            Part::Stored(id) => self.store().read(id),
        }
    }

    /// Asks for these parts in one batch of reads.
    pub fn expect<'p>(&mut self, wanted: impl Iterator<Item = Part<'p>>) -> PartResult<()> {
        let ids: smallvec::SmallVec<[PartId; 16]> = wanted.filter_map(Part::id).collect();
        if ids.is_empty() { Ok(()) } else { self.store().expect(&ids) }
    }

    /// The same, and fails unless each can be read.
    #[inline]
    pub fn check<'p>(&mut self, wanted: impl Iterator<Item = Part<'p>>) -> PartResult<()> {
        let ids: smallvec::SmallVec<[PartId; 16]> = wanted.filter_map(Part::id).collect();
        if ids.len() > 1 {
            self.store().expect(&ids)?;
        }
        ids.into_iter().try_for_each(|id| self.store().check(id))
    }

    /// Runs `step` for each item, and goes on past parts that are not in RAM, so that all of those
    /// are asked for together.
    pub fn gather<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut step: impl FnMut(&mut Self, T) -> PartResult<()>,
    ) -> PartResult<()> {
        let mut outcome = Ok(());
        for item in items {
            match step(self, item) {
                Err(PartError::NotLoaded) => outcome = Err(PartError::NotLoaded),
                other => other?,
            }
        }
        outcome
    }

    #[inline]
    pub(super) fn store(&mut self) -> &mut dyn PartStore {
        match self {
            Self::Stored(store) => *store,
            Self::Whole(_) => unreachable!("a value in parts is used only with its store"),
        }
    }

    /// Stores a new part, which owns the texts of its stubs.
    fn create(&mut self, bytes: Vec<u8>) -> PartId {
        let stubs = self.has_met_stubs().then(|| stubs_in(&bytes));
        let store = self.store();
        let id = store.create(bytes);
        if let Some(stubs) = stubs {
            store.owners().long_texts.assign(id, &stubs);
        }
        id
    }

    /// Gives up one claim to a stored part.
    fn release(&mut self, id: PartId) {
        let store = self.store();
        if store.owners().release(id) {
            store.destroy(id);
        }
    }
}

fn stubs_in(part: &[u8]) -> Vec<Stub> {
    Stub::all_in(part).map(|(_, stub)| stub).collect()
}

/// The most elements that one change looks up beforehand, keeping their parts in RAM, in order to
/// be sure that it cannot fail halfway. A bigger change runs under [`or_roll_back`].
pub const MOST_PREPARED: usize = 256;
/// As many parts of the usual size.
const MOST_PREPARED_BYTES: usize = 2 << 20;

/// How many of the first parts of these sizes can be kept in RAM together: at least one.
pub fn count_prepared(sizes: impl Iterator<Item = usize>) -> usize {
    let totals = sizes.take(MOST_PREPARED).scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    totals.take_while(|&total| total <= MOST_PREPARED_BYTES).count().max(1)
}

/// A command that adds more than this to a value stops in between, so that the value can swap.
pub const STEP_BYTES: usize = 1 << 20;

/// How many of the first elements of these sizes make one such step: at least one, if there is any.
#[inline]
pub fn count_in_one_step(mut sizes: impl ExactSizeIterator<Item = usize>) -> usize {
    const ROW_BYTES: usize = 32;
    let (len, mut bytes) = (sizes.len(), 0);
    let last = sizes.position(|size| {
        bytes += ROW_BYTES + size;
        bytes > STEP_BYTES
    });
    last.map_or(len, |last| last + 1)
}

/// Runs `change`. If it fails, and `may_fail_halfway`, the value is put back as it was. That costs
/// a copy of each part that is changed.
#[inline]
pub fn or_roll_back<T: Clone, R, E>(
    value: &mut T,
    may_fail_halfway: bool,
    change: impl FnOnce(&mut T) -> Result<R, E>,
) -> Result<R, E> {
    let frozen = may_fail_halfway.then(|| value.clone());
    let outcome = change(value);
    if let (Err(_), Some(frozen)) = (&outcome, frozen) {
        *value = frozen;
    }
    outcome
}

/// Unwraps the result of an operation on a value that is not in parts, which cannot fail.
#[inline]
pub fn whole<T>(result: PartResult<T>) -> T {
    result.expect("a value that is not in parts has nothing to swap in")
}
