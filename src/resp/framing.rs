//! The lines that say how many arguments a request has, and how long each is.
//!
//! Each function is given the input from the start of a line on. It returns `None` until that line
//! is whole, and then what the line says and its length.

use crate::number::parse_integer;
use crate::words;

/// The longest inline command, or line that declares a length.
pub(super) const LONGEST_LINE: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub longest_argument: usize,
    /// Strangers get ten arguments of 16 kB, and are parsed one request at a time.
    pub authenticated: bool,
}

impl RequestLimits {
    /// For requests that have been accepted once already.
    pub const NONE: Self = Self { longest_argument: usize::MAX, authenticated: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("too big inline request")]
    InlineTooLong,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    CountLineTooLong,
    #[error("too big bulk count string")]
    LengthLineTooLong,
    #[error("invalid multibulk length")]
    InvalidCount,
    #[error("invalid bulk length")]
    InvalidLength,
    #[error("unauthenticated multibulk length")]
    CountBeforeAuth,
    #[error("unauthenticated bulk length")]
    LengthBeforeAuth,
    #[error("expected '$', got '{}'", .0.escape_ascii())]
    ExpectedBulk(u8),
    #[error("bulk data does not end where its length says")]
    UnterminatedBulk,
}

type Line<T> = Result<Option<(T, usize)>, ProtocolError>;

/// A line such as `*3`.
#[inline(always)]
pub(super) fn count_line(input: &[u8], limits: RequestLimits) -> Line<usize> {
    let line = number_line(input, ProtocolError::CountLineTooLong)?;
    let Some((count, line_length)) = line else { return Ok(None) };
    let count = count.filter(|&count| count <= i64::from(i32::MAX));
    let count = count.ok_or(ProtocolError::InvalidCount)?;
    if count > 10 && !limits.authenticated {
        return Err(ProtocolError::CountBeforeAuth);
    }
    Ok(Some((usize::try_from(count).unwrap_or(0), line_length)))
}

/// A line such as `$12`.
#[inline(always)]
pub(super) fn length_line(input: &[u8], limits: RequestLimits) -> Line<usize> {
    let line = number_line(input, ProtocolError::LengthLineTooLong)?;
    let Some((length, line_length)) = line else { return Ok(None) };
    if input[0] != b'$' {
        return Err(ProtocolError::ExpectedBulk(input[0]));
    }
    let length = length.and_then(|length| usize::try_from(length).ok());
    let length = length.filter(|&length| length <= limits.longest_argument);
    let length = length.ok_or(ProtocolError::InvalidLength)?;
    if length > 16 << 10 && !limits.authenticated {
        return Err(ProtocolError::LengthBeforeAuth);
    }
    Ok(Some((length, line_length)))
}

/// The empty line that follows a word of a declared length. Gives only its own length.
#[inline(always)]
pub(super) fn word_end(input: &[u8]) -> Result<Option<usize>, ProtocolError> {
    match input.first_chunk() {
        Some(end @ b"\r\n") => Ok(Some(end.len())),
        Some(_) => Err(ProtocolError::UnterminatedBulk),
        None => Ok(None),
    }
}

/// The words of an inline command.
pub(super) fn inline_line(input: &[u8]) -> Line<Vec<Vec<u8>>> {
    match memchr::memchr(b'\n', input) {
        Some(end) => {
            let words = words::split(&input[..end]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
            Ok(Some((words, end + 1)))
        }
        None if input.len() > LONGEST_LINE => Err(ProtocolError::InlineTooLong),
        None => Ok(None),
    }
}

#[inline(always)]
fn number_line(input: &[u8], too_long: ProtocolError) -> Line<Option<i64>> {
    let digit = |byte: u8| i64::from(byte - b'0');
    match *input {
        [_, ones @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((Some(digit(ones)), 4))),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
            Ok(Some((Some(digit(tens) * 10 + digit(ones)), 5)))
        }
        _ => match memchr::memchr(b'\r', input) {
            Some(end) if end + 1 < input.len() => {
                Ok(Some((input.get(1..end).and_then(parse_integer), end + 2)))
            }
            None if input.len() > LONGEST_LINE => Err(too_long),
            _ => Ok(None),
        },
    }
}
