//! What only other servers can hold: it is refused by name, or left out and listed.

use super::{Model, file_of, keys_of, load, reader};
use crate::rdb::format::CHECKSUM;
use crate::rdb::{Item, Omissions};
use crate::values::Value;

const JSON_MODULE: &[u8] = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";
/// One field of each sort: two integers, a float, a double and a string.
const MODULE_FIELDS: &[u8] = b"\x01\x07\x02\x07\x03abcd\x04abcdefgh\x05\x02{}\0";
/// As Redis 8.8 dumps one: a short string, an integer, a float and a string.
const ARRAY: &[u8] = b"\x04\x01\0\0\x03\x01z\x01\x01\x05\0\0\0\0\0\0\0\
    \x02\x02\0\0\0\0\0\0\xf8?\x03\0\x09xxxxxxxxx";
const EXPIRY: &[u8] = b"\xfc\0\0\0\0\0\0\0\x01";
const LAST_KEY: &[u8] = b"\0\x04last\x01v";

/// An empty stream of Redis 8.8, with these groups and producers.
fn stream(groups: &[u8], producers: &[u8]) -> Vec<u8> {
    [b"\x1b\x01k", &[0; 9][..], groups, b"\x3c\x3c", producers, b"\0\0"].concat()
}

#[test]
fn each_kind_is_refused_by_name_unless_it_may_be_left_out() {
    let id = 1_u128.to_be_bytes();
    let released = [b"\x01\x01g\0\0\0\x01", &id[..], &[0; 8], b"\0\0\x01", &id].concat();
    let cases: [(&[&[u8]], &str, bool); 6] = [
        (&[EXPIRY, b"\x07\x01k", JSON_MODULE, MODULE_FIELDS], "module type ReJSON-RL", false),
        (&[b"\xf7", JSON_MODULE, b"\x02\x01", MODULE_FIELDS], "state of the module", false),
        (&[b"\x1c\x01k", ARRAY], "arrays", false),
        (&[EXPIRY, b"\xf3\x01kmet", MODULE_FIELDS, b"\0\x01k\x01v"], "metadata", true),
        (&[&stream(b"\0", b"\x01\x01p\x01\x01i\x01\0")], "idempotent producers", true),
        (&[&stream(&released, b"\0")], "XNACK", true),
    ];
    for (records, name, keeps_key) in cases {
        let file = file_of("REDIS0014", &[&records.concat(), LAST_KEY]);
        let message = load(&file).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains("skip-unsupported-data"), "{message}");

        let mut reader = reader(&file).unwrap().omitting(Some(Omissions::keeping(9)));
        let mut items: Vec<_> = reader.by_ref().map(Result::unwrap).collect();
        let Some(Item::Key { key, metadata, .. }) = items.pop() else { panic!("{name}") };
        assert_eq!((&key[..], metadata.expires_at_ms), (&b"last"[..], None), "{name}");
        assert_eq!(items.len(), usize::from(keeps_key), "{name}");
        if let (Some(Item::Key { value: Value::Stream(it), .. }), "XNACK") = (items.pop(), name) {
            assert_eq!(it.group(b"g").unwrap().pending().len(), 1);
        }
        let omissions = reader.take_omissions();
        let [(kind, omitted)] = omissions.iter().collect::<Vec<_>>()[..] else { panic!("{name}") };
        assert!(kind.to_string().contains(name) && omitted.count == 1, "{kind}");

        for length in 0..file.len() {
            let cut =
                super::reader(&file[..length]).map(|it| it.omitting(Some(Omissions::default())));
            let items = cut.and_then(|reader| reader.collect::<Result<Vec<_>, _>>());
            assert!(items.is_err(), "{name}, cut at {length}");
        }
    }
}

#[test]
fn a_module_that_was_never_used_is_no_obstacle() {
    for fields in [&b"\0"[..], b"\x02\0\x05\0\0"] {
        let file = file_of("REDIS0015", &[b"\xf7", JSON_MODULE, b"\x02\x01", fields, LAST_KEY]);
        assert_eq!(load(&file).unwrap().len(), 1);
    }
}

#[test]
fn what_cannot_be_passed_over_is_refused_even_if_that_is_allowed() {
    for (magic, record, expected) in [
        ("REDIS0015", &b"\x21\x01k"[..], "GCRA"),
        ("REDIS0015", b"\x40\x01k", "unknown value type or opcode 64"),
        ("REDIS0014", b"\x07\x01k\x01\x09", "malformed module data"),
        ("VALKEY080", b"\xf3", "import of cluster slots"),
    ] {
        let file = file_of(magic, &[record]);
        let keys = keys_of(reader(&file).unwrap().omitting(Some(Omissions::keeping(0))));
        let message = keys.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn hashes_with_templates_are_read_as_ordinary_hashes() {
    let names = b"\x02\x01a\x01b";
    let names_listpack = b"\x0d\x0d\0\0\0\x02\0\x81a\x02\x81b\x02\xff";
    // The template's number, 7, and then the values.
    let listpack = b"\x0e\x0e\0\0\0\x03\0\x07\x01\x01\x01\x81x\x02\xff";
    let values = b"\x011\x01x";
    let expected = load(&file_of("REDIS0015", &[b"\x04\x01k\x02\x01a\x011\x01b\x01x"])).unwrap();
    for key in [[&b"\x1e\x01k"[..], listpack], [b"\x20\x01k\x07", values]] {
        let file = |id: &[u8]| file_of("REDIS0015", &[b"\xf2", id, names, &key.concat()]);
        assert_eq!(load(&file(b"\x07")).unwrap(), expected);
        assert!(load(&file(b"\x08")).unwrap_err().to_string().contains("hash template"));
    }
    for body in [[&b"\x1d\0"[..], names_listpack, listpack], [b"\x1f\x01", names, values]] {
        let covered = [&body.concat()[..], b"\x0f\0"].concat();
        for checksum in [crc_fast::checksum(CHECKSUM, &covered), 0] {
            let payload = [&covered[..], &checksum.to_le_bytes()].concat();
            let hash = Model::of(&super::restore(&payload).unwrap());
            assert_eq!(Some(&hash), expected.values().next().map(|(hash, _)| hash));
        }
    }
}
