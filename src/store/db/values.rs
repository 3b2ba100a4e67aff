//! Reading and changing the value of a key.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Db, StoreError};
use crate::eviction::Usage;
use crate::keyspace::{Entry, Place};
use crate::store::{Collection, LEAST_LENT_BYTES, Store, TextView, View};
use crate::values::{Kind, LARGEST_PACKED, Parts, Text, Value};
use crate::vm::Use;
use crate::vm::tuning::{HELD_PER_COMMAND_BYTES, QUICK_READS_PER_COMMAND};

/// No number or HyperLogLog is this long, so a string that is cut here is refused as the whole is.
pub const LONGEST_PARSED: usize = LARGEST_PACKED;

/// A directory takes about this much.
const LEAST_WORTH_PARTS_BYTES: usize = 512;

const IS_OF_ITS_KIND: &str = "a value is of its entry's kind";

/// What [`Db::modify`] does without the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    Skip,
    /// It starts from an empty value, which gets the key if it is changed.
    Create,
}

impl Db<'_> {
    /// For values that are frozen, and for new ones.
    #[inline]
    pub fn parts(&mut self) -> Parts<'_> {
        Parts::Stored(self.store)
    }

    /// From here on the command is not to be run again, so a missing part is read while it waits.
    pub fn read_on_the_spot(&mut self) {
        self.store.attempt.read_on_the_spot();
    }

    /// Gives a value a place in RAM whether or not it has earned one, as a write does.
    pub fn swap_in(&mut self, key: &[u8]) -> Result<(), StoreError> {
        let Some(place) = self.load(key, Use::Write, |_| true)? else { return Ok(()) };
        Ok(self.store.swap_parts_in(place)?)
    }

    /// Reads the swapped values among these in one batch, for a command that is about to use them.
    pub fn swap_in_together<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) {
        if self.store.may_have_to_wait() {
            let places: Vec<_> = keys.filter_map(|key| self.store.find(self.table, key)).collect();
            self.store.read_now(&places);
        }
    }

    /// For a command that goes through many keys, to call before the one at `index`. Now and then it
    /// lets the values so far leave RAM, and reads those of the next keys together.
    #[inline]
    pub fn advance_to<'k>(
        &mut self,
        index: usize,
        rest: &(impl Iterator<Item = &'k [u8]> + Clone),
    ) {
        if index > 0 && index.is_multiple_of(QUICK_READS_PER_COMMAND) {
            self.store.swap_out_excess_now();
            self.swap_in_together(rest.clone().take(QUICK_READS_PER_COMMAND));
        }
    }

    #[inline]
    pub fn view<T: Collection>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>, StoreError> {
        let Some(place) = self.load(key, Use::Read, |kind| kind == T::KIND)? else {
            return Ok(None);
        };
        if let Some(directory) = self.store.share_directory(place) {
            let view = View::of(self.frozen.insert(directory), Parts::Stored(self.store));
            return Ok(Some(view.expect(IS_OF_ITS_KIND)));
        }
        let value =
            self.store.value_at(place).as_collection().and_then(T::of).expect(IS_OF_ITS_KIND);
        Ok(Some(View { value, parts: Parts::Whole(&self.store.limits), frozen: None }))
    }

    #[inline]
    pub fn read<T: Collection>(
        &mut self,
        key: &[u8],
    ) -> Result<Option<(&T, Parts<'_>)>, StoreError> {
        Ok(self.view(key)?.map(|view| (view.value, view.parts)))
    }

    #[inline(always)]
    pub fn text(&mut self, key: &[u8]) -> Result<Option<TextView<'_>>, StoreError> {
        let Some(place) = self.load(key, Use::Read, |kind| kind == Kind::String)? else {
            return Ok(None);
        };
        if let Some(directory) = self.store.share_directory(place) {
            let view = TextView::of(self.frozen.insert(directory), Parts::Stored(self.store));
            return Ok(Some(view.expect(IS_OF_ITS_KIND)));
        }
        let length = self.store.value_at(place).as_string().map_or(0, <[u8]>::len);
        if length >= LEAST_LENT_BYTES {
            let string = self
                .frozen
                .insert(self.store.share_at(place).expect("it is too long to be embedded"));
            let view = TextView::of(string, Parts::Whole(&self.store.limits));
            return Ok(Some(view.expect(IS_OF_ITS_KIND)));
        }
        let text = Text::Short(self.store.value_at(place).as_string().expect(IS_OF_ITS_KIND));
        Ok(Some(TextView { text, parts: Parts::Whole(&self.store.limits), frozen: None }))
    }

    /// A string in one piece, for a command that parses it. It is cut at [`LONGEST_PARSED`].
    #[inline]
    pub fn string(&mut self, key: &[u8]) -> Result<Option<Cow<'_, [u8]>>, StoreError> {
        let Some(mut view) = self.text(key)? else { return Ok(None) };
        Ok(Some(view.text.gather(&mut view.parts, 0..LONGEST_PARSED)?))
    }

    /// A value of a type that is `accepted`, which stays as it is now whatever becomes of its key.
    pub fn freeze(
        &mut self,
        key: &[u8],
        accepted: &[Kind],
    ) -> Result<Option<Arc<Value>>, StoreError> {
        let Some(place) = self.load(key, Use::Read, |kind| accepted.contains(&kind))? else {
            return Ok(None);
        };
        let shared = self.store.keyspace[place.table].entry_mut(place.position).share();
        Ok(Some(shared.unwrap_or_else(|| self.store.value_at(place).to_value().into())))
    }

    /// The same for the operands of a command that needs them all at once. If they are many, and RAM
    /// is short, the later ones are copied into parts, which can leave RAM while they are frozen.
    pub fn freeze_all<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k [u8]>,
        accepted: &[Kind],
    ) -> Result<Vec<Option<Arc<Value>>>, StoreError> {
        let mut whole_bytes = 0;
        let freeze = |key| {
            let Some(value) = self.freeze(key, accepted)? else { return Ok(None) };
            let bytes = if value.is_in_parts() { 0 } else { value.heap_bytes() };
            whole_bytes += bytes;
            if whole_bytes <= HELD_PER_COMMAND_BYTES
                || bytes < LEAST_WORTH_PARTS_BYTES
                || self.store.used_bytes() < self.store.swap_threshold()
            {
                return Ok(Some(value));
            }
            let copy = value.copy_in_parts(&mut self.parts())?;
            self.store.swap_out_excess_now();
            Ok(Some(Arc::new(copy)))
        };
        keys.map(freeze).collect()
    }

    /// Lets `change` change a collection and say whether it has, and returns that. Unless it has,
    /// the value's copy in the swap file stays good. The caller must report a change.
    #[inline]
    pub fn modify<T: Collection + Default, E: From<StoreError>>(
        &mut self,
        key: &[u8],
        if_missing: IfMissing,
        change: impl FnOnce(&mut T, &mut Parts<'_>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let empty = (if_missing == IfMissing::Create).then_some(|| T::default().into_value());
        self.modify_value(key, T::KIND, empty, |value, parts| {
            change(T::of_mut(value).expect(IS_OF_ITS_KIND), parts)
        })
    }

    /// The same for a string in either form, which starts empty if there is none.
    #[inline]
    pub fn modify_string<E: From<StoreError>>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut Value, &mut Parts<'_>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        self.modify_value(key, Kind::String, Some(|| Value::String(Vec::new())), change)
    }

    #[inline]
    fn modify_value<E: From<StoreError>>(
        &mut self,
        key: &[u8],
        kind: Kind,
        empty: Option<impl FnOnce() -> Value>,
        change: impl FnOnce(&mut Value, &mut Parts<'_>) -> Result<bool, E>,
    ) -> Result<bool, E> {
        // While this command holds the value frozen, a change would have to copy it.
        self.frozen = None;
        let place = self.look_up_as(key, |found| found == kind)?;
        let swapped = place.map(|place| &self.store.keyspace[place]).filter(|it| it.is_swapped());
        let swapped_last_used = swapped.map(|entry| entry.access().last);
        place.map(|place| self.load_and_touch(place, Use::Write)).transpose()?;
        let mut value = match (place, empty) {
            (Some(place), _) => self.store.take_value(place),
            (None, Some(empty)) => empty(),
            (None, None) => return Ok(false),
        };
        let outcome = change(&mut value, &mut self.parts());
        let is_changed = matches!(outcome, Ok(true));
        if is_changed {
            self.read_on_the_spot();
            value.split_if_big(&mut self.parts());
        }
        match place {
            Some(place) => {
                let may_last = is_changed && !value.is_empty_collection();
                self.store.return_value(place, value, is_changed);
                if let Some(last_used) = swapped_last_used.filter(|_| may_last) {
                    self.store.note_overwrite(place, last_used);
                }
            }
            None if is_changed => {
                self.insert(Entry::new(
                    key,
                    value.into(),
                    None,
                    Usage::first(self.store.tick_now()),
                ));
            }
            None => {}
        }
        outcome
    }

    /// The place of a key whose value, or directory, is then in RAM.
    #[inline]
    fn load(
        &mut self,
        key: &[u8],
        usage: Use,
        accepts: impl Fn(Kind) -> bool,
    ) -> Result<Option<Place>, StoreError> {
        let Some(place) = self.look_up_as(key, accepts)? else { return Ok(None) };
        self.load_and_touch(place, usage)?;
        Ok(Some(place))
    }

    #[inline]
    fn look_up_as(
        &mut self,
        key: &[u8],
        accepts: impl Fn(Kind) -> bool,
    ) -> Result<Option<Place>, StoreError> {
        match self.look_up(key) {
            Some(place) if !accepts(self.store.keyspace[place].kind()) => {
                Err(StoreError::WrongType)
            }
            place => Ok(place),
        }
    }

    #[inline]
    fn load_and_touch(&mut self, place: Place, usage: Use) -> Result<(), StoreError> {
        if !self.store.has_arrived(place) {
            // A command may go through any number of values. To make room before one that has been
            // read already would only throw away the rest of its batch.
            self.store.swap_out_excess_now();
        }
        self.store.load_at(place, usage)?;
        self.touch_at(place);
        Ok(())
    }
}

impl Store {
    /// Takes a loaded value out of its entry, so that it and its parts can be changed together.
    #[inline]
    pub(in crate::store) fn take_value(&mut self, place: Place) -> Value {
        self.capture(place);
        self.parts.emptied = Some(place).filter(|_| !self.keyspace[place].is_in_parts());
        self.keyspace[place.table].take_value(place.position)
    }

    #[inline]
    pub(in crate::store) fn return_value(&mut self, place: Place, value: Value, is_changed: bool) {
        self.parts.emptied = None;
        let is_in_parts = value.is_in_parts();
        let fields_expire_at = value.fields_expire_at();
        self.keyspace[place.table].entry_mut(place.position).return_value(value);
        if is_changed || is_in_parts {
            self.drop_copy_in_file(place);
        }
        if self.keyspace[place].is_in_parts() != is_in_parts {
            self.keyspace.update(place, |entry| entry.set_in_parts(is_in_parts));
        }
        if self.keyspace[place].fields_expire_at() != fields_expire_at {
            self.keyspace.update(place, |entry| entry.set_fields_expire_at(fields_expire_at));
            if !self.is_replaying() {
                self.note_expiry(place);
            }
        }
    }
}
