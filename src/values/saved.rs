//! A value in parts as a checkpoint's index stores it: its directories, which name parts by id.
//!
//! ```text
//! directory   rows | for each: fence | elements | bytes | deadline, if any | part id
//! string      part size | directory
//! list        directory
//! hash, set   directory, with a hash for each fence
//! sorted set  the same | directory, with a score and a member's prefix for each fence
//! stream      see `Stream::save`
//! ```

use super::parts::{Directory, Owners, Tree};
use super::sorted_set::Large;
use super::table::Table;
use super::{Kind, LongString, Stream, Value};

impl Value {
    /// For a value that is in parts.
    pub fn save_directories(&self, out: &mut Vec<u8>) {
        const IS_LARGE: &str = "a value in parts has its directories";
        match self {
            Self::String(_) => unreachable!("{IS_LARGE}"),
            Self::LongString(string) => string.save(out),
            Self::List(list) => list.directory().expect(IS_LARGE).save(out),
            Self::Hash(hash) => hash.directory().expect(IS_LARGE).save(out),
            Self::Set(set) => set.directory().expect(IS_LARGE).save(out),
            Self::SortedSet(set) => {
                set.table_directory().expect(IS_LARGE).save(out);
                set.directory().expect(IS_LARGE).save(out);
            }
            Self::Stream(stream) => stream.save(out),
        }
    }

    /// The value becomes an owner of each part that it names. `None` if `saved` is malformed.
    pub fn restore_directories(kind: Kind, mut saved: &[u8], owners: &mut Owners) -> Option<Self> {
        let input = &mut saved;
        let value = match kind {
            Kind::String => Self::LongString(LongString::restore(input, owners)?.into()),
            Kind::List => Self::List(Tree { directory: Directory::restore(input, owners)? }.into()),
            Kind::Hash => Self::Hash(restore_table(input, owners)?.into()),
            Kind::Set => Self::Set(restore_table(input, owners)?.into()),
            Kind::SortedSet => {
                let scores = restore_table(input, owners)?;
                let order = Tree { directory: Directory::restore(input, owners)? };
                Self::SortedSet(Large { scores, order }.into())
            }
            Kind::Stream => Self::Stream(Stream::restore(input, owners)?.into()),
        };
        (saved.is_empty() && !value.is_empty_collection()).then_some(value)
    }
}

fn restore_table<const W: usize>(input: &mut &[u8], owners: &mut Owners) -> Option<Table<W>> {
    Some(Table { rows: Tree { directory: Directory::restore(input, owners)? } })
}
