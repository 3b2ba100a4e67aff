//! XINFO.

use super::output;
use crate::commands::listing::Listing;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::resp::Reply;
use crate::store::{Db, View};
use crate::values::stream::{Consumer, Group, Id, Log, Stream};
use crate::values::{PartResult, Parts};

/// How many entries of each list the full form shows, unless it is told.
const DEFAULT_COUNT: usize = 10;

/// Writes a map's key, for its value to follow.
fn field<'a>(reply: &'a mut Reply, name: &str) -> &'a mut Reply {
    reply.bulk(name);
    reply
}

fn existing_stream<'a>(db: &'a mut Db<'_>, key: &[u8]) -> Result<View<'a, Stream>, CommandError> {
    db.view(key)?.ok_or(CommandError::NoSuchKey)
}

pub fn stream(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (mut view, reply) = (existing_stream(&mut cx.db, args.bytes()?)?, &mut *cx.reply);
    let stream = view.value;
    let (log, full) = (&stream.log, parse_full(args)?);
    reply.map(if full.is_some() { 9 } else { 10 });
    field(reply, "length").count(log.len());
    // There is no tree. Chunks are what its keys would be, and all the nodes that there are.
    field(reply, "radix-tree-keys").count(log.directory().part_count());
    field(reply, "radix-tree-nodes").count(log.directory().part_count());
    field(reply, "last-generated-id").bulk(log.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(log.max_deleted_id.text());
    field(reply, "entries-added").integer(log.entries_added);
    field(reply, "recorded-first-entry-id").bulk(log.first_id().text());
    if let Some(count) = full {
        let listing = Listing::new(field(reply, "entries").mark(), 0..count.min(log.len()));
        output::entries(&mut view, listing, reply, cx.effects)?;
        field(reply, "groups").array(stream.groups().len());
        return Ok(stream
            .groups()
            .try_for_each(|group| write_full_group(reply, &mut view.parts, group, log, count))?);
    }
    field(reply, "groups").count(stream.groups().len());
    for (name, id) in [("first-entry", log.first_id()), ("last-entry", log.top_id())] {
        match log.get(&mut view.parts, id)? {
            Some(entry) => output::entry(field(reply, name), entry),
            None => field(reply, name).null(),
        }
    }
    Ok(())
}

/// For the full form, how long each list may be.
fn parse_full(args: &mut Args<'_>) -> Result<Option<usize>, CommandError> {
    match args.remaining() {
        0 => Ok(None),
        1 if args.take("full") => Ok(Some(DEFAULT_COUNT)),
        3 if args.take("full") && args.take("count") => Ok(Some(match args.integer()? {
            0 => usize::MAX,
            count => count.try_into().unwrap_or(DEFAULT_COUNT),
        })),
        _ => Err(CommandError::subcommand_syntax(args.command_name())),
    }
}

fn write_full_group(
    reply: &mut Reply,
    parts: &mut Parts<'_>,
    (name, group): (&[u8], &Group),
    log: &Log,
    count: usize,
) -> PartResult<()> {
    reply.map(7);
    field(reply, "name").bulk(name);
    write_progress(reply, group, log);
    field(reply, "pel-count").count(group.pending().len());
    field(reply, "pending").array(group.pending().len().min(count));
    let mut left = count;
    group.visit_pending(parts, None, Id::ZERO, |id, delivery| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(group.consumer(delivery.owner).name());
        reply.integer(delivery.time);
        reply.integer(delivery.count);
        left -= 1;
        left > 0
    })?;
    field(reply, "consumers").array(group.consumers().len());
    group
        .consumers()
        .try_for_each(|consumer| write_full_consumer(reply, parts, consumer, group, count))
}

fn write_full_consumer(
    reply: &mut Reply,
    parts: &mut Parts<'_>,
    consumer: &Consumer,
    group: &Group,
    count: usize,
) -> PartResult<()> {
    reply.map(5);
    field(reply, "name").bulk(consumer.name());
    field(reply, "seen-time").integer(consumer.seen_time);
    field(reply, "active-time").integer(consumer.active_time.unwrap_or(-1));
    field(reply, "pel-count").count(consumer.pending().len());
    field(reply, "pending").array(consumer.pending().len().min(count));
    let mut left = count;
    group.visit_pending(parts, Some(consumer), Id::ZERO, |id, delivery| {
        reply.array(3);
        reply.bulk(id.text());
        reply.integer(delivery.time);
        reply.integer(delivery.count);
        left -= 1;
        left > 0
    })
}

/// Three fields of a group's map.
fn write_progress(reply: &mut Reply, group: &Group, log: &Log) {
    field(reply, "last-delivered-id").bulk(group.last_id.text());
    for (name, count) in [("entries-read", group.entries_read), ("lag", group.lag(log))] {
        match count {
            Some(count) => field(reply, name).integer(count),
            None => field(reply, name).null(),
        }
    }
}

pub fn groups(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (stream, reply) = (existing_stream(&mut cx.db, args.bytes()?)?.value, &mut *cx.reply);
    reply.array(stream.groups().len());
    for (name, group) in stream.groups() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        write_progress(reply, group, &stream.log);
    }
    Ok(())
}

pub fn consumers(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name, now, reply) = (args.bytes()?, args.bytes()?, cx.db.unix_ms(), &mut *cx.reply);
    let group = existing_stream(&mut cx.db, key)?.value.group(name);
    let consumers = group.ok_or_else(|| CommandError::no_group(key, name))?.consumers();
    let since = |time| now.saturating_sub(time).max(0);
    reply.array(consumers.len());
    for consumer in consumers {
        reply.map(4);
        field(reply, "name").bulk(consumer.name());
        field(reply, "pending").count(consumer.pending().len());
        field(reply, "idle").integer(since(consumer.seen_time));
        field(reply, "inactive").integer(consumer.active_time.map_or(-1, since));
    }
    Ok(())
}
