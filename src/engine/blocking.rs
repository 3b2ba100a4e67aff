//! Blocks clients on keys, and ends each wait: by running the command again, or by giving up.
//!
//! A key's clients are served right after the command or transaction that filled it, so no other
//! client can take what they waited for. A swapped value that they need is read on the spot.

use super::Engine;
use super::dispatch::{Dispatched, NO_PIPELINE, Outcome};
use super::origin::Origin;
use crate::clients::{ClientId, State, Waiting};
use crate::commands::{Block, CommandError, Row};
use crate::metrics::Timing;
use crate::resp::Request;

impl Engine {
    /// Does what a handler asked for in `effects.block`. A client that is blocked already keeps
    /// its place and its deadline.
    #[cold]
    pub(super) fn block(&mut self, id: ClientId, row: Row, request: Request<'_>) -> Dispatched {
        let is_ready = self.clients[id].state == State::Ready;
        let Some(mut block) = self.effects.block.take().filter(|_| is_ready) else {
            return Ok(Outcome::Blocked);
        };
        let request = block.run_again_as.take().unwrap_or_else(|| request.to_owned());
        let bytes = Waiting::bytes_for(&request, &block);
        // WAIT has no keys, and has begun to wait already.
        if !block.keys.is_empty() {
            let room = self.clients.quota().check(bytes);
            room.inspect_err(|_| self.metrics.stats.note_rejection(row))?;
        }
        let charge = self.clients.quota().charge(bytes);
        let client = &mut self.clients[id];
        client.state = State::Blocked;
        let deadline = block.timeout.map(|timeout| self.now.after(timeout));
        let database = client.database;
        self.followers.blocked.add(id, Waiting { row, request, database, block, deadline, charge });
        self.update_observation();
        Ok(Outcome::Blocked)
    }

    /// Call after each command that is not part of a transaction.
    #[inline]
    pub(super) fn serve_blocked(&mut self) {
        while self.followers.blocked.has_ready() && self.scripts.busy.is_none() {
            self.followers
                .blocked
                .take_ready()
                .for_each(|(database, key)| self.serve_queue(database, &key));
        }
    }

    #[cold]
    fn serve_queue(&mut self, database: usize, key: &[u8]) {
        // Time stood still for the transaction that filled the key, which may have expired since.
        self.now.advance(&*self.clock);
        self.store.now = self.now;
        let mut previous = None;
        while let Some(ticket @ (_, id)) =
            self.followers.blocked.next_in_queue(database, key, previous)
        {
            let kind = self.store.db(database).peek(key).map(|entry| entry.kind());
            if kind.is_none() && !self.followers.blocked.is_needed(database, key) {
                break;
            }
            previous = Some(ticket);
            let concerns = |block: &Block| block.needs_its_keys || Some(block.kind) == kind;
            let Some(waiting) = self.waiting(id).filter(|waiting| concerns(&waiting.block)) else {
                continue;
            };
            self.end_wait(id, |engine| {
                let request = waiting.request.borrow();
                let dispatched =
                    engine.execute(id, Origin::Unblocked, waiting.row, request, NO_PIPELINE);
                engine.answer(id, dispatched) == Outcome::Answered
            });
        }
        // Looking at the key may have expired it.
        self.publish_changes();
    }

    pub(super) fn time_out_blocked(&mut self) {
        while let Some((deadline, id)) = self.followers.blocked.first_deadline()
            && deadline <= self.now.steady_nanos
        {
            if !self.give_up_waiting(id, None) {
                self.followers.blocked.remove(id);
            }
        }
    }

    /// Answers with `error`, or else as at a timeout. Returns whether the client was blocked.
    pub(super) fn give_up_waiting(&mut self, id: ClientId, error: Option<CommandError>) -> bool {
        let Some(waiting) = self.waiting(id) else { return false };
        self.end_wait(id, |engine| {
            match (&error, engine.replication.end_wait(id)) {
                (Some(error), _) => engine.reply_with_error(id, error),
                (None, Some(goal)) => engine.write_progress(id, goal),
                (None, None) => engine.clients[id].reply.null_array(),
            }
            engine.count_call(
                id,
                waiting.row,
                waiting.request.borrow(),
                Timing::default(),
                error.is_some(),
            );
            true
        });
        true
    }

    /// `None` too for a client that has been killed and is not yet gone.
    fn waiting(&self, id: ClientId) -> Option<std::rc::Rc<Waiting>> {
        self.followers.blocked.get(id).filter(|_| self.clients[id].state == State::Blocked)
    }

    /// Unblocks a client if `answer` writes its reply, and returns true to say so.
    fn end_wait(&mut self, id: ClientId, answer: impl FnOnce(&mut Self) -> bool) {
        let start = self.clients[id].begin_reply();
        let is_answered = answer(self);
        self.clients[id].end_reply(is_answered.then_some(start));
        if is_answered {
            self.followers.blocked.remove(id);
            self.update_observation();
            self.clients.schedule(id);
            self.clients.touch(id);
        }
    }
}
