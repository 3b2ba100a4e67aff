//! The header of the swap file, kept in step with the AOF's base.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Base;
use crate::index::Header;
use crate::swapfile::{self, DurableHeader, Generations};
use crate::vm::Disk;

struct State {
    header: DurableHeader,
    /// A failed sync may have lost writes that the kernel now takes for clean, and no later sync
    /// would say so. So no new checkpoint refers to the file again.
    is_trusted: bool,
}

/// Clones share the header, since a checkpoint's thread syncs the file.
#[derive(Clone)]
pub struct DurableFile {
    disk: Disk,
    state: Arc<Mutex<State>>,
}

impl DurableFile {
    pub fn new(disk: Disk, header: DurableHeader) -> Self {
        Self { disk, state: Arc::new(Mutex::new(State { header, is_trusted: true })) }
    }

    pub fn header(&self) -> DurableHeader {
        self.state().header
    }

    pub fn is_trusted(&self) -> bool {
        self.state().is_trusted
    }

    /// Call once all of `index` is known to be sound, and before any record is written.
    pub fn resume(&self, index: &Header) -> io::Result<()> {
        // A server that was killed may have left a header that a power cut could still undo.
        self.disk.sync()?;
        self.note_committed(Base::Index(index.generation));
        // The file shrinks only when no checkpoint has the old size any more.
        let length =
            self.disk.geometry.file_bytes().max(index.pages.saturating_mul(index.page_size));
        let device = self.disk.device.as_durable().ok_or(io::ErrorKind::Unsupported)?;
        if device.length()? == length { Ok(()) } else { device.set_length(length) }
    }

    /// Makes every record that has been written durable, for the checkpoint of this `generation`.
    pub fn prepare(&self, generation: u64) -> io::Result<()> {
        self.update(|generations| generations.newest = generation)
    }

    /// Call before reusing any page that an earlier base named.
    pub fn note_committed(&self, base: Base) {
        // The base is sound without this, so a failure only ends the trust in the file.
        let _ = self.update(|generations| match base {
            Base::Index(generation) => {
                generations.oldest = generation;
                generations.is_needed = true;
            }
            Base::Dump => generations.oldest = generations.newest + 1,
        });
    }

    pub fn set_needed(&self, is_needed: bool) {
        let _ = self.update(|generations| generations.is_needed = is_needed);
    }

    /// From now on the file is removed at a clean exit, and emptied at a start.
    pub fn make_scratch(&self) {
        let Disk { device, geometry, .. } = &self.disk;
        let device = device.as_durable().ok_or(io::ErrorKind::Unsupported.into());
        let written = device.and_then(|it| swapfile::make_scratch(it, geometry.page_size));
        if let Err(error) = written.and_then(|()| self.disk.sync()) {
            tracing::warn!("Cannot rewrite the swap file's header: {error}");
        }
    }

    fn update(&self, change: impl FnOnce(&mut Generations)) -> io::Result<()> {
        let old = self.header();
        let mut generations = old.generations;
        change(&mut generations);
        if generations == old.generations {
            return Ok(());
        }
        let new = old.followed_by(generations);
        let (offset, slot) = new.slot();
        let outcome = self.disk.device.write(&slot, offset).and_then(|()| self.disk.sync());
        let mut state = self.state();
        match &outcome {
            Ok(()) => state.header = new,
            Err(error) if std::mem::take(&mut state.is_trusted) => tracing::warn!(
                "Cannot sync the swap file: {error}. Until the server is restarted, rewrites of \
                 the AOF copy every value, as without vm-checkpoints. Check the disk."
            ),
            Err(_) => {}
        }
        outcome
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
