//! Chooses which files to load, and leaves the AOF in step with what was loaded.
//!
//! Where the choice between dump and log is in doubt, the one that is not loaded is kept.
//!
//! Where a load replaces data, the caller discards the old once the load has begun.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::task::Waker;
use std::time::{Duration, UNIX_EPOCH};

use super::aof::{Aof, FoundAof};
use super::files::{
    FileError, close_in_background, keep_replaced, mark_replaced, remove_stale_temporaries,
};
use super::load::{
    IncomingDump, LoadFailure, LoadFault, Loader, Loading, Part, REPLAY_LIMITS, Role, Source,
    Tally, is_empty_dump,
};
use super::snapshot::{Author, seconds_since};
use super::{Context, Persistence, PersistenceError, dump_path};
use crate::clients::ClientId;
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult};
use crate::config::Config;
use crate::scripting::{Libraries, OnConflict};
use crate::store::Restraints;

impl Persistence {
    /// Begins to load what the last run left.
    pub fn start(&mut self, cx: &mut Context<'_>, waker: Waker) -> Result<(), PersistenceError> {
        (self.waker, self.author) =
            (Some(waker), Some(Author::starting_from(&dump_path(cx.config))));
        self.changes_at_start = Some(cx.store.changes.count);
        let (config, is_there) = (cx.config, |path: &Path| path.symlink_metadata().is_ok());
        remove_stale_temporaries(&config.dir);
        let mut source = is_there(&dump_path(config)).then_some(Source::Dump);
        if config.appendonly {
            let has_parts = !self.aof.folder(config)?.parts().is_empty();
            if FoundAof::find(config).is_some_and(|log| log.is_superseded()) {
                tracing::warn!("The dump was saved after the log was given up, so it is loaded.");
            } else if has_parts {
                source = Some(Source::Aof);
            } else if is_there(&single_file_aof_path(config)) {
                source = Some(Source::SingleFileAof);
            }
        } else if let Some(log) = self.find_aof(config) {
            if log.seems_ahead_of_dump() {
                return Err(PersistenceError::AofIgnored(log.path));
            }
            if !log.is_superseded() {
                tracing::warn!("{:?} is not loaded, since appendonly is off.", log.path);
            }
            self.note_on_aof(config, FoundAof::give_up);
        }
        match source {
            Some(source) => self.begin_loading(cx, source, None),
            None => self.secure_aof(cx),
        }
    }

    /// DEBUG RELOAD.
    pub fn reload_dump(
        &mut self,
        cx: &mut Context<'_>,
        asker: ClientId,
        saves: bool,
    ) -> CommandResult {
        if saves {
            self.save(cx)?;
        }
        self.with_aof(cx, Aof::sync);
        Ok(self.reload(cx, Source::Dump, asker)?)
    }

    /// DEBUG LOADAOF.
    pub fn reload_aof(&mut self, cx: &mut Context<'_>, asker: ClientId) -> CommandResult {
        self.close_aof_if_unwanted(cx);
        self.secure_aof(cx)?;
        if self.aof.folder(cx.config).map_err(PersistenceError::from)?.parts().is_empty() {
            return Err(CommandError::Persistence("there is no append-only file".into()));
        }
        Ok(self.reload(cx, Source::Aof, asker)?)
    }

    /// After an error, the data is to stay as it was.
    pub fn load_from_primary(
        &mut self,
        cx: &mut Context<'_>,
        dump: IncomingDump,
    ) -> Result<(), PersistenceError> {
        (Libraries::default().with_all(&dump.libraries, OnConflict::Refuse, REPLAY_LIMITS))
            .map_err(|error| LoadFailure {
                path: dump.file.path().into(),
                fault: LoadFault::Library { offset: 0, cause: error.to_string() },
            })?;
        self.with_aof(cx, Aof::write);
        self.cancel_job(cx);
        let (path, temporary) = if let Some(author) = self.author.filter(|_| dump.is_synced) {
            self.note_on_aof(cx.config, FoundAof::yield_to_next_dump);
            let path = dump_path(cx.config);
            author.install(dump.file, &path).map_err(FileError::of("write", &path))?;
            (dump_path(cx.config), None)
        } else {
            (dump.file.path().into(), Some(dump.file))
        };
        let parts = vec![Part { path, role: Role::Dump }];
        let loading = self.start_loader(cx, parts, Source::Primary, None);
        loading?.temporary = temporary;
        self.changes_at_start = None;
        // The AOF no longer leads to what the store will hold.
        self.drop_aof(cx);
        Ok(())
    }

    /// Whether new connections may as well wait until loading is over.
    pub fn is_loading_briefly(&self) -> bool {
        self.loading.as_ref().is_some_and(Loading::is_brief)
    }

    /// Lends the load for a slice. It comes back through one of the next two.
    pub fn take_loading(&mut self) -> Option<Loading> {
        self.loading.take()
    }

    pub fn keep_loading(&mut self, loading: Loading, now: Now) {
        self.loading.insert(loading).log_progress(now);
    }

    /// At start-up this may go on to load the dump, in place of an empty AOF.
    pub fn finish_loading(
        &mut self,
        cx: &mut Context<'_>,
        loading: Loading,
    ) -> Result<(), PersistenceError> {
        let Tally { keys, expired_keys, commands, libraries } = loading.tally;
        let is_aof = matches!(loading.source, Source::Aof | Source::SingleFileAof);
        self.aof.is_own |= loading.source == Source::Aof;
        let is_empty_aof = is_aof && keys + commands + libraries == 0;
        if is_empty_aof && loading.asker.is_none() && self.has_dump_newer_than_aof(cx)? {
            tracing::warn!("The append-only file is empty and the dump is newer, so that is used.");
            return self.begin_loading(cx, Source::Dump, None);
        }
        tracing::info!(
            "DB loaded in {:.3} seconds: {keys} keys ({expired_keys} more had expired) and \
             {commands} commands.",
            seconds_since(loading.started, *cx.now)
        );
        cx.store.restrain(Restraints::LOADING, false);
        self.last_load = loading.tally;
        self.last_save.1 = cx.store.changes.count;
        if loading.source == Source::Primary {
            close_in_background(loading.temporary);
            return Ok(());
        }
        if loading.asker.is_none() {
            self.changes_at_start = Some(cx.store.changes.count);
            if is_aof {
                keep_dump_if_in_doubt(cx.config)?;
            }
        }
        if cx.config.appendonly && loading.source == Source::Aof {
            self.aof.resume(cx.config, cx.stream, &mut cx.store.changes)?;
        }
        self.secure_aof(cx)?;
        if loading.source == Source::SingleFileAof {
            // Under its own name it would be loaded again, should the folder ever be moved away.
            let path = mark_replaced(&single_file_aof_path(cx.config))?;
            tracing::info!("appenddirname now holds the log. The old file is renamed {path:?}.");
        }
        Ok(())
    }

    fn reload(
        &mut self,
        cx: &mut Context<'_>,
        source: Source,
        asker: ClientId,
    ) -> Result<(), PersistenceError> {
        self.cancel_job(cx);
        self.begin_loading(cx, source, Some(asker))?;
        // Even after a save, the AOF would lack the removal of keys that are skipped as expired.
        self.drop_aof(cx);
        Ok(())
    }

    fn begin_loading(
        &mut self,
        cx: &mut Context<'_>,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<(), PersistenceError> {
        let mut parts = match source {
            Source::Dump | Source::Primary => {
                vec![Part { path: dump_path(cx.config), role: Role::Dump }]
            }
            Source::SingleFileAof => {
                vec![Part { path: single_file_aof_path(cx.config), role: Role::Aof }]
            }
            Source::Aof => self.aof.folder(cx.config)?.parts(),
        };
        if source != Source::Dump && cx.config.aof_load_truncated {
            parts.last_mut().into_iter().for_each(|part| part.role = Role::RepairableAof);
        }
        self.start_loader(cx, parts, source, asker)?;
        Ok(())
    }

    fn start_loader(
        &mut self,
        cx: &mut Context<'_>,
        parts: Vec<Part>,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<&mut Loading, LoadFailure> {
        parts.iter().for_each(|part| tracing::info!("Loading {:?}.", part.path));
        let loader =
            Loader::start(parts, cx.store.limits(), cx.config.skip_unsupported_data, self.waker())?;
        cx.store.restrain(Restraints::LOADING, true);
        Ok(self.loading.insert(Loading::new(loader, source, asker, *cx.now)))
    }

    /// Fails where the dump may as well be a backup that was moved in as a stale one.
    fn has_dump_newer_than_aof(&self, cx: &Context<'_>) -> Result<bool, PersistenceError> {
        let (log, path) = (self.aof.modified(), dump_path(cx.config));
        let Ok(dump) = path.metadata() else { return Ok(false) };
        if dump.modified().ok() > log {
            return Ok(true);
        }
        let changed = Duration::new(dump.ctime().max(0) as u64, dump.ctime_nsec() as u32);
        if UNIX_EPOCH.checked_add(changed) > log && !is_empty_dump(&path, &cx.store.limits()) {
            return Err(PersistenceError::DumpMovedIn(path));
        }
        Ok(false)
    }
}

/// A server has run on the dump instead of the AOF, so it may hold what the AOF lacks.
fn keep_dump_if_in_doubt(config: &Config) -> Result<(), PersistenceError> {
    let dump = dump_path(config);
    if dump.exists() && FoundAof::find(config).is_some_and(|log| log.was_given_up()) {
        let kept = keep_replaced(&dump)?;
        tracing::warn!(
            "The log was loaded, though appendonly has been off. The dump is kept as {kept:?}."
        );
    }
    Ok(())
}

fn single_file_aof_path(config: &Config) -> PathBuf {
    config.dir.join(&config.appendfilename)
}
