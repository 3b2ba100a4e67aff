//! Remembers what was slow: whole commands for SLOWLOG, and spikes for LATENCY.

use std::collections::{BTreeMap, VecDeque};

use crate::clients::{Client, Delay};
use crate::clock::Now;
use crate::commands::{Flags, Row};
use crate::config::Config;
use crate::resp::{OwnedRequest, Request};
use crate::words::Quoted;

const MOST_LOGGED_WORDS: usize = 32;
const LONGEST_LOGGED_WORD: usize = 128;
/// A shorter wait explains nothing, and so adds no word to the command in the slow log.
const LEAST_NOTED_NANOS: u64 = 1_000_000;
const MOST_SPIKES: usize = 160;

/// How long a command took.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// On the main thread.
    pub nanos: u64,
    /// Of those, in reading the swap file.
    pub blocking_nanos: u64,
    /// Before it ran, while other clients were served.
    pub parked_nanos: u64,
}

pub struct SlowCommand {
    pub serial: i64,
    pub unix_seconds: i64,
    pub micros: u64,
    pub words: OwnedRequest,
    pub address: String,
    pub client_name: String,
}

#[derive(Clone, Copy, Default)]
pub struct Spike {
    pub unix_seconds: i64,
    pub millis: u64,
}

#[derive(Default)]
pub struct Spikes {
    /// The worst of each second, oldest first.
    pub recent: VecDeque<Spike>,
    pub worst_millis: u64,
}

#[derive(Default)]
pub struct Timings {
    /// Newest first.
    pub slow_commands: VecDeque<SlowCommand>,
    /// By the name of the event.
    pub spikes: BTreeMap<&'static str, Spikes>,
    next_serial: i64,
    /// The thresholds. One that is off is `u64::MAX`.
    slow_nanos: u64,
    spike_nanos: u64,
    most_slow_commands: usize,
}

impl Timings {
    pub fn new(config: &Config) -> Self {
        let mut timings = Self::default();
        timings.configure(config);
        timings
    }

    pub fn configure(&mut self, config: &Config) {
        let slow_micros = u64::try_from(config.slowlog_log_slower_than).unwrap_or(u64::MAX);
        self.slow_nanos = slow_micros.saturating_mul(1000);
        self.spike_nanos = match config.latency_monitor_threshold {
            0 => u64::MAX,
            millis => millis.saturating_mul(1_000_000),
        };
        self.most_slow_commands = config.slowlog_max_len;
        self.slow_commands.truncate(self.most_slow_commands);
    }

    #[inline]
    pub fn is_notable(&self, timing: Timing) -> bool {
        timing.nanos >= self.slow_nanos.min(self.spike_nanos)
            || timing.blocking_nanos | timing.parked_nanos > 0
    }

    /// The slow log goes by all that the client waited: `nanos`, and the time that it was parked.
    pub(super) fn note_call(
        &mut self,
        client: &Client,
        row: Row,
        request: Request<'_>,
        nanos: u64,
        delays: &[(Delay, u64)],
        now: Now,
    ) {
        let unix_seconds = now.unix_ms() / 1000;
        let event = if row.has(Flags::FAST) { "fast-command" } else { "command" };
        self.note_event(event, nanos, unix_seconds);
        let mut parked_nanos = 0;
        for &(delay, nanos) in delays {
            self.note_event(delay.event(), nanos, unix_seconds);
            parked_nanos += if delay == Delay::BlockingSwapIn { 0 } else { nanos };
        }
        // EXEC answers only for its own waits, since its commands are logged one by one.
        let nanos = match row.has(Flags::SKIP_SLOWLOG) {
            true if parked_nanos < LEAST_NOTED_NANOS => return,
            true => parked_nanos,
            false => parked_nanos + nanos,
        };
        if nanos < self.slow_nanos {
            return;
        }
        let mut words = abridged(row, request);
        for &(delay, nanos) in delays.iter().filter(|(_, nanos)| *nanos >= LEAST_NOTED_NANOS) {
            let key = client.swap_wait.key().filter(|_| delay != Delay::Throttle);
            let subject = key.map(|key| format!(" of {}", Quoted(key))).unwrap_or_default();
            words.push(format!("({}{subject}: {} usec)", delay.event(), nanos / 1000).as_bytes());
        }
        self.slow_commands.push_front(SlowCommand {
            serial: self.next_serial,
            unix_seconds,
            micros: nanos / 1000,
            words,
            address: client.peer.address.clone(),
            client_name: client.labels.name.text().into(),
        });
        self.next_serial += 1;
        self.slow_commands.truncate(self.most_slow_commands);
    }

    /// Records a spike, if `event` took at least `latency-monitor-threshold`.
    fn note_event(&mut self, event: &'static str, nanos: u64, unix_seconds: i64) {
        if nanos < self.spike_nanos {
            return;
        }
        let spikes = self.spikes.entry(event).or_default();
        let millis = nanos / 1_000_000;
        spikes.worst_millis = spikes.worst_millis.max(millis);
        match spikes.recent.back_mut() {
            Some(last) if last.unix_seconds == unix_seconds => {
                last.millis = last.millis.max(millis)
            }
            _ => spikes.recent.push_back(Spike { unix_seconds, millis }),
        }
        if spikes.recent.len() > MOST_SPIKES {
            spikes.recent.pop_front();
        }
    }
}

fn abridged(row: Row, request: Request<'_>) -> OwnedRequest {
    let kept =
        if request.len() > MOST_LOGGED_WORDS { MOST_LOGGED_WORDS - 1 } else { request.len() };
    let mut words = OwnedRequest::default();
    for word in row.redacted(request).take(kept) {
        match word.split_at_checked(LONGEST_LOGGED_WORD) {
            Some((start, rest @ [_, ..])) => {
                words
                    .push(&[start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat());
            }
            _ => words.push(word),
        }
    }
    if kept < request.len() {
        words.push(format!("... ({} more arguments)", request.len() - kept).as_bytes());
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_spike_of_each_recent_second_is_kept() {
        let mut timings =
            Timings::new(&Config { latency_monitor_threshold: 2, ..Config::default() });
        timings.note_event("event", 90_000_000, 0);
        for second in 1..=MOST_SPIKES as i64 {
            for millis in [1, 5, 3] {
                timings.note_event("event", millis * 1_000_000, second);
            }
        }
        let spikes = &timings.spikes["event"];
        assert_eq!(spikes.recent.iter().map(|it| it.millis).collect::<Vec<_>>(), [5; MOST_SPIKES]);
        assert_eq!(spikes.worst_millis, 90);
    }
}
