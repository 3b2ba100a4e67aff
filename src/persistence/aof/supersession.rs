//! Tells whether the dump or the append-only file is the later, where the AOF has not been kept up.
//!
//! Times cannot: a clean shutdown writes the dump after an AOF that is as good, and copies and clocks
//! change them. So a server that goes on without the AOF leaves a note with it, named for its dump:
//!
//! ```text
//! log FINGERPRINT
//! dump FINGERPRINT
//! ```
//!
//! The note counts while the log has that fingerprint. Its second line is added *before* saving what
//! the AOF lacks, and gives the dump about to be replaced. Any other dump is the later, so the rename
//! that installs one also settles the order, and no crash can come between the two.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha1_smol::Sha1;

use super::manifest::Manifest;
use crate::config::Config;
use crate::persistence::files::{self, FileError};

/// The ends of a dump hold its time and its checksum.
const SAMPLED_BYTES: u64 = 4096;

/// An append-only file that is on the disk, whether or not this server keeps it.
pub struct FoundAof {
    /// The folder, or the single file of Redis 6 and earlier.
    pub path: PathBuf,
    files: Vec<PathBuf>,
    dump: PathBuf,
    note: PathBuf,
    /// The empty file that earlier versions left instead of a note. Its time is all that it says.
    old_marker: PathBuf,
}

impl FoundAof {
    pub fn find(config: &Config) -> Option<Self> {
        let folder = config.dir.join(&config.appenddirname);
        let mut stem = folder.join(&config.appendfilename);
        let manifest = stem.with_added_extension("manifest");
        let (path, files) = if let Ok(text) = fs::read(&manifest) {
            // The files of a rewrite that never ended are not listed, and do not count.
            let listed = Manifest::parse(&text).unwrap_or_default();
            let files = listed.files().map(|file| folder.join(&file.name)).chain([manifest]);
            (folder.clone(), files.collect())
        } else {
            stem = config.dir.join(&config.appendfilename);
            (stem.exists().then(|| stem.clone())?, vec![stem.clone()])
        };
        Some(Self {
            path,
            files,
            dump: config.dir.join(&config.dbfilename),
            note: stem.with_added_extension(&config.dbfilename).with_added_extension("order"),
            old_marker: stem.with_added_extension("superseded"),
        })
    }

    /// Whether a server, which may be this one, holds its folder.
    pub fn is_in_use(&self) -> bool {
        File::open(&self.path)
            .is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether a server has gone on without it, even if it has been written since.
    pub fn was_given_up(&self) -> bool {
        self.note.exists() || self.old_marker.exists()
    }

    /// Whether the dump was saved by a server that had gone on without it.
    pub fn is_superseded(&self) -> bool {
        let Some(rest) = self.rest_of_note() else {
            let given_up = modified(&self.old_marker);
            return given_up >= self.last_written() && modified(&self.dump) >= given_up;
        };
        !rest.is_empty() && self.dump.exists() && rest != self.dump_line()
    }

    /// Whether going on from the dump looks like ignoring writes that nobody gave up.
    pub fn seems_ahead_of_dump(&self) -> bool {
        self.rest_of_note().is_none()
            && !self.old_marker.exists()
            && modified(&self.dump) < self.last_written()
    }

    /// Notes that the data goes on without it.
    pub fn give_up(self) -> Result<(), FileError> {
        self.write_note("")
    }

    /// Notes that the next dump will be the later. Call while none is being written.
    pub fn yield_to_next_dump(self) -> Result<(), FileError> {
        self.write_note(&self.dump_line())
    }

    /// Notes that it holds everything again.
    pub fn take_up(self) -> Result<(), FileError> {
        remove_if_there(&self.note).and_then(|()| remove_if_there(&self.old_marker))
    }

    fn write_note(&self, mut rest: &str) -> Result<(), FileError> {
        if self.is_superseded() {
            // That stays so, whichever dump comes next.
            rest = "dump none\n";
        }
        if self.rest_of_note().as_deref() != Some(rest) {
            files::replace(&self.note, (self.log_line() + rest).as_bytes())?;
        }
        remove_if_there(&self.old_marker)
    }

    /// What follows the first line, if the note is about the AOF as it is now.
    fn rest_of_note(&self) -> Option<String> {
        fs::read_to_string(&self.note).ok()?.strip_prefix(&self.log_line()).map(String::from)
    }

    fn log_line(&self) -> String {
        format!("log {}\n", fingerprint(&self.files))
    }

    fn dump_line(&self) -> String {
        format!("dump {}\n", fingerprint(std::slice::from_ref(&self.dump)))
    }

    fn last_written(&self) -> Option<SystemTime> {
        self.files.iter().filter_map(|file| modified(file)).max()
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.modified()).ok()
}

/// Of each file's length and both its ends. One that cannot be read adds nothing.
fn fingerprint(paths: &[PathBuf]) -> sha1_smol::Digest {
    let sample = |path: &PathBuf| -> io::Result<Vec<u8>> {
        let file = File::open(path)?;
        let length = file.metadata()?.len();
        let (mut sample, each) = (length.to_le_bytes().to_vec(), length.min(SAMPLED_BYTES));
        let mut end = vec![0; each as usize];
        for offset in [0, length - each] {
            file.read_exact_at(&mut end, offset)?;
            sample.extend(&end);
        }
        Ok(sample)
    };
    Sha1::from(paths.iter().flat_map(sample).flatten().collect::<Vec<_>>()).digest()
}

fn remove_if_there(path: &Path) -> Result<(), FileError> {
    if !path.exists() {
        return Ok(());
    }
    let removed = fs::remove_file(path).and_then(|()| files::sync_folder_of(path));
    removed.map_err(FileError::of("remove", path))
}
