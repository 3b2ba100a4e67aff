//! Entries that are too long for a chunk, because of their values or of the number of their fields.
//!
//! All the names and values of one are a single long text, as the items of a listpack. So a save
//! copies them into their node unread.

use super::node::{self, DELETED, LEADING_ITEMS, SHARES_NAMES};
use super::write::raw;
use crate::rdb::RdbError;
use crate::rdb::listpack::ListpackWriter;
use crate::rdb::long_nodes::{ItemReader, NodeItem};
use crate::rdb::outline::Expansion;
use crate::rdb::sink::Sink;
use crate::values::long::{Contents, ElementWriter, LONGEST_INLINE, Stub};
use crate::values::stream::{Entries, Id, Stream};
use crate::values::{LongString, PartResult, Parts, Text};

const MALFORMED: RdbError = RdbError::Malformed("stream node");

/// Appends an entry of any size. `words` are names and values in turn.
#[inline]
pub fn append_entry<'w>(
    stream: &mut Stream,
    parts: &mut Parts<'_>,
    id: Id,
    words: impl ExactSizeIterator<Item = &'w [u8]> + Clone,
) -> PartResult<()> {
    if !is_long(words.clone().map(|word| least_item_size(word.len())).sum(), parts) {
        return stream.log.append(parts, id, words);
    }
    let mut fields = FieldsWriter::default();
    for word in words {
        fields.push(parts, word.len(), |parts, write| {
            write(parts, word);
            Ok(())
        })?;
    }
    fields.append_to(stream, parts, id)
}

/// The least that a word of this length takes in a listpack, where a number may shrink to two bytes.
#[inline]
fn least_item_size(length: usize) -> usize {
    const LONGEST_NUMBER: usize = "-9223372036854775808".len();
    if length > LONGEST_NUMBER { length } else { 2 }
}

/// Whether an entry is sure to get a stub, given the least that its words take.
#[inline]
fn is_long(least_size: usize, parts: &Parts<'_>) -> bool {
    least_size > LONGEST_INLINE && parts.splits(usize::MAX)
}

#[derive(Default)]
struct FieldsWriter {
    text: ElementWriter,
    words: usize,
}

impl FieldsWriter {
    /// Adds a word of `length` bytes, which `read` gives out in blocks.
    fn push(
        &mut self,
        parts: &mut Parts<'_>,
        length: usize,
        read: impl FnOnce(&mut Parts<'_>, &mut dyn FnMut(&mut Parts<'_>, &[u8])) -> PartResult<()>,
    ) -> PartResult<()> {
        self.words += 1;
        if length > LONGEST_INLINE {
            let (head, link) = ListpackWriter::around_long_string(length);
            self.text.push(parts, &head);
            read(parts, &mut |parts, block| self.text.push(parts, block))?;
            self.text.push(parts, &Vec::from_iter(link));
        } else {
            let (mut word, mut item) = (Vec::new(), ListpackWriter::default());
            read(parts, &mut |_, block| word.extend_from_slice(block))?;
            item.element(&word);
            self.text.push(parts, &item.take_entries());
        }
        Ok(())
    }

    fn append_to(self, stream: &mut Stream, parts: &mut Parts<'_>, id: Id) -> PartResult<()> {
        let stub = self.text.finish(parts, Contents::Fields);
        stream.append_long(parts, id, self.words / 2, &stub)
    }
}

/// Saves a chunk that has long entries. Every entry gets its own names.
pub fn put_long_node(chunk: &[u8], count: usize, sink: &mut Expansion<'_>) -> PartResult<()> {
    let (entries, mut texts) = (Entries::of(chunk), Vec::new());
    let mut listpack = ListpackWriter::default();
    let listpack = listpack.build(|listpack| {
        for number in [count as i64, 0, 0, 0] {
            listpack.integer(number);
        }
        for entry in entries {
            let long = entry.as_long().and_then(|(count, stub)| Some((count, Stub::of(&stub)?)));
            let field_count = long.map_or(entry.field_count, |(count, _)| count);
            node::write_entry(listpack, entries.base, entry.id, Some(field_count), |listpack| {
                if let Some((_, stub)) = long {
                    return texts.push((listpack.leave_out(2 * field_count, stub.len), stub));
                }
                for (name, value) in entry.fields() {
                    listpack.element(&name);
                    listpack.element(&value);
                }
            });
        }
    });
    sink.put_plain_string(&raw(entries.base))?;
    let size = listpack.len() + texts.iter().map(|(_, stub)| stub.len).sum::<usize>();
    sink.put_number(size as u64)?;
    let mut written = 0;
    for (offset, stub) in texts {
        sink.put(&listpack[std::mem::replace(&mut written, offset)..offset])?;
        sink.put_text(stub)?;
    }
    sink.put(&listpack[written..])
}

/// Checks a node that is too long to be in RAM whole, as [`node::read`] does, and appends its entries.
pub fn load_long_node(
    stream: &mut Stream,
    parts: &mut Parts<'_>,
    key: Id,
    node: &LongString,
) -> Result<(), RdbError> {
    let rest = &mut ItemReader::of_listpack(node, parts)?;
    let (mut live, mut deleted) = (count(rest, parts)?, count(rest, parts)?);
    let name_count = count(rest, parts)?;
    let names = skip(rest, parts, name_count)?;
    if key <= stream.log.top_id() || count(rest, parts)? != 0 {
        return Err(MALFORMED);
    }
    while !rest.is_at_end() {
        let flags = integer(rest, parts)?;
        let ms = key.ms.wrapping_add_signed(integer(rest, parts)?);
        let id = Id { ms, sequence: key.sequence.wrapping_add_signed(integer(rest, parts)?) };
        let has_own_names = flags & SHARES_NAMES == 0;
        let field_count = if has_own_names { count(rest, parts)? } else { name_count };
        let word_count = field_count.saturating_mul(1 + usize::from(has_own_names));
        let mut words = skip(rest, parts, word_count)?;
        if count(rest, parts)? != LEADING_ITEMS + usize::from(has_own_names) + word_count {
            return Err(MALFORMED);
        }
        if flags & DELETED != 0 {
            deleted = deleted.checked_sub(1).ok_or(MALFORMED)?;
            continue;
        }
        live = live
            .checked_sub(1)
            .filter(|_| id > stream.log.top_id() && id >= key)
            .ok_or(MALFORMED)?;
        let mut names = (!has_own_names).then(|| names.clone());
        let mut indexes = 0..2 * field_count;
        append_entry_from(stream, parts, id, Text::Long(node), move |parts| {
            let Some(index) = indexes.next() else { return Ok(None) };
            names.as_mut().filter(|_| index % 2 == 0).unwrap_or(&mut words).next(parts)
        })?;
    }
    if live == 0 && deleted == 0 { Ok(()) } else { Err(MALFORMED) }
}

/// Appends an entry of any size, whose names and values `next_word` finds in `text` in turn.
pub fn append_entry_from(
    stream: &mut Stream,
    parts: &mut Parts<'_>,
    id: Id,
    text: Text<'_>,
    mut next_word: impl FnMut(&mut Parts<'_>) -> PartResult<Option<NodeItem>> + Clone,
) -> PartResult<()> {
    let (mut next_to_measure, mut least_size) = (next_word.clone(), 0);
    while let Some(word) = next_to_measure(parts)? {
        least_size += least_item_size(word.length());
    }
    if is_long(least_size, parts) {
        let mut writer = FieldsWriter::default();
        while let Some(word) = next_word(parts)? {
            writer.push(parts, word.length(), |parts, write| {
                word.for_each_block(text, parts, write)
            })?;
        }
        return writer.append_to(stream, parts, id);
    }
    let mut words = Vec::new();
    while let Some(word) = next_word(parts)? {
        let mut bytes = Vec::new();
        word.for_each_block(text, parts, |_, block| bytes.extend_from_slice(block))?;
        words.push(bytes);
    }
    stream.log.append(parts, id, words.iter().map(Vec::as_slice))
}

/// Moves past `count` items, and returns a reader that is at the first of them.
fn skip<'a>(
    rest: &mut ItemReader<'a>,
    parts: &mut Parts<'_>,
    count: usize,
) -> Result<ItemReader<'a>, RdbError> {
    let start = rest.clone();
    for _ in 0..count {
        rest.next(parts)?.ok_or(MALFORMED)?;
    }
    Ok(start)
}

fn integer(rest: &mut ItemReader<'_>, parts: &mut Parts<'_>) -> Result<i64, RdbError> {
    if let Some(NodeItem::Integer(integer)) = rest.next(parts)? {
        Ok(integer)
    } else {
        Err(MALFORMED)
    }
}

fn count(rest: &mut ItemReader<'_>, parts: &mut Parts<'_>) -> Result<usize, RdbError> {
    integer(rest, parts)?.try_into().map_err(|_| MALFORMED)
}
