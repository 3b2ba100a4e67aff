//! Everything that speaks to jemalloc directly, and to the kernel about its pages.
//!
//! jemalloc already counts each thread's bytes, by size class. Reading those counters costs two
//! loads, where a counting wrapper would add an atomic operation to every allocation.

#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::null_mut;

use tikv_jemalloc_ctl::thread::{ThreadLocal, allocatedp, deallocatedp};
use tikv_jemalloc_ctl::{epoch, raw, stats};
use tikv_jemalloc_sys::mallctl;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// One arena, because values made by a worker are freed by the main thread and the reverse:
/// with more, each would keep free memory that the others cannot use.
/// Huge pages, because lookups are bound by TLB misses, and there is no fork to make them costly.
/// Bigger slabs for keys, since each slab has a record of 128 bytes, and for values of typical size,
/// which come and go with every swap.
/// No random offset for big allocations, which would add a page to each.
// SAFETY: jemalloc declares this symbol as a weak `const char *`, which a reference to the first
// byte of a NUL-terminated string matches. Nothing else in the program defines it.
#[unsafe(export_name = "_rjem_malloc_conf")]
static OPTIONS: &u8 = &b"narenas:1,dirty_decay_ms:2000,muzzy_decay_ms:0,thp:always,\
    slab_sizes:32-256:4|320-4096:8,cache_oblivious:false\0"[0];

thread_local! {
    static COUNTERS: Option<(ThreadLocal<u64>, ThreadLocal<u64>)> =
        allocatedp::read().ok().zip(deallocatedp::read().ok());
}

/// Bytes that this thread allocated less those it freed, wrapping.
#[inline]
pub(super) fn net_bytes_of_thread() -> u64 {
    COUNTERS.with(|counters| {
        counters.map_or(0, |(allocated, freed)| {
            // SAFETY: both point into this thread's jemalloc data, which is a C thread-local. Its
            // storage is released only after all of the thread's destructors have run.
            unsafe { allocated.get().wrapping_sub(freed.get()) }
        })
    })
}

/// Gives the pages that hold no allocation back to the system now, not over the next seconds.
pub fn return_free_memory() {
    run_control(c"arena.0.purge");
}

/// Gives back the pages that have been free for a while. jemalloc does so by itself only in the
/// course of allocating, which an idle server does not do.
pub fn return_old_free_memory() {
    run_control(c"arena.0.decay");
}

fn run_control(name: &CStr) {
    // SAFETY: the name ends in NUL, and null pointers ask to read and write nothing. The call can
    // fail only for an arena that does not exist.
    unsafe { mallctl(name.as_ptr(), null_mut(), null_mut(), null_mut(), 0) };
}

/// Runs `work` so that each of its allocations fills a hole in the oldest slab that has one.
/// Otherwise this thread's cache would hand back whatever was freed last.
pub fn filling_holes<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: this control takes a `bool`. If it fails, allocation merely goes on as before.
    let set_cache = |is_on: bool| unsafe { _ = raw::write(b"thread.tcache.enabled\0", is_on) };
    set_cache(false);
    let outcome = work();
    set_cache(true);
    outcome
}

/// Has this thread cache only allocations of up to 1 kB. Its cache could otherwise keep megabytes
/// that nothing counts, and there may be many such threads.
pub fn keep_thread_cache_small() {
    // SAFETY: this control takes a `size_t`. If it fails, the cache merely stays as it was.
    unsafe { _ = raw::write(b"thread.tcache.max\0", 1_usize << 10) };
}

/// Whether the kernel may give the heap new huge pages. Those that it has already stay.
pub fn allow_huge_pages(is_allowed: bool) {
    let is_disabled = libc::c_ulong::from(!is_allowed);
    let unused: libc::c_ulong = 0;
    // SAFETY: this option takes only numbers. If it fails, the kernel's own setting stays in force.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, is_disabled, unused, unused, unused) };
}

/// jemalloc's own totals. Gathering them takes microseconds, so they are for reports and timers.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllocatorStats {
    pub allocated: usize,
    /// Bytes of the pages that hold at least one allocation.
    pub active: usize,
    /// `active`, plus metadata and free pages not yet returned.
    pub resident: usize,
    pub metadata: usize,
}

impl AllocatorStats {
    pub fn gather() -> Option<Self> {
        epoch::advance().ok()?;
        Some(Self {
            allocated: stats::allocated::read().ok()?,
            active: stats::active::read().ok()?,
            resident: stats::resident::read().ok()?,
            metadata: stats::metadata::read().ok()?,
        })
    }
}
