//! What the blocking and multi-key pops of lists and sorted sets share.

use std::time::Duration;

use super::{Args, Block, CommandError, CommandResult, Context};
use crate::number::parse_float;
use crate::resp::Request;
use crate::values::Kind;

/// How long a command may wait. Zero is for ever.
#[derive(Clone, Copy)]
pub(super) struct Timeout(Duration);

impl Timeout {
    /// Reads seconds, rounded up to a millisecond so that only zero means for ever.
    pub fn parse(cx: &Context<'_>, text: &[u8]) -> Result<Self, CommandError> {
        let seconds = parse_float(text).or_else(|| parse_hexadecimal(text));
        let millis = (seconds.ok_or(CommandError::TimeoutNotFloat)? * 1000.0).ceil();
        if millis < 0.0 {
            return Err(CommandError::TimeoutNegative);
        }
        if (millis as i64).checked_add(cx.db.unix_ms().max(1)).is_none() {
            return Err(CommandError::TimeoutOutOfRange);
        }
        Ok(Self(Duration::from_millis(millis as u64)))
    }

    /// Takes all of `key [key ...] timeout`.
    pub fn parse_after_keys<'a>(
        cx: &Context<'_>,
        args: &mut Args<'a>,
    ) -> Result<(impl Iterator<Item = &'a [u8]> + Clone + use<'a>, Self), CommandError> {
        let mut keys = args.rest();
        let timeout = Self::parse(cx, keys.next_back().ok_or(CommandError::Syntax)?)?;
        Ok((keys, timeout))
    }

    /// Waits until one of `keys` holds a `kind`, or replies with a null array if it may not.
    pub fn block<'k>(
        self,
        cx: &mut Context<'_>,
        keys: impl IntoIterator<Item = &'k [u8]>,
        kind: Kind,
    ) -> CommandResult {
        if cx.effects.may_block {
            cx.effects.block = Some(Block::new(keys, kind, self.0));
        } else {
            cx.reply.null_array();
        }
        Ok(())
    }
}

/// Redis reads timeouts as C does, which allows `0x10`.
fn parse_hexadecimal(text: &[u8]) -> Option<f64> {
    let digits = str::from_utf8(text.strip_prefix(b"0x")?).ok()?;
    u64::from_str_radix(digits, 16).ok().map(|number| number as f64)
}

/// The arguments of LMPOP and ZMPOP: `numkeys key [key ...] end [COUNT count]`.
pub(super) struct MultiPop<'a, End> {
    keys: Request<'a>,
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(
        args: &mut Args<'a>,
        parse_end: impl FnOnce(&mut Args<'a>) -> Result<End, CommandError>,
    ) -> Result<Self, CommandError> {
        let key_count = args.at_least(1, CommandError::KeyCountNotPositive)?;
        let keys = args.several(key_count).ok_or(CommandError::Syntax)?;
        let end = parse_end(args)?;
        let has_count = args.take("count");
        let count = if has_count { args.at_least(1, CommandError::CountNotPositive)? } else { 1 };
        args.finish()?;
        Ok(Self { keys, end, count })
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a, End> {
        self.keys.iter()
    }
}
