//! The I/O that swapping needs, as a trait that tests can hold up or break.

use std::io;

/// A part of the file.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u64,
    pub length: usize,
}

pub trait Device: Send + Sync {
    /// Tells this file from another server's, if it is a real one.
    fn inode(&self) -> Option<u64> {
        None
    }

    /// `None` if it can only be scratch space.
    fn as_durable(&self) -> Option<&dyn DurableDevice> {
        None
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Like `read`, but does not wait for the disk: it starts it, and fails with `WouldBlock`.
    fn read_if_cached(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;

    /// Whether `read_if_cached` is likely to succeed.
    fn is_warm(&self) -> bool {
        true
    }

    /// Shows `visit` each span's index and bytes, in any order. It may leave any to `read`.
    fn read_many(&self, spans: &[Span], visit: &mut dyn FnMut(usize, &[u8])) {
        read_cached_ones(self, spans, visit);
    }

    /// Starts the disk on a range that is about to be read.
    fn announce(&self, offset: u64, length: u64);

    /// Success means only that the kernel has the bytes. The disk may still refuse them.
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;

    /// Waits until the disk has taken all earlier writes. A refusal is reported only once, to
    /// whoever calls this next, and does not say which write it was.
    fn write_back(&self) -> io::Result<()>;

    /// Gives a range's disk blocks back to the file system.
    fn punch(&self, offset: u64, length: u64) -> io::Result<()>;
}

/// What checkpoints need beyond that.
pub trait DurableDevice: Device {
    /// Whether it has been emptied and given its header since it was opened.
    fn is_formatted(&self) -> bool;

    fn length(&self) -> io::Result<u64>;

    fn set_length(&self, length: u64) -> io::Result<()>;

    /// Like [`Device::write_back`], but the writes and the length then outlive a power cut.
    fn sync(&self) -> io::Result<()>;
}

/// Visits the spans that the page cache has, and leaves the disk started on the others.
pub(super) fn read_cached_ones(
    device: &(impl Device + ?Sized),
    spans: &[Span],
    visit: &mut dyn FnMut(usize, &[u8]),
) {
    let mut buffer = vec![0; spans.iter().map(|span| span.length).max().unwrap_or(0)];
    for (index, span) in spans.iter().enumerate() {
        if device.read_if_cached(&mut buffer[..span.length], span.offset).is_ok() {
            visit(index, &buffer[..span.length]);
        }
    }
}
