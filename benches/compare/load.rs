//! The load generator: one thread, many connections, each sending a batch and awaiting its replies.
//!
//! It shares the machine with the server, so it allocates nothing per request and makes one write
//! and, as a rule, one read per batch.

use std::collections::VecDeque;
use std::io::{ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use mio::{Events, Interest, Poll, Token};

use crate::interrupt;
use crate::link::Link;
use crate::server::Server;
use crate::wire::{Inbox, Protocol, Reply};

/// A server that is silent for this long has hung.
pub const STALL_LIMIT: Duration = Duration::from_secs(120);

pub trait Workload {
    /// What it takes to judge a request's reply.
    type Ticket;

    /// Appends the next request, unless the work is done.
    fn request(&mut self, out: &mut Vec<u8>) -> Option<Self::Ticket>;

    /// Fails on a wrong reply. Returns false if it does not count as served, such as a miss that
    /// this server is allowed.
    fn check(&mut self, ticket: Self::Ticket, reply: Reply<'_>) -> Result<bool>;
}

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub connections: usize,
    /// Requests per batch.
    pub depth: usize,
    /// Sleep before each batch. It holds up every connection, so use only one.
    pub pause: Duration,
    pub until: Until<'a>,
}

#[derive(Clone, Copy)]
pub enum Until<'a> {
    Done,
    Elapsed(Duration),
    Raised(&'a AtomicBool),
}

pub struct Outcome {
    /// Requests served, misses apart.
    pub served: u64,
    pub misses: u64,
    pub elapsed: Duration,
    /// Microseconds from sending a batch to reading each reply.
    pub latency: Histogram<u64>,
    /// The server's, up to the end of the load.
    pub peak_rss_bytes: u64,
    server_cpu: Duration,
    main_thread_cpu: Duration,
    disk_bytes_read: u64,
    disk_reads: u64,
}

impl Outcome {
    pub fn thousands_per_second(&self) -> f64 {
        self.served as f64 / self.elapsed.as_secs_f64() / 1e3
    }

    pub fn percentiles_ms(&self) -> [f64; 3] {
        percentiles_ms(&self.latency)
    }

    pub fn cpu_micros_per_request(&self) -> f64 {
        self.server_cpu.as_secs_f64() * 1e6 / self.served as f64
    }

    pub fn thousands_of_disk_reads_per_second(&self) -> f64 {
        self.disk_reads as f64 / self.elapsed.as_secs_f64() / 1e3
    }

    pub fn main_thread_micros_per_request(&self) -> f64 {
        self.main_thread_cpu.as_secs_f64() * 1e6 / self.served as f64
    }

    pub fn disk_bytes_per_request(&self) -> f64 {
        self.disk_bytes_read as f64 / self.served as f64
    }
}

impl Load<'_> {
    /// Fifty connections at full speed, until the workload is done.
    pub const fn pipelined(depth: usize) -> Self {
        Self { connections: 50, depth, pause: Duration::ZERO, until: Until::Done }
    }

    /// One connection, so that requests arrive in order.
    pub const fn ordered(depth: usize) -> Self {
        Self { connections: 1, ..Self::pipelined(depth) }
    }

    /// Warms up for half of `time`, then measures for `time`.
    pub fn measure(
        self,
        server: &Server,
        work: &mut impl Workload,
        time: Duration,
    ) -> Result<Outcome> {
        let (mut poll, mut connections) = self.connect(server)?;
        let mut run_for = |time| {
            Self { until: Until::Elapsed(time), ..self }.drive(
                server,
                work,
                &mut poll,
                &mut connections,
            )
        };
        run_for(time / 2)?;
        run_for(time)
    }

    /// Keeps this load up on a second thread for as long as `foreground` runs.
    pub fn during<T>(
        self,
        server: &Server,
        work: &mut (impl Workload + Send),
        foreground: impl FnOnce() -> Result<T>,
    ) -> Result<(Outcome, T)> {
        beside(|stop| Load { until: Until::Raised(stop), ..self }.run(server, work), foreground)
    }

    pub fn run(self, server: &Server, work: &mut impl Workload) -> Result<Outcome> {
        let (mut poll, mut connections) = self.connect(server)?;
        self.drive(server, work, &mut poll, &mut connections)
    }

    fn connect<Ticket>(self, server: &Server) -> Result<(Poll, Vec<Connection<Ticket>>)> {
        let poll = Poll::new()?;
        let open = |index| Connection::open(server, &poll, Token(index));
        let connections = (0..self.connections).map(open).collect::<Result<_>>()?;
        Ok((poll, connections))
    }

    fn drive<W: Workload>(
        self,
        server: &Server,
        work: &mut W,
        poll: &mut Poll,
        connections: &mut [Connection<W::Ticket>],
    ) -> Result<Outcome> {
        let mut outcome = Outcome {
            served: 0,
            misses: 0,
            elapsed: Duration::ZERO,
            latency: microsecond_histogram()?,
            peak_rss_bytes: 0,
            server_cpu: server.cpu_time()?,
            main_thread_cpu: server.main_thread_time()?,
            disk_bytes_read: server.disk_bytes_read()?,
            disk_reads: server.reads_of_its_disk(),
        };
        let start = Instant::now();
        let mut busy = 0;
        for connection in &mut *connections {
            busy += usize::from(connection.send_batch(&self, work)?);
        }
        let mut events = Events::with_capacity(self.connections);
        while busy > 0 {
            let polled = poll.poll(&mut events, Some(STALL_LIMIT));
            interrupt::check()?;
            match polled {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            ensure!(!events.is_empty(), "no reply for {STALL_LIMIT:?}");
            let is_over = match self.until {
                Until::Done => false,
                Until::Elapsed(time) => start.elapsed() >= time,
                Until::Raised(flag) => flag.load(Ordering::Relaxed),
            };
            for event in &events {
                let connection = &mut connections[event.token().0];
                connection.flush()?;
                let is_answered = event.is_readable() && connection.receive(work, &mut outcome)?;
                if is_answered && (is_over || !connection.send_batch(&self, work)?) {
                    busy -= 1;
                }
                ensure!(!event.is_read_closed(), "the server closed the connection");
            }
        }
        outcome.elapsed = start.elapsed();
        outcome.server_cpu = server.cpu_time()? - outcome.server_cpu;
        outcome.main_thread_cpu = server.main_thread_time()? - outcome.main_thread_cpu;
        outcome.disk_bytes_read = server.disk_bytes_read()? - outcome.disk_bytes_read;
        outcome.disk_reads = server.reads_of_its_disk() - outcome.disk_reads;
        outcome.peak_rss_bytes = server.peak_rss_within_bound()?;
        Ok(outcome)
    }
}

/// Runs `background` on a second thread, and raises its flag when `foreground` has ended.
pub fn beside<B: Send, T>(
    background: impl FnOnce(&AtomicBool) -> Result<B> + Send,
    foreground: impl FnOnce() -> Result<T>,
) -> Result<(B, T)> {
    let stop = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let background = scope.spawn(|| background(&stop));
        let result = foreground();
        stop.store(true, Ordering::Relaxed);
        Ok((background.join().expect("background work does not panic")?, result?))
    })
}

pub fn microsecond_histogram() -> Result<Histogram<u64>> {
    Ok(Histogram::new_with_max(3_600_000_000, 2)?)
}

/// p50, p99 and p99.9.
pub fn percentiles_ms(micros: &Histogram<u64>) -> [f64; 3] {
    [0.5, 0.99, 0.999].map(|quantile| micros.value_at_quantile(quantile) as f64 / 1e3)
}

struct Connection<Ticket> {
    socket: Link,
    protocol: Protocol,
    batch: Vec<u8>,
    bytes_sent: usize,
    sent_at: Instant,
    tickets: VecDeque<Ticket>,
    inbox: Inbox,
}

impl<Ticket> Connection<Ticket> {
    fn open(server: &Server, poll: &Poll, token: Token) -> Result<Self> {
        let mut link = Link::open(server)?;
        poll.registry().register(
            &mut link.socket,
            token,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(Self {
            socket: link,
            protocol: server.contender.protocol(),
            batch: Vec::new(),
            bytes_sent: 0,
            sent_at: Instant::now(),
            tickets: VecDeque::new(),
            inbox: Inbox::default(),
        })
    }

    /// Returns whether there was anything to send.
    fn send_batch(
        &mut self,
        load: &Load,
        work: &mut impl Workload<Ticket = Ticket>,
    ) -> Result<bool> {
        std::thread::sleep(load.pause);
        self.batch.clear();
        self.bytes_sent = 0;
        self.tickets.extend((0..load.depth).map_while(|_| work.request(&mut self.batch)));
        self.sent_at = Instant::now();
        self.flush()?;
        Ok(!self.tickets.is_empty())
    }

    fn flush(&mut self) -> Result<()> {
        while self.bytes_sent < self.batch.len() {
            match self.socket.write(&self.batch[self.bytes_sent..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                count => self.bytes_sent += count?,
            }
        }
        Ok(())
    }

    /// Returns whether the batch's last reply came.
    fn receive(
        &mut self,
        work: &mut impl Workload<Ticket = Ticket>,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        let awaited = self.tickets.len();
        let mut may_have_more = true;
        while may_have_more {
            may_have_more = match self.inbox.fill(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                is_full => is_full?,
            };
            while let Some(reply) = self.inbox.next(self.protocol)? {
                let ticket = self.tickets.pop_front().context("a reply to no request")?;
                let is_served = work.check(ticket, reply)?;
                outcome.served += u64::from(is_served);
                outcome.misses += u64::from(!is_served);
            }
        }
        let answered = (awaited - self.tickets.len()) as u64;
        if answered > 0 {
            outcome
                .latency
                .saturating_record_n(self.sent_at.elapsed().as_micros() as u64, answered);
        }
        Ok(answered > 0 && self.tickets.is_empty())
    }
}
