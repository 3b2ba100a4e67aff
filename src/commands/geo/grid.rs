//! The grid of 2^26 by 2^26 squares that turns a point into a score.
//!
//! A score is a square's column and row with their bits interleaved, the column's first. It grows
//! with either, and squares that share their leading bits have consecutive scores. A point on the
//! map's very east or north edge is in column or row 2^26, just past the grid, as in Redis.

use super::sphere::{MAX_LATITUDE, MAX_LONGITUDE, Point};

pub const BITS: u32 = 26;
pub const SIDE: u32 = 1 << BITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Square {
    pub column: u32,
    pub row: u32,
}

impl Square {
    pub fn around(point: Point) -> Self {
        Self::on_map_up_to(MAX_LATITUDE, point)
    }

    /// Any score is some square, since ZADD can write to the same key.
    #[inline]
    pub fn from_score(score: f64) -> Self {
        let bits = score as u64;
        Self { column: even_bits(bits >> 1), row: even_bits(bits) }
    }

    pub fn score(self) -> f64 {
        self.bits() as f64
    }

    #[inline]
    pub fn centre(self) -> Point {
        let middle = |index: u32, max: f64| {
            let edge = |index: f64| index / f64::from(SIDE) * (2.0 * max) - max;
            ((edge(index.into()) + edge(f64::from(index) + 1.0)) / 2.0).min(max)
        };
        Point {
            longitude: middle(self.column, MAX_LONGITUDE),
            latitude: middle(self.row, MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose map reaches the poles. Redis fills ten letters and adds a zero.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let bits = Self::on_map_up_to(90.0, self.centre()).bits();
        let mut text = [b'0'; 11];
        for (letter, place) in text.iter_mut().zip(1..=10) {
            *letter = LETTERS[(bits >> (2 * BITS - 5 * place)) as usize % 32];
        }
        text
    }

    fn on_map_up_to(max_latitude: f64, point: Point) -> Self {
        let index =
            |degrees: f64, max: f64| ((degrees + max) / (2.0 * max) * f64::from(SIDE)) as u32;
        Self {
            column: index(point.longitude, MAX_LONGITUDE),
            row: index(point.latitude, max_latitude),
        }
    }

    fn bits(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// Mask `n` keeps the lower of every two runs of 2^n bits.
const RUNS: [u64; 6] = {
    let (mut masks, mut level) = ([0; 6], 0);
    while level < masks.len() {
        masks[level] = u64::MAX / ((1 << (1 << level)) + 1);
        level += 1;
    }
    masks
};

/// Moves bit `n` to bit `2n`.
fn spread(index: u32) -> u64 {
    (0..5).rev().fold(index.into(), |bits, level| (bits | bits << (1 << level)) & RUNS[level])
}

/// Moves bit `2n` to bit `n`.
#[inline]
fn even_bits(bits: u64) -> u32 {
    (0..5).fold(bits & RUNS[0], |bits, level| (bits | bits >> (1 << level)) & RUNS[level + 1])
        as u32
}
