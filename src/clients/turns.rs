//! Turns to hold a big request in RAM. They are given oldest first, within a limit on their total.

use std::collections::VecDeque;

use super::id::ClientId;

#[derive(Clone, Copy)]
pub(super) struct Claim {
    pub id: ClientId,
    pub bytes: usize,
    /// When it began to wait, or was given its turn.
    pub since_ms: u64,
    /// All of the request is on disk. If it is above the limit, it gets a turn alone.
    pub is_whole: bool,
}

#[derive(Default)]
pub(super) struct Turns {
    holders: Vec<Claim>,
    held_bytes: usize,
    waiting: VecDeque<Claim>,
}

impl Turns {
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    pub fn holders(&self) -> &[Claim] {
        &self.holders
    }

    pub fn waiting(&self) -> &VecDeque<Claim> {
        &self.waiting
    }

    /// Gives a turn unless others wait for one or it does not fit. Returns whether it has.
    pub fn take(&mut self, claim: Claim, limit: usize) -> bool {
        let is_given = self.waiting.is_empty() && self.fits(claim, limit);
        if is_given {
            self.give(claim);
        }
        is_given
    }

    pub fn wait(&mut self, claim: Claim) {
        self.waiting.push_back(claim);
    }

    #[inline]
    pub fn has_next(&self, limit: usize) -> bool {
        self.waiting.front().is_some_and(|&claim| self.fits(claim, limit))
    }

    /// Gives the oldest waiter its turn, if that fits.
    pub fn give_next(&mut self, limit: usize, now_ms: u64) -> Option<Claim> {
        let claim = self.has_next(limit).then(|| self.waiting.pop_front())??;
        self.give(Claim { since_ms: now_ms, ..claim });
        Some(claim)
    }

    pub fn shrink(&mut self, id: ClientId, most_bytes: usize) {
        if let Some(claim) = self.holders.iter_mut().find(|claim| claim.id == id) {
            self.held_bytes -= claim.bytes.saturating_sub(most_bytes);
            claim.bytes = claim.bytes.min(most_bytes);
        }
    }

    pub fn end(&mut self, id: ClientId) {
        if let Some(index) = self.holders.iter().position(|claim| claim.id == id) {
            self.held_bytes -= self.holders.swap_remove(index).bytes;
        }
    }

    pub fn stop_waiting(&mut self, id: ClientId) {
        if let Some(index) = self.waiting.iter().position(|claim| claim.id == id) {
            self.waiting.remove(index);
        }
    }

    fn fits(&self, claim: Claim, limit: usize) -> bool {
        self.held_bytes.saturating_add(claim.bytes) <= limit
            || claim.is_whole && self.holders.is_empty()
    }

    fn give(&mut self, claim: Claim) {
        self.held_bytes += claim.bytes;
        self.holders.push(claim);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oversized_request_runs_alone_and_is_not_overtaken() {
        let claim = |slot, bytes, is_whole| Claim {
            id: ClientId::new(1, slot),
            bytes,
            since_ms: 0,
            is_whole,
        };
        let (small, huge, later) = (claim(0, 4, false), claim(1, 99, true), claim(2, 4, false));
        let mut turns = Turns::default();
        assert!(turns.take(small, 10) && !turns.take(huge, 10));
        turns.wait(huge);
        assert!(!turns.take(later, 10));
        turns.wait(later);
        for (ending, next) in [(small, huge), (huge, later)] {
            assert!(!turns.has_next(10));
            turns.end(ending.id);
            assert_eq!(turns.give_next(10, 0).map(|it| it.id), Some(next.id));
        }
    }
}
