//! Writes a stream's body.

use super::{Layout, UNKNOWN, node};
use crate::rdb::listpack::ListpackWriter;
use crate::rdb::sink::Sink;
use crate::values::stream::{Group, Id, Stream};

/// `layout` is 7.0's or the swap file's.
pub fn put_stream<S: Sink>(stream: &Stream, layout: Layout, sink: &mut S) -> Result<(), S::Error> {
    let (log, mut listpack) = (&stream.log, ListpackWriter::default());
    sink.put_number(log.chunks().len() as u64)?;
    for chunk in log.chunks() {
        let (key, len, bytes) = chunk.parts();
        sink.put_plain_string(&raw(key))?;
        if layout == Layout::Swap {
            sink.put_number(len as u64)?;
            sink.put_plain_string(bytes)?;
        } else {
            sink.put_string(listpack.build(|listpack| node::write(chunk, listpack)))?;
        }
    }
    sink.put_number(log.len() as u64)?;
    [log.last_id, log.first_id(), log.max_deleted_id]
        .iter()
        .try_for_each(|&id| put_id(id, sink))?;
    sink.put_number(log.entries_added.cast_unsigned())?;
    sink.put_number(stream.groups().len() as u64)?;
    stream.groups().try_for_each(|(name, group)| {
        sink.put_string(name)?;
        put_group(group, layout, sink)
    })
}

fn put_group<S: Sink>(group: &Group, layout: Layout, sink: &mut S) -> Result<(), S::Error> {
    put_id(group.last_id, sink)?;
    sink.put_number(group.entries_read.unwrap_or(UNKNOWN).cast_unsigned())?;
    sink.put_number(group.pending().len() as u64)?;
    for (id, delivery) in group.pending().iter() {
        sink.put(&raw(id))?;
        sink.put(&delivery.time.to_le_bytes())?;
        sink.put_number(delivery.count.cast_unsigned())?;
    }
    sink.put_number(group.consumers().len() as u64)?;
    for consumer in group.consumers() {
        sink.put_string(consumer.name())?;
        sink.put(&consumer.seen_time.to_le_bytes())?;
        if layout >= Layout::Redis72 {
            sink.put(&consumer.active_time.unwrap_or(UNKNOWN).to_le_bytes())?;
        }
        sink.put_number(consumer.pending().len() as u64)?;
        consumer.pending().iter().try_for_each(|(id, ())| sink.put(&raw(id)))?;
    }
    Ok(())
}

fn put_id<S: Sink>(id: Id, sink: &mut S) -> Result<(), S::Error> {
    sink.put_number(id.ms)?;
    sink.put_number(id.sequence)
}

fn raw(id: Id) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}
