//! Moves records to and from their pages.
//!
//! When a record spans several runs, each starts with a link, so that a file can be read alone:
//!
//! ```text
//! 0  0xF5   1  1 for the first run, else 0   2  this run's pages, u32 LE   6  next run's page, u48 LE
//! ```

use std::io;

use super::extent::stamp_of;
use super::geometry::BLOCK_BYTES;
use super::{Device, Geometry, Location, ReadError, Record, Run, Runs};

pub(super) const LINK_BYTES: usize = 12;
const LINK_MAGIC: u8 = 0xF5;
/// Records at least this long are written from where they are, not gathered first.
const GATHER_BYTES: usize = 128 << 10;

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    ForDisk,
    Never,
}

/// Starts the disk on a record that is about to be read.
pub fn announce(device: &dyn Device, geometry: Geometry, location: &Location) {
    for run in location.runs.as_slice() {
        device.announce(run.first * geometry.page_size, run.count * geometry.page_size);
    }
}

/// Reads into `buffer` and checks that it is the record that was written there.
pub fn read_record<'a>(
    device: &dyn Device,
    geometry: Geometry,
    location: &Location,
    wait: Wait,
    buffer: &'a mut Vec<u8>,
) -> Result<Record<'a>, ReadError> {
    let link = if matches!(location.runs, Runs::Several(_)) { LINK_BYTES } else { 0 };
    let capacity = (location.runs.page_count() * geometry.page_size) as usize;
    if buffer.len() < capacity {
        *buffer = vec![0; capacity];
    }
    let mut filled = 0;
    for run in location.runs.as_slice() {
        let offset = run.first * geometry.page_size + link as u64;
        let length = (run.count * geometry.page_size) as usize - link;
        let part = &mut buffer[filled..filled + length];
        match wait {
            Wait::ForDisk => device.read(part, offset)?,
            Wait::Never => device.read_if_cached(part, offset)?,
        }
        filled += length;
    }
    let record = Record::parse(&buffer[..filled])?;
    if stamp_of(record.label.order) == location.stamp { Ok(record) } else { Err(ReadError::Stale) }
}

/// Gathers records that lie side by side into single writes.
pub struct PageWriter<'a> {
    device: &'a dyn Device,
    page_size: u64,
    gathered: Vec<u8>,
    /// Where the gathered bytes end in the file.
    end: u64,
}

impl<'a> PageWriter<'a> {
    pub fn new(device: &'a dyn Device, geometry: Geometry, expected_bytes: usize) -> Self {
        let gathered = Vec::with_capacity(expected_bytes.min(4 * GATHER_BYTES));
        Self { device, page_size: geometry.page_size, gathered, end: 0 }
    }

    pub fn write(&mut self, mut record: &[u8], runs: &Runs) -> io::Result<()> {
        let all = runs.as_slice();
        for (index, run) in all.iter().enumerate() {
            self.seek(*run)?;
            let run_end = run.end() * self.page_size;
            if matches!(runs, Runs::Several(_)) {
                let next = all.get(index + 1).map_or(0, |next| next.first);
                self.put(&[LINK_MAGIC, u8::from(index == 0)])?;
                self.put(&(run.count as u32).to_le_bytes())?;
                self.put(&next.to_le_bytes()[..6])?;
            }
            let (part, rest) = record.split_at(record.len().min((run_end - self.end) as usize));
            self.put(part)?;
            record = rest;
            self.zero_up_to(run_end);
        }
        Ok(())
    }

    pub fn pad(&mut self, run: Run) -> io::Result<()> {
        self.seek(run)?;
        self.put(&[0])?;
        self.zero_up_to(run.end() * self.page_size);
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.gathered.is_empty() {
            self.device.write(&self.gathered, self.end - self.gathered.len() as u64)?;
            self.gathered.clear();
        }
        Ok(())
    }

    fn seek(&mut self, run: Run) -> io::Result<()> {
        if self.end != run.first * self.page_size {
            self.flush()?;
            self.end = run.first * self.page_size;
        }
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.len() < GATHER_BYTES {
            self.gathered.extend_from_slice(bytes);
        } else {
            self.flush()?;
            self.device.write(bytes, self.end)?;
        }
        self.end += bytes.len() as u64;
        Ok(())
    }

    /// Stops at the end of the block: the rest of a huge page can stay a hole.
    fn zero_up_to(&mut self, end: u64) {
        let end = end.min(self.end.next_multiple_of(BLOCK_BYTES));
        self.gathered.resize(self.gathered.len() + (end - self.end) as usize, 0);
        self.end = end;
    }
}
