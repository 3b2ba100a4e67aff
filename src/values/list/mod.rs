//! Lists: one packed buffer while small, then a deque of packed chunks.
//!
//! A large list packs itself again at half the limit, so one that hovers there does not flip.

mod chunk;
mod large;

use std::ops::Range;

use either::Either;

use super::item::Item;
use super::packed::Packed;
use super::packer::Packer;
use super::rows::RowWriter;
use super::{Element, Limits};
use chunk::{Chunk, Elements};
use large::Large;

#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed<(), 1>),
    Large(Box<Large>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl Default for List {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl List {
    /// An empty list that is already in the large form.
    pub fn large() -> Self {
        Self(Form::Large(Box::default()))
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len(),
            Form::Large(large) => large.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Large(large) => large.heap_bytes(),
        }
    }

    pub fn get(&self, index: usize) -> Option<Element<'_>> {
        let ((), [item]) = self.slices(index..index.saturating_add(1)).next()?.next()?;
        Some(item.element())
    }

    pub fn peek(&self, end: End) -> Option<Element<'_>> {
        self.get(self.indexes_at(end, 1).start)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'_>> + Clone {
        self.range(0..self.len())
    }

    /// Those of the elements in `indexes` that exist.
    pub fn range(
        &self,
        indexes: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Element<'_>> + Clone {
        self.slices(indexes).flatten().map(|((), [item])| item.element())
    }

    /// The indexes of the elements equal to `wanted` among the `within` nearest to `from`, nearest
    /// first.
    pub fn positions(
        &self,
        wanted: &[u8],
        from: End,
        within: usize,
    ) -> impl Iterator<Item = usize> {
        let (wanted, indexes) = (Item::new(wanted), self.indexes_at(from, within));
        let slices = self.slices(indexes.clone());
        let (mut start, mut end) = (indexes.start, indexes.end);
        match from {
            End::Front => Either::Left(slices.flat_map(move |slice| {
                let first = start;
                start += slice.len();
                offsets_of(wanted, slice).map(move |offset| first + offset)
            })),
            End::Back => Either::Right(slices.flatten().rev().filter_map(move |((), [item])| {
                end -= 1;
                item.matches(wanted).then_some(end)
            })),
        }
    }

    pub fn push(&mut self, end: End, element: &[u8], limits: &Limits) {
        self.insert(self.indexes_at(end, 0).start, element, limits);
    }

    pub fn push_back(&mut self, element: &[u8], limits: &Limits) {
        self.push(End::Back, element, limits);
    }

    /// Pushes every element at the back.
    pub fn extend(&mut self, elements: impl IntoIterator<Item: AsRef<[u8]>>, limits: &Limits) {
        let mut elements = elements.into_iter().peekable();
        if self.is_packed() && self.is_empty() {
            self.0 = Form::Packed(Packer::pack_while(&mut elements, |packer, element| {
                let element = element.as_ref();
                let fits = stays_packed(packer.rows(), 1, element.len(), limits);
                fits.then(|| packer.push([Item::new(element)])).is_some()
            }));
        }
        elements.for_each(|element| self.push_back(element.as_ref(), limits));
    }

    /// Puts `element` before the one at `index`, or last if there is none.
    pub fn insert(&mut self, index: usize, element: &[u8], limits: &Limits) {
        let (index, item) = (index.min(self.len()), Item::new(element));
        self.unpack_unless_fits(1, element.len(), limits);
        match &mut self.0 {
            Form::Packed(packed) => packed.insert(index, ((), [item])),
            Form::Large(large) => large.insert(index, item),
        }
    }

    /// Replaces the element at `index` and says whether there was one.
    pub fn set(&mut self, index: usize, element: &[u8], limits: &Limits) -> bool {
        if index >= self.len() {
            return false;
        }
        let item = Item::new(element);
        self.unpack_unless_fits(0, element.len(), limits);
        match &mut self.0 {
            Form::Packed(packed) => packed.splice(index..index + 1, Some(((), [item]))),
            Form::Large(large) => large.replace(index, item),
        }
        self.pack_if_small(limits);
        true
    }

    /// Removes up to `count` elements from `end`. To pop, read them first with `peek` or `range`.
    pub fn discard(&mut self, end: End, count: usize, limits: &Limits) {
        let indexes = self.indexes_at(end, count);
        match &mut self.0 {
            _ if indexes.is_empty() => return,
            Form::Packed(packed) => packed.splice(indexes, None),
            Form::Large(large) => large.remove(indexes),
        }
        self.pack_if_small(limits);
    }

    /// Removes up to `count` elements equal to `unwanted`, starting at `from`; says how many.
    pub fn remove_equal(
        &mut self,
        unwanted: &[u8],
        from: End,
        count: usize,
        limits: &Limits,
    ) -> usize {
        let (unwanted, mut left) = (Item::new(unwanted), count);
        match &mut self.0 {
            Form::Packed(packed) => {
                if let Some(kept) = without(packed.rows(), unwanted, from, &mut left) {
                    *packed = Packed::concat(&[kept.rows()]);
                }
            }
            Form::Large(large) => large.filter_chunks(from == End::Back, |chunk| {
                if let Some(kept) = without(chunk.elements(), unwanted, from, &mut left) {
                    *chunk = Chunk::new(kept.rows(), chunk.origin);
                }
                left > 0
            }),
        }
        if left < count {
            self.pack_if_small(limits);
        }
        count - left
    }

    /// The indexes of the `count` elements nearest to `end`, or of all if there are fewer.
    #[inline]
    pub fn indexes_at(&self, end: End, count: usize) -> Range<usize> {
        let len = self.len();
        match end {
            End::Front => 0..count.min(len),
            End::Back => len.saturating_sub(count)..len,
        }
    }

    #[inline]
    fn slices(
        &self,
        indexes: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Elements<'_>> + Clone {
        match &self.0 {
            Form::Packed(packed) => Either::Left(std::iter::once(packed.rows().slice(indexes))),
            Form::Large(large) => {
                Either::Right(large.slices(indexes.start..indexes.end.min(large.len())))
            }
        }
    }

    #[inline]
    fn unpack_unless_fits(&mut self, added: usize, added_bytes: usize, limits: &Limits) {
        let Form::Packed(packed) = &self.0 else { return };
        let rows = packed.rows();
        if !stays_packed(rows, added, added_bytes, limits) {
            let mut large = Box::<Large>::default();
            rows.for_each(|((), [item])| large.insert(large.len(), item));
            self.0 = Form::Large(large);
        }
    }

    #[inline]
    fn pack_if_small(&mut self, limits: &Limits) {
        let Form::Large(large) = &self.0 else { return };
        let (max_len, max_size) = limits.packed_list();
        let size = listpack_size(large.len(), large.packed_bytes());
        if large.len() <= max_len / 2 && size <= max_size / 2 {
            let slices: Vec<_> = large.slices(0..large.len()).collect();
            self.0 = Form::Packed(Packed::concat(&slices));
        }
    }
}

#[inline]
fn stays_packed(elements: Elements<'_>, added: usize, added_bytes: usize, limits: &Limits) -> bool {
    let (max_len, max_size) = limits.packed_list();
    let size = listpack_size(elements.len(), elements.byte_len()) + added_bytes;
    elements.len() + added <= max_len && size <= max_size
}

/// About what Redis would need for the same elements, which is what the limit is set in.
fn listpack_size(len: usize, packed_bytes: usize) -> usize {
    packed_bytes + len + 7
}

/// The offsets of the elements equal to `wanted`, ascending.
fn offsets_of(wanted: Item<'_>, mut rest: Elements<'_>) -> impl Iterator<Item = usize> {
    let len = rest.len();
    std::iter::from_fn(move || {
        rest = rest.split_at(rest.search(wanted)?.0 + 1).1;
        Some(len - rest.len() - 1)
    })
}

/// `elements` less up to `left` that equal `unwanted`, or `None` if none is to go.
fn without(
    elements: Elements<'_>,
    unwanted: Item<'_>,
    from: End,
    left: &mut usize,
) -> Option<RowWriter<(), 1>> {
    let found: Vec<_> = match from {
        End::Front => offsets_of(unwanted, elements).take(*left).collect(),
        End::Back => offsets_of(unwanted, elements).collect(),
    };
    let doomed = &found[found.len().saturating_sub(*left)..];
    doomed.first()?;
    *left -= doomed.len();
    let (mut kept, mut rest) = (RowWriter::default(), elements);
    for offset in doomed {
        let (before, after) = rest.split_at(offset - (elements.len() - rest.len()));
        kept.extend(before);
        rest = after.split_at(1).1;
    }
    kept.extend(rest);
    Some(kept)
}
