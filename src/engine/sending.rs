//! Writes the deferred replies of a client as its socket drains. Its next commands wait for them.

use super::Engine;
use crate::clients::ClientId;
use crate::store::Retry;
use crate::values::PartError;

impl Engine {
    /// Call after a client's command. Hands the client the replies that the command has deferred.
    #[inline]
    pub(super) fn hand_over_deferred(&mut self, id: ClientId) {
        if !self.effects.deferred.is_empty() {
            self.clients[id].defer(self.effects.deferred.drain(..));
        }
    }

    /// Takes one step of the client's first deferred reply, or makes the client wait: for its
    /// socket, for memory, or for the parts of that step.
    #[cold]
    pub(super) fn send_deferred(&mut self, id: ClientId) {
        if self.clients[id].pause_while_unread() {
            return;
        }
        self.store.now = self.now;
        self.make_room();
        self.publish_changes();
        let client = &mut self.clients[id];
        self.store.begin_attempt(Some(std::mem::take(&mut client.retry)));
        let outcome = client.advance_deferred(&mut self.store.db(client.database).parts());
        self.store.end_attempt();
        match outcome {
            Ok(()) => self.store.release(id.into()),
            Err(PartError::NotLoaded) => {
                let retry: Retry = self.store.abandon_attempt();
                self.park_for_parts(id, retry, std::iter::empty(), std::iter::empty());
            }
            Err(PartError::Unreadable(cause)) => {
                tracing::warn!(
                    "Closing {}: the rest of its reply cannot be read from the swap file: {cause}",
                    client.peer.address
                );
                client.kill();
            }
        }
        self.clients.recount(id);
        self.now.advance(&*self.clock);
    }
}
