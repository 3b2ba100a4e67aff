//! Any bytes are refused or read as an index, and a record that is read comes back the same.
#![no_main]

use pagedis::index::{Contents, Frame, FrameKind, Reader, Record};
use pagedis::values::long::FrozenTexts;
use pagedis::values::parts::Owners;
use pagedis::values::{SavedForm, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(mut reader) = Reader::new(bytes, bytes.len() as u64) {
        while let Ok(Some(frame)) = reader.next_frame() {
            read_records(&frame);
        }
    }
    let mut owners = Owners::default();
    owners.begin_adopting(1000);
    if let Some(texts) = FrozenTexts::restore(bytes, &mut owners) {
        texts.install(&mut owners);
    }
    // Without frames too, or their checksums would keep most inputs from the records.
    for kind in [FrameKind::References, FrameKind::Values] {
        read_records(&Frame { kind, offset: 0, contents: bytes.into() });
    }
});

fn read_records(frame: &Frame) {
    let mut owners = Owners::default();
    owners.begin_adopting(1000);
    for record in frame.records().map_while(Result::ok) {
        let written = bytes_of(&record);
        assert_eq!(bytes_of(&Record::take(&mut &written[..]).expect("a record")), written);
        if let Contents::Directories(saved) = record.contents
            && let Some(value) = Value::restore(record.kind, SavedForm::InParts(&mut owners), saved)
        {
            let mut again = Vec::new();
            value.save(&mut again);
            assert!(Value::restore(record.kind, SavedForm::InParts(&mut owners), &again).is_some());
        }
    }
}

fn bytes_of(record: &Record<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.put(&mut bytes);
    bytes
}
