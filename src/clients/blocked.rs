//! Who is blocked on which keys, in the order that they came, and until when.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::rc::Rc;

use ahash::HashMap;
use indexmap::IndexSet;

use super::id::ClientId;
use crate::commands::{Block, Row};
use crate::quota::{Charge, bytes_for_name};
use crate::resp::OwnedRequest;
use crate::roster::{DatabaseKey, KeyRoster};

/// A place in the queue of each key that a client waits for.
pub(crate) type Ticket = (u64, ClientId);

/// A command to run again.
pub(crate) struct Waiting {
    pub row: Row,
    pub request: OwnedRequest,
    pub database: usize,
    pub block: Block,
    /// In nanoseconds on the steady clock.
    pub deadline: Option<u64>,
    pub charge: Charge,
}

impl Waiting {
    /// The RAM that it takes for a request to wait.
    pub fn bytes_for(request: &OwnedRequest, block: &Block) -> usize {
        let tables = if block.needs_its_keys { 2 } else { 1 };
        let keys: usize = block.keys.iter().map(|key| bytes_for_name(key)).sum();
        size_of::<Self>() + request.heap_bytes() + tables * keys
    }
}

#[derive(Default)]
pub(crate) struct Blocked {
    clients: HashMap<ClientId, (Ticket, Rc<Waiting>)>,
    queues: KeyRoster<Ticket>,
    /// The clients in each queue that get an error if its key is deleted, as with XREADGROUP.
    dependents: KeyRoster<Ticket>,
    deadlines: BTreeSet<(u64, ClientId)>,
    /// Keys that have a queue and have changed.
    ready: IndexSet<DatabaseKey, ahash::RandomState>,
    tickets: u64,
}

impl Blocked {
    pub fn is_empty(&self) -> bool {
        self.clients.is_empty()
    }

    pub fn timed_count(&self) -> usize {
        self.deadlines.len()
    }

    pub fn key_count(&self) -> usize {
        self.queues.key_count()
    }

    pub fn needed_key_count(&self) -> usize {
        self.dependents.key_count()
    }

    /// Whether a client must be woken if the key is deleted.
    pub fn is_needed(&mut self, database: usize, key: &[u8]) -> bool {
        self.dependents.of(database).members(key).is_some()
    }

    pub fn add(&mut self, id: ClientId, waiting: Waiting) {
        self.tickets += 1;
        let ticket = (self.tickets, id);
        let queues = self.queues.of(waiting.database);
        waiting.block.keys.iter().for_each(|key| queues.add(key, ticket));
        if waiting.block.needs_its_keys {
            let dependents = self.dependents.of(waiting.database);
            waiting.block.keys.iter().for_each(|key| dependents.add(key, ticket));
        }
        self.deadlines.extend(waiting.deadline.map(|deadline| (deadline, id)));
        self.clients.insert(id, (ticket, Rc::new(waiting)));
    }

    pub fn get(&self, id: ClientId) -> Option<Rc<Waiting>> {
        self.clients.get(&id).map(|(_, waiting)| Rc::clone(waiting))
    }

    pub fn remove(&mut self, id: ClientId) {
        let Some((ticket, waiting)) = self.clients.remove(&id) else { return };
        let queues = self.queues.of(waiting.database);
        waiting.block.keys.iter().for_each(|key| queues.remove(key, &ticket));
        if waiting.block.needs_its_keys {
            let dependents = self.dependents.of(waiting.database);
            waiting.block.keys.iter().for_each(|key| dependents.remove(key, &ticket));
        }
        if let Some(deadline) = waiting.deadline {
            self.deadlines.remove(&(deadline, id));
        }
    }

    pub fn note_change(&mut self, database: usize, key: &[u8]) {
        if self.queues.of(database).members(key).is_some() {
            self.ready.insert((database, key.into()));
        }
    }

    /// For when any key of the database may have appeared or gone.
    pub fn note_replaced(&mut self, database: usize) {
        self.ready.extend(self.queues.keys_in(database).map(|key| (database, key.into())));
    }

    #[inline]
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn take_ready(&mut self) -> impl Iterator<Item = DatabaseKey> + use<> {
        std::mem::take(&mut self.ready).into_iter()
    }

    /// The first in a key's queue, or the first after `previous`.
    pub fn next_in_queue(
        &mut self,
        database: usize,
        key: &[u8],
        previous: Option<Ticket>,
    ) -> Option<Ticket> {
        let start = previous.map_or(Bound::Unbounded, Bound::Excluded);
        self.queues.of(database).members(key)?.range((start, Bound::Unbounded)).next().copied()
    }

    pub fn first_deadline(&self) -> Option<(u64, ClientId)> {
        self.deadlines.first().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::commands::FAMILIES;
    use crate::quota::Quota;
    use crate::values::Kind;

    fn waiting(keys: &[&[u8]], deadline: Option<u64>) -> Waiting {
        let (family, rows) = FAMILIES[0];
        Waiting {
            row: Row { spec: &rows[0].spec, family, index: 0, name_words: 1 },
            request: OwnedRequest::default(),
            database: 0,
            block: Block::new(keys.iter().copied(), Kind::List, Duration::ZERO),
            deadline,
            charge: Quota::default().charge(0),
        }
    }

    #[test]
    fn clients_are_served_in_the_order_that_they_blocked_and_leave_nothing_behind() {
        let [first, second] = [2, 1].map(|serial| ClientId::new(serial, 0));
        let mut blocked = Blocked::default();
        blocked.add(first, waiting(&[b"a", b"b"], None));
        blocked.add(second, waiting(&[b"a"], Some(7)));
        blocked.note_change(1, b"a");
        assert!(!blocked.has_ready());
        blocked.note_change(0, b"a");
        assert_eq!(blocked.take_ready().count(), 1);
        let head = blocked.next_in_queue(0, b"a", None);
        let next = blocked.next_in_queue(0, b"a", head);
        assert_eq!(
            [head, next].map(|ticket| ticket.map(|(_, id)| id)),
            [Some(first), Some(second)]
        );
        assert_eq!(blocked.first_deadline(), Some((7, second)));
        blocked.remove(first);
        blocked.remove(second);
        assert!(blocked.key_count() == 0 && blocked.first_deadline().is_none());
    }
}
