//! Intersections, unions and differences of sets.

use std::ptr;

use ahash::AHashSet;
use either::Either;

use super::Needs::{Key, Read};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::number::parse_integer;
use crate::store::{Collection, Db, Event};
use crate::values::{Element, Kind, Set, Value};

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

/// A set for each key; `None` where there is no such key.
type Operands<'a> = Vec<Option<&'a Set>>;

fn operands<'a, 'k>(
    db: &'a mut Db<'_>,
    keys: impl Iterator<Item = &'k [u8]> + Clone,
) -> Result<Operands<'a>, CommandError> {
    db.counts_hits = true;
    Ok(db.read_many(keys, &[Kind::Set])?.into_iter().map(|value| Set::of(value?)).collect())
}

fn answer(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let sets = operands(&mut cx.db, args.rest())?;
    let start = cx.reply.mark();
    let write = |member| cx.reply.bulk(member);
    let count = match operation {
        Operation::Intersection => intersection(sets).map(write).count(),
        Operation::Union => union(sets).map(write).count(),
        Operation::Difference => difference(sets).map(write).count(),
    };
    cx.reply.insert_at(start, |reply| reply.set(count));
    Ok(())
}

fn store(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let (destination, limits) = (args.bytes()?, cx.db.limits());
    let (sets, mut result) = (operands(&mut cx.db, args.rest())?, Set::default());
    match operation {
        Operation::Intersection => result.extend(intersection(sets), &limits),
        Operation::Difference => result.extend(difference(sets), &limits),
        Operation::Union => {
            // The first set is copied in order, which is far quicker than merging it in.
            for set in smallest_first(sets).into_iter().rev() {
                result.extend(set.iter(), &limits);
            }
        }
    }
    cx.reply.count(result.len());
    cx.db.store_result(destination, Value::Set(result), Event::set(args.command_name()));
    Ok(())
}

fn sintercard(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key_count = args.at_least(1, CommandError::KeyCountNotPositive)?;
    let keys = args.several(key_count).ok_or(CommandError::TooFewKeys)?.iter();
    let mut limit = usize::MAX;
    while args.take("limit") {
        limit = args.limit("LIMIT")?;
    }
    args.finish()?;
    cx.reply.count(intersection(operands(&mut cx.db, keys)?).take(limit).count());
    Ok(())
}

/// The sets that exist, without immediate repeats.
fn smallest_first(sets: Operands<'_>) -> Vec<&Set> {
    let mut sets: Vec<_> = sets.into_iter().flatten().collect();
    sets.sort_by_key(|set| set.len());
    sets.dedup_by(|one, other| ptr::eq(*one, *other));
    sets
}

fn intersection(sets: Operands<'_>) -> impl Iterator<Item = Element<'_>> {
    let sets = if sets.iter().all(Option::is_some) { smallest_first(sets) } else { Vec::new() };
    let candidates = sets.first().copied().into_iter().flat_map(Set::iter);
    candidates.filter(move |member| sets.iter().skip(1).all(|set| set.contains(member)))
}

/// Small sets of integers give an ascending union, as they do in Redis.
fn union(sets: Operands<'_>) -> impl Iterator<Item = Element<'_>> {
    let largest = sets.iter().flatten().map(|set| set.len()).max().unwrap_or(0);
    let are_integers = sets.iter().flatten().all(|set| set.is_intset());
    let members = sets.into_iter().flatten().flat_map(Set::iter);
    if are_integers {
        let mut integers: Vec<_> = members.filter_map(|member| parse_integer(&member)).collect();
        integers.sort();
        integers.dedup();
        Either::Left(integers.into_iter().map(Element::from))
    } else {
        let mut seen = AHashSet::with_capacity(largest * 2);
        Either::Right(members.filter(move |&member| seen.insert(member)))
    }
}

fn difference(mut sets: Operands<'_>) -> impl Iterator<Item = Element<'_>> {
    let first = sets.first_mut().and_then(Option::take);
    let mut others = smallest_first(sets);
    // Many small sets are quicker to merge once than to ask in turn about every member.
    let asks = first.map_or(0, Set::len).saturating_mul(others.len().saturating_sub(1));
    let mut merged = AHashSet::new();
    if asks > 2 * others.iter().map(|set| set.len()).sum::<usize>() {
        merged.extend(others.drain(..).flat_map(Set::iter));
    }
    first.into_iter().flat_map(Set::iter).filter(move |member| {
        !merged.contains(member) && !others.iter().rev().any(|set| set.contains(member))
    })
}
