//! Input that waits on disk, and how much of it is whole requests.
//!
//! Only the lines that declare lengths are read to find that out, so a big request comes back into
//! RAM once, when it can run.

use std::io;

use super::framing::{self, LONGEST_LINE, ProtocolError, RequestLimits};
use crate::spool::ByteQueue;

/// Requests come back about this much at a time.
const BATCH_BYTES: usize = 64 << 10;
/// Lines are looked for in this much at a time.
const WINDOW_BYTES: usize = 16 << 10;

pub(super) struct Spilled {
    pub queue: ByteQueue,
    /// What has been received since it was last added to the queue.
    pub arriving: Vec<u8>,
    /// The start of the next line to look at, which may have yet to arrive.
    cursor: usize,
    /// Arguments still to come in the request that the cursor is in.
    missing: usize,
    /// The end of the last request that is known to be whole.
    whole_bytes: usize,
    /// The words of the requests up to there, and up to the end of the one that the cursor is in.
    pub whole_words: usize,
    words: usize,
}

impl Spilled {
    /// `queue` starts with a request.
    pub fn new(queue: ByteQueue) -> Self {
        Self {
            queue,
            arriving: Vec::new(),
            cursor: 0,
            missing: 0,
            whole_bytes: 0,
            whole_words: 0,
            words: 0,
        }
    }

    pub fn store_arrived(&mut self) {
        self.queue.push_on_disk(&std::mem::take(&mut self.arriving));
    }

    /// The size of the next batch of whole requests, which is 0 if there is none. Input that is not
    /// in the protocol ends a batch, so that the parser gets to report it.
    pub fn measure_batch(&mut self, limits: RequestLimits) -> io::Result<usize> {
        self.store_arrived();
        let mut window = Vec::new();
        let mut window_start = self.cursor;
        // A stranger's limits are lifted by its first request, if that is AUTH.
        let wanted = if limits.authenticated { BATCH_BYTES } else { 1 };
        while self.cursor <= self.queue.len() {
            if self.missing == 0 {
                self.whole_bytes = self.cursor;
                self.whole_words = self.words;
            }
            if self.whole_bytes >= wanted {
                break;
            }
            let input = window.get(self.cursor - window_start..).unwrap_or_default();
            let seen_end = self.cursor + input.len();
            match self.pass_line(input, limits) {
                Ok(true) => {}
                Ok(false) if seen_end == self.queue.len() => break,
                Ok(false) => {
                    let length = if input.is_empty() { WINDOW_BYTES } else { LONGEST_LINE + 2 };
                    window_start = self.cursor;
                    window.clear();
                    self.queue.read(self.cursor..seen_end + length, &mut window)?;
                }
                // The requests before it may change the limits.
                Err(_) if self.whole_bytes > 0 => break,
                Err(_) => return Ok(seen_end),
            }
        }
        Ok(self.whole_bytes)
    }

    /// Takes the batch that has just been measured.
    pub fn take_batch(&mut self, length: usize) -> ByteQueue {
        self.cursor = self.cursor.saturating_sub(length);
        self.whole_bytes = 0;
        self.words -= std::mem::take(&mut self.whole_words);
        self.queue.take_front(length)
    }

    /// Moves past the line at the start of `input`, and any argument that it declares. Returns
    /// false if the line is not whole.
    fn pass_line(&mut self, input: &[u8], limits: RequestLimits) -> Result<bool, ProtocolError> {
        let passed = if self.missing > 0 {
            framing::length_line(input, limits)?.map(|(length, line_length)| {
                (self.missing - 1, length.saturating_add(line_length + 2))
            })
        } else if input.first() == Some(&b'*') {
            framing::count_line(input, limits)?
        } else {
            framing::inline_line(input)?.map(|(_, line_length)| (0, line_length))
        };
        let Some((missing, length)) = passed else { return Ok(false) };
        self.words += missing.saturating_sub(self.missing);
        self.missing = missing;
        self.cursor = self.cursor.saturating_add(length);
        Ok(true)
    }
}
