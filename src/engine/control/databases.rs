//! Commands on whole databases.

use std::ops::Range;

use super::Handler;
use crate::clients::Tracking;
use crate::command_table;
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::{ClientId, Engine};
use crate::persistence::Persistence;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Deletes every key in the database.
    "flushdb" "[ASYNC | SYNC]", AtLeast(1), WRITE | FLUSHES, [] @KEYSPACE @DANGEROUS => flushdb;
    /// Deletes every key in every database.
    "flushall" "[ASYNC | SYNC]", AtLeast(1), WRITE | FLUSHES | ALL_DATABASES, [] @KEYSPACE @DANGEROUS => flushall;
    /// Exchanges the contents of two databases.
    "swapdb" "index1 index2", Exactly(3), WRITE | FAST, [] @KEYSPACE @DANGEROUS, databases(|_| vec![1, 2]) => swapdb;
};

fn flushdb(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let database = engine.clients[id].database;
    flush(engine, id, args, database..database + 1)
}

fn flushall(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    flush(engine, id, args, 0..engine.config.databases)?;
    engine.with_persistence(Persistence::save_after_flushing_all);
    Ok(())
}

fn flush(
    engine: &mut Engine,
    id: ClientId,
    args: &mut Args<'_>,
    databases: Range<usize>,
) -> CommandResult {
    let in_background =
        args.take("async") || !args.take("sync") && engine.config.lazyfree_lazy_user_flush;
    args.finish()?;
    for database in databases {
        engine.followers.note_replacing(&mut engine.store, database, None);
        engine.store.flush(database);
    }
    engine.with_tracking(Tracking::invalidate_all);
    if !in_background {
        engine.store.finish_flushing();
    }
    engine.clients[id].reply.ok();
    Ok(())
}

fn swapdb(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let first = args.database().map_err(|_| CommandError::InvalidDatabase("first"))?;
    let second = args.database().map_err(|_| CommandError::InvalidDatabase("second"))?;
    if first.max(second) >= engine.config.databases {
        return Err(CommandError::NoSuchDatabase);
    }
    if first != second {
        engine.followers.note_replacing(&mut engine.store, first, Some(second));
        engine.followers.note_replacing(&mut engine.store, second, Some(first));
        engine.with_tracking(Tracking::invalidate_all);
    }
    engine.store.swap_databases(first, second);
    engine.clients[id].reply.ok();
    Ok(())
}
