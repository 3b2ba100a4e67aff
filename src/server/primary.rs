//! Calls the primary on a thread of its own, since resolving, connecting and syncing all block.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::connection::Stream;
use super::listener::greet_tcp;
use crate::alloc;
use crate::engine::{ClientId, Engine};
use crate::replication::{Answer, SyncAttempt, SyncError};

/// How soon an attempt notices that it has been abandoned.
const GLANCE: Duration = Duration::from_millis(100);
const LONGEST_CONNECT: Duration = Duration::from_secs(5);

type Outcome = Result<(TcpStream, Answer, Vec<u8>), SyncError>;

pub(super) struct Connector {
    sender: Sender<(Arc<SyncAttempt>, Outcome)>,
    outcomes: Receiver<(Arc<SyncAttempt>, Outcome)>,
    event_loop: Waker,
}

impl Connector {
    pub fn new(event_loop: Waker) -> Self {
        let (sender, outcomes) = unbounded();
        Self { sender, outcomes, event_loop }
    }

    /// Starts the attempt that is due, if any. Returns the connection of one that has succeeded.
    pub fn poll(&self, engine: &mut Engine) -> Option<(ClientId, Stream)> {
        if let Some(attempt) = engine.take_sync_attempt()
            && let Err(error) = self.start(Arc::new(attempt))
        {
            engine.fail_sync_attempt(&error.into());
        }
        let (_, outcome) = self.outcomes.try_iter().find(|(attempt, _)| !attempt.is_abandoned())?;
        let connected = outcome.and_then(|(socket, answer, stream_start)| {
            socket.set_nonblocking(true)?;
            let (address, socket) = (socket.peer_addr()?, tokio::net::TcpStream::from_std(socket)?);
            let (stream, peer) = greet_tcp(socket, address, engine.config());
            Ok((engine.connect_primary(peer, answer, &stream_start)?, stream))
        });
        connected.inspect_err(|error| engine.fail_sync_attempt(error)).ok()
    }

    fn start(&self, attempt: Arc<SyncAttempt>) -> io::Result<()> {
        let (sender, event_loop) = (self.sender.clone(), self.event_loop.clone());
        let thread = alloc::spawn("sync", move || {
            let outcome = make(&attempt);
            // The event loop may have ended.
            let _ = sender.send((attempt, outcome));
            event_loop.wake();
        });
        thread.map(drop)
    }
}

fn make(attempt: &SyncAttempt) -> Outcome {
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for address in (&attempt.primary.host[..], attempt.primary.port).to_socket_addrs()? {
        let timeout = attempt.timeout.min(LONGEST_CONNECT);
        connected = connected.or_else(|_: io::Error| TcpStream::connect_timeout(&address, timeout));
    }
    let socket = connected?;
    socket.set_read_timeout(Some(GLANCE))?;
    socket.set_write_timeout(Some(attempt.timeout))?;
    let (answer, stream_start) = attempt.make(Wire { socket: &socket, attempt })?;
    Ok((socket, answer, stream_start))
}

/// A socket that fails when the primary is silent for too long, or the attempt is abandoned.
struct Wire<'a> {
    socket: &'a TcpStream,
    attempt: &'a SyncAttempt,
}

impl Wire<'_> {
    fn check_wanted(&self) -> io::Result<()> {
        if self.attempt.is_abandoned() { Err(ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }
}

impl Read for Wire<'_> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while started.elapsed() < self.attempt.timeout {
            self.check_wanted()?;
            match self.socket.read(room) {
                Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
        }
        Err(io::Error::new(ErrorKind::TimedOut, "the primary has been silent for repl-timeout"))
    }
}

impl Write for Wire<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.check_wanted()?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
