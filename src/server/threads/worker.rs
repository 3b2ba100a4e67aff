//! One socket thread: it carries out orders on the sockets that it has been given.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use tokio::time::{Interval, MissedTickBehavior};

use super::messages::{Batch, Event, Gauges, Order};
use crate::alloc;
use crate::engine::ClientId;
use crate::process::set_thread_patient;
use crate::server::handshakes::Handshakes;
use crate::server::stream::{PackedStream, Stream};
use crate::server::wakeups::Wakeups;
use crate::server::{leftovers, runtime};

/// A connection's reads start small, so that a big request can wait for its turn in its socket.
const SMALLEST_READ: usize = 1 << 10;
/// An inbox that has grown for a big request has this much to spare.
const LARGEST_READ: usize = 64 << 10;
/// Events are posted after this many sockets, so that the main thread works while more are read.
const SOCKETS_PER_ROUND: usize = 64;
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Setup {
    pub number: usize,
    pub thread_count: usize,
    pub orders: Receiver<Batch<Order>>,
    pub events: Sender<(usize, Batch<Event>)>,
    pub event_loop: Waker,
    pub gauges: Arc<Gauges>,
    /// It stops reading while the main thread has yet to take this much.
    pub share_bytes: usize,
    pub spill_folder: Option<PathBuf>,
}

/// Returns the waker by which the thread is told of new orders.
pub(super) fn start(setup: Setup) -> io::Result<(JoinHandle<()>, Waker)> {
    let (announce, started) = bounded(1);
    let handle = alloc::spawn(&format!("io-{}", setup.number + 1), move || {
        alloc::keep_thread_cache_small();
        // Short of cores, it would take the main thread's at each wake-up, and batches would be tiny.
        set_thread_patient(true);
        if let Some(folder) = &setup.spill_folder {
            leftovers::spill_to(folder, setup.thread_count + 1);
        }
        match runtime::build() {
            Err(error) => drop(announce.send(Err(error))),
            Ok(it) => drop(runtime::run(&it, async move {
                let waker = runtime::current_waker().await;
                let _ = announce.send(Ok(waker.clone()));
                Worker::new(setup, waker).run().await;
            })),
        }
    })?;
    Ok((handle, started.recv().map_err(io::Error::other)??))
}

struct Attached {
    id: ClientId,
    stream: Stream,
    waker: Waker,
    read_bytes: usize,
    is_to_be_read: bool,
    /// The main thread waits to hear that the socket has room again.
    is_full: bool,
}

struct Worker {
    setup: Setup,
    /// By their clients' slots.
    attached: Vec<Option<Box<Attached>>>,
    wakeups: Wakeups<ClientId>,
    ready: VecDeque<ClientId>,
    handshakes: Handshakes,
    /// How many of the handshakes in the gauge it has been handed.
    counted_handshakes: usize,
    unposted: Batch<Event>,
    upkeep: Interval,
    is_stopped: bool,
}

impl Worker {
    fn new(setup: Setup, waker: Waker) -> Self {
        let mut upkeep = tokio::time::interval(UPKEEP_EVERY);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            handshakes: Handshakes::new(waker.clone(), setup.thread_count),
            setup,
            attached: Vec::new(),
            wakeups: Wakeups::new(waker),
            ready: VecDeque::new(),
            counted_handshakes: 0,
            unposted: Batch::default(),
            upkeep,
            is_stopped: false,
        }
    }

    async fn run(mut self) {
        while !self.is_stopped {
            poll_fn(|cx| self.round(cx)).await;
            tokio::task::yield_now().await;
        }
        self.attached.into_iter().flatten().for_each(|it| it.stream.close());
    }

    /// Ready if another round should follow without waiting for anything.
    fn round(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        for _ in 0..self.setup.orders.len() {
            let Ok(batch) = self.setup.orders.try_recv() else { break };
            self.obey(batch);
        }
        while self.upkeep.poll_tick(cx).is_ready() {
            self.handshakes.close_overdue();
            leftovers::tend();
        }
        self.advance_handshakes();
        self.ready.extend(self.wakeups.take());
        let may_read = self.setup.gauges.event_bytes.load(Relaxed) < self.setup.share_bytes;
        for _ in 0..SOCKETS_PER_ROUND {
            let has_room = may_read && self.unposted.bytes.len() < LARGEST_READ;
            let Some(id) = self.ready.pop_front_if(|_| has_room) else { break };
            self.with(id, Attached::serve);
        }
        self.post();
        let is_busy = may_read && !self.ready.is_empty() || self.handshakes.has_ready();
        if is_busy || self.is_stopped { Poll::Ready(()) } else { Poll::Pending }
    }

    fn obey(&mut self, batch: Batch<Order>) {
        let mut bytes = &batch.bytes[..];
        for order in batch.messages {
            match order {
                Order::ShakeHands(stream, peer) => {
                    self.counted_handshakes += 1;
                    match stream.unpack() {
                        Ok(stream) => self.handshakes.add(stream, *peer),
                        Err(error) => tracing::warn!("Closing {}: {error}", peer.address),
                    }
                }
                Order::Attach(id, stream) => self.attach(id, *stream),
                Order::Read(id) => {
                    let is_readable = self.with(id, |it, _| {
                        it.is_to_be_read = true;
                        it.stream.is_readable(&it.waker)
                    });
                    self.ready.extend((is_readable == Some(true)).then_some(id));
                }
                Order::Write(id, length) => {
                    self.with(id, |it, events| it.write(&bytes[..length], events));
                    bytes = &bytes[length..];
                }
                Order::Recall(id) => match self.detach(id).map(Stream::pack) {
                    Some(Ok(stream)) => self.unposted.report(Event::Returned(id, stream)),
                    Some(Err(_)) => self.unposted.report(Event::Failed(id)),
                    None => {}
                },
                Order::Close(id) => self.close(id),
                Order::Stop => self.is_stopped = true,
            }
        }
        self.unposted.is_urgent |= batch.is_urgent;
        self.setup.gauges.order_bytes.fetch_sub(batch.bytes.capacity(), Relaxed);
    }

    fn advance_handshakes(&mut self) {
        if self.counted_handshakes == 0 && !self.handshakes.has_ready() {
            return;
        }
        for (stream, peer) in self.handshakes.advance_ready() {
            match stream.pack() {
                Ok(stream) => self.unposted.report(Event::Shaken(stream, Box::new(peer))),
                Err(error) => tracing::warn!("Closing {}: {error}", peer.address),
            }
        }
        let before = std::mem::replace(&mut self.counted_handshakes, self.handshakes.len());
        self.setup.gauges.handshakes.fetch_sub(before - self.counted_handshakes, Relaxed);
    }

    fn attach(&mut self, id: ClientId, stream: PackedStream) {
        let Ok(stream) = stream.unpack() else { return self.unposted.report(Event::Failed(id)) };
        self.attached.resize_with(self.attached.len().max(id.slot() + 1), || None);
        self.attached[id.slot()] = Some(Box::new(Attached {
            id,
            stream,
            waker: self.wakeups.waker_for(id),
            read_bytes: SMALLEST_READ,
            is_to_be_read: false,
            is_full: false,
        }));
    }

    fn detach(&mut self, id: ClientId) -> Option<Stream> {
        Some(self.attached.get_mut(id.slot())?.take_if(|it| it.id == id)?.stream)
    }

    fn close(&mut self, id: ClientId) {
        if let Some(stream) = self.detach(id) {
            stream.close();
        }
    }

    /// If `act` fails, the connection is closed and that is reported.
    fn with<T>(
        &mut self,
        id: ClientId,
        act: impl FnOnce(&mut Attached, &mut Batch<Event>) -> io::Result<T>,
    ) -> Option<T> {
        let attached = self.attached.get_mut(id.slot())?.as_mut().filter(|it| it.id == id)?;
        let outcome = act(attached, &mut self.unposted);
        if outcome.is_err() {
            self.close(id);
            self.unposted.report(Event::Failed(id));
        }
        outcome.ok()
    }

    fn post(&mut self) {
        let is_urgent = std::mem::take(&mut self.unposted.is_urgent);
        let batch =
            (!self.unposted.messages.is_empty()).then(|| std::mem::take(&mut self.unposted));
        alloc::publish();
        if let Some(batch) = batch {
            self.setup.gauges.event_bytes.fetch_add(batch.bytes.capacity(), Relaxed);
            // The main thread keeps its end until this thread has ended.
            let _ = self.setup.events.send((self.setup.number, batch));
        }
        if is_urgent {
            self.setup.event_loop.wake_by_ref();
        }
    }
}

impl Batch<Event> {
    fn report(&mut self, event: Event) {
        self.messages.push(event);
        self.is_urgent = true;
    }
}

impl Attached {
    fn write(&mut self, bytes: &[u8], events: &mut Batch<Event>) -> io::Result<()> {
        let count = self.stream.write(bytes, Some(&self.waker))?.unwrap_or(0);
        // The order says whether this is urgent.
        events.messages.push(Event::Sent(self.id, count));
        self.is_full = count < bytes.len();
        self.report_room(events)
    }

    fn report_room(&mut self, events: &mut Batch<Event>) -> io::Result<()> {
        if self.is_full && self.stream.socket.is_writable(&self.waker)? {
            self.is_full = false;
            events.report(Event::Writable(self.id));
        }
        Ok(())
    }

    /// Call when the socket may have become ready.
    fn serve(&mut self, events: &mut Batch<Event>) -> io::Result<()> {
        self.report_room(events)?;
        if !self.is_to_be_read {
            return Ok(());
        }
        let mut input = Vec::with_capacity(self.read_bytes);
        let Some(count) = self.stream.read(&mut input, Some(&self.waker))? else { return Ok(()) };
        self.is_to_be_read = false;
        self.read_bytes = (4 * count).clamp(SMALLEST_READ, LARGEST_READ);
        events.bytes.extend_from_slice(&input);
        events.report(Event::Received(self.id, count));
        Ok(())
    }
}
