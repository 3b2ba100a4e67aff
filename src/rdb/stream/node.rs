//! Turns a stream's chunk into the listpack that Redis saves in its place, and back.
//!
//! ```text
//! listpack  live entries | deleted entries | count of names | names | 0 | entry…
//! entry     flags | ms | sequence | values | items so far
//!       or  flags | ms | sequence | count of fields | name, value… | items so far
//! ```
//!
//! Both parts of an ID are differences from the node's key, which wrap around.

use crate::rdb::RdbError;
use crate::rdb::compact::{Entry as Item, listpack_entries};
use crate::rdb::listpack::ListpackWriter;
use crate::values::Element;
use crate::values::stream::{Entries, Id, chunk};

pub const DELETED: i64 = 1;
pub const SHARES_NAMES: i64 = 2;
/// Flags and the two parts of an ID.
pub const LEADING_ITEMS: usize = 3;

/// The node's key is the chunk's base.
pub fn write(entries: Entries<'_>, len: usize, listpack: &mut ListpackWriter) {
    let Entries { base: key, name_count, names, .. } = entries;
    [len, 0, name_count].into_iter().for_each(|count| listpack.integer(count as i64));
    names.for_each(|name| listpack.element(&name));
    listpack.integer(0);
    for entry in entries {
        let (has_own_names, words) = entry.as_pushed();
        write_entry(
            listpack,
            key,
            entry.id,
            has_own_names.then_some(entry.field_count),
            |listpack| {
                words.for_each(|word| listpack.element(&word));
            },
        );
    }
}

/// An entry with its own names has a `field_count`.
#[inline]
pub fn write_entry(
    listpack: &mut ListpackWriter,
    key: Id,
    id: Id,
    field_count: Option<usize>,
    write_words: impl FnOnce(&mut ListpackWriter),
) {
    let start = listpack.count();
    listpack.integer(if field_count.is_some() { 0 } else { SHARES_NAMES });
    listpack.integer(id.ms.wrapping_sub(key.ms).cast_signed());
    listpack.integer(id.sequence.wrapping_sub(key.sequence).cast_signed());
    if let Some(count) = field_count {
        listpack.integer(count as i64);
    }
    write_words(listpack);
    listpack.integer((listpack.count() - start) as i64);
}

/// Checks all of a node, whose entries must be above `previous`. Returns the count and the
/// chunk of those that are not deleted.
pub fn read(key: Id, listpack: &[u8], previous: Id) -> Result<(usize, Vec<u8>), RdbError> {
    let items = listpack_entries(listpack)?;
    let buffer = Vec::with_capacity(listpack.len());
    chunk_of(key, &items, previous, buffer).ok_or(RdbError::Malformed("stream node"))
}

fn chunk_of(
    key: Id,
    mut items: &[Item<'_>],
    mut previous: Id,
    mut bytes: Vec<u8>,
) -> Option<(usize, Vec<u8>)> {
    let rest = &mut items;
    let (mut live, mut deleted, name_count) = (count(rest)?, count(rest)?, count(rest)?);
    let len = live;
    chunk::begin(&mut bytes, key, words(rest, name_count)?);
    (key > previous && count(rest)? == 0).then_some(())?;
    while !rest.is_empty() {
        let flags = integer(rest)?;
        let ms = key.ms.wrapping_add_signed(integer(rest)?);
        let id = Id { ms, sequence: key.sequence.wrapping_add_signed(integer(rest)?) };
        let has_own_names = flags & SHARES_NAMES == 0;
        let word_count = if has_own_names { count(rest)?.checked_mul(2)? } else { name_count };
        let words = words(rest, word_count)?;
        (count(rest)? == LEADING_ITEMS + usize::from(has_own_names) + word_count).then_some(())?;
        if flags & DELETED != 0 {
            deleted = deleted.checked_sub(1)?;
            continue;
        }
        (id > previous && id >= key).then_some(())?;
        chunk::push(&mut bytes, id, has_own_names, words);
        (live, previous) = (live.checked_sub(1)?, id);
    }
    (live == 0 && deleted == 0).then_some((len, bytes))
}

fn integer(rest: &mut &[Item<'_>]) -> Option<i64> {
    match rest.split_off_first()? {
        Item::Integer(integer) => Some(*integer),
        Item::Bytes(_) => None,
    }
}

fn count(rest: &mut &[Item<'_>]) -> Option<usize> {
    integer(rest)?.try_into().ok()
}

fn words<'a, 'b>(
    rest: &mut &'a [Item<'b>],
    count: usize,
) -> Option<impl ExactSizeIterator<Item = Element<'b>> + use<'a, 'b>> {
    Some(rest.split_off(..count)?.iter().map(|item| match *item {
        Item::Bytes(bytes) => bytes.into(),
        Item::Integer(integer) => integer.into(),
    }))
}
