//! Moves the stream of writes into the append-only file, before any reply to them is sent.
//!
//! With `appendonly` on, the log is in one of three states. *Wanted*: there is no file yet, or
//! it cannot be trusted, and a rewrite is due. *Starting*: writes go to a file that the manifest
//! will list when that rewrite is complete. *Up to date*: the listed files hold everything.

use std::fs::File;
use std::path::PathBuf;

use super::PersistenceError;
use crate::commands::{CommandError, CommandResult};
use crate::config::{AppendFsync, Config};
use crate::engine::Engine;
use crate::persistence::{Folder, FolderError, Log, LogError, Rewrite};

const SYNC_EVERY_MILLIS: u64 = 1000;
const MOST_UNWRITTEN_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct AppendOnly {
    /// Held while `appendonly` is on, and during a rewrite.
    pub folder: Option<Folder>,
    pub log: Option<Log>,
    is_up_to_date: bool,
    /// While there is one, writes are refused.
    pub failure: Option<LogError>,
    /// Replies that are waiting would promise what the disk does not have.
    has_false_replies: bool,
    last_sync_ms: u64,
    /// The size of all files after the last rewrite or load, and that less the log's own count.
    pub base_bytes: u64,
    earlier_bytes: u64,
}

impl AppendOnly {
    pub fn folder(&mut self, config: &Config) -> Result<&mut Folder, FolderError> {
        let folder = self.folder.take().map_or_else(|| Folder::open(config), Ok)?;
        Ok(self.folder.insert(folder))
    }

    pub fn current_bytes(&self) -> u64 {
        self.earlier_bytes + self.log.as_ref().map_or(0, Log::appended_bytes)
    }

    /// Call when the listed files have come to hold everything.
    fn note_up_to_date(&mut self) {
        let appended = self.log.as_ref().map_or(0, Log::appended_bytes);
        self.base_bytes = self.folder.as_ref().map_or(0, Folder::listed_bytes);
        self.earlier_bytes = self.base_bytes.saturating_sub(appended);
        self.is_up_to_date = self.log.is_some();
    }
}

impl Engine {
    /// Whether replies wait for a sync, so that it pays to gather more of them first.
    pub fn is_awaiting_sync(&self) -> bool {
        self.config.appendfsync == AppendFsync::Always && !self.propagation.pending().is_empty()
    }

    /// Call before sending replies.
    #[inline]
    pub(in crate::engine) fn commit_log(&mut self) {
        if !self.propagation.pending().is_empty() {
            self.write_log();
        }
        if std::mem::take(&mut self.persistence.append_only.has_false_replies) {
            self.clients.kill_those_with_new_replies();
        }
    }

    /// Tries a failed write again, and syncs each second.
    pub(in crate::engine) fn tend_log(&mut self) {
        if self.persistence.append_only.failure.is_some() {
            self.write_log();
        }
        let syncs = self.config.appendfsync != AppendFsync::No && self.may_sync();
        let (state, now_ms) = (&mut self.persistence.append_only, self.now.steady_ms());
        let Some(log) = &mut state.log else { return };
        if let Err(error) = log.check_syncs() {
            self.note_log_failure(error);
        } else if syncs
            && log.syncs_in_flight() == 0
            && now_ms >= state.last_sync_ms + SYNC_EVERY_MILLIS
        {
            state.last_sync_ms = now_ms;
            log.sync_in_background();
        }
    }

    /// Call before CONFIG SET puts `new` in force. The log itself starts or stops between commands.
    pub(in crate::engine) fn prepare_persistence(&mut self, new: &Config) -> CommandResult {
        let refuse = |name, why: &str| Err(CommandError::ConfigNotApplied(name, why.into()));
        let state = &mut self.persistence.append_only;
        if new.dir != self.config.dir && (state.folder.is_some() || self.store.is_loading) {
            return refuse("dir", "it cannot change while loading, or while appendonly is on");
        }
        if new.appendonly != self.config.appendonly && self.store.is_loading {
            return refuse("appendonly", "it cannot change while loading");
        }
        if new.appendonly
            && self.persistence.waker.is_some()
            && let Err(error) = state.folder(new)
        {
            return refuse("appendonly", &error.to_string());
        }
        Ok(())
    }

    /// Call when the log or the backlog may have started or stopped taking writes.
    pub(in crate::engine) fn update_propagating(&mut self) {
        self.set_propagating(
            self.persistence.append_only.log.is_some() || self.is_recording_writes(),
        );
        self.recount_stream_buffers();
    }

    /// Evicting keys would only make these bigger.
    pub(in crate::engine) fn recount_stream_buffers(&mut self) {
        let unwritten = self.persistence.append_only.log.as_ref().map_or(0, Log::backlog_bytes);
        let streams = self.propagation.heap_bytes() + self.replication.backlog_bytes();
        self.store.set_uncounted_bytes(unwritten + streams);
    }

    pub(super) fn is_log_up_to_date(&self) -> bool {
        self.persistence.append_only.is_up_to_date
    }

    pub(super) fn is_log_wanted(&self) -> bool {
        self.config.appendonly && self.persistence.append_only.log.is_none()
    }

    pub(super) fn needs_rewrite(&self) -> bool {
        let (state, percentage) =
            (&self.persistence.append_only, self.config.auto_aof_rewrite_percentage);
        let grown = state.current_bytes().saturating_sub(state.base_bytes);
        self.is_log_wanted()
            || state.is_up_to_date
                && state.failure.is_none()
                && percentage > 0
                && state.current_bytes() > self.config.auto_aof_rewrite_min_size
                && grown * 100 / state.base_bytes.max(1) >= percentage
    }

    /// Goes on with the files that have just been loaded.
    pub(super) fn resume_log(&mut self) -> Result<(), PersistenceError> {
        let file = self.persistence.append_only.folder(&self.config)?.last_increment()?;
        self.log_to(file)?;
        self.persistence.append_only.note_up_to_date();
        Ok(())
    }

    /// Returns once the disk has everything, if `appendonly` is on. That may take a rewrite.
    pub(super) fn secure_log(&mut self) -> Result<(), PersistenceError> {
        if !self.config.appendonly {
            return Ok(());
        }
        self.sync_log();
        if self.persistence.append_only.failure.is_some() {
            self.cancel_job();
        } else if self.is_log_up_to_date() {
            return Ok(());
        }
        if !self.is_rewriting() || self.is_log_wanted() {
            self.cancel_job();
            self.start_rewrite()?;
        }
        self.finish_job()
    }

    pub(super) fn close_log_if_unwanted(&mut self) {
        let state = &self.persistence.append_only;
        if self.config.appendonly || state.folder.is_none() {
            return;
        }
        if state.log.is_some() {
            self.sync_log();
            self.drop_log();
            tracing::info!("The append-only file is closed.");
        }
        if !self.is_rewriting() {
            self.persistence.append_only.folder = None;
        }
        self.persistence.append_only.failure = None;
    }

    /// Stops logging. While `appendonly` is on, a rewrite will start it afresh.
    pub(super) fn drop_log(&mut self) {
        let state = &mut self.persistence.append_only;
        (state.log, state.is_up_to_date) = (None, false);
        self.write_log();
        self.update_propagating();
        if self.is_rewriting() {
            self.cancel_job();
        }
    }

    /// Sends later writes to a new file, and returns where the base that they follow must go.
    pub(super) fn begin_rewrite(&mut self) -> Result<(Rewrite, PathBuf), PersistenceError> {
        // Only the last listed file may be torn by a power cut.
        self.sync_log();
        if let Some(failure) = &self.persistence.append_only.failure {
            // Its backlog needs less room than a rewrite, and belongs before the new base.
            if self.is_log_up_to_date() {
                return Err(PersistenceError::LogFailing(failure.to_string()));
            }
            self.drop_log();
        }
        let state = &mut self.persistence.append_only;
        let (is_up_to_date, logs) =
            (state.is_up_to_date, self.config.appendonly || state.log.is_some());
        let folder = state.folder(&self.config)?;
        let (mut rewrite, base) = folder.begin_rewrite();
        if logs {
            let file = folder.continue_in_new_file(&mut rewrite, is_up_to_date)?;
            self.log_to(file).inspect_err(|_| self.abandon_rewrite(&rewrite))?;
        }
        Ok((rewrite, base))
    }

    pub(super) fn finish_rewrite(&mut self, rewrite: &Rewrite) -> Result<(), PersistenceError> {
        let state = &mut self.persistence.append_only;
        state.folder(&self.config)?.finish_rewrite(rewrite)?;
        state.note_up_to_date();
        // This lifts a failure that the rewrite has mended.
        self.write_log();
        Ok(())
    }

    pub(super) fn abandon_rewrite(&mut self, rewrite: &Rewrite) {
        if !self.is_log_up_to_date() {
            self.drop_log();
        }
        self.persistence.append_only.folder.iter().for_each(|it| it.abandon_rewrite(rewrite));
    }

    pub(super) fn sync_log(&mut self) {
        self.write_log();
        if let Some(Err(error)) = self.persistence.append_only.log.as_mut().map(Log::sync) {
            self.note_log_failure(error);
        }
    }

    fn log_to(&mut self, file: File) -> Result<(), PersistenceError> {
        let state = &mut self.persistence.append_only;
        state.earlier_bytes = state.current_bytes();
        match &mut state.log {
            Some(log) => log.switch_to(file),
            None => state.log = Some(Log::new(file)?),
        }
        self.set_propagating(true);
        Ok(())
    }

    fn may_sync(&self) -> bool {
        !self.config.no_appendfsync_on_rewrite || self.persistence.job.is_none()
    }

    fn write_log(&mut self) {
        self.record_writes();
        let syncs = self.config.appendfsync == AppendFsync::Always && self.may_sync();
        let state = &mut self.persistence.append_only;
        let commands = self.propagation.pending();
        let Some(log) = &mut state.log else {
            self.propagation.consume(commands.len());
            return self.recount_stream_buffers();
        };
        let outcome = log.append(commands).and_then(|()| if syncs { log.sync() } else { Ok(()) });
        self.propagation.consume(commands.len());
        // A primary's writes cannot be refused, so a log that cannot keep up starts afresh.
        let is_hopeless = self.store.is_replica() && log.backlog_bytes() > MOST_UNWRITTEN_BYTES;
        match outcome {
            Err(error) => {
                state.has_false_replies |= state.failure.is_none();
                self.note_log_failure(error);
            }
            Ok(()) if state.is_up_to_date && state.failure.take().is_some() => {
                tracing::warn!("The append-only file works again, so writes are accepted.");
            }
            Ok(()) => {}
        }
        if is_hopeless {
            self.drop_log();
        }
        self.recount_stream_buffers();
    }

    fn note_log_failure(&mut self, error: LogError) {
        if self.persistence.append_only.failure.is_none() {
            tracing::warn!("Refusing writes until this is over: {error}");
        }
        if matches!(error, LogError::Sync(_)) {
            self.drop_log();
        }
        self.persistence.append_only.failure = Some(error);
    }
}
