//! Checkpoints: the AOF's base is an index, and the values stay in a swap file that outlives the
//! server. A rewrite goes in this order, and a power cut anywhere leaves a base that loads.
//!
//! 1. The walk and a new incremental file begin at one instant.
//! 2. After the last key, the swap file is synced, with a header that admits the new generation.
//! 3. The index is synced and renamed.
//! 4. The manifest is replaced. This commits.
//! 5. The swap file's header is synced again, to shut out earlier generations.
//! 6. Only now are the pages reused that only those named.

mod durable_file;
mod start_up;
mod writing;

pub use durable_file::DurableFile;
pub use start_up::{CheckpointError, read_header};
pub use writing::start_index;

use super::{Context, Persistence};
use crate::config::Config;
use crate::store::Store;

/// What the AOF's base is, or is about to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Dump,
    /// With its generation.
    Index(u64),
}

impl Persistence {
    /// Whether the next rewrite is to be a checkpoint.
    pub(super) fn wants_index(&self, config: &Config) -> bool {
        config.vm_checkpoints && self.swap_file.as_ref().is_some_and(DurableFile::is_trusted)
    }

    /// Whether the base is of the wrong kind, or holds back pages that are worth a rewrite.
    pub(super) fn needs_other_base(&self, config: &Config, store: &Store) -> bool {
        let Some(vm) = store.vm().filter(|_| self.swap_file.is_some()) else { return false };
        self.aof.is_up_to_date()
            && self.aof.failure().is_none()
            && (self.aof.has_index() != self.wants_index(config)
                || vm.space().wants_checkpoint(config.auto_aof_rewrite_min_size))
    }

    /// Whether a checkpoint is being made, or the AOF has grown enough for one.
    pub fn awaits_checkpoint(&self, config: &Config) -> bool {
        self.wants_index(config)
            && (self.is_rewriting() || self.job.is_none() && self.aof.needs_rewrite(config))
    }

    /// Slows writers to the pace of the checkpoint under way, so that it ends by about the time that
    /// the next is due. A restart has to replay all that is written meanwhile.
    ///
    /// Writers get a third of that allowance at once, so that slow ones never wait, and the rest as
    /// the checkpoint advances. They do not wait for its syncs, which would stop them altogether.
    pub(super) fn pace_writers(&self, cx: &mut Context<'_>) {
        let Some(progress) = cx.store.checkpoint_progress() else { return };
        let allowance = (1.0 + 2.0 * progress) / 3.0;
        let is_outrun = progress < 1.0 && self.aof.growth_during_rewrite(cx.config) > allowance;
        cx.store.set_checkpoint_outrun(is_outrun);
    }

    /// Has `commit` replace the manifest with one that lists `base`, and then frees the pages that
    /// only the old base named.
    pub(super) fn replace_base<E>(
        &mut self,
        cx: &mut Context<'_>,
        base: Base,
        commit: impl FnOnce(&mut Self, &mut Context<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(file) = self.swap_file.clone() else { return commit(self, cx) };
        let was_needed = file.header().generations.is_needed;
        if base == Base::Dump {
            // Otherwise a crash just after the commit would leave a file that no start-up may empty.
            file.set_needed(false);
        }
        commit(self, cx).inspect_err(|_| file.set_needed(was_needed))?;
        file.note_committed(base);
        release_pages(cx.store, base);
        if !cx.config.vm_checkpoints {
            file.make_scratch();
            self.swap_file = None;
            tracing::info!("The AOF no longer needs the swap file.");
        }
        Ok(())
    }
}

fn release_pages(store: &mut Store, base: Base) {
    if let Some(space) = store.space_mut() {
        if base == Base::Dump {
            space.begin_checkpoint();
        }
        space.commit_checkpoint();
    }
}
