//! `math.random`, with POSIX's `lrand48` generator, so that a seed gives the numbers it gives in Redis.

use std::cell::Cell;

use crate::scripting::lua::{Frame, Returned, Table};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 0xB;
/// `srand48` puts the seed above these 16 bits.
const LOW_SEED_BITS: u64 = 0x330E;

thread_local! {
    /// Only the low 48 bits count. As in Redis, it carries over from one script to the next.
    static STATE: Cell<u64> = Cell::new(fastrand::u64(..));
}

pub(super) fn install(lua: &Frame, math: Table<'_>) {
    lua.set(math, "random", lua.function(random));
    lua.set(math, "randomseed", lua.function(seed));
}

fn seed(lua: &Frame) -> Returned {
    STATE.set(u64::from(lua.integer_argument(1) as u32) << 16 | LOW_SEED_BITS);
    Returned::NOTHING
}

fn random(lua: &Frame) -> Returned {
    STATE.set(STATE.get().wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT));
    let top_31_bits = (STATE.get() >> 17) as i32 & i32::MAX;
    let fraction = f64::from(top_31_bits % i32::MAX) / f64::from(i32::MAX);
    let count = lua.argument_count();
    let bound = |number| lua.integer_argument(number) as i32;
    let (lowest, highest) = match count {
        0 => return lua.give(fraction),
        1 => (1, bound(1)),
        2 => (bound(1), bound(2)),
        _ => lua.fail("wrong number of arguments"),
    };
    if lowest > highest {
        lua.bad_argument(count, "interval is empty");
    }
    let width = highest.wrapping_sub(lowest).wrapping_add(1);
    lua.give((fraction * f64::from(width)).floor() + f64::from(lowest))
}
