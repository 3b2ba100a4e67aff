//! Keeps the AOF in step with the configuration, and with the rewrite under way.
//!
//! Invariant: from the reply that says the AOF is on, no write is acknowledged unless the listed
//! files hold it. Start-up, DEBUG RELOAD and a full sync go on loading until that is so.

use std::task::Poll;

use super::aof::{Aof, Offsets, Policy};
use super::{Context, Persistence, PersistenceError, SavedPosition};
use crate::commands::{CommandError, CommandResult};
use crate::config::{AppendFsync, Config};
use crate::propagation::{Propagation, Reader};

impl Persistence {
    /// Call before sending replies. Returns false if they would promise what the disk lacks.
    /// `replication_offset` is how far the data is in its replication history, and `position` what
    /// the AOF is to say of that.
    #[inline]
    #[must_use]
    pub fn commit_aof(
        &mut self,
        cx: &mut Context<'_>,
        replication_offset: u64,
        position: Option<SavedPosition>,
    ) -> bool {
        if cx.stream.unread_bytes(Reader::Aof) > 0 || self.aof.lacks(cx.stream, position) {
            self.with_aof(cx, |aof, stream, policy| {
                aof.write(stream, Policy { position, ..policy })
            });
        }
        let is_based =
            !cx.config.appendonly || self.aof.is_up_to_date() || self.give_aof_a_base(cx);
        let offsets = Offsets { stream: cx.stream.offset(), replication: replication_offset };
        self.aof.note_written_up_to(offsets);
        !self.aof.take_false_replies() && is_based
    }

    /// How far the writes would survive a power cut, if the AOF is on.
    #[inline]
    pub fn synced_offsets(&self) -> Option<Offsets> {
        self.aof.synced()
    }

    /// Syncs the AOF in the background without waiting for `appendfsync`, for WAITAOF.
    pub fn hasten_sync(&mut self, cx: &mut Context<'_>) {
        self.with_aof(cx, |aof, stream, _| aof.hasten_sync(stream));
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
        if new.dir != cx.config.dir {
            if self.aof.folder_path().is_some() || cx.store.is_loading() {
                return refuse("dir", "it cannot change while loading, or while appendonly is on");
            }
            self.aof.forget_files();
        }
        if new.appendonly != cx.config.appendonly && cx.store.is_loading() {
            return refuse("appendonly", "it cannot change while loading");
        }
        if !new.appendonly && self.swap_file.is_some() {
            return refuse(
                "appendonly",
                "checkpoints need it, until vm-checkpoints is off and the AOF has been rewritten",
            );
        }
        if new.appendonly
            && self.is_started()
            && let Err(error) = self.aof.hold_folder(new)
        {
            return refuse("appendonly", &error.to_string());
        }
        Ok(())
    }

    /// Call when CONFIG SET has turned `appendonly` on, if its reply can wait. Returns whether it
    /// must, until [`Self::poll_turning_on`] is ready. Meanwhile the AOF does not count as on.
    pub fn begin_turning_on(&mut self) -> bool {
        self.is_turning_on = self.is_started() && !self.aof.is_up_to_date();
        if self.is_turning_on && !(self.is_rewriting() && self.aof.is_open()) {
            self.rewrites.schedule();
        }
        self.is_turning_on
    }

    #[inline]
    pub fn is_turning_on(&self) -> bool {
        self.is_turning_on
    }

    /// After an error, which is the reason, the caller must turn `appendonly` off again.
    pub fn poll_turning_on(&mut self, config: &Config) -> Poll<Result<(), String>> {
        let outcome = match self.aof.failure() {
            _ if !config.appendonly => Err("it was turned off again meanwhile".into()),
            _ if self.aof.is_up_to_date() => Ok(()),
            Some(failure) => Err(failure.to_string()),
            None => return Poll::Pending,
        };
        self.is_turning_on = false;
        Poll::Ready(outcome)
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

    pub fn close_aof_if_unwanted(&mut self, cx: &mut Context<'_>) {
        if cx.config.appendonly || self.aof.folder_path().is_none() {
            return;
        }
        if self.aof.is_open() {
            self.with_aof(cx, |aof, stream, policy| {
                aof.sync(stream, policy);
                aof.abandon(stream);
            });
            tracing::info!("The AOF is closed.");
        }
        if !self.is_rewriting() {
            self.aof.release_folder();
        }
        self.aof.forget_failure();
    }

    pub(super) fn close_aof(&mut self, cx: &mut Context<'_>) {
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
        act(
            &mut self.aof,
            cx.stream,
            Policy { fsync, is_replica: cx.store.is_replica(), position: self.final_position },
        );
        if self.aof.has_gap() && self.is_rewriting() {
            self.cancel_job(cx);
        }
    }

    /// Upholds the invariant where no reply can be held back alone, as when a transaction turns the
    /// AOF on: every client waits for the rewrite. Returns false if that fails.
    #[cold]
    fn give_aof_a_base(&mut self, cx: &mut Context<'_>) -> bool {
        let acknowledges_writes = self.is_started()
            && !self.is_turning_on
            && !cx.store.is_loading()
            && !cx.store.is_replica()
            && self.aof.failure().is_none();
        // A script that is running, or that SHUTDOWN has cut short, has made only some of its writes.
        !acknowledges_writes || cx.stream.is_in_group() || self.secure_aof(cx).is_ok()
    }
}
