//! Seeded random edits to each collection, checked against the standard library's. In half of the
//! runs the collection is in tiny parts, whose reads fail at random.

mod hash;
mod list;
mod set;
mod shelf;
mod sorted_set;
mod stream;
mod string;

use std::collections::HashSet;
use std::ops::Range;

use fastrand::Rng;

use super::*;
use shelf::Shelf;

/// One run of random edits: a collection grows for half of it and shrinks for the rest.
struct Trial {
    random: Rng,
    limits: Limits,
    shelf: Shelf,
    /// Whether the collection hands its parts to the shelf.
    splits: bool,
    /// How many different elements are in play.
    names: u64,
    /// Which of the shapes in [`Trial::element`] they take.
    shapes: Range<u64>,
    steps: u64,
}

impl Trial {
    /// Many short runs across the packed limits, and a few long enough for three levels of tree.
    fn for_each(mut run: impl FnMut(&mut Self)) {
        for seed in 0..38 {
            let splits = seed % 2 == 1;
            let (names, steps) = match seed {
                ..36 => (4 << (seed / 6 + 2), 600),
                _ if splits => (1_500, 3_600),
                _ => (9_000, 24_000),
            };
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
                part_size: if splits { 128 } else { 8192 },
                ..Limits::default()
            };
            let shapes = [0..50, 0..100, 0..20][seed as usize % 3].clone();
            let (random, shelf) = (Rng::with_seed(seed), Shelf::new(limits, seed));
            let mut trial = Self { random, limits, shelf, splits, names, shapes, steps };
            run(&mut trial);
            assert_eq!(trial.shelf.count_parts(), 0, "parts outlive their values");
        }
    }

    fn run<T>(&mut self, operation: impl FnMut(&mut Parts<'_>) -> PartResult<T>) -> T {
        self.shelf.run(operation)
    }

    /// The elements at `ranks`, which must be the same from either end.
    fn list<V: Ranked, T: PartialEq + fmt::Debug>(
        &mut self,
        value: &V,
        ranks: Range<usize>,
        plain: impl Fn(V::Item<'_>) -> T,
    ) -> Vec<T> {
        let [forwards, backwards] = [End::Front, End::Back]
            .map(|from| self.run(|parts| listed(value, parts, ranks.clone(), from, &plain)));
        assert!(forwards.iter().eq(backwards.iter().rev()));
        forwards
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

fn listed<V: Ranked, T>(
    value: &V,
    parts: &mut Parts<'_>,
    ranks: Range<usize>,
    from: End,
    plain: impl Fn(V::Item<'_>) -> T,
) -> PartResult<Vec<T>> {
    let mut all = Vec::new();
    value.visit(parts, ranks, from, |item| all.push(plain(item))).map(|()| all)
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
    Trial::for_each(|trial| {
        let mut rows: Vec<_> = (0..trial.random.usize(1..300)).map(|_| trial.element()).collect();
        if trial.random.bool() {
            rows.sort();
            rows.dedup();
        }
        let parts = &mut Parts::Whole(&trial.limits);
        let mut bulk = (List::default(), Hash::default(), Set::default(), SortedSet::default());
        let mut single = bulk.clone();
        bulk.0.extend(parts, End::Back, &rows).unwrap();
        bulk.1.extend(parts, rows.iter().zip(rows.iter().rev())).unwrap();
        bulk.2.extend(parts, &rows).unwrap();
        bulk.3.extend(parts, rows.iter().map(|row| (row, 1.5))).unwrap();
        for (row, value) in rows.iter().zip(rows.iter().rev()) {
            single.0.push(parts, End::Back, row).unwrap();
            single.1.insert(parts, row, value).unwrap();
            single.2.insert(parts, row).unwrap();
            single.3.insert(parts, row, 1.5).unwrap();
        }
        let [bulk, single] = [bulk, single].map(|(list, hash, set, sorted)| {
            let values =
                [Value::List(list), Value::Hash(hash), Value::Set(set), Value::SortedSet(sorted)];
            format!("{values:?}")
        });
        assert_eq!(bulk, single);
    });
}

#[test]
fn the_sorter_agrees_with_sorting_in_ram() {
    let (mut shelf, mut random) = (Shelf::new(Limits::default(), 1), Rng::with_seed(1));
    let scored: Vec<_> =
        (0..60_000).map(|n| (format!("{n:060}").into_bytes(), f64::from(random.i16(..)))).collect();
    let parts = &mut Parts::Stored(&mut shelf);
    let mut builder = SortedSetBuilder::default();
    scored
        .iter()
        .chain(&scored[..100])
        .for_each(|(member, score)| builder.push(parts, member, *score));
    let set = builder.finish(parts, f64::max).unwrap();
    assert!(set.is_in_parts());
    let mut expected = scored;
    expected.sort_by(|a, b| a.1.total_cmp(&b.1));
    let ours =
        listed(&set, parts, 0..usize::MAX, End::Front, |(member, score)| (member.to_vec(), score));
    assert!(ours.unwrap() == expected);
    drop(set);
    assert_eq!(shelf.count_parts(), 0);
}
