//! Moves bytes between one socket and its client's buffers.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use rustix::buffer::spare_capacity;
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use crate::engine::{ClientId, Engine, Refusal};

/// The most that one client is sent in a round, so that a big reply does not hold up the rest.
const LARGEST_WRITE: usize = 1 << 20;

pub(super) enum Stream {
    Tcp(TcpStream),
    Unix(UnixStream),
}

macro_rules! either {
    ($stream:expr, $each:ident => $body:expr) => {
        match $stream {
            Stream::Tcp($each) => $body,
            Stream::Unix($each) => $body,
        }
    };
}

impl Stream {
    /// Says why, if the socket will take it at once.
    pub fn refuse(&self, refusal: &Refusal) {
        let _ = either!(self, stream => SockRef::from(stream).send(format!("-{refusal}\r\n").as_bytes()));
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
        let cx = &mut Context::from_waker(&self.waker);
        Ok(match either!(&mut self.stream, stream => pin!(stream.read_buf(room)).poll(cx))? {
            Poll::Ready(count) => Some(count),
            Poll::Pending => None,
        })
    }

    /// The same without asking the runtime.
    pub fn read_now(&mut self, room: &mut Vec<u8>) -> io::Result<Option<usize>> {
        let count = either!(&self.stream, stream => rustix::io::read(stream, spare_capacity(room)));
        unless_blocked(count.map_err(io::Error::from))
    }

    /// Writes once without asking the runtime.
    pub fn send_now(&mut self, engine: &mut Engine) -> io::Result<Next> {
        let unsent = engine.client_mut(self.id).map_or(&[][..], |client| client.reply.unsent());
        if !unsent.is_empty()
            && let Some(count) =
                unless_blocked(either!(&self.stream, stream => SockRef::from(stream).send(unsent)))?
        {
            engine.note_sent(self.id, count);
        }
        let is_open = engine.client_mut(self.id).is_some_and(|client| !client.is_finished());
        Ok(if is_open { Next::Sleep } else { Next::Close })
    }

    /// Writes once, and arranges to be woken when the socket is ready for what the client needs.
    pub fn send(&mut self, engine: &mut Engine) -> io::Result<Next> {
        let cx = &mut Context::from_waker(&self.waker);
        let unsent = engine.client_mut(self.id).map_or(&[][..], |client| client.reply.unsent());
        let (part, mut is_writable) = (&unsent[..unsent.len().min(LARGEST_WRITE)], false);
        if !part.is_empty()
            && let Poll::Ready(count) =
                either!(&mut self.stream, stream => Pin::new(stream).poll_write(cx, part))?
        {
            is_writable = count < unsent.len();
            engine.note_sent(self.id, count);
        }
        let Some(client) = engine.client_mut(self.id).filter(|client| !client.is_finished()) else {
            return Ok(Next::Close);
        };
        let is_readable = client.wants_input()
            && either!(&self.stream, stream => stream.poll_read_ready(cx))?.is_ready();
        Ok(if is_readable || is_writable { Next::GoOn } else { Next::Sleep })
    }
}

fn unless_blocked(count: io::Result<usize>) -> io::Result<Option<usize>> {
    match count {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        count => count.map(Some),
    }
}
