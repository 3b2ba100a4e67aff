//! Replaces files so that a crash leaves the old one or the new one, whole.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise};
use tempfile::NamedTempFile;

use crate::alloc;

const TEMPORARY_PREFIX: &str = "temp-pagedis-";
/// How much of a file is read or written between two calls of [`drop_cached`].
pub const CACHED_BYTES: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path:?}: {cause}")]
pub struct FileError {
    action: &'static str,
    path: PathBuf,
    cause: io::Error,
}

impl FileError {
    /// For `map_err`.
    pub fn of(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self { action, path: path.into(), cause }
    }
}

/// A file that only its owner can read, and that is removed unless it is installed.
pub fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(folder_of(target))?;
    // The lock tells it from one left by a crash, since servers may share a folder.
    file.as_file().try_lock()?;
    Ok(file)
}

pub fn install(file: NamedTempFile, target: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(target)?;
    sync_folder_of(target)
}

pub fn replace(path: &Path, contents: &[u8]) -> Result<(), FileError> {
    let write = || {
        let mut file = temporary_beside(path)?;
        file.write_all(contents)?;
        install(file, path)
    };
    write().map_err(FileError::of("write", path))
}

/// Gives a file that is going to be replaced a second name, which it returns.
pub fn keep_replaced(path: &Path) -> Result<PathBuf, FileError> {
    let new = unused_beside(path, "replaced");
    keep_as(path, &new).map(|()| new)
}

/// Takes neither room nor time, where the file system has links.
pub fn keep_as(path: &Path, new: &Path) -> Result<(), FileError> {
    let copy = |_| fs::copy(path, new).and_then(|_| File::open(new)?.sync_all());
    let kept = fs::hard_link(path, new).or_else(copy).and_then(|()| sync_folder_of(new));
    kept.map_err(FileError::of("keep a copy of", path))
}

/// Renames a file whose data is now kept elsewhere, and returns its new path.
pub fn mark_replaced(path: &Path) -> Result<PathBuf, FileError> {
    let new = unused_beside(path, "replaced");
    let renamed = fs::rename(path, &new).and_then(|()| sync_folder_of(path));
    renamed.map(|()| new).map_err(FileError::of("rename", path))
}

/// `path.ending`, or if that is taken `path.ending.2`, and so on.
pub fn unused_beside(path: &Path, ending: &str) -> PathBuf {
    let with = |ending: &str| {
        PathBuf::from(OsString::from_iter([path.as_os_str(), ".".as_ref(), ending.as_ref()]))
    };
    let (mut candidate, mut number) = (with(ending), 1);
    while candidate.exists() {
        number += 1;
        candidate = with(&format!("{ending}.{number}"));
    }
    candidate
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

pub fn remove_stale_temporaries(folder: &Path) {
    let is_stale = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    remove(entries.filter(is_stale).map(|entry| entry.path()));
}

/// Their names go at once. Their blocks, which can take seconds, are freed on another thread.
pub fn remove(paths: impl Iterator<Item = PathBuf>) {
    let mut open = Vec::new();
    for path in paths {
        open.extend(File::open(&path));
        match fs::remove_file(&path) {
            Ok(()) => tracing::debug!("Removed {path:?}, which is no longer needed."),
            Err(error) => tracing::warn!("Cannot remove {path:?}: {error}"),
        }
    }
    if !open.is_empty() {
        close_in_background(open);
    }
}

/// For what may hold the last reference to a big file.
pub fn close_in_background(files: impl Send + 'static) {
    // If there is no thread to be had, they are closed here.
    let _ = alloc::spawn("close", || drop(files));
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether `count` more bytes after the first `offset` make it time for [`drop_cached`].
pub fn is_drop_due(offset: u64, count: usize) -> bool {
    offset % CACHED_BYTES + count as u64 >= CACHED_BYTES
}

/// Leaves the page cache to the swap file, by dropping what it has of the first `length` bytes.
/// Pages that are not yet on the disk stay, and are started on their way.
pub fn drop_cached(file: &File, length: u64) {
    if let Some(length) = NonZeroU64::new(length) {
        // Only a hint.
        let _ = fadvise(file, 0, Some(length), Advice::DontNeed);
    }
}
