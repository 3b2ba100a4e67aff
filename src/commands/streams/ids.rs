//! Entry IDs as arguments.

use crate::commands::CommandError;
use crate::values::stream::Id;

const LONGEST_ID: usize = 127;

/// `ms-sequence`, or `ms` for the first ID of that millisecond.
#[inline]
pub fn exact(word: &[u8]) -> Result<Id, CommandError> {
    with_default_sequence(word, 0)
}

/// Checks them all before any is used, so that a bad one changes nothing.
pub fn all<'a>(
    words: impl Iterator<Item = &'a [u8]> + Clone,
) -> Result<impl Iterator<Item = Id> + Clone, CommandError> {
    words.clone().try_for_each(|word| exact(word).map(drop))?;
    Ok(words.filter_map(|word| exact(word).ok()))
}

/// Also `-` and `+`, for the lowest and the highest.
pub fn or_extreme(word: &[u8], default_sequence: u64) -> Result<Id, CommandError> {
    match word {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => with_default_sequence(word, default_sequence),
    }
}

/// The first ID of a range. A `(` leaves out the one that it names.
pub fn start(word: &[u8]) -> Result<Id, CommandError> {
    match word.strip_prefix(b"(") {
        Some(id) => exact(id)?.next().ok_or(CommandError::StreamInterval("start")),
        None => or_extreme(word, 0),
    }
}

/// The last ID of a range.
pub fn end(word: &[u8]) -> Result<Id, CommandError> {
    match word.strip_prefix(b"(") {
        Some(id) => (with_default_sequence(id, u64::MAX)?.previous())
            .ok_or(CommandError::StreamInterval("end")),
        None => or_extreme(word, u64::MAX),
    }
}

#[inline]
fn with_default_sequence(word: &[u8], sequence: u64) -> Result<Id, CommandError> {
    // Redis reads these as C does, which skips blanks.
    let number = |text: &str| text.trim_ascii_start().parse().ok();
    let parse = || {
        let text = str::from_utf8(word).ok().filter(|text| text.len() <= LONGEST_ID)?;
        Some(match text.split_once('-') {
            Some((ms, sequence)) => Id { ms: number(ms)?, sequence: number(sequence)? },
            None => Id { ms: number(text)?, sequence },
        })
    };
    parse().ok_or(CommandError::InvalidStreamId)
}

/// The ID that XADD is asked for.
#[derive(Clone, Copy)]
pub enum NewId {
    /// `*`
    Automatic,
    /// `ms-*`
    InMillisecond(u64),
    Exactly(Id),
}

impl NewId {
    #[inline]
    pub fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match word.strip_suffix(b"-*") {
            Some(ms) if !ms.contains(&b'-') => Ok(Self::InMillisecond(exact(ms)?.ms)),
            _ if word == b"*" => Ok(Self::Automatic),
            _ => exact(word).map(Self::Exactly),
        }
    }

    #[inline]
    pub fn after(self, last: Id, unix_ms: i64) -> Result<Id, CommandError> {
        let next = last.next().ok_or(CommandError::StreamExhausted)?;
        let id = match self {
            Self::Automatic => next.max(Id { ms: unix_ms.max(0).cast_unsigned(), sequence: 0 }),
            Self::InMillisecond(ms) if ms == next.ms => next,
            Self::InMillisecond(ms) => Id { ms, sequence: 0 },
            Self::Exactly(id) => id,
        };
        if id > last { Ok(id) } else { Err(CommandError::StreamIdTooSmall) }
    }
}
