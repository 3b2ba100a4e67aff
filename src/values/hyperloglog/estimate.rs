//! The improved raw estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (2017), algorithm 6. Redis uses it too, so the counts agree.

use super::{INDEX_BITS, REGISTERS};

/// The rank of a hash whose bits are all zero; the paper's q + 1.
const TOP_RANK: usize = (u64::BITS - INDEX_BITS) as usize + 1;

/// How many registers hold each rank.
pub struct Histogram([u32; 64]);

impl Histogram {
    pub fn of(ranks: &[u8; REGISTERS]) -> Self {
        // Neighbours are often equal, and would otherwise wait for each other's increments.
        let mut lanes = [[0; 64]; 8];
        // A small set's registers are nearly all zero, which is quickest to see many at a time.
        let is_used = |bytes: &[u8]| bytes.iter().fold(0, |any, rank| any | rank) != 0;
        let lines = ranks.as_chunks::<64>().0.iter().filter(|line| is_used(*line));
        let blocks = lines.flat_map(|line| line.as_chunks::<8>().0);
        let mut uncounted = REGISTERS as u32;
        blocks.filter(|block| **block != [0; 8]).for_each(|block| {
            uncounted -= 8;
            for (lane, rank) in lanes.iter_mut().zip(block) {
                lane[usize::from(rank % 64)] += 1;
            }
        });
        lanes[0][0] += uncounted;
        Self(std::array::from_fn(|rank| lanes.iter().map(|lane| lane[rank]).sum()))
    }
}

pub fn estimate(Histogram(counts): &Histogram) -> i64 {
    let registers = REGISTERS as f64;
    let share = |rank: usize| f64::from(counts[rank]) / registers;
    let saturated = registers * tau(1.0 - share(TOP_RANK));
    let ranked =
        counts[1..TOP_RANK].iter().rfold(saturated, |sum, &count| (sum + f64::from(count)) / 2.0);
    let alpha = 0.5 / std::f64::consts::LN_2;
    (alpha * registers * registers / (ranked + registers * sigma(share(0)))).round() as i64
}

/// Adds terms until they make no difference.
fn series(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

/// x + Σ x^(2^k) 2^(k-1), the correction for empty registers.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    series(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// (1 - x - Σ (1 - x^(2^-k))² 2^-k) / 3, the correction for full registers.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = series(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}
