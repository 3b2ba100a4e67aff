//! Any file is read to its end or to an error, and every value in it can be written again.
#![no_main]

use pagedis::rdb::{Item, LzfStrings, Omissions, Reader, ValueRef, decode_value};
use pagedis::values::{Limits, Parts};
use pagedis::vm::payload;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let limits = Limits::default();
    let Ok(reader) = Reader::new(file, file.len() as u64, &limits) else { return };
    let mut reader = reader.omitting(Some(Omissions::keeping(1)));
    let mut aside = (file.len() % 2 == 0).then(LzfStrings::default);
    while let Ok(Some(item)) = reader.next_or_set_aside(aside.as_mut(), &mut |_| Ok(())) {
        if let Item::Key { value, .. } = item {
            let mut encoded = Vec::new();
            let (kind, swapped) = payload::encode((&value).into(), &mut encoded);
            payload::decode_owned(kind, swapped.to_vec())
                .expect("what was read can be swapped out and in");
            encoded.clear();
            ValueRef::Value(&value).encode(&mut encoded);
            decode_value(&encoded, &mut Parts::Whole(&limits))
                .expect("what was read can be saved and loaded");
        }
    }
});
