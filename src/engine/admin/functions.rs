//! FCALL and FUNCTION. Libraries are data: a change to them is counted, logged and saved.

use super::scripts::{flush_mode, invoke, kill};
use super::{Handler, help};
use crate::commands::Needs::{Read, Write};
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::engine::{ClientId, Engine};
use crate::resp::Reply;
use crate::scripting::{Kind, Libraries, Library, OnConflict};
use crate::{command_table, glob, rdb};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Calls a function.
    "fcall" "function numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | MAY_WRITE, [Write.counted_at(2)] => call;
    /// Calls a function that has the no-writes flag.
    "fcall_ro" "function numkeys [key ...] [arg ...]", AtLeast(3), NOSCRIPT | READONLY, [Read.counted_at(2)] => call;
    /// Adds a library of functions.
    "function|load" "[REPLACE] code", AtLeast(3), WRITE | DENYOOM | NOSCRIPT, [] => load;
    /// Removes a library.
    "function|delete" "library", Exactly(3), WRITE | NOSCRIPT, [] => delete;
    /// Removes all libraries.
    "function|flush" "[ASYNC | SYNC]", AtLeast(2), WRITE | NOSCRIPT, [] => flush;
    /// Describes the libraries.
    "function|list" "[LIBRARYNAME pattern] [WITHCODE]", AtLeast(2), NOSCRIPT, [] => list;
    /// Serializes all libraries.
    "function|dump" "", Exactly(2), NOSCRIPT, [] => dump;
    /// Loads the libraries that FUNCTION DUMP serialized.
    "function|restore" "payload [FLUSH | APPEND | REPLACE]", AtLeast(3), WRITE | DENYOOM | NOSCRIPT, [] => restore;
    /// Describes the running function, and counts the libraries.
    "function|stats" "", Exactly(2), NOSCRIPT, [] => stats;
    /// Stops the running function, unless it has written.
    "function|kill" "", Exactly(2), NOSCRIPT, [] => |engine, id, _| kill(engine, id, Kind::Function);
    /// Lists the subcommands.
    "function|help" "", Exactly(2), LOADING, [] => help;
};

fn call(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let find = |engine: &mut Engine, name: &[u8]| engine.scripts.libraries.function(name);
    invoke(engine, id, args, CommandError::BadKeyCount, find)
}

/// Counts a change to the libraries, which has the command propagated.
fn changed(engine: &mut Engine, id: ClientId) -> &mut Reply {
    engine.store.changes.count += 1;
    &mut engine.clients[id].reply
}

fn load(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let mut on_conflict = OnConflict::Refuse;
    while args.remaining() > 1 {
        if !args.take("replace") {
            return Err(CommandError::UnknownLoadOption(CommandError::quote(args.bytes()?)));
        }
        on_conflict = OnConflict::Replace;
    }
    let limits = engine.library_limits();
    let name = engine.scripts.libraries.load(args.bytes()?, on_conflict, limits)?;
    changed(engine, id).bulk(&*name);
    Ok(())
}

fn delete(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    engine.scripts.libraries.delete(args.bytes()?)?;
    changed(engine, id).ok();
    Ok(())
}

fn flush(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() > 1 {
        return Err(CommandError::subcommand_syntax(args.command_name()));
    }
    flush_mode(args, CommandError::FunctionFlushOption)?;
    engine.scripts.libraries = Libraries::default();
    changed(engine, id).ok();
    Ok(())
}

fn dump(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.clients[id].reply.bulk(rdb::dump_libraries(&engine.scripts.libraries.sources()));
    Ok(())
}

fn restore(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (payload, policy) = (args.bytes()?, args.keyword());
    args.finish().map_err(|_| CommandError::subcommand_syntax(args.command_name()))?;
    let (libraries, on_conflict) = match policy.as_ref().map(Keyword::as_bytes) {
        None | Some(b"append") => (engine.scripts.libraries.clone(), OnConflict::Refuse),
        Some(b"replace") => (engine.scripts.libraries.clone(), OnConflict::Replace),
        Some(b"flush") => (Libraries::default(), OnConflict::Refuse),
        Some(_) => return Err(CommandError::RestorePolicy),
    };
    let sources = rdb::restore_libraries(payload).map_err(|it| CommandError::Restore(it.into()))?;
    engine.scripts.libraries =
        libraries.with_all(&sources, on_conflict, engine.library_limits())?;
    changed(engine, id).ok();
    Ok(())
}

fn list(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (mut pattern, mut with_code) = (None, false);
    while let Some(option) = args.optional() {
        match Keyword::new(option).as_bytes() {
            b"withcode" if !with_code => with_code = true,
            b"libraryname" if pattern.is_none() => {
                pattern = Some(args.optional().ok_or(CommandError::NoLibraryName)?);
            }
            _ => return Err(CommandError::UnknownArgument(CommandError::quote(option))),
        }
    }
    let is_wanted = |library: &&Library| {
        pattern.is_none_or(|pattern| glob::matches_ignoring_case(pattern, library.name.as_bytes()))
    };
    let wanted: Vec<_> = engine.scripts.libraries.iter().filter(is_wanted).collect();
    let reply = &mut engine.clients[id].reply;
    reply.array(wanted.len());
    wanted.iter().for_each(|library| describe(reply, library, with_code));
    Ok(())
}

fn describe(reply: &mut Reply, library: &Library, with_code: bool) {
    reply.map(3 + usize::from(with_code));
    for word in ["library_name", &library.name, "engine", "LUA", "functions"] {
        reply.bulk(word);
    }
    reply.array(library.functions.len());
    for function in &library.functions {
        reply.map(3);
        ["name", &function.name, "description"].iter().for_each(|word| reply.bulk(word));
        reply.bulk_or_null(function.description.as_deref());
        reply.bulk("flags");
        let flags = function.flags.unwrap_or_default();
        reply.set(flags.iter().count());
        flags.names().for_each(|name| reply.status(name));
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

fn stats(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    if engine.scripts.busy.as_ref().is_some_and(|busy| busy.script.kind == Kind::Script) {
        return engine.check_not_busy();
    }
    let (reply, libraries) = (&mut engine.clients[id].reply, &engine.scripts.libraries);
    reply.map(2);
    reply.bulk("running_script");
    match &engine.scripts.busy {
        None => reply.null(),
        Some(busy) => {
            reply.map(3);
            ["name", &busy.script.name, "command"].iter().for_each(|word| reply.bulk(word));
            reply.bulks(busy.command.borrow().iter());
            reply.bulk("duration_ms");
            reply.count(((engine.now.steady_nanos - busy.started_nanos) / 1_000_000) as usize);
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(libraries.function_count());
    Ok(())
}
