//! A client's unexecuted input, parsed in place.
//!
//! Parsing resumes where it stopped, so a request that arrives in many pieces is scanned once.
//! A declared length allocates nothing: the buffer grows as bytes arrive, or when it is told to.
//!
//! Input can be spilled to disk. Then new input follows it there, and the buffer has only the whole
//! requests that have been brought back.

use std::io;

use super::Reply;
use super::framing::{self, ProtocolError, RequestLimits};
use super::request::{Request, Span};
use super::spilled::Spilled;
use crate::spool::{ByteQueue, Spool};
use crate::words;

const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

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
    spilled: Option<Box<Spilled>>,
}

impl Inbox {
    /// The buffer to append received bytes to. It has room for some.
    pub fn room(&mut self) -> &mut Vec<u8> {
        self.discard_executed_if_cheap();
        let (buffer, wanted) = match &mut self.spilled {
            Some(spilled) => (&mut spilled.arriving, 4 * LARGEST_READ),
            None => {
                let grown = if self.was_filled { self.bytes.capacity() * 2 } else { 0 };
                (&mut self.bytes, grown.clamp(SMALLEST_READ, LARGEST_READ))
            }
        };
        buffer.reserve(wanted);
        buffer
    }

    /// Call after appending to [`Self::room`], even if nothing came.
    #[inline]
    pub fn note_received(&mut self) {
        if let Some(spilled) = &mut self.spilled {
            spilled.store_arrived();
        }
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

    /// Whether more input was probably waiting when it was last parsed.
    #[inline]
    pub fn was_filled(&self) -> bool {
        self.was_filled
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

    /// Bytes received and not yet executed, wherever they are.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.buffered_bytes() + self.spilled_bytes()
    }

    #[inline]
    pub fn spilled_bytes(&self) -> usize {
        self.spilled.as_ref().map_or(0, |spilled| spilled.queue.len())
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
            + self.spans.capacity() * size_of::<Span>()
            + self.ends.capacity() * size_of::<End>()
    }

    /// Gives back memory beyond `keep` bytes, if little of it is in use.
    #[inline]
    pub fn shrink(&mut self, keep: usize) {
        if self.heap_bytes() > keep && self.buffered_bytes() <= self.bytes.capacity() / 4 {
            self.discard_executed();
            self.bytes.shrink_to_fit();
            self.spans.shrink_to_fit();
            self.ends.shrink_to_fit();
        }
    }

    #[inline]
    fn buffered_bytes(&self) -> usize {
        self.bytes.len() - self.start.byte
    }

    /// Moving what is left only when it is the smaller part keeps a deep pipeline linear.
    #[inline]
    fn discard_executed_if_cheap(&mut self) {
        if self.start.byte >= self.buffered_bytes() {
            self.discard_executed();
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
            let line = framing::count_line(&self.bytes[self.cursor..], limits)?;
            let Some((count, line_length)) = line else { return Ok(false) };
            self.cursor += line_length;
            self.missing = count;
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
        let line = framing::length_line(&self.bytes[self.cursor..], limits)?;
        let Some((length, line_length)) = line else { return Ok(None) };
        let start = self.cursor + line_length;
        let end = start.saturating_add(length);
        match self.bytes.get(end..).and_then(|rest| rest.first_chunk()) {
            Some(b"\r\n") => Ok(Some(start..end)),
            Some(_) => Err(ProtocolError::UnterminatedBulk),
            None => Ok(None),
        }
    }

    fn parse_inline(&mut self) -> Result<bool, ProtocolError> {
        let line = framing::inline_line(&self.bytes[self.cursor..])?;
        let Some((line, line_length)) = line else { return Ok(false) };
        let words = words::split(line).map_err(|_| ProtocolError::UnbalancedQuotes)?;
        // Unquoting never lengthens a word, so the words fit where the line was.
        let mut next = self.cursor;
        for word in words {
            let span = next..next + word.len();
            self.bytes[span.clone()].copy_from_slice(&word);
            next = span.end;
            self.spans.push(span);
        }
        self.cursor += line_length;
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

/// Making room for a big request, or doing without.
impl Inbox {
    /// The size that the buffer needs for its next read and, as far as can be told, for the rest of
    /// a request that has been parsed in part, with its table of words. `None` if it has that, or input goes to disk.
    pub fn size_needed(&mut self, limits: RequestLimits) -> Option<usize> {
        self.discard_executed_if_cheap();
        let mut end = self.bytes.len();
        if self.ready() == 0
            && self.missing > 0
            && let Ok(line) = framing::length_line(&self.bytes[self.cursor..], limits)
        {
            let (length, line_length) = line.unwrap_or_default();
            let mean = (self.cursor - self.start.byte) / (self.spans.len() - self.start.span + 1);
            let rest = length.saturating_add(mean.saturating_mul(self.missing - 1));
            let table = (self.spans.len() + self.missing) * size_of::<Span>();
            end = end.max(rest.saturating_add(self.cursor + line_length + 2 + table));
        }
        let needed = end.saturating_add(LARGEST_READ);
        (needed > self.bytes.capacity() && self.spilled.is_none()).then_some(needed)
    }

    /// Whether all that the buffer holds is the start of a request, for which it may have grown.
    #[inline]
    pub fn is_inside_request(&self) -> bool {
        self.missing > 0 && self.start.byte == 0
    }

    /// Makes the buffer at least this big.
    pub fn grow_to(&mut self, size: usize) {
        self.bytes.reserve_exact(size.saturating_sub(self.bytes.len()));
    }

    #[inline]
    pub fn is_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    /// Moves all that is unexecuted to disk.
    pub fn spill(&mut self, spool: &Spool) {
        if self.buffered_bytes() == 0 {
            return self.shrink(0);
        }
        // An inline request has been unquoted in place, so those that are parsed are written anew.
        let mut parsed = Reply::new(Some(spool));
        for request in self.requests() {
            parsed.bulks(request.iter());
        }
        parsed.spill();
        let mut queue = parsed.take_shared();
        let parsed_end = self.ends.last().map_or(0, |end| end.byte).max(self.start.byte);
        queue.push_on_disk(&self.bytes[parsed_end..]);
        if let Some(later) = &self.spilled {
            queue.append(&later.queue);
        }
        *self = Self::holding(queue);
    }

    /// One whose input starts on disk.
    pub fn holding(input: ByteQueue) -> Self {
        Self { spilled: Some(Box::new(Spilled::new(input))), ..Self::default() }
    }

    /// How many bytes [`Self::bring_back`] should be asked for next: one or more whole requests, or
    /// 0 if there is none on disk.
    pub fn measure_spilled(&mut self, limits: RequestLimits) -> io::Result<usize> {
        self.spilled.as_mut().map_or(Ok(0), |spilled| spilled.measure_batch(limits))
    }

    /// The RAM that those `length` bytes take once they are parsed. For a request of very short
    /// words, the table of where they are is the greater part.
    pub fn ram_to_bring_back(&self, length: usize) -> usize {
        length + self.measured_words() * size_of::<Span>()
    }

    /// Allocates that RAM, without touching it.
    pub fn reserve_to_bring_back(&mut self, length: usize) {
        self.grow_to(length);
        self.spans.reserve_exact(self.measured_words());
    }

    fn measured_words(&self) -> usize {
        self.spilled.as_ref().map_or(0, |spilled| spilled.whole_words)
    }

    /// Moves the first `length` bytes on disk to the buffer.
    pub fn bring_back(&mut self, length: usize) -> io::Result<()> {
        self.discard_executed();
        let Some(spilled) = &mut self.spilled else { return Ok(()) };
        self.bytes.reserve_exact(length);
        spilled.take_batch(length).read(0..length, &mut self.bytes)?;
        self.spilled.take_if(|spilled| spilled.queue.is_empty());
        Ok(())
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
    fn requests_parse_alike_however_they_are_spilled() {
        let folder = tempfile::tempdir().expect("a folder");
        let spool = Spool::new("A test");
        spool.set_place(folder.path(), u64::MAX);
        let mut random = fastrand::Rng::with_seed(1);
        let mut input = Reply::default();
        for _ in 0..300 {
            let mut word = || vec![random.u8(..); [0, 9, 3000, 70_000][random.usize(..4)]];
            input.bulks([word(), word()].iter());
            input.raw([&b""[..], b"set k 'a b'\n", b"\r\n", b"*0\r\n"][random.usize(..4)]);
        }
        let expected = parse_in_pieces(input.unsent(), usize::MAX).unwrap();
        input.raw(b"*1\r\n$2000000\r\n");
        let (mut inbox, mut rest, mut parsed) = (Inbox::default(), input.unsent(), Vec::new());
        let fault = loop {
            let length = random.usize(..100_000) >> random.u8(..16);
            inbox.room().extend_from_slice(rest.split_off(..length.min(rest.len())).unwrap());
            inbox.note_received();
            match inbox.parse(3, LIMITS) {
                Err(fault) => break fault,
                Ok(_) if random.u8(..4) == 0 => inbox.spill(&spool),
                Ok(0) => {
                    let length = inbox.measure_spilled(LIMITS).unwrap();
                    inbox.bring_back(length).unwrap();
                }
                Ok(_) => {
                    let request = inbox.requests().next().unwrap();
                    parsed.push(request.iter().map(Vec::from).collect::<Vec<_>>());
                    inbox.consume(1);
                }
            }
        };
        assert!(parsed == expected && fault == ProtocolError::InvalidLength);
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
