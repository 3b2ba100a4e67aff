//! Reads a stream's body, and checks that its parts agree with one another.

use super::{Layout, node};
use crate::rdb::RdbError::{self, Malformed};
use crate::rdb::Unsupported;
use crate::rdb::source::Source;
use crate::values::Value;
use crate::values::stream::{Chunk, Delivery, Group, Id, Log, Stream};

/// Who gets the pending entries that Redis 8.8 keeps with no consumer.
const HOLDER_OF_RELEASED: &[u8] = b"released";

pub fn read_stream(layout: Layout, source: &mut impl Source) -> Result<Value, RdbError> {
    let mut stream = Box::<Stream>::default();
    stream.log = read_log(layout, source)?;
    let mut lacking = Vec::new();
    for _ in 0..source.count()? {
        let name = source.owned_string()?;
        let group = read_group(layout, source, &stream.log, &mut lacking)?;
        if !stream.add_group(&name, group) {
            return Err(Malformed("stream: two groups have one name"));
        }
    }
    if layout >= Layout::Redis86 {
        // Every stream has these settings and counters, which mean nothing without producers.
        let (_duration, _most_ids) = (source.number()?, source.number()?);
        for _ in 0..source.count()? {
            lacking.push(Unsupported::IdempotentProducers);
            skip_producer(source)?;
        }
        let (_ids_added, _duplicates) = (source.number()?, source.number()?);
    }
    if lacking.is_empty() {
        return Ok(Value::Stream(stream));
    }
    lacking.dedup();
    Err(RdbError::PartlyUnsupported { lacking, rest: Box::new(Value::Stream(stream)) })
}

/// `name, count, (the producer's own id for an entry, that entry's ID)…`
fn skip_producer(source: &mut impl Source) -> Result<(), RdbError> {
    source.owned_string()?;
    for _ in 0..source.count()? {
        source.owned_string()?;
        read_id(source)?;
    }
    Ok(())
}

fn read_log(layout: Layout, source: &mut impl Source) -> Result<Log, RdbError> {
    let (mut log, scratch) = (Log::default(), &mut Vec::new());
    for _ in 0..source.count()? {
        let key = source.string(scratch)?.try_into().map_err(|_| Malformed("stream node's key"))?;
        log.load_chunk(if layout == Layout::Swap {
            let chunk = Chunk::from_parts(from_raw(key), source.count()?, source.owned_string()?);
            chunk.ok_or(Malformed("stream chunk"))?
        } else {
            node::read(from_raw(key), source.string(scratch)?, log.top_id())?
        });
    }
    let len = source.number()?;
    (log.last_id, log.entries_added) = (read_id(source)?, log.len() as i64);
    if layout >= Layout::Redis70 {
        let _first_id = read_id(source)?;
        log.max_deleted_id = read_id(source)?;
        log.entries_added = source.number()?.cast_signed();
    }
    if len != log.len() as u64 || log.entries_added < log.len() as i64 {
        return Err(Malformed("stream: its length disagrees with its entries"));
    }
    if log.last_id < log.top_id() {
        return Err(Malformed("stream: an entry is above its last ID"));
    }
    Ok(log)
}

fn read_group(
    layout: Layout,
    source: &mut impl Source,
    log: &Log,
    lacking: &mut Vec<Unsupported>,
) -> Result<Group, RdbError> {
    let last_id = read_id(source)?;
    let entries_read = match layout {
        Layout::Redis5 => log.entries_added_by(last_id),
        _ => source.number()?.try_into().ok(),
    };
    let mut group = Group::new(last_id, entries_read);
    // Each entry's time and count of deliveries, until a consumer says that it owns it.
    let mut unowned: Vec<(Id, Option<(i64, i64)>)> = Vec::new();
    for _ in 0..source.count()? {
        let (id, time) = (from_raw(source.array()?), read_time(source)?);
        unowned.push((id, Some((time, source.number()?.try_into().unwrap_or(i64::MAX)))));
    }
    unowned.sort_unstable_by_key(|&(id, _)| id);
    let mut owned = Vec::with_capacity(unowned.len());
    let mut give = |id: Id, owner| {
        let found = unowned.binary_search_by_key(&id, |&(id, _)| id).ok();
        let (time, count) = (found.and_then(|index| unowned[index].1.take()))
            .ok_or(Malformed("stream: a consumer owns an entry that is not pending for it"))?;
        owned.push((id, Delivery { owner, time, count }));
        Ok::<_, RdbError>(())
    };
    for _ in 0..source.count()? {
        let (name, seen_time) = (source.owned_string()?, read_time(source)?);
        let (owner, true) = group.enrol(&name, seen_time) else {
            return Err(Malformed("stream: two consumers have one name"));
        };
        let active_time = if layout >= Layout::Redis72 { read_time(source)? } else { seen_time };
        group.consumer_mut(owner).active_time = Some(active_time).filter(|&time| time >= 0);
        for _ in 0..source.count()? {
            give(from_raw(source.array()?), owner)?;
        }
    }
    if layout >= Layout::Redis88 {
        for _ in 0..source.count()? {
            lacking.push(Unsupported::ReleasedEntries);
            give(from_raw(source.array()?), group.enrol(HOLDER_OF_RELEASED, 0).0)?;
        }
    }
    if owned.len() < unowned.len() {
        return Err(Malformed("stream: a pending entry has no consumer"));
    }
    owned.sort_by_key(|&(id, _)| id);
    owned.into_iter().for_each(|(id, delivery)| group.assign(id, delivery));
    Ok(group)
}

fn read_id(source: &mut impl Source) -> Result<Id, RdbError> {
    Ok(Id { ms: source.number()?, sequence: source.number()? })
}

fn read_time(source: &mut impl Source) -> Result<i64, RdbError> {
    source.array().map(i64::from_le_bytes)
}

fn from_raw(bytes: [u8; 16]) -> Id {
    u128::from_be_bytes(bytes).into()
}
