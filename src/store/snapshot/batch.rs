//! Keys as they were when a snapshot began, in a form that any thread can read.

use std::ops::Range;
use std::sync::Arc;

use crate::keyspace::{Backing, Entry};
use crate::rdb::{KeyMetadata, ValueRef};
use crate::swapfile::{self, ExtentId, Location, ReadError};
use crate::values::{Resident, Value};
use crate::vm::payload::Unpacker;
use crate::vm::{Disk, Vm};

/// A value up to this size is copied. Sharing it would make its next writer wait, or copy it.
const LARGEST_COPY: usize = 16 << 10;

enum Source {
    String(Range<usize>),
    Encoded(Range<usize>),
    Shared(Arc<Value>),
    Swapped(Location),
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

/// One key of a [`Batch`].
pub struct SavedKey<'a> {
    pub database: usize,
    pub key: &'a [u8],
    pub metadata: KeyMetadata,
    pub value: Result<ValueRef<'a>, ReadError>,
}

#[derive(Default)]
pub struct Batch {
    captures: Vec<Capture>,
    /// Keys and small values.
    copied: Vec<u8>,
    pub(super) lent: Vec<ExtentId>,
    /// The size of its keys and values, wherever they are. It measures the work of saving them.
    pub(super) weight: usize,
    /// The part of `weight` that is in RAM.
    pub(super) resident_bytes: usize,
}

impl Batch {
    pub(super) fn add(
        &mut self,
        database: usize,
        entry: &mut Entry,
        metadata: KeyMetadata,
        vm: Option<&mut Vm>,
    ) {
        let key = self.copy(|copied| copied.extend_from_slice(entry.key()));
        let resident_bytes = size_of::<Capture>() + key.len() + entry.value_bytes();
        self.resident_bytes += resident_bytes;
        self.weight += resident_bytes;
        let shared = if is_shared_when_captured(entry) { entry.share() } else { None };
        let source = match (shared, entry.value(), entry.backing(), vm) {
            (Some(shared), ..) => Source::Shared(shared),
            (_, Some(Resident::String(text)), ..) => {
                Source::String(self.copy(|copied| copied.extend_from_slice(text)))
            }
            (_, Some(value), ..) => {
                Source::Encoded(self.copy(|copied| ValueRef::from(value).encode_for_file(copied)))
            }
            (_, None, Backing::Swapped(id), Some(vm)) => {
                let location = vm.space_mut().retain(id);
                self.lent.push(id);
                self.weight += location.value_bytes;
                Source::Swapped(location)
            }
            _ => unreachable!("a value is in RAM or in the swap file"),
        };
        self.captures.push(Capture { database, key, metadata, source });
    }

    /// Visits each key once, and lets go of it. Swapped values are read in the order of their pages.
    pub fn read<E>(
        &mut self,
        disk: Option<&Disk>,
        unpacker: &mut Unpacker,
        mut visit: impl FnMut(SavedKey<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut captures, copied) = (std::mem::take(&mut self.captures), &self.copied);
        captures.sort_unstable_by_key(|capture| {
            (capture.database, capture.location().map(|location| location.runs.first_page()))
        });
        let mut visit = |capture: &Capture, value: Result<ValueRef<'_>, ReadError>| {
            let (database, metadata) = (capture.database, capture.metadata);
            visit(SavedKey { database, key: &copied[capture.key.clone()], metadata, value })
        };
        let (mut swapped, mut locations) = (Vec::new(), Vec::new());
        for capture in &captures {
            match &capture.source {
                Source::String(text) => {
                    visit(capture, Ok(ValueRef::String(&copied[text.clone()])))?
                }
                Source::Encoded(it) => visit(capture, Ok(ValueRef::Encoded(&copied[it.clone()])))?,
                Source::Shared(value) => visit(capture, Ok(ValueRef::Value(value)))?,
                Source::Swapped(location) => {
                    swapped.push(capture);
                    locations.push(location);
                }
            }
        }
        let Some(Disk { device, geometry, .. }) = disk else {
            return swapped.into_iter().try_for_each(|it| visit(it, Err(ReadError::Missing)));
        };
        let mut outcome = Ok(());
        swapfile::read_records(&**device, *geometry, &locations, |index, record| {
            if outcome.is_ok() {
                outcome = visit(swapped[index], record.and_then(|it| unpacker.unpack(&it)));
            }
        });
        unpacker.forget();
        outcome
    }

    fn copy(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.copied.len();
        append(&mut self.copied);
        start..self.copied.len()
    }
}

pub(super) fn is_shared_when_captured(entry: &Entry) -> bool {
    entry.value_bytes() > LARGEST_COPY
}
