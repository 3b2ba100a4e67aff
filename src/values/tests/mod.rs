//! Seeded random edits to each collection, checked against the standard library's.

mod hash;
mod list;
mod set;
mod sorted_set;
mod stream;

use std::collections::HashSet;
use std::ops::Range;

use fastrand::Rng;

use super::*;

/// One run of random edits: a collection grows for half of it and shrinks for the rest.
struct Trial {
    random: Rng,
    limits: Limits,
    /// How many different elements are in play.
    names: u64,
    /// Which of the shapes in [`Trial::element`] they take.
    shapes: Range<u64>,
    steps: u64,
}

impl Trial {
    /// Many short runs across the packed limits, and a few long enough for three levels of tree.
    fn all() -> impl Iterator<Item = Self> {
        (0..38).map(|seed| {
            let (names, steps) =
                if seed < 36 { (4 << (seed / 6 + 2), 600) } else { (9_000, 24_000) };
            let limit = [0, 3, 40, 400][seed as usize % 4];
            let length = [64, 8, 64, 100_000, 100_000][seed as usize % 5];
            let limits = Limits {
                hash_max_entries: limit,
                hash_max_value: length,
                set_max_intset_entries: limit,
                set_max_entries: limit + 10,
                set_max_value: length,
                sorted_set_max_entries: limit,
                sorted_set_max_value: length,
                list_max_size: [-2, 5, -1, 300, 0][seed as usize % 5],
                ..Limits::default()
            };
            let shapes = [0..50, 0..100, 0..20][seed as usize % 3].clone();
            Self { random: Rng::with_seed(seed), limits, names, shapes, steps }
        })
    }

    /// Integers of every width, text that nearly is one, and strings at each length boundary.
    fn element(&mut self) -> Vec<u8> {
        let name = self.random.u64(..self.names);
        let mut random = Rng::with_seed(name);
        let width = match random.u64(self.shapes.clone()) {
            0..10 => return name.to_string().into(),
            10..20 => return (random.i64(..) >> random.u32(..64)).to_string().into(),
            20 => return Vec::new(),
            21..50 => 6,
            50..90 => [24, 25, 64, 65][random.usize(..4)],
            90..99 => [127, 128, 255, 256][random.usize(..4)],
            _ => [4095, 4096, 9000][random.usize(..3)],
        };
        format!("{name:0width$}").into()
    }

    fn grows(&mut self, step: u64) -> bool {
        self.random.u8(..10) < if step < self.steps / 2 { 9 } else { 2 }
    }

    /// Whether this is one of the steps at which to compare everything.
    fn is_checkpoint(&self, step: u64) -> bool {
        (step + 1).is_multiple_of(self.steps / 12)
    }

    /// A short range that may reach past `len`.
    fn range(&mut self, len: usize) -> Range<usize> {
        let start = self.random.usize(..=len + 1);
        start..start + self.random.usize(..80)
    }
}

/// Reads `ours` from both ends at random, expecting `expected`.
fn assert_same_from_both_ends<T: PartialEq + std::fmt::Debug>(
    mut ours: impl DoubleEndedIterator<Item = T>,
    mut expected: impl DoubleEndedIterator<Item = T>,
    random: &mut Rng,
) {
    loop {
        let (ours, expected) = if random.bool() {
            (ours.next(), expected.next())
        } else {
            (ours.next_back(), expected.next_back())
        };
        assert_eq!(ours, expected);
        if ours.is_none() {
            return;
        }
    }
}

/// Follows a cursor to its end, and checks that it names nothing twice.
fn scan_all(mut step: impl FnMut(u64) -> (u64, Vec<Vec<u8>>)) -> HashSet<Vec<u8>> {
    let (mut seen, mut cursor) = (HashSet::new(), 0);
    loop {
        let (next, names) = step(cursor);
        assert!(names.into_iter().all(|name| seen.insert(name)));
        if next == 0 {
            return seen;
        }
        assert!(cursor < next && next < 1 << 53);
        cursor = next;
    }
}

#[test]
fn kinds_convert_to_names_and_bytes_and_back() {
    for kind in Kind::ALL {
        assert_eq!(Kind::from_byte(kind as u8), Some(kind));
        assert_eq!(Kind::from_name(kind.name().to_uppercase().as_bytes()), Some(kind));
    }
    assert_eq!((Kind::from_byte(6), Kind::from_name(b"array")), (None, None));
}

#[test]
fn a_string_is_named_by_its_content() {
    let name = |bytes: &[u8]| Value::String(bytes.to_vec()).encoding_name();
    let names = [&b"-12"[..], b"012", &[b'x'; 44], &[b'x'; 45]].map(name);
    assert_eq!(names, ["int", "embstr", "embstr", "raw"]);
}

#[test]
fn loading_in_bulk_gives_what_inserting_one_by_one_does() {
    for mut trial in Trial::all() {
        let limits = &trial.limits.clone();
        let mut rows: Vec<_> = (0..trial.random.usize(1..300)).map(|_| trial.element()).collect();
        if trial.random.bool() {
            rows.sort();
            rows.dedup();
        }
        let mut bulk = (List::default(), Hash::default(), Set::default(), SortedSet::default());
        let mut single = bulk.clone();
        bulk.0.extend(&rows, limits);
        bulk.1.extend(rows.iter().zip(rows.iter().rev()), limits);
        bulk.2.extend(&rows, limits);
        bulk.3.extend(rows.iter().map(|row| (row, 1.5)), limits);
        for (row, value) in rows.iter().zip(rows.iter().rev()) {
            single.0.push_back(row, limits);
            single.1.insert(row, value, limits);
            single.2.insert(row, limits);
            single.3.insert(row, 1.5, limits);
        }
        let [bulk, single] = [bulk, single].map(|(list, hash, set, sorted)| {
            let values =
                [Value::List(list), Value::Hash(hash), Value::Set(set), Value::SortedSet(sorted)];
            format!("{values:?}")
        });
        assert_eq!(bulk, single);
    }
}
