//! Plays the saver: reads a snapshot's batches late and out of order, and keeps what they held.

use std::collections::BTreeMap;

use pagedis::rdb;
use pagedis::store::{Batch, Saved, Store};
use pagedis::values::{Limits, Parts, Value};
use pagedis::vm::payload::Unpacker;

/// For each database and key, its expiry and its value, or `None` if that cannot be read.
pub type Contents = BTreeMap<(usize, Vec<u8>), (Option<i64>, Option<Vec<u8>>)>;

pub struct Saver {
    began_ms: i64,
    saved: Contents,
    batches: Vec<Batch>,
}

impl Saver {
    pub fn begin(store: &mut Store) -> Self {
        store.begin_snapshot();
        Self { began_ms: store.now.unix_ms(), saved: Contents::new(), batches: Vec::new() }
    }

    /// Takes a batch or reads one. Returns the contents once the snapshot is complete.
    pub fn step(&mut self, store: &mut Store, random: &mut fastrand::Rng) -> Option<Contents> {
        if self.batches.is_empty() || random.bool() {
            self.batches.extend(store.take_batch());
        } else {
            let mut batch = self.batches.swap_remove(random.usize(..self.batches.len()));
            let keep = |key: Saved<'_>| {
                self.keep(key);
                Ok::<_, ()>(())
            };
            batch
                .read(store.vm().map(|vm| vm.disk()), &mut Unpacker::new(random.bool()), keep)
                .unwrap();
            store.give_back(batch);
        }
        store.is_snapshot_complete().then(|| {
            store.end_snapshot();
            self.saved.retain(|_, (expiry, _)| expiry.is_none_or(|it| it >= self.began_ms));
            std::mem::take(&mut self.saved)
        })
    }

    fn keep(&mut self, saved: Saved<'_>) {
        let (database, key, expiry, value) = match saved {
            Saved::Key { database, key, metadata, value } => {
                (database, key, metadata.expires_at_ms, Some(value))
            }
            Saved::Damaged { database, key, .. } => (database, key, None, None),
            Saved::Raw(_) | Saved::Part { .. } => panic!("no collection is big enough for parts"),
        };
        let value = value.map(|value| {
            let mut encoded = Vec::new();
            value.encode(&mut encoded);
            plain_form(rdb::decode_value(&encoded, &mut Parts::Whole(&Limits::default())).unwrap())
        });
        let earlier = self.saved.insert((database, key.into()), (expiry, value));
        assert!(earlier.is_none(), "a key was saved twice");
    }
}

/// The same for equal values, whatever order their members are kept in.
fn plain_form(value: Value) -> Vec<u8> {
    let text = match value {
        Value::String(string) => return string,
        Value::Hash(_) | Value::Set(_) => {
            let text = format!("{value:?}");
            let mut members: Vec<_> = text.split([',', '{', '}']).map(str::trim).collect();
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
