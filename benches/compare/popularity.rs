//! Which key a request names.

use fastrand::Rng;

#[derive(Clone, Copy)]
pub enum Popularity {
    Uniform,
    Zipf,
}

const SKEW: f64 = 0.99;

/// Zipf's law by the closed form of Gray et al., "Quickly Generating Billion-Record Synthetic
/// Databases". One `powf` is cheaper than a cache miss in a table of millions.
pub struct Zipf {
    count: u32,
    zeta: f64,
    eta: f64,
}

fn zeta(count: u32) -> f64 {
    (1..=count).map(|rank| f64::from(rank).powf(-SKEW)).sum()
}

impl Zipf {
    pub fn new(count: u32) -> Self {
        let all = zeta(count);
        let eta = (1.0 - (2.0 / f64::from(count)).powf(1.0 - SKEW)) / (1.0 - zeta(2) / all);
        Self { count, zeta: all, eta }
    }

    /// Ranks are scattered over the keys, so that popular ones are not neighbours on disk.
    pub fn pick(&self, rng: &mut Rng) -> u32 {
        /// A prime above any count, which makes the scattering one-to-one.
        const STRIDE: u64 = 2_654_435_761;
        let chance = rng.f64();
        let rank = if chance * self.zeta < 1.0 {
            0
        } else {
            let share = (self.eta * (chance - 1.0) + 1.0).powf(1.0 / (1.0 - SKEW));
            ((f64::from(self.count) * share) as u64).max(1)
        };
        (rank * STRIDE % u64::from(self.count)) as u32
    }
}
