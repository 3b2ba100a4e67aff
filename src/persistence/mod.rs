//! What outlives the server: the dump and the AOF, and loading them again.
//!
//! [`Persistence`] decides when to load, save, append and rewrite, and which writes to refuse
//! meanwhile. It knows nothing of replicas, and runs no command. Until [`Persistence::start`] is
//! called, it touches no file unasked.

mod aof;
mod appending;
mod checkpoint;
mod error;
mod lineage;
mod load;
mod position;
mod report;
mod restoring;
mod saving;
mod snapshot;

use std::path::PathBuf;
use std::task::Waker;

pub use aof::find_index;
pub use error::PersistenceError;
pub use load::{
    IncomingDump, Landing, LoadFailure, LoadFault, Loading, REPLAY_LIMITS, Slice, Source, Step,
};
pub use position::SavedPosition;
pub use saving::FinalSave;
pub use snapshot::STREAM_DATABASE;

use crate::clock::{Clock, Now};
use crate::commands::{CommandError, CommandResult, Flags, Row};
use crate::config::Config;
use crate::filesystem::{Files, Handle};
use crate::propagation::Propagation;
use crate::resp::Request;
use crate::scripting::Libraries;
use crate::store::Store;
use aof::{Aof, Rewrite};
use checkpoint::{Base, DurableFile};
use lineage::{Fingerprint, Mark};
use load::Tally;
use snapshot::{Attempts, Damage, DumpFile, Saver, TimeSaving};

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
    files: Files,
    /// Woken by the threads that read and write files.
    waker: Option<Waker>,
    loading: Option<Loading>,
    last_load: Tally,
    aof: Aof,
    /// CONFIG SET has turned `appendonly` on, and waits for the AOF's base before it says so.
    is_turning_on: bool,
    /// The swap file, while checkpoints are on or the AOF's base is still one.
    swap_file: Option<DurableFile>,
    /// Where the data is in its replication history, while a shutdown writes its files.
    final_position: Option<SavedPosition>,
    dump: DumpFile,
    /// The dump that start-up found beside the AOF, if it may hold what the AOF lacks.
    passed_over_dump: Option<Fingerprint>,
    /// There is one snapshot at a time.
    job: Option<Job>,
    dumps: Attempts,
    rewrites: Attempts,
    time_saving: TimeSaving,
    /// When the dump was last written.
    saved_at: Now,
    /// The store's count of changes as of that dump, or of the last load.
    saved_changes: u64,
    /// What the last save could not read.
    damage: Damage,
    /// How the last snapshot for replicas ended, until that has been asked for.
    for_replicas: Option<Result<Handle, String>>,
}

/// A snapshot that is being written.
struct Job {
    saver: Saver,
    kind: JobKind,
    started: Now,
    keys: usize,
}

enum JobKind {
    /// `changes` is the store's count of them as of the snapshot.
    Dump {
        changes: u64,
        mark: Option<Mark>,
    },
    Rewrite(Rewrite, Base),
    FullSync,
}

pub fn dump_path(config: &Config) -> PathBuf {
    config.dir.join(&config.dbfilename)
}

impl Persistence {
    pub fn new(now: Now) -> Self {
        Self { saved_at: now, time_saving: TimeSaving::since(now), ..Self::default() }
    }

    pub fn is_started(&self) -> bool {
        self.waker.is_some()
    }

    fn waker(&self) -> &Waker {
        self.waker.as_ref().unwrap_or(Waker::noop())
    }

    /// If not, [`Self::check_writes_are_kept`] refuses nothing.
    #[inline]
    pub fn is_failing(&self) -> bool {
        self.dumps.has_failed() || self.aof.failure().is_some()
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
        self.dumps.has_failed() && config.stop_writes_on_bgsave_error && !config.save.is_empty()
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
