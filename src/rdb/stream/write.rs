//! Writes a stream's body, in the layout of Redis 7.0.

use super::{UNKNOWN, node};
use crate::rdb::PartFormat;
use crate::rdb::listpack::ListpackWriter;
use crate::rdb::sink::Sink;
use crate::values::stream::{Delivery, Entries, Group, Id, Stream, ids_in};

pub fn put_stream<S: Sink>(stream: &Stream, sink: &mut S) -> Result<(), S::Error> {
    let log = &stream.log;
    sink.put_number(log.directory().part_count() as u64)?;
    sink.put_parts(PartFormat::StreamNode, log.directory())?;
    sink.put_number(log.len() as u64)?;
    [log.last_id, log.first_id(), log.max_deleted_id]
        .iter()
        .try_for_each(|&id| put_id(id, sink))?;
    sink.put_number(log.entries_added.cast_unsigned())?;
    sink.put_number(stream.groups().len() as u64)?;
    stream.groups().try_for_each(|(name, group)| {
        sink.put_string(name)?;
        put_group(group, sink)
    })
}

fn put_group<S: Sink>(group: &Group, sink: &mut S) -> Result<(), S::Error> {
    put_id(group.last_id, sink)?;
    sink.put_number(group.entries_read.unwrap_or(UNKNOWN).cast_unsigned())?;
    sink.put_number(group.pending().len() as u64)?;
    sink.put_parts(PartFormat::PendingEntries, group.pending().directory())?;
    sink.put_number(group.consumers().len() as u64)?;
    for consumer in group.consumers() {
        sink.put_string(consumer.name())?;
        sink.put(&consumer.seen_time.to_le_bytes())?;
        sink.put_number(consumer.pending().len() as u64)?;
        sink.put_parts(PartFormat::PendingIds, consumer.pending().directory())?;
    }
    Ok(())
}

pub fn put_node<S: Sink>(chunk: &[u8], count: usize, sink: &mut S) -> Result<(), S::Error> {
    let entries = Entries::of(chunk);
    sink.put_plain_string(&raw(entries.base))?;
    sink.put_string(
        ListpackWriter::default().build(|listpack| node::write(entries, count, listpack)),
    )
}

/// For a part of a group's pending entries.
pub fn put_pending_entries<S: Sink>(part: &[u8], sink: &mut S) -> Result<(), S::Error> {
    ids_in(part).try_for_each(|(id, row)| {
        let delivery = Delivery::from(row);
        sink.put(&raw(id))?;
        sink.put(&delivery.time.to_le_bytes())?;
        sink.put_number(delivery.count.cast_unsigned())
    })
}

/// For a part of a consumer's.
pub fn put_pending_ids<S: Sink>(part: &[u8], sink: &mut S) -> Result<(), S::Error> {
    ids_in::<1>(part).try_for_each(|(id, _)| sink.put(&raw(id)))
}

fn put_id<S: Sink>(id: Id, sink: &mut S) -> Result<(), S::Error> {
    sink.put_number(id.ms)?;
    sink.put_number(id.sequence)
}

pub(super) fn raw(id: Id) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}
