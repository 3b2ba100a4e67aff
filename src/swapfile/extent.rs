//! The pages that hold one record.
//!
//! Invariant: every allocated extent has one owner: a key, a write job or a snapshot. A write job
//! keeps its extent until it completes, even if the key is deleted meanwhile. Freeing sooner would
//! let a late write land on pages that already hold another key's value.

use std::sync::Arc;

/// A value up to this size needs no note of its size, however few pages it takes.
pub(super) const NEGLIGIBLE_BYTES: usize = 4 << 10;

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
    /// About how much RAM the value takes once loaded.
    pub value_bytes: usize,
}

impl Location {
    /// An upper bound, since `value_bytes` is only a guess for a small value that compressed well.
    pub fn most_value_bytes(&self) -> usize {
        self.value_bytes.max(NEGLIGIBLE_BYTES)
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
/// 0 | first page: 34 | page count: 10 | stamp: 19
/// 1 | index into the allocator's table of locations that do not fit the above
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExtentId(pub u64);

const STAMP_BITS: u32 = 19;
const COUNT_BITS: u32 = 10;
const PAGE_BITS: u32 = 34;
const LISTED: u64 = 1 << 63;

pub(super) fn stamp_of(order: u64) -> u32 {
    (order % (1 << STAMP_BITS)) as u32
}

pub(super) enum Unpacked {
    Direct { run: Run, stamp: u32 },
    Listed(usize),
}

impl ExtentId {
    pub(super) fn direct(run: Run, stamp: u32) -> Option<Self> {
        (run.first >> PAGE_BITS == 0 && run.count >> COUNT_BITS == 0)
            .then(|| Self((run.first << COUNT_BITS | run.count) << STAMP_BITS | u64::from(stamp)))
    }

    pub(super) fn listed(index: usize) -> Self {
        Self(LISTED | index as u64)
    }

    pub(super) fn unpack(self) -> Unpacked {
        if self.0 & LISTED != 0 {
            return Unpacked::Listed((self.0 ^ LISTED) as usize);
        }
        let run = self.0 >> STAMP_BITS;
        let run = Run { first: run >> COUNT_BITS, count: run % (1 << COUNT_BITS) };
        Unpacked::Direct { run, stamp: stamp_of(self.0) }
    }
}
