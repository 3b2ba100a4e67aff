//! Passes on what a command has done: to the clients that follow keys, and to the stream of writes.

use super::Engine;
use crate::clients::{ClientId, Outlet, Tracking};
use crate::commands::{Family, Flags, Row};
use crate::logging::UserData;
use crate::resp::Request;
use crate::store::{Event, Recorded};
use crate::values::Parts;
use crate::values::long::Stub;

/// The table of tracked keys is brought within its limits after this many more.
const TRACKED_AT_ONCE: usize = 1024;

impl Engine {
    /// Call when anyone may have started or stopped following keys.
    pub(super) fn update_observation(&mut self) {
        self.store.changes.recorded = if self.followers.follow_keys(&self.config) {
            Recorded::All
        } else if self.propagation.has_readers() {
            Recorded::Removals
        } else {
            Recorded::Nothing
        };
    }

    /// For changes that no command asked for: expiry and eviction.
    #[inline]
    pub(super) fn publish_changes(&mut self) {
        self.publish_changes_by(None);
    }

    #[inline]
    pub(super) fn publish_changes_by(&mut self, author: Option<ClientId>) {
        if !self.store.changes.is_empty() {
            self.publish_recorded_changes(author);
        }
    }

    /// Call after a command that only reads, while any client has tracking on.
    #[inline(never)]
    pub(super) fn track_reads(&mut self, id: ClientId, row: Row, request: Request<'_>) {
        // A script's own commands say what it has read.
        if row.family != Family::Scripting {
            let mut keys = row.spec.keys.iter().flat_map(|keys| keys.keys(request)).peekable();
            let reader = self.scripts.caller_behind(id);
            while keys.peek().is_some() && self.followers.tracking.wants_reads_of(reader) {
                self.followers.tracking.note_reads(reader, keys.by_ref().take(TRACKED_AT_ONCE));
                self.limit_tracking();
            }
        }
    }

    pub(super) fn limit_tracking(&mut self) {
        let memory_limit = self.store.memory_limit();
        self.with_tracking(|it, outlet| it.keep_to_limits(memory_limit, outlet));
    }

    fn publish_recorded_changes(&mut self, author: Option<ClientId>) {
        let author = author.map(|id| self.scripts.caller_behind(id));
        let outlet =
            &mut Outlet { clients: &mut self.clients, config: &self.config, now: self.now };
        let mut long_names = Vec::new();
        let outcome = self.store.changes.drain(|change| {
            self.followers.tell(change, author, outlet);
            if !self.propagation.has_readers() {
                return;
            }
            if let Some(names) = change.expired_fields {
                let stubs = names.iter().filter_map(Stub::of);
                long_names.extend(stubs.map(|stub| (change.database, change.key.to_vec(), stub)));
                self.propagation.field_removal(
                    change.database,
                    change.key,
                    names,
                    author.is_some(),
                );
            } else if [Event::EXPIRED, Event::EVICTED].contains(&change.event) {
                self.propagation.removal(change.database, change.key);
            }
        });
        if let Err(error) = outcome {
            self.assume_all_has_changed(&error);
        }
        for (database, key, name) in long_names {
            let parts = &mut Parts::Stored(&mut self.store);
            if let Err(cause) = self.propagation.long_field_removal(database, &key, name, parts) {
                tracing::warn!(
                    "The expiry of a field of {} cannot be passed on: {cause}",
                    UserData(&key)
                );
            }
        }
    }

    #[cold]
    fn assume_all_has_changed(&mut self, error: &std::io::Error) {
        tracing::warn!(
            "The list of keys that a command changed cannot be read back, so some keyspace \
             notifications are lost: {error}"
        );
        self.followers.note_unknown_changes(self.config.databases);
        self.with_tracking(Tracking::invalidate_all);
        self.propagation.note_lost_removals();
    }

    /// Ends the writes of a transaction or script, which are replayed all or not at all.
    pub(super) fn end_group(&mut self, id: ClientId) {
        if self.is_stopped {
            // SHUTDOWN NOSAVE has cut a script short, so its group must never be read.
            return;
        }
        self.propagation.end_group();
        if self.replication.release_messages(&mut self.propagation) {
            self.note_written(id);
        }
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
        if has_changed && (self.is_on_data(row) || row.spec.flags.contains(Flags::WRITE)) {
            if !self.config.rename_command.is_empty() && self.effects.replacements.is_empty() {
                // Whoever replays it may know the command only by its own name.
                let name = row.spec.name.split('|').map(str::as_bytes);
                self.effects.propagate_as(name.chain(request.skip(row.name_words.into()).iter()));
            }
            self.propagation.command(
                self.clients[id].database,
                request,
                &mut self.effects.replacements,
            );
        }
        if has_changed {
            self.note_written(id);
        }
        self.effects.replacements.clear();
    }

    /// For WAIT and WAITAOF.
    fn note_written(&mut self, id: ClientId) {
        self.clients[id].written_stream_offset = self.propagation.offset();
        self.clients[id].written_offset = self.replication.offset(&self.propagation);
    }
}
