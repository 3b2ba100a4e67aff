//! Clients that all do the same kind of work, at the same speed.

use std::thread::{Scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use socket2::SockRef;

use crate::support::{Client, Server};
use crate::work::{Exchange, Work};

const MOST_CLIENTS: usize = 400;
/// The most for one client's batch, which may be one request or one value. That is never an oversized one.
const LARGEST_BATCH: usize = 47 << 20;
const MOST_VALUES_PER_BATCH: usize = 2000;
const STALL: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug)]
enum Speed {
    Fast,
    /// It pauses ten times in each batch.
    Slow,
    /// It pauses once, for as long.
    Stalling,
}

impl Speed {
    /// Call before the step at `index` of `count`.
    fn pause(self, index: usize, count: usize) {
        match self {
            Self::Slow if index.is_multiple_of(count.div_ceil(10)) => sleep(STALL / 10),
            Self::Stalling if index == count / 2 => sleep(STALL),
            _ => {}
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Crowd {
    work: Work,
    clients: usize,
    value_bytes: usize,
    values: usize,
    sends: Speed,
    reads: Speed,
}

/// Each order of magnitude is as likely as any other.
fn spread(random: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(random.f64())).round() as usize
}

impl Crowd {
    /// One whose clients' batches have up to `bytes` of values in all.
    pub fn draw(random: &mut Rng, bytes: usize) -> Self {
        let clients = spread(random, 1, MOST_CLIENTS);
        let batch_bytes = (bytes / clients).min(LARGEST_BATCH);
        // Few clients have room for huge values, so a quarter of all crowds take the biggest they can.
        let least = if random.u8(..4) == 0 { batch_bytes / 4 } else { 64 };
        let value_bytes = spread(random, least, batch_bytes);
        let speeds = [Speed::Fast, Speed::Fast, Speed::Slow, Speed::Stalling];
        Self {
            work: random.choice(Work::ALL).unwrap(),
            clients,
            value_bytes,
            values: (batch_bytes / value_bytes)
                .min(MOST_VALUES_PER_BATCH)
                .min(bytes / clients / 2000),
            sends: random.choice(speeds).unwrap(),
            reads: random.choice(speeds).unwrap(),
        }
    }

    /// Each client sends a whole batch before it reads, and does so again until the mix `ends`.
    pub fn start<'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        server: &Server,
        index: usize,
        random: &mut Rng,
        ends: Instant,
    ) {
        for number in 0..self.clients {
            let name = format!("{index}:{number}");
            let mut random = random.fork();
            let mut client = self.connect(server);
            let mut listeners = Vec::new();
            if let Work::Messages = self.work {
                listeners.resize_with(3, || self.connect(server));
                listeners.iter_mut().for_each(|it| drop(it.run(&format!("SUBSCRIBE {name}"))));
            }
            scope.spawn(move || {
                loop {
                    let batch = self.work.batch(&name, self.values, self.value_bytes, &mut random);
                    self.send(&mut client, &batch);
                    self.read(&mut client, &mut listeners, &batch);
                    if Instant::now() >= ends {
                        break;
                    }
                }
            });
        }
    }

    fn connect(self, server: &Server) -> Client {
        let client = server.client();
        if !matches!(self.reads, Speed::Fast) {
            SockRef::from(client.stream()).set_recv_buffer_size(64 << 10).unwrap();
        }
        client
    }

    fn send(self, client: &mut Client, batch: &[Exchange]) {
        let bytes = batch.iter().map(|it| &it.request[..]).collect::<Vec<_>>().concat();
        for (index, piece) in bytes.chunks(bytes.len().div_ceil(10)).enumerate() {
            self.sends.pause(index, 10);
            client.send_raw(piece);
        }
    }

    fn read(self, client: &mut Client, listeners: &mut [Client], batch: &[Exchange]) {
        for (index, exchange) in batch.iter().enumerate() {
            self.reads.pause(index, batch.len());
            exchange.check(client.receive());
        }
        for listener in listeners {
            batch.iter().for_each(|exchange| exchange.check_message(&listener.receive()));
        }
    }
}
