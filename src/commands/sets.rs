//! Commands on the members of a set.

use super::Needs::{Read, Write};
use super::collections::{count_elements, length, remove_named};
use super::random::{self, any_index, visit_distinct};
use super::scan::scan_collection;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::store::Event;
use crate::values::{Element, Set};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds members to a set.
    "sadd" "key member [member ...]", AtLeast(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => sadd;
    /// Removes members from a set.
    "srem" "key member [member ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()] => |cx, args| remove_named(cx, args, REMOVE_EVENT, Set::remove);
    /// Moves a member from one set to another.
    "smove" "source destination member", Exactly(4), WRITE | FAST, [Write.at(1), Write.at(2).inserts()] => smove;
    /// Removes and returns members picked at random.
    "spop" "key [count]", AtLeast(2), WRITE | FAST, [Write.at(1)] => spop;
    /// Counts the members of a set.
    "scard" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<Set>;
    /// Says whether a set has a member.
    "sismember" "key member", Exactly(3), READONLY | FAST, [Read.at(1).inspects()] => sismember;
    /// Says which of several members a set has.
    "smismember" "key member [member ...]", AtLeast(3), READONLY | FAST, [Read.at(1)] => smismember;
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
/// Removing a member costs about as much as copying this many to a new set.
const COPIES_PER_REMOVAL: usize = 4;

fn sadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, members, limits) = (args.bytes()?, args.rest(), cx.db.limits());
    let set = cx.db.write_or_create::<Set>(key)?;
    let added = if members.len() > 1 && set.is_empty() {
        set.extend(members, &limits);
        set.len()
    } else {
        members.filter(|member| set.insert(member, &limits)).count()
    };
    if added > 0 {
        cx.db.changed(key, ADD_EVENT);
        count_elements(cx, added);
    }
    cx.reply.count(added);
    Ok(())
}

fn smove(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (source, destination, member) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (limits, refusal) = (cx.db.limits(), cx.db.read::<Set>(destination).err());
    let is_found = match (cx.db.write::<Set>(source)?, refusal) {
        (None, _) => false,
        (Some(_), Some(error)) => return Err(error.into()),
        (Some(set), None) if source == destination => set.contains(member),
        (Some(set), None) => {
            let (is_removed, left) = (set.remove(member), set.len());
            if is_removed {
                cx.db.shrunk(source, REMOVE_EVENT, left);
                if cx.db.write_or_create::<Set>(destination)?.insert(member, &limits) {
                    cx.db.changed(destination, ADD_EVENT);
                }
            }
            is_removed
        }
    };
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
    let Some(set) = cx.db.write::<Set>(key)? else {
        cx.reply.null();
        return Ok(());
    };
    let index = any_index(&mut random, set.len());
    let member = set.at(index);
    cx.reply.bulk_or_null(member);
    cx.effects.propagate_as([b"SREM", key, member.as_deref().unwrap_or_default()]);
    set.remove_at(index);
    let left = set.len();
    cx.db.shrunk(key, POP_EVENT, left);
    Ok(())
}

fn pop_many(cx: &mut Context<'_>, key: &[u8], count: usize) -> CommandResult {
    let (mut random, limits) = (cx.db.random(), cx.db.limits());
    let Some(set) = cx.db.write::<Set>(key)?.filter(|_| count > 0) else {
        cx.reply.set(0);
        return Ok(());
    };
    let left = set.len().saturating_sub(count);
    let taken = set.len() - left;
    cx.reply.set(taken);
    if left == 0 {
        set.iter().for_each(|member| cx.reply.bulk(member));
        cx.effects.propagate_as([b"DEL", key]);
    } else {
        let (mut indexes, mut replayed) = (Vec::with_capacity(count), Vec::new());
        visit_distinct(&*set, &mut random, count, |index, member| {
            cx.reply.bulk(member);
            indexes.push(index);
            replayed.extend(cx.effects.is_propagating.then_some(member));
        });
        for members in replayed.chunks(MEMBERS_PER_REPLAY) {
            let words = [b"SREM", key].into_iter().chain(members.iter().map(Element::as_ref));
            cx.effects.propagate_as(words);
        }
        if count * COPIES_PER_REMOVAL > left {
            let (mut kept, mut popped) = (Set::default(), indexes.into_iter().peekable());
            let others = (0..).zip(set.iter()).filter(|(at, _)| popped.next_if_eq(at).is_none());
            kept.extend(others.map(|(_, member)| member), &limits);
            *set = kept;
        } else {
            indexes.into_iter().rev().for_each(|index| set.remove_at(index));
        }
    }
    cx.db.shrunk(key, POP_EVENT, left);
    count_elements(cx, taken);
    Ok(())
}

fn sismember(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let set = cx.db.read::<Set>(args.bytes()?)?;
    args.rest().for_each(|member| cx.reply.flag(set.is_some_and(|set| set.contains(member))));
    Ok(())
}

fn smismember(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    sismember(cx, args)
}

fn smembers(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let set = cx.db.read(args.bytes()?)?;
    cx.reply.set(set.map_or(0, Set::len));
    set.into_iter().flat_map(Set::iter).for_each(|member| cx.reply.bulk(member));
    Ok(())
}

fn sscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    scan_collection(cx, args, |set: &Set, cursor, options, reply| {
        let (next, members) = set.scan(cursor, options.count);
        let members = members.filter(|member| options.matches(member));
        (members.map(|member| reply.bulk(member)).count(), next)
    })
}
