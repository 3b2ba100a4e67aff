//! Taking members from either end, at once or when there are some.

use std::ops::Range;

use super::output::{Direction, Layout};
use crate::commands::blocking::{MultiPop, Timeout};
use crate::commands::collections::change;
use crate::commands::long_elements::write_texts;
use crate::commands::{Args, CommandError, CommandResult, Context, Effects};
use crate::resp::Reply;
use crate::store::{Event, IfMissing, View};
use crate::values::{End, Kind, Ranked, SortedSet};

/// The name of both the plain command and the event.
fn pop_name(direction: Direction) -> &'static str {
    match direction {
        Direction::Ascending => "zpopmin",
        Direction::Descending => "zpopmax",
    }
}

/// Pops from the first of `keys` that exists, once `write` has replied with the key and the ranks
/// that go. Returns whether there was such a key.
fn pop_first<'k>(
    cx: &mut Context<'_>,
    keys: impl IntoIterator<Item = &'k [u8]>,
    direction: Direction,
    count: usize,
    write: impl FnOnce(
        &mut Reply,
        &mut Effects,
        &[u8],
        &mut View<'_, SortedSet>,
        Range<usize>,
    ) -> CommandResult,
) -> Result<bool, CommandError> {
    for key in keys {
        let Some(mut set) = cx.db.view::<SortedSet>(key)? else { continue };
        let ranks = direction.start().take(&mut (0..set.value.len()), count);
        write(cx.reply, cx.effects, key, &mut set, ranks.clone())?;
        let (name, count) = (pop_name(direction), ranks.len());
        change(
            &mut cx.db,
            key,
            IfMissing::Skip,
            Event::sorted_set(name),
            |set: &mut SortedSet, parts| {
                set.remove_range(parts, ranks)?;
                Ok(count)
            },
        )?;
        cx.effects.propagate_as([
            name.as_bytes(),
            key,
            itoa::Buffer::new().format(count).as_bytes(),
        ]);
        return Ok(true);
    }
    Ok(false)
}

pub fn zpop(cx: &mut Context<'_>, args: &mut Args<'_>, direction: Direction) -> CommandResult {
    let key = args.bytes()?;
    let (count, layout) = match args.remaining() {
        0 => (1, Layout::Flat),
        1 => (args.at_least(0, CommandError::Negative)?, Layout::new(true, cx.reply)),
        _ => return Err(CommandError::Syntax),
    };
    let is_served = pop_first(cx, [key], direction, count, |reply, effects, _, set, ranks| {
        layout.send(set, (ranks, direction), true, reply, effects)
    })?;
    if !is_served {
        cx.reply.array(0);
    }
    Ok(())
}

pub fn bzpop(cx: &mut Context<'_>, args: &mut Args<'_>, direction: Direction) -> CommandResult {
    let (keys, timeout) = Timeout::parse_after_keys(cx, args)?;
    let is_served = pop_first(cx, keys.clone(), direction, 1, |reply, _, key, set, ranks| {
        reply.array(3);
        reply.bulk(key);
        let start = reply.mark();
        set.value.visit(&mut set.parts, ranks, End::Front, |it| Layout::Flat.write(reply, it))?;
        Ok(write_texts(reply, start, &mut set.parts)?)
    })?;
    if is_served { Ok(()) } else { timeout.block(cx, keys, Kind::SortedSet) }
}

pub fn zmpop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    if !pop_many(cx, &MultiPop::parse(args, parse_end)?)? {
        cx.reply.null_array();
    }
    Ok(())
}

pub fn bzmpop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (timeout, pop) = (args.bytes()?, MultiPop::parse(args, parse_end)?);
    let timeout = Timeout::parse(cx, timeout)?;
    if pop_many(cx, &pop)? { Ok(()) } else { timeout.block(cx, pop.keys(), Kind::SortedSet) }
}

fn pop_many(cx: &mut Context<'_>, pop: &MultiPop<'_, Direction>) -> Result<bool, CommandError> {
    pop_first(cx, pop.keys(), pop.end, pop.count, |reply, effects, key, set, ranks| {
        reply.array(2);
        reply.bulk(key);
        Layout::Pairs.send(set, (ranks, pop.end), true, reply, effects)
    })
}

fn parse_end(args: &mut Args<'_>) -> Result<Direction, CommandError> {
    if args.take("min") {
        Ok(Direction::Ascending)
    } else {
        args.take("max").then_some(Direction::Descending).ok_or(CommandError::Syntax)
    }
}
