//! The file that `dbfilename` names: what its header says, and replacing it without destroying a
//! dump that this server has neither loaded nor saved.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::filesystem::{Access, Cursor, FileError, Files, Handle, Temporary, folder_of};
use crate::persistence::SavedPosition;
use crate::persistence::lineage::{Fingerprint, Mark, to_json};
use crate::rdb::{Item, Reader, Writer};
use crate::values::Limits;

const RUN_FIELD: &str = "pagedis-run";
const MARK_FIELD: &str = "pagedis-aof";
const POSITION_FIELD: &str = "pagedis-position";
/// More than any server writes before its first key.
const HEADER_BYTES: u64 = 4096;
/// A server holds the folder's lock for a few system calls. Any other holder is not waited for.
const LOCK_TRIES: usize = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// What can be learned of an RDB file without loading it.
#[derive(Debug)]
pub struct DumpHeader {
    pub fingerprint: Fingerprint,
    pub mark: Option<Mark>,
    pub position: Option<SavedPosition>,
    /// It is sound, and has neither keys nor libraries.
    pub is_empty: bool,
    /// The run of pagedis that saved it.
    run: Option<u64>,
}

impl DumpHeader {
    /// Damage is no error here. It is reported if the file is loaded.
    pub fn read(files: &Files, path: &Path) -> Result<Self, FileError> {
        let file = files.open(path, Access::Read);
        file.and_then(|file| Self::of(&file)).map_err(FileError::of("read", path))
    }

    fn of(file: &Handle) -> io::Result<Self> {
        let fingerprint = Fingerprint::of(file)?;
        let mut header =
            Self { fingerprint, mark: None, position: None, is_empty: false, run: None };
        let length = file.length()?.min(HEADER_BYTES);
        let Ok(items) = Reader::new(Cursor::new(file, 0), length, &Limits::NONE) else {
            return Ok(header);
        };
        for item in items {
            match item {
                Ok(Item::Aux { name, value }) if name == RUN_FIELD.as_bytes() => {
                    header.run = u64::from_str_radix(&String::from_utf8_lossy(&value), 16).ok();
                }
                Ok(Item::Aux { name, value }) if name == MARK_FIELD.as_bytes() => {
                    header.mark = serde_json::from_slice(&value).ok();
                }
                Ok(Item::Aux { name, value }) if name == POSITION_FIELD.as_bytes() => {
                    header.position = SavedPosition::parse(&value);
                }
                Ok(Item::Aux { .. } | Item::ResizeHint { .. }) => {}
                _ => return Ok(header),
            }
        }
        Ok(DumpHeader { is_empty: true, ..header })
    }
}

/// Clones share what they know, since a dump is installed by the thread that wrote it.
#[derive(Clone)]
pub struct DumpFile {
    files: Files,
    run: u64,
    /// The dump that this server may replace at each path. CONFIG SET can change the path.
    replaceable: Arc<Mutex<HashMap<PathBuf, Fingerprint>>>,
}

impl Default for DumpFile {
    fn default() -> Self {
        Self::new(Files::default())
    }
}

impl DumpFile {
    pub fn new(files: Files) -> Self {
        Self { files, run: fastrand::u64(..), replaceable: Arc::default() }
    }

    /// Call before writing anything else to a dump.
    pub(super) fn write_header(
        &self,
        writer: &mut Writer<impl io::Write>,
        mark: Option<Mark>,
        position: Option<SavedPosition>,
    ) -> io::Result<()> {
        writer.aux(RUN_FIELD, format!("{:016x}", self.run).as_bytes())?;
        if let Some(position) = position {
            writer.aux(POSITION_FIELD, position.to_string().as_bytes())?;
        }
        mark.map_or(Ok(()), |mark| writer.aux(MARK_FIELD, to_json(&mark).as_bytes()))
    }

    /// Call for a dump that the server's data has come from, or has gone on from.
    pub fn allow_replacing(&self, path: &Path, dump: Fingerprint) {
        self.replaceable().insert(path.into(), dump);
    }

    /// The dump that this server last loaded or saved at `path`.
    pub fn latest_at(&self, path: &Path) -> Option<Fingerprint> {
        self.replaceable().get(path).cloned()
    }

    /// Makes `synced` the dump at `path`. Fails if another's dump is there and cannot be kept.
    pub fn install(&self, synced: Temporary, path: &Path) -> Result<(), FileError> {
        let failed = || FileError::of("write", path);
        let fingerprint = Fingerprint::of(synced.file()).map_err(failed())?;
        let _lock = self.lock_folder_of(path).map_err(failed())?;
        if self.files.exists(path) {
            self.keep_unless_replaceable(path)?;
        }
        synced.install_synced(path).map_err(failed())?;
        self.allow_replacing(path, fingerprint);
        Ok(())
    }

    /// Servers that share a folder and are stopped together also save together.
    fn lock_folder_of(&self, path: &Path) -> io::Result<Handle> {
        let folder = self.files.open(folder_of(path), Access::Read)?;
        for _ in 0..LOCK_TRIES {
            match folder.try_lock() {
                Ok(false) => std::thread::sleep(LOCK_PAUSE),
                Ok(true) | Err(_) => break,
            }
        }
        Ok(folder)
    }

    fn keep_unless_replaceable(&self, path: &Path) -> Result<(), FileError> {
        let old = DumpHeader::read(&self.files, path)?;
        if self.latest_at(path) == Some(old.fingerprint) {
            return Ok(());
        }
        let kept = match old.run.filter(|&run| run != self.run) {
            // Another pagedis may save here again and again. Only its latest dump takes room.
            Some(run) => path.with_added_extension(format!("from-{run:016x}")),
            None => self.files.unused_beside(path, "replaced"),
        };
        self.files.remove_all([kept.clone()].into_iter().filter(|it| self.files.exists(it)));
        self.files.keep_as(path, &kept)?;
        tracing::warn!(
            "This server neither loaded nor saved the dump {path:?}, so that is kept as {kept:?}. \
             If another server saves there, give each its own dir or dbfilename."
        );
        Ok(())
    }

    fn replaceable(&self) -> MutexGuard<'_, HashMap<PathBuf, Fingerprint>> {
        self.replaceable.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
