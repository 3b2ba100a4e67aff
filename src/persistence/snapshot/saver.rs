//! Writes a snapshot of the store to an RDB file, on threads of its own.
//!
//! The target is replaced only by a file that holds every key and has been synced.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::output::{Destination, Output};
use crate::alloc;
use crate::filesystem::{FileError, Handle, close_in_background};
use crate::logging::UserData;
use crate::rdb::{Writer, WriterOptions};
use crate::store::{Batch, DatabaseSize, Saved, Store};
use crate::vm::Disk;
use crate::vm::payload::Unpacker;

/// One thread compresses more slowly than a disk writes.
const ENCODERS: usize = 2;
/// Once these are dealt with, the next save names more.
const MOST_DAMAGED_KEYS: usize = 10_000;
const DAMAGED_KEYS_IN_MESSAGE: usize = 10;
const BATCHES_PER_SLICE: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Damaged(Damage),
    #[error("cannot sync the swap file: {0}")]
    SwapFile(io::Error),
}

/// The keys whose values could not be read from the swap file.
#[derive(Clone, Debug, Default)]
pub struct Damage {
    keys: BTreeSet<(usize, Vec<u8>)>,
    count: usize,
}

impl Damage {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn includes(&self, database: usize, key: &[u8]) -> bool {
        self.keys.contains(&(database, key.into()))
    }
}

impl std::fmt::Display for Damage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the swap file has lost the values of {} key(s)", self.count)?;
        for (database, key) in self.keys.iter().take(DAMAGED_KEYS_IN_MESSAGE) {
            write!(out, ", {} in database {database}", UserData(key))?;
        }
        write!(out, "; delete or overwrite the keys that the server's log names")
    }
}

pub struct Saver {
    file: Handle,
    /// Closed when the last batch has come back, which tells the threads to finish the file.
    batches: Option<Sender<(Batch, Turn)>>,
    /// Closed when the last batch that was sent has been written.
    last_turn: Receiver<()>,
    /// Closed by the threads when they end.
    saved: Receiver<Batch>,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<(), SaveError>>>,
}

impl Saver {
    /// Begins a snapshot, which [`Self::advance`] or [`Self::finish`] must then keep going.
    pub fn start(
        store: &mut Store,
        destination: &Destination<'_>,
        waker: &Waker,
    ) -> Result<Self, SaveError> {
        let mut writer = destination.begin()?;
        let file = Arc::clone(writer.get_mut().file());
        let task = Task {
            file: Mutex::new(writer),
            options: destination.options,
            disk: store.vm().map(|vm| vm.disk().clone()),
            damage: Mutex::default(),
        };
        store.set_snapshot_version(destination.options.version);
        let (sizes, path) = (store.begin_snapshot(), destination.path.clone());
        Self::spawn(store, file, &destination.path, waker, move |it| task.run(&sizes, it, &path))
    }

    /// Has a thread `write` the snapshot that `store` has just begun to `file`, bound for `target`.
    pub fn spawn(
        store: &mut Store,
        file: Handle,
        target: &Path,
        waker: &Waker,
        write: impl FnOnce(&Batches) -> Result<(), SaveError> + Send + 'static,
    ) -> Result<Self, SaveError> {
        let (batches, queue) = unbounded();
        let (results, saved) = unbounded();
        let is_cancelled = Arc::<AtomicBool>::default();
        let waker = waker.clone();
        let theirs = Batches {
            queue,
            results,
            waker: waker.clone(),
            is_cancelled: Arc::clone(&is_cancelled),
        };
        let save = move || {
            let outcome = write(&theirs);
            drop(theirs);
            waker.wake();
            outcome
        };
        let thread = alloc::spawn("save", save);
        let thread =
            thread.map_err(FileError::of("write", target)).inspect_err(|_| store.end_snapshot())?;
        let (_, last_turn) = unbounded();
        Ok(Self {
            file,
            batches: Some(batches),
            last_turn,
            saved,
            is_cancelled,
            thread: Some(thread),
        })
    }

    /// The file that is being written. It can be read even after it has lost its name.
    pub fn into_file(self) -> Handle {
        Arc::clone(&self.file)
    }

    /// Does a short slice of the main thread's part. Returns the outcome once there is one.
    pub fn advance(&mut self, store: &mut Store) -> Option<Result<(), SaveError>> {
        loop {
            match self.saved.try_recv() {
                Ok(batch) => store.give_back(batch),
                Err(error) if error.is_empty() => break,
                Err(_) => return Some(self.join(store)),
            }
        }
        for batch in std::iter::from_fn(|| store.take_batch()).take(BATCHES_PER_SLICE) {
            let (_ends, next_begins) = unbounded();
            let turn = Turn { begins: std::mem::replace(&mut self.last_turn, next_begins), _ends };
            // If the threads have failed, the next call finds out.
            self.batches.as_ref().and_then(|batches| batches.send((batch, turn)).ok());
        }
        if store.is_snapshot_complete() {
            self.batches = None;
        }
        None
    }

    /// Waits until the file is complete, or has failed.
    pub fn finish(&mut self, store: &mut Store) -> Result<(), SaveError> {
        store.stop_copying();
        loop {
            if let Some(outcome) = self.advance(store) {
                return outcome;
            }
            if !store.has_batches_to_take() {
                self.saved.recv().into_iter().for_each(|batch| store.give_back(batch));
            }
        }
    }

    /// Once this returns, the target will not be touched.
    pub fn cancel(mut self, store: &mut Store) {
        self.is_cancelled.store(true, Ordering::SeqCst);
        let _ = self.join(store);
        close_in_background(self.into_file());
    }

    fn join(&mut self, store: &mut Store) -> Result<(), SaveError> {
        self.batches = None;
        let outcome = self.thread.take().map_or(Ok(()), |thread| joined(thread.join()));
        self.saved.try_iter().for_each(drop);
        store.end_snapshot();
        outcome
    }
}

impl Drop for Saver {
    /// Closing `batches` must not pass for the end of the snapshot.
    fn drop(&mut self) {
        self.is_cancelled.store(true, Ordering::SeqCst);
    }
}

/// Batches are encoded side by side, but written in order, since a big value spans many. Nothing is
/// sent on these channels: closing them is the signal, so a failed batch ends its turn too.
pub struct Turn {
    begins: Receiver<()>,
    _ends: Sender<()>,
}

/// The threads' end of a [`Saver`].
pub struct Batches {
    queue: Receiver<(Batch, Turn)>,
    results: Sender<Batch>,
    waker: Waker,
    is_cancelled: Arc<AtomicBool>,
}

impl Batches {
    /// If so, the file is not whole, and must replace nothing.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(Ordering::SeqCst)
    }

    /// `None` at the end, or once `stopped` has a message.
    pub fn next(&self, stopped: &Receiver<()>) -> Option<(Batch, Turn)> {
        crossbeam_channel::select_biased! {
            recv(stopped) -> _ => None,
            recv(self.queue) -> batch => batch.ok().filter(|_| !self.is_cancelled()),
        }
    }

    pub fn give_back(&self, batch: Batch) {
        alloc::publish();
        let _ = self.results.send(batch);
        self.waker.wake_by_ref();
    }
}

struct Task {
    file: Mutex<Writer<Output>>,
    options: WriterOptions,
    disk: Option<Disk>,
    damage: Mutex<Damage>,
}

impl Task {
    fn run(
        self,
        sizes: &[DatabaseSize],
        batches: &Batches,
        target: &Path,
    ) -> Result<(), SaveError> {
        let encoded = self.write_sizes(sizes).and_then(|()| self.encode_all(batches));
        encoded.map_err(FileError::of("write", target))?;
        let damage = std::mem::take(&mut *lock(&self.damage));
        if damage.count > 0 {
            return Err(SaveError::Damaged(damage));
        }
        if !batches.is_cancelled() {
            let file = self.file.into_inner().unwrap_or_else(PoisonError::into_inner);
            Output::complete(file)?;
        }
        Ok(())
    }

    /// Backwards, since newer servers heed only the last hint before a key.
    fn write_sizes(&self, sizes: &[DatabaseSize]) -> io::Result<()> {
        let mut file = lock(&self.file);
        sizes.iter().rev().try_for_each(|size| {
            file.select_db(size.database as u64)?;
            file.resize_hint(size.keys as u64, size.expiring_keys as u64)
        })
    }

    fn encode_all(&self, batches: &Batches) -> io::Result<()> {
        let (stop, stopped) = unbounded::<()>();
        let encode = || {
            let outcome = self.encode_batches(&stopped, batches);
            if outcome.is_err() {
                (0..ENCODERS).for_each(|_| _ = stop.send(()));
            }
            outcome
        };
        thread::scope(|scope| {
            // Without the other threads it only takes longer.
            let spawn = |_| alloc::spawn_scoped(scope, "save", encode);
            let others: Vec<_> = (1..ENCODERS).flat_map(spawn).collect();
            others.into_iter().map(|other| joined(other.join())).fold(encode(), Result::and)
        })
    }

    fn encode_batches(&self, stopped: &Receiver<()>, batches: &Batches) -> io::Result<()> {
        let mut section = Writer::section(self.options);
        let mut unpacker = Unpacker::new(self.options.compression);
        while let Some((mut batch, turn)) = batches.next(stopped) {
            batch.read(self.disk.as_ref(), &mut unpacker, |saved| {
                self.encode(saved, &mut section)
            })?;
            let _ = turn.begins.recv();
            lock(&self.file).append(&mut section)?;
            drop(turn);
            batches.give_back(batch);
        }
        Ok(())
    }

    fn encode(&self, saved: Saved<'_>, section: &mut Writer<Vec<u8>>) -> io::Result<()> {
        match saved {
            Saved::Key { database, key, metadata, value } => {
                section.select_db(database as u64)?;
                section.key(key, value, metadata)
            }
            Saved::Raw(bytes) => section.raw(bytes),
            Saved::Part { format, bytes, offsets } => section.part(format, bytes, offsets),
            // The save goes on, so that it can name every damaged key.
            Saved::Damaged { database, key, cause } => {
                let mut damage = lock(&self.damage);
                if !damage.includes(database, key) {
                    damage.count += 1;
                    if damage.count <= MOST_DAMAGED_KEYS {
                        tracing::warn!(
                            "Cannot save {} in database {database}: {cause}",
                            UserData(key)
                        );
                        damage.keys.insert((database, key.into()));
                    }
                }
                Ok(())
            }
        }
    }
}

/// A panic on another thread is a bug, and is raised where that thread is joined.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn joined<T>(outcome: thread::Result<T>) -> T {
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
