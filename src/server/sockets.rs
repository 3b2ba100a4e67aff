//! Every socket, shared by the event loop and by [`Sockets::poll_during_script`].
//!
//! Invariant: `connections` is never borrowed while a command runs, since that may be a script
//! which calls `poll_during_script`.

use std::cell::{Cell, RefCell};
use std::io;
use std::task::Waker;

use smallvec::SmallVec;

use super::connection::{Connection, Next, Route};
use super::encryption::Encryption;
use super::handshakes::Handshakes;
use super::listener::{Accepted, Listeners};
use super::stream::Stream;
use super::threads::{Event, Relay, Threads};
use super::wakeups::Wakeups;
use crate::engine::{ClientId, Engine, Peer};
use crate::tls::certified_names;

pub(super) const ACCEPTS_PER_ROUND: usize = 256;
/// Replies go out after this many connections, so that their clients need not wait for the rest.
const CONNECTIONS_PER_FLUSH: usize = 16;
/// The same for what socket threads have read. Each flush may cost a system call to wake one.
const RELAYED_PER_FLUSH: usize = 64;
/// Either way, requests are run once this much has come, while the CPU's cache still has them.
const BYTES_PER_FLUSH: usize = 256 << 10;
/// Beyond the room for clients, so that a client too many can finish its handshake and be told why.
const SPARE_HANDSHAKES: usize = 4;

pub(super) struct Sockets {
    pub listeners: Listeners,
    pub wakeups: Wakeups<ClientId>,
    pub handshakes: RefCell<Handshakes>,
    /// By their clients' slots.
    connections: RefCell<Vec<Option<Connection>>>,
    connection_count: Cell<usize>,
    threads: Option<Threads>,
    /// Events that concern the caller of a busy script, whose buffers are in use until it ends.
    held_events: RefCell<Vec<(Event, Vec<u8>)>>,
}

impl Sockets {
    pub fn new(listeners: Listeners, threads: Option<Threads>, event_loop: Waker) -> Self {
        Self {
            listeners,
            wakeups: Wakeups::new(event_loop.clone()),
            handshakes: RefCell::new(Handshakes::new(event_loop, 1)),
            connections: RefCell::default(),
            connection_count: Cell::new(0),
            threads,
            held_events: RefCell::default(),
        }
    }

    /// The unfinished ones, on all threads.
    pub fn handshake_count(&self) -> usize {
        self.handshakes.borrow().len() + self.threads.as_ref().map_or(0, Threads::handshake_count)
    }

    /// Makes a client of a new connection, or starts its TLS handshake.
    pub fn add(&self, engine: &mut Engine, accepted: Accepted) -> Option<ClientId> {
        let Accepted { socket, peer } = accepted;
        if !peer.is_tls {
            return self.admit(engine, Stream { socket, tls: None }, peer);
        }
        let pending = self.handshake_count();
        let is_full = self.connection_count.get() + pending
            >= engine.surroundings.most_clients + SPARE_HANDSHAKES;
        let ahead = pending.checked_sub(SPARE_HANDSHAKES);
        if is_full || ahead.is_some_and(|ahead| !engine.has_room_for_connection(&peer, ahead)) {
            tracing::debug!("Closing {}: there are too many connections.", peer.address);
            return None;
        }
        let address = peer.address.clone();
        let session = engine.surroundings.tls.acceptor.as_ref()?.start();
        let started = session.map_err(io::Error::other).and_then(|session| {
            let stream = Stream { socket, tls: Some(Encryption::new(session)) };
            match &self.threads {
                Some(threads) => threads.shake_hands(stream, peer)?,
                None => self.handshakes.borrow_mut().add(stream, peer),
            }
            Ok(())
        });
        if let Err(error) = started {
            tracing::warn!("Could not start TLS with {address}: {error}");
        }
        None
    }

    /// Makes a client of a connection that is ready for requests, unless the engine refuses it.
    pub fn admit(&self, engine: &mut Engine, stream: Stream, mut peer: Peer) -> Option<ClientId> {
        if let Some(tls) = &stream.tls {
            let field = engine.config().tls_auth_clients_user;
            peer.certified_users = certified_names(&tls.session, field);
            let certificates = tls.session.peer_certificates().unwrap_or_default();
            peer.certificate_bytes = certificates.iter().map(|it| it.len()).sum();
        }
        let id = match engine.connect(peer) {
            Ok(id) => id,
            Err(refusal) => {
                stream.refuse(&refusal);
                return None;
            }
        };
        match self.threads.as_ref() {
            None => self.attach(id, stream),
            Some(threads) => match threads.attach(id, stream) {
                Ok(relay) => self.insert(Connection { id, route: Route::Relayed(relay) }),
                Err(_) => engine.disconnect(id),
            },
        }
        Some(id)
    }

    /// Has the main thread serve this socket.
    pub fn attach(&self, id: ClientId, stream: Stream) {
        let waker = self.wakeups.waker_for(id);
        self.insert(Connection { id, route: Route::Direct { stream, waker } });
    }

    /// Reads the first few connections once each, and runs what came. Returns how many, so that their
    /// replies can be sent before the rest are read. [`Connection::read`] explains `asks_runtime`.
    pub fn receive(&self, engine: &mut Engine, ids: &[ClientId], asks_runtime: bool) -> usize {
        let mut heard_from = SmallVec::<[ClientId; CONNECTIONS_PER_FLUSH]>::new();
        let (mut tried, mut read_bytes) = (0, 0);
        for &id in ids.iter().take(CONNECTIONS_PER_FLUSH) {
            tried += 1;
            match engine
                .room_for_input(id)
                .and_then(|room| self.with(id, |it| it.read(room, asks_runtime)))
            {
                Some(Err(_)) => self.close(engine, id),
                Some(Ok(Some(count))) => {
                    engine.note_received(id, count);
                    heard_from.push(id);
                    read_bytes += count;
                }
                Some(Ok(None)) | None => engine.note_nothing_received(id),
            }
            if read_bytes >= BYTES_PER_FLUSH {
                break;
            }
        }
        engine.run_together(&heard_from);
        tried
    }

    /// Writes once. Returns whether the connection can go on without waiting.
    #[inline]
    pub fn send(&self, engine: &mut Engine, id: ClientId, asks_runtime: bool) -> bool {
        match self.with(id, |connection| connection.send(engine, asks_runtime)) {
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
            self.receive(engine, &[id], false);
        }
        self.take_events(engine, Some(caller));
        let mut touched = Vec::new();
        engine.commit_writes(&mut touched);
        for id in touched {
            if id != caller {
                self.send(engine, id, false);
            }
            // The event loop looks at each again, and arranges to be woken for it.
            engine.touch(id);
        }
        self.post_orders();
    }

    fn with<T>(&self, id: ClientId, act: impl FnOnce(&mut Connection) -> T) -> Option<T> {
        self.connections.borrow_mut().get_mut(id.slot())?.as_mut().filter(|it| it.id == id).map(act)
    }

    fn insert(&self, connection: Connection) {
        let mut connections = self.connections.borrow_mut();
        let slot = connection.id.slot();
        let length = connections.len().max(slot + 1);
        connections.resize_with(length, || None);
        if connections[slot].replace(connection).is_none() {
            self.connection_count.update(|count| count + 1);
        }
    }

    fn close(&self, engine: &mut Engine, id: ClientId) {
        if engine.is_stopped() {
            // All connections are about to close, after the listeners.
            return;
        }
        if let Some(connection) = self.connections.borrow_mut()[id.slot()].take() {
            connection.close();
        }
        self.connection_count.update(|count| count - 1);
        engine.disconnect(id);
    }
}

/// With socket threads.
impl Sockets {
    #[inline]
    pub fn has_threads(&self) -> bool {
        self.threads.is_some()
    }

    #[inline]
    pub fn has_held_events(&self) -> bool {
        !self.held_events.borrow().is_empty()
    }

    /// Call after sending.
    #[inline]
    pub fn post_orders(&self) {
        if let Some(threads) = &self.threads {
            threads.post();
        }
    }

    /// Takes some of what the threads report, and runs what came. Returns whether there may be more.
    /// `caller` is the client whose script is busy, if one is.
    pub fn take_events(&self, engine: &mut Engine, caller: Option<ClientId>) -> bool {
        let Some(threads) = &self.threads else { return false };
        let mut heard_from = SmallVec::<[ClientId; 2 * RELAYED_PER_FLUSH]>::new();
        let is_enough = Cell::new(false);
        let mut taken_bytes = 0;
        let mut take = |event: Event, bytes: &[u8]| {
            if caller.is_some() && event.client() == caller {
                return self.held_events.borrow_mut().push((event, bytes.to_vec()));
            }
            heard_from.extend(self.apply(engine, event, bytes));
            taken_bytes += bytes.len();
            is_enough.set(heard_from.len() >= RELAYED_PER_FLUSH || taken_bytes >= BYTES_PER_FLUSH);
        };
        for (event, bytes) in self.held_events.take() {
            take(event, &bytes);
        }
        while !is_enough.get() && threads.take_batch(&mut take) {}
        for group in heard_from.chunks(CONNECTIONS_PER_FLUSH) {
            engine.run_together(group);
        }
        is_enough.get()
    }

    /// Returns the client, if the event has given it something to run.
    #[inline]
    fn apply(&self, engine: &mut Engine, event: Event, bytes: &[u8]) -> Option<ClientId> {
        match event {
            Event::Received(id, _) => {
                self.with_relay(id, Relay::note_received)?;
                return engine.take_relayed_input(id, bytes).then_some(id);
            }
            Event::Sent(id, count) => {
                self.with_relay(id, |relay| relay.note_sent(count))?;
                engine.note_relayed_output(id, count);
            }
            Event::Writable(id) => {
                self.with_relay(id, Relay::note_writable)?;
                engine.touch(id);
            }
            Event::Shaken(stream, peer) => {
                let id = self.admit(engine, stream.unpack().ok()?, *peer)?;
                engine.touch(id);
            }
            Event::Returned(id, stream) => {
                self.with(id, |_| ())?;
                match stream.unpack() {
                    Ok(stream) => self.attach(id, stream),
                    Err(_) => self.close(engine, id),
                }
                engine.touch(id);
            }
            Event::Failed(id) => {
                self.with(id, |_| ())?;
                self.close(engine, id);
            }
        }
        None
    }

    #[inline]
    fn with_relay(&self, id: ClientId, act: impl FnOnce(&mut Relay)) -> Option<()> {
        self.with(id, |connection| {
            let Route::Relayed(relay) = &mut connection.route else { return None };
            act(relay);
            Some(())
        })?
    }
}

impl Drop for Sockets {
    /// A client that sees its connection close must not be able to connect again.
    fn drop(&mut self) {
        self.listeners.close();
        self.connections.take().into_iter().flatten().for_each(Connection::close);
    }
}
