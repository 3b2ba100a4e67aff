//! Commands that take elements off the end of a list, and may wait for them.

use super::Needs::Write;
use super::Reach;
use super::blocking::{MultiPop, Timeout};
use super::collections::change;
use super::listing::Listing;
use super::lists::push_event;
use super::long_elements::write_texts;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::resp::Reply;
use crate::store::{Event, IfMissing};
use crate::values::{End, Kind, List};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Takes elements off the front of a list.
    "lpop" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)], reach(Reach::End(End::Front)) => |cx, args| pop(cx, args, End::Front);
    /// Takes elements off the back of a list.
    "rpop" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)], reach(Reach::End(End::Back)) => |cx, args| pop(cx, args, End::Back);
    /// Takes the front element of the first list that exists, or waits for one.
    "blpop" "key [key ...] timeout", AtLeast(3), WRITE | BLOCKING, [Write.range(1, -2, 1)], reach(Reach::End(End::Front)) => |cx, args| blocking_pop(cx, args, End::Front);
    /// Takes the back element of the first list that exists, or waits for one.
    "brpop" "key [key ...] timeout", AtLeast(3), WRITE | BLOCKING, [Write.range(1, -2, 1)], reach(Reach::End(End::Back)) => |cx, args| blocking_pop(cx, args, End::Back);
    /// Takes elements off the first list that exists.
    "lmpop" "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", AtLeast(4), WRITE, [Write.counted_at(1)] => lmpop;
    /// Takes elements off the first list that exists, or waits for one.
    "blmpop" "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]", AtLeast(5), WRITE | BLOCKING, [Write.counted_at(2)] => blmpop;
    /// Moves an element from an end of one list to an end of another.
    "lmove" "source destination <LEFT | RIGHT> <LEFT | RIGHT>", Exactly(5), WRITE | DENYOOM, [Write.at(1), Write.at(2).inserts()] => |cx, args| Move::with_ends(args)?.run(cx, args);
    /// Moves an element from an end of one list to an end of another, or waits for one.
    "blmove" "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout", Exactly(6), WRITE | DENYOOM | BLOCKING, [Write.at(1), Write.at(2).inserts()] => |cx, args| Move::with_ends(args)?.run(cx, args);
    /// Moves an element from the back of one list to the front of another.
    "rpoplpush" "source destination", Exactly(3), WRITE | DENYOOM, [Write.at(1), Write.at(2).inserts()], reach(Reach::End(End::Back)) => |cx, args| Move::back_to_front(args)?.run(cx, args);
    /// Moves an element from the back of one list to the front of another, or waits for one.
    "brpoplpush" "source destination timeout", Exactly(4), WRITE | DENYOOM | BLOCKING, [Write.at(1), Write.at(2).inserts()], reach(Reach::End(End::Back)) => |cx, args| Move::back_to_front(args)?.run(cx, args);
};

fn parse_end(args: &mut Args<'_>) -> Result<End, CommandError> {
    [End::Front, End::Back]
        .into_iter()
        .find(|&end| args.take(side(end)))
        .ok_or(CommandError::Syntax)
}

fn side(end: End) -> &'static str {
    if end == End::Front { "LEFT" } else { "RIGHT" }
}

fn pop_event(end: End) -> Event {
    Event::list(if end == End::Front { "lpop" } else { "rpop" })
}

fn pop_command(end: End) -> &'static [u8] {
    if end == End::Front { b"LPOP" } else { b"RPOP" }
}

/// Pops up to `count` elements into the reply, after what `announce` writes for their number.
/// Returns that number, or `None` if there is no such list.
#[inline]
fn pop_into_reply(
    cx: &mut Context<'_>,
    key: &[u8],
    end: End,
    count: usize,
    announce: impl FnOnce(&mut Reply, usize),
) -> Result<Option<usize>, CommandError> {
    let mut announce = Some(announce);
    if count > 1 {
        let Some(mut list) = cx.db.view::<List>(key)? else { return Ok(None) };
        let (start, ranks) = (cx.reply.mark(), list.value.indexes_at(end, count));
        if let Some(announce) = announce.take() {
            announce(cx.reply, ranks.len());
        }
        let listing = Listing { start, ranks, from: end, precedes_change: true };
        listing.send(&mut list, cx.reply, cx.effects, |reply, element| reply.bulk(element))?;
    }
    change(&mut cx.db, key, IfMissing::Skip, pop_event(end), |list: &mut List, parts| {
        let count = count.min(list.len());
        if let Some(announce) = announce {
            announce(cx.reply, count);
            if count == 1 {
                let start = cx.reply.mark();
                cx.reply.bulk_or_null(list.peek(parts, end)?);
                write_texts(cx.reply, start, parts)?;
            }
        }
        list.discard(parts, end, count)?;
        Ok(count)
    })
}

fn pop(cx: &mut Context<'_>, args: &mut Args<'_>, end: End) -> CommandResult {
    let key = args.bytes()?;
    match args.remaining() {
        0 => {
            if pop_into_reply(cx, key, end, 1, |_, _| {})?.is_none() {
                cx.reply.null();
            }
        }
        1 => {
            let count = args.at_least(0, CommandError::Negative)?;
            if pop_into_reply(cx, key, end, count, Reply::array)?.is_none() {
                cx.reply.null_array();
            }
        }
        _ => return Err(args.wrong_arity()),
    }
    Ok(())
}

fn name_source(reply: &mut Reply, key: &[u8]) {
    reply.array(2);
    reply.bulk(key);
}

fn blocking_pop(cx: &mut Context<'_>, args: &mut Args<'_>, end: End) -> CommandResult {
    let (keys, timeout) = Timeout::parse_after_keys(cx, args)?;
    for key in keys.clone() {
        if pop_into_reply(cx, key, end, 1, |reply, _| name_source(reply, key))?.is_some() {
            cx.effects.propagate_as([pop_command(end), key]);
            return Ok(());
        }
    }
    timeout.block(cx, keys, Kind::List)
}

/// Returns whether any of the lists exists.
fn pop_from_first(cx: &mut Context<'_>, pop: &MultiPop<'_, End>) -> Result<bool, CommandError> {
    for key in pop.keys() {
        let announce = |reply: &mut Reply, count| {
            name_source(reply, key);
            reply.array(count);
        };
        if let Some(count) = pop_into_reply(cx, key, pop.end, pop.count, announce)? {
            let mut digits = itoa::Buffer::new();
            cx.effects.propagate_as([pop_command(pop.end), key, digits.format(count).as_bytes()]);
            return Ok(true);
        }
    }
    Ok(false)
}

fn lmpop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    if !pop_from_first(cx, &MultiPop::parse(args, parse_end)?)? {
        cx.reply.null_array();
    }
    Ok(())
}

fn blmpop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (timeout, pop) = (args.bytes()?, MultiPop::parse(args, parse_end)?);
    let timeout = Timeout::parse(cx, timeout)?;
    if pop_from_first(cx, &pop)? { Ok(()) } else { timeout.block(cx, pop.keys(), Kind::List) }
}

struct Move<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
    /// Whether the request gave the ends, as LMOVE does.
    names_ends: bool,
}

impl<'a> Move<'a> {
    fn back_to_front(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let (source, destination) = (args.bytes()?, args.bytes()?);
        Ok(Self { source, destination, from: End::Back, to: End::Front, names_ends: false })
    }

    fn with_ends(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let keys = Self::back_to_front(args)?;
        Ok(Self { from: parse_end(args)?, to: parse_end(args)?, names_ends: true, ..keys })
    }

    /// An argument still left is the timeout of a blocking form.
    fn run(&self, cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
        let timeout = args.optional().map(|text| Timeout::parse(cx, text)).transpose()?;
        match (self.transfer(cx)?, timeout) {
            (true, None) => {}
            (true, Some(_)) if self.names_ends => {
                let [from, to] = [self.from, self.to].map(|end| side(end).as_bytes());
                cx.effects.propagate_as([b"LMOVE", self.source, self.destination, from, to]);
            }
            (true, Some(_)) => {
                cx.effects.propagate_as([b"RPOPLPUSH", self.source, self.destination]);
            }
            (false, Some(timeout)) if cx.effects.may_block => {
                return timeout.block(cx, [self.source], Kind::List);
            }
            (false, _) => cx.reply.null(),
        }
        Ok(())
    }

    /// Replies with the element if the source exists, and returns whether it does.
    fn transfer(&self, cx: &mut Context<'_>) -> Result<bool, CommandError> {
        let Some((source, mut parts)) = cx.db.read::<List>(self.source)? else { return Ok(false) };
        let Some(element) = source.peek(&mut parts, self.from)? else { return Ok(false) };
        let element = smallvec::SmallVec::<[u8; 128]>::from_slice(&element);
        let start = cx.reply.mark();
        cx.reply.bulk(&element);
        write_texts(cx.reply, start, &mut parts)?;
        let is_rotation = self.source == self.destination;
        // The push goes first, since only it can still fail.
        cx.db.modify(self.destination, IfMissing::Create, |list: &mut List, parts| {
            match is_rotation {
                true => list.rotate(parts, [self.from, self.to], &element),
                false => list.push(parts, self.to, &element),
            }
            .map(|()| true)
            .map_err(CommandError::from)
        })?;
        cx.db.announce(self.destination, push_event(self.to));
        change(
            &mut cx.db,
            self.source,
            IfMissing::Skip,
            pop_event(self.from),
            |list: &mut List, parts| {
                list.discard(parts, self.from, usize::from(!is_rotation))?;
                Ok(1)
            },
        )?;
        Ok(true)
    }
}
