//! The I/O that swapping needs, as a trait that tests can hold up or break.

use std::io;

pub trait Device: Send + Sync {
    /// Tells this file from another server's, if it is a real one.
    fn inode(&self) -> Option<u64> {
        None
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Like `read`, but fails with `WouldBlock` sooner than wait for the disk.
    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Starts the disk on a range that is about to be read.
    fn announce(&self, offset: u64, length: u64);

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;

    /// Gives a range's disk blocks back to the file system.
    fn punch(&self, offset: u64, length: u64) -> io::Result<()>;
}
