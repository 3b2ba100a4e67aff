//! The swap file as every thread sees it.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::swapfile::{Device, Geometry};

/// How many write-backs have failed so far.
///
/// The kernel reports a refused write once, to whichever thread asks next, without saying which
/// write it was. So a write is safe only if no write-back at all has failed between its start and
/// the end of a later one: that is, if this is the same at both times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Refusals(u64);

#[derive(Default)]
struct WriteBacks {
    /// Held during a write-back, so that none ends while another has a refusal still to count.
    turn: Mutex<()>,
    refusals: AtomicU64,
}

#[derive(Clone)]
pub struct Disk {
    pub device: Arc<dyn Device>,
    /// A clone does not learn of pages that are added later, so other threads use only the page size.
    pub geometry: Geometry,
    write_backs: Arc<WriteBacks>,
}

impl Disk {
    pub(super) fn new(device: Arc<dyn Device>, geometry: Geometry) -> Self {
        Self { device, geometry, write_backs: Arc::default() }
    }

    /// Ask before writing.
    pub(super) fn refusals(&self) -> Refusals {
        Refusals(self.write_backs.refusals.load(Ordering::SeqCst))
    }

    /// Waits for the disk. It then has each earlier write that began at the count returned.
    pub(super) fn write_back(&self) -> io::Result<Refusals> {
        self.wait_for_disk(|| self.device.write_back())
    }

    /// Waits for the disk, and fails unless it has each write that began at the count `before`.
    pub(super) fn confirm(&self, before: Refusals) -> io::Result<()> {
        if self.write_back()? == before {
            Ok(())
        } else {
            Err(io::Error::other("the disk refused some of its writes"))
        }
    }

    /// Makes all that has been written outlive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        let device = self.device.as_durable().ok_or(io::ErrorKind::Unsupported)?;
        self.wait_for_disk(|| device.sync()).map(drop)
    }

    fn wait_for_disk(&self, wait: impl FnOnce() -> io::Result<()>) -> io::Result<Refusals> {
        let _turn = self.write_backs.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = wait();
        self.write_backs.refusals.fetch_add(outcome.is_err().into(), Ordering::SeqCst);
        outcome.map(|()| self.refusals())
    }
}
