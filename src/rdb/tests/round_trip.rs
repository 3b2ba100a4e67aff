//! What we write reads back the same.

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::values::SavedForm;

fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        20 => vec(any::<u8>(), 0..12),
        20 => any::<i64>().prop_map(|integer| (integer >> (integer & 63)).to_string().into_bytes()),
        1 => (vec(any::<u8>(), 1..9), 0..3000_usize).prop_map(|(unit, times)| unit.repeat(times)),
    ]
}

fn any_model() -> impl Strategy<Value = Model> {
    let score = prop_oneof![Just(f64::INFINITY), Just(f64::NEG_INFINITY), Just(1.0), any::<f64>()];
    prop_oneof![
        any_bytes().prop_map(Model::String),
        vec(any_bytes(), 1..200).prop_map(Model::List),
        btree_set(any_bytes(), 1..200).prop_map(Model::Set),
        btree_map(any_bytes(), any_bytes(), 1..200).prop_map(Model::Hash),
        btree_map(any_bytes(), score, 1..200).prop_map(Model::SortedSet),
    ]
}

fn any_metadata() -> impl Strategy<Value = KeyMetadata> {
    any::<(Option<i64>, Option<u64>, Option<u8>)>().prop_map(
        |(expires_at_ms, idle_seconds, frequency)| KeyMetadata {
            expires_at_ms,
            idle_seconds,
            frequency,
        },
    )
}

fn encoded(value: &Value) -> Vec<u8> {
    let mut encoded = Vec::new();
    ValueRef::Value(value).encode(&mut encoded);
    encoded
}

fn swapped(value: &Value) -> Value {
    let from_rdb = decode_value_as(&encoded(value), value.is_packed()).unwrap();
    if let Value::String(_) = value {
        return from_rdb;
    }
    let mut saved = Vec::new();
    value.save(&mut saved);
    let form = || if value.is_packed() { SavedForm::Packed } else { SavedForm::Large };
    assert!(Value::restore(value.kind(), form(), &saved[..saved.len() - 1]).is_none());
    let restored = Value::restore(value.kind(), form(), &saved).unwrap();
    assert_eq!(format!("{restored:?}"), format!("{from_rdb:?}"));
    restored
}

#[test]
fn a_swap_keeps_a_form_that_the_contents_no_longer_call_for() {
    let integers = [i64::MIN, -70_000, 3, 40_000].map(|integer| integer.to_string());
    for mut set in [Set::default(), Set::listpack(), Set::large()] {
        for integer in integers.iter().rev() {
            set.insert(&mut Parts::none(), integer.as_bytes()).unwrap();
            let value = Value::Set(set.clone());
            assert_eq!(format!("{:?}", swapped(&value)), format!("{value:?}"));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_value_keeps_its_contents_and_form(model in any_model()) {
        let value = model.to_value();
        let encoded = encoded(&value);
        prop_assert_eq!(&Model::of(&decode(&encoded).unwrap()), &model);
        // `Debug` shows the form and the order of iteration.
        prop_assert_eq!(format!("{:?}", swapped(&value)), format!("{value:?}"));
        let string = if let Model::String(string) = &model { Some(&string[..]) } else { None };
        prop_assert_eq!(crate::rdb::encode::string_in(&encoded), string);
    }

    #[test]
    fn a_file_keeps_its_keys(
        keys in btree_map((0..3_u64, any_bytes()), (any_model(), any_metadata()), 0..4),
        (compression, checksum, already_encoded) in any::<(bool, bool, bool)>(),
    ) {
        let mut writer = Writer::new(Vec::new(), WriterOptions { compression, checksum, version: Version::Redis70 }).unwrap();
        writer.aux("redis-ver", b"7.2.4").unwrap();
        for ((db, key), (model, metadata)) in &keys {
            let value = model.to_value();
            let encoded = encoded(&value);
            let value = if already_encoded { ValueRef::Encoded(&encoded) } else { ValueRef::Value(&value) };
            writer.select_db(*db).unwrap();
            writer.resize_hint(1, 0).unwrap();
            writer.key(key, value, *metadata).unwrap();
        }
        let file = writer.finish().unwrap();
        prop_assert_eq!(file.ends_with(&[0; 8]), !checksum);
        prop_assert_eq!(load(&file).unwrap(), keys);
    }
}

#[test]
fn strings_longer_than_the_buffers_survive_and_shrink_when_compressed() {
    let strings = [131_071, 131_072, 5, 400_000, 131_073].map(|len| vec![len as u8; len]);
    for compression in [false, true] {
        let options = WriterOptions { compression, checksum: true, version: Version::Redis70 };
        let mut writer = Writer::new(Vec::new(), options).unwrap();
        for (key, string) in (0..).zip(&strings) {
            let encoded = encoded(&Value::String(string.clone()));
            writer.key(&[key], ValueRef::Encoded(&encoded), KeyMetadata::default()).unwrap();
        }
        let file = writer.finish().unwrap();
        assert_eq!(file.len() < 10_000, compression);
        let loaded = load(&file).unwrap().into_values().map(|(model, _)| model);
        assert!(loaded.eq(strings.clone().map(Model::String)));
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let mut disk = [0; 20];
    let options = WriterOptions { compression: true, checksum: true, version: Version::Redis70 };
    let mut writer = Writer::new(&mut disk[..], options).unwrap();
    writer.key(b"key", ValueRef::String(b"value"), KeyMetadata::default()).unwrap();
    assert_eq!(writer.finish().unwrap_err().kind(), std::io::ErrorKind::WriteZero);
}
