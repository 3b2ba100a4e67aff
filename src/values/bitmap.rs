//! A string seen as bits. Bit 0 is the highest of the first byte, and past the end all are zero.

use std::ops::Range;

use multiversion::multiversion;

pub fn bit(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte & mask_of(offset) != 0)
}

pub fn mask_of(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

/// The `width` bits from `offset` on, at most 64.
pub fn field(bytes: &[u8], offset: usize, width: u32) -> u64 {
    (window(bytes, offset) << (offset % 8) >> (128 - width)) as u64
}

/// Writes the low `width` bits of `value`, as far as they lie within `bytes`.
pub fn set_field(bytes: &mut [u8], offset: usize, width: u32, value: u64) {
    let flips = u128::from(field(bytes, offset, width) ^ value) << (128 - width) >> (offset % 8);
    let flips = flips.to_be_bytes().into_iter().take(9);
    bytes.iter_mut().skip(offset / 8).zip(flips).for_each(|(byte, flip)| *byte ^= flip);
}

/// Sixteen bytes, from the one that holds bit `offset`.
fn window(bytes: &[u8], offset: usize) -> u128 {
    let rest = bytes.get(offset / 8..).unwrap_or_default();
    u128::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..rest.len()].copy_from_slice(rest);
        padded
    }))
}

/// Counts the ones in a range of bits that lies within `bytes`.
pub fn count_ones(bytes: &[u8], bits: Range<usize>) -> usize {
    let before_in_byte = |offset: usize| {
        bytes.get(offset / 8).map_or(0, |byte| (byte & !(0xff >> (offset % 8))).count_ones())
    };
    count_in_bytes(&bytes[bits.start / 8..bits.end / 8]) + before_in_byte(bits.end) as usize
        - before_in_byte(bits.start) as usize
}

#[multiversion(targets("x86_64+avx2+popcnt", "x86_64+popcnt"))]
fn count_in_bytes(bytes: &[u8]) -> usize {
    let (words, rest) = bytes.as_chunks();
    let mut count = 0;
    for word in words {
        count += u64::from_ne_bytes(*word).count_ones() as usize;
    }
    count + rest.iter().map(|byte| byte.count_ones() as usize).sum::<usize>()
}

/// The first `wanted` bit in a range of bits that lies within `bytes`.
pub fn position(bytes: &[u8], bits: Range<usize>, wanted: bool) -> Option<usize> {
    let unwanted = if wanted { 0 } else { 0xff };
    let (first, rest) = bytes[bits.start / 8..bits.end.div_ceil(8)].split_first()?;
    let (index, matches) = match (first ^ unwanted) & (0xff >> (bits.start % 8)) {
        0 => first_other_than(rest, unwanted).map(|index| (index + 1, rest[index] ^ unwanted))?,
        matches => (0, matches),
    };
    Some((bits.start / 8 + index) * 8 + matches.leading_zeros() as usize)
        .filter(|&offset| offset < bits.end)
}

fn first_other_than(bytes: &[u8], unwanted: u8) -> Option<usize> {
    // With no early exit inside a block, it is compared in vectors.
    let is_uniform = |block: &&[u8; 128]| block.iter().fold(0, |or, b| or | (b ^ unwanted)) == 0;
    let skipped = 128 * bytes.as_chunks().0.iter().take_while(is_uniform).count();
    Some(skipped + bytes[skipped..].iter().position(|&byte| byte != unwanted)?)
}

/// Folds strings together byte by byte, as if all were padded to the longest.
pub fn combine(sources: &[&[u8]], operator: impl Fn(u8, u8) -> u8) -> Vec<u8> {
    /// Small enough to stay in the cache while every source is folded in.
    const BLOCK: usize = 16 << 10;
    let length = sources.iter().map(|source| source.len()).max().unwrap_or(0);
    let mut result = Vec::with_capacity(length);
    for start in (0..length).step_by(BLOCK) {
        let end = length.min(start + BLOCK);
        let mut parts =
            sources.iter().map(|source| &source[start.min(source.len())..end.min(source.len())]);
        result.extend_from_slice(parts.next().unwrap_or_default());
        result.resize(end, 0);
        for part in parts {
            let (beside, beyond) = result[start..].split_at_mut(part.len());
            beside.iter_mut().zip(part).for_each(|(byte, other)| *byte = operator(*byte, *other));
            beyond.iter_mut().for_each(|byte| *byte = operator(*byte, 0));
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_with_looking_at_each_bit() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut bytes = vec![if random.bool() { 0 } else { 0xff }; random.usize(1..400)];
            for _ in 0..random.usize(..4) {
                let index = random.usize(..bytes.len());
                bytes[index] = random.u8(..);
            }
            let start = random.usize(..=bytes.len() * 8);
            let bits = start..random.usize(start..=bytes.len() * 8);
            let ones = bits.clone().filter(|&offset| bit(&bytes, offset)).count();
            assert_eq!(count_ones(&bytes, bits.clone()), ones);
            for wanted in [false, true] {
                let first = bits.clone().find(|&offset| bit(&bytes, offset) == wanted);
                assert_eq!(position(&bytes, bits.clone(), wanted), first);
            }
        }
    }
}
