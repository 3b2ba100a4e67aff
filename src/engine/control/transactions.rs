//! MULTI, EXEC and WATCH. Dispatch does the queueing, and loads the values before EXEC runs.

use super::Handler;
use crate::clients::Transaction;
use crate::command_table;
use crate::commands::Needs::Key;
use crate::commands::{Args, Command, CommandError, CommandResult, Row};
use crate::engine::dispatch::NO_PIPELINE;
use crate::engine::origin::Origin;
use crate::engine::{ClientId, Engine};
use crate::resp::{Batch, InputError, Request, RequestLimits, Spilled};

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
    let transaction = Transaction::new(engine.clients.spool());
    let client = &mut engine.clients[id];
    if client.transaction.is_some() {
        return Err(CommandError::NestedMulti);
    }
    client.transaction = Some(Box::new(transaction));
    client.reply.ok();
    Ok(())
}

fn exec(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    let mut transaction =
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
    // All of it is read before any of it runs, since a read can fail.
    let spilled = match transaction.take_spilled().map(|it| bring_back(engine, it)).transpose() {
        Ok(spilled) => spilled,
        Err(error) => {
            engine.refuse_input(id, error);
            return Ok(());
        }
    };
    engine.clients[id].reply.array(transaction.len());
    engine.propagation.begin_group();
    if spilled.is_none_or(|batch| run_spilled(engine, id, &batch)) {
        transaction.commands().all(|(row, request)| run_queued(engine, id, row, request));
    }
    engine.end_group(id);
    engine.take_configured_role();
    Ok(())
}

/// Returns whether the rest of the transaction is to run.
#[inline]
fn run_queued(engine: &mut Engine, id: ClientId, row: Row, request: Request<'_>) -> bool {
    let dispatched = engine.execute(id, Origin::Exec, row, request, NO_PIPELINE);
    engine.answer(id, dispatched);
    engine.store.swap_out_excess_now();
    // What a primary sent after a command that failed here assumed that it had not.
    !(engine.store.is_applying_primary && engine.replication.has_stopped_following())
}

#[cold]
fn bring_back(engine: &mut Engine, mut spilled: Spilled) -> Result<Batch, InputError> {
    let size = spilled.measure(usize::MAX, usize::MAX, RequestLimits::NONE)?;
    let bytes = size.unwrap_or_default().bytes();
    engine.make_way_for(&mut spilled, bytes);
    engine.take_batch(&mut spilled, bytes)
}

#[cold]
fn run_spilled(engine: &mut Engine, id: ClientId, batch: &Batch) -> bool {
    let origin = if engine.store.is_replaying() { Origin::Aof } else { Origin::Client };
    batch.requests().all(|request| {
        let row = engine.find(origin, request).expect("it was accepted when it was queued");
        run_queued(engine, id, row, request)
    })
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
    let watched = engine.followers.watches.add(id, database, keys);
    engine.update_observation();
    watched?;
    engine.clients[id].reply.ok();
    Ok(())
}

fn unwatch(engine: &mut Engine, id: ClientId, _: &mut Args<'_>) -> CommandResult {
    engine.followers.watches.forget(id);
    engine.update_observation();
    engine.clients[id].reply.ok();
    Ok(())
}
