//! Sets: sorted integers or members packed in insertion order while small, then a table.

use std::ops::Range;

use super::field::Field;
use super::intset::{self, Intset};
use super::item::Item;
use super::limits::LARGEST_PACKED;
use super::named::{Named, whole_scan};
use super::packed::Packed;
use super::packer::Packer;
use super::parts::{Directory, End, Layout, PartResult, Parts, Ranked, Slot};
use super::rows::RowWriter;
use super::table::Table;
use super::{Element, Limits};
use crate::number::parse_integer;

#[derive(Clone)]
pub struct Set(Form);

#[derive(Clone)]
enum Form {
    /// Holds rows unless [`Intset::new`] recognizes its bytes. A third variant would not fit.
    Small(Packed<(), 1>),
    Large(Box<Table<1>>),
}

enum View<'a> {
    Integers(Intset<'a>),
    Packed(&'a Packed<(), 1>),
    Large(&'a Table<1>),
}

impl Default for Set {
    /// An empty intset.
    fn default() -> Self {
        Self(Form::Small(Packed::default()))
    }
}

impl From<Table<1>> for Set {
    fn from(table: Table<1>) -> Self {
        Self(Form::Large(Box::new(table)))
    }
}

impl Set {
    /// An empty set that keeps insertion order even if it is given only integers.
    pub fn listpack() -> Self {
        Self(Form::Small(Packed::concat(&[])))
    }

    /// An empty set that is already in the large form.
    pub fn large() -> Self {
        Table::default().into()
    }

    /// An empty set in the form that `count` members call for.
    pub fn with_capacity(count: usize, limits: &Limits) -> Self {
        if count <= limits.set_max_intset_entries {
            Self::default()
        } else if count <= limits.set_max_entries {
            Self::listpack()
        } else {
            Self::large()
        }
    }

    pub(super) fn save_packed(&self, out: &mut Vec<u8>) {
        let Form::Small(small) = &self.0 else { unreachable!("it is packed") };
        out.push(self.is_intset().into());
        if self.is_intset() { small.bytes.put(out) } else { small.put(out) }
    }

    pub(super) fn restore_packed(input: &mut &[u8]) -> Option<Self> {
        let mut small = Packed::default();
        match u8::take(input)? {
            0 => small = Field::take(input)?,
            _ => small.bytes = Field::take(input)?,
        }
        Some(Self(Form::Small(small)))
    }

    /// True of both small forms.
    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Small(_))
    }

    pub fn is_intset(&self) -> bool {
        matches!(self.view(), View::Integers(_))
    }

    pub fn len(&self) -> usize {
        match self.view() {
            View::Integers(integers) => integers.len(),
            View::Packed(packed) => packed.len(),
            View::Large(table) => table.rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Small(small) => small.heap_bytes(),
            Form::Large(table) => size_of_val(&**table) + table.rows.directory.heap_bytes(),
        }
    }

    /// `None` while it is small.
    pub fn directory(&self) -> Option<&Directory<u32>> {
        if let Form::Large(table) = &self.0 { Some(&table.rows.directory) } else { None }
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        if let Form::Large(table) = &mut self.0 {
            table.rows.directory.store(parts);
        }
    }

    /// The members in ascending order, if it is an intset.
    pub fn integers(&self) -> Option<impl DoubleEndedIterator<Item = i64> + Clone> {
        let View::Integers(integers) = self.view() else { return None };
        Some((0..integers.len()).map(move |index| integers.get(index)))
    }

    #[inline]
    pub fn contains(&self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<bool> {
        Ok(match self.view() {
            View::Large(table) => table.find(parts, member)?.1.is_some(),
            _ => self.small_index(member).is_some(),
        })
    }

    /// Adds `member` and says whether it is new.
    #[inline]
    pub fn insert(&mut self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<bool> {
        let member = &*parts.keep(member);
        if let Form::Large(table) = &mut self.0 {
            let (spot, old) = table.find(parts, member)?;
            return Ok(old
                .is_none()
                .then(|| table.put(parts, spot, [Item::new(member)]))
                .is_some());
        }
        if let Some(is_new) = self.insert_if_it_stays_small(member, parts.limits()) {
            return Ok(is_new);
        }
        let mut large = Self::large();
        self.visit_all(parts, |parts, member| large.insert(parts, &member).map(drop))?;
        *self = large;
        self.insert(parts, member)
    }

    /// Inserts every member. An empty set is filled fastest in the order that another gave them.
    pub fn extend(
        &mut self,
        parts: &mut Parts<'_>,
        members: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> PartResult<()> {
        let (mut members, limits) = (members.into_iter().peekable(), parts.limits());
        let is_text = members.peek().is_some_and(|first| parse_integer(first.as_ref()).is_none());
        match (self.is_empty() && (is_text || !self.is_intset()), &mut self.0) {
            (true, Form::Small(small)) => {
                *small = Packer::pack_while(&mut members, |packer, member| {
                    let member = member.as_ref();
                    limits.packs_set(packer.rows().len() + 1, member)
                        && packer.push_distinct(member, [Item::new(member)])
                });
            }
            (true, Form::Large(table)) => {
                table.fill_while_in_order(parts, &mut members, |member| {
                    [Item::new(member.as_ref())]
                });
            }
            (false, _) => {}
        }
        members.try_for_each(|member| self.insert(parts, member.as_ref()).map(drop))
    }

    /// Removes the member of this rank, if there is one.
    pub fn remove_at(&mut self, parts: &mut Parts<'_>, rank: usize) -> PartResult<()> {
        match (rank < self.len(), &mut self.0) {
            (false, _) => {}
            (_, Form::Small(small)) if Intset::new(&small.bytes).is_some() => {
                intset::remove(&mut small.bytes, rank)
            }
            (_, Form::Small(small)) => small.remove(rank),
            (_, Form::Large(table)) => table.rows.remove_range(parts, rank..rank + 1)?,
        }
        Ok(())
    }

    /// Says whether `member` is new, or `None` if only the large form can take it.
    pub(super) fn insert_if_it_stays_small(
        &mut self,
        member: &[u8],
        limits: &Limits,
    ) -> Option<bool> {
        let Form::Small(small) = &mut self.0 else { return None };
        let (item, has_room) =
            (Item::new(member), small.bytes.len() + member.len() <= LARGEST_PACKED);
        match (Intset::new(&small.bytes), item) {
            (Some(integers), Item::Integer(number)) => {
                let Err(index) = integers.search(number) else { return Some(false) };
                (has_room && integers.len() < limits.set_max_intset_entries).then_some(())?;
                intset::insert(&mut small.bytes, index, number);
            }
            (Some(integers), _) => {
                let items = (0..integers.len()).map(|index| Item::Integer(integers.get(index)));
                let packs = |item: Item<'_>| limits.packs_set(integers.len() + 1, &item.element());
                (has_room && items.clone().chain([item]).all(packs)).then_some(())?;
                let mut writer = RowWriter::default();
                items.chain([item]).for_each(|item| writer.push(((), [item])));
                *small = Packed::concat(&[writer.rows()]);
            }
            (None, _) if small.rows().search(item).is_some() => return Some(false),
            (None, _) => {
                (has_room && limits.packs_set(small.len() + 1, member)).then_some(())?;
                small.insert(small.len(), ((), [item]));
            }
        }
        Some(true)
    }

    #[inline]
    fn view(&self) -> View<'_> {
        match &self.0 {
            Form::Small(small) => {
                Intset::new(&small.bytes).map_or(View::Packed(small), View::Integers)
            }
            Form::Large(table) => View::Large(table),
        }
    }

    fn small_index(&self, member: &[u8]) -> Option<usize> {
        match self.view() {
            View::Integers(integers) => integers.search(parse_integer(member)?).ok(),
            View::Packed(packed) => Some(packed.rows().search(Item::new(member))?.0),
            View::Large(_) => None,
        }
    }
}

impl Ranked for Set {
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
        mut ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Element<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        match self.view() {
            View::Integers(integers) => {
                ranks.end = ranks.end.min(integers.len());
                while let Some(rank) = from.take(&mut ranks, 1).next()
                    && visit(parts, integers.get(rank).into())?
                {}
                Ok(())
            }
            View::Packed(packed) => {
                let rows = packed.rows().slice(ranks);
                rows.visit_while(from, |((), [member])| visit(parts, member.element())).map(drop)
            }
            View::Large(table) => {
                table.rows.visit_while(parts, ranks, from, |parts, (_, [member])| {
                    visit(parts, member.element())
                })
            }
        }
    }
}

impl Named for Set {
    fn name_of<'i>(member: &'i Element<'_>) -> &'i [u8] {
        member
    }

    #[inline]
    fn is_in_parts(&self) -> bool {
        self.directory().is_some_and(Directory::is_stored)
    }

    #[inline]
    fn slot_for(&self, member: &[u8]) -> Option<Slot<'_, u32>> {
        if let Form::Large(table) = &self.0 { table.slot_for(member) } else { None }
    }

    #[inline]
    fn remove(&mut self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<bool> {
        if let Form::Large(table) = &mut self.0 {
            let spot = table.find(parts, member)?.0;
            return Ok(table.remove(parts, spot));
        }
        let Some(rank) = self.small_index(member) else { return Ok(false) };
        self.remove_at(parts, rank).map(|()| true)
    }

    fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&mut Parts<'_>, Element<'_>) -> PartResult<()>,
    ) -> PartResult<u64> {
        let (next, ranks) = match &self.0 {
            Form::Small(_) => whole_scan(self.len()),
            Form::Large(table) => table.scan(parts, cursor, count)?,
        };
        self.visit_while(parts, ranks, End::Front, |parts, it| visit(parts, it).map(|()| true))?;
        Ok(next)
    }
}
