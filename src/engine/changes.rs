//! Passes on what has happened to keys: to WATCH, blocked clients, subscribers and propagation.

use super::table::{Handler, Row};
use super::{ClientId, Engine, Propagation};
use crate::commands::Flags;
use crate::resp::Request;
use crate::store::Event;

impl Engine {
    /// Turns on or off the stream of writes in [`Self::propagation`].
    pub fn set_propagating(&mut self, is_propagating: bool) {
        self.effects.is_propagating = is_propagating;
        self.propagation.forget_database();
        self.update_observation();
    }

    pub fn propagation(&mut self) -> &mut Propagation {
        &mut self.propagation
    }

    /// Call when anyone may have started or stopped following keys.
    pub(super) fn update_observation(&mut self) {
        self.store.changes.is_observed = self.effects.is_propagating
            || !self.watches.is_empty()
            || !self.blocked.is_empty()
            || self.pubsub.follows_keys(self.config.notify_keyspace_events);
    }

    #[inline]
    pub(super) fn publish_changes(&mut self) {
        if !self.store.changes.is_empty() {
            self.publish_recorded_changes();
        }
    }

    fn publish_recorded_changes(&mut self) {
        self.store.changes.drain(|change| {
            let (database, key) = (change.database, change.key);
            self.pubsub.notify(self.config.notify_keyspace_events, change, |id, message| {
                self.clients.push(id, &self.config, self.now, |out| message.write(out));
            });
            if change.event == Event::NEW || change.event == Event::MISS {
                return;
            }
            if !self.watches.is_empty() {
                self.watches.note_change(database, key);
            }
            if !self.blocked.is_empty() {
                self.blocked.note_change(database, key);
            }
            if self.effects.is_propagating
                && [Event::EXPIRED, Event::EVICTED].contains(&change.event)
            {
                self.propagation.removal(database, key);
            }
        });
    }

    /// Call after [`Self::publish_changes`], so that keys which the command found expired go first.
    pub(super) fn propagate(
        &mut self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
        has_changed: bool,
    ) {
        // A command such as EXEC only runs others, which have been propagated already.
        let writes_itself =
            matches!(row.handler, Handler::Data(_)) || row.spec.flags.contains(Flags::WRITE);
        if has_changed && writes_itself {
            if !self.config.rename_command.is_empty() && self.effects.replacements.is_empty() {
                // Whoever replays it may know the command only by its own name.
                let name = row.spec.name.split('|').map(str::as_bytes);
                self.effects.propagate_as(name.chain(request.skip(row.name_words.into()).iter()));
            }
            self.propagation.command(
                self.clients[id].database,
                request,
                &self.effects.replacements,
            );
        }
        if has_changed {
            self.note_written(id);
        }
        self.effects.replacements.clear();
    }

    /// Call before the contents of `database` give way to nothing, or to those of `source`.
    pub(super) fn note_replacing(&mut self, database: usize, source: Option<usize>) {
        let mut exists =
            |key| [database].into_iter().chain(source).any(|at| self.store.db(at).contains(key));
        let changing: Vec<Box<[u8]>> = self
            .watches
            .unchanged
            .keys_in(database)
            .filter(|key| exists(key))
            .map(Box::from)
            .collect();
        changing.iter().for_each(|key| self.watches.note_change(database, key));
        self.blocked.note_replaced(database);
    }
}
