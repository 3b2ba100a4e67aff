//! Runs a TLS session over a socket that does not block.
//!
//! Invariant: plaintext is reported as sent only once the socket has taken its last encrypted byte.
//! So the engine's count of unsent bytes, on which closing and the buffer limits rest, stays true.

use std::io::{self, BufRead, ErrorKind, Write};

use super::socket::{Wire, unless_blocked};

/// Two records. This much is held a second time, encrypted, for a client that is slow to read.
const ENCRYPTED_AT_ONCE: usize = 32 << 10;

pub(super) struct Encryption {
    pub session: rustls::Connection,
    /// Bytes at the start of the unsent plaintext that the session has encrypted already.
    in_flight: usize,
}

impl Encryption {
    pub fn new(session: impl Into<rustls::Connection>) -> Box<Self> {
        Box::new(Self { session: session.into(), in_flight: 0 })
    }

    /// Goes on with the handshake until it is done or the socket would block.
    pub fn shake_hands(&mut self, wire: &mut Wire<'_>) -> io::Result<()> {
        self.flush(wire)?;
        while self.session.is_handshaking() {
            if self.receive(wire)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.flush(wire)?;
        }
        Ok(())
    }

    /// Decrypts into the spare capacity of `room`. Returns 0 once the input has ended.
    pub fn append_to(&mut self, wire: &mut Wire<'_>, room: &mut Vec<u8>) -> io::Result<usize> {
        let before = room.len();
        while room.len() < room.capacity() {
            let mut reader = self.session.reader();
            match reader.fill_buf() {
                Ok(plaintext @ [_, ..]) => {
                    let count = plaintext.len().min(room.capacity() - room.len());
                    room.extend_from_slice(&plaintext[..count]);
                    reader.consume(count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => match self.receive(wire) {
                    Err(it) if it.kind() == ErrorKind::WouldBlock && room.len() > before => break,
                    outcome => drop(outcome?),
                },
                // Many clients close the socket without ending the session. RESP shows a cut anyway.
                Ok([]) | Err(_) => break,
            }
        }
        Ok(room.len() - before)
    }

    /// Whether there is something to read that has left the socket already.
    pub fn has_input(&self) -> bool {
        !self.session.wants_read()
    }

    /// Returns how many bytes were sent. The next call's `plaintext` must start with the rest.
    pub fn write(&mut self, wire: &mut Wire<'_>, plaintext: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while unless_blocked(self.flush(wire))?.is_some() {
            sent = plaintext.len().min(sent + std::mem::take(&mut self.in_flight));
            let piece = &plaintext[sent..plaintext.len().min(sent + ENCRYPTED_AT_ONCE)];
            if piece.is_empty() {
                return Ok(sent);
            }
            self.session.writer().write_all(piece)?;
            self.in_flight = piece.len();
        }
        if sent == 0 { Err(ErrorKind::WouldBlock.into()) } else { Ok(sent) }
    }

    /// Tells the other end that the session is over, or why it failed, if the socket takes it.
    pub fn close(&mut self, wire: &mut Wire<'_>) {
        self.session.send_close_notify();
        let _ = self.flush(wire);
    }

    fn receive(&mut self, wire: &mut Wire<'_>) -> io::Result<usize> {
        let count = self.session.read_tls(wire)?;
        self.session.process_new_packets().map_err(io::Error::other)?;
        Ok(count)
    }

    fn flush(&mut self, wire: &mut Wire<'_>) -> io::Result<()> {
        while self.session.wants_write() {
            self.session.write_tls(wire)?;
        }
        Ok(())
    }
}
