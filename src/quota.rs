//! The RAM that clients take just by being there: connections, subscriptions, watched keys and the
//! like. None of it can be swapped or spooled, so a request for more is refused once it has no room.
//!
//! Each holder keeps a [`Charge`] beside what it holds, and dropping both gives the room back.

use std::cell::Cell;
use std::rc::Rc;

/// What a name in a client's table takes beyond its bytes: a row in the table by name and one in
/// the table by client, each of which may be half empty, and a node of the name's set of members.
const ROW_BYTES: usize = 320;
/// Both tables have the name, and a command that goes through all of them makes a third copy.
const COPIES_OF_NAME: usize = 3;

/// An estimate, on the high side, of what a subscription to this name takes, or a watch of it.
pub fn bytes_for_name(name: &[u8]) -> usize {
    ROW_BYTES + COPIES_OF_NAME * name.len()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "OOM connections, subscriptions, watches and blocked commands have used up their share of \
     'vm-max-memory'."
)]
pub struct QuotaExceeded;

/// A clone is the same quota. The default has no limit.
#[derive(Clone, Default)]
pub struct Quota(Rc<State>);

#[derive(Default)]
struct State {
    used_bytes: Cell<usize>,
    promised_bytes: Cell<usize>,
    limit: Cell<Option<usize>>,
}

impl Quota {
    pub fn set_limit(&self, bytes: Option<usize>) {
        self.0.limit.set(bytes);
    }

    /// Keeps this much from commands, for connections that are on their way to holding it.
    pub fn set_promised(&self, bytes: usize) {
        self.0.promised_bytes.set(bytes);
    }

    pub fn limit(&self) -> Option<usize> {
        self.0.limit.get()
    }

    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.get()
    }

    pub fn spare_bytes(&self) -> usize {
        self.limit().map_or(usize::MAX, |limit| limit.saturating_sub(self.used_bytes()))
    }

    pub fn excess_bytes(&self) -> usize {
        self.limit().map_or(0, |limit| self.used_bytes().saturating_sub(limit))
    }

    /// For holders that can do without, and so must leave room for those that cannot.
    pub fn is_half_free(&self) -> bool {
        self.spare_bytes() > self.used_bytes()
    }

    /// Call before a command takes anything, with all that it will take.
    pub fn check(&self, bytes: usize) -> Result<(), QuotaExceeded> {
        let spare = self.spare_bytes().saturating_sub(self.0.promised_bytes.get());
        if bytes <= spare { Ok(()) } else { Err(QuotaExceeded) }
    }

    /// Takes `bytes` whether or not they fit.
    pub fn charge(&self, bytes: usize) -> Charge {
        let mut charge = Charge { quota: self.clone(), bytes: 0 };
        charge.add(bytes);
        charge
    }
}

/// One holder's part of a [`Quota`].
pub struct Charge {
    quota: Quota,
    bytes: usize,
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, bytes: usize) {
        self.set(self.bytes + bytes);
    }

    pub fn remove(&mut self, bytes: usize) {
        self.set(self.bytes - bytes);
    }

    fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        self.quota.0.used_bytes.update(|used| used + bytes - before);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
