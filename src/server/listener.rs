//! The listening sockets.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockRef, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::ServerError;
use super::socket::Socket;
use super::stream::Stream;
use crate::config::Config;
use crate::engine::{Peer, Refusal};
use crate::logging::Throttle;
use crate::process::group_id;

/// A connection that has just been accepted.
pub(super) struct Accepted {
    pub socket: Socket,
    pub peer: Peer,
}

impl Accepted {
    /// One that expects TLS is only closed, since it could not read the reason.
    pub fn refuse(self, refusal: &Refusal) {
        if !self.peer.is_tls {
            Stream { socket: self.socket, tls: None }.refuse(refusal);
        }
    }
}

struct Port {
    listener: TcpListener,
    is_tls: bool,
}

pub(super) struct Listeners {
    tcp: Vec<Port>,
    unix: Option<(UnixListener, PathBuf)>,
    /// Closed for a moment when descriptors run out, so that a new client can be told why.
    spare_descriptor: Cell<Option<File>>,
    descriptor_warnings: Throttle,
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self, ServerError> {
        let mut listeners = Self {
            tcp: Vec::new(),
            unix: None,
            spare_descriptor: Cell::new(open_spare()),
            descriptor_warnings: Throttle::new(Duration::from_secs(60)),
        };
        for (port, is_tls) in [(config.port, false), (config.tls_port, true)] {
            for host in config.bind.iter().filter(|_| port != 0) {
                let listener = bind_unless_optional(host, port, config)?;
                listeners.tcp.extend(listener.map(|listener| Port { listener, is_tls }));
            }
        }
        if let Some(path) = &config.unixsocket {
            let path = config.dir.join(path);
            let listener = bind_unix(&path, config)
                .map_err(|cause| ServerError::Listen { address: format!("{path:?}"), cause })?;
            listeners.unix = Some((listener, path));
        }
        if listeners.tcp.is_empty() && listeners.unix.is_none() {
            return Err(ServerError::NoListener);
        }
        Ok(listeners)
    }

    /// `port`, or `tls-port` if that is the only one.
    pub fn port(&self) -> u16 {
        let address = self.tcp.first().and_then(|port| port.listener.local_addr().ok());
        address.map_or(0, |address| address.port())
    }

    pub fn addresses(&self) -> Vec<String> {
        let tcp = self.tcp.iter().filter_map(|port| {
            let suffix = if port.is_tls { " (TLS)" } else { "" };
            Some(format!("{}{suffix}", port.listener.local_addr().ok()?))
        });
        tcp.chain(self.unix.iter().map(|(_, path)| path.display().to_string())).collect()
    }

    /// `None` if one connection was lost, and the next may be accepted at once.
    pub fn poll_accept(
        &self,
        cx: &mut Context<'_>,
        config: &Config,
    ) -> Poll<io::Result<Option<Accepted>>> {
        // Another thread may have taken the spare's number while it was closed.
        self.spare_descriptor.set(self.spare_descriptor.take().or_else(open_spare));
        let cause = match ready!(self.poll_listeners(cx, config)) {
            Err(cause) if is_out_of_descriptors(&cause) => cause,
            Err(cause) if concerns_one_connection(&cause) => {
                tracing::debug!("A connection failed before it was accepted: {cause}");
                return Poll::Ready(Ok(None));
            }
            accepted => return Poll::Ready(accepted.map(Some)),
        };
        self.spare_descriptor.set(None);
        let refused =
            self.poll_listeners(cx, config).map_ok(|it| it.refuse(&Refusal::TooManyClients));
        self.spare_descriptor.set(open_spare());
        ready!(refused)?;
        if self.descriptor_warnings.allows() {
            tracing::warn!("Refusing new connections: {cause}. Raise the limit on open files.");
        }
        Poll::Ready(Ok(None))
    }

    fn poll_listeners(&self, cx: &mut Context<'_>, config: &Config) -> Poll<io::Result<Accepted>> {
        for port in &self.tcp {
            if let Poll::Ready((stream, address)) = port.listener.poll_accept(cx)? {
                return Poll::Ready(Ok(port.accepted(stream, address, config)));
            }
        }
        let Some((listener, path)) = &self.unix else { return Poll::Pending };
        let (stream, _) = ready!(listener.poll_accept(cx))?;
        Poll::Ready(Ok(accepted_unix(stream, path)))
    }

    /// Accepts without asking the runtime. A failure is left for [`Self::poll_accept`] to meet.
    pub fn accept_now(&self, config: &Config) -> Option<Accepted> {
        let accept = |listener: SockRef<'_>| {
            listener.accept().ok().filter(|(socket, _)| socket.set_nonblocking(true).is_ok())
        };
        for port in &self.tcp {
            if let Some((socket, address)) = accept((&port.listener).into()) {
                let stream = TcpStream::from_std(socket.into()).ok()?;
                return Some(port.accepted(stream, address.as_socket()?, config));
            }
        }
        let (listener, path) = self.unix.as_ref()?;
        Some(accepted_unix(UnixStream::from_std(accept(listener.into())?.0.into()).ok()?, path))
    }
}

impl Port {
    fn accepted(&self, stream: TcpStream, address: SocketAddr, config: &Config) -> Accepted {
        let (socket, peer) = prepare_tcp(stream, address, config);
        Accepted { socket, peer: Peer { is_tls: self.is_tls, ..peer } }
    }
}

impl Listeners {
    pub fn close(&mut self) {
        self.tcp.clear();
        if let Some((_, path)) = self.unix.take()
            && let Err(error) = fs::remove_file(&path)
        {
            tracing::warn!("Could not remove the Unix socket {path:?}: {error}");
        }
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        self.close();
    }
}

fn open_spare() -> Option<File> {
    File::open("/dev/null").ok()
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}

/// Linux passes a new connection's own errors on through `accept`; see accept(2).
fn concerns_one_connection(error: &io::Error) -> bool {
    const ERRORS: [Errno; 13] = [
        Errno::CONNABORTED,
        Errno::CONNRESET,
        Errno::HOSTDOWN,
        Errno::HOSTUNREACH,
        Errno::INTR,
        Errno::NETDOWN,
        Errno::NETUNREACH,
        Errno::NONET,
        Errno::NOPROTOOPT,
        Errno::OPNOTSUPP,
        Errno::PERM,
        Errno::PROTO,
        Errno::TIMEDOUT,
    ];
    Errno::from_io_error(error).is_some_and(|errno| ERRORS.contains(&errno))
}

/// `None` if `host` starts with `-`, and this machine does not have it.
fn bind_unless_optional(
    host: &str,
    port: u16,
    config: &Config,
) -> Result<Option<TcpListener>, ServerError> {
    let is_optional = host.starts_with('-');
    let host = host.strip_prefix('-').unwrap_or(host);
    match bind_tcp(host, port, config) {
        Ok(listener) => Ok(Some(listener)),
        Err(cause) if is_optional && cause.kind() != ErrorKind::AddrInUse => {
            tracing::debug!("Not listening on the optional address {host}: {cause}");
            Ok(None)
        }
        Err(cause) => Err(ServerError::Listen { address: format!("{host} port {port}"), cause }),
    }
}

fn backlog(config: &Config) -> i32 {
    i32::try_from(config.tcp_backlog).unwrap_or(i32::MAX)
}

fn bind_tcp(host: &str, port: u16, config: &Config) -> io::Result<TcpListener> {
    let host = match host {
        "*" => "0.0.0.0",
        "::*" => "::",
        other => other,
    };
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or(ErrorKind::AddrNotAvailable)?;
    let socket =
        socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    if config.socket_mark_id != 0
        && let Err(error) = socket.set_mark(config.socket_mark_id)
    {
        tracing::warn!("Could not apply socket-mark-id to {address}: {error}");
    }
    socket.bind(&address.into())?;
    socket.listen(backlog(config))?;
    TcpListener::from_std(socket.into())
}

fn bind_unix(path: &Path, config: &Config) -> io::Result<UnixListener> {
    // Only a socket that nobody listens on is a leftover. Anything else makes `bind` fail.
    if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket())
        && std::os::unix::net::UnixStream::connect(path)
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    {
        fs::remove_file(path)?;
    }
    let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    if config.unixsocketperm != 0 {
        fs::set_permissions(path, fs::Permissions::from_mode(config.unixsocketperm))?;
    }
    if let Some(group) = &config.unixsocketgroup {
        std::os::unix::fs::chown(path, None, Some(group_id(group)?))?;
    }
    socket.listen(backlog(config))?;
    UnixListener::from_std(socket.into())
}

/// Sets the options of a new connection, and describes its other end.
pub(super) fn prepare_tcp(
    stream: TcpStream,
    address: SocketAddr,
    config: &Config,
) -> (Socket, Peer) {
    // These fail only for a connection that is already broken, which its first read will show.
    let _ = stream.set_nodelay(true);
    if config.tcp_keepalive > 0 {
        let seconds = |seconds: u64| Duration::from_secs(seconds.clamp(1, i16::MAX as u64));
        let keepalive =
            TcpKeepalive::new().with_time(seconds(config.tcp_keepalive)).with_retries(3);
        let _ = SockRef::from(&stream)
            .set_tcp_keepalive(&keepalive.with_interval(seconds(config.tcp_keepalive / 3)));
    }
    let peer = Peer {
        address: address.to_string(),
        local_address: stream.local_addr().map(|local| local.to_string()).unwrap_or_default(),
        descriptor: stream.as_raw_fd(),
        is_local: address.ip().to_canonical().is_loopback(),
        ..Peer::default()
    };
    (Socket::Tcp(stream), peer)
}

fn accepted_unix(stream: UnixStream, path: &Path) -> Accepted {
    let address = format!("{}:0", path.display()).replace(char::is_whitespace, "_");
    let peer = Peer {
        local_address: address.clone(),
        address,
        descriptor: stream.as_raw_fd(),
        is_local: true,
        is_unix: true,
        ..Peer::default()
    };
    Accepted { socket: Socket::Unix(stream), peer }
}
