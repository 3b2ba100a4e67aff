//! What Redis adds to Lua's libraries: `bit`, `cjson`, `cmsgpack`, `struct`, its `math.random`, and `os.clock`.

mod bit;
mod json;
mod json_parser;
mod json_settings;
mod msgpack;
mod random;
mod structs;

use rustix::time::{ClockId, clock_gettime};

use super::lua::{Frame, Returned, Table, Value};

/// No decoder or encoder recurses further, whatever a script sets.
const DEEPEST: i32 = 1000;
/// The most values that one call returns, as for Lua's `unpack`.
const MOST_RESULTS: usize = 8000;

pub(super) fn install(lua: &Frame) {
    let globals = lua.globals();
    lua.set(globals, "bit", bit::table(lua));
    lua.set(globals, "cjson", json::table(lua));
    lua.set(globals, "cmsgpack", msgpack::table(lua));
    lua.set(globals, "struct", structs::table(lua));
    lua.set(globals, "os", table_of(lua, &[("clock", lua.function(processor_seconds))]));
    if let Value::Table(math) = lua.get(globals, "math") {
        random::install(lua, math);
    }
}

fn processor_seconds(lua: &Frame) -> Returned {
    let used = clock_gettime(ClockId::ProcessCPUTime);
    lua.give(used.tv_sec as f64 + used.tv_nsec as f64 / 1e9)
}

fn table_of<'a>(lua: &'a Frame, fields: &[(&str, Value<'_>)]) -> Table<'a> {
    let table = lua.table();
    for &(name, value) in fields {
        lua.set(table, name, value);
    }
    table
}

/// `key`, if it could be a position in an array.
fn position(key: Value<'_>) -> Option<f64> {
    match key {
        Value::Number(number) if number >= 1.0 && number.floor() == number => Some(number),
        _ => None,
    }
}
