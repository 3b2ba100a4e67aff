//! A checkpoint's index: every key, with the place of its value in the swap file or else the value.
//!
//! Every later release must read versions 1 to 3, which `docs/checkpoints.md` describes.
//!
//! ```text
//! file   "pagedis index v3\n" | header frame | other frames | end frame
//! frame  kind, u8 | length, u64 LE | contents | CRC-32C of the frame's offset and all that, u32 LE
//! ```
//!
//! The checksum covers the offset, so a frame that has moved is damage too.

mod record;

use std::io::{self, Read, Write};
use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

pub use record::{Contents, Record};

const MAGIC: &[u8] = b"pagedis index v3\n";
/// Their whole collections are in RDB form. Version 1 also has no frame of long texts, and its
/// collections hold elements of any length.
const EARLIER_MAGICS: [&[u8]; 2] = [b"pagedis index v1\n", b"pagedis index v2\n"];
/// The part of the magic that any version's file starts with.
const FAMILY: &[u8] = b"pagedis index ";
const HEAD_BYTES: usize = 9;
const CHECKSUM_BYTES: usize = 4;
const BLOCK_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a later version of pagedis wrote this checkpoint; run that version")]
    OtherVersion,
    #[error(
        "the checkpoint's index is damaged at offset {offset}: {cause}. Move the AOF's files and \
         the swap file away, and start from a dump or from a primary"
    )]
    Damaged { offset: u64, cause: &'static str },
}

/// The contents of the first frame, as JSON. Fields that a reader does not know are skipped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The id in the swap file's header.
    pub swap_file: u64,
    pub generation: u64,
    pub page_size: u64,
    pub pages: u64,
    /// What orders the elements in the parts of hashes, sets and sorted sets.
    pub hash_key: [u64; 2],
    /// The write order that records had reached.
    pub write_order: u64,
    pub keys: u64,
    pub libraries: u64,
    /// Every part's id is below this.
    pub part_ids: u32,
    pub unix_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum FrameKind {
    Header = b'H',
    /// The source of a function library.
    Library = b'L',
    /// Records of values in the swap file, and of directories.
    References = b'R',
    /// Records that hold their values, and patches.
    Values = b'V',
    /// The texts of long elements, and the parts that own each. Only version 1 has none.
    LongTexts = b'T',
    End = b'E',
}

pub struct Frame {
    pub kind: FrameKind,
    pub offset: u64,
    pub contents: Vec<u8>,
}

impl Frame {
    pub fn records(&self) -> impl Iterator<Item = Result<Record<'_>, IndexError>> {
        let mut rest = &self.contents[..];
        std::iter::from_fn(move || {
            let record = (!rest.is_empty()).then(|| Record::take(&mut rest))?;
            let is_in_place = |record: &Record<'_>| record.contents.frame_kind() == self.kind;
            Some(record.filter(is_in_place).ok_or_else(|| {
                rest = &[];
                self.damage("a record is malformed")
            }))
        })
    }

    pub fn damage(&self, cause: &'static str) -> IndexError {
        IndexError::Damaged { offset: self.offset, cause }
    }
}

/// What comes before a frame's contents.
#[derive(Clone, Copy)]
pub struct Head {
    pub kind: FrameKind,
    pub offset: u64,
    size: usize,
}

impl Head {
    /// Where the contents are in the file.
    pub fn contents(self) -> Range<u64> {
        let start = self.offset + HEAD_BYTES as u64;
        start..start + self.size as u64
    }

    /// `input` stands at the contents.
    pub fn read_frame(self, input: impl Read) -> Result<Frame, IndexError> {
        let mut contents = Vec::with_capacity(self.size);
        self.read_contents(input, |block| contents.extend_from_slice(block))?;
        Ok(Frame { kind: self.kind, offset: self.offset, contents })
    }

    pub fn damage(self, cause: &'static str) -> IndexError {
        IndexError::Damaged { offset: self.offset, cause }
    }

    /// Reads the head at `offset` of a file of this `length`, which is where `input` stands.
    fn read(mut input: impl Read, offset: u64, length: u64) -> Result<Self, IndexError> {
        use FrameKind::{End, Header, Library, LongTexts, References, Values};
        let damage = |cause| IndexError::Damaged { offset, cause };
        let room = length.checked_sub(offset + (HEAD_BYTES + CHECKSUM_BYTES) as u64);
        let room = room.ok_or_else(|| damage("it is cut short"))?;
        let mut head = [0; HEAD_BYTES];
        input.read_exact(&mut head)?;
        let [tag, size @ ..] = head;
        let size = Some(u64::from_le_bytes(size)).filter(|&size| size <= room);
        let size = size.and_then(|size| usize::try_from(size).ok());
        let size = size.ok_or_else(|| damage("it is cut short"))?;
        let kind = [Header, Library, References, Values, LongTexts, End]
            .into_iter()
            .find(|&it| it as u8 == tag);
        Ok(Self { kind: kind.ok_or_else(|| damage("no frame starts here"))?, offset, size })
    }

    /// Shows `take` the contents a block at a time, and then checks them.
    fn read_contents(
        self,
        mut input: impl Read,
        mut take: impl FnMut(&[u8]),
    ) -> Result<(), IndexError> {
        let (mut digest, mut buffer) = (self.digest(), vec![0; self.size.min(BLOCK_BYTES)]);
        for start in (0..self.size).step_by(BLOCK_BYTES) {
            let block = &mut buffer[..BLOCK_BYTES.min(self.size - start)];
            input.read_exact(block)?;
            digest.update(block);
            take(block);
        }
        let mut expected = [0; CHECKSUM_BYTES];
        input.read_exact(&mut expected)?;
        if checksum(&digest) == expected { Ok(()) } else { Err(self.damage("checksum mismatch")) }
    }

    fn to_bytes(self) -> [u8; HEAD_BYTES] {
        let mut head = [self.kind as u8; HEAD_BYTES];
        head[1..].copy_from_slice(&(self.size as u64).to_le_bytes());
        head
    }

    /// Of all that the checksum covers before the contents.
    fn digest(self) -> Digest {
        let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
        digest.update(&self.offset.to_le_bytes());
        digest.update(&self.to_bytes());
        digest
    }

    fn frame_end(self) -> u64 {
        self.contents().end + CHECKSUM_BYTES as u64
    }
}

/// Reads an index from its start, and checks each frame.
pub struct Reader<R> {
    pub header: Header,
    input: R,
    offset: u64,
    length: u64,
}

impl<R: Read> Reader<R> {
    pub fn new(mut input: R, length: u64) -> Result<Self, IndexError> {
        let mut magic = Vec::new();
        input.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
        if magic != MAGIC && !EARLIER_MAGICS.contains(&&magic[..]) {
            return Err(match magic.len() == MAGIC.len() && magic.starts_with(FAMILY) {
                true => IndexError::OtherVersion,
                false => IndexError::Damaged { offset: 0, cause: "it does not start as an index" },
            });
        }
        let head = Head::read(&mut input, MAGIC.len() as u64, length)?;
        let first = head.read_frame(&mut input)?;
        let header = serde_json::from_slice(&first.contents).ok();
        let header = header.filter(|_| first.kind == FrameKind::Header);
        let header = header.ok_or_else(|| first.damage("its header is malformed"))?;
        Ok(Self { header, input, offset: head.frame_end(), length })
    }

    /// `None` at the end frame.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, IndexError> {
        self.next_head()?.map(|head| self.read(head)).transpose()
    }

    /// `None` at the end frame. Any other must be read or skipped next.
    pub fn next_head(&mut self) -> Result<Option<Head>, IndexError> {
        let head = Head::read(&mut self.input, self.offset, self.length)?;
        self.offset = head.frame_end();
        match head.kind {
            FrameKind::End if self.offset == self.length => self.skip(head).map(|()| None),
            FrameKind::End | FrameKind::Header => {
                self.skip(head).and(Err(head.damage("a frame is out of place")))
            }
            _ => Ok(Some(head)),
        }
    }

    pub fn read(&mut self, head: Head) -> Result<Frame, IndexError> {
        head.read_frame(&mut self.input)
    }

    /// Checks the contents, and keeps none.
    pub fn skip(&mut self, head: Head) -> Result<(), IndexError> {
        head.read_contents(&mut self.input, |_| ())
    }
}

pub struct Writer<W> {
    output: W,
    offset: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, header: &Header) -> io::Result<Self> {
        output.write_all(MAGIC)?;
        let mut writer = Self { output, offset: MAGIC.len() as u64 };
        writer.frame(FrameKind::Header, &serde_json::to_vec(header)?)?;
        Ok(writer)
    }

    pub fn frame(&mut self, kind: FrameKind, contents: &[u8]) -> io::Result<()> {
        let head = Head { kind, offset: self.offset, size: contents.len() };
        let mut digest = head.digest();
        digest.update(contents);
        for bytes in [&head.to_bytes(), contents, &checksum(&digest)] {
            self.output.write_all(bytes)?;
            self.offset += bytes.len() as u64;
        }
        Ok(())
    }

    /// Ends the file and flushes it. Syncing is the caller's job.
    pub fn finish(mut self) -> io::Result<W> {
        self.frame(FrameKind::End, &[])?;
        self.output.flush()?;
        Ok(self.output)
    }
}

fn checksum(digest: &Digest) -> [u8; CHECKSUM_BYTES] {
    (digest.finalize() as u32).to_le_bytes()
}
