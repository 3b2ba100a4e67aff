//! Drives a load a slice at a time.
//!
//! Any fault stops the server. Half a dataset must never be served, or saved over the whole.

use std::task::Waker;

use super::Engine;
use crate::clients::{ClientId, State, Tracking};
use crate::commands::CommandResult;
use crate::filesystem::Files;
use crate::persistence::{
    self, LoadFailure, Loading, Persistence, PersistenceError, Slice, Source, Step,
};
use crate::replication::Replication;
use crate::scripting::Libraries;
use crate::store::Recorded;

const RECORDS_PER_SLICE: usize = 1024;

impl Engine {
    /// Begins to load what the last run left. `waker` must make the caller call [`Self::work`].
    /// Until this is called, the engine touches no file unasked.
    pub fn start_persistence(
        &mut self,
        files: Files,
        waker: Waker,
    ) -> Result<(), PersistenceError> {
        self.replication.start(files.clone(), waker.clone());
        self.with_persistence(|it, cx| it.start(cx, files, waker))
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.store.is_loading()
    }

    /// Whether new connections may as well wait until loading is over.
    pub fn is_loading_briefly(&self) -> bool {
        self.persistence.is_loading_briefly()
    }

    /// The fault that has stopped the engine, if one has.
    pub fn take_fatal_error(&mut self) -> Option<PersistenceError> {
        self.fatal.take()
    }

    /// Replaces the data with what `begin` begins to load. The client is answered when that is done.
    pub(super) fn reload(
        &mut self,
        id: ClientId,
        begin: impl FnOnce(&mut Persistence, &mut persistence::Context<'_>) -> CommandResult,
    ) -> CommandResult {
        self.with_persistence(begin)?;
        self.discard_data();
        self.store.finish_flushing();
        self.with_replication(|it, cx| it.lose_primary(cx, "the data has been reloaded"));
        self.clients[id].state = State::Suspended;
        Ok(())
    }

    pub(super) fn discard_data(&mut self) {
        self.with_replication(Replication::forget_history);
        for database in 0..self.config.databases {
            self.followers.note_replacing(&mut self.store, database, None);
            self.store.flush(database);
        }
        self.with_tracking(Tracking::invalidate_all);
        self.scripts.libraries = Libraries::default();
    }

    /// Returns whether there is more to do right away.
    pub(super) fn load_some(&mut self) -> bool {
        let outcome = match self.persistence.take_loading() {
            Some(loading) => self.read_some(loading),
            None => self.end_loading_once_in_aof(),
        };
        outcome.unwrap_or_else(|error| {
            tracing::warn!("Stopping: {error}");
            self.fatal = Some(error);
            self.is_stopped = true;
            true
        })
    }

    fn read_some(&mut self, mut loading: Loading) -> Result<bool, PersistenceError> {
        self.store.changes.recorded = Recorded::Nothing;
        let slice = self.load_slice(&mut loading);
        self.update_observation();
        match slice? {
            Slice::Last => {
                self.store.finish_restoring().map_err(PersistenceError::SwapFile)?;
                self.with_persistence(|it, cx| it.finish_reading(cx, loading))?;
                self.end_loading_once_in_aof()
            }
            slice => {
                self.persistence.keep_loading(loading, self.now);
                Ok(slice == Slice::Full)
            }
        }
    }

    fn load_slice(&mut self, loading: &mut Loading) -> Result<Slice, LoadFailure> {
        for _ in 0..RECORDS_PER_SLICE {
            match loading.step(
                &mut self.store,
                &mut self.scripts.libraries,
                self.clients.spool(),
            )? {
                Step::Loaded => {}
                Step::Commands if self.replay_from_aof(loading)? => return Ok(Slice::Full),
                Step::Commands => return Ok(Slice::Stalled),
                Step::End(slice) => return Ok(slice),
            }
        }
        Ok(Slice::Full)
    }

    /// No client may write until the AOF, if it is on, holds what has been loaded.
    fn end_loading_once_in_aof(&mut self) -> Result<bool, PersistenceError> {
        let Some(Loading { source, asker, position, .. }) =
            self.with_persistence(Persistence::end_loading)?
        else {
            return Ok(self.store.has_batches_to_take());
        };
        if source == Source::Primary {
            for database in 0..self.config.databases {
                self.followers.note_replacing(&mut self.store, database, Some(database));
            }
            self.with_replication(Replication::start_applying);
        }
        if let Some(position) = position.filter(|_| asker.is_none()) {
            self.with_replication(|it, cx| it.resume_history(cx, position));
        }
        if let Some(id) = asker {
            self.answer_suspended(id, None);
        }
        Ok(true)
    }
}
