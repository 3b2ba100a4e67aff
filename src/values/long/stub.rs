//! What a collection holds in place of a long element.
//!
//! ```text
//! stub     the element's first 4096 bytes | trailer
//! trailer  mark:16 | SHA-256 of the element:32 | its length:8, little-endian | contents:1
//! ```
//!
//! Equal elements have equal stubs, so a lookup reads no text. The mark is the first half of the
//! SHA-256 of the hash key's two little-endian numbers. No client ever sees it, so no client's bytes
//! can pass for a stub.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use sha2::{Digest as _, Sha256};

use crate::values::hash_key;

/// Elements that differ within this many bytes are ordered by their stubs alone.
pub const HEAD_BYTES: usize = 4 << 10;
const MARK_BYTES: usize = 16;
pub const TRAILER_BYTES: usize = MARK_BYTES + size_of::<Digest>() + size_of::<u64>() + 1;
pub const STUB_BYTES: usize = HEAD_BYTES + TRAILER_BYTES;

static MARK: LazyLock<Finder<'static>> = LazyLock::new(|| {
    let digest = Sha256::digest(hash_key().map(u64::to_le_bytes).as_flattened());
    Finder::new(&digest[..MARK_BYTES]).into_owned()
});

pub(super) type Digest = [u8; 32];

/// What a text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Contents {
    Element,
    /// All the names and values of a stream's entry, as the items of a listpack.
    Fields,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    pub(super) digest: Digest,
    /// Of the text.
    pub len: usize,
    pub contents: Contents,
}

impl Stub {
    pub(super) fn new(digest: Digest, len: usize, contents: Contents) -> Self {
        Self { digest, len, contents }
    }

    /// `None` if the element stands for itself.
    #[inline]
    pub fn of(element: &[u8]) -> Option<Self> {
        if element.len() == STUB_BYTES { Self::in_trailer(&element[HEAD_BYTES..]) } else { None }
    }

    /// Each stub whose trailer is in `bytes`, with the offset of that trailer.
    pub fn all_in(bytes: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        MARK.find_iter(bytes).filter_map(|at| Some((at, Self::in_trailer(&bytes[at..])?)))
    }

    /// As a collection holds it. `text` is the element, or its start.
    pub(super) fn with_head(self, text: &[u8]) -> Vec<u8> {
        let len = (self.len as u64).to_le_bytes();
        [&text[..HEAD_BYTES], MARK.needle(), &self.digest, &len, &[self.contents as u8]].concat()
    }

    #[cold]
    fn in_trailer(bytes: &[u8]) -> Option<Self> {
        let (&digest, rest) = bytes.strip_prefix(MARK.needle())?.split_first_chunk()?;
        let (&len, rest) = rest.split_first_chunk()?;
        let contents = *[Contents::Element, Contents::Fields].get(usize::from(*rest.first()?))?;
        Some(Self { digest, len: u64::from_le_bytes(len).try_into().ok()?, contents })
    }
}
