//! The file's page size and count, and the header that states them.
//!
//! ```text
//! 0  "pagedis swap v1\n"   16  page size, u32 LE   20  pages, u64 LE   28  their CRC-32C, u32 LE
//! ```

const MAGIC: &[u8; 16] = b"pagedis swap v1\n";
/// The part of the magic that any version's file starts with.
const FAMILY: &[u8] = b"pagedis swap ";

/// What the kernel reads and writes at once. Writing part of an uncached block costs a read.
pub const BLOCK_BYTES: u64 = 4096;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeaderError {
    #[error("it is empty")]
    Empty,
    #[error("it is not a pagedis swap file")]
    Foreign,
    #[error("it was written by another version of pagedis")]
    OtherVersion,
    #[error("it is cut short within its header")]
    Cut,
    #[error("its header is damaged, so the page size is unknown")]
    Damaged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub page_size: u64,
    pub pages: u64,
}

impl Geometry {
    pub const HEADER_BYTES: usize = 32;

    pub fn file_bytes(self) -> u64 {
        self.page_size.saturating_mul(self.pages)
    }

    pub fn pages_for(self, bytes: usize) -> u64 {
        (bytes as u64).div_ceil(self.page_size)
    }

    pub fn header_pages(self) -> u64 {
        self.pages_for(Self::HEADER_BYTES)
    }

    /// Pages in a disk block, or 1 where pages do not line up with blocks.
    pub fn block_pages(self) -> u64 {
        if BLOCK_BYTES.is_multiple_of(self.page_size) { BLOCK_BYTES / self.page_size } else { 1 }
    }

    pub(super) fn header(self) -> Vec<u8> {
        let fields =
            [&(self.page_size as u32).to_le_bytes()[..], &self.pages.to_le_bytes()].concat();
        [&MAGIC[..], &fields, &crc_fast::crc32_iscsi(&fields).to_le_bytes()].concat()
    }

    /// The geometry of the file that starts with `bytes`.
    pub fn from_header(bytes: &[u8]) -> Result<Self, HeaderError> {
        let (page_size, rest) = match bytes.strip_prefix(MAGIC) {
            Some(fields) => fields.split_first_chunk().ok_or(HeaderError::Cut)?,
            None if bytes.is_empty() => return Err(HeaderError::Empty),
            None if MAGIC.starts_with(bytes) => return Err(HeaderError::Cut),
            None if Self::is_header(bytes) => return Err(HeaderError::OtherVersion),
            None => return Err(HeaderError::Foreign),
        };
        let pages = u64::from_le_bytes(*rest.first_chunk().ok_or(HeaderError::Cut)?);
        let geometry = Self { page_size: u32::from_le_bytes(*page_size).into(), pages };
        let header = bytes.get(..Self::HEADER_BYTES).ok_or(HeaderError::Cut)?;
        let is_sound = header == geometry.header()
            && geometry.page_size > 0
            && geometry.pages > geometry.header_pages()
            && i64::try_from(geometry.file_bytes()).is_ok();
        if is_sound { Ok(geometry) } else { Err(HeaderError::Damaged) }
    }

    pub(super) fn is_header(bytes: &[u8]) -> bool {
        bytes.starts_with(FAMILY)
    }
}
