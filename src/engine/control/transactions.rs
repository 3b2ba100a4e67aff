//! MULTI, EXEC and WATCH. Dispatch does the queueing, and loads the values before EXEC runs.

use super::Handler;
use crate::clients::Transaction;
use crate::command_table;
use crate::commands::Needs::Key;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::dispatch::NO_PIPELINE;
use crate::engine::origin::Origin;
use crate::engine::{ClientId, Engine};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Starts queueing commands for EXEC.
    "multi" "", Exactly(1), NOSCRIPT | LOADING | FAST | ALLOW_BUSY | NOT_QUEUED | REPLAYABLE, [] => multi;
    /// Runs the queued commands as one, unless a watched key has changed.
    "exec" "", Exactly(1), NOSCRIPT | LOADING | SKIP_SLOWLOG | NOT_QUEUED | RUNS_QUEUE | REPLAYABLE, [] => exec;
    /// Drops the queued commands.
    "discard" "", Exactly(1), NOSCRIPT | LOADING | FAST | ALLOW_BUSY | NOT_QUEUED, [] => discard;
    /// Makes the next EXEC fail if any of the keys changes first.
    "watch" "key [key ...]", AtLeast(2), NOSCRIPT | LOADING | FAST | ALLOW_BUSY | NOT_QUEUED, [Key.from(1).inspects()] => watch;
    /// Stops watching all keys.
    "unwatch" "", Exactly(1), NOSCRIPT | LOADING | FAST | ALLOW_BUSY, [] => unwatch;
};

fn multi(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let client = &mut engine.clients[id];
    if client.transaction.is_some() {
        return Err(CommandError::NestedMulti);
    }
    client.transaction = Some(Transaction::default());
    client.reply.ok();
    Ok(())
}

fn exec(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let transaction =
        engine.clients[id].transaction.take().ok_or(CommandError::WithoutMulti("EXEC"))?;
    // A watched key whose time has come counts as changed, and looking it up is what expires it.
    for (database, key) in engine.followers.watches.keys_of(id) {
        engine.store.db(*database).peek(key);
    }
    engine.publish_changes();
    let is_tripped = engine.followers.watches.is_tripped(id);
    engine.end_transaction(id);
    if transaction.is_doomed() {
        return Err(CommandError::TransactionDoomed);
    }
    if is_tripped {
        engine.clients[id].reply.null_array();
        return Ok(());
    }
    engine.clients[id].reply.array(transaction.len());
    engine.propagation.begin_group();
    for (row, request) in transaction.commands() {
        let dispatched = engine.execute(id, Origin::Exec, row, request, NO_PIPELINE);
        engine.answer(id, dispatched);
        // What a primary sent after a command that failed here assumed that it had not.
        if engine.store.is_applying_primary && engine.replication.has_stopped_following() {
            break;
        }
    }
    engine.end_group(id);
    engine.take_configured_role();
    Ok(())
}

fn discard(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.clients[id].transaction.as_ref().ok_or(CommandError::WithoutMulti("DISCARD"))?;
    engine.end_transaction(id);
    engine.clients[id].reply.ok();
    Ok(())
}

fn watch(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    if engine.clients[id].transaction.is_some() {
        return Err(CommandError::WatchInsideMulti);
    }
    let keys = args.rest();
    let database = engine.clients[id].database;
    // A key that has expired already goes now, so that its removal is not taken for a change.
    for key in keys.clone() {
        engine.store.db(database).peek(key);
    }
    engine.publish_changes();
    keys.for_each(|key| engine.followers.watches.add(id, database, key));
    engine.update_observation();
    engine.clients[id].reply.ok();
    Ok(())
}

fn unwatch(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.followers.watches.forget(id);
    engine.update_observation();
    engine.clients[id].reply.ok();
    Ok(())
}
