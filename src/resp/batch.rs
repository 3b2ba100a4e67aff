//! Whole requests that have been read back from disk, into RAM or into files that are mapped.
//!
//! They come without their framing, and so take no more room than their own size.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Deref;
use std::path::Path;

use super::request::{Layout, OFFSET_BYTES, Request, offset};
use crate::spool::{Mapping, Spool};

/// Files are written this much at a time, so that no fault maps more of the page cache. A section
/// of up to this size stays in RAM.
const WRITE_BYTES: usize = 64 << 10;
const COUNT_BYTES: usize = size_of::<u32>();

#[derive(Clone, Copy, Default)]
pub struct BatchSize {
    pub requests: usize,
    pub words: usize,
    pub word_bytes: usize,
}

impl BatchSize {
    pub fn add_word(&mut self, length: usize) {
        self.words += 1;
        self.word_bytes = self.word_bytes.saturating_add(length);
    }

    pub fn bytes(self) -> usize {
        self.section_bytes().iter().sum()
    }

    fn section_bytes(self) -> [usize; 3] {
        let offsets = Layout::EndToEnd.offsets_for(self.words);
        [self.word_bytes, offsets * OFFSET_BYTES, self.requests * COUNT_BYTES]
    }
}

pub struct Batch {
    /// The words end to end, their offsets, and how many words each request has.
    sections: [Section; 3],
}

impl Batch {
    /// Has `fill` write requests of this `size`. If `spool` is given they go to files in its folder,
    /// unless the disk refuses: then `fill` is called again, for RAM.
    pub fn read<Fault: From<io::Error> + std::fmt::Display>(
        size: BatchSize,
        spool: Option<&Spool>,
        fill: impl Fn(&mut BatchWriter) -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        let read_into = |folder: Option<&Path>| {
            let mut writer = BatchWriter::new(size, folder)?;
            fill(&mut writer)?;
            Ok(writer.finish()?)
        };
        let mapped = spool.and_then(|it| it.try_in_folder(|folder| read_into(Some(folder))));
        mapped.map_or_else(|| read_into(None), Ok)
    }

    /// Those of all its requests.
    #[inline]
    pub(super) fn words(&self) -> Request<'_> {
        let [bytes, offsets, _] = &self.sections;
        Request { bytes, offsets: offsets.as_chunks().0, layout: Layout::EndToEnd }
    }

    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        let [.., counts] = &self.sections;
        let counts = counts.as_chunks().0.iter().map(|&count| u32::from_le_bytes(count) as usize);
        self.words().split(counts)
    }

    pub fn is_mapped(&self) -> bool {
        self.sections.iter().any(|section| matches!(section, Section::Mapped(_)))
    }

    pub(super) fn bytes(&self) -> usize {
        self.sections.iter().map(|section| section.len()).sum()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let in_ram = self.sections.iter().filter(|section| matches!(section, Section::Ram(_)));
        in_ram.map(|section| section.len()).sum()
    }
}

enum Section {
    Ram(Vec<u8>),
    Mapped(Mapping),
}

impl Deref for Section {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Ram(bytes) => bytes,
            Self::Mapped(mapping) => mapping,
        }
    }
}

/// Takes the bytes of each word through [`Write`].
pub struct BatchWriter {
    sections: [SectionWriter; 3],
    word_bytes: usize,
    /// Those of the request that is being written.
    words: u32,
}

impl BatchWriter {
    fn new(size: BatchSize, folder: Option<&Path>) -> io::Result<Self> {
        let [words, offsets, counts] =
            size.section_bytes().map(|bytes| SectionWriter::new(bytes, folder));
        let mut offsets = offsets?;
        offsets.write_all(&offset(0))?;
        Ok(Self { sections: [words?, offsets, counts?], word_bytes: 0, words: 0 })
    }

    /// Makes a word of the bytes that have been written since the last.
    pub fn end_word(&mut self) -> io::Result<()> {
        let [_, offsets, _] = &mut self.sections;
        self.words += 1;
        offsets.write_all(&offset(self.word_bytes))
    }

    /// A request with no words is left out, since it gets no reply.
    pub fn end_request(&mut self) -> io::Result<()> {
        let [.., counts] = &mut self.sections;
        match std::mem::take(&mut self.words) {
            0 => Ok(()),
            words => counts.write_all(&words.to_le_bytes()),
        }
    }

    fn finish(self) -> io::Result<Batch> {
        let [words, offsets, counts] = self.sections.map(SectionWriter::finish);
        Ok(Batch { sections: [words?, offsets?, counts?] })
    }
}

impl Write for BatchWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let [words, ..] = &mut self.sections;
        words.write_all(bytes)?;
        self.word_bytes += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

enum SectionWriter {
    Ram(Vec<u8>),
    File(BufWriter<File>),
}

impl SectionWriter {
    fn new(bytes: usize, folder: Option<&Path>) -> io::Result<Self> {
        Ok(match folder.filter(|_| bytes > WRITE_BYTES) {
            Some(folder) => {
                Self::File(BufWriter::with_capacity(WRITE_BYTES, tempfile::tempfile_in(folder)?))
            }
            None => Self::Ram(Vec::with_capacity(bytes)),
        })
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Ram(section) => section.write_all(bytes),
            Self::File(file) => bytes.chunks(WRITE_BYTES).try_for_each(|it| file.write_all(it)),
        }
    }

    fn finish(self) -> io::Result<Section> {
        Ok(match self {
            Self::Ram(bytes) => Section::Ram(bytes),
            Self::File(file) => Section::Mapped(Mapping::new(file.into_inner()?)?),
        })
    }
}
