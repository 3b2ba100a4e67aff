//! Finds out whether the disk has taken what was written to the page cache.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const EXT4_MAGIC: u32 = 0xEF53;
const XFS_MAGIC: u32 = 0x5846_5342;
const BTRFS_MAGIC: u32 = 0x9123_683E;

#[derive(Clone, Copy, Debug)]
pub(super) enum WriteBack {
    /// `sync_file_range`, which does not flush the drive's cache or the journal. Scratch data need
    /// not outlive a power cut, and for a small write this takes 0.1 ms instead of 4.
    PagesOnly,
    /// `fdatasync`. Stacked and remote file systems, such as overlayfs, may ignore anything less.
    Durable,
}

impl WriteBack {
    pub fn for_file(file: &File) -> Self {
        match rustix::fs::fstatfs(file).map(|system| system.f_type as u32) {
            Ok(EXT4_MAGIC | XFS_MAGIC | BTRFS_MAGIC) => Self::PagesOnly,
            _ => Self::Durable,
        }
    }

    pub fn run(self, file: &File) -> io::Result<()> {
        let Self::PagesOnly = self else { return file.sync_data() };
        let flags = libc::SYNC_FILE_RANGE_WAIT_BEFORE
            | libc::SYNC_FILE_RANGE_WRITE
            | libc::SYNC_FILE_RANGE_WAIT_AFTER;
        // SAFETY: the call takes no pointer, and `file` keeps the descriptor open. A length of 0
        // means the whole file.
        let outcome = unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, flags) };
        if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
