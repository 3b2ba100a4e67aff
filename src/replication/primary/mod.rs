//! The primary's side: takes on replicas, and keeps each one's buffer filled.

mod acknowledgements;
mod file_reader;
mod replica;

pub use acknowledgements::{Goal, lag_seconds};
pub use replica::{Introduction, Replica};

use super::{Context, Position, Replication};
use crate::clients::{ClientId, Clients, Modes, State};
use crate::filesystem::{Cursor, Handle, close_in_background};
use crate::propagation::{Propagation, Reader};
use crate::rdb::Version;
use file_reader::FileReader;
use replica::Stage;

impl Replication {
    pub fn introduction(&mut self, id: ClientId) -> &mut Introduction {
        self.introductions.entry(id).or_default()
    }

    /// SYNC, or PSYNC if the client `knows_offsets`. `position` is where it says its data is.
    /// Returns whether it goes on from there, and so needs no dump.
    pub fn add_replica(
        &mut self,
        cx: &mut Context<'_>,
        id: ClientId,
        knows_offsets: bool,
        position: Option<&Position>,
    ) -> bool {
        self.record_writes(cx.stream);
        let client = &mut cx.clients[id];
        let introduction = self.introductions.remove(&id).unwrap_or_default();
        let mut replica = Replica::new(introduction, knows_offsets, cx.now.steady_ms());
        let position = position.filter(|position| self.history.continues(position));
        if let Some(position) = position {
            tracing::info!("The replica {} goes on from the backlog.", client.peer.address);
            replica.resume(position.offset, &self.history, &mut client.reply);
        } else {
            tracing::info!("The replica {} needs a full sync.", client.peer.address);
        }
        client.modes = Modes::REPLICA;
        self.replicas.push((id, replica));
        position.is_some()
    }

    /// Puts in the stream a command that is for replicas, and not for the AOF.
    pub fn tell_replicas(&mut self, stream: &mut Propagation, words: &[&[u8]]) {
        if self.is_recording_writes() && stream.is_on_for(Reader::Backlog) {
            self.messages.bulks(words.iter());
            self.release_messages(stream);
        }
    }

    /// Call when a group of writes has ended, since a message must not overtake a write that it
    /// tells of. Returns whether there were any.
    pub fn release_messages(&mut self, stream: &mut Propagation) -> bool {
        if self.messages.is_empty() || stream.is_in_group() {
            return false;
        }
        self.record_writes(stream);
        self.has_gap |= !self.history.take_all(&mut self.messages);
        true
    }

    /// Call before sending replies, and after the AOF has had the writes.
    #[inline]
    pub fn feed_replicas(&mut self, cx: &mut Context<'_>) {
        if self.history.is_recording() {
            self.fill_buffers(cx);
        }
    }

    /// The replicas that are owed something, and whose sockets have taken what they were given.
    pub fn replicas_to_feed<'a>(
        &'a self,
        clients: &'a Clients,
    ) -> impl Iterator<Item = &'a Replica> {
        let can_fill = |(id, replica): &(ClientId, &Replica)| {
            replica.can_fill(&self.history, &clients[*id].reply)
        };
        self.replicas(clients).filter(can_fill).map(|(_, replica)| replica)
    }

    pub fn is_dump_awaited(&self, clients: &Clients) -> bool {
        self.replicas(clients).any(|(_, replica)| matches!(replica.stage, Stage::Waiting))
    }

    /// Call as a snapshot for replicas begins. Returns the database that the stream has selected,
    /// and whether the snapshot is for Valkey. Where that matters, the others wait for the next one.
    pub fn begin_full_sync(&mut self, cx: &mut Context<'_>) -> (usize, bool) {
        self.record_writes(cx.stream);
        self.history.start_recording();
        self.update_reading(cx);
        let mut chosen = None;
        for (id, replica) in &mut self.replicas {
            let version = cx.store.version_needed(replica.introduction.is_valkey);
            if matches!(replica.stage, Stage::Waiting) && *chosen.get_or_insert(version) == version
            {
                replica.await_dump(self.history.now(), &mut cx.clients[*id].reply);
                cx.clients.touch(*id);
            }
        }
        (self.link.as_ref().map_or(0, |link| link.database), chosen == Some(Version::Valkey9))
    }

    /// Sends that snapshot to those who waited for it, or hangs up on them.
    pub fn end_full_sync(&mut self, clients: &mut Clients, dump: Result<Handle, String>) {
        for (id, replica) in
            self.replicas.iter_mut().filter(|(_, it)| matches!(it.stage, Stage::Saving))
        {
            let client = &mut clients[*id];
            if client.state == State::Closing {
                continue;
            }
            let open = |file: &Handle| {
                let reader = file.length().and_then(|length| {
                    FileReader::start(length, Cursor::new(file, 0), &self.waker)
                });
                reader.map_err(|error| error.to_string())
            };
            match dump.as_ref().map_err(String::clone).and_then(open) {
                Ok(reader) => replica.begin_sending(reader, &mut client.reply),
                Err(error) => {
                    tracing::warn!("There is no snapshot for the replicas: {error}");
                    client.kill();
                }
            }
            clients.touch(*id);
        }
        close_in_background(dump);
    }

    /// Those that are not being closed.
    pub(super) fn replicas<'a>(
        &'a self,
        clients: &'a Clients,
    ) -> impl Iterator<Item = (ClientId, &'a Replica)> {
        let all = self.replicas.iter().map(|(id, replica)| (*id, replica));
        all.filter(|&(id, _)| clients[id].state != State::Closing)
    }

    /// They come back by themselves, and so learn what has changed.
    pub(super) fn drop_replicas(&mut self, clients: &mut Clients) {
        for (id, _) in self.replicas.drain(..) {
            clients.hang_up(id);
        }
    }

    /// Call each second.
    pub(super) fn tend_replicas(&mut self, cx: &mut Context<'_>) {
        let now_ms = cx.now.steady_ms();
        let timeout_ms = cx.config.repl_timeout * 1000;
        for (id, replica) in &self.replicas {
            let client = &mut cx.clients[*id];
            let silent_ms = match replica.stage {
                Stage::Waiting | Stage::Saving => {
                    client.reply.raw(b"\n");
                    0
                }
                Stage::Sending(_) => client.idle_ms(cx.now),
                Stage::Streaming if !replica.knows_offsets => 0,
                Stage::Streaming => now_ms - client.last_heard_ms.max(replica.acknowledged_ms),
            };
            if silent_ms > timeout_ms {
                tracing::warn!("Closing the replica {}: repl-timeout.", client.peer.address);
                client.kill();
            }
            cx.clients.touch(*id);
        }
        let ttl_ms = cx.config.repl_backlog_ttl.saturating_mul(1000);
        if self.replicas.is_empty() {
            let has_lapsed = ttl_ms > 0 && now_ms > self.last_replica_ms.saturating_add(ttl_ms);
            if has_lapsed && self.is_recording_writes() {
                self.forget_history(cx);
            }
            return;
        }
        self.last_replica_ms = now_ms;
        // A pause is for letting replicas reach an offset that stands still.
        if now_ms >= self.last_ping_ms + cx.config.repl_ping_replica_period * 1000
            && cx.clients.pause.deadline().is_none()
        {
            self.last_ping_ms = now_ms;
            self.tell_replicas(cx.stream, &[b"PING"]);
        }
    }

    fn fill_buffers(&mut self, cx: &mut Context<'_>) {
        self.record_writes(cx.stream);
        if std::mem::take(&mut self.has_gap) {
            tracing::warn!(
                "Replicas need a full sync: writes that waited on disk cannot be read back."
            );
            return self.forget_history(cx);
        }
        if std::mem::take(&mut self.wants_acknowledgements) {
            self.tell_replicas(cx.stream, &[b"REPLCONF", b"GETACK", b"*"]);
        }
        let history = &self.history;
        for (id, replica) in &mut self.replicas {
            let client = &mut cx.clients[*id];
            if client.state != State::Closing && replica.can_fill(history, &client.reply) {
                if let Err(error) =
                    replica.fill(history, &mut client.reply, cx.now.steady_ms(), &self.waker)
                {
                    tracing::warn!(
                        "Cannot read the dump or backlog for {}: {error}",
                        client.peer.address
                    );
                    client.kill();
                } else if replica.is_served() {
                    client.state = State::Closing;
                }
                cx.clients.touch(*id);
            }
        }
        self.shrink_backlog(cx);
    }

    /// Drops what no replica needs. Where the disk takes no more, old writes stay in RAM, and
    /// count against the output limit of the replicas that need them.
    fn shrink_backlog(&mut self, cx: &mut Context<'_>) {
        let size = cx.config.repl_backlog_size;
        let needed = self.replicas(cx.clients).filter_map(|(_, replica)| replica.needs()).min();
        self.history.trim(size, needed);
        for (id, replica) in &self.replicas {
            if cx.clients[*id].state != State::Closing {
                // What the backlog would hold anyway costs nothing.
                let owed = replica.needs().map_or(0, |next| self.history.bytes_in_ram_from(next));
                cx.clients[*id].owed_bytes = if owed > size { owed } else { 0 };
                cx.clients.enforce_output_limit(*id, cx.config, cx.now);
            }
        }
    }
}
