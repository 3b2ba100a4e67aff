//! Keeps the encrypted bytes that slow TLS connections leave behind: the part of a record that a full
//! socket refused, and the start of a record whose end has yet to come.
//!
//! Each is up to 32 kB, which a few thousand connections would turn into more than the slack. So
//! beyond a fixed amount they go to disk. Every thread that serves sockets has a spool for its own.

use std::cell::Cell;
use std::io;
use std::path::Path;

use crate::spool::{ByteQueue, Spool};

/// For all threads together. Dozens of busy connections fit in it.
const RAM_BYTES: usize = 1 << 20;

thread_local! {
    static SPOOL: Spool = Spool::new("What TLS connections have yet to send or decrypt");
    static RAM_SHARE: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Lets the leftovers of this thread, which is one of `threads`, go to files in `folder`.
pub(super) fn spill_to(folder: &Path, threads: usize) {
    SPOOL.with(|spool| spool.set_place(folder, u64::MAX));
    RAM_SHARE.set(RAM_BYTES / threads);
}

/// Upkeep of this thread's files.
pub(super) fn tend() {
    SPOOL.with(Spool::tick);
}

#[derive(Default)]
pub(super) struct Leftover(Option<Box<ByteQueue>>);

impl Leftover {
    pub fn new(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| {
            SPOOL.with(|spool| {
                let mut queue = ByteQueue::new(Some(spool));
                if spool.ram_bytes() + bytes.len() <= RAM_SHARE.get() {
                    queue.push_in_ram(bytes);
                } else {
                    queue.push_on_disk(bytes);
                }
                Box::new(queue)
            })
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Returns a copy of its bytes.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(queue) = &self.0 {
            queue.read(0..queue.len(), &mut bytes).inspect_err(|error| {
                tracing::warn!("Closing a TLS connection: its bytes cannot be read back: {error}");
            })?;
        }
        Ok(bytes)
    }
}
