//! Makes a client wait, for memory or for its values, while the others go on.
//!
//! Every command makes progress: it is admitted against the memory budget before anything is
//! loaded for it, the oldest waiter is admitted first, and its values then stay until it has run.

use super::client::State;
use super::dispatch::Progress;
use super::table::Row;
use super::{ClientId, Engine};
use crate::commands::{CommandError, Flags, Needs};
use crate::resp::Request;
use crate::store::{Admission, Need};

/// The keys whose values a command will use, and how.
#[inline]
fn needed_keys<'r>(row: Row, request: Request<'r>) -> impl Iterator<Item = (&'r [u8], Need)> {
    let kinds = row.family.kinds();
    let needed = row.spec.keys.iter().filter_map(move |spec| match spec.needs {
        Needs::Key => None,
        Needs::Read => Some((spec, false)),
        Needs::Write => Some((spec, true)),
        Needs::ReadIf(reads) => reads(request).then_some((spec, false)),
    });
    needed.flat_map(move |(spec, writes)| {
        spec.keys(request).map(move |key| (key, Need { kinds, writes }))
    })
}

impl Engine {
    /// Says `Done` if the command can run now, and otherwise parks its client.
    #[inline]
    pub(super) fn admit<'r>(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'r>,
        later: &(impl Iterator<Item = Request<'r>> + Clone),
    ) -> Result<Progress, CommandError> {
        let was_admitted = std::mem::take(&mut self.clients[id].is_admitted);
        let admission = self.store.admit();
        self.publish_changes();
        let must_queue = admission == Admission::Later && !was_admitted;
        if row.spec.flags.contains(Flags::DENYOOM) {
            if admission == Admission::Refused {
                return Err(CommandError::OutOfMemory);
            }
            if must_queue {
                return Ok(self.throttle(id));
            }
        }
        if !self.store.may_have_to_wait() {
            return Ok(Progress::Done);
        }
        let database = self.clients[id].database;
        if must_queue
            && needed_keys(row, request)
                .any(|(key, need)| self.store.is_swapped(database, key, need))
        {
            return Ok(self.throttle(id));
        }
        let is_ready = |(key, need)| self.store.make_ready(database, key, need);
        Ok(match needed_keys(row, request).map(is_ready).position(|ready| !ready) {
            None => Progress::Done,
            Some(missing) => self.park(id, row, request, later.clone(), (missing, was_admitted)),
        })
    }

    /// Starts loading a command's values, of which number `missing` is the first that is not ready.
    fn park<'r>(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'r>,
        later: impl Iterator<Item = Request<'r>>,
        (missing, was_admitted): (usize, bool),
    ) -> Progress {
        self.store.release(id.into());
        if !was_admitted && (!self.store.has_room_to_load() || !self.throttled.is_empty()) {
            return self.throttle(id);
        }
        let database = self.clients[id].database;
        for (index, (key, need)) in needed_keys(row, request).enumerate() {
            let ready =
                index < missing || index > missing && self.store.make_ready(database, key, need);
            self.store.hold(id.into(), database, key, need, ready);
        }
        self.look_ahead(id, later);
        let client = &mut self.clients[id];
        (client.state, client.is_admitted) = (State::Loading, true);
        self.stats.parks += 1;
        Progress::Parked
    }

    /// Starts the loads for the rest of a parked client's pipeline, to keep the disk's queue deep.
    fn look_ahead<'r>(&mut self, id: ClientId, later: impl Iterator<Item = Request<'r>>) {
        let database = self.clients[id].database;
        for request in later {
            let Some(row) =
                self.commands.find(request).ok().filter(|row| row.spec.name != "select")
            else {
                return;
            };
            for (key, need) in needed_keys(row, request) {
                if !self.store.may_look_ahead(id.into()) {
                    return;
                }
                let ready = self.store.make_ready(database, key, need);
                self.store.hold(id.into(), database, key, need, ready);
            }
        }
    }

    fn throttle(&mut self, id: ClientId) -> Progress {
        self.clients[id].state = State::Throttled;
        self.throttled.push_back(id);
        self.stats.throttles += 1;
        Progress::Parked
    }

    /// Runs the clients whose values have come, then as many as memory allows of those throttled.
    pub(super) fn resume_parked(&mut self) {
        for waiter in self.store.take_woken() {
            self.wake(waiter.into(), State::Loading);
        }
        for _ in 0..self.throttled.len() {
            if !self.may_admit_throttled() {
                break;
            }
            self.throttled.pop_front().into_iter().for_each(|id| self.wake(id, State::Throttled));
        }
    }

    pub(super) fn may_resume_parked(&mut self) -> bool {
        self.store.has_woken() || !self.throttled.is_empty() && self.may_admit_throttled()
    }

    /// Forgets what a client that is going away was waiting for.
    pub(super) fn unpark(&mut self, id: ClientId) {
        self.store.release(id.into());
        self.throttled.retain(|&other| other != id);
    }

    fn may_admit_throttled(&mut self) -> bool {
        self.store.has_room_to_load() && self.store.admit() != Admission::Later
    }

    fn wake(&mut self, id: ClientId, from: State) {
        if let Some(client) = self.clients.get_mut(id).filter(|client| client.state == from) {
            (client.state, client.is_admitted) = (State::Ready, true);
            self.run(id);
        }
    }
}
