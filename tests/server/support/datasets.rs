//! All that a server holds, to compare with what it held before or with a fixture.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;

use super::{Client, Reply, encode};

pub const FIXTURES: [&str; 6] =
    ["redis-2.2.15", "redis-2.4.18", "redis-2.8.24", "redis-7.0.15", "redis-8.8", "valkey-9.1"];

#[derive(Debug, PartialEq, Eq)]
pub struct Key {
    kind: String,
    /// Sorted, unless they have an order of their own. A field or member has its value after it.
    rows: Vec<Vec<Vec<u8>>>,
    expires_at_ms: Option<i64>,
    field_deadlines: Vec<i64>,
}

pub type Dataset = BTreeMap<(usize, Vec<u8>), Key>;

pub fn fixture(server: &str, name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures/dumps", server, name].iter().collect()
}

fn normal_score(text: &[u8]) -> Vec<u8> {
    (str::from_utf8(text).unwrap().parse::<f64>().unwrap() + 0.0).to_string().into()
}

fn key_of(kind: String, words: Vec<Vec<u8>>, expires_at_ms: Option<i64>) -> Key {
    let width = if ["hash", "zset"].contains(&&*kind) { 2 } else { 1 };
    let mut rows: Vec<_> = words.chunks(width).map(<[_]>::to_vec).collect();
    match &*kind {
        "hash" | "set" => rows.sort(),
        "zset" => rows.iter_mut().for_each(|row| row[1] = normal_score(&row[1])),
        _ => {}
    }
    Key { kind, rows, expires_at_ms, field_deadlines: Vec::new() }
}

fn words_of(reply: &Reply) -> Vec<Vec<u8>> {
    match reply {
        Reply::Bulk(bytes) => vec![bytes.clone()],
        _ => reply.items().iter().flat_map(words_of).collect(),
    }
}

impl Client {
    /// When each field of a hash expires, in the order of their names. Empty if none does, or if the
    /// server is too old for any to.
    pub fn field_deadlines(&mut self, key: &[u8]) -> Vec<i64> {
        let mut names = words_of(&self.call(&[b"HKEYS", key]));
        names.sort();
        let count = names.len().to_string();
        let start = [b"HPEXPIRETIME", key, b"FIELDS", count.as_bytes()].into_iter();
        let Reply::Many(_, times) =
            self.call(&Vec::from_iter(start.chain(names.iter().map(|it| &it[..]))))
        else {
            return Vec::new();
        };
        let times: Vec<_> = times.iter().map(Reply::integer).collect();
        if times.iter().any(|&time| time != -1) { times } else { Vec::new() }
    }
}

/// Leaves database 0 selected.
pub fn held_by(client: &mut Client) -> Dataset {
    let mut dataset = Dataset::new();
    for database in (0..16).rev() {
        client.expect(&format!("SELECT {database}"), "+OK");
        for key in words_of(&client.run("KEYS *")) {
            let kind = client.call(&[b"TYPE", &key]).text();
            let words = words_of(&match &*kind {
                "string" => client.call(&[b"GET", &key]),
                "list" => client.call(&[b"LRANGE", &key, b"0", b"-1"]),
                "set" => client.call(&[b"SMEMBERS", &key]),
                "hash" => client.call(&[b"HGETALL", &key]),
                _ => client.call(&[b"ZRANGE", &key, b"0", b"-1", b"WITHSCORES"]),
            });
            // Old servers do not have this command.
            let expiry = match client.call(&[b"PEXPIRETIME", &key]) {
                Reply::Integer(at @ 0..) => Some(at),
                _ => None,
            };
            let field_deadlines =
                if kind == "hash" { client.field_deadlines(&key) } else { Vec::new() };
            dataset.insert((database, key), Key { field_deadlines, ..key_of(kind, words, expiry) });
        }
    }
    dataset
}

pub fn expected_of(server: &str) -> Dataset {
    fn words(json: &Json) -> Vec<Vec<u8>> {
        match json {
            Json::String(text) => vec![text.clone().into()],
            Json::Array(items) => items.iter().flat_map(words).collect(),
            _ => vec![BASE64_STANDARD.decode(json["base64"].as_str().unwrap()).unwrap()],
        }
    }
    let json = fs::read(fixture(server, "expected.json")).unwrap();
    let (json, mut dataset): (Json, _) = (serde_json::from_slice(&json).unwrap(), Dataset::new());
    for (database, entries) in json["databases"].as_object().unwrap() {
        for entry in entries.as_array().unwrap() {
            let kind = entry["type"].as_str().unwrap().into();
            let key = key_of(kind, words(&entry["value"]), entry["expire_at_ms"].as_i64());
            dataset.insert((database.parse().unwrap(), words(&entry["key"]).concat()), key);
        }
    }
    dataset
}

/// Names the first key that differs, since whole datasets are too long to print.
#[track_caller]
pub fn assert_holds(client: &mut Client, expected: &Dataset) {
    let held = held_by(client);
    for place @ (database, key) in expected.keys().chain(held.keys()) {
        assert!(held.get(place) == expected.get(place), "{} in {database}", key.escape_ascii());
    }
}

/// Sends all the commands at once, and checks that none fails.
#[track_caller]
pub fn pipeline(client: &mut Client, lines: &[String]) {
    let request = |line: &String| encode(&pagedis::words::split(line.as_bytes()).unwrap());
    client.send_raw(&lines.iter().map(request).collect::<Vec<_>>().concat());
    for line in lines {
        let reply = client.receive();
        assert!(!matches!(reply, Reply::Error(_)), "{line}: {reply}");
    }
}

/// Writes of every kind to a few hundred keys in three databases.
pub fn random_writes(random: &mut fastrand::Rng, count: usize) -> Vec<String> {
    let write = |_| {
        let (key, other, number) = (random.u8(..60), random.u8(..60), random.u8(..));
        let text = "abc".repeat([1, 10, 500, 10_000][random.usize(..7) / 2]) + &number.to_string();
        let any = format!("{}{key}", random.choice(["s", "l", "h", "t", "z"]).unwrap());
        match random.u8(..17) {
            0 | 1 => format!("SET s{key} {text}"),
            2 => format!("APPEND s{key} {text}"),
            3 | 4 => format!("RPUSH l{key} {number} {text}"),
            5 => format!("LMOVE l{key} l{other} LEFT RIGHT"),
            6 => format!("HSET h{key} {number} {text}"),
            7 => format!("SADD t{key} {number} {other}"),
            8 => format!("SPOP t{key}"),
            9 => format!("ZINCRBY z{key} 0.{number} {other}"),
            10 => format!("DEL {any}"),
            11 => format!("EXPIRE {any} 10{number}000"),
            12 => format!("PERSIST {any}"),
            13 => format!("MOVE {any} 3"),
            14 => format!("COPY s{key} s{other}x REPLACE"),
            15 => format!("SELECT {}", number % 3),
            _ => format!("SWAPDB {} {}", key % 4, other % 4),
        }
    };
    (0..count).map(write).collect()
}

/// Writes that set, keep and drop the expiry of fields, in hashes from tiny to many parts.
pub fn random_field_writes(random: &mut fastrand::Rng, count: usize) -> Vec<String> {
    let write = |_| {
        let (key, field, seconds) = (random.u8(..8), random.u8(..60), random.u32(100_000..900_000));
        let text = "v".repeat([3, 100, 5_000][usize::from(key % 3)]);
        match random.u8(..10) {
            0..4 => format!("HSETEX f{key} EX {seconds} FIELDS 2 {field} {text} x{field} 1"),
            4 => format!("HSETEX f{key} KEEPTTL FIELDS 1 {field} {text}"),
            5 => format!("HSET f{key} {field} {text}"),
            6 => format!("HEXPIRE f{key} {seconds} LT FIELDS 2 {field} missing"),
            7 => format!("HGETEX f{key} PERSIST FIELDS 1 {field}"),
            8 => format!("HINCRBYFLOAT f{key} x{field} 0.5"),
            _ => format!("HGETDEL f{key} FIELDS 1 {field}"),
        }
    };
    (0..count).map(write).collect()
}
