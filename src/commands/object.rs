//! OBJECT. Looking at a key this way does not count as using it.

use super::Needs::{Key, Read};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::values::Kind;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns Redis's name for the form that a value has in RAM.
    "object|encoding" "key", Exactly(3), READONLY, [Read.at(2).inspects()] => encoding;
    /// Returns the logarithmic count of a key's recent uses.
    "object|freq" "key", Exactly(3), READONLY, [Key.at(2).inspects()] => freq;
    /// Returns the seconds since a key was last used.
    "object|idletime" "key", Exactly(3), READONLY, [Key.at(2).inspects()] => idletime;
    /// Returns 1, since keys never share a value.
    "object|refcount" "key", Exactly(3), READONLY, [Key.at(2).inspects()] => refcount;
};

fn encoding(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.db.touches = false;
    cx.reply
        .bulk_or_null(cx.db.freeze(args.bytes()?, &Kind::ALL)?.map(|value| value.encoding_name()));
    Ok(())
}

fn freq(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    match cx.db.usage(args.bytes()?) {
        None => cx.reply.null(),
        Some(_) if !cx.config.maxmemory_policy.is_lfu() => return Err(CommandError::NotLfu),
        Some((_, frequency)) => cx.reply.count(frequency.into()),
    }
    Ok(())
}

fn idletime(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    match cx.db.usage(args.bytes()?) {
        None => cx.reply.null(),
        Some(_) if cx.config.maxmemory_policy.is_lfu() => return Err(CommandError::Lfu),
        Some((idle_ms, _)) => cx.reply.integer((idle_ms / 1000) as i64),
    }
    Ok(())
}

fn refcount(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    if cx.db.contains(args.bytes()?) {
        cx.reply.count(1)
    } else {
        cx.reply.null()
    }
    Ok(())
}
