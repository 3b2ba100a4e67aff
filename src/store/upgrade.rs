//! Rebuilds the collections of a version 1 checkpoint that hold long elements inside their parts.

use super::Store;
use crate::keyspace::{Backing, Entry, TableId};
use crate::logging::UserData;
use crate::rdb;
use crate::values::long::LONGEST_INLINE;
use crate::values::stream::{Log, Stream};
use crate::values::{
    End, HashBuilder, Kind, ListBuilder, PartResult, Parts, Ranked, Resident, SetBuilder,
    SortedSetBuilder, Value,
};
use crate::vm::{Use, Vm};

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
            let parts = &mut Parts::Stored(self);
            let (mut value, outcome) = match rebuild(&old, parts) {
                Ok(new) => (new, Ok(())),
                Err(error) => (old, Err(error)),
            };
            value.split_if_big(parts);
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
}

fn rebuild(value: &Value, parts: &mut Parts<'_>) -> PartResult<Value> {
    Ok(match value {
        Value::String(_) | Value::LongString(_) => value.clone(),
        Value::List(list) => {
            let mut new = ListBuilder::default();
            copy(list, parts, |parts, element| new.push(parts, &element))?;
            Value::List(new.finish(parts))
        }
        Value::Hash(hash) => {
            let mut new = HashBuilder::default();
            copy(hash, parts, |parts, it| new.push(parts, &it.name, &it.value, it.expires_at))?;
            Value::Hash(new.finish(parts)?)
        }
        Value::Set(set) => {
            let mut new = SetBuilder::default();
            copy(set, parts, |parts, member| new.push(parts, &member))?;
            Value::Set(new.finish(parts)?)
        }
        Value::SortedSet(set) => {
            let mut new = SortedSetBuilder::default();
            copy(set, parts, |parts, (member, score)| new.push(parts, &member, score))?;
            Value::SortedSet(new.finish(parts, |_, last| last)?)
        }
        Value::Stream(stream) => Value::Stream(rebuild_stream(stream, parts)?.into()),
    })
}

fn copy<T: Ranked>(
    from: &T,
    parts: &mut Parts<'_>,
    mut push: impl FnMut(&mut Parts<'_>, T::Item<'_>),
) -> PartResult<()> {
    from.visit_all(parts, |parts, item| {
        push(parts, item);
        Ok(())
    })
}

fn rebuild_stream(old: &Stream, parts: &mut Parts<'_>) -> PartResult<Stream> {
    let mut new = old.clone();
    new.log = Log::default();
    new.store_parts(parts);
    old.visit_all(parts, |parts, entry| {
        let words: Vec<_> = entry.fields().flat_map(<[_; 2]>::from).collect();
        rdb::append_entry(&mut new, parts, entry.id, words.iter().map(AsRef::as_ref))
    })?;
    new.log.last_id = old.log.last_id;
    new.log.max_deleted_id = old.log.max_deleted_id;
    new.log.entries_added = old.log.entries_added;
    Ok(new)
}
