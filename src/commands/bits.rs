//! Commands that treat a string as an array of bits.

use std::ops::Range;
use std::sync::Arc;

use super::Needs::{Key, Read, Write};
use super::Reach;
use super::operands::{Group, Operands};
use super::strings::inclusive_range;
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::number::parse_integer;
use crate::resp::Request;
use crate::store::{Db, Event, Expiry, TextView};
use crate::values::{Kind, LongString, PartResult, Parts, Text, Value, bitmap, string};

/// BITOP holds this much of all its sources together.
const MOST_GATHERED_BYTES: usize = 4 << 20;

type Operator = fn(&[&[u8]]) -> Vec<u8>;

const AND: Operator = |sources| bitmap::combine(sources, |a, b| a & b);
const OR: Operator = |sources| bitmap::combine(sources, |a, b| a | b);
const XOR: Operator = |sources| bitmap::combine(sources, |a, b| a ^ b);

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns one bit of a string.
    "getbit" "key offset", Exactly(3), READONLY | FAST, [Read.at(1)], reach(Reach::Bit(2)) => getbit;
    /// Sets one bit of a string, and returns what it was.
    "setbit" "key offset value", Exactly(4), WRITE | DENYOOM, [Write.at(1)], reach(Reach::Bit(2)) => setbit;
    /// Counts the bits that are set.
    "bitcount" "key [start end [BYTE | BIT]]", AtLeast(2), READONLY, [Read.at(1)] => bitcount;
    /// Finds the first bit that is set, or that is clear.
    "bitpos" "key bit [start [end [BYTE | BIT]]]", AtLeast(3), READONLY, [Read.at(1)] => bitpos;
    /// Combines strings bit by bit, and stores the result.
    "bitop" "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]", AtLeast(4), WRITE | DENYOOM, [Key.at(2).overwrites(), Read.from(3).reads()] => bitop;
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
    let mut byte = [0];
    if let Some(mut view) = cx.db.text(key)? {
        view.text.read(&mut view.parts, offset / 8, &mut byte)?;
    }
    cx.reply.flag(bitmap::bit(&byte, offset % 8));
    Ok(())
}

fn parse_bit(number: i64) -> Option<bool> {
    matches!(number, 0 | 1).then_some(number == 1)
}

fn setbit(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let offset = parse_offset(args.bytes()?, 1, cx.longest_string())?;
    let new = args.integer().ok().and_then(parse_bit).ok_or(CommandError::NotBit)?;
    let is_changed = cx.db.modify_string(key, |value, parts| {
        let (text, mut byte) = (Text::of(value).unwrap_or_default(), [0]);
        text.read(parts, offset / 8, &mut byte)?;
        let old = bitmap::bit(&byte, offset % 8);
        cx.reply.flag(old);
        let is_changed = old != new || offset / 8 >= text.len();
        if is_changed {
            byte[0] ^= if old == new { 0 } else { bitmap::mask_of(offset) };
            string::write(value, parts, offset / 8, &byte)?;
        }
        Ok::<_, CommandError>(is_changed)
    })?;
    if is_changed {
        cx.db.changed(key, SETBIT);
    }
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

/// Shows `visit` each piece of a string that has some of `bits`, until it returns false. With the
/// piece come the offset of its first bit, and its share of `bits` counted from there.
fn visit_bits(
    string: Text<'_>,
    parts: &mut Parts<'_>,
    bits: Range<usize>,
    mut visit: impl FnMut(&[u8], usize, Range<usize>) -> bool,
) -> PartResult<()> {
    let mut next = bits.start / 8 * 8;
    string.visit_while(parts, bits.start / 8..bits.end.div_ceil(8), |piece| {
        let first = next;
        next += piece.len() * 8;
        visit(piece, first, bits.start.saturating_sub(first)..bits.end.min(next) - first)
    })
}

fn bitcount(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let Some(TextView { text: string, mut parts, .. }) = cx.db.text(args.bytes()?)? else {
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
    let mut count = 0;
    visit_bits(string, &mut parts, range.start * unit..range.end * unit, |piece, _, bits| {
        count += bitmap::count_ones(piece, bits);
        true
    })?;
    cx.reply.count(count);
    Ok(())
}

fn bitpos(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let wanted = parse_bit(args.integer()?).ok_or(CommandError::BitArgument)?;
    let Some(TextView { text: string, mut parts, .. }) = cx.db.text(key)? else {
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
    let mut found = None;
    visit_bits(string, &mut parts, bits, |piece, first_bit, bits| {
        found = bitmap::position(piece, bits, wanted).map(|offset| first_bit + offset);
        found.is_none()
    })?;
    cx.reply.integer(found.or(padding).map_or(-1, |offset| offset as i64));
    Ok(())
}

fn bitop(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (operator, destination, keys) = (Keyword::new(args.bytes()?), args.bytes()?, args.unread());
    let operate: Operator = match operator.as_bytes() {
        b"and" => AND,
        b"or" => OR,
        b"xor" => XOR,
        b"not" if keys.len() == 1 => |sources| sources[0].iter().map(|byte| !byte).collect(),
        b"not" => return Err(CommandError::BitopNot),
        b"diff" if keys.len() == 1 => return Err(CommandError::BitopOneSource("DIFF")),
        b"diff1" if keys.len() == 1 => return Err(CommandError::BitopOneSource("DIFF1")),
        b"andor" if keys.len() == 1 => return Err(CommandError::BitopOneSource("ANDOR")),
        b"diff" => |sources| first_with_others(sources, |first, others| first & !others),
        b"diff1" => |sources| first_with_others(sources, |first, others| !first & others),
        b"andor" => |sources| first_with_others(sources, |first, others| first & others),
        b"one" => set_in_exactly_one,
        _ => return Err(CommandError::Syntax),
    };
    cx.db.counts_hits = true;
    let stand_ins: &[Operator] = match operator.as_bytes() {
        b"and" => &[AND],
        b"xor" => &[XOR],
        // A bit that several sources have is in both of these.
        b"one" => &[OR, set_in_several],
        _ => &[OR],
    };
    let sources = sources(&mut cx.db, keys, stand_ins)?;
    let length = texts_of(&sources).map(Text::len).max().unwrap_or(0);
    cx.reply.count(length);
    if length == 0 {
        cx.db.delete(destination);
    } else {
        let result = combine(&sources, &mut cx.db.parts(), operate)?;
        cx.db.set(destination, result, Expiry::Never);
        cx.db.changed(destination, Event::string("set"));
    }
    Ok(())
}

/// The first group of sources. Any others are replaced by what each of `stand_ins` makes of them.
fn sources(
    db: &mut Db<'_>,
    keys: Request<'_>,
    stand_ins: &[Operator],
) -> Result<Group, CommandError> {
    let mut operands = Operands::new(keys, &[Kind::String]);
    let (mut sources, mut others) = (operands.next_group(db)?, Group::new());
    while operands.has_more() {
        let mut group = operands.next_group(db)?;
        group.append(&mut others);
        for &operate in stand_ins {
            others.push(Some(combine(&group, &mut db.parts(), operate)?.into()));
        }
    }
    sources.append(&mut others);
    Ok(sources)
}

fn texts_of(sources: &[Option<Arc<Value>>]) -> impl Iterator<Item = Text<'_>> {
    sources.iter().map(|source| source.as_deref().and_then(Text::of).unwrap_or_default())
}

/// Applies `operator` to the first source and the OR of the others.
fn first_with_others(sources: &[&[u8]], operator: impl Fn(u8, u8) -> u8) -> Vec<u8> {
    let others = OR(&sources[1..]);
    bitmap::combine(&[sources[0], &others], operator)
}

fn set_in_exactly_one(sources: &[&[u8]]) -> Vec<u8> {
    let length = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut in_one = vec![0; length];
    let mut in_any = vec![0; length];
    for source in sources {
        for ((in_one, in_any), byte) in in_one.iter_mut().zip(&mut in_any).zip(*source) {
            *in_one = *in_one & !byte | byte & !*in_any;
            *in_any |= byte;
        }
    }
    in_one
}

fn set_in_several(sources: &[&[u8]]) -> Vec<u8> {
    XOR(&[&OR(sources), &set_in_exactly_one(sources)])
}

/// Applies `operate` to one stretch of the sources after another.
fn combine(
    sources: &[Option<Arc<Value>>],
    parts: &mut Parts<'_>,
    operate: Operator,
) -> PartResult<Value> {
    let length = texts_of(sources).map(Text::len).max().unwrap_or(0);
    let stretch = parts.limits().largest_whole().min(MOST_GATHERED_BYTES.div_ceil(sources.len()));
    let mut result = LongString::new(parts);
    for start in (0..length).step_by(stretch) {
        let pieces = texts_of(sources).map(|source| {
            parts.make_room();
            source.gather(parts, start..start + stretch)
        });
        let pieces: Vec<_> = pieces.collect::<PartResult<_>>()?;
        let combined = operate(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)));
        if length <= stretch {
            return Ok(Value::String(combined));
        }
        result.append_parts(parts, &combined);
        parts.make_room();
    }
    if !parts.splits(length) {
        return Ok(Value::String(Text::Long(&result).gather(parts, 0..length)?.into_owned()));
    }
    Ok(Value::LongString(Box::new(result)))
}
