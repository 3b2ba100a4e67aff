//! Starts and ends snapshots: for the dump, for replicas, or as the base of a rewritten AOF.

use std::fs::File;
use std::path::PathBuf;

use super::aof::Aof;
use super::snapshot::{Damage, Heading, SaveError, Saver, seconds_since};
use super::{Context, Job, Persistence, PersistenceError, dump_path};
use crate::clock::Now;
use crate::rdb::WriterOptions;
use crate::store::Store;

/// Of the pause after a failure, for a rewrite that would only shorten the AOF.
const MOST_DOUBLINGS: u64 = 9;

/// Whether to write the dump before stopping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FinalSave {
    IfConfigured,
    Always,
    Never,
}

impl Persistence {
    pub fn last_save_unix_seconds(&self) -> i64 {
        self.last_save.0.unix_ms() / 1000
    }

    pub fn is_saving(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.rewrite.is_none() && job.saver.scratch.is_none())
    }

    pub fn is_rewriting(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.rewrite.is_some())
    }

    /// Writes the dump while every client waits. A rewrite in progress is finished first.
    pub fn save(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        // Its outcome is logged, and is not this save's.
        let _ = self.finish_job(cx);
        let had_failed = self.dumps.has_failed;
        let outcome = self.start_dump(cx).and_then(|()| self.finish_job(cx));
        // The caller is told, so only a failure in the background stops writes.
        self.dumps.has_failed &= had_failed;
        outcome
    }

    /// Returns false if it has only been scheduled.
    pub fn save_in_background(
        &mut self,
        cx: &mut Context<'_>,
        may_start: bool,
    ) -> Result<bool, PersistenceError> {
        self.dumps.is_scheduled = true;
        if may_start && self.job.is_none() { self.start_dump(cx).map(|()| true) } else { Ok(false) }
    }

    /// Returns false if it has only been scheduled.
    pub fn rewrite_in_background(
        &mut self,
        cx: &mut Context<'_>,
        may_start: bool,
    ) -> Result<bool, PersistenceError> {
        self.rewrites.is_scheduled = true;
        if may_start && self.job.is_none() {
            self.start_rewrite(cx).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// So that flushed keys do not come back at a restart, if dumps are configured.
    pub fn save_after_flushing_all(&mut self, cx: &mut Context<'_>) {
        if cx.config.save.is_empty() || !self.is_started() || cx.store.is_loading() {
            return;
        }
        if self.is_saving() {
            self.cancel_job(cx);
        }
        self.prepare_aof_for_dump(cx);
        let heading = Heading { author: self.author, ..heading(cx) };
        let saved = Saver::save_without_keys(&dump_path(cx.config), &heading, cx.now.unix_ms());
        if saved.is_ok() {
            self.damage = Damage::default();
        }
        // It is logged, and the keys are gone either way.
        let _ = self.end_dump(cx, *cx.now, cx.store.changes.count, saved.map_err(Into::into));
    }

    /// Gets everything onto the disk, for a shutdown. If this fails, the server can go on.
    pub fn close(&mut self, cx: &mut Context<'_>, save: FinalSave) -> Result<(), PersistenceError> {
        // What has been loaded so far is only a part, and must not replace the whole.
        if cx.store.is_loading() || !self.is_started() {
            return Ok(());
        }
        if self.is_saving() || self.aof.is_up_to_date() || !cx.config.appendonly {
            self.cancel_job(cx);
        }
        self.close_aof_if_unwanted(cx);
        let logged = self.secure_aof(cx);
        let saves = save == FinalSave::Always
            || save == FinalSave::IfConfigured && !cx.config.save.is_empty();
        logged.and(if saves { self.save(cx) } else { Ok(()) })
    }

    /// For a shutdown while the store holds half a script's writes, which must reach no file.
    pub fn close_without_saving(&mut self, cx: &mut Context<'_>) {
        self.cancel_job(cx);
        self.with_aof(cx, Aof::sync);
        self.drop_aof(cx);
    }

    pub(super) fn unsaved_changes(&self, store: &Store) -> u64 {
        store.changes.count - self.last_save.1
    }

    /// Starts the most urgent snapshot that is due, if any. Returns true, and starts nothing, if
    /// that is the one that replicas wait for.
    pub fn start_job_if_due(&mut self, cx: &mut Context<'_>, replicas_wait: bool) -> bool {
        if !self.is_started() {
            return false;
        }
        self.close_aof_if_unwanted(cx);
        if self.job.is_some() {
            return false;
        }
        let most_doublings = if self.aof.is_wanted(cx.config) { 0 } else { MOST_DOUBLINGS };
        // Failures are logged and recorded, and there is nobody else to tell.
        if self.rewrites.is_scheduled
            || self.aof.needs_rewrite(cx.config) && self.rewrites.may_retry(*cx.now, most_doublings)
        {
            let _ = self.start_rewrite(cx);
        } else if replicas_wait {
            return true;
        } else if self.dumps.is_scheduled || self.needs_dump(cx) && self.dumps.may_retry(*cx.now, 0)
        {
            let _ = self.start_dump(cx);
        }
        false
    }

    /// Its outcome comes from [`Self::take_dump_for_replicas`].
    pub fn start_dump_for_replicas(&mut self, cx: &mut Context<'_>, stream_database: usize) {
        let heading = Heading { stream_database: Some(stream_database), ..heading(cx) };
        match self.start_job(cx, dump_path(cx.config), &heading) {
            Ok(job) => self.job = Some(job),
            Err(error) => self.for_replicas = Some(Err(error.to_string())),
        }
    }

    pub fn take_dump_for_replicas(&mut self) -> Option<Result<File, String>> {
        self.for_replicas.take()
    }

    pub fn has_job(&self) -> bool {
        self.job.is_some()
    }

    pub fn advance_job(&mut self, cx: &mut Context<'_>) {
        let Some(job) = &mut self.job else { return };
        if let Some(outcome) = job.saver.advance(cx.store) {
            let _ = self.end_job(cx, outcome);
        }
    }

    pub(super) fn finish_job(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        let Some(job) = &mut self.job else { return Ok(()) };
        let outcome = job.saver.finish(cx.store);
        cx.now.advance(cx.clock);
        self.end_job(cx, outcome)
    }

    pub fn cancel_job(&mut self, cx: &mut Context<'_>) {
        let Some(job) = self.job.take() else { return };
        if job.saver.scratch.is_some() {
            self.for_replicas = Some(Err("it was cancelled".into()));
        }
        job.saver.cancel(cx.store);
        tracing::info!("The background save has been cancelled.");
        job.rewrite.iter().for_each(|rewrite| self.aof.abandon_rewrite(rewrite, cx.stream));
    }

    pub(super) fn start_rewrite(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        self.rewrites.is_scheduled = false;
        tracing::info!("Rewriting the append-only file.");
        self.with_aof(cx, Aof::sync);
        let begun = self.aof.begin_rewrite(cx.config, cx.stream, &mut cx.store.changes);
        let heading = heading(cx);
        let started = begun.and_then(|(rewrite, base)| match self.start_job(cx, base, &heading) {
            Ok(job) => Ok(Job { rewrite: Some(rewrite), ..job }),
            Err(error) => Err(error).inspect_err(|_| self.aof.abandon_rewrite(&rewrite, cx.stream)),
        });
        match started {
            Ok(job) => self.job = Some(job),
            Err(error) => return self.end_rewrite(cx, *cx.now, Err(error)),
        }
        Ok(())
    }

    fn start_dump(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        self.dumps.is_scheduled = false;
        self.prepare_aof_for_dump(cx);
        tracing::info!("Saving the dump, after {} changes.", self.unsaved_changes(cx.store));
        let heading = Heading { author: self.author, ..heading(cx) };
        match self.start_job(cx, dump_path(cx.config), &heading) {
            Ok(job) => self.job = Some(job),
            Err(error) => return self.end_dump(cx, *cx.now, 0, Err(error)),
        }
        Ok(())
    }

    fn needs_dump(&self, cx: &Context<'_>) -> bool {
        let seconds = (cx.now.steady_ms() - self.last_save.0.steady_ms()) / 1000;
        let changes = self.unsaved_changes(cx.store);
        self.are_writes_stopped_by_save(cx.config)
            || changes > 0
                && cx.config.save.iter().any(|at| seconds >= at.seconds && changes >= at.changes)
    }

    fn start_job(
        &mut self,
        cx: &mut Context<'_>,
        target: PathBuf,
        heading: &Heading<'_>,
    ) -> Result<Job, PersistenceError> {
        let saver = Saver::start(cx.store, target, heading, self.waker())?;
        let (keys, changes) = (cx.store.pending_keys(), cx.store.changes.count);
        Ok(Job { saver, rewrite: None, started: *cx.now, keys, changes })
    }

    fn end_job(
        &mut self,
        cx: &mut Context<'_>,
        outcome: Result<(), SaveError>,
    ) -> Result<(), PersistenceError> {
        let Some(mut job) = self.job.take() else { return Ok(()) };
        self.damage = match &outcome {
            Err(SaveError::Damaged(damage)) => damage.clone(),
            _ => Damage::default(),
        };
        let outcome = outcome.map_err(PersistenceError::from);
        if let Some(file) = job.saver.scratch.take() {
            self.for_replicas = Some(outcome.map(|()| file).map_err(|error| error.to_string()));
            return Ok(());
        }
        let Some(rewrite) = job.rewrite else {
            return self.end_dump(cx, job.started, job.changes, outcome);
        };
        let outcome = outcome.and_then(|()| self.aof.finish_rewrite(&rewrite, cx.config));
        match outcome {
            // This lifts a failure that the rewrite has mended.
            Ok(()) => self.with_aof(cx, Aof::write),
            Err(_) => self.aof.abandon_rewrite(&rewrite, cx.stream),
        }
        self.end_rewrite(cx, job.started, outcome)
    }

    fn end_dump(
        &mut self,
        cx: &mut Context<'_>,
        started: Now,
        changes: u64,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.dumps.note_end(started, *cx.now, outcome.is_err());
        outcome.inspect_err(|error| tracing::warn!("The dump was not saved: {error}"))?;
        tracing::info!("DB saved on disk in {:.3} seconds.", seconds_since(started, *cx.now));
        self.last_save = (*cx.now, changes);
        Ok(())
    }

    fn end_rewrite(
        &mut self,
        cx: &mut Context<'_>,
        started: Now,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.rewrites.note_end(started, *cx.now, outcome.is_err());
        outcome.inspect_err(|error| tracing::warn!("The rewrite has failed: {error}"))?;
        let seconds = seconds_since(started, *cx.now);
        tracing::info!("The append-only file was rewritten in {seconds:.3} seconds.");
        Ok(())
    }
}

fn heading<'a>(cx: &Context<'a>) -> Heading<'a> {
    let options =
        WriterOptions { compression: cx.config.rdbcompression, checksum: cx.config.rdbchecksum };
    Heading { options, libraries: cx.libraries.sources(), stream_database: None, author: None }
}
