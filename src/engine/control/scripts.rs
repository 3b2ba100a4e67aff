//! EVAL and FCALL.

use std::rc::Rc;

use super::Handler;
use crate::admin::debug::require_enabled;
use crate::clients::Modes;
use crate::command_table;
use crate::commands::Needs::{Read, Write};
use crate::commands::{Args, Command, CommandError, CommandResult, Row};
use crate::engine::scripts::Invocation;
use crate::engine::{ClientId, Engine};
use crate::resp::Request;
use crate::scripting::{CachedBy, Script, ScriptError, ScriptFlags};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Runs a Lua script.
    "eval" "script numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => |engine, id, args| eval(engine, id, args, false);
    /// Runs a Lua script that may not write.
    "eval_ro" "script numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => |engine, id, args| eval(engine, id, args, true);
    /// Runs a cached Lua script.
    "evalsha" "sha1 numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => |engine, id, args| eval_sha(engine, id, args, false);
    /// Runs a cached Lua script that may not write.
    "evalsha_ro" "sha1 numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => |engine, id, args| eval_sha(engine, id, args, true);
    /// Calls a function.
    "fcall" "function numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => |engine, id, args| fcall(engine, id, args, false);
    /// Calls a function that has the no-writes flag.
    "fcall_ro" "function numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => |engine, id, args| fcall(engine, id, args, true);
    /// Is refused but for NO, since there is no debugger. After a refusal, so is this client's EVAL.
    "script|debug" "YES | SYNC | NO", Exactly(3), NOSCRIPT, [] => debug;
};

pub(super) const DEBUG_COMMANDS: &[Command<Handler>] = command_table! {
    /// Lets scripts call CLIENT LIST, DEBUG PROTOCOL and DEBUG SLEEP, for tests.
    "debug|set-disable-deny-scripts" "0 | 1", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => allow_testing_commands;
};

fn allow_testing_commands(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(&engine.config, &engine.clients[id])?;
    engine.scripts.allows_testing_commands = args.integer()? != 0;
    engine.clients[id].reply.ok();
    Ok(())
}

/// `redis-cli --ldb` sends its EVAL whatever this answers, and counts on the writes being undone.
fn debug(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let client = &mut engine.clients[id];
    if args.take("no") {
        client.modes.remove(Modes::WANTS_DEBUGGER);
        client.reply.ok();
        return Ok(());
    }
    if !args.take("yes") && !args.take("sync") {
        return Err(CommandError::Syntax);
    }
    client.modes.insert(Modes::WANTS_DEBUGGER);
    Err(CommandError::NoDebugger)
}

impl Engine {
    /// Whether the command runs a script whose flags say that it may write.
    pub(in crate::engine) fn declares_writes(&self, row: Row, request: Request<'_>) -> bool {
        let script = request.get(1).unwrap_or_default();
        let flags = match row.spec.name {
            "eval" => ScriptFlags::declared_in(script),
            "evalsha" => self.scripts.cache.flags_of(script),
            "fcall" => self.scripts.libraries.function(script).ok().and_then(|it| it.flags),
            _ => None,
        };
        flags.is_some_and(|flags| !flags.contains(ScriptFlags::NO_WRITES))
    }
}

fn eval(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    if engine.clients[id].modes.contains(Modes::WANTS_DEBUGGER) {
        return Err(CommandError::NoDebugger);
    }
    invoke(engine, id, args, is_read_only, CommandError::NotInteger, |engine, code| {
        // An old Redis's AOF or stream may refer to the script later, and cannot send it again.
        let by = if engine.store.is_replaying() { CachedBy::ScriptLoad } else { CachedBy::Eval };
        engine.scripts.cache.load(code, by, engine.config.lua_max_memory)
    })
}

fn eval_sha(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    invoke(engine, id, args, is_read_only, CommandError::NotInteger, |engine, sha| {
        engine.scripts.cache.get(sha)
    })
}

/// Runs what `find` makes of the first argument.
fn invoke(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    is_read_only: bool,
    bad_count: CommandError,
    find: impl FnOnce(&mut Engine, &[u8]) -> Result<Rc<Script>, ScriptError>,
) -> CommandResult {
    let words = args.clone().several(args.remaining()).ok_or(CommandError::Syntax)?;
    let script = find(engine, args.bytes()?)?;
    let count = usize::try_from(args.integer().map_err(|_| bad_count)?);
    let count = count.map_err(|_| CommandError::LimitNegative("Number of keys"))?;
    let keys = args.several(count).ok_or(CommandError::TooFewKeys)?;
    let command_name = args.command_name();
    let arguments = words.skip(2 + count);
    engine
        .run_script(id, &Invocation { script, command_name, is_read_only, words, keys, arguments })
}

fn fcall(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    is_read_only: bool,
) -> CommandResult {
    let find = |engine: &mut Engine, name: &[u8]| engine.scripts.libraries.function(name);
    invoke(engine, id, args, is_read_only, CommandError::BadKeyCount, find)
}
