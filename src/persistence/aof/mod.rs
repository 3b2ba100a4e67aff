//! The AOF as a reader of the stream of writes.
//!
//! With `appendonly` on, the AOF is in one of three states. *Wanted*: there is no file yet, or it
//! cannot be trusted, and a rewrite is due. *Starting*: writes go to a file that the manifest will
//! list when that rewrite is complete. *Up to date*: the listed files hold everything. Only then
//! does a write survive a crash.

mod folder;
mod found;
mod manifest;
mod reader;
mod writer;

use std::path::{Path, PathBuf};
use std::task::Waker;

pub use folder::{AofFolderError, Rewrite};
pub use found::{FoundAof, find_index, single_file_path};
pub use reader::{CommandFault, CommandReader, ReadCommand};
pub use writer::{AofError, Offsets};

use super::SavedPosition;
use super::error::PersistenceError;
use super::lineage::{FirstDump, Lineage, Mark};
use crate::config::{AppendFsync, Config};
use crate::filesystem::{FileError, Files, Handle, Temporary};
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
    /// Where the data will be once the stream has been written, if the file is to say so.
    pub position: Option<SavedPosition>,
}

#[derive(Default)]
pub(super) struct Aof {
    files: Files,
    waker: Option<Waker>,
    /// Held while `appendonly` is on, and during a rewrite.
    folder: Option<AofFolder>,
    /// There is one exactly while the stream is open for [`Reader::Aof`].
    writer: Option<AofWriter>,
    is_up_to_date: bool,
    /// This server has loaded or written the listed files. Any others may hold what it has never
    /// seen, so it does not delete them.
    is_own: bool,
    /// Where the listed files ended when the data went on without them.
    left_at: Option<Mark>,
    /// Appending has stopped since the last rewrite began, so no file leads on from its base.
    has_gap: bool,
    /// While there is one, writes are refused.
    failure: Option<AofError>,
    has_false_replies: bool,
    /// The position that the current file ends with.
    noted_position: Option<SavedPosition>,
    /// Where in the stream the listed base was taken, and where the last rewrite began.
    base_offset: u64,
    rewrite_offset: u64,
    last_sync_ms: u64,
    /// The size of all files after the last rewrite or load, or of the base alone if it is an index.
    base_bytes: u64,
    /// The size of all files now, less the writer's own count.
    earlier_bytes: u64,
}

impl Aof {
    pub fn new(files: Files, waker: Waker) -> Self {
        Self { files, waker: Some(waker), ..Self::default() }
    }

    /// Takes the folder's lock, unless it is held already.
    pub fn hold_folder(&mut self, config: &Config) -> Result<(), AofFolderError> {
        self.folder(config).map(drop)
    }

    /// The folder, if it is held.
    pub fn folder_path(&self) -> Option<&Path> {
        Some(self.folder.as_ref()?.listing().folder())
    }

    pub fn release_folder(&mut self) {
        self.folder = None;
    }

    /// The files to load, in order. There are none before the first rewrite.
    pub fn paths(&mut self, config: &Config) -> Result<Vec<PathBuf>, AofFolderError> {
        Ok(self.folder(config)?.listing().paths())
    }

    /// Call when `dir` changes, since the files there are another AOF's.
    pub fn forget_files(&mut self) {
        self.is_own = false;
    }

    pub fn is_open(&self) -> bool {
        self.writer.is_some()
    }

    pub fn is_wanted(&self, config: &Config) -> bool {
        config.appendonly && !self.is_open()
    }

    #[inline]
    pub fn is_up_to_date(&self) -> bool {
        self.is_up_to_date
    }

    pub fn has_index(&self) -> bool {
        self.folder.as_ref().is_some_and(|folder| folder.listing().has_index())
    }

    /// Whether [`Self::write`] has anything to add for this position. Files that lack a write which
    /// replicas have get no position, so that a restart from them gives those a full sync.
    #[inline]
    pub fn lacks(&self, stream: &Propagation, position: Option<SavedPosition>) -> bool {
        position.is_some()
            && stream.last_gap_in_aof() <= self.base_offset
            && position != self.noted_position
            && self.is_open()
            && self.failure.is_none()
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
        self.writer.as_ref().map_or(0, AofWriter::unwritten_bytes)
    }

    /// How far the writes would survive a power cut.
    #[inline]
    pub fn synced(&self) -> Option<Offsets> {
        self.writer.as_ref().filter(|_| self.is_up_to_date).map(AofWriter::synced)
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

    /// How much has been appended since the rewrite under way began, as a share of the growth that
    /// makes one due. It is 0 if none ever is.
    pub fn growth_during_rewrite(&self, config: &Config) -> f64 {
        let percentage = config.auto_aof_rewrite_percentage;
        let Some(writer) = self.writer.as_ref().filter(|_| percentage > 0) else { return 0.0 };
        let due = self.base_bytes.saturating_mul(percentage) / 100;
        writer.appended_bytes() as f64 / due.max(config.auto_aof_rewrite_min_size).max(1) as f64
    }

    pub fn report(&self, stream: &Propagation, out: &mut Fields) {
        let is_syncing = self.writer.as_ref().is_some_and(AofWriter::is_syncing);
        out.add("aof_current_size", self.current_bytes());
        out.add("aof_base_size", self.base_bytes);
        out.add("aof_buffer_length", stream.unread_bytes(Reader::Aof) + self.unwritten_bytes());
        out.add("aof_pending_bio_fsync", u8::from(is_syncing));
    }

    /// Writes what is new in the stream, after whatever a failed write left over.
    pub fn write(&mut self, stream: &mut Propagation, policy: Policy) {
        if stream.unread_bytes(Reader::Aof) > 0 {
            self.noted_position = None;
        }
        let position = policy.position.filter(|&position| self.lacks(stream, Some(position)));
        let Some(writer) = &mut self.writer else { return };
        let mut outcome = writer.append_unread(stream);
        if let (Ok(()), Some(position)) = (&outcome, position) {
            self.noted_position = Some(position);
            outcome = writer.append(position.annotation().as_bytes());
        }
        if policy.fsync == AppendFsync::Always {
            outcome = outcome.and_then(|()| writer.sync());
        }
        let is_hopeless = policy.is_replica && writer.unwritten_bytes() > MOST_UNWRITTEN_BYTES;
        match outcome {
            Err(error) => {
                self.has_false_replies |= self.failure.is_none();
                self.note_failure(stream, error);
            }
            Ok(()) if self.is_up_to_date && self.failure.take().is_some() => {
                tracing::warn!("The AOF works again, so writes are accepted.");
            }
            Ok(()) => {}
        }
        if is_hopeless {
            self.abandon(stream);
        }
    }

    /// Call after [`Self::write`], with the offsets that the stream has reached.
    #[inline]
    pub fn note_written_up_to(&mut self, offsets: Offsets) {
        if let Some(writer) = &mut self.writer {
            writer.note_appended_up_to(offsets);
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
        self.check_sync(stream);
        if let Some(writer) = &mut self.writer
            && policy.fsync != AppendFsync::No
            && !writer.is_syncing()
            && now_ms >= self.last_sync_ms + SYNC_EVERY_MILLIS
        {
            self.last_sync_ms = now_ms;
            writer.sync_in_background();
        }
    }

    /// Takes the result of a sync in the background, and starts the next at once.
    pub fn hasten_sync(&mut self, stream: &mut Propagation) {
        self.check_sync(stream);
        if let Some(writer) = &mut self.writer {
            writer.sync_in_background();
        }
    }

    /// Goes on with the listed files, which have just been loaded. If they have no lineage, `dump`
    /// becomes its first.
    pub fn resume(
        &mut self,
        config: &Config,
        stream: &mut Propagation,
        changes: &mut Changes,
        dump: Option<FirstDump>,
    ) -> Result<(), PersistenceError> {
        self.is_own = true;
        if !config.appendonly {
            self.left_at = self.mark_past_end();
            return Ok(());
        }
        let folder = self.folder(config)?;
        let file = folder.last_increment()?;
        // A server that was killed may have left writes that a power cut could still undo.
        file.sync().map_err(AofError::Sync)?;
        match folder.listing().lineage().cloned() {
            Some(old) if old.is_abandoned => {
                folder.set_lineage(Lineage { is_abandoned: false, ..old })?;
            }
            Some(_) => {}
            None => folder.set_lineage(Lineage::new(dump))?,
        }
        self.switch_to(file, stream, changes)?;
        self.note_complete();
        self.failure = None;
        Ok(())
    }

    /// Call when start-up has loaded a dump that holds all that `found` does.
    pub fn go_on_past(&mut self, found: &FoundAof) {
        self.left_at = found.mark_past_end();
    }

    /// Stops appending, before the data is replaced. While `appendonly` is on, a rewrite will start
    /// the AOF afresh.
    pub fn close(&mut self, stream: &mut Propagation) {
        if std::mem::take(&mut self.is_up_to_date) {
            self.left_at = self.mark_past_end();
        }
        self.writer = None;
        self.has_gap = true;
        stream.close(Reader::Aof);
    }

    /// Stops appending while writes go on, and has the manifest say that it is out of date.
    pub fn abandon(&mut self, stream: &mut Propagation) {
        if self.is_up_to_date {
            self.update_lineage(|lineage| lineage.is_abandoned = true);
        }
        self.close(stream);
    }

    /// For a dump that begins now. Sync first, or a power cut could leave the AOF short of it.
    pub fn mark_for_dump(&self) -> Option<Mark> {
        if self.is_up_to_date { self.mark_at_end() } else { self.left_at }
    }

    /// Call when the dump with this `mark` is in place, so that earlier ones count as backups.
    pub fn note_dump_saved(&mut self, mark: Mark) {
        if self.is_up_to_date && self.lineage().is_some_and(|lineage| lineage.id == mark.aof) {
            self.update_lineage(|lineage| {
                lineage.last_dump = mark.number;
                lineage.first_dump = None;
            });
        }
    }

    /// Sends later writes to a new file, and returns where the base that they follow must go.
    /// Sync first, since only the last listed file may be torn by a power cut.
    pub fn begin_rewrite(
        &mut self,
        config: &Config,
        stream: &mut Propagation,
        changes: &mut Changes,
        is_index: bool,
    ) -> Result<(Rewrite, PathBuf), PersistenceError> {
        if let Some(failure) = &self.failure {
            // What is unwritten needs less room than a rewrite, and belongs before the new base.
            if self.is_up_to_date {
                return Err(PersistenceError::AofFailing(failure.to_string()));
            }
            self.close(stream);
        }
        let is_up_to_date = self.is_up_to_date;
        let appends = config.appendonly || self.is_open();
        let folder = self.folder(config)?;
        let (mut rewrite, base) = folder.begin_rewrite(is_index);
        if appends {
            let file = folder.continue_in_new_file(&mut rewrite, is_up_to_date)?;
            self.switch_to(file, stream, changes)
                .inspect_err(|_| self.abandon_rewrite(&rewrite, stream))?;
        }
        self.has_gap = false;
        self.rewrite_offset = stream.offset();
        Ok((rewrite, base))
    }

    /// Call when the base is in place. `dump` is the one that the base is later than, if any.
    pub fn finish_rewrite(
        &mut self,
        rewrite: &Rewrite,
        config: &Config,
        dump: Option<FirstDump>,
    ) -> Result<(), PersistenceError> {
        if !self.is_own
            && let Some(kept) = self.folder(config)?.keep_listed()?
        {
            tracing::warn!(
                "The AOF that is being replaced was not loaded. It is kept in {kept:?}."
            );
        }
        let lineage = match self.lineage().filter(|_| self.is_up_to_date) {
            Some(lineage) => lineage.clone(),
            None => Lineage { is_abandoned: !config.appendonly, ..Lineage::new(dump) },
        };
        self.folder(config)?.finish_rewrite(rewrite, lineage)?;
        self.is_own = true;
        self.base_offset = self.rewrite_offset;
        self.note_complete();
        Ok(())
    }

    pub fn abandon_rewrite(&mut self, rewrite: &Rewrite, stream: &mut Propagation) {
        if !self.is_up_to_date {
            self.close(stream);
        }
        if let Some(folder) = &self.folder {
            folder.abandon_rewrite(rewrite);
        }
    }

    /// Replaces the AOF with a base that has been written and synced in its folder. Load that, and
    /// then call [`Self::resume`].
    pub fn replace_with(
        &mut self,
        base: Temporary,
        config: &Config,
        stream: &mut Propagation,
        dump: Option<FirstDump>,
    ) -> Result<(), PersistenceError> {
        let (rewrite, path) = self.folder(config)?.begin_rewrite(false);
        self.close(stream);
        self.rewrite_offset = stream.offset();
        let installed = base.install_synced(&path).map_err(FileError::of("write", &path));
        let outcome = installed
            .map_err(Into::into)
            .and_then(|()| self.finish_rewrite(&rewrite, config, dump));
        outcome.inspect_err(|_| self.abandon_rewrite(&rewrite, stream))
    }

    /// Refuses writes until the failure is over.
    pub fn note_failure(&mut self, stream: &mut Propagation, error: AofError) {
        if self.failure.is_none() {
            tracing::warn!("Refusing writes until this is over: {error}");
        }
        if matches!(error, AofError::Sync(_) | AofError::Lost(_)) {
            self.abandon(stream);
        }
        self.failure = Some(error);
    }

    fn check_sync(&mut self, stream: &mut Propagation) {
        if let Some(Err(error)) = self.writer.as_mut().map(AofWriter::check_sync) {
            self.note_failure(stream, error);
        }
    }

    fn folder(&mut self, config: &Config) -> Result<&mut AofFolder, AofFolderError> {
        let folder = self.folder.take().map_or_else(|| AofFolder::open(&self.files, config), Ok)?;
        Ok(self.folder.insert(folder))
    }

    fn lineage(&self) -> Option<&Lineage> {
        self.folder.as_ref()?.listing().lineage()
    }

    /// A failure is only logged. It can make the next start-up say less, but loses no data.
    fn update_lineage(&mut self, update: impl FnOnce(&mut Lineage)) {
        let Some(folder) = &mut self.folder else { return };
        let Some(mut lineage) = folder.listing().lineage().cloned() else { return };
        update(&mut lineage);
        if let Err(error) = folder.set_lineage(lineage) {
            tracing::warn!("The AOF's manifest is not up to date: {error}");
        }
    }

    fn mark_at_end(&self) -> Option<Mark> {
        Some(self.lineage()?.mark(self.folder.as_ref()?.listing().end()))
    }

    fn mark_past_end(&self) -> Option<Mark> {
        Some(Mark { is_past_end: true, ..self.mark_at_end()? })
    }

    fn current_bytes(&self) -> u64 {
        self.earlier_bytes + self.writer.as_ref().map_or(0, AofWriter::appended_bytes)
    }

    /// Call when the listed files have come to hold everything.
    fn note_complete(&mut self) {
        let appended = self.writer.as_ref().map_or(0, AofWriter::appended_bytes);
        let listing = self.folder.as_ref().map(AofFolder::listing);
        let total = listing.map_or(0, |it| it.total_bytes());
        // Were the writes since a checkpoint to count as its base, each burst would allow a longer one.
        self.base_bytes = listing.and_then(|it| it.index_bytes()).unwrap_or(total);
        self.earlier_bytes = total.saturating_sub(appended);
        self.is_up_to_date = self.is_open();
        self.left_at = self.mark_past_end();
    }

    fn switch_to(
        &mut self,
        file: Handle,
        stream: &mut Propagation,
        changes: &mut Changes,
    ) -> Result<(), AofError> {
        self.earlier_bytes = self.current_bytes();
        self.noted_position = None;
        match &mut self.writer {
            Some(writer) => writer.switch_to(file),
            None => {
                let waker = self.waker.as_ref().unwrap_or(Waker::noop());
                self.writer = Some(AofWriter::new(file, waker.clone())?);
            }
        }
        stream.open(Reader::Aof, changes);
        Ok(())
    }
}
