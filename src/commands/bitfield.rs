//! BITFIELD: integers of any width, at any bit of a string.

use super::Needs::{Read, Write};
use super::bits::{SETBIT, parse_offset};

use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::number::parse_integer;
use crate::resp::Request;
use crate::values::parts::or_roll_back;
use crate::values::{PartResult, Parts, Text, Value, bitmap, string};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Reads, sets and adds to integers packed in a string.
    "bitfield" "key [GET encoding offset | [OVERFLOW <WRAP | SAT | FAIL>] <SET encoding offset value | INCRBY encoding offset increment> ...]", AtLeast(2), WRITE | DENYOOM, [Write.at(1).reads().when(only_gets)] => |cx, args| bitfield(cx, args, true);
    /// Reads integers packed in a string.
    "bitfield_ro" "key [GET encoding offset ...]", AtLeast(2), READONLY | FAST, [Read.at(1)] => |cx, args| bitfield(cx, args, false);
};

/// An argument that merely looks like SET or INCRBY is an error in any case.
fn only_gets(request: Request<'_>) -> bool {
    !request.skip(2).iter().any(|word| matches!(Keyword::new(word).as_bytes(), b"set" | b"incrby"))
}

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    width: u32,
    is_signed: bool,
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

impl Field {
    fn parse(args: &mut Args<'_>, longest: usize) -> Result<Self, CommandError> {
        let encoding = args.bytes()?.split_first();
        let (is_signed, width) = match encoding.map(|(sign, width)| (sign, parse_integer(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width as u32),
            Some((b'u', Some(width @ 1..=63))) => (false, width as u32),
            _ => return Err(CommandError::BitfieldType),
        };
        let offset = match args.bytes()? {
            [b'#', index @ ..] => parse_offset(index, width, longest)?,
            offset => parse_offset(offset, 1, longest)?,
        };
        Ok(Self { offset, width, is_signed })
    }

    /// The number that the low bits stand for.
    fn wrap(self, bits: u64) -> i64 {
        let spare = 64 - self.width;
        let high = bits << spare;
        if self.is_signed { high.cast_signed() >> spare } else { (high >> spare).cast_signed() }
    }

    /// The bytes that hold it.
    fn bytes(self) -> std::ops::Range<usize> {
        self.offset / 8..(self.offset + self.width as usize).div_ceil(8)
    }

    /// Its number, and the bytes that hold it followed by zeros.
    fn read(self, string: Text<'_>, parts: &mut Parts<'_>) -> PartResult<(i64, [u8; 16])> {
        let mut window = [0; 16];
        string.read(parts, self.offset / 8, &mut window[..self.bytes().len()])?;
        Ok((self.wrap(bitmap::field(&window, self.offset % 8, self.width)), window))
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i64> {
        let largest = (1 << (self.width - u32::from(self.is_signed))) - 1;
        let nearest = number.clamp(if self.is_signed { -largest - 1 } else { 0 }, largest);
        match overflow {
            Overflow::Wrap => Some(self.wrap(number as u64)),
            Overflow::Saturate => Some(nearest as i64),
            Overflow::Fail => (nearest == number).then_some(nearest as i64),
        }
    }
}

/// The arguments are read twice, to check them all and then to act, which needs no allocation.
fn for_each_operation(
    mut args: Args<'_>,
    longest: usize,
    mut each: impl FnMut(Field, Action, Overflow) -> PartResult<()>,
) -> CommandResult {
    let mut overflow = Overflow::Wrap;
    while let Some(word) = args.keyword() {
        let field = |args: &mut Args<'_>| Field::parse(args, longest);
        match (word.as_bytes(), args.remaining()) {
            (b"get", 2..) => each(field(&mut args)?, Action::Get, overflow)?,
            (b"set", 3..) => each(field(&mut args)?, Action::Set(args.integer()?), overflow)?,
            (b"incrby", 3..) => each(field(&mut args)?, Action::Add(args.integer()?), overflow)?,
            (b"overflow", _) => {
                overflow = match Keyword::new(args.bytes()?).as_bytes() {
                    b"wrap" => Overflow::Wrap,
                    b"sat" => Overflow::Saturate,
                    b"fail" => Overflow::Fail,
                    _ => return Err(CommandError::BitfieldOverflow),
                }
            }
            _ => return Err(CommandError::Syntax),
        }
    }
    Ok(())
}

fn bitfield(cx: &mut Context<'_>, args: &mut Args<'_>, may_write: bool) -> CommandResult {
    let (key, longest) = (args.bytes()?, cx.longest_string());
    let (mut count, mut written_length) = (0, 0);
    for_each_operation(args.clone(), longest, |field, action, _| {
        count += 1;
        if !matches!(action, Action::Get) {
            written_length = written_length.max(field.bytes().end);
        }
        Ok(())
    })?;
    cx.reply.array(count);
    if written_length == 0 {
        cx.db.counts_hits = true;
        let (string, mut parts) =
            cx.db.text(key)?.map_or((Text::default(), Parts::none()), |it| (it.text, it.parts));
        return for_each_operation(args.clone(), longest, |field, _, _| {
            field.read(string, &mut parts).map(|(number, _)| cx.reply.integer(number))
        });
    }
    if !may_write {
        return Err(CommandError::BitfieldReadOnly);
    }
    let is_changed = cx.db.modify_string(key, |value, parts| {
        // With its part read first, a single field cannot fail. Several are undone together.
        or_roll_back(value, count > 1 && value.is_in_parts(), |value| {
            let mut is_changed = false;
            for_each_operation(args.clone(), longest, |field, action, overflow| {
                let (answer, has_written) = apply(value, parts, field, action, overflow)?;
                is_changed |= has_written;
                match answer {
                    Some(number) => cx.reply.integer(number),
                    None => cx.reply.null(),
                }
                Ok(())
            })?;
            if Text::of(value).unwrap_or_default().len() < written_length {
                string::write(value, parts, written_length, &[])?;
                is_changed = true;
            }
            Ok::<_, CommandError>(is_changed)
        })
    })?;
    if is_changed {
        cx.db.changed(key, SETBIT);
    }
    Ok(())
}

/// Returns the answer, unless the number would overflow, and whether the string has changed.
fn apply(
    string: &mut Value,
    parts: &mut Parts<'_>,
    field: Field,
    action: Action,
    overflow: Overflow,
) -> PartResult<(Option<i64>, bool)> {
    let (old, mut window) = field.read(Text::of(string).unwrap_or_default(), parts)?;
    let wanted = match action {
        Action::Get => old.into(),
        Action::Set(number) if field.is_signed => number.into(),
        Action::Set(number) => number.cast_unsigned().into(),
        Action::Add(step) => i128::from(old) + i128::from(step),
    };
    let Some(new) = field.fit(wanted, overflow) else { return Ok((None, false)) };
    if new != old {
        bitmap::set_field(&mut window, field.offset % 8, field.width, new.cast_unsigned());
        string::write(string, parts, field.offset / 8, &window[..field.bytes().len()])?;
    }
    Ok((Some(if matches!(action, Action::Set(_)) { old } else { new }), new != old))
}
