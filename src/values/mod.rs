//! The six types of value, as data structures that know nothing of commands or swapping.
//!
//! A small collection is one packed buffer. A large one is made of many, in a deque (lists and
//! streams) or a counted tree (the rest), so there is no allocation per element and no pause to
//! rehash.

pub mod bitmap;
mod element;
mod hash;
pub mod hyperloglog;
mod intset;
mod item;
mod limits;
mod list;
mod packed;
mod packer;
mod resident;
mod rows;
mod set;
mod sorted_set;
mod spill;
pub mod stream;
mod table;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;

pub use element::Element;
pub use hash::{Hash, Pair};
pub use limits::Limits;
pub use list::{End, List};
pub use packed::allocation_size;
pub use resident::Resident;
pub use set::Set;
pub use sorted_set::{LexBound, Scored, SortedSet};
pub use stream::Stream;

#[derive(Clone)]
pub enum Value {
    String(Vec<u8>),
    List(List),
    Hash(Hash),
    Set(Set),
    SortedSet(SortedSet),
    Stream(Box<Stream>),
}

// Every resident key pays for these bytes, and workers encode and free values.
const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<Value>();
    assert!(size_of::<Value>() == 24);
};

impl Value {
    pub fn kind(&self) -> Kind {
        match self {
            Self::String(_) => Kind::String,
            Self::List(_) => Kind::List,
            Self::Hash(_) => Kind::Hash,
            Self::Set(_) => Kind::Set,
            Self::SortedSet(_) => Kind::SortedSet,
            Self::Stream(_) => Kind::Stream,
        }
    }

    /// About how much the allocator holds for this value. Takes constant time.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::String(bytes) => packed::allocation_size(bytes.capacity()),
            Self::List(list) => list.heap_bytes(),
            Self::Hash(hash) => hash.heap_bytes(),
            Self::Set(set) => set.heap_bytes(),
            Self::SortedSet(set) => set.heap_bytes(),
            Self::Stream(stream) => stream.heap_bytes(),
        }
    }

    /// OBJECT ENCODING's answer: Redis's name for the form that this one stands in for.
    pub fn encoding_name(&self) -> &'static str {
        match self {
            Self::String(bytes) => Resident::String(bytes).encoding_name(),
            Self::List(list) if !list.is_packed() => "quicklist",
            Self::Hash(hash) if !hash.is_packed() => "hashtable",
            Self::Set(set) if !set.is_packed() => "hashtable",
            Self::Set(set) if set.is_intset() => "intset",
            Self::SortedSet(set) if !set.is_packed() => "skiplist",
            Self::Stream(_) => "stream",
            _ => "listpack",
        }
    }

    /// Whether this is a collection in its small form.
    pub fn is_packed(&self) -> bool {
        match self {
            Self::String(_) | Self::Stream(_) => false,
            Self::List(list) => list.is_packed(),
            Self::Hash(hash) => hash.is_packed(),
            Self::Set(set) => set.is_packed(),
            Self::SortedSet(set) => set.is_packed(),
        }
    }

    /// Whether this is a collection with nothing left in it, whose key must go.
    pub fn is_empty_collection(&self) -> bool {
        match self {
            Self::String(_) | Self::Stream(_) => false,
            Self::List(list) => list.is_empty(),
            Self::Hash(hash) => hash.is_empty(),
            Self::Set(set) => set.is_empty(),
            Self::SortedSet(set) => set.is_empty(),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.encoding_name())?;
        match self {
            Self::String(bytes) => Element::from(&bytes[..]).fmt(formatter),
            Self::List(list) => formatter.debug_list().entries(list.iter()).finish(),
            Self::Hash(hash) => formatter.debug_map().entries(hash.iter()).finish(),
            Self::Set(set) => formatter.debug_set().entries(set.iter()).finish(),
            Self::SortedSet(set) => formatter.debug_map().entries(set.iter()).finish(),
            Self::Stream(stream) => stream.fmt(formatter),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Kind {
    String,
    List,
    Hash,
    Set,
    SortedSet,
    Stream,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::String, Self::List, Self::Hash, Self::Set, Self::SortedSet, Self::Stream];

    /// TYPE's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Hash => "hash",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Stream => "stream",
        }
    }

    /// The reverse of `as u8`.
    pub fn from_byte(byte: u8) -> Option<Self> {
        Self::ALL.get(usize::from(byte)).copied()
    }

    /// The reverse of [`Self::name`], in any case.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        (Self::ALL.into_iter()).find(|kind| name.eq_ignore_ascii_case(kind.name().as_bytes()))
    }
}
