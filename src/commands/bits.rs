//! Commands that treat a string as an array of bits.

use super::Needs::{Key, Read, Write};
use super::strings::{inclusive_range, padded};
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::number::parse_integer;
use crate::store::{Event, Expiry};
use crate::values::{Kind, Value, bitmap};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns one bit of a string.
    "getbit" "key offset", Exactly(3), READONLY | FAST, [Read.at(1)] => getbit;
    /// Sets one bit of a string, and returns what it was.
    "setbit" "key offset value", Exactly(4), WRITE | DENYOOM, [Write.at(1)] => setbit;
    /// Counts the bits that are set.
    "bitcount" "key [start end [BYTE | BIT]]", AtLeast(2), READONLY, [Read.at(1)] => bitcount;
    /// Finds the first bit that is set, or that is clear.
    "bitpos" "key bit [start [end [BYTE | BIT]]]", AtLeast(3), READONLY, [Read.at(1)] => bitpos;
    /// Combines strings bit by bit, and stores the result.
    "bitop" "<AND | OR | XOR | NOT> destkey key [key ...]", AtLeast(4), WRITE | DENYOOM, [Key.at(2).overwrites(), Read.from(3).reads()] => bitop;
};

pub(super) const SETBIT: Event = Event::string("setbit");

/// An offset counted in units of `width` bits, which must fall within the `longest` string.
pub(super) fn parse_offset(text: &[u8], width: u32, longest: usize) -> Result<usize, CommandError> {
    parse_integer(text)
        .and_then(|count| usize::try_from(count.checked_mul(width.into())?).ok())
        .filter(|offset| offset / 8 < longest)
        .ok_or(CommandError::BitOffset)
}

fn getbit(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let offset = parse_offset(args.bytes()?, 1, cx.longest_string())?;
    cx.reply.flag(bitmap::bit(cx.db.string(key)?.unwrap_or_default(), offset));
    Ok(())
}

fn parse_bit(number: i64) -> Option<bool> {
    matches!(number, 0 | 1).then_some(number == 1)
}

fn setbit(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let offset = parse_offset(args.bytes()?, 1, cx.longest_string())?;
    let new = args.integer().ok().and_then(parse_bit).ok_or(CommandError::NotBit)?;
    let (string, grows) = padded(&mut cx.db, key, offset / 8 + 1)?;
    let old = bitmap::bit(string, offset);
    if old != new {
        string[offset / 8] ^= bitmap::mask_of(offset);
    }
    if old != new || grows {
        cx.db.changed(key, SETBIT);
    }
    cx.reply.flag(old);
    Ok(())
}

/// How many bits one step of a range is.
fn parse_unit(word: Option<&[u8]>) -> Result<usize, CommandError> {
    match word.map(Keyword::new).as_ref().map(Keyword::as_bytes) {
        None | Some(b"byte") => Ok(8),
        Some(b"bit") => Ok(1),
        Some(_) => Err(CommandError::Syntax),
    }
}

fn bitcount(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let Some(string) = cx.db.string(args.bytes()?)? else {
        cx.reply.count(0);
        return Ok(());
    };
    let (start, end) = match args.remaining() {
        0 => (0, -1),
        2 | 3 => (args.integer()?, args.integer()?),
        _ => return Err(CommandError::Syntax),
    };
    // Redis answers for a backward range before it looks at the unit.
    let unit = if end < start && start < 0 { 1 } else { parse_unit(args.optional())? };
    let range = inclusive_range(start, end, string.len() * 8 / unit);
    cx.reply.count(bitmap::count_ones(string, range.start * unit..range.end * unit));
    Ok(())
}

fn bitpos(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let wanted = parse_bit(args.integer()?).ok_or(CommandError::BitArgument)?;
    let Some(string) = cx.db.string(key)? else {
        cx.reply.integer(if wanted { -1 } else { 0 });
        return Ok(());
    };
    if args.remaining() > 3 {
        return Err(CommandError::Syntax);
    }
    let start = if args.remaining() > 0 { args.integer()? } else { 0 };
    let (end, unit) = (args.optional(), parse_unit(args.optional())?);
    let end = end.map(|end| parse_integer(end).ok_or(CommandError::NotInteger)).transpose()?;
    let length = string.len() * 8 / unit;
    // Unlike the other commands, this one moves a start before the string to 0 in every case.
    let start = if start < 0 { (start + length as i64).max(0) } else { start };
    let range = inclusive_range(start, end.unwrap_or(-1), length);
    let bits = range.start * unit..range.end * unit;
    let padding = (!wanted && end.is_none() && !bits.is_empty()).then_some(bits.end);
    let found = bitmap::position(string, bits, wanted).or(padding);
    cx.reply.integer(found.map_or(-1, |offset| offset as i64));
    Ok(())
}

fn bitop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (operator, destination, keys) = (Keyword::new(args.bytes()?), args.bytes()?, args.rest());
    let operate: fn(&[&[u8]]) -> Vec<u8> = match operator.as_bytes() {
        b"and" => |sources| bitmap::combine(sources, |a, b| a & b),
        b"or" => |sources| bitmap::combine(sources, |a, b| a | b),
        b"xor" => |sources| bitmap::combine(sources, |a, b| a ^ b),
        b"not" if keys.len() == 1 => |sources| sources[0].iter().map(|byte| !byte).collect(),
        b"not" => return Err(CommandError::BitopNot),
        _ => return Err(CommandError::Syntax),
    };
    cx.db.counts_hits = true;
    let values = cx.db.read_many(keys, &[Kind::String])?.into_iter();
    let sources: Vec<_> =
        values.map(|value| value.and_then(|value| value.as_string()).unwrap_or_default()).collect();
    let result = operate(&sources);
    cx.reply.count(result.len());
    if result.is_empty() {
        cx.db.delete(destination);
    } else {
        cx.db.set(destination, Value::String(result), Expiry::Never);
        cx.db.changed(destination, Event::string("set"));
    }
    Ok(())
}
