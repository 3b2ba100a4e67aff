//! Swapping out. A batch is encoded by one job, given pages here, written by a second job, and
//! confirmed by a third, which waits for the disk on behalf of all batches written so far.
//!
//! Invariant: a value leaves RAM only when the disk has its record. A write that succeeds has
//! reached only the page cache, and the disk can still refuse it.

use std::collections::VecDeque;
use std::io::{self, BufRead, Read};

use super::disk::Refusals;
use super::job::{
    self, Claim, Encoded, Placed, Source, Victim, Victims, Write, WriteBack, Written, WrittenBack,
};
use super::tuning::{BATCH_BYTES, IN_FLIGHT_BYTES, WRITE_BACK_BYTES};
use super::{Disk, Job, Space, Stats};
use crate::alloc::free_in_background;
use crate::clock::Now;
use crate::keyspace::{Entry, Keyspace, PARTS_DATABASE, Place, Tick, Ticket};
use crate::rdb::LzfString;
use crate::swapfile::{Codec, Extent, Header, Label, PageWriter, Placement, Record, Run};
use crate::values::{Kind, Resident};

/// A victim's bookkeeping in its jobs, and the `Arc` that shares its value.
const VICTIM_OVERHEAD: usize = size_of::<Victim>() + 48;
/// A dump's strings hold no RAM while they await write-back, so they may run further ahead of the
/// disk than others. The limit keeps the wait at the end of the load short.
const MOST_UNCONFIRMED_RESTORED_BYTES: usize = 8 * IN_FLIGHT_BYTES;

pub(super) struct SwapOuts {
    codec: Codec,
    /// The batch that new victims join.
    open: Victims,
    /// Batches to encode or to write, which no thread has in hand yet.
    jobs: VecDeque<Job>,
    unconfirmed: WriteBack,
    unconfirmed_bytes: usize,
    confirm_after_bytes: usize,
    is_hurried: bool,
    is_writing_back: bool,
    /// The refusals that there had been when a dump's first string was written.
    restoring_since: Option<Refusals>,
    /// Values and buffers, from [`Self::begin`] until they leave RAM or are abandoned.
    in_flight_bytes: usize,
    freed_bytes: u64,
    pub last_ticket: u64,
}

impl Default for SwapOuts {
    fn default() -> Self {
        Self {
            codec: Codec::Lz4,
            open: Victims::default(),
            jobs: VecDeque::new(),
            unconfirmed: WriteBack::default(),
            unconfirmed_bytes: 0,
            confirm_after_bytes: WRITE_BACK_BYTES,
            is_hurried: false,
            is_writing_back: false,
            restoring_since: None,
            in_flight_bytes: 0,
            freed_bytes: 0,
            last_ticket: 0,
        }
    }
}

impl SwapOuts {
    pub fn codec(&self) -> Codec {
        self.codec
    }

    pub fn set_codec(&mut self, codec: Codec) {
        self.codec = codec;
    }

    pub fn in_flight_bytes(&self) -> usize {
        self.in_flight_bytes
    }

    pub fn is_busy(&self) -> bool {
        self.in_flight_bytes > 0
    }

    pub fn freed_bytes(&self) -> u64 {
        self.freed_bytes
    }

    pub fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    /// The next batch to encode or to write.
    pub fn take_job(&mut self) -> Option<Job> {
        self.jobs.pop_front()
    }

    /// The pages of the batches that wait here, for audits.
    pub fn owned_runs(&self) -> Vec<Run> {
        self.jobs.iter().flat_map(Job::owned_runs).chain(self.unconfirmed.runs()).collect()
    }

    /// Adds a value of which the file has no copy to the open batch.
    pub fn begin(&mut self, keyspace: &mut Keyspace, place: Place) {
        self.add(keyspace, place, Some(keyspace[place].access().last));
    }

    /// The same, for a value that is to stay in RAM.
    pub fn begin_copy(&mut self, keyspace: &mut Keyspace, place: Place) -> Claim {
        self.add(keyspace, place, None)
    }

    fn add(&mut self, keyspace: &mut Keyspace, place: Place, last_used: Option<Tick>) -> Claim {
        let entry = &keyspace[place];
        let claim = Claim {
            table: place.table,
            hash: keyspace.hash(entry.key()),
            ticket: self.next_ticket(),
            last_used,
            value_bytes: entry.value_bytes(),
        };
        let batch = &mut self.open;
        let mut copy = |bytes: &[u8]| {
            batch.copied.extend_from_slice(bytes);
            batch.copied.len() - bytes.len()..batch.copied.len()
        };
        let key = copy(entry.key());
        let value = keyspace.update(place, |entry| {
            entry.begin_store(claim.ticket);
            match (entry.share(), entry.value()) {
                (Some(shared), _) => Source::Shared(shared),
                (None, Some(Resident::String(text))) => Source::Copied(copy(text)),
                (None, _) => unreachable!("a resident value is shareable or a short string"),
            }
        });
        let bytes = claim.value_bytes + key.len() + VICTIM_OVERHEAD;
        batch.list.push(Victim { claim, database: keyspace.database_of(place.table), key, value });
        batch.bytes += bytes;
        self.in_flight_bytes += bytes;
        if batch.bytes >= BATCH_BYTES {
            self.seal();
        }
        claim
    }

    /// Sends the open batch on its way.
    pub fn seal(&mut self) {
        if !self.open.list.is_empty() {
            let mut batch = std::mem::take(&mut self.open);
            batch.records.reserve_exact(batch.bytes + batch.bytes / 8);
            self.in_flight_bytes += batch.records.capacity();
            self.jobs.push_back(Job::Encode(batch, self.codec));
        }
    }

    /// Gives pages to encoded records. The values of those that find none stay in RAM.
    pub fn place(
        &mut self,
        encoded: Encoded,
        space: &mut Space,
        keyspace: &mut Keyspace,
        now: Now,
    ) {
        let Encoded { list, records, bytes, reserved_bytes } = encoded;
        self.in_flight_bytes -= reserved_bytes;
        let mut placed = Vec::with_capacity(list.len());
        for (claim, record) in list {
            match space.place_victim(claim, record.len(), placed.is_empty(), keyspace, now) {
                Some(placement) => placed.push((claim, record, placement)),
                None => claim.abandon(keyspace),
            }
        }
        if placed.is_empty() {
            self.in_flight_bytes -= bytes;
        } else {
            self.in_flight_bytes += records.capacity();
            self.jobs
                .push_back(Job::Write(Write { batch: Placed { list: placed, bytes }, records }));
        }
    }

    pub fn finish_write(
        &mut self,
        written: Written,
        space: &mut Space,
        keyspace: &mut Keyspace,
        stats: &mut Stats,
        now: Now,
    ) {
        let Written { mut batch, buffer_bytes, outcome } = written;
        self.in_flight_bytes -= buffer_bytes;
        for (_, _, placement) in &mut batch.list {
            space.release_padding(placement);
        }
        match outcome {
            Ok(refusals) => {
                stats.written_bytes += batch.list.iter().map(|it| it.1.len() as u64).sum::<u64>();
                self.unconfirmed_bytes += batch.bytes;
                self.unconfirmed.batches.push((batch, refusals));
            }
            Err(error) => {
                space.note_failed_write(&error, stats, now);
                self.abandon(batch, space, keyspace);
            }
        }
    }

    pub fn confirm_after(&mut self, bytes: usize) {
        self.confirm_after_bytes = bytes;
    }

    /// Has the next write-back start as soon as there is anything for it.
    pub fn hurry(&mut self) {
        self.is_hurried = self.is_busy();
    }

    /// One write-back runs at a time, so the slower the disk is to answer, the more each covers.
    pub fn is_write_back_due(&self) -> bool {
        !self.is_writing_back
            && self.unconfirmed_bytes > 0
            && (self.is_hurried || self.unconfirmed_bytes >= self.confirm_after_bytes)
    }

    /// For another thread. Call [`Self::note_write_back_ended`] when it is back.
    pub fn take_write_back(&mut self) -> Option<Job> {
        if !self.is_write_back_due() {
            return None;
        }
        self.is_writing_back = true;
        self.take_unconfirmed().map(Job::WriteBack)
    }

    pub fn note_write_back_ended(&mut self) {
        self.is_writing_back = false;
    }

    pub fn take_unconfirmed(&mut self) -> Option<WriteBack> {
        self.is_hurried = false;
        let has_any = std::mem::take(&mut self.unconfirmed_bytes) > 0;
        has_any.then(|| std::mem::take(&mut self.unconfirmed))
    }

    /// Drops the values whose records the disk now has. `is_pinned` is given a key's hash.
    pub fn finish_write_back(
        &mut self,
        done: WrittenBack,
        is_pinned: impl Fn(u64) -> bool,
        space: &mut Space,
        keyspace: &mut Keyspace,
        stats: &mut Stats,
        now: Now,
    ) {
        let refusals = done.outcome.inspect_err(|it| space.note_failed_write(it, stats, now)).ok();
        for (batch, refusals_before) in done.batches {
            if refusals != Some(refusals_before) {
                self.abandon(batch, space, keyspace);
                continue;
            }
            space.health_mut().write_succeeded();
            self.in_flight_bytes -= batch.bytes;
            keyspace.prefetch(batch.list.iter().map(|(claim, ..)| (claim.table, claim.hash)));
            for (claim, _, Placement { extent, .. }) in batch.list {
                let Some(place) = claim.find(keyspace) else {
                    space.free(extent);
                    continue;
                };
                // A value that has been used since it was chosen stays, now with a clean copy.
                let leaves = Some(keyspace[place].access().last) == claim.last_used
                    && !is_pinned(claim.hash);
                keyspace.update(place, |entry| {
                    entry.finish_store(extent);
                    if leaves {
                        self.unload(entry, space, stats);
                    }
                });
            }
        }
    }

    /// Drops a clean value from RAM. Call it inside [`Keyspace::update`].
    pub fn unload(&mut self, entry: &mut Entry, space: &mut Space, stats: &mut Stats) {
        let bytes = entry.value_bytes();
        free_in_background(entry.unload(), bytes);
        self.freed_bytes += bytes as u64;
        space.note_swapped(1);
        stats.swap_outs += 1;
    }

    /// Writes a dump's strings as they are. Returns the extents of the first so many.
    pub fn write_restored(
        &mut self,
        strings: &[LzfString<&[u8]>],
        space: &mut Space,
        stats: &mut Stats,
        now: Now,
    ) -> Vec<Extent> {
        let most_bytes = |it: &LzfString<&[u8]>| Header::MOST_BYTES + it.key.len() + it.lzf.len();
        let mut records = Vec::with_capacity(strings.iter().map(most_bytes).sum());
        let mut placed = Vec::with_capacity(strings.len());
        for &LzfString { db, key, lzf, length, .. } in strings {
            let order = self.next_ticket().0;
            let label = Label { database: db as usize, key, kind: Kind::String as u8, order };
            let start = records.len();
            Record::append_compressed(&mut records, label, (Codec::Lzf, lzf), length);
            let placement = space.place(records.len() - start, length, order, placed.is_empty());
            let Some(placement) = placement else { break };
            placed.push((start..records.len(), placement));
        }
        let placements = placed.iter().map(|(record, placement)| (record, placement));
        let mut outcome = job::write(&records, placements, space.disk());
        if let Ok(refusals) = outcome {
            self.restoring_since.get_or_insert(refusals);
            self.unconfirmed_bytes += records.len();
            if self.unconfirmed_bytes > MOST_UNCONFIRMED_RESTORED_BYTES {
                // Not 0, since other batches may be waiting to hear that they are confirmed.
                self.unconfirmed_bytes = 1;
                outcome = space.disk().write_back();
            }
        }
        let mut extents = Vec::with_capacity(placed.len());
        for (record, mut placement) in placed {
            space.release_padding(&mut placement);
            if outcome.is_ok() {
                stats.written_bytes += record.len() as u64;
                extents.push(placement.extent);
            } else {
                space.free(placement.extent);
            }
        }
        if let Err(error) = outcome {
            space.note_failed_write(&error, stats, now);
        }
        space.note_swapped(extents.len());
        stats.swap_outs += extents.len() as u64;
        extents
    }

    pub fn confirm_restored(&mut self, disk: &Disk) -> io::Result<()> {
        self.restoring_since.take().map_or(Ok(()), |before| disk.confirm(before))
    }

    /// `None` if the file is full.
    pub fn write_long_part<Payload: BufRead>(
        &mut self,
        key: &[u8],
        length: usize,
        open: impl Fn() -> Payload,
        space: &mut Space,
        stats: &mut Stats,
    ) -> io::Result<Option<Extent>> {
        let order = self.next_ticket().0;
        let label = Label { database: PARTS_DATABASE, key, kind: Kind::String as u8, order };
        let head = Record::head(label, length, open())?;
        let Some(placement) = space.place(head.len() + length, length, order, true) else {
            return Ok(None);
        };
        let (disk, before) = (space.disk(), space.disk().refusals());
        let mut writer = PageWriter::new(&*disk.device, disk.geometry, length);
        let written = writer.write(head.chain(open()), &placement.runs);
        if let Err(error) =
            written.and_then(|()| writer.flush()).and_then(|()| disk.confirm(before))
        {
            space.free(placement.extent);
            return Err(error);
        }
        stats.written_bytes += (head.len() + length) as u64;
        space.note_swapped(1);
        Ok(Some(placement.extent))
    }

    fn abandon(&mut self, batch: Placed, space: &mut Space, keyspace: &mut Keyspace) {
        self.in_flight_bytes -= batch.bytes;
        for (claim, _, placement) in batch.list {
            claim.abandon(keyspace);
            space.free(placement.extent);
        }
    }

    fn next_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket(self.last_ticket)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::Rig;
    use super::*;
    use crate::keyspace::Backing;

    /// Runs a new value's jobs up to its write-back, which it returns.
    fn written(rig: &mut Rig, key: &str) -> (Place, Job) {
        let place = rig.add(key);
        rig.vm.swap_outs.begin(&mut rig.keyspace, place);
        rig.vm.swap_outs.seal();
        rig.vm.confirm_after(0);
        loop {
            match rig.vm.take_job().unwrap() {
                job @ Job::WriteBack(_) => return (place, job),
                job => rig.run(job),
            }
        }
    }

    #[test]
    fn a_value_leaves_ram_only_when_the_disk_has_it() {
        for is_refused in [false, true] {
            let mut rig = Rig::new();
            let (place, write_back) = written(&mut rig, "key");
            assert!(matches!(rig.keyspace[place].backing(), Backing::Storing(_)));
            rig.device.refuse_next_write_back(is_refused);
            rig.run(write_back);
            assert_eq!(rig.keyspace[place].is_swapped(), !is_refused);
            assert_eq!(rig.vm.space().used_pages() > 0, !is_refused);
            assert_eq!(rig.vm.in_flight_bytes(), 0);
        }
    }

    #[test]
    fn a_batch_counts_its_records_before_any_thread_has_encoded_it() {
        let mut rig = Rig::new();
        let place = rig.add("key");
        rig.vm.swap_outs.begin(&mut rig.keyspace, place);
        rig.vm.swap_outs.seal();
        let while_queued = rig.vm.in_flight_bytes();
        let encode = rig.vm.take_job().unwrap();
        rig.run(encode);
        assert_eq!(rig.vm.in_flight_bytes(), while_queued);
    }

    #[test]
    fn a_load_fails_if_the_disk_refused_any_of_its_strings() {
        let metadata = Default::default();
        let string =
            LzfString { offset: 0, db: 0, key: &b"key"[..], lzf: b"\0a", length: 1, metadata };
        for is_refused in [false, true] {
            let mut rig = Rig::new();
            assert_eq!(rig.vm.write_lzf_strings(&[string], Now::default()).len(), 1);
            rig.device.refuse_next_write_back(is_refused);
            rig.vm.confirm_after(0);
            rig.run_jobs();
            assert_eq!(rig.vm.confirm_restored().is_err(), is_refused);
        }
    }

    #[test]
    fn a_refusal_that_another_thread_was_told_of_counts_too() {
        let mut rig = Rig::new();
        let (place, write_back) = written(&mut rig, "key");
        rig.device.refuse_next_write_back(true);
        rig.vm.disk().write_back().unwrap_err();
        rig.run(write_back);
        assert_eq!(rig.keyspace[place].backing(), Backing::None);
    }
}
