//! Gets a command's values into RAM: before it runs, so that only its client waits for the disk,
//! or else on the spot.

use std::sync::Arc;

use super::Store;
use crate::keyspace::{Backing, Entry, Place};
use crate::swapfile::ReadError;
use crate::values::Ranked;
use crate::values::parts::PartStore;
use crate::values::{Kind, Resident, Value};
use crate::vm::tuning::{HELD_BYTES, OVERDRAWN_SHARE, READS_PER_JOB};
use crate::vm::{SwapOutError, Use, Vm, Waiter};

/// What a command will do with a value.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    /// A value of any other type is not loaded: the command will refuse or skip it.
    pub kinds: &'static [Kind],
    pub usage: Use,
}

/// Before a command runs.
impl Store {
    /// Makes lookups of these keys soon after this quicker. Their databases need not exist.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = (u64, &'k [u8])>) {
        let keyspace = &self.keyspace;
        let keys = keys.filter(|&(database, _)| database < keyspace.databases() as u64);
        keyspace
            .prefetch(keys.map(|(it, key)| (keyspace.table_of(it as usize), keyspace.hash(key))));
    }

    /// Whether any command could have to wait for a value.
    #[inline]
    pub fn may_have_to_wait(&self) -> bool {
        self.vm.as_ref().is_some_and(|vm| vm.space().swapped_values() > 0)
    }

    /// Whether a command can use this key without waiting, perhaps by loading it from the page cache.
    #[inline]
    pub fn make_ready(&mut self, database: usize, key: &[u8], need: Need) -> bool {
        self.find_needed(database, key, need).is_none_or(|place| self.make_ready_at(place))
    }

    #[inline]
    pub fn make_ready_at(&mut self, place: Place) -> bool {
        let may_read = !self.is_main_thread_busy;
        self.vm.as_mut().is_none_or(|vm| vm.make_ready(&self.keyspace, place, may_read))
    }

    /// Keeps the key's value in RAM for `waiter`, which sleeps until it is there.
    pub fn hold(&mut self, waiter: Waiter, database: usize, key: &[u8], need: Need) {
        let place = self.find_needed(database, key, need);
        if let Some(place) = place.filter(|&place| !self.keyspace[place].is_in_parts()) {
            self.hold_at(waiter, place);
        }
    }

    pub fn hold_at(&mut self, waiter: Waiter, place: Place) {
        if let Some(vm) = &mut self.vm {
            vm.hold(&self.keyspace, place, waiter);
        }
    }

    /// Whether `waiter` must sleep for what it holds. Blocking mode reads that now instead.
    pub fn must_sleep(&mut self, waiter: Waiter) -> bool {
        self.vm.as_mut().is_some_and(|vm| vm.must_sleep(waiter))
    }

    /// While it is, even values in the page cache are left to batches.
    pub fn set_main_thread_busy(&mut self, is_busy: bool) {
        self.is_main_thread_busy = is_busy;
    }

    /// Whether using the key may well take more RAM. A part that is changed stays, where one that
    /// is only read can go again at once.
    pub fn is_swapped(&self, database: usize, key: &[u8], need: Need) -> bool {
        let entry = self.find_needed(database, key, need).map(|place| &self.keyspace[place]);
        entry.is_some_and(|entry| {
            entry.is_swapped() || entry.is_in_parts() && need.usage == Use::Write
        })
    }

    pub fn has_woken(&self) -> bool {
        self.vm.as_ref().is_some_and(|vm| vm.waits().has_woken())
    }

    pub fn has_room_to_load(&self) -> bool {
        self.vm.as_ref().is_none_or(|vm| {
            vm.waits().has_room()
                && (vm.waits().pinned_bytes() < HELD_BYTES / OVERDRAWN_SHARE
                    || self.used_bytes() <= self.policy.overdrawn_above())
        })
    }

    pub fn may_look_ahead(&self, waiter: Waiter) -> bool {
        self.vm.as_ref().is_some_and(|vm| vm.waits().may_look_ahead(waiter))
    }

    /// Whether `waiter` holds all that one command may. It reads any other values on the spot.
    pub fn holds_its_share(&self, waiter: Waiter) -> bool {
        self.vm.as_ref().is_some_and(|vm| vm.waits().holds_its_share(waiter))
    }

    pub fn take_woken(&mut self) -> Vec<Waiter> {
        self.vm.as_mut().map(Vm::take_woken).unwrap_or_default()
    }

    /// Lets go of all that is held for `waiter`. To hold it again before the next
    /// [`Self::admit`] costs no second read.
    pub fn release(&mut self, waiter: Waiter) {
        if let Some(vm) = &mut self.vm {
            vm.release(waiter);
        }
    }

    #[inline]
    fn find_needed(&self, database: usize, key: &[u8], need: Need) -> Option<Place> {
        self.find(self.keyspace.table_of(database), key).filter(|&place| {
            let entry = &self.keyspace[place];
            need.kinds.contains(&entry.kind()) && !self.has_expired(entry)
        })
    }
}

/// While a command runs.
impl Store {
    /// Reads those of these values that are swapped, on this thread and in one batch, so that
    /// [`Self::load_at`] need not wait for them. It is that which reports a fault.
    pub fn read_now(&mut self, places: &[Place]) {
        if let Some(vm) = &mut self.vm {
            vm.read_now(&self.keyspace, places);
        }
    }

    /// Makes a value usable, reading it on the spot if nobody has yet. One that is only read may
    /// not stay in RAM: it is usable until the next [`Self::admit`] or [`Self::swap_out_excess_now`].
    /// Call this before counting the use, since the time of the previous one decides.
    #[inline]
    pub(super) fn load_at(&mut self, place: Place, usage: Use) -> Result<(), ReadError> {
        let entry = &self.keyspace[place];
        if !entry.is_swapped() {
            return Ok(());
        }
        let stays = usage == Use::Write || self.has_earned_ram(entry.access().last);
        let vm = self.vm.as_mut().expect("only VM swaps values");
        vm.swap_in(&mut self.keyspace, place, stays)
    }

    /// A value that [`Self::load_at`] has made usable.
    #[inline]
    pub(super) fn value_at(&self, place: Place) -> Resident<'_> {
        let entry = &self.keyspace[place];
        let passing = || Some(self.vm.as_ref()?.passing(entry)?.into());
        entry.value().or_else(passing).expect("a value is loaded before it is used")
    }

    /// [`Self::value_at`], to keep while the store changes. `None` if it is inside its entry.
    pub(super) fn share_at(&mut self, place: Place) -> Option<Arc<Value>> {
        let entry = self.keyspace[place.table].entry_mut(place.position);
        entry.share().or_else(|| self.vm.as_mut()?.share_passing(entry))
    }

    /// A value that has been loaded for writing, cut loose from whatever the swap file has of it.
    #[inline]
    pub(super) fn value_mut(&mut self, place: Place) -> &mut Value {
        self.drop_copy_in_file(place);
        self.keyspace[place.table].value_mut(place.position)
    }

    /// Also voids a write that is under way.
    #[inline]
    pub(super) fn drop_copy_in_file(&mut self, place: Place) {
        if self.keyspace[place].backing() != Backing::None
            && let Some(extent) = self.keyspace.update(place, Entry::drop_backing)
        {
            self.vm.as_mut().expect("only VM gives values pages").free(extent, false);
        }
    }

    /// Swaps a value out before returning. `None` without VM or without the key.
    pub fn swap_out_now(
        &mut self,
        database: usize,
        key: &[u8],
    ) -> Option<Result<(), SwapOutError>> {
        let place = self.find_live(self.keyspace.table_of(database), key)?;
        let mut places = self.places_of_value(place);
        places.retain(|&place| !self.keyspace[place].is_swapped());
        let vm = self.vm.as_mut()?;
        if places.is_empty() {
            return Some(Err(SwapOutError::NotResident));
        }
        Some(
            places
                .chunks(READS_PER_JOB)
                .try_for_each(|places| vm.force_out(&mut self.keyspace, places, self.now)),
        )
    }

    /// Swaps in as many of a value's parts as there is room for.
    pub(super) fn swap_parts_in(&mut self, place: Place) -> Result<(), ReadError> {
        for places in self.places_of_value(place).chunks(READS_PER_JOB) {
            self.swap_out_excess_now();
            self.read_now(places);
            places.iter().try_for_each(|&place| self.load_at(place, Use::Write))?;
        }
        Ok(())
    }

    /// The entries that swap for a key: its own, or else those of its parts.
    pub fn entries_of(&self, database: usize, key: &[u8]) -> impl Iterator<Item = &Entry> {
        let places = self
            .find(self.keyspace.table_of(database), key)
            .map(|place| self.places_of_value(place));
        places.into_iter().flatten().map(|place| &self.keyspace[place])
    }

    pub(super) fn places_of_value(&self, place: Place) -> Vec<Place> {
        let entry = &self.keyspace[place];
        let directory =
            entry.value().and_then(Resident::as_collection).filter(|_| entry.is_in_parts());
        let Some(value) = directory else { return vec![place] };
        let texts = self.long_texts().of_value(value);
        let layouts = value.layouts().into_iter().chain(texts.iter().filter_map(Ranked::layout));
        layouts.flat_map(|layout| self.places_of_parts(layout)).collect()
    }
}
