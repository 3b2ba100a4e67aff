//! Makes an attempt: the handshake, and the dump if one is needed.
//!
//! It blocks, so it belongs on a thread of its own. It changes nothing in the server.

use std::io::{self, BufReader, Read, Write};

use super::attempt::read_line;
use super::{SyncAttempt, SyncError, transfer};
use crate::persistence::IncomingDump;
use crate::replication::Position;
use crate::resp::Reply;

const READ_BYTES: usize = 256 << 10;
/// Valkey chooses its dump's format by the replica's version. For an older one, or one that names
/// none, it hangs up if the data has hash fields with an expiry.
const VALKEY_VERSION: &[u8] = b"9.0.0";

pub enum Answer {
    /// The stream goes on from our offset, perhaps under a new id.
    Continue { id: Option<String> },
    /// The stream follows this dump. A primary older than Redis 2.8 names no position.
    Replace { position: Option<Position>, dump: IncomingDump },
}

impl SyncAttempt {
    /// Also returns the start of the stream, if it came together with the answer.
    pub fn make(&self, wire: impl Read + Write) -> Result<(Answer, Vec<u8>), SyncError> {
        let mut wire = BufReader::with_capacity(READ_BYTES, wire);
        self.introduce(&mut wire)?;
        let (id, wanted) = match &self.position {
            Some(position) => (&position.id[..], (position.offset + 1).to_string()),
            None => ("?", "-1".into()),
        };
        let mut request = vec![b"PSYNC", id.as_bytes(), wanted.as_bytes()];
        request.extend(self.is_failover.then_some(&b"FAILOVER"[..]));
        let reply = ask(&mut wire, &request)?;
        let words: Vec<_> = str::from_utf8(&reply).unwrap_or_default().split(' ').collect();
        let answer = match words[..] {
            ["+CONTINUE"] if self.position.is_some() => Answer::Continue { id: None },
            ["+CONTINUE", id] if self.position.is_some() && is_id(id) => {
                Answer::Continue { id: Some(id.into()) }
            }
            ["+FULLRESYNC", id, offset]
                if is_id(id)
                    && let Ok(offset @ ..0x4000_0000_0000_0000) = offset.parse() =>
            {
                let position = Some(Position { id: id.into(), offset });
                Answer::Replace { position, dump: transfer::receive(self, &mut wire)? }
            }
            ["-ERR", "unknown", "command", ..] => {
                send(&mut wire, &[b"SYNC"])?;
                Answer::Replace { position: None, dump: transfer::receive(self, &mut wire)? }
            }
            _ => return Err(SyncError::Refused { step: "PSYNC", reply }),
        };
        Ok((answer, wire.buffer().to_vec()))
    }

    fn introduce(&self, wire: &mut BufReader<impl Read + Write>) -> Result<(), SyncError> {
        if !self.credentials.is_empty() {
            let words = [&b"AUTH"[..]].into_iter().chain(self.credentials.iter().map(|it| &it[..]));
            let reply = ask(wire, &words.collect::<Vec<_>>())?;
            if !reply.starts_with(b"+") {
                return Err(SyncError::Refused { step: "AUTH", reply });
            }
        }
        // Old primaries refuse these and do without. Any other trouble shows again at PSYNC.
        ask(wire, &[b"REPLCONF", b"listening-port", self.own_port.to_string().as_bytes()])?;
        if let Some(host) = &self.own_host {
            ask(wire, &[b"REPLCONF", b"ip-address", host])?;
        }
        ask(wire, &[b"REPLCONF", b"version", VALKEY_VERSION])?;
        // The last tells another pagedis that this is no Valkey, whatever version it has named.
        let capabilities = ["capa", "eof", "capa", "psync2", "capa", "pagedis"].map(str::as_bytes);
        ask(wire, &[&[&b"REPLCONF"[..]][..], &capabilities].concat()).map(drop)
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

fn ask(wire: &mut BufReader<impl Read + Write>, words: &[&[u8]]) -> Result<Vec<u8>, SyncError> {
    send(wire, words)?;
    read_line(wire)
}
