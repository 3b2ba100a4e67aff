//! Commands that set, report and heed when the fields of a hash expire.
//!
//! Each write is propagated as what it did, in the commands of Redis 7.4: HSET, HDEL, HPERSIST and
//! HPEXPIREAT.

mod options;

use bitvec::vec::BitVec;
pub use options::OptionError;
use options::{AccessOptions, ExpireOptions, deadline, only_fields};
use smallvec::SmallVec;

use super::Needs::{Read, Write};
use super::collections::{change, marked};
use super::expiry::Unit;
use super::hashes::{SET_EVENT, read_fields, write_value};
use super::{Args, Command, CommandError, CommandResult, Context, Effects, Handler, Reach};
use crate::command_table;
use crate::resp::{Reply, Request};
use crate::store::{Db, Event, Expiry, IfMissing, StoreError, Use};
use crate::values::long::Stub;
use crate::values::{Hash, HashField, Kind, Named};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sets fields to expire after some seconds.
    "hexpire" "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", AtLeast(6), WRITE | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => |cx, args| expire(cx, args, Unit::SECONDS);
    /// Sets fields to expire after some milliseconds.
    "hpexpire" "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", AtLeast(6), WRITE | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => |cx, args| expire(cx, args, Unit::MILLIS);
    /// Sets fields to expire at a Unix time in seconds.
    "hexpireat" "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", AtLeast(6), WRITE | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => |cx, args| expire(cx, args, Unit::UNIX_SECONDS);
    /// Sets fields to expire at a Unix time in milliseconds.
    "hpexpireat" "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]", AtLeast(6), WRITE | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => |cx, args| expire(cx, args, Unit::UNIX_MILLIS);
    /// Returns the seconds until fields expire.
    "httl" "key FIELDS numfields field [field ...]", AtLeast(5), READONLY | FAST, [Read.at(1)], reach(Reach::FirstField) => |cx, args| report(cx, args, Unit::SECONDS);
    /// Returns the milliseconds until fields expire.
    "hpttl" "key FIELDS numfields field [field ...]", AtLeast(5), READONLY | FAST, [Read.at(1)], reach(Reach::FirstField) => |cx, args| report(cx, args, Unit::MILLIS);
    /// Returns the Unix times in seconds at which fields expire.
    "hexpiretime" "key FIELDS numfields field [field ...]", AtLeast(5), READONLY | FAST, [Read.at(1)], reach(Reach::FirstField) => |cx, args| report(cx, args, Unit::UNIX_SECONDS);
    /// Returns the Unix times in milliseconds at which fields expire.
    "hpexpiretime" "key FIELDS numfields field [field ...]", AtLeast(5), READONLY | FAST, [Read.at(1)], reach(Reach::FirstField) => |cx, args| report(cx, args, Unit::UNIX_MILLIS);
    /// Removes the expiry of fields.
    "hpersist" "key FIELDS numfields field [field ...]", AtLeast(5), WRITE | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => hpersist;
    /// Returns the values of fields, and may change their expiry.
    "hgetex" "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]", AtLeast(5), WRITE | FAST, [Write.at(1)], reach(Reach::FirstField) => hgetex;
    /// Returns the values of fields, and removes them.
    "hgetdel" "key FIELDS numfields field [field ...]", AtLeast(5), WRITE | FAST, [Write.at(1)], reach(Reach::FirstField) => hgetdel;
    /// Sets fields with an expiry, perhaps only if the key or the fields do or do not exist.
    "hsetex" "key [NX | XX] [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]", AtLeast(6), WRITE | DENYOOM | FAST, [Write.at(1).updates()], reach(Reach::FirstField) => hsetex;
};

const EXPIRE_EVENT: Event = Event::hash("hexpire");
const NO_SUCH_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;

/// What a command does to each field that it names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Persist,
    ExpireAt(i64),
    Remove,
}

impl Action {
    fn expire_at(db: &Db<'_>, deadline: i64) -> Self {
        if db.has_passed(deadline) { Self::Remove } else { Self::ExpireAt(deadline) }
    }

    /// Acts on those of the fields that exist and whose expiry it `applies` to, and marks them.
    /// `answer` is shown each field as it was, and whether it was acted on.
    fn apply<'n>(
        self,
        cx: &mut Context<'_>,
        key: &[u8],
        names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
        applies: impl Fn(Option<i64>) -> bool,
        answer: impl Fn(&mut Reply, Option<HashField<'_>>, bool),
    ) -> Result<BitVec, CommandError> {
        cx.db.expire_fields(key, names.clone(), Use::Write)?;
        let (event, expires_at) = match self {
            Self::Persist => (Event::hash("hpersist"), None),
            Self::ExpireAt(deadline) => (EXPIRE_EVENT, Some(deadline)),
            Self::Remove => (Event::hash("hdel"), None),
        };
        let (mut acted_on, is_prepared) = (BitVec::with_capacity(names.len()), names.len() > 1);
        let exists = change(&mut cx.db, key, IfMissing::Skip, event, |hash: &mut Hash, parts| {
            Ok(hash.change_all(
                parts,
                names.clone(),
                |hash, parts, names| hash.check_names(parts, names),
                |hash, parts, name| {
                    let is_absent = is_prepared && hash.is_beyond_prepared(parts, name);
                    let field = if is_absent { None } else { hash.get(parts, name)? };
                    let target = field.filter(|it| applies(it.expires_at));
                    answer(cx.reply, field, target.is_some());
                    acted_on.push(target.is_some());
                    match target {
                        None => return Ok(false),
                        Some(_) if self == Self::Remove => hash.remove(parts, name)?,
                        Some(field) => {
                            let value = SmallVec::<[u8; 128]>::from_slice(&field.value);
                            hash.put(parts, name, &value, expires_at)?
                        }
                    };
                    Ok(true)
                },
            )?)
        })?;
        if exists.is_none() {
            names.for_each(|_| answer(cx.reply, None, false));
        }
        Ok(acted_on)
    }

    fn propagate<'n>(
        self,
        effects: &mut Effects,
        key: &[u8],
        condition: Option<&[u8]>,
        names: impl Iterator<Item = &'n [u8]> + Clone,
    ) {
        match self {
            Self::Persist => propagate_fields(effects, [b"HPERSIST", key].into_iter(), names),
            Self::ExpireAt(deadline) => propagate_expiry(effects, key, deadline, condition, names),
            Self::Remove => names.for_each(|name| effects.propagate_as([b"HDEL", key, name])),
        }
    }
}

pub(super) fn propagate_expiry<'n>(
    effects: &mut Effects,
    key: &[u8],
    deadline: i64,
    condition: Option<&[u8]>,
    names: impl Iterator<Item = &'n [u8]> + Clone,
) {
    let mut digits = itoa::Buffer::new();
    let start = [b"HPEXPIREAT", key, digits.format(deadline).as_bytes()];
    propagate_fields(effects, start.into_iter().chain(condition), names);
}

fn propagate_fields<'a, 'n>(
    effects: &mut Effects,
    start: impl Iterator<Item = &'a [u8]> + Clone,
    names: impl Iterator<Item = &'n [u8]> + Clone,
) {
    let mut digits = itoa::Buffer::new();
    let count = [b"FIELDS", digits.format(names.clone().count()).as_bytes()];
    let start = start.map(|word| word as &[u8]).chain(count);
    effects.propagate_as(start.chain(names.map(|name| name as &[u8])));
}

/// Takes the key. One of another type is reported before a mistake in what follows it.
fn hash_key<'a>(db: &mut Db<'_>, args: &mut Args<'a>) -> Result<&'a [u8], CommandError> {
    let key = args.bytes()?;
    let counts_hits = std::mem::take(&mut db.counts_hits);
    let is_other = db.peek(key).is_some_and(|entry| entry.kind() != Kind::Hash);
    db.counts_hits = counts_hits;
    if is_other { Err(StoreError::WrongType.into()) } else { Ok(key) }
}

fn expire(cx: &mut Context<'_>, args: &mut Args<'_>, unit: Unit) -> CommandResult {
    let key = hash_key(&mut cx.db, args)?;
    let deadline = deadline(&cx.db, args, unit)?;
    let ExpireOptions { conditions, last_condition, fields } = ExpireOptions::parse(args)?;
    let action = Action::expire_at(&cx.db, deadline);
    let done = if action == Action::Remove { 2 } else { 1 };
    cx.reply.array(fields.len());
    let applies = |current| conditions.hold(current, deadline);
    let marks = action.apply(cx, key, fields.iter(), applies, |reply, field, is_done| {
        reply.integer(field.map_or(NO_SUCH_FIELD, |_| if is_done { done } else { 0 }));
    })?;
    action.propagate(cx.effects, key, last_condition, marked(fields.iter(), &marks));
    Ok(())
}

fn report(cx: &mut Context<'_>, args: &mut Args<'_>, unit: Unit) -> CommandResult {
    let key = hash_key(&mut cx.db, args)?;
    let (fields, now) = (only_fields(args)?, cx.db.unix_ms());
    cx.reply.array(fields.len());
    read_fields(cx, key, fields.iter(), |reply, field| {
        let time =
            |field: HashField<'_>| field.expires_at.map_or(NO_EXPIRY, |it| unit.amount(it, now));
        reply.integer(field.map_or(NO_SUCH_FIELD, time));
    })
}

fn hpersist(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = hash_key(&mut cx.db, args)?;
    let fields = only_fields(args)?;
    cx.reply.array(fields.len());
    let marks = Action::Persist.apply(
        cx,
        key,
        fields.iter(),
        |it| it.is_some(),
        |reply, field, is_done| {
            reply.integer(field.map_or(NO_SUCH_FIELD, |_| if is_done { 1 } else { NO_EXPIRY }));
        },
    )?;
    Action::Persist.propagate(cx.effects, key, None, marked(fields.iter(), &marks));
    Ok(())
}

fn hgetex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = hash_key(&mut cx.db, args)?;
    let AccessOptions { expiry, fields, .. } = AccessOptions::parse(&cx.db, args, false)?;
    cx.reply.array(fields.len());
    match expiry {
        None | Some(Expiry::Keep) => read_fields(cx, key, fields.iter(), write_value),
        Some(Expiry::Never) => get_and(Action::Persist, cx, key, fields),
        Some(Expiry::At(deadline)) => get_and(Action::expire_at(&cx.db, deadline), cx, key, fields),
    }
}

fn hgetdel(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = hash_key(&mut cx.db, args)?;
    let fields = only_fields(args)?;
    cx.reply.array(fields.len());
    get_and(Action::Remove, cx, key, fields)
}

fn get_and(action: Action, cx: &mut Context<'_>, key: &[u8], fields: Request<'_>) -> CommandResult {
    if cx.db.parts().long_texts().is_some() {
        check_long_values(cx, key, fields)?;
    }
    let applies = |expiry: Option<i64>| action != Action::Persist || expiry.is_some();
    let marks =
        action.apply(cx, key, fields.iter(), applies, |reply, it, _| write_value(reply, it))?;
    action.propagate(cx.effects, key, None, marked(fields.iter(), &marks));
    Ok(())
}

/// Fails unless the long values of these fields can be read, since the reply is finished only after
/// the change.
fn check_long_values(cx: &mut Context<'_>, key: &[u8], fields: Request<'_>) -> CommandResult {
    let counts_hits = std::mem::take(&mut cx.db.counts_hits);
    if let Some((hash, mut parts)) = cx.db.read::<Hash>(key)? {
        for name in fields.iter() {
            let stub = hash.get(&mut parts, name)?.and_then(|it| Stub::of(&it.value));
            stub.map_or(Ok(()), |stub| parts.check_text(stub))?;
            parts.make_room();
        }
    }
    cx.db.counts_hits = counts_hits;
    Ok(())
}

fn hsetex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let options = AccessOptions::parse(&cx.db, args, true)?;
    let names = options.fields.iter().step_by(2);
    cx.db.expire_fields(key, names.clone(), Use::Write)?;
    let mut applies = true;
    if let Some(must_exist) = options.key_must_exist {
        applies = cx.db.read::<Hash>(key)?.is_some() == must_exist;
    }
    if let Some(must_exist) = options.fields_must_exist.filter(|_| applies) {
        read_fields(cx, key, names.clone(), |_, field| applies &= field.is_some() == must_exist)?;
    }
    match options.expiry.unwrap_or(Expiry::Never) {
        _ if !applies => {}
        Expiry::At(deadline) if cx.db.has_passed(deadline) => {
            let removed = Action::Remove.apply(cx, key, names.clone(), |_| true, |_, _, _| {})?;
            Action::Remove.propagate(cx.effects, key, None, marked(names, &removed));
        }
        expiry => set_fields(cx, key, options.fields, expiry)?,
    }
    cx.reply.flag(applies);
    Ok(())
}

/// `words` are fields and values in turn.
fn set_fields(
    cx: &mut Context<'_>,
    key: &[u8],
    words: Request<'_>,
    expiry: Expiry,
) -> CommandResult {
    let names = words.iter().step_by(2);
    cx.effects.propagate_as([b"HSET", key].into_iter().chain(words.iter().map(|it| it as &[u8])));
    change(&mut cx.db, key, IfMissing::Create, SET_EVENT, |hash: &mut Hash, parts| {
        Ok(hash.change_in_any_order(
            parts,
            (words.len() / 2, |index| words.pair(index)),
            |hash, parts, pairs| hash.check_names(parts, pairs.map(|(name, _)| name)),
            |hash, parts, (name, value)| {
                let expires_at = match expiry {
                    Expiry::Never => None,
                    Expiry::At(deadline) => Some(deadline),
                    Expiry::Keep => {
                        let kept = hash.get(parts, name)?.and_then(|it| it.expires_at);
                        kept.inspect(|&it| {
                            propagate_expiry(cx.effects, key, it, None, [name].into_iter())
                        })
                    }
                };
                hash.put(parts, name, value, expires_at).map(|_| true)
            },
        )?)
    })?;
    if let Expiry::At(deadline) = expiry {
        cx.db.announce(key, EXPIRE_EVENT);
        propagate_expiry(cx.effects, key, deadline, None, names);
    }
    Ok(())
}
