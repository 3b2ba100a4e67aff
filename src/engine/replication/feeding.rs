//! The primary's side: takes on replicas, and keeps each one's buffer filled.

use std::fmt::Display;
use std::fs::File;
use std::rc::Rc;

use crate::commands::{CommandError, CommandResult};
use crate::engine::client::{Modes, State};
use crate::engine::{ClientId, Engine};
use crate::replication::{Introduction, OutgoingDump, Point, Replica, Stage};
use crate::resp::Reply;

impl Engine {
    pub(in crate::engine) fn introduction(&mut self, id: ClientId) -> &mut Introduction {
        self.replication.introductions.entry(id).or_default()
    }

    /// SYNC, or PSYNC if the client `knows_offsets`. `point` is where it says its data is.
    pub(in crate::engine) fn add_replica(
        &mut self,
        id: ClientId,
        knows_offsets: bool,
        point: Option<Point>,
    ) -> CommandResult {
        if self.is_replica() && !self.is_in_step() {
            return Err(CommandError::NoPrimaryLink);
        }
        self.leave_modes(id);
        self.record_writes();
        let (client, replication) = (&mut self.clients[id], &mut self.replication);
        let introduction = replication.introductions.remove(&id).unwrap_or_default();
        let mut replica = Replica::new(introduction, knows_offsets, self.now.steady_ms());
        match point {
            Some(point) if replication.history.continues(&point) => {
                tracing::info!("The replica {} goes on from the backlog.", client.peer.address);
                replica.resume(point.offset, &replication.history, &mut client.reply);
                self.stats.partial_syncs += 1;
            }
            _ => {
                tracing::info!("The replica {} needs a full sync.", client.peer.address);
                self.stats.full_syncs += 1;
                self.stats.refused_partial_syncs += u64::from(point.is_some());
            }
        }
        client.modes = Modes::REPLICA;
        replication.replicas.push((id, replica));
        Ok(())
    }

    /// Copies to the backlog the propagated writes that it does not have yet.
    pub(in crate::engine) fn record_writes(&mut self) {
        let is_recording = self.is_recording_writes();
        let writes = self.propagation.take_unrecorded();
        if is_recording {
            self.replication.history.append(writes);
        }
    }

    /// Puts in the stream a command that is for replicas, and not for the append-only file.
    pub(in crate::engine) fn tell_replicas(&mut self, words: &[&[u8]]) {
        if self.is_recording_writes() {
            self.record_writes();
            let mut command = Reply::default();
            command.bulks(words.iter());
            self.replication.history.append(command.unsent());
        }
    }

    /// Call before sending replies, and after the append-only file has had the writes.
    #[inline]
    pub(in crate::engine) fn feed_replicas(&mut self) {
        if self.replication.history.is_recording() {
            self.fill_buffers();
        }
    }

    pub(in crate::engine) fn can_feed_replicas(&self) -> bool {
        let history = &self.replication.history;
        self.replicas().any(|(id, replica)| replica.can_fill(history, &self.clients[id].reply))
    }

    pub(in crate::engine) fn is_dump_awaited(&self) -> bool {
        self.replicas().any(|(_, replica)| matches!(replica.stage, Stage::Waiting))
    }

    /// Call as a snapshot for replicas begins. Returns the database that the stream has selected.
    pub(in crate::engine) fn begin_full_sync(&mut self) -> usize {
        self.record_writes();
        self.replication.history.start_recording();
        self.update_propagating();
        for (id, replica) in &mut self.replication.replicas {
            if let Stage::Waiting = replica.stage {
                replica.await_dump(self.replication.history.now(), &mut self.clients[*id].reply);
                self.clients.touch(*id);
            }
        }
        self.replication.link.as_ref().map_or(0, |link| link.database)
    }

    /// Sends that snapshot to those who waited for it, or hangs up on them.
    pub(in crate::engine) fn end_full_sync(&mut self, dump: Result<File, impl Display>) {
        let dump = dump.map_err(|error| error.to_string()).and_then(|file| {
            OutgoingDump::new(file).map(Rc::new).map_err(|error| error.to_string())
        });
        if let Err(error) = &dump {
            tracing::warn!("There is no snapshot for the replicas: {error}");
        }
        for (id, replica) in &mut self.replication.replicas {
            match (&replica.stage, &dump, &mut self.clients[*id]) {
                (Stage::Saving, Ok(dump), client) if client.state != State::Closing => {
                    replica.begin_sending(Rc::clone(dump), &mut client.reply);
                }
                (Stage::Saving, _, client) => client.kill(),
                _ => continue,
            }
            self.clients.touch(*id);
        }
    }

    /// Those that are not being closed.
    pub(super) fn replicas(&self) -> impl Iterator<Item = (ClientId, &Replica)> {
        let all = self.replication.replicas.iter().map(|(id, replica)| (*id, replica));
        all.filter(|&(id, _)| self.clients[id].state != State::Closing)
    }

    /// They come back by themselves, and so learn what has changed.
    pub(super) fn drop_replicas(&mut self) {
        std::mem::take(&mut self.replication.replicas).iter().for_each(|&(id, _)| self.hang_up(id));
    }

    /// Call each second.
    pub(super) fn tend_replicas(&mut self) {
        let (now_ms, timeout_ms) = (self.now.steady_ms(), self.config.repl_timeout * 1000);
        for (id, replica) in &self.replication.replicas {
            let client = &mut self.clients[*id];
            let silent_ms = match replica.stage {
                Stage::Waiting | Stage::Saving => {
                    client.reply.raw(b"\n");
                    0
                }
                Stage::Sending { .. } => client.idle_ms(self.now),
                Stage::Streaming if !replica.knows_offsets => 0,
                Stage::Streaming => now_ms - client.last_heard_ms.max(replica.acknowledged_ms),
            };
            if silent_ms > timeout_ms {
                tracing::warn!("Closing the replica {}: repl-timeout.", client.peer.address);
                client.kill();
            }
            self.clients.touch(*id);
        }
        let (replication, ttl_ms) = (&mut self.replication, self.config.repl_backlog_ttl * 1000);
        if replication.replicas.is_empty() {
            let has_lapsed = ttl_ms > 0 && now_ms > replication.last_replica_ms + ttl_ms;
            if has_lapsed && self.is_recording_writes() {
                self.forget_history();
            }
            return;
        }
        replication.last_replica_ms = now_ms;
        // A pause is for letting replicas reach an offset that stands still.
        if now_ms >= replication.last_ping_ms + self.config.repl_ping_replica_period * 1000
            && self.pause.deadline().is_none()
        {
            replication.last_ping_ms = now_ms;
            self.tell_replicas(&[b"PING"]);
        }
    }

    fn fill_buffers(&mut self) {
        if std::mem::take(&mut self.replication.wants_acknowledgements) {
            self.tell_replicas(&[b"REPLCONF", b"GETACK", b"*"]);
        }
        let (history, size) = (&self.replication.history, self.config.repl_backlog_size);
        for (id, replica) in &mut self.replication.replicas {
            let client = &mut self.clients[*id];
            if client.state != State::Closing && replica.can_fill(history, &client.reply) {
                if let Err(error) = replica.fill(history, &mut client.reply, self.now.steady_ms()) {
                    tracing::warn!("Cannot read the snapshot for {}: {error}", client.peer.address);
                    client.kill();
                } else if replica.is_served() {
                    client.state = State::Closing;
                }
                self.clients.touch(*id);
            }
            // What the backlog would hold anyway costs nothing.
            let owed = replica.needs().map_or(0, |next| (history.now().offset - next) as usize);
            self.clients[*id].owed_bytes = if owed > size { owed } else { 0 };
            if self.clients[*id].state != State::Closing {
                self.clients.enforce_output_limit(*id, &self.config, self.now);
            }
        }
        let needed = self.replicas().filter_map(|(_, replica)| replica.needs()).min();
        self.replication.history.trim(size, needed);
        self.recount_stream_buffers();
    }
}
