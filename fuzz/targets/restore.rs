//! A payload is refused, or gives a value that can be saved and loaded.
#![no_main]

use crc_fast::CrcAlgorithm::Crc64Redis;
use pagedis::rdb::{ValueRef, decode_value, restore_payload};
use pagedis::values::{Limits, Parts};
use pagedis::vm::payload;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // A right version and checksum, or nothing would get past them.
    let mut payload = [body, &10u16.to_le_bytes()].concat();
    payload.extend(crc_fast::checksum(Crc64Redis, &payload).to_le_bytes());
    let limits = Limits::default();
    if let Ok(value) = restore_payload(&payload, &mut Parts::Whole(&limits), None) {
        let mut encoded = Vec::new();
        let (kind, swapped) = payload::encode((&value).into(), &mut encoded);
        payload::decode_owned(kind, swapped.to_vec())
            .expect("what was restored can be swapped out and in");
        encoded.clear();
        ValueRef::Value(&value).encode(&mut encoded);
        decode_value(&encoded, &mut Parts::Whole(&limits))
            .expect("what was restored can be saved and loaded");
    }
});
