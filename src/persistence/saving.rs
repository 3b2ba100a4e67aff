//! Starts and ends snapshots: for the dump, for replicas, or as the base of a rewritten AOF.

use std::path::PathBuf;

use super::aof::{Aof, AofError};
use super::checkpoint::{Base, start_index};
use super::lineage::Mark;
use super::snapshot::{Damage, Destination, Purpose, SaveError, Saver, seconds_since};
use super::{Context, Job, JobKind, Persistence, PersistenceError, SavedPosition, dump_path};
use crate::clock::Now;
use crate::config::Config;
use crate::filesystem::{Handle, close_in_background};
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
        self.saved_at.unix_ms() / 1000
    }

    pub fn is_saving(&self) -> bool {
        matches!(self.job, Some(Job { kind: JobKind::Dump { .. }, .. }))
    }

    pub fn is_rewriting(&self) -> bool {
        matches!(self.job, Some(Job { kind: JobKind::Rewrite(..), .. }))
    }

    /// Writes the dump while every client waits. A rewrite in progress is finished first.
    pub fn save(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        // Its outcome is logged, and is not this save's.
        let _ = self.finish_job(cx);
        let had_failed = self.dumps.has_failed();
        let outcome = self.start_dump(cx).and_then(|()| self.finish_job(cx));
        // The caller is told, so only a failure in the background stops writes.
        if !had_failed {
            self.dumps.forgive_failure();
        }
        outcome
    }

    /// Returns false if it has only been scheduled.
    pub fn save_in_background(
        &mut self,
        cx: &mut Context<'_>,
        may_start: bool,
    ) -> Result<bool, PersistenceError> {
        self.dumps.schedule();
        if may_start && self.job.is_none() { self.start_dump(cx).map(|()| true) } else { Ok(false) }
    }

    /// Returns false if it has only been scheduled.
    pub fn rewrite_in_background(
        &mut self,
        cx: &mut Context<'_>,
        may_start: bool,
    ) -> Result<bool, PersistenceError> {
        self.rewrites.schedule();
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
        // Either would put the flushed keys on the disk after this, with nothing to delete them.
        if self.is_saving() || self.is_rewriting() && !self.aof.is_open() {
            self.cancel_job(cx);
        }
        let (destination, mark) = self.prepare_dump(cx);
        let saved = destination.save_without_keys();
        if saved.is_ok() {
            self.damage = Damage::default();
        }
        // It is logged, and the keys are gone either way.
        let _ = self.end_dump(cx, *cx.now, cx.store.changes.count, mark, saved.map_err(Into::into));
    }

    /// Gets everything onto the disk, for a shutdown. If this fails, the server can go on.
    /// The files say that the data is at `position`.
    pub fn close(
        &mut self,
        cx: &mut Context<'_>,
        save: FinalSave,
        position: Option<SavedPosition>,
    ) -> Result<(), PersistenceError> {
        // What has been loaded so far is only a part, and must not replace the whole.
        if cx.store.is_loading() || !self.is_started() {
            return Ok(());
        }
        if self.is_saving() || self.aof.is_up_to_date() || !cx.config.appendonly {
            self.cancel_job(cx);
        }
        self.close_aof_if_unwanted(cx);
        self.final_position = position;
        let appended = self.secure_aof(cx);
        let saves = save == FinalSave::Always
            || save == FinalSave::IfConfigured && !cx.config.save.is_empty();
        let saved = if saves { self.save(cx) } else { Ok(()) };
        self.final_position = None;
        appended.and(saved)
    }

    /// For a shutdown while the store holds half a script's writes, which must reach no file.
    pub fn close_without_saving(&mut self, cx: &mut Context<'_>) {
        self.cancel_job(cx);
        self.with_aof(cx, Aof::sync);
        self.close_aof(cx);
    }

    pub(super) fn unsaved_changes(&self, store: &Store) -> u64 {
        store.changes.count - self.saved_changes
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
        if self.rewrites.is_scheduled()
            || (self.aof.needs_rewrite(cx.config) || self.needs_other_base(cx.config, cx.store))
                && self.rewrites.may_retry(*cx.now, most_doublings)
        {
            let _ = self.start_rewrite(cx);
        } else if replicas_wait {
            return true;
        } else if self.dumps.is_scheduled()
            || self.needs_dump(cx) && self.dumps.may_retry(*cx.now, 0)
        {
            let _ = self.start_dump(cx);
        }
        false
    }

    /// Its outcome comes from [`Self::take_dump_for_replicas`].
    pub fn start_dump_for_replicas(
        &mut self,
        cx: &mut Context<'_>,
        stream_database: usize,
        is_for_valkey: bool,
    ) {
        let purpose = Purpose::FullSync { stream_database, is_for_valkey };
        let destination = self.destination(cx, dump_path(cx.config), purpose);
        match Saver::start(cx.store, &destination, self.waker()) {
            Ok(saver) => self.job = Some(Job::new(cx, saver, JobKind::FullSync)),
            Err(error) => self.for_replicas = Some(Err(error.to_string())),
        }
    }

    pub fn take_dump_for_replicas(&mut self) -> Option<Result<Handle, String>> {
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
        self.pace_writers(cx);
    }

    pub(super) fn finish_job(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        let Some(job) = &mut self.job else { return Ok(()) };
        let outcome = job.saver.finish(cx.store);
        cx.now.advance(cx.clock);
        self.end_job(cx, outcome)
    }

    pub fn cancel_job(&mut self, cx: &mut Context<'_>) {
        let Some(job) = self.job.take() else { return };
        job.saver.cancel(cx.store);
        tracing::info!("The background save has been cancelled.");
        match job.kind {
            JobKind::Dump { .. } => {}
            JobKind::Rewrite(rewrite, _) => self.aof.abandon_rewrite(&rewrite, cx.stream),
            JobKind::FullSync => self.for_replicas = Some(Err("it was cancelled".into())),
        }
    }

    pub(super) fn start_rewrite(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        self.rewrites.note_start();
        tracing::info!("Rewriting the AOF.");
        self.with_aof(cx, Aof::sync);
        let swap_file = self.swap_file.clone().filter(|_| self.wants_index(cx.config));
        let changes = &mut cx.store.changes;
        let (rewrite, base) =
            match self.aof.begin_rewrite(cx.config, cx.stream, changes, swap_file.is_some()) {
                Ok(begun) => begun,
                Err(error) => return self.end_rewrite(cx, *cx.now, Err(error)),
            };
        let destination = self.destination(cx, base, Purpose::AofBase);
        let started = match swap_file {
            Some(file) => start_index(cx.store, &destination, &file, self.waker())
                .map(|(saver, generation)| (saver, Base::Index(generation))),
            None => Saver::start(cx.store, &destination, self.waker()).map(|it| (it, Base::Dump)),
        };
        match started {
            Ok((saver, base)) => {
                self.job = Some(Job::new(cx, saver, JobKind::Rewrite(rewrite, base)))
            }
            Err(error) => {
                self.aof.abandon_rewrite(&rewrite, cx.stream);
                return self.end_rewrite(cx, *cx.now, Err(error.into()));
            }
        }
        Ok(())
    }

    fn start_dump(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        self.dumps.note_start();
        tracing::info!("Saving the dump, after {} changes.", self.unsaved_changes(cx.store));
        let (destination, mark) = self.prepare_dump(cx);
        let changes = cx.store.changes.count;
        match Saver::start(cx.store, &destination, self.waker()) {
            Ok(saver) => self.job = Some(Job::new(cx, saver, JobKind::Dump { changes, mark })),
            Err(error) => return self.end_dump(cx, *cx.now, changes, mark, Err(error.into())),
        }
        Ok(())
    }

    /// Also returns the dump's mark of where the AOF ends.
    fn prepare_dump<'a>(&mut self, cx: &mut Context<'a>) -> (Destination<'a>, Option<Mark>) {
        self.close_aof_if_unwanted(cx);
        self.with_aof(cx, Aof::sync);
        let mark = self.aof.mark_for_dump();
        let purpose =
            Purpose::Dump { file: self.dump.clone(), mark, position: self.final_position };
        (self.destination(cx, dump_path(cx.config), purpose), mark)
    }

    fn destination<'a>(
        &self,
        cx: &Context<'a>,
        path: PathBuf,
        purpose: Purpose,
    ) -> Destination<'a> {
        let Config { rdbcompression: compression, rdbchecksum: checksum, .. } = *cx.config;
        let is_for_valkey = matches!(purpose, Purpose::FullSync { is_for_valkey: true, .. });
        let version = cx.store.version_needed(is_for_valkey);
        Destination {
            files: self.files.clone(),
            path,
            purpose,
            options: WriterOptions { compression, checksum, version },
            libraries: cx.libraries.sources(),
            unix_ms: cx.now.unix_ms(),
        }
    }

    fn needs_dump(&self, cx: &Context<'_>) -> bool {
        let seconds = (cx.now.steady_ms() - self.saved_at.steady_ms()) / 1000;
        let changes = self.unsaved_changes(cx.store);
        self.are_writes_stopped_by_save(cx.config)
            || changes > 0
                && cx.config.save.iter().any(|at| seconds >= at.seconds && changes >= at.changes)
    }

    fn end_job(
        &mut self,
        cx: &mut Context<'_>,
        outcome: Result<(), SaveError>,
    ) -> Result<(), PersistenceError> {
        let Some(job) = self.job.take() else { return Ok(()) };
        // A checkpoint reads no value, so it finds no damage, and does not show that there is none.
        if !matches!(job.kind, JobKind::Rewrite(_, Base::Index(_))) {
            self.damage = match &outcome {
                Err(SaveError::Damaged(damage)) => damage.clone(),
                _ => Damage::default(),
            };
            self.note_time_saving(cx, &job);
        }
        let outcome = outcome.map_err(PersistenceError::from);
        let file = job.saver.into_file();
        match job.kind {
            JobKind::FullSync if outcome.is_ok() => self.for_replicas = Some(Ok(file)),
            _ => close_in_background(file),
        }
        match job.kind {
            JobKind::Dump { changes, mark } => {
                self.end_dump(cx, job.started, changes, mark, outcome)
            }
            JobKind::Rewrite(rewrite, base) => {
                let dump = self.known_dump(cx.config);
                let outcome = outcome.and_then(|()| {
                    self.replace_base(cx, base, |it, cx| {
                        it.aof.finish_rewrite(&rewrite, cx.config, dump)
                    })
                });
                match outcome {
                    // This lifts a failure that the rewrite has mended.
                    Ok(()) => self.with_aof(cx, Aof::write),
                    Err(_) => self.aof.abandon_rewrite(&rewrite, cx.stream),
                }
                self.end_rewrite(cx, job.started, outcome)
            }
            JobKind::FullSync => {
                if let Err(error) = outcome {
                    self.for_replicas = Some(Err(error.to_string()));
                }
                Ok(())
            }
        }
    }

    fn note_time_saving(&mut self, cx: &Context<'_>, job: &Job) {
        let is_upkeep = !matches!(job.kind, JobKind::FullSync) && !cx.store.is_loading();
        if is_upkeep
            && cx.config.vm_enabled
            && let Some(share) = self.time_saving.add(job.started, *cx.now)
        {
            tracing::warn!(
                "Saves that copy all the data have taken {:.0}% of the time. With `appendonly yes`, \
                 `vm-checkpoints yes` and `save \"\"`, only keys and changes are written.",
                share * 100.0
            );
        }
    }

    fn end_dump(
        &mut self,
        cx: &mut Context<'_>,
        started: Now,
        changes: u64,
        mark: Option<Mark>,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.dumps.note_end(started, *cx.now, outcome.is_err());
        outcome.inspect_err(|error| tracing::warn!("The dump was not saved: {error}"))?;
        tracing::info!("DB saved on disk in {:.3} seconds.", seconds_since(started, *cx.now));
        self.saved_at = *cx.now;
        self.saved_changes = changes;
        if let Some(mark) = mark {
            self.aof.note_dump_saved(mark);
        }
        Ok(())
    }

    fn end_rewrite(
        &mut self,
        cx: &mut Context<'_>,
        started: Now,
        outcome: Result<(), PersistenceError>,
    ) -> Result<(), PersistenceError> {
        self.rewrites.note_end(started, *cx.now, outcome.is_err());
        if let Some(space) = cx.store.space_mut() {
            space.are_checkpoints_failing = outcome.is_err();
        }
        if let Err(error) = outcome {
            tracing::warn!("The rewrite has failed: {error}");
            if self.aof.is_wanted(cx.config) {
                self.aof.note_failure(cx.stream, AofError::NoBase(error.to_string()));
            }
            return Err(error);
        }
        let seconds = seconds_since(started, *cx.now);
        tracing::info!("The AOF was rewritten in {seconds:.3} seconds.");
        Ok(())
    }
}

impl Job {
    /// Call as soon as `saver` has begun its snapshot.
    fn new(cx: &Context<'_>, saver: Saver, kind: JobKind) -> Self {
        Self { saver, kind, started: *cx.now, keys: cx.store.pending_keys() }
    }
}
