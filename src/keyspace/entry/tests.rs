//! An entry through its states.

use super::*;
use crate::values::Hash;

fn entry(key: &[u8], text: &[u8]) -> Entry {
    Entry::new(key, text.into(), None, Access::default())
}

fn swap_out(entry: &mut Entry) {
    entry.begin_store(Ticket(1));
    entry.finish_store(Extent::from_id(ExtentId(1)));
    entry.unload();
}

#[test]
fn a_string_is_tiny_exactly_when_swapping_it_would_free_nothing() {
    for (key_length, text_length) in (0..80).flat_map(|key| (0..60).map(move |it| (key, it))) {
        let mut entry = entry(&vec![b'k'; key_length], &vec![b'1'; text_length]);
        entry.set_expires_at((key_length % 3 == 0).then_some(1));
        let is_tiny = entry.is_tiny();
        let before = allocation_size(entry.total_bytes());
        swap_out(&mut entry);
        assert_eq!(is_tiny, allocation_size(entry.total_bytes()) >= before);
    }
}

#[test]
#[should_panic(expected = "unloading a value that is Storing")]
fn a_value_cannot_leave_ram_before_it_has_pages() {
    let mut entry = entry(b"key", b"value");
    entry.begin_store(Ticket(1));
    entry.unload();
}

#[test]
#[should_panic(expected = "changing a value that is Swapped")]
fn a_swapped_value_cannot_be_changed() {
    let mut entry = entry(b"key", b"value");
    swap_out(&mut entry);
    entry.value_mut();
}

#[test]
fn the_two_expiry_times_and_the_key_keep_apart() {
    let mut hash = Hash::default();
    hash.put(&mut Parts::none(), b"field", b"value", Some(7)).unwrap();
    let mut entry = Entry::new(b"key", Value::Hash(hash).into(), None, Access::default());
    swap_out(&mut entry);
    let facts = |it: &Entry| (it.key().to_vec(), it.kind(), it.expires_at(), it.fields_expire_at());
    entry.set_expires_at(Some(9));
    entry.rename(b"other");
    assert_eq!(facts(&entry), (b"other".into(), Kind::Hash, Some(9), Some(7)));
    entry.set_fields_expire_at(None);
    assert_eq!(facts(&entry), (b"other".into(), Kind::Hash, Some(9), None));
}
