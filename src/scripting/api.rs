//! The `redis` table that scripts see.

use std::cell::RefCell;
use std::fmt::Display;

use sha1_smol::Sha1;

use super::host::{PROTOCOL, Targets, with_host};
use super::lua::{Frame, Returned, Table, Value, c_int_of, until_zero};
use super::{ScriptError, from_resp};
use crate::number::FloatText;
use crate::resp::{OwnedRequest, Protocol, Request};
use crate::words::Quoted;

/// The version of Redis whose dialect the server speaks.
const VERSION: [i32; 3] = [7, 4, 0];
const KEPT_REQUEST_BYTES: usize = 64 << 10;
const LONGEST_LOG_LINE: usize = 1024;

thread_local! {
    /// The buffer of the last command that a script called, kept to spare the next an allocation.
    static SPARE_REQUEST: RefCell<OwnedRequest> = RefCell::default();
}

/// Gives `api` its names among `globals`. `server` is Valkey's.
pub(super) fn install(lua: &Frame, globals: Table<'_>, api: Table<'_>) {
    lua.set(globals, "redis", api);
    lua.set(globals, "server", api);
}

/// The part that a library's top-level code may use too.
pub(super) fn table_for_loading(lua: &Frame) -> Table<'_> {
    let redis = lua.table();
    let levels = ["LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"];
    for (name, level) in levels.into_iter().zip(0..) {
        lua.set(redis, name, level);
    }
    let [major, minor, patch] = VERSION;
    lua.set(redis, "REDIS_VERSION", &*format!("{major}.{minor}.{patch}"));
    lua.set(redis, "REDIS_VERSION_NUM", major << 16 | minor << 8 | patch);
    lua.set(redis, "log", lua.function(log));
    redis
}

pub(super) fn table(lua: &Frame) -> Table<'_> {
    let redis = table_for_loading(lua);
    let fields = [
        ("call", lua.function(|lua| call(lua, OnError::Raise))),
        ("pcall", lua.function(|lua| call(lua, OnError::Return))),
        ("setresp", lua.function(set_protocol)),
        ("acl_check_cmd", lua.function(may_call)),
        ("sha1hex", lua.function(sha1_hex)),
        ("error_reply", lua.function(error_reply)),
        ("status_reply", lua.function(status_reply)),
        ("set_repl", lua.function(set_replication)),
        // Old scripts ask for their effects to be replicated, which is now the only way.
        ("replicate_commands", lua.function(|lua| lua.give(true))),
        // These do something only under Redis's debugger, and so get left in scripts.
        ("debug", lua.function(|_| Returned::NOTHING)),
        ("breakpoint", lua.function(|lua| lua.give(false))),
        ("REPL_NONE", 0.into()),
        ("REPL_AOF", Targets::AOF.bits().into()),
        ("REPL_SLAVE", Targets::REPLICAS.bits().into()),
        ("REPL_REPLICA", Targets::REPLICAS.bits().into()),
        ("REPL_ALL", Targets::all().bits().into()),
    ];
    for (name, value) in fields {
        lua.set(redis, name, value);
    }
    redis
}

/// The functions of the `redis` table raise error tables, where Lua's own raise strings.
pub(super) fn refuse(lua: &Frame, message: impl Display) -> ! {
    raise(lua, &ScriptError::with_code(message.to_string()))
}

pub(super) fn raise(lua: &Frame, error: &ScriptError) -> ! {
    lua.raise(from_resp::error_table(lua, error))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OnError {
    Raise,
    Return,
}

fn call(lua: &Frame, on_error: OnError) -> Returned {
    let outcome = with_request(lua, |request| {
        with_host(lua, |host| match host.call(request, PROTOCOL.get()) {
            [b'-', error @ .., b'\r', b'\n'] => Err(ScriptError::Relayed(error.into())),
            mut reply => Ok(lua.give(from_resp::read(lua, &mut reply))),
        })
    });
    match outcome {
        Ok(returned) => returned,
        Err(error) if on_error == OnError::Raise => raise(lua, &error),
        Err(error) => lua.give(from_resp::error_table(lua, &error)),
    }
}

/// Calls `run` with the command that the native function's arguments spell.
#[inline]
fn with_request<T>(
    lua: &Frame,
    run: impl FnOnce(Request<'_>) -> Result<T, ScriptError>,
) -> Result<T, ScriptError> {
    if lua.argument_count() == 0 {
        let message = "Please specify at least one argument for this redis lib call";
        return Err(ScriptError::with_code(message));
    }
    let mut words = SPARE_REQUEST.take();
    for number in 1..=lua.argument_count() {
        match lua.argument(number) {
            Value::String(text) => words.push(text),
            // Negating or rounding can give -0, which no command takes for an integer.
            Value::Number(0.0) => words.push(b"0"),
            Value::Number(number) => words.push(FloatText::new(number).as_bytes()),
            _ => {
                let message = "Lua redis lib command arguments must be strings or integers";
                return Err(ScriptError::with_code(message));
            }
        }
        lua.check_size(words.used_bytes());
    }
    let outcome = run(words.borrow());
    words.clear(KEPT_REQUEST_BYTES);
    SPARE_REQUEST.set(words);
    outcome
}

fn may_call(lua: &Frame) -> Returned {
    match with_request(lua, |request| Ok(with_host(lua, |host| host.may_call(request)))) {
        Ok(Some(is_allowed)) => lua.give(is_allowed),
        Ok(None) => refuse(lua, "Invalid command passed to redis.acl_check_cmd()"),
        Err(error) => raise(lua, &error),
    }
}

/// The only argument of `function`, as C's `int`. What is no number counts as 0.
fn only_integer(lua: &Frame, function: &str) -> i32 {
    if lua.argument_count() != 1 {
        refuse(lua, format_args!("redis.{function}() requires one argument."));
    }
    lua.to_number(lua.argument(1)).map_or(0, c_int_of)
}

fn set_protocol(lua: &Frame) -> Returned {
    PROTOCOL.set(match only_integer(lua, "setresp") {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => refuse(lua, "RESP version must be 2 or 3."),
    });
    Returned::NOTHING
}

fn set_replication(lua: &Frame) -> Returned {
    let Some(targets) = Targets::from_bits(only_integer(lua, "set_repl")) else {
        refuse(
            lua,
            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        );
    };
    with_host(lua, |host| host.set_targets(targets));
    Returned::NOTHING
}

fn sha1_hex(lua: &Frame) -> Returned {
    if lua.argument_count() != 1 {
        refuse(lua, "wrong number of arguments");
    }
    let text = lua.to_text(lua.argument(1)).unwrap_or_default();
    lua.give(&*Sha1::from(text).digest().to_string())
}

/// Returns what `build` makes of the only argument, which must be a string.
fn reply_from_text(lua: &Frame, build: for<'a> fn(&'a Frame, &[u8]) -> Table<'a>) -> Returned {
    lua.give(match (lua.argument_count(), lua.argument(1)) {
        (1, Value::String(text)) => build(lua, text),
        _ => from_resp::error_table(
            lua,
            &ScriptError::with_code("wrong number or type of arguments"),
        ),
    })
}

fn error_reply(lua: &Frame) -> Returned {
    reply_from_text(lua, |lua, text| {
        let text = until_zero(text);
        let text = text.strip_prefix(b"-").unwrap_or(text);
        // A single word is a message, not a code.
        let (code, mut message) = match memchr::memchr(b' ', text) {
            Some(space) => (&text[..space], &text[space + 1..]),
            None => (&b"ERR"[..], text),
        };
        while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
            message = rest;
        }
        from_resp::tagged(lua, "err", &[code, b" ", message].concat()[..])
    })
}

fn status_reply(lua: &Frame) -> Returned {
    reply_from_text(lua, |lua, text| from_resp::tagged(lua, "ok", text))
}

fn log(lua: &Frame) -> Returned {
    let count = lua.argument_count();
    if count < 2 {
        refuse(lua, "redis.log() requires two arguments or more.");
    }
    let mut line = Vec::new();
    for text in (2..=count).filter_map(|number| lua.to_text(lua.argument(number))) {
        line.extend((!line.is_empty()).then_some(b' '));
        line.extend(text.iter().take(LONGEST_LOG_LINE.saturating_sub(line.len())));
    }
    let line = Quoted(&line);
    match lua.to_number(lua.argument(1)).map(c_int_of) {
        Some(0) => tracing::trace!("A script says {line}"),
        Some(1) => tracing::debug!("A script says {line}"),
        Some(2) => tracing::info!("A script says {line}"),
        Some(3) => tracing::warn!("A script says {line}"),
        Some(_) => refuse(lua, "Invalid debug level."),
        None => refuse(lua, "First argument must be a number (log level)."),
    }
    Returned::NOTHING
}
