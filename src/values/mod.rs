//! The six types of value, as data structures that know nothing of commands or swapping.
//!
//! A small collection is one packed buffer. A large one is made of many, its [`parts`], so there is
//! no allocation per element and no pause to rehash, and a big one swaps a part at a time.

pub mod bitmap;
mod builders;
mod element;
pub mod field;
mod hash;
mod hash_field;
pub mod hyperloglog;
mod intset;
mod item;
mod limits;
mod list;
pub mod long;
mod named;
mod packed;
mod packer;
pub mod part_contents;
pub mod parts;
mod resident;
mod rows;
mod saved;
mod set;
mod sorted_set;
pub mod stream;
pub mod string;
mod table;
#[cfg(test)]
mod tests;
mod varint;

use std::fmt;

pub use builders::{HashBuilder, SetBuilder, SortedSetBuilder};
pub use element::Element;
pub use hash::Hash;
pub use hash_field::{HashField, LATEST_FIELD_EXPIRY};
pub use limits::{LARGEST_PACKED, Limits};
pub use list::{List, ListBuilder};
pub use named::{Named, fit_one_step};
pub use packed::allocation_size;
use parts::{Directory, Layout, whole};
pub use parts::{End, PartError, PartResult, Parts, Ranked};
pub use resident::Resident;
pub use saved::SavedForm;
pub use set::Set;
pub use sorted_set::{LexBound, Scored, SortedSet, sort_key};
pub use stream::Stream;
pub use string::{LongString, Text};
pub use table::{adopt_hash_key, hash_key};

/// Cloning one that is in parts copies none of them. The two share each part until one changes it.
#[derive(Clone)]
pub enum Value {
    String(Vec<u8>),
    LongString(Box<LongString>),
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
            Self::String(_) | Self::LongString(_) => Kind::String,
            Self::List(_) => Kind::List,
            Self::Hash(_) => Kind::Hash,
            Self::Set(_) => Kind::Set,
            Self::SortedSet(_) => Kind::SortedSet,
            Self::Stream(_) => Kind::Stream,
        }
    }

    /// About how much the allocator holds for it, without parts that are in the store. Takes
    /// constant time.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::String(bytes) => packed::allocation_size(bytes.capacity()),
            Self::LongString(string) => string.heap_bytes(),
            Self::List(list) => list.heap_bytes(),
            Self::Hash(hash) => hash.heap_bytes(),
            Self::Set(set) => set.heap_bytes(),
            Self::SortedSet(set) => set.heap_bytes(),
            Self::Stream(stream) => stream.heap_bytes(),
        }
    }

    /// Whether its parts are in the store, so that the value itself is only their directory.
    #[inline]
    pub fn is_in_parts(&self) -> bool {
        match self {
            Self::String(_) => false,
            Self::LongString(string) => string.directory().is_stored(),
            Self::List(list) => list.directory().is_some_and(Directory::is_stored),
            Self::Hash(hash) => hash.is_in_parts(),
            Self::Set(set) => set.is_in_parts(),
            Self::SortedSet(set) => set.is_in_parts(),
            Self::Stream(stream) => stream.is_in_parts(),
        }
    }

    /// Hands its parts over to the store, if it has outgrown swapping whole.
    #[inline]
    pub fn split_if_big(&mut self, parts: &mut Parts<'_>) {
        if self.is_packed() || self.is_in_parts() {
            return;
        }
        let size = if let Self::String(bytes) = self { bytes.len() } else { self.heap_bytes() };
        match self {
            Self::LongString(string) if parts.splits(usize::MAX) => string.store_parts(parts),
            _ if !parts.splits(size) => {}
            Self::String(bytes) => {
                *self = Self::LongString(Box::new(LongString::from_bytes(parts, bytes)))
            }
            Self::LongString(_) => {}
            Self::List(list) => list.store_parts(parts),
            Self::Hash(hash) => hash.store_parts(parts),
            Self::Set(set) => set.store_parts(parts),
            Self::SortedSet(set) => set.store_parts(parts),
            Self::Stream(stream) => stream.store_parts(parts),
        }
    }

    /// A copy in parts, however small it is, of a string, set or sorted set that is not in parts.
    pub fn copy_in_parts(&self, parts: &mut Parts<'_>) -> PartResult<Self> {
        Ok(match self {
            Self::String(bytes) => Self::LongString(Box::new(LongString::from_bytes(parts, bytes))),
            Self::Set(set) => {
                let mut copy = Set::large();
                set.visit_all(parts, |parts, member| copy.insert(parts, &member).map(drop))?;
                copy.store_parts(parts);
                Self::Set(copy)
            }
            Self::SortedSet(set) => {
                let mut copy = SortedSet::large();
                set.visit_all(parts, |parts, (member, score)| {
                    copy.insert(parts, &member, score).map(drop)
                })?;
                copy.store_parts(parts);
                Self::SortedSet(copy)
            }
            other => other.clone(),
        })
    }

    /// When the first field of a hash expires.
    #[inline]
    pub fn fields_expire_at(&self) -> Option<i64> {
        if let Self::Hash(hash) = self { hash.earliest_expiry() } else { None }
    }

    /// Each of its directories.
    pub fn layouts(&self) -> Vec<&dyn Layout> {
        match self {
            Self::String(_) => Vec::new(),
            Self::LongString(string) => Vec::from_iter(string.layout()),
            Self::List(list) => Vec::from_iter(list.layout()),
            Self::Hash(hash) => Vec::from_iter(hash.layout()),
            Self::Set(set) => Vec::from_iter(set.layout()),
            Self::SortedSet(set) => {
                set.layout().into_iter().chain(set.table_directory().map(|it| it as _)).collect()
            }
            Self::Stream(stream) => stream.layouts().collect(),
        }
    }

    /// OBJECT ENCODING's answer: Redis's name for the form that this one stands in for.
    pub fn encoding_name(&self) -> &'static str {
        match self {
            Self::String(bytes) => Resident::String(bytes).encoding_name(),
            Self::LongString(_) => "raw",
            Self::List(list) if !list.is_packed() => "quicklist",
            Self::Hash(hash) if !hash.is_packed() => "hashtable",
            Self::Hash(hash) if hash.earliest_expiry().is_some() => "listpackex",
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
            Self::String(_) | Self::LongString(_) | Self::Stream(_) => false,
            Self::List(list) => list.is_packed(),
            Self::Hash(hash) => hash.is_packed(),
            Self::Set(set) => set.is_packed(),
            Self::SortedSet(set) => set.is_packed(),
        }
    }

    /// Whether this is a collection with nothing left in it, whose key must go.
    pub fn is_empty_collection(&self) -> bool {
        match self {
            Self::String(_) | Self::LongString(_) | Self::Stream(_) => false,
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
        if self.is_in_parts() {
            return formatter.write_str("in parts");
        }
        let mut out = formatter.debug_list();
        let mut show = |item: &dyn fmt::Debug| {
            out.entry(item);
            Ok(())
        };
        let parts = &mut Parts::Whole(&Limits::NONE);
        whole(match self {
            Self::String(bytes) => show(&Element::from(&bytes[..])),
            Self::LongString(string) => Text::Long(string)
                .gather(parts, 0..string.len())
                .and_then(|it| show(&Element::from(&*it))),
            Self::List(list) => list.visit_all(parts, |_, element| show(&element)),
            Self::Hash(hash) => {
                hash.visit_all(parts, |_, it| show(&(it.name, it.value, it.expires_at)))
            }
            Self::Set(set) => set.visit_all(parts, |_, member| show(&member)),
            Self::SortedSet(set) => set.visit_all(parts, |_, scored| show(&scored)),
            Self::Stream(stream) => stream
                .visit_all(parts, |_, entry| show(&(entry.id, Vec::from_iter(entry.fields())))),
        });
        out.finish()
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
