//! Why RDB data was refused.

use std::io;

use thiserror::Error;

/// How much of a key an error message shows.
const SHOWN_KEY_BYTES: usize = 200;

#[derive(Debug, Error)]
pub enum RdbError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("RDB version {0} is not one we can read (1 to 14, and Valkey's 80)")]
    UnknownVersion(u16),
    #[error("the data ends too soon")]
    Truncated,
    #[error("a length of {declared} is declared, but only {remaining} bytes remain")]
    LengthPastEnd { declared: u64, remaining: u64 },
    #[error("{0} bytes follow the end of the value")]
    TrailingBytes(usize),
    #[error("the checksum is {stored:#018x}, but the contents give {computed:#018x}")]
    Checksum { stored: u64, computed: u64 },
    #[error("unknown value type or opcode {0}")]
    UnknownType(u8),
    #[error("malformed {0}")]
    Malformed(&'static str),
    #[error("a collection holds the same member or field twice")]
    Duplicate,
    #[error("a sorted set has a score that is not a number")]
    NanScore,
    #[error("a collection is empty")]
    EmptyCollection,
    #[error("pagedis cannot hold data of the module type '{0}'")]
    Module(String),
    #[error("pagedis cannot hold {0}")]
    Unsupported(&'static str),
}

/// An [`RdbError`] and where in the file it arose.
#[derive(Debug, Error)]
#[error("at offset {offset}{}: {cause}", in_key(.key.as_deref()))]
pub struct LoadError {
    /// How far the file had been read.
    pub offset: u64,
    /// The key whose value was being read, if any.
    pub key: Option<Vec<u8>>,
    pub cause: RdbError,
}

fn in_key(key: Option<&[u8]>) -> String {
    key.map_or_else(String::new, |key| {
        let (shown, rest) = key.split_at(key.len().min(SHOWN_KEY_BYTES));
        format!(", in key \"{}{}\"", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
    })
}

/// Why RESTORE refuses a payload, in Redis's words.
#[derive(Debug, Error)]
pub enum RestoreError {
    #[error("DUMP payload version or checksum are wrong")]
    VersionOrChecksum,
    #[error("given type is not a function")]
    NotLibrary,
    #[error("Bad data format")]
    BadData(#[from] RdbError),
}
