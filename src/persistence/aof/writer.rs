//! Appends commands to the AOF's last file, and gets them onto the disk.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::alloc;
use crate::persistence::files::{CACHED_BYTES, drop_cached, is_drop_due};

#[derive(Debug, thiserror::Error)]
pub enum AofError {
    /// What was not written is kept, so writing can be tried again.
    #[error("cannot write to the append-only file: {0}")]
    Write(io::Error),
    /// The kernel may have dropped what it could not store, and a later sync would not say so.
    /// The file can no longer be trusted.
    #[error("cannot sync the append-only file: {0}")]
    Sync(io::Error),
}

enum Chore {
    Sync(Arc<File>),
    DropCached(Arc<File>),
}

pub struct AofWriter {
    file: Arc<File>,
    /// What a failed write left over.
    backlog: Vec<u8>,
    /// Written to the current file since it was opened.
    appended_bytes: u64,
    has_unsynced: bool,
    /// The thread that syncs in the background, which ends when these are dropped.
    chores: Sender<Chore>,
    synced: Receiver<io::Result<()>>,
    syncs_in_flight: usize,
}

impl AofWriter {
    pub fn new(file: File) -> Result<Self, AofError> {
        let ((chores, queue), (results, synced)) = (unbounded(), unbounded());
        let work = move || {
            for chore in queue {
                match chore {
                    Chore::Sync(file) => _ = results.send(file.sync_data()),
                    Chore::DropCached(file) => {
                        let length = file.metadata().map_or(0, |file| file.len());
                        drop_cached(&file, length.saturating_sub(CACHED_BYTES));
                    }
                }
            }
        };
        alloc::spawn("sync", work).map_err(AofError::Sync)?;
        Ok(Self {
            file: Arc::new(file),
            backlog: Vec::new(),
            appended_bytes: 0,
            has_unsynced: false,
            chores,
            synced,
            syncs_in_flight: 0,
        })
    }

    pub fn appended_bytes(&self) -> u64 {
        self.appended_bytes
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog.len()
    }

    pub fn syncs_in_flight(&self) -> usize {
        self.syncs_in_flight
    }

    /// Writes any backlog, then `commands`.
    pub fn append(&mut self, commands: &[u8]) -> Result<(), AofError> {
        let mut backlog = std::mem::take(&mut self.backlog);
        let mut rest = commands;
        if !backlog.is_empty() {
            backlog.extend_from_slice(commands);
            rest = &backlog;
        }
        let before = self.appended_bytes;
        let Err(error) = self.write_all(rest) else { return Ok(()) };
        // If half a command cannot be taken back, the next try completes it.
        let partial = self.appended_bytes - before;
        let whole = self.file.metadata().map(|file| file.len().saturating_sub(partial));
        if whole.and_then(|length| self.file.set_len(length)).is_ok() {
            self.appended_bytes = before;
        }
        self.backlog = rest[(self.appended_bytes - before) as usize..].to_vec();
        Err(AofError::Write(error))
    }

    /// Waits until all that has been written is on the disk.
    pub fn sync(&mut self) -> Result<(), AofError> {
        while self.syncs_in_flight > 0 {
            self.syncs_in_flight -= 1;
            self.synced.recv().map_err(io::Error::other).flatten().map_err(AofError::Sync)?;
        }
        if std::mem::take(&mut self.has_unsynced) {
            self.file.sync_data().map_err(AofError::Sync)?;
        }
        Ok(())
    }

    pub fn sync_in_background(&mut self) {
        if std::mem::take(&mut self.has_unsynced) {
            let chore = Chore::Sync(Arc::clone(&self.file));
            self.syncs_in_flight += usize::from(self.chores.send(chore).is_ok());
        }
    }

    /// Takes the results of syncs in the background.
    pub fn check_syncs(&mut self) -> Result<(), AofError> {
        self.synced.try_iter().try_for_each(|outcome| {
            self.syncs_in_flight -= 1;
            outcome.map_err(AofError::Sync)
        })
    }

    /// Goes on in another file. All that came before must be written and synced.
    pub fn switch_to(&mut self, file: File) {
        (self.file, self.appended_bytes) = (Arc::new(file), 0);
    }
}

/// Counts what is written, so that a write that fails halfway is resumed at the right byte.
impl Write for AofWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = (&*self.file).write(bytes)?;
        if is_drop_due(self.appended_bytes, count) {
            let _ = self.chores.send(Chore::DropCached(Arc::clone(&self.file)));
        }
        self.appended_bytes += count as u64;
        self.has_unsynced = true;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
