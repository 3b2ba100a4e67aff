//! Decides when to load, save, log and rewrite, and whom to refuse or hold back meanwhile.
//!
//! Until [`Engine::start_persistence`] is called, the engine touches no file unasked.

mod loading;
mod logging;
mod report;
mod saving;

use std::path::PathBuf;
use std::task::Waker;

pub(super) use saving::FinalSave;

use super::client::State;
use super::dispatch::Progress;
use super::table::Row;
use super::{ClientId, Engine};
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult, Flags, Needs};
use crate::persistence::{
    Damage, FileError, FolderError, LoadFailure, LogError, SaveError, remove_stale_temporaries,
};
use crate::resp::Request;

#[derive(Debug, thiserror::Error)]
pub enum PersistenceError {
    #[error(transparent)]
    Load(#[from] LoadFailure),
    #[error(transparent)]
    Save(#[from] SaveError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("a rewrite must wait until this is over: {0}")]
    LogFailing(String),
    #[error(
        "the append-only file is empty, and {0:?} holds data that is older but seems to have been \
         put there since; `touch` the dump to load it, or move it away to start empty"
    )]
    DumpMovedIn(PathBuf),
}

impl From<PersistenceError> for CommandError {
    fn from(error: PersistenceError) -> Self {
        Self::Persistence(error.to_string().into())
    }
}

pub(super) struct Persistence {
    /// Woken by the threads that read and write files.
    waker: Option<Waker>,
    loading: Option<loading::Loading>,
    last_load: loading::Tally,
    /// Why the server has stopped, if it was not asked to.
    fatal: Option<PersistenceError>,
    /// There is one snapshot at a time, for a dump or for a rewrite.
    job: Option<saving::Job>,
    dumps: saving::History,
    rewrites: saving::History,
    /// When the dump was last written, and the store's count of changes as of its snapshot.
    last_save: (Now, u64),
    /// What the last save could not read.
    damage: Damage,
    append_only: logging::AppendOnly,
    /// Writers that wait for the snapshot to advance, oldest first.
    waiting: Vec<ClientId>,
}

impl Persistence {
    pub fn new(now: Now) -> Self {
        Self {
            waker: None,
            loading: None,
            last_load: loading::Tally::default(),
            fatal: None,
            job: None,
            dumps: saving::History::default(),
            rewrites: saving::History::default(),
            last_save: (now, 0),
            damage: Damage::default(),
            append_only: logging::AppendOnly::default(),
            waiting: Vec::new(),
        }
    }

    fn waker(&self) -> &Waker {
        self.waker.as_ref().unwrap_or(Waker::noop())
    }
}

impl Engine {
    /// Begins to load what the last run left. `waker` must make the caller call [`Self::work`].
    pub fn start_persistence(&mut self, waker: Waker) -> Result<(), PersistenceError> {
        self.persistence.waker = Some(waker);
        remove_stale_temporaries(&self.config.dir);
        self.load_at_start()
    }

    /// The fault that has stopped the engine, if one has.
    pub fn take_fatal_error(&mut self) -> Option<PersistenceError> {
        self.persistence.fatal.take()
    }

    /// Returns whether there is more to do right away.
    pub(super) fn persist_some(&mut self) -> bool {
        if self.is_stopped {
            return false;
        }
        if self.is_loading() {
            return self.load_some();
        }
        self.advance_job();
        if self.persistence.waker.is_some() {
            self.close_log_if_unwanted();
            self.start_job_if_due();
        }
        self.persistence.job.is_some() && self.store.has_batches_to_take()
    }

    /// Refuses a command while data is being loaded, or a write that could not be kept.
    #[inline]
    pub(super) fn check_persistence(
        &self,
        id: ClientId,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        let persistence = &self.persistence;
        if !self.store.is_loading
            && !persistence.dumps.has_failed
            && persistence.append_only.failure.is_none()
        {
            return Ok(());
        }
        let client = &self.clients[id];
        match client.transaction.as_ref().filter(|_| row.spec.name == "exec") {
            None => self.check_while_restricted(client.database, row, request),
            Some(queue) => queue.by_database(client.database, self.config.databases).try_for_each(
                |(database, row, request)| self.check_while_restricted(database, row, request),
            ),
        }
    }

    #[cold]
    fn check_while_restricted(
        &self,
        database: usize,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        if self.store.is_loading && !row.spec.flags.contains(Flags::LOADING) {
            return Err(CommandError::Loading);
        }
        // Health checks use PING, and should notice.
        if !row.spec.flags.contains(Flags::WRITE) && row.spec.name != "ping" {
            return Ok(());
        }
        match self.check_writes_are_kept() {
            Err(CommandError::SaveFailing) if self.repairs_damage(database, row, request) => Ok(()),
            outcome => outcome,
        }
    }

    #[inline]
    pub(super) fn check_writes_are_kept(&self) -> CommandResult {
        if self.store.is_obeying {
            return Ok(());
        }
        if let Some(failure) = &self.persistence.append_only.failure {
            return Err(CommandError::LogFailing(failure.to_string().into()));
        }
        if self.are_writes_stopped_by_save() {
            return Err(CommandError::SaveFailing);
        }
        Ok(())
    }

    /// Whether a command only deletes or overwrites keys that stand in the way of a save.
    fn repairs_damage(&self, database: usize, row: Row, request: Request<'_>) -> bool {
        let damage = &self.persistence.damage;
        let mut keys = row.spec.keys.iter().flat_map(|spec| spec.keys(request)).peekable();
        match keys.peek() {
            Some(_) => keys.all(|key| damage.includes(database, key)),
            None => !damage.is_empty() && matches!(row.spec.name, "flushall" | "flushdb"),
        }
    }

    /// Whether a command would add to the snapshot's full queue, or copy a value that it is saving.
    #[inline]
    pub(super) fn must_wait_for_snapshot(
        &mut self,
        database: usize,
        row: Row,
        request: Request<'_>,
    ) -> bool {
        self.store.is_snapshotting()
            && row.spec.flags.intersects(Flags::WRITE | Flags::MAY_WRITE)
            && row.spec.keys.iter().any(|spec| {
                let in_place = matches!(spec.needs, Needs::Write);
                let mut keys = spec.keys(request);
                keys.any(|key| self.store.must_wait_for_snapshot(database, key, in_place))
            })
    }

    pub(super) fn wait_for_snapshot(&mut self, id: ClientId) -> Progress {
        self.clients[id].state = State::Throttled;
        self.persistence.waiting.push(id);
        Progress::Parked
    }

    /// They check their keys again.
    pub(super) fn schedule_snapshot_waiters(&mut self) {
        if self.store.has_snapshot_advanced() {
            self.store.forget_snapshot_advance();
            self.persistence.waiting.drain(..).for_each(|id| self.clients.schedule(id));
        }
    }
}
