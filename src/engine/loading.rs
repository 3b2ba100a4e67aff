//! Drives a load a slice at a time, and replays the commands in it.
//!
//! Any fault stops the server. Half a dataset must never be served, or saved over the whole.

use std::task::Waker;

use super::{Engine, dialects};
use crate::clients::{Client, ClientId, Peer, State};
use crate::commands::{CommandError, CommandResult, Flags};
use crate::persistence::{
    self, LoadFailure, Loading, Persistence, PersistenceError, Slice, Source, Step,
};
use crate::replication::Replication;
use crate::resp::{OwnedRequest, Request};
use crate::scripting::Libraries;

const RECORDS_PER_SLICE: usize = 1024;

impl Engine {
    /// Begins to load what the last run left. `waker` must make the caller call [`Self::work`].
    /// Until this is called, the engine touches no file unasked.
    pub fn start_persistence(&mut self, waker: Waker) -> Result<(), PersistenceError> {
        self.with_persistence(|it, cx| it.start(cx, waker))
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
        self.clients[id].state = State::Throttled;
        Ok(())
    }

    pub(super) fn discard_data(&mut self) {
        self.with_replication(Replication::forget_history);
        for database in 0..self.config.databases {
            self.followers.note_replacing(&mut self.store, database, None);
            self.store.flush(database);
        }
        self.scripts.libraries = Libraries::default();
    }

    /// Returns whether there is more to do right away.
    pub(super) fn load_some(&mut self) -> bool {
        let Some(mut loading) = self.persistence.take_loading() else { return false };
        // Handlers run on behalf of a client. This one is gone before anything could look at it.
        let peer = Peer { is_local: true, ..Peer::default() };
        let id = self.clients.add(Client::new(peer, true, self.now));
        (self.store.changes.is_observed, self.effects.may_block) = (false, false);
        let outcome = self.load_slice(&mut loading, id);
        self.effects.may_block = true;
        self.update_observation();
        self.clients.remove(id);
        let outcome = match outcome {
            Ok(Slice::Last) => self.finish_loading(loading),
            Ok(slice) => {
                self.persistence.keep_loading(loading, self.now);
                return slice == Slice::Full;
            }
            Err(failure) => Err(failure.into()),
        };
        if let Err(error) = outcome {
            tracing::warn!("Stopping: {error}");
            (self.fatal, self.is_stopped) = (Some(error), true);
        }
        true
    }

    fn load_slice(&mut self, loading: &mut Loading, id: ClientId) -> Result<Slice, LoadFailure> {
        for _ in 0..RECORDS_PER_SLICE {
            match loading.step(&mut self.store, &mut self.scripts.libraries)? {
                Step::Loaded => {}
                Step::Command { offset, request } => {
                    self.clients[id].database = loading.database;
                    self.replay(id, request.borrow()).map_err(|cause| {
                        loading.command_failure(offset, request.borrow(), &cause)
                    })?;
                    loading.database = self.clients[id].database;
                }
                Step::End(slice) => return Ok(slice),
            }
        }
        Ok(Slice::Full)
    }

    /// Nothing reads the stream of writes during a load, so the handler alone is run.
    fn replay(&mut self, id: ClientId, request: Request<'_>) -> CommandResult {
        let translated = dialects::translate(request);
        let request = translated.as_ref().map_or(request, OwnedRequest::borrow);
        let row = self.commands.find_replayed(request)?;
        row.check_arity(request)?;
        if !self.is_on_data(row)
            && row.spec.name != "select"
            && !row.spec.flags.contains(Flags::WRITE)
        {
            return Err(CommandError::NotReplayable);
        }
        let start = self.clients[id].reply.mark();
        self.run_handler(id, row, request)?;
        self.clients[id].reply.rewind(start);
        Ok(())
    }

    fn finish_loading(&mut self, loading: Loading) -> Result<(), PersistenceError> {
        let (source, asker) = (loading.source, loading.asker);
        self.with_persistence(|it, cx| it.finish_loading(cx, loading))?;
        if source == Source::Primary {
            for database in 0..self.config.databases {
                self.followers.note_replacing(&mut self.store, database, Some(database));
            }
            self.with_replication(Replication::start_applying);
        }
        if let Some(id) = asker
            && let Some(client) = self.clients.get_mut(id)
        {
            client.reply.ok();
            self.clients.schedule(id);
        }
        Ok(())
    }
}
