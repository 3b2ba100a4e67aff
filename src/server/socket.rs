//! Reads and writes one connected socket, without ever blocking.

use std::io::{self, ErrorKind, Read, Write};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use rustix::buffer::spare_capacity;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream};

pub(super) enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
}

/// A socket that no runtime watches, so that it can go to another thread's.
pub(super) enum UnregisteredSocket {
    Tcp(std::net::TcpStream),
    Unix(std::os::unix::net::UnixStream),
}

impl UnregisteredSocket {
    pub fn register(self) -> io::Result<Socket> {
        match self {
            Self::Tcp(socket) => TcpStream::from_std(socket).map(Socket::Tcp),
            Self::Unix(socket) => UnixStream::from_std(socket).map(Socket::Unix),
        }
    }
}

macro_rules! either {
    ($socket:expr, $each:ident => $body:expr) => {
        match $socket {
            Socket::Tcp($each) => $body,
            Socket::Unix($each) => $body,
        }
    };
}

/// A socket and the way to use it. An operation that cannot go on fails with `WouldBlock`.
pub(super) struct Wire<'a> {
    pub socket: &'a mut Socket,
    /// With a waker, the runtime says whether the socket is ready, and wakes it when it becomes so.
    /// With none the kernel is asked, as it must be while a busy script holds up the runtime.
    pub waker: Option<&'a Waker>,
}

impl Wire<'_> {
    /// Reads into the spare capacity of `room`.
    pub fn append_to(&mut self, room: &mut Vec<u8>) -> io::Result<usize> {
        let read = either!(&mut *self.socket, socket => match self.waker {
            Some(waker) => now(pin!(socket.read_buf(room)).poll(&mut Context::from_waker(waker))),
            None => rustix::io::read(socket, spare_capacity(room)).map_err(io::Error::from),
        });
        if_peer_is_gone(read, || 0)
    }

    /// Fails with `WouldBlock` if the socket is known to be full.
    pub fn check_writable(&self) -> io::Result<()> {
        match self.waker {
            Some(waker) if !self.socket.is_writable(waker)? => Err(ErrorKind::WouldBlock.into()),
            _ => Ok(()),
        }
    }
}

impl Read for Wire<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let read = either!(&mut *self.socket, socket => match self.waker {
            Some(waker) => {
                let mut room = ReadBuf::new(room);
                now(Pin::new(socket).poll_read(&mut Context::from_waker(waker), &mut room))
                    .map(|()| room.filled().len())
            }
            None => rustix::io::read(socket, room).map_err(io::Error::from),
        });
        if_peer_is_gone(read, || 0)
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = either!(&mut *self.socket, socket => match self.waker {
            Some(waker) => now(Pin::new(socket).poll_write(&mut Context::from_waker(waker), bytes)),
            None => SockRef::from(&*socket).send(bytes),
        });
        if_peer_is_gone(sent, || bytes.len())
    }

    fn write_vectored(&mut self, pieces: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let sent = either!(&mut *self.socket, socket => match self.waker {
            Some(waker) => {
                now(Pin::new(socket).poll_write_vectored(&mut Context::from_waker(waker), pieces))
            }
            None => SockRef::from(&*socket).send_vectored(pieces),
        });
        if_peer_is_gone(sent, || pieces.iter().map(|piece| piece.len()).sum())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Socket {
    pub fn unregister(self) -> io::Result<UnregisteredSocket> {
        match self {
            Self::Tcp(socket) => socket.into_std().map(UnregisteredSocket::Tcp),
            Self::Unix(socket) => socket.into_std().map(UnregisteredSocket::Unix),
        }
    }

    /// If it is not, `waker` is woken when it becomes so.
    pub fn is_readable(&self, waker: &Waker) -> io::Result<bool> {
        let cx = &mut Context::from_waker(waker);
        Ok(either!(self, socket => socket.poll_read_ready(cx))?.is_ready())
    }

    /// The same for writing.
    pub fn is_writable(&self, waker: &Waker) -> io::Result<bool> {
        let cx = &mut Context::from_waker(waker);
        Ok(either!(self, socket => socket.poll_write_ready(cx))?.is_ready())
    }
}

/// A client may send its commands and close without reading. Those that have arrived must still run,
/// so its replies count as sent, and its input ends as if it had only stopped writing.
#[inline]
fn if_peer_is_gone(outcome: io::Result<usize>, count: impl FnOnce() -> usize) -> io::Result<usize> {
    outcome.or_else(|error| match error.kind() {
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => Ok(count()),
        _ => Err(error),
    })
}

fn now<T>(poll: Poll<io::Result<T>>) -> io::Result<T> {
    match poll {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

pub(super) fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
