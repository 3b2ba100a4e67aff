//! Hand-made samples of what the fixtures lack.

use super::*;

/// The ziplist `["ab", 5]`, as a string.
const ZIPLIST: &[u8] = b"\x11\x11\0\0\0\x0e\0\0\0\x02\0\0\x02ab\x04\xf6\xff";

fn decoded(parts: &[&[u8]]) -> Model {
    Model::of(&decode(&parts.concat()).unwrap())
}

fn list(elements: &[&str]) -> Model {
    Model::List(elements.iter().map(|element| element.as_bytes().to_vec()).collect())
}

#[test]
fn a_list_of_ziplists_may_have_empty_nodes() {
    let empty = b"\x0b\x0b\0\0\0\x0a\0\0\0\0\0\xff";
    assert_eq!(decoded(&[b"\x0e\x03", ZIPLIST, empty, ZIPLIST]), list(&["ab", "5", "ab", "5"]));
}

#[test]
fn a_list_mixes_plain_and_packed_nodes() {
    let listpack = b"\x0d\x0d\0\0\0\x02\0\x81a\x02\xdf\xff\x02\xff";
    assert_eq!(decoded(&[b"\x12\x02\x01\x05plain\x02", listpack]), list(&["plain", "a", "-1"]));
}

#[test]
fn a_listpack_link_may_be_padded() {
    let element = "x".repeat(16_378);
    for link in [&b"\0\xff\xff"[..], b"\x7f\xff"] {
        let size = (16_390 + link.len() as u32).to_le_bytes();
        let listpack = [&size[..], b"\x01\0\xf0\xfa\x3f\0\0", element.as_bytes(), link, b"\xff"];
        let mut node = Vec::new();
        let Ok(()) = node.put_string(&listpack.concat());
        assert_eq!(decoded(&[b"\x12\x01\x02", &node]), list(&[&element]));
    }
}

#[test]
fn a_zipmap_value_may_be_padded() {
    let pairs = [(b"a".to_vec(), b"b".to_vec()), (b"c".to_vec(), vec![])];
    let zipmap = b"\x09\x0d\x02\x01a\x01\x02b??\x01c\0\0\xff";
    assert_eq!(decoded(&[zipmap]), Model::Hash(pairs.into()));
}

#[test]
fn access_data_belongs_to_the_next_key_only() {
    let records: [&[u8]; 3] = [b"\xf8\x41\0\0\x01a\0", b"\xf9\x07\0\x01b\0", b"\0\x01c\0"];
    let loaded = load(&file_of("REDIS0009", &records)).unwrap();
    let access = loaded.values().map(|(_, metadata)| (metadata.idle_seconds, metadata.frequency));
    assert_eq!(Vec::from_iter(access), [(Some(256), None), (None, Some(7)), (None, None)]);
}

#[test]
fn libraries_and_empty_keys_are_reported_and_slot_sizes_passed_over() {
    let file = file_of("REDIS0012", &[b"\xf5\x04code", b"\xfe\x03\xf4\x05\x01\0", b"\x02\x01k\0"]);
    let items: Vec<_> = reader(&file).unwrap().map(Result::unwrap).collect();
    let [Item::FunctionLibrary(code), Item::EmptyKey { db: 3, key }] = &items[..] else {
        panic!("{items:?}");
    };
    assert_eq!((&code[..], &key[..]), (&b"code"[..], &b"k"[..]));
}

#[test]
fn what_we_cannot_hold_is_named() {
    let cases: [(&str, &[&[u8]], &str); 2] =
        [("REDIS0016", &[], "version 16"), ("*2\r\n$6\r\nS", &[], "not an RDB file")];
    for (magic, records, expected) in cases {
        let message = load(&file_of(magic, records)).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
