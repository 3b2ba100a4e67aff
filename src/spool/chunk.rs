//! Up to a block's worth of bytes, in RAM or on disk, which only ever grow at their end.

use std::cell::{Ref, RefCell};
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
    /// Bytes that have another owner too. It may drop them at any time, so they count as the spool's.
    Lent(Box<dyn AsRef<[u8]>>),
    Disk {
        block: Block,
        length: usize,
    },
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

    pub fn lent(spool: &Spool, bytes: Box<dyn AsRef<[u8]>>) -> Self {
        spool.0.ram_bytes.update(|total| total + (*bytes).as_ref().len());
        Self { contents: RefCell::new(Contents::Lent(bytes)), spool: spool.clone() }
    }

    pub fn is_lent(&self) -> bool {
        matches!(*self.contents.borrow(), Contents::Lent(_))
    }

    /// The bytes in `range`, unless they are on disk.
    pub fn in_ram(&self, range: Range<usize>) -> Option<Ref<'_, [u8]>> {
        let bytes = Ref::filter_map(self.contents.borrow(), |contents| match contents {
            Contents::Ram(bytes) => Some(&bytes[range]),
            Contents::Lent(bytes) => Some(&(**bytes).as_ref()[range]),
            Contents::Disk { .. } => None,
        });
        bytes.ok()
    }

    pub fn has_room_in(&self, medium: Medium) -> bool {
        match &*self.contents.borrow() {
            Contents::Ram(bytes) => medium == Medium::Ram && bytes.len() < BLOCK_BYTES,
            Contents::Lent(_) => false,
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
            Contents::Lent(_) => unreachable!("a lent chunk has no room"),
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
            Contents::Lent(bytes) => out.extend_from_slice(&(**bytes).as_ref()[range]),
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
            Contents::Lent(bytes) => state.ram_bytes.update(|it| it - (**bytes).as_ref().len()),
            Contents::Disk { length, .. } => state.disk_bytes.update(|it| it - *length as u64),
        }
    }
}
