//! Begins and ends loads, and leaves the AOF in step with what was loaded.
//!
//! Where a load replaces data, the caller discards the old once the load has begun.

use std::path::PathBuf;
use std::task::Waker;

use super::aof::{Aof, FoundAof, single_file_path};
use super::checkpoint::{Base, read_header};
use super::lineage::{FirstDump, Order};
use super::load::{
    IncomingDump, IndexLoad, InputFile, Landing, LoadFailure, LoadFault, Loader, Loading,
    REPLAY_LIMITS, Role, Source, Tally, Undecided, choose,
};
use super::snapshot::{DumpFile, DumpHeader, seconds_since};
use super::{Context, Persistence, PersistenceError, dump_path};
use crate::clients::ClientId;
use crate::clock::Now;
use crate::commands::{CommandError, CommandResult};
use crate::config::Config;
use crate::filesystem::{FileError, Files, Temporary, folder_of};
use crate::index::Header;
use crate::scripting::{Libraries, OnConflict};
use crate::store::Restraints;

impl Persistence {
    /// Begins to load what the last run left.
    pub fn start(
        &mut self,
        cx: &mut Context<'_>,
        files: Files,
        waker: Waker,
    ) -> Result<(), PersistenceError> {
        self.aof = Aof::new(files.clone(), waker.clone());
        self.dump = DumpFile::new(files.clone());
        self.files = files;
        self.waker = Some(waker);
        Temporary::remove_stale(&self.files, &cx.config.dir);
        Self::check_directives(cx.config)?;
        let (source, index) = self.choose_source(cx.config)?;
        let read = |path: &PathBuf| {
            let failure = |fault| LoadFailure { path: path.as_path().into(), fault };
            read_header(&self.files, path).map_err(LoadFault::Index).map_err(failure)
        };
        match (source, index.as_ref().map(read)) {
            (Some(Source::Aof), Some(header)) => self.begin_recovery(cx, header?),
            (source, header) => {
                self.format_swap_file(cx, header.and_then(Result::ok).as_ref())?;
                match source {
                    Some(source) => self.begin_loading(cx, source, None).map(drop),
                    None => self.secure_aof(cx),
                }
            }
        }
    }

    /// Begins to load an AOF whose base is the index with this `header`.
    fn begin_recovery(
        &mut self,
        cx: &mut Context<'_>,
        header: Header,
    ) -> Result<(), PersistenceError> {
        let swap_file = self.reopen_swap_file(cx, &header)?;
        let loading = self.begin_loading(cx, Source::Aof, None)?;
        loading.index = Some(IndexLoad::begin(cx.store, header, swap_file));
        Ok(())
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
        if self.aof.has_index() {
            let why = "the AOF's base is a checkpoint, which only a restart can load";
            return Err(CommandError::Persistence(why.into()));
        }
        if self.aof.paths(cx.config).map_err(PersistenceError::from)?.is_empty() {
            return Err(CommandError::Persistence("there is no AOF".into()));
        }
        Ok(self.reload(cx, Source::Aof, asker)?)
    }

    /// Where to receive a primary's dump, so that a rename can make it the AOF's base or the dump.
    pub fn landing(&self, config: &Config) -> Landing {
        let aof_folder = self.aof.folder_path().filter(|_| config.appendonly);
        Landing {
            files: self.files.clone(),
            folder: aof_folder.unwrap_or(&config.dir).into(),
            must_sync: config.appendonly || !config.save.is_empty(),
        }
    }

    /// After an error, the data is to stay as it was.
    pub fn load_from_primary(
        &mut self,
        cx: &mut Context<'_>,
        dump: IncomingDump,
    ) -> Result<(), PersistenceError> {
        let libraries = Libraries::default();
        if let Err(error) = libraries.with_all(&dump.libraries, OnConflict::Refuse, REPLAY_LIMITS) {
            let fault = LoadFault::Library { offset: 0, cause: error.to_string() };
            return Err(LoadFailure { path: dump.file.path().into(), fault }.into());
        }
        self.with_aof(cx, Aof::write);
        self.cancel_job(cx);
        // CONFIG SET may have changed where it is wanted while it was being received.
        let landing = self.landing(cx.config);
        let is_kept =
            landing.must_sync && dump.is_synced && folder_of(dump.file.path()) == landing.folder;
        // A base with keys that were skipped would keep the AOF from loading without that option.
        let is_base = is_kept && cx.config.appendonly && !cx.config.skip_unsupported_data;
        let mut temporary = None;
        let paths = if is_base {
            self.replace_base(cx, Base::Dump, |it, cx| {
                it.aof.replace_with(dump.file, cx.config, cx.stream, it.known_dump(cx.config))
            })?;
            self.aof.paths(cx.config)?
        } else if is_kept && !cx.config.appendonly {
            self.dump.install(dump.file, &dump_path(cx.config))?;
            vec![dump_path(cx.config)]
        } else {
            vec![temporary.insert(dump.file).path().into()]
        };
        let inputs = paths.into_iter().map(|path| InputFile { path, role: Role::Dump }).collect();
        let loading = self.start_loader(cx, inputs, Source::Primary, None)?;
        loading.temporary = temporary;
        loading.is_of_listed_files = is_base;
        // The AOF no longer leads to what the store will hold.
        self.close_aof(cx);
        Ok(())
    }

    /// Whether new connections may as well wait until loading is over.
    pub fn is_loading_briefly(&self) -> bool {
        self.loading.as_ref().is_some_and(Loading::is_brief)
    }

    /// Hands over the load for a slice, if it has more to read. Give it back to
    /// [`Self::keep_loading`] or [`Self::finish_reading`].
    pub fn take_loading(&mut self) -> Option<Loading> {
        self.loading.take_if(|loading| !loading.is_read)
    }

    pub fn keep_loading(&mut self, loading: Loading, now: Now) {
        self.loading.insert(loading).log_progress(now);
    }

    /// Call when the files have been read. If the AOF lacks what they held, this starts a rewrite,
    /// and the load goes on until [`Self::end_loading`] says that it is over.
    pub fn finish_reading(
        &mut self,
        cx: &mut Context<'_>,
        mut loading: Loading,
    ) -> Result<(), PersistenceError> {
        let Tally { keys, expired_keys, commands } = loading.tally;
        tracing::info!(
            "DB loaded in {:.3} seconds: {keys} keys ({expired_keys} more had expired) and \
             {commands} commands.",
            seconds_since(loading.started, *cx.now)
        );
        self.last_load = loading.tally;
        self.saved_changes = cx.store.changes.count;
        if loading.is_of_listed_files {
            let dump = self.known_dump(cx.config);
            self.aof.resume(cx.config, cx.stream, &mut cx.store.changes, dump)?;
            if loading.source == Source::Primary && !cx.config.save.is_empty() {
                self.dumps.schedule();
            }
        } else if cx.config.appendonly {
            // A failure is kept by the AOF, where `end_loading` finds it.
            let _ = self.start_rewrite(cx);
        }
        loading.is_read = true;
        self.loading = Some(loading);
        Ok(())
    }

    /// Returns the load that has been read, once its rewrite is over too.
    pub fn end_loading(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Result<Option<Loading>, PersistenceError> {
        self.advance_job(cx);
        let Some(loading) = self.loading.take_if(|_| self.job.is_none()) else { return Ok(None) };
        // A server that was already running goes on, and refuses writes until the AOF works.
        let is_start_up = loading.asker.is_none() && loading.source != Source::Primary;
        if let Some(failure) = self.aof.failure().filter(|_| is_start_up) {
            return Err(PersistenceError::AofNotStarted(failure.to_string()));
        }
        if loading.source == Source::SingleFileAof {
            self.retire_single_file(cx.config)?;
        }
        cx.store.restrain(Restraints::LOADING, false);
        Ok(Some(loading))
    }

    /// The dump on the disk that the data is known to be later than, or was chosen over.
    pub(super) fn known_dump(&self, config: &Config) -> Option<FirstDump> {
        let latest = self.dump.latest_at(&dump_path(config));
        let is_superseded = latest.is_some();
        let fingerprint = latest.or_else(|| self.passed_over_dump.clone())?;
        Some(FirstDump { fingerprint, is_superseded })
    }

    /// Also returns the AOF's base, if that is a checkpoint's index.
    fn choose_source(
        &mut self,
        config: &Config,
    ) -> Result<(Option<Source>, Option<PathBuf>), PersistenceError> {
        if config.appendonly {
            self.aof.hold_folder(config)?;
        }
        let is_anothers = !config.appendonly && FoundAof::is_in_use(&self.files, config);
        let aof = if is_anothers { None } else { FoundAof::find(&self.files, config)? };
        let path = dump_path(config);
        let dump = self.files.exists(&path).then(|| DumpHeader::read(&self.files, &path));
        let dump = dump.transpose()?;
        let Some(aof) = aof else { return Ok((dump.map(|_| Source::Dump), None)) };
        let source = choose(config.appendonly, &aof, dump.as_ref())
            .map_err(|doubt| Undecided::new(doubt, &self.files, &aof, config))?;
        if let Some(Source::Aof | Source::SingleFileAof) = source {
            aof.warn_before_loading();
            if let Some(dump) = dump {
                self.pass_over_dump(path, dump, &aof);
            }
        } else {
            tracing::warn!("The AOF is not loaded, since it has nothing that the dump lacks.");
            self.aof.go_on_past(&aof);
        }
        Ok((source, aof.index))
    }

    fn pass_over_dump(&mut self, path: PathBuf, dump: DumpHeader, aof: &FoundAof) {
        let is_of_this_aof =
            aof.lineage.as_ref().is_some_and(|it| it.owns(&dump.fingerprint, dump.mark));
        if aof.order(&dump) == Order::Unknown || !is_of_this_aof && !dump.is_empty {
            tracing::warn!(
                "{path:?} is not loaded, since appendonly is on. It will be kept when it is \
                 replaced. To load it instead, stop the server and move the AOF away."
            );
        } else {
            tracing::info!("{path:?} is not loaded, since the AOF has all its writes.");
        }
        if is_of_this_aof || dump.is_empty {
            self.dump.allow_replacing(&path, dump.fingerprint);
        } else {
            self.passed_over_dump = Some(dump.fingerprint);
        }
    }

    /// Under its own name it would be loaded again, should the folder ever be moved away.
    fn retire_single_file(&self, config: &Config) -> Result<(), FileError> {
        let path = single_file_path(config);
        let new = self.files.unused_beside(&path, "replaced");
        self.files.rename(&path, &new).map_err(FileError::of("rename", &path))?;
        tracing::info!("appenddirname now holds the AOF. The old file is renamed {new:?}.");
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
        self.close_aof(cx);
        Ok(())
    }

    fn begin_loading(
        &mut self,
        cx: &mut Context<'_>,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<&mut Loading, PersistenceError> {
        let mut position = None;
        let (paths, role) = match source {
            Source::Dump | Source::Primary => {
                let path = dump_path(cx.config);
                let header = DumpHeader::read(&self.files, &path)?;
                position = header.position.filter(|_| asker.is_none());
                self.dump.allow_replacing(&path, header.fingerprint);
                (vec![path], Role::Dump)
            }
            Source::SingleFileAof => (vec![single_file_path(cx.config)], Role::Aof),
            Source::Aof => (self.aof.paths(cx.config)?, Role::Aof),
        };
        let mut inputs: Vec<_> = paths.into_iter().map(|path| InputFile { path, role }).collect();
        if let Some(last) = inputs.last_mut()
            && role == Role::Aof
            && cx.config.aof_load_truncated
        {
            last.role = Role::RepairableAof;
        }
        if source == Source::Aof && self.aof.has_index() {
            inputs[0].role = Role::Index;
        }
        let loading = self.start_loader(cx, inputs, source, asker)?;
        loading.is_of_listed_files = source == Source::Aof;
        loading.position = position;
        Ok(loading)
    }

    fn start_loader(
        &mut self,
        cx: &mut Context<'_>,
        inputs: Vec<InputFile>,
        source: Source,
        asker: Option<ClientId>,
    ) -> Result<&mut Loading, LoadFailure> {
        for input in &inputs {
            tracing::info!("Loading {:?}.", input.path);
        }
        let loader = Loader::start(
            &self.files,
            inputs,
            cx.store.limits(),
            cx.config.skip_unsupported_data,
            self.waker(),
        )?;
        cx.store.restrain(Restraints::LOADING, true);
        Ok(self.loading.insert(Loading::new(loader, source, asker, *cx.now)))
    }
}
