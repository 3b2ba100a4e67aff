//! Streams: what each layout keeps, and what is refused.

use super::*;
use crate::values::Stream;
use crate::values::stream::{Delivery, Group, Id};

fn sample() -> Value {
    let (mut stream, mut group) = (Stream::default(), Group::new(Id::from(3), Some(3)));
    let limits = Limits { stream_max_entries: 3, ..Limits::default() };
    let parts = &mut Parts::Whole(&limits);
    let entries = ["a 1 b -5000", "a x b 70000", "c 9223372036854775807", "a 1 b 2"];
    for (id, words) in (1..).map(Id::from).zip(entries) {
        stream
            .log
            .append(parts, id, words.split(' ').map(str::as_bytes).collect::<Vec<_>>().into_iter())
            .unwrap();
        let (owner, _) = group.enrol(&words.as_bytes()[..1], 7);
        group.assign(parts, id, Delivery { owner, time: 5, count: 2 }).unwrap();
    }
    stream.add_group(parts, b"g", group);
    Value::Stream(stream.into())
}

fn portable(value: &Value) -> Vec<u8> {
    let mut encoded = Vec::new();
    ValueRef::Value(value).encode(&mut encoded);
    encoded
}

#[test]
fn the_swap_layout_is_never_taken_from_outside() {
    let mut encoded = portable(&sample());
    assert_eq!(encoded, portable(&decode(&encoded).unwrap()));
    encoded[0] = crate::rdb::format::value_type::SWAPPED_STREAM;
    assert!(matches!(decode(&encoded), Err(RdbError::UnknownType(_))));
}

#[test]
fn a_damaged_stream_is_refused_or_sound() {
    let sound = portable(&sample());
    for at in 1..sound.len() {
        assert!(decode(&sound[..at]).is_err());
        for change in [1, 2, 3, 0x10, 0x40, 0x7f, 0x80, 0xff] {
            let mut damaged = sound.clone();
            damaged[at] ^= change;
            let Ok(Value::Stream(stream)) = decode(&damaged) else { continue };
            let ids: Vec<_> = collect(&stream.log, |entry| entry.id);
            assert!(ids.len() == stream.len() && ids.is_sorted_by(|a, b| a < b));
            decode(&portable(&Value::Stream(stream))).unwrap();
        }
    }
}
