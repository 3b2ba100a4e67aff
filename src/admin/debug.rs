//! DEBUG. The three calls of Redis 2.x's VM are always on; the others here need `enable-debug-command`.

use std::time::Duration;

use crate::clients::Client;
use crate::commands::Needs::{Key, Read};
use crate::commands::{Args, Command, CommandError, CommandResult, Effects};
use crate::config::Config;
use crate::keyspace::Backing;
use crate::store::{Event, Expiry, Footprint, Store};
use crate::values::Resident;
use crate::words::Quoted;
use crate::{command_table, rdb};

pub struct Context<'a> {
    pub client: &'a mut Client,
    pub store: &'a mut Store,
    pub effects: &'a mut Effects,
    pub config: &'a Config,
}

pub type Handler = fn(&mut Context<'_>, &mut Args<'_>) -> CommandResult;

pub const COMMANDS: &[Command<Handler>] = command_table! {
    /// Is refused, unless the subcommand is one of those that follow.
    "debug" "subcommand [arg ...]", AtLeast(2), ADMIN | NOSCRIPT | LOADING, [] => unknown;
    /// Says where a value is, without loading it.
    "debug|object" "key", Exactly(3), ADMIN | NOSCRIPT, [Key.at(2)] => object;
    /// Swaps a value out before returning.
    "debug|swapout" "key", Exactly(3), ADMIN | NOSCRIPT, [Key.at(2)] => swapout;
    /// Swaps a value in before returning.
    "debug|swapin" "key", Exactly(3), ADMIN | NOSCRIPT, [Read.at(2)] => swapin;
    /// Stops the whole server for a while.
    "debug|sleep" "seconds", Exactly(3), ADMIN | NOSCRIPT | LOADING | SCRIPT_TESTING, [] => sleep;
    /// Replies with an example of one of the protocol's types, for tests of clients.
    "debug|protocol" "type", Exactly(3), ADMIN | NOSCRIPT | LOADING | SCRIPT_TESTING, [] => protocol;
    /// Writes a line to the log.
    "debug|log" "message", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => log;
    /// Stops the server as a bug would, with a report in the log.
    "debug|panic" "", Exactly(2), ADMIN | NOSCRIPT | LOADING, [] => panic;
    /// Turns the background removal of expired keys off or on.
    "debug|set-active-expire" "0 | 1", Exactly(3), ADMIN | NOSCRIPT | LOADING, [] => set_active_expire;
    /// Creates numbered string keys.
    "debug|populate" "count [prefix [size]]", AtLeast(3), ADMIN | NOSCRIPT | WRITE | DENYOOM, [] => populate;
};

pub fn require_enabled(config: &Config, client: &Client) -> CommandResult {
    let is_enabled = config.enable_debug_command.allows(client.peer.is_local);
    if is_enabled { Ok(()) } else { Err(CommandError::DebugDisabled) }
}

fn unknown(_: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    Err(CommandError::UnknownSubcommand(CommandError::quote(args.bytes()?), "DEBUG".into()))
}

fn object(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let client = &mut *cx.client;
    let db = cx.store.db(client.database);
    let (entry, idle_ms) = db.inspect(key).ok_or(CommandError::NoSuchKey)?;
    let idle_seconds = idle_ms / 1000;
    let last_used = (db.unix_ms() as u64 / 1000).saturating_sub(idle_seconds) % (1 << 24);
    if entry.is_in_parts() {
        let encoding = entry.value().map_or("raw", Resident::encoding_name);
        let Footprint { parts, swapped_parts, pages } = cx.store.footprint(client.database, key);
        client.reply.status(format_args!("Value in parts: encoding:{encoding} parts:{parts} swapped_parts:{swapped_parts} pages:{pages} lru:{last_used} lru_seconds_idle:{idle_seconds}"));
    } else if let Some(value) = entry.value() {
        let mut serialized = Vec::new();
        rdb::ValueRef::from(value).encode(&mut serialized);
        // Any client may ask, so the address that Redis gives here stays private.
        client.reply.status(format_args!(
            "Value at:0x0 refcount:1 encoding:{} serializedlength:{} lru:{last_used} lru_seconds_idle:{idle_seconds}",
            value.encoding_name(),
            serialized.len() - 1,
        ));
    } else if let (Backing::Swapped(extent), Some(vm)) = (entry.backing(), cx.store.vm()) {
        let runs = vm.locate(extent).runs;
        client.reply.status(format_args!(
            "Value swapped at: page {} using {} pages",
            runs.first_page(),
            runs.page_count()
        ));
    }
    Ok(())
}

fn swapout(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.store.vm().ok_or(CommandError::VmDisabled)?;
    let client = &mut *cx.client;
    cx.store.swap_out_now(client.database, args.bytes()?).ok_or(CommandError::NoSuchKey)??;
    client.reply.ok();
    Ok(())
}

fn swapin(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let client = &mut *cx.client;
    cx.store.db(client.database).swap_in(args.bytes()?)?;
    client.reply.ok();
    Ok(())
}

fn sleep(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    std::thread::sleep(
        Duration::try_from_secs_f64(args.float()?).map_err(|_| CommandError::Negative)?,
    );
    cx.client.reply.ok();
    Ok(())
}

/// Client libraries' tests expect Redis's own examples.
fn protocol(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    let reply = &mut cx.client.reply;
    match &args.bytes()?.to_ascii_lowercase()[..] {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.integer(12345),
        b"double" => reply.double_text(b"3.141"),
        b"bignum" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"null" => reply.null(),
        b"true" => reply.boolean(true),
        b"false" => reply.boolean(false),
        b"verbatim" => reply.verbatim("This is a verbatim\nstring"),
        kind @ (b"array" | b"set") => {
            if kind == b"set" {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.integer(number));
        }
        b"map" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"attrib" => {
            if reply.is_resp3() {
                reply.raw(b"|1\r\n");
                reply.bulk("key-popularity");
                reply.array(2);
                reply.bulk("key:123");
                reply.integer(90);
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"push" if reply.is_resp3() => {
            reply.push(2);
            reply.bulk("server-cpu-usage");
            reply.integer(42);
            reply.bulk("Some real reply following the push reply");
        }
        b"push" => return Err(CommandError::NeedsResp3),
        _ => return Err(CommandError::UnknownProtocolType),
    }
    Ok(())
}

fn log(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    let message = Quoted(args.bytes()?);
    tracing::warn!("DEBUG LOG: {message}");
    cx.client.reply.ok();
    Ok(())
}

fn panic(cx: &mut Context<'_>, _: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    panic!("DEBUG PANIC was called")
}

fn set_active_expire(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    cx.store.set_active_expiry(args.integer()? != 0);
    cx.client.reply.ok();
    Ok(())
}

fn populate(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    require_enabled(cx.config, cx.client)?;
    let positive =
        |args: &mut Args<'_>| usize::try_from(args.integer()?).map_err(|_| CommandError::Negative);
    let count = positive(args)?;
    let prefix = args.optional().unwrap_or(b"key");
    let size = args.peek().map(|_| positive(args)).transpose()?.filter(|&size| size > 0);
    args.finish()?;
    if size > Some(cx.config.proto_max_bulk_len) {
        return Err(CommandError::StringTooLong);
    }
    let client = &mut *cx.client;
    let mut db = cx.store.db(client.database);
    for number in 0..count {
        let key = [prefix, format!(":{number}").as_bytes()].concat();
        let mut value = format!("value:{number}").into_bytes();
        value.resize(size.unwrap_or(value.len()), 0);
        if !db.contains(&key) {
            db.set(&key, &value[..], Expiry::Never);
            db.changed(&key, Event::string("set"));
            cx.effects.propagate_as([&b"SET"[..], &key, &value]);
        }
    }
    client.reply.ok();
    Ok(())
}
