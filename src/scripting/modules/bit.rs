//! `bit`: operations on numbers as signed 32-bit integers.

use mlua::{Lua, Table, Variadic};

type Unary = fn(i32) -> i32;
type Binary = fn(i32, i32) -> i32;

/// The nearest integer, wrapped.
fn bits(number: f64) -> i32 {
    number.round_ties_even().rem_euclid(2_f64.powi(32)) as u32 as i32
}

pub(super) fn table(lua: &Lua) -> mlua::Result<Table> {
    let unary: [(_, Unary); _] = [("tobit", |x| x), ("bnot", |x| !x), ("bswap", i32::swap_bytes)];
    let folds: [(_, Binary); _] =
        [("band", |x, y| x & y), ("bor", |x, y| x | y), ("bxor", |x, y| x ^ y)];
    let shifts: [(_, Binary); _] = [
        ("lshift", |x, by| x << by),
        ("rshift", |x, by| (x.cast_unsigned() >> by).cast_signed()),
        ("arshift", |x, by| x >> by),
        ("rol", |x, by| x.rotate_left(by.cast_unsigned())),
        ("ror", |x, by| x.rotate_right(by.cast_unsigned())),
    ];
    let table = lua.create_table()?;
    for (name, apply) in unary {
        table.raw_set(name, lua.create_function(move |_, x| Ok(apply(bits(x))))?)?;
    }
    for (name, apply) in folds {
        let fold = move |_: &Lua, (first, rest): (f64, Variadic<f64>)| {
            Ok(rest.into_iter().map(bits).fold(bits(first), apply))
        };
        table.raw_set(name, lua.create_function(fold)?)?;
    }
    for (name, apply) in shifts {
        let shift = move |_: &Lua, (x, by)| Ok(apply(bits(x), bits(by) & 31));
        table.raw_set(name, lua.create_function(shift)?)?;
    }
    table.raw_set("tohex", lua.create_function(to_hex)?)?;
    Ok(table)
}

/// A negative number of digits asks for capitals.
fn to_hex(_: &Lua, (number, digits): (f64, Option<f64>)) -> mlua::Result<String> {
    let (number, digits) = (bits(number), digits.map_or(8, bits));
    let mut all = if digits < 0 { format!("{number:08X}") } else { format!("{number:08x}") };
    Ok(all.split_off(8 - digits.unsigned_abs().min(8) as usize))
}
