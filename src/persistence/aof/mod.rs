//! The append-only file as a reader of the stream of writes.
//!
//! With `appendonly` on, the AOF is in one of three states. *Wanted*: there is no file yet, or
//! it cannot be trusted, and a rewrite is due. *Starting*: writes go to a file that the manifest
//! will list when that rewrite is complete. *Up to date*: the listed files hold everything.

mod folder;
mod manifest;
mod reader;
mod supersession;
mod writer;

use std::fs::File;
use std::path::PathBuf;
use std::time::SystemTime;

pub use folder::{AofFolderError, Rewrite};
pub use reader::{CommandFault, CommandReader};
pub use supersession::FoundAof;
pub use writer::AofError;

use super::error::PersistenceError;
use crate::config::{AppendFsync, Config};
use crate::metrics::Fields;
use crate::propagation::{Propagation, Reader};
use crate::store::Changes;
use folder::AofFolder;
use writer::AofWriter;

const SYNC_EVERY_MILLIS: u64 = 1000;
const MOST_UNWRITTEN_BYTES: usize = 16 << 20;

/// How writes are to be treated just now.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub fsync: AppendFsync,
    /// A primary's writes cannot be refused, so a replica's AOF that cannot keep up starts afresh.
    pub is_replica: bool,
}

#[derive(Default)]
pub(super) struct Aof {
    /// Held while `appendonly` is on, and during a rewrite.
    folder: Option<AofFolder>,
    /// There is one exactly while the stream is open for [`Reader::Aof`].
    writer: Option<AofWriter>,
    is_up_to_date: bool,
    /// This server has loaded or written the listed files. Any others may hold what it has never
    /// seen, so it does not delete them.
    pub is_own: bool,
    /// Logging has stopped since the last rewrite began, so no file leads on from its base.
    has_gap: bool,
    /// While there is one, writes are refused.
    failure: Option<AofError>,
    has_false_replies: bool,
    last_sync_ms: u64,
    /// The size of all files after the last rewrite or load, and that less the AOF's own count.
    base_bytes: u64,
    earlier_bytes: u64,
}

impl Aof {
    /// Opens the folder, unless it is held already.
    pub fn folder(&mut self, config: &Config) -> Result<&mut AofFolder, AofFolderError> {
        let folder = self.folder.take().map_or_else(|| AofFolder::open(config), Ok)?;
        Ok(self.folder.insert(folder))
    }

    pub fn holds_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub fn release_folder(&mut self) {
        self.folder = None;
    }

    pub fn modified(&self) -> Option<SystemTime> {
        self.folder.as_ref()?.modified()
    }

    pub fn is_open(&self) -> bool {
        self.writer.is_some()
    }

    pub fn is_wanted(&self, config: &Config) -> bool {
        config.appendonly && !self.is_open()
    }

    pub fn is_up_to_date(&self) -> bool {
        self.is_up_to_date
    }

    pub fn has_gap(&self) -> bool {
        self.has_gap
    }

    #[inline]
    pub fn failure(&self) -> Option<&AofError> {
        self.failure.as_ref()
    }

    pub fn forget_failure(&mut self) {
        self.failure = None;
    }

    /// Whether the replies that are waiting would promise what the disk does not have.
    pub fn take_false_replies(&mut self) -> bool {
        std::mem::take(&mut self.has_false_replies)
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.writer.as_ref().map_or(0, AofWriter::backlog_bytes)
    }

    pub fn needs_rewrite(&self, config: &Config) -> bool {
        let percentage = config.auto_aof_rewrite_percentage;
        let grown = self.current_bytes().saturating_sub(self.base_bytes);
        self.is_wanted(config)
            || self.is_up_to_date
                && self.failure.is_none()
                && percentage > 0
                && self.current_bytes() > config.auto_aof_rewrite_min_size
                && grown * 100 / self.base_bytes.max(1) >= percentage
    }

    pub fn report(&self, stream: &Propagation, out: &mut Fields) {
        out.add("aof_current_size", self.current_bytes());
        out.add("aof_base_size", self.base_bytes);
        out.add("aof_buffer_length", stream.unread(Reader::Aof).len() + self.unwritten_bytes());
        out.add(
            "aof_pending_bio_fsync",
            self.writer.as_ref().map_or(0, AofWriter::syncs_in_flight),
        );
    }

    /// Writes what is new in the stream, after whatever a failed write left over.
    pub fn write(&mut self, stream: &mut Propagation, policy: Policy) {
        let Some(writer) = &mut self.writer else { return };
        let mut outcome = writer.append(stream.unread(Reader::Aof));
        stream.mark_read(Reader::Aof);
        if policy.fsync == AppendFsync::Always {
            outcome = outcome.and_then(|()| writer.sync());
        }
        let is_hopeless = policy.is_replica && writer.backlog_bytes() > MOST_UNWRITTEN_BYTES;
        match outcome {
            Err(error) => {
                self.has_false_replies |= self.failure.is_none();
                self.note_failure(stream, error);
            }
            Ok(()) if self.is_up_to_date && self.failure.take().is_some() => {
                tracing::warn!("The append-only file works again, so writes are accepted.");
            }
            Ok(()) => {}
        }
        if is_hopeless {
            self.close(stream);
        }
    }

    /// Writes, and waits for the disk.
    pub fn sync(&mut self, stream: &mut Propagation, policy: Policy) {
        self.write(stream, policy);
        if let Some(Err(error)) = self.writer.as_mut().map(AofWriter::sync) {
            self.note_failure(stream, error);
        }
    }

    /// Tries a failed write again, and syncs each second.
    pub fn tend(&mut self, stream: &mut Propagation, policy: Policy, now_ms: u64) {
        if self.failure.is_some() {
            self.write(stream, policy);
        }
        let Some(writer) = &mut self.writer else { return };
        if let Err(error) = writer.check_syncs() {
            self.note_failure(stream, error);
        } else if policy.fsync != AppendFsync::No
            && writer.syncs_in_flight() == 0
            && now_ms >= self.last_sync_ms + SYNC_EVERY_MILLIS
        {
            self.last_sync_ms = now_ms;
            writer.sync_in_background();
        }
    }

    /// Goes on with the files that have just been loaded.
    pub fn resume(
        &mut self,
        config: &Config,
        stream: &mut Propagation,
        changes: &mut Changes,
    ) -> Result<(), PersistenceError> {
        let file = self.folder(config)?.last_increment()?;
        self.switch_to(file, stream, changes)?;
        self.note_up_to_date(config)
    }

    /// Stops logging. While `appendonly` is on, a rewrite will start it afresh.
    pub fn close(&mut self, stream: &mut Propagation) {
        (self.writer, self.is_up_to_date, self.has_gap) = (None, false, true);
        stream.close(Reader::Aof);
    }

    /// Sends later writes to a new file, and returns where the base that they follow must go.
    /// Sync first, since only the last listed file may be torn by a power cut.
    pub fn begin_rewrite(
        &mut self,
        config: &Config,
        stream: &mut Propagation,
        changes: &mut Changes,
    ) -> Result<(Rewrite, PathBuf), PersistenceError> {
        if let Some(failure) = &self.failure {
            // Its backlog needs less room than a rewrite, and belongs before the new base.
            if self.is_up_to_date {
                return Err(PersistenceError::AofFailing(failure.to_string()));
            }
            self.close(stream);
        }
        let (is_up_to_date, logs) = (self.is_up_to_date, config.appendonly || self.is_open());
        let folder = self.folder(config)?;
        let (mut rewrite, base) = folder.begin_rewrite();
        if logs {
            let file = folder.continue_in_new_file(&mut rewrite, is_up_to_date)?;
            self.switch_to(file, stream, changes)
                .inspect_err(|_| self.abandon_rewrite(&rewrite, stream))?;
        }
        self.has_gap = false;
        Ok((rewrite, base))
    }

    pub fn finish_rewrite(
        &mut self,
        rewrite: &Rewrite,
        config: &Config,
    ) -> Result<(), PersistenceError> {
        if !self.is_own
            && let Some(kept) = self.folder(config)?.keep_listed()?
        {
            tracing::warn!(
                "The log that is being replaced was not loaded. It is kept in {kept:?}."
            );
        }
        self.folder(config)?.finish_rewrite(rewrite)?;
        self.is_own = true;
        self.note_up_to_date(config)
    }

    pub fn abandon_rewrite(&mut self, rewrite: &Rewrite, stream: &mut Propagation) {
        if !self.is_up_to_date {
            self.close(stream);
        }
        self.folder.iter().for_each(|folder| folder.abandon_rewrite(rewrite));
    }

    fn current_bytes(&self) -> u64 {
        self.earlier_bytes + self.writer.as_ref().map_or(0, AofWriter::appended_bytes)
    }

    /// Call when the listed files have come to hold everything.
    fn note_up_to_date(&mut self, config: &Config) -> Result<(), PersistenceError> {
        let appended = self.writer.as_ref().map_or(0, AofWriter::appended_bytes);
        self.base_bytes = self.folder.as_ref().map_or(0, AofFolder::listed_bytes);
        self.earlier_bytes = self.base_bytes.saturating_sub(appended);
        let mark = if self.is_open() { FoundAof::take_up } else { FoundAof::give_up };
        FoundAof::find(config).map_or(Ok(()), mark)?;
        self.is_up_to_date = self.is_open();
        Ok(())
    }

    fn switch_to(
        &mut self,
        file: File,
        stream: &mut Propagation,
        changes: &mut Changes,
    ) -> Result<(), AofError> {
        self.earlier_bytes = self.current_bytes();
        match &mut self.writer {
            Some(writer) => writer.switch_to(file),
            None => self.writer = Some(AofWriter::new(file)?),
        }
        stream.open(Reader::Aof, changes);
        Ok(())
    }

    fn note_failure(&mut self, stream: &mut Propagation, error: AofError) {
        if self.failure.is_none() {
            tracing::warn!("Refusing writes until this is over: {error}");
        }
        if matches!(error, AofError::Sync(_)) {
            self.close(stream);
        }
        self.failure = Some(error);
    }
}
