//! Whole requests that have been read back from disk, into RAM or into a file that is mapped.
//!
//! They come without their framing, and so take no more room than their own size.

use std::io::{self, Write};

use super::request::{Layout, OFFSET_BYTES, Request, offset};
use crate::spool::{Mapping, Spool};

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

/// It has three sections: the words end to end, their offsets, and how many words each request has.
pub struct Batch(Sections);

enum Sections {
    Ram([Vec<u8>; 3]),
    /// One after another.
    Mapped {
        file: Mapping,
        word_bytes: usize,
        offset_bytes: usize,
    },
}

impl Batch {
    /// Has `fill` write requests of this `size`. If `spool` is given they go to a file in its folder,
    /// unless the disk refuses: then `fill` is called again, for RAM.
    pub fn read<Fault: From<io::Error> + std::fmt::Display>(
        size: BatchSize,
        spool: Option<&Spool>,
        fill: impl Fn(&mut BatchWriter<'_>) -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        let lengths @ [word_bytes, offset_bytes, _] = size.section_bytes();
        let write = |sections: [&mut dyn Write; 3]| fill(&mut BatchWriter::new(sections)?);
        let map = |file| -> Result<_, Fault> {
            let starts = [0, word_bytes, word_bytes + offset_bytes];
            let mut sections = starts.map(|start| Mapping::writer(&file, start as u64));
            write(sections.each_mut().map(|it| it as _))?;
            sections.into_iter().try_for_each(|mut it| it.flush())?;
            Ok(Mapping::new(file)?)
        };
        if let Some(file) = spool.and_then(|spool| spool.try_with_file(map)) {
            return Ok(Self(Sections::Mapped { file, word_bytes, offset_bytes }));
        }
        let mut sections = lengths.map(Vec::with_capacity);
        write(sections.each_mut().map(|it| it as _))?;
        Ok(Self(Sections::Ram(sections)))
    }

    /// Those of all its requests.
    #[inline]
    pub(super) fn words(&self) -> Request<'_> {
        let [bytes, offsets, _] = self.sections();
        Request { bytes, offsets: offsets.as_chunks().0, layout: Layout::EndToEnd }
    }

    pub fn requests(&self) -> impl Iterator<Item = Request<'_>> + Clone {
        let [.., counts] = self.sections();
        let counts = counts.as_chunks().0.iter().map(|&count| u32::from_le_bytes(count) as usize);
        self.words().split(counts)
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.0, Sections::Mapped { .. })
    }

    pub(super) fn bytes(&self) -> usize {
        self.sections().iter().map(|section| section.len()).sum()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        if self.is_mapped() { 0 } else { self.bytes() }
    }

    #[inline]
    fn sections(&self) -> [&[u8]; 3] {
        match &self.0 {
            Sections::Ram(sections) => sections.each_ref().map(Vec::as_slice),
            Sections::Mapped { file, word_bytes, offset_bytes } => {
                let (words, rest) = file.split_at(*word_bytes);
                let (offsets, counts) = rest.split_at(*offset_bytes);
                [words, offsets, counts]
            }
        }
    }
}

/// Takes the bytes of each word through [`Write`].
pub struct BatchWriter<'a> {
    words: &'a mut dyn Write,
    offsets: &'a mut dyn Write,
    counts: &'a mut dyn Write,
    word_bytes: usize,
    /// The words of the request that is being written.
    count: u32,
}

impl<'a> BatchWriter<'a> {
    fn new([words, offsets, counts]: [&'a mut dyn Write; 3]) -> io::Result<Self> {
        offsets.write_all(&offset(0))?;
        Ok(Self { words, offsets, counts, word_bytes: 0, count: 0 })
    }

    /// Makes a word of the bytes that have been written since the last.
    pub fn end_word(&mut self) -> io::Result<()> {
        self.count += 1;
        self.offsets.write_all(&offset(self.word_bytes))
    }

    /// A request with no words is left out, since it gets no reply.
    pub fn end_request(&mut self) -> io::Result<()> {
        match std::mem::take(&mut self.count) {
            0 => Ok(()),
            count => self.counts.write_all(&count.to_le_bytes()),
        }
    }
}

impl Write for BatchWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.words.write_all(bytes)?;
        self.word_bytes += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
