//! One replica as its primary sees it: what it is owed, and what it has acknowledged.

use std::io;
use std::task::Waker;

use super::FileReader;
use crate::clients::Client;
use crate::config::Endpoint;
use crate::replication::{History, Position};
use crate::resp::Reply;

/// A replica's own buffer is filled up to here. The rest waits in the backlog or the dump.
const WINDOW_BYTES: usize = 256 << 10;
/// One reader takes this much of the backlog from disk. Clients get a turn before the next starts.
const DISK_RUN_BYTES: usize = 8 << 20;

/// What a client has said with REPLCONF before it asks to sync.
#[derive(Default)]
pub struct Introduction {
    pub host: Option<String>,
    pub port: u16,
    /// It can follow a change of id without a full sync.
    pub knows_psync2: bool,
    /// It reads hashes with expiring fields only in Valkey's layout.
    pub is_valkey: bool,
    pub wants_only_dump: bool,
    /// Its dump is to have the function libraries and no keys, as for `redis-cli --functions-rdb`.
    pub wants_only_functions: bool,
}

pub enum Stage {
    /// For a snapshot to begin.
    Waiting,
    /// For the snapshot to be written.
    Saving,
    Sending(FileReader),
    Streaming,
}

pub struct Replica {
    pub introduction: Introduction,
    pub stage: Stage,
    /// One that asked with SYNC is told no offset, and acknowledges none.
    pub knows_offsets: bool,
    pub acknowledged: Option<u64>,
    /// How far its own AOF is synced, if it has one.
    pub synced: Option<u64>,
    /// When it last acknowledged, or began to stream.
    pub acknowledged_ms: u64,
    /// The first byte of the stream that it has not been given.
    next: Option<u64>,
    /// Reads the stream from there, while that part of the backlog is on disk.
    from_disk: Option<FileReader>,
}

impl Replica {
    pub fn new(introduction: Introduction, knows_offsets: bool, now_ms: u64) -> Self {
        Self {
            introduction,
            stage: Stage::Waiting,
            knows_offsets,
            acknowledged: None,
            synced: None,
            acknowledged_ms: now_ms,
            next: None,
            from_disk: None,
        }
    }

    /// Where it says that it listens. `client` is its connection.
    pub fn endpoint(&self, client: &Client) -> Endpoint {
        let address = &client.peer.address;
        let host = address.rsplit_once(':').map_or(&address[..], |(host, _)| host);
        let host = self.introduction.host.as_deref().unwrap_or(host.trim_matches(['[', ']']));
        Endpoint { host: host.into(), port: self.introduction.port }
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.stage, Stage::Streaming)
    }

    /// The offset from which the backlog must be kept for it.
    pub fn needs(&self) -> Option<u64> {
        self.next
    }

    /// Whether it wanted nothing that it has not been given.
    pub fn is_served(&self) -> bool {
        self.is_streaming() && self.next.is_none()
    }

    /// As INFO names it.
    pub fn state_name(&self) -> &'static str {
        match self.stage {
            Stage::Waiting | Stage::Saving => "wait_bgsave",
            Stage::Sending(_) => "send_bulk",
            Stage::Streaming => "online",
        }
    }

    /// A partial resync.
    pub fn resume(&mut self, offset: u64, history: &History, out: &mut Reply) {
        self.stage = Stage::Streaming;
        self.next = Some(offset);
        if self.introduction.knows_psync2 {
            out.status(format_args!("CONTINUE {}", history.now().id));
        } else {
            out.status("CONTINUE");
        }
    }

    /// Call when a snapshot of the data at `position` begins.
    pub fn await_dump(&mut self, position: &Position, out: &mut Reply) {
        self.stage = Stage::Saving;
        self.next = (!self.introduction.wants_only_dump).then_some(position.offset);
        if self.knows_offsets {
            out.status(format_args!("FULLRESYNC {} {}", position.id, position.offset));
        }
    }

    pub fn begin_sending(&mut self, dump: FileReader, out: &mut Reply) {
        out.raw(format!("${}\r\n", dump.length).as_bytes());
        self.stage = Stage::Sending(dump);
    }

    /// Whether [`Self::fill`] has something to add.
    pub fn can_fill(&self, history: &History, out: &Reply) -> bool {
        out.len() < WINDOW_BYTES / 2
            && match &self.stage {
                Stage::Waiting | Stage::Saving => false,
                Stage::Sending(dump) => dump.has_part(),
                Stage::Streaming if let Some(reader) = &self.from_disk => reader.has_part(),
                Stage::Streaming => self.next.is_some_and(|next| next < history.now().offset),
            }
    }

    /// Adds the next part of what it is owed to `out`. `waker` is woken when a file has more.
    pub fn fill(
        &mut self,
        history: &History,
        out: &mut Reply,
        now_ms: u64,
        waker: &Waker,
    ) -> io::Result<()> {
        if let Stage::Sending(dump) = &self.stage {
            match dump.take_part().transpose()?.as_deref() {
                Some([]) => {
                    self.stage = Stage::Streaming;
                    self.acknowledged_ms = now_ms;
                }
                Some(part) => out.raw(part),
                None => {}
            }
            return Ok(());
        }
        let Some(next) = &mut self.next else { return Ok(()) };
        if let Some(reader) = &self.from_disk {
            match reader.take_part().transpose()?.as_deref() {
                Some([]) => self.from_disk = None,
                Some(part) => {
                    out.raw(part);
                    *next += part.len() as u64;
                }
                None => {}
            }
        } else if let Some(run) = history.disk_reader(*next, DISK_RUN_BYTES) {
            self.from_disk = Some(FileReader::start(run.length(), run, waker)?);
        } else {
            while out.len() < WINDOW_BYTES
                && let Some(part) = history.read(*next)
            {
                out.raw(part);
                *next += part.len() as u64;
            }
        }
        Ok(())
    }
}
