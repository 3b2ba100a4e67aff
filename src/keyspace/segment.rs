//! A small hash table, with a bit per bucket for each group of entries that gets sampled.

use bitvec::vec::BitVec;

use super::buckets::Buckets;
use super::{Backing, Entry};

/// Entries that can be sampled directly, however rare they are in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// In RAM, not being written out, and big enough that swapping it frees RAM.
    Swappable,
    /// The same, but so short that swapping it frees nothing.
    Tiny,
    /// In RAM with a copy in the swap file.
    Clean,
    /// The directory of a value in parts, which stays in RAM.
    InParts,
    /// With an expiry time.
    Volatile,
    /// A hash with fields that expire.
    VolatileFields,
    /// Every entry. This one needs no bits.
    All,
}

impl Group {
    pub(super) const MARKED: [Self; 6] = [
        Self::Swappable,
        Self::Tiny,
        Self::Clean,
        Self::InParts,
        Self::Volatile,
        Self::VolatileFields,
    ];
}

/// What it is about an entry that expires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiring {
    Key,
    Fields,
}

impl Expiring {
    pub(super) const ALL: [Self; 2] = [Self::Key, Self::Fields];

    pub(super) fn group(self) -> Group {
        match self {
            Self::Key => Group::Volatile,
            Self::Fields => Group::VolatileFields,
        }
    }

    #[inline]
    pub(super) fn deadline(self, entry: &Entry) -> Option<i64> {
        match self {
            Self::Key => entry.expires_at(),
            Self::Fields => entry.fields_expire_at(),
        }
    }
}

/// A bit for each group that an entry is in.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Membership(u8);

impl Membership {
    #[inline]
    pub fn of(entry: &Entry) -> Self {
        let by_size = || 1 << if entry.is_tiny() { Group::Tiny } else { Group::Swappable } as u8;
        let by_backing = match entry.backing() {
            Backing::None if entry.is_in_parts() => 1 << Group::InParts as u8,
            Backing::None => by_size(),
            Backing::Clean(_) => by_size() | 1 << Group::Clean as u8,
            Backing::Storing(_) | Backing::Swapped(_) => 0,
        };
        let volatile = u8::from(entry.expires_at().is_some()) << Group::Volatile as u8;
        let fields = u8::from(entry.fields_expire_at().is_some()) << Group::VolatileFields as u8;
        Self(by_backing | volatile | fields)
    }

    #[inline]
    pub fn has(self, group: Group) -> bool {
        self.0 >> group as u8 & 1 != 0
    }
}

#[derive(Default)]
pub(super) struct Segment {
    pub entries: Buckets,
    /// Empty while the group has no member.
    members: [BitVec; Group::MARKED.len()],
    pub counts: [u16; Group::MARKED.len()],
    /// How many leading bits of their order all its keys share.
    pub depth: u32,
    /// Counts the rebuilds at this depth. They move entries, which a scan in progress must notice.
    pub generation: u32,
    /// No key expires before the first, and no field before the second.
    pub earliest_expiry: [i64; Expiring::ALL.len()],
}

impl Segment {
    /// An empty segment for half of this one's orders, which have so many entries.
    pub fn half(&self, entries: usize) -> Self {
        Self {
            entries: Buckets::fitting(entries),
            depth: self.depth + 1,
            earliest_expiry: self.earliest_expiry,
            ..Self::default()
        }
    }

    /// Moves the entries and their bits to buckets that fit them, and have no tombstones.
    pub fn refit(&mut self) {
        let moves = self.entries.refit();
        for group in Group::MARKED {
            if self.counts[group as usize] == 0 {
                continue;
            }
            let mut members = BitVec::repeat(false, self.entries.bucket_count());
            self.members(group, 0).for_each(|old| members.set(moves[old].into(), true));
            self.members[group as usize] = members;
        }
        self.generation = self.generation.wrapping_add(1);
    }

    #[inline]
    pub fn set_member(&mut self, group: Group, bucket: usize, is_member: bool) {
        let members = &mut self.members[group as usize];
        if members.is_empty() {
            *members = BitVec::repeat(false, self.entries.bucket_count());
        }
        members.set(bucket, is_member);
        let count = &mut self.counts[group as usize];
        *count = if is_member { *count + 1 } else { *count - 1 };
        if *count == 0 {
            *members = BitVec::new();
        }
    }

    /// The buckets from `first` on that hold a member of `group`.
    #[inline]
    pub fn members(&self, group: Group, first: usize) -> impl Iterator<Item = usize> {
        const BITS: usize = usize::BITS as usize;
        let words = self.members[group as usize].as_raw_slice().iter().enumerate();
        words.skip(first / BITS).flat_map(move |(index, &word)| {
            let word =
                if index == first / BITS { word & usize::MAX << (first % BITS) } else { word };
            let nonzero = |word: usize| (word != 0).then_some(word);
            std::iter::successors(nonzero(word), move |&word| nonzero(word & (word - 1)))
                .map(move |word| index * BITS + word.trailing_zeros() as usize)
        })
    }
}
