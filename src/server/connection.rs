//! Moves bytes between one socket and its client's buffers.

use std::io::{self, Write};
use std::task::Waker;

use super::encryption::Encryption;
use super::socket::{Socket, Wire, unless_blocked};
use crate::engine::{ClientId, Engine, Refusal};

/// The most that one client is sent in a round, so that a big reply does not hold up the rest.
const LARGEST_WRITE: usize = 1 << 20;

/// A socket, with or without TLS. [`Wire`] explains the `waker` that its methods take.
pub(super) struct Stream {
    pub socket: Socket,
    pub tls: Option<Box<Encryption>>,
}

impl Stream {
    /// Says why, if the socket will take it at once.
    pub fn refuse(mut self, refusal: &Refusal) {
        let _ = self.write(format!("-{refusal}\r\n").as_bytes(), None);
    }

    fn read(&mut self, room: &mut Vec<u8>, waker: Option<&Waker>) -> io::Result<Option<usize>> {
        let wire = &mut Wire { socket: &mut self.socket, waker };
        unless_blocked(match &mut self.tls {
            Some(tls) => tls.append_to(wire, room),
            None => wire.append_to(room),
        })
    }

    fn write(&mut self, bytes: &[u8], waker: Option<&Waker>) -> io::Result<Option<usize>> {
        let wire = &mut Wire { socket: &mut self.socket, waker };
        unless_blocked(match &mut self.tls {
            Some(tls) => tls.write(wire, bytes),
            None => wire.write(bytes),
        })
    }

    fn is_readable(&self, waker: &Waker) -> io::Result<bool> {
        Ok(self.tls.as_ref().is_some_and(|tls| tls.has_input())
            || self.socket.is_readable(waker)?)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            tls.close(&mut Wire { socket: &mut self.socket, waker: None });
        }
    }
}

pub(super) struct Connection {
    pub id: ClientId,
    pub stream: Stream,
    /// Puts this connection in the next round.
    pub waker: Waker,
}

/// What to do with a connection after sending.
pub(super) enum Next {
    Sleep,
    GoOn,
    Close,
}

impl Connection {
    /// Appends to `room`, and returns how much. `None` if the runtime knows of nothing to read.
    pub fn read(&mut self, room: &mut Vec<u8>) -> io::Result<Option<usize>> {
        self.stream.read(room, Some(&self.waker))
    }

    /// The same without asking the runtime.
    pub fn read_now(&mut self, room: &mut Vec<u8>) -> io::Result<Option<usize>> {
        self.stream.read(room, None)
    }

    /// Writes once without asking the runtime.
    pub fn send_now(&mut self, engine: &mut Engine) -> io::Result<Next> {
        self.write_some(engine, false)?;
        let is_open = engine.client_mut(self.id).is_some_and(|client| !client.is_finished());
        Ok(if is_open { Next::Sleep } else { Next::Close })
    }

    /// Writes once, and arranges to be woken when the socket is ready for what the client needs.
    pub fn send(&mut self, engine: &mut Engine) -> io::Result<Next> {
        let is_writable = self.write_some(engine, true)?;
        let Some(client) = engine.client_mut(self.id).filter(|client| !client.is_finished()) else {
            return Ok(Next::Close);
        };
        let is_readable = client.wants_input() && self.stream.is_readable(&self.waker)?;
        Ok(if is_readable || is_writable { Next::GoOn } else { Next::Sleep })
    }

    /// Returns whether it has sent some, and there is more.
    #[inline]
    fn write_some(&mut self, engine: &mut Engine, asks_runtime: bool) -> io::Result<bool> {
        let Some(client) = engine.client_mut(self.id) else { return Ok(false) };
        let waker = asks_runtime.then_some(&self.waker);
        let unsent = client.reply.len();
        // What is on disk is not read for a socket that is known to be full.
        let must_ask = asks_runtime && client.reply.queued_len() > 0;
        if unsent == 0 || must_ask && !self.stream.socket.is_writable(&self.waker)? {
            return Ok(false);
        }
        let mut scratch = Vec::new();
        let part = client.reply.read(0..unsent.min(LARGEST_WRITE), &mut scratch);
        let part = part.inspect_err(|error| {
            let address = &client.peer.address;
            tracing::warn!("Closing {address}: its replies cannot be read back: {error}");
        })?;
        let Some(count) = self.stream.write(part, waker)? else { return Ok(false) };
        engine.note_sent(self.id, count);
        Ok(count < unsent)
    }
}
