//! Files written by real servers.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::*;

fn bytes(json: &Json) -> Vec<u8> {
    match json.as_str() {
        Some(text) => text.into(),
        None => BASE64_STANDARD.decode(json["base64"].as_str().unwrap()).unwrap(),
    }
}

fn model(entry: &Json) -> Model {
    let items = || entry["value"].as_array().unwrap().iter();
    let score = |json: &Json| json.as_str().unwrap().parse().unwrap();
    match entry["type"].as_str().unwrap() {
        "string" => Model::String(bytes(&entry["value"])),
        "list" => Model::List(items().map(bytes).collect()),
        "set" => Model::Set(items().map(bytes).collect()),
        "hash" => Model::Hash(items().map(|pair| (bytes(&pair[0]), bytes(&pair[1]))).collect()),
        _ => Model::SortedSet(items().map(|pair| (bytes(&pair[0]), score(&pair[1]))).collect()),
    }
}

#[test]
fn every_dump_holds_what_its_server_reported() {
    for server in SERVERS {
        let expected: Json = serde_json::from_slice(&fixture(server, "expected.json")).unwrap();
        let mut loaded = load(&fixture(server, "dump.rdb")).unwrap();
        for (db, entries) in expected["databases"].as_object().unwrap() {
            for entry in entries.as_array().unwrap() {
                let place = format!("{server}, database {db}, key {}", entry["key"]);
                let (value, metadata) =
                    loaded.remove(&(db.parse().unwrap(), bytes(&entry["key"]))).expect(&place);
                assert_eq!(value, model(entry), "{place}");
                assert_eq!(metadata.expires_at_ms, entry["expire_at_ms"].as_i64(), "{place}");
            }
        }
        assert_eq!(loaded, Keys::new(), "{server}");
    }
}

#[test]
fn what_follows_a_preamble_stays_readable() {
    let commands = fixture("redis-7.0.15", "rewritten.aof").repeat(4);
    for server in SERVERS {
        let dump = fixture(server, "dump.rdb");
        let file = [&dump[..], &commands].concat();
        assert!(has_magic(&file) && !has_magic(&commands));
        let mut reader = reader(&file).unwrap();
        reader.try_for_each(|item| item.map(drop)).unwrap();
        assert_eq!(reader.offset(), dump.len() as u64);
        let mut rest = Vec::new();
        reader.into_rest().read_to_end(&mut rest).unwrap();
        assert!(rest == commands, "{server}");
    }
}

#[test]
fn short_reads_change_nothing() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            (&mut self.0).take(3).read(buffer)
        }
    }
    let dump = fixture("redis-8.8", "dump.rdb");
    let reader = Reader::new(Trickle(&dump), dump.len() as u64, &Limits::default()).unwrap();
    assert_eq!(keys_of(reader).unwrap(), load(&dump).unwrap());
}
