//! Input that waits on disk, and comes back in batches of whole requests.
//!
//! Only its framing is read to measure a batch, so a big request comes back into RAM once, when it
//! can run. It comes without that framing, and so takes no more RAM than its own size.

use std::io;
use std::ops::Range;

use super::framing::{self, LONGEST_LINE, ProtocolError, RequestLimits};
use super::{OwnedRequest, Request};
use crate::spool::ByteQueue;

/// Framing is looked for in this much at a time.
const WINDOW_BYTES: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Whole requests that have come back.
#[derive(Default)]
pub struct Batch {
    pub(super) words: OwnedRequest,
    /// How many words each request has.
    pub(super) counts: Vec<u32>,
}

impl Batch {
    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> {
        self.counts.iter().scan(self.words.borrow(), |rest, &count| {
            Some(std::mem::replace(rest, rest.skip(count as usize)).take(count as usize))
        })
    }
}

pub struct Spilled {
    pub(super) queue: ByteQueue,
    /// What has been received since it was last added to the queue.
    pub(super) arriving: Vec<u8>,
    /// How far it has been measured, and the end of the last whole request before there.
    measured: Cursor,
    whole: Cursor,
    /// Room for the batch that has been measured.
    reserved: Batch,
}

impl Spilled {
    /// `queue` starts with a request.
    pub fn new(queue: ByteQueue) -> Self {
        let (measured, whole) = Default::default();
        Self { queue, arriving: Vec::new(), measured, whole, reserved: Batch::default() }
    }

    pub(super) fn store_arrived(&mut self) {
        self.queue.push_on_disk(&std::mem::take(&mut self.arriving));
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.reserved.words.heap_bytes() + self.reserved.counts.capacity() * size_of::<u32>()
    }

    /// The RAM for the next batch, which is 0 if no request is whole. The batch ends once it has
    /// `most_requests`, or has reached `bytes` of input. A fault is reported only when no request is
    /// before it.
    pub fn measure(
        &mut self,
        most_requests: usize,
        bytes: usize,
        limits: RequestLimits,
    ) -> Result<usize, InputError> {
        self.store_arrived();
        let mut window = Window::onto(&self.queue);
        while self.whole.at < bytes && self.whole.requests < most_requests {
            match self.measured.advance(&mut window, limits) {
                Ok(None) => break,
                Ok(Some(_)) if self.measured.is_between_requests() => self.whole = self.measured,
                Ok(Some(_)) => {}
                // The requests before it may change the limits.
                Err(InputError::Protocol(_)) if self.whole.at > 0 => break,
                Err(error) => return Err(error),
            }
        }
        let Cursor { words, word_bytes, requests, .. } = self.whole;
        Ok(OwnedRequest::bytes_for(words, word_bytes) + requests * size_of::<u32>())
    }

    /// Allocates the RAM that has been measured, without touching it.
    pub fn reserve(&mut self) {
        self.reserved.words.reserve(self.whole.words, self.whole.word_bytes);
        self.reserved.counts.reserve_exact(self.whole.requests);
    }

    /// Takes the batch that has been measured.
    pub fn take_batch(&mut self) -> Result<Batch, InputError> {
        self.reserve();
        let mut batch = std::mem::take(&mut self.reserved);
        let input = self.queue.take_front(std::mem::take(&mut self.whole).at);
        self.measured = Cursor::default();
        let (mut window, mut cursor, mut words_before) = (Window::onto(&input), self.measured, 0);
        while let Some(passed) = cursor.advance(&mut window, RequestLimits::NONE)? {
            match passed {
                Passed::Framing => {}
                Passed::Word(range) => {
                    window.append(range, &mut batch.words.bytes)?;
                    batch.words.end_word();
                }
                Passed::Inline(words) => words.iter().for_each(|word| batch.words.push(word)),
            }
            // An empty request gets no reply.
            if cursor.is_between_requests() && cursor.words > words_before {
                batch.counts.push((cursor.words - words_before) as u32);
                words_before = cursor.words;
            }
        }
        Ok(batch)
    }
}

/// A place in the input, and what lies before it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    at: usize,
    /// Words that the request has yet to begin.
    missing: usize,
    /// Whether the line end after a word comes next.
    is_after_word: bool,
    requests: usize,
    words: usize,
    word_bytes: usize,
}

enum Passed {
    Framing,
    /// It may have yet to arrive.
    Word(Range<usize>),
    Inline(Vec<Vec<u8>>),
}

impl Cursor {
    fn is_between_requests(&self) -> bool {
        self.missing == 0 && !self.is_after_word
    }

    /// Moves past one line, and any word that it declares. `None` if the line is not whole.
    fn advance(
        &mut self,
        window: &mut Window<'_>,
        limits: RequestLimits,
    ) -> Result<Option<Passed>, InputError> {
        loop {
            let input = window.from(self.at);
            let passed = self.pass_line(input, limits)?;
            if passed.is_some() || !window.extend_from(self.at)? {
                return Ok(passed);
            }
        }
    }

    fn pass_line(
        &mut self,
        input: &[u8],
        limits: RequestLimits,
    ) -> Result<Option<Passed>, ProtocolError> {
        if self.is_after_word {
            return Ok(framing::word_end(input)?.map(|line_length| {
                self.at += line_length;
                self.is_after_word = false;
                Passed::Framing
            }));
        }
        if self.missing > 0 {
            return Ok(framing::length_line(input, limits)?.map(|(length, line_length)| {
                let start = self.at + line_length;
                self.at = start.saturating_add(length);
                self.missing -= 1;
                self.is_after_word = true;
                self.count_word(length);
                Passed::Word(start..self.at)
            }));
        }
        if input.first() == Some(&b'*') {
            return Ok(framing::count_line(input, limits)?.map(|(count, line_length)| {
                self.at += line_length;
                self.missing = count;
                self.requests += 1;
                Passed::Framing
            }));
        }
        // Whether a line is too long must not depend on how much of it the window has.
        Ok(framing::inline_line(&input[..input.len().min(LONGEST_LINE + 1)])?.map(
            |(words, line_length)| {
                self.at += line_length;
                self.requests += 1;
                words.iter().for_each(|word| self.count_word(word.len()));
                Passed::Inline(words)
            },
        ))
    }

    fn count_word(&mut self, length: usize) {
        self.words += 1;
        self.word_bytes = self.word_bytes.saturating_add(length);
    }
}

/// The bytes of a queue that were read last. It only moves forward.
struct Window<'q> {
    queue: &'q ByteQueue,
    start: usize,
    bytes: Vec<u8>,
}

impl<'q> Window<'q> {
    fn onto(queue: &'q ByteQueue) -> Self {
        Self { queue, start: 0, bytes: Vec::new() }
    }

    fn from(&self, at: usize) -> &[u8] {
        self.bytes.get(at - self.start..).unwrap_or_default()
    }

    /// Reads more of what follows `at`. Returns false if the queue has no more.
    fn extend_from(&mut self, at: usize) -> io::Result<bool> {
        let seen_end = at + self.from(at).len();
        if seen_end >= self.queue.len() {
            return Ok(false);
        }
        let length = if seen_end == at { WINDOW_BYTES } else { LONGEST_LINE + 2 };
        self.start = at;
        self.bytes.clear();
        self.queue.read(at..seen_end + length, &mut self.bytes).map(|()| true)
    }

    fn append(&self, range: Range<usize>, out: &mut Vec<u8>) -> io::Result<()> {
        match self.from(range.start).get(..range.len()) {
            Some(bytes) => out.extend_from_slice(bytes),
            None => self.queue.read(range, out)?,
        }
        Ok(())
    }
}
