//! What outlives the server: the dump and the AOF, and loading them again.
//!
//! [`Persistence`] decides when to load, save, append and rewrite, and which writes to refuse
//! meanwhile. It knows nothing of replicas, and runs no command. Until [`Persistence::start`] is
//! called, it touches no file unasked.

mod aof;
mod appending;
mod error;
mod files;
mod load;
mod report;
mod restoring;
mod saving;
mod snapshot;

use std::fs::File;
use std::path::PathBuf;
use std::task::Waker;

pub use error::PersistenceError;
pub use files::{close_in_background, temporary_beside};
pub use load::{IncomingDump, LoadFailure, LoadFault, Loading, REPLAY_LIMITS, Slice, Source, Step};
pub use saving::FinalSave;
pub use snapshot::STREAM_DATABASE;

use crate::clock::{Clock, Now};
use crate::commands::{CommandError, CommandResult, Flags, Row};
use crate::config::Config;
use crate::propagation::Propagation;
use crate::resp::Request;
use crate::scripting::Libraries;
use crate::store::Store;
use aof::{Aof, Rewrite};
use load::Tally;
use snapshot::{Attempts, Author, Damage, Saver};

/// All that it may use beyond its own state.
pub struct Context<'a> {
    pub config: &'a Config,
    pub clock: &'a dyn Clock,
    pub now: &'a mut Now,
    pub store: &'a mut Store,
    pub stream: &'a mut Propagation,
    pub libraries: &'a Libraries,
}

#[derive(Default)]
pub struct Persistence {
    /// Woken by the threads that read and write files.
    waker: Option<Waker>,
    /// Who signs dumps, once started.
    author: Option<Author>,
    loading: Option<Loading>,
    last_load: Tally,
    aof: Aof,
    /// The store's count of changes once start-up had loaded it, unless a primary has replaced it.
    changes_at_start: Option<u64>,
    /// There is one snapshot at a time.
    job: Option<Job>,
    dumps: Attempts,
    rewrites: Attempts,
    /// When the dump was last written, and the store's count of changes as of its snapshot.
    last_save: (Now, u64),
    /// What the last save could not read.
    damage: Damage,
    /// How the last snapshot for replicas ended, until that has been asked for.
    for_replicas: Option<Result<File, String>>,
}

/// A snapshot that is being written.
struct Job {
    saver: Saver,
    /// Absent for a dump, whether for the disk or for replicas.
    rewrite: Option<Rewrite>,
    started: Now,
    keys: usize,
    changes: u64,
}

pub fn dump_path(config: &Config) -> PathBuf {
    config.dir.join(&config.dbfilename)
}

impl Persistence {
    pub fn new(now: Now) -> Self {
        Self { last_save: (now, 0), ..Self::default() }
    }

    pub fn is_started(&self) -> bool {
        self.waker.is_some()
    }

    pub fn waker(&self) -> &Waker {
        self.waker.as_ref().unwrap_or(Waker::noop())
    }

    /// If not, [`Self::check_writes_are_kept`] refuses nothing.
    #[inline]
    pub fn is_failing(&self) -> bool {
        self.dumps.has_failed || self.aof.failure().is_some()
    }

    pub fn check_writes_are_kept(&self, config: &Config) -> CommandResult {
        if let Some(failure) = self.aof.failure() {
            return Err(CommandError::AofFailing(failure.to_string().into()));
        }
        if self.are_writes_stopped_by_save(config) {
            return Err(CommandError::SaveFailing);
        }
        Ok(())
    }

    /// Refuses a write that could not be kept, unless it clears the way for a save.
    pub fn check_command(
        &self,
        config: &Config,
        database: usize,
        row: Row,
        request: Request<'_>,
    ) -> CommandResult {
        if !row.has(Flags::WRITE | Flags::HEALTH_CHECK) {
            return Ok(());
        }
        match self.check_writes_are_kept(config) {
            Err(CommandError::SaveFailing) if self.repairs_damage(database, row, request) => Ok(()),
            outcome => outcome,
        }
    }

    fn are_writes_stopped_by_save(&self, config: &Config) -> bool {
        self.dumps.has_failed && config.stop_writes_on_bgsave_error && !config.save.is_empty()
    }

    /// Whether a command only deletes or overwrites keys that stand in the way of a save.
    fn repairs_damage(&self, database: usize, row: Row, request: Request<'_>) -> bool {
        let mut keys = row.spec.keys.iter().flat_map(|spec| spec.keys(request)).peekable();
        match keys.peek() {
            Some(_) => keys.all(|key| self.damage.includes(database, key)),
            None => !self.damage.is_empty() && row.has(Flags::FLUSHES),
        }
    }
}
