//! Gives resident values a copy in the file before a checkpoint's walk, and leaves them in RAM.
//!
//! The index then holds a reference in place of each, so it stays small and quick to load. The copy
//! also spares the value's later swap-out its write, and later checkpoints theirs.

use super::job::Claim;
use super::tuning::{ENTRIES_PER_SLICE, IN_FLIGHT_BYTES};
use super::{FileState, Progress, Vm};
use crate::clock::Now;
use crate::keyspace::{Backing, Group, Keyspace, Place};

const SAMPLED_AT_ONCE: usize = 16;

/// One round of the resident values.
pub struct Copying {
    samples: usize,
    samples_left: usize,
    latest: Option<Claim>,
}

impl Copying {
    pub fn new(keyspace: &Keyspace) -> Self {
        let samples = keyspace.count(Group::Swappable);
        Self { samples, samples_left: samples, latest: None }
    }

    pub fn share_left(&self) -> f64 {
        self.samples_left as f64 / self.samples.max(1) as f64
    }
}

impl Vm {
    /// Goes on with the values that are `wanted`. It ends early if the file is short of room.
    pub fn copy_some(
        &mut self,
        copying: &mut Copying,
        keyspace: &mut Keyspace,
        is_wanted: impl Fn(&Keyspace, Place) -> bool,
        now: Now,
    ) -> Progress {
        if !self.space.pages().is_roomy() || self.space.health().state(now) != FileState::Sound {
            return Progress::Enough;
        }
        // A shorter value would take more of the file than of the index.
        let shortest = self.disk().geometry.page_size as usize;
        let slice_end = copying.samples_left.saturating_sub(ENTRIES_PER_SLICE);
        // The other half is left to victims.
        let has_room = |vm: &Self| vm.in_flight_bytes() < IN_FLIGHT_BYTES / 2;
        let mut sample = Vec::new();
        while copying.samples_left > slice_end && has_room(self) {
            keyspace.sample(Group::Swappable, SAMPLED_AT_ONCE, &mut sample);
            copying.samples_left = copying.samples_left.saturating_sub(sample.len().max(1));
            for place in sample.drain(..) {
                let entry = &keyspace[place];
                if entry.backing() == Backing::None
                    && entry.value_bytes() >= shortest
                    && is_wanted(keyspace, place)
                {
                    copying.latest = Some(self.swap_outs.begin_copy(keyspace, place));
                }
            }
        }
        self.swap_outs.seal();
        self.swap_outs.hurry();
        self.run_jobs_if_blocking(keyspace, now);
        match copying.samples_left {
            0 if copying.latest.is_none_or(|claim| claim.find(keyspace).is_none()) => {
                Progress::Enough
            }
            1.. if has_room(self) => Progress::Unfinished,
            _ => Progress::Saturated,
        }
    }
}
