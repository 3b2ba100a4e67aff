//! The main thread's end of a connection whose socket is on a socket thread.

use std::cell::{Cell, RefCell};
use std::io::IoSlice;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use crossbeam_channel::Sender;

use super::messages::{Batch, Gauges, Order};
use crate::alloc;
use crate::engine::ClientId;
use crate::server::stream::PackedStream;

/// A write of up to this size does not wait for room behind long ones. Its copy is smaller than
/// the client itself.
const SHORT_WRITE_BYTES: usize = 1 << 10;
/// A long reply waits until there is room for this much of it. The smallest share holds two.
const LEAST_WRITE_BYTES: usize = 64 << 10;
/// The engine hears at once that more than this has been sent, since it may be waiting for the RAM.
const URGENT_WRITE_BYTES: usize = 16 << 10;

/// The orders for one thread.
pub(super) struct Outbox {
    pub gauges: Arc<Gauges>,
    pub waker: Waker,
    pub connections: Cell<usize>,
    sender: Sender<Batch<Order>>,
    share_bytes: usize,
    unposted: RefCell<Batch<Order>>,
    /// Connections that found no room for a write, oldest first.
    crowded_out: RefCell<Vec<ClientId>>,
}

impl Outbox {
    pub fn new(
        sender: Sender<Batch<Order>>,
        waker: Waker,
        gauges: Arc<Gauges>,
        share_bytes: usize,
    ) -> Self {
        Self {
            gauges,
            waker,
            connections: Cell::new(0),
            sender,
            share_bytes,
            unposted: RefCell::default(),
            crowded_out: RefCell::default(),
        }
    }

    #[inline]
    pub fn push(&self, order: Order) {
        self.unposted.borrow_mut().messages.push(order);
    }

    pub fn post(&self) {
        let mut unposted = self.unposted.borrow_mut();
        if unposted.messages.is_empty() && !unposted.is_urgent {
            return;
        }
        let mut batch = std::mem::take(&mut *unposted);
        batch.is_urgent |= !self.crowded_out.borrow().is_empty();
        self.gauges.order_bytes.fetch_add(batch.bytes.capacity(), Relaxed);
        // The thread frees the batch, which must be counted before that.
        alloc::publish();
        assert!(self.sender.send(batch).is_ok(), "a socket thread has ended");
        self.waker.wake_by_ref();
    }

    /// The connections that have waited for room, if there is some now.
    pub fn take_crowded_out(&self) -> Vec<ClientId> {
        let is_due = !self.crowded_out.borrow().is_empty() && self.room() >= LEAST_WRITE_BYTES;
        if is_due { self.crowded_out.take() } else { Vec::new() }
    }

    fn room(&self) -> usize {
        let taken = self.gauges.order_bytes.load(Relaxed) + self.unposted.borrow().bytes.len();
        self.share_bytes.saturating_sub(taken)
    }

    fn ask_for_answer(&self) {
        self.unposted.borrow_mut().is_urgent = true;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Idle,
    /// The thread has a copy of this many bytes, and has yet to say how many it sent.
    Writing(usize),
    /// It waits for room in the socket, or in the outbox.
    Stalled,
}

pub(in crate::server) struct Relay {
    id: ClientId,
    outbox: Rc<Outbox>,
    output: Output,
    is_reading: bool,
    /// The socket is on its way back to the main thread.
    is_recalled: bool,
}

impl Relay {
    pub(super) fn new(id: ClientId, stream: Box<PackedStream>, outbox: &Rc<Outbox>) -> Self {
        outbox.push(Order::Attach(id, stream));
        outbox.connections.update(|count| count + 1);
        let outbox = Rc::clone(outbox);
        Self { id, outbox, output: Output::Idle, is_reading: false, is_recalled: false }
    }

    #[inline]
    pub fn may_read(&self) -> bool {
        !self.is_reading && !self.is_recalled
    }

    #[inline]
    pub fn read(&mut self) {
        self.is_reading = true;
        self.outbox.push(Order::Read(self.id));
    }

    #[inline]
    pub fn note_received(&mut self) {
        self.is_reading = false;
    }

    /// How many of the client's `unsent` bytes may be written now. If none, an event will follow.
    #[inline]
    pub fn room_for(&mut self, unsent: usize, is_closing: bool) -> usize {
        if is_closing {
            self.outbox.ask_for_answer();
        }
        match self.output {
            _ if self.is_recalled => 0,
            Output::Stalled => 0,
            Output::Writing(length) => {
                if unsent > length {
                    self.outbox.ask_for_answer();
                }
                0
            }
            Output::Idle if unsent <= SHORT_WRITE_BYTES => unsent,
            Output::Idle => {
                let room = self.outbox.room().min(unsent);
                if room < unsent.min(LEAST_WRITE_BYTES) {
                    self.output = Output::Stalled;
                    self.outbox.crowded_out.borrow_mut().push(self.id);
                    self.outbox.ask_for_answer();
                    return 0;
                }
                room
            }
        }
    }

    /// `slices` are the start of the client's `unsent` bytes.
    #[inline]
    pub fn write(&mut self, slices: &[IoSlice<'_>], unsent: usize) {
        let length = slices.iter().map(|slice| slice.len()).sum();
        self.output = Output::Writing(length);
        let mut unposted = self.outbox.unposted.borrow_mut();
        unposted.is_urgent |= length < unsent || length > URGENT_WRITE_BYTES;
        unposted.bytes.reserve(length);
        slices.iter().for_each(|slice| unposted.bytes.extend_from_slice(slice));
        unposted.messages.push(Order::Write(self.id, length));
    }

    #[inline]
    pub fn note_sent(&mut self, count: usize) {
        let is_whole = self.output == Output::Writing(count);
        self.output = if is_whole { Output::Idle } else { Output::Stalled };
    }

    pub fn note_writable(&mut self) {
        self.output = Output::Idle;
    }

    /// Asks for the socket back.
    pub fn recall(&mut self) {
        if !std::mem::replace(&mut self.is_recalled, true) {
            self.outbox.push(Order::Recall(self.id));
        }
    }

    pub fn close(self) {
        self.outbox.push(Order::Close(self.id));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.outbox.connections.update(|count| count - 1);
    }
}
