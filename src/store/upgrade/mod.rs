//! Rebuilds the collections of a version 1 checkpoint that hold long elements inside their parts.

mod cursor;
mod layouts;
mod payload;

use std::sync::Arc;

use super::Store;
use crate::keyspace::{Backing, Entry, TableId};
use crate::logging::UserData;
use crate::values::long::LONGEST_INLINE;
use crate::values::part_contents::{hash_fields, list_elements, scored_members, set_members};
use crate::values::parts::{Layout, PartId, PartStore, Share};
use crate::values::stream::{Log, Stream};
use crate::values::{
    End, HashBuilder, Kind, ListBuilder, PartResult, Parts, Ranked, Resident, SetBuilder,
    SortedSetBuilder, Text, Value,
};
use crate::vm::{Use, Vm};
use layouts::RowShape;

/// Short parts are read this many at a time.
const READ_TOGETHER: usize = 64;

/// Reads nothing.
#[inline]
pub(super) fn may_have_long_elements(entry: &Entry, vm: Option<&Vm>) -> bool {
    match (entry.backing(), entry.value().and_then(Resident::as_collection), vm) {
        _ if entry.kind() == Kind::String => false,
        (Backing::Swapped(id), _, Some(vm)) => vm.locate(id).value_bytes > LONGEST_INLINE,
        (_, Some(value), _) if value.is_in_parts() => value.layouts().iter().any(|layout| {
            layout.shares(0..layout.element_count(), End::Front).any(|it| it.size > LONGEST_INLINE)
        }),
        _ => entry.value_bytes() > LONGEST_INLINE,
    }
}

impl Store {
    /// A value that cannot be read stays as it is.
    pub(super) fn upgrade(&mut self, table: TableId, key: &[u8]) {
        let place = self.find(table, key).expect("the key has just been recovered");
        let outcome = self.load_at(place, Use::Write).map_err(Into::into).and_then(|()| {
            let old = self.take_value(place);
            let (mut value, outcome) = match rebuild(&old, self) {
                Ok(new) => (new, Ok(())),
                Err(error) => (old, Err(error)),
            };
            value.split_if_big(&mut Parts::Stored(self));
            self.return_value(place, value, outcome.is_ok());
            outcome
        });
        if let Err(error) = outcome {
            tracing::warn!(
                "{} is damaged, and must be deleted or overwritten: {error}",
                UserData(key)
            );
        }
        self.end_use_of_texts();
        self.swap_out_excess_now();
    }

    fn read_long_part(&mut self, id: PartId) -> PartResult<Arc<Value>> {
        let (Backing::Swapped(extent), Some(vm)) = (self.part(id).backing(), &self.vm) else {
            return self.lend(id).ok_or_else(cursor::malformed);
        };
        let (disk, location) = (vm.disk().clone(), vm.locate(extent));
        let patch = vm.patch_of(self.part(id)).map(<[u8]>::to_vec);
        let parts = &mut Parts::Stored(self);
        let mut part = payload::read(&disk, &location, parts)?;
        if let Some(patch) = patch {
            part = layouts::patched(&part, &patch, parts)?;
        }
        Ok(Value::LongString(part.into()).into())
    }
}

fn rebuild(value: &Value, store: &mut Store) -> PartResult<Value> {
    let shape = |key_bytes, items| RowShape { key_bytes, items };
    Ok(match value {
        Value::String(_) | Value::LongString(_) => value.clone(),
        Value::List(list) => {
            let mut new = ListBuilder::default();
            copy(
                list,
                store,
                shape(0, 1),
                |it| Box::new(list_elements(it)),
                |parts, element| new.push(parts, &element),
            )?;
            Value::List(new.finish(&mut Parts::Stored(store)))
        }
        Value::Hash(hash) => {
            let mut new = HashBuilder::default();
            copy(
                hash,
                store,
                shape(4, 3),
                |it| Box::new(hash_fields(it)),
                |parts, it| new.push(parts, &it.name, &it.value, it.expires_at),
            )?;
            Value::Hash(new.finish(&mut Parts::Stored(store))?)
        }
        Value::Set(set) => {
            let mut new = SetBuilder::default();
            copy(
                set,
                store,
                shape(4, 1),
                |it| Box::new(set_members(it)),
                |parts, member| new.push(parts, &member),
            )?;
            Value::Set(new.finish(&mut Parts::Stored(store))?)
        }
        Value::SortedSet(set) => {
            let mut new = SortedSetBuilder::default();
            copy(
                set,
                store,
                shape(8, 1),
                |it| Box::new(scored_members(it)),
                |parts, (member, score)| new.push(parts, &member, score),
            )?;
            Value::SortedSet(new.finish(&mut Parts::Stored(store), |_, last| last)?)
        }
        Value::Stream(stream) => Value::Stream(rebuild_stream(stream, store)?.into()),
    })
}

type Items<'a, T> = Box<dyn Iterator<Item = <T as Ranked>::Item<'a>> + 'a>;

/// Shows `push` each item of a collection, with stubs for its long elements if it has parts.
fn copy<T: Ranked>(
    from: &T,
    store: &mut Store,
    shape: RowShape,
    items_in: impl Fn(&[u8]) -> Items<'_, T>,
    mut push: impl FnMut(&mut Parts<'_>, T::Item<'_>),
) -> PartResult<()> {
    let Some(layout) = from.layout() else {
        return from.visit_all(&mut Parts::Stored(store), |parts, item| {
            push(parts, item);
            Ok(())
        });
    };
    for_each_part(layout, store, |parts, part, count| {
        let rows = layouts::with_stubs(part, count, shape, parts)?;
        items_in(&rows).for_each(|item| push(parts, item));
        Ok(())
    })
}

fn rebuild_stream(old: &Stream, store: &mut Store) -> PartResult<Stream> {
    let mut new = old.clone();
    new.log = Log::default();
    new.store_parts(&mut Parts::Stored(store));
    for_each_part(old.log.directory(), store, |parts, chunk, _| {
        layouts::append_entries(chunk, &mut new, parts)
    })?;
    new.log.last_id = old.log.last_id;
    new.log.max_deleted_id = old.log.max_deleted_id;
    new.log.entries_added = old.log.entries_added;
    Ok(new)
}

/// Shows `visit` each part, with its number of elements. A long one that is swapped is itself in parts.
fn for_each_part(
    layout: &dyn Layout,
    store: &mut Store,
    mut visit: impl FnMut(&mut Parts<'_>, Text<'_>, usize) -> PartResult<()>,
) -> PartResult<()> {
    let is_short = |share: &Share<'_>| share.size <= LONGEST_INLINE;
    let all = 0..layout.element_count();
    for (index, share) in layout.shares(all.clone(), End::Front).enumerate() {
        store.make_room();
        if index % READ_TOGETHER == 0 {
            let next = layout.shares(share.ranks.start..all.end, End::Front).take(READ_TOGETHER);
            Parts::Stored(store).expect(next.filter(is_short).map(|it| it.part))?;
        }
        let id = share.part.id().filter(|_| !is_short(&share));
        let part = match id.map(|id| store.read_long_part(id)) {
            Some(long) => long?,
            None => Value::String(Parts::Stored(store).read(share.part)?.to_vec()).into(),
        };
        visit(&mut Parts::Stored(store), Text::of(&part).unwrap_or_default(), share.count)?;
    }
    Ok(())
}
