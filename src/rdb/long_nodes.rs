//! Reads the node of a stream that is too long to be in RAM whole, from a string in parts.

use std::ops::Range;

use super::compact::{END, count_agrees, listpack_head, listpack_link};
use super::error::RdbError;
use super::source::StringHead;
use crate::values::long::{Contents, Stub};
use crate::values::{Element, LongString, PartResult, Parts, Text};

const MALFORMED: RdbError = RdbError::Malformed("listpack");
const LISTPACK_HEADER_BYTES: usize = 6;
/// No item's head or backward link is longer.
const LONGEST_EDGE: usize = 9;

#[derive(Clone)]
pub enum NodeItem {
    Integer(i64),
    /// Where in the text they are.
    Bytes(Range<usize>),
}

impl NodeItem {
    pub fn length(&self) -> usize {
        match self {
            Self::Integer(integer) => Element::from(*integer).len(),
            Self::Bytes(range) => range.len(),
        }
    }

    /// Shows `visit` its bytes, or its digits, in blocks.
    pub fn for_each_block(
        &self,
        text: Text<'_>,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        match self {
            Self::Integer(integer) => visit(parts, &Element::from(*integer)),
            Self::Bytes(range) => text.for_each_block(parts, range.clone(), visit)?,
        }
        Ok(())
    }
}

/// Goes through a run of a listpack's items.
#[derive(Clone)]
pub struct ItemReader<'a> {
    text: &'a LongString,
    unread: Range<usize>,
    count: usize,
}

impl<'a> ItemReader<'a> {
    /// For a whole listpack, all of which this checks.
    pub fn of_listpack(text: &'a LongString, parts: &mut Parts<'_>) -> Result<Self, RdbError> {
        let (mut header, mut last) = ([0; LISTPACK_HEADER_BYTES], [0]);
        let end = text.len().checked_sub(1).filter(|&end| end >= header.len()).ok_or(MALFORMED)?;
        Text::Long(text).read(parts, 0, &mut header)?;
        Text::Long(text).read(parts, end, &mut last)?;
        let start = Self { text, unread: header.len()..end, count: 0 };
        let mut all = start.clone();
        while all.next(parts)?.is_some() {}
        let [size @ .., low, high] = header;
        let is_sound = all.is_at_end()
            && last == [END]
            && u32::from_le_bytes(size) as usize == text.len()
            && count_agrees(u16::from_le_bytes([low, high]).into(), all.count);
        if is_sound { Ok(start) } else { Err(MALFORMED) }
    }

    pub fn is_at_end(&self) -> bool {
        self.unread.is_empty()
    }

    /// `None` at the end, and where no item begins.
    pub fn next(&mut self, parts: &mut Parts<'_>) -> PartResult<Option<NodeItem>> {
        let Range { start, end } = self.unread;
        let mut edge_at = |at: usize| {
            parts.make_room();
            Text::Long(self.text).gather(parts, at.min(end)..end.min(at + LONGEST_EDGE))
        };
        let edge = edge_at(start)?;
        let mut rest = &edge[..];
        let Some(head) = listpack_head(&mut rest) else { return Ok(None) };
        let body = start + edge.len() - rest.len();
        let (item, link) = match head {
            StringHead::Integer(integer) => (NodeItem::Integer(integer), body),
            _ => (NodeItem::Bytes(body..body + head.length()), body + head.length()),
        };
        let edge = edge_at(link)?;
        let mut rest = &edge[..];
        Ok(listpack_link(link - start, &mut rest).map(|()| {
            self.unread.start = link + edge.len() - rest.len();
            self.count += 1;
            item
        }))
    }
}

/// Shows `visit` the strings that a stub stands for: an element, or an entry's names and values.
pub fn visit_strings(
    stub: Stub,
    parts: &mut Parts<'_>,
    mut visit: impl FnMut(&mut Parts<'_>, Text<'_>, NodeItem) -> PartResult<()>,
) -> PartResult<()> {
    let text = &parts.text_of(stub)?;
    if stub.contents == Contents::Element {
        return visit(parts, Text::Long(text), NodeItem::Bytes(0..text.len()));
    }
    let mut items = ItemReader { text, unread: 0..text.len(), count: 0 };
    while let Some(item) = items.next(parts)? {
        visit(parts, Text::Long(text), item)?;
    }
    Ok(())
}
