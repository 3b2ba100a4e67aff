//! Receives a primary's dump into a temporary file, and checks it as it passes.
//!
//! The replica gives up its old data only for a dump that has come through here.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};

use super::attempt::read_line;
use super::{Progress, SyncAttempt, SyncError};
use crate::alloc;
use crate::filesystem::{CacheWindow, Cursor, Handle, Temporary};
use crate::number::parse_integer;
use crate::persistence::{IncomingDump, Landing, LoadFault, STREAM_DATABASE};
use crate::rdb::{self, Item};

const MARK_BYTES: usize = 40;
const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(500);
const BYTES_BETWEEN_MEMORY_REPORTS: u64 = 1 << 20;

/// How the end of a dump is known.
#[derive(Clone, Copy)]
enum End {
    After(u64),
    /// A diskless primary sends these random bytes last, and then nothing until it is acknowledged.
    Mark([u8; MARK_BYTES]),
}

pub(super) fn receive(
    attempt: &SyncAttempt,
    wire: &mut BufReader<impl Read + Write>,
) -> Result<IncomingDump, SyncError> {
    report(attempt, |progress| progress.is_transferring.store(true, Relaxed));
    let end = read_heading(wire)
        .map_err(|it| if it.is_hang_up() { SyncError::ClosedBeforeDump } else { it })?;
    if let End::After(length) = end {
        report(attempt, |progress| progress.total_bytes.store(length, Relaxed));
    }
    let Landing { files, folder, must_sync } = &attempt.landing;
    let file = Temporary::create_in(files, folder).map_err(SyncError::Storage)?;
    let mut download = Download::new(attempt, wire, end, file.file());
    // A length lets the dump be checked as it arrives. Without one, nothing would bound what a
    // damaged dump could make the reader allocate, so the check waits for the end.
    let early = match end {
        End::After(length) => Some(download.read_with(|it| Contents::read(it, length, attempt))?),
        End::Mark(_) => None,
    };
    let length = download.finish()?;
    let contents = keeping_alive(wire.get_mut(), || {
        let from_file = || Contents::read(Cursor::new(file.file(), 0), length, attempt);
        let mut contents = early.map_or_else(from_file, Ok)?;
        contents.check(attempt)?;
        if *must_sync {
            file.file().sync().map_err(SyncError::Storage)?;
        }
        Ok(contents)
    })?;
    let Contents { stream_database, libraries, .. } = contents;
    Ok(IncomingDump { file, is_synced: *must_sync, stream_database, libraries })
}

/// Does `work` on another thread, while this one shows the primary that the replica is alive.
fn keeping_alive<T: Send>(
    wire: &mut impl Write,
    work: impl FnOnce() -> Result<T, SyncError> + Send,
) -> Result<T, SyncError> {
    let (sender, outcome) = bounded(1);
    std::thread::scope(|scope| {
        alloc::spawn_scoped(scope, "check", move || sender.send(work()).is_ok())?;
        loop {
            match outcome.recv_timeout(KEEP_ALIVE_EVERY) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {
                    wire.write_all(b"\n").and_then(|()| wire.flush())?
                }
                Err(RecvTimeoutError::Disconnected) => unreachable!("the check has panicked"),
            }
        }
    })
}

/// What reading a dump through has found.
#[derive(Default)]
struct Contents {
    stream_database: usize,
    libraries: Vec<Vec<u8>>,
    /// Of each key with its database.
    hashes: Vec<u64>,
}

impl Contents {
    fn read(dump: impl Read, length: u64, attempt: &SyncAttempt) -> Result<Self, LoadFault> {
        let items =
            rdb::Reader::new(dump, length, &attempt.limits)?.spilling_to(&attempt.landing.folder);
        let mut items = items.omitting(attempt.skips_unsupported.then(rdb::Omissions::default));
        // A chance collision costs one more attempt, which has other seeds.
        let hasher = ahash::RandomState::new();
        let mut contents = Self::default();
        let mut next_report = 0;
        // A big value is checked piece by piece, since it may be bigger than RAM.
        while let Some(item) = items.next_or_set_aside(None, &mut |_| Ok(()))? {
            let offset = items.offset();
            match item {
                Item::Key { db, key, .. } | Item::KeyOfPieces { db, key, .. } => {
                    LoadFault::check_database(db, attempt.databases)
                        .map_err(|cause| LoadFault::Key { offset, key: key.clone(), cause })?;
                    contents.hashes.push(hasher.hash_one((db, key)));
                }
                Item::Aux { name, value } if name == STREAM_DATABASE.as_bytes() => {
                    let number = parse_integer(&value).and_then(|it| usize::try_from(it).ok());
                    contents.stream_database = number.unwrap_or(0);
                }
                Item::FunctionLibrary(source) => contents.libraries.push(source),
                _ => {}
            }
            if offset >= next_report {
                next_report = offset + BYTES_BETWEEN_MEMORY_REPORTS;
                alloc::publish();
            }
        }
        Ok(contents)
    }

    fn check(&mut self, attempt: &SyncAttempt) -> Result<(), LoadFault> {
        self.hashes.sort_unstable();
        let fault = if self.hashes.windows(2).any(|pair| pair[0] == pair[1]) {
            "it has a key twice"
        } else if self.stream_database >= attempt.databases {
            "the primary has selected a database beyond `databases`"
        } else {
            return Ok(());
        };
        Err(LoadFault::Io(io::Error::other(fault)))
    }
}

fn report(attempt: &SyncAttempt, update: impl FnOnce(&Progress)) {
    if let Some(progress) = attempt.progress.upgrade() {
        update(&progress);
    }
}

fn read_heading(wire: &mut impl BufRead) -> Result<End, SyncError> {
    let reply = read_line(wire)?;
    let end = match reply.strip_prefix(b"$EOF:") {
        Some(mark) => mark.try_into().ok().map(End::Mark),
        None => reply
            .strip_prefix(b"$")
            .and_then(parse_integer)
            .and_then(|length| u64::try_from(length).ok().map(End::After)),
    };
    end.ok_or(SyncError::Refused { step: "the request for its dump", reply })
}

/// Reads the dump from the wire, and appends all that it reads to the file.
struct Download<'a, W> {
    attempt: &'a SyncAttempt,
    wire: &'a mut W,
    end: End,
    file: &'a Handle,
    cached: CacheWindow,
    received: u64,
    /// The last bytes received, to compare with [`End::Mark`].
    tail: Vec<u8>,
    /// Why a read has failed, since [`Read`] cannot pass it on.
    failure: Option<SyncError>,
}

impl<'a, W: BufRead> Download<'a, W> {
    fn new(attempt: &'a SyncAttempt, wire: &'a mut W, end: End, file: &'a Handle) -> Self {
        let cached = CacheWindow::default();
        Self { attempt, wire, end, file, cached, received: 0, tail: Vec::new(), failure: None }
    }

    /// Blames the transfer rather than the dump, if `read` fails because of that.
    fn read_with<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, LoadFault>,
    ) -> Result<T, SyncError> {
        read(self).map_err(|fault| self.failure.take().unwrap_or(fault.into()))
    }

    /// Receives the rest. Returns the dump's length.
    fn finish(mut self) -> Result<u64, SyncError> {
        while self.receive(usize::MAX, |_| ())? > 0 {}
        let End::Mark(_) = self.end else { return Ok(self.received) };
        let length = self.received - MARK_BYTES as u64;
        self.file.truncate(length).map_err(SyncError::Storage)?;
        Ok(length)
    }

    /// Shows `visit` up to `most` more bytes. Returns how many, which is 0 at the end.
    fn receive(&mut self, most: usize, visit: impl FnOnce(&[u8])) -> Result<usize, SyncError> {
        let left = match self.end {
            End::After(length) => usize::try_from(length - self.received).unwrap_or(usize::MAX),
            End::Mark(mark) if self.tail == mark => 0,
            End::Mark(_) => usize::MAX,
        };
        if left.min(most) == 0 {
            return Ok(0);
        }
        let part = match self.wire.fill_buf().map_err(SyncError::from) {
            Err(error) if !error.is_hang_up() => return Err(error),
            Err(_) | Ok([]) => return Err(SyncError::ClosedDuringDump(self.received)),
            Ok(buffered) => &buffered[..buffered.len().min(left).min(most)],
        };
        let count = part.len();
        Cursor::new(self.file, 0).write_all(part).map_err(SyncError::Storage)?;
        visit(part);
        self.tail.extend_from_slice(&part[count.saturating_sub(MARK_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(MARK_BYTES));
        self.wire.consume(count);
        self.received += count as u64;
        report(self.attempt, |progress| progress.received_bytes.store(self.received, Relaxed));
        // This starts the disk on what has been written, so the final sync has little left to do.
        if let Some(written) = self.cached.advance(count)
            && self.attempt.landing.must_sync
        {
            self.file.drop_cached(written);
        }
        Ok(count)
    }
}

impl<W: BufRead> Read for Download<'_, W> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let outcome = self.receive(room.len(), |part| room[..part.len()].copy_from_slice(part));
        outcome.map_err(|failure| {
            self.failure = Some(failure);
            io::ErrorKind::Other.into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_primary_hears_from_a_replica_that_is_busy_with_its_dump() {
        let (mut primary, mut wire) = io::pipe().expect("a pipe");
        let wait_for_a_sign = move || {
            let mut sign = [0];
            primary.read_exact(&mut sign)?;
            Ok((sign, primary))
        };
        assert!(matches!(keeping_alive(&mut wire, wait_for_a_sign), Ok(([b'\n'], _))));
    }
}
