//! Why RDB data was refused.

use std::io;

use thiserror::Error;

use crate::logging::UserData;
use crate::values::Value;

/// How much of a key an error message shows.
const SHOWN_KEY_BYTES: usize = 200;

#[derive(Debug, Error)]
pub enum RdbError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a part of the value cannot be read back from the swap file: {0}")]
    Swap(#[from] crate::values::PartError),
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("RDB version {0} is not one we can read (1 to 15, and Valkey's 80)")]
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
    #[error(
        "pagedis cannot hold {0}. `pagedis-swap advise` lists all such data, and \
         `skip-unsupported-data yes` goes on without it"
    )]
    Skippable(Unsupported),
    /// The value has been read to its end. `rest` is what pagedis can hold of it, unless that
    /// has been given out in pieces.
    #[error("pagedis cannot hold all of this value")]
    PartlyUnsupported { lacking: Vec<Unsupported>, rest: Option<Box<Value>> },
    #[error("pagedis cannot hold {0}")]
    Unsupported(&'static str),
}

/// Data that pagedis cannot hold, but can read past.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Error)]
pub enum Unsupported {
    #[error("values of the module type {0}")]
    ModuleValue(String),
    #[error("arrays")]
    Array,
    #[error("the state of the module type {0}")]
    ModuleState(String),
    #[error("metadata that a module has attached to keys")]
    KeyMetadata,
    #[error("streams' idempotent producers (XADD IDMP)")]
    IdempotentProducers,
    #[error("streams' pending entries with no consumer (XNACK)")]
    ReleasedEntries,
}

impl Unsupported {
    /// What becomes of such data under `skip-unsupported-data`.
    pub fn fate(&self) -> &'static str {
        match self {
            Self::ModuleValue(_) | Self::Array => "the keys are left out",
            Self::ModuleState(_) => "it is left out",
            Self::KeyMetadata | Self::IdempotentProducers => "the keys are loaded without that",
            Self::ReleasedEntries => "the entries go to a consumer named released",
        }
    }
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
        format!(", in key {}{}", UserData(shown), if rest.is_empty() { "" } else { "..." })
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
