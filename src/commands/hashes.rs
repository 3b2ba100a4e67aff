//! Commands on hashes.

use super::Needs::{Read, Write};
use super::collections::{count_elements, length, remove_named};
use super::scan::scan_collection;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, random};
use crate::command_table;
use crate::number::{FloatError, add_floats, parse_integer};
use crate::resp::Reply;
use crate::store::Event;
use crate::values::{Element, Hash, Pair};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sets fields and counts the new ones.
    "hset" "key field value [field value ...]", AtLeast(4), WRITE | DENYOOM | FAST, [Write.at(1).updates()] => |cx, args| hset(cx, args, Reply::count);
    /// Sets fields.
    "hmset" "key field value [field value ...]", AtLeast(4), WRITE | DENYOOM | FAST, [Write.at(1).updates()] => |cx, args| hset(cx, args, |reply, _| reply.ok());
    /// Sets a field, unless it exists.
    "hsetnx" "key field value", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1).inserts()] => hsetnx;
    /// Adds to the integer in a field.
    "hincrby" "key field increment", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1)] => hincrby;
    /// Adds to the decimal number in a field.
    "hincrbyfloat" "key field increment", Exactly(4), WRITE | DENYOOM | FAST, [Write.at(1)] => hincrbyfloat;
    /// Removes fields.
    "hdel" "key field [field ...]", AtLeast(3), WRITE | FAST, [Write.at(1).deletes()] => |cx, args| remove_named(cx, args, Event::hash("hdel"), Hash::remove);
    /// Returns a field's value.
    "hget" "key field", Exactly(3), READONLY | FAST, [Read.at(1)] => |cx, args| each_field(cx, args, |reply, value| reply.bulk_or_null(value));
    /// Returns the values of several fields.
    "hmget" "key field [field ...]", AtLeast(3), READONLY | FAST, [Read.at(1)] => hmget;
    /// Says whether a field exists.
    "hexists" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()] => |cx, args| each_field(cx, args, |reply, value| reply.flag(value.is_some()));
    /// Returns the length of a field's value.
    "hstrlen" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()] => |cx, args| each_field(cx, args, |reply, value| reply.count(value.map_or(0, |value| value.len())));
    /// Counts the fields of a hash.
    "hlen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<Hash>;
    /// Returns every field's name.
    "hkeys" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| all_pairs(cx, args, Reply::array, |reply, (field, _)| reply.bulk(field));
    /// Returns every field's value.
    "hvals" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| all_pairs(cx, args, Reply::array, |reply, (_, value)| reply.bulk(value));
    /// Returns every field with its value.
    "hgetall" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| all_pairs(cx, args, Reply::map, write_pair);
    /// Returns fields picked at random.
    "hrandfield" "key [count [WITHVALUES]]", AtLeast(2), READONLY, [Read.at(1)] => random::pick::<Hash>;
    /// Walks a hash a few fields at a time.
    "hscan" "key cursor [MATCH pattern] [COUNT count]", AtLeast(3), READONLY, [Read.at(1)] => hscan;
};

const SET_EVENT: Event = Event::hash("hset");

#[inline]
fn hset(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl FnOnce(&mut Reply, usize),
) -> CommandResult {
    let (key, pairs, limits) = (args.bytes()?, args.pairs()?, cx.db.limits());
    let hash = cx.db.write_or_create::<Hash>(key)?;
    let written = pairs.len();
    let added = if written > 1 && hash.is_empty() {
        hash.extend(pairs, &limits);
        hash.len()
    } else {
        pairs.filter(|(field, value)| hash.insert(field, value, &limits)).count()
    };
    cx.db.changed(key, SET_EVENT);
    count_elements(cx, written);
    answer(cx.reply, added);
    Ok(())
}

fn hsetnx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, value, limits) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.db.limits());
    let hash = cx.db.write_or_create::<Hash>(key)?;
    let is_new = hash.get(field).is_none() && hash.insert(field, value, &limits);
    if is_new {
        cx.db.changed(key, SET_EVENT);
    }
    cx.reply.flag(is_new);
    Ok(())
}

fn hincrby(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step, limits) =
        (args.bytes()?, args.bytes()?, args.integer()?, cx.db.limits());
    // Only a field that exists can be refused, so a new hash is never left empty.
    let hash = cx.db.write_or_create::<Hash>(key)?;
    let current = hash.get(field).map_or(Some(0), |value| parse_integer(&value));
    let sum = current.ok_or(CommandError::FieldNotInteger)?.checked_add(step);
    let sum = sum.ok_or(CommandError::Overflow)?;
    hash.insert(field, &Element::from(sum), &limits);
    cx.db.changed(key, Event::hash("hincrby"));
    cx.reply.integer(sum);
    Ok(())
}

fn hincrbyfloat(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step, limits) = (args.bytes()?, args.bytes()?, args.bytes()?, cx.db.limits());
    let sum = cx.db.read::<Hash>(key).map_err(CommandError::from).and_then(|hash| {
        let current = hash.and_then(|hash| hash.get(field));
        add_floats(current.as_deref().unwrap_or(b"0"), step).map_err(|error| match error {
            FloatError::NotFinite => CommandError::NotFiniteSum,
            _ => CommandError::FieldNotFloat,
        })
    });
    // A bad increment is blamed before anything else.
    let sum = sum.map_err(|error| match add_floats(b"0", step) {
        Ok(_) => error,
        Err(FloatError::NotFinite) => CommandError::IncrementNotFinite,
        Err(_) => CommandError::NotFloat,
    })?;
    cx.db.write_or_create::<Hash>(key)?.insert(field, sum.as_bytes(), &limits);
    cx.db.changed(key, Event::hash("hincrbyfloat"));
    cx.effects.propagate_as([b"HSET", key, field, sum.as_bytes()]);
    cx.reply.bulk(sum);
    Ok(())
}

#[inline]
fn each_field(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl Fn(&mut Reply, Option<Element<'_>>),
) -> CommandResult {
    let hash = cx.db.read::<Hash>(args.bytes()?)?;
    args.rest().for_each(|field| answer(cx.reply, hash.and_then(|hash| hash.get(field))));
    Ok(())
}

fn hmget(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    each_field(cx, args, |reply, value| reply.bulk_or_null(value))
}

fn all_pairs(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    announce: impl FnOnce(&mut Reply, usize),
    write: impl Fn(&mut Reply, Pair<'_>),
) -> CommandResult {
    let hash = cx.db.read(args.bytes()?)?;
    announce(cx.reply, hash.map_or(0, Hash::len));
    hash.into_iter().flat_map(Hash::iter).for_each(|pair| write(cx.reply, pair));
    Ok(())
}

#[inline]
fn write_pair(reply: &mut Reply, (field, value): Pair<'_>) {
    reply.bulk(field);
    reply.bulk(value);
}

fn hscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    scan_collection(cx, args, |hash: &Hash, cursor, options, reply| {
        let (next, pairs) = hash.scan(cursor, options.count);
        let pairs = pairs.filter(|(field, _)| options.matches(field));
        (pairs.map(|pair| write_pair(reply, pair)).count() * 2, next)
    })
}
