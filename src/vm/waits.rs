//! Parked clients: how many reads each waits for, and the values kept in RAM for it meanwhile.
//!
//! Without pins, a command that needs two values could lose the first while it waits for the
//! second, for ever. A pin names a key by its hash; a collision only keeps a value a little longer.

use std::collections::hash_map::Entry;

use ahash::HashMap;

use super::tuning::{HELD_BYTES, HELD_PER_COMMAND_BYTES, LOOK_AHEAD_BYTES};
use crate::swapfile::ExtentId;

/// The most that one waiter counts for, so that a huge value leaves room to read small ones.
const LARGEST_CHARGE: usize = HELD_BYTES - 2 * LOOK_AHEAD_BYTES;
/// A typical pipeline's depth.
const USUAL_PINS: usize = 16;

/// Whoever waits for values. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waiter(pub u64);

/// A key's hash, and the extent that its value is read from, if it was swapped.
type Pin = (u64, Option<ExtentId>);

#[derive(Default)]
struct Wait {
    outstanding_reads: usize,
    pins: Vec<Pin>,
    bytes: usize,
}

#[derive(Default)]
pub struct Waits {
    waits: HashMap<Waiter, Wait>,
    /// How often each hash is pinned.
    pins: HashMap<u64, usize>,
    pinned_bytes: usize,
    /// The same, with no waiter counting for more than [`LARGEST_CHARGE`].
    charged_bytes: usize,
    woken: Vec<Waiter>,
}

impl Waits {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waits.is_empty()
    }

    /// Whether another client may have values read. One always may when none is waiting.
    pub fn has_room(&self) -> bool {
        self.charged_bytes < HELD_BYTES
    }

    pub fn may_look_ahead(&self, waiter: Waiter) -> bool {
        self.has_room() && self.waits.get(&waiter).is_none_or(|wait| wait.bytes < LOOK_AHEAD_BYTES)
    }

    pub fn holds_its_share(&self, waiter: Waiter) -> bool {
        self.waits.get(&waiter).is_some_and(|wait| wait.bytes >= HELD_PER_COMMAND_BYTES)
    }

    /// The RAM of values that are kept only until parked clients have run.
    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes
    }

    #[inline]
    pub fn is_pinned(&self, hash: u64) -> bool {
        self.pins.contains_key(&hash)
    }

    pub fn is_asleep(&self, waiter: Waiter) -> bool {
        self.waits.get(&waiter).is_some_and(|wait| wait.outstanding_reads > 0)
    }

    pub fn has_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    /// If it `awaits_read`, the waiter sleeps until a matching [`Self::satisfy`].
    pub(super) fn pin(&mut self, waiter: Waiter, pin: Pin, bytes: usize, awaits_read: bool) {
        let new = || Wait { pins: Vec::with_capacity(USUAL_PINS), ..Wait::default() };
        let wait = self.waits.entry(waiter).or_insert_with(new);
        wait.pins.push(pin);
        wait.outstanding_reads += usize::from(awaits_read);
        self.charged_bytes += bytes.min(LARGEST_CHARGE.saturating_sub(wait.bytes));
        wait.bytes += bytes;
        self.pinned_bytes += bytes;
        *self.pins.entry(pin.0).or_default() += 1;
    }

    pub(super) fn satisfy(&mut self, waiter: Waiter) {
        let wait = self.waits.get_mut(&waiter).expect("a read's holders are waiting");
        wait.outstanding_reads -= 1;
        if wait.outstanding_reads == 0 {
            self.woken.push(waiter);
        }
    }

    pub(super) fn take_woken(&mut self) -> Vec<Waiter> {
        std::mem::take(&mut self.woken)
    }

    /// Returns the extents whose values the waiter was holding.
    #[inline]
    pub(super) fn release(&mut self, waiter: Waiter) -> impl Iterator<Item = ExtentId> + use<> {
        let wait = self.waits.remove(&waiter).unwrap_or_default();
        self.pinned_bytes -= wait.bytes;
        self.charged_bytes -= wait.bytes.min(LARGEST_CHARGE);
        for &(hash, _) in &wait.pins {
            if let Entry::Occupied(mut count) = self.pins.entry(hash) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        wait.pins.into_iter().filter_map(|(_, extent)| extent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_wakes_after_its_last_read_and_a_pin_lasts_until_its_last_waiter_goes() {
        let mut waits = Waits::default();
        waits.pin(Waiter(1), (7, None), 100, true);
        waits.pin(Waiter(1), (8, None), 100, true);
        waits.pin(Waiter(2), (7, None), 100, false);
        waits.satisfy(Waiter(1));
        assert!(waits.is_asleep(Waiter(1)) && !waits.has_woken());
        waits.satisfy(Waiter(1));
        assert_eq!(waits.take_woken(), [Waiter(1)]);
        drop(waits.release(Waiter(1)));
        assert!(waits.is_pinned(7) && !waits.is_pinned(8));
    }

    #[test]
    fn one_huge_value_leaves_room_for_others_and_two_do_not() {
        let mut waits = Waits::default();
        waits.pin(Waiter(1), (1, None), 100 * HELD_BYTES, true);
        assert!(waits.has_room() && !waits.may_look_ahead(Waiter(1)));
        waits.pin(Waiter(2), (2, None), 100 * HELD_BYTES, true);
        assert!(!waits.has_room());
    }
}
