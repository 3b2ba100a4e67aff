//! Connects to the primary on a thread of its own, since resolving, connecting and syncing block.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, unbounded};
use rustls::ClientConnection;
use socket2::{Domain, Type};

use super::encryption::Encryption;
use super::listener::prepare_tcp;
use super::stream::Stream;
use crate::engine::{ClientId, Engine};
use crate::replication::{Answer, SyncAttempt, SyncError};
use crate::{alloc, tls};

/// How soon an attempt notices that it has been abandoned.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_CONNECT: Duration = Duration::from_secs(5);

/// How to reach the primary, apart from its address.
struct Route {
    source_host: String,
    tls: Option<tls::Connector>,
}

/// A connection on which the primary has agreed to send its writes.
struct Synced {
    socket: TcpStream,
    session: Option<ClientConnection>,
    answer: Answer,
    /// What has been read of those writes already.
    stream_start: Vec<u8>,
}

type Outcome = (Arc<SyncAttempt>, Result<Synced, SyncError>);

pub(super) struct Connector {
    sender: Sender<Outcome>,
    outcomes: Receiver<Outcome>,
    event_loop: Waker,
}

impl Connector {
    pub fn new(event_loop: Waker) -> Self {
        let (sender, outcomes) = unbounded();
        Self { sender, outcomes, event_loop }
    }

    /// Starts the attempt that is due, if any. Returns the connection of one that has succeeded.
    pub fn poll(&self, engine: &mut Engine) -> Option<(ClientId, Stream)> {
        if let Some(attempt) = engine.take_sync_attempt() {
            let route = Route {
                source_host: engine.config().bind_source_addr.clone(),
                tls: engine.surroundings.tls.connector.clone(),
            };
            if let Err(error) = self.start(Arc::new(attempt), route) {
                engine.fail_sync_attempt(&error.into());
            }
        }
        let (_, outcome) = self.outcomes.try_iter().find(|(attempt, _)| !attempt.is_abandoned())?;
        let connected = outcome.and_then(|Synced { socket, session, answer, stream_start }| {
            socket.set_nonblocking(true)?;
            let address = socket.peer_addr()?;
            let socket = tokio::net::TcpStream::from_std(socket)?;
            let (socket, peer) = prepare_tcp(socket, address, engine.config());
            let stream = Stream { socket, tls: session.map(Encryption::new) };
            Ok((engine.connect_primary(peer, answer, &stream_start)?, stream))
        });
        connected.inspect_err(|error| engine.fail_sync_attempt(error)).ok()
    }

    fn start(&self, attempt: Arc<SyncAttempt>, route: Route) -> io::Result<()> {
        let sender = self.sender.clone();
        let event_loop = self.event_loop.clone();
        let thread = alloc::spawn("sync", move || {
            let outcome = sync(&attempt, &route);
            // The event loop may have ended.
            let _ = sender.send((attempt, outcome));
            event_loop.wake();
        });
        thread.map(drop)
    }
}

fn sync(attempt: &SyncAttempt, route: &Route) -> Result<Synced, SyncError> {
    let host = attempt.primary.host.as_str();
    let timeout = attempt.timeout.min(LONGEST_CONNECT);
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host, attempt.primary.port).to_socket_addrs()? {
        connected = connected.or_else(|_: io::Error| connect(address, &route.source_host, timeout));
    }
    let socket = connected?;
    socket.set_read_timeout(Some(POLL_INTERVAL))?;
    socket.set_write_timeout(Some(attempt.timeout))?;
    let wire = Wire { socket: &socket, attempt };
    let (session, (answer, stream_start)) = match &route.tls {
        Some(tls) => {
            let mut stream = tls.connect(host, wire)?;
            let synced = attempt.make(&mut stream)?;
            (Some(stream.conn), synced)
        }
        None => (None, attempt.make(wire)?),
    };
    Ok(Synced { socket, session, answer, stream_start })
}

fn connect(address: SocketAddr, source_host: &str, timeout: Duration) -> io::Result<TcpStream> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if !source_host.is_empty() {
        let mut sources = (source_host, 0).to_socket_addrs()?;
        let source = sources.find(|source| source.is_ipv6() == address.is_ipv6());
        socket.bind(&source.ok_or(ErrorKind::AddrNotAvailable)?.into())?;
    }
    socket.connect_timeout(&address.into(), timeout)?;
    Ok(socket.into())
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
