//! The pages that hold one record.
//!
//! Invariant: every allocated extent has one owner: a key, a write job or a snapshot. A write job
//! keeps its extent until it completes, even if the key is deleted meanwhile. Freeing sooner would
//! let a late write land on pages that already hold another key's value.

use std::sync::Arc;

use super::Geometry;

/// Consecutive pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub first: u64,
    pub count: u64,
}

impl Run {
    pub fn end(self) -> u64 {
        self.first + self.count
    }
}

/// A record takes one run, unless the file is too fragmented to offer one.
#[derive(Clone, Debug)]
pub enum Runs {
    One(Run),
    /// At least two. An index tells by their number alone that each starts with a link.
    Several(Arc<[Run]>),
}

impl Runs {
    pub fn as_slice(&self) -> &[Run] {
        match self {
            Self::One(run) => std::slice::from_ref(run),
            Self::Several(runs) => runs,
        }
    }

    pub fn first_page(&self) -> u64 {
        self.as_slice().first().map_or(0, |run| run.first)
    }

    pub fn page_count(&self) -> u64 {
        self.as_slice().iter().map(|run| run.count).sum()
    }
}

/// All that is needed to read a record back.
#[derive(Clone, Debug)]
pub struct Location {
    pub runs: Runs,
    /// The low bits of the record's write order. A write can fail after it reported success and
    /// leave an older record with a sound checksum; this tells the two apart.
    pub stamp: u32,
    /// The RAM that the value takes once loaded, or up to twice that.
    pub value_bytes: usize,
}

impl Location {
    /// `None` unless a record could have these.
    #[inline]
    pub fn checked(runs: Runs, stamp: u32, value_bytes: usize) -> Option<Self> {
        let is_sound = stamp == stamp_of(stamp.into()) && value_bytes <= isize::MAX as usize / 2;
        is_sound.then_some(Self { runs, stamp, value_bytes })
    }
}

/// Ownership of a record's pages. Not `Clone`: freeing consumes it, so it cannot be freed twice.
#[derive(Debug)]
#[must_use = "dropping an extent leaks its pages"]
pub struct Extent(ExtentId);

impl Extent {
    /// Resumes the ownership that [`Self::into_id`] set aside.
    pub fn from_id(id: ExtentId) -> Self {
        Self(id)
    }

    /// For an owner that has room for eight plain bytes only.
    pub fn into_id(self) -> ExtentId {
        self.0
    }

    pub fn id(&self) -> ExtentId {
        self.0
    }
}

/// Names an extent without owning it. Each swapped key stores one, so it is a single word:
///
/// ```text
/// first page: 33 | stamp: 19 | expansion: 4 | page count: 8
/// ```
///
/// The value takes at most its pages' size, shifted left by the expansion. If a record's place
/// does not fit, the count is 0 and the rest is its first page, under which the allocator lists its
/// [`Location`]. That takes RAM, but little beside a record of 256 pages or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExtentId(pub u64);

const STAMP_BITS: u32 = 19;
const EXPANSION_BITS: u32 = 4;
const COUNT_BITS: u32 = 8;
const FIRST_PAGE_BITS: u32 = u64::BITS - STAMP_BITS - EXPANSION_BITS - COUNT_BITS;

pub(super) fn stamp_of(order: u64) -> u32 {
    (order % (1 << STAMP_BITS)) as u32
}

pub(super) enum Unpacked {
    Direct(Location),
    Listed { first_page: u64 },
}

impl ExtentId {
    /// `None` if one word cannot say it all, so that the location must be listed.
    pub fn direct(geometry: Geometry, location: &Location) -> Option<Self> {
        let Runs::One(run) = location.runs else { return None };

        let ratio = (location.value_bytes as u64).div_ceil(run.count * geometry.page_size);
        let expansion = u64::from(ratio.next_power_of_two().ilog2());
        let fits = run.first >> FIRST_PAGE_BITS == 0
            && run.count >> COUNT_BITS == 0
            && expansion >> EXPANSION_BITS == 0;
        let stamped = run.first << STAMP_BITS | u64::from(location.stamp);
        fits.then_some(Self((stamped << EXPANSION_BITS | expansion) << COUNT_BITS | run.count))
    }

    pub(super) fn listed(first_page: u64) -> Self {
        Self(first_page << COUNT_BITS)
    }

    #[inline]
    pub(super) fn unpack(self, geometry: Geometry) -> Unpacked {
        let count = self.0 % (1 << COUNT_BITS);
        let rest = self.0 >> COUNT_BITS;
        if count == 0 {
            return Unpacked::Listed { first_page: rest };
        }
        let expansion = rest % (1 << EXPANSION_BITS);
        let stamped = rest >> EXPANSION_BITS;
        Unpacked::Direct(Location {
            runs: Runs::One(Run { first: stamped >> STAMP_BITS, count }),
            stamp: stamp_of(stamped),
            value_bytes: ((count * geometry.page_size) << expansion) as usize,
        })
    }
}
