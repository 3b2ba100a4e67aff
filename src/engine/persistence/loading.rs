//! Puts what the loader has parsed into the store, a slice at a time and no faster than it swaps.
//!
//! Any fault stops the server. Half a dataset must never be served, or saved over the whole.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, UNIX_EPOCH};

use tempfile::NamedTempFile;

use super::PersistenceError;
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult, Flags};
use crate::engine::client::State;
use crate::engine::scripts::REPLAY_LIMITS;
use crate::engine::table::Handler;
use crate::engine::{Client, ClientId, CommandTable, Engine, Peer, dialects};
use crate::persistence::{
    LoadFailure, LoadFault, Loader, Part, Record, Role, close_in_background, install,
    is_empty_dump, mark_replaced,
};
use crate::rdb::KeyMetadata;
use crate::replication::{CallError, IncomingDump};
use crate::resp::{OwnedRequest, Reply, Request};
use crate::scripting::{Libraries, OnConflict};
use crate::store::{Admission, Expiry};
use crate::values::Value;
use crate::vm::Vm;
use crate::words::Quoted;

const RECORDS_PER_SLICE: usize = 1024;
/// Up to this size, loading is over before a client could make use of `-LOADING`.
const BRIEF_BYTES: u64 = 2 << 20;
const PROGRESS_EVERY_MILLIS: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Dump,
    /// The files that the manifest lists.
    Log,
    /// The single append-only file of Redis 6 and earlier.
    OldLog,
    /// The dump of a full sync.
    Primary,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub keys: u64,
    pub expired_keys: u64,
    commands: u64,
    libraries: u64,
}

pub(super) struct Loading {
    pub loader: Loader,
    pub started: Now,
    pub loaded_bytes: u64,
    source: Source,
    path: Arc<Path>,
    records: std::vec::IntoIter<(u64, Record)>,
    tally: Tally,
    last_report_ms: u64,
    /// The log uses commands' own names, whatever `rename-command` says.
    commands: CommandTable,
    /// The database that the log has selected.
    database: usize,
    /// The client whose DEBUG command this is.
    asker: Option<ClientId>,
    /// The primary's dump, if it is not to be kept.
    temporary: Option<NamedTempFile>,
}

impl Engine {
    #[inline]
    pub fn is_loading(&self) -> bool {
        self.store.is_loading
    }

    /// Whether new connections may as well wait until loading is over.
    pub fn is_loading_briefly(&self) -> bool {
        self.persistence.loading.as_ref().is_some_and(|it| it.loader.total_bytes <= BRIEF_BYTES)
    }

    pub(super) fn load_at_start(&mut self) -> Result<(), PersistenceError> {
        let is_there = |path: &Path| path.symlink_metadata().is_ok();
        let mut source = is_there(&self.dump_path()).then_some(Source::Dump);
        if self.config.appendonly {
            if !self.persistence.append_only.folder(&self.config)?.parts().is_empty() {
                source = Some(Source::Log);
            } else if is_there(&self.old_log_path()) {
                source = Some(Source::OldLog);
            }
        } else if source.is_none() && is_there(&self.config.dir.join(&self.config.appenddirname)) {
            tracing::warn!("Starting empty: there is an append-only file, but appendonly is off.");
        }
        match source {
            Some(source) => self.begin_loading(source, None),
            None => self.secure_log(),
        }
    }

    /// Replaces the data with the dump's. The client is answered when that is done.
    pub(in crate::engine) fn reload_dump(&mut self, id: ClientId, saves: bool) -> CommandResult {
        if saves {
            self.save()?;
        }
        self.sync_log();
        self.reload(id, Source::Dump)?;
        // Even after a save, the log would lack the removal of keys that are skipped as expired.
        self.drop_log();
        Ok(())
    }

    /// The same with the append-only file's.
    pub(in crate::engine) fn reload_log(&mut self, id: ClientId) -> CommandResult {
        self.close_log_if_unwanted();
        self.secure_log()?;
        let folder = self.persistence.append_only.folder(&self.config);
        if folder.map_err(PersistenceError::from)?.parts().is_empty() {
            return Err(CommandError::Persistence("there is no append-only file".into()));
        }
        self.reload(id, Source::Log)?;
        self.drop_log();
        Ok(())
    }

    /// Replaces the data with a primary's. After an error, the data is as it was.
    pub(in crate::engine) fn load_from_primary(
        &mut self,
        dump: IncomingDump,
    ) -> Result<(), CallError> {
        (Libraries::default().with_all(&dump.libraries, OnConflict::Refuse, REPLAY_LIMITS))
            .map_err(|error| LoadFault::Library { offset: 0, cause: error.to_string() })?;
        self.commit_log();
        self.cancel_job();
        let (path, temporary) = if dump.is_synced {
            install(dump.file, &self.dump_path()).map_err(CallError::Storage)?;
            (self.dump_path(), None)
        } else {
            (dump.file.path().into(), Some(dump.file))
        };
        let parts = vec![Part { path, role: Role::Dump }];
        self.start_loader(parts, Source::Primary, None)
            .map_err(|failure| failure.fault)?
            .temporary = temporary;
        self.discard_data();
        // The log no longer leads to what the store holds.
        self.drop_log();
        Ok(())
    }

    /// Returns whether there is more to do right away.
    pub(super) fn load_some(&mut self) -> bool {
        let Some(mut loading) = self.persistence.loading.take() else { return false };
        // Handlers run on behalf of a client. This one is gone before anything could look at it.
        let peer = Peer { is_local: true, ..Peer::default() };
        let id = self.clients.add(Client::new(peer, true, self.now));
        self.clients[id].database = loading.database;
        let is_propagating = std::mem::take(&mut self.effects.is_propagating);
        (self.store.changes.is_observed, self.effects.may_block) = (false, false);
        let outcome = self.load_slice(&mut loading, id);
        (self.effects.is_propagating, self.effects.may_block) = (is_propagating, true);
        self.update_observation();
        loading.database = self.clients.remove(id).map_or(0, |client| client.database);
        let outcome = match outcome {
            Ok(Slice::Last) => self.finish_loading(loading),
            Ok(slice) => {
                self.report_progress(&mut loading);
                self.persistence.loading = Some(loading);
                return slice == Slice::Full;
            }
            Err(failure) => Err(failure.into()),
        };
        if let Err(error) = outcome {
            tracing::warn!("Stopping: {error}");
            (self.persistence.fatal, self.is_stopped) = (Some(error), true);
        }
        true
    }

    fn old_log_path(&self) -> PathBuf {
        self.config.dir.join(&self.config.appendfilename)
    }

    fn reload(&mut self, id: ClientId, source: Source) -> Result<(), PersistenceError> {
        self.cancel_job();
        self.begin_loading(source, Some(id))?;
        self.discard_data();
        self.store.finish_flushing();
        if self.is_replica() {
            self.lose_primary("the data has been reloaded");
        }
        self.clients[id].state = State::Throttled;
        Ok(())
    }

    fn discard_data(&mut self) {
        self.forget_history();
        for database in 0..self.config.databases {
            self.note_replacing(database, None);
            self.store.flush(database);
        }
        self.scripts.libraries = Libraries::default();
    }

    fn begin_loading(
        &mut self,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<(), PersistenceError> {
        let mut parts = match source {
            Source::Dump | Source::Primary => {
                vec![Part { path: self.dump_path(), role: Role::Dump }]
            }
            Source::OldLog => vec![Part { path: self.old_log_path(), role: Role::Log }],
            Source::Log => self.persistence.append_only.folder(&self.config)?.parts(),
        };
        if source != Source::Dump && self.config.aof_load_truncated {
            parts.last_mut().into_iter().for_each(|part| part.role = Role::RepairableLog);
        }
        self.start_loader(parts, source, asker)?;
        Ok(())
    }

    fn start_loader(
        &mut self,
        parts: Vec<Part>,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<&mut Loading, LoadFailure> {
        parts.iter().for_each(|part| tracing::info!("Loading {:?}.", part.path));
        let loading = Loading {
            loader: Loader::start(parts, self.store.limits(), self.persistence.waker())?,
            started: self.now,
            loaded_bytes: 0,
            source,
            path: self.config.dir.as_path().into(),
            records: Vec::new().into_iter(),
            tally: Tally::default(),
            last_report_ms: self.now.steady_ms(),
            commands: CommandTable::unrenamed(),
            database: 0,
            asker,
            temporary: None,
        };
        self.store.is_loading = true;
        Ok(self.persistence.loading.insert(loading))
    }

    fn load_slice(&mut self, loading: &mut Loading, id: ClientId) -> Result<Slice, LoadFailure> {
        for _ in 0..RECORDS_PER_SLICE {
            if self.store.admit() == Admission::Later {
                // Unless a job is under way, nothing would wake the caller.
                let is_storing = self.store.vm().is_some_and(Vm::is_storing);
                return Ok(if is_storing { Slice::Stalled } else { Slice::Full });
            }
            if let Some((offset, record)) = loading.records.next() {
                self.load_record(loading, id, offset, record)
                    .map_err(|fault| LoadFailure { path: Arc::clone(&loading.path), fault })?;
                continue;
            }
            let Poll::Ready(chunk) = loading.loader.poll()? else { return Ok(Slice::Stalled) };
            let Some(chunk) = chunk else { return Ok(Slice::Last) };
            if chunk.path != loading.path {
                self.clients[id].database = 0;
            }
            (loading.path, loading.loaded_bytes) = (chunk.path, chunk.progress);
            loading.records = chunk.records.into_iter();
        }
        Ok(Slice::Full)
    }

    fn load_record(
        &mut self,
        loading: &mut Loading,
        id: ClientId,
        offset: u64,
        record: Record,
    ) -> Result<(), LoadFault> {
        match record {
            // In a log, a later command may still find the key and extend its life.
            Record::Key { metadata: KeyMetadata { expires_at_ms: Some(deadline), .. }, .. }
                if loading.source == Source::Dump && deadline < self.now.unix_ms() =>
            {
                loading.tally.expired_keys += 1;
                Ok(())
            }
            Record::Key { database, key, value, lzf, metadata } => {
                loading.tally.keys += 1;
                let outcome = self.restore_key(database, &key, value, &lzf, metadata);
                outcome.map_err(|cause| LoadFault::Key { offset, key, cause })
            }
            Record::Library(source) => {
                loading.tally.libraries += 1;
                let limits = self.library_limits();
                let outcome = self.scripts.libraries.load(&source, OnConflict::Refuse, limits);
                outcome.map(drop).map_err(|it| LoadFault::Library { offset, cause: it.to_string() })
            }
            Record::Command(request) => {
                loading.tally.commands += 1;
                self.replay(&loading.commands, id, request.borrow()).map_err(|cause| {
                    let words = request.borrow().iter().take(2);
                    let words = words.map(|word| Quoted(&word[..word.len().min(200)]).to_string());
                    let command = words.collect::<Vec<_>>().join(" ");
                    LoadFault::Command { offset, command, cause: cause.to_string() }
                })
            }
        }
    }

    fn restore_key(
        &mut self,
        database: u64,
        key: &[u8],
        value: Value,
        lzf: &[u8],
        metadata: KeyMetadata,
    ) -> Result<(), String> {
        LoadFault::check_database(database, self.config.databases)?;
        let mut db = self.store.db(database as usize);
        let keys_before = db.key_count();
        db.set(key, value, metadata.expires_at_ms.map_or(Expiry::Never, Expiry::At));
        if db.key_count() == keys_before {
            return Err("it is there twice".into());
        }
        if metadata.idle_seconds.is_some() || metadata.frequency.is_some() {
            let idle_ms = metadata.idle_seconds.map(|seconds| seconds.saturating_mul(1000));
            db.set_usage(key, idle_ms, metadata.frequency);
        }
        self.store.swap_out_if_over_limit(database as usize, key, lzf);
        Ok(())
    }

    fn replay(&mut self, own: &CommandTable, id: ClientId, request: Request<'_>) -> CommandResult {
        let translated = dialects::translate(request);
        let request = translated.as_ref().map_or(request, OwnedRequest::borrow);
        // Redis logs a renamed command under its new name.
        let row = own.find(request).or_else(|_| self.commands.find(request))?;
        if !row.spec.arity.allows(request.len()) {
            return Err(CommandError::WrongArity(row.spec.name));
        }
        let is_on_data = matches!(row.handler, Handler::Data(_)) || row.spec.name == "select";
        if !is_on_data && !row.spec.flags.contains(Flags::WRITE) {
            return Err(CommandError::NotReplayable);
        }
        let start = self.clients[id].reply.mark();
        self.run_handler(id, row, request)?;
        self.clients[id].reply.rewind(start);
        Ok(())
    }

    fn report_progress(&self, loading: &mut Loading) {
        if self.now.steady_ms() >= loading.last_report_ms + PROGRESS_EVERY_MILLIS {
            loading.last_report_ms = self.now.steady_ms();
            let (percent, Tally { keys, commands, .. }) = (loading.percent(), loading.tally);
            tracing::info!("Loading: {percent:.0}%, {keys} keys and {commands} commands so far.");
        }
    }

    fn finish_loading(&mut self, loading: Loading) -> Result<(), PersistenceError> {
        let Tally { keys, expired_keys, commands, libraries } = loading.tally;
        let is_log = matches!(loading.source, Source::Log | Source::OldLog);
        let is_empty_log = is_log && keys + commands + libraries == 0;
        if is_empty_log && loading.asker.is_none() && self.has_dump_newer_than_log()? {
            tracing::warn!("The append-only file is empty and the dump is newer, so that is used.");
            return self.begin_loading(Source::Dump, None);
        }
        tracing::info!(
            "DB loaded in {:.3} seconds: {keys} keys ({expired_keys} more had expired) and \
             {commands} commands.",
            self.seconds_since(loading.started)
        );
        (self.store.is_loading, self.persistence.last_load) = (false, loading.tally);
        self.persistence.last_save.1 = self.store.changes.count;
        if loading.source == Source::Primary {
            close_in_background(loading.temporary);
            (0..self.config.databases).for_each(|index| self.note_replacing(index, Some(index)));
            self.start_applying();
            return Ok(());
        }
        if self.config.appendonly && loading.source == Source::Log {
            self.resume_log()?;
        }
        self.secure_log()?;
        if loading.source == Source::OldLog {
            // Under its own name it would be loaded again, should the folder ever be moved away.
            let path = mark_replaced(&self.old_log_path())?;
            tracing::info!("appenddirname now holds the log. The old file is renamed {path:?}.");
        }
        if let Some(id) = loading.asker {
            self.clients
                .get_mut(id)
                .map(|client| &mut client.reply)
                .into_iter()
                .for_each(Reply::ok);
            self.clients.schedule(id);
        }
        Ok(())
    }

    /// Fails where the dump may as well be a backup that was moved in as a stale one.
    fn has_dump_newer_than_log(&self) -> Result<bool, PersistenceError> {
        let log = self.persistence.append_only.folder.as_ref().and_then(|folder| folder.modified());
        let path = self.dump_path();
        let Ok(dump) = path.metadata() else { return Ok(false) };
        if dump.modified().ok() > log {
            return Ok(true);
        }
        let changed = Duration::new(dump.ctime().max(0) as u64, dump.ctime_nsec() as u32);
        if UNIX_EPOCH.checked_add(changed) > log && !is_empty_dump(&path, &self.store.limits()) {
            return Err(PersistenceError::DumpMovedIn(path));
        }
        Ok(false)
    }
}

impl Loading {
    pub fn percent(&self) -> f64 {
        100.0 * self.loaded_bytes as f64 / self.loader.total_bytes.max(1) as f64
    }
}

/// How a slice of loading ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slice {
    Full,
    /// It waits for the loader, or for swapping.
    Stalled,
    Last,
}
