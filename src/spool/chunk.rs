//! Up to a block's worth of bytes, in RAM or on disk, which only ever grow at their end.

use std::cell::RefCell;
use std::io;
use std::ops::Range;

use super::Spool;
use super::files::{BLOCK_BYTES, Block, DiskReader};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Medium {
    Ram,
    Disk,
}

enum Contents {
    Ram(Vec<u8>),
    Disk { block: Block, length: usize },
}

pub(super) struct Chunk {
    contents: RefCell<Contents>,
    spool: Spool,
}

impl Chunk {
    /// `None` if the disk refuses. `bytes` must fit in a block.
    pub fn new(spool: &Spool, bytes: &[u8], medium: Medium) -> Option<Self> {
        let contents = match medium {
            Medium::Disk => Contents::Disk { block: spool.write_new(bytes)?, length: bytes.len() },
            Medium::Ram => {
                spool.0.ram_bytes.update(|total| total + bytes.len());
                Contents::Ram(bytes.to_vec())
            }
        };
        Some(Self { contents: RefCell::new(contents), spool: spool.clone() })
    }

    pub fn has_room_in(&self, medium: Medium) -> bool {
        match &*self.contents.borrow() {
            Contents::Ram(bytes) => medium == Medium::Ram && bytes.len() < BLOCK_BYTES,
            Contents::Disk { length, .. } => medium == Medium::Disk && *length < BLOCK_BYTES,
        }
    }

    /// Adds as many of `more` as fit, and returns where they are. `None` if the disk refuses.
    pub fn append(&self, more: &[u8]) -> Option<Range<usize>> {
        let fitting = |length: usize| &more[..more.len().min(BLOCK_BYTES - length)];
        match &mut *self.contents.borrow_mut() {
            Contents::Ram(bytes) => {
                let start = bytes.len();
                let capacity = bytes.capacity();
                bytes.extend_from_slice(fitting(start));
                self.spool.0.ram_bytes.update(|total| total + bytes.capacity() - capacity);
                Some(start..bytes.len())
            }
            Contents::Disk { block, length } => {
                let start = *length;
                let more = fitting(start);
                self.spool.try_write(more.len(), || Ok(block.write_at(more, start)?))?;
                *length += more.len();
                Some(start..*length)
            }
        }
    }

    pub fn move_to_disk(&self) {
        let contents = &mut *self.contents.borrow_mut();
        if let Contents::Ram(bytes) = contents
            && let Some(block) = self.spool.write_new(bytes)
        {
            self.spool.0.ram_bytes.update(|total| total - bytes.capacity());
            *contents = Contents::Disk { block, length: bytes.len() };
        }
    }

    /// Appends the bytes in `range` to `out`.
    pub fn read(&self, range: Range<usize>, out: &mut Vec<u8>) -> io::Result<()> {
        match &*self.contents.borrow() {
            Contents::Ram(bytes) => out.extend_from_slice(&bytes[range]),
            Contents::Disk { block, .. } => {
                let start = out.len();
                out.resize(start + range.len(), 0);
                block.read_at(&mut out[start..], range.start)?;
            }
        }
        Ok(())
    }

    /// Returns false if it is in RAM.
    pub fn add_to(&self, reader: &mut DiskReader, range: Range<usize>) -> bool {
        let Contents::Disk { block, .. } = &*self.contents.borrow() else { return false };
        reader.add(block, range);
        true
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let state = &self.spool.0;
        match self.contents.get_mut() {
            Contents::Ram(bytes) => state.ram_bytes.update(|total| total - bytes.capacity()),
            Contents::Disk { length, .. } => state.disk_bytes.update(|it| it - *length as u64),
        }
    }
}
