//! One attempt to sync with a primary: the handshake, and the dump if one is needed.
//!
//! It blocks, so it belongs on a thread of its own. It changes nothing in the server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::sync::Weak;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::{IncomingDump, Point};
use crate::config::Endpoint;
use crate::persistence::LoadFault;
use crate::resp::Reply;
use crate::values::Limits;
use crate::words::Quoted;

const LONGEST_LINE: u64 = 1024;
const READ_BYTES: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the primary has closed the connection")]
    Closed,
    #[error("the primary answered {step} with {}", Quoted(.reply))]
    Refused { step: &'static str, reply: Vec<u8> },
    #[error("cannot keep the primary's dump in a file: {0}")]
    Storage(io::Error),
    #[error("the primary's dump cannot be loaded: {0}")]
    Unloadable(#[from] LoadFault),
}

/// What a call shows of itself while it runs.
#[derive(Default)]
pub struct Progress {
    pub is_transferring: AtomicBool,
    /// 0 until it is known, which in a diskless transfer it never is.
    pub total_bytes: AtomicU64,
    pub received_bytes: AtomicU64,
}

pub struct Call {
    pub primary: Endpoint,
    /// AUTH's arguments, if any.
    pub credentials: Vec<Vec<u8>>,
    pub own_host: Option<Vec<u8>>,
    pub own_port: u16,
    /// Where our data is, if it belongs to a history.
    pub point: Option<Point>,
    /// The longest that the primary may be silent.
    pub timeout: Duration,
    /// The dump is received beside this file.
    pub dump_path: PathBuf,
    /// Whether it will then replace that file, and so must be synced.
    pub keeps_dump: bool,
    pub databases: usize,
    pub limits: Limits,
    /// Gone once nobody waits for the answer.
    pub progress: Weak<Progress>,
}

pub enum Answer {
    /// The stream goes on from our offset, perhaps under a new id.
    Continue { id: Option<String> },
    /// The stream follows this dump. A primary older than Redis 2.8 names no point.
    Replace { point: Option<Point>, dump: IncomingDump },
}

impl Call {
    pub fn is_abandoned(&self) -> bool {
        self.progress.strong_count() == 0
    }

    /// Also returns the start of the stream, if it came together with the answer.
    pub fn make(&self, wire: impl Read + Write) -> Result<(Answer, Vec<u8>), CallError> {
        let mut wire = BufReader::with_capacity(READ_BYTES, wire);
        self.introduce(&mut wire)?;
        let (id, wanted) = match &self.point {
            Some(point) => (&point.id[..], (point.offset + 1).to_string()),
            None => ("?", "-1".into()),
        };
        let reply = ask(&mut wire, &[b"PSYNC", id.as_bytes(), wanted.as_bytes()])?;
        let words: Vec<_> = str::from_utf8(&reply).unwrap_or_default().split(' ').collect();
        let answer = match words[..] {
            ["+CONTINUE"] if self.point.is_some() => Answer::Continue { id: None },
            ["+CONTINUE", id] if self.point.is_some() && is_id(id) => {
                Answer::Continue { id: Some(id.into()) }
            }
            ["+FULLRESYNC", id, offset]
                if is_id(id)
                    && let Ok(offset @ ..0x4000_0000_0000_0000) = offset.parse() =>
            {
                let point = Some(Point { id: id.into(), offset });
                Answer::Replace { point, dump: IncomingDump::receive(self, &mut wire)? }
            }
            ["-ERR", "unknown", "command", ..] => {
                send(&mut wire, &[b"SYNC"])?;
                Answer::Replace { point: None, dump: IncomingDump::receive(self, &mut wire)? }
            }
            _ => return Err(CallError::Refused { step: "PSYNC", reply }),
        };
        Ok((answer, wire.buffer().to_vec()))
    }

    fn introduce(&self, wire: &mut BufReader<impl Read + Write>) -> Result<(), CallError> {
        if !self.credentials.is_empty() {
            let words = [&b"AUTH"[..]].into_iter().chain(self.credentials.iter().map(|it| &it[..]));
            let reply = ask(wire, &words.collect::<Vec<_>>())?;
            if !reply.starts_with(b"+") {
                return Err(CallError::Refused { step: "AUTH", reply });
            }
        }
        // Old primaries refuse these and do without. Any other trouble shows again at PSYNC.
        ask(wire, &[b"REPLCONF", b"listening-port", self.own_port.to_string().as_bytes()])?;
        if let Some(host) = &self.own_host {
            ask(wire, &[b"REPLCONF", b"ip-address", host])?;
        }
        ask(wire, &[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"]).map(drop)
    }
}

fn is_id(word: &str) -> bool {
    word.len() == 40 && word.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn send(wire: &mut BufReader<impl Write>, words: &[&[u8]]) -> io::Result<()> {
    let mut request = Reply::default();
    request.bulks(words.iter());
    wire.get_mut().write_all(request.unsent())
}

fn ask(wire: &mut BufReader<impl Read + Write>, words: &[&[u8]]) -> Result<Vec<u8>, CallError> {
    send(wire, words)?;
    read_line(wire)
}

/// Skips the empty lines by which a busy primary shows that it is alive.
pub(super) fn read_line(wire: &mut impl BufRead) -> Result<Vec<u8>, CallError> {
    loop {
        let mut line = Vec::new();
        wire.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
        match (line.last(), line.trim_ascii_end()) {
            (Some(b'\n'), []) => {}
            (Some(b'\n'), text) => return Ok(text.into()),
            _ if (line.len() as u64) < LONGEST_LINE => return Err(CallError::Closed),
            _ => return Err(CallError::Refused { step: "the handshake", reply: line }),
        }
    }
}
