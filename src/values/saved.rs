//! A collection as the swap file and a checkpoint's index store it: close to how it lies in RAM, so
//! that saving and restoring it are little more than copies.
//!
//! ```text
//! rows        count | length | the columns of `packed`
//! Packed:
//! list, sorted set   rows
//! hash        earliest expiry of a field, if any | rows
//! set         0 | rows, or 1 | length | the bytes of `intset`
//!
//! directory   parts | for each: fence | elements | size | deadline, if any | its id, or its bytes
//! Not packed:
//! string      part size | directory
//! list        directory
//! hash, set   directory, with a hash for each fence
//! sorted set  the same | directory, with a score and a member's prefix for each fence
//! stream      see `Stream::save`
//! ```

use super::parts::{Directory, Owners, Tree};
use super::sorted_set::Large;
use super::table::Table;
use super::{Hash, Kind, List, LongString, Set, SortedSet, Stream, Value};

/// The form that a value had when it was saved.
pub enum SavedForm<'a> {
    Packed,
    /// Its directories held their parts.
    Large,
    /// Its directories named their parts. It becomes one of these owners of each.
    InParts(&'a mut Owners),
}

impl Value {
    /// For any value but a string in one piece.
    pub fn save(&self, out: &mut Vec<u8>) {
        match self {
            Self::String(_) => unreachable!("a string is saved as its bytes"),
            Self::LongString(string) => string.save(out),
            Self::List(list) => match list.directory() {
                Some(directory) => directory.save(out),
                None => list.save_packed(out),
            },
            Self::Hash(hash) => match hash.directory() {
                Some(directory) => directory.save(out),
                None => hash.save_packed(out),
            },
            Self::Set(set) => match set.directory() {
                Some(directory) => directory.save(out),
                None => set.save_packed(out),
            },
            Self::SortedSet(set) => match set.table_directory().zip(set.directory()) {
                Some((table, order)) => {
                    table.save(out);
                    order.save(out);
                }
                None => set.save_packed(out),
            },
            Self::Stream(stream) => stream.save(out),
        }
    }

    /// For bytes that a checksum vouches for: rows are not looked at. `None` if the rest is malformed.
    pub fn restore(kind: Kind, form: SavedForm<'_>, mut saved: &[u8]) -> Option<Self> {
        let value = match form {
            SavedForm::Packed => restore_packed(kind, &mut saved),
            SavedForm::Large => restore_large(kind, &mut saved, None),
            SavedForm::InParts(owners) => restore_large(kind, &mut saved, Some(owners)),
        };
        value.filter(|value| saved.is_empty() && !value.is_empty_collection())
    }
}

fn restore_packed(kind: Kind, input: &mut &[u8]) -> Option<Value> {
    match kind {
        Kind::List => List::restore_packed(input).map(Value::List),
        Kind::Hash => Hash::restore_packed(input).map(Value::Hash),
        Kind::Set => Set::restore_packed(input).map(Value::Set),
        Kind::SortedSet => SortedSet::restore_packed(input).map(Value::SortedSet),
        Kind::String | Kind::Stream => None,
    }
}

fn restore_large(kind: Kind, input: &mut &[u8], mut owners: Option<&mut Owners>) -> Option<Value> {
    Some(match kind {
        Kind::String => Value::LongString(LongString::restore(input, owners)?.into()),
        Kind::List => Value::List(Tree { directory: Directory::restore(input, owners)? }.into()),
        Kind::Hash => Value::Hash(restore_table(input, owners)?.into()),
        Kind::Set => Value::Set(restore_table(input, owners)?.into()),
        Kind::SortedSet => {
            let scores = restore_table(input, owners.as_deref_mut())?;
            let order = Tree { directory: Directory::restore(input, owners)? };
            Value::SortedSet(Large { scores, order }.into())
        }
        Kind::Stream => Value::Stream(Stream::restore(input, owners)?.into()),
    })
}

fn restore_table<const W: usize>(
    input: &mut &[u8],
    owners: Option<&mut Owners>,
) -> Option<Table<W>> {
    Some(Table { rows: Tree { directory: Directory::restore(input, owners)? } })
}
