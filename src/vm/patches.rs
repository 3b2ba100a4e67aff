//! Small changes to swapped parts. They wait in RAM, so that one write of a part serves several.
//!
//! Invariant: a patch belongs to the record of a swapped entry. Whoever reads that record applies
//! it, and it is forgotten when the part moves into RAM, where the part counts as changed.

use indexmap::IndexMap;

use super::swap_in::Home;
use super::tuning::{ENTRIES_PER_SLICE, PATCH_SHARE_OF_PART, QUICK_READ_BYTES};
use crate::swapfile::ExtentId;
use crate::values::allocation_size;
use crate::values::parts::Changed;

struct Patch {
    bytes: Box<[u8]>,
    home: Home,
    /// Whether its part could not be read, so that there is no point in trying in the background.
    is_unreadable: bool,
}

/// The map's row and its two indexes, with a third to spare for its growth.
const OVERHEAD_BYTES: usize = (size_of::<(ExtentId, Patch)>() + 16) * 4 / 3;

impl Patch {
    fn heap_bytes(&self) -> usize {
        OVERHEAD_BYTES + allocation_size(self.bytes.len())
    }
}

#[derive(Default)]
pub struct Patches {
    by_extent: IndexMap<ExtentId, Patch, ahash::RandomState>,
    heap_bytes: usize,
    allowed_bytes: usize,
    /// Where [`Self::next_in_turn`] goes on.
    turn: usize,
    scratch: Vec<u8>,
}

impl Patches {
    pub fn count(&self) -> usize {
        self.by_extent.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    #[inline]
    pub fn get(&self, id: ExtentId) -> Option<&[u8]> {
        self.by_extent.get(&id).map(|patch| &*patch.bytes)
    }

    pub(super) fn allow(&mut self, bytes: usize) {
        self.allowed_bytes = bytes;
    }

    /// Whether they take well over what is allowed, which happens only when that has shrunk.
    pub fn are_too_many(&self) -> bool {
        self.heap_bytes > self.allowed_bytes + self.allowed_bytes / 8
    }

    /// Adds a change that has left the part as `part`, unless the part had better be written.
    pub(super) fn add(&mut self, id: ExtentId, home: Home, changed: &Changed, part: &[u8]) -> bool {
        self.scratch.clear();
        self.scratch.extend(self.by_extent.get(&id).map_or(&[][..], |patch| &patch.bytes));
        if !changed.append_to(&mut self.scratch, part) {
            return false;
        }
        // Patches grow evenly from nothing to their limit, so on average they take half of it.
        let fair_bytes = 2 * self.allowed_bytes / (self.count() + 1);
        let is_kept = self.heap_bytes < self.allowed_bytes
            && self.scratch.len() + 2 * OVERHEAD_BYTES <= fair_bytes
            && self.scratch.len() <= part.len() / PATCH_SHARE_OF_PART;
        if is_kept {
            self.insert(id, home, self.scratch[..].into());
        }
        // One change may have been of any size.
        self.scratch.clear();
        self.scratch.shrink_to(QUICK_READ_BYTES);
        is_kept
    }

    pub(super) fn insert(&mut self, id: ExtentId, home: Home, bytes: Box<[u8]>) {
        let patch = Patch { bytes, home, is_unreadable: false };
        self.heap_bytes += patch.heap_bytes();
        self.heap_bytes -= self.by_extent.insert(id, patch).map_or(0, |old| old.heap_bytes());
    }

    /// Returns whether there was one.
    #[inline]
    pub(super) fn remove(&mut self, id: ExtentId) -> bool {
        let Some(patch) = self.by_extent.swap_remove(&id) else { return false };
        self.heap_bytes -= patch.heap_bytes();
        if self.count() < self.by_extent.capacity() / 4 {
            self.by_extent.shrink_to_fit();
        }
        true
    }

    pub(super) fn note_unreadable(&mut self, id: ExtentId) {
        if let Some(patch) = self.by_extent.get_mut(&id) {
            patch.is_unreadable = true;
        }
    }

    /// Goes round the patched parts, from where the last call ended.
    pub(super) fn next_in_turn(&mut self) -> Option<(ExtentId, Home)> {
        (0..self.count().min(ENTRIES_PER_SLICE)).find_map(|_| {
            self.turn = (self.turn + 1) % self.count();
            let (&id, patch) = self.by_extent.get_index(self.turn)?;
            (!patch.is_unreadable).then_some((id, patch.home))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Rig;
    use super::*;
    use crate::clock::Now;
    use crate::keyspace::{Backing, Place};

    /// Sets the first byte of a swapped value.
    fn patch(rig: &mut Rig, place: Place, byte: u8) {
        rig.vm.swap_in(&mut rig.keyspace, place, false).unwrap();
        rig.vm.change_passing(&mut rig.keyspace, place, &mut |part| {
            part[0] = byte;
            Changed::stretch(0..1, 1)
        });
        rig.vm.drop_unheld(&mut rig.keyspace);
    }

    fn assert_changed_in_ram(rig: &Rig, place: Place, byte: u8) {
        let entry = &rig.keyspace[place];
        assert_eq!(entry.backing(), Backing::None);
        assert_eq!(entry.value().unwrap().as_string().unwrap()[0], byte);
        assert_eq!((rig.vm.patches().heap_bytes(), rig.vm.space().used_pages()), (0, 0));
    }

    #[test]
    fn a_part_stays_swapped_until_its_patch_is_too_long() {
        let mut rig = Rig::new();
        let place = rig.add_swapped("part");
        rig.vm.allow_patches(1 << 20, Now::default());
        let mut changes = 0;
        while rig.keyspace[place].is_swapped() {
            changes += 1;
            patch(&mut rig, place, changes);
        }
        assert!(changes > 10);
        assert_changed_in_ram(&rig, place, changes);
    }

    #[test]
    fn a_patch_is_merged_in_time_or_as_soon_as_there_is_no_room_for_it() {
        for has_room in [true, false] {
            let mut rig = Rig::new();
            let place = rig.add_swapped("part");
            rig.vm.allow_patches(1 << 20, Now::default());
            patch(&mut rig, place, 9);
            assert!(rig.keyspace[place].is_swapped());
            match has_room {
                true => rig.vm.tick(&mut rig.keyspace, Now::default()),
                false => rig.vm.allow_patches(0, Now::default()),
            }
            rig.run_jobs();
            rig.vm.drop_unheld(&mut rig.keyspace);
            assert_changed_in_ram(&rig, place, 9);
        }
    }
}
