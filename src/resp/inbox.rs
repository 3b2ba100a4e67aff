//! A client's unexecuted input, parsed in place.
//!
//! Parsing resumes where it stopped, so a request that arrives in many pieces is scanned once.
//! A declared length allocates nothing: the buffer grows as bytes arrive, or when it is told to.
//!
//! Input can be spilled to disk. Then new input follows it there, and whole requests come back in
//! batches, which run ahead of anything in the buffer.

use std::ops::Range;

use super::framing::{self, ProtocolError, RequestLimits};
use super::request::{Layout, Offset, Request, offset, place_of};
use super::{Batch, Reply, Spilled};
use crate::spool::Spool;

const LAYOUT: Layout = Layout::Framed;
const SMALLEST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

/// Where a parsed request ends.
#[derive(Clone, Copy, Default)]
struct End {
    word: usize,
    byte: usize,
}

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    offsets: Vec<Offset>,
    /// While there is one, `ends` marks its requests out, and nothing is parsed.
    batch: Option<Box<Batch>>,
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
            self.offsets.drain(..LAYOUT.offsets_for(self.start.word));
            self.ends.clear();
            (self.start.word, self.executed) = (0, 0);
        } else if self.batch.is_some() {
            return Ok(self.ready());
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
        let Request { bytes, offsets, layout } = match &self.batch {
            Some(batch) => batch.words(),
            None => Request { bytes: &self.bytes, offsets: &self.offsets, layout: LAYOUT },
        };
        self.ends[self.executed..].iter().scan(self.start.word, move |first, end| {
            let first = layout.start_of(std::mem::replace(first, end.word));
            Some(Request { bytes, offsets: &offsets[first..layout.offsets_for(end.word)], layout })
        })
    }

    /// Marks the oldest `count` requests as executed.
    pub fn consume(&mut self, count: usize) {
        if count > 0 {
            self.executed += count;
            self.start = self.ends[self.executed - 1];
        }
        if self.ready() == 0 && self.batch.take().is_some() {
            self.ends.clear();
            (self.start, self.executed) = Default::default();
        }
    }

    /// Bytes received and not yet executed, wherever they are.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.batch.as_deref().map_or(0, Batch::bytes) + self.buffered_bytes() + self.spilled_bytes()
    }

    #[inline]
    pub fn spilled_bytes(&self) -> usize {
        self.spilled.as_ref().map_or(0, |spilled| spilled.queue.len())
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
            + self.offsets.capacity() * size_of::<Offset>()
            + self.ends.capacity() * size_of::<End>()
            + self.batch.as_deref().map_or(0, Batch::heap_bytes)
            + self.spilled.as_ref().map_or(0, |spilled| spilled.reservation.bytes())
    }

    /// Gives back memory beyond `keep` bytes, if little of it is in use.
    #[inline]
    pub fn shrink(&mut self, keep: usize) {
        if self.heap_bytes() > keep && self.buffered_bytes() <= self.bytes.capacity() / 4 {
            self.discard_executed();
            self.bytes.shrink_to_fit();
            self.offsets.shrink_to_fit();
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

    /// Those of a request that has been parsed in part count too.
    #[inline]
    fn parsed_words(&self) -> usize {
        LAYOUT.words_in(self.offsets.len())
    }

    fn discard_executed(&mut self) {
        if self.start.byte == 0 {
            return;
        }
        let discarded = std::mem::take(&mut self.start);
        self.bytes.drain(..discarded.byte);
        self.cursor -= discarded.byte;
        self.offsets.drain(..LAYOUT.start_of(discarded.word));
        for moved in &mut self.offsets {
            *moved = offset(place_of(*moved) - discarded.byte);
        }
        self.ends.drain(..std::mem::take(&mut self.executed));
        for end in &mut self.ends {
            *end = End { word: end.word - discarded.word, byte: end.byte - discarded.byte };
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
            let Some(word) = self.parse_bulk(limits)? else { return Ok(false) };
            self.cursor = word.end + 2;
            self.push_word(word);
            self.missing -= 1;
        }
        self.end_request();
        Ok(true)
    }

    #[inline]
    fn parse_bulk(&self, limits: RequestLimits) -> Result<Option<Range<usize>>, ProtocolError> {
        let line = framing::length_line(&self.bytes[self.cursor..], limits)?;
        let Some((length, line_length)) = line else { return Ok(None) };
        let start = self.cursor + line_length;
        let end = start.saturating_add(length);
        Ok(framing::word_end(self.bytes.get(end..).unwrap_or_default())?.map(|_| start..end))
    }

    #[inline(always)]
    fn push_word(&mut self, word: Range<usize>) {
        self.offsets.extend([offset(word.start), offset(word.end)]);
    }

    fn parse_inline(&mut self) -> Result<bool, ProtocolError> {
        let line = framing::inline_line(&self.bytes[self.cursor..])?;
        let Some((words, line_length)) = line else { return Ok(false) };
        // Unquoting never lengthens a word, so the words fit where the line was.
        let mut next = self.cursor;
        for word in words {
            let place = next..next + word.len();
            self.bytes[place.clone()].copy_from_slice(&word);
            next = place.end;
            self.push_word(place);
        }
        self.cursor += line_length;
        self.end_request();
        Ok(true)
    }

    #[inline]
    fn end_request(&mut self) {
        let word = self.parsed_words();
        if word > self.ends.last().map_or(0, |end| end.word) {
            self.ends.push(End { word, byte: self.cursor });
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
            let mean =
                (self.cursor - self.start.byte) / (self.parsed_words() - self.start.word + 1);
            let rest = length.saturating_add(mean.saturating_mul(self.missing - 1));
            let table =
                LAYOUT.offsets_for(self.parsed_words() + self.missing) * size_of::<Offset>();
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
        if self.buffered_bytes() == 0 && self.ready() == 0 {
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
        *self = Self { spilled: Some(Box::new(Spilled::new(queue))), ..Self::default() };
    }

    /// The input on disk, to take the next [`Batch`] from once every request in RAM has run.
    pub fn spilled(&mut self) -> Option<&mut Spilled> {
        self.spilled.as_deref_mut()
    }

    /// Makes that batch's requests ready.
    pub fn accept(&mut self, batch: Batch) {
        let ends = batch.requests().scan(0, |word, request| {
            *word += request.len();
            Some(End { word: *word, byte: 0 })
        });
        let ends: Vec<_> = ends.collect();
        *self = Self {
            batch: (!ends.is_empty()).then(|| batch.into()),
            ends,
            spilled: self.spilled.take().filter(|spilled| !spilled.queue.is_empty()),
            ..Self::default()
        };
    }

    pub fn has_mapped_batch(&self) -> bool {
        self.batch.as_deref().is_some_and(Batch::is_mapped)
    }
}

#[cfg(test)]
mod tests {
    use super::super::InputError;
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
    fn requests_parse_alike_however_they_are_spilled_and_mapped() {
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
                    let Some(spilled) = inbox.spilled() else { continue };
                    match spilled.measure(random.usize(1..9), random.usize(1..200_000), LIMITS) {
                        Ok(None) => {}
                        Ok(Some(_)) => {
                            let batch =
                                spilled.take_batch(random.bool().then_some(&spool)).unwrap();
                            inbox.accept(batch);
                        }
                        Err(InputError::Protocol(fault)) => break fault,
                        Err(error) => panic!("{error}"),
                    }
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
