//! `maxmemory-clients`: closes the biggest clients while all together hold too much.
//!
//! What is on disk counts, and a shared message counts for each subscriber. So the same clients are
//! closed as Redis would close, with VM on or off.

use super::Clients;
use crate::clients::client::Modes;
use crate::config::Config;

/// As in Redis, which would otherwise close clients that do nothing out of the ordinary.
const LEAST_LIMIT_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Eviction {
    pub limit: Option<usize>,
    /// The sum of each client's `weighed_bytes`, which is kept only while there is a limit.
    pub total_bytes: usize,
}

impl Clients {
    pub fn configure(&mut self, config: &Config) {
        let bytes = config.maxmemory_clients.bytes_of(config.maxmemory);
        self.eviction.limit = (bytes > 0).then_some(bytes.max(LEAST_LIMIT_BYTES));
        for id in self.iter().map(|(id, _)| id).collect::<Vec<_>>() {
            self.recount(id);
        }
    }

    /// Call between commands.
    #[inline]
    pub fn evict_if_over_limit(&mut self) {
        while self.eviction.limit.is_some_and(|limit| self.eviction.total_bytes > limit)
            && self.evict_biggest()
        {}
    }

    /// Returns false if no client may be evicted.
    #[cold]
    fn evict_biggest(&mut self) -> bool {
        let evictable = self
            .iter()
            .filter(|(_, it)| it.weighed_bytes > 0 && !it.modes.contains(Modes::NO_EVICT));
        let Some((id, client)) = evictable.max_by_key(|(_, it)| it.weighed_bytes) else {
            return false;
        };
        tracing::info!(
            "Closing {}: clients are over maxmemory-clients, and it holds {} bytes",
            client.peer.address,
            client.weighed_bytes
        );
        self.evictions += 1;
        self.hang_up(id);
        true
    }
}
