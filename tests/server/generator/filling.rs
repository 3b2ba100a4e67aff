//! Makes an episode's values big enough for tiny parts.

use fastrand::Rng;
use pagedis::commands::Family;

use super::vocabulary::SAMPLES;
use super::{Words, words};

/// Any value of over 1 kB is in parts, and a reply of over 4 kB is sent bit by bit.
pub const TINY_PARTS: &str = "--vm-part-size 128";

/// Adds to the keys that commands of `family` mostly get, or to some keys if they get any.
pub fn commands(rng: &mut Rng, family: Family) -> Vec<Words> {
    let mut lines = vec![
        "CONFIG SET list-max-listpack-size 2 hash-max-listpack-entries 2 set-max-intset-entries 2 \
         set-max-listpack-entries 2 zset-max-listpack-entries 2 stream-node-max-entries 3"
            .to_string(),
    ];
    for sample in SAMPLES {
        for key in sample.keys() {
            if sample.family == family
                || rng.u8(..if family == Family::Generic { 3 } else { 20 }) == 0
            {
                lines.extend(fill(rng, sample.name, &key));
            }
        }
    }
    lines.iter().map(|line| words(line)).collect()
}

fn fill(rng: &mut Rng, sample: &str, key: &str) -> Vec<String> {
    let count = if rng.u8(..3) == 0 { 130 } else { 35 };
    // Names sort among those that requests use, and two keys have some of them in common.
    let name = |rng: &mut Rng| format!("{}{:-<36}", rng.char('a'..='d'), rng.u8(..100));
    let mut repeat = |start: &str, times, item: &dyn Fn(&mut Rng) -> String| {
        let items: Vec<_> = (0..times).map(|_| item(rng)).collect();
        format!("{start} {key} {}", items.join(" "))
    };
    let integer = |rng: &mut Rng| rng.i64(-1 << 40..1 << 40).to_string();
    match sample {
        "text" => vec![format!("APPEND {key} {}", name(rng).repeat(count))],
        "bits" => {
            vec![repeat("BITFIELD", 9, &|rng| format!("SET u8 {} 165", rng.usize(..count * 400)))]
        }
        "sketch" => vec![repeat("PFADD", count, &name)],
        "list" => vec![repeat("RPUSH", count / 2, &name), repeat("LPUSH", count / 2, &name)],
        "numbers" => vec![repeat("RPUSH", count * 4, &integer)],
        "hash" => vec![repeat("HSET", count, &|rng| format!("{} {}", name(rng), rng.u8(..)))],
        "set" => vec![repeat("SADD", count, &name)],
        "integers" => vec![repeat("SADD", count * 3, &integer)],
        "zset" => vec![repeat("ZADD", count, &|rng| format!("{} {}", rng.i8(-2..5), name(rng)))],
        "lex" => vec![repeat("ZADD", count, &|rng| format!("0 {}", name(rng)))],
        "places" => vec![repeat("GEOADD", count, &|rng| {
            format!("{:.4} {:.4} {}", 10.0 + rng.f64(), 10.0 + rng.f64(), name(rng))
        })],
        "stream" => {
            let entries = (0..count).map(|_| format!("XADD {key} 3-* a {}", name(rng)));
            let read = format!("XREADGROUP GROUP G D COUNT {} STREAMS {key} >", count / 2);
            entries.chain([read]).collect()
        }
        _ => Vec::new(),
    }
}
