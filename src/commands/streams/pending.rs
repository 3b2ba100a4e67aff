//! XACK and XPENDING.

use super::{ids, output};
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::resp::Reply;
use crate::store::{Db, IfMissing};
use crate::values::parts::{MOST_PREPARED, or_roll_back};
use crate::values::stream::{Group, Stream};
use crate::values::{PartResult, Parts};

pub fn existing_group<'a>(
    db: &'a mut Db<'_>,
    key: &[u8],
    name: &[u8],
) -> Result<(&'a Stream, &'a Group, Parts<'a>), CommandError> {
    let found = db
        .read::<Stream>(key)?
        .and_then(|(stream, parts)| Some((stream, stream.group(name)?, parts)));
    found.ok_or_else(|| CommandError::no_key_or_group(key, name, ""))
}

pub fn xack(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    let mut count = 0;
    cx.db.modify(key, IfMissing::Skip, |stream: &mut Stream, parts| {
        let is_in_parts = stream.is_in_parts();
        let outcome = stream.edit_group(name, |group, _| -> CommandResult {
            let mut ids = ids::all(args.rest())?;
            if is_in_parts && ids.clone().nth(MOST_PREPARED).is_some() {
                count = or_roll_back(group, true, |group| {
                    ids.try_fold(0, |count, id| {
                        parts.make_room();
                        group.acknowledge(parts, id).map(|was_there| count + usize::from(was_there))
                    })
                })?;
                return Ok(());
            } else if is_in_parts {
                parts.gather(ids.clone(), |parts, id| group.check_change(parts, id, None))?;
            }
            // Once a part has been emptied, IDs that it did not have lead to its neighbour. That one
            // may not have been checked, but then it has none of the IDs.
            count = ids.filter(|&id| group.acknowledge(parts, id) == Ok(true)).count();
            Ok(())
        });
        outcome.transpose().map(|_| count > 0)
    })?;
    cx.db.count_changes(count.min(1));
    cx.reply.count(count);
    Ok(())
}

pub fn xpending(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, name) = (args.bytes()?, args.bytes()?);
    match args.remaining() {
        0 => {
            let (_, group, mut parts) = existing_group(&mut cx.db, key, name)?;
            write_summary(cx.reply, group, &mut parts)?;
        }
        3..=6 => list(cx, args, key, name)?,
        _ => return Err(CommandError::Syntax),
    }
    Ok(())
}

fn write_summary(reply: &mut Reply, group: &Group, parts: &mut Parts<'_>) -> PartResult<()> {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    for rank in [0, pending.len().saturating_sub(1)] {
        reply.bulk_or_null(pending.id_at(parts, rank)?.map(|id| id.text()));
    }
    let owners = group.consumers().filter(|consumer| !consumer.pending().is_empty());
    if pending.is_empty() {
        reply.null_array()
    } else {
        reply.array(owners.clone().count())
    }
    for consumer in owners {
        reply.array(2);
        reply.bulk(consumer.name());
        reply.bulk_integer(consumer.pending().len());
    }
    Ok(())
}

fn list(cx: &mut Context<'_>, args: &mut Args<'_>, key: &[u8], name: &[u8]) -> CommandResult {
    let min_idle_ms = if args.take("idle") { args.integer()? } else { 0 };
    let (start, end, count) = (args.bytes()?, args.bytes()?, args.integer()?);
    let (start, end, now) = (ids::start(start)?, ids::end(end)?, cx.db.unix_ms());
    let (_, group, mut parts) = existing_group(&mut cx.db, key, name)?;
    let consumer = match args.optional().map(|name| group.find_consumer(name)) {
        Some(None) => {
            cx.reply.array(0);
            return Ok(());
        }
        consumer => consumer.flatten().map(|id| group.consumer(id)),
    };
    let (most, mut listed) = (count.try_into().unwrap_or(0), 0);
    Ok(output::list(cx.reply, |reply| {
        group.visit_pending(&mut parts, consumer, start, |id, delivery| {
            if id <= end && listed < most && delivery.idle_ms(now) >= min_idle_ms {
                reply.array(4);
                reply.bulk(id.text());
                reply.bulk(group.consumer(delivery.owner).name());
                reply.integer(delivery.idle_ms(now));
                reply.integer(delivery.count);
                listed += 1;
            }
            id < end && listed < most
        })?;
        Ok(listed)
    })?)
}
