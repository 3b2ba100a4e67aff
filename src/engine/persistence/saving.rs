//! Starts and ends snapshots: for the dump, for replicas, or as the base of a rewritten log.

use std::path::PathBuf;

use super::PersistenceError;
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult};
use crate::config::Config;
use crate::engine::Engine;
use crate::persistence::{Damage, Heading, Rewrite, SaveError, Saver};
use crate::rdb::WriterOptions;
use crate::scripting::Libraries;

/// After a failure, nothing is tried again unasked for this long.
const RETRY_MILLIS: u64 = 5000;
/// Of that pause, for a rewrite that would only shorten the log.
const MOST_DOUBLINGS: u64 = 9;

pub(super) struct Job {
    saver: Saver,
    /// Absent for a dump, whether for the disk or for replicas.
    pub rewrite: Option<Rewrite>,
    pub started: Now,
    pub keys: usize,
    changes: u64,
}

/// Of dumps, or of rewrites.
#[derive(Default)]
pub(super) struct History {
    pub is_scheduled: bool,
    pub has_failed: bool,
    pub failures_in_a_row: u64,
    pub completed: u64,
    pub last_seconds: Option<u64>,
    last_ended_ms: u64,
}

impl History {
    fn note_end(&mut self, started: Now, now: Now, has_failed: bool) {
        self.completed += u64::from(!has_failed);
        self.failures_in_a_row = if has_failed { self.failures_in_a_row + 1 } else { 0 };
        self.last_seconds = Some((now.steady_ms() - started.steady_ms()) / 1000);
        (self.has_failed, self.last_ended_ms) = (has_failed, now.steady_ms());
    }

    fn may_retry(&self, now: Now, most_doublings: u64) -> bool {
        let pause = RETRY_MILLIS << self.failures_in_a_row.saturating_sub(1).min(most_doublings);
        !self.has_failed || now.steady_ms() >= self.last_ended_ms + pause
    }
}

/// Whether to write the dump before stopping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::engine) enum FinalSave {
    IfConfigured,
    Always,
    Never,
}

impl Engine {
    pub(in crate::engine) fn last_save_unix_seconds(&self) -> i64 {
        self.persistence.last_save.0.unix_ms() / 1000
    }

    pub(in crate::engine) fn is_saving(&self) -> bool {
        self.persistence
            .job
            .as_ref()
            .is_some_and(|job| job.rewrite.is_none() && job.saver.scratch.is_none())
    }

    pub(in crate::engine) fn is_rewriting(&self) -> bool {
        self.persistence.job.as_ref().is_some_and(|job| job.rewrite.is_some())
    }

    /// Writes the dump while every client waits. A rewrite in progress is finished first.
    pub(in crate::engine) fn save(&mut self) -> Result<(), PersistenceError> {
        // Its outcome is logged, and is not this save's.
        let _ = self.finish_job();
        let had_failed = self.persistence.dumps.has_failed;
        let outcome = self.start_dump().and_then(|()| self.finish_job());
        // The caller is told, so only a failure in the background stops writes.
        self.persistence.dumps.has_failed &= had_failed;
        outcome
    }

    /// Returns false if it has only been scheduled.
    pub(in crate::engine) fn save_in_background(&mut self) -> Result<bool, PersistenceError> {
        self.persistence.dumps.is_scheduled = true;
        if self.may_start_job() { self.start_dump().map(|()| true) } else { Ok(false) }
    }

    /// Returns false if it has only been scheduled.
    pub(in crate::engine) fn rewrite_in_background(&mut self) -> Result<bool, PersistenceError> {
        self.persistence.rewrites.is_scheduled = true;
        if self.may_start_job() { self.start_rewrite().map(|()| true) } else { Ok(false) }
    }

    /// So that flushed keys do not come back at a restart, if dumps are configured.
    pub(in crate::engine) fn save_after_flushing_all(&mut self) {
        if self.config.save.is_empty() || self.persistence.waker.is_none() || self.is_loading() {
            return;
        }
        if self.is_saving() {
            self.cancel_job();
        }
        let heading = heading(&self.config, &self.scripts.libraries, None);
        let saved = Saver::save_without_keys(&self.dump_path(), &heading, self.now.unix_ms());
        if saved.is_ok() {
            self.persistence.damage = Damage::default();
        }
        // It is logged, and the keys are gone either way.
        let _ = self.end_dump(self.now, self.store.changes.count, saved.map_err(Into::into));
    }

    /// Stops, unless that would lose data and it is not `forced`.
    pub(in crate::engine) fn try_shut_down(
        &mut self,
        save: FinalSave,
        forced: bool,
    ) -> CommandResult {
        if let Err(busy) = self.check_not_busy() {
            if save != FinalSave::Never {
                return Err(busy);
            }
            // The store holds half a script's writes, which must reach no file.
            self.cancel_job();
            self.sync_log();
            self.drop_log();
        // What has been loaded so far is only a part, and must not replace the whole.
        } else if !self.is_loading() && self.persistence.waker.is_some() {
            if self.is_saving() || self.is_log_up_to_date() || !self.config.appendonly {
                self.cancel_job();
            }
            let logged = self.secure_log();
            let saves = save == FinalSave::Always
                || save == FinalSave::IfConfigured && !self.config.save.is_empty();
            let saved = if saves { self.save() } else { Ok(()) };
            if let (Err(error), false) = (logged.and(saved), forced) {
                tracing::warn!("Not shutting down, since data would be lost: {error}");
                return Err(CommandError::ShutdownFailed);
            }
            self.cancel_job();
        }
        self.is_stopped = true;
        Ok(())
    }

    pub(super) fn are_writes_stopped_by_save(&self) -> bool {
        self.persistence.dumps.has_failed
            && self.config.stop_writes_on_bgsave_error
            && !self.config.save.is_empty()
    }

    pub(super) fn unsaved_changes(&self) -> u64 {
        self.store.changes.count - self.persistence.last_save.1
    }

    pub(in crate::engine) fn dump_path(&self) -> PathBuf {
        self.config.dir.join(&self.config.dbfilename)
    }

    /// Failures are logged and recorded, and there is nobody else to tell.
    pub(super) fn start_job_if_due(&mut self) {
        let (persistence, now) = (&self.persistence, self.now);
        if persistence.job.is_some() {
            return;
        }
        let most_doublings = if self.is_log_wanted() { 0 } else { MOST_DOUBLINGS };
        if persistence.rewrites.is_scheduled
            || self.needs_rewrite() && persistence.rewrites.may_retry(now, most_doublings)
        {
            let _ = self.start_rewrite();
        } else if self.is_dump_awaited() {
            let stream_database = self.begin_full_sync();
            match self.start_job(self.dump_path(), Some(stream_database)) {
                Ok(job) => self.persistence.job = Some(job),
                Err(error) => self.end_full_sync(Err(error)),
            }
        } else if persistence.dumps.is_scheduled
            || self.needs_dump() && persistence.dumps.may_retry(now, 0)
        {
            let _ = self.start_dump();
        }
    }

    pub(super) fn advance_job(&mut self) {
        let Some(job) = &mut self.persistence.job else { return };
        if let Some(outcome) = job.saver.advance(&mut self.store) {
            let _ = self.end_job(outcome);
        }
    }

    pub(super) fn finish_job(&mut self) -> Result<(), PersistenceError> {
        let Some(job) = &mut self.persistence.job else { return Ok(()) };
        let outcome = job.saver.finish(&mut self.store);
        self.now.advance(&*self.clock);
        self.end_job(outcome)
    }

    pub(super) fn cancel_job(&mut self) {
        let Some(job) = self.persistence.job.take() else { return };
        if job.saver.scratch.is_some() {
            self.end_full_sync(Err("it was cancelled"));
        }
        job.saver.cancel(&mut self.store);
        tracing::info!("The background save has been cancelled.");
        job.rewrite.iter().for_each(|rewrite| self.abandon_rewrite(rewrite));
    }

    pub(super) fn start_rewrite(&mut self) -> Result<(), PersistenceError> {
        self.persistence.rewrites.is_scheduled = false;
        tracing::info!("Rewriting the append-only file.");
        let started =
            self.begin_rewrite().and_then(|(rewrite, base)| match self.start_job(base, None) {
                Ok(job) => Ok(Job { rewrite: Some(rewrite), ..job }),
                Err(error) => Err(error).inspect_err(|_| self.abandon_rewrite(&rewrite)),
            });
        match started {
            Ok(job) => self.persistence.job = Some(job),
            Err(error) => return self.end_rewrite(self.now, Err(error)),
        }
        Ok(())
    }

    fn start_dump(&mut self) -> Result<(), PersistenceError> {
        self.persistence.dumps.is_scheduled = false;
        tracing::info!("Saving the dump, after {} changes.", self.unsaved_changes());
        match self.start_job(self.dump_path(), None) {
            Ok(job) => self.persistence.job = Some(job),
            Err(error) => return self.end_dump(self.now, 0, Err(error)),
        }
        Ok(())
    }

    /// A snapshot never holds half a transaction.
    fn may_start_job(&self) -> bool {
        self.persistence.job.is_none() && self.effects.may_block
    }

    fn needs_dump(&self) -> bool {
        let seconds = (self.now.steady_ms() - self.persistence.last_save.0.steady_ms()) / 1000;
        let changes = self.unsaved_changes();
        self.are_writes_stopped_by_save()
            || changes > 0
                && self.config.save.iter().any(|at| seconds >= at.seconds && changes >= at.changes)
    }

    fn start_job(
        &mut self,
        target: PathBuf,
        stream_database: Option<usize>,
    ) -> Result<Job, PersistenceError> {
        let heading = heading(&self.config, &self.scripts.libraries, stream_database);
        let saver = Saver::start(&mut self.store, target, &heading, self.persistence.waker())?;
        let (keys, changes) = (self.store.pending_keys(), self.store.changes.count);
        Ok(Job { saver, rewrite: None, started: self.now, keys, changes })
    }

    fn end_job(&mut self, outcome: Result<(), SaveError>) -> Result<(), PersistenceError> {
        let Some(mut job) = self.persistence.job.take() else { return Ok(()) };
        self.persistence.damage = match &outcome {
            Err(SaveError::Damaged(damage)) => damage.clone(),
            _ => Damage::default(),
        };
        let outcome = outcome.map_err(PersistenceError::from);
        if let Some(file) = job.saver.scratch.take() {
            self.end_full_sync(outcome.map(|()| file));
            return Ok(());
        }
        let Some(rewrite) = job.rewrite else {
            return self.end_dump(job.started, job.changes, outcome);
        };
        let outcome = outcome.and_then(|()| self.finish_rewrite(&rewrite));
        if outcome.is_err() {
            self.abandon_rewrite(&rewrite);
        }
        self.end_rewrite(job.started, outcome)
    }

    fn end_dump(
        &mut self,
        started: Now,
        changes: u64,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.persistence.dumps.note_end(started, self.now, outcome.is_err());
        outcome.inspect_err(|error| tracing::warn!("The dump was not saved: {error}"))?;
        tracing::info!("DB saved on disk in {:.3} seconds.", self.seconds_since(started));
        self.persistence.last_save = (self.now, changes);
        Ok(())
    }

    fn end_rewrite(
        &mut self,
        started: Now,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.persistence.rewrites.note_end(started, self.now, outcome.is_err());
        outcome.inspect_err(|error| tracing::warn!("The rewrite has failed: {error}"))?;
        let seconds = self.seconds_since(started);
        tracing::info!("The append-only file was rewritten in {seconds:.3} seconds.");
        Ok(())
    }

    pub(super) fn seconds_since(&self, start: Now) -> f64 {
        (self.now.steady_nanos - start.steady_nanos) as f64 / 1e9
    }
}

fn heading<'a>(
    config: &Config,
    libraries: &'a Libraries,
    stream_database: Option<usize>,
) -> Heading<'a> {
    let options =
        WriterOptions { compression: config.rdbcompression, checksum: config.rdbchecksum };
    Heading { options, libraries: libraries.sources(), stream_database }
}
