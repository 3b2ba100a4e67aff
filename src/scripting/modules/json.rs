//! `cjson`, and its encoder. Strings are bytes, and need not be UTF-8.

use super::json_settings::{AS_NULL, Setting, Settings};
use super::{DEEPEST, json_parser, position, table_of};
use crate::scripting::lua::{Frame, Returned, Table, Value, c_int_of, write_number};

const USUAL_BYTES: usize = 256;

/// Each table has settings of its own.
pub(super) fn table(lua: &Frame) -> Table<'_> {
    let cjson = table_of(
        lua,
        &[
            ("new", lua.function(|lua| lua.give(table(lua)))),
            ("null", Value::Null),
            ("_NAME", "cjson".into()),
            ("_VERSION", "2.1.0".into()),
        ],
    );
    let Settings(settings) = Settings::install(lua, cjson);
    lua.set(cjson, "encode", lua.function_with(settings.into(), encode));
    lua.set(cjson, "decode", lua.function_with(settings.into(), decode));
    cjson
}

fn expect_one_argument(lua: &Frame) {
    if lua.argument_count() != 1 {
        lua.bad_argument(1, "expected 1 argument");
    }
}

fn decode(lua: &Frame) -> Returned {
    expect_one_argument(lua);
    json_parser::decode(lua, lua.string_argument(1), Settings::current(lua))
}

fn encode(lua: &Frame) -> Returned {
    expect_one_argument(lua);
    let settings = Settings::current(lua);
    let mut encoder = Encoder {
        text: Vec::with_capacity(USUAL_BYTES),
        settings,
        digits: settings.get(lua, Setting::EncodeNumberPrecision) as u8,
        max_depth: settings.get(lua, Setting::EncodeMaxDepth).min(DEEPEST),
    };
    encoder.value(lua, lua.argument(1), 0);
    lua.give(&encoder.text[..])
}

struct Encoder<'a> {
    text: Vec<u8>,
    settings: Settings<'a>,
    digits: u8,
    max_depth: i32,
}

impl Encoder<'_> {
    fn value(&mut self, lua: &Frame, value: Value<'_>, depth: i32) {
        match value {
            Value::String(text) => self.string(lua, text),
            Value::Number(number) => self.number(lua, number),
            Value::Boolean(yes) => self.put(if yes { "true" } else { "false" }),
            Value::Table(table) => self.table(lua, table, depth + 1),
            Value::Nil | Value::Null => self.put("null"),
            _ => refuse(lua, value.type_name(), "type not supported"),
        }
        lua.check_size(self.text.len());
    }

    fn put(&mut self, text: &str) {
        self.text.extend_from_slice(text.as_bytes());
    }

    fn string(&mut self, lua: &Frame, mut rest: &[u8]) {
        let needs_escape = |&byte: &u8| matches!(byte, ..b' ' | b'"' | b'\\' | b'/' | 0x7f);
        self.put("\"");
        while let Some(at) = rest.iter().position(needs_escape) {
            self.text.extend_from_slice(&rest[..at]);
            match rest[at] {
                byte @ (b'"' | b'\\' | b'/') => self.text.extend([b'\\', byte]),
                0x08 => self.put("\\b"),
                b'\t' => self.put("\\t"),
                b'\n' => self.put("\\n"),
                0x0c => self.put("\\f"),
                b'\r' => self.put("\\r"),
                byte => self.put(&format!("\\u{byte:04x}")),
            }
            lua.check_size(self.text.len());
            rest = &rest[at + 1..];
        }
        self.text.extend_from_slice(rest);
        self.put("\"");
    }

    fn number(&mut self, lua: &Frame, number: f64) {
        if !number.is_finite() {
            match self.settings.get(lua, Setting::EncodeInvalidNumbers) {
                0 => refuse(lua, "number", "must not be NaN or Inf"),
                AS_NULL => return self.put("null"),
                _ if number.is_nan() => return self.put("nan"),
                _ => {}
            }
        }
        write_number(&mut self.text, number, self.digits);
    }

    fn table(&mut self, lua: &Frame, table: Table<'_>, depth: i32) {
        if depth > self.max_depth {
            lua.fail(format_args!("Cannot serialise, excessive nesting ({depth})"));
        }
        let Some(length) = self.array_length(lua, table) else {
            return self.object(lua, table, depth);
        };
        for position in 1..=length {
            self.put(if position == 1 { "[" } else { "," });
            lua.scope(|lua| self.value(lua, lua.item(table, position), depth));
        }
        self.put("]");
    }

    /// `None` if the table is to be an object, as an empty one is.
    fn array_length(&self, lua: &Frame, table: Table<'_>) -> Option<i32> {
        let mut count = 0_i32;
        let mut length = 0;
        let has_only_positions = lua.all(table, |_, key, _| {
            let Some(position) = position(key) else { return false };
            count += 1;
            // As in Redis, a key past 2^31 makes this negative. So a table that is keyed by times
            // in milliseconds is an object, not an array that is too sparse.
            if position > f64::from(length) {
                length = c_int_of(position);
            }
            true
        });
        if !has_only_positions || length <= 0 {
            return None;
        }
        let setting = |setting| self.settings.get(lua, setting);
        let is_too_sparse = length > count
            && setting(Setting::SparseRatio) > 0
            && length > count.saturating_mul(setting(Setting::SparseRatio))
            && length > setting(Setting::SparseSafe);
        if is_too_sparse && setting(Setting::SparseConvert) == 0 {
            refuse(lua, "table", "excessively sparse array");
        }
        (!is_too_sparse).then_some(length)
    }

    fn object(&mut self, lua: &Frame, table: Table<'_>, depth: i32) {
        self.put("{");
        let mut separator = "";
        lua.for_each(table, |lua, key, value| {
            self.put(std::mem::replace(&mut separator, ","));
            match key {
                Value::String(key) => self.string(lua, key),
                Value::Number(key) => {
                    self.put("\"");
                    self.number(lua, key);
                    self.put("\"");
                }
                _ => refuse(lua, key.type_name(), "table key must be a number or string"),
            }
            self.put(":");
            self.value(lua, value, depth);
        });
        self.put("}");
    }
}

fn refuse(lua: &Frame, type_name: &str, reason: &str) -> ! {
    lua.fail(format_args!("Cannot serialise {type_name}: {reason}"))
}
