//! Keeps the parts of big values, each as an entry in a table that no command sees.
//!
//! To `vm` a part is a string like any other. The entry of the value itself holds the directory,
//! and never swaps.

use std::cell::Cell;
use std::sync::Arc;

use super::Store;
use crate::eviction::Usage;
use crate::keyspace::{Backing, Entry, Place, Position};
use crate::swapfile::ReadError;
use crate::values::long::LongTexts;
use crate::values::parts::{Changed, Layout, Owners, PartId, PartStore};
use crate::values::{End, Limits, PartError, PartResult, Resident, Value};
use crate::vm::Use;
use crate::vm::tuning::{ENTRIES_PER_SLICE, QUICK_READ_BYTES};

/// What a directory and [`Owners`] hold for each part, beyond its entry.
const BYTES_PER_DIRECTORY_ROW: usize = 32;

#[derive(Default)]
pub(super) struct PartTable {
    owners: Owners,
    /// Where some parts were last found, by the low bits of their ids. A command looks at the same
    /// few parts again and again, and a queue's next command at the same two.
    last_found: [Cell<Position>; 8],
    /// The entry that a value which can swap whole has been taken out of. It must not be chosen.
    pub emptied: Option<Place>,
}

/// Where the parts of one value are.
#[derive(Default)]
pub struct Footprint {
    pub parts: usize,
    pub swapped_parts: usize,

    pub pages: u64,
}

impl From<ReadError> for PartError {
    fn from(error: ReadError) -> Self {
        Self::Unreadable(error.to_string().into())
    }
}

impl Store {
    #[inline]
    pub(super) fn place_of_part(&self, id: PartId) -> Place {
        let table = self.keyspace.parts_table();
        let is_it = |entry: &Entry| entry.key() == id.key();
        let position = &self.parts.last_found[id.0 as usize % self.parts.last_found.len()];
        if !self.keyspace[table].entry_now_at(position.get()).is_some_and(is_it) {
            let found = self.keyspace[table].find(self.keyspace.hash(&id.key()), is_it);
            position.set(found.expect("a part exists for as long as a directory names it"));
        }
        Place { table, position: position.get() }
    }

    /// The entries of all the parts of a value.
    pub(super) fn places_of_parts<'a>(
        &'a self,
        layout: &'a dyn Layout,
    ) -> impl Iterator<Item = Place> {
        let shares = layout.shares(0..layout.element_count(), End::Front);
        shares.filter_map(|share| share.part.id()).map(|id| self.place_of_part(id))
    }

    /// The entry of a part, for reports and audits.
    pub fn part(&self, id: PartId) -> &Entry {
        &self.keyspace[self.place_of_part(id)]
    }

    /// How many directories own a part, for audits.
    pub fn owners_of(&self, id: PartId) -> u32 {
        self.parts.owners.count(id)
    }

    /// All zero unless the key's value is in parts.
    pub fn footprint(&self, database: usize, key: &[u8]) -> Footprint {
        let mut total = Footprint::default();
        let place = self
            .find(self.keyspace.table_of(database), key)
            .filter(|&place| self.keyspace[place].is_in_parts());
        for place in place.into_iter().flat_map(|place| self.places_of_value(place)) {
            let part = &self.keyspace[place];
            total.parts += 1;
            total.swapped_parts += usize::from(part.is_swapped());

            if let (Backing::Clean(extent) | Backing::Swapped(extent), Some(vm)) =
                (part.backing(), &self.vm)
            {
                total.pages += vm.locate(extent).runs.page_count();
            }
        }
        total
    }

    /// About the RAM that a key would take with all of its value there. Reads nothing.
    pub fn size_of_key(&self, database: usize, key: &[u8]) -> Option<usize> {
        let entry = &self.keyspace[self.find(self.keyspace.table_of(database), key)?];
        let elsewhere = match (entry.backing(), entry.value().and_then(Resident::as_collection)) {
            (Backing::Swapped(id), _) => {
                // The entry knows only that the size is over half of this.
                self.vm.as_ref()?.locate(id).value_bytes / 4 * 3
            }
            (_, Some(value)) if entry.is_in_parts() => {
                let texts = self.long_texts().of_value(value);
                let of_texts = texts.iter().map(|text| text.directory().part_bytes());
                value.layouts().iter().map(|layout| layout.part_bytes()).chain(of_texts).sum()
            }
            _ => 0,
        };
        Some(size_of_val(entry) + entry.total_bytes() + elsewhere)
    }

    /// Every part's id is below this.
    pub fn part_ids(&self) -> u32 {
        self.parts.owners.id_limit()
    }

    pub fn part_count(&self) -> usize {
        self.keyspace[self.keyspace.parts_table()].len()
    }

    /// About the RAM that values in parts would take with every part swapped.
    pub fn directory_bytes(&self) -> usize {
        self.keyspace[self.keyspace.parts_table()].key_bytes()
            + self.part_count() * BYTES_PER_DIRECTORY_ROW
    }

    /// Call between commands. A change that has yet to be passed on may name a long element.
    #[inline]
    pub(super) fn end_use_of_texts(&mut self) {
        if self.changes.is_empty() {
            self.parts.owners.long_texts.end_use();
        }
    }

    pub(super) fn has_parts_to_reap(&self) -> bool {
        self.parts.owners.has_returned()
    }

    /// Frees a slice of the parts of deleted values, unread. Returns whether there were any.
    pub(super) fn reap_some_parts(&mut self) -> bool {
        let mut released = 0;
        while released < ENTRIES_PER_SLICE / 4
            && let Some(ids) = self.parts.owners.take_returned()
        {
            released += ids.len();
            self.prefetch_parts(&ids);
            for id in ids {
                if self.parts.owners.release(id) {
                    self.destroy(id);
                }
            }
        }
        released > 0
    }

    fn prefetch_parts(&self, ids: &[PartId]) {
        let table = self.keyspace.parts_table();
        self.keyspace.prefetch(ids.iter().map(|id| (table, self.keyspace.hash(&id.key()))));
    }

    /// Whether a value or a part is at hand, in its entry or just read.
    #[inline]
    pub(super) fn has_arrived(&self, place: Place) -> bool {
        let entry = &self.keyspace[place];
        !entry.is_swapped() || self.vm.as_ref().is_some_and(|vm| vm.passing(entry).is_some())
    }

    /// A command that is parked again does not queue for its share of the RAM for reads. So while
    /// that is spent, it reads on the spot whatever is more than a few small parts.
    #[inline]
    fn keep_retry_to_budget(&mut self, places: &[Place]) {
        let Some(vm) = self.vm.as_ref().filter(|_| self.attempt.is_retry()) else { return };
        let missing = places.iter().filter(|&&place| !self.has_arrived(place));
        let extents = missing.filter_map(|&place| self.keyspace[place].backing().extent());
        let bytes: usize = extents.map(|extent| vm.locate(extent).value_bytes).sum();
        if bytes >= QUICK_READ_BYTES && !self.has_room_to_load() {
            self.attempt.read_on_the_spot();
        }
    }

    /// Fails if the running command had better be parked until this part has been read.
    #[inline]
    fn park_unless_ready(&mut self, id: PartId, place: Place) -> PartResult<()> {
        let may_park = self.attempt.note_need(id, self.changes.count);
        if !may_park || !self.keyspace[place].is_swapped() {
            return Ok(());
        }
        let is_ready = if self.attempt.is_hint() {
            self.has_arrived(place)
        } else {
            self.make_ready_at(place)
        };
        if is_ready {
            return Ok(());
        }
        if let (Backing::Swapped(extent), Some(vm)) = (self.keyspace[place].backing(), &self.vm) {
            self.attempt.note_missing(vm.locate(extent).value_bytes);
        }
        Err(PartError::NotLoaded)
    }

    /// Makes a part usable, and counts the use. Whether it stays in RAM is decided once for each
    /// time that it is read, or a command's second look at it would always earn it a place.
    #[inline]
    fn use_part(&mut self, place: Place) -> PartResult<()> {
        let entry = &self.keyspace[place];
        if entry.is_swapped() && !self.vm.as_ref().is_some_and(|vm| vm.is_passing(entry)) {
            self.load_at(place, Use::Read)?;
        }
        let access = Usage::first(self.tick_now());
        self.keyspace[place.table].entry_mut(place.position).set_access(access);
        Ok(())
    }
}

impl PartStore for Store {
    #[inline]
    fn limits(&self) -> &Limits {
        &self.limits
    }

    #[inline]
    fn owners(&mut self) -> &mut Owners {
        &mut self.parts.owners
    }

    #[inline]
    fn long_texts(&self) -> &LongTexts {
        &self.parts.owners.long_texts
    }

    fn create(&mut self, bytes: Vec<u8>) -> PartId {
        self.attempt.read_on_the_spot();
        let id = self.parts.owners.issue();
        let entry =
            Entry::new(&id.key(), Value::String(bytes).into(), None, Usage::first(self.tick_now()));
        let (table, hash) = (self.keyspace.parts_table(), self.keyspace.hash(&id.key()));
        self.keyspace[table].insert(hash, entry);
        id
    }

    fn destroy(&mut self, id: PartId) {
        self.attempt.read_on_the_spot();
        let place = self.place_of_part(id);
        let entry = self.keyspace[place.table].remove(place.position);
        self.dispose(entry);
    }

    #[inline]
    fn has_swapped(&self) -> bool {
        self.may_have_to_wait()
    }

    fn is_swapped(&self, id: PartId) -> bool {
        self.part(id).is_swapped()
    }

    #[inline]
    fn is_loaded(&self, id: PartId) -> bool {
        !self.may_have_to_wait() || self.has_arrived(self.place_of_part(id))
    }

    fn expect(&mut self, ids: &[PartId]) -> PartResult<()> {
        self.prefetch_parts(ids);
        if !self.may_have_to_wait() {
            return Ok(());
        }
        let places: smallvec::SmallVec<[Place; 16]> =
            ids.iter().map(|&id| self.place_of_part(id)).collect();
        self.keep_retry_to_budget(&places);
        let outcomes =
            ids.iter().zip(&places).map(|(&id, &place)| self.park_unless_ready(id, place));
        // Every part is asked for, even after one has turned out to be missing.
        let missing = outcomes.filter_map(Result::err).last();
        missing.map_or(Ok(()), Err).map(|()| self.read_now(&places))
    }

    fn check(&mut self, id: PartId) -> PartResult<()> {
        if self.may_have_to_wait() {
            self.expect(&[id])?;
            let place = self.place_of_part(id);
            if !self.has_arrived(place) {
                self.load_at(place, Use::Read)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn read(&mut self, id: PartId) -> PartResult<&[u8]> {
        let place = self.place_of_part(id);
        self.keep_retry_to_budget(&[place]);
        self.park_unless_ready(id, place)?;
        // A hint is no use of the part, and must not earn it a place in RAM.
        if !self.attempt.is_hint() {
            self.use_part(place)?;
        }
        self.parts.owners.long_texts.note_read(id);
        Ok(self.value_at(place).as_string().expect("a part is a string"))
    }

    fn lend(&mut self, id: PartId) -> Option<Arc<Value>> {
        let place = Some(self.place_of_part(id)).filter(|&it| self.has_arrived(it))?;
        self.read(id).ok()?;
        self.share_at(place)
    }

    #[inline]
    fn change(&mut self, id: PartId, change: &mut dyn FnMut(&mut Vec<u8>) -> Changed) {
        self.attempt.read_on_the_spot();
        let place = self.place_of_part(id);
        self.use_part(place).expect("a part is read before it is changed");
        if let Some(vm) = self.vm.as_mut().filter(|_| self.keyspace[place].is_swapped()) {
            return vm.change_passing(&mut self.keyspace, place, change);
        }
        match self.value_mut(place) {
            Value::String(bytes) => _ = change(bytes),
            _ => unreachable!("a part is a string"),
        }
    }

    #[inline]
    fn make_room(&mut self) {
        if !self.is_overrun_by_command() {
            return;
        }
        if let Some(place) = self.parts.emptied.take() {
            // The entry passes for a directory, which never swaps, until it has its value back.
            self.drop_copy_in_file(place);
            // That may have moved the placeholder into the entry, leaving no room for the value.
            self.keyspace[place.table].take_value(place.position);
            self.keyspace.update(place, |entry| entry.set_in_parts(true));
        }
        self.swap_out_excess_now();
    }
}
