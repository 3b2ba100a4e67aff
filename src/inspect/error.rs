//! Why the tool could not do what it was asked.

use std::io;
use std::path::PathBuf;

use super::fault::Fault;
use super::output::Key;
use crate::index::IndexError;
use crate::rdb::LoadError;
use crate::swapfile::HeaderError;
use crate::tls::TlsError;

/// Exit statuses. The answer is no if the file is damaged, or the key is not in it.
pub const NO: u8 = 1;
pub const NO_ANSWER: u8 = 2;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path:?}: {cause}")]
    Input { path: PathBuf, cause: InputError },
    #[error("cannot write {path:?}: {cause}")]
    Picture { path: PathBuf, cause: io::Error },
    #[error("{0:?} holds something other than a picture; give --svg another name")]
    PictureOverData(PathBuf),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("server {address}: {cause}")]
    Server { address: String, cause: ServerError },
    #[error("--server: {0}")]
    Address(&'static str),
    #[error("the file has no record of {key}: {}", why_no_record(*.exists))]
    NoRecord { key: Key, exists: Option<bool> },
    #[error("the checkpoint has no key {0}")]
    NotInCheckpoint(Key),
    #[error("{key} is in databases {databases:?}; choose one with --db")]
    Ambiguous { key: Key, databases: Vec<usize> },
    #[error("the record of {key} cannot be used: {fault}")]
    Damaged { key: Key, fault: Fault },
}

impl Error {
    /// Whether it says that data is damaged or not there, and not that the tool could not look.
    pub fn is_answer(&self) -> bool {
        matches!(
            self,
            Self::NoRecord { .. }
                | Self::NotInCheckpoint(_)
                | Self::Damaged { .. }
                | Self::Input { cause: InputError::Index(IndexError::Damaged { .. }), .. }
        )
    }
}

fn why_no_record(key_exists: Option<bool>) -> &'static str {
    match key_exists {
        Some(true) => "its value is only in RAM",
        Some(false) => "the server has no such key",
        None => "either there is no such key, or its value was only in RAM, or is in parts",
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Header(#[from] HeaderError),
    #[error(transparent)]
    Dump(#[from] LoadError),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error("it is the index of another swap file, or of an older or newer state of this one")]
    OtherIndex,
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it changed while it was being read; if a server is using it, add --server HOST:PORT")]
    Changed,
}

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Redis(redis::RedisError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("--cacert and --cert are for TLS; write the server as rediss://HOST:PORT")]
    NotTls,
    #[error("its swap file {0:?} is not here; run this on its machine, or name the file")]
    FileElsewhere(PathBuf),
    #[error("it needs a password; set REDISCLI_AUTH or pass --password")]
    NeedsPassword,
    #[error("it has renamed or removed DEBUG, which names the live pages; leave out --server")]
    NoDebug,
    #[error("it is not pagedis with vm-enabled yes")]
    NoVm,
    #[error("it swaps to another file")]
    OtherFile,
    #[error("it gave a reply that this version of pagedis-swap does not understand")]
    Reply,
}

impl From<redis::RedisError> for ServerError {
    fn from(error: redis::RedisError) -> Self {
        match (error.code(), error.detail()) {
            (Some("NOAUTH"), _) => Self::NeedsPassword,
            (_, Some(text)) if text.starts_with("unknown command 'DEBUG'") => Self::NoDebug,
            _ => Self::Redis(error),
        }
    }
}
