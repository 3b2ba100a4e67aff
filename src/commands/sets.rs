//! Commands on the members of a set.

use super::Needs::{Read, Write};
use super::Reach;
use super::collections::{answer_each, change, length, list_all, remove_named};
use super::listing::send_result;
use super::long_elements::write_texts;
use super::random::{self, any_index, visit_distinct};
use super::scan::scan_collection;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::resp::{Replacements, Reply};
use crate::store::{Event, IfMissing};
use crate::values::parts::or_roll_back;
use crate::values::{End, List, ListBuilder, Named, PartResult, Parts, Ranked, Set, fit_one_step};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds members to a set.
    "sadd" "key member [member ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()], reach(Reach::Name(2)) => sadd;
    /// Removes members from a set.
    "srem" "key member [member ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()], reach(Reach::Name(2)) => |cx, args| remove_named::<Set>(cx, args, REMOVE_EVENT);
    /// Moves a member from one set to another.
    "smove" "source destination member", Exactly(4), WRITE | FAST, [Write.at(1), Write.at(2).inserts()] => smove;
    /// Removes and returns members picked at random.
    "spop" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)] => spop;
    /// Counts the members of a set.
    "scard" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<Set>;
    /// Says whether a set has a member.
    "sismember" "key member", Exactly(3), READONLY | FAST, [Read.at(1).inspects()], reach(Reach::Name(2)) => sismember;
    /// Says which of several members a set has.
    "smismember" "key member [member ...]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => smismember;
    /// Returns every member of a set.
    "smembers" "key", Exactly(2), READONLY, [Read.at(1)] => smembers;
    /// Returns members picked at random.
    "srandmember" "key [count]", AtLeast(2), READONLY, [Read.at(1)] => random::pick::<Set>;
    /// Walks a set a few members at a time.
    "sscan" "key cursor [MATCH pattern] [COUNT count]", AtLeast(3), READONLY, [Read.at(1)] => sscan;
};

const ADD_EVENT: Event = Event::set("sadd");
const REMOVE_EVENT: Event = Event::set("srem");
const POP_EVENT: Event = Event::set("spop");

/// The most members in each SREM that an SPOP is propagated as.
const MEMBERS_PER_REPLAY: usize = 1024;
/// Redis makes a set anew, in the smallest form, if SPOP leaves under this many for each it takes.
const LEFT_PER_POPPED: usize = 4;

fn sadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, members) = (args.bytes()?, args.unread());
    let added = change(&mut cx.db, key, IfMissing::Create, ADD_EVENT, |set: &mut Set, parts| {
        if members.len() > 1 && set.is_empty() && fit_one_step(members.iter()) {
            set.extend(parts, members.iter())?;
            return Ok(set.len());
        }
        Ok(set.change_in_any_order(
            parts,
            (members.len(), |index| members.word(index)),
            |set, parts, members| set.check_names(parts, members),
            Set::insert,
        )?)
    })?;
    cx.reply.count(added.unwrap_or(0));
    Ok(())
}

fn smove(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (source, destination, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let mut has_member = |key| -> Result<_, CommandError> {
        let set = cx.db.read::<Set>(key)?;
        Ok(set.map(|(set, mut parts)| set.contains(&mut parts, member)).transpose()?)
    };
    let Some(is_found) = has_member(source)? else {
        cx.reply.flag(false);
        return Ok(());
    };
    // The destination is read too before the source changes, so that the move cannot fail halfway.
    has_member(destination)?;
    if is_found && source != destination {
        change(&mut cx.db, source, IfMissing::Skip, REMOVE_EVENT, |set: &mut Set, parts| {
            Ok(set.remove(parts, member)?.into())
        })?;
        change(&mut cx.db, destination, IfMissing::Create, ADD_EVENT, |set: &mut Set, parts| {
            Ok(set.insert(parts, member)?.into())
        })?;
    }
    cx.reply.flag(is_found);
    Ok(())
}

fn spop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    match args.remaining() {
        0 => pop_one(cx, key),
        1 => pop_many(cx, key, args.at_least(0, CommandError::Negative)?),
        _ => Err(CommandError::Syntax),
    }
}

fn pop_one(cx: &mut Context<'_>, key: &[u8]) -> CommandResult {
    let mut random = cx.db.random();
    let popped = change(&mut cx.db, key, IfMissing::Skip, POP_EVENT, |set: &mut Set, parts| {
        let (index, start) = (any_index(&mut random, set.len()), cx.reply.mark());
        set.visit_while(parts, index..index + 1, End::Front, |parts, member| {
            cx.reply.bulk(member);
            write_texts(cx.reply, start, parts)?;
            if cx.effects.is_propagating {
                cx.effects.replacements.push_with(|command| {
                    let start = command.mark();
                    command.bulks([b"SREM", key, &member].into_iter());
                    write_texts(command, start, parts)
                })?;
            }
            Ok(false)
        })?;
        set.remove_at(parts, index)?;
        Ok(1)
    })?;
    if popped.is_none() {
        cx.reply.null();
    }
    Ok(())
}

fn pop_many(cx: &mut Context<'_>, key: &[u8], count: usize) -> CommandResult {
    let mut random = cx.db.random();
    let Some((set, mut parts)) = cx.db.read::<Set>(key)?.filter(|_| count > 0) else {
        cx.reply.set(0);
        return Ok(());
    };
    let (mut popped, takes_all) = (ListBuilder::default(), count >= set.len());
    visit_distinct(set, &mut parts, &mut random, count, |parts, member| {
        popped.push(parts, &member)
    })?;
    let popped = popped.finish(&mut parts);
    if let Some(layout) = popped.layout().filter(|_| parts.has_met_stubs()) {
        layout.check(&mut parts, 0..popped.len(), End::Front)?;
    }
    change(&mut cx.db, key, IfMissing::Skip, POP_EVENT, |set: &mut Set, parts| {
        if takes_all {
            *set = Set::default();
            cx.effects.propagate_as([b"DEL", key]);
        } else {
            if cx.effects.is_propagating {
                propagate_removals(&mut cx.effects.replacements, key, &popped, parts)?;
            }
            remove_popped(set, parts, &popped)?;
        }
        Ok(popped.len())
    })?;
    send_result(cx, popped, Reply::set, |reply, member| reply.bulk(member))
}

fn propagate_removals(
    replacements: &mut Replacements,
    key: &[u8],
    popped: &List,
    parts: &mut Parts<'_>,
) -> PartResult<()> {
    for first in (0..popped.len()).step_by(MEMBERS_PER_REPLAY) {
        let ranks = first..popped.len().min(first + MEMBERS_PER_REPLAY);
        replacements.push_with(|command| {
            let start = command.mark();
            command.array(2 + ranks.len());
            command.bulk(b"SREM");
            command.bulk(key);
            popped.visit(parts, ranks, End::Front, |member| command.bulk(member))?;
            write_texts(command, start, parts)
        })?;
    }
    Ok(())
}

fn remove_popped(set: &mut Set, parts: &mut Parts<'_>, popped: &List) -> PartResult<()> {
    or_roll_back(set, set.is_in_parts(), |set| {
        popped.visit_all(parts, |parts, member| {
            parts.make_room();
            set.remove(parts, &member).map(drop)
        })?;
        if popped.len() * LEFT_PER_POPPED > set.len()
            && set.len() <= parts.limits().set_max_intset_entries
        {
            let mut smallest = Set::default();
            set.visit_all(parts, |parts, member| smallest.insert(parts, &member).map(drop))?;
            *set = smallest;
        }
        Ok(())
    })
}

fn sismember(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    answer_each(cx, args, |reply, set: &Set, parts, member| {
        set.contains(parts, member).map(|it| reply.flag(it))
    })
}

fn smismember(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    sismember(cx, args)
}

fn smembers(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    list_all::<Set>(cx, args.bytes()?, Reply::set, |reply, member| reply.bulk(member))
}

fn sscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    scan_collection::<Set>(cx, args, |reply, _, member| {
        reply.bulk(member);
        1
    })
}
