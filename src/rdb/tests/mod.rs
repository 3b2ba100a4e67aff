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
use crate::values::{Hash, Limits, List, Set, SortedSet, Value};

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
            Value::String(string) => Self::String(string.clone()),
            Value::List(list) => Self::List(list.iter().map(|element| element.to_vec()).collect()),
            Value::Set(set) => Self::Set(set.iter().map(|member| member.to_vec()).collect()),
            Value::Hash(hash) => Self::Hash(
                hash.iter().map(|(name, value)| (name.to_vec(), value.to_vec())).collect(),
            ),
            Value::SortedSet(set) => Self::SortedSet(
                set.iter().map(|(member, score)| (member.to_vec(), score)).collect(),
            ),
        }
    }

    fn to_value(&self) -> Value {
        let limits = &Limits::default();
        match self {
            Self::String(string) => Value::String(string.clone()),
            Self::List(elements) => {
                let mut list = List::default();
                elements.iter().for_each(|element| list.push_back(element, limits));
                Value::List(list)
            }
            Self::Set(members) => {
                let mut set = Set::default();
                set.extend(members, limits);
                Value::Set(set)
            }
            Self::Hash(pairs) => {
                let mut hash = Hash::default();
                hash.extend(pairs, limits);
                Value::Hash(hash)
            }
            Self::SortedSet(scores) => {
                let mut set = SortedSet::default();
                set.extend(scores.iter().map(|(member, score)| (member, *score)), limits);
                Value::SortedSet(set)
            }
        }
    }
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
    decode_value(encoded, &Limits::default()).unwrap_err().to_string()
}
