//! An external merge sort, for results and dumps whose elements come in the wrong order.
//!
//! Records are sorted in RAM a few megabytes at a time. Each such run is kept in parts, which swap
//! like any others, and the runs are merged at the end.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::{Directory, PartError, PartResult, Parts};
use crate::values::varint::{put_number, take_number};

/// The RAM for a run while it is sorted, and for one part of each run while they are merged. With
/// parts of 8 kB, one merge takes 512 runs, which is 2 GB.
const BUFFER_BYTES: usize = 4 << 20;

/// Records come out by `key`, then by `name`, and then in the order in which they came in.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: u64,
    pub name: &'a [u8],
    pub value: &'a [u8],
}

impl<'a> Record<'a> {
    #[inline]
    fn write(self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice(&self.key.to_ne_bytes());
        for text in [self.name, self.value] {
            put_number(bytes, text.len() as u64);
            bytes.extend_from_slice(text);
        }
    }

    #[inline]
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let key = u64::from_ne_bytes(*bytes.split_off(..size_of::<u64>())?.first_chunk()?);
        let mut text = || take_number(bytes).and_then(|length| bytes.split_off(..length as usize));
        Some(Self { key, name: text()?, value: text()? })
    }

    #[inline]
    fn at(bytes: &'a [u8], offset: usize) -> Self {
        Self::take(&mut &bytes[offset..]).expect("a record starts there")
    }
}

#[derive(Default)]
pub struct Sorter {
    buffer: Vec<u8>,
    /// Each record's key, and where in the buffer it starts.
    index: Vec<(u64, usize)>,
    runs: Vec<Run>,
    len: usize,
}

impl Sorter {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn push(&mut self, parts: &mut Parts<'_>, key: u64, name: &[u8], value: &[u8]) {
        let used = self.buffer.len() + size_of_val(&self.index[..]);
        if used + name.len() + value.len() > BUFFER_BYTES && parts.splits(usize::MAX) {
            self.end_run(parts);
        }
        if self.len == 0 {
            // Growing from nothing would cost a small sort more than sorting does.
            self.buffer.reserve(2048);
            self.index.reserve(64);
        }
        self.index.push((key, self.buffer.len()));
        Record { key, name, value }.write(&mut self.buffer);
        self.len += 1;
    }

    /// Every record, in no order, unless some have left RAM.
    pub fn unsorted(&self) -> Option<impl Iterator<Item = Record<'_>> + Clone> {
        let records = self.index.iter().map(|&(_, offset)| Record::at(&self.buffer, offset));
        self.runs.is_empty().then_some(records)
    }

    /// Shows `visit` every record, in order.
    pub fn drain<E: From<PartError>>(
        mut self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.runs.is_empty() {
            return self.sorted().try_for_each(|record| visit(parts, record));
        }
        self.end_run(parts);
        let mut runs = std::mem::take(&mut self.runs);
        drop(self);
        while runs_in_one_merge(&runs) < runs.len() {
            runs = merge_in_groups(runs, parts)?;
        }
        merge(runs, parts, visit)
    }

    fn sorted(&mut self) -> impl Iterator<Item = Record<'_>> {
        let name = |offset| Record::at(&self.buffer, offset).name;
        self.index.sort_unstable_by(|&(key, one), &(other_key, other)| {
            key.cmp(&other_key).then_with(|| (name(one), one).cmp(&(name(other), other)))
        });
        self.index.iter().map(|&(_, offset)| Record::at(&self.buffer, offset))
    }

    fn end_run(&mut self, parts: &mut Parts<'_>) {
        let mut run = Run::default();
        self.sorted().for_each(|record| run.push(parts, record));
        run.flush(parts);
        self.runs.push(run);
        self.buffer.clear();
        self.index.clear();
    }
}

/// Sorted records, in parts. The directory counts one element for each part.
#[derive(Default)]
struct Run {
    directory: Directory<()>,
    largest_part: usize,
    /// The part that is being written or read.
    current: Vec<u8>,
    /// While it is merged: its place among the runs, and its first record that is yet to come out.
    number: usize,
    key: u64,
    name: Range<usize>,
    record: Range<usize>,
}

impl Run {
    fn push(&mut self, parts: &mut Parts<'_>, record: Record<'_>) {
        /// A key and two usual lengths.
        const OVERHEAD: usize = 12;
        let size = self.current.len() + record.name.len() + record.value.len() + OVERHEAD;
        if size > parts.limits().part_size {
            self.flush(parts);
        }
        if self.current.capacity() == 0 {
            self.current.reserve_exact(parts.limits().part_size);
        }
        record.write(&mut self.current);
    }

    fn flush(&mut self, parts: &mut Parts<'_>) {
        let bytes = std::mem::take(&mut self.current);
        if !bytes.is_empty() {
            self.largest_part = self.largest_part.max(bytes.len());
            self.directory.store(parts);
            self.directory.insert(parts, self.directory.len(), ((), 1, bytes));
            parts.make_room();
        }
    }

    /// Moves on to the next record, and returns whether there is one. Parts go as they are read.
    fn advance(&mut self, parts: &mut Parts<'_>) -> PartResult<bool> {
        let mut start = self.record.end;
        if start == self.current.len() {
            let Some(slot) = self.directory.first() else { return Ok(false) };
            parts.read(slot.part)?.clone_into(&mut self.current);
            self.directory.remove(parts, slot.path);
            start = 0;
        }
        let mut rest = &self.current[start..];
        let record = Record::take(&mut rest).expect("a part holds whole records");
        let name_start = record.name.as_ptr().addr() - self.current.as_ptr().addr();
        self.key = record.key;
        self.name = name_start..name_start + record.name.len();
        self.record = start..self.current.len() - rest.len();
        Ok(true)
    }
}

/// The run whose record comes first is the greatest, as a `BinaryHeap` wants.
impl Ord for Run {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_name = || other.current[other.name.clone()].cmp(&self.current[self.name.clone()]);
        other.key.cmp(&self.key).then_with(by_name).then(other.number.cmp(&self.number))
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Run {}

/// How many of the first `runs` can be read side by side: at least two.
fn runs_in_one_merge(runs: &[Run]) -> usize {
    let totals = runs.iter().scan(0, |total, run| {
        *total += run.largest_part;
        Some(*total)
    });
    totals.take_while(|&total| total <= BUFFER_BYTES).count().max(2).min(runs.len())
}

fn merge_in_groups(mut runs: Vec<Run>, parts: &mut Parts<'_>) -> PartResult<Vec<Run>> {
    let mut longer_runs = Vec::new();
    while !runs.is_empty() {
        let (group, mut longer) =
            (runs.drain(..runs_in_one_merge(&runs)).collect(), Run::default());
        merge(group, parts, |parts, record| -> PartResult<()> {
            longer.push(parts, record);
            Ok(())
        })?;
        longer.flush(parts);
        longer_runs.push(longer);
    }
    Ok(longer_runs)
}

fn merge<E: From<PartError>>(
    runs: Vec<Run>,
    parts: &mut Parts<'_>,
    mut visit: impl FnMut(&mut Parts<'_>, Record<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let mut heap = BinaryHeap::with_capacity(runs.len());
    for (number, mut run) in runs.into_iter().enumerate() {
        run.number = number;
        if run.advance(parts)? {
            heap.push(Box::new(run));
        }
    }
    while let Some(mut run) = heap.peek_mut() {
        visit(parts, Record::at(&run.current, run.record.start))?;
        if !run.advance(parts)? {
            PeekMut::pop(run);
        }
    }
    Ok(())
}
