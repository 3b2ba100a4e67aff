//! Commands that estimate how many distinct elements they have been shown.

use super::Needs::{Read, Write};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::config::KeyspaceEvents;
use crate::store::{Db, Event, Expiry, LONGEST_PARSED};
use crate::values::hyperloglog::{self, Sketch, Union};
use crate::values::{Text, Value};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Shows elements to a HyperLogLog.
    "pfadd" "key [element ...]", AtLeast(2), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => pfadd;
    /// Estimates how many distinct elements HyperLogLogs have seen between them.
    "pfcount" "key [key ...]", AtLeast(2), READONLY | MAY_REPLICATE, [Read.from(1)] => pfcount;
    /// Merges HyperLogLogs into the first.
    "pfmerge" "destkey [sourcekey ...]", AtLeast(2), WRITE | DENYOOM, [Write.at(1), Read.from(2).reads()] => pfmerge;
};

const PFADD: Event = Event::string("pfadd");
/// Caching a count changes the string, but is in no class that subscribers can ask for.
const CACHED: Event = Event { class: KeyspaceEvents::empty(), name: "pfcount" };

fn pfadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let is_new = !cx.db.contains(key);
    let is_changed = modify_sketch(&mut cx.db, key, |string| {
        if is_new {
            string.extend_from_slice(hyperloglog::EMPTY);
        }
        Ok(hyperloglog::add(string, args.rest(), cx.config.hll_sparse_max_bytes)? || is_new)
    })?;
    if is_changed {
        cx.db.changed(key, PFADD);
    }
    cx.reply.flag(is_changed);
    Ok(())
}

/// Lets `change` change a string in one piece, and say whether it has.
fn modify_sketch(
    db: &mut Db<'_>,
    key: &[u8],
    change: impl FnOnce(&mut Vec<u8>) -> Result<bool, CommandError>,
) -> Result<bool, CommandError> {
    db.modify_string(key, |value, parts| {
        if let Value::String(string) = value {
            return change(string);
        }
        let mut string =
            Text::of(value).unwrap_or_default().gather(parts, 0..LONGEST_PARSED)?.into_owned();
        let is_changed = change(&mut string)?;
        if is_changed {
            *value = Value::String(string);
        }
        Ok(is_changed)
    })
}

fn merge(cx: &mut Context<'_>, args: &mut Args<'_>, union: &mut Union) -> CommandResult {
    cx.db.counts_hits = true;
    for key in args.rest() {
        if let Some(string) = cx.db.string(key)? {
            union.add(Sketch::new(&string)?)?;
        }
    }
    (cx.db.counts_hits, cx.db.touches) = (false, false);
    Ok(())
}

fn pfcount(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let count = if args.remaining() == 1 {
        count_and_cache(cx, args.bytes()?)?
    } else {
        let mut union = Union::default();
        merge(cx, args, &mut union)?;
        union.count()
    };
    cx.reply.integer(count);
    Ok(())
}

fn count_and_cache(cx: &mut Context<'_>, key: &[u8]) -> Result<i64, CommandError> {
    let Some(string) = cx.db.string(key)? else { return Ok(0) };
    let sketch = Sketch::new(&string)?;
    if let Some(count) = sketch.cached_count() {
        return Ok(count);
    }
    let count = sketch.count()?;
    // A write of its own would part a replica's data from its primary's history.
    if cx.config.replicaof.is_some() && !cx.db.is_replaying() {
        return Ok(count);
    }
    (cx.db.counts_hits, cx.db.touches) = (false, false);
    modify_sketch(&mut cx.db, key, |string| {
        hyperloglog::cache_count(string, count);
        Ok(true)
    })?;
    cx.db.changed(key, CACHED);
    Ok(count)
}

fn pfmerge(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, mut union) = (args.clone().bytes()?, Union::default());
    merge(cx, args, &mut union)?;
    let old = cx.db.string(key)?;
    let old = Sketch::new(old.as_deref().unwrap_or(hyperloglog::EMPTY))?;
    let merged = union.to_string(old, cx.config.hll_sparse_max_bytes);
    cx.db.set(key, Value::String(merged), Expiry::Keep);
    cx.db.changed(key, PFADD);
    cx.reply.ok();
    Ok(())
}
