//! Puts a stream together from what its body says, and checks that all of that agrees.

use crate::rdb::RdbError::{self, Malformed};
use crate::values::stream::{ConsumerId, Delivery, Entries, Group, Id, Stream};
use crate::values::{LongString, Parts, Value};

/// Who gets the pending entries that Redis 8.8 keeps with no consumer.
pub const HOLDER_OF_RELEASED: &[u8] = b"released";

/// In the order of a stream's body. Entries, groups and consumers may each come many times.
pub enum StreamPiece {
    Chunk {
        count: usize,
        bytes: Vec<u8>,
    },
    Counters {
        len: u64,
        last_id: Id,
        max_deleted_id: Id,
        entries_added: i64,
    },
    /// With no count of entries read in the layout, it is worked out.
    Group {
        name: Vec<u8>,
        last_id: Id,
        entries_read: Option<Option<i64>>,
    },
    /// Some of the last group's pending entries, each with its time and count of deliveries.
    Pending(Vec<(Id, i64, i64)>),
    Consumer {
        name: Vec<u8>,
        seen_time: i64,
        active_time: Option<i64>,
    },
    /// Some of the pending entries that are the last consumer's.
    Owned(Vec<Id>),
    /// A pending entry of the last group that its consumer has given up.
    Released(Id),
    /// The auxiliary field of [`ACTIVE_TIMES`](super::ACTIVE_TIMES).
    ActiveTimes(Vec<u8>),
}

impl StreamPiece {
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Chunk { bytes, .. } | Self::ActiveTimes(bytes) => bytes.len(),
            Self::Pending(entries) => size_of_val(&entries[..]),
            Self::Owned(ids) => size_of_val(&ids[..]),
            Self::Released(id) => size_of_val(id),
            Self::Counters { .. } | Self::Group { .. } | Self::Consumer { .. } => {
                size_of::<Group>()
            }
        }
    }
}

pub struct StreamAssembly {
    /// Always a stream.
    value: Value,
    group: Vec<u8>,
    consumer: ConsumerId,
    /// Pending entries that no consumer has said are its own.
    unowned: usize,
}

impl Default for StreamAssembly {
    fn default() -> Self {
        let value = Value::Stream(Box::default());
        Self { value, group: Vec::new(), consumer: ConsumerId::NOT_YET_KNOWN, unowned: 0 }
    }
}

impl StreamAssembly {
    pub fn add(&mut self, parts: &mut Parts<'_>, piece: StreamPiece) -> Result<(), RdbError> {
        self.value.split_if_big(parts);
        let Value::Stream(stream) = &mut self.value else { unreachable!("it is a stream") };
        match piece {
            StreamPiece::Chunk { count, bytes } => {
                // The reader has not seen the entries of long nodes.
                if Entries::of(&bytes).next().is_some_and(|first| first.id <= stream.log.top_id()) {
                    return Err(Malformed("stream node"));
                }
                stream.log.load_chunk(parts, count, bytes);
            }
            StreamPiece::Counters { len, last_id, max_deleted_id, entries_added } => {
                let log = &mut stream.log;
                if len != log.len() as u64 || entries_added < log.len() as i64 {
                    return Err(Malformed("stream: its length disagrees with its entries"));
                }
                if last_id < log.top_id() {
                    return Err(Malformed("stream: an entry is above its last ID"));
                }
                log.last_id = last_id;
                log.max_deleted_id = max_deleted_id;
                log.entries_added = entries_added;
            }
            StreamPiece::Group { name, last_id, entries_read } => {
                let entries_read =
                    entries_read.unwrap_or_else(|| stream.log.entries_added_by(last_id));
                if !stream.add_group(parts, &name, Group::new(last_id, entries_read)) {
                    return Err(Malformed("stream: two groups have one name"));
                }
                self.group = name;
            }
            StreamPiece::Pending(entries) => {
                self.unowned += entries.len();
                edit_group(stream, &self.group, |group| {
                    entries.into_iter().try_for_each(|(id, time, count)| {
                        let delivery = Delivery { owner: ConsumerId::NOT_YET_KNOWN, time, count };
                        group.assign(parts, id, delivery).map(drop)
                    })
                })?;
            }
            StreamPiece::Consumer { name, seen_time, active_time } => {
                self.consumer =
                    edit_group(stream, &self.group, |group| match group.enrol(&name, seen_time) {
                        (_, false) => Err(Malformed("stream: two consumers have one name")),
                        (id, true) => {
                            group.consumer_mut(id).active_time = active_time;
                            Ok(id)
                        }
                    })?;
            }
            StreamPiece::Owned(ids) => {
                edit_group(stream, &self.group, |group| give(group, parts, self.consumer, &ids))?;
                self.unowned -= ids.len();
            }
            StreamPiece::Released(id) => {
                edit_group(stream, &self.group, |group| {
                    let (holder, _) = group.enrol(HOLDER_OF_RELEASED, 0);
                    give(group, parts, holder, &[id])
                })?;
                self.unowned -= 1;
            }
            StreamPiece::ActiveTimes(field) => super::restore_active_times(stream, &field),
        }
        parts.make_room();
        Ok(())
    }

    pub fn add_long_node(
        &mut self,
        parts: &mut Parts<'_>,
        key: Id,
        node: &LongString,
    ) -> Result<(), RdbError> {
        let Value::Stream(stream) = &mut self.value else { unreachable!("it is a stream") };
        if parts.splits(node.len()) {
            stream.store_parts(parts);
        }
        super::load_long_node(stream, parts, key, node)
    }

    pub fn finish(self) -> Result<Value, RdbError> {
        if self.unowned > 0 {
            return Err(Malformed("stream: a pending entry has no consumer"));
        }
        Ok(self.value)
    }
}

fn edit_group<R>(stream: &mut Stream, name: &[u8], edit: impl FnOnce(&mut Group) -> R) -> R {
    stream.edit_group(name, |group, _| edit(group)).expect("the group has just been added")
}

fn give(
    group: &mut Group,
    parts: &mut Parts<'_>,
    owner: ConsumerId,
    ids: &[Id],
) -> Result<(), RdbError> {
    for &id in ids {
        let delivery =
            group.delivery(parts, id)?.filter(|it| it.owner == ConsumerId::NOT_YET_KNOWN);
        let delivery = delivery
            .ok_or(Malformed("stream: a consumer owns an entry that is not pending for it"))?;
        group.assign(parts, id, Delivery { owner, ..delivery })?;
        parts.make_room();
    }
    Ok(())
}
