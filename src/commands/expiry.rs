//! Commands that set and report when a key expires.

use super::Needs::Key;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::store::Event;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Sets a key to expire after some seconds.
    "expire" "key seconds [NX | XX | GT | LT]", AtLeast(3), WRITE | FAST, [Key.at(1).updates()] => |cx, args| expire(cx, args, Unit::SECONDS);
    /// Sets a key to expire after some milliseconds.
    "pexpire" "key milliseconds [NX | XX | GT | LT]", AtLeast(3), WRITE | FAST, [Key.at(1).updates()] => |cx, args| expire(cx, args, Unit::MILLIS);
    /// Sets a key to expire at a Unix time in seconds.
    "expireat" "key unix-time-seconds [NX | XX | GT | LT]", AtLeast(3), WRITE | FAST, [Key.at(1).updates()] => |cx, args| expire(cx, args, Unit::UNIX_SECONDS);
    /// Sets a key to expire at a Unix time in milliseconds.
    "pexpireat" "key unix-time-milliseconds [NX | XX | GT | LT]", AtLeast(3), WRITE | FAST, [Key.at(1).updates()] => |cx, args| expire(cx, args, Unit::UNIX_MILLIS);
    /// Returns the seconds until a key expires.
    "ttl" "key", Exactly(2), READONLY | FAST, [Key.at(1)] => |cx, args| report(cx, args, Unit::SECONDS);
    /// Returns the milliseconds until a key expires.
    "pttl" "key", Exactly(2), READONLY | FAST, [Key.at(1)] => |cx, args| report(cx, args, Unit::MILLIS);
    /// Returns the Unix time in seconds at which a key expires.
    "expiretime" "key", Exactly(2), READONLY | FAST, [Key.at(1)] => |cx, args| report(cx, args, Unit::UNIX_SECONDS);
    /// Returns the Unix time in milliseconds at which a key expires.
    "pexpiretime" "key", Exactly(2), READONLY | FAST, [Key.at(1)] => |cx, args| report(cx, args, Unit::UNIX_MILLIS);
    /// Removes a key's expiry.
    "persist" "key", Exactly(2), WRITE | FAST, [Key.at(1).updates()] => persist;
};

/// How a client states a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Unit {
    millis: i64,
    is_relative: bool,
}

impl Unit {
    pub const SECONDS: Self = Self { millis: 1000, is_relative: true };
    pub const MILLIS: Self = Self { millis: 1, is_relative: true };
    pub const UNIX_SECONDS: Self = Self { millis: 1000, is_relative: false };
    pub const UNIX_MILLIS: Self = Self { millis: 1, is_relative: false };

    /// By the option's name in SET and GETEX, in lower case.
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"ex" => Some(Self::SECONDS),
            b"px" => Some(Self::MILLIS),
            b"exat" => Some(Self::UNIX_SECONDS),
            b"pxat" => Some(Self::UNIX_MILLIS),
            _ => None,
        }
    }

    /// Unix time in milliseconds, unless that overflows.
    pub fn deadline(self, amount: i64, now_ms: i64) -> Option<i64> {
        amount.checked_mul(self.millis)?.checked_add(if self.is_relative { now_ms } else { 0 })
    }

    /// The reverse, rounded up, for a time that has not passed.
    pub fn amount(self, deadline: i64, now_ms: i64) -> i64 {
        (deadline - if self.is_relative { now_ms } else { 0 } + self.millis - 1) / self.millis
    }
}

/// Sets the expiry of a key that exists, or deletes it if that time has passed.
pub(super) fn expire_at(cx: &mut Context<'_>, key: &[u8], deadline: i64) {
    if cx.db.has_passed(deadline) {
        cx.db.delete(key);
        cx.effects.propagate_as([b"DEL", key]);
    } else {
        cx.db.set_expiry(key, Some(deadline));
        cx.db.changed(key, Event::generic("expire"));
        cx.effects.propagate_as([
            b"PEXPIREAT",
            key,
            itoa::Buffer::new().format(deadline).as_bytes(),
        ]);
    }
}

/// Returns whether the key had an expiry.
pub(super) fn make_permanent(cx: &mut Context<'_>, key: &[u8]) -> bool {
    let had_expiry = cx.db.peek(key).is_some_and(|entry| entry.expires_at().is_some());
    if had_expiry {
        cx.db.set_expiry(key, None);
        cx.db.changed(key, Event::generic("persist"));
        cx.effects.propagate_as([b"PERSIST", key]);
    }
    had_expiry
}

#[derive(Default)]
pub(super) struct Conditions {
    has_none: bool,
    has_one: bool,
    is_later: bool,
    is_sooner: bool,
}

impl Conditions {
    fn parse(args: &mut Args<'_>) -> Result<Self, CommandError> {
        let mut only_if = Self::default();
        if let Some(option) = args.rest().find(|option| !only_if.add(option)) {
            return Err(CommandError::UnsupportedOption(CommandError::quote(option)));
        }
        only_if.check().map(|()| only_if)
    }

    /// Returns whether `option` is a condition.
    pub fn add(&mut self, option: &[u8]) -> bool {
        match Keyword::new(option).as_bytes() {
            b"nx" => self.has_none = true,
            b"xx" => self.has_one = true,
            b"gt" => self.is_later = true,
            b"lt" => self.is_sooner = true,
            _ => return false,
        }
        true
    }

    pub fn check(&self) -> CommandResult {
        if self.has_none && (self.has_one || self.is_later || self.is_sooner) {
            return Err(CommandError::ExpireNxWithOthers);
        }
        if self.is_later && self.is_sooner {
            return Err(CommandError::ExpireGtWithLt);
        }
        Ok(())
    }

    /// Having no expiry is like having an infinitely late one.
    pub fn hold(&self, current: Option<i64>, new: i64) -> bool {
        match current {
            None => !self.has_one && !self.is_later,
            Some(current) => {
                !self.has_none
                    && (!self.is_later || new > current)
                    && (!self.is_sooner || new < current)
            }
        }
    }
}

fn expire(cx: &mut Context<'_>, args: &mut Args<'_>, unit: Unit) -> CommandResult {
    let (key, amount) = (args.bytes()?, args.integer());
    let conditions = Conditions::parse(args)?;
    let deadline = unit.deadline(amount?, cx.db.unix_ms());
    let deadline = deadline.ok_or(CommandError::InvalidExpiry(args.command_name()))?;
    let applies =
        cx.db.peek(key).is_some_and(|entry| conditions.hold(entry.expires_at(), deadline));
    if applies {
        expire_at(cx, key, deadline);
    }
    cx.reply.flag(applies);
    Ok(())
}

fn report(cx: &mut Context<'_>, args: &mut Args<'_>, unit: Unit) -> CommandResult {
    let origin = if unit.is_relative { cx.db.unix_ms() } else { 0 };
    cx.reply.integer(match cx.db.peek(args.bytes()?).map(|entry| entry.expires_at()) {
        None => -2,
        Some(None) => -1,
        Some(Some(deadline)) => {
            deadline.saturating_sub(origin).max(0).saturating_add(unit.millis / 2) / unit.millis
        }
    });
    Ok(())
}

fn persist(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let had_expiry = make_permanent(cx, args.bytes()?);
    cx.reply.flag(had_expiry);
    Ok(())
}
