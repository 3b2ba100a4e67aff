//! Plays the saver: reads a snapshot's batches late and out of order, and keeps what they held.

use std::collections::{BTreeMap, BTreeSet};

use pagedis::rdb::{Item, KeyMetadata, Reader, ValueRef, Version, Writer, WriterOptions};
use pagedis::store::{Batch, Saved, Store};
use pagedis::values::{Limits, Value};
use pagedis::vm::payload::Unpacker;

/// For each database and key, its expiry and its value, or `None` if that cannot be read.
pub type Contents = BTreeMap<(usize, Vec<u8>), (Option<i64>, Option<Vec<u8>>)>;

/// RDB's opcode with which each value in parts begins, and none of its later stretches does.
const SELECT_DB: u8 = 0xfe;

/// Some of a value in parts.
enum Stretch {
    First(Vec<u8>),
    Next(Vec<u8>),
    Damaged(usize, Vec<u8>),
}

pub struct Saver {
    began_ms: i64,
    saved: Contents,
    /// Each with its index in `stretches`.
    batches: Vec<(usize, Batch)>,
    /// For each batch, in the order in which they were taken.
    stretches: Vec<Vec<Stretch>>,
}

impl Saver {
    pub fn begin(store: &mut Store) -> Self {
        store.begin_snapshot();
        let began_ms = store.now.unix_ms();
        Self { began_ms, saved: Contents::new(), batches: Vec::new(), stretches: Vec::new() }
    }

    /// Takes a batch or reads one. Returns the contents once the snapshot is complete.
    pub fn step(&mut self, store: &mut Store, random: &mut fastrand::Rng) -> Option<Contents> {
        if self.batches.is_empty() || random.bool() {
            if let Some(batch) = store.take_batch() {
                self.batches.push((self.stretches.len(), batch));
                self.stretches.push(Vec::new());
            }
        } else {
            let (index, mut batch) = self.batches.swap_remove(random.usize(..self.batches.len()));
            let keep = |key: Saved<'_>| {
                self.keep(index, key);
                Ok::<_, ()>(())
            };
            batch
                .read(store.vm().map(|vm| vm.disk()), &mut Unpacker::new(random.bool()), keep)
                .unwrap();
            store.give_back(batch);
        }
        store.is_snapshot_complete().then(|| {
            store.end_snapshot();
            self.join_stretches();
            self.saved.retain(|_, (expiry, _)| expiry.is_none_or(|it| it >= self.began_ms));
            std::mem::take(&mut self.saved)
        })
    }

    fn keep(&mut self, batch: usize, saved: Saved<'_>) {
        let stretch = match saved {
            Saved::Key { database, key, metadata, value } => {
                return self.keep_key(database, key, metadata.expires_at_ms, Some(value));
            }
            Saved::Damaged { database, key, .. } => Stretch::Damaged(database, key.into()),
            Saved::Raw(bytes @ [SELECT_DB, ..]) => Stretch::First(bytes.into()),
            Saved::Raw(bytes) => Stretch::Next(bytes.into()),
            Saved::Part { format, bytes, offsets } => {
                let mut encoded = Vec::new();
                let Ok(()) = format.put(bytes, offsets, &mut encoded);
                Stretch::Next(encoded)
            }
        };
        self.stretches[batch].push(stretch);
    }

    /// Keeps the values in parts, and the keys that could not be read.
    fn join_stretches(&mut self) {
        let mut values: Vec<Option<Vec<u8>>> = Vec::new();
        let mut damaged = BTreeSet::new();
        for stretch in std::mem::take(&mut self.stretches).into_iter().flatten() {
            match (stretch, values.last_mut()) {
                (Stretch::First(bytes), _) => values.push(Some(bytes)),
                (Stretch::Next(bytes), Some(Some(value))) => value.extend(bytes),
                (Stretch::Next(_), last) => assert!(last.is_some(), "a stretch of no value"),
                (Stretch::Damaged(database, key), last) => {
                    // Whole values come before any that is in parts.
                    if let Some(value) = last {
                        *value = None;
                    }
                    damaged.insert((database, key));
                }
            }
        }
        for (database, key) in damaged {
            self.keep_key(database, &key, None, None);
        }
        for bytes in values.into_iter().flatten() {
            let (database, key, value, metadata) = read_back(|writer| writer.raw(&bytes));
            self.keep_key(database, &key, metadata.expires_at_ms, Some(ValueRef::Value(&value)));
        }
    }

    fn keep_key(
        &mut self,
        database: usize,
        key: &[u8],
        expiry: Option<i64>,
        value: Option<ValueRef<'_>>,
    ) {
        let write = |value| read_back(|writer| writer.key(key, value, KeyMetadata::default()));
        let value = value.map(|value| plain_form(write(value).2));
        let earlier = self.saved.insert((database, key.into()), (expiry, value));
        assert!(earlier.is_none(), "a key was saved twice");
    }
}

/// The database, name, value and metadata of the one key that `write` puts in a dump.
fn read_back(
    write: impl FnOnce(&mut Writer<Vec<u8>>) -> std::io::Result<()>,
) -> (usize, Vec<u8>, Value, KeyMetadata) {
    let options = WriterOptions { compression: false, checksum: false, version: Version::Redis74 };
    let mut writer = Writer::new(Vec::new(), options).unwrap();
    write(&mut writer).unwrap();
    let file = writer.finish().unwrap();
    let reader = Reader::new(&file[..], file.len() as u64, &Limits::default()).unwrap();
    let mut keys = reader.filter_map(|item| match item.unwrap() {
        Item::Key { db, key, value, metadata } => Some((db as usize, key, value, metadata)),
        _ => None,
    });
    let key = keys.next().unwrap();
    assert!(keys.next().is_none(), "one value was saved as several keys");
    key
}

/// The same for equal values, whatever order their members are kept in.
fn plain_form(value: Value) -> Vec<u8> {
    let text = match value {
        Value::String(string) => return string,
        Value::Hash(_) | Value::Set(_) => {
            let text = format!("{value:?}");
            let mut members: Vec<_> = text.split([',', '[', ']']).map(str::trim).collect();
            members.sort_unstable();
            members.join(" ")
        }
        ordered => format!("{ordered:?}"),
    };
    text.into()
}

/// All that a store holds now.
pub fn contents(store: &mut Store) -> Contents {
    let mut saver = Saver::begin(store);
    let mut random = fastrand::Rng::with_seed(0);
    std::iter::repeat_with(|| saver.step(store, &mut random)).flatten().next().unwrap()
}

#[track_caller]
pub fn assert_same(what: &str, found: &Contents, expected: &Contents, may_be_unreadable: bool) {
    for name @ (database, key) in expected.keys().chain(found.keys()) {
        let is_unreadable = matches!(found.get(name), Some((_, None)));
        let is_right = found.get(name) == expected.get(name)
            || is_unreadable && may_be_unreadable && expected.contains_key(name);
        assert!(is_right, "{what} is wrong about {} in {database}", key.escape_ascii());
    }
}
