//! Any bytes are refused or give a payload of the stated length, and any payload comes back whole.
#![no_main]

use pagedis::swapfile::{Codec, Label, Record};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A right checksum, or nothing would reach the codecs.
    let sealed = [&crc_fast::crc32_iscsi(bytes).to_le_bytes()[..], bytes].concat();
    if let Ok(record) = Record::parse(&sealed)
        && let Ok(payload) = record.payload()
    {
        assert_eq!(payload.len(), record.payload_length);
    }

    let label = Label { database: 3, key: b"key", kind: 1, order: 7 };
    let codec = [Codec::Lz4, Codec::Deflate][bytes.len() % 2];
    let mut written = Vec::new();
    Record::append(&mut written, label, bytes, codec, 32);
    let record = Record::parse(&written).expect("a record just written");
    assert_eq!((record.label, record.payload()), (label, Ok(bytes.to_vec())));
});
