//! EVAL and SCRIPT.

use std::rc::Rc;

use super::{Handler, help};
use crate::command_table;
use crate::commands::Needs::{Read, Write};
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::scripts::Invocation;
use crate::engine::{ClientId, Engine};
use crate::scripting::{Kind, Script, ScriptCache, ScriptError};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Runs a Lua script.
    "eval" "script numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => eval;
    /// Runs a Lua script that may not write.
    "eval_ro" "script numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => eval;
    /// Runs a cached Lua script.
    "evalsha" "sha1 numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => eval_sha;
    /// Runs a cached Lua script that may not write.
    "evalsha_ro" "sha1 numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => eval_sha;
    /// Caches a script, and returns its SHA-1.
    "script|load" "script", Exactly(3), NOSCRIPT, [] => load;
    /// Says which scripts are cached.
    "script|exists" "sha1 [sha1 ...]", AtLeast(3), NOSCRIPT, [] => exists;
    /// Empties the script cache.
    "script|flush" "[ASYNC | SYNC]", AtLeast(2), NOSCRIPT, [] => flush;
    /// Stops the running script, unless it has written.
    "script|kill" "", Exactly(2), NOSCRIPT, [] => |engine, id, _| kill(engine, id, Kind::Script);
    /// Lists the subcommands.
    "script|help" "", Exactly(2), LOADING, [] => help;
};

fn eval(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    invoke(engine, id, args, CommandError::NotInteger, |engine, code| {
        engine.scripts.cache.load(code)
    })
}

fn eval_sha(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    invoke(engine, id, args, CommandError::NotInteger, |engine, sha| engine.scripts.cache.get(sha))
}

/// Runs what `find` makes of the first argument.
pub(super) fn invoke(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    bad_count: CommandError,
    find: impl FnOnce(&mut Engine, &[u8]) -> Result<Rc<Script>, ScriptError>,
) -> CommandResult {
    let words = args.clone().several(args.remaining()).ok_or(CommandError::Syntax)?;
    let script = find(engine, args.bytes()?)?;
    let count = usize::try_from(args.integer().map_err(|_| bad_count)?);
    let count = count.map_err(|_| CommandError::LimitNegative("Number of keys"))?;
    let keys = args.several(count).ok_or(CommandError::TooFewKeys)?;
    let (command_name, arguments) = (args.command_name(), words.skip(2 + count));
    engine.run_script(id, &Invocation { script, command_name, words, keys, arguments })
}

fn load(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let script = engine.scripts.cache.load(args.bytes()?)?;
    engine.clients[id].reply.bulk(&*script.name);
    Ok(())
}

fn exists(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let reply = &mut engine.clients[id].reply;
    reply.array(args.remaining());
    args.rest().for_each(|sha| reply.flag(engine.scripts.cache.get(sha).is_ok()));
    Ok(())
}

fn flush(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    flush_mode(args, CommandError::ScriptFlushOption)?;
    engine.scripts.cache = ScriptCache::default();
    engine.clients[id].reply.ok();
    Ok(())
}

/// Both modes free the Lua state before they answer.
pub(super) fn flush_mode(args: &mut Args<'_>, bad_option: CommandError) -> CommandResult {
    let _ = args.take("async") || args.take("sync");
    args.finish().map_err(|_| bad_option)
}

pub(super) fn kill(engine: &mut Engine, id: ClientId, kind: Kind) -> CommandResult {
    engine.kill_script(kind)?;
    engine.clients[id].reply.ok();
    Ok(())
}
