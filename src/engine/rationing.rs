//! Keeps within its [quota](crate::quota) the RAM of clients that can be neither swapped nor spooled.

use std::cmp::Reverse;

use super::Engine;
use crate::clients::{CONNECTION_BYTES, ClientId, Peer, TLS_SESSION_BYTES};
use crate::commands::{CommandError, CommandResult, Flags, LONGEST_NAME_WITH_VM, Row};
use crate::quota::bytes_for_name;
use crate::resp::Request;

/// The RAM of the default `maxclients` without TLS. Connections are never refused while they take
/// less, so that subscribers cannot lock an operator out.
const ASSURED_BYTES: usize = 10_000 * CONNECTION_BYTES;
/// A quota that is full shrinks a little with each new key, which must not close a client.
const TOLERATED_EXCESS_BYTES: usize = 2 << 20;

impl Engine {
    /// `ahead` is how many like it have yet to finish their TLS handshakes.
    pub fn has_room_for_connection(&self, peer: &Peer, ahead: usize) -> bool {
        (self.clients.len() + ahead) * peer.connection_bytes() < ASSURED_BYTES
            || self.clients.quota().spare_bytes() > ahead * peer.connection_bytes()
    }

    /// Unfinished TLS handshakes already take a connection's RAM.
    pub fn note_handshakes(&self, count: usize) {
        self.clients.quota().set_promised(count * (CONNECTION_BYTES + TLS_SESSION_BYTES));
    }

    /// Call when the limit on memory or the size of the keys may have changed.
    pub(super) fn update_quota(&mut self) {
        self.clients.quota().set_limit(self.store.client_quota());
        self.limit_tracking();
    }

    /// Upkeep. Requests that do not fit are refused, so an excess comes only from a quota that has
    /// shrunk, or from connections that were assured.
    pub(super) fn keep_to_quota(&mut self) {
        self.update_quota();
        let quota = self.clients.quota();
        let Some(mut excess) = quota.excess_bytes().checked_sub(TOLERATED_EXCESS_BYTES) else {
            return;
        };
        let mut holders = Vec::new();
        for (id, client) in self.clients.iter().filter(|(_, client)| !client.is_link()) {
            let bytes = client.charged_bytes() + self.followers.charged_bytes(id);
            if client.is_finished() {
                excess = excess.saturating_sub(bytes);
            } else {
                holders.push((bytes, id));
            }
        }
        holders.sort_unstable_by_key(|&holder| Reverse(holder));
        for (bytes, id) in holders {
            if excess == 0 {
                break;
            }
            tracing::warn!(
                "Closing {}: connections, subscriptions, watches and blocked commands are over \
                 their share of vm-max-memory, and it holds {bytes} bytes of them",
                self.clients[id].peer.address
            );
            self.clients.evictions += 1;
            self.clients.hang_up(id);
            excess = excess.saturating_sub(bytes);
        }
    }

    /// Refuses a request whose keys would not fit in RAM once they have been copied. A key that
    /// exists may have come in a dump, and must stay within reach.
    #[cold]
    pub(super) fn check_keys_of_big_request(
        &self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        if !self.config.vm_enabled || self.store.is_replaying() {
            return Ok(());
        }
        let keys = || row.spec.keys.iter().flat_map(|spec| spec.keys(request));
        let is_new = |key| self.store.size_of_key(self.clients[id].database, key).is_none();
        if keys().any(|key| key.len() > LONGEST_NAME_WITH_VM && is_new(key)) {
            return Err(CommandError::NameTooLong("a key"));
        }
        if row.has(Flags::BLOCKING) {
            // Options can be repeated at will, and a blocked command is copied whole.
            let copy_bytes = request.iter().map(|word| size_of::<&[u8]>() + word.len()).sum();
            self.clients
                .quota()
                .check(keys().map(bytes_for_name).sum::<usize>().max(copy_bytes))?;
        }
        Ok(())
    }
}
