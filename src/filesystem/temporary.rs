//! A file that is written under a temporary name, so that a crash leaves its target old or new,
//! and never in part.

use std::io;
use std::path::{Path, PathBuf};

use super::{Access, Files, Handle, close_in_background, folder_of};

const PREFIX: &str = "temp-pagedis-";

/// It is removed when dropped, unless it has been renamed.
pub struct Temporary {
    files: Files,
    path: PathBuf,
    file: Option<Handle>,
}

impl Temporary {
    pub fn create_in(files: &Files, folder: &Path) -> io::Result<Self> {
        let path = folder.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
        let file = Some(files.open(&path, Access::Create)?);
        let temporary = Self { files: files.clone(), path, file };
        // Servers may share a folder. The lock tells this file from one that a crash has left.
        temporary.file().try_lock()?;
        Ok(temporary)
    }

    /// Removes those in `folder` that a crash has left.
    pub fn remove_stale(files: &Files, folder: &Path) {
        let is_unlocked = |path: &PathBuf| {
            files.open(path, Access::Read).and_then(|file| file.try_lock()).unwrap_or(false)
        };
        let mut names = files.list(folder).unwrap_or_default();
        names.retain(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()));
        files.remove_all(names.iter().map(|name| folder.join(name)).filter(is_unlocked));
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &Handle {
        self.file.as_ref().expect("it has its file until it is renamed or dropped")
    }

    /// Makes this the file at `target`, durably.
    pub fn install(self, target: &Path) -> io::Result<()> {
        self.file().sync()?;
        self.install_synced(target)
    }

    /// The same, for a file that has been synced already.
    pub fn install_synced(mut self, target: &Path) -> io::Result<()> {
        // While the old file is open, the rename does not have to free its blocks.
        let replaced = self.files.open(target, Access::Read);
        self.files.rename(&self.path, target)?;
        self.file = None;
        let synced = self.files.sync_folder(folder_of(target));
        if let Ok(replaced) = replaced {
            close_in_background(replaced);
        }
        synced
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            // If this fails, the next start-up removes it.
            let _ = self.files.remove(&self.path);
            close_in_background(file);
        }
    }
}
