//! Takes a client's input: into RAM, or to disk and back when the budget for buffers is spent.

use super::Engine;
use crate::alloc;
use crate::clients::ClientId;
use crate::resp::Inbox;
use crate::vm::tuning::BUFFER_BYTES;

/// No turn is this big when RAM is full.
const BIG_REQUEST_BYTES: usize = BUFFER_BYTES / 2;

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
        let limits = self.clients[id].request_limits(&self.config);
        let outcome = inbox.measure_spilled(limits).and_then(|length| {
            let ram_bytes = inbox.ram_to_bring_back(length);
            // A batch of small requests is parsed a few at a time, and needs no turn.
            let claimed = if ram_bytes > BIG_REQUEST_BYTES { ram_bytes } else { length };
            if length > 0 && self.clients.may_bring_back(id, claimed, self.now) {
                if ram_bytes > BIG_REQUEST_BYTES {
                    self.make_way_for(inbox, length);
                    if self.store.is_still_draining() && self.clients.is_turn_young(id, self.now) {
                        self.clients.schedule(id);
                        return Ok(true);
                    }
                }
                self.bring_back(inbox, length)?;
            }
            Ok(length > 0)
        });
        outcome.unwrap_or_else(|error| {
            self.lose_input(id, &error);
            true
        })
    }

    /// Values and other buffers make way for a big request before it is read, so that RAM never holds both.
    pub(super) fn bring_back(&mut self, inbox: &mut Inbox, length: usize) -> std::io::Result<()> {
        if inbox.ram_to_bring_back(length) > BIG_REQUEST_BYTES {
            self.make_way_for(inbox, length);
            alloc::return_free_memory();
        }
        inbox.bring_back(length)
    }

    /// The request's RAM is allocated first. It then counts as used, but is not resident yet.
    fn make_way_for(&mut self, inbox: &mut Inbox, length: usize) {
        inbox.reserve_to_bring_back(length);
        self.store.make_way_for_request(inbox.ram_to_bring_back(length));
        // The request is not among these buffers, since its client's inbox has been taken.
        let buffer_bytes = self.clients.buffer_bytes();
        let budget = self.store.buffer_budget(buffer_bytes);
        if buffer_bytes > budget {
            self.clients.relieve_to(budget);
        }
    }

    pub(super) fn lose_input(&mut self, id: ClientId, error: &std::io::Error) {
        let client = &mut self.clients[id];
        tracing::warn!(
            "Closing {}: its requests cannot be read back: {error}",
            client.peer.address
        );
        client.kill();
    }
}
