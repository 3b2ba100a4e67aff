//! Commands that save, rewrite, reload and stop.

use super::Handler;
use crate::admin::debug::require_enabled;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::stopping::Shutdown;
use crate::engine::{ClientId, Engine};
use crate::persistence::{self, FinalSave, Persistence, PersistenceError};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Writes the dump while every client waits.
    "save" "", Exactly(1), ADMIN | NOSCRIPT | NO_MULTI, [] => save;
    /// Writes the dump in the background.
    "bgsave" "[SCHEDULE]", AtLeast(1), ADMIN | NOSCRIPT, [] => bgsave;
    /// Returns the Unix time of the last successful save.
    "lastsave" "", Exactly(1), LOADING | FAST, [] @ADMIN @DANGEROUS => lastsave;
    /// Replaces the AOF with a snapshot, in the background.
    "bgrewriteaof" "", Exactly(1), ADMIN | NOSCRIPT, [] => bgrewriteaof;
    /// Saves, if there are save points, and stops the server.
    "shutdown" "[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", AtLeast(1), ADMIN | NOSCRIPT | LOADING | NO_MULTI | ALLOW_BUSY, [] => shutdown;
    /// Saves the dump, empties the databases, and loads it.
    "debug|reload" "[NOSAVE]", AtLeast(2), ADMIN | NOSCRIPT | NO_MULTI, [] => reload;
    /// Empties the databases, and loads the AOF.
    "debug|loadaof" "", Exactly(2), ADMIN | NOSCRIPT | NO_MULTI, [] => loadaof;
};

fn save(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    if engine.persistence.is_saving() {
        return Err(CommandError::AlreadySaving);
    }
    engine.with_persistence(Persistence::save)?;
    engine.clients[id].reply.ok();
    Ok(())
}

fn bgsave(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let may_wait = args.take("schedule") || !engine.effects.may_block;
    args.finish()?;
    if engine.persistence.is_saving() {
        return Err(CommandError::AlreadySaving);
    }
    if engine.persistence.is_rewriting() && !may_wait {
        return Err(CommandError::SaveDuringRewrite);
    }
    let state = start_or_schedule(engine, Persistence::save_in_background)?;
    engine.clients[id].reply.status(format_args!("Background saving {state}"));
    Ok(())
}

fn lastsave(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let seconds = engine.persistence.last_save_unix_seconds();
    engine.clients[id].reply.integer(seconds);
    Ok(())
}

fn bgrewriteaof(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    if engine.persistence.is_rewriting() {
        return Err(CommandError::AlreadyRewriting);
    }
    let state = start_or_schedule(engine, Persistence::rewrite_in_background)?;
    engine.clients[id].reply.status(format_args!("Background append only file rewriting {state}"));
    Ok(())
}

/// Says which it was. A snapshot never holds half a transaction.
fn start_or_schedule(
    engine: &mut Engine,
    start: fn(
        &mut Persistence,
        &mut persistence::Context<'_>,
        bool,
    ) -> Result<bool, PersistenceError>,
) -> Result<&'static str, PersistenceError> {
    let may_start = engine.effects.may_block;
    Ok(if engine.with_persistence(|it, cx| start(it, cx, may_start))? {
        "started"
    } else {
        "scheduled"
    })
}

fn shutdown(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if args.remaining() == 1 && args.take("abort") {
        if !engine.abort_shutdown() {
            return Err(CommandError::NotShuttingDown);
        }
        engine.clients[id].reply.ok();
        return Ok(());
    }
    let mut save = FinalSave::IfConfigured;
    let mut is_forced = false;
    let mut may_wait = true;
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"nosave" if save != FinalSave::Always => save = FinalSave::Never,
            b"save" if save != FinalSave::Never => save = FinalSave::Always,
            b"force" => is_forced = true,
            b"now" => may_wait = false,
            _ => return Err(CommandError::Syntax),
        }
    }
    tracing::info!("A client asked for shutdown.");
    engine.begin_shutdown(Shutdown { save, is_forced, may_wait }, Some(id))
}

fn reload(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(&engine.config, &engine.clients[id])?;
    let saves = !args.take("nosave");
    args.finish()?;
    engine.reload(id, |it, cx| it.reload_dump(cx, id, saves))
}

fn loadaof(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    require_enabled(&engine.config, &engine.clients[id])?;
    engine.reload(id, |it, cx| it.reload_aof(cx, id))
}
