//! Appends commands to the AOF's last file, gets them onto the disk, and knows how far that is.

use std::io::{self, Write};
use std::sync::Arc;
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::alloc;
use crate::filesystem::{CacheWindow, Handle};
use crate::propagation::{Propagation, Reader};

#[derive(Debug, thiserror::Error)]
pub enum AofError {
    /// What was not written is kept, so writing can be tried again.
    #[error("cannot write to the AOF: {0}")]
    Write(io::Error),
    /// The kernel may have dropped what it could not store, and a later sync would not say so.
    /// The file can no longer be trusted.
    #[error("cannot sync the AOF: {0}")]
    Sync(io::Error),
    /// The file lacks those writes, and can no longer be trusted.
    #[error("cannot read back writes that were waiting on disk for the AOF: {0}")]
    Lost(io::Error),
    /// Writes would have no base to follow.
    #[error("cannot start the AOF: {0}")]
    NoBase(String),
}

/// One moment in the order of writes, as clients and as a primary count it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offsets {
    /// In this server's stream of writes.
    pub stream: u64,
    /// In the replication history.
    pub replication: u64,
}

enum Chore {
    Sync(Handle),
    DropCached(Handle),
}

pub struct AofWriter {
    file: Handle,
    /// What a failed write left over.
    unwritten: Vec<u8>,
    /// Written to the current file since it was opened.
    appended_bytes: u64,
    cached: CacheWindow,
    /// Something has been written since the last sync began.
    is_dirty: bool,
    written: Offsets,
    /// How far the sync in the background will reach, if there is one.
    syncing: Option<Offsets>,
    synced: Offsets,
    /// To and from the thread that syncs in the background, which ends when these are dropped.
    chores: Sender<Chore>,
    sync_results: Receiver<io::Result<()>>,
}

impl AofWriter {
    /// All that `file` holds must have been synced. `waker` is woken when a background sync ends.
    pub fn new(file: Handle, waker: Waker) -> Result<Self, AofError> {
        let (chores, queue) = unbounded();
        let (results, sync_results) = unbounded();
        let work = move || {
            for chore in queue {
                match chore {
                    Chore::Sync(file) => {
                        let _ = results.send(file.sync());
                        waker.wake_by_ref();
                    }
                    Chore::DropCached(file) => {
                        let length = file.length().unwrap_or(0);
                        file.drop_cached(0..length.saturating_sub(CacheWindow::BYTES));
                    }
                }
            }
        };
        alloc::spawn("sync", work).map_err(AofError::Sync)?;
        Ok(Self {
            file,
            unwritten: Vec::new(),
            appended_bytes: 0,
            cached: CacheWindow::default(),
            is_dirty: false,
            written: Offsets::default(),
            syncing: None,
            synced: Offsets::default(),
            chores,
            sync_results,
        })
    }

    pub fn appended_bytes(&self) -> u64 {
        self.appended_bytes
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.len()
    }

    #[inline]
    pub fn is_syncing(&self) -> bool {
        self.syncing.is_some()
    }

    /// All writes up to here are on the disk.
    pub fn synced(&self) -> Offsets {
        self.synced
    }

    /// Says that [`Self::append`] has been given all writes up to `offsets`.
    #[inline]
    pub fn note_appended_up_to(&mut self, offsets: Offsets) {
        if !self.unwritten.is_empty() {
            return;
        }
        self.written = offsets;
        if !self.is_dirty {
            *self.syncing.as_mut().unwrap_or(&mut self.synced) = offsets;
        }
    }

    /// Writes what an earlier call could not, then what is new in `stream`.
    pub fn append_unread(&mut self, stream: &mut Propagation) -> Result<(), AofError> {
        let mut outcome = None;
        let append = |piece: &[u8]| match outcome {
            Some(Err(_)) => self.unwritten.extend_from_slice(piece),
            _ => outcome = Some(self.append(piece)),
        };
        stream.read(Reader::Aof, append).map_err(AofError::Lost)?;
        outcome.unwrap_or_else(|| self.append(&[]))
    }

    /// Writes what an earlier call could not, then `commands`.
    pub fn append(&mut self, commands: &[u8]) -> Result<(), AofError> {
        let mut unwritten = std::mem::take(&mut self.unwritten);
        let mut rest = commands;
        if !unwritten.is_empty() {
            unwritten.extend_from_slice(commands);
            rest = &unwritten;
        }
        let before = self.appended_bytes;
        let Err(error) = self.write_all(rest) else { return Ok(()) };
        // If half a command cannot be taken back, the next try completes it.
        let partial = self.appended_bytes - before;
        let whole = self.file.length().map(|length| length.saturating_sub(partial));
        if whole.and_then(|length| self.file.truncate(length)).is_ok() {
            self.appended_bytes = before;
        }
        self.unwritten = rest[(self.appended_bytes - before) as usize..].to_vec();
        Err(AofError::Write(error))
    }

    /// Waits until all that has been written is on the disk.
    pub fn sync(&mut self) -> Result<(), AofError> {
        if self.syncing.take().is_some() {
            self.sync_results.recv().map_err(io::Error::other).flatten().map_err(AofError::Sync)?;
        }
        if std::mem::take(&mut self.is_dirty) {
            self.file.sync().map_err(AofError::Sync)?;
        }
        self.synced = self.written;
        Ok(())
    }

    /// Does nothing while an earlier one is under way.
    pub fn sync_in_background(&mut self) {
        if self.is_dirty
            && !self.is_syncing()
            && self.chores.send(Chore::Sync(Arc::clone(&self.file))).is_ok()
        {
            self.is_dirty = false;
            self.syncing = Some(self.written);
        }
    }

    /// Takes the result of the sync in the background, if it has ended.
    pub fn check_sync(&mut self) -> Result<(), AofError> {
        if let Some(reached) = self.syncing
            && let Ok(outcome) = self.sync_results.try_recv()
        {
            self.syncing = None;
            outcome.map_err(AofError::Sync)?;
            self.synced = reached;
        }
        Ok(())
    }

    /// Goes on in another file. All that came before must be written and synced.
    pub fn switch_to(&mut self, file: Handle) {
        self.file = file;
        self.appended_bytes = 0;
    }
}

/// Counts what is written, so that a write that fails halfway is resumed at the right byte.
impl Write for AofWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.append(bytes)?;
        if self.cached.advance(count).is_some() {
            let _ = self.chores.send(Chore::DropCached(Arc::clone(&self.file)));
        }
        self.appended_bytes += count as u64;
        self.is_dirty = true;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filesystem::{Access, Files};

    #[test]
    fn a_sync_vouches_only_for_what_was_written_before_it_began() {
        let folder = tempfile::tempdir().expect("a folder");
        let file = Files::default().open(&folder.path().join("aof"), Access::Create);
        let mut writer = AofWriter::new(file.expect("a file"), Waker::noop().clone()).expect("it");
        let at = |stream| Offsets { stream, replication: stream + 100 };
        let write = |writer: &mut AofWriter, stream| {
            writer.append(b"x").expect("a write");
            writer.note_appended_up_to(at(stream));
        };
        write(&mut writer, 1);
        assert_eq!(writer.synced(), Offsets::default());
        writer.sync_in_background();
        write(&mut writer, 2);
        while writer.is_syncing() {
            writer.check_sync().expect("a sync");
            std::thread::yield_now();
        }
        assert_eq!(writer.synced(), at(1));
        writer.sync().expect("a sync");
        assert_eq!(writer.synced(), at(2));
        // A primary's PING moves the offset, and needs no sync.
        writer.note_appended_up_to(at(3));
        assert_eq!(writer.synced(), at(3));
    }
}
