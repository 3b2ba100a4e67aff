//! Commands on hashes.

use super::Needs::{Read, Write};
use super::Reach;
use super::collections::{answer_each, change, length, list_all, remove_named};
use super::random::Population;
use super::scan::scan_collection;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, random};
use crate::command_table;
use crate::number::{FloatError, add_floats, parse_integer};
use crate::resp::Reply;
use crate::store::{Event, IfMissing};
use crate::values::{Element, Hash, Named, Pair};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sets fields and counts the new ones.
    "hset" "key field value [field value ...]", AtLeast(4), WRITE | DENYOOM | FAST, [Write.at(1).updates()], reach(Reach::Name(2)) => |cx, args| hset(cx, args, Reply::count);
    /// Sets fields.
    "hmset" "key field value [field value ...]", AtLeast(4), WRITE | DENYOOM | FAST, [Write.at(1).updates()], reach(Reach::Name(2)) => |cx, args| hset(cx, args, |reply, _| reply.ok());
    /// Sets a field, unless it exists.
    "hsetnx" "key field value", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1).inserts()], reach(Reach::Name(2)) => hsetnx;
    /// Adds to the integer in a field.
    "hincrby" "key field increment", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1)], reach(Reach::Name(2)) => hincrby;
    /// Adds to the decimal number in a field.
    "hincrbyfloat" "key field increment", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1)], reach(Reach::Name(2)) => hincrbyfloat;
    /// Removes fields.
    "hdel" "key field [field ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()], reach(Reach::Name(2)) => |cx, args| remove_named::<Hash>(cx, args, Event::hash("hdel"));
    /// Returns a field's value.
    "hget" "key field", Exactly(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, |reply, value| reply.bulk_or_null(value));
    /// Returns the values of several fields.
    "hmget" "key field [field ...]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => hmget;
    /// Says whether a field exists.
    "hexists" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, |reply, value| reply.flag(value.is_some()));
    /// Returns the length of a field's value.
    "hstrlen" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, |reply, value| reply.count(value.map_or(0, |value| value.len())));
    /// Counts the fields of a hash.
    "hlen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<Hash>;
    /// Returns every field's name.
    "hkeys" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_all::<Hash>(cx, args.bytes()?, Reply::array, |reply, (field, _)| reply.bulk(field));
    /// Returns every field's value.
    "hvals" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_all::<Hash>(cx, args.bytes()?, Reply::array, |reply, (_, value)| reply.bulk(value));
    /// Returns every field with its value.
    "hgetall" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_all::<Hash>(cx, args.bytes()?, Reply::map, write_pair);
    /// Returns fields picked at random.
    "hrandfield" "key [count [WITHVALUES]]", AtLeast(2), READONLY, [Read.at(1)] => random::pick::<Hash>;
    /// Walks a hash a few fields at a time.
    "hscan" "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", AtLeast(3), READONLY, [Read.at(1)] => hscan;
};

const SET_EVENT: Event = Event::hash("hset");

#[inline]
fn hset(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl FnOnce(&mut Reply, usize),
) -> CommandResult {
    let (key, pairs) = (args.bytes()?, args.pairs()?);
    change(&mut cx.db, key, IfMissing::Create, SET_EVENT, |hash: &mut Hash, parts| {
        let written = pairs.len();
        let added = if written > 1 && hash.is_empty() {
            hash.extend(parts, pairs)?;
            hash.len()
        } else {
            hash.change_all(
                parts,
                pairs,
                |hash, parts, pairs| hash.check_names(parts, pairs.map(|(field, _)| field)),
                |hash, parts, (field, value)| hash.insert(parts, field, value),
            )?
        };
        answer(cx.reply, added);
        Ok(written)
    })
    .map(drop)
}

fn hsetnx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let added = change(&mut cx.db, key, IfMissing::Create, SET_EVENT, |hash: &mut Hash, parts| {
        Ok((hash.get(parts, field)?.is_none() && hash.insert(parts, field, value)?).into())
    })?;
    cx.reply.count(added.unwrap_or(0));
    Ok(())
}

fn hincrby(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step) = (args.bytes()?, args.bytes()?, args.integer()?);
    change(&mut cx.db, key, IfMissing::Create, Event::hash("hincrby"), |hash: &mut Hash, parts| {
        let current = hash.get(parts, field)?.map_or(Some(0), |value| parse_integer(&value));
        let sum = current.ok_or(CommandError::FieldNotInteger)?.checked_add(step);
        let sum = sum.ok_or(CommandError::Overflow)?;
        hash.insert(parts, field, &Element::from(sum))?;
        cx.reply.integer(sum);
        Ok(1)
    })
    .map(drop)
}

fn hincrbyfloat(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let event = Event::hash("hincrbyfloat");
    let outcome = change(&mut cx.db, key, IfMissing::Create, event, |hash: &mut Hash, parts| {
        let sum = add_floats(hash.get(parts, field)?.as_deref().unwrap_or(b"0"), step);
        let sum = sum.map_err(|error| match error {
            FloatError::NotFinite => CommandError::NotFiniteSum,
            _ => CommandError::FieldNotFloat,
        })?;
        hash.insert(parts, field, sum.as_bytes())?;
        cx.effects.propagate_as([b"HSET", key, field, sum.as_bytes()]);
        cx.reply.bulk(sum);
        Ok(1)
    });
    // A bad increment is blamed before anything else.
    outcome.map(drop).map_err(|error| match add_floats(b"0", step) {
        Ok(_) => error,
        Err(FloatError::NotFinite) => CommandError::IncrementNotFinite,
        Err(_) => CommandError::NotFloat,
    })
}

#[inline]
fn each_field(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl Fn(&mut Reply, Option<Element<'_>>),
) -> CommandResult {
    answer_each(cx, args, |reply, hash: &Hash, parts, field| {
        hash.get(parts, field).map(|value| answer(reply, value))
    })
}

fn hmget(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    each_field(cx, args, |reply, value| reply.bulk_or_null(value))
}

#[inline]
fn write_pair(reply: &mut Reply, (field, value): Pair<'_>) {
    reply.bulk(field);
    reply.bulk(value);
}

fn hscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    scan_collection::<Hash>(cx, args, |reply, options, pair| {
        if !options.matches(&pair.0) {
            return 0;
        }
        Hash::write(reply, pair, !options.names_only);
        if options.names_only { 1 } else { 2 }
    })
}
