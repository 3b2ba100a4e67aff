//! One try at running a command, which may end because a part is not in RAM.
//!
//! Only a command that has changed nothing yet can be run again. After its first change, and in a
//! transaction or a script, a missing part is read on the spot: that costs latency, and never
//! leaves half a write.

use super::{Stats, Store};
use crate::keyspace::Place;
use crate::values::parts::PartId;
use crate::values::{PartResult, Parts, Value};
use crate::vm::Waiter;
use crate::vm::tuning::HELD_PER_COMMAND_BYTES;

/// The parts that a parked command has met stay in RAM for it: at 8 kB each, half of what all
/// waiting clients may hold. A command that needs more, or more bytes, reads them on the spot.
const MOST_HELD_PARTS: usize = 512;
/// One part can lead to another, and a search doubles what it asks for each time. So this many
/// tries reach [`MOST_HELD_PARTS`], and the command runs even while others keep changing its value.
const MOST_TRIES: u8 = 10;

/// What a parked command keeps from one try to the next.
#[derive(Clone, Copy, Default)]
pub struct Retry {
    tries: u8,
    /// So that a random pick asks for the same part again.
    seed: Option<u64>,
}

impl Retry {
    /// Whether the command was parked before this try too, and so has had its turn for memory.
    pub fn has_waited(self) -> bool {
        self.tries > 1
    }

    /// A hint leads to one part, and from that to at most one more step.
    pub fn may_follow_hints(self) -> bool {
        self.tries < 3
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum OnMiss {
    #[default]
    ReadOnTheSpot,
    Park,
    /// No command is running. A later one's parts are being asked for.
    Hint,
}

#[derive(Default)]
pub(super) struct Attempt {
    on_miss: OnMiss,
    retry: Retry,
    /// Every part that it has asked for, while it may still be parked.
    needed: Vec<PartId>,
    /// The size of those that it has found missing.
    missing_bytes: usize,
    changes_at_start: u64,
    stats_at_start: Stats,
}

impl Attempt {
    /// Returns whether the command may still be parked.
    #[inline]
    pub fn note_need(&mut self, id: PartId, changes: u64) -> bool {
        if self.on_miss == OnMiss::Park && (changes != self.changes_at_start || !self.has_room()) {
            self.read_on_the_spot();
        }
        let may_park = self.on_miss != OnMiss::ReadOnTheSpot;
        if may_park && self.needed.last() != Some(&id) {
            self.needed.push(id);
        }
        may_park
    }

    pub fn note_missing(&mut self, bytes: usize) {
        self.missing_bytes += bytes;
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.needed.len() < MOST_HELD_PARTS && self.missing_bytes < HELD_PER_COMMAND_BYTES
    }

    /// Whether the command has been parked before, and may be again.
    #[inline]
    pub fn is_retry(&self) -> bool {
        self.retry.tries > 0 && self.on_miss == OnMiss::Park
    }

    #[inline]
    pub fn is_hint(&self) -> bool {
        self.on_miss == OnMiss::Hint
    }

    #[inline]
    pub fn read_on_the_spot(&mut self) {
        self.on_miss = OnMiss::ReadOnTheSpot;
    }

    pub fn seed(&mut self, random: &mut fastrand::Rng) -> u64 {
        *self.retry.seed.get_or_insert_with(|| random.u64(..))
    }
}

impl Store {
    /// Call before a handler that works on data, and [`Self::end_attempt`] after it. `retry` is
    /// `None` if the command cannot be parked.
    #[inline]
    pub fn begin_attempt(&mut self, retry: Option<Retry>) {
        self.end_use_of_texts();
        let attempt = &mut self.attempt;
        let may_park = retry.is_some_and(|retry| retry.tries < MOST_TRIES);
        attempt.on_miss = if may_park { OnMiss::Park } else { OnMiss::ReadOnTheSpot };
        attempt.retry = retry.unwrap_or_default();
        attempt.needed.clear();
        attempt.missing_bytes = 0;
        attempt.changes_at_start = self.changes.count;
        attempt.stats_at_start = self.stats;
    }

    #[inline]
    pub fn end_attempt(&mut self) {
        self.attempt.read_on_the_spot();
    }

    /// For an attempt that has found a part missing. Takes back its hits and misses, and returns
    /// what the next one needs.
    pub fn abandon_attempt(&mut self) -> Retry {
        let Attempt { retry, stats_at_start, .. } = self.attempt;
        self.stats =
            Stats { hits: stats_at_start.hits, misses: stats_at_start.misses, ..self.stats };
        Retry { tries: retry.tries + 1, ..retry }
    }

    /// Keeps the parts that have been asked for in RAM for `waiter`, which sleeps until they are there.
    pub fn hold_needed_parts(&mut self, waiter: Waiter) {
        while let Some(id) = self.attempt.needed.pop() {
            // The value may have expired or been evicted since.
            if let Some(place) = self.find(self.keyspace.parts_table(), &id.key()) {
                self.hold_at(waiter, place);
            }
        }
    }

    /// Lets `touch` look at a key's value, if that is in parts, and notes the parts that it asks for.
    /// Returns whether any is missing. Nothing is read, and nothing counts as used.
    pub fn hint(
        &mut self,
        database: usize,
        key: &[u8],
        touch: impl FnOnce(&Value, &mut Parts<'_>) -> Option<PartResult<()>>,
    ) -> bool {
        let place = self.find(self.keyspace.table_of(database), key);
        let has_room = self.attempt.has_room();
        let Some(directory) =
            place.filter(|_| has_room).and_then(|place| self.share_directory(place))
        else {
            return false;
        };
        self.attempt.on_miss = OnMiss::Hint;
        let outcome = touch(&directory, &mut Parts::Stored(self));
        self.end_attempt();
        matches!(outcome, Some(Err(_)))
    }

    /// The value at `place`, if it is in parts.
    #[inline]
    pub(super) fn share_directory(&mut self, place: Place) -> Option<std::sync::Arc<Value>> {
        let entry = self.keyspace[place.table].entry_mut(place.position);
        if entry.is_in_parts() { entry.share() } else { None }
    }
}
