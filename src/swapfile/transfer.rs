//! Moves records to and from their pages.
//!
//! When a record spans several runs, each starts with a link, so that a file can be read alone:
//!
//! ```text
//! 0  0xF5   1  1 for the first run, else 0   2  this run's pages, u32 LE   6  next run's page, u48 LE
//! 12 tag: the record's first two bytes   14  check of the link, u16 LE
//! ```

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::extent::stamp_of;
use super::geometry::BLOCK_BYTES;
use super::record::short_check;
use super::{Device, Geometry, Location, ReadError, Record, Run, Runs, Span};

pub(super) const LINK_BYTES: usize = 16;
const LINK_MAGIC: u8 = 0xF5;
/// Records at least this long are written from where they are, not gathered first.
const GATHER_BYTES: usize = 128 << 10;
/// Longer records gain nothing from being read in a batch.
const LONGEST_BATCHED: usize = 128 << 10;
/// With fewer separate writes than this, waiting for each in turn costs little.
const FEWEST_ANNOUNCED: usize = 3;
/// Writing this many zeros is cheaper than a separate write.
const LONGEST_FILL: u64 = 16 << 10;

/// The start of one of a record's several runs. Only a reader with no server to ask needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub is_first: bool,
    pub pages: u32,
    /// 0 in the last run.
    pub next_page: u64,
    /// The same in all the runs of a record.
    pub tag: [u8; 2],
}

impl Link {
    pub const BYTES: usize = LINK_BYTES;

    pub fn recognise(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<LINK_BYTES>()?;
        let &[LINK_MAGIC, first, p0, p1, p2, p3, n0, n1, n2, n3, n4, n5, t0, t1, _, _] = bytes
        else {
            return None;
        };
        let link = Self {
            is_first: first == 1,
            pages: u32::from_le_bytes([p0, p1, p2, p3]),
            next_page: u64::from_le_bytes([n0, n1, n2, n3, n4, n5, 0, 0]),
            tag: [t0, t1],
        };
        (link.to_bytes() == *bytes).then_some(link)
    }

    /// A quick test that every link passes, even with one bit flipped.
    pub fn may_start(bytes: &[u8]) -> bool {
        matches!(bytes, [magic, first, ..] if (magic ^ LINK_MAGIC).count_ones() + (first >> 1).count_ones() <= 1)
    }

    fn to_bytes(self) -> [u8; LINK_BYTES] {
        let first = u8::from(self.is_first);
        let [t0, t1] = self.tag;
        let [p0, p1, p2, p3] = self.pages.to_le_bytes();
        let [n0, n1, n2, n3, n4, n5, ..] = self.next_page.to_le_bytes();
        let others = u64::from_le_bytes([first, p0, p1, p2, p3, t0, t1, 0]);
        let [c0, c1] = short_check(self.next_page, [others, 0]);
        [LINK_MAGIC, first, p0, p1, p2, p3, n0, n1, n2, n3, n4, n5, t0, t1, c0, c1]
    }
}

impl Runs {
    /// The offset and length of each part of the file that has room for the record itself.
    #[inline]
    pub fn parts(&self, geometry: Geometry) -> impl Iterator<Item = (u64, usize)> {
        let link = if matches!(self, Self::Several(_)) { LINK_BYTES } else { 0 };
        self.as_slice().iter().map(move |run| {
            let bytes = (run.count * geometry.page_size) as usize;
            (run.first * geometry.page_size + link as u64, bytes.saturating_sub(link))
        })
    }
}

impl Location {
    /// Checks that `bytes` start with the record that was written here.
    #[inline]
    pub fn check<'a>(&self, bytes: &'a [u8]) -> Result<Record<'a>, ReadError> {
        let record = Record::parse(bytes)?;
        if stamp_of(record.label.order) == self.stamp { Ok(record) } else { Err(ReadError::Stale) }
    }
}

/// Whether a read may wait for the disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    ForDisk,
    Never,
}

/// Shows `visit` each record with its index, in any order.
///
/// A deep queue is what makes a disk fast, so every read is started before any is waited for.
pub fn read_records(
    device: &dyn Device,
    geometry: Geometry,
    locations: &[&Location],
    mut visit: impl FnMut(usize, Result<Record<'_>, ReadError>),
) {
    let mut spans = Vec::with_capacity(locations.len());
    let mut indexes = Vec::with_capacity(locations.len());
    for (index, location) in locations.iter().enumerate() {
        for (offset, length) in location.runs.parts(geometry) {
            if matches!(location.runs, Runs::One(_)) && length <= LONGEST_BATCHED {
                spans.push(Span { offset, length });
                indexes.push(index);
            } else {
                device.announce(offset, length as u64);
            }
        }
    }
    let mut is_done = vec![false; locations.len()];
    device.read_many(&spans, &mut |span, bytes| {
        let index = indexes[span];
        if let Ok(record) = locations[index].check(bytes) {
            is_done[index] = true;
            visit(index, Ok(record));
        }
    });
    let mut buffer = Vec::new();
    for index in (0..locations.len()).filter(|&index| !is_done[index]) {
        visit(index, read_record(device, geometry, locations[index], Wait::ForDisk, &mut buffer));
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
    let capacity = (location.runs.page_count() * geometry.page_size) as usize;
    if buffer.len() < capacity {
        *buffer = vec![0; capacity];
    }
    let mut filled = 0;
    for (offset, length) in location.runs.parts(geometry) {
        let part = &mut buffer[filled..filled + length];
        match wait {
            Wait::ForDisk => device.read(part, offset)?,
            Wait::Never => device.read_if_cached(part, offset)?,
        }
        filled += length;
    }
    location.check(&buffer[..filled])
}

/// Starts the disk on the blocks that these runs cover only in part.
///
/// The kernel must read such a block before writing to it, and would do so one block at a time.
pub fn announce_partial_blocks(
    device: &dyn Device,
    geometry: Geometry,
    runs: impl Iterator<Item = Run>,
) {
    let mut stretches: Vec<Range<u64>> = Vec::new();
    for run in runs {
        let bytes = run.first * geometry.page_size..run.end() * geometry.page_size;
        match stretches.last_mut() {
            Some(last) if last.end == bytes.start => last.end = bytes.end,
            _ => stretches.push(bytes),
        }
    }
    if stretches.len() >= FEWEST_ANNOUNCED {
        let edges = stretches.iter().flat_map(|stretch| [stretch.start, stretch.end]);
        let mut blocks: Vec<_> =
            edges.filter(|edge| edge % BLOCK_BYTES != 0).map(|edge| edge / BLOCK_BYTES).collect();
        blocks.dedup();
        // If the last block is cached, the others are taken to be. The first would be a poor test,
        // since the previous batch has often just written beside it.
        if blocks
            .pop()
            .is_some_and(|last| device.read_if_cached(&mut [0], last * BLOCK_BYTES).is_ok())
        {
            return;
        }
        blocks.into_iter().for_each(|block| device.announce(block * BLOCK_BYTES, BLOCK_BYTES));
    }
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

    pub fn write(&mut self, mut record: impl BufRead, runs: &Runs) -> io::Result<()> {
        let all = runs.as_slice();
        let tag = record.fill_buf()?.first_chunk().copied().unwrap_or_default();
        for (index, run) in all.iter().enumerate() {
            self.seek(*run)?;
            let run_end = run.end() * self.page_size;
            if matches!(runs, Runs::Several(_)) {
                let next_page = all.get(index + 1).map_or(0, |next| next.first);
                let link = Link { is_first: index == 0, pages: run.count as u32, next_page, tag };
                self.put(&link.to_bytes())?;
            }
            let mut part = record.by_ref().take(run_end - self.end);
            while let block @ [_, ..] = part.fill_buf()? {
                let length = block.len();
                self.put(block)?;
                part.consume(length);
            }
            self.zero_up_to(run_end);
            if self.end < run_end {
                // A read takes whole pages, which must exist even if the file has been cut short.
                self.flush()?;
                self.device.write(&[0], run_end - 1)?;
            }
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

    /// The rest of a huge page stays a hole.
    fn zero_up_to(&mut self, end: u64) {
        let end = if end - self.end <= LONGEST_FILL {
            end
        } else {
            self.end.next_multiple_of(BLOCK_BYTES)
        };
        self.gathered.resize(self.gathered.len() + (end - self.end) as usize, 0);
        self.end = end;
    }
}
