//! When the store may remove a key that no command asked it to remove.

use std::collections::BTreeSet;

use super::Store;
use crate::keyspace::{Entry, Place, TableId};

bitflags::bitflags! {
    /// Under any of these, nothing is evicted, and what has expired is not deleted.
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub struct Restraints: u8 {
        /// Saved data is being loaded.
        const LOADING = 1;
        /// The primary decides, except for the [`LocalExpiries`].
        const REPLICA = 1 << 1;
        /// Writes are paused, so that replicas can reach an offset that stands still.
        const PAUSE = 1 << 2;
        /// A command is scanning all keys, and would meet some twice if a table shrank meanwhile.
        const SCAN = 1 << 3;
    }
}

/// The keys, by table and hash, that a replica's own clients gave an expiry, or fields with one. The
/// primary knows nothing of that, and will never delete them.
pub(super) type LocalExpiries = BTreeSet<(TableId, u64)>;

impl Store {
    #[inline]
    pub fn restrain(&mut self, restraint: Restraints, applies: bool) {
        if self.restraints.contains(restraint) != applies {
            self.restraints.toggle(restraint);
            self.policy.end_excess(self.now);
            self.policy.request_check();
            if !self.is_replica() {
                self.local_expiries.clear();
            }
        }
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.restraints.contains(Restraints::LOADING)
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.restraints.contains(Restraints::REPLICA)
    }

    pub(super) fn may_expire_any(&self) -> bool {
        self.restraints.is_empty()
            || self.restraints == Restraints::REPLICA && !self.local_expiries.is_empty()
    }

    pub(super) fn may_expire(&self, place: Place) -> bool {
        self.restraints.is_empty()
            || self.may_expire_any() && self.local_expiries.contains(&self.name_of(place))
    }

    /// Call when a key has been given an expiry, or has lost it.
    #[inline]
    pub(super) fn note_expiry(&mut self, place: Place) {
        let expires = |entry: &Entry| entry.expires_at().or(entry.fields_expire_at()).is_some();
        if self.is_replica() && !self.is_replaying() && expires(&self.keyspace[place]) {
            self.local_expiries.insert(self.name_of(place));
        } else {
            self.forget_local_expiry(place);
        }
    }

    #[inline]
    pub(super) fn forget_local_expiry(&mut self, place: Place) {
        if !self.local_expiries.is_empty() {
            self.local_expiries.remove(&self.name_of(place));
        }
    }

    /// The key as [`LocalExpiries`] lists it.
    fn name_of(&self, place: Place) -> (TableId, u64) {
        (place.table, self.keyspace.hash(self.keyspace[place].key()))
    }
}
