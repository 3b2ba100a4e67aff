//! A buffered [`Source`] over a file, which keeps the checksum of what has been consumed.
//!
//! The checksum is brought up to date a buffer at a time, which is many times quicker than doing
//! it for every field.

use std::io::{self, Cursor, Read};

use crc_fast::Digest;

use super::error::RdbError;
use super::format::CHECKSUM;
use super::source::Source;

const BUFFER_BYTES: usize = 128 * 1024;

pub struct FileSource<R> {
    input: R,
    total_len: u64,
    /// Covers the file up to `buffer_offset`.
    digest: Digest,
    /// Where in the file the buffer starts.
    buffer_offset: u64,
    buffer: Vec<u8>,
    consumed: usize,
    filled: usize,
}

impl<R: Read> FileSource<R> {
    /// Reads no more than `total_len` bytes of `input`.
    pub fn new(input: R, total_len: u64) -> Self {
        let (digest, buffer) = (Digest::new(CHECKSUM), Vec::new());
        Self { input, total_len, digest, buffer_offset: 0, buffer, consumed: 0, filled: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.consumed as u64
    }

    pub fn checksum(&mut self) -> u64 {
        self.discard_consumed();
        self.digest.finalize()
    }

    pub fn into_rest(mut self) -> io::Chain<Cursor<Vec<u8>>, R> {
        self.discard_consumed();
        self.buffer.truncate(self.filled);
        Cursor::new(self.buffer).chain(self.input)
    }

    fn discard_consumed(&mut self) {
        self.digest.update(&self.buffer[..self.consumed]);
        self.buffer.copy_within(self.consumed..self.filled, 0);
        self.buffer_offset = self.offset();
        self.filled -= std::mem::take(&mut self.consumed);
    }

    /// Buffers at least `len` bytes, more than there are now. The buffer grows for a long string
    /// and shrinks after it.
    #[cold]
    fn refill(&mut self, len: usize) -> Result<(), RdbError> {
        if len as u64 > self.remaining() {
            return Err(RdbError::Truncated);
        }
        self.discard_consumed();
        let size = len.max(self.remaining().min(BUFFER_BYTES as u64) as usize);
        self.buffer.reserve_exact(size.saturating_sub(self.buffer.len()));
        self.buffer.resize(size, 0);
        self.buffer.shrink_to_fit();
        while self.filled < len {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Ok(0) => return Err(RdbError::Truncated),
                Ok(read) => self.filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl<R: Read> Source for FileSource<R> {
    #[inline]
    fn remaining(&self) -> u64 {
        self.total_len - self.offset()
    }

    #[inline]
    fn bytes(&mut self, len: usize) -> Result<&[u8], RdbError> {
        if len > self.filled - self.consumed {
            self.refill(len)?;
        }
        self.consumed += len;
        Ok(&self.buffer[self.consumed - len..self.consumed])
    }

    fn owned_bytes(&mut self, len: usize) -> Result<Vec<u8>, RdbError> {
        self.bytes(len)?;
        if len < self.buffer.len() {
            return Ok(self.buffer[self.consumed - len..self.consumed].to_vec());
        }
        // The buffer grew to hold just this string. Handing it over saves having it in RAM twice.
        self.discard_consumed();
        Ok(std::mem::take(&mut self.buffer))
    }
}
