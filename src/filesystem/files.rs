//! Whole-file operations, each durable by the time that it returns.

use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Access, Cursor, FileSystem, Native, Temporary};
use crate::alloc;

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

/// A [`FileSystem`] that threads can share. The default is the operating system's.
#[derive(Clone)]
pub struct Files(Arc<dyn FileSystem>);

impl Default for Files {
    fn default() -> Self {
        Self::new(Native)
    }
}

impl Deref for Files {
    type Target = dyn FileSystem;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Files {
    pub fn new(file_system: impl FileSystem + 'static) -> Self {
        Self(Arc::new(file_system))
    }

    pub fn length(&self, path: &Path) -> io::Result<u64> {
        self.open(path, Access::Read)?.length()
    }

    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        Cursor::new(&self.open(path, Access::Read)?, 0).read_to_end(&mut contents)?;
        Ok(contents)
    }

    /// A crash leaves the old contents or the new.
    pub fn replace(&self, path: &Path, contents: &[u8]) -> Result<(), FileError> {
        let write = || {
            let temporary = Temporary::create_in(self, folder_of(path))?;
            Cursor::new(temporary.file(), 0).write_all(contents)?;
            temporary.install(path)
        };
        write().map_err(FileError::of("write", path))
    }

    /// Copies `from`, starting at `offset`.
    pub fn copy(&self, from: &Path, offset: u64, to: &Path) -> io::Result<()> {
        let mut input = Cursor::new(&self.open(from, Access::Read)?, offset);
        let temporary = Temporary::create_in(self, folder_of(to))?;
        io::copy(&mut input, &mut Cursor::new(temporary.file(), 0))?;
        temporary.install(to)
    }

    /// Lets a file that is about to be replaced or removed live on as `kept`. Where the file system
    /// has links, that takes neither room nor time.
    pub fn keep_as(&self, path: &Path, kept: &Path) -> Result<(), FileError> {
        let outcome = match self.link(path, kept) {
            Ok(()) => self.sync_folder(folder_of(kept)),
            Err(_) => self.copy(path, 0, kept),
        };
        outcome.map_err(FileError::of("keep a copy of", path))
    }

    /// `path.ending`, or if that is taken `path.ending.2`, and so on.
    pub fn unused_beside(&self, path: &Path, ending: &str) -> PathBuf {
        let mut candidate = path.with_added_extension(ending);
        let mut number = 1;
        while self.exists(&candidate) {
            number += 1;
            candidate = path.with_added_extension(format!("{ending}.{number}"));
        }
        candidate
    }

    /// Makes the folder's entries durable. Some file systems, such as CIFS and many FUSE ones, have
    /// no such operation and answer EINVAL or EBADF. Nothing more can be done on those.
    pub fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        match self.open(folder, Access::Read)?.sync() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EBADF)) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// For files that are no longer needed, so a failure is only logged, and nothing is synced.
    pub fn remove_all(&self, paths: impl Iterator<Item = PathBuf>) {
        let mut open = Vec::new();
        for path in paths {
            open.extend(self.open(&path, Access::Read));
            match self.remove(&path) {
                Ok(()) => tracing::debug!("Removed {path:?}, which is no longer needed."),
                Err(error) => tracing::warn!("Cannot remove {path:?}: {error}"),
            }
        }
        if !open.is_empty() {
            close_in_background(open);
        }
    }
}

/// Closing a file that has no name left frees its blocks, which takes seconds if it is big.
pub fn close_in_background(files: impl Send + 'static) {
    // If there is no thread to be had, they are closed here.
    let _ = alloc::spawn("close", || drop(files));
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
