//! Takes a client's input: into RAM, or to disk and back when the budget for buffers is spent.

use super::Engine;
use super::serving::PARSED_AT_ONCE;
use crate::alloc;
use crate::clients::{ClientId, State};
use crate::commands::CommandError;
use crate::resp::{Batch, Inbox, InputError, Spilled};
use crate::vm::tuning::BIG_REQUEST_BYTES;

/// Requests come back from disk about this much at a time.
const BATCH_BYTES: usize = 64 << 10;

impl Engine {
    /// The buffer to append a client's input to, or `None` if it is not to be read from now. Call
    /// [`Self::note_received`] or [`Self::note_nothing_received`] next.
    #[inline]
    pub fn room_for_input(&mut self, id: ClientId) -> Option<&mut Vec<u8>> {
        self.prepare_for_input(id).then(|| self.clients[id].inbox.room())
    }

    /// Returns whether a client is to be read from now. A big request takes its turn here.
    #[inline]
    pub fn prepare_for_input(&mut self, id: ClientId) -> bool {
        let Some(client) = self.clients.get(id).filter(|client| client.wants_input()) else {
            return false;
        };
        client.inbox.pending_bytes() == 0
            || self.clients.make_room_for_input(id, &self.config, self.now)
    }

    /// Takes what a socket thread has read since [`Self::prepare_for_input`], even if the client has
    /// had to wait for something meanwhile. Returns whether to call [`Self::run_together`] for it.
    #[inline]
    pub fn take_relayed_input(&mut self, id: ClientId, bytes: &[u8]) -> bool {
        self.metrics.stats.threaded_reads += 1;
        let client = &mut self.clients[id];
        let can_run = client.wants_input();
        client.inbox.room().extend_from_slice(bytes);
        self.note_received(id, bytes.len());
        if !can_run {
            self.clients.touch(id);
        }
        can_run
    }

    /// Notes that `count` bytes were appended to a client's inbox, or with 0 that its input has
    /// ended. Call [`Self::run_together`] next.
    pub fn note_received(&mut self, id: ClientId, count: usize) {
        self.metrics.stats.input_bytes += count as u64;
        self.metrics.stats.reads += 1;
        let Some(client) = self.clients.get_mut(id) else { return };
        client.note_received(count, self.now);
        if client.unexecuted_bytes() > self.config.client_query_buffer_limit && !client.is_primary()
        {
            tracing::warn!(
                "Closing {}: its unexecuted input is over client-query-buffer-limit",
                client.peer.address
            );
            self.metrics.stats.query_buffer_disconnections += 1;
            client.kill();
        }
    }

    pub fn note_nothing_received(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(id) {
            client.inbox.note_received();
        }
        self.clients.touch(id);
    }

    /// Call when replies have had their chance to be sent.
    #[inline]
    pub(super) fn keep_buffers_to_budget(&mut self) {
        self.clients.set_budget(self.store.buffer_budget(self.clients.buffer_bytes()));
        if self.clients.is_over_budget(0) {
            self.clients.relieve();
        }
        self.store.trim_resident();
    }

    /// For a client that has run all the requests in its buffer. Returns false if it has no whole
    /// one on disk either. Otherwise some are in its buffer now, or it is no longer ready.
    #[cold]
    pub(super) fn bring_back_requests(&mut self, id: ClientId, inbox: &mut Inbox) -> bool {
        self.try_to_bring_back(id, inbox).unwrap_or_else(|error| {
            self.refuse_input(id, error);
            true
        })
    }

    fn try_to_bring_back(&mut self, id: ClientId, inbox: &mut Inbox) -> Result<bool, InputError> {
        let Some(spilled) = inbox.spilled() else { return Ok(false) };
        let limits = self.clients[id].request_limits(&self.config);
        // A stranger's limits are lifted by its first request, if that is AUTH.
        let most_requests = if limits.authenticated { PARSED_AT_ONCE } else { 1 };
        let Some(size) = spilled.measure(most_requests, BATCH_BYTES, limits)? else {
            return Ok(false);
        };
        let bytes = size.bytes();
        if !self.clients.may_bring_back(id, bytes, self.now) {
            return Ok(true);
        }
        if self.make_way_for(spilled, bytes)
            && self.store.is_still_draining()
            && self.clients.is_turn_young(id, self.now)
        {
            self.clients.schedule(id);
            return Ok(true);
        }
        let batch = self.take_batch(spilled, bytes)?;
        if batch.is_mapped() {
            self.clients.note_request_mapped(id);
        }
        inbox.accept(batch);
        Ok(true)
    }

    /// Values and other buffers make way for a big batch of these `bytes` before it is read, so that
    /// RAM never holds both. Returns whether it is big.
    pub(super) fn make_way_for(&mut self, spilled: &mut Spilled, bytes: usize) -> bool {
        if bytes <= BIG_REQUEST_BYTES {
            return false;
        }
        spilled.reservation.hold(bytes);
        self.store.make_way_for_request();
        // The batch is not among these buffers, since its client's inbox has been taken.
        let buffer_bytes = self.clients.buffer_bytes();
        let budget = self.store.buffer_budget(buffer_bytes);
        if buffer_bytes > budget {
            self.clients.relieve_to(budget);
        }
        alloc::return_free_memory();
        true
    }

    /// Call after [`Self::make_way_for`]. If too little has made way, the batch is mapped.
    pub(super) fn take_batch(
        &mut self,
        spilled: &mut Spilled,
        bytes: usize,
    ) -> Result<Batch, InputError> {
        let is_mapped = bytes > BIG_REQUEST_BYTES && self.store.should_map_request(bytes);
        spilled.take_batch(is_mapped.then(|| self.clients.spool()))
    }

    /// Closes a client whose further input cannot be run.
    #[cold]
    pub(super) fn refuse_input(&mut self, id: ClientId, error: InputError) {
        let address = &self.clients[id].peer.address;
        match error {
            InputError::Protocol(error) => {
                tracing::debug!("Closing {address}: protocol error: {error}");
                self.reply_with_error(id, &CommandError::Protocol(error));
                self.clients[id].state = State::Closing;
            }
            InputError::Io(error) => {
                tracing::warn!("Closing {address}: its requests cannot be read back: {error}");
                self.clients[id].kill();
            }
        }
    }
}
