//! Turns a command's reply into the Lua value that a script sees.

use super::ScriptError;
use super::lua::{Frame, Table, Value, until_zero};
use crate::number::{parse_float, parse_integer};

/// Marks the table of an error that the server has counted already.
const RELAYED: &str = "ignore_error_stats_update";

/// A table with one field, which is how Lua holds the types that it lacks.
pub(super) fn tagged<'a, 'v>(lua: &'a Frame, tag: &str, value: impl Into<Value<'v>>) -> Table<'a> {
    let table = lua.table();
    lua.set(table, tag, value.into());
    table
}

pub(super) fn error_table<'a>(lua: &'a Frame, error: &ScriptError) -> Table<'a> {
    let table = tagged(lua, "err", &error.to_bytes()[..]);
    if matches!(error, ScriptError::Relayed(_)) {
        lua.set(table, RELAYED, true);
    }
    table
}

/// The reverse of [`error_table`].
pub(super) fn error_in(lua: &Frame, table: Table<'_>) -> Option<ScriptError> {
    let text = until_zero(lua.to_text(lua.get(table, "err"))?).into();
    Some(match lua.get(table, RELAYED) {
        Value::Boolean(true) => ScriptError::Relayed(text),
        _ => ScriptError::Raised(text),
    })
}

fn malformed(lua: &Frame) -> ! {
    lua.fail("the command's reply cannot be passed to a script")
}

fn take<'r>(lua: &Frame, reply: &mut &'r [u8], length: usize) -> &'r [u8] {
    &reply.split_off(..length + "\r\n".len()).unwrap_or_else(|| malformed(lua))[..length]
}

/// Takes one value from the start of `reply`.
pub(super) fn read<'a, 'r: 'a>(lua: &'a Frame, reply: &mut &'r [u8]) -> Value<'a> {
    let end = reply.iter().position(|&byte| byte == b'\r').unwrap_or(reply.len());
    let Some((&kind, line)) = take(lua, reply, end).split_first() else { malformed(lua) };
    let integer = || parse_integer(line).unwrap_or_else(|| malformed(lua));
    match kind {
        b':' => Value::Number(integer() as f64),
        b'+' => tagged(lua, "ok", line).into(),
        b'-' => error_table(lua, &ScriptError::Relayed(line.into())).into(),
        b',' => tagged(lua, "double", parse_float(line).unwrap_or(f64::NAN)).into(),
        b'(' => tagged(lua, "big_number", line).into(),
        b'#' => Value::Boolean(line == b"t"),
        b'_' => Value::Nil,
        // Scripts do not see attributes, only the reply that follows them.
        b'|' => {
            for _ in 0..2 * integer() {
                lua.scope(|lua| _ = read(lua, reply));
            }
            read(lua, reply)
        }
        _ => match usize::try_from(integer()) {
            Ok(length) if kind == b'$' => Value::String(take(lua, reply, length)),
            Ok(length) => table(lua, kind, length, reply).into(),
            // RESP2's nulls have a length of -1.
            Err(_) => Value::Boolean(false),
        },
    }
}

fn table<'a>(lua: &'a Frame, kind: u8, length: usize, reply: &mut &[u8]) -> Table<'a> {
    match kind {
        b'=' => {
            let Some((format, [b':', text @ ..])) = take(lua, reply, length).split_at_checked(3)
            else {
                malformed(lua)
            };
            let fields = tagged(lua, "string", text);
            lua.set(fields, "format", format);
            tagged(lua, "verbatim_string", fields)
        }
        b'*' => {
            let array = lua.array(length);
            for position in 1..=length {
                lua.scope(|lua| lua.set(array, position as f64, read(lua, reply)));
            }
            array
        }
        b'%' | b'~' => {
            let table = lua.table();
            for _ in 0..length {
                lua.scope(|lua| {
                    let key = read(lua, reply);
                    lua.set(table, key, if kind == b'%' { read(lua, reply) } else { true.into() });
                });
            }
            tagged(lua, if kind == b'%' { "map" } else { "set" }, table)
        }
        _ => malformed(lua),
    }
}
