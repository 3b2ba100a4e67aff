//! The categories by which ACL rules name groups of commands.

use super::{Family, Flags, Spec};

bitflags::bitflags! {
    /// In the order that Redis lists them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const BITMAP = 1 << 8;
        const HYPERLOGLOG = 1 << 9;
        const GEO = 1 << 10;
        const STREAM = 1 << 11;
        const PUBSUB = 1 << 12;
        const ADMIN = 1 << 13;
        const FAST = 1 << 14;
        const SLOW = 1 << 15;
        const BLOCKING = 1 << 16;
        const DANGEROUS = 1 << 17;
        const CONNECTION = 1 << 18;
        const TRANSACTION = 1 << 19;
        const SCRIPTING = 1 << 20;
    }
}

impl Categories {
    /// Those that follow from a command's family and flags, and those that its row adds.
    pub fn of(family: Family, spec: &Spec) -> Self {
        let has = |flag| spec.flags.contains(flag);
        let mut categories = spec.categories | Self::of_family(family);
        // A generic command that names its types, as SORT does, is not about keys as such.
        if spec.categories.intersects(Self::LIST | Self::SET | Self::SORTEDSET) {
            categories -= Self::KEYSPACE;
        }
        let implied = [
            (Self::READ, has(Flags::READONLY) && family != Family::Scripting),
            (Self::WRITE, has(Flags::WRITE) && !has(Flags::ADMIN)),
            (Self::PUBSUB, has(Flags::PUBSUB)),
            (Self::ADMIN | Self::DANGEROUS, has(Flags::ADMIN)),
            (Self::FAST, has(Flags::FAST)),
            (Self::SLOW, !has(Flags::FAST)),
            (Self::BLOCKING, has(Flags::BLOCKING)),
        ];
        categories.extend(implied.iter().filter(|(_, applies)| *applies).map(|&(it, _)| it));
        categories
    }

    /// The category with this name, in any case and without the `@`.
    pub fn named(name: &[u8]) -> Option<Self> {
        let found =
            Self::all().iter_names().find(|(it, _)| name.eq_ignore_ascii_case(it.as_bytes()));
        found.map(|(_, category)| category)
    }

    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase())
    }

    fn of_family(family: Family) -> Self {
        match family {
            Family::Generic => Self::KEYSPACE,
            Family::String => Self::STRING,
            Family::Bitmap => Self::BITMAP,
            Family::HyperLogLog => Self::HYPERLOGLOG,
            Family::List => Self::LIST,
            Family::Hash => Self::HASH,
            Family::Set => Self::SET,
            Family::SortedSet => Self::SORTEDSET,
            Family::Geo => Self::GEO,
            Family::Stream => Self::STREAM,
            Family::Connection => Self::CONNECTION,
            Family::Transactions => Self::TRANSACTION,
            Family::Scripting => Self::SCRIPTING,
            Family::PubSub | Family::Server => Self::empty(),
        }
    }
}
