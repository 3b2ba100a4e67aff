//! A client's unexecuted input, parsed in place.
//!
//! Parsing resumes where it stopped, so a request that arrives in many pieces is scanned once.
//! A declared length allocates nothing: the buffer grows only as bytes arrive.

use super::request::{Request, Span};
use crate::number::parse_integer;
use crate::words;

/// The longest inline command, or line that declares a length.
const LONGEST_LINE: usize = 64 << 10;
const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct RequestLimits {
    pub longest_argument: usize,
    /// Strangers get ten arguments of 16 kB, and are parsed one request at a time.
    pub authenticated: bool,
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

/// Where a parsed request ends.
#[derive(Clone, Copy, Default)]
struct End {
    span: usize,
    byte: usize,
}

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    /// The complete requests, of which the first `executed` are done with.
    ends: Vec<End>,
    executed: usize,
    /// Where the first unexecuted request starts.
    start: End,
    /// The first byte not yet parsed.
    cursor: usize,
    /// Arguments still to come in the request being parsed.
    missing: usize,
    /// Whether the last read used all the room it had.
    was_filled: bool,
}

impl Inbox {
    /// The buffer to append received bytes to. It has room for some.
    pub fn room(&mut self) -> &mut Vec<u8> {
        // Moving what is left only when it is the smaller part keeps a deep pipeline linear.
        if self.start.byte >= self.pending_bytes() {
            self.discard_executed();
        }
        let grown = if self.was_filled { self.bytes.capacity() * 2 } else { 0 };
        self.bytes.reserve(grown.clamp(SMALLEST_READ, LARGEST_READ));
        &mut self.bytes
    }

    /// Parses on until `wanted` requests are ready or the input ends, and says how many are.
    /// A fault is reported only once the requests before it have been executed.
    pub fn parse(&mut self, wanted: usize, limits: RequestLimits) -> Result<usize, ProtocolError> {
        self.was_filled = self.bytes.len() == self.bytes.capacity();
        if self.ready() == 0 {
            self.forget_executed_spans();
        }
        let wanted = if limits.authenticated { wanted } else { 1 };
        while self.ready() < wanted {
            match self.parse_one(limits) {
                Ok(true) => {}
                Err(error) if self.ready() == 0 => return Err(error),
                Ok(false) | Err(_) => break,
            }
        }
        Ok(self.ready())
    }

    /// How many parsed requests await execution.
    #[inline]
    pub fn ready(&self) -> usize {
        self.ends.len() - self.executed
    }

    /// The parsed requests that await execution, oldest first.
    #[inline]
    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        self.ends[self.executed..].iter().scan(self.start.span, |first, end| {
            let spans = &self.spans[std::mem::replace(first, end.span)..end.span];
            Some(Request { bytes: &self.bytes, spans })
        })
    }

    /// Marks the oldest `count` requests as executed.
    pub fn consume(&mut self, count: usize) {
        if count > 0 {
            self.executed += count;
            self.start = self.ends[self.executed - 1];
        }
    }

    /// Bytes received and not yet executed.
    pub fn pending_bytes(&self) -> usize {
        self.bytes.len() - self.start.byte
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    /// Gives back memory beyond `keep` bytes, if little of it is in use.
    pub fn shrink(&mut self, keep: usize) {
        if self.heap_bytes() > keep && self.pending_bytes() < self.bytes.capacity() / 4 {
            self.discard_executed();
            self.bytes.shrink_to_fit();
            self.spans.shrink_to_fit();
            self.ends.shrink_to_fit();
        }
    }

    fn forget_executed_spans(&mut self) {
        let forgotten = std::mem::take(&mut self.start.span);
        self.spans.drain(..forgotten);
        self.ends.drain(..std::mem::take(&mut self.executed));
        self.ends.iter_mut().for_each(|end| end.span -= forgotten);
    }

    fn discard_executed(&mut self) {
        let discarded = std::mem::take(&mut self.start.byte);
        if discarded > 0 {
            self.forget_executed_spans();
            self.bytes.drain(..discarded);
            self.cursor -= discarded;
            self.ends.iter_mut().for_each(|end| end.byte -= discarded);
            for span in &mut self.spans {
                *span = span.start - discarded..span.end - discarded;
            }
        }
    }

    /// Returns false when it needs more input.
    #[inline]
    fn parse_one(&mut self, limits: RequestLimits) -> Result<bool, ProtocolError> {
        if self.missing == 0 {
            match self.bytes.get(self.cursor) {
                None => return Ok(false),
                Some(b'*') => {}
                Some(_) => return self.parse_inline(),
            }
            let line = self.number_line(ProtocolError::CountLineTooLong)?;
            let Some((count, next)) = line else { return Ok(false) };
            let count = count.filter(|&count| count <= i64::from(i32::MAX));
            let count = count.ok_or(ProtocolError::InvalidCount)?;
            if count > 10 && !limits.authenticated {
                return Err(ProtocolError::CountBeforeAuth);
            }
            (self.cursor, self.missing) = (next, usize::try_from(count).unwrap_or(0));
        }
        while self.missing > 0 {
            let Some(span) = self.parse_bulk(limits)? else { return Ok(false) };
            self.cursor = span.end + 2;
            self.spans.push(span);
            self.missing -= 1;
        }
        self.end_request();
        Ok(true)
    }

    #[inline]
    fn parse_bulk(&self, limits: RequestLimits) -> Result<Option<Span>, ProtocolError> {
        let line = self.number_line(ProtocolError::LengthLineTooLong)?;
        let Some((length, start)) = line else { return Ok(None) };
        if self.bytes[self.cursor] != b'$' {
            return Err(ProtocolError::ExpectedBulk(self.bytes[self.cursor]));
        }
        let length = length.and_then(|length| usize::try_from(length).ok());
        let length = length.filter(|&length| length <= limits.longest_argument);
        let length = length.ok_or(ProtocolError::InvalidLength)?;
        if length > 16 << 10 && !limits.authenticated {
            return Err(ProtocolError::LengthBeforeAuth);
        }
        let end = start.saturating_add(length);
        match self.bytes.get(end..).and_then(|rest| rest.first_chunk()) {
            Some(b"\r\n") => Ok(Some(start..end)),
            Some(_) => Err(ProtocolError::UnterminatedBulk),
            None => Ok(None),
        }
    }

    /// Reads a line such as `$12\r\n` at the cursor: its number, if it has one, and where it ends.
    #[inline]
    fn number_line(
        &self,
        too_long: ProtocolError,
    ) -> Result<Option<(Option<i64>, usize)>, ProtocolError> {
        let rest = &self.bytes[self.cursor..];
        let digit = |byte: u8| i64::from(byte - b'0');
        match *rest {
            [_, ones @ b'0'..=b'9', b'\r', _, ..] => Ok(Some((Some(digit(ones)), self.cursor + 4))),
            [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _, ..] => {
                Ok(Some((Some(digit(tens) * 10 + digit(ones)), self.cursor + 5)))
            }
            _ => match memchr::memchr(b'\r', rest) {
                Some(end) if end + 1 < rest.len() => {
                    Ok(Some((rest.get(1..end).and_then(parse_integer), self.cursor + end + 2)))
                }
                None if rest.len() > LONGEST_LINE => Err(too_long),
                _ => Ok(None),
            },
        }
    }

    fn parse_inline(&mut self) -> Result<bool, ProtocolError> {
        let rest = &self.bytes[self.cursor..];
        let Some(length) = memchr::memchr(b'\n', rest) else {
            return if rest.len() > LONGEST_LINE {
                Err(ProtocolError::InlineTooLong)
            } else {
                Ok(false)
            };
        };
        let words = words::split(&rest[..length]).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        // Unquoting never lengthens a word, so the words fit where the line was.
        let mut next = self.cursor;
        for word in words {
            let span = next..next + word.len();
            self.bytes[span.clone()].copy_from_slice(&word);
            next = span.end;
            self.spans.push(span);
        }
        self.cursor += length + 1;
        self.end_request();
        Ok(true)
    }

    #[inline]
    fn end_request(&mut self) {
        if self.spans.len() > self.ends.last().map_or(0, |end| end.span) {
            self.ends.push(End { span: self.spans.len(), byte: self.cursor });
        } else if self.ready() == 0 {
            // An empty request gets no reply, and must not pile up.
            self.start.byte = self.cursor;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: RequestLimits = RequestLimits { longest_argument: 1 << 20, authenticated: true };

    fn parse_in_pieces(input: &[u8], piece: usize) -> Result<Vec<Vec<Vec<u8>>>, ProtocolError> {
        let (mut inbox, mut parsed) = (Inbox::default(), Vec::new());
        let mut take_one = |inbox: &mut Inbox| {
            let any = inbox.parse(3, LIMITS)? > 0;
            parsed.extend(inbox.requests().take(1).map(|r| r.iter().map(Vec::from).collect()));
            inbox.consume(usize::from(any));
            Ok(any)
        };
        for bytes in input.chunks(piece) {
            inbox.room().extend_from_slice(bytes);
            take_one(&mut inbox)?;
            inbox.shrink(0);
        }
        while take_one(&mut inbox)? {}
        Ok(parsed)
    }

    #[test]
    fn requests_parse_alike_however_they_are_cut() {
        let input = b"*2\r\n$4\r\nECHO\r\n$12\r\nhello\r\nworld\r\n\r\n*0\r\n*-1\r\n\
                      set k \"a\\x00 b\"\r\nping\n*1\r\n$0\r\n\r\n";
        let expected: [&[&[u8]]; 4] =
            [&[b"ECHO", b"hello\r\nworld"], &[b"set", b"k", b"a\0 b"], &[b"ping"], &[b""]];
        for piece in 1..=input.len() {
            assert_eq!(parse_in_pieces(input, piece).unwrap(), expected, "pieces of {piece}");
        }
    }

    #[test]
    fn faults_are_named() {
        let faults: [(&[u8], _); 7] = [
            (b"*x\r\n", ProtocolError::InvalidCount),
            (b"*3000000000\r\n", ProtocolError::InvalidCount),
            (b"*1\r\n$-1\r\n", ProtocolError::InvalidLength),
            (b"*1\r\n$2000000\r\n", ProtocolError::InvalidLength),
            (b"*1\r\n+a\r\n", ProtocolError::ExpectedBulk(b'+')),
            (b"*1\r\n$1\r\nabc\r\n", ProtocolError::UnterminatedBulk),
            (b"get \"a\r\n", ProtocolError::UnbalancedQuotes),
        ];
        for (input, fault) in faults {
            assert_eq!(parse_in_pieces(input, 64), Err(fault));
        }
        assert_eq!(parse_in_pieces(&[b'a'; 70_000], 4096), Err(ProtocolError::InlineTooLong));
    }

    #[test]
    fn a_declared_length_allocates_nothing() {
        let mut inbox = Inbox::default();
        inbox.room().extend_from_slice(b"*2000000000\r\n$1000000\r\nabc");
        assert_eq!(inbox.parse(1, LIMITS), Ok(0));
        inbox.room();
        assert!(inbox.heap_bytes() < 8192);
    }
}
