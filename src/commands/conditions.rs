//! Conditions on a string's content, for compare-and-set and compare-and-delete.

use xxhash_rust::xxh3::Xxh3Default;

use super::Needs::{Read, ReadIf};
use super::{Args, Command, CommandError, CommandResult, Context, Handler, Keyword};
use crate::command_table;
use crate::store::{Db, TextView};
use crate::values::{Kind, PartResult};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Returns the XXH3 hash of a string, as IFDEQ and IFDNE take it.
    "digest" "key", Exactly(2), READONLY | FAST, [Read.at(1)] => digest;
    /// Deletes a key, perhaps only if its string meets a condition.
    "delex" "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]", AtLeast(2), WRITE | FAST, [ReadIf(|request| request.len() > 2).at(1).deletes()] => delex;
    /// Deletes a key if it holds this string.
    "delifeq" "key value", Exactly(3), WRITE | FAST, [Read.at(1).removes_key()] => delifeq;
};

const DIGEST_DIGITS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    Equal,
    Unequal,
    DigestEqual,
    DigestUnequal,
}

impl Condition {
    /// By the option's name, in lower case.
    #[inline]
    pub fn of_option(option: &[u8]) -> Option<Self> {
        match option {
            b"ifeq" => Some(Self::Equal),
            b"ifne" => Some(Self::Unequal),
            b"ifdeq" => Some(Self::DigestEqual),
            b"ifdne" => Some(Self::DigestUnequal),
            _ => None,
        }
    }

    /// A missing key is unequal to everything.
    pub fn holds(self, db: &mut Db<'_>, key: &[u8], operand: &[u8]) -> Result<bool, CommandError> {
        let is_equal = match db.text(key)? {
            None => false,
            Some(string) if matches!(self, Self::Equal | Self::Unequal) => equals(string, operand)?,
            Some(_) if operand.len() != DIGEST_DIGITS => return Err(CommandError::DigestLength),
            Some(string) => digest_of(string)?.as_bytes().eq_ignore_ascii_case(operand),
        };
        Ok(is_equal == matches!(self, Self::Equal | Self::DigestEqual))
    }
}

fn equals(mut string: TextView<'_>, mut other: &[u8]) -> PartResult<bool> {
    if string.text.len() != other.len() {
        return Ok(false);
    }
    string.text.visit_while(&mut string.parts, 0..other.len(), |piece| {
        other.strip_prefix(piece).map(|rest| other = rest).is_some()
    })?;
    Ok(other.is_empty())
}

fn digest_of(mut string: TextView<'_>) -> PartResult<String> {
    let mut hasher = Xxh3Default::new();
    string.text.visit_while(&mut string.parts, 0..string.text.len(), |piece| {
        hasher.update(piece);
        true
    })?;
    Ok(format!("{:0DIGEST_DIGITS$x}", hasher.digest()))
}

fn digest(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.bulk_or_null(cx.db.text(args.bytes()?)?.map(digest_of).transpose()?);
    Ok(())
}

fn delex(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    if !matches!(args.remaining(), 0 | 2) {
        return Err(args.wrong_arity());
    }
    let applies = match (cx.db.peek(key).map(|entry| entry.kind()), args.optional()) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(Kind::String), Some(option)) => Condition::of_option(Keyword::new(option).as_bytes())
            .ok_or(CommandError::UnknownCondition)?
            .holds(&mut cx.db, key, args.bytes()?)?,
        (Some(_), Some(_)) => return Err(CommandError::ConditionOnOtherType),
    };
    delete_if(cx, key, applies);
    Ok(())
}

fn delifeq(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let applies = Condition::Equal.holds(&mut cx.db, key, args.bytes()?)?;
    delete_if(cx, key, applies);
    Ok(())
}

fn delete_if(cx: &mut Context<'_>, key: &[u8], applies: bool) {
    if applies {
        cx.db.delete(key);
        cx.effects.propagate_as([b"DEL", key]);
    }
    cx.reply.flag(applies);
}
