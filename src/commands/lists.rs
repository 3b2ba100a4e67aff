//! Commands that add to, read and edit one list.

use super::Needs::{Read, Write};
use super::collections::{count_elements, length, shrink};
use super::ranges::{RankRange, index_within};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::store::Event;
use crate::values::{End, List};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds elements at the front of a list.
    "lpush" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Front, true);
    /// Adds elements at the back of a list.
    "rpush" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Back, true);
    /// Adds elements at the front of a list, if it exists.
    "lpushx" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Front, false);
    /// Adds elements at the back of a list, if it exists.
    "rpushx" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Back, false);
    /// Adds an element next to the first one that equals a pivot.
    "linsert" "key <BEFORE | AFTER> pivot element", Exactly(5), WRITE | DENYOOM, [Write.at(1).inserts()] => linsert;
    /// Returns a list's length.
    "llen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<List>;
    /// Returns the element at an index.
    "lindex" "key index", Exactly(3), READONLY, [Read.at(1)] => lindex;
    /// Returns the elements between two indexes.
    "lrange" "key start stop", Exactly(4), READONLY, [Read.at(1)] => lrange;
    /// Finds where an element occurs in a list.
    "lpos" "key element [RANK rank] [COUNT num-matches] [MAXLEN len]", AtLeast(3), READONLY, [Read.at(1)] => lpos;
    /// Replaces the element at an index.
    "lset" "key index element", Exactly(4), WRITE | DENYOOM, [Write.at(1).updates()] => lset;
    /// Keeps only the elements between two indexes.
    "ltrim" "key start stop", Exactly(4), WRITE, [Write.at(1).deletes()] => ltrim;
    /// Removes occurrences of an element.
    "lrem" "key count element", Exactly(4), WRITE, [Write.at(1).deletes()] => lrem;
};

pub(super) fn push_event(end: End) -> Event {
    Event::list(if end == End::Front { "lpush" } else { "rpush" })
}

#[inline]
fn push(cx: &mut Context<'_>, args: &mut Args<'_>, end: End, creates: bool) -> CommandResult {
    let (key, limits) = (args.bytes()?, cx.db.limits());
    let list =
        if creates { Some(cx.db.write_or_create::<List>(key)?) } else { cx.db.write(key)? };
    let pushed = args.remaining();
    let Some(list) = list else {
        cx.reply.count(0);
        return Ok(());
    };
    match end {
        End::Back if args.remaining() > 1 => list.extend(args.rest(), &limits),
        _ => args.rest().for_each(|element| list.push(end, element, &limits)),
    }
    cx.reply.count(list.len());
    cx.db.changed(key, push_event(end));
    count_elements(cx, pushed);
    Ok(())
}

fn linsert(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, limits) = (args.bytes()?, cx.db.limits());
    let is_after = args.take("after");
    if !is_after && !args.take("before") {
        return Err(CommandError::Syntax);
    }
    let (pivot, element) = (args.bytes()?, args.bytes()?);
    let Some(list) = cx.db.write::<List>(key)? else {
        cx.reply.count(0);
        return Ok(());
    };
    let Some(index) = list.positions(pivot, End::Front, usize::MAX).next() else {
        cx.reply.integer(-1);
        return Ok(());
    };
    list.insert(index + usize::from(is_after), element, &limits);
    cx.reply.count(list.len());
    cx.db.changed(key, Event::list("linsert"));
    Ok(())
}

fn lindex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let element = match cx.db.read::<List>(args.bytes()?)? {
        Some(list) => index_within(args.integer()?, list.len()).and_then(|index| list.get(index)),
        None => None,
    };
    cx.reply.bulk_or_null(element);
    Ok(())
}

fn lrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, range) = (args.bytes()?, RankRange::parse(args)?);
    match cx.db.read::<List>(key)? {
        Some(list) => {
            let indexes = range.within(list.len());
            cx.reply.array(indexes.len());
            list.range(indexes).for_each(|element| cx.reply.bulk(element));
        }
        None => cx.reply.array(0),
    }
    Ok(())
}

fn lpos(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, wanted) = (args.bytes()?, args.bytes()?);
    let (mut rank, mut count, mut within) = (1, None, usize::MAX);
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"rank" => rank = args.negatable()?,
            b"count" => count = Some(args.limit("COUNT")?),
            b"maxlen" => within = args.limit("MAXLEN")?,
            _ => return Err(CommandError::Syntax),
        }
        if rank == 0 {
            return Err(CommandError::RankZero);
        }
    }
    let (from, nth) = direction(rank);
    let list = cx.db.read::<List>(key)?.into_iter();
    let mut found = list.flat_map(|list| list.positions(wanted, from, within)).skip(nth - 1);
    if let Some(count) = count {
        let start = cx.reply.mark();
        let total = found.take(count).map(|index| cx.reply.count(index)).count();
        cx.reply.insert_at(start, |reply| reply.array(total));
    } else if let Some(index) = found.next() {
        cx.reply.count(index);
    } else {
        cx.reply.null();
    }
    Ok(())
}

fn lset(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, limits) = (args.bytes()?, cx.db.limits());
    let list = cx.db.write::<List>(key)?.ok_or(CommandError::NoSuchKey)?;
    let (index, element) = (index_within(args.integer()?, list.len()), args.bytes()?);
    if !index.is_some_and(|index| list.set(index, element, &limits)) {
        return Err(CommandError::IndexOutOfRange);
    }
    cx.db.changed(key, Event::list("lset"));
    cx.reply.ok();
    Ok(())
}

fn ltrim(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, range, limits) = (args.bytes()?, RankRange::parse(args)?, cx.db.limits());
    if let Some(list) = cx.db.write::<List>(key)? {
        let kept = range.within(list.len());
        let cut = list.len() - kept.len();
        // With nothing kept, deleting the key frees a large list in the background.
        if !kept.is_empty() {
            list.discard(End::Back, list.len() - kept.end, &limits);
            list.discard(End::Front, kept.start, &limits);
        }
        // Redis tells subscribers and WATCH even when nothing was cut.
        cx.db.shrunk(key, Event::list("ltrim"), kept.len());
        count_elements(cx, cut);
    }
    cx.reply.ok();
    Ok(())
}

fn lrem(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, (from, count), unwanted) = (args.bytes()?, direction(args.integer()?), args.bytes()?);
    let (count, limits) = (if count == 0 { usize::MAX } else { count }, cx.db.limits());
    shrink(cx, key, Event::list("lrem"), |list: &mut List| {
        list.remove_equal(unwanted, from, count, &limits);
    })
}

/// Splits a number into the end that its sign starts from, and its size.
fn direction(number: i64) -> (End, usize) {
    (if number < 0 { End::Back } else { End::Front }, number.unsigned_abs() as usize)
}
