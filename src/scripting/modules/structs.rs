//! `struct`: packs numbers and strings as C lays them out, by a format such as `>I2c0`.

use super::{MOST_RESULTS, table_of};
use crate::scripting::lua::{Frame, Returned, Table, Value, c_unsigned_long_of, until_zero};

const WIDEST_INTEGER: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// With a size of 0, all of a string to pack, or as much as the last number unpacked says.
    Characters,
    /// A string that ends with a zero byte.
    Terminated,
}

struct Format<'a> {
    lua: &'a Frame,
    rest: &'a [u8],
    is_big_endian: bool,
    alignment: usize,
}

impl<'a> Format<'a> {
    /// The format that is the first argument.
    fn new(lua: &'a Frame) -> Self {
        let rest = until_zero(lua.string_argument(1));
        Self { lua, rest, is_big_endian: cfg!(target_endian = "big"), alignment: 1 }
    }

    /// The next field, where it starts if the one before ended at `offset`, and its size.
    fn next(&mut self, offset: usize) -> Option<(Field, usize, usize)> {
        let (field, size) = loop {
            let &letter = self.rest.split_off_first()?;
            let integer = if letter.is_ascii_lowercase() { Field::Signed } else { Field::Unsigned };
            match letter {
                b' ' => {}
                b'<' | b'>' => self.is_big_endian = letter == b'>',
                b'!' => match self.count(8) {
                    alignment if alignment.is_power_of_two() => self.alignment = alignment,
                    other => self.lua.fail(format_args!("alignment {other} is not a power of 2")),
                },
                b'b' | b'B' => break (integer, 1),
                b'h' | b'H' => break (integer, 2),
                b'l' | b'L' | b'T' => break (integer, 8),
                b'i' | b'I' => match self.count(4) {
                    size @ ..=WIDEST_INTEGER => break (integer, size),
                    size => self.lua.fail(format_args!(
                        "integral size {size} is larger than limit of {WIDEST_INTEGER}"
                    )),
                },
                b'f' => break (Field::Float, 4),
                b'd' => break (Field::Float, 8),
                b'x' => break (Field::Padding, 1),
                b'c' => break (Field::Characters, self.count(1)),
                b's' => break (Field::Terminated, 0),
                _ => {
                    let problem = [b"invalid format option '", &[letter][..], b"'"].concat();
                    self.lua.bad_argument(1, problem)
                }
            }
        };
        let alignment = if field == Field::Characters { 1 } else { size.clamp(1, self.alignment) };
        // Redis pads by a mask, which for a size such as 3 is not to the next multiple.
        let mask = alignment - 1;
        Some((field, offset + ((alignment - (offset & mask)) & mask), size))
    }

    fn count(&mut self, default: usize) -> usize {
        let length = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let Some(digits @ [_, ..]) = self.rest.split_off(..length) else { return default };
        let count = String::from_utf8_lossy(digits).parse::<i32>();
        count.unwrap_or_else(|_| self.lua.fail("integral size overflow")) as usize
    }

    /// Converts between little-endian and the format's order.
    fn reorder(&self, bytes: &mut [u8]) {
        if self.is_big_endian {
            bytes.reverse();
        }
    }
}

pub(super) fn table(lua: &Frame) -> Table<'_> {
    table_of(
        lua,
        &[
            ("pack", lua.function(pack)),
            ("unpack", lua.function(unpack)),
            ("size", lua.function(size)),
        ],
    )
}

fn pack(lua: &Frame) -> Returned {
    let mut format = Format::new(lua);
    // Redis reports a missing argument as nil.
    let _ = lua.give(Value::Nil);
    let mut out = Vec::new();
    let mut argument = 1;
    while let Some((field, start, size)) = format.next(out.len()) {
        out.resize(start, 0);
        argument += i32::from(field != Field::Padding);
        match field {
            Field::Padding => out.push(0),
            Field::Characters | Field::Terminated => {
                let text = lua.string_argument(argument);
                let part = if size == 0 { Some(text) } else { text.get(..size) };
                // Redis's message, too, has the number of the next argument.
                out.extend(
                    part.unwrap_or_else(|| lua.bad_argument(argument + 1, "string too short")),
                );
                out.extend((field == Field::Terminated).then_some(0));
            }
            Field::Signed | Field::Unsigned | Field::Float => {
                out.extend(bits_of(lua.number_argument(argument), field, size).to_le_bytes());
                out.resize(start + size, 0);
                format.reorder(&mut out[start..]);
            }
        }
        lua.check_size(out.len());
    }
    lua.give(&out[..])
}

fn bits_of(number: f64, field: Field, size: usize) -> u64 {
    match field {
        Field::Float if size == 4 => (number as f32).to_bits().into(),
        Field::Float => number.to_bits(),
        _ => c_unsigned_long_of(number),
    }
}

/// Returns last where the unread data starts, counting from 1.
fn unpack(lua: &Frame) -> Returned {
    let mut format = Format::new(lua);
    let data = lua.string_argument(2);
    let too_short = || -> ! { lua.bad_argument(2, "data string too short") };
    let Some(mut offset) = (lua.integer_argument_or(3, 1) as usize).checked_sub(1) else {
        lua.bad_argument(3, "offset must be 1 or greater")
    };
    if offset > data.len() && !format.rest.is_empty() {
        too_short();
    }
    let mut values = Vec::new();
    while let Some((field, start, mut size)) = format.next(offset) {
        let rest = data.get(start..).unwrap_or_else(|| too_short());
        if field == Field::Terminated {
            let end = memchr::memchr(0, rest);
            size = end.unwrap_or_else(|| lua.fail("unfinished string in data")) + 1;
        } else if field == Field::Characters && size == 0 {
            let previous = values.pop().and_then(|value| lua.to_number(value));
            let previous =
                previous.unwrap_or_else(|| lua.fail("format 'c0' needs a previous size"));
            size = c_unsigned_long_of(previous) as usize;
        }
        let bytes = rest.get(..size).unwrap_or_else(|| too_short());
        match field {
            _ if values.len() == MOST_RESULTS => lua.fail("stack overflow (too many results)"),
            Field::Padding => {}
            Field::Characters => values.push(Value::String(bytes)),
            Field::Terminated => values.push(Value::String(&bytes[..size - 1])),
            _ => values.push(Value::Number(read_number(field, bytes, &format))),
        }
        offset = start + size;
    }
    values.push(Value::Number(offset.wrapping_add(1).cast_signed() as f64));
    lua.give_all(&values)
}

fn read_number(field: Field, bytes: &[u8], format: &Format<'_>) -> f64 {
    let mut wide = [0; WIDEST_INTEGER];
    wide[..bytes.len()].copy_from_slice(bytes);
    format.reorder(&mut wide[..bytes.len()]);
    let bits = u64::from_le_bytes(std::array::from_fn(|at| wide[at]));
    // The sign bit and all above it. As in Redis, the shift wraps for a size over 8.
    let sign = u64::MAX.wrapping_shl((8 * bytes.len() as u32).wrapping_sub(1));
    match field {
        Field::Float if bytes.len() == 4 => f32::from_bits(bits as u32).into(),
        Field::Float => f64::from_bits(bits),
        Field::Signed if bits & sign != 0 => (bits | sign).cast_signed() as f64,
        _ => bits as f64,
    }
}

fn size(lua: &Frame) -> Returned {
    let mut format = Format::new(lua);
    let mut end = 0;
    while let Some((field, start, size)) = format.next(end) {
        match field {
            Field::Terminated => lua.bad_argument(1, "option 's' has no fixed size"),
            Field::Characters if size == 0 => lua.bad_argument(1, "option 'c0' has no fixed size"),
            _ => end = start + size,
        }
    }
    lua.give(end as f64)
}
