//! The load generator's socket, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};

use anyhow::Result;
use mio::net::TcpStream;
use pagedis::tls::Connector;
use rustls::{ClientConnection, Stream};

use crate::server::Server;

/// A server's `tls-port`, and a client that it accepts.
pub struct TlsPort {
    pub port: u16,
    pub connector: Connector,
}

/// It does not block.
pub struct Link {
    pub socket: TcpStream,
    session: Option<Box<ClientConnection>>,
}

impl Link {
    pub fn open(server: &Server) -> Result<Self> {
        let port = server.tls.as_ref().map_or(server.address.port(), |tls| tls.port);
        let socket = std::net::TcpStream::connect((server.address.ip(), port))?;
        socket.set_nodelay(true)?;
        let session = match &server.tls {
            Some(tls) => Some(Box::new(tls.connector.connect("127.0.0.1", &socket)?.conn)),
            None => None,
        };
        socket.set_nonblocking(true)?;
        Ok(Self { socket: TcpStream::from_std(socket), session })
    }
}

impl Read for Link {
    /// Leaves some of `room` unused only if there is no more to read.
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let Some(session) = &mut self.session else { return self.socket.read(room) };
        let mut stream = Stream::new(&mut **session, &mut self.socket);
        let mut length = 0;
        while length < room.len() {
            match stream.read(&mut room[length..]) {
                Ok(0) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock && length > 0 => break,
                count => length += count?,
            }
        }
        Ok(length)
    }
}

impl Write for Link {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.session {
            Some(session) => Stream::new(&mut **session, &mut self.socket).write(bytes),
            None => self.socket.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
