//! Every socket, shared by the event loop and by [`Sockets::poll_during_script`].
//!
//! Invariant: `connections` is never borrowed while a command runs, since that may be a script
//! which calls `poll_during_script`.

use std::cell::{Cell, RefCell};
use std::io;
use std::task::Waker;

use smallvec::SmallVec;

use super::connection::{Connection, Next, Stream};
use super::encryption::Encryption;
use super::handshakes::Handshakes;
use super::listener::{Accepted, Listeners};
use super::wakeups::Wakeups;
use crate::engine::{ClientId, Engine, Peer};
use crate::tls::certified_names;

pub(super) const ACCEPTS_PER_ROUND: usize = 256;
/// Replies go out after this many connections, so that their clients need not wait for the rest.
pub(super) const CONNECTIONS_PER_FLUSH: usize = 16;
/// Beyond `maxclients`, so that a client too many can finish its handshake and be told why.
const SPARE_HANDSHAKES: usize = 4;

pub(super) struct Sockets {
    pub listeners: Listeners,
    pub wakeups: Wakeups<ClientId>,
    pub handshakes: RefCell<Handshakes>,
    /// By their clients' slots.
    connections: RefCell<Vec<Option<Connection>>>,
    connection_count: Cell<usize>,
}

impl Sockets {
    pub fn new(listeners: Listeners, event_loop: Waker) -> Self {
        Self {
            listeners,
            wakeups: Wakeups::new(event_loop.clone()),
            handshakes: RefCell::new(Handshakes::new(event_loop)),
            connections: RefCell::default(),
            connection_count: Cell::new(0),
        }
    }

    /// Makes a client of a new connection, or starts its TLS handshake.
    pub fn add(&self, engine: &mut Engine, accepted: Accepted) -> Option<ClientId> {
        let Accepted { socket, peer, is_tls } = accepted;
        if !is_tls {
            return self.admit(engine, Stream { socket, tls: None }, peer);
        }
        let mut handshakes = self.handshakes.borrow_mut();
        let open = self.connection_count.get() + handshakes.len();
        if open >= engine.surroundings.most_clients + SPARE_HANDSHAKES {
            tracing::debug!("Closing {}: there are too many connections.", peer.address);
            return None;
        }
        match engine.surroundings.tls.acceptor.as_ref()?.start() {
            Ok(session) => {
                handshakes.add(Stream { socket, tls: Some(Encryption::new(session)) }, peer)
            }
            Err(error) => tracing::warn!("Could not start TLS with {}: {error}", peer.address),
        }
        None
    }

    /// Makes a client of a connection that is ready for requests, unless the engine refuses it.
    pub fn admit(&self, engine: &mut Engine, stream: Stream, mut peer: Peer) -> Option<ClientId> {
        if let Some(tls) = &stream.tls {
            let field = engine.config().tls_auth_clients_user;
            peer.certified_users = certified_names(&tls.session, field);
        }
        match engine.connect(peer) {
            Ok(id) => {
                self.attach(id, stream);
                Some(id)
            }
            Err(refusal) => {
                stream.refuse(&refusal);
                None
            }
        }
    }

    pub fn attach(&self, id: ClientId, stream: Stream) {
        let mut connections = self.connections.borrow_mut();
        let length = connections.len().max(id.slot() + 1);
        connections.resize_with(length, || None);
        connections[id.slot()] = Some(Connection { id, stream, waker: self.wakeups.waker_for(id) });
        self.connection_count.update(|count| count + 1);
    }

    /// Reads each connection once with `read`, and runs what came.
    pub fn receive(
        &self,
        engine: &mut Engine,
        ids: &[ClientId],
        read: impl Fn(&mut Connection, &mut Vec<u8>) -> io::Result<Option<usize>>,
    ) {
        let mut heard_from = SmallVec::<[ClientId; CONNECTIONS_PER_FLUSH]>::new();
        for &id in ids {
            match engine.room_for_input(id).and_then(|room| self.with(id, |it| read(it, room))) {
                Some(Err(_)) => self.close(engine, id),
                Some(Ok(Some(count))) => {
                    engine.note_received(id, count);
                    heard_from.push(id);
                }
                Some(Ok(None)) | None => engine.note_nothing_received(id),
            }
        }
        engine.run_together(&heard_from);
    }

    /// Writes once with `write`. Returns whether the connection can go on without waiting.
    pub fn send(
        &self,
        engine: &mut Engine,
        id: ClientId,
        write: impl FnOnce(&mut Connection, &mut Engine) -> io::Result<Next>,
    ) -> bool {
        match self.with(id, |connection| write(connection, engine)) {
            Some(Ok(Next::GoOn)) => return true,
            Some(Ok(Next::Sleep)) | None => {}
            Some(Ok(Next::Close) | Err(_)) => self.close(engine, id),
        }
        false
    }

    /// Serves the others while `caller`'s script is busy.
    ///
    /// The runtime learns which sockets are ready only between rounds, so this tries them all.
    pub fn poll_during_script(&self, engine: &mut Engine, caller: ClientId) {
        for _ in 0..ACCEPTS_PER_ROUND {
            let Some(accepted) = self.listeners.accept_now(engine.config()) else { break };
            self.add(engine, accepted);
        }
        for (stream, peer) in self.handshakes.borrow_mut().advance_all_now() {
            self.admit(engine, stream, peer);
        }
        let all = self.connections.borrow().iter().flatten().map(|it| it.id).collect::<Vec<_>>();
        for id in all.into_iter().filter(|&id| id != caller) {
            self.receive(engine, &[id], Connection::read_now);
        }
        let mut touched = Vec::new();
        engine.commit_writes(&mut touched);
        for id in touched {
            if id != caller {
                self.send(engine, id, Connection::send_now);
            }
            // The event loop looks at each again, and arranges to be woken for it.
            engine.touch(id);
        }
    }

    fn with<T>(&self, id: ClientId, act: impl FnOnce(&mut Connection) -> T) -> Option<T> {
        self.connections.borrow_mut().get_mut(id.slot())?.as_mut().filter(|it| it.id == id).map(act)
    }

    fn close(&self, engine: &mut Engine, id: ClientId) {
        self.connections.borrow_mut()[id.slot()] = None;
        self.connection_count.update(|count| count - 1);
        engine.disconnect(id);
    }
}
