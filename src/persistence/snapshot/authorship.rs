//! Keeps servers that share a folder from destroying each other's dump.
//!
//! A dump names the run that wrote it. One that another run has written since this one started gets
//! a second name before it is replaced. The name is that run's, so only its latest dump takes room.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::persistence::files;
use crate::rdb::{Item, Reader, Writer};
use crate::values::Limits;

const FIELD: &str = "pagedis-run";
/// A server holds the folder's lock for a few system calls. Any other holder is not waited for.
const LOCK_TRIES: usize = 200;
const LOCK_PAUSE: Duration = Duration::from_millis(5);

/// A file's inode, and when it was written.
type Version = (u64, i64, i64);

/// One run of a server.
#[derive(Clone, Copy)]
pub struct Author {
    id: u64,
    /// The dump that was there at its start.
    inherited: Option<Version>,
}

impl Author {
    pub fn starting_from(dump: &Path) -> Self {
        Self { id: fastrand::u64(..), inherited: version_of(dump) }
    }

    /// Call before writing anything else.
    pub(super) fn sign(self, writer: &mut Writer<impl io::Write>) -> io::Result<()> {
        writer.aux(FIELD, format!("{:016x}", self.id).as_bytes())
    }

    /// Makes `file` the dump.
    pub fn install(self, file: NamedTempFile, dump: &Path) -> io::Result<()> {
        file.as_file().sync_all()?;
        // Servers that are stopped together save together.
        let folder = File::open(files::folder_of(dump))?;
        for _ in 0..LOCK_TRIES {
            match folder.try_lock() {
                Err(fs::TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                _ => break,
            }
        }
        if version_of(dump).is_some_and(|version| Some(version) != self.inherited)
            && let Some(other) = author_of(dump).filter(|&id| id != self.id)
        {
            keep(dump, other);
        }
        // Freeing the blocks of the old dump can take seconds, and so comes after the unlocking.
        let _old = version_of(dump).map(|_| File::open(dump));
        file.persist(dump)?;
        let _ = folder.unlock();
        folder.sync_all()
    }
}

fn version_of(path: &Path) -> Option<Version> {
    let file = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some((file.ino(), file.mtime(), file.mtime_nsec()))
}

fn author_of(dump: &Path) -> Option<u64> {
    let file = File::open(dump).ok()?;
    let length = file.metadata().ok()?.len();
    // It is the first field, so this much is enough.
    match Reader::new(file, length.min(64), &Limits::NONE).ok()?.next()?.ok()? {
        Item::Aux { name, value } if name == FIELD.as_bytes() => {
            u64::from_str_radix(str::from_utf8(&value).ok()?, 16).ok()
        }
        _ => None,
    }
}

fn keep(dump: &Path, author: u64) {
    let kept = dump.with_added_extension(format!("from-{author:016x}"));
    // It is an earlier dump by the same run, if it is there.
    let _ = fs::remove_file(&kept);
    let outcome = match fs::hard_link(dump, &kept) {
        Ok(()) => format!("is kept as {kept:?}"),
        Err(error) => format!("is lost, since it cannot be linked to {kept:?}: {error}"),
    };
    tracing::warn!(
        "Another server has saved to {dump:?}: give each its own dir or dbfilename. Its dump {outcome}."
    );
}
