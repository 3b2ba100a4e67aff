//! The room in the swap file: who has pages, and whether more can be written.
//!
//! Invariant: pages that a snapshot has retained are not reused. If their key lets go of them, they
//! are freed only when the snapshot has read them. Nor are pages that a checkpoint names.

use std::collections::hash_map::Entry as Slot;
use std::io;

use ahash::HashMap;

use super::health::Health;
use super::holding::Holding;
use super::job::Claim;
use super::trimming::Trimmer;
use super::tuning::{BATCH_BYTES, ENTRIES_PER_SLICE, IN_FLIGHT_BYTES};
use super::{Disk, Job, Stats};
use crate::clock::Now;
use crate::keyspace::{Entry, Group, Keyspace};
use crate::swapfile::{
    self, AdoptError, Allocator, BLOCK_BYTES, DurableHeader, Extent, ExtentId, GrowError, Location,
    Placement, Run,
};

/// Clean copies are given up this many at a time, so that their cache misses overlap.
const CLEAN_COPIES_AT_ONCE: usize = 64;

#[derive(Default)]
struct Retention {
    /// More than one if copies of a value share the part.
    readers: usize,
    /// The extent's ownership, once its key has let go.
    orphan: Option<Extent>,
}

pub struct Space {
    disk: Disk,
    pages: Allocator,
    health: Health,
    trimmer: Trimmer,
    /// Free blocks to give back to the file system, which no job has in hand yet.
    to_punch: Option<Vec<Run>>,
    /// The extents that a snapshot has yet to read, and how often.
    retained: HashMap<ExtentId, Retention>,
    /// The pages of the retained extents that no key has any more.
    orphaned_pages: u64,
    swapped_values: usize,
    holding: Holding,
    /// An index is being loaded, so any page that seems free may yet turn out to have a record.
    is_recovering: bool,
    is_checkpoint_asked_for: bool,
    /// While they are, nobody waits for held pages.
    pub are_checkpoints_failing: bool,
}

impl Space {
    /// `None` if there is no RAM for the page bitmap.
    pub(super) fn new(disk: Disk) -> Option<Self> {
        Some(Self {
            pages: Allocator::new(disk.geometry)?,
            disk,
            health: Health::default(),
            trimmer: Trimmer::default(),
            to_punch: None,
            retained: HashMap::default(),
            orphaned_pages: 0,
            swapped_values: 0,
            holding: Holding::default(),
            is_recovering: false,
            is_checkpoint_asked_for: false,
            are_checkpoints_failing: false,
        })
    }

    /// Gives the file more pages.
    pub fn grow(&mut self, pages: u64) -> Result<(), GrowError> {
        let device = self.disk.device.as_durable().ok_or(io::ErrorKind::Unsupported);
        self.pages.grow(pages, |geometry| swapfile::lengthen(device?, geometry))?;
        self.disk.geometry = self.pages.geometry();
        tracing::info!("The swap file now has {pages} pages.");
        Ok(())
    }

    pub fn disk(&self) -> &Disk {
        &self.disk
    }

    pub fn pages(&self) -> &Allocator {
        &self.pages
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub(super) fn health_mut(&mut self) -> &mut Health {
        &mut self.health
    }

    #[inline]
    pub fn locate(&self, id: ExtentId) -> Location {
        self.pages.locate(id)
    }

    /// Pages that hold records, or are about to.
    pub fn used_pages(&self) -> u64 {
        self.pages.used_pages() - self.trimmer.claimed_pages() - self.holding.owned_pages()
    }

    /// The RAM that it takes to know which pages are used.
    pub fn heap_bytes(&self) -> usize {
        self.pages.heap_bytes() + self.holding.heap_bytes()
    }

    /// Values that are only in the file.
    #[inline]
    pub fn swapped_values(&self) -> usize {
        self.swapped_values
    }

    pub(super) fn note_swapped(&mut self, values: usize) {
        self.swapped_values += values;
    }

    pub(super) fn note_unswapped(&mut self) {
        self.swapped_values = self.swapped_values.checked_sub(1).expect("a value was swapped");
    }

    /// Whether the file was full, and enough pages have been freed since for swapping to go on.
    pub fn has_room_again(&self) -> bool {
        self.health.is_room_enough(self.pages.free_pages())
    }

    /// Whether the file is full, but will have room once a snapshot has saved some removed keys,
    /// or a checkpoint has let go of them.
    pub fn awaits_snapshot(&self) -> bool {
        let held = if self.are_checkpoints_failing { 0 } else { self.held_pages() };
        !self.has_room_again()
            && self.health.is_room_enough(self.pages.free_pages() + self.orphaned_pages + held)
    }

    pub(super) fn may_write(&mut self, now: Now) -> bool {
        !self.is_recovering && self.health.may_write(self.pages.free_pages(), now)
    }

    /// How much may be on its way out. To encode more than the file can take is work thrown away.
    pub(super) fn in_flight_limit(&self) -> usize {
        let most = if self.health.has_failed() { BATCH_BYTES } else { IN_FLIGHT_BYTES };
        let free_bytes = self.pages.free_pages() * self.disk.geometry.page_size;
        free_bytes.clamp(4 * BLOCK_BYTES, most as u64) as usize
    }

    /// Finds pages for the record written as number `order`.
    pub(super) fn place(
        &mut self,
        record_bytes: usize,
        value_bytes: usize,
        order: u64,
        starts_batch: bool,
    ) -> Option<Placement> {
        if self.is_recovering {
            return None;
        }
        let placement = self.pages.place(record_bytes, value_bytes, order, starts_batch);
        self.trimmer.note_use(&self.pages);
        placement
    }

    /// The same, at the cost of clean copies if need be. If there is still no room, the file is full.
    pub(super) fn place_victim(
        &mut self,
        claim: Claim,
        record_bytes: usize,
        starts_batch: bool,
        keyspace: &mut Keyspace,
        now: Now,
    ) -> Option<Placement> {
        let place = |this: &mut Self| {
            this.place(record_bytes, claim.value_bytes, claim.ticket.0, starts_batch)
        };
        let placement = place(self).or_else(|| {
            self.give_up_clean_copies(keyspace, self.disk.geometry.pages_for(record_bytes));
            place(self)
        });
        if placement.is_none() {
            self.health.found_no_room(claim, record_bytes, &self.pages, now);
        }
        placement
    }

    /// Call once the record has been written.
    pub(super) fn release_padding(&mut self, placement: &mut Placement) {
        if let Some(padding) = placement.padding_before.take() {
            self.pages.release(padding);
        }
    }

    #[inline]
    pub(super) fn free(&mut self, extent: Extent) {
        let Some(owner) = self.retained.get_mut(&extent.id()) else {
            return self.holding.free(extent, &mut self.pages);
        };
        self.orphaned_pages += self.pages.locate(extent.id()).runs.page_count();
        assert!(owner.orphan.replace(extent).is_none(), "a retained extent is freed twice");
    }

    pub(super) fn note_failed_write(&mut self, error: &io::Error, stats: &mut Stats, now: Now) {
        stats.write_errors += 1;
        self.health.write_failed(error, now);
        self.pages.avoid_growth = true;
    }

    /// Keeps an extent's record readable for a snapshot, whatever becomes of its key.
    pub fn retain(&mut self, id: ExtentId) -> Location {
        self.retained.entry(id).or_default().readers += 1;
        self.pages.locate(id)
    }

    /// Call when the snapshot has read these extents.
    pub fn end_retention(&mut self, ids: impl IntoIterator<Item = ExtentId>) {
        for id in ids {
            let Slot::Occupied(mut retention) = self.retained.entry(id) else { continue };
            retention.get_mut().readers -= 1;
            let Some(orphan) =
                (retention.get().readers == 0).then(|| retention.remove().orphan).flatten()
            else {
                continue;
            };
            self.orphaned_pages -= self.pages.locate(orphan.id()).runs.page_count();
            self.holding.free(orphan, &mut self.pages);
        }
    }

    pub fn end_all_retention(&mut self) {
        self.retained.values_mut().for_each(|retention| retention.readers = 1);
        self.end_retention(self.retained.keys().copied().collect::<Vec<_>>());
        self.retained.shrink_to_fit();
    }

    /// The extents that only a snapshot owns, for audits.
    pub fn orphaned_extents(&self) -> impl Iterator<Item = ExtentId> {
        self.retained.values().filter_map(|retention| Some(retention.orphan.as_ref()?.id()))
    }

    pub(super) fn tick(&mut self, keyspace: &Keyspace, now: Now) {
        self.pages.avoid_growth = self.health.has_failed_lately(now);
        self.health.tick(keyspace, self.pages.free_pages());
        self.health.note_use(self.used_pages(), self.disk.geometry.pages, now);
        self.trimmer.tick(&self.pages);
        self.continue_trimming();
    }

    pub(super) fn has_job(&self) -> bool {
        self.to_punch.is_some()
    }

    pub(super) fn take_job(&mut self) -> Option<Job> {
        self.to_punch.take().map(Job::Punch)
    }

    pub(super) fn queued_runs(&self) -> Vec<Run> {
        self.to_punch.iter().flatten().copied().chain(self.holding.owned_runs()).collect()
    }

    /// Punching locks the file against writes, so unless `is_idle` the rest waits for a tick.
    pub(super) fn finish_trim(&mut self, runs: Vec<Run>, is_idle: bool) {
        self.trimmer.release(runs, &mut self.pages);
        if is_idle {
            self.continue_trimming();
        }
    }

    fn continue_trimming(&mut self) {
        if let Some(runs) = self.trimmer.claim_next(&mut self.pages) {
            self.to_punch = Some(runs);
        }
    }

    /// A clean copy only saves a later write, so it makes way for a value that has none.
    fn give_up_clean_copies(&mut self, keyspace: &mut Keyspace, wanted_pages: u64) {
        let mut sample = Vec::new();
        for _ in 0..ENTRIES_PER_SLICE / CLEAN_COPIES_AT_ONCE {
            keyspace.sample(Group::Clean, CLEAN_COPIES_AT_ONCE, &mut sample);
            if sample.is_empty() {
                return;
            }
            for place in sample.drain(..) {
                let extent = keyspace.update(place, Entry::drop_backing);
                self.free(extent.expect("a clean value has pages"));
            }
            // With some to spare, for the links that a scattered record needs.
            if self.pages.free_pages() > 2 * wanted_pages {
                return;
            }
        }
    }
}

/// Checkpoints.
impl Space {
    /// Call before any page is used.
    pub fn reserve_durable_header(&mut self) {
        self.pages.reserve_header(DurableHeader::BYTES);
    }

    /// Pages that no value has any more, and that the next checkpoint will free.
    pub fn held_pages(&self) -> u64 {
        self.holding.held_pages()
    }

    /// Whether held pages are half of the room that is left, or would let swapping go on. Or else,
    /// whether they are over `least_bytes` and a quarter of the data, which bounds the disk's use.
    pub fn wants_checkpoint(&self, least_bytes: u64) -> bool {
        let (held, free) = (self.held_pages(), self.pages.free_pages());
        let geometry = self.disk.geometry;
        self.is_checkpoint_asked_for
            || held > free.max(geometry.pages / 1024)
            || !self.has_room_again() && self.health.is_room_enough(free + held)
            || held > (self.used_pages() / 4).max(least_bytes / geometry.page_size)
    }

    /// Call when a record that the last checkpoint may name has turned out to be damaged.
    pub(super) fn ask_for_checkpoint(&mut self) {
        self.is_checkpoint_asked_for = true;
    }

    pub fn begin_checkpoint(&mut self) {
        self.is_checkpoint_asked_for = false;
        self.holding.begin_checkpoint();
    }

    /// Keeps an extent's record for the checkpoint that is being written.
    #[inline]
    pub fn name(&mut self, id: ExtentId) -> Location {
        let location = self.pages.locate(id);
        self.holding.name(location.runs.as_slice());
        location
    }

    /// Call when no restart can load an earlier checkpoint than the one last begun.
    pub fn commit_checkpoint(&mut self) {
        self.holding.commit(&mut self.pages);
    }

    pub(super) fn begin_recovery(&mut self) {
        self.is_recovering = true;
    }

    /// Takes the pages of a swapped value of the checkpoint that is being loaded.
    #[inline]
    pub fn adopt(&mut self, location: Location) -> Result<Extent, AdoptError> {
        self.pages.adopt(location).inspect(|_| self.swapped_values += 1)
    }

    pub fn end_recovery(&mut self) {
        self.is_recovering = false;
        self.holding.name_all(&mut self.pages);
        self.trimmer.note_use(&self.pages);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Rig;

    #[test]
    fn retained_pages_outlive_their_key_until_the_snapshot_has_read_them() {
        let mut rig = Rig::new();
        let space = rig.vm.space_mut();
        let extent = space.place(1000, 1000, 1, true).unwrap().extent;
        let id = extent.id();
        let pages = space.retain(id).runs.page_count();
        space.free(extent);
        assert_eq!(space.used_pages(), pages);
        space.end_retention([id]);
        assert_eq!(space.used_pages(), 0);
    }
}
