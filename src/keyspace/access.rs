//! When a key was last used, and how often.

/// The steady clock in hundredths of a second. It wraps after 497 days.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick(pub u32);

impl Tick {
    pub const MILLIS: u64 = 10;

    #[inline]
    pub fn at(steady_ms: u64) -> Self {
        Self((steady_ms / Self::MILLIS) as u32)
    }

    #[inline]
    pub fn millis_since(self, earlier: Self) -> u64 {
        u64::from(self.0.wrapping_sub(earlier.0)) * Self::MILLIS
    }

    pub fn earlier_by(self, millis: u64) -> Self {
        Self(self.0.wrapping_sub((millis / Self::MILLIS).min(u64::from(u32::MAX / 2)) as u32))
    }
}

/// Kept for every key under every policy, so that swapping always has a true age to go by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub last: Tick,
    /// The logarithmic LFU counter, as it was at `last`.
    pub frequency: u8,
}
