//! Keeps the append-only file in step with the configuration, and with the rewrite under way.

use super::aof::{Aof, FoundAof, Policy};
use super::files::FileError;
use super::{Context, Persistence, PersistenceError};
use crate::commands::{CommandError, CommandResult};
use crate::config::{AppendFsync, Config};
use crate::propagation::{Propagation, Reader};

impl Persistence {
    /// Call before sending replies. Returns false if they would promise what the disk lacks.
    #[inline]
    #[must_use]
    pub fn commit_aof(&mut self, cx: &mut Context<'_>) -> bool {
        if !cx.stream.unread(Reader::Aof).is_empty() {
            self.with_aof(cx, Aof::write);
        }
        !self.aof.take_false_replies()
    }

    /// Upkeep, `hz` times a second.
    pub fn tend_aof(&mut self, cx: &mut Context<'_>) {
        let now_ms = cx.now.steady_ms();
        self.with_aof(cx, |aof, stream, policy| aof.tend(stream, policy, now_ms));
    }

    /// The RAM of writes that the disk has refused so far.
    pub fn unwritten_bytes(&self) -> usize {
        self.aof.unwritten_bytes()
    }

    /// Call before CONFIG SET puts `new` in force. The AOF itself starts or stops between commands.
    pub fn prepare_for(&mut self, cx: &Context<'_>, new: &Config) -> CommandResult {
        let refuse = |name, why: &str| Err(CommandError::ConfigNotApplied(name, why.into()));
        if new.dir != cx.config.dir && (self.aof.holds_folder() || cx.store.is_loading()) {
            return refuse("dir", "it cannot change while loading, or while appendonly is on");
        }
        self.aof.is_own &= new.dir == cx.config.dir;
        if new.appendonly != cx.config.appendonly && cx.store.is_loading() {
            return refuse("appendonly", "it cannot change while loading");
        }
        if new.appendonly
            && self.is_started()
            && let Err(error) = self.aof.folder(new)
        {
            return refuse("appendonly", &error.to_string());
        }
        Ok(())
    }

    /// Returns once the disk has everything, if `appendonly` is on. That may take a rewrite.
    pub(super) fn secure_aof(&mut self, cx: &mut Context<'_>) -> Result<(), PersistenceError> {
        if !cx.config.appendonly {
            return Ok(());
        }
        self.with_aof(cx, Aof::sync);
        if self.aof.failure().is_some() {
            self.cancel_job(cx);
        } else if self.aof.is_up_to_date() {
            return Ok(());
        }
        if !self.is_rewriting() || self.aof.is_wanted(cx.config) {
            self.cancel_job(cx);
            self.start_rewrite(cx)?;
        }
        self.finish_job(cx)
    }

    pub(super) fn close_aof_if_unwanted(&mut self, cx: &mut Context<'_>) {
        if cx.config.appendonly || !self.aof.holds_folder() {
            return;
        }
        if self.aof.is_open() {
            self.with_aof(cx, Aof::sync);
            self.drop_aof(cx);
            tracing::info!("The append-only file is closed.");
        }
        if !self.is_rewriting() {
            self.note_on_aof(cx.config, FoundAof::give_up);
            self.aof.release_folder();
        }
        self.aof.forget_failure();
    }

    /// Call before a dump begins, so that it wins over an AOF that lacks what it will hold.
    pub(super) fn prepare_aof_for_dump(&mut self, cx: &mut Context<'_>) {
        self.close_aof_if_unwanted(cx);
        // Saving again what was loaded does not make it later than an AOF that was passed over.
        let has_changed = self.changes_at_start != Some(cx.store.changes.count);
        if has_changed && !self.aof.is_up_to_date() {
            self.note_on_aof(cx.config, FoundAof::yield_to_next_dump);
        }
    }

    /// The AOF that is on the disk, unless another server is using it.
    pub(super) fn find_aof(&self, config: &Config) -> Option<FoundAof> {
        FoundAof::find(config).filter(|log| self.aof.holds_folder() || !log.is_in_use())
    }

    /// A failure is no reason to go without a dump, or not to start.
    pub(super) fn note_on_aof(&self, config: &Config, note: fn(FoundAof) -> Result<(), FileError>) {
        if let Some(Err(error)) = self.find_aof(config).map(note) {
            tracing::warn!("Move the log away before starting with appendonly on: {error}");
        }
    }

    pub(super) fn drop_aof(&mut self, cx: &mut Context<'_>) {
        self.with_aof(cx, |aof, stream, _| aof.close(stream));
    }

    /// For whatever may stop the AOF, since that must end a rewrite too.
    pub(super) fn with_aof(
        &mut self,
        cx: &mut Context<'_>,
        act: impl FnOnce(&mut Aof, &mut Propagation, Policy),
    ) {
        let may_sync = !cx.config.no_appendfsync_on_rewrite || self.job.is_none();
        let fsync = if may_sync { cx.config.appendfsync } else { AppendFsync::No };
        act(&mut self.aof, cx.stream, Policy { fsync, is_replica: cx.store.is_replica() });
        if self.aof.has_gap() && self.is_rewriting() {
            self.cancel_job(cx);
        }
    }
}
