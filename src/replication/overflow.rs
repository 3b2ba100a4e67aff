//! The older part of the backlog, on disk, for replicas that are far behind.
//!
//! A full sync of much data takes long, and the writes that come meanwhile may not fit in RAM. They
//! go to files with no names, so a crash leaves nothing behind, and nothing is synced.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use crate::filesystem::{Cursor, Files, Handle, Temporary, close_in_background};

/// Disk space is given back a file at a time. Each new file may be as long as all the others
/// together, so that there are few, and at least this long.
const LEAST_FILE_BYTES: u64 = 64 << 20;

/// Where the overflow may go.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    pub files: &'a Files,
    pub folder: &'a Path,
    /// `repl-backlog-disk-size`.
    pub most_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum OverflowError {
    #[error("it has reached repl-backlog-disk-size")]
    Limit,
    /// The AOF, the dump and the swap file need the rest more.
    #[error("it takes half of the disk space that was free")]
    DiskShort,
    #[error(transparent)]
    Io(#[from] io::Error),
}

struct Segment {
    file: Handle,
    /// The offsets in the stream that it holds.
    offsets: Range<u64>,
    /// It takes no more once it reaches this offset.
    full_at: u64,
}

/// One unbroken range of the stream.
#[derive(Default)]
pub struct Overflow {
    segments: VecDeque<Segment>,
}

impl Overflow {
    pub fn start(&self) -> Option<u64> {
        self.segments.front().map(|segment| segment.offsets.start)
    }

    pub fn disk_bytes(&self) -> u64 {
        let end = self.segments.back().map_or(0, |segment| segment.offsets.end);
        end - self.start().unwrap_or(0)
    }

    /// Adds all of `bytes`, which start at `offset` and follow what it holds, or none of them.
    pub fn append(
        &mut self,
        offset: u64,
        bytes: &[u8],
        room: Room<'_>,
    ) -> Result<(), OverflowError> {
        let held = self.disk_bytes() + bytes.len() as u64;
        if held > room.most_bytes {
            return Err(OverflowError::Limit);
        }
        if self.segments.back().is_none_or(|segment| offset >= segment.full_at) {
            let file = Temporary::create_in(room.files, room.folder)?.file().clone();
            let full_at = offset + held.max(LEAST_FILE_BYTES);
            self.segments.push_back(Segment { file, offsets: offset..offset, full_at });
        }
        let segment = self.segments.back_mut().expect("there is one by now");
        if segment.file.free_disk_bytes()? < held {
            return Err(OverflowError::DiskShort);
        }
        if let Err(error) = Cursor::new(&segment.file, 0).write_all(bytes) {
            // If the part that was written cannot be taken back, nothing may follow it.
            if segment.file.truncate(offset - segment.offsets.start).is_err() {
                segment.full_at = offset;
            }
            return Err(error.into());
        }
        segment.offsets.end += bytes.len() as u64;
        Ok(())
    }

    /// The file that has the stream at `offset`, and the range of that file from there on.
    pub fn locate(&self, offset: u64) -> Option<(&Handle, Range<u64>)> {
        let Segment { file, offsets, .. } =
            self.segments.iter().find(|segment| segment.offsets.contains(&offset))?;
        Some((file, offset - offsets.start..offsets.end - offsets.start))
    }

    /// Frees the files that lie wholly before `offset`.
    #[inline]
    pub fn forget_before(&mut self, offset: u64) {
        while let Some(segment) = self.segments.pop_front_if(|it| it.offsets.end <= offset) {
            close_in_background(segment);
        }
    }
}

impl Drop for Overflow {
    fn drop(&mut self) {
        self.forget_before(u64::MAX);
    }
}
