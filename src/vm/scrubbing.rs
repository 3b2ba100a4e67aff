//! Reads every record now and then, slowly, to find damage before a command or a restart does.
//!
//! A checkpoint reads no values, so without this a record could stay unread for ever.

use super::{Disk, Job, Vm};
use crate::clock::Now;
use crate::keyspace::{Backing, Entry, Keyspace, TableId, Tour};
use crate::swapfile::{self, BLOCK_BYTES, ExtentId, Location, ReadError};

/// A pass begins no sooner than this after the last one began.
const PASS_EVERY_MILLIS: u64 = 24 * 60 * 60 * 1000;
const ENTRIES_PER_STEP: usize = 8;

/// A record to read. It owns no pages, so a fault counts only if its entry still has them.
struct Check {
    table: TableId,
    hash: u64,
    id: ExtentId,
    location: Location,
    fault: Option<ReadError>,
}

pub struct Checks(Vec<Check>);

impl Checks {
    pub(super) fn run(mut self, disk: &Disk) -> Self {
        let locations: Vec<_> = self.0.iter().map(|check| &check.location).collect();
        let mut faults = Vec::new();
        swapfile::read_records(&*disk.device, disk.geometry, &locations, |index, record| {
            faults.extend(record.err().map(|fault| (index, fault)));
        });
        for (index, fault) in faults {
            self.0[index].fault = Some(fault);
        }
        self
    }
}

#[derive(Default)]
pub(super) struct Scrubber {
    pub bytes_per_second: u64,
    pass: Option<Tour>,
    next_pass_ms: u64,
    /// What has been read so far is paid for at this time.
    paid_until_ms: u64,
    pub queued: Option<Job>,
    is_reading: bool,
}

impl Vm {
    /// 0 stops the check.
    pub fn set_scrub_rate(&mut self, bytes_per_second: u64) {
        self.scrubber.bytes_per_second = bytes_per_second;
        self.scrubber.paid_until_ms = 0;
    }

    /// Call at each tick, while the keyspace is whole.
    pub fn scrub(&mut self, keyspace: &Keyspace, tick_millis: u64, now: Now) {
        let (scrubber, now_ms) = (&mut self.scrubber, now.steady_ms());
        if scrubber.bytes_per_second == 0 || scrubber.is_reading || now_ms < scrubber.paid_until_ms
        {
            return;
        }
        if scrubber.pass.is_none() && now_ms >= scrubber.next_pass_ms {
            scrubber.pass = Some(Tour::default());
            scrubber.next_pass_ms = now_ms + PASS_EVERY_MILLIS;
        }
        let Some(tour) = &mut scrubber.pass else { return };
        let budget = scrubber.bytes_per_second.saturating_mul(tick_millis) / 1000;
        let (mut checks, mut places, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut has_more = true;
        for _ in 0..super::tuning::ENTRIES_PER_SLICE / ENTRIES_PER_STEP {
            has_more = keyspace.tour(tour, ENTRIES_PER_STEP, &mut places);
            for place in places.drain(..) {
                let entry = &keyspace[place];
                let Some(id) = entry.backing().extent() else { continue };
                let (location, hash) = (self.space.locate(id), keyspace.hash(entry.key()));
                let length = location.runs.page_count() * self.space.disk().geometry.page_size;
                bytes += length.next_multiple_of(BLOCK_BYTES);
                checks.push(Check { table: place.table, hash, id, location, fault: None });
            }
            if !has_more || bytes >= budget {
                break;
            }
        }
        // One tick's worth is paid for already.
        let millis = bytes * 1000 / scrubber.bytes_per_second;
        scrubber.paid_until_ms = (now_ms + millis).saturating_sub(tick_millis / 2);
        scrubber.pass.take_if(|_| !has_more);
        if checks.is_empty() {
            self.stats.scrub_passes += u64::from(!has_more);
        } else {
            scrubber.is_reading = true;
            scrubber.queued = Some(Job::Check(Checks(checks)));
        }
    }

    pub(super) fn finish_checks(&mut self, checks: Checks, keyspace: &mut Keyspace) {
        self.scrubber.is_reading = false;
        self.stats.scrub_passes += u64::from(self.scrubber.pass.is_none());
        for Check { table, hash, id, location, fault } in checks.0 {
            self.stats.scrubbed_records += 1;
            let Some(fault) = fault else { continue };
            let place = keyspace.find(table, hash, |entry| entry.backing().extent() == Some(id));
            let Some(place) = place.filter(|_| self.locate(id).stamp == location.stamp) else {
                continue;
            };
            self.stats.scrub_errors += 1;
            if let Backing::Clean(_) = keyspace[place].backing() {
                let extent = keyspace.update(place, Entry::drop_backing);
                self.space.free(extent.expect("a clean value has pages"));
                self.space.ask_for_checkpoint();
                tracing::warn!(
                    "A record in the swap file is damaged: {fault}. RAM has its value, which is \
                     written again. Check the disk."
                );
            } else {
                let database = keyspace.database_of(table);
                self.space.health_mut().read_failed(keyspace[place].key(), database, &fault);
            }
        }
    }
}
