//! Reads a stream's body, and checks that its parts agree with one another.

use super::{Layout, node};
use crate::rdb::RdbError::{self, Malformed, Unsupported};
use crate::rdb::source::Source;
use crate::values::Value;
use crate::values::stream::{Chunk, Delivery, Group, Id, Log, Stream};

pub fn read_stream(layout: Layout, source: &mut impl Source) -> Result<Value, RdbError> {
    let mut stream = Box::<Stream>::default();
    stream.log = read_log(layout, source)?;
    for _ in 0..source.count()? {
        let (name, group) = (source.owned_string()?, read_group(layout, source, &stream.log)?);
        if !stream.add_group(&name, group) {
            return Err(Malformed("stream: two groups have one name"));
        }
    }
    if layout >= Layout::Redis86 {
        // Every stream has these settings and counters, which mean nothing without producers.
        let (_duration, _most_ids) = (source.number()?, source.number()?);
        if source.number()? > 0 {
            return Err(Unsupported("a stream's idempotent producers (XADD IDMP)"));
        }
        let (_ids_added, _duplicates) = (source.number()?, source.number()?);
    }
    Ok(Value::Stream(stream))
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

fn read_group(layout: Layout, source: &mut impl Source, log: &Log) -> Result<Group, RdbError> {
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
    for _ in 0..source.count()? {
        let (name, seen_time) = (source.owned_string()?, read_time(source)?);
        let (owner, true) = group.enrol(&name, seen_time) else {
            return Err(Malformed("stream: two consumers have one name"));
        };
        let active_time = if layout >= Layout::Redis72 { read_time(source)? } else { seen_time };
        group.consumer_mut(owner).active_time = Some(active_time).filter(|&time| time >= 0);
        for _ in 0..source.count()? {
            let id = from_raw(source.array()?);
            let found = unowned.binary_search_by_key(&id, |&(id, _)| id).ok();
            let (time, count) = (found.and_then(|index| unowned[index].1.take()))
                .ok_or(Malformed("stream: a consumer owns an entry that is not pending for it"))?;
            owned.push((id, Delivery { owner, time, count }));
        }
    }
    if layout >= Layout::Redis88 && source.number()? > 0 {
        return Err(Unsupported("a stream's released pending entries (XNACK)"));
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
