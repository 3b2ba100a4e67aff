//! Cut and corrupt input is refused, without a panic.

use super::*;

#[test]
fn a_cut_dump_never_loads() {
    let mut random = fastrand::Rng::with_seed(1);
    for server in SERVERS {
        let dump = fixture(server, "dump.rdb");
        let cuts = (0..30).map(|_| random.usize(..dump.len()));
        for cut in cuts.chain(0..12).chain(dump.len() - 10..dump.len()) {
            let error = load(&dump[..cut]).unwrap_err();
            let cause = &error.cause;
            assert!(
                matches!(cause, RdbError::Truncated | RdbError::LengthPastEnd { .. }),
                "{error}"
            );
            assert!(error.offset <= cut as u64);
        }
    }
}

#[test]
fn a_flipped_bit_never_loads_from_a_checksummed_dump() {
    let mut random = fastrand::Rng::with_seed(2);
    for server in ["redis-2.8.24", "valkey-9.1"] {
        let dump = fixture(server, "dump.rdb");
        for _ in 0..100 {
            let (mut damaged, at) = (dump.clone(), random.usize(9..dump.len()));
            damaged[at] ^= 1 << random.u8(..8);
            assert!(load(&damaged).is_err(), "{server}, offset {at}");
        }
    }
}

#[test]
fn a_string_that_stays_compressed_is_checked_all_the_same() {
    // One literal byte, then 29 repeats of the byte that is `distance` + 1 back.
    let file = |distance| file_of("REDIS0010", &[b"\0\x01k\xc3\x05\x1e\0a\xe0\x14", &[distance]]);
    let (sound, damaged, mut aside) = (file(0), file(1), LzfStrings::default());
    let error =
        reader(&damaged).unwrap().next_or_set_aside(Some(&mut aside), &mut |_| Ok(())).unwrap_err();
    assert_eq!(error.to_string(), load(&damaged).unwrap_err().to_string());
    reader(&sound).unwrap().next_or_set_aside(Some(&mut aside), &mut |_| Ok(())).unwrap();
    let strings: Vec<_> =
        aside.iter().map(|it| (it.offset, it.key, it.lzf.len(), it.length)).collect();
    assert_eq!(strings, [(9, &b"k"[..], 5, 30)]);
}

/// Each value of each fixture as its server encoded it.
fn encoded_values() -> Vec<Vec<u8>> {
    let mut values = Vec::new();
    for server in SERVERS {
        let dump = fixture(server, "dump.rdb");
        let (mut reader, mut start) = (reader(&dump).unwrap(), 9);
        while let Some(item) = reader.next() {
            let end = reader.offset() as usize;
            let (&value_type, mut rest) = dump[start..end].split_first().unwrap();
            if matches!(item, Ok(Item::Key { .. })) && value_type <= value_type::SET_LISTPACK {
                rest.owned_string().unwrap();
                values.push([&[value_type], rest].concat());
            }
            start = end;
        }
    }
    values
}

#[test]
fn a_mutated_value_is_refused_or_sound() {
    let mut random = fastrand::Rng::with_seed(3);
    let (mut refused, mut accepted) = (0, 0);
    for encoded in encoded_values() {
        for _ in 0..if encoded.len() < 400 { 100 } else { 10 } {
            let mut mutated = encoded.clone();
            for _ in 0..random.usize(1..4) {
                let bytes = [random.u8(..), random.u8(..21), 0x80, 0x81, 0xc3, 0xfe, 0xff];
                mutated[random.usize(..encoded.len())] = random.choice(bytes).unwrap();
            }
            let Ok(value) = decode(&mutated) else {
                refused += 1;
                continue;
            };
            let restored = super::restore(&dump_whole(&value));
            assert_eq!(Model::of(&restored.unwrap()), Model::of(&value));
            accepted += 1;
        }
    }
    assert!(refused > 1000 && accepted > 1000, "{refused} refused, {accepted} accepted");
}

#[test]
fn huge_lengths_are_refused_before_allocating() {
    let huge = b"\x81\x10\0\0\0\0\0\0\0";
    for value_type in (0..=5).chain(9..=14).chain([16, 17, 18, 20]) {
        let encoded = [&[value_type], &huge[..], b"\x01a"].concat();
        let expected = "a length of 1152921504606846976 is declared, but only 2 bytes remain";
        assert_eq!(refusal(&encoded), expected);
    }
    assert_eq!(refusal(&[b"\0\xc3\x02", &huge[..], b"\0a"].concat()), "malformed LZF length");
    assert_eq!(refusal(b"\0\xc3\x02\x40\xb1\0a"), "malformed LZF length");

    let file = file_of("REDIS0010", &[b"\xfb", huge, huge]);
    let hint = reader(&file).unwrap().next().unwrap().unwrap();
    assert!(matches!(hint, Item::ResizeHint { keys: 6 }), "{hint:?}");
}

#[test]
fn unsound_values_are_refused_with_their_cause() {
    let cases: [(&[u8], &str); 15] = [
        (b"\x02\x02\x011\xc0\x01", "twice"),
        (b"\x04\x02\x01f\x01a\x01f\x01b", "twice"),
        (b"\x03\x02\x01m\x011\x01m\x012", "twice"),
        (b"\x14\x0b\x0b\0\0\0\x02\0\x01\x01\x01\x01\xff", "twice"),
        (b"\x03\x01\x01m\xfd", "not a number"),
        (b"\x03\x01\x01m\x03nan", "not a number"),
        (b"\x05\x01\x01m\0\0\0\0\0\0\xf8\x7f", "not a number"),
        (b"\x01\0", "empty"),
        (b"\x12\x01\x02\x07\x07\0\0\0\0\0\xff", "empty"),
        (b"\x10\x09\x09\0\0\0\x01\0\x01\x01\xff", "odd number"),
        (b"\x14\x09\x09\0\0\0\x02\0\x01\x01\xff", "malformed listpack"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x02\0\x01\0", "malformed intset"),
        (b"\x0a\x0d\x0d\0\0\0\x0a\0\0\0\x01\0\x01\xf1\xff", "malformed ziplist"),
        (b"\x12\x01\x03\x01a", "malformed list node"),
        (b"\0\x01ab", "1 bytes follow"),
    ];
    for (encoded, cause) in cases {
        let refusal = refusal(encoded);
        assert!(refusal.contains(cause), "{}: {refusal}", encoded.escape_ascii());
    }
}

#[test]
fn a_payload_needs_a_known_version_and_its_checksum() {
    let restore = |version: u16, flip: u64| {
        let mut payload = [b"\0\x01a", &version.to_le_bytes()[..]].concat();
        payload.extend((crc_fast::checksum(CHECKSUM, &payload) ^ flip).to_le_bytes());
        super::restore(&payload)
    };
    for version in [6, 15, 80] {
        assert_eq!(Model::of(&restore(version, 0).unwrap()), Model::String(b"a".into()));
    }
    for refused in [restore(16, 0), restore(10, 1), super::restore(b"short")] {
        assert!(matches!(refused, Err(RestoreError::VersionOrChecksum)));
    }
}
