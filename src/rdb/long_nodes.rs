//! Reads the node of a list or stream that is too long to be in RAM whole, from a string in parts.

use std::ops::Range;

use super::compact::{Container, END, Head, count_agrees, listpack_head, listpack_link};
use super::error::RdbError;
use crate::values::long::{Contents, ElementWriter, Stub};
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
        text: &LongString,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        match self {
            Self::Integer(integer) => visit(parts, &Element::from(*integer)),
            Self::Bytes(range) => Text::Long(text).for_each_block(parts, range.clone(), visit)?,
        }
        Ok(())
    }
}

/// Goes through a run of a listpack's items.
#[derive(Clone)]
pub struct ItemReader<'a> {
    pub text: &'a LongString,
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
            Head::Integer(integer) => (NodeItem::Integer(integer), body),
            Head::Length(length) => (NodeItem::Bytes(body..body + length), body + length),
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
    mut visit: impl FnMut(&mut Parts<'_>, &LongString, NodeItem) -> PartResult<()>,
) -> PartResult<()> {
    let text = &parts.text_of(stub)?;
    if stub.contents == Contents::Element {
        return visit(parts, text, NodeItem::Bytes(0..text.len()));
    }
    let mut items = ItemReader { text, unread: 0..text.len(), count: 0 };
    while let Some(item) = items.next(parts)? {
        visit(parts, text, item)?;
    }
    Ok(())
}

/// Shows `push` each element of a list's node, or its stub.
pub fn read_list_node(
    container: Container,
    node: &LongString,
    parts: &mut Parts<'_>,
    mut push: impl FnMut(&mut Parts<'_>, &[u8]),
) -> Result<(), RdbError> {
    let mut push_item = |parts: &mut Parts<'_>, item: NodeItem| -> PartResult<()> {
        let mut element = ElementWriter::default();
        item.for_each_block(node, parts, |parts, block| element.push(parts, block))?;
        let element = element.finish(parts, Contents::Element);
        push(parts, &element);
        Ok(())
    };
    if let Container::Listpack = container {
        let mut items = ItemReader::of_listpack(node, parts)?;
        while let Some(item) = items.next(parts)? {
            push_item(parts, item)?;
        }
        return Ok(());
    }
    // Redis gives a long element a ziplist of its own, so all the other bytes follow from its length.
    let size = node.len() as u32;
    let head = [&size.to_le_bytes()[..], &[10, 0, 0, 0, 1, 0, 0, 0x80], &(size - 17).to_be_bytes()]
        .concat();
    let (text, end) = (Text::Long(node), node.len() - 1);
    if *text.gather(parts, 0..head.len())? == head && *text.gather(parts, end..end + 1)? == [END] {
        return Ok(push_item(parts, NodeItem::Bytes(head.len()..end))?);
    }
    container.for_each(&text.gather(parts, 0..node.len())?, |element| {
        push(parts, element);
        Ok(())
    })
}
