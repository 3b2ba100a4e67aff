//! Moves bytes between one socket and its client's buffers.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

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
    /// Says why, if the socket will take it at once, and hangs up.
    pub fn refuse(self, refusal: &Refusal) {
        let _ = either!(&self, stream => SockRef::from(stream).send(format!("-{refusal}\r\n").as_bytes()));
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
    /// Reads once, if the client wants input, and runs what came.
    pub fn receive(&mut self, engine: &mut Engine) -> io::Result<()> {
        let Some(client) = engine.client_mut(self.id).filter(|client| client.wants_input()) else {
            return Ok(());
        };
        let (cx, room) = (&mut Context::from_waker(&self.waker), client.inbox.room());
        if let Poll::Ready(count) =
            either!(&mut self.stream, stream => pin!(stream.read_buf(room)).poll(cx))?
        {
            engine.note_received(self.id, count);
        }
        Ok(())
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
