//! The snapshot of a checkpoint, whose batches are frames of an index.
//!
//! It reads nothing from the swap file. A value that has a record there is captured by naming the
//! record's pages, which are then not reused until a later checkpoint has committed.

use std::collections::VecDeque;
use std::sync::Arc;

use bitvec::vec::BitVec;

use super::{BATCH_BYTES, Batch};
use crate::index::{Contents, FrameKind, Record};
use crate::keyspace::{Access, Entry, Keyspace, PARTS_DATABASE, Place, Tick};
use crate::rdb::KeyMetadata;
use crate::store::Store;
use crate::values::long::FrozenTexts;
use crate::values::parts::{Layout, PartStore};
use crate::values::{End, Value};
use crate::vm::{Copying, Progress, Vm, payload};

/// A batch's share of an index.
#[derive(Default)]
pub(super) struct Frames {
    references: Vec<u8>,
    values: Vec<u8>,
    /// Values in parts, each with its record so far. Encoding their directories is left to the reader.
    directories: Vec<(Vec<u8>, Arc<Value>)>,
    /// In a checkpoint's first batch.
    long_texts: Option<FrozenTexts>,
}

pub(super) struct IndexWalk {
    /// The walk waits while resident values are given copies in the file.
    copying: Option<(Copying, Progress)>,
    /// The directories whose parts have yet to be captured, with the ranks that are left.
    layouts: VecDeque<(Box<dyn Layout>, std::ops::Range<usize>)>,
    /// By id. Copies of a value share parts.
    captured_parts: BitVec,
    /// The keys and parts that there were at the start, and how many of the parts are still to come.
    entries: usize,
    parts_left: usize,
    /// Writers are to wait until it has caught up with them.
    pub is_outrun: bool,
    scratch: Vec<u8>,
}

impl IndexWalk {
    pub fn is_copying(&self) -> bool {
        self.copying.is_some()
    }

    pub fn can_copy_more(&self) -> bool {
        matches!(self.copying, Some((_, Progress::Unfinished)))
    }

    pub fn has_parts_left(&self) -> bool {
        !self.layouts.is_empty()
    }

    /// `now` is when the entry's idle time ends.
    pub fn capture(
        &mut self,
        batch: &mut Batch,
        (database, entry): (usize, &mut Entry),
        metadata: KeyMetadata,
        now: Tick,
        vm: &mut Vm,
    ) {
        let directories = if entry.is_in_parts() { entry.share() } else { None };
        let Access { last, .. } = entry.access();
        let contents = match (entry.backing().extent(), entry.value()) {
            _ if directories.is_some() => Contents::Directories(&[]),
            (Some(id), _) => Contents::Swapped(vm.space_mut().name(id)),
            (None, Some(value)) => {
                let (kind, payload) = payload::encode(value, &mut self.scratch);
                Contents::Payload(kind, payload)
            }
            (None, None) => unreachable!("a value is in RAM or in the swap file"),
        };
        let record = Record {
            database,
            key: entry.key(),
            kind: entry.kind(),
            expires_at_ms: metadata.expires_at_ms,
            fields_expire_at_ms: entry.fields_expire_at(),
            idle_centiseconds: (now.millis_since(last) / 10) as u32,
            frequency: metadata.frequency,
            contents,
        };
        let Some(value) = directories else {
            batch.add_record(&record);
            if let Some(patch) = vm.patch_of(entry).filter(|_| database == PARTS_DATABASE) {
                batch.add_record(&Record { contents: Contents::Patch(patch), ..record });
            }
            return;
        };
        let mut head = Vec::new();
        record.put(&mut head);
        batch.count_resident(head.len());
        batch.weight += value.heap_bytes();
        let layouts = value.layouts().into_iter();
        self.layouts.extend(layouts.map(|layout| (layout.frozen(), 0..layout.element_count())));
        batch.index.directories.push((head, value));
    }
}

impl Batch {
    #[inline]
    fn add_record(&mut self, record: &Record<'_>) {
        let frame = match record.contents.frame_kind() {
            FrameKind::Values => &mut self.index.values,
            _ => &mut self.index.references,
        };
        let before = frame.len();
        record.put(frame);
        let added = frame.len() - before;
        self.count_resident(added);
    }

    /// Shows `visit` the frames of a checkpoint's batch, and lets go of them.
    pub fn read_frames<E>(
        &mut self,
        mut visit: impl FnMut(FrameKind, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Frames { mut references, values, directories, long_texts } =
            std::mem::take(&mut self.index);
        if let Some(texts) = long_texts {
            let mut saved = Vec::new();
            texts.save(&mut saved);
            visit(FrameKind::LongTexts, &saved)?;
        }
        for (head, value) in directories {
            let mut saved = Vec::new();
            value.save(&mut saved);
            let record = Record::take(&mut &head[..]).expect("it has just been written");
            Record { contents: Contents::Directories(&saved), ..record }.put(&mut references);
        }
        let frames = [(FrameKind::References, references), (FrameKind::Values, values)];
        let mut frames = frames.iter().filter(|(_, contents)| !contents.is_empty());
        frames.try_for_each(|(kind, contents)| visit(*kind, contents))
    }
}

impl Store {
    /// Like [`Self::begin_snapshot`], but read its batches with [`Batch::read_frames`].
    pub fn begin_checkpoint(&mut self) {
        self.begin_snapshot();
        self.vm.as_mut().expect("only VM has checkpoints").space_mut().begin_checkpoint();
        let texts = FrozenTexts::of(self.long_texts());
        let layouts = texts.iter().map(|text| (text.directory().frozen(), 0..text.len())).collect();
        self.snapshot.open.count_resident(size_of_val(&texts));
        self.snapshot.open.index.long_texts = Some(texts);
        self.snapshot.index = Some(IndexWalk {
            copying: Some((Copying::new(&self.keyspace), Progress::Unfinished)),
            layouts,
            captured_parts: BitVec::repeat(false, self.part_ids() as usize),
            entries: self.snapshot.pending + self.part_count(),
            parts_left: self.part_count(),
            is_outrun: false,
            scratch: Vec::new(),
        });
    }

    /// From 0 to 1, if a checkpoint is under way. Copying values counts as half, and the walk as half.
    pub fn checkpoint_progress(&self) -> Option<f64> {
        let index = self.snapshot.index.as_ref()?;
        let to_copy = index.copying.as_ref().map_or(0.0, |(copying, _)| copying.share_left());
        // The count at the start may include parts of deleted values, which never come.
        let has_parts_left = self.snapshot.pending > 0 || index.has_parts_left();
        let to_walk = self.snapshot.pending + if has_parts_left { index.parts_left } else { 0 };
        Some(1.0 - (to_copy + to_walk as f64 / index.entries.max(1) as f64) / 2.0)
    }

    /// While it is, every write [waits](Self::must_wait_for_snapshot).
    pub fn set_checkpoint_outrun(&mut self, is_outrun: bool) {
        if let Some(index) = &mut self.snapshot.index {
            self.snapshot.has_advanced |= index.is_outrun && !is_outrun;
            index.is_outrun = is_outrun;
        }
    }

    /// For a caller that runs no swap jobs until the snapshot is complete.
    pub fn stop_copying(&mut self) {
        if let Some(index) = &mut self.snapshot.index {
            index.copying = None;
        }
    }

    pub(super) fn copy_some(&mut self) {
        let epoch = self.snapshot.epoch;
        let (Some(index), Some(vm)) = (&mut self.snapshot.index, &mut self.vm) else { return };
        let Some((copying, progress)) = &mut index.copying else { return };
        let is_wanted = |keyspace: &Keyspace, place: Place| {
            place.table == keyspace.parts_table() || keyspace[place].epoch() != epoch
        };
        *progress = vm.copy_some(copying, &mut self.keyspace, is_wanted, self.now);
        if *progress == Progress::Enough {
            index.copying = None;
        }
    }

    /// Fills the open batch with the next parts of the values that have been captured.
    pub(super) fn index_some_parts(&mut self) {
        let Some(mut index) = self.snapshot.index.take() else { return };
        let now = self.tick_now();
        // A part that another value has brought adds no weight, but takes time.
        let mut steps_left = BATCH_BYTES / 32;
        while let Some((layout, mut ranks)) = index.layouts.pop_front() {
            while self.snapshot.open.weight < BATCH_BYTES
                && steps_left > 0
                && let Some(share) = layout.take_share(&mut ranks, End::Front)
            {
                steps_left -= 1;
                let id = share.part.id().expect("all of a value's parts are in the store");
                if !index.captured_parts.replace(id.0 as usize, true) {
                    index.parts_left = index.parts_left.saturating_sub(1);
                    let place = self.place_of_part(id);
                    let entry = self.keyspace[place.table].entry_mut(place.position);
                    let vm = self.vm.as_mut().expect("only VM has checkpoints");
                    let batch = &mut self.snapshot.open;
                    index.capture(batch, (PARTS_DATABASE, entry), KeyMetadata::default(), now, vm);
                }
            }
            if !ranks.is_empty() {
                index.layouts.push_front((layout, ranks));
                break;
            }
        }
        self.snapshot.index = Some(index);
    }
}
