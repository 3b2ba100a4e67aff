//! One task that owns the engine and steers every socket, and works in rounds.
//!
//! A round takes the workers' results, reads from each ready socket and runs what came, hands new
//! jobs to the workers, and sends replies. So hand-offs and wake-ups go in batches.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, Sleep};

use super::listener::Listeners;
use super::primary::Connector;
use super::resident::ResidentWatch;
use super::signals::Signals;
use super::sockets::{ACCEPTS_PER_ROUND, Sockets};
use super::threads::Threads;
use super::{ServerError, leftovers, runtime, swap_path};
use crate::config::Config;
use crate::engine::{ClientId, Engine};
use crate::filesystem::{Files, folder_of};
use crate::logging::LogHandle;
use crate::process::{OomScore, raise_descriptor_limit};
use crate::tls::Tls;
use crate::vm::Workers;

/// For listeners, the swap file, logs and persistence.
const RESERVED_DESCRIPTORS: usize = 32;
/// For its runtime, and the files of its TLS leftovers.
const DESCRIPTORS_PER_SOCKET_THREAD: usize = 8;
/// Busy socket threads must not keep the rest of a round from running.
const EVENT_GROUPS_PER_ROUND: usize = 4;
/// A backlog of workers' results holds clients up for about this long at a time.
const RESULTS_TIME: Duration = Duration::from_millis(1);

pub(super) struct EventLoop {
    engine: Engine,
    workers: Option<Workers>,
    sockets: Rc<Sockets>,
    connector: Connector,
    /// False from a failure to accept, such as for want of descriptors, until the next tick.
    is_accepting: bool,
    /// To be read from in the next round.
    ready: Vec<ClientId>,
    /// To be written to at the next flush.
    touched: Vec<ClientId>,
    ticker: Interval,
    /// For the engine's deadlines that fall between ticks.
    alarm: Pin<Box<Sleep>>,
    tls_reloaded_at: Instant,
    oom_score: OomScore,
    resident_watch: ResidentWatch,
    signals: Signals,
    log: Option<LogHandle>,
}

impl EventLoop {
    pub async fn run(
        mut engine: Engine,
        listeners: Listeners,
        signals: Signals,
        log: Option<LogHandle>,
        on_ready: Box<dyn FnOnce()>,
    ) -> Result<(), ServerError> {
        let waker = runtime::current_waker().await;
        let workers = (engine.store().vm())
            .map(|vm| Workers::start(engine.config().vm_max_threads, vm.disk(), &waker))
            .transpose()?;
        engine.start_persistence(Files::default(), waker.clone())?;
        let connector = Connector::new(waker.clone());
        let sockets =
            Rc::new(Sockets::new(listeners, start_threads(engine.config(), &waker)?, waker));
        // The engine is never dropped, and must not keep the listeners from being.
        let shared = Rc::downgrade(&sockets);
        engine.set_socket_poller(Box::new(move |engine, caller| {
            if let Some(sockets) = shared.upgrade() {
                sockets.poll_during_script(engine, caller);
            }
        }));
        let mut this = Self {
            ticker: ticker(engine.config()),
            alarm: Box::pin(tokio::time::sleep(Duration::ZERO)),
            engine,
            workers,
            sockets,
            connector,
            is_accepting: true,
            ready: Vec::new(),
            touched: Vec::new(),
            tls_reloaded_at: Instant::now(),
            oom_score: OomScore::default(),
            resident_watch: ResidentWatch::new(),
            signals,
            log,
        };
        this.fit_descriptor_limit();
        this.serve_while(Engine::is_loading).await;
        if !this.engine.is_stopped() {
            let addresses = this.sockets.listeners.addresses().join(", ");
            tracing::info!("Ready to accept connections on {addresses}");
            on_ready();
        }
        this.serve_while(|_| true).await;
        let fatal = this.engine.take_fatal_error();
        // The system takes memory back far quicker than freeing each key would.
        std::mem::forget(this.engine);
        fatal.map_or(Ok(()), |error| Err(error.into()))
    }

    async fn serve_while(&mut self, holds: fn(&Engine) -> bool) {
        while holds(&self.engine) && !self.engine.is_stopped() {
            poll_fn(|cx| self.round(cx)).await;
            tokio::task::yield_now().await;
        }
    }

    /// Ready if another round should follow without waiting for anything.
    fn round(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.engine.read_clock();
        self.take_signals(cx);
        let has_more_results = self.take_results();
        self.engine.resume();
        self.flush_early();
        let has_more_to_accept = self.accept(cx);
        let has_more_handshakes = self.advance_handshakes();
        self.engine.note_handshakes(self.sockets.handshake_count());
        let mut ready = std::mem::take(&mut self.ready);
        ready.extend(self.sockets.wakeups.take());
        let mut unread = &ready[..];
        while !unread.is_empty() {
            unread = &unread[self.sockets.receive(&mut self.engine, unread, true)..];
            self.flush_early();
        }
        let has_more_events = self.take_events();
        self.apply_new_config();
        while self.ticker.poll_tick(cx).is_ready() {
            self.is_accepting = true;
            self.engine.tick();
            self.sockets.handshakes.borrow_mut().close_overdue();
            leftovers::tend();
            self.reload_tls_if_due();
            self.oom_score.adjust(self.engine.config());
        }
        if let Some((id, stream)) = self.connector.poll(&mut self.engine) {
            self.sockets.attach(id, stream);
            self.ready.push(id);
        }
        let disable_thp = self.engine.config().disable_thp;
        self.resident_watch.look(self.engine.store_mut(), disable_thp);
        let has_more_work = self.engine.work();
        self.flush();
        self.ready.sort_unstable();
        self.ready.dedup();
        let is_busy = has_more_work
            || has_more_results
            || has_more_to_accept
            || has_more_handshakes
            || has_more_events
            || self.sockets.has_held_events()
            || !self.ready.is_empty()
            || self.engine.has_runnable()
            || self.set_alarm(cx).is_ready();
        if is_busy || self.engine.is_stopped() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn set_alarm(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // A tick comes before any later deadline, and its round looks again.
        let wait = self.engine.time_to_deadline().filter(|&wait| wait <= self.ticker.period());
        let Some(wait) = wait else { return Poll::Pending };
        self.alarm.as_mut().reset(Instant::now() + wait);
        self.alarm.as_mut().poll(cx)
    }

    fn take_signals(&mut self, cx: &mut Context<'_>) {
        while let Some(options) = self.signals.take(cx, self.engine.config()) {
            self.engine.shut_down(&options);
        }
    }

    /// Returns whether more may be waiting.
    fn take_results(&mut self) -> bool {
        let Some(workers) = &mut self.workers else { return false };
        self.engine.surroundings.queues = workers.queue_lengths();
        let mut started = None;
        while let Some(done) = workers.next_finished() {
            let started = *started.get_or_insert_with(Instant::now);
            self.engine.complete(done);
            if started.elapsed() > RESULTS_TIME {
                return true;
            }
        }
        false
    }

    /// Returns whether more connections may be waiting.
    fn accept(&mut self, cx: &mut Context<'_>) -> bool {
        for _ in 0..ACCEPTS_PER_ROUND {
            if !self.is_accepting || self.engine.is_loading_briefly() {
                return false;
            }
            match self.sockets.listeners.poll_accept(cx, self.engine.config()) {
                Poll::Pending => return false,
                Poll::Ready(Ok(Some(accepted))) => {
                    self.ready.extend(self.sockets.add(&mut self.engine, accepted));
                }
                Poll::Ready(Ok(None)) => {}
                Poll::Ready(Err(error)) => {
                    tracing::warn!("Could not accept a connection: {error}");
                    self.is_accepting = false;
                }
            }
        }
        true
    }

    /// Returns whether more are ready to go on.
    fn advance_handshakes(&mut self) -> bool {
        let mut handshakes = self.sockets.handshakes.borrow_mut();
        for (stream, peer) in handshakes.advance_ready() {
            self.ready.extend(self.sockets.admit(&mut self.engine, stream, peer));
        }
        handshakes.has_ready()
    }

    /// Takes what the socket threads report, and runs what came. Returns whether there may be more.
    fn take_events(&mut self) -> bool {
        self.sockets.has_threads()
            && (0..EVENT_GROUPS_PER_ROUND).all(|_| {
                let has_more = self.sockets.take_events(&mut self.engine, None);
                self.flush_early();
                has_more
            })
    }

    fn reload_tls_if_due(&mut self) {
        let interval = Duration::from_secs(self.engine.config().tls_auto_reload_interval);
        if interval.is_zero() || self.tls_reloaded_at.elapsed() < interval {
            return;
        }
        self.tls_reloaded_at = Instant::now();
        match Tls::load(self.engine.config()) {
            Ok(tls) => self.engine.surroundings.tls = tls,
            Err(error) => tracing::warn!("Keeping the TLS files that were read before: {error}"),
        }
    }

    /// Replies that need a sync wait for the end of the round, so that one serves them all.
    fn flush_early(&mut self) {
        if self.engine.is_awaiting_sync() { self.submit_jobs() } else { self.flush() }
    }

    fn submit_jobs(&mut self) {
        if let Some(workers) = &mut self.workers {
            self.engine.take_jobs().for_each(|job| workers.submit(job));
        }
    }

    fn flush(&mut self) {
        self.submit_jobs();
        self.send_replies();
        // Writers can add more between two flushes than one write carries to a replica.
        while self.engine.can_feed_stream() {
            self.send_replies();
        }
    }

    fn send_replies(&mut self) {
        let mut touched = std::mem::take(&mut self.touched);
        self.engine.commit_writes(&mut touched);
        for id in touched.drain(..) {
            if self.sockets.send(&mut self.engine, id, true) {
                self.ready.push(id);
            }
        }
        self.touched = touched;
        self.sockets.post_orders();
    }

    fn apply_new_config(&mut self) {
        let Some(config) = self.engine.take_new_config() else { return };
        if let Some(log) = &self.log {
            log.configure(config);
        }
        if tick_period(config) != self.ticker.period() {
            self.ticker = ticker(config);
        }
        self.fit_descriptor_limit();
    }

    fn fit_descriptor_limit(&mut self) {
        let configured = self.engine.config().maxclients;
        let wanted =
            if configured == 0 { usize::MAX } else { configured }.min(ClientId::MOST_AT_ONCE);
        // Each worker has one for its io_uring.
        let reserved = RESERVED_DESCRIPTORS
            + self.workers.as_ref().map_or(0, |it| it.queue_lengths().threads)
            + (self.engine.config().io_threads as usize - 1) * DESCRIPTORS_PER_SOCKET_THREAD;
        let allowed = raise_descriptor_limit(wanted + reserved).saturating_sub(reserved).max(1);
        let before = std::mem::replace(&mut self.engine.surroundings.most_clients, allowed);
        if allowed < configured && allowed != before {
            tracing::warn!(
                "The limit on open files allows only {allowed} clients. Raise it with `ulimit -n` to serve more."
            );
        }
    }
}

fn start_threads(config: &Config, event_loop: &Waker) -> io::Result<Option<Threads>> {
    let count = config.io_threads as usize;
    let path = swap_path(config);
    let spill_folder = config.vm_enabled.then(|| folder_of(&path));
    if let Some(folder) = spill_folder {
        leftovers::spill_to(folder, count);
    }
    Threads::start(count - 1, spill_folder, event_loop)
}

fn tick_period(config: &Config) -> Duration {
    Duration::from_secs(1) / config.hz
}

fn ticker(config: &Config) -> Interval {
    let mut ticker = tokio::time::interval(tick_period(config));
    ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticker
}
