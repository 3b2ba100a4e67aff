//! Input that waits on disk, and comes back in batches of whole requests.
//!
//! Only its framing is read to measure a batch, so a big request comes back once, when it can run.

use std::io::{self, Write};
use std::ops::Range;

use super::framing::{self, LONGEST_LINE, ProtocolError, RequestLimits};
use super::{Batch, BatchSize, BatchWriter};
use crate::alloc::Reservation;
use crate::spool::{ByteQueue, Spool};

/// Framing is looked for in this much at a time.
const WINDOW_BYTES: usize = 16 << 10;
/// A long word is copied this much at a time, which the CPU's cache holds.
const LONGEST_COPY: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Protocol(#[from] ProtocolError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Spilled {
    pub(super) queue: ByteQueue,
    /// What has been received since it was last added to the queue.
    pub(super) arriving: Vec<u8>,
    /// How far it has been measured, and the end of the last whole request before there.
    measured: Cursor,
    whole: Cursor,
    /// Stands for the batch that has been measured, while values make way for it.
    pub reservation: Reservation,
}

impl Spilled {
    /// `queue` starts with a request.
    pub fn new(queue: ByteQueue) -> Self {
        let (measured, whole) = Default::default();
        Self { queue, arriving: Vec::new(), measured, whole, reservation: Reservation::default() }
    }

    pub(super) fn store_arrived(&mut self) {
        self.queue.push_on_disk(&std::mem::take(&mut self.arriving));
    }

    /// The size of the next batch, or `None` if no request is whole. The batch ends once it has
    /// `most_requests`, or has reached `bytes` of input, and a request of more than that has a batch
    /// to itself. A fault is reported only when no request is before it.
    pub fn measure(
        &mut self,
        most_requests: usize,
        bytes: usize,
        limits: RequestLimits,
    ) -> Result<Option<BatchSize>, InputError> {
        self.store_arrived();
        let mut window = Window::onto(&self.queue);
        while self.whole.at < bytes
            && self.whole.size.requests < most_requests
            && (self.whole.at == 0 || self.measured.at - self.whole.at <= bytes)
        {
            match self.measured.advance(&mut window, limits) {
                Ok(None) => break,
                Ok(Some(_)) if self.measured.is_between_requests() => self.whole = self.measured,
                Ok(Some(_)) => {}
                // The requests before it may change the limits.
                Err(InputError::Protocol(_)) if self.whole.at > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok((self.whole.at > 0).then_some(self.whole.size))
    }

    /// Takes the batch that has been measured, into RAM or else into a file beside `spool`'s.
    pub fn take_batch(&mut self, spool: Option<&Spool>) -> Result<Batch, InputError> {
        let Cursor { at, size, .. } = std::mem::take(&mut self.whole);
        (self.measured, self.reservation) = Default::default();
        let input = self.queue.take_front(at);
        Batch::read(size, spool, |batch| copy_requests(&input, batch))
    }
}

fn copy_requests(input: &ByteQueue, batch: &mut BatchWriter<'_>) -> Result<(), InputError> {
    let (mut window, mut cursor) = (Window::onto(input), Cursor::default());
    while let Some(passed) = cursor.advance(&mut window, RequestLimits::NONE)? {
        match passed {
            Passed::Framing => {}
            Passed::Word(range) => {
                window.copy(range, batch)?;
                batch.end_word()?;
            }
            Passed::Inline(words) => {
                words
                    .iter()
                    .try_for_each(|it| batch.write_all(it).and_then(|()| batch.end_word()))?;
            }
        }
        if cursor.is_between_requests() {
            batch.end_request()?;
        }
    }
    Ok(())
}

/// A place in the input, and what lies before it.
#[derive(Clone, Copy, Default)]
struct Cursor {
    at: usize,
    /// Words that the request has yet to begin.
    missing: usize,
    /// Whether the line end after a word comes next.
    is_after_word: bool,
    size: BatchSize,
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
                self.size.add_word(length);
                Passed::Word(start..self.at)
            }));
        }
        if input.first() == Some(&b'*') {
            return Ok(framing::count_line(input, limits)?.map(|(count, line_length)| {
                self.at += line_length;
                self.missing = count;
                self.size.requests += 1;
                Passed::Framing
            }));
        }
        // Whether a line is too long must not depend on how much of it the window has.
        Ok(framing::inline_line(&input[..input.len().min(LONGEST_LINE + 1)])?.map(
            |(words, line_length)| {
                self.at += line_length;
                self.size.requests += 1;
                words.iter().for_each(|word| self.size.add_word(word.len()));
                Passed::Inline(words)
            },
        ))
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
        self.read(at, seen_end - at + length).map(|()| true)
    }

    fn copy(&mut self, mut range: Range<usize>, out: &mut impl Write) -> io::Result<()> {
        loop {
            let seen = self.from(range.start);
            let count = seen.len().min(range.len());
            out.write_all(&seen[..count])?;
            range.start += count;
            if range.is_empty() {
                return Ok(());
            }
            self.read(range.start, range.len().clamp(WINDOW_BYTES, LONGEST_COPY))?;
        }
    }

    fn read(&mut self, at: usize, length: usize) -> io::Result<()> {
        self.start = at;
        self.bytes.clear();
        self.queue.read(at..at + length, &mut self.bytes)
    }
}
