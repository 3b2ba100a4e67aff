//! XACK and XPENDING.

use either::Either;

use super::{ids, output};
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::resp::Reply;
use crate::store::Db;
use crate::values::stream::{Group, Stream};

pub fn existing_group<'a>(
    db: &'a mut Db<'_>,
    key: &[u8],
    name: &[u8],
) -> Result<&'a Group, CommandError> {
    let group = db.read::<Stream>(key)?.and_then(|stream| stream.group(name));
    group.ok_or_else(|| CommandError::no_key_or_group(key, name, ""))
}

pub fn xack(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let outcome = cx.db.write::<Stream>(key)?.and_then(|stream| {
        stream.edit_group(name, |group, _| {
            ids::all(args.rest()).map(|ids| ids.filter(|&id| group.acknowledge(id)).count())
        })
    });
    let count = outcome.unwrap_or(Ok(0))?;
    if count > 0 {
        cx.db.changed_unannounced();
    }
    cx.reply.count(count);
    Ok(())
}

pub fn xpending(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    match args.remaining() {
        0 => write_summary(cx.reply, existing_group(&mut cx.db, key, name)?),
        3..=6 => list(cx, args, key, name)?,
        _ => return Err(CommandError::Syntax),
    }
    Ok(())
}

fn write_summary(reply: &mut Reply, group: &Group) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    reply.bulk_or_null(pending.iter().next().map(|(id, _)| id.text()));
    reply.bulk_or_null(pending.last_id().map(|id| id.text()));
    if pending.is_empty() {
        return reply.null_array();
    }
    let owners = group.consumers().filter(|consumer| !consumer.pending().is_empty());
    output::list(reply, owners, |reply, consumer| {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk_integer(consumer.pending().len());
    });
}

fn list(cx: &mut Context<'_>, args: &mut Args<'_>, key: &[u8], name: &[u8]) -> CommandResult {
    let min_idle_ms = if args.take("idle") { args.integer()? } else { 0 };
    let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?);
    let (start, end, now) = (ids::start(start)?, ids::end(end)?, cx.db.unix_ms());
    let group = existing_group(&mut cx.db, key, name)?;
    let pending = match args.optional() {
        None => Either::Left(group.pending().starting_at(start)),
        Some(name) => {
            let consumer = group.find_consumer(name).into_iter();
            Either::Right(consumer.flat_map(|id| group.pending_of(group.consumer(id), start)))
        }
    };
    let listed = (pending.take_while(|&(id, _)| id <= end))
        .filter(|(_, delivery)| delivery.idle_ms(now) >= min_idle_ms)
        .take(count.try_into().unwrap_or(0));
    output::list(cx.reply, listed, |reply, (id, delivery)| {
        reply.array(4);
        reply.bulk(id.text());
        reply.bulk(group.consumer(delivery.owner).name());
        reply.integer(delivery.idle_ms(now));
        reply.integer(delivery.count);
    });
    Ok(())
}
