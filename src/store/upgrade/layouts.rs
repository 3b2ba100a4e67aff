//! Reads the parts of version 1 without having a long element in RAM. `values::packed`, `item`,
//! `stream::chunk` and `parts::patch` draw their layouts.

use std::ops::Range;

use super::cursor::{Cursor, malformed};
use crate::rdb::{self, NodeItem};
use crate::values::long::{Contents, ElementWriter};
use crate::values::stream::{Id, Stream};
use crate::values::{LongString, PartResult, Parts, Text};

/// The shape of a collection's packed rows.
#[derive(Clone, Copy)]
pub struct RowShape {
    pub key_bytes: usize,
    pub items: usize,
}

/// The same `count` rows with a stub for each long element. A stub has the tag of a long element.
pub fn with_stubs(
    part: Text<'_>,
    count: usize,
    shape: RowShape,
    parts: &mut Parts<'_>,
) -> PartResult<Vec<u8>> {
    let before = |end: usize, length| end.checked_sub(length).ok_or_else(malformed);
    let trailer_at = before(part.len(), if count <= 240 { 2 } else { 10 })?;
    let [padding] = Cursor::new(part, trailer_at..part.len()).array(parts)?;
    let tags_at =
        before(trailer_at, usize::from(padding) + count * (shape.key_bytes + shape.items))?;
    let tags_and_rest = part.gather(parts, tags_at..part.len())?;

    let (mut payloads, mut rows) = (Cursor::new(part, 0..tags_at), Vec::new());
    for &tag in &tags_and_rest[..count * shape.items] {
        let size = match tag {
            0..128 => usize::from(tag),
            128..144 => {
                let [low] = payloads.clone().array(parts)?;
                2 + (usize::from(tag - 128) << 8 | usize::from(low))
            }
            144 => {
                let element = long_item(part, &mut payloads, parts)?;
                let length = (element.len() as u64).to_le_bytes();
                rows.extend([&length[..], &element, &length].concat());
                continue;
            }
            145..153 => usize::from(tag - 144),
            153.. => 0,
        };
        rows.extend_from_slice(&part.gather(parts, payloads.skip(size)?)?);
    }
    rows.extend_from_slice(&tags_and_rest);
    if payloads.is_at_end() { Ok(rows) } else { Err(malformed()) }
}

/// Reads `length:8, bytes, length:8`, and returns the bytes or their stub.
fn long_item(
    part: Text<'_>,
    payloads: &mut Cursor<'_>,
    parts: &mut Parts<'_>,
) -> PartResult<Vec<u8>> {
    let length = u64::from_le_bytes(payloads.array(parts)?);
    let bytes = payloads.skip(length.try_into().map_err(|_| malformed())?)?;
    payloads.skip(size_of_val(&length))?;
    let mut element = ElementWriter::default();
    part.for_each_block(parts, bytes, |parts, block| element.push(parts, block))?;
    Ok(element.finish(parts, Contents::Element))
}

/// Appends the entries of a stream's chunk.
pub fn append_entries(
    chunk: Text<'_>,
    stream: &mut Stream,
    parts: &mut Parts<'_>,
) -> PartResult<()> {
    let mut rest = Cursor::new(chunk, 0..chunk.len());
    let base = Id::from(u128::from_le_bytes(rest.array(parts)?));
    let names_size = rest.size(parts)?;
    let mut names = rest.split(names_size)?;
    let _name_count = names.number(parts)?;
    while !rest.is_at_end() {
        let start = rest.position();
        let tag = rest.size(parts)?;
        let tag_size = rest.position() - start;
        let mut words = rest.split(tag / 2)?;
        rest.skip(tag_size)?;

        let (ms, sequence) = (words.number(parts)?, words.number(parts)?);
        let sequence = sequence.wrapping_add(if ms == 0 { base.sequence } else { 0 });
        let id = Id { ms: base.ms.wrapping_add(ms), sequence };
        let mut names = (tag % 2 == 0).then(|| names.clone());
        if names.is_none() {
            let _field_count = words.number(parts)?;
        }
        let mut is_name = false;
        rdb::append_entry_from(stream, parts, id, chunk, move |parts| {
            is_name = !is_name;
            next_word(names.as_mut().filter(|_| is_name).unwrap_or(&mut words), parts)
        })?;
    }
    Ok(())
}

fn next_word(words: &mut Cursor<'_>, parts: &mut Parts<'_>) -> PartResult<Option<NodeItem>> {
    if words.is_at_end() {
        return Ok(None);
    }
    parts.make_room();
    let number = words.number(parts)?;
    let half = number / 2;
    Ok(Some(if number % 2 == 0 {
        NodeItem::Bytes(words.skip(half as usize)?)
    } else {
        NodeItem::Integer((half / 2).cast_signed() ^ -(half % 2).cast_signed())
    }))
}

/// Where some bytes of a patched part come from.
#[derive(Clone, Copy)]
enum Origin {
    Record,
    Patch,
    Zeros,
}

/// A copy of `part` with `patch` applied.
pub fn patched(part: &LongString, patch: &[u8], parts: &mut Parts<'_>) -> PartResult<LongString> {
    let mut stretches = vec![(Origin::Record, 0..part.len())];
    let mut rest = Cursor::new(Text::Short(patch), 0..patch.len());
    while !rest.is_at_end() {
        let (offset, removed) = (rest.size(parts)?, rest.size(parts)?);
        let (zeros, length) = (rest.size(parts)?, rest.size(parts)?);
        let start = split_at(&mut stretches, offset)?;
        let end = split_at(&mut stretches, offset.saturating_add(removed))?;
        let added = [(Origin::Zeros, 0..zeros), (Origin::Patch, rest.skip(length)?)];
        stretches.splice(start..end, added.into_iter().filter(|(_, range)| !range.is_empty()));
    }
    let mut copy = LongString::in_long_parts(parts, &[]);
    for (origin, range) in stretches {
        match origin {
            Origin::Record => Text::Long(part)
                .for_each_block(parts, range, |parts, block| copy.append_parts(parts, block))?,
            Origin::Patch => copy.append_parts(parts, &patch[range]),
            Origin::Zeros => copy.append_parts(parts, &vec![0; range.len()]),
        }
    }
    Ok(copy)
}

/// Makes `offset` fall between two stretches, and returns how many come before it.
fn split_at(stretches: &mut Vec<(Origin, Range<usize>)>, mut offset: usize) -> PartResult<usize> {
    let mut index = 0;
    while offset > 0 {
        let (origin, range) = stretches.get(index).cloned().ok_or_else(malformed)?;
        if offset < range.len() {
            stretches[index].1.end = range.start + offset;
            stretches.insert(index + 1, (origin, range.start + offset..range.end));
        }
        offset = offset.saturating_sub(range.len());
        index += 1;
    }
    Ok(index)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::parts::Changed;

    #[test]
    fn a_patch_gives_the_part_that_it_was_made_from() {
        let (mut random, parts) = (fastrand::Rng::with_seed(1), &mut Parts::none());
        let (mut part, mut patch) = (Vec::from_iter((0..500).map(|it| it as u8)), Vec::new());
        let original = LongString::from_bytes(parts, &part);
        for _ in 0..200 {
            let (start, added) = (random.usize(..=part.len()), random.usize(..9));
            let removed = random.usize(..9).min(part.len() - start);
            part.splice(start..start + removed, (0..added).map(|_| random.u8(..3)));
            Changed::stretch(start..start + added, removed).append_to(&mut patch, &part);
            let copy = patched(&original, &patch, parts).expect("it fits");
            assert_eq!(*Text::Long(&copy).gather(parts, 0..usize::MAX).expect("it is whole"), part);
        }
    }
}
