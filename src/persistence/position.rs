//! Where the saved data is in its replication history, so that a restart needs no full sync.
//!
//! A dump that is saved at shutdown has it in a field. The AOF has it in an annotation, which Redis
//! skips, and which counts only if no command follows it:
//!
//! ```text
//! #pagedis-position <replication id> <offset> <the database that the primary has selected>
//! ```

use std::fmt;

const ANNOTATION: &str = "#pagedis-position ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SavedPosition {
    pub id: [u8; 40],
    pub offset: u64,
    pub database: usize,
}

impl SavedPosition {
    /// `None` for an id that could not be read back.
    #[inline]
    pub fn new(id: &str, offset: u64, database: usize) -> Option<Self> {
        let id: [u8; 40] = id.as_bytes().try_into().ok()?;
        id.iter().all(u8::is_ascii_alphanumeric).then_some(Self { id, offset, database })
    }

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.split_ascii_whitespace();
        Self::new(words.next()?, words.next()?.parse().ok()?, words.next()?.parse().ok()?)
    }

    pub(super) fn annotation(&self) -> String {
        format!("{ANNOTATION}{self}\r\n")
    }

    pub(super) fn from_annotation(line: &[u8]) -> Option<Self> {
        Self::parse(line.strip_prefix(ANNOTATION.as_bytes())?)
    }
}

impl fmt::Display for SavedPosition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {} {}", String::from_utf8_lossy(&self.id), self.offset, self.database)
    }
}
