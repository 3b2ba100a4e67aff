//! What a data set would take in RAM and in the swap file.
//!
//! Nothing here knows a layout. Each key goes through the server's own entry, record and table
//! code, and the allocator says what that cost.

use serde::Serialize;

use super::output::Key;
use crate::alloc::used_bytes;
use crate::index::{self, Contents};
use crate::keyspace::{Access, Entry, KeyHasher, PARTS_DATABASE, Table, Ticket};
use crate::swapfile::{Codec, Extent, ExtentId, Geometry, Label, Location, Record, Run, Runs};
use crate::values::parts::Parts;
use crate::values::{End, PartResult, Ranked, Value};
use crate::vm::payload;

const PAGE_SIZES: [u64; 9] = [16, 32, 64, 128, 256, 512, 1024, 2048, 4096];
/// A table of twice the keys has twice the segments, so one this big can stand for any bigger.
const MOST_MODEL_KEYS: u64 = 1 << 17;

const MODEL_PAGES: u64 = 1 << 30;
const BIGGEST_KEPT: usize = 5;

/// The needs of all values at one page size.
#[derive(Clone, Copy, Serialize)]
pub struct Paging {
    pub page_size: u64,
    pub pages: u64,
    /// Records whose place takes more than a word to note.
    #[serde(skip)]
    listed: u64,
}

impl Paging {
    pub fn bytes(self) -> u64 {
        self.pages * self.page_size
    }

    /// The RAM for noting where those records are, in a tree whose nodes are half full.
    pub fn listing_bytes(self) -> u64 {
        2 * self.listed * size_of::<(u64, Location)>() as u64
    }
}

#[derive(Clone, Serialize)]
pub struct BigValue {
    pub database: u64,
    pub key: Key,
    pub kind: &'static str,
    pub bytes: u64,
}

pub struct Sizing {
    codec: Codec,
    keys_by_database: ahash::HashMap<u64, u64>,
    swapped_entry_bytes: u64,
    resident_entry_bytes: u64,
    pub payload_bytes: u64,
    pub record_bytes: u64,
    /// Of a checkpoint, with every value swapped.
    pub index_bytes: u64,
    pub pagings: [Paging; PAGE_SIZES.len()],
    pub values_in_parts: u64,
    /// The biggest first.
    pub biggest: Vec<BigValue>,
    payload: Vec<u8>,
    record: Vec<u8>,
}

pub struct Ram {
    /// With every value in the swap file, and with none.
    pub swapped: u64,
    pub resident: u64,
}

impl Sizing {
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            keys_by_database: Default::default(),
            swapped_entry_bytes: 0,
            resident_entry_bytes: 0,
            payload_bytes: 0,
            record_bytes: 0,
            index_bytes: 0,
            pagings: PAGE_SIZES.map(|page_size| Paging { page_size, pages: 0, listed: 0 }),
            values_in_parts: 0,
            biggest: Vec::new(),
            payload: Vec::new(),
            record: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        (database, key): (u64, &[u8]),
        mut value: Value,
        expires_at: Option<i64>,
        parts: &mut Parts<'_>,
    ) -> PartResult<()> {
        let (kind, bytes_before) = (value.kind().name(), self.payload_bytes);
        value.split_if_big(parts);
        if value.is_in_parts() {
            self.add_parts(&value, parts)?;
            self.add_directory(
                database,
                Entry::new(key, value.into(), expires_at, Access::default()),
            );
        } else {
            self.add_swappable(database, key, value, expires_at);
        }
        let bytes = self.payload_bytes - bytes_before;
        let rank = self.biggest.partition_point(|it| it.bytes >= bytes);
        if rank < BIGGEST_KEPT {
            self.biggest.insert(rank, BigValue { database, key: Key(key.into()), kind, bytes });
            self.biggest.truncate(BIGGEST_KEPT);
        }
        Ok(())
    }

    fn add_parts(&mut self, value: &Value, parts: &mut Parts<'_>) -> PartResult<()> {
        let texts = parts.long_texts().map_or(Vec::new(), |texts| texts.of_value(value));
        for layout in value.layouts().into_iter().chain(texts.iter().filter_map(Ranked::layout)) {
            for share in layout.shares(0..layout.element_count(), End::Front) {
                let id = share.part.id().expect("the value is in parts");
                let part = Value::String(parts.read(share.part)?.into());
                self.add_swappable(PARTS_DATABASE as u64, &id.key(), part, None);
                parts.make_room();
            }
        }
        Ok(())
    }

    fn add_directory(&mut self, database: u64, entry: Entry) {
        *self.keys_by_database.entry(database).or_default() += 1;
        self.values_in_parts += 1;
        self.swapped_entry_bytes += entry.total_bytes() as u64;
        self.resident_entry_bytes += entry.total_bytes() as u64;
        // The index has a row for each row of the directory, which is no bigger there.
        self.index_bytes += entry.total_bytes() as u64;
    }

    fn add_swappable(&mut self, database: u64, key: &[u8], value: Value, expires_at: Option<i64>) {
        *self.keys_by_database.entry(database).or_default() += 1;
        let (kind, payload) = payload::encode((&value).into(), &mut self.payload);
        let label = Label { database: database as usize, key, kind, order: 0 };
        self.record.clear();
        // Where compressing saves no page the server leaves it out, which takes as many pages.
        Record::append(&mut self.record, label, payload, self.codec, 1);
        self.payload_bytes += payload.len() as u64;
        self.record_bytes += self.record.len() as u64;

        let mut entry = Entry::new(key, value.into(), expires_at, Access::default());
        self.index_bytes += index_bytes(&entry, &mut self.payload);
        let (value_bytes, with_value) = (entry.value_bytes(), used_bytes());
        entry.begin_store(Ticket(0));
        entry.finish_store(Extent::from_id(ExtentId(0)));
        drop(entry.unload());
        let swapped = freed_by(entry);
        self.swapped_entry_bytes += swapped;
        self.resident_entry_bytes += with_value.saturating_sub(used_bytes()) as u64;

        for paging in &mut self.pagings {
            let geometry = Geometry { page_size: paging.page_size, pages: MODEL_PAGES };
            let run = Run { first: 0, count: geometry.pages_for(self.record.len()) };
            paging.pages += run.count;
            let location = Location { runs: Runs::One(run), stamp: 0, value_bytes };
            paging.listed += u64::from(ExtentId::direct(geometry, &location).is_none());
        }
    }

    pub fn keys(&self) -> u64 {
        let parts = self.keys_by_database.get(&(PARTS_DATABASE as u64));
        self.keys_by_database.values().sum::<u64>() - parts.unwrap_or(&0)
    }

    pub fn ram(&self) -> Ram {
        let tables: u64 = self.keys_by_database.values().map(|&keys| table_bytes(keys)).sum();
        Ram {
            swapped: tables + self.swapped_entry_bytes,
            resident: tables + self.resident_entry_bytes,
        }
    }
}

/// For a key that has been idle for a day, and whose record is in the middle of a big file.
fn index_bytes(entry: &Entry, scratch: &mut Vec<u8>) -> u64 {
    let runs = Runs::One(Run { first: MODEL_PAGES / 8, count: 1 });
    let location = Location { runs, stamp: 1 << 18, value_bytes: entry.value_bytes() };
    scratch.clear();
    let record = index::Record {
        database: 0,
        key: entry.key(),
        kind: entry.kind(),
        expires_at_ms: entry.expires_at(),
        fields_expire_at_ms: entry.fields_expire_at(),
        idle_centiseconds: 24 * 60 * 60 * 100,
        frequency: None,
        contents: Contents::Swapped(location),
    };
    record.put(scratch);
    scratch.len() as u64
}

fn freed_by<T>(owner: T) -> u64 {
    let before = used_bytes();
    drop(owner);
    before.saturating_sub(used_bytes()) as u64
}

/// The RAM of a table of this many keys, without the entries themselves.
fn table_bytes(keys: u64) -> u64 {
    let scale = keys.div_ceil(MOST_MODEL_KEYS).next_power_of_two();
    let hasher = KeyHasher::new(&mut fastrand::Rng::with_seed(0));
    let entry = |key: u64| Entry::new(&key.to_le_bytes(), b""[..].into(), None, Access::default());
    let mut table = Table::new(hasher.clone());
    for entry in (0..keys / scale).map(entry) {
        table.insert(hasher.hash(entry.key()), entry);
    }
    freed_by(table).saturating_sub(freed_by(entry(0)) * (keys / scale)) * scale
}
