//! Why data could not be loaded or kept.

use std::path::PathBuf;

use super::aof::{AofError, AofFolderError};
use super::files::FileError;
use super::load::LoadFailure;
use super::snapshot::SaveError;
use crate::commands::CommandError;

#[derive(Debug, thiserror::Error)]
pub enum PersistenceError {
    #[error(transparent)]
    Load(#[from] LoadFailure),
    #[error(transparent)]
    Save(#[from] SaveError),
    #[error(transparent)]
    Aof(#[from] AofError),
    #[error(transparent)]
    Folder(#[from] AofFolderError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "the loaded values did not reach the swap file: {0}; free disk space or check the disk"
    )]
    SwapFile(std::io::Error),
    #[error("a rewrite must wait until this is over: {0}")]
    AofFailing(String),
    #[error(
        "the append-only file is empty, and {0:?} holds data that is older but seems to have been \
         put there since; `touch` the dump to load it, or move it away to start empty"
    )]
    DumpMovedIn(PathBuf),
    #[error(
        "the append-only file {0:?} is newer than any dump, but appendonly is off; set \
         `appendonly yes` to load it, or to start without it, move it away or set another \
         `appenddirname`"
    )]
    AofIgnored(PathBuf),
}

impl From<PersistenceError> for CommandError {
    fn from(error: PersistenceError) -> Self {
        Self::Persistence(error.to_string().into())
    }
}
