//! The file's page size and count, and the header that states them.
//!
//! ```text
//! 0  "pagedis swap v1\n"   16  page size, u64 LE   24  pages, u64 LE
//! ```

const MAGIC: &[u8; 16] = b"pagedis swap v1\n";
/// The part of the magic that any version's file starts with.
const FAMILY: &[u8] = b"pagedis swap ";

/// What the kernel reads and writes at once. Writing part of an uncached block costs a read.
pub(super) const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub page_size: u64,
    pub pages: u64,
}

impl Geometry {
    pub(super) const HEADER_BYTES: usize = 32;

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
    pub(super) fn block_pages(self) -> u64 {
        if BLOCK_BYTES.is_multiple_of(self.page_size) { BLOCK_BYTES / self.page_size } else { 1 }
    }

    pub(super) fn header(self) -> Vec<u8> {
        [&MAGIC[..], &self.page_size.to_le_bytes(), &self.pages.to_le_bytes()].concat()
    }

    pub(super) fn is_header(bytes: &[u8]) -> bool {
        bytes.starts_with(FAMILY)
    }
}
