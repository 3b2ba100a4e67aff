//! A score as a packed item: an integer, four bytes of ten-thousandths, or the double's eight bytes.

use crate::values::item::{Item, read_integer};

const SCALE: f64 = 10_000.0;

/// Packs `score` exactly, borrowing `scratch` if it is not a whole number.
#[inline]
pub fn pack(score: f64, scratch: &mut [u8; 8]) -> Item<'_> {
    let is_score = |other: f64| other.to_bits() == score.to_bits();
    if is_score(score as i64 as f64) {
        return Item::Integer(score as i64);
    }
    let scaled = (score * SCALE + 0.5_f64.copysign(score)) as i32;
    if is_score(f64::from(scaled) / SCALE) {
        *scratch = i64::from(scaled).to_le_bytes();
        return Item::Bytes(&scratch[..4]);
    }
    *scratch = score.to_le_bytes();
    Item::Bytes(scratch)
}

#[inline]
pub fn unpack(item: Item<'_>) -> f64 {
    match item {
        Item::Integer(whole) => whole as f64,
        Item::Bytes(bytes) => (bytes.try_into())
            .map_or_else(|_| read_integer(bytes) as f64 / SCALE, f64::from_le_bytes),
    }
}

/// A score's bits, arranged to compare as the score does.
#[inline]
pub fn sort_key(score: f64) -> u64 {
    if score < 0.0 { !score.to_bits() } else { score.to_bits() | 1 << 63 }
}
