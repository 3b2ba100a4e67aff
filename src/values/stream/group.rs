//! A consumer group: how far it has read, and which entries its consumers have yet to acknowledge.
//!
//! Invariant: a pending entry is listed by the group and by exactly one consumer, its owner.

use std::collections::BTreeMap;
use std::sync::Arc;

use slab::Slab;

use super::{Id, IdMap, Log};
use crate::values::field::{Field, put_bytes, take_bytes};
use crate::values::parts::{Owners, PartResult, Parts, or_roll_back};

/// About what a name's allocation and its share of a `BTreeMap` take, beyond the name.
pub(super) const NAME_OVERHEAD: usize = 64;
/// About what the first node of the map of names takes.
const GROUP_OVERHEAD: usize = 512;

/// Stands for a consumer of one group, until that consumer is removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConsumerId(usize);

impl ConsumerId {
    /// A dump lists a group's pending entries before it says whose they are.
    pub const NOT_YET_KNOWN: Self = Self(usize::MAX);
}

/// The last delivery of a pending entry.
#[derive(Clone, Copy)]
pub struct Delivery {
    pub owner: ConsumerId,
    /// Unix time in milliseconds, like the other times here.
    pub time: i64,
    pub count: i64,
}

impl From<[i64; 3]> for Delivery {
    fn from([owner, time, count]: [i64; 3]) -> Self {
        Self { owner: ConsumerId(owner as usize), time, count }
    }
}

impl Delivery {
    pub fn idle_ms(self, now: i64) -> i64 {
        now.saturating_sub(self.time).max(0)
    }
}

#[derive(Clone)]
pub struct Consumer {
    name: Arc<[u8]>,
    pending: IdMap<1>,
    /// When it last tried to read or claim.
    pub seen_time: i64,
    /// When it last got an entry.
    pub active_time: Option<i64>,
}

impl Consumer {
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn pending(&self) -> &IdMap<1> {
        &self.pending
    }

    fn heap_bytes(&self) -> usize {
        size_of::<Self>() + NAME_OVERHEAD + self.name.len() + self.pending.directory().heap_bytes()
    }
}

#[derive(Clone, Default)]
pub struct Group {
    /// The last entry delivered.
    pub last_id: Id,
    /// How many entries the stream had had by `last_id`, if that is known.
    pub entries_read: Option<i64>,
    pending: IdMap<3>,
    consumers: Slab<Consumer>,
    by_name: BTreeMap<Arc<[u8]>, ConsumerId>,
    consumer_bytes: usize,
}

impl Group {
    pub fn new(last_id: Id, entries_read: Option<i64>) -> Self {
        Self { last_id, entries_read, ..Self::default() }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + GROUP_OVERHEAD
            + self.consumer_bytes
            + self.pending.directory().heap_bytes()
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.pending.store_parts(parts);
        for id in self.by_name.values().copied().collect::<Vec<_>>() {
            self.edit_pending_of(id, |pending| pending.store_parts(parts));
        }
    }

    /// Pending entries name their owners by number, so each number is written, taken or not.
    pub(super) fn save(&self, out: &mut Vec<u8>) {
        (self.last_id, self.entries_read).put(out);
        self.pending.directory().save(out);
        let numbers = self.consumers.iter().next_back().map_or(0, |(last, _)| last + 1);
        numbers.put(out);
        for consumer in (0..numbers).map(|number| self.consumers.get(number)) {
            consumer.map(|it| (it.seen_time, it.active_time)).put(out);
            if let Some(consumer) = consumer {
                put_bytes(&consumer.name, out);
                consumer.pending.directory().save(out);
            }
        }
    }

    pub(super) fn restore(input: &mut &[u8], mut owners: Option<&mut Owners>) -> Option<Self> {
        let (last_id, entries_read) = Field::take(input)?;
        let pending = IdMap::restore(input, owners.as_deref_mut())?;
        let mut group = Self { pending, ..Self::new(last_id, entries_read) };
        let mut consumers = Vec::new();
        for number in 0..usize::take(input)? {
            let Some((seen_time, active_time)) = <Option<_> as Field>::take(input)? else {
                continue;
            };
            let name = Arc::<[u8]>::from(take_bytes(input)?);
            if group.by_name.insert(Arc::clone(&name), ConsumerId(number)).is_some() {
                return None;
            }
            let pending = IdMap::restore(input, owners.as_deref_mut())?;
            let consumer = Consumer { name, pending, seen_time, active_time };
            group.consumer_bytes += consumer.heap_bytes();
            consumers.push((number, consumer));
        }
        Some(Self { consumers: consumers.into_iter().collect(), ..group })
    }

    pub fn pending(&self) -> &IdMap<3> {
        &self.pending
    }

    pub fn delivery(&self, parts: &mut Parts<'_>, id: Id) -> PartResult<Option<Delivery>> {
        Ok(self.pending.get(parts, id)?.map(Delivery::from))
    }

    /// Shows `visit` the pending entries from `start` on, of one consumer or of all, until it
    /// returns false.
    pub fn visit_pending(
        &self,
        parts: &mut Parts<'_>,
        consumer: Option<&Consumer>,
        start: Id,
        mut visit: impl FnMut(Id, Delivery) -> bool,
    ) -> PartResult<()> {
        let Some(consumer) = consumer else {
            return self.pending.visit_from(parts, start, |_, id, row| Ok(visit(id, row.into())));
        };
        consumer.pending.visit_from(parts, start, |parts, id, _| {
            Ok(self.delivery(parts, id)?.is_none_or(|delivery| visit(id, delivery)))
        })
    }

    /// Reads the parts that acknowledging an entry, or assigning it to `consumer`, would change.
    pub fn check_change(
        &self,
        parts: &mut Parts<'_>,
        id: Id,
        consumer: Option<ConsumerId>,
    ) -> PartResult<()> {
        let owner = self.delivery(parts, id)?.map(|delivery| delivery.owner);
        let consumers = owner.into_iter().chain(consumer);
        parts.check(consumers.filter_map(|it| self.consumer(it).pending.part_for(id)))
    }

    /// In the order of their names.
    pub fn consumers(&self) -> impl ExactSizeIterator<Item = &Consumer> + Clone {
        self.by_name.values().map(|&id| self.consumer(id))
    }

    pub fn consumer(&self, id: ConsumerId) -> &Consumer {
        &self.consumers[id.0]
    }

    pub fn consumer_mut(&mut self, id: ConsumerId) -> &mut Consumer {
        &mut self.consumers[id.0]
    }

    pub(super) fn set_active_times(&mut self, times: impl Iterator<Item = Option<i64>>) {
        for (id, time) in self.by_name.values().zip(times) {
            self.consumers[id.0].active_time = time;
        }
    }

    pub fn find_consumer(&self, name: &[u8]) -> Option<ConsumerId> {
        self.by_name.get(name).copied()
    }

    /// The consumer with this name, and whether it is new.
    pub fn enrol(&mut self, name: &[u8], now: i64) -> (ConsumerId, bool) {
        if let Some(id) = self.find_consumer(name) {
            return (id, false);
        }
        let (name, pending) =
            (Arc::<[u8]>::from(name), IdMap::new(self.pending.directory().is_stored()));
        let consumer = Consumer { name: name.clone(), pending, seen_time: now, active_time: None };
        self.consumer_bytes += consumer.heap_bytes();
        let id = ConsumerId(self.consumers.insert(consumer));
        self.by_name.insert(name, id);
        (id, true)
    }

    /// Returns how many pending entries went with it.
    pub fn remove_consumer(
        &mut self,
        parts: &mut Parts<'_>,
        name: &[u8],
    ) -> PartResult<Option<usize>> {
        let Some(id) = self.find_consumer(name) else { return Ok(None) };
        let owned = &self.consumers[id.0].pending;
        or_roll_back(&mut self.pending, owned.directory().is_stored(), |pending| {
            owned.visit_from(parts, Id::ZERO, |parts, id, _| {
                parts.make_room();
                pending.remove(parts, id).map(|_| true)
            })
        })?;
        self.by_name.remove(name);
        let consumer = self.consumers.remove(id.0);
        self.consumer_bytes -= consumer.heap_bytes();
        Ok(Some(consumer.pending.len()))
    }

    /// Makes an entry pending, taking it from whoever owned it. Returns its delivery before.
    /// This and [`Self::acknowledge`] can fail halfway, unless [`Self::check_change`] came first.
    pub fn assign(
        &mut self,
        parts: &mut Parts<'_>,
        id: Id,
        delivery: Delivery,
    ) -> PartResult<Option<Delivery>> {
        let Delivery { owner, time, count } = delivery;
        let earlier =
            self.pending.insert(parts, id, [owner.0 as i64, time, count])?.map(Delivery::from);
        let earlier_owner = earlier.map_or(ConsumerId::NOT_YET_KNOWN, |earlier| earlier.owner);
        if earlier_owner != owner {
            self.edit_pending_of(earlier_owner, |pending| pending.remove(parts, id)).transpose()?;
            self.edit_pending_of(owner, |pending| pending.insert(parts, id, [0])).transpose()?;
        }
        Ok(earlier)
    }

    /// Returns whether the entry was pending.
    pub fn acknowledge(&mut self, parts: &mut Parts<'_>, id: Id) -> PartResult<bool> {
        let Some(delivery) = self.pending.remove(parts, id)?.map(Delivery::from) else {
            return Ok(false);
        };
        self.edit_pending_of(delivery.owner, |pending| pending.remove(parts, id)).transpose()?;
        Ok(true)
    }

    /// `None` if there is no such consumer.
    fn edit_pending_of<R>(
        &mut self,
        id: ConsumerId,
        edit: impl FnOnce(&mut IdMap<1>) -> R,
    ) -> Option<R> {
        let consumer = self.consumers.get_mut(id.0)?;
        self.consumer_bytes -= consumer.heap_bytes();
        let outcome = edit(&mut consumer.pending);
        self.consumer_bytes += consumer.heap_bytes();
        Some(outcome)
    }

    /// Moves on to `id`, the first entry after `last_id`.
    pub fn advance(&mut self, id: Id, log: &Log) {
        let is_next_ever = self.last_id >= log.first_id() && !log.has_gaps_from(self.last_id);
        self.entries_read = match self.entries_read {
            Some(read) if is_next_ever => Some(read.saturating_add(1)),
            _ => log.entries_added_by(id),
        };
        self.last_id = id;
    }

    /// How many entries are still to be delivered, if that can be told without counting them.
    pub fn lag(&self, log: &Log) -> Option<i64> {
        if log.is_empty() || self.last_id.max(log.max_deleted_id) < log.first_id() {
            return Some(log.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !log.has_gaps_from(self.last_id));
        Some(log.entries_added.saturating_sub(counted.or(log.entries_added_by(self.last_id))?))
    }
}
