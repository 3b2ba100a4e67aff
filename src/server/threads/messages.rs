//! All that passes between the main thread and a socket thread.

use std::sync::atomic::AtomicUsize;

use crate::engine::{ClientId, Peer};
use crate::server::stream::PackedStream;

/// From the main thread. One for a connection that has failed or been recalled is ignored.
pub(super) enum Order {
    /// Makes the TLS handshake. If that succeeds, the answer is [`Event::Shaken`].
    ShakeHands(Box<PackedStream>, Box<Peer>),
    Attach(ClientId, Box<PackedStream>),
    /// Reads once, when there is input.
    Read(ClientId),
    /// Offers the socket this many of the batch's bytes, once.
    Write(ClientId, usize),
    Recall(ClientId),
    Close(ClientId),
    Stop,
}

/// From a socket thread.
pub(in crate::server) enum Event {
    Shaken(Box<PackedStream>, Box<Peer>),
    /// This many of the batch's bytes have come. With 0, the input has ended.
    Received(ClientId, usize),
    /// The socket took this many bytes. If that was not all, [`Event::Writable`] follows.
    Sent(ClientId, usize),
    Writable(ClientId),
    Returned(ClientId, Box<PackedStream>),
    Failed(ClientId),
}

impl Event {
    pub fn client(&self) -> Option<ClientId> {
        match *self {
            Self::Shaken(..) => None,
            Self::Received(id, _)
            | Self::Sent(id, _)
            | Self::Writable(id)
            | Self::Returned(id, _)
            | Self::Failed(id) => Some(id),
        }
    }
}

/// Messages, and end to end the bytes that they carry.
pub(super) struct Batch<Message> {
    pub messages: Vec<Message>,
    pub bytes: Vec<u8>,
    /// Whether the main thread is to be woken once these orders are done, or for these events.
    /// Waking it costs more than a request does, and most writes need nothing more from it.
    pub is_urgent: bool,
}

impl<Message> Default for Batch<Message> {
    /// With room for a few dozen short requests or replies.
    fn default() -> Self {
        Self {
            messages: Vec::with_capacity(64),
            bytes: Vec::with_capacity(4 << 10),
            is_urgent: false,
        }
    }
}

/// What is on its way to or from one thread.
#[derive(Default)]
pub(super) struct Gauges {
    /// The RAM of the batches that have been posted in each direction, and not yet dealt with.
    pub order_bytes: AtomicUsize,
    pub event_bytes: AtomicUsize,
    pub handshakes: AtomicUsize,
}
