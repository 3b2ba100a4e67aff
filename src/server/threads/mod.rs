//! The socket threads of `io-threads`, which make the system calls and run TLS for the main thread.
//!
//! They decide nothing. The main thread orders each read and each write as it would have made it
//! itself, and a thread reports what came of it. Orders and events go in batches.
//!
//! Invariants:
//! - A connection has at most one read and one write under way.
//! - A thread keeps no bytes for a connection. A reply stays with its client until it is reported
//!   as sent, and input joins its client's inbox on arrival. So the budget for buffers sees them all.

mod messages;
mod relay;
mod worker;

use std::io;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, unbounded};

use super::stream::Stream;
use crate::engine::{ClientId, Peer};
pub(super) use messages::Event;
use messages::{Batch, Gauges, Order};
use relay::Outbox;
pub(super) use relay::Relay;
use worker::Setup;

/// The RAM for batches in each direction, which the threads share equally.
const IN_TRANSIT_BYTES: usize = 2 << 20;

/// The threads carry out their last orders, and end, when this is dropped.
pub(super) struct Threads {
    outboxes: Vec<Rc<Outbox>>,
    handles: Vec<JoinHandle<()>>,
    /// Each with the number of its thread.
    events: Receiver<(usize, Batch<Event>)>,
    share_bytes: usize,
}

impl Threads {
    /// `None` if `count` is 0. `spill_folder` is for what TLS connections leave over.
    pub fn start(
        count: usize,
        spill_folder: Option<&Path>,
        event_loop: &Waker,
    ) -> io::Result<Option<Self>> {
        let Some(share_bytes) = IN_TRANSIT_BYTES.checked_div(count) else { return Ok(None) };
        let (event_sender, events) = unbounded();
        let mut this = Self { outboxes: Vec::new(), handles: Vec::new(), events, share_bytes };
        for number in 0..count {
            let (order_sender, orders) = unbounded();
            let gauges = Arc::new(Gauges::default());
            let (handle, waker) = worker::start(Setup {
                number,
                thread_count: count,
                orders,
                events: event_sender.clone(),
                event_loop: event_loop.clone(),
                gauges: Arc::clone(&gauges),
                share_bytes,
                spill_folder: spill_folder.map(Path::to_owned),
            })?;
            this.outboxes.push(Rc::new(Outbox::new(order_sender, waker, gauges, share_bytes)));
            this.handles.push(handle);
        }
        Ok(Some(this))
    }

    pub fn shake_hands(&self, stream: Stream, peer: Peer) -> io::Result<()> {
        let outbox = self.least_busy();
        outbox.push(Order::ShakeHands(stream.pack()?, Box::new(peer)));
        outbox.gauges.handshakes.fetch_add(1, Relaxed);
        Ok(())
    }

    pub fn handshake_count(&self) -> usize {
        self.outboxes.iter().map(|outbox| outbox.gauges.handshakes.load(Relaxed)).sum()
    }

    pub fn attach(&self, id: ClientId, stream: Stream) -> io::Result<Relay> {
        Ok(Relay::new(id, stream.pack()?, self.least_busy()))
    }

    /// Hands the threads the orders that have gathered.
    pub fn post(&self) {
        self.outboxes.iter().for_each(|outbox| outbox.post());
    }

    /// Shows `take` the events of the next batch, each with its bytes. Returns false if there is none.
    pub fn take_batch(&self, mut take: impl FnMut(Event, &[u8])) -> bool {
        for id in self.outboxes.iter().flat_map(|outbox| outbox.take_crowded_out()) {
            take(Event::Writable(id), &[]);
        }
        let Ok((number, batch)) = self.events.try_recv() else { return false };
        let mut bytes = &batch.bytes[..];
        for event in batch.messages {
            let length = if let Event::Received(_, length) = event { length } else { 0 };
            take(event, &bytes[..length]);
            bytes = &bytes[length..];
        }
        let outbox = &self.outboxes[number];
        if outbox.gauges.event_bytes.fetch_sub(batch.bytes.capacity(), Relaxed) >= self.share_bytes
        {
            outbox.waker.wake_by_ref();
        }
        true
    }

    fn least_busy(&self) -> &Rc<Outbox> {
        let load = |it: &&Rc<Outbox>| it.connections.get() + it.gauges.handshakes.load(Relaxed);
        self.outboxes.iter().min_by_key(load).expect("there is a socket thread")
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.outboxes.iter().for_each(|outbox| outbox.push(Order::Stop));
        self.post();
        for handle in self.handles.drain(..) {
            // A panic has ended the process already.
            let _ = handle.join();
        }
    }
}
