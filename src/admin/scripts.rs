//! SCRIPT, and what it shares with FUNCTION.

use std::rc::Rc;

use crate::clock::Now;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::config::Config;
use crate::resp::{OwnedRequest, Reply};
use crate::scripting::{CachedBy, Kind, Libraries, Script, ScriptCache};
use crate::store::Store;

/// A script that has run past `busy-reply-threshold`.
pub struct BusyScript {
    pub script: Rc<Script>,
    pub command: OwnedRequest,
    pub started_nanos: u64,
    pub has_written: bool,
    pub is_killed: bool,
}

impl BusyScript {
    /// The error that other clients get while this script runs.
    pub fn refusal(&self) -> CommandError {
        CommandError::Busy(self.script.kind.command())
    }
}

pub struct Context<'a> {
    pub reply: &'a mut Reply,
    pub cache: &'a mut ScriptCache,
    pub libraries: &'a mut Libraries,
    pub busy: Option<&'a mut BusyScript>,
    pub store: &'a mut Store,
    pub config: &'a Config,
    pub now: Now,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Caches a script, and returns its SHA-1.
    "script|load" "script", Exactly(3), NOSCRIPT | REPLAYABLE | LOADING, [] => load;
    /// Says which scripts are cached.
    "script|exists" "sha1 [sha1 ...]", AtLeast(3), NOSCRIPT, [] => exists;
    /// Empties the script cache.
    "script|flush" "[ASYNC | SYNC]", AtLeast(2), NOSCRIPT | REPLAYABLE, [] => flush;
    /// Stops the running script, unless it has written.
    "script|kill" "", Exactly(2), NOSCRIPT | ALLOW_BUSY, [] => |cx, _| kill(cx, Kind::Script);
};

fn load(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let script = cx.cache.load(args.bytes()?, CachedBy::ScriptLoad, cx.config.lua_max_memory)?;
    cx.reply.bulk(&*script.name);
    Ok(())
}

fn exists(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let reply = &mut *cx.reply;
    reply.array(args.remaining());
    for sha in args.rest() {
        reply.flag(cx.cache.get(sha).is_ok());
    }
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    flush_mode(args, CommandError::ScriptFlushOption)?;
    cx.cache.clear();
    cx.reply.ok();
    Ok(())
}

/// Accepts ASYNC or SYNC. They do the same: the Lua state is freed before the reply.
pub(super) fn flush_mode(args: &mut Args<'_>, bad_option: CommandError) -> CommandResult {
    let _ = args.take("async") || args.take("sync");
    args.finish().map_err(|_| bad_option)
}

pub(super) fn kill(cx: &mut Context<'_>, kind: Kind) -> CommandResult {
    let busy = cx.busy.as_mut().ok_or(CommandError::NotBusy)?;
    if busy.has_written {
        return Err(CommandError::Unkillable);
    }
    if busy.script.kind != kind {
        return Err(busy.refusal());
    }
    busy.is_killed = true;
    cx.reply.ok();
    Ok(())
}
