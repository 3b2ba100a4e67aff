//! What names a client.

use crate::vm::Waiter;

const SLOT_BITS: u32 = 24;

/// A serial number, so that it is never reused, and a slot, so that lookup is an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClientId(u64);

impl ClientId {
    pub const MOST_AT_ONCE: usize = 1 << SLOT_BITS;

    pub(super) fn new(serial: u64, slot: usize) -> Self {
        Self(serial << SLOT_BITS | slot as u64)
    }

    /// What CLIENT ID says.
    pub fn serial(self) -> u64 {
        self.0 >> SLOT_BITS
    }

    /// Whether it has no connection.
    pub(crate) fn is_internal(self) -> bool {
        self.serial() == 0
    }

    /// Small, and unique among the clients connected at one time.
    #[inline]
    pub fn slot(self) -> usize {
        self.0 as usize % Self::MOST_AT_ONCE
    }
}

impl From<ClientId> for Waiter {
    fn from(id: ClientId) -> Self {
        Self(id.0)
    }
}

impl From<Waiter> for ClientId {
    fn from(waiter: Waiter) -> Self {
        Self(waiter.0)
    }
}
