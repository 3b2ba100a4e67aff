//! Makes a client wait, for memory or for its values, while the others go on.
//!
//! Every command makes progress: it is admitted against the memory budget before anything is
//! loaded for it, each lane of waiters goes oldest first, and its values then stay until it has run.

use super::Engine;
use super::dispatch::{Pipeline, likely_key};
use crate::clients::{ClientId, State};
use crate::commands::{CommandError, Flags, Needs, Row};
use crate::resp::Request;
use crate::store::{Admission, Need, Retry};
use crate::vm::Use;

/// Once a round has taken this long, clients are queueing for the main thread, as they are while any
/// is throttled. Then even reads from the page cache are better left to a job.
const BUSY_NANOS: u64 = 100_000;

/// A command waits for no more keys than this, and reads later ones on the spot. Holding a value
/// takes RAM even if the value is tiny.
const MOST_AWAITED_KEYS: usize = 32 << 10;

/// A database, a key in it, and how its value will be used.
type Needed<'r> = (usize, &'r [u8], Need);

/// The keys whose values a command will use.
#[inline]
fn needed_keys<'r>(
    database: usize,
    row: Row,
    request: Request<'r>,
) -> impl Iterator<Item = Needed<'r>> {
    let kinds = row.family.kinds();
    let needed = row.spec.keys.iter().filter_map(move |spec| match spec.needs {
        Needs::Key => None,
        Needs::Read => Some((spec, Use::Read)),
        Needs::Write => Some((spec, Use::Write)),
        Needs::ReadIf(reads) => reads(request).then_some((spec, Use::Read)),
    });
    let keys = needed.flat_map(move |(spec, usage)| {
        spec.keys(request).map(move |key| (database, key, Need { kinds, usage }))
    });
    keys.take(MOST_AWAITED_KEYS)
}

impl Engine {
    /// Returns whether the command can run now. If not, its client has been parked.
    #[inline]
    pub(super) fn admit<'r>(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Result<bool, CommandError> {
        let database = self.clients[id].database;
        if self.must_wait_for_snapshot(database, row, request) {
            self.clients.hold_for_snapshot(id);
            return Ok(false);
        }
        self.admit_needs(id, row.spec.flags, || needed_keys(database, row, request), later)
    }

    /// The same after MULTI. EXEC needs all that its queued commands do.
    #[inline(never)]
    pub(super) fn admit_in_transaction<'r>(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        later: &impl Pipeline<'r>,
    ) -> Result<bool, CommandError> {
        let selected = self.clients[id].database;
        let databases = self.config.databases;
        let executed = self.clients[id].transaction.take_if(|_| row.has(Flags::RUNS_QUEUE));
        let Some(transaction) = executed else { return self.admit(id, row, request, later) };
        let will_run = !transaction.is_doomed() && !self.followers.watches.is_tripped(id);
        let login = self.clients[id].login.clone();
        let needs = || {
            let commands = transaction.by_database(selected, databases).take_while(|_| will_run);
            let allowed = commands.filter(|&(database, row, request)| {
                login.check(Some(database), row, request).is_ok()
            });
            let keys =
                allowed.flat_map(|(database, row, request)| needed_keys(database, row, request));
            keys.take(MOST_AWAITED_KEYS)
        };
        let must_wait = (transaction.by_database(selected, databases))
            .any(|(database, row, request)| self.must_wait_for_snapshot(database, row, request));
        let is_admitted = if must_wait {
            self.clients.hold_for_snapshot(id);
            Ok(false)
        } else {
            let is_admitted = self.admit_needs(id, transaction.flags(), needs, later);
            let commands = transaction.by_database(selected, databases).take_while(|_| will_run);
            let allowed = commands.filter(|&(database, row, request)| {
                login.check(Some(database), row, request).is_ok()
            });
            is_admitted
                .map(|is_admitted| is_admitted && self.swap_in_hinted_parts(id, allowed, needs()))
        };
        self.clients[id].transaction = Some(transaction);
        is_admitted
    }

    #[inline]
    fn admit_needs<'k, 'r, Keys: Iterator<Item = Needed<'k>>>(
        &mut self,
        id: ClientId,
        flags: Flags,
        needs: impl Fn() -> Keys,
        later: &impl Pipeline<'r>,
    ) -> Result<bool, CommandError> {
        let was_admitted = std::mem::take(&mut self.clients[id].is_admitted);
        let admission = self.make_room();
        self.publish_changes();
        let must_queue = admission == Admission::Later && !was_admitted;
        self.is_out_of_memory = admission == Admission::Refused;
        if flags.intersects(Flags::DENYOOM | Flags::MAY_WRITE) {
            if admission == Admission::Refused && flags.contains(Flags::DENYOOM) {
                return Err(CommandError::OutOfMemory);
            }
            if must_queue {
                self.throttle(id);
                return Ok(false);
            }
        }
        if !self.store.may_have_to_wait() || was_admitted && self.store.holds_its_share(id.into()) {
            return Ok(true);
        }
        if must_queue
            && needs().any(|(database, key, need)| self.store.is_swapped(database, key, need))
        {
            self.throttle(id);
            return Ok(false);
        }
        let round_nanos = self.now.steady_nanos - self.round_started.steady_nanos;
        self.store.set_main_thread_busy(round_nanos > BUSY_NANOS || !self.throttled.is_empty());
        let missing =
            needs().find(|&(database, key, need)| !self.store.make_ready(database, key, need));
        let Some((_, key, _)) = missing else { return Ok(true) };
        self.clients[id].swap_wait.blame(key);
        self.store.begin_attempt(None);
        Ok(self.park(id, needs(), later.clone(), was_admitted))
    }

    /// For a handler that has found parts missing. Returns true if they have been read at once.
    #[cold]
    pub(super) fn swap_in_parts<'r>(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        later: impl Pipeline<'r>,
    ) -> bool {
        self.effects.replacements.clear();
        let retry = self.store.abandon_attempt();
        // Looking a key up may have expired it.
        self.publish_changes();
        let database = self.clients[id].database;
        if let Some((_, key, _)) = needed_keys(database, row, request).next() {
            self.clients[id].swap_wait.blame(key);
        }
        self.park_for_parts(id, retry, needed_keys(database, row, request), later)
    }

    /// EXEC cannot stop halfway, so it waits beforehand for the parts that its commands hint at.
    /// Returns true if none is missing.
    fn swap_in_hinted_parts<'k>(
        &mut self,
        id: ClientId,
        commands: impl Iterator<Item = (usize, Row, Request<'k>)>,
        needs: impl Iterator<Item = Needed<'k>>,
    ) -> bool {
        let retry = std::mem::take(&mut self.clients[id].retry);
        if !self.store.may_have_to_wait() || !retry.may_follow_hints() {
            return true;
        }
        self.store.begin_attempt(Some(retry));
        self.store.end_attempt();
        let missing =
            commands.filter(|&(database, row, request)| self.follow_hint(database, row, request));
        if missing.count() == 0 {
            return true;
        }
        let retry = self.store.abandon_attempt();
        let is_read = self.park_for_parts(id, retry, needs, std::iter::empty());
        if is_read {
            self.clients[id].retry = Retry::default();
        }
        is_read
    }

    /// Returns whether a part that the command will probably need is missing.
    fn follow_hint(&mut self, database: usize, row: Row, request: Request<'_>) -> bool {
        let key = row.spec.keys.first().and_then(|spec| spec.keys(request).next());
        key.is_some_and(|key| {
            self.store
                .hint(database, key, |value, parts| row.spec.reach.touch(value, parts, request))
        })
    }

    /// Returns true if the parts that the last attempt asked for have been read at once.
    pub(super) fn park_for_parts<'k, 'r>(
        &mut self,
        id: ClientId,
        retry: Retry,
        needs: impl Iterator<Item = Needed<'k>>,
        later: impl Pipeline<'r>,
    ) -> bool {
        self.clients[id].retry = retry;
        self.park(id, needs, later, retry.has_waited())
    }

    /// Starts loading a command's values and parts, of which some are not ready. Returns true if they have
    /// all been read at once, as they are with `vm-max-threads 0`.
    fn park<'k, 'r>(
        &mut self,
        id: ClientId,
        needs: impl Iterator<Item = Needed<'k>>,
        later: impl Pipeline<'r>,
        was_admitted: bool,
    ) -> bool {
        self.store.release(id.into());
        let must_queue = || self.throttled.has_any_ahead_of(self.clients[id].weight());
        if !was_admitted && (!self.store.has_room_to_load() || must_queue()) {
            self.throttle(id);
            return false;
        }
        for (index, (database, key, need)) in needs.enumerate() {
            if index > 0 && self.store.holds_its_share(id.into()) {
                break;
            }
            self.store.hold(id.into(), database, key, need);
        }
        self.store.hold_needed_parts(id.into());
        self.look_ahead(id, later);
        if !self.store.must_sleep(id.into()) {
            return true;
        }
        let client = &mut self.clients[id];
        client.state = State::SwappingIn;
        client.is_admitted = true;
        self.metrics.stats.parks += 1;
        false
    }

    /// Starts the loads for the rest of a parked client's pipeline, to keep the disk's queue deep.
    fn look_ahead<'r>(&mut self, id: ClientId, later: impl Pipeline<'r>) {
        let database = self.clients[id].database;
        self.store.prefetch(later.clone().filter_map(likely_key).map(|key| (database as u64, key)));
        for request in later {
            // These may change the database or the user of the commands that follow.
            let ends_look_ahead = Flags::SELECTS | Flags::NO_AUTH | Flags::ADMIN;
            let Some(row) =
                self.commands.find(request).ok().filter(|row| !row.has(ends_look_ahead))
            else {
                return;
            };
            if self.clients[id].login.check(Some(database), row, request).is_err() {
                continue;
            }
            for (_, key, need) in needed_keys(database, row, request) {
                if !self.store.may_look_ahead(id.into()) {
                    return;
                }
                self.store.hold(id.into(), database, key, need);
            }
            if self.store.part_count() > 0 {
                self.follow_hint(database, row, request);
                self.store.hold_needed_parts(id.into());
            }
        }
    }

    #[inline]
    pub(super) fn make_room(&mut self) -> Admission {
        self.store.set_client_bytes(self.clients.buffer_bytes());
        self.store.admit()
    }

    fn throttle(&mut self, id: ClientId) {
        self.clients[id].state = State::Throttled;
        self.throttled.push(id, self.clients[id].weight());
        self.metrics.stats.throttles += 1;
    }

    /// Runs the clients whose values have come, then as many as memory allows of those throttled.
    pub(super) fn resume_parked(&mut self) {
        for id in self.store.take_woken().into_iter().map(ClientId::from) {
            if let Some(client) = self.clients.get(id) {
                self.woken.push(id, client.weight());
            }
        }
        self.run_a_slice(self.woken.len(), |engine| {
            engine.woken.pop().inspect(|&(id, _)| engine.wake(id, State::SwappingIn))
        });
        self.run_a_slice(self.throttled.len(), |engine| {
            let next = engine.may_admit_throttled().then(|| engine.throttled.pop())?;
            next.inspect(|&(id, _)| engine.wake(id, State::Throttled))
        });
    }

    pub(super) fn may_resume_parked(&mut self) -> bool {
        self.store.has_woken()
            || !self.woken.is_empty()
            || !self.throttled.is_empty() && self.may_admit_throttled()
    }

    /// Lets go of the values that were kept in RAM for a client, unless it is waiting for more.
    #[inline]
    pub(super) fn end_turn(&mut self, id: ClientId) {
        if self.clients[id].state != State::SwappingIn {
            self.store.release(id.into());
        }
    }

    /// Forgets what a client that is going away was waiting for.
    pub(super) fn unpark(&mut self, id: ClientId) {
        self.store.release(id.into());
        self.throttled.remove(id);
    }

    fn may_admit_throttled(&mut self) -> bool {
        self.store.has_room_to_load() && self.make_room() != Admission::Later
    }

    fn wake(&mut self, id: ClientId, from: State) {
        if let Some(client) = self.clients.get_mut(id).filter(|client| client.state == from) {
            client.state = State::Ready;
            client.is_admitted = true;
            // The AOF's commands are in no inbox. The next slice of loading runs them.
            if id != self.aof_client {
                self.run(id);
            }
        }
    }
}
