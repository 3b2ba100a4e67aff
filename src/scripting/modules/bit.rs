//! `bit`: operations on numbers as signed 32-bit integers.

use super::table_of;
use crate::scripting::lua::{Frame, Returned, Table, Value};

/// An argument, rounded to the nearest integer and wrapped.
fn bits(lua: &Frame, argument: i32) -> i32 {
    // Adding this leaves the integer in the low bits of a double. Numbers past 2^51 give other bits,
    // and scripts that hash with `bit` depend on those being the same as in Redis.
    const SHIFT_TO_LOW_BITS: f64 = (3_u64 << 51) as f64;
    (lua.number_argument(argument) + SHIFT_TO_LOW_BITS).to_bits() as i32
}

pub(super) fn table(lua: &Frame) -> Table<'_> {
    table_of(
        lua,
        &[
            ("tobit", unary(lua, |x| x)),
            ("bnot", unary(lua, |x| !x)),
            ("band", fold(lua, |x, y| x & y)),
            ("bor", fold(lua, |x, y| x | y)),
            ("bxor", fold(lua, |x, y| x ^ y)),
            ("lshift", shift(lua, |x, by| x << by)),
            ("rshift", shift(lua, |x, by| (x.cast_unsigned() >> by).cast_signed())),
            ("arshift", shift(lua, |x, by| x >> by)),
            ("rol", shift(lua, i32::rotate_left)),
            ("ror", shift(lua, i32::rotate_right)),
            ("bswap", unary(lua, i32::swap_bytes)),
            ("tohex", lua.function(to_hex)),
        ],
    )
}

fn unary(lua: &Frame, apply: fn(i32) -> i32) -> Value<'_> {
    lua.function(move |lua| lua.give(apply(bits(lua, 1))))
}

fn fold(lua: &Frame, apply: fn(i32, i32) -> i32) -> Value<'_> {
    lua.function(move |lua| {
        let others = (2..=lua.argument_count()).rev().map(|argument| bits(lua, argument));
        lua.give(others.fold(bits(lua, 1), apply))
    })
}

fn shift(lua: &Frame, apply: fn(i32, u32) -> i32) -> Value<'_> {
    lua.function(move |lua| lua.give(apply(bits(lua, 1), bits(lua, 2).cast_unsigned() & 31)))
}

/// A negative number of digits asks for capitals.
fn to_hex(lua: &Frame) -> Returned {
    let number = bits(lua, 1);
    let digits = if lua.argument_count() < 2 { 8 } else { bits(lua, 2) };
    let all = if digits < 0 { format!("{number:08X}") } else { format!("{number:08x}") };
    lua.give(&all[8 - digits.unsigned_abs().min(8) as usize..])
}
