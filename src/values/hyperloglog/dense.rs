//! The dense encoding: six bits for each register, lowest bit first, so four in every three bytes.

use multiversion::multiversion;

use super::{Observation, REGISTERS};

pub const BYTES: usize = REGISTERS / 4 * 3;
const RANK_MASK: u8 = 0x3f;
/// Registers converted at a time, so that the work stays in the nearest cache.
const BLOCK: usize = 1024;

/// Returns whether the register was lower.
pub fn raise(body: &mut [u8], Observation { register, rank }: Observation) -> bool {
    let (group, shift) = (&mut body.as_chunks_mut::<3>().0[register / 4], register % 4 * 6);
    let packed = u32::from_le_bytes([group[0], group[1], group[2], 0]);
    let rise = u32::from(rank.saturating_sub((packed >> shift) as u8 & RANK_MASK));
    group.copy_from_slice(&(packed + (rise << shift)).to_le_bytes()[..3]);
    rise > 0
}

#[multiversion(targets("x86_64+avx2"))]
pub fn merge_into(ranks: &mut [u8; REGISTERS], body: &[u8]) {
    // Two simple loops are each turned into vector code, where one that did both would not be.
    for (ranks, body) in
        ranks.as_chunks_mut::<BLOCK>().0.iter_mut().zip(body.as_chunks::<{ BLOCK / 4 * 3 }>().0)
    {
        let mut unpacked = [[0; 4]; BLOCK / 4];
        for (four, &[low, middle, high]) in unpacked.iter_mut().zip(body.as_chunks().0) {
            *four = [low, low >> 6 | middle << 2, middle >> 4 | high << 4, high >> 2];
        }
        for (rank, other) in ranks.iter_mut().zip(unpacked.as_flattened()) {
            *rank = (other & RANK_MASK).max(*rank);
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub fn encode(ranks: &[u8; REGISTERS], string: &mut Vec<u8>) {
    string.reserve_exact(BYTES);
    for ranks in ranks.as_chunks::<BLOCK>().0 {
        let mut body = [[0; 3]; BLOCK / 4];
        for (group, &[a, b, c, d]) in body.iter_mut().zip(ranks.as_chunks().0) {
            *group = [a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2];
        }
        string.extend_from_slice(body.as_flattened());
    }
}
