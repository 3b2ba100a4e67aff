//! The tool's one use of `unsafe`: mapping a file that no server is using.

#![allow(unsafe_code)]

use std::fs::{File, TryLockError};
use std::io;

use memmap2::{Advice, Mmap};

/// `None` if a server holds the file's lock. Otherwise none can take it while the mapping lasts.
pub fn map_unless_in_use(file: &File) -> io::Result<Option<Mmap>> {
    match file.try_lock_shared() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // SAFETY: a mapped file must not shrink or change. Only a server writes a swap file, and it
    // first takes the exclusive lock, which our shared one denies it. The lock belongs to the open
    // file, which the mapping keeps alive even if `file` is closed.
    let map = unsafe { Mmap::map(file) }?;
    map.advise(Advice::Sequential)?;
    Ok(Some(map))
}
