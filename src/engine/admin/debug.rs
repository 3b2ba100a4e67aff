//! DEBUG. The three calls of Redis 2.x's VM are always on; the others here need `enable-debug-command`.

use std::time::Duration;

use super::{Handler, help};
use crate::commands::Needs::{Key, Read};
use crate::commands::{Args, Command, CommandError, CommandResult};
use crate::engine::{ClientId, Engine};
use crate::keyspace::Backing;
use crate::store::{Event, Expiry};
use crate::words::Quoted;
use crate::{command_table, rdb};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Says where a value is, without loading it.
    "debug|object" "key", Exactly(3), ADMIN | NOSCRIPT, [Key.at(2)] => object;
    /// Swaps a value out before returning.
    "debug|swapout" "key", Exactly(3), ADMIN | NOSCRIPT, [Key.at(2)] => swapout;
    /// Swaps a value in before returning.
    "debug|swapin" "key", Exactly(3), ADMIN | NOSCRIPT, [Read.at(2)] => swapin;
    /// Stops the whole server for a while.
    "debug|sleep" "seconds", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => sleep;
    /// Writes a line to the log.
    "debug|log" "message", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => log;
    /// Turns the background removal of expired keys off or on.
    "debug|set-active-expire" "0 | 1", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => set_active_expire;
    /// Creates numbered string keys.
    "debug|populate" "count [prefix [size]]", AtLeast(3), ADMIN | NOSCRIPT | WRITE | DENYOOM, [] => populate;
    /// Lists the subcommands.
    "debug|help" "", Exactly(2), LOADING, [] => help;
};

pub(super) fn require_enabled(engine: &Engine, id: ClientId) -> CommandResult {
    let is_enabled = engine.config.enable_debug_command.allows(engine.clients[id].peer.is_local);
    if is_enabled { Ok(()) } else { Err(CommandError::DebugDisabled) }
}

fn object(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let (key, client) = (args.bytes()?, &mut engine.clients[id]);
    let mut db = engine.store.db(client.database);
    let idle_seconds = db.usage(key).map_or(0, |(idle_ms, _)| idle_ms / 1000);
    let last_used = (db.unix_ms() as u64 / 1000).saturating_sub(idle_seconds) % (1 << 24);
    let entry = db.peek(key).ok_or(CommandError::NoSuchKey)?;
    if let Some(value) = entry.value() {
        let mut serialized = Vec::new();
        rdb::ValueRef::from(value).encode(&mut serialized);
        // Any client may ask, so the address that Redis gives here stays private.
        client.reply.status(format_args!(
            "Value at:0x0 refcount:1 encoding:{} serializedlength:{} lru:{last_used} lru_seconds_idle:{idle_seconds}",
            value.encoding_name(),
            serialized.len() - 1,
        ));
    } else if let (Backing::Swapped(extent), Some(vm)) = (entry.backing(), engine.store.vm()) {
        let runs = vm.locate(extent).runs;
        client.reply.status(format_args!(
            "Value swapped at: page {} using {} pages",
            runs.first_page(),
            runs.page_count()
        ));
    }
    Ok(())
}

fn swapout(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    engine.store.vm().ok_or(CommandError::VmDisabled)?;
    let client = &mut engine.clients[id];
    engine.store.swap_out_now(client.database, args.bytes()?).ok_or(CommandError::NoSuchKey)??;
    client.reply.ok();
    Ok(())
}

fn swapin(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    let client = &mut engine.clients[id];
    engine.store.db(client.database).value(args.bytes()?)?;
    client.reply.ok();
    Ok(())
}

fn sleep(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(engine, id)?;
    std::thread::sleep(
        Duration::try_from_secs_f64(args.float()?).map_err(|_| CommandError::Negative)?,
    );
    engine.clients[id].reply.ok();
    Ok(())
}

fn log(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(engine, id)?;
    let message = Quoted(args.bytes()?);
    tracing::warn!("DEBUG LOG: {message}");
    engine.clients[id].reply.ok();
    Ok(())
}

fn set_active_expire(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(engine, id)?;
    engine.store.set_active_expiry(args.integer()? != 0);
    engine.clients[id].reply.ok();
    Ok(())
}

fn populate(engine: &mut Engine, id: ClientId, args: &mut Args<'_>) -> CommandResult {
    require_enabled(engine, id)?;
    let positive =
        |args: &mut Args<'_>| usize::try_from(args.integer()?).map_err(|_| CommandError::Negative);
    let (count, prefix) = (positive(args)?, args.optional().unwrap_or(b"key"));
    let size = args.peek().map(|_| positive(args)).transpose()?.filter(|&size| size > 0);
    args.finish()?;
    if size > Some(engine.config.proto_max_bulk_len) {
        return Err(CommandError::StringTooLong);
    }
    let client = &mut engine.clients[id];
    let mut db = engine.store.db(client.database);
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        value.resize(size.unwrap_or(value.len()), 0);
        if !db.contains(&key) {
            db.set(&key, &value[..], Expiry::Never);
            db.changed(&key, Event::string("set"));
            engine.effects.propagate_as([&b"SET"[..], &key, &value]);
        }
    }
    client.reply.ok();
    Ok(())
}
