//! Keeps the server responsive while a script runs past `busy-reply-threshold`.

use crate::clients::{ClientId, State};
use crate::engine::Engine;

/// Reads and writes the sockets of every client but the one it is given, without waiting. It is
/// called from inside that client's script, so it must start no other work.
pub type SocketPoller = Box<dyn FnMut(&mut Engine, ClientId)>;

impl Engine {
    pub fn set_socket_poller(&mut self, poller: SocketPoller) {
        self.scripts.poll_sockets = Some(poller);
    }

    /// Returns whether the script must stop.
    pub(super) fn serve_while_busy(&mut self, caller: ClientId) -> bool {
        // The caller's transaction may have deferred replies, which no other client must be handed.
        let deferred = std::mem::take(&mut self.effects.deferred);
        // Requests that were read together with the caller's bring no new input to prompt them.
        let unserved = self.clients.iter().filter(|&(id, client)| {
            id != caller && client.state == State::Ready && client.inbox.pending_bytes() > 0
        });
        self.run_together(&unserved.map(|(id, _)| id).collect::<Vec<_>>());
        if let Some(mut poll_sockets) = self.scripts.poll_sockets.take() {
            poll_sockets(self, caller);
            self.scripts.poll_sockets = Some(poll_sockets);
        }
        self.effects.deferred = deferred;
        self.is_stopped || self.scripts.busy.as_ref().is_some_and(|busy| busy.is_killed)
    }
}
