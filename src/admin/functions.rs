//! FUNCTION. Libraries are data: a change to them is counted, logged and saved.

use std::time::Duration;

use super::scripts::{Context, Handler, flush_mode, kill};
use crate::commands::{Args, Command, CommandError, CommandResult, Keyword};
use crate::persistence::REPLAY_LIMITS;
use crate::resp::Reply;
use crate::scripting::{Kind, Libraries, Library, LoadLimits, OnConflict};
use crate::{command_table, glob, rdb};

/// How long a library's top-level code may run, since it cannot be killed.
const LOAD_TIME: Duration = Duration::from_millis(500);

pub const COMMANDS: &[Command<Handler>] = command_table! {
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
    "function|stats" "", Exactly(2), NOSCRIPT | ALLOW_BUSY, [] => stats;
    /// Stops the running function, unless it has written.
    "function|kill" "", Exactly(2), NOSCRIPT | ALLOW_BUSY, [] => |cx, _| kill(cx, Kind::Function);
};

fn load_limits(cx: &Context<'_>) -> LoadLimits {
    if cx.store.is_replaying() {
        return REPLAY_LIMITS;
    }
    LoadLimits { memory: cx.config.lua_max_memory, time: LOAD_TIME, is_stored: false }
}

/// Counts a change to the libraries, so that the command goes to the AOF and the replicas.
fn changed<'a>(cx: &'a mut Context<'_>) -> &'a mut Reply {
    cx.store.changes.count += 1;
    cx.reply
}

fn load(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let mut on_conflict = OnConflict::Refuse;
    while args.remaining() > 1 {
        if !args.take("replace") {
            return Err(CommandError::UnknownLoadOption(CommandError::quote(args.bytes()?)));
        }
        on_conflict = OnConflict::Replace;
    }
    let limits = load_limits(cx);
    let name = cx.libraries.load(args.bytes()?, on_conflict, limits)?;
    changed(cx).bulk(&*name);
    Ok(())
}

fn delete(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.libraries.delete(args.bytes()?)?;
    changed(cx).ok();
    Ok(())
}

fn flush(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() > 1 {
        return Err(CommandError::subcommand_syntax(args.command_name()));
    }
    flush_mode(args, CommandError::FunctionFlushOption)?;
    *cx.libraries = Libraries::default();
    changed(cx).ok();
    Ok(())
}

fn dump(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    cx.reply.bulk(rdb::dump_libraries(&cx.libraries.sources()));
    Ok(())
}

fn restore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let payload = args.bytes()?;
    let policy = args.keyword();
    args.finish().map_err(|_| CommandError::subcommand_syntax(args.command_name()))?;
    let (libraries, on_conflict) = match policy.as_ref().map(Keyword::as_bytes) {
        None | Some(b"append") => (cx.libraries.clone(), OnConflict::Refuse),
        Some(b"replace") => (cx.libraries.clone(), OnConflict::Replace),
        Some(b"flush") => (Libraries::default(), OnConflict::Refuse),
        Some(_) => return Err(CommandError::RestorePolicy),
    };
    let sources = rdb::restore_libraries(payload).map_err(|it| CommandError::Restore(it.into()))?;
    *cx.libraries = libraries.with_all(&sources, on_conflict, load_limits(cx))?;
    changed(cx).ok();
    Ok(())
}

fn list(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let mut pattern = None;
    let mut with_code = false;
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
    let wanted: Vec<_> = cx.libraries.iter().filter(is_wanted).collect();
    let reply = &mut *cx.reply;
    reply.array(wanted.len());
    for library in wanted {
        describe(reply, library, with_code);
    }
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
        reply.bulk("name");
        reply.bulk(&*function.name);
        reply.bulk("description");
        reply.bulk_or_null(function.description.as_deref());
        reply.bulk("flags");
        let flags = function.flags.unwrap_or_default();
        reply.set(flags.iter().count());
        for name in flags.names() {
            reply.status(name);
        }
    }
    if with_code {
        reply.bulk("library_code");
        reply.bulk(&library.source);
    }
}

fn stats(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    if let Some(busy) = cx.busy.as_ref().filter(|busy| busy.script.kind == Kind::Script) {
        return Err(busy.refusal());
    }
    let reply = &mut *cx.reply;
    reply.map(2);
    reply.bulk("running_script");
    match &cx.busy {
        None => reply.null(),
        Some(busy) => {
            reply.map(3);
            reply.bulk("name");
            reply.bulk(&*busy.script.name);
            reply.bulk("command");
            reply.bulks(busy.command.borrow().iter());
            reply.bulk("duration_ms");
            reply.count(((cx.now.steady_nanos - busy.started_nanos) / 1_000_000) as usize);
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(cx.libraries.iter().len());
    reply.bulk("functions_count");
    reply.count(cx.libraries.function_count());
    Ok(())
}
