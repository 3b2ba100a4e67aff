//! Commands on hashes.

use super::Needs::{Read, Write};
use super::Reach;
use super::collections::{change, length, remove_named};
use super::field_expiry::propagate_expiry;
use super::listing::Listing;
use super::long_elements::length_of;
use super::random::Population;
use super::scan::scan_collection;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, random};
use crate::command_table;
use crate::number::{FloatError, add_floats, parse_integer};
use crate::resp::Reply;
use crate::store::{Event, IfMissing, Use};
use crate::values::{Element, Hash, HashField, Named, Parts, fit_one_step};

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
    "hget" "key field", Exactly(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, write_value);
    /// Returns the values of several fields.
    "hmget" "key field [field ...]", AtLeast(3), READONLY | FAST, [Read.at(1)], reach(Reach::Name(2)) => hmget;
    /// Says whether a field exists.
    "hexists" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, |reply, field| reply.flag(field.is_some()));
    /// Returns the length of a field's value.
    "hstrlen" "key field", Exactly(3), READONLY | FAST, [Read.at(1).inspects()], reach(Reach::Name(2)) => |cx, args| each_field(cx, args, |reply, field| reply.count(field.map_or(0, |it| length_of(&it.value))));
    /// Counts the fields of a hash.
    "hlen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => length::<Hash>;
    /// Returns every field's name.
    "hkeys" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_fields(cx, args.bytes()?, Reply::array, |reply, field| reply.bulk(field.name));
    /// Returns every field's value.
    "hvals" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_fields(cx, args.bytes()?, Reply::array, |reply, field| reply.bulk(field.value));
    /// Returns every field with its value.
    "hgetall" "key", Exactly(2), READONLY, [Read.at(1)] => |cx, args| list_fields(cx, args.bytes()?, Reply::map, |reply, field| Hash::write(reply, field, true));
    /// Returns fields picked at random.
    "hrandfield" "key [count [WITHVALUES]]", AtLeast(2), READONLY, [Read.at(1)] => hrandfield;
    /// Walks a hash a few fields at a time.
    "hscan" "key cursor [MATCH pattern] [COUNT count] [NOVALUES]", AtLeast(3), READONLY, [Read.at(1)] => hscan;
};

pub(super) const SET_EVENT: Event = Event::hash("hset");
/// HRANDFIELD removes the expired fields of this many parts at most, which bounds its RAM.
const MOST_PARTS_CLEARED: usize = 256;

#[inline]
fn hset(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl FnOnce(&mut Reply, usize),
) -> CommandResult {
    let (key, words, pairs) = (args.bytes()?, args.unread(), args.pairs()?);
    cx.db.expire_fields(key, pairs.clone().map(|(field, _)| field), Use::Write)?;
    change(&mut cx.db, key, IfMissing::Create, SET_EVENT, |hash: &mut Hash, parts| {
        let (written, before) = (pairs.len(), hash.len());
        if written > 1 && hash.is_empty() && fit_one_step(pairs.clone()) {
            hash.extend(parts, pairs)?;
        } else {
            hash.change_in_any_order(
                parts,
                (written, |index| words.pair(index)),
                |hash, parts, pairs| hash.check_names(parts, pairs.map(|(field, _)| field)),
                |hash, parts, (field, value)| hash.insert(parts, field, value),
            )?;
        }
        answer(cx.reply, hash.len() - before);
        Ok(written)
    })
    .map(drop)
}

fn hsetnx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    cx.db.expire_fields(key, [field].into_iter(), Use::Write)?;
    let added = change(&mut cx.db, key, IfMissing::Create, SET_EVENT, |hash: &mut Hash, parts| {
        Ok((hash.get(parts, field)?.is_none() && hash.insert(parts, field, value)?).into())
    })?;
    cx.reply.count(added.unwrap_or(0));
    Ok(())
}

fn hincrby(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step) = (args.bytes()?, args.bytes()?, args.integer()?);
    cx.db.expire_fields(key, [field].into_iter(), Use::Write)?;
    change(&mut cx.db, key, IfMissing::Create, Event::hash("hincrby"), |hash: &mut Hash, parts| {
        let old = hash.get(parts, field)?;
        let expires_at = old.and_then(|it| it.expires_at);
        let current = old.map_or(Some(0), |it| parse_integer(&it.value));
        let sum = current.ok_or(CommandError::FieldNotInteger)?.checked_add(step);
        let sum = sum.ok_or(CommandError::Overflow)?;
        hash.put(parts, field, &Element::from(sum), expires_at)?;
        cx.reply.integer(sum);
        Ok(1)
    })
    .map(drop)
}

fn hincrbyfloat(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, field, step) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let event = Event::hash("hincrbyfloat");
    cx.db.expire_fields(key, [field].into_iter(), Use::Write)?;
    let outcome = change(&mut cx.db, key, IfMissing::Create, event, |hash: &mut Hash, parts| {
        let old = hash.get(parts, field)?;
        let expires_at = old.and_then(|it| it.expires_at);
        let sum = add_floats(old.as_ref().map_or(b"0", |it| &it.value), step);
        let sum = sum.map_err(|error| match error {
            FloatError::NotFinite => CommandError::NotFiniteSum,
            _ => CommandError::FieldNotFloat,
        })?;
        hash.put(parts, field, sum.as_bytes(), expires_at)?;
        cx.effects.propagate_as([b"HSET", key, field, sum.as_bytes()]);
        if let Some(deadline) = expires_at {
            propagate_expiry(cx.effects, key, deadline, None, [field].into_iter());
        }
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

/// For `key field [field ...]`.
#[inline]
fn each_field(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl Fn(&mut Reply, Option<HashField<'_>>),
) -> CommandResult {
    read_fields(cx, args.bytes()?, args.rest(), answer)
}

/// Lets `answer` reply for each name. A field that has expired is not there.
#[inline]
pub(super) fn read_fields<'n>(
    cx: &mut Context<'_>,
    key: &[u8],
    names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    mut answer: impl FnMut(&mut Reply, Option<HashField<'_>>),
) -> CommandResult {
    cx.db.expire_fields(key, names.clone(), Use::Read)?;
    let (now, empty) = (cx.db.field_time(), Hash::default());
    let (hash, mut parts) = cx.db.read::<Hash>(key)?.unwrap_or((&empty, Parts::none()));
    Ok(hash.for_each_name(&mut parts, names, |parts, name| {
        hash.get(parts, name).map(|field| answer(cx.reply, field.filter(|it| !it.is_expired(now))))
    })?)
}

#[inline]
pub(super) fn write_value(reply: &mut Reply, field: Option<HashField<'_>>) {
    reply.bulk_or_null(field.map(|it| it.value));
}

fn hmget(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    each_field(cx, args, write_value)
}

/// Replies with every field that has not expired, after what `announce` writes for their number.
#[inline]
fn list_fields(
    cx: &mut Context<'_>,
    key: &[u8],
    announce: impl FnOnce(&mut Reply, usize),
    write: impl Fn(&mut Reply, HashField<'_>) + 'static,
) -> CommandResult {
    let now = cx.db.field_time();
    let Some(mut view) = cx.db.view::<Hash>(key)? else {
        announce(cx.reply, 0);
        return Ok(());
    };
    let mut count = view.value.len();
    let listing = Listing::new(cx.reply.mark(), 0..count);
    if view.value.has_expired_fields(now) {
        view.value.visit_expired(&mut view.parts, now, usize::MAX, |_| count -= 1)?;
    }
    announce(cx.reply, count);
    listing.send(&mut view, cx.reply, cx.effects, move |reply, field| {
        if !field.is_expired(now) {
            write(reply, field);
        }
    })
}

fn hrandfield(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.db.expire_some_fields(args.clone().bytes()?, MOST_PARTS_CLEARED)?;
    random::pick::<Hash>(cx, args)
}

fn hscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let now = cx.db.field_time();
    scan_collection::<Hash>(cx, args, |reply, options, field| {
        if field.is_expired(now) {
            return 0;
        }
        Hash::write(reply, field, !options.names_only);
        if options.names_only { 1 } else { 2 }
    })
}
