//! Keys as they were when a snapshot began, in a form that any thread can read.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::index::Frames;
use crate::keyspace::{Backing, Entry};
use crate::rdb::{KeyMetadata, PartFormat, ValueRef};
use crate::swapfile::{self, ExtentId, Location, ReadError};
use crate::values::string::pieces;
use crate::values::{Resident, Value};
use crate::vm::payload::{self, Unpacker};
use crate::vm::{Disk, Vm};

/// A value up to this size is copied. A bigger one is shared, and copied only if it is changed.
const LARGEST_COPY: usize = 16 << 10;

enum Source {
    String(Range<usize>),
    Encoded(Range<usize>),
    Shared(Arc<Value>),
    Swapped(Location),
    /// A string that is in parts, but short enough to be saved in one piece.
    Gathered(Vec<CapturedPart>),
}

struct Capture {
    database: usize,
    key: Range<usize>,
    metadata: KeyMetadata,
    source: Source,
}

impl Capture {
    fn location(&self) -> Option<&Location> {
        if let Source::Swapped(location) = &self.source { Some(location) } else { None }
    }
}

pub(super) struct CapturedPart {
    /// Its bytes among those that are copied, or else its place among the swapped parts.
    source: Result<Range<usize>, usize>,
    offsets: Range<usize>,
}

enum Fragment {
    /// Whose the next fragments are: a database and a key.
    Of(usize, Range<usize>),
    Raw(Range<usize>),
    Part(PartFormat, CapturedPart),
    Damage(ReadError),
}

/// What a [`Batch`] has for a file.
pub enum Saved<'a> {
    Key {
        database: usize,
        key: &'a [u8],
        metadata: KeyMetadata,
        value: ValueRef<'a>,
    },
    /// These two are stretches of big values, which must be written in the order of their batches.
    Raw(&'a [u8]),
    Part {
        format: PartFormat,
        bytes: &'a [u8],
        offsets: Range<usize>,
    },
    /// A key's value, or one part of it, cannot be read from the swap file.
    Damaged {
        database: usize,
        key: &'a [u8],
        cause: ReadError,
    },
}

#[derive(Default)]
pub struct Batch {
    captures: Vec<Capture>,
    fragments: Vec<Fragment>,
    /// With the place of each one's patch in `copied`.
    swapped_parts: Vec<(Location, Range<usize>)>,
    /// Keys, small values and resident parts.
    copied: Vec<u8>,
    /// All that a checkpoint's batch has.
    pub(super) index: Frames,
    pub(super) retained: Vec<ExtentId>,
    /// The size of its keys and values, wherever they are. It measures the work of saving them.
    pub(super) weight: usize,
    /// The part of `weight` that is in RAM.
    pub(super) resident_bytes: usize,
}

impl Batch {
    /// For a value that is not in parts.
    pub(super) fn add(
        &mut self,
        database: usize,
        entry: &mut Entry,
        metadata: KeyMetadata,
        vm: Option<&mut Vm>,
    ) {
        let shared = if entry.value_bytes() > LARGEST_COPY { entry.share() } else { None };
        let source = match (shared, entry.value()) {
            (Some(shared), _) => {
                self.count_resident(entry.value_bytes());
                Source::Shared(shared)
            }
            (_, Some(Resident::String(text))) => Source::String(self.copy(text)),
            (_, Some(value)) => {
                Source::Encoded(self.append(|copied| ValueRef::from(value).encode_for_file(copied)))
            }
            (_, None) => Source::Swapped(self.retain(entry, vm)),
        };
        self.add_capture(database, entry.key(), metadata, source);
    }

    pub(super) fn add_gathered(
        &mut self,
        database: usize,
        key: &[u8],
        metadata: KeyMetadata,
        parts: Vec<CapturedPart>,
    ) {
        self.add_capture(database, key, metadata, Source::Gathered(parts));
    }

    pub(super) fn begin_big_value(&mut self, database: usize, key: &[u8]) {
        let key = self.copy(key);
        self.add_fragment(Fragment::Of(database, key));
    }

    pub(super) fn add_raw(&mut self, bytes: &[u8]) {
        let bytes = self.copy(bytes);
        self.add_fragment(Fragment::Raw(bytes));
    }

    pub(super) fn add_part(&mut self, format: PartFormat, part: CapturedPart) {
        self.add_fragment(Fragment::Part(format, part));
    }

    /// In place of a part that cannot be read.
    pub(super) fn add_damage(&mut self, cause: ReadError) {
        self.add_fragment(Fragment::Damage(cause));
    }

    pub(super) fn capture_part(
        &mut self,
        part: &Entry,
        offsets: Range<usize>,
        vm: Option<&mut Vm>,
    ) -> CapturedPart {
        let before = self.weight;
        let source = part.value().and_then(Resident::as_string).map(|bytes| self.copy(bytes));
        let source = source.ok_or_else(|| {
            let patch =
                self.copy(vm.as_deref().and_then(|vm| vm.patch_of(part)).unwrap_or_default());
            let location = self.retain(part, vm);
            self.swapped_parts.push((location, patch));
            self.swapped_parts.len() - 1
        });
        // A string's zeros are not stored, but they have to be written.
        self.weight = self.weight.max(before + offsets.len());
        CapturedPart { source, offsets }
    }

    /// Visits all that it has once, and lets go of it. Swapped values are read in the order of
    /// their pages.
    pub fn read<E>(
        &mut self,
        disk: Option<&Disk>,
        unpacker: &mut Unpacker,
        mut visit: impl FnMut(Saved<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut captures = std::mem::take(&mut self.captures);
        captures.sort_unstable_by_key(|capture| {
            (capture.database, capture.location().map(|location| location.runs.first_page()))
        });
        let mut payloads = vec![Err(ReadError::Missing); self.swapped_parts.len()];
        let locations = Vec::from_iter(self.swapped_parts.iter().map(|(location, _)| location));
        read_records(disk, &locations, |index, record| {
            let patch = &self.copied[self.swapped_parts[index].1.clone()];
            payloads[index] = record.and_then(|record| payload::decode_part(&record, patch));
        });
        let contents = Contents { copied: &self.copied, payloads };
        contents.read_keys(&captures, disk, unpacker, &mut visit)?;
        contents.read_fragments(&self.fragments, visit)
    }

    fn add_capture(&mut self, database: usize, key: &[u8], metadata: KeyMetadata, source: Source) {
        let key = self.copy(key);
        self.count_resident(size_of::<Capture>());
        self.captures.push(Capture { database, key, metadata, source });
    }

    fn add_fragment(&mut self, fragment: Fragment) {
        self.count_resident(size_of::<Fragment>());
        self.fragments.push(fragment);
    }

    fn retain(&mut self, entry: &Entry, vm: Option<&mut Vm>) -> Location {
        let (Backing::Swapped(id), Some(vm)) = (entry.backing(), vm) else {
            unreachable!("a value is in RAM or in the swap file")
        };
        let location = vm.space_mut().retain(id);
        self.retained.push(id);
        self.weight += location.value_bytes;
        location
    }

    fn copy(&mut self, bytes: &[u8]) -> Range<usize> {
        self.append(|copied| copied.extend_from_slice(bytes))
    }

    fn append(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.copied.len();
        append(&mut self.copied);
        self.count_resident(self.copied.len() - start);
        start..self.copied.len()
    }

    pub(super) fn count_resident(&mut self, bytes: usize) {
        self.resident_bytes += bytes;
        self.weight += bytes;
    }
}

/// A batch's bytes, once its swapped parts have been read.
struct Contents<'a> {
    copied: &'a [u8],
    payloads: Vec<Result<Vec<u8>, ReadError>>,
}

impl Contents<'_> {
    fn part(&self, part: &CapturedPart) -> Result<&[u8], ReadError> {
        match part.source.clone() {
            Ok(bytes) => Ok(&self.copied[bytes]),
            Err(index) => self.payloads[index].as_deref().map_err(ReadError::clone),
        }
    }

    fn gather(&self, parts: &[CapturedPart]) -> Result<Cow<'_, [u8]>, ReadError> {
        let mut string = Vec::with_capacity(parts.iter().map(|part| part.offsets.len()).sum());
        for part in parts {
            pieces(self.part(part)?, part.offsets.clone())
                .for_each(|it| string.extend_from_slice(it));
        }
        Ok(string.into())
    }

    fn read_keys<E>(
        &self,
        captures: &[Capture],
        disk: Option<&Disk>,
        unpacker: &mut Unpacker,
        mut visit: impl FnMut(Saved<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |capture: &Capture, value: Result<ValueRef<'_>, ReadError>| {
            let &Capture { database, metadata, .. } = capture;
            let key = &self.copied[capture.key.clone()];
            visit(match value {
                Ok(value) => Saved::Key { database, key, metadata, value },
                Err(cause) => Saved::Damaged { database, key, cause },
            })
        };
        let (mut swapped, mut locations) = (Vec::new(), Vec::new());
        for capture in captures {
            match &capture.source {
                Source::String(text) => {
                    visit(capture, Ok(ValueRef::String(&self.copied[text.clone()])))?
                }
                Source::Encoded(it) => {
                    visit(capture, Ok(ValueRef::Encoded(&self.copied[it.clone()])))?
                }
                Source::Shared(value) => visit(capture, Ok(ValueRef::Value(value)))?,
                Source::Gathered(parts) => {
                    visit(
                        capture,
                        self.gather(parts)
                            .as_deref()
                            .map(ValueRef::String)
                            .map_err(ReadError::clone),
                    )?;
                }
                Source::Swapped(location) => {
                    swapped.push(capture);
                    locations.push(location);
                }
            }
        }
        let mut outcome = Ok(());
        read_records(disk, &locations, |index, record| {
            if outcome.is_ok() {
                outcome = visit(swapped[index], record.and_then(|it| unpacker.unpack(&it)));
            }
        });
        outcome
    }

    fn read_fragments<E>(
        &self,
        fragments: &[Fragment],
        mut visit: impl FnMut(Saved<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut database, mut key) = (0, &[][..]);
        for fragment in fragments {
            match fragment {
                Fragment::Of(number, name) => {
                    (database, key) = (*number, &self.copied[name.clone()])
                }
                Fragment::Raw(bytes) => visit(Saved::Raw(&self.copied[bytes.clone()]))?,
                Fragment::Damage(cause) => {
                    visit(Saved::Damaged { database, key, cause: cause.clone() })?
                }
                Fragment::Part(format, part) => visit(match self.part(part) {
                    Ok(bytes) => {
                        Saved::Part { format: *format, bytes, offsets: part.offsets.clone() }
                    }
                    Err(cause) => Saved::Damaged { database, key, cause },
                })?,
            }
        }
        Ok(())
    }
}

fn read_records(
    disk: Option<&Disk>,
    locations: &[&Location],
    visit: impl FnMut(usize, Result<swapfile::Record<'_>, ReadError>),
) {
    if !locations.is_empty() {
        let Disk { device, geometry, .. } = disk.expect("only VM swaps values");
        swapfile::read_records(&**device, *geometry, locations, visit);
    }
}
