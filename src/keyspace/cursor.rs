//! A scan's place in a table, as the number that SCAN's clients hand back.
//!
//! ```text
//! generation | the first `depth` bits of the order | depth: 5 | bucket: 13
//! ```
//!
//! The fields that grow with the table come first, so a cursor is a small number: seven or eight
//! digits for 200,000 keys. None has more than 14, which is what Lua and JSON libraries keep.

/// How many bits of a key's hash choose its segment, at most.
pub(super) const ORDER_BITS: u32 = 24;
const DEPTH_BITS: u32 = 5;
const BUCKET_BITS: u32 = 13;
/// 2^46 is below 10^14. At a billion keys this leaves 9 bits for the generation, and one segment
/// is rebuilt 512 times only in the course of tens of billions of writes.
const CURSOR_BITS: u32 = 46;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cursor {
    /// Where the segment's range of orders starts.
    pub order: usize,
    /// With the generation, this tells whether the segment has been rebuilt since.
    pub depth: u32,
    pub generation: u32,
    /// The next bucket to visit.
    pub bucket: usize,
}

impl Cursor {
    pub fn encode(self) -> u64 {
        let prefix = (self.order >> (ORDER_BITS - self.depth)) as u64;
        let segment = u64::from(self.generation) << self.depth | prefix;
        let segment = segment % (1 << (CURSOR_BITS - DEPTH_BITS - BUCKET_BITS));
        (segment << DEPTH_BITS | u64::from(self.depth)) << BUCKET_BITS | self.bucket as u64
    }

    /// `None` for a number that no scan gives.
    pub fn decode(number: u64) -> Option<Self> {
        let depth = (number >> BUCKET_BITS) as u32 % (1 << DEPTH_BITS);
        if depth > ORDER_BITS || number >> CURSOR_BITS != 0 {
            return None;
        }
        let segment = number >> (BUCKET_BITS + DEPTH_BITS);
        Some(Self {
            order: (segment as usize % (1 << depth)) << (ORDER_BITS - depth),
            depth,
            generation: (segment >> depth) as u32,
            bucket: number as usize % (1 << BUCKET_BITS),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_keeps_its_place_in_at_most_14_digits() {
        for depth in 0..=ORDER_BITS {
            let order = ((1 << depth) - 1) << (ORDER_BITS - depth);
            let cursor = Cursor { order, depth, generation: 9, bucket: 4095 };
            assert_eq!(Cursor::decode(cursor.encode()), Some(cursor));
            assert!(Cursor { generation: u32::MAX, ..cursor }.encode() < 10_u64.pow(14));
        }
    }
}
