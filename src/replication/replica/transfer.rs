//! Receives a primary's dump into a temporary file, and proves that it will load.
//!
//! The replica gives up its old data only for a dump that has come through here.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::attempt::read_line;
use super::{Progress, SyncAttempt, SyncError};
use crate::alloc;
use crate::filesystem::{Cursor, Handle, Temporary};
use crate::number::parse_integer;
use crate::persistence::{IncomingDump, Landing, LoadFault, STREAM_DATABASE};
use crate::rdb::{self, Item};

const MARK_BYTES: usize = 40;
const KEEP_ALIVE_EVERY: Duration = Duration::from_millis(500);
const BYTES_BETWEEN_LOOKS_AT_THE_CLOCK: u64 = 1 << 20;

/// How the end of a dump is known.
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
    let length = copy(attempt, wire, &end, file.file())?;
    let mut dump =
        IncomingDump { file, is_synced: *must_sync, stream_database: 0, libraries: Vec::new() };
    check(&mut dump, attempt, length, wire.get_mut())?;
    if *must_sync {
        dump.file.file().sync().map_err(SyncError::Storage)?;
    }
    Ok(dump)
}

fn check(
    dump: &mut IncomingDump,
    attempt: &SyncAttempt,
    length: u64,
    wire: &mut impl Write,
) -> Result<(), SyncError> {
    let file = Cursor::new(dump.file.file(), 0);
    let items = rdb::Reader::new(file, length, &attempt.limits).map_err(LoadFault::from)?;
    let mut items = items.omitting(attempt.skips_unsupported.then(rdb::Omissions::default));
    // A chance collision costs one more attempt, which has other seeds.
    let (hasher, mut hashes) = (ahash::RandomState::new(), Vec::new());
    let (mut next_look, mut last_sign) = (0, Instant::now());
    while let Some(item) = items.next().transpose().map_err(LoadFault::from)? {
        let offset = items.offset();
        match item {
            Item::Key { db, key, .. } => {
                LoadFault::check_database(db, attempt.databases)
                    .map_err(|cause| LoadFault::Key { offset, key: key.clone(), cause })?;
                hashes.push(hasher.hash_one((db, key)));
            }
            Item::Aux { name, value } if name == STREAM_DATABASE.as_bytes() => {
                let number = parse_integer(&value).and_then(|it| usize::try_from(it).ok());
                dump.stream_database = number.unwrap_or(0);
            }
            Item::FunctionLibrary(source) => dump.libraries.push(source),
            _ => {}
        }
        if offset >= next_look {
            next_look = offset + BYTES_BETWEEN_LOOKS_AT_THE_CLOCK;
            alloc::publish();
            if last_sign.elapsed() >= KEEP_ALIVE_EVERY {
                wire.write_all(b"\n")?;
                last_sign = Instant::now();
            }
        }
    }
    hashes.sort_unstable();
    let fault = if hashes.windows(2).any(|pair| pair[0] == pair[1]) {
        "it has a key twice"
    } else if dump.stream_database >= attempt.databases {
        "the primary has selected a database beyond `databases`"
    } else {
        return Ok(());
    };
    Err(LoadFault::Io(io::Error::other(fault)).into())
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

/// Returns the dump's length.
fn copy(
    attempt: &SyncAttempt,
    wire: &mut impl BufRead,
    end: &End,
    file: &Handle,
) -> Result<u64, SyncError> {
    let (mut received, mut tail) = (0, Vec::new());
    loop {
        let wanted = match end {
            End::After(length) if received == *length => return Ok(received),
            End::After(length) => usize::try_from(length - received).unwrap_or(usize::MAX),
            End::Mark(mark) if tail == mark => {
                let length = received - MARK_BYTES as u64;
                return file.truncate(length).map(|()| length).map_err(SyncError::Storage);
            }
            End::Mark(_) => usize::MAX,
        };
        let part = match wire.fill_buf().map_err(SyncError::from) {
            Err(error) if error.is_hang_up() => &[],
            outcome => outcome?,
        };
        let count = part.len().min(wanted);
        if count == 0 {
            return Err(SyncError::ClosedDuringDump(received));
        }
        Cursor::new(file, 0).write_all(&part[..count]).map_err(SyncError::Storage)?;
        tail.extend_from_slice(&part[count.saturating_sub(MARK_BYTES)..count]);
        tail.drain(..tail.len().saturating_sub(MARK_BYTES));
        wire.consume(count);
        received += count as u64;
        report(attempt, |progress| progress.received_bytes.store(received, Relaxed));
    }
}
