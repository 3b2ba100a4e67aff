//! The operating system's files.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{Advice, fadvise};

use super::{Access, FileSystem, Handle, OpenFile};

pub struct Native;

impl FileSystem for Native {
    fn open(&self, path: &Path, access: Access) -> io::Result<Handle> {
        let file = File::options()
            .read(true)
            .append(access != Access::Read)
            .create_new(access == Access::Create)
            .mode(0o600)
            // Without this, opening a named pipe would wait for ever. Plain files ignore it.
            .custom_flags(libc::O_NONBLOCK)
            .open(path)?;
        Ok(Arc::new(NativeFile(file)))
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    fn exists(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok()
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }
}

struct NativeFile(File);

impl OpenFile for NativeFile {
    fn length(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.0.set_len(length)
    }

    /// `fdatasync` covers a file's length and a folder's entries, and leaves out only their times.
    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }

    fn try_lock(&self) -> io::Result<bool> {
        match self.0.try_lock() {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }

    fn drop_cached(&self, range: Range<u64>) {
        if let Some(length) = NonZeroU64::new(range.end - range.start) {
            let _ = fadvise(&self.0, range.start, Some(length), Advice::DontNeed);
        }
    }
}
