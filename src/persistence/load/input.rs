//! A file that is being loaded, and the repair of an AOF that a crash has cut short.

use std::io::{self, Read};
use std::path::PathBuf;

use crate::filesystem::{Access, CacheWindow, Cursor, Files, Handle};
use crate::rdb;

const SCAN_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Dump,
    /// The AOF's base, if it is a checkpoint.
    Index,
    /// A file of the AOF: a dump, commands, or one and then the other.
    Aof,
    /// The AOF's last file, which a crash may have cut short, where `aof-load-truncated` allows it.
    RepairableAof,
}

#[derive(Clone, Debug)]
pub struct InputFile {
    pub path: PathBuf,
    pub role: Role,
}

/// Reads a file once, from its start. What has been read leaves the page cache.
pub(super) struct Input {
    pub file: Handle,
    cursor: Cursor,
    cached: CacheWindow,
    pub length: u64,
    /// Where its commands end, if it has any. After a power cut, some file systems leave zeros in
    /// place of the last writes, and no command ends in a zero.
    pub commands_end: u64,
    pub starts_with_rdb: bool,
}

impl InputFile {
    pub(super) fn open(&self, files: &Files) -> io::Result<Input> {
        let file = files.open(&self.path, Access::Read)?;
        let length = file.length()?;
        let mut start = [0; 6];
        file.read_at(&mut start, 0)?;
        // Going by its first bytes alone, a base that has lost them all would be an empty AOF.
        let is_base = self.path.as_os_str().as_encoded_bytes().ends_with(b".base.rdb");
        Ok(Input {
            length,
            commands_end: length_without_final_zeros(&file, length)?,
            starts_with_rdb: self.role == Role::Dump || is_base || rdb::has_magic(&start),
            cursor: Cursor::new(&file, 0),
            cached: CacheWindow::default(),
            file,
        })
    }

    /// Cuts the file back to its first `whole` bytes. The rest is kept in another file, since a
    /// damaged length makes all that follows it look torn.
    pub(super) fn cut_torn_tail(&self, files: &Files, whole: u64) -> io::Result<()> {
        let path = &self.path;
        let file = files.open(path, Access::Append)?;
        let kept = files.unused_beside(path, &format!("cut-at-{whole}"));
        files.copy(path, whole, &kept)?;
        tracing::warn!(
            "{path:?} ends in the middle of a command or transaction. As aof-load-truncated allows, \
             its last {} bytes, from offset {whole}, are not loaded. They are moved to {kept:?}.",
            file.length()? - whole
        );
        // The file is synced before anything is appended to it.
        file.truncate(whole)
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.cursor.read(buffer)?;
        if let Some(read) = self.cached.advance(count) {
            self.file.drop_cached(read);
        }
        Ok(count)
    }
}

fn length_without_final_zeros(file: &Handle, mut length: u64) -> io::Result<u64> {
    while length > 0 {
        let start = length.saturating_sub(SCAN_BYTES);
        let mut block = vec![0; (length - start) as usize];
        Cursor::new(file, start).read_exact(&mut block)?;
        if let Some(last) = block.iter().rposition(|&byte| byte != 0) {
            return Ok(start + last as u64 + 1);
        }
        length = start;
    }
    Ok(0)
}
