//! HyperLogLog sketches, which are strings in Redis's format so that they can move between servers.
//!
//! ```text
//! "HYLL", encoding:1, unused:3, cached count:8, registers (dense or sparse)
//! ```
//!
//! The count is little-endian, and its top bit says that it is stale. Clients can write any bytes
//! to a string, so nothing here trusts one.

mod dense;
mod estimate;
mod sparse;

use estimate::{Histogram, estimate};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
const HASH_SEED: u64 = 0xadc8_3b19;

const HEADER: usize = 16;
const ENCODING_AT: usize = 4;
const COUNT_AT: usize = 8;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const STALE: u8 = 0x80;

/// A sketch of nothing.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SketchError {
    #[error("WRONGTYPE Key is not a valid HyperLogLog string value.")]
    NotSketch,
    #[error("INVALIDOBJ Corrupted HLL object detected")]
    Corrupt,
}

/// What an element tells a sketch: that a register is at least `rank`.
#[derive(Clone, Copy)]
struct Observation {
    register: usize,
    rank: u8,
}

impl Observation {
    fn of(element: &[u8]) -> Self {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let zeros = (hash >> INDEX_BITS).trailing_zeros().min(u64::BITS - INDEX_BITS);
        Self { register: hash as usize % REGISTERS, rank: zeros as u8 + 1 }
    }
}

/// A string whose header is sound.
#[derive(Clone, Copy)]
pub struct Sketch<'a> {
    header: &'a [u8; HEADER],
    body: &'a [u8],
}

impl<'a> Sketch<'a> {
    pub fn new(string: &'a [u8]) -> Result<Self, SketchError> {
        match string.split_first_chunk::<HEADER>() {
            Some((header @ [b'H', b'Y', b'L', b'L', encoding, ..], body))
                if *encoding == SPARSE || *encoding == DENSE && body.len() == dense::BYTES =>
            {
                Ok(Self { header, body })
            }
            _ => Err(SketchError::NotSketch),
        }
    }

    pub fn is_dense(self) -> bool {
        self.header[ENCODING_AT] == DENSE
    }

    pub fn cached_count(self) -> Option<i64> {
        self.header.last_chunk().map(|bytes| i64::from_le_bytes(*bytes)).filter(|&count| count >= 0)
    }

    pub fn count(self) -> Result<i64, SketchError> {
        let mut union = Union::default();
        union.add(self)?;
        Ok(union.count())
    }
}

/// Stores a count in a string that [`Sketch::new`] accepts.
pub fn cache_count(string: &mut [u8], count: i64) {
    string[COUNT_AT..HEADER].copy_from_slice(&count.to_le_bytes());
}

/// Returns whether the sketch changed. It turns dense rather than grow past `longest_sparse`.
/// On an error it is left as it was.
pub fn add<'e>(
    string: &mut Vec<u8>,
    elements: impl ExactSizeIterator<Item = &'e [u8]>,
    longest_sparse: usize,
) -> Result<bool, SketchError> {
    let sketch = Sketch::new(string)?;
    if !sketch.is_dense() && elements.len() > 1 {
        sparse::check(sketch.body)?;
    }
    let mut is_changed = false;
    for seen in elements.map(Observation::of) {
        if string[ENCODING_AT] == SPARSE {
            if let Some(is_raised) = sparse::raise(string, seen, longest_sparse)? {
                is_changed |= is_raised;
                continue;
            }
            let sketch = Sketch::new(string)?;
            let mut union = Union { has_dense: true, ..Union::default() };
            union.add(sketch)?;
            *string = union.to_string(sketch, longest_sparse);
        }
        is_changed |= dense::raise(&mut string[HEADER..], seen);
    }
    if is_changed {
        string[HEADER - 1] |= STALE;
    }
    Ok(is_changed)
}

/// Several sketches together, with a byte for each register.
pub struct Union {
    ranks: [u8; REGISTERS],
    has_dense: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self { ranks: [0; REGISTERS], has_dense: false }
    }
}

impl Union {
    pub fn add(&mut self, sketch: Sketch<'_>) -> Result<(), SketchError> {
        if !sketch.is_dense() {
            return sparse::merge_into(&mut self.ranks, sketch.body);
        }
        self.has_dense = true;
        dense::merge_into(&mut self.ranks, sketch.body);
        Ok(())
    }

    pub fn count(&self) -> i64 {
        estimate(&Histogram::of(&self.ranks))
    }

    /// The string to replace `old` with: sparse if all its parts were and it is short enough.
    pub fn to_string(&self, old: Sketch<'_>, longest_sparse: usize) -> Vec<u8> {
        let mut string = old.header.to_vec();
        string[HEADER - 1] |= STALE;
        let longest_sparse = longest_sparse.max(EMPTY.len());
        string[ENCODING_AT] = SPARSE;
        if self.has_dense || !sparse::encode(&self.ranks, &mut string, longest_sparse) {
            string[ENCODING_AT] = DENSE;
            string.truncate(HEADER);
            dense::encode(&self.ranks, &mut string);
        }
        string
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_hold_the_same_registers() -> Result<(), SketchError> {
        let (mut sparse, mut dense) = (EMPTY.to_vec(), EMPTY.to_vec());
        for number in 1..=20_000_u32 {
            let element = number.to_le_bytes();
            let add_to = |string, longest| add(string, [&element[..]].into_iter(), longest);
            assert_eq!(add_to(&mut sparse, usize::MAX)?, add_to(&mut dense, 0)?);
            if number.is_power_of_two() {
                let count = Sketch::new(&sparse)?.count()?;
                assert_eq!(count, Sketch::new(&dense)?.count()?);
                assert!(count.abs_diff(number.into()) <= u64::from(number) / 30, "{number}");
            }
        }
        assert!(Sketch::new(&dense)?.is_dense() && !Sketch::new(&sparse)?.is_dense());
        Ok(())
    }

    #[test]
    fn a_refused_sketch_is_left_as_it_was() {
        let (mut random, mut refusals) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..2_000 {
            let mut string = EMPTY[..HEADER].to_vec();
            string.extend((0..random.usize(..40)).map(|_| random.u8(..)));
            let (before, elements) = (string.clone(), [random.u64(..).to_le_bytes(); 2]);
            let elements = elements[..random.usize(1..=2)].iter().map(|element| &element[..]);
            if add(&mut string, elements, random.usize(..60)).is_err() {
                assert_eq!(string, before);
                refusals += 1;
            }
        }
        assert!(refusals > 0);
    }
}
