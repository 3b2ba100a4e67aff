//! Queues of bytes that must be kept and need not be in RAM: replies and messages that a client has
//! yet to read, requests that cannot run yet, and writes that a replica has yet to be sent.
//!
//! A [`ByteQueue`] is a list of ranges of chunks. A chunk is in RAM or in a block of a file with no
//! name, so a crash leaves nothing behind, and nothing is synced. Bytes in a chunk never change, so
//! any number of queues can share it, and it moves to disk once for all of them.
//!
//! Invariant: bytes that the disk refuses stay in RAM. Only a failed read loses any.

mod chunk;
mod files;
mod mapping;
mod queue;

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

pub use files::DiskReader;
pub use mapping::{Mapping, uninterrupted};
pub use queue::ByteQueue;

use crate::alloc;
use crate::logging::Throttle;
use files::{Block, BlockFiles};

#[derive(Debug, thiserror::Error)]
enum SpoolError {
    #[error("it has reached its limit")]
    Limit,
    /// The AOF, the dump and the swap file need the rest more.
    #[error("it takes half of the disk space that was free")]
    DiskShort,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The disk space that some queues share, and the count of what they hold. A clone is the same spool.
#[derive(Clone)]
pub struct Spool(Rc<State>);

struct State {
    /// What the log calls its contents.
    name: &'static str,
    files: RefCell<BlockFiles>,
    most_disk_bytes: Cell<u64>,
    /// RAM is spare while the process uses less than this.
    ram_limit: Cell<usize>,
    disk_bytes: Cell<u64>,
    ram_bytes: Cell<usize>,
    /// After a refusal the disk is not asked again until the next [`Spool::tick`].
    is_paused: Cell<bool>,
    is_failing: Cell<bool>,
    warnings: Throttle,
}

impl Spool {
    /// It keeps everything in RAM until it is given a place.
    pub fn new(name: &'static str) -> Self {
        Self(Rc::new(State {
            name,
            files: RefCell::default(),
            most_disk_bytes: Cell::new(0),
            ram_limit: Cell::new(usize::MAX),
            disk_bytes: Cell::new(0),
            ram_bytes: Cell::new(0),
            is_paused: Cell::new(false),
            is_failing: Cell::new(false),
            warnings: Throttle::new(Duration::from_secs(60)),
        }))
    }

    /// New files go in `folder`, and all of them together hold up to `most_bytes`.
    pub fn set_place(&self, folder: &Path, most_bytes: u64) {
        self.0.files.borrow_mut().set_folder(folder);
        self.0.most_disk_bytes.set(most_bytes);
    }

    pub fn set_ram_limit(&self, bytes: usize) {
        self.0.ram_limit.set(bytes);
    }

    /// Whether a buffer should take this much more RAM rather than go to disk.
    pub fn prefers_ram_for(&self, bytes: usize) -> bool {
        !self.may_write() || alloc::used_bytes().saturating_add(bytes) < self.0.ram_limit.get()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.0.disk_bytes.get()
    }

    /// What its queues hold in RAM. A chunk counts once, however many share it.
    #[inline]
    pub fn ram_bytes(&self) -> usize {
        self.0.ram_bytes.get()
    }

    /// Whether the disk refused the last write, and bytes are in RAM for that reason.
    pub fn is_failing(&self) -> bool {
        self.0.is_failing.get()
    }

    /// Upkeep: lets the disk be tried again, and gives its space back if none is in use.
    pub fn tick(&self) {
        let state = &self.0;
        if !state.is_paused.replace(false) && state.ram_bytes.get() == 0 {
            state.is_failing.set(false);
        }
        state.files.borrow_mut().close_unused();
    }

    /// Gives `write` a short-lived file of its own in the spool's folder. `None` if that fails, which
    /// is taken for a refusal by the disk.
    pub fn try_with_file<T, Fault: From<io::Error> + Display>(
        &self,
        write: impl FnOnce(File) -> Result<T, Fault>,
    ) -> Option<T> {
        let file =
            self.may_write().then(|| tempfile::tempfile_in(self.0.files.borrow().folder()))?;
        self.note_write(file.map_err(Fault::from).and_then(write))
    }

    fn may_write(&self) -> bool {
        self.0.most_disk_bytes.get() > 0 && !self.0.is_paused.get()
    }

    /// Writes `bytes` to a new block. `None` if the disk refuses.
    fn write_new(&self, bytes: &[u8]) -> Option<Block> {
        self.try_write(bytes.len(), || {
            let block = self.0.files.borrow_mut().take_block(self.disk_bytes())?;
            block.write_at(bytes, 0)?;
            Ok(block)
        })
    }

    /// Counts `length` more bytes as on disk if `write` succeeds.
    fn try_write<T>(
        &self,
        length: usize,
        write: impl FnOnce() -> Result<T, SpoolError>,
    ) -> Option<T> {
        let state = &self.0;
        if !self.may_write() {
            return None;
        }
        let total = self.disk_bytes() + length as u64;
        let fits = total <= state.most_disk_bytes.get();
        let outcome = if fits { write() } else { Err(SpoolError::Limit) };
        self.note_write(outcome).inspect(|_| state.disk_bytes.set(total))
    }

    fn note_write<T>(&self, outcome: Result<T, impl Display>) -> Option<T> {
        let state = &self.0;
        state.is_failing.set(outcome.is_err());
        if let Err(error) = &outcome {
            state.is_paused.set(true);
            if state.warnings.allows() {
                tracing::warn!("{} cannot grow on disk, and stays in RAM: {error}", state.name);
            }
        }
        outcome.ok()
    }
}
