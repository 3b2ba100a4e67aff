//! Commands that copy a whole value of any type: to another key, or out and back in.

use super::Needs::{Key, Read};
use super::listing::send_text;
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::number::parse_integer;
use crate::rdb::{RdbError, RestoreError};
use crate::store::{Db, Event, Expiry, TextView};
use crate::values::{Kind, Value};
use crate::{command_table, rdb};
use std::sync::Arc;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Copies a value and its expiry to another key.
    "copy" "source destination [DB index] [REPLACE]", AtLeast(3), WRITE | DENYOOM, [Read.at(1).reads(), Key.at(2).overwrites()], databases(|request| (4..request.len()).filter(|&index| request.is_value_of("db", 1, index)).collect()) => copy;
    /// Returns a value in the form that RESTORE takes.
    "dump" "key", Exactly(2), READONLY, [Read.at(1)] => dump;
    /// Creates a key from what DUMP returned.
    "restore" "key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]", AtLeast(4), WRITE | DENYOOM, [Key.at(1).overwrites()] @DANGEROUS => restore;
};

/// Any key that is replaced leaves no history behind.
fn create(db: &mut Db<'_>, key: &[u8], value: Value, deadline: Option<i64>, event: &'static str) {
    db.remove(key);
    db.set(key, value, deadline.map_or(Expiry::Never, Expiry::At));
    db.changed(key, Event::generic(event));
}

fn other<'a>(db: &'a mut Db<'_>, index: usize) -> Result<Db<'a>, CommandError> {
    db.other(index).ok_or(CommandError::NoSuchDatabase)
}

fn copy(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, new_key) = (args.bytes()?, args.bytes()?);
    let (mut database, mut may_replace) = (cx.db.index(), false);
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"replace" => may_replace = true,
            b"db" => database = other(&mut cx.db, args.database()?)?.index(),
            _ => return Err(CommandError::Syntax),
        }
    }
    if database == cx.db.index() && key == new_key {
        return Err(CommandError::SameObject);
    }
    let is_free = may_replace || !other(&mut cx.db, database)?.contains(new_key);
    let deadline = cx.db.peek(key).and_then(|entry| entry.expires_at());
    cx.db.counts_hits = true;
    let value = cx.db.freeze(key, &Kind::ALL)?.filter(|_| is_free).map(Arc::unwrap_or_clone);
    cx.reply.flag(value.is_some());
    if let Some(value) = value {
        create(&mut other(&mut cx.db, database)?, new_key, value, deadline, "copy_to");
    }
    Ok(())
}

fn dump(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let Some(value) = cx.db.freeze(args.bytes()?, &Kind::ALL)? else {
        cx.reply.null();
        return Ok(());
    };
    let payload = Arc::new(rdb::dump_payload(&value, &mut cx.db.parts())?);
    let payload = TextView::of(&payload, cx.db.parts()).expect("a payload is a string");
    send_text(0..payload.text.len(), payload, false, cx.reply, cx.effects)
}

#[derive(Default)]
struct RestoreOptions {
    may_replace: bool,
    is_absolute: bool,
    idle_ms: Option<u64>,
    frequency: Option<u8>,
}

impl RestoreOptions {
    fn parse(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"replace" => options.may_replace = true,
                b"absttl" => options.is_absolute = true,
                b"idletime" if options.frequency.is_none() => {
                    let seconds = u64::try_from(args.integer()?);
                    let seconds = seconds.map_err(|_| CommandError::RestoreIdleTime)?;
                    options.idle_ms = Some(seconds.saturating_mul(1000));
                }
                b"freq" if options.idle_ms.is_none() => {
                    let frequency = u8::try_from(args.integer()?);
                    options.frequency =
                        Some(frequency.map_err(|_| CommandError::RestoreFrequency)?);
                }
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }
}

fn restore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, ttl, payload) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let option_words = args.clone().rest();
    let options = RestoreOptions::parse(args)?;
    if !options.may_replace && cx.db.contains(key) {
        return Err(CommandError::BusyKey);
    }
    let deadline = match parse_integer(ttl).ok_or(CommandError::NotInteger)? {
        ..0 => return Err(CommandError::RestoreTtl),
        0 => None,
        ttl if options.is_absolute => Some(ttl),
        ttl => Some(ttl.saturating_add(cx.db.unix_ms())),
    };
    let value = rdb::restore_payload(payload, &mut cx.db.parts(), cx.reply.spool());
    let value = value.map_err(|error| match error {
        RestoreError::BadData(RdbError::Swap(error)) => error.into(),
        error => CommandError::Restore(error.into()),
    })?;
    cx.reply.ok();
    if deadline.is_some_and(|deadline| cx.db.has_passed(deadline)) {
        if cx.db.delete(key) {
            cx.effects.propagate_as([b"DEL", key]);
        }
        return Ok(());
    }
    create(&mut cx.db, key, value, deadline, "restore");
    if options.idle_ms.is_some() || options.frequency.is_some() {
        cx.db.set_usage(key, options.idle_ms, options.frequency);
    }
    if let Some(deadline) = deadline.filter(|_| !options.is_absolute) {
        let mut buffer = itoa::Buffer::new();
        let start = [b"RESTORE", key, buffer.format(deadline).as_bytes(), payload].into_iter();
        let options = option_words.map(|word| -> &[u8] { word });
        cx.effects.propagate_as(start.chain(options).chain([&b"ABSTTL"[..]]));
    }
    Ok(())
}
