//! Why data could not be loaded or kept.

use super::aof::{AofError, AofFolderError};
use super::checkpoint::CheckpointError;
use super::load::{LoadFailure, Undecided};
use super::snapshot::SaveError;
use crate::commands::CommandError;
use crate::filesystem::FileError;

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
    #[error("{0}")]
    AofNotStarted(String),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error(transparent)]
    Undecided(#[from] Undecided),
}

impl From<PersistenceError> for CommandError {
    fn from(error: PersistenceError) -> Self {
        Self::Persistence(error.to_string().into())
    }
}
