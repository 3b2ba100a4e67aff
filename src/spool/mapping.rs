//! A scratch file that is read as one slice, with little of it resident at a time.
//!
//! A mapped page counts in RSS from when it is first read. Any code may read the slice, in any
//! order, so a timer interrupts the thread and unmaps them all. They stay in the page cache, from
//! where the next read maps them again. A helper thread would not do, since it can wake late.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;
use std::{io, mem, ptr};

use memmap2::{Advice, Mmap, UncheckedAdvice};

/// A fault maps 64 kB and takes a few microseconds, so a few MB can be mapped in this time.
const UNMAP_EVERY: Duration = Duration::from_micros(250);
/// The file is written this much at a time, so that no fault maps more of the page cache.
const WRITE_BYTES: usize = 64 << 10;

pub struct Mapping {
    /// The timer has its address. It stays on the thread that the timer interrupts.
    state: Rc<State>,
}

struct State {
    pages: Mmap,
    timer: Cell<libc::timer_t>,
}

impl Mapping {
    /// Fills a file that is to be mapped, from `offset` on. It must be flushed.
    pub fn writer(file: &File, offset: u64) -> impl Write {
        BufWriter::with_capacity(WRITE_BYTES, Writer { file, offset })
    }

    /// `file` must have no name, and no other handle.
    pub fn new(file: File) -> io::Result<Self> {
        // SAFETY: no other program can open the file, and this was the only handle.
        let pages = unsafe { Mmap::map(&file) }?;
        // Reading ahead would make big folios, each of which one fault can map.
        pages.advise(Advice::Random)?;
        let state = Rc::new(State { pages, timer: Cell::new(ptr::null_mut()) });
        catch(libc::SIGBUS, stop_at_unreadable_page);
        catch(libc::SIGRTMIN(), unmap_pages);
        // SAFETY: zeros are a valid `sigevent`, and both pointers are to live values.
        let outcome = unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = libc::gettid();
            event.sigev_signo = libc::SIGRTMIN();
            event.sigev_value.sival_ptr = Rc::as_ptr(&state).cast_mut().cast();
            libc::timer_create(libc::CLOCK_MONOTONIC, &raw mut event, state.timer.as_ptr())
        };
        if outcome != 0 {
            return Err(io::Error::last_os_error());
        }
        let mapping = Self { state };
        mapping.state.start_timer();
        Ok(mapping)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.state.pages
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the timer is this mapping's. A signal that it has already sent is to this thread,
        // so it is handled or discarded before the call returns, while the state is still there.
        unsafe { libc::timer_delete(self.state.timer.get()) };
    }
}

impl State {
    /// The timer fires only once, so that the thread gets on however long unmapping takes.
    fn start_timer(&self) {
        // SAFETY: zeros are a valid `itimerspec`, and the call changes nothing but the timer.
        unsafe {
            let mut times: libc::itimerspec = mem::zeroed();
            times.it_value.tv_nsec = UNMAP_EVERY.subsec_nanos().into();
            libc::timer_settime(self.timer.get(), 0, &raw const times, ptr::null_mut());
        }
    }
}

struct Writer<'a> {
    file: &'a File,
    offset: u64,
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write_at(&bytes[..bytes.len().min(WRITE_BYTES)], self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Runs a call on a socket with a timeout, which each interruption by a mapping's timer would start
/// again. `wait` must not read or drop a mapping.
pub fn uninterrupted<T>(wait: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are an empty set of signals, and the call changes only this thread's mask.
    let change_mask = |how| unsafe {
        let mut signals: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&raw mut signals, libc::SIGRTMIN());
        libc::pthread_sigmask(how, &raw const signals, ptr::null_mut());
    };
    change_mask(libc::SIG_BLOCK);
    let outcome = wait();
    change_mask(libc::SIG_UNBLOCK);
    outcome
}

type Handler = extern "C" fn(libc::c_int, &libc::siginfo_t, *mut libc::c_void);

fn catch(signal: libc::c_int, handler: Handler) {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the type that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &raw const action, ptr::null_mut());
    }
}

extern "C" fn unmap_pages(_: libc::c_int, signal: &libc::siginfo_t, _: *mut libc::c_void) {
    if signal.si_code != libc::SI_TIMER {
        return;
    }
    // SAFETY: only a mapping's timer sends this signal, with the address of a state that outlives
    // it. The pages are a file's, so they read the same afterwards. Both calls are system calls,
    // which take no lock.
    unsafe {
        let state = &*signal.si_value().sival_ptr.cast::<State>();
        let _ = state.pages.unchecked_advise(UncheckedAdvice::DontNeed);
        state.start_timer();
    }
}

/// A page that has left the page cache, and that the disk cannot give back, has no other way to be
/// reported. The command that reads it can be neither finished nor undone.
extern "C" fn stop_at_unreadable_page(_: libc::c_int, _: &libc::siginfo_t, _: *mut libc::c_void) {
    // The log cannot be used, since the thread may have been stopped with one of its locks.
    let message = b"Stopping: the disk cannot read back a big request, or the program itself.\n";
    let _ = rustix::io::write(rustix::stdio::stderr(), message);
    // SAFETY: unlike `exit`, this runs none of the program's code.
    unsafe { libc::_exit(1) }
}
