//! Lists: one packed buffer while small, then a sequence of them.
//!
//! A large list packs itself again at half the limit, so one that hovers there does not flip.

use std::borrow::Cow;
use std::ops::Range;

use super::field::Field;
use super::item::Item;
use super::long::is_ordinary;
use super::packed::{self, Packed};
use super::packer::Packer;
use super::parts::{
    Appender, Directory, End, Layout, PartResult, Parts, Ranked, Tree, or_roll_back,
};
use super::rows::{RowWriter, Rows};
use super::{Element, Limits};

/// A pop that finds its part swapped asks for this many, so that a queue's reader seldom waits.
const POP_READ_AHEAD: usize = 8;

type Elements<'a> = Rows<'a, (), 1>;

#[derive(Clone)]
pub struct List(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed<(), 1>),
    Large(Box<Tree<(), 1>>),
}

impl Default for List {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl From<Tree<(), 1>> for List {
    fn from(tree: Tree<(), 1>) -> Self {
        Self(Form::Large(Box::new(tree)))
    }
}

impl List {
    /// An empty list that is already in the large form.
    pub fn large() -> Self {
        Self(Form::Large(Box::default()))
    }

    pub(super) fn save_packed(&self, out: &mut Vec<u8>) {
        let Form::Packed(packed) = &self.0 else { unreachable!("it is packed") };
        packed.put(out);
    }

    pub(super) fn restore_packed(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(Form::Packed).map(Self)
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
            Form::Large(large) => size_of_val(&**large) + large.directory.heap_bytes(),
        }
    }

    /// `None` while it is packed.
    pub fn directory(&self) -> Option<&Directory<()>> {
        if let Form::Large(large) = &self.0 { Some(&large.directory) } else { None }
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        if let Form::Large(large) = &mut self.0 {
            large.directory.store(parts);
        }
    }

    #[inline]
    pub fn get<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        index: usize,
    ) -> PartResult<Option<Element<'a>>> {
        let row = match &self.0 {
            Form::Packed(packed) => packed.rows().get(index),
            Form::Large(large) => large.get(parts, index)?.map(|(_, row)| row),
        };
        Ok(row.map(|((), [item])| item.element()))
    }

    /// The element at an end that is about to be popped.
    #[inline]
    pub fn peek<'a>(
        &'a self,
        parts: &'a mut Parts<'_>,
        end: End,
    ) -> PartResult<Option<Element<'a>>> {
        if let Some(layout) = self.layout() {
            let mut nearest = layout.shares(0..self.len(), end).map(|share| share.part).peekable();
            if nearest.peek().is_some_and(|&part| !parts.is_loaded(part)) {
                parts.expect(nearest.take(POP_READ_AHEAD))?;
            }
        }
        self.get(parts, self.indexes_at(end, 1).start)
    }

    /// Shows `found` the indexes of the elements equal to `wanted` among the `within` nearest to
    /// `from`, nearest first, until it returns false.
    pub fn find(
        &self,
        parts: &mut Parts<'_>,
        wanted: &[u8],
        from: End,
        within: usize,
        mut found: impl FnMut(usize) -> bool,
    ) -> PartResult<()> {
        let wanted = self.as_held(wanted);
        let (wanted, indexes) = (Item::new(&wanted), self.indexes_at(from, within));
        let mut search = |elements: Elements<'_>, first: usize| match from {
            End::Front => offsets_of(wanted, elements).all(|offset| found(first + offset)),
            End::Back => elements
                .enumerate()
                .rev()
                .all(|(offset, ((), [item]))| !item.matches(wanted) || found(first + offset)),
        };
        match &self.0 {
            Form::Packed(packed) => {
                search(packed.rows().slice(indexes.clone()), indexes.start);
                Ok(())
            }
            Form::Large(large) => large.layout().walk(parts, indexes, from, |parts, share| {
                Ok(search(
                    packed::rows(parts.read(share.part)?).slice(share.offsets),
                    share.ranks.start,
                ))
            }),
        }
    }

    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, end: End, element: &[u8]) -> PartResult<()> {
        self.insert(parts, self.indexes_at(end, 0).start, element)
    }

    /// Pushes every element at `end`. Unless some are long, only the first can fail, since the rest go
    /// to parts in RAM.
    pub fn extend(
        &mut self,
        parts: &mut Parts<'_>,
        end: End,
        elements: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> PartResult<()> {
        let (mut elements, limits) = (elements.into_iter().peekable(), parts.limits());
        match (self.is_empty() && end == End::Back, &mut self.0) {
            (true, Form::Packed(packed)) => {
                *packed = Packer::pack_while(&mut elements, |packer, element| {
                    let element = element.as_ref();
                    let fits = is_ordinary(element)
                        && stays_packed(packer.rows(), 1, element.len(), limits);
                    fits.then(|| packer.push([Item::new(element)])).is_some()
                });
            }
            (true, Form::Large(_)) => {
                let mut builder = ListBuilder::default();
                elements.by_ref().for_each(|element| builder.push(parts, element.as_ref()));
                self.0 = Form::Large(Box::new(builder.0.finish(parts)));
            }
            (false, _) => {}
        }
        elements.try_for_each(|element| self.push(parts, end, element.as_ref()))
    }

    /// Puts `element` before the one at `index`, or last if there is none.
    #[inline]
    pub fn insert(
        &mut self,
        parts: &mut Parts<'_>,
        index: usize,
        element: &[u8],
    ) -> PartResult<()> {
        let element = &*parts.keep(element);
        let (index, row) = (index.min(self.len()), ((), [Item::new(element)]));
        self.unpack_unless_fits(parts, 1, element);
        match &mut self.0 {
            Form::Packed(packed) => packed.insert(index, row),
            Form::Large(large) => {
                large.insert(parts, index, row)?;
                large.directory.store_if_big(parts);
            }
        }
        Ok(())
    }

    /// Replaces the element at `index` and says whether there was one.
    pub fn set(&mut self, parts: &mut Parts<'_>, index: usize, element: &[u8]) -> PartResult<bool> {
        if index >= self.len() {
            return Ok(false);
        }
        let element = &*parts.keep(element);
        let row = Some(((), [Item::new(element)]));
        self.unpack_unless_fits(parts, 0, element);
        match &mut self.0 {
            Form::Packed(packed) => packed.splice(index..index + 1, row),
            Form::Large(large) => {
                if let Some((position, _)) = large.get(parts, index)? {
                    large.splice(parts, position, 1, row);
                }
            }
        }
        self.pack_if_small(parts);
        Ok(true)
    }

    /// Removes all elements but those in `kept`, which must exist.
    #[inline]
    pub fn keep(&mut self, parts: &mut Parts<'_>, kept: Range<usize>) -> PartResult<()> {
        let cuts = [kept.end..self.len(), 0..kept.start].into_iter().filter(|cut| !cut.is_empty());
        match &mut self.0 {
            _ if kept.is_empty() => *self = Self::default(),
            Form::Packed(packed) => cuts.for_each(|cut| packed.splice(cut, None)),
            Form::Large(large) => {
                if cuts.clone().count() > 1 {
                    large.expect_cuts(parts, &[kept.start, kept.end])?;
                }
                for cut in cuts {
                    large.remove_range(parts, cut)?;
                }
            }
        }
        self.pack_if_small(parts);
        Ok(())
    }

    /// Removes up to `count` elements from `end`. To pop, read them first.
    #[inline]
    pub fn discard(&mut self, parts: &mut Parts<'_>, end: End, count: usize) -> PartResult<()> {
        let mut kept = 0..self.len();
        end.take(&mut kept, count);
        self.keep(parts, kept)
    }

    /// Moves `element`, which has been read at one end, to the other.
    pub fn rotate(
        &mut self,
        parts: &mut Parts<'_>,
        [from, to]: [End; 2],
        element: &[u8],
    ) -> PartResult<()> {
        if from != to {
            self.get(parts, self.indexes_at(to, 1).start)?;
            self.discard(parts, from, 1)?;
            self.push(parts, to, element)?;
        }
        Ok(())
    }

    /// Removes up to `count` elements equal to `unwanted`, starting at `from`; says how many.
    pub fn remove_equal(
        &mut self,
        parts: &mut Parts<'_>,
        unwanted: &[u8],
        from: End,
        count: usize,
    ) -> PartResult<usize> {
        let unwanted = self.as_held(unwanted);
        let (unwanted, mut left) = (Item::new(&unwanted), count);
        let is_stored = self.directory().is_some_and(Directory::is_stored);
        match &mut self.0 {
            Form::Packed(packed) => {
                if let Some(kept) = without(packed.rows(), unwanted, from, &mut left) {
                    *packed = Packed::concat(&[kept.rows()]);
                }
            }
            Form::Large(large) => or_roll_back(&mut **large, count > 1 && is_stored, |large| {
                remove_from_parts(large, parts, unwanted, from, &mut left)
            })?,
        }
        if left < count {
            self.pack_if_small(parts);
        }
        Ok(count - left)
    }

    /// The indexes of the `count` elements nearest to `end`, or of all if there are fewer.
    #[inline]
    pub fn indexes_at(&self, end: End, count: usize) -> Range<usize> {
        end.take(&mut (0..self.len()), count)
    }

    fn as_held<'e>(&self, element: &'e [u8]) -> Cow<'e, [u8]> {
        if let Form::Large(large) = &self.0 { large.as_held(element) } else { element.into() }
    }

    #[inline]
    fn unpack_unless_fits(&mut self, parts: &mut Parts<'_>, added: usize, element: &[u8]) {
        let Form::Packed(packed) = &self.0 else { return };
        if !is_ordinary(element)
            || !stays_packed(packed.rows(), added, element.len(), parts.limits())
        {
            // Without the store, the new parts stay in RAM until the change has been made.
            let (mut large, parts) = (Appender::default(), &mut Parts::Whole(parts.limits()));
            packed.rows().for_each(|row| large.push(parts, row));
            self.0 = Form::Large(Box::new(large.finish(parts)));
        }
    }

    #[inline]
    fn pack_if_small(&mut self, parts: &mut Parts<'_>) {
        let Form::Large(large) = &self.0 else { return };
        let (max_len, max_size) = parts.limits().packed_list();
        // The parts' size counts their padding, of at most 256 bytes each, so it is only a first test.
        let directory = &large.directory;
        let least_bytes = directory.part_bytes().saturating_sub(directory.part_count() * 256);
        if large.len() <= max_len / 2
            && directory.part_bytes() <= max_size
            && listpack_size(large.len(), least_bytes) <= max_size / 2
        {
            let mut all = RowWriter::default();
            let read = large.layout().shares(0..large.len(), End::Front).try_for_each(|share| {
                parts.read(share.part).map(|bytes| all.extend(packed::rows(bytes)))
            });
            if read.is_ok()
                && listpack_size(large.len(), all.rows().byte_len()) <= max_size / 2
                && !all.rows().any(|((), [item])| item.is_stub())
            {
                self.0 = Form::Packed(Packed::concat(&[all.rows()]));
            }
        }
    }
}

impl Ranked for List {
    type Item<'a> = Element<'a>;

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn layout(&self) -> Option<&dyn Layout> {
        Some(self.directory()?)
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        indexes: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Element<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        match &self.0 {
            Form::Packed(packed) => {
                let rows = packed.rows().slice(indexes);
                rows.visit_while(from, |((), [item])| visit(parts, item.element())).map(drop)
            }
            Form::Large(large) => large.visit_while(parts, indexes, from, |parts, ((), [item])| {
                visit(parts, item.element())
            }),
        }
    }
}

/// Makes a list of any length from its elements in order, swapping its parts out as it grows.
#[derive(Default)]
pub struct ListBuilder(Appender<(), 1>);

impl ListBuilder {
    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, element: &[u8]) {
        let element = parts.keep(element);
        self.0.push(parts, ((), [Item::new(&element)]));
    }

    pub fn finish(self, parts: &mut Parts<'_>) -> List {
        let rows = self.0.rows_if_few().filter(|&rows| stays_packed(rows, 0, 0, parts.limits()));
        if let Some(rows) = rows {
            return List(Form::Packed(Packed::concat(&[rows])));
        }
        let mut list = List(Form::Large(Box::new(self.0.finish(parts))));
        list.pack_if_small(parts);
        list
    }
}

fn remove_from_parts(
    large: &mut Tree<(), 1>,
    parts: &mut Parts<'_>,
    unwanted: Item<'_>,
    from: End,
    left: &mut usize,
) -> PartResult<()> {
    let mut unsearched = large.len();
    while *left > 0 {
        let mut found = None;
        let opposite = if from == End::Front { End::Back } else { End::Front };
        let ranks = opposite.take(&mut (0..large.len()), unsearched);
        large.layout().walk(parts, ranks, from, |parts, share| {
            let kept = without(packed::rows(parts.read(share.part)?), unwanted, from, left);
            unsearched -= share.count;
            found = kept.map(|kept| (share.ranks.start, kept));
            Ok(found.is_none())
        })?;
        let Some((rank, kept)) = found else { break };
        large.replace_part(parts, rank, kept.rows());
        parts.make_room();
    }
    Ok(())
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
