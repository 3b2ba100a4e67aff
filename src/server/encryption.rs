//! Runs a TLS session over a socket that does not block.
//!
//! Invariants:
//! - Plaintext is reported as sent only once the socket has taken its last encrypted byte. So the
//!   engine's count of unsent bytes, on which closing and the buffer limits rest, stays true.
//! - Between calls, the session's own buffers are as small as they get, since nothing could count
//!   them or move them to disk. Plaintext goes to the caller, and the rest is a [`Leftover`].

use std::cell::RefCell;
use std::io::{self, BufRead, ErrorKind, Read, Write};

use super::leftovers::Leftover;
use super::socket::{Wire, unless_blocked};

/// Two records. This much is held a second time, encrypted, for a client that is slow to read.
const ENCRYPTED_AT_ONCE: usize = 32 << 10;
/// A record's type, version and length.
const HEADER_BYTES: usize = 5;
/// 16 kB of plaintext, and the most that encryption may add to it.
const LONGEST_RECORD: usize = HEADER_BYTES + (18 << 10);
/// Requests that come with the end of a handshake wait in the session, so they must be few.
const HANDSHAKE_READ: usize = 4 << 10;
/// The most that is decrypted at once. An inbox that has grown for a big request has this to spare.
const LARGEST_READ: usize = 64 << 10;
/// The session keeps the fragments of a message until it is whole. After the handshake, the only
/// messages that a client has reason to send are a few bytes each.
const MOST_BYTES_WITHOUT_PLAINTEXT: usize = 2 << 10;

thread_local! {
    /// Where records are read, to be decrypted.
    static RECORDS: RefCell<Vec<u8>> = RefCell::new(vec![0; LARGEST_READ]);
}

pub(super) struct Encryption {
    pub session: rustls::Connection,
    /// Bytes at the start of the unsent plaintext that the session has encrypted already.
    in_flight: usize,
    /// What the socket has yet to take of those.
    unsent: Leftover,
    /// The start of the next record.
    unread: Leftover,
    retained_bytes: usize,
}

/// The same on its way to another thread, where this thread's leftovers cannot go.
pub(super) struct PackedEncryption {
    session: rustls::Connection,
    in_flight: usize,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    retained_bytes: usize,
}

impl PackedEncryption {
    pub fn unpack(self) -> Box<Encryption> {
        Box::new(Encryption {
            session: self.session,
            in_flight: self.in_flight,
            unsent: Leftover::new(&self.unsent),
            unread: Leftover::new(&self.unread),
            retained_bytes: self.retained_bytes,
        })
    }
}

impl Encryption {
    pub fn new(session: impl Into<rustls::Connection>) -> Box<Self> {
        Box::new(Self {
            session: session.into(),
            in_flight: 0,
            unsent: Leftover::default(),
            unread: Leftover::default(),
            retained_bytes: 0,
        })
    }

    pub fn pack(self) -> io::Result<PackedEncryption> {
        Ok(PackedEncryption {
            session: self.session,
            in_flight: self.in_flight,
            unsent: self.unsent.read()?,
            unread: self.unread.read()?,
            retained_bytes: self.retained_bytes,
        })
    }

    /// The most input that the session may be keeping: all of an unfinished handshake, and after
    /// that whatever has come since the last plaintext.
    pub fn retained_bytes(&self) -> usize {
        self.retained_bytes
    }

    /// Goes on with the handshake until it is done or the socket would block.
    pub fn shake_hands(&mut self, wire: &mut Wire<'_>) -> io::Result<()> {
        self.flush(wire)?;
        while self.session.is_handshaking() {
            if self.receive(wire, HANDSHAKE_READ, |_| ())? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.flush(wire)?;
        }
        Ok(())
    }

    /// Decrypts into `room`, which grows if a record is longer than its spare capacity. Returns 0
    /// once the input has ended.
    pub fn append_to(&mut self, wire: &mut Wire<'_>, room: &mut Vec<u8>) -> io::Result<usize> {
        let before = room.len();
        take_plaintext(&mut self.session, room);
        // Many clients close the socket without ending the session. RESP shows a cut anyway.
        let mut has_ended = self.has_input();
        while !has_ended {
            let wanted = (room.capacity() - room.len()).max(LONGEST_RECORD);
            let received = self.receive(wire, wanted, |session| take_plaintext(session, room));
            let Some(count) = unless_blocked(received)? else { break };
            has_ended = count == 0 || self.has_input();
            if room.len() > before && room.capacity() - room.len() < LARGEST_READ {
                break;
            }
        }
        match room.len() - before {
            0 if !has_ended => Err(ErrorKind::WouldBlock.into()),
            count => Ok(count),
        }
    }

    /// Whether plaintext, or the end of the session, has left the socket and is yet to be read.
    pub fn has_input(&self) -> bool {
        !self.session.wants_read()
    }

    /// Returns how many bytes were sent. The next call's `plaintext` must start with the rest.
    pub fn write(&mut self, wire: &mut Wire<'_>, plaintext: &[u8]) -> io::Result<usize> {
        let mut sent = 0;
        while unless_blocked(self.flush(wire))?.is_some() {
            let flushed = self.in_flight.min(plaintext.len() - sent);
            self.in_flight -= flushed;
            sent += flushed;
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

    /// Reads up to `wanted` bytes, and gives the session the records that are whole. Calls
    /// `on_progress` whenever it may have more plaintext.
    fn receive(
        &mut self,
        wire: &mut Wire<'_>,
        wanted: usize,
        on_progress: impl FnMut(&mut rustls::Connection),
    ) -> io::Result<usize> {
        RECORDS.with_borrow_mut(|records| {
            let count = wire.read(&mut records[..wanted.min(LARGEST_READ - LONGEST_RECORD)])?;
            let mut length = count;
            if !self.unread.is_empty() {
                let start = std::mem::take(&mut self.unread).read()?;
                records.copy_within(..count, start.len());
                records[..start.len()].copy_from_slice(&start);
                length += start.len();
            }
            let whole = match self.session {
                rustls::Connection::Server(_) => whole_records_length(&records[..length]),
                // The one link to a primary has been read from before, perhaps to the middle of a record.
                rustls::Connection::Client(_) => length,
            };
            self.unread = Leftover::new(&records[whole..length]);
            self.decrypt(&records[..whole], on_progress)?;
            Ok(count)
        })
    }

    fn decrypt(
        &mut self,
        mut input: &[u8],
        mut on_progress: impl FnMut(&mut rustls::Connection),
    ) -> io::Result<()> {
        while !input.is_empty()
            && let count @ 1.. = self.session.read_tls(&mut input)?
        {
            let was_handshaking = self.session.is_handshaking();
            let state = self.session.process_new_packets().map_err(io::Error::other)?;
            let has_shaken = was_handshaking && !self.session.is_handshaking();
            let is_used_up = has_shaken || state.plaintext_bytes_to_read() > 0;
            self.retained_bytes = if is_used_up { 0 } else { self.retained_bytes + count };
            on_progress(&mut self.session);
        }
        // The session shrinks its buffer for records only as it begins a read.
        let _ = self.session.read_tls(&mut NoInput);
        let is_with_client = matches!(self.session, rustls::Connection::Server(_));
        if is_with_client
            && !self.session.is_handshaking()
            && self.retained_bytes > MOST_BYTES_WITHOUT_PLAINTEXT
        {
            return Err(io::Error::other("it has sent a long TLS message after its handshake"));
        }
        Ok(())
    }

    fn flush(&mut self, wire: &mut Wire<'_>) -> io::Result<()> {
        while !self.unsent.is_empty() {
            wire.check_writable()?;
            let unsent = self.unsent.read()?;
            let count = wire.write(&unsent)?;
            self.unsent = Leftover::new(&unsent[count..]);
        }
        while self.session.wants_write() {
            if unless_blocked(self.session.write_tls(wire))?.is_none() {
                let mut unsent = Vec::new();
                while self.session.write_tls(&mut unsent)? > 0 {}
                self.unsent = Leftover::new(&unsent);
                return Err(ErrorKind::WouldBlock.into());
            }
        }
        Ok(())
    }
}

fn take_plaintext(session: &mut rustls::Connection, room: &mut Vec<u8>) {
    let mut reader = session.reader();
    while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
        let count = plaintext.len();
        room.reserve_exact(count);
        room.extend_from_slice(plaintext);
        reader.consume(count);
    }
}

/// What is not TLS counts as whole, so that the session refuses it at once.
fn whole_records_length(bytes: &[u8]) -> usize {
    let mut start = 0;
    while let Some(&[kind, major_version, _, high, low]) = bytes[start..].first_chunk() {
        let length = HEADER_BYTES + usize::from(u16::from_be_bytes([high, low]));
        if !matches!((kind, major_version), (20..=23, 3)) || length > LONGEST_RECORD {
            return bytes.len();
        }
        if start + length > bytes.len() {
            break;
        }
        start += length;
    }
    start
}

struct NoInput;

impl Read for NoInput {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(ErrorKind::WouldBlock.into())
    }
}
