//! The one budget for the RAM of all clients' requests, replies and messages.
//!
//! Above it, spare capacity is freed, and then the biggest buffers go to disk. That alone keeps the
//! bound. Big requests also take [`Turns`] to arrive, within half of the budget, since it is
//! cheaper to leave one in its socket for a moment than to write it to disk and read it back.

use std::cmp::Reverse;

use super::Clients;
use crate::clients::client::State;
use crate::clients::id::ClientId;
use crate::clients::turns::{Claim, Turns};
use crate::clock::Now;
use crate::config::Config;

/// Replies that have had no chance to be sent may pass the budget by this much: several long ones.
const MARGIN_BYTES: usize = 2 << 20;
/// A relief holds everyone up, so it frees little more than it must. But it looks at every client,
/// which takes about as long as writing this much for each.
const RELIEF_BYTES_PER_CLIENT: usize = 128;
/// A request buffer of up to this size needs no turn. It holds two of the largest reads.
const SMALL_INPUT_BYTES: usize = 128 << 10;
/// A sender that keeps others waiting for this long loses its turn, and goes on to disk.
const LONGEST_TURN_MILLIS: u64 = 100;
/// So does one that has waited for this long, however many slow senders are ahead of it.
const LONGEST_WAIT_MILLIS: u64 = 1000;

pub(super) struct Budget {
    /// `usize::MAX` without VM.
    allowed_bytes: usize,
    /// What the last relief left above that, such as what the disk refused.
    stuck_bytes: usize,
    turns: Turns,
}

impl Default for Budget {
    fn default() -> Self {
        Self { allowed_bytes: usize::MAX, stuck_bytes: 0, turns: Turns::default() }
    }
}

impl Budget {
    pub fn forget(&mut self, id: ClientId) {
        self.turns.end(id);
        self.turns.stop_waiting(id);
    }

    fn turn_limit(&self) -> usize {
        self.allowed_bytes / 2
    }

    /// Requests that have their turn are not moved, however big they are.
    #[inline]
    fn limit(&self) -> usize {
        let oversized = self.turns.held_bytes().saturating_sub(self.turn_limit());
        self.allowed_bytes.saturating_add(oversized)
    }
}

/// Keeping within the budget.
impl Clients {
    #[inline]
    pub fn set_budget(&mut self, bytes: usize) {
        self.budget.allowed_bytes = bytes;
    }

    /// Whether buffers are above the budget by more than `margin`.
    #[inline]
    pub fn is_over_budget(&self, margin: usize) -> bool {
        let bytes = self.buffer_bytes().saturating_sub(margin);
        bytes > self.budget.allowed_bytes
            && bytes.saturating_sub(self.budget.stuck_bytes) > self.budget.limit()
    }

    /// For when replies have had no chance to be sent, which is the better way to free them.
    #[inline]
    pub fn relieve_if_far_over_budget(&mut self) {
        if self.is_over_budget(MARGIN_BYTES) {
            self.relieve();
        }
    }

    /// Frees buffers until they are a little below the budget.
    #[cold]
    pub fn relieve(&mut self) {
        self.relieve_to(self.budget.limit().saturating_sub(self.len() * RELIEF_BYTES_PER_CLIENT));
    }

    #[cold]
    pub fn relieve_to(&mut self, goal: usize) {
        let mut sizes: Vec<_> =
            self.iter().map(|(id, it)| (Reverse(it.counted_bytes), id)).collect();
        sizes.sort_unstable();
        let remedies: [fn(&mut Self, ClientId); 3] = [
            |clients, id| clients[id].shrink(),
            |clients, id| clients[id].spill_queued(),
            |clients, id| {
                clients[id].spill_output();
                if !clients[id].has_turn {
                    clients.spill_input(id);
                }
            },
        ];
        for remedy in remedies {
            for &(_, id) in &sizes {
                if self.buffer_bytes() <= goal {
                    break;
                }
                remedy(self, id);
                self.recount(id);
            }
        }
        // Another try comes with the next tick, or once this much more has come.
        self.budget.stuck_bytes = self.buffer_bytes().saturating_sub(goal);
    }

    /// Upkeep: sends to disk the requests that have kept others, or been kept, waiting for too long.
    pub(super) fn tend_budget(&mut self, now: Now) {
        self.spool.tick();
        self.budget.stuck_bytes = 0;
        let turns = &self.budget.turns;
        let age = |claim: &Claim| now.steady_ms().saturating_sub(claim.since_ms);
        let is_wanted =
            !turns.waiting().is_empty() || turns.held_bytes() > self.budget.turn_limit();
        let slow = turns.holders().iter().filter(|claim| {
            // A mapping's timer costs CPU for as long as it lasts.
            (is_wanted || self[claim.id].inbox.has_mapped_batch())
                && age(claim) >= LONGEST_TURN_MILLIS
                && !self[claim.id].is_about_to_run()
        });
        let late = turns.waiting().iter().filter(|claim| age(claim) >= LONGEST_WAIT_MILLIS);
        for id in slow.chain(late).map(|claim| claim.id).collect::<Vec<_>>() {
            self.end_request_turn(id);
            self.spill_input(id);
            self.recount(id);
        }
    }

    fn spill_input(&mut self, id: ClientId) {
        let spool = self.spool.clone();
        let client = &mut self[id];
        let was_waiting = client.state == State::AwaitingTurn && !client.inbox.is_spilled();
        client.inbox.spill(&spool);
        if was_waiting {
            self.budget.turns.stop_waiting(id);
            self.schedule(id);
        }
    }
}

/// Turns for big requests.
impl Clients {
    /// Call before reading from a client that has unexecuted input. Returns false if it must wait.
    pub fn make_room_for_input(&mut self, id: ClientId, config: &Config, now: Now) -> bool {
        let client = &mut self[id];
        let needed = client.inbox.size_needed(client.request_limits(config));
        let Some(needed) = needed.filter(|&needed| needed > SMALL_INPUT_BYTES) else { return true };
        let pending = client.inbox.pending_bytes();
        // Only a request that the client is waiting to run is sure to end, and give its turn back.
        let may_wait = client.state == State::Ready && !client.has_turn;
        let bytes = if may_wait { needed } else { needed.max(2 * pending) };
        if self.budget.allowed_bytes == usize::MAX {
            // With no budget to bound it, a declared length is believed only as its bytes arrive.
            if self[id].inbox.heap_bytes() < 2 * pending + SMALL_INPUT_BYTES {
                self[id]
                    .inbox
                    .grow_to(needed.max(2 * pending).min(8 * pending + 2 * SMALL_INPUT_BYTES));
            }
            return true;
        }
        let claim = Claim { id, bytes, since_ms: now.steady_ms(), is_whole: false };
        self.end_request_turn(id);
        if self.take_turn(claim) {
            self[id].inbox.grow_to(bytes);
        } else if may_wait && bytes <= self.budget.turn_limit() {
            self.wait_for_turn(claim);
            return false;
        } else {
            self.spill_input(id);
        }
        true
    }

    /// Whether a client may bring this many bytes of whole requests back from disk. If not, it waits.
    pub fn may_bring_back(&mut self, id: ClientId, bytes: usize, now: Now) -> bool {
        let claim = Claim { id, bytes, since_ms: now.steady_ms(), is_whole: true };
        let may = bytes <= SMALL_INPUT_BYTES || self[id].has_turn || self.take_turn(claim);
        if !may {
            self.wait_for_turn(claim);
        }
        may
    }

    /// A mapped request takes no RAM, so its claim shrinks. The claim still fills all the room for
    /// turns, so that only one request is mapped at a time.
    pub fn note_request_mapped(&mut self, id: ClientId) {
        self.budget.turns.shrink(id, self.budget.turn_limit());
    }

    /// Whether a client that has a turn may still keep others waiting.
    pub fn is_turn_young(&self, id: ClientId, now: Now) -> bool {
        let claim = self.budget.turns.holders().iter().find(|claim| claim.id == id);
        claim.is_some_and(|it| now.steady_ms().saturating_sub(it.since_ms) < LONGEST_TURN_MILLIS)
    }

    /// Call when a client's request has run. Returns whether it had a turn.
    #[inline]
    pub fn end_request_turn(&mut self, id: ClientId) -> bool {
        let had_turn = std::mem::take(&mut self[id].has_turn);
        if had_turn {
            self.budget.turns.end(id);
        }
        had_turn
    }

    #[inline]
    pub fn has_turn_to_give(&self) -> bool {
        self.budget.turns.has_next(self.budget.turn_limit())
    }

    /// Schedules the clients whose turns have come.
    #[inline]
    pub fn give_turns(&mut self, now: Now) {
        let limit = self.budget.turn_limit();
        while let Some(claim) = self.budget.turns.give_next(limit, now.steady_ms()) {
            let client = &mut self[claim.id];
            client.has_turn = true;
            if !claim.is_whole {
                client.inbox.grow_to(claim.bytes);
            }
            self.schedule(claim.id);
        }
    }

    fn take_turn(&mut self, claim: Claim) -> bool {
        let is_given = self.budget.turns.take(claim, self.budget.turn_limit());
        self[claim.id].has_turn = is_given;
        is_given
    }

    fn wait_for_turn(&mut self, claim: Claim) {
        self[claim.id].state = State::AwaitingTurn;
        self.budget.turns.wait(claim);
    }
}
