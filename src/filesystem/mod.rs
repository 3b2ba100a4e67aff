//! The few file operations that the dump and the AOF rest on, behind a trait, so that tests can cut
//! the power between any two of them.
//!
//! Nothing is durable until it is synced. A file's bytes take [`OpenFile::sync`], and its name takes
//! [`OpenFile::sync`] on its folder. Until then a power cut may keep any part of the change, in any
//! order, except that a rename happens whole or not at all.

mod files;
mod native;
mod temporary;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use files::{FileError, Files, close_in_background, folder_of};
pub use native::Native;
pub use temporary::Temporary;

/// The file stays readable while this lives, even if it loses its name.
pub type Handle = Arc<dyn OpenFile>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Also opens a folder, to lock or sync it.
    Read,
    Append,
    /// Appends to a new file that only its owner can read. Fails if the name is taken.
    Create,
}

pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Handle>;

    /// Succeeds if the folder is there already.
    fn create_folder(&self, path: &Path) -> io::Result<()>;

    /// Whether the name is taken, even by a symbolic link that leads nowhere.
    fn exists(&self, path: &Path) -> bool;

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;

    /// Replaces `to`, if it exists.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Gives a file a second name. Not every file system can.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;
}

pub trait OpenFile: Send + Sync {
    fn length(&self) -> io::Result<u64>;

    /// Returns how many bytes it read, which is 0 at the end of the file.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Returns how many bytes it wrote.
    fn append(&self, bytes: &[u8]) -> io::Result<usize>;

    fn truncate(&self, length: u64) -> io::Result<()>;

    fn sync(&self) -> io::Result<()>;

    /// Takes an exclusive lock until the file is closed. Returns false if another holds it.
    fn try_lock(&self) -> io::Result<bool>;

    /// Leaves the page cache to the swap file, by dropping what it has of this range. Pages that
    /// are not yet on the disk stay, and are started on their way. It is only a hint.
    fn drop_cached(&self, range: Range<u64>);
}

/// Adapts a file to [`io::Read`], from an offset on, and to [`io::Write`], at its end.
pub struct Cursor {
    file: Handle,
    offset: u64,
}

impl Cursor {
    pub fn new(file: &Handle, offset: u64) -> Self {
        Self { file: Arc::clone(file), offset }
    }
}

impl io::Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl io::Write for Cursor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.append(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Says when a file that is read or written in order is due for [`OpenFile::drop_cached`].
#[derive(Default)]
pub struct CacheWindow {
    offset: u64,
    dropped: u64,
}

impl CacheWindow {
    pub const BYTES: u64 = 8 << 20;

    /// Moves on by `count` bytes. Once a window is full, returns it and begins the next.
    pub fn advance(&mut self, count: usize) -> Option<Range<u64>> {
        self.offset += count as u64;
        let is_full = self.offset - self.dropped >= Self::BYTES;
        is_full.then(|| std::mem::replace(&mut self.dropped, self.offset)..self.offset)
    }
}
