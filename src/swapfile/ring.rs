//! Many reads in one system call, through io_uring.
//!
//! Batching saves a quarter of the CPU of a read that the page cache has. Going past the cache
//! saves two thirds for one that it lacks.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::Duration;

use io_uring::{IoUring, opcode, types};

use super::Span;
use super::warmth::Warmth;

pub(super) const MOST_AT_ONCE: usize = 128;
/// One read in this many goes through a cold cache, so that it can warm up and be seen to.
const CACHED_READ_EVERY: usize = 16;
/// A kernel that is short of resources is asked again after this long, for up to a second.
const RETRY_AFTER: Duration = Duration::from_millis(1);
const MOST_RETRIES: usize = 1000;

thread_local! {
    /// `None` where the kernel refuses: before Linux 6.1, and in most containers.
    static RING: RefCell<Option<Ring>> = RefCell::new(Ring::new().ok());
}

/// The file, opened again with `O_DIRECT`.
#[derive(Debug)]
pub(super) struct Direct {
    pub file: File,
    /// Of a read's offset, length and memory.
    pub alignment: usize,
}

/// The reads of one call to [`read`], and the buffer that they fill.
pub(super) struct Batch {
    buffer: Vec<u8>,
    reads: Vec<Read>,
}

impl Batch {
    /// The bytes of each span in order, or `None` where its read failed.
    pub fn spans(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.reads.iter().map(|read| read.is_whole.then(|| &self.buffer[read.wanted.clone()]))
    }
}

struct Read {
    offset: u64,
    /// Its part of the buffer, and within that the span's.
    room: Range<usize>,
    wanted: Range<usize>,
    is_direct: bool,
    is_whole: bool,
}

struct Ring {
    uring: IoUring,
    reads_made: usize,
}

/// Why this kernel does not let the process use a ring, if it does not.
pub(super) fn refusal() -> Option<io::Error> {
    Ring::new().err()
}

/// Reads up to [`MOST_AT_ONCE`] spans, most of them from `direct` if there is one.
/// `None` if this thread has no ring.
pub(super) fn read(
    file: &File,
    direct: Option<&Direct>,
    spans: &[Span],
    warmth: &Warmth,
) -> Option<Batch> {
    RING.with_borrow_mut(|slot| {
        let ring = slot.as_mut()?;
        let mut batch = ring.plan(spans, direct);
        let direct = direct.map_or(file, |direct| &direct.file);
        if let Err(error) = ring.run(&mut batch, [file, direct], warmth) {
            tracing::warn!("io_uring has failed, so this thread goes on without it: {error}");
            // The kernel may yet write to the buffer.
            std::mem::forget(batch);
            *slot = None;
            return None;
        }
        Some(batch)
    })
}

impl Ring {
    fn new() -> io::Result<Self> {
        // With these two, the thread wakes once for a batch and not once for each read.
        let mut builder = IoUring::builder();
        let uring =
            builder.setup_single_issuer().setup_defer_taskrun().build(MOST_AT_ONCE as u32)?;
        Ok(Self { uring, reads_made: 0 })
    }

    fn plan(&mut self, spans: &[Span], direct: Option<&Direct>) -> Batch {
        let alignment = direct.map_or(1, |direct| direct.alignment);
        let lead = |span: &Span| (span.offset % alignment as u64) as usize;
        let room = |span: &Span| (lead(span) + span.length).next_multiple_of(alignment);
        let buffer = vec![0; spans.iter().map(room).sum::<usize>() + alignment];
        let mut end = buffer.as_ptr().addr().next_multiple_of(alignment) - buffer.as_ptr().addr();
        let reads = spans.iter().map(|span| {
            let start = end;
            end += room(span);
            self.reads_made += 1;
            Read {
                offset: span.offset - lead(span) as u64,
                room: start..end,
                wanted: start + lead(span)..start + lead(span) + span.length,
                is_direct: direct.is_some() && !self.reads_made.is_multiple_of(CACHED_READ_EVERY),
                is_whole: false,
            }
        });
        Batch { reads: reads.collect(), buffer }
    }

    /// `files` are the plain one and the direct one. After an error, reads may be in flight.
    fn run(&mut self, batch: &mut Batch, files: [&File; 2], warmth: &Warmth) -> io::Result<()> {
        let buffer = batch.buffer.as_mut_ptr();
        let reads = &mut batch.reads;
        let cached_reads = reads.iter().filter(|read| !read.is_direct).count();
        let mut unsent: Vec<_> = (0..reads.len()).collect();
        let mut pending = reads.len();
        let mut is_first_turn = true;
        while pending > 0 {
            let mut queue = self.uring.submission();
            for index in unsent.drain(..) {
                let entry = reads[index].entry(buffer, files).user_data(index as u64);
                // SAFETY: each read has a part of the buffer to itself. Nothing touches or frees
                // that until all have completed; after an error, the caller leaks it.
                unsafe { queue.push(&entry) }.map_err(io::Error::other)?;
            }
            drop(queue);
            let wanted = if is_first_turn { 0 } else { pending };
            retry_transient(|| self.uring.submit_and_wait(wanted))?;
            let mut hits = 0;
            for completion in self.uring.completion() {
                let index = completion.user_data() as usize;
                let read = &mut reads[index];
                let length = usize::try_from(completion.result());
                read.is_whole = length.is_ok_and(|it| read.room.start + it >= read.wanted.end);
                hits += usize::from(!read.is_direct);
                if !read.is_whole && std::mem::take(&mut read.is_direct) {
                    unsent.push(index);
                } else {
                    pending -= 1;
                }
            }
            // What the page cache has is complete as soon as it is submitted.
            if std::mem::take(&mut is_first_turn) {
                warmth.note(hits, cached_reads - hits);
            }
        }
        Ok(())
    }
}

/// Repeats a call of `io_uring_enter` while it fails with `EINTR`, `EAGAIN` or `EBUSY`.
fn retry_transient(mut enter: impl FnMut() -> io::Result<usize>) -> io::Result<usize> {
    for _ in 0..MOST_RETRIES {
        match enter() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EBUSY)) => {
                std::thread::sleep(RETRY_AFTER);
            }
            outcome => return outcome,
        }
    }
    enter()
}

impl Read {
    fn entry(&self, buffer: *mut u8, files: [&File; 2]) -> io_uring::squeue::Entry {
        let file = types::Fd(files[usize::from(self.is_direct)].as_raw_fd());
        // A direct read of pages that are dirty or locked is refused, and made again the plain way.
        let flags = if self.is_direct { libc::RWF_NOWAIT } else { 0 };
        opcode::Read::new(file, buffer.wrapping_add(self.room.start), self.room.len() as u32)
            .offset(self.offset)
            .rw_flags(flags)
            .build()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_transient_errors_are_retried() {
        let after = |codes: &[i32]| {
            let mut errors = codes.iter().map(|&code| io::Error::from_raw_os_error(code));
            retry_transient(|| errors.next().map_or(Ok(1), Err)).map_err(|it| it.raw_os_error())
        };
        assert_eq!(after(&[libc::EINTR, libc::EAGAIN, libc::EBUSY]), Ok(1));
        assert_eq!(after(&[libc::EAGAIN, libc::EBADF]), Err(Some(libc::EBADF)));
    }
}
