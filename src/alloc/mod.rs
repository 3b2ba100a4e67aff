//! The allocator, and how much of it is in use.

mod background;
mod jemalloc;
mod threads;
mod trimmer;

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

pub use background::{free_in_background, pending_frees};
pub use jemalloc::{
    AllocatorStats, allow_huge_pages, filling_holes, keep_thread_cache_small, return_free_memory,
    return_old_free_memory,
};
pub use threads::{spawn, spawn_scoped};
pub use trimmer::Trimmer;

/// Net bytes that threads have published. Wraps, since a thread may free more than it allocated.
static PUBLISHED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static PUBLISHED_BY_THIS_THREAD: Cell<u64> = const { Cell::new(0) };
}

/// Bytes allocated and not on their way to being freed. Cheap enough to ask before each command.
///
/// Counts this thread exactly, and other threads up to their last [`publish`].
#[inline]
pub fn used_bytes() -> usize {
    let unpublished = jemalloc::net_bytes_of_thread().wrapping_sub(PUBLISHED_BY_THIS_THREAD.get());
    let used = PUBLISHED.load(Ordering::Relaxed).wrapping_add(unpublished).cast_signed();
    usize::try_from(used).unwrap_or(0).saturating_sub(background::pending_bytes())
}

/// What a thread has allocated, less what it has freed, since it last said.
#[must_use = "these bytes are never counted unless it is published"]
pub struct Receipt(u64);

impl Receipt {
    /// A worker sends this along with a job's result. The main thread then counts the result's
    /// memory only when it has the result, and so knows that the memory is in flight.
    pub fn take() -> Self {
        let net = jemalloc::net_bytes_of_thread();
        Self(net.wrapping_sub(PUBLISHED_BY_THIS_THREAD.replace(net)))
    }

    pub fn publish(self) {
        PUBLISHED.fetch_add(self.0, Ordering::Relaxed);
    }
}

/// Makes this thread's allocations count in other threads' [`used_bytes`].
/// A thread calls it before it hands memory over. One from [`spawn`] also does so as it ends.
pub fn publish() {
    Receipt::take().publish();
}

/// RAM that counts in [`used_bytes`] and is never touched, so that other users of RAM make way for it.
#[derive(Default)]
pub struct Reservation(Vec<u8>);

impl Reservation {
    pub fn hold(&mut self, bytes: usize) {
        self.0.reserve_exact(bytes);
    }

    pub fn bytes(&self) -> usize {
        self.0.capacity()
    }
}

/// The process's resident set size.
pub fn resident_bytes() -> Option<usize> {
    // Kept open, so that it can be read when descriptors have run out.
    static STATM: LazyLock<io::Result<File>> = LazyLock::new(|| File::open("/proc/self/statm"));
    let mut statm = [0; 128];
    let length = STATM.as_ref().ok()?.read_at(&mut statm, 0).ok()?;
    let pages: usize = str::from_utf8(&statm[..length]).ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size())
}
