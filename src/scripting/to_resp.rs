//! Turns a script's result into a reply. Tables are read raw, so none of its code runs meanwhile.
//!
//! A table may hold another many times over, so a small heap can make a vast reply. The reply is
//! therefore held to the memory limit, and the script can be killed while it is written.

use super::host::{PROTOCOL, with_host};
use super::lua::{Frame, Table, Value, c_long_of, until_zero};
use super::{ScriptError, from_resp};
use crate::resp::{Mark, Protocol, Reply};

/// Below this many tables, an error stands in for the value.
const DEEPEST: usize = 1000;

pub(super) fn write(lua: &Frame, result: Value<'_>) -> Result<(), ScriptError> {
    if let Value::Table(table) = result
        && let Some(error) = error_reply(lua, table)
    {
        return Err(error);
    }
    Writer { start: with_host(lua, |host| host.reply().mark()) }.value(lua, result, 0);
    Ok(())
}

/// The error that a table stands for when it is returned. Unlike a raised one, it must be a string.
fn error_reply(lua: &Frame, table: Table<'_>) -> Option<ScriptError> {
    let is_error = lua.may_have_fields(table) && matches!(lua.get(table, "err"), Value::String(_));
    let mut error = is_error.then(|| from_resp::error_in(lua, table))??;
    if let ScriptError::Raised(text) | ScriptError::Relayed(text) = &mut error {
        let line_breaks = text.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
        *text = text[..text.len() - line_breaks].into();
    }
    Some(error)
}

struct Writer {
    start: Mark,
}

impl Writer {
    #[inline]
    fn put(&self, lua: &Frame, write: impl FnOnce(&mut Reply)) {
        lua.check_size(with_host(lua, |host| {
            let reply = host.reply();
            write(reply);
            reply.len_since(self.start)
        }));
    }

    fn value(&self, lua: &Frame, value: Value<'_>, depth: usize) {
        match value {
            Value::String(text) => self.put(lua, |reply| reply.bulk(text)),
            Value::Number(number) => self.put(lua, |reply| reply.integer(c_long_of(number))),
            Value::Boolean(yes) if PROTOCOL.get() == Protocol::Resp3 => {
                self.put(lua, |reply| reply.boolean(yes));
            }
            Value::Boolean(true) => self.put(lua, |reply| reply.flag(true)),
            Value::Table(_) if depth == DEEPEST => {
                self.put(lua, |reply| reply.error("ERR reached lua stack limit"));
            }
            Value::Table(table) => {
                let is_written = lua.may_have_fields(table)
                    && (self.scalar(lua, table) || self.map_or_set(lua, table, depth + 1));
                if !is_written {
                    self.array(lua, table, depth + 1);
                }
            }
            _ => self.put(lua, Reply::null),
        }
    }

    /// The items up to the first nil.
    fn array(&self, lua: &Frame, table: Table<'_>, depth: usize) {
        let has_item = |&at: &i32| lua.scope(|lua| !matches!(lua.item(table, at), Value::Nil));
        let length = (1..i32::MAX).take_while(has_item).count();
        self.put(lua, |reply| reply.array(length));
        for position in (1..).take(length) {
            lua.scope(|lua| self.value(lua, lua.item(table, position), depth));
        }
    }

    /// Writes a table that stands for a map or a set. Returns whether it is one.
    fn map_or_set(&self, lua: &Frame, table: Table<'_>, depth: usize) -> bool {
        let count = |table| {
            let mut count = 0;
            lua.for_each(table, |_, _, _| count += 1);
            count
        };
        if let Value::Table(map) = lua.get(table, "map") {
            let pairs = count(map);
            self.put(lua, |reply| reply.map(pairs));
            lua.for_each(map, |lua, key, value| {
                self.value(lua, key, depth);
                self.value(lua, value, depth);
            });
        } else if let Value::Table(set) = lua.get(table, "set") {
            let members = count(set);
            self.put(lua, |reply| reply.set(members));
            lua.for_each(set, |lua, member, _| self.value(lua, member, depth));
        } else {
            return false;
        }
        true
    }

    /// Writes a table that stands for a single value. Returns whether it is one.
    fn scalar(&self, lua: &Frame, table: Table<'_>) -> bool {
        if let Some(error) = error_reply(lua, table) {
            self.put(lua, |reply| reply.error_bytes(&error.to_bytes()));
        } else if let Value::String(text) = lua.get(table, "ok") {
            self.put(lua, |reply| reply.status_bytes(until_zero(text)));
        } else if let Value::Number(number) = lua.get(table, "double") {
            self.put(lua, |reply| reply.double(number));
        } else if let Value::String(digits) = lua.get(table, "big_number") {
            self.put(lua, |reply| reply.big_number(digits));
        } else if let Value::Table(fields) = lua.get(table, "verbatim_string")
            && let Value::String(format) = lua.get(fields, "format")
            && let Value::String(text) = lua.get(fields, "string")
        {
            let format = until_zero(format);
            let format = std::array::from_fn(|at| format.get(at).copied().unwrap_or(b' '));
            self.put(lua, |reply| reply.verbatim_as(format, text));
        } else {
            return false;
        }
        true
    }
}
