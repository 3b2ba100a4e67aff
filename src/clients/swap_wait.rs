//! How long a client's next command has been parked, so that SLOWLOG and LATENCY can say so.

/// Only the start of a key is kept, since SLOWLOG cuts long words anyway.
const LONGEST_KEY: usize = 64;

/// Why a command waits for the swap file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delay {
    /// Its client is parked while its values are read.
    SwapIn,
    /// The main thread reads its values, so every client waits.
    BlockingSwapIn,
    /// Its client is parked until swapping, or a snapshot, has made room.
    Throttle,
}

impl Delay {
    pub const ALL: [Self; 3] = [Self::SwapIn, Self::BlockingSwapIn, Self::Throttle];

    /// Its name in LATENCY, SLOWLOG and INFO.
    pub fn event(self) -> &'static str {
        match self {
            Self::SwapIn => "swap-in",
            Self::BlockingSwapIn => "swap-in-blocking",
            Self::Throttle => "swap-throttle",
        }
    }
}

#[derive(Default)]
pub(crate) struct SwapWait {
    /// While it is parked: why, and since when.
    current: Option<(Delay, u64)>,
    swap_in_nanos: u64,
    throttle_nanos: u64,
    /// A key whose value it has had to wait for.
    key: Vec<u8>,
}

impl SwapWait {
    pub fn begin(&mut self, delay: Delay, now_nanos: u64) {
        self.current.get_or_insert((delay, now_nanos));
    }

    /// Call when the client runs again.
    #[inline]
    pub fn end(&mut self, now_nanos: u64) {
        match self.current.take() {
            Some((Delay::Throttle, since)) => self.throttle_nanos += now_nanos - since,
            Some((_, since)) => self.swap_in_nanos += now_nanos - since,
            None => {}
        }
    }

    pub fn blame(&mut self, key: &[u8]) {
        self.key.clear();
        self.key.extend_from_slice(&key[..key.len().min(LONGEST_KEY)]);
    }

    #[inline]
    pub fn total_nanos(&self) -> u64 {
        self.swap_in_nanos + self.throttle_nanos
    }

    pub fn delays(&self) -> [(Delay, u64); 2] {
        [(Delay::SwapIn, self.swap_in_nanos), (Delay::Throttle, self.throttle_nanos)]
    }

    pub fn key(&self) -> Option<&[u8]> {
        Some(&self.key[..]).filter(|key| !key.is_empty())
    }

    /// Call when the command is done with.
    pub fn clear(&mut self) {
        self.swap_in_nanos = 0;
        self.throttle_nanos = 0;
        self.key.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_waits_of_one_command_add_up_by_cause() {
        let mut wait = SwapWait::default();
        for (delay, since, until) in
            [(Delay::Throttle, 0, 5), (Delay::SwapIn, 6, 8), (Delay::SwapIn, 9, 12)]
        {
            wait.begin(delay, since);
            wait.begin(delay, since + 1);
            wait.end(until);
            wait.end(until + 1);
        }
        assert_eq!(wait.delays(), [(Delay::SwapIn, 5), (Delay::Throttle, 5)]);
        wait.clear();
        assert_eq!(wait.total_nanos(), 0);
    }
}
