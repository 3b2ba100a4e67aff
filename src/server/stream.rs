//! A socket with or without TLS: the one place where either is read, written and closed, on
//! whichever thread has it.

use std::io::{self, IoSlice, Write};
use std::task::Waker;

use super::encryption::{Encryption, PackedEncryption};
use super::socket::{Socket, UnregisteredSocket, Wire, unless_blocked};
use crate::engine::Refusal;

/// [`Wire`] explains the `waker` that its methods take.
pub(super) struct Stream {
    pub socket: Socket,
    pub tls: Option<Box<Encryption>>,
}

impl Stream {
    /// Appends to `room`, and returns how much. `None` if there is nothing to read yet.
    pub fn read(&mut self, room: &mut Vec<u8>, waker: Option<&Waker>) -> io::Result<Option<usize>> {
        let wire = &mut Wire { socket: &mut self.socket, waker };
        unless_blocked(match &mut self.tls {
            Some(tls) => tls.append_to(wire, room),
            None => wire.append_to(room),
        })
    }

    /// Returns how much was sent, or `None` if the socket is full. The next call's `bytes` must
    /// start with the rest.
    pub fn write(&mut self, bytes: &[u8], waker: Option<&Waker>) -> io::Result<Option<usize>> {
        let wire = &mut Wire { socket: &mut self.socket, waker };
        unless_blocked(match &mut self.tls {
            Some(tls) => tls.write(wire, bytes),
            None => wire.write(bytes),
        })
    }

    /// The same for several pieces.
    #[inline]
    pub fn write_vectored(
        &mut self,
        slices: &[IoSlice<'_>],
        waker: Option<&Waker>,
    ) -> io::Result<Option<usize>> {
        if self.tls.is_none() && slices.len() > 1 {
            return unless_blocked(Wire { socket: &mut self.socket, waker }.write_vectored(slices));
        }
        let mut total = 0;
        for slice in slices {
            let Some(sent) = self.write(slice, waker)? else { break };
            total += sent;
            if sent < slice.len() {
                break;
            }
        }
        Ok((total > 0).then_some(total))
    }

    /// If it is not, `waker` is woken when it becomes so.
    pub fn is_readable(&self, waker: &Waker) -> io::Result<bool> {
        Ok(self.tls.as_ref().is_some_and(|tls| tls.has_input())
            || self.socket.is_readable(waker)?)
    }

    /// Says why, if the socket will take it at once.
    pub fn refuse(mut self, refusal: &Refusal) {
        let _ = self.write(format!("-{refusal}\r\n").as_bytes(), None);
        self.close();
    }

    /// Unlike dropping it, this ends a TLS session properly.
    pub fn close(mut self) {
        if let Some(tls) = &mut self.tls {
            tls.close(&mut Wire { socket: &mut self.socket, waker: None });
        }
    }

    pub fn pack(self) -> io::Result<Box<PackedStream>> {
        let tls = self.tls.map(|tls| tls.pack()).transpose()?;
        Ok(Box::new(PackedStream { socket: self.socket.unregister()?, tls }))
    }
}

/// A stream on its way to another thread.
pub(super) struct PackedStream {
    socket: UnregisteredSocket,
    tls: Option<PackedEncryption>,
}

impl PackedStream {
    pub fn unpack(self) -> io::Result<Stream> {
        Ok(Stream { socket: self.socket.register()?, tls: self.tls.map(PackedEncryption::unpack) })
    }
}
