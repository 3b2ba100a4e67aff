//! `cmsgpack`: MessagePack without its binary and extension types.

use rmp::encode::ByteBuf;
use rmp::{Marker, decode, encode};

use super::{DEEPEST, MOST_RESULTS, position, table_of};
use crate::scripting::lua::{Frame, Returned, Table, Value, c_long_of};

/// A table below this many others is packed as nil, which also ends cycles.
const DEEPEST_PACKED: usize = 16;

pub(super) fn table(lua: &Frame) -> Table<'_> {
    let unpack_one = |lua: &Frame| unpack_some(lua, 1, lua.integer_argument_or(2, 0));
    let unpack_limit =
        |lua: &Frame| unpack_some(lua, lua.integer_argument(2), lua.integer_argument_or(3, 0));
    table_of(
        lua,
        &[
            ("pack", lua.function(pack_all)),
            ("unpack", lua.function(|lua| unpack_some(lua, 0, 0))),
            ("unpack_one", lua.function(unpack_one)),
            ("unpack_limit", lua.function(unpack_limit)),
            ("_NAME", "cmsgpack".into()),
            ("_VERSION", "lua-cmsgpack 0.4.0".into()),
        ],
    )
}

fn pack_all(lua: &Frame) -> Returned {
    if lua.argument_count() == 0 {
        lua.bad_argument(0, "MessagePack pack needs input.");
    }
    let mut out = ByteBuf::new();
    for argument in 1..=lua.argument_count() {
        pack(lua, &mut out, lua.argument(argument), 0);
    }
    lua.give(out.as_slice())
}

// Writing to a `ByteBuf` cannot fail.
fn pack(lua: &Frame, out: &mut ByteBuf, value: Value<'_>, depth: usize) {
    match value {
        Value::Boolean(yes) => _ = encode::write_bool(out, yes),
        Value::Number(number) if c_long_of(number) as f64 == number => {
            _ = encode::write_sint(out, c_long_of(number));
        }
        Value::Number(number) if f64::from(number as f32) == number => {
            _ = encode::write_f32(out, number as f32);
        }
        Value::Number(number) => _ = encode::write_f64(out, number),
        Value::String(text) => {
            _ = encode::write_str_len(out, text.len() as u32);
            out.as_mut_vec().extend_from_slice(text);
        }
        Value::Table(table) if depth < DEEPEST_PACKED => pack_table(lua, out, table, depth + 1),
        _ => _ = encode::write_nil(out),
    }
    lua.check_size(out.as_slice().len());
}

/// A table is an array if its keys are exactly 1 to some number, as an empty one's are.
fn pack_table(lua: &Frame, out: &mut ByteBuf, table: Table<'_>, depth: usize) {
    let mut count = 0;
    let mut last_position = Some(0.0);
    lua.for_each(table, |_, key, _| {
        count += 1;
        last_position = last_position.zip(position(key)).map(|(last, next)| next.max(last));
    });
    if last_position == Some(f64::from(count)) {
        _ = encode::write_array_len(out, count);
        for position in 1..=count.cast_signed() {
            lua.scope(|lua| pack(lua, out, lua.item(table, position), depth));
        }
    } else {
        _ = encode::write_map_len(out, count);
        lua.for_each(table, |lua, key, value| {
            pack(lua, out, key, depth);
            pack(lua, out, value, depth);
        });
    }
}

/// With a `limit` and an `offset` of 0, returns all values. Otherwise it returns first where the
/// next value starts, or -1 at the end.
fn unpack_some(lua: &Frame, limit: i64, offset: i64) -> Returned {
    let bytes = lua.string_argument(1);
    let length = bytes.len();
    if offset < 0 || limit < 0 {
        // Redis's message, too, has the input's length where it means the limit.
        lua.fail(format_args!(
            "Invalid request to unpack with offset of {offset} and limit of {length}."
        ));
    }
    let Some(mut rest) = bytes.get(offset as usize..) else {
        lua.fail(format_args!("Start offset {offset} greater than input length {length}."))
    };
    let wants_all = limit == 0 && offset == 0;
    let mut values = Vec::new();
    while !rest.is_empty() && (wants_all || values.len() < limit as usize) {
        if values.len() == MOST_RESULTS {
            lua.fail(
                "stack overflow (too many return values at once; use unpack_one or unpack_limit \
                 instead.)",
            );
        }
        values.push(unpack(lua, &mut rest, 0));
    }
    if !wants_all {
        let next = if rest.is_empty() { -1.0 } else { (length - rest.len()) as f64 };
        values.insert(0, next.into());
    }
    lua.give_all(&values)
}

fn whole<T, E>(lua: &Frame, read: Result<T, E>) -> T {
    read.unwrap_or_else(|_| lua.fail("Missing bytes in input."))
}

fn unpack<'a, 'b: 'a>(lua: &'a Frame, rest: &mut &'b [u8], depth: i32) -> Value<'a> {
    if depth > DEEPEST {
        lua.fail("MessagePack input is nested too deeply.");
    }
    match whole(lua, decode::read_marker(&mut &**rest)) {
        Marker::Null => whole(lua, decode::read_nil(rest).map(|()| Value::Nil)),
        Marker::True | Marker::False => Value::Boolean(whole(lua, decode::read_bool(rest))),
        Marker::F32 => Value::Number(whole(lua, decode::read_f32(rest)).into()),
        Marker::F64 => Value::Number(whole(lua, decode::read_f64(rest))),
        // As in Redis, an unsigned number past 2^63 wraps around.
        Marker::FixPos(_) | Marker::U8 | Marker::U16 | Marker::U32 | Marker::U64 => {
            Value::Number(whole(lua, decode::read_int::<u64, _>(rest)).cast_signed() as f64)
        }
        Marker::FixNeg(_) | Marker::I8 | Marker::I16 | Marker::I32 | Marker::I64 => {
            Value::Number(whole(lua, decode::read_int::<i64, _>(rest)) as f64)
        }
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            let length = whole(lua, decode::read_str_len(rest)) as usize;
            Value::String(whole(lua, rest.split_off(..length).ok_or(())))
        }
        Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => {
            let array = lua.table();
            for position in 1..=whole(lua, decode::read_array_len(rest)) {
                lua.scope(|lua| lua.set(array, f64::from(position), unpack(lua, rest, depth + 1)));
            }
            array.into()
        }
        Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => {
            let map = lua.table();
            for _ in 0..whole(lua, decode::read_map_len(rest)) {
                lua.scope(|lua| {
                    let key = unpack(lua, rest, depth + 1);
                    lua.set(map, key, unpack(lua, rest, depth + 1));
                });
            }
            map.into()
        }
        _ => lua.fail("Bad data format in input."),
    }
}
