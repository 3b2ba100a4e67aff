//! The dense encoding: six bits for each register, lowest bit first, so four in every three bytes.

use multiversion::multiversion;

use super::{Observation, REGISTERS};

pub const BYTES: usize = REGISTERS / 4 * 3;
const RANK_MASK: u32 = 0x3f;

/// Returns whether the register was lower.
pub fn raise(body: &mut [u8], Observation { register, rank }: Observation) -> bool {
    let (group, shift) = (&mut body.as_chunks_mut::<3>().0[register / 4], register % 4 * 6);
    let packed = u32::from_le_bytes([group[0], group[1], group[2], 0]);
    let rise = u32::from(rank).saturating_sub(packed >> shift & RANK_MASK);
    group.copy_from_slice(&(packed + (rise << shift)).to_le_bytes()[..3]);
    rise > 0
}

#[multiversion(targets("x86_64+avx2"))]
pub fn merge_into(ranks: &mut [u8; REGISTERS], body: &[u8]) {
    // Two simple loops are each turned into vector code, where one that did both would not be.
    let mut unpacked = [[0; 4]; REGISTERS / 4];
    for (four, &[low, middle, high]) in unpacked.iter_mut().zip(body.as_chunks().0) {
        let packed = u32::from_le_bytes([low, middle, high, 0]);
        let spread = |index: u32| (packed << (2 * index)) & (RANK_MASK << (8 * index));
        *four = (spread(0) | spread(1) | spread(2) | spread(3)).to_le_bytes();
    }
    for (rank, &other) in ranks.iter_mut().zip(unpacked.as_flattened()) {
        *rank = other.max(*rank);
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn encode(ranks: &[u8; REGISTERS], string: &mut Vec<u8>) {
    let mut body = [[0; 3]; REGISTERS / 4];
    for (group, &[a, b, c, d]) in body.iter_mut().zip(ranks.as_chunks().0) {
        *group = [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
    }
    string.reserve_exact(BYTES);
    string.extend_from_slice(body.as_flattened());
}
