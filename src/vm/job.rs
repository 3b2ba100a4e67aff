//! The slow parts of swapping. A job owns all that it touches, so any thread can run it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::disk::Refusals;
use super::scrubbing::Checks;
use super::{Disk, payload};
use crate::keyspace::{Backing, Entry, Keyspace, Place, TableId, Tick, Ticket};
use crate::swapfile::{
    self, Codec, ExtentId, Label, Location, PageWriter, Placement, ReadError, Record, Run,
};
use crate::values::{Resident, Value};

pub enum Job {
    Read(Reads),
    Encode(Victims, Codec),
    Write(Write),
    WriteBack(WriteBack),
    Punch(Vec<Run>),
    Check(Checks),
}

pub enum Done {
    Read(ReadResults),
    Encoded(Encoded),
    Written(Written),
    WrittenBack(WrittenBack),
    Punched(Vec<Run>),
    Checked(Checks),
}

impl Job {
    pub fn run(self, disk: &Disk) -> Done {
        match self {
            Self::Read(reads) => Done::Read(reads.run(disk)),
            Self::Encode(victims, codec) => Done::Encoded(victims.encode(codec, disk)),
            Self::Write(write) => Done::Written(write.run(disk)),
            Self::WriteBack(write_back) => Done::WrittenBack(write_back.run(disk)),
            Self::Check(checks) => Done::Checked(checks.run(disk)),
            Self::Punch(runs) => {
                punch(&runs, disk);
                Done::Punched(runs)
            }
        }
    }

    /// The pages that this job owns, for audits.
    pub fn owned_runs(&self) -> Vec<Run> {
        match self {
            Self::Read(_) | Self::Encode(..) | Self::Check(_) => Vec::new(),
            Self::Write(write) => write.batch.runs().collect(),
            Self::WriteBack(write_back) => write_back.runs().collect(),
            Self::Punch(runs) => runs.clone(),
        }
    }
}

/// A read owns no pages. If they are freed and reused meanwhile, its result is thrown away.
pub(super) struct Read {
    pub id: ExtentId,
    pub ticket: Ticket,
    pub location: Location,
    /// A copy, so that it is applied while the part is in the reading thread's cache. The patch
    /// cannot grow before the part has arrived.
    pub patch: Option<Box<[u8]>>,
}

pub struct Reads {
    pub(super) list: Vec<Read>,
    /// For statistics only, so the real clock will do.
    pub(super) asked: Instant,
}

pub struct ReadResults {
    pub(super) list: Vec<(ExtentId, Ticket, Result<Value, ReadError>)>,
    pub(super) asked: Instant,
}

impl Reads {
    pub(super) fn run(self, disk: &Disk) -> ReadResults {
        let mut list = Vec::with_capacity(self.list.len());
        let locations: Vec<_> = self.list.iter().map(|read| &read.location).collect();
        swapfile::read_records(&*disk.device, disk.geometry, &locations, |index, record| {
            let Read { id, ticket, patch, .. } = &self.list[index];
            let value =
                record.and_then(|record| payload::decode_patched(&record, patch.as_deref()));
            list.push((*id, *ticket, value));
        });
        ReadResults { list, asked: self.asked }
    }
}

/// Enough to find the entry of a value that is being written out.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub table: TableId,
    pub hash: u64,
    pub ticket: Ticket,
    /// The value leaves RAM if this is still its last use. A mere copy has none.
    pub last_used: Option<Tick>,
    pub value_bytes: usize,
}

impl Claim {
    /// `None` if the key has been changed, renamed or deleted since.
    pub fn find(self, keyspace: &Keyspace) -> Option<Place> {
        keyspace
            .find(self.table, self.hash, |entry| entry.backing() == Backing::Storing(self.ticket))
    }

    /// The value stays in RAM, and can be chosen again.
    pub fn abandon(self, keyspace: &mut Keyspace) {
        if let Some(place) = self.find(keyspace) {
            keyspace.update(place, Entry::drop_backing);
        }
    }
}

pub(super) struct Victim {
    pub claim: Claim,
    pub database: usize,
    pub key: Range<usize>,
    pub value: Source,
}

pub(super) enum Source {
    Copied(Range<usize>),
    Shared(Arc<Value>),
}

#[derive(Default)]
pub struct Victims {
    pub(super) list: Vec<Victim>,
    /// Keys and short strings.
    pub(super) copied: Vec<u8>,
    /// The RAM that writing them out will free.
    pub(super) bytes: usize,
    /// Empty, with room for their records. It is allocated before the job is queued, so that it
    /// counts in the memory in use however long the job waits.
    pub(super) records: Vec<u8>,
}

pub struct Encoded {
    /// With each record's place in `records`.
    pub(super) list: Vec<(Claim, Range<usize>)>,
    pub(super) records: Vec<u8>,
    pub(super) bytes: usize,
    /// The size that `records` had before the job.
    pub(super) reserved_bytes: usize,
}

impl Victims {
    fn encode(self, codec: Codec, disk: &Disk) -> Encoded {
        let Self { list, copied, bytes, mut records } = self;
        let reserved_bytes = records.capacity();
        let mut scratch = Vec::new();
        let append = |Victim { claim, database, key, value }| {
            let value = match &value {
                Source::Copied(text) => Resident::String(&copied[text.clone()]),
                Source::Shared(value) => Resident::from(&**value),
            };
            let (kind, payload) = payload::encode(value, &mut scratch);
            let label = Label { database, key: &copied[key], kind, order: claim.ticket.0 };
            let start = records.len();
            Record::append(&mut records, label, payload, codec, disk.geometry.page_size as usize);
            (claim, start..records.len())
        };
        Encoded { list: list.into_iter().map(append).collect(), records, bytes, reserved_bytes }
    }
}

/// Records that have pages.
pub(super) struct Placed {
    pub list: Vec<(Claim, Range<usize>, Placement)>,
    /// The RAM that their values take.
    pub bytes: usize,
}

impl Placed {
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.list.iter().flat_map(|(_, _, placement)| placement.all_runs())
    }
}

pub struct Write {
    pub(super) batch: Placed,
    pub(super) records: Vec<u8>,
}

pub struct Written {
    pub(super) batch: Placed,
    /// The size of the buffer of records, which the job has freed.
    pub(super) buffer_bytes: usize,
    pub(super) outcome: io::Result<Refusals>,
}

impl Write {
    fn run(self, disk: &Disk) -> Written {
        let placements = self.batch.list.iter().map(|(_, record, placement)| (record, placement));
        let outcome = write(&self.records, placements, disk);
        Written { batch: self.batch, buffer_bytes: self.records.capacity(), outcome }
    }
}

/// Returns the refusals that there had been before it began.
pub(super) fn write<'a>(
    records: &[u8],
    placements: impl Iterator<Item = (&'a Range<usize>, &'a Placement)> + Clone,
    disk: &Disk,
) -> io::Result<Refusals> {
    let refusals = disk.refusals();
    let runs = placements.clone().flat_map(|(_, placement)| placement.all_runs());
    swapfile::announce_partial_blocks(&*disk.device, disk.geometry, runs);
    let mut writer =
        PageWriter::new(&*disk.device, disk.geometry, records.len() + records.len() / 4);
    for (record, placement) in placements {
        if let Some(padding) = placement.padding_before {
            writer.pad(padding)?;
        }
        writer.write(&records[record.clone()], &placement.runs)?;
    }
    writer.flush()?;
    Ok(refusals)
}

/// Batches that the kernel has taken, and the disk may yet refuse.
#[derive(Default)]
pub struct WriteBack {
    pub(super) batches: Vec<(Placed, Refusals)>,
}

pub struct WrittenBack {
    pub(super) batches: Vec<(Placed, Refusals)>,
    pub(super) outcome: io::Result<Refusals>,
}

impl WriteBack {
    pub(super) fn run(self, disk: &Disk) -> WrittenBack {
        WrittenBack { batches: self.batches, outcome: disk.write_back() }
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Run> {
        self.batches.iter().flat_map(|(batch, _)| batch.runs())
    }
}

fn punch(runs: &[Run], disk: &Disk) {
    let page_size = disk.geometry.page_size;
    let punch = |run: &Run| disk.device.punch(run.first * page_size, run.count * page_size);
    if let Err(error) = runs.iter().try_for_each(punch) {
        tracing::debug!("Could not give swap file blocks back to the file system: {error}");
    }
}
