//! Intersections, unions and differences of sets.

use std::ptr;
use std::sync::Arc;

use super::Needs::{Key, Read};
use super::listing::send_result;
use super::operands::{Group, Operands};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::resp::{Reply, Request};
use crate::store::{Collection, Db, Event};
use crate::values::{
    Element, End, Kind, ListBuilder, PartResult, Parts, Ranked, Set, SetBuilder, Value,
};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns the members that all the sets have.
    "sinter" "key [key ...]", AtLeast(2), READONLY, [Read.from(1)] => |cx, args| answer(cx, args, Operation::Intersection);
    /// Returns the members that any of the sets has.
    "sunion" "key [key ...]", AtLeast(2), READONLY, [Read.from(1)] => |cx, args| answer(cx, args, Operation::Union);
    /// Returns the members that only the first set has.
    "sdiff" "key [key ...]", AtLeast(2), READONLY, [Read.from(1)] => |cx, args| answer(cx, args, Operation::Difference);
    /// Stores the members that all the sets have.
    "sinterstore" "destination key [key ...]", AtLeast(3), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.from(2).reads()] => |cx, args| store(cx, args, Operation::Intersection);
    /// Stores the members that any of the sets has.
    "sunionstore" "destination key [key ...]", AtLeast(3), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.from(2).reads()] => |cx, args| store(cx, args, Operation::Union);
    /// Stores the members that only the first set has.
    "sdiffstore" "destination key [key ...]", AtLeast(3), WRITE | DENYOOM, [Key.at(1).overwrites(), Read.from(2).reads()] => |cx, args| store(cx, args, Operation::Difference);
    /// Counts the members that all the sets have.
    "sintercard" "numkeys key [key ...] [LIMIT limit]", AtLeast(3), READONLY, [Read.counted_at(1)] => sintercard;
};

#[derive(Clone, Copy)]
enum Operation {
    Intersection,
    Union,
    Difference,
}

/// The sets, or fewer on which `operation` gives the same result.
fn operands(
    db: &mut Db<'_>,
    keys: Request<'_>,
    operation: Operation,
) -> Result<Group, CommandError> {
    db.counts_hits = true;
    let mut operands = Operands::new(keys, &[Kind::Set]);
    let mut sets = operands.next_group(db)?;
    let operand = |set| Some(Arc::new(Value::Set(set)));
    if let Operation::Intersection = operation {
        while operands.has_more() {
            let so_far = filtered(&sets, &mut db.parts(), operation)?;
            sets = operands.next_group(db)?;
            sets.push(operand(so_far));
        }
    } else if operands.has_more() {
        let mut others = SetBuilder::default();
        while operands.has_more() {
            add_all(&operands.next_group(db)?, &mut db.parts(), &mut others)?;
        }
        sets.push(operand(others.finish(&mut db.parts())?));
    }
    Ok(sets)
}

fn answer(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let sets = operands(&mut cx.db, args.unread(), operation)?;
    let parts = &mut cx.db.parts();
    if let Operation::Union = operation {
        let result = union(&sets, parts)?;
        return send_result(cx, result, Reply::set, |reply, member| reply.bulk(member));
    }
    // These members are distinct already, so a list will do.
    let mut members = ListBuilder::default();
    filter(&sets, parts, operation, |parts, member| {
        members.push(parts, &member);
        true
    })?;
    let members = members.finish(parts);
    send_result(cx, members, Reply::set, |reply, member| reply.bulk(member))
}

fn store(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let destination = args.bytes()?;
    let sets = operands(&mut cx.db, args.unread(), operation)?;
    let parts = &mut cx.db.parts();
    let result = if let Operation::Union = operation {
        union(&sets, parts)?
    } else {
        filtered(&sets, parts, operation)?
    };
    cx.reply.count(result.len());
    cx.db.store_result(destination, Value::Set(result), Event::set(args.command_name()));
    Ok(())
}

fn sintercard(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key_count = args.at_least(1, CommandError::KeyCountNotPositive)?;
    let keys = args.several(key_count).ok_or(CommandError::TooFewKeys)?;
    let mut limit = usize::MAX;
    while args.take("limit") {
        limit = args.limit("LIMIT")?;
    }
    args.finish()?;
    let (sets, mut count) = (operands(&mut cx.db, keys, Operation::Intersection)?, 0);
    filter(&sets, &mut cx.db.parts(), Operation::Intersection, |_, _| {
        count += 1;
        count < limit
    })?;
    cx.reply.count(count);
    Ok(())
}

/// The sets that exist, without immediate repeats.
fn smallest_first(sets: &[Option<Arc<Value>>]) -> Vec<&Set> {
    let mut sets: Vec<_> = sets.iter().flatten().filter_map(|set| Set::of(set)).collect();
    sets.sort_by_key(|set| set.len());
    sets.dedup_by(|one, other| ptr::eq(*one, *other));
    sets
}

/// Small sets of integers give an ascending union, as they do in Redis.
fn union(sets: &[Option<Arc<Value>>], parts: &mut Parts<'_>) -> PartResult<Set> {
    let mut members = SetBuilder::default();
    add_all(sets, parts, &mut members)?;
    members.finish(parts)
}

fn add_all(
    sets: &[Option<Arc<Value>>],
    parts: &mut Parts<'_>,
    members: &mut SetBuilder,
) -> PartResult<()> {
    smallest_first(sets).into_iter().try_for_each(|set| {
        set.visit_all(parts, |parts, member| {
            members.push(parts, &member);
            Ok(())
        })
    })
}

/// An intersection or a difference.
fn filtered(
    sets: &[Option<Arc<Value>>],
    parts: &mut Parts<'_>,
    operation: Operation,
) -> PartResult<Set> {
    let mut members = SetBuilder::default();
    filter(sets, parts, operation, |parts, member| {
        members.push(parts, &member);
        true
    })?;
    members.finish(parts)
}

/// Shows `keep` each member of an intersection or a difference, until it returns false.
///
/// Large sets list their members in one order, so each of them is gone through once.
fn filter(
    sets: &[Option<Arc<Value>>],
    parts: &mut Parts<'_>,
    operation: Operation,
    mut keep: impl FnMut(&mut Parts<'_>, Element<'_>) -> bool,
) -> PartResult<()> {
    let merged;
    let (candidates, others, must_be_in_others) = match (operation, sets) {
        (Operation::Difference, [Some(first), rest @ ..]) => {
            let (first, mut others) = (Set::of(first), smallest_first(rest));
            others.reverse();
            // Many small sets are quicker to merge once than to ask in turn about every member.
            let asks = first.map_or(0, Set::len).saturating_mul(others.len().saturating_sub(1));
            if asks > 4 * others.iter().map(|set| set.len()).sum::<usize>() {
                merged = union(rest, parts)?;
                others = vec![&merged];
            }
            (first, others, false)
        }
        (Operation::Intersection, _) if sets.iter().all(Option::is_some) => {
            let mut others = smallest_first(sets);
            (Some(others.remove(0)), others, true)
        }
        _ => (None, Vec::new(), false),
    };
    let Some(candidates) = candidates else { return Ok(()) };
    candidates.visit_while(parts, 0..candidates.len(), End::Front, |parts, member| {
        for other in &others {
            parts.make_room();
            if other.contains(parts, &member)? != must_be_in_others {
                return Ok(true);
            }
        }
        Ok(keep(parts, member))
    })
}
