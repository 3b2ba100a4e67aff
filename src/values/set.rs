//! Sets: sorted integers or members packed in insertion order while small, then a table.

use std::ops::Range;

use either::Either;

use super::intset::{self, Intset};
use super::item::Item;
use super::packed::Packed;
use super::packer::Packer;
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

impl Set {
    /// An empty set that keeps insertion order even if it is given only integers.
    pub fn listpack() -> Self {
        Self(Form::Small(Packed::concat(&[])))
    }

    /// An empty set that is already in the large form.
    pub fn large() -> Self {
        Self(Form::Large(Box::default()))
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
            Form::Large(table) => table.heap_bytes(),
        }
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        match self.view() {
            View::Large(table) => table.find(member).1.is_some(),
            _ => self.small_index(member).is_some(),
        }
    }

    /// The member at `index` in iteration order. A random index gives a fair pick.
    pub fn at(&self, index: usize) -> Option<Element<'_>> {
        self.range(index..index.saturating_add(1)).next()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Element<'_>> + Clone {
        self.range(0..self.len())
    }

    /// One step of SSCAN: the next cursor, and about `count` members (all of them while packed).
    pub fn scan(
        &self,
        cursor: u64,
        count: usize,
    ) -> (u64, impl ExactSizeIterator<Item = Element<'_>> + Clone) {
        let (next, indexes) = match &self.0 {
            Form::Small(_) => (0, 0..self.len()),
            Form::Large(table) => table.scan(cursor, count),
        };
        (next, self.range(indexes))
    }

    /// Adds `member` and says whether it is new.
    pub fn insert(&mut self, member: &[u8], limits: &Limits) -> bool {
        let small = match &mut self.0 {
            Form::Small(small) => small,
            Form::Large(table) => return table.insert([member]),
        };
        let item = Item::new(member);
        match (Intset::new(&small.bytes), item) {
            (Some(integers), Item::Integer(number)) => {
                let Err(index) = integers.search(number) else { return false };
                if integers.len() < limits.set_max_intset_entries {
                    intset::insert(&mut small.bytes, index, number);
                    return true;
                }
            }
            (Some(integers), _) => {
                let digits = |index| Element::from(integers.get(index)).len();
                let indexes = 0..integers.len();
                let longest = indexes.clone().map(digits).fold(member.len(), usize::max);
                if limits.packs_set(indexes.len() + 1, longest) {
                    let mut writer = RowWriter::default();
                    let items = indexes.map(|index| Item::Integer(integers.get(index)));
                    items.chain([item]).for_each(|item| writer.push(((), [item])));
                    *small = Packed::concat(&[writer.rows()]);
                    return true;
                }
            }
            (None, _) if small.rows().search(item).is_some() => return false,
            (None, _) if limits.packs_set(small.len() + 1, member.len()) => {
                small.insert(small.len(), ((), [item]));
                return true;
            }
            (None, _) => {}
        }
        let mut large = Self::large();
        large.extend(self.iter().chain([member.into()]), limits);
        *self = large;
        true
    }

    /// Inserts every member; fastest for members in the order that another set gave them.
    pub fn extend(&mut self, members: impl IntoIterator<Item: AsRef<[u8]>>, limits: &Limits) {
        let mut members = members.into_iter().peekable();
        let is_text = members.peek().is_some_and(|first| parse_integer(first.as_ref()).is_none());
        if self.is_packed() && self.is_empty() && (is_text || !self.is_intset()) {
            self.0 = Form::Small(Packer::pack_while(&mut members, |packer, member| {
                let member = member.as_ref();
                limits.packs_set(packer.rows().len() + 1, member.len())
                    && packer.push_distinct(member, [Item::new(member)])
            }));
        }
        loop {
            if let Form::Large(table) = &mut self.0 {
                return table.extend(members.map(|member| [member]));
            }
            let Some(member) = members.next() else { return };
            self.insert(member.as_ref(), limits);
        }
    }

    /// Removes `member` and says whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        if let Form::Large(table) = &mut self.0 {
            return table.remove(table.find(member).0);
        }
        let index = self.small_index(member);
        index.map(|index| self.remove_at(index)).is_some()
    }

    /// Removes the member that [`Self::at`] gives for `index`, if any.
    pub fn remove_at(&mut self, index: usize) {
        if index >= self.len() {
            return;
        }
        match &mut self.0 {
            Form::Small(small) if Intset::new(&small.bytes).is_some() => {
                intset::remove(&mut small.bytes, index);
            }
            Form::Small(small) => small.remove(index),
            Form::Large(table) => table.remove_at(index),
        }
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

    fn range(&self, indexes: Range<usize>) -> impl ExactSizeIterator<Item = Element<'_>> + Clone {
        match self.view() {
            View::Integers(integers) => {
                let indexes = indexes.start..indexes.end.min(integers.len());
                Either::Left(Either::Left(indexes.map(move |index| integers.get(index).into())))
            }
            View::Packed(packed) => Either::Left(Either::Right(
                packed.rows().slice(indexes).map(|((), [member])| member.element()),
            )),
            View::Large(table) => Either::Right(
                table.rows.range(indexes).map(|(_, [member])| table.spill.element(member)),
            ),
        }
    }
}
