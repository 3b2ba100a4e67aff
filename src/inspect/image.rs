//! A swap file opened for reading: mapped if it is at rest, read with `pread` if it is in use.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::error::{Error, InputError, Result};
use super::mapping::map_unless_in_use;
use crate::swapfile::{DurableHeader, Geometry, Runs};

/// Records are visited in the file's order, so one read serves many.
const WINDOW_BYTES: usize = 128 << 10;

/// Opens a regular file. A pipe is refused without waiting for its writer.
pub fn open_regular(path: &Path) -> std::result::Result<(File, Metadata), InputError> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?);
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(InputError::NotAFile) }
}

pub struct Image {
    path: PathBuf,
    file: File,
    map: Option<Mmap>,
    /// As it was when the file was opened.
    pub metadata: Metadata,
    pub geometry: Geometry,
    /// There is one if checkpoints can refer to the file.
    pub durable: Option<DurableHeader>,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (file, metadata) = open_regular(path)?;
            let mut header = vec![0; DurableHeader::BYTES];
            let length = file.read_at(&mut header, 0)?;
            // Before the lock, so that nothing but a swap file is ever locked.
            let header = &header[..length];
            let durable =
                DurableHeader::starts(header).then(|| DurableHeader::parse(header)).transpose()?;
            let geometry = match durable {
                Some(DurableHeader { page_size, .. }) => {
                    Geometry { page_size, pages: metadata.len() / page_size }
                }
                None => Geometry::from_header(header)?,
            };
            let map = map_unless_in_use(&file)?;
            Ok(Self { path: path.to_owned(), file, map, metadata, geometry, durable })
        };
        open().map_err(|cause| Error::Input { path: path.to_owned(), cause })
    }

    pub fn header_pages(&self) -> u64 {
        let bytes =
            if self.durable.is_some() { DurableHeader::BYTES } else { Geometry::HEADER_BYTES };
        self.geometry.pages_for(bytes).min(self.geometry.pages)
    }

    pub fn is_in_use(&self) -> bool {
        self.map.is_none()
    }

    /// Where reading stops: at the end of the pages, unless the file was cut short.
    pub fn end(&self) -> u64 {
        self.metadata.len().min(self.geometry.file_bytes())
    }

    pub fn missing_bytes(&self) -> u64 {
        self.geometry.file_bytes() - self.end()
    }

    pub fn ensure_unchanged(&self) -> Result<()> {
        let state = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        let now = self.file.metadata().map_err(|error| self.error(error))?;
        if state(&now) == state(&self.metadata) {
            Ok(())
        } else {
            Err(self.error(InputError::Changed))
        }
    }

    /// The ranges of bytes that are not holes.
    pub fn written_ranges(&self) -> Result<Vec<Range<u64>>> {
        let (mut ranges, mut offset) = (Vec::new(), 0);
        while offset < self.end() {
            let seek = |from| match rustix::fs::seek(&self.file, from) {
                Ok(offset) => Ok(offset.min(self.end())),
                Err(Errno::NXIO) => Ok(self.end()),
                Err(error) => Err(self.error(io::Error::from(error))),
            };
            let start = seek(SeekFrom::Data(offset))?;
            offset = seek(SeekFrom::Hole(start))?;
            ranges.extend((start < offset).then_some(start..offset));
        }
        Ok(ranges)
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { image: self, window: Vec::new(), start: 0, joined: Vec::new() }
    }

    fn error(&self, cause: impl Into<InputError>) -> Error {
        Error::Input { path: self.path.clone(), cause: cause.into() }
    }
}

/// Remembers what it last read, so a fresh look at a file in use takes a new one.
pub struct Reader<'a> {
    image: &'a Image,
    window: Vec<u8>,
    start: u64,
    joined: Vec<u8>,
}

impl Reader<'_> {
    /// Gives fewer than `length` bytes only at the end of the file.
    #[inline]
    pub fn bytes(&mut self, offset: u64, length: usize) -> Result<&[u8]> {
        let offset = offset.min(self.image.end());
        let left = (self.image.end() - offset) as usize;
        let length = length.min(left);
        if let Some(map) = &self.image.map {
            let bytes = map.get(offset as usize..offset as usize + length);
            return bytes.ok_or_else(|| self.image.error(InputError::Changed));
        }
        if offset < self.start || offset + length as u64 > self.start + self.window.len() as u64 {
            self.window.resize(length.max(WINDOW_BYTES).min(left), 0);
            self.start = offset;
            self.image.file.read_exact_at(&mut self.window, offset).map_err(|error| {
                let has_shrunk = error.kind() == io::ErrorKind::UnexpectedEof;
                self.image.error(if has_shrunk { InputError::Changed } else { error.into() })
            })?;
        }
        Ok(&self.window[(offset - self.start) as usize..][..length])
    }

    /// What `runs` hold, without their links.
    pub fn contents(&mut self, runs: &Runs) -> Result<&[u8]> {
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        for (offset, length) in runs.parts(self.image.geometry) {
            if let Runs::One(_) = runs {
                return self.bytes(offset, length);
            }
            joined.extend_from_slice(self.bytes(offset, length)?);
        }
        self.joined = joined;
        Ok(&self.joined)
    }
}
