//! Tests of the codec as a whole, and what they share.

mod damage;
mod fixtures;
mod foreign;
mod round_trip;
mod samples;
mod streams;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use super::format::{CHECKSUM, value_type};
use super::sink::Sink;
use super::source::Source;
use super::*;
use crate::values::{End, Hash, Limits, List, Parts, Ranked, Set, SortedSet, Text, Value};

const SERVERS: [&str; 6] =
    ["redis-2.2.15", "redis-2.4.18", "redis-2.8.24", "redis-7.0.15", "redis-8.8", "valkey-9.1"];

/// A value as the standard library would hold it.
#[derive(Clone, Debug, PartialEq)]
enum Model {
    String(Vec<u8>),
    List(Vec<Vec<u8>>),
    Set(BTreeSet<Vec<u8>>),
    Hash(BTreeMap<Vec<u8>, Vec<u8>>),
    SortedSet(BTreeMap<Vec<u8>, f64>),
}

impl Model {
    fn of(value: &Value) -> Self {
        match value {
            Value::Stream(_) => unreachable!("streams have tests of their own"),
            Value::String(_) | Value::LongString(_) => {
                let text = Text::of(value).unwrap();
                Self::String(text.gather(&mut Parts::none(), 0..text.len()).unwrap().into())
            }
            Value::List(list) => Self::List(collect(list, |element| element.to_vec())),
            Value::Set(set) => Self::Set(collect(set, |member| member.to_vec())),
            Value::Hash(hash) => {
                Self::Hash(collect(hash, |it| (it.name.to_vec(), it.value.to_vec())))
            }
            Value::SortedSet(set) => {
                Self::SortedSet(collect(set, |(member, score)| (member.to_vec(), score)))
            }
        }
    }

    fn to_value(&self) -> Value {
        let limits = Limits::default();
        let parts = &mut Parts::Whole(&limits);
        match self {
            Self::String(string) => Value::String(string.clone()),
            Self::List(elements) => {
                let mut list = List::default();
                list.extend(parts, End::Back, elements).unwrap();
                Value::List(list)
            }
            Self::Set(members) => {
                let mut set = Set::default();
                set.extend(parts, members).unwrap();
                Value::Set(set)
            }
            Self::Hash(pairs) => {
                let mut hash = Hash::default();
                hash.extend(parts, pairs).unwrap();
                Value::Hash(hash)
            }
            Self::SortedSet(scores) => {
                let mut set = SortedSet::default();
                set.extend(parts, scores.iter().map(|(member, score)| (member, *score))).unwrap();
                Value::SortedSet(set)
            }
        }
    }
}

fn collect<V: Ranked, T, All: FromIterator<T>>(value: &V, plain: impl Fn(V::Item<'_>) -> T) -> All {
    let mut all = Vec::new();
    value
        .visit(&mut Parts::none(), 0..value.size(), End::Front, |item| all.push(plain(item)))
        .unwrap();
    all.into_iter().collect()
}

fn decode(encoded: &[u8]) -> Result<Value, RdbError> {
    decode_value(encoded, &mut Parts::Whole(&Limits::default()))
}

fn restore(payload: &[u8]) -> Result<Value, RestoreError> {
    restore_payload(payload, &mut Parts::Whole(&Limits::default()), None)
}

/// By database and name.
type Keys = BTreeMap<(u64, Vec<u8>), (Model, KeyMetadata)>;

fn fixture(server: &str, name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/dumps/{server}/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

/// A file of these records, with no checksum computed.
fn file_of(magic: &str, records: &[&[u8]]) -> Vec<u8> {
    [magic.as_bytes(), &records.concat(), b"\xff\0\0\0\0\0\0\0\0"].concat()
}

fn reader(file: &[u8]) -> Result<Reader<&[u8]>, LoadError> {
    Reader::new(file, file.len() as u64, &Limits::default())
}

fn keys_of(reader: Reader<impl Read>) -> Result<Keys, LoadError> {
    let mut keys = Keys::new();
    for item in reader {
        if let Item::Key { db, key, value, metadata } = item? {
            keys.insert((db, key), (Model::of(&value), metadata));
        }
    }
    Ok(keys)
}

fn load(file: &[u8]) -> Result<Keys, LoadError> {
    keys_of(reader(file)?)
}

fn refusal(encoded: &[u8]) -> String {
    decode(encoded).unwrap_err().to_string()
}
