//! Decides when a client's socket is read, written and closed, on whichever thread that is.

use std::io::{self, IoSlice};
use std::task::Waker;

use super::stream::Stream;
use super::threads::Relay;
use crate::clients::{Modes, State};
use crate::engine::{ClientId, Engine};

/// The most that one client is sent in a round, so that a big reply does not hold up the rest.
const LARGEST_WRITE: usize = 1 << 20;

pub(super) struct Connection {
    pub id: ClientId,
    pub route: Route,
}

pub(super) enum Route {
    /// The main thread has the socket. `waker` puts this connection in the next round.
    Direct { stream: Stream, waker: Waker },
    /// A socket thread has it. What came of a read or a write is told later, by an event.
    Relayed(Relay),
}

/// What to do with a connection after sending.
pub(super) enum Next {
    Sleep,
    GoOn,
    Close,
}

impl Connection {
    /// Appends to `room`, and returns how much. `None` if there is nothing to read yet.
    ///
    /// A busy script holds up the runtime, so `asks_runtime` is false during one.
    pub fn read(&mut self, room: &mut Vec<u8>, asks_runtime: bool) -> io::Result<Option<usize>> {
        match &mut self.route {
            Route::Direct { stream, waker } => stream.read(room, asks_runtime.then_some(waker)),
            Route::Relayed(_) => Ok(None),
        }
    }

    /// Writes once, and arranges to be woken when the socket is ready for what the client needs.
    #[inline]
    pub fn send(&mut self, engine: &mut Engine, asks_runtime: bool) -> io::Result<Next> {
        let is_writable = self.write_some(engine, asks_runtime)?;
        let Some(client) = engine.client_mut(self.id).filter(|client| !client.is_finished()) else {
            return Ok(Next::Close);
        };
        let is_readable = match &mut self.route {
            Route::Direct { stream, waker } => {
                asks_runtime && client.wants_input() && stream.is_readable(waker)?
            }
            Route::Relayed(relay) => {
                // A replica must be sent as much in a round as all writers add, and a socket
                // thread is given only one write at a time.
                if client.modes.contains(Modes::REPLICA) {
                    relay.recall();
                } else if relay.may_read() && engine.prepare_for_input(self.id) {
                    relay.read();
                }
                false
            }
        };
        Ok(if is_readable || is_writable { Next::GoOn } else { Next::Sleep })
    }

    pub fn close(self) {
        match self.route {
            Route::Direct { stream, .. } => stream.close(),
            Route::Relayed(relay) => relay.close(),
        }
    }

    /// Returns whether it has sent some, and there is more.
    #[inline]
    fn write_some(&mut self, engine: &mut Engine, asks_runtime: bool) -> io::Result<bool> {
        let Some(client) = engine.client_mut(self.id) else { return Ok(false) };
        let unsent = client.reply.len();
        if unsent == 0 {
            return Ok(false);
        }
        let room = match &mut self.route {
            Route::Direct { stream, waker } => {
                // What is on disk is not read for a socket that is known to be full.
                let must_ask = asks_runtime && client.reply.queued_len() > 0;
                if must_ask && !stream.socket.is_writable(waker)? { 0 } else { unsent }
            }
            Route::Relayed(relay) => relay.room_for(unsent, client.state == State::Closing),
        };
        if room == 0 {
            return Ok(false);
        }
        let count = room.min(LARGEST_WRITE);
        let write = |slices: &[IoSlice<'_>]| match &mut self.route {
            Route::Direct { stream, waker } => {
                stream.write_vectored(slices, asks_runtime.then_some(waker))
            }
            Route::Relayed(relay) => {
                relay.write(slices, unsent);
                Ok(None)
            }
        };
        let sent = client.reply.with_slices(count, write).inspect_err(|error| {
            let address = &client.peer.address;
            tracing::warn!("Closing {address}: its replies cannot be read back: {error}");
        })??;
        let Some(sent) = sent else { return Ok(false) };
        engine.note_sent(self.id, sent);
        Ok(sent < unsent)
    }
}
