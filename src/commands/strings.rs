//! Commands on strings.

use super::Needs::{Key, Read, ReadIf, Write};
use super::Reach;
use super::conditions::Condition;
use super::expiry::{Unit, expire_at, make_permanent};
use super::listing::send_text;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::number::{FloatError, add_floats, parse_integer};
use crate::resp::Request;
use crate::store::{Event, Expiry, StoreError};
use crate::values::{End, Text, string};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns a string.
    "get" "key", Exactly(2), READONLY | FAST, [Read.at(1)] => get;
    /// Sets a key to a string, whatever it held.
    "set" "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]", AtLeast(3), WRITE | DENYOOM, [ReadIf(reads_old_value).at(1).overwrites().when(|request| !has_get_option(request))] => set;
    /// Sets a key to a string, unless it exists.
    "setnx" "key value", Exactly(3), WRITE | DENYOOM | FAST, [Key.at(1).overwrites()] => msetnx;
    /// Sets a key to a string that expires after some seconds.
    "setex" "key seconds value", Exactly(4), WRITE | DENYOOM, [Key.at(1).overwrites()] => |cx, args| setex(cx, args, Unit::SECONDS);
    /// Sets a key to a string that expires after some milliseconds.
    "psetex" "key milliseconds value", Exactly(4), WRITE | DENYOOM, [Key.at(1).overwrites()] => |cx, args| setex(cx, args, Unit::MILLIS);
    /// Sets a string and returns the old one.
    "getset" "key value", Exactly(3), WRITE | DENYOOM | FAST, [Read.at(1)] => getset;
    /// Returns a string and deletes its key.
    "getdel" "key", Exactly(2), WRITE | FAST, [Read.at(1)] => getdel;
    /// Returns a string and changes its expiry.
    "getex" "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]", AtLeast(2), WRITE | FAST, [Read.at(1)] => getex;
    /// Returns several strings.
    "mget" "key [key ...]", AtLeast(2), READONLY | FAST, [Read.from(1)] => mget;
    /// Sets several strings.
    "mset" "key value [key value ...]", AtLeast(3), WRITE | DENYOOM, [Key.range(1, -1, 2).overwrites()] => mset;
    /// Sets several strings, unless any of the keys exists.
    "msetnx" "key value [key value ...]", AtLeast(3), WRITE | DENYOOM, [Key.range(1, -1, 2).overwrites()] => msetnx;
    /// Sets several strings with one expiry, perhaps only if none or all of the keys exist.
    "msetex" "numkeys key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]", AtLeast(4), WRITE | DENYOOM, [Key.pairs_counted_at(1).overwrites()] => msetex;
    /// Returns a string's length.
    "strlen" "key", Exactly(2), READONLY | FAST, [Read.at(1).inspects()] => strlen;
    /// Returns part of a string.
    "getrange" "key start end", Exactly(4), READONLY, [Read.at(1)], reach(Reach::Byte(2)) => getrange;
    /// Returns part of a string.
    "substr" "key start end", Exactly(4), READONLY, [Read.at(1)] => getrange;
    /// Overwrites part of a string, padding it with zeros if needed.
    "setrange" "key offset value", Exactly(4), WRITE | DENYOOM, [Write.at(1).updates()], reach(Reach::Byte(2)) => setrange;
    /// Adds to the end of a string.
    "append" "key value", Exactly(3), WRITE | DENYOOM | FAST, [Write.at(1).inserts()], reach(Reach::End(End::Back)) => append;
    /// Adds one to an integer.
    "incr" "key", Exactly(2), WRITE | DENYOOM | FAST, [Read.at(1)] => |cx, args| add(cx, args.bytes()?, 1);
    /// Subtracts one from an integer.
    "decr" "key", Exactly(2), WRITE | DENYOOM | FAST, [Read.at(1)] => |cx, args| add(cx, args.bytes()?, -1);
    /// Adds to an integer.
    "incrby" "key increment", Exactly(3), WRITE | DENYOOM | FAST, [Read.at(1)] => |cx, args| add(cx, args.bytes()?, args.integer()?);
    /// Subtracts from an integer.
    "decrby" "key decrement", Exactly(3), WRITE | DENYOOM | FAST, [Read.at(1)] => decrby;
    /// Adds to a decimal number.
    "incrbyfloat" "key increment", Exactly(3), WRITE | DENYOOM | FAST, [Read.at(1)] => incrbyfloat;
};

fn get(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    reply_with_string(cx, args.bytes()?, false).map(drop)
}

/// Replies with a key's string, or with null. Returns whether it exists.
#[inline(always)]
fn reply_with_string(
    cx: &mut Context<'_>,
    key: &[u8],
    precedes_change: bool,
) -> Result<bool, CommandError> {
    match cx.db.text(key)? {
        None => {
            cx.reply.null();
            Ok(false)
        }
        Some(text) => send_text(0..text.text.len(), text, precedes_change, cx.reply, cx.effects)
            .map(|()| true),
    }
}

/// The same for a command that goes on to write.
fn reply_with_old(cx: &mut Context<'_>, key: &[u8]) -> Result<bool, CommandError> {
    cx.db.counts_hits = true;
    let exists = reply_with_string(cx, key, true)?;
    cx.db.counts_hits = false;
    Ok(exists)
}

fn has_get_option(request: Request<'_>) -> bool {
    request.skip(3).iter().any(|option| option.eq_ignore_ascii_case(b"get"))
}

fn reads_old_value(request: Request<'_>) -> bool {
    let is_condition = |option| Condition::of_option(Keyword::new(option).as_bytes()).is_some();
    has_get_option(request) || request.skip(3).iter().any(is_condition)
}

/// An expiry option of SET, MSETEX or GETEX. The time is checked only after the syntax of all options.
#[derive(Clone, Copy, Default)]
enum ExpiryOption<'a> {
    #[default]
    Absent,
    /// KEEPTTL or PERSIST.
    Word,
    Time(Unit, &'a [u8]),
}

impl<'a> ExpiryOption<'a> {
    /// Only the same option may come twice.
    fn parse(&mut self, option: &[u8], word: &[u8], args: &mut Args<'a>) -> CommandResult {
        *self = match (Unit::of_option(option), *self) {
            (None, Self::Absent | Self::Word) if option == word => Self::Word,
            (Some(unit), Self::Absent) => Self::Time(unit, args.bytes()?),
            (Some(unit), Self::Time(earlier, _)) if unit == earlier => {
                Self::Time(unit, args.bytes()?)
            }
            _ => return Err(CommandError::Syntax),
        };
        Ok(())
    }

    /// For a command whose word is KEEPTTL.
    #[inline]
    fn resolve(self, cx: &Context<'_>, args: &Args<'_>) -> Result<Expiry, CommandError> {
        Ok(match self {
            Self::Absent => Expiry::Never,
            Self::Word => Expiry::Keep,
            Self::Time(unit, amount) => Expiry::At(deadline(cx, args, unit, amount)?),
        })
    }
}

pub(super) fn deadline(
    cx: &Context<'_>,
    args: &Args<'_>,
    unit: Unit,
    amount: &[u8],
) -> Result<i64, CommandError> {
    let amount = parse_integer(amount).ok_or(CommandError::NotInteger)?;
    let deadline = unit.deadline(amount, cx.db.unix_ms()).filter(|_| amount > 0);
    deadline.ok_or(CommandError::InvalidExpiry(args.command_name()))
}

#[inline]
fn store(cx: &mut Context<'_>, key: &[u8], value: &[u8], expiry: Expiry) {
    cx.db.set(key, value, expiry);
    cx.db.changed(key, Event::string("set"));
    if matches!(expiry, Expiry::At(_)) {
        cx.db.announce(key, Event::generic("expire"));
        propagate_set(cx, key, value, expiry);
    }
}

/// As [`store`], but always propagated as a plain SET, which any replica knows.
fn store_as_set(cx: &mut Context<'_>, key: &[u8], value: &[u8], expiry: Expiry) {
    store(cx, key, value, expiry);
    if !matches!(expiry, Expiry::At(_)) {
        propagate_set(cx, key, value, expiry);
    }
}

pub(super) fn propagate_set(cx: &mut Context<'_>, key: &[u8], value: &[u8], expiry: Expiry) {
    match expiry {
        Expiry::Never => cx.effects.propagate_as([b"SET", key, value]),
        Expiry::Keep => cx.effects.propagate_as([b"SET", key, value, b"KEEPTTL"]),
        Expiry::At(deadline) => {
            let mut digits = itoa::Buffer::new();
            cx.effects.propagate_as([
                b"SET",
                key,
                value,
                b"PXAT",
                digits.format(deadline).as_bytes(),
            ]);
        }
    }
}

fn set(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, value) = (args.bytes()?, args.bytes()?);
    let (mut must_exist, mut returns_old, mut expiry) = (None, false, ExpiryOption::default());
    let mut only_if = None;
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"nx" if must_exist != Some(true) => must_exist = Some(false),
            b"xx" if must_exist != Some(false) => must_exist = Some(true),
            b"get" => returns_old = true,
            other => match Condition::of_option(other) {
                Some(new) if must_exist.is_none() && only_if.is_none_or(|(old, _)| old == new) => {
                    only_if = Some((new, args.bytes()?));
                }
                _ => expiry.parse(other, b"keepttl", args)?,
            },
        }
    }
    let expiry = expiry.resolve(cx, args)?;
    if returns_old {
        reply_with_old(cx, key)?;
    }
    let mut applies = must_exist.is_none_or(|must_exist| must_exist == cx.db.contains(key));
    if applies && let Some((condition, operand)) = only_if {
        applies = condition.holds(&mut cx.db, key, operand)?;
        if applies {
            store_as_set(cx, key, value, expiry);
        }
    } else if applies {
        store(cx, key, value, expiry);
    }
    match (returns_old, applies) {
        (true, _) => {}
        (false, true) => cx.reply.ok(),
        (false, false) => cx.reply.null(),
    }
    Ok(())
}

fn setex(cx: &mut Context<'_>, args: &mut Args<'_>, unit: Unit) -> CommandResult {
    let (key, amount, value) = (args.bytes()?, args.bytes()?, args.bytes()?);
    store(cx, key, value, Expiry::At(deadline(cx, args, unit, amount)?));
    cx.reply.ok();
    Ok(())
}

fn getset(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, value) = (args.bytes()?, args.bytes()?);
    reply_with_old(cx, key)?;
    store_as_set(cx, key, value, Expiry::Never);
    Ok(())
}

fn getdel(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    if reply_with_old(cx, key)? {
        cx.db.delete(key);
        cx.effects.propagate_as([b"DEL", key]);
    }
    Ok(())
}

fn getex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, mut expiry) = (args.bytes()?, ExpiryOption::default());
    while let Some(option) = args.keyword() {
        expiry.parse(option.as_bytes(), b"persist", args)?;
    }
    if reply_with_old(cx, key)? {
        match expiry {
            ExpiryOption::Absent => {}
            ExpiryOption::Word => drop(make_permanent(cx, key)),
            ExpiryOption::Time(unit, amount) => {
                expire_at(cx, key, deadline(cx, args, unit, amount)?)
            }
        }
    }
    Ok(())
}

fn mget(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let mut keys = args.rest();
    cx.db.prefetch(keys.clone());
    cx.reply.array(keys.len());
    for index in 0.. {
        cx.db.advance_to(index, &keys);
        let Some(key) = keys.next() else { break };
        match reply_with_string(cx, key, false) {
            Err(CommandError::Store(StoreError::WrongType)) => cx.reply.null(),
            found => drop(found?),
        }
    }
    Ok(())
}

fn mset(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let pairs = args.pairs()?;
    cx.db.prefetch(pairs.clone().map(|(key, _)| key));
    store_all(cx, pairs);
    cx.reply.ok();
    Ok(())
}

#[inline]
fn store_all<'a>(cx: &mut Context<'_>, pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) {
    for (key, value) in pairs {
        store(cx, key, value, Expiry::Never);
        cx.db.parts().make_room();
    }
}

fn msetnx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let pairs = args.pairs()?;
    let applies = !pairs.clone().any(|(key, _)| cx.db.contains(key));
    if applies {
        store_all(cx, pairs);
    }
    cx.reply.flag(applies);
    Ok(())
}

fn msetex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let count = args.at_least(1, CommandError::PairCountInvalid)?;
    i32::try_from(count).map_err(|_| CommandError::PairCountInvalid)?;
    let words = args.several(count * 2).ok_or(CommandError::TooFewPairs)?;
    let pairs = Args::new(args.command_name(), words).pairs()?;
    let mut must_exist = None;
    let mut expiry = ExpiryOption::default();
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"nx" if must_exist != Some(true) => must_exist = Some(false),
            b"xx" if must_exist != Some(false) => must_exist = Some(true),
            other => expiry.parse(other, b"keepttl", args)?,
        }
    }
    let expiry = expiry.resolve(cx, args)?;
    cx.db.prefetch(pairs.clone().map(|(key, _)| key));
    let applies = must_exist
        .is_none_or(|must_exist| pairs.clone().all(|(key, _)| cx.db.contains(key) == must_exist));
    if applies {
        pairs.for_each(|(key, value)| store_as_set(cx, key, value, expiry));
    }
    cx.reply.flag(applies);
    Ok(())
}

fn strlen(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.count(cx.db.text(args.bytes()?)?.map_or(0, |it| it.text.len()));
    Ok(())
}

fn getrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, start, end) = (args.bytes()?, args.integer()?, args.integer()?);
    let Some(text) = cx.db.text(key)? else {
        cx.reply.bulk("");
        return Ok(());
    };
    send_text(inclusive_range(start, end, text.text.len()), text, false, cx.reply, cx.effects)
}

/// The part of `length` units from `start` to `end`, where negative indexes count from the back.
pub(super) fn inclusive_range(start: i64, end: i64, length: usize) -> std::ops::Range<usize> {
    let resolve =
        |index: i64| if index < 0 { (index + length as i64).max(0) } else { index } as usize;
    let range = resolve(start)..length.min(resolve(end).saturating_add(1));
    if range.is_empty() || start < 0 && end < 0 && start > end { 0..0 } else { range }
}

/// Writes `part` at `offset` or else at the end, and replies with the new length.
fn write_part(
    cx: &mut Context<'_>,
    key: &[u8],
    offset: Option<usize>,
    part: &[u8],
    event: Event,
) -> CommandResult {
    let longest = cx.longest_string();
    cx.db.modify_string(key, |value, parts| {
        let length = Text::of(value).unwrap_or_default().len();
        let offset = offset.unwrap_or(length);
        let end = offset.checked_add(part.len()).filter(|&end| end <= longest);
        cx.reply.count(length.max(end.ok_or(CommandError::StringTooLong)?));
        string::write(value, parts, offset, part)?;
        Ok::<_, CommandError>(true)
    })?;
    cx.db.changed(key, event);
    Ok(())
}

fn setrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, offset, part) = (args.bytes()?, args.integer()?, args.bytes()?);
    let offset = usize::try_from(offset).map_err(|_| CommandError::OffsetOutOfRange)?;
    if part.is_empty() {
        cx.reply.count(cx.db.text(key)?.map_or(0, |it| it.text.len()));
        return Ok(());
    }
    write_part(cx, key, Some(offset), part, Event::string("setrange"))
}

fn append(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    write_part(cx, args.bytes()?, None, args.bytes()?, Event::string("append"))
}

fn decrby(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    add(cx, args.bytes()?, args.integer()?.checked_neg().ok_or(CommandError::DecrementOverflow)?)
}

fn add(cx: &mut Context<'_>, key: &[u8], step: i64) -> CommandResult {
    let current = cx
        .db
        .string(key)?
        .map_or(Some(0), |text| parse_integer(&text))
        .ok_or(CommandError::NotInteger)?;
    let next = current.checked_add(step).ok_or(CommandError::Overflow)?;
    cx.db.set(key, itoa::Buffer::new().format(next).as_bytes(), Expiry::Keep);
    cx.db.changed(key, Event::string("incrby"));
    cx.reply.integer(next);
    Ok(())
}

fn incrbyfloat(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, increment) = (args.bytes()?, args.bytes()?);
    let sum = match add_floats(cx.db.string(key)?.as_deref().unwrap_or(b"0"), increment) {
        Ok(sum) => sum,
        Err(FloatError::NotFinite) => return Err(CommandError::NotFiniteSum),
        Err(_) => return Err(CommandError::NotFloat),
    };
    cx.db.set(key, sum.as_bytes(), Expiry::Keep);
    cx.db.changed(key, Event::string("incrbyfloat"));
    propagate_set(cx, key, sum.as_bytes(), Expiry::Keep);
    cx.reply.bulk(sum);
    Ok(())
}
