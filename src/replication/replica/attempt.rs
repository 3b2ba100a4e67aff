//! One attempt to sync with a primary: what it is told, how far it is, and why it may fail.

use std::io::{self, BufRead, Read};
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::config::Endpoint;
use crate::persistence::{Landing, LoadFault, PersistenceError};
use crate::replication::Position;
use crate::values::Limits;
use crate::words::Quoted;

const LONGEST_LINE: u64 = 1024;

#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the primary has closed the connection")]
    Closed,
    #[error(
        "the primary closed the connection before sending its dump. Its log says why: most likely it \
         could not save one, for lack of memory or disk space, or the writes that it held meanwhile \
         passed its `client-output-buffer-limit replica`"
    )]
    ClosedBeforeDump,
    #[error(
        "the primary closed the connection after {0} bytes of its dump. Its log says why: most likely \
         the writes that it held for this replica passed its `client-output-buffer-limit replica`, or \
         its save failed"
    )]
    ClosedDuringDump(u64),
    #[error("the primary answered {step} with {}", Quoted(.reply))]
    Refused { step: &'static str, reply: Vec<u8> },
    #[error("cannot keep the primary's dump in a file: {0}")]
    Storage(io::Error),
    #[error("the primary's dump cannot be loaded: {0}")]
    Unloadable(#[from] LoadFault),
    #[error(transparent)]
    Persistence(#[from] PersistenceError),
}

impl SyncError {
    /// Whether the primary has ended the connection, gently or not.
    pub(super) fn is_hang_up(&self) -> bool {
        use io::ErrorKind::{ConnectionReset, UnexpectedEof};
        match self {
            Self::Io(error) => matches!(error.kind(), ConnectionReset | UnexpectedEof),
            other => matches!(other, Self::Closed),
        }
    }
}

/// What an attempt shows of itself while it runs.
#[derive(Default)]
pub struct Progress {
    pub is_transferring: AtomicBool,
    /// 0 until it is known, which in a diskless transfer it never is.
    pub total_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
}

pub struct SyncAttempt {
    pub primary: Endpoint,
    /// AUTH's arguments, if any.
    pub credentials: Vec<Vec<u8>>,
    pub own_host: Option<Vec<u8>>,
    pub own_port: u16,
    /// Where our data is, if it belongs to a history.
    pub position: Option<Position>,
    /// The longest that the primary may be silent.
    pub timeout: Duration,
    pub landing: Landing,
    /// This server was the primary, and asks the other to take over.
    pub is_failover: bool,
    pub databases: usize,
    pub limits: Limits,
    pub skips_unsupported: bool,
    /// Gone once nobody waits for the answer.
    pub progress: Weak<Progress>,
}

impl SyncAttempt {
    pub fn is_abandoned(&self) -> bool {
        self.progress.strong_count() == 0
    }
}

/// Skips the empty lines by which a busy primary shows that it is alive.
pub(super) fn read_line(wire: &mut impl BufRead) -> Result<Vec<u8>, SyncError> {
    loop {
        let mut line = Vec::new();
        wire.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        match (line.last(), line.trim_ascii_end()) {
            (Some(b'\n'), []) => {}
            (Some(b'\n'), text) => return Ok(text.into()),
            _ if (line.len() as u64) < LONGEST_LINE => return Err(SyncError::Closed),
            _ => return Err(SyncError::Refused { step: "the handshake", reply: line }),
        }
    }
}
