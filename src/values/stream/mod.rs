//! A stream: a log of entries, and the consumer groups that read it.
//!
//! Unlike other collections, a stream lives on when it is empty.

pub mod chunk;
mod group;
mod id;
mod id_map;
mod log;
mod references;
mod words;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::Vacant;
use std::ops::Range;

pub use chunk::{Entries, Entry};
use group::NAME_OVERHEAD;
pub use group::{Consumer, ConsumerId, Delivery, Group};
pub use id::Id;
pub use id_map::{IdMap, ids_in};
pub use log::{LARGEST_ENTRY, Log, Span, Threshold};
pub use references::References;

use super::Element;
use super::field::{Field, put_bytes, take_bytes};
use super::packed::allocation_size;
use super::parts::{End, Layout, Owners, PartResult, Parts, Ranked};

#[derive(Clone, Default)]
pub struct Stream {
    pub log: Log,
    /// Boxed, because a map's first node has room for eleven.
    groups: BTreeMap<Box<[u8]>, Box<Group>>,
    group_bytes: usize,
}

impl Stream {
    #[expect(clippy::len_without_is_empty, reason = "an empty stream is like any other")]
    pub fn len(&self) -> usize {
        self.log.len()
    }

    /// Counts the box that a `Value` keeps it in.
    pub fn heap_bytes(&self) -> usize {
        allocation_size(size_of::<Self>()) + self.log.directory().heap_bytes() + self.group_bytes
    }

    /// If so, that goes for its lists of pending entries too.
    pub fn is_in_parts(&self) -> bool {
        self.log.directory().is_stored()
    }

    pub fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.log.store_parts(parts);
        for group in self.groups.values_mut() {
            self.group_bytes -= group.heap_bytes();
            group.store_parts(parts);
            self.group_bytes += group.heap_bytes();
        }
    }

    /// Appends an entry whose names and values are a long text. It is held as one field, whose name is
    /// the number of fields and whose value is the stub.
    pub fn append_long(
        &mut self,
        parts: &mut Parts<'_>,
        id: Id,
        field_count: usize,
        stub: &[u8],
    ) -> PartResult<()> {
        self.store_parts(parts);
        self.log.append(parts, id, [&*Element::from(field_count as i64), stub].into_iter())
    }

    /// ```text
    /// stream    last ID | highest deleted ID | entries added | directory | groups | group…
    /// group     name | last ID | entries read, if known | directory | numbers | consumer or 0…
    /// consumer  1 | time seen | time active, if any | name | directory
    /// ```
    pub(super) fn save(&self, out: &mut Vec<u8>) {
        self.log.save(out);
        self.groups.len().put(out);
        for (name, group) in &self.groups {
            put_bytes(name, out);
            group.save(out);
        }
    }

    pub(super) fn restore(input: &mut &[u8], mut owners: Option<&mut Owners>) -> Option<Self> {
        let mut stream =
            Self { log: Log::restore(input, owners.as_deref_mut())?, ..Self::default() };
        for _ in 0..usize::take(input)? {
            let name = take_bytes(input)?;
            stream
                .insert_group(name, Group::restore(input, owners.as_deref_mut())?)
                .then_some(())?;
        }
        Some(stream)
    }

    /// The directories of its entries and of each list of pending ones.
    pub(super) fn layouts(&self) -> impl Iterator<Item = &dyn Layout> {
        let of_groups = self.groups.values().flat_map(|group| {
            let of_consumers = group.consumers().map(|it| it.pending().directory() as &dyn Layout);
            of_consumers.chain([group.pending().directory() as &dyn Layout])
        });
        self.log.layout().into_iter().chain(of_groups)
    }

    /// In the order of their names.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = (&[u8], &Group)> {
        self.groups.iter().map(|(name, group)| (&**name, &**group))
    }

    pub fn group(&self, name: &[u8]) -> Option<&Group> {
        self.groups.get(name).map(Box::as_ref)
    }

    /// Returns false if the name is taken.
    pub fn add_group(&mut self, parts: &mut Parts<'_>, name: &[u8], mut group: Group) -> bool {
        if self.is_in_parts() {
            group.store_parts(parts);
        }
        self.insert_group(name, group)
    }

    fn insert_group(&mut self, name: &[u8], group: Group) -> bool {
        let Vacant(place) = self.groups.entry(name.into()) else { return false };
        self.group_bytes += NAME_OVERHEAD + name.len() + group.heap_bytes();
        place.insert(group.into());
        true
    }

    /// Returns whether there was such a group.
    pub fn remove_group(&mut self, name: &[u8]) -> bool {
        let Some(group) = self.groups.remove(name) else { return false };
        self.group_bytes -= NAME_OVERHEAD + name.len() + group.heap_bytes();
        true
    }

    /// Takes one for each consumer, by name of group and then of consumer.
    pub fn set_active_times(&mut self, mut times: impl Iterator<Item = Option<i64>>) {
        self.groups.values_mut().for_each(|group| group.set_active_times(&mut times));
    }

    /// `None` if there is no such group.
    #[inline]
    pub fn edit_group<R>(
        &mut self,
        name: &[u8],
        edit: impl FnOnce(&mut Group, &Log) -> R,
    ) -> Option<R> {
        let group = self.groups.get_mut(name)?;
        self.group_bytes -= group.heap_bytes();
        let outcome = edit(group, &self.log);
        self.group_bytes += group.heap_bytes();
        Some(outcome)
    }
}

impl Ranked for Stream {
    type Item<'a> = Entry<'a>;

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn layout(&self) -> Option<&dyn Layout> {
        self.log.layout()
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        visit: impl FnMut(&mut Parts<'_>, Entry<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        self.log.visit_while(parts, ranks, from, visit)
    }
}
