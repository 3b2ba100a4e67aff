//! Commands that add to, read and edit one list.

use super::Needs::{Read, Write};
use super::Reach;
use super::collections::{change, length, shrink};
use super::listing::Listing;
use super::ranges::{RankRange, index_within};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::resp::Request;
use crate::store::{Event, IfMissing};
use crate::values::long::LONGEST_INLINE;
use crate::values::parts::{count_in_one_step, or_roll_back};
use crate::values::{End, List, PartResult, Parts, fit_one_step};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds elements at the front of a list.
    "lpush" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()], reach(Reach::End(End::Front)) => |cx, args| push(cx, args, End::Front, true);
    /// Adds elements at the back of a list.
    "rpush" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()], reach(Reach::End(End::Back)) => |cx, args| push(cx, args, End::Back, true);
    /// Adds elements at the front of a list, if it exists.
    "lpushx" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Front, false);
    /// Adds elements at the back of a list, if it exists.
    "rpushx" "key element [element ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => |cx, args| push(cx, args, End::Back, false);
    /// Adds an element next to the first one that equals a pivot.
    "linsert" "key <BEFORE | AFTER> pivot element", Exactly(5), WRITE | DENYOOM, [Write.at(1).inserts()] => linsert;
    /// Returns a list's length.
    "llen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<List>;
    /// Returns the element at an index.
    "lindex" "key index", Exactly(3), READONLY, [Read.at(1)], reach(Reach::Rank(2)) => lindex;
    /// Returns the elements between two indexes.
    "lrange" "key start stop", Exactly(4), READONLY, [Read.at(1)], reach(Reach::Rank(2)) => lrange;
    /// Finds where an element occurs in a list.
    "lpos" "key element [RANK rank] [COUNT num-matches] [MAXLEN len]", AtLeast(3), READONLY, [Read.at(1)] => lpos;
    /// Replaces the element at an index.
    "lset" "key index element", Exactly(4), WRITE | DENYOOM, [Write.at(1).updates()], reach(Reach::Rank(2)) => lset;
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
    let if_missing = if creates { IfMissing::Create } else { IfMissing::Skip };
    let mut length = 0;
    change(&mut cx.db, args.bytes()?, if_missing, push_event(end), |list: &mut List, parts| {
        let pushed = args.remaining();
        if pushed == 1 {
            list.push(parts, end, args.bytes()?)?;
        } else {
            push_in_steps(list, parts, end, args.unread())?;
        }
        length = list.len();
        Ok(pushed)
    })?;
    cx.reply.count(length);
    Ok(())
}

/// Pushes all of `elements`, or none. The list can swap while very many make it grow.
fn push_in_steps(
    list: &mut List,
    parts: &mut Parts<'_>,
    end: End,
    mut elements: Request<'_>,
) -> PartResult<()> {
    // Storing a long element may swap out the part that the one before it went in.
    let has_long = elements.iter().any(|element| element.len() > LONGEST_INLINE);
    or_roll_back(list, has_long || !fit_one_step(elements.iter()), |list| {
        loop {
            let count = count_in_one_step(elements.iter().map(<[u8]>::len));
            list.extend(parts, end, elements.take(count).iter())?;
            elements = elements.skip(count);
            if elements.is_empty() {
                return Ok(());
            }
            parts.make_room();
        }
    })
}

fn linsert(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let is_after = args.take("after");
    if !is_after && !args.take("before") {
        return Err(CommandError::Syntax);
    }
    let (pivot, element) = (args.bytes()?, args.bytes()?);
    let mut length = 0;
    let inserted = change(
        &mut cx.db,
        key,
        IfMissing::Skip,
        Event::list("linsert"),
        |list: &mut List, parts| {
            let mut found = None;
            list.find(parts, pivot, End::Front, usize::MAX, |index| {
                found.replace(index).is_some()
            })?;
            let Some(index) = found else { return Ok(0) };
            list.insert(parts, index + usize::from(is_after), element)?;
            length = list.len();
            Ok(1)
        },
    )?;
    if inserted == Some(0) {
        cx.reply.integer(-1)
    } else {
        cx.reply.count(length)
    }
    Ok(())
}

fn lindex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    match cx.db.read::<List>(args.bytes()?)? {
        Some((list, mut parts)) => {
            let index = index_within(args.integer()?, list.len()).unwrap_or(usize::MAX);
            cx.reply.bulk_or_null(list.get(&mut parts, index)?);
        }
        None => cx.reply.null(),
    }
    Ok(())
}

fn lrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, range) = (args.bytes()?, RankRange::parse(args)?);
    let Some(mut list) = cx.db.view::<List>(key)? else {
        cx.reply.array(0);
        return Ok(());
    };
    let listing = Listing::new(cx.reply.mark(), range.within(list.value.len()));
    cx.reply.array(listing.ranks.len());
    listing.send(&mut list, cx.reply, cx.effects, |reply, element| reply.bulk(element))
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
    let (start, mut seen, mut listed) = (cx.reply.mark(), 0, 0);
    if let Some((list, mut parts)) = cx.db.read::<List>(key)? {
        list.find(&mut parts, wanted, from, within, |index| {
            seen += 1;
            if seen >= nth {
                cx.reply.count(index);
                listed += 1;
            }
            listed < count.unwrap_or(1)
        })?;
    }
    match count {
        Some(_) => cx.reply.insert_at(start, |reply| reply.array(listed)),
        None if listed == 0 => cx.reply.null(),
        None => {}
    }
    Ok(())
}

fn lset(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let changed =
        change(&mut cx.db, key, IfMissing::Skip, Event::list("lset"), |list: &mut List, parts| {
            let index = index_within(args.integer()?, list.len()).unwrap_or(usize::MAX);
            if list.set(parts, index, args.bytes()?)? {
                Ok(1)
            } else {
                Err(CommandError::IndexOutOfRange)
            }
        });
    changed?.ok_or(CommandError::NoSuchKey).map(|_| cx.reply.ok())
}

fn ltrim(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, range, event) = (args.bytes()?, RankRange::parse(args)?, Event::list("ltrim"));
    let cut = change(&mut cx.db, key, IfMissing::Skip, event, |list: &mut List, parts| {
        let before = list.len();
        list.keep(parts, range.within(before))?;
        Ok(before - list.len())
    })?;
    // Redis tells subscribers and WATCH even when nothing was cut.
    if cut == Some(0) {
        cx.db.changed(key, event);
    }
    cx.reply.ok();
    Ok(())
}

fn lrem(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, (from, count), unwanted) = (args.bytes()?, direction(args.integer()?), args.bytes()?);
    let count = if count == 0 { usize::MAX } else { count };
    shrink(cx, key, Event::list("lrem"), |list: &mut List, parts| {
        list.remove_equal(parts, unwanted, from, count)
    })
}

/// Splits a number into the end that its sign starts from, and its size.
fn direction(number: i64) -> (End, usize) {
    (if number < 0 { End::Back } else { End::Front }, number.unsigned_abs() as usize)
}
