//! Under `appendfsync always`, holds replies back while the AOF is synced in the background, so that
//! the next commands run meanwhile and share the next sync.
//!
//! Invariant: no client is sent anything until the disk has every write that came before the end of
//! its last turn. A held client's socket is not watched, so as a rule it has no further turn.

use indexmap::IndexMap;

use super::Engine;
use crate::clients::ClientId;
use crate::persistence::Persistence;

/// The offsets in the stream of writes that a client's oldest and newest replies wait for.
pub(super) type HeldReplies = IndexMap<ClientId, (u64, u64), ahash::RandomState>;

impl Engine {
    /// Replicas are fed a buffer at a time, and would fall behind at one buffer for each sync.
    pub(super) fn may_sync_in_background(&self) -> bool {
        !self.is_stopped && !self.replication.has_replicas()
    }

    /// Takes from `ids`, from `first` on, those that must wait, and adds those whose wait is over.
    pub(super) fn hold_unsynced_replies(&mut self, ids: &mut Vec<ClientId>, first: usize) {
        let written = self.propagation.offset();
        let background = self.persistence.synced_in_background();
        let mut synced = background.unwrap_or(written);
        if self.held_replies.is_empty() && synced >= written {
            return;
        }
        for id in ids.drain(first..) {
            self.held_replies.entry(id).or_insert((written, written)).1 = written;
        }
        // A client that always has newer replies, such as a subscriber, must not wait for ever.
        let is_overdue = |&(oldest, newest): &(u64, u64)| oldest <= synced && synced < newest;
        if background.is_none() || self.held_replies.values().any(is_overdue) {
            self.with_persistence(Persistence::sync_aof);
            synced = written;
        }
        let has_failed = self.persistence.is_aof_failing();
        for (id, _) in self.held_replies.extract_if(.., |_, &mut (_, newest)| newest <= synced) {
            if let Some(client) = self.clients.get_mut(id)
                && has_failed
                && !client.reply.unsent().is_empty()
            {
                client.kill();
            }
            ids.push(id);
        }
    }
}
