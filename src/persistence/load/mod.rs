//! Puts what the loader has parsed into the store, a record at a time and no faster than it swaps.

mod big_command;
mod checkpoint;
mod choice;
mod input;
mod loader;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub use checkpoint::IndexLoad;
pub use choice::{Undecided, choose};
pub use input::{InputFile, Role};
pub use loader::{LoadFailure, LoadFault, Loader};

use super::SavedPosition;
use super::snapshot::seconds_since;
use crate::clients::ClientId;
use crate::clock::Now;
use crate::commands::CommandError;
use crate::filesystem::{Files, Temporary};
use crate::logging::UserData;
use crate::metrics::Fields;
use crate::rdb::{Assembly, KeyMetadata, LzfString, LzfStrings, RdbError};
use crate::resp::{Batch, Request};
use crate::scripting::{Libraries, LoadLimits, OnConflict};
use crate::spool::Spool;
use crate::store::{Admission, Store};
use crate::values::{Parts, Value};
use crate::vm::Vm;
use crate::words::Quoted;
use loader::Record;

/// A library from a file or a primary loaded once, and must not fail now because the machine is
/// slower or `lua-max-memory` is lower.
pub const REPLAY_LIMITS: LoadLimits =
    LoadLimits { memory: usize::MAX, time: Duration::from_secs(10), is_stored: true };

/// Up to this size, loading is over before a client could make use of `-LOADING`.
const BRIEF_BYTES: u64 = 2 << 20;
const PREFETCHED_AT_ONCE: usize = 16;
const PROGRESS_EVERY_MILLIS: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Dump,
    /// The files that the manifest lists.
    Aof,
    /// The single AOF of Redis 6 and earlier.
    SingleFileAof,
    /// The dump of a full sync.
    Primary,
}

/// Where and how a primary's dump is to be received.
pub struct Landing {
    pub files: Files,
    pub folder: PathBuf,
    /// It will replace one of the server's own files, so it must be on the disk by then.
    pub must_sync: bool,
}

/// A primary's dump that has been received and checked.
pub struct IncomingDump {
    pub file: Temporary,
    pub is_synced: bool,
    pub stream_database: usize,
    /// The source of each function library, which only the caller can try out.
    pub libraries: Vec<Vec<u8>>,
}

pub enum Step {
    Loaded,
    /// The caller must replay [`Loading::commands`], in [`Loading::database`].
    Commands,
    End(Slice),
}

/// How a slice of loading ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slice {
    Full,
    /// It waits for the loader, or for swapping.
    Stalled,
    Last,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub keys: u64,
    pub expired_keys: u64,
    pub commands: u64,
}

pub struct Loading {
    pub source: Source,
    /// The client whose DEBUG command this is.
    pub asker: Option<ClientId>,
    /// The database that the AOF has selected.
    pub database: usize,
    /// Where the data is in its replication history, if the files say.
    pub position: Option<SavedPosition>,
    /// There is one if the first file is a checkpoint's index.
    pub(super) index: Option<IndexLoad>,
    /// The primary's dump, if it is not to be kept.
    pub(super) temporary: Option<Temporary>,
    /// It reads the files that the manifest lists, so the AOF can go on from them.
    pub(super) is_of_listed_files: bool,
    /// Its files have been read, and it waits for the AOF to be written from what they held.
    pub(super) is_read: bool,
    pub(super) started: Now,
    pub(super) tally: Tally,
    loader: Loader,
    /// The big value that is being read. A fault in it is reported when its key comes.
    assembly: Result<Assembly, RdbError>,
    loaded_bytes: u64,
    expected_keys: u64,
    path: Arc<Path>,
    /// A big command that has been read, and its offset. It comes before the records.
    big_command: Option<(u64, Batch)>,
    records: std::vec::IntoIter<(u64, Record)>,
    last_report_ms: u64,
}

impl Loading {
    pub(super) fn new(loader: Loader, source: Source, asker: Option<ClientId>, now: Now) -> Self {
        Self {
            source,
            asker,
            database: 0,
            position: None,
            index: None,
            temporary: None,
            is_of_listed_files: false,
            is_read: false,
            started: now,
            tally: Tally::default(),
            loader,
            assembly: Ok(Assembly::default()),
            loaded_bytes: 0,
            expected_keys: 0,
            path: Path::new("").into(),
            big_command: None,
            records: Vec::new().into_iter(),
            last_report_ms: now.steady_ms(),
        }
    }

    pub fn step(
        &mut self,
        store: &mut Store,
        libraries: &mut Libraries,
        spool: &Spool,
    ) -> Result<Step, LoadFailure> {
        if self.commands().next().is_some() {
            return Ok(Step::Commands);
        }
        if store.admit() == Admission::Later {
            // Refusing has sent every victim on its way. With none, nothing would wake the caller.
            let is_storing = store.vm().is_some_and(Vm::is_storing);
            return Ok(Step::End(if is_storing { Slice::Stalled } else { Slice::Full }));
        }
        if let [(_, Record::BigCommand(command)), ..] = self.records.as_mut_slice()
            && !command.make_way(store)
        {
            return Ok(Step::End(Slice::Full));
        }
        if self.records.len().is_multiple_of(PREFETCHED_AT_ONCE) {
            store.prefetch(self.records.as_slice().iter().take(PREFETCHED_AT_ONCE).filter_map(
                |(_, record)| {
                    let Record::Key { database, key, .. } = record else { return None };
                    Some((*database, &key[..]))
                },
            ));
        }
        if let Some((offset, record)) = self.records.next() {
            let step = self.load(store, libraries, spool, offset, record);
            return step.map_err(|it| self.failure(it));
        }
        let Poll::Ready(chunk) = self.loader.poll()? else { return Ok(Step::End(Slice::Stalled)) };
        let Some(chunk) = chunk else { return Ok(Step::End(Slice::Last)) };
        if chunk.path != self.path {
            self.database = 0;
        }
        self.path = chunk.path;
        self.loaded_bytes = chunk.progress;
        self.records = chunk.records.into_iter();
        store.expect_keys(self.keys_to_come());
        self.loader.keep_lzf(store.takes_lzf_strings());
        Ok(Step::Loaded)
    }

    /// The commands that come next, each with its offset.
    pub fn commands(&self) -> impl Iterator<Item = (u64, Request<'_>)> + Clone {
        let big = self
            .big_command
            .iter()
            .flat_map(|(offset, batch)| batch.requests().map(|it| (*offset, it)));
        big.chain(self.records.as_slice().iter().map_while(|(offset, record)| match record {
            Record::Command(request) => Some((*offset, request.borrow())),
            _ => None,
        }))
    }

    /// Moves past the first `count` of [`Self::commands`], which have been replayed.
    pub fn finish_commands(&mut self, count: usize) {
        self.position.take_if(|_| count > 0);
        self.tally.commands += count as u64;
        let big_count = usize::from(self.big_command.take_if(|_| count > 0).is_some());
        self.records.by_ref().take(count - big_count).for_each(drop);
    }

    /// For a command that could not be replayed.
    pub fn command_failure(
        &self,
        offset: u64,
        request: Request<'_>,
        cause: &CommandError,
    ) -> LoadFailure {
        let mut words = request.iter().map(|word| &word[..word.len().min(200)]);
        let name = Quoted(words.next().unwrap_or_default());
        let command = match words.next() {
            Some(key) => format!("{name} {}", UserData(key)),
            None => name.to_string(),
        };
        self.failure(LoadFault::Command { offset, command, cause: cause.to_string() })
    }

    pub(super) fn is_brief(&self) -> bool {
        self.loader.total_bytes <= BRIEF_BYTES
    }

    pub(super) fn log_progress(&mut self, now: Now) {
        if now.steady_ms() >= self.last_report_ms + PROGRESS_EVERY_MILLIS {
            self.last_report_ms = now.steady_ms();
            let percent = self.percent();
            let Tally { keys, commands, .. } = self.tally;
            tracing::info!("Loading: {percent:.0}%, {keys} keys and {commands} commands so far.");
        }
    }

    pub(super) fn report(&self, now: Now, out: &mut Fields) {
        let left = (100.0 - self.percent()) / self.percent().max(0.01);
        out.add("loading_start_time", self.started.unix_ms() / 1000);
        out.add("loading_total_bytes", self.loader.total_bytes);
        out.add("loading_loaded_bytes", self.loaded_bytes);
        out.add("loading_loaded_perc", format_args!("{:.2}", self.percent()));
        out.add("loading_eta_seconds", (seconds_since(self.started, now) * left).ceil());
    }

    /// Takes the rest to have expired as often as those so far.
    fn keys_to_come(&self) -> u64 {
        let seen = self.tally.keys + self.tally.expired_keys;
        let share_kept = self.tally.keys as f64 / seen.max(1) as f64;
        (self.expected_keys.saturating_sub(seen) as f64 * share_kept) as u64
    }

    fn percent(&self) -> f64 {
        100.0 * self.loaded_bytes as f64 / self.loader.total_bytes.max(1) as f64
    }

    fn failure(&self, fault: LoadFault) -> LoadFailure {
        LoadFailure { path: Arc::clone(&self.path), fault }
    }

    fn load(
        &mut self,
        store: &mut Store,
        libraries: &mut Libraries,
        spool: &Spool,
        offset: u64,
        record: Record,
    ) -> Result<Step, LoadFault> {
        match record {
            Record::Key { database, key, value, metadata } => {
                let fault = |cause| LoadFault::Key { offset, key: key.clone(), cause };
                let value = value.map_or_else(|| self.finish_pieces(store), Ok);
                let value = value.map_err(|cause| fault(cause.to_string()))?;
                if self.is_wanted(store, database, metadata).map_err(fault)? {
                    let outcome = store.restore(database as usize, &key, value, metadata);
                    outcome.map_err(|cause| fault(cause.to_string()))?;
                }
            }
            Record::Piece(piece) => {
                if let Ok(assembly) = &mut self.assembly
                    && let Err(fault) = assembly.add(&mut Parts::Stored(store), piece)
                {
                    self.assembly = Err(fault);
                }
                return Ok(Step::End(Slice::Full));
            }
            Record::LzfStrings(strings) => {
                self.load_lzf_strings(store, &strings)?;
                return Ok(Step::End(Slice::Full));
            }
            Record::Index(step) => {
                let index = self.index.as_mut().expect("an index is loaded only at start-up");
                index.apply(store, step)?;
                self.tally.keys = index.keys();
                return Ok(Step::End(Slice::Full));
            }
            Record::BigCommand(command) => {
                let batch = command.read(store, spool);
                self.big_command =
                    Some((offset, batch.map_err(|cause| LoadFault::Syntax { offset, cause })?));
            }
            Record::Position(position) => self.position = Some(position),
            Record::KeyCount(keys) => self.expected_keys = self.expected_keys.saturating_add(keys),
            Record::Library(source) => {
                let outcome = libraries.load(&source, OnConflict::Refuse, REPLAY_LIMITS);
                outcome.map_err(|it| LoadFault::Library { offset, cause: it.to_string() })?;
            }
            Record::Command(_) => unreachable!("`step` leaves commands to its caller"),
        }
        Ok(Step::Loaded)
    }

    fn finish_pieces(&mut self, store: &mut Store) -> Result<Value, RdbError> {
        std::mem::replace(&mut self.assembly, Ok(Assembly::default()))?
            .finish(&mut Parts::Stored(store))
    }

    fn load_lzf_strings(
        &mut self,
        store: &mut Store,
        strings: &LzfStrings,
    ) -> Result<(), LoadFault> {
        let fault = |string: LzfString<&[u8]>, cause| LoadFault::Key {
            offset: string.offset,
            key: string.key.to_vec(),
            cause,
        };
        let mut wanted = Vec::new();
        for string in strings.iter() {
            let is_wanted = self.is_wanted(store, string.db, string.metadata);
            wanted.extend(is_wanted.map_err(|cause| fault(string, cause))?.then_some(string));
        }
        store
            .restore_lzf_strings(&wanted)
            .map_err(|(string, cause)| fault(string, cause.to_string()))
    }

    /// Counts a key, and says whether it is to be restored.
    fn is_wanted(
        &mut self,
        store: &Store,
        database: u64,
        metadata: KeyMetadata,
    ) -> Result<bool, String> {
        // In an AOF, a later command may still find the key and extend its life. So may a primary,
        // and replicas must hear of the key's removal, if replication goes on from this dump.
        let may_skip = self.source == Source::Dump && self.position.is_none();
        let has_passed = |deadline| may_skip && deadline < store.now.unix_ms();
        if metadata.expires_at_ms.is_some_and(has_passed) {
            self.tally.expired_keys += 1;
            return Ok(false);
        }
        self.tally.keys += 1;
        LoadFault::check_database(database, store.keyspace().databases()).map(|()| true)
    }
}
