//! Takes in the index of a checkpoint, which reads no value from the swap file.
//!
//! All references come first. Until they have, nothing is known to be free, so nothing is written.
//! The values that the index holds itself come after, and swap as those of a dump do.

use std::io::BufRead;

use super::Store;
use super::upgrade::may_have_long_elements;
use super::warming::Ages;
use crate::eviction::Usage;
use crate::index::{Contents, Frame, FrameKind, Header, IndexError, Record};
use crate::keyspace::{Access, Content, Entry, PARTS_DATABASE, Place, TableId, Tick};
use crate::swapfile::AdoptError;
use crate::values::long::FrozenTexts;
use crate::values::parts::{PartId, PartStore};
use crate::values::{Kind, SavedForm, Value};
use crate::vm::{Use, Vm, payload};

const PREFETCHED_AT_ONCE: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum RecoveryFault {
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error("it has a key in database {0}, but `databases` is {1}; raise that")]
    Database(usize, usize),
    #[error("it has a value beyond vm-pages; set that to {0} again, or higher")]
    TooFewPages(u64),
}

/// The load of one index.
pub struct Recovery {
    header: Header,
    ages: Ages,
    /// Idle times end here, however long the load takes.
    began: Tick,
    pub keys: u64,
    /// An index of version 1 has none.
    long_texts: Option<FrozenTexts>,
    /// For such an index, the keys whose values may have to be upgraded.
    with_big_parts: Vec<(TableId, Box<[u8]>)>,
}

impl Store {
    /// For a store that has never held anything.
    pub fn begin_recovery(&mut self, header: Header) -> Recovery {
        let skipped = self.random.u32(..);
        self.checkpointed_vm().begin_recovery(header.write_order, skipped);
        self.owners().begin_adopting(header.part_ids);
        Recovery {
            header,
            ages: Ages::default(),
            began: self.tick_now(),
            keys: 0,
            long_texts: None,
            with_big_parts: Vec::new(),
        }
    }

    pub fn recover_frame(&mut self, it: &mut Recovery, frame: &Frame) -> Result<(), RecoveryFault> {
        if frame.kind == FrameKind::LongTexts {
            let texts = FrozenTexts::restore(&frame.contents, self.owners());
            it.long_texts = Some(texts.ok_or_else(|| frame.damage("a long element is malformed"))?);
            return Ok(());
        }
        let mut records = frame.records();
        let mut group = Vec::with_capacity(PREFETCHED_AT_ONCE);
        loop {
            for record in records.by_ref().take(PREFETCHED_AT_ONCE) {
                let record = record?;
                let table = self.table_for(&record, frame)?;
                group.push((table, self.keyspace.hash(record.key), record));
            }
            if group.is_empty() {
                return Ok(());
            }
            self.keyspace.prefetch(group.iter().map(|&(table, hash, _)| (table, hash)));
            for (table, hash, record) in group.drain(..) {
                let found = self.keyspace.find(table, hash, |entry| entry.key() == record.key);
                match (found, &record.contents) {
                    (Some(place), Contents::Patch(patch))
                        if record.database == PARTS_DATABASE
                            && self.keyspace[place].is_swapped() =>
                    {
                        self.restore_patch(place, patch);
                        continue;
                    }
                    (Some(_), _) => return Err(frame.damage("a key is there twice").into()),
                    (None, _) => {}
                }
                it.keys += u64::from(record.database != PARTS_DATABASE);
                let entry = self.entry_for(it, record, frame)?;
                if it.long_texts.is_none() && may_have_long_elements(&entry, self.vm.as_ref()) {
                    it.with_big_parts.push((table, entry.key().into()));
                }
                self.insert_recovered(table, hash, entry);
            }
        }
    }

    /// Takes in a part that may be too long for RAM. It goes straight to the swap file, unless that is
    /// full or failing. Each call of `open` reads its `length` bytes from the start.
    pub fn recover_long_part<Payload: BufRead>(
        &mut self,
        key: &[u8],
        length: usize,
        open: impl Fn() -> Payload,
    ) -> Result<(), IndexError> {
        let (now, access) = (self.now, Usage::first(self.tick_now()));
        let written = self.checkpointed_vm().write_long_part(key, length, &open, now);
        let entry = if let Some(extent) = written {
            Entry::swapped(key, Kind::String, extent, None, access)
        } else {
            let mut part = Vec::with_capacity(length);
            open().read_to_end(&mut part)?;
            Entry::new(key, Value::String(part).into(), None, access)
        };
        let table = self.keyspace.parts_table();
        if self.find(table, key).is_some() {
            return Err(IndexError::Damaged { offset: 0, cause: "a part is there twice" });
        }
        self.insert_recovered(table, self.keyspace.hash(key), entry);
        Ok(())
    }

    /// Call between the last frame of references and the first of values.
    pub fn finish_references(&mut self) {
        self.checkpointed_vm().space_mut().end_recovery();
    }

    /// Call after the last frame. The values that were used last are read once loading is over.
    pub fn finish_recovery(&mut self, recovery: &mut Recovery) -> Result<(), IndexError> {
        let owned = self.owners().finish_adopting();
        let table = self.keyspace.parts_table();
        let has_entry = |id: PartId| self.find(table, &id.key()).is_some();
        let mut ids = (0..self.part_ids()).map(PartId).filter(|&id| self.owners_of(id) > 0);
        if recovery.keys != recovery.header.keys
            || owned != self.part_count()
            || !ids.all(has_entry)
        {
            return Err(IndexError::Damaged { offset: 0, cause: "keys or parts are missing" });
        }
        match recovery.long_texts.take() {
            Some(texts) => texts.install(self.owners()),
            None => {
                for (table, key) in std::mem::take(&mut recovery.with_big_parts) {
                    self.upgrade(table, &key);
                }
            }
        }
        self.plan_warming(std::mem::take(&mut recovery.ages), recovery.began);
        Ok(())
    }

    #[inline]
    fn insert_recovered(&mut self, table: TableId, hash: u64, mut entry: Entry) {
        entry.set_epoch(self.snapshot.epoch);
        let is_resident = !entry.is_swapped();
        let place = Place { table, position: self.keyspace[table].insert(hash, entry) };
        if is_resident && self.is_nearly_full() {
            self.swap_out_new(place);
        }
    }

    fn restore_patch(&mut self, place: Place, patch: &[u8]) {
        let vm = self.vm.as_mut().expect("only VM has checkpoints");
        vm.restore_patch(&self.keyspace, place, patch);
        // With less RAM than before, the part is rewritten. If it cannot be read, it keeps the patch.
        if vm.patches().are_too_many()
            && self.is_nearly_full()
            && self.load_at(place, Use::Write).is_ok()
        {
            self.swap_out_new(place);
        }
    }

    fn checkpointed_vm(&mut self) -> &mut Vm {
        self.vm.as_mut().expect("only VM has checkpoints")
    }

    fn table_for(&self, record: &Record<'_>, frame: &Frame) -> Result<TableId, RecoveryFault> {
        let databases = self.keyspace.databases();
        match record.database {
            PARTS_DATABASE
                if record.kind != Kind::String
                    || matches!(record.contents, Contents::Directories(_)) =>
            {
                Err(frame.damage("a part is not a string").into())
            }
            PARTS_DATABASE => Ok(self.keyspace.parts_table()),
            database if database < databases => Ok(self.keyspace.table_of(database)),
            database => Err(RecoveryFault::Database(database, databases)),
        }
    }

    #[inline]
    fn entry_for(
        &mut self,
        recovery: &mut Recovery,
        record: Record<'_>,
        frame: &Frame,
    ) -> Result<Entry, RecoveryFault> {
        let Record { key, kind, expires_at_ms, idle_centiseconds, frequency, .. } = record;
        let idle_ms = u64::from(idle_centiseconds) * 10;
        let first = Usage::first(recovery.began.earlier_by(idle_ms));
        let access = Access { frequency: frequency.unwrap_or(first.frequency), ..first };
        let content = match record.contents {
            Contents::Swapped(location) => {
                recovery.ages.note(idle_ms, location.value_bytes);
                let adopted = self.checkpointed_vm().space_mut().adopt(location);
                let extent = adopted.map_err(|error| match error {
                    AdoptError::PastEnd => RecoveryFault::TooFewPages(recovery.header.pages),
                    AdoptError::Taken => frame.damage("two values share a page").into(),
                })?;
                let mut entry = Entry::swapped(key, kind, extent, expires_at_ms, access);
                if record.fields_expire_at_ms.is_some() {
                    entry.set_fields_expire_at(record.fields_expire_at_ms);
                }
                return Ok(entry);
            }
            Contents::Payload(0, text) => (kind == Kind::String).then_some(Content::Text(text)),
            Contents::Payload(form, payload) => {
                let value = payload::decode_collection(form, payload).ok();
                value.filter(|value| value.kind() == kind).map(Content::from)
            }
            Contents::Patch(_) => None,
            Contents::Directories(saved) => {
                Value::restore(kind, SavedForm::InParts(self.owners()), saved).map(Content::from)
            }
        };
        let content = content.ok_or_else(|| frame.damage("a value is malformed"))?;
        Ok(Entry::new(key, content, expires_at_ms, access))
    }
}
