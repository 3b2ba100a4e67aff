//! What tools ask about scripts and functions as they start. The server holds none of either.

use super::{Handler, help};
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::{ClientId, Engine};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Succeeds, since there is no library to delete.
    "function|flush" "[ASYNC | SYNC]", AtLeast(2), WRITE | NOSCRIPT, [] => |engine, id, args| flush(engine, id, args, CommandError::FunctionFlushOption);
    /// Returns an empty list, since libraries cannot be loaded.
    "function|list" "[LIBRARYNAME pattern] [WITHCODE]", AtLeast(2), NOSCRIPT, [] => list;
    /// Lists the subcommands.
    "function|help" "", Exactly(2), LOADING, [] => help;
    /// Succeeds, since there is no script to forget.
    "script|flush" "[ASYNC | SYNC]", AtLeast(2), NOSCRIPT, [] => |engine, id, args| flush(engine, id, args, CommandError::ScriptFlushOption);
    /// Lists the subcommands.
    "script|help" "", Exactly(2), LOADING, [] => help;
};

fn flush(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    bad_option: CommandError,
) -> CommandResult {
    let _ = args.take("async") || args.take("sync");
    args.finish().map_err(|_| bad_option)?;
    engine.clients[id].reply.ok();
    Ok(())
}

fn list(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    while let Some(option) = args.optional() {
        if option.eq_ignore_ascii_case(b"libraryname") {
            args.optional().ok_or(CommandError::NoLibraryName)?;
        } else if !option.eq_ignore_ascii_case(b"withcode") {
            return Err(CommandError::UnknownArgument(CommandError::quote(option)));
        }
    }
    engine.clients[id].reply.array(0);
    Ok(())
}
