//! A spool's disk space: files with no names, cut into blocks that are used again once they are free.
//!
//! Space is given back a file at a time. Blocks are taken from the oldest file that has one, so
//! that the newer ones empty.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::SpoolError;
use crate::filesystem::close_in_background;

/// The files are sparse, so a block that holds little takes little. The blocks of 64 GB take
/// about 10 MB of RAM to list.
pub(super) const BLOCK_BYTES: usize = 512 << 10;
/// Each new file is as long as all the others together, so that there are few, and at least 64 MB.
const LEAST_BLOCKS_PER_FILE: u64 = 128;

struct BlockFile {
    file: Arc<File>,
    capacity: u64,
    /// Blocks from this one on have never been used.
    first_fresh: Cell<u64>,
    freed: RefCell<Vec<u64>>,
}

impl BlockFile {
    fn take_index(&self) -> Option<u64> {
        self.freed.borrow_mut().pop().or_else(|| {
            let fresh = self.first_fresh.get();
            (fresh < self.capacity).then(|| self.first_fresh.replace(fresh + 1))
        })
    }
}

#[derive(Default)]
pub(super) struct BlockFiles {
    folder: PathBuf,
    files: Vec<Rc<BlockFile>>,
}

impl BlockFiles {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn set_folder(&mut self, folder: &Path) {
        if self.folder != folder {
            self.folder = folder.into();
        }
    }

    /// `held_bytes` is what the other blocks hold.
    pub fn take_block(&mut self, held_bytes: u64) -> Result<Block, SpoolError> {
        let found = self
            .files
            .iter()
            .find_map(|file| file.take_index().map(|index| Block { file: Rc::clone(file), index }));
        let Some(block) = found else {
            self.add_file()?;
            return self.take_block(held_bytes);
        };
        let disk = rustix::fs::fstatvfs(&*block.file.file).map_err(io::Error::from)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < held_bytes {
            return Err(SpoolError::DiskShort);
        }
        Ok(block)
    }

    pub fn close_unused(&mut self) {
        let unused = self.files.extract_if(.., |file| Rc::strong_count(file) == 1);
        let unused: Vec<_> = unused.map(|it| Arc::clone(&it.file)).collect();
        if !unused.is_empty() {
            close_in_background(unused);
        }
    }

    fn add_file(&mut self) -> io::Result<()> {
        let others: u64 = self.files.iter().map(|file| file.capacity).sum();
        self.files.push(Rc::new(BlockFile {
            file: Arc::new(tempfile::tempfile_in(&self.folder)?),
            capacity: others.max(LEAST_BLOCKS_PER_FILE),
            first_fresh: Cell::new(0),
            freed: RefCell::default(),
        }));
        Ok(())
    }
}

/// It is free again once this is dropped.
pub(super) struct Block {
    file: Rc<BlockFile>,
    index: u64,
}

impl Block {
    pub fn write_at(&self, bytes: &[u8], offset: usize) -> io::Result<()> {
        self.file.file.write_all_at(bytes, self.position(offset))
    }

    pub fn read_at(&self, room: &mut [u8], offset: usize) -> io::Result<()> {
        self.file.file.read_exact_at(room, self.position(offset))
    }

    fn position(&self, offset: usize) -> u64 {
        self.index * BLOCK_BYTES as u64 + offset as u64
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.file.freed.borrow_mut().push(self.index);
    }
}

/// Reads part of a queue on another thread. The queue must keep those bytes meanwhile.
#[derive(Default)]
pub struct DiskReader(VecDeque<(Arc<File>, Range<u64>)>);

impl DiskReader {
    pub(super) fn add(&mut self, block: &Block, range: Range<usize>) {
        let positions = block.position(range.start)..block.position(range.end);
        self.0.push_back((Arc::clone(&block.file.file), positions));
    }

    pub fn length(&self) -> u64 {
        self.0.iter().map(|(_, range)| range.end - range.start).sum()
    }
}

impl Read for DiskReader {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let Some((file, range)) = self.0.front_mut() else { return Ok(0) };
        let count = room.len().min((range.end - range.start) as usize);
        file.read_exact_at(&mut room[..count], range.start)?;
        range.start += count as u64;
        if range.is_empty() {
            self.0.pop_front();
        }
        Ok(count)
    }
}
