//! The counters behind INFO.

use std::collections::{BTreeMap, VecDeque};

use hdrhistogram::Histogram;

use crate::alloc;
use crate::clients::Delay;
use crate::clock::Now;
use crate::commands::Row;

/// Rates are averaged over this many ticks.
const RATE_SAMPLES: usize = 16;
/// Histograms count any longer call, or wait for the swap file, as this long.
const LONGEST_CALL_NANOS: u64 = 1_000_000_000;
const LONGEST_DELAY_NANOS: u64 = 60_000_000_000;

/// Of nanoseconds. It takes 25 kB, so it is made only when there is something to record.
type LazyHistogram = Option<Box<Histogram<u64>>>;

#[inline]
fn record(histogram: &mut LazyHistogram, nanos: u64, longest: u64) {
    if histogram.is_none() {
        *histogram = Histogram::new_with_max(longest, 2).ok().map(Box::new);
    }
    if let Some(histogram) = histogram {
        histogram.saturating_record(nanos);
    }
}

#[derive(Clone, Default)]
pub struct CommandStats {
    pub calls: u64,
    pub nanos: u64,
    pub rejected: u64,
    pub failed: u64,
    pub histogram: LazyHistogram,
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub commands: f64,
    pub input_bytes: f64,
    pub output_bytes: f64,
}

/// Since start-up or CONFIG RESETSTAT.
#[derive(Default)]
pub struct Stats {
    pub connections: u64,
    pub rejected_connections: u64,
    pub query_buffer_disconnections: u64,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    pub commands: u64,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// Times that a socket was read, and written.
    pub reads: u64,
    pub writes: u64,
    /// Those of them that socket threads made.
    pub threaded_reads: u64,
    pub threaded_writes: u64,
    /// Times that a client was parked for its values, and for memory.
    pub parks: u64,
    pub throttles: u64,
    pub peak_bytes: usize,
    pub by_command: Vec<CommandStats>,
    /// By the first word of the error.
    pub errors: BTreeMap<String, u64>,
    /// By [`Delay`].
    delays: [LazyHistogram; 3],
    recent: VecDeque<(u64, Totals)>,
}

impl Stats {
    pub fn new(commands: usize, now: Now) -> Self {
        let mut stats =
            Self { by_command: vec![CommandStats::default(); commands], ..Self::default() };
        stats.tick(now);
        stats
    }

    #[inline]
    pub fn note_call(&mut self, row: Row, nanos: u64, failed: bool, tracks_latency: bool) {
        let stats = &mut self.by_command[usize::from(row.index)];
        stats.calls += 1;
        stats.nanos += nanos;
        stats.failed += u64::from(failed);
        self.commands += 1;
        if tracks_latency {
            record(&mut stats.histogram, nanos, LONGEST_CALL_NANOS);
        }
    }

    pub(super) fn note_delay(&mut self, delay: Delay, nanos: u64) {
        record(&mut self.delays[delay as usize], nanos, LONGEST_DELAY_NANOS);
    }

    /// How long commands have waited for each cause that there has been, by its event's name.
    pub fn delays(&self) -> impl Iterator<Item = (&'static str, &Histogram<u64>)> {
        Delay::ALL
            .into_iter()
            .filter_map(|it| Some((it.event(), self.delays[it as usize].as_deref()?)))
    }

    pub fn note_rejection(&mut self, row: Row) {
        self.by_command[usize::from(row.index)].rejected += 1;
    }

    pub fn note_error(&mut self, text: &str) {
        // Scripts make up codes, so only so many get a line of their own, and only plain ones.
        const MOST_CODES: usize = 128;
        let is_plain = |code: &&str| {
            (1..=32).contains(&code.len())
                && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && (self.errors.len() < MOST_CODES || self.errors.contains_key(*code))
        };
        let code = text.split(' ').next().filter(is_plain).unwrap_or("ERR");
        *self.errors.entry(code.to_owned()).or_default() += 1;
    }

    pub fn tick(&mut self, now: Now) {
        self.peak_bytes = self.peak_bytes.max(alloc::used_bytes());
        if self.recent.len() > RATE_SAMPLES {
            self.recent.pop_front();
        }
        let totals = Totals {
            commands: self.commands as f64,
            input_bytes: self.input_bytes as f64,
            output_bytes: self.output_bytes as f64,
        };
        self.recent.push_back((now.steady_ms(), totals));
    }

    pub fn recent_per_second(&self) -> Totals {
        let (Some((start, first)), Some((end, last))) = (self.recent.front(), self.recent.back())
        else {
            return Totals::default();
        };
        let seconds = (end - start).max(1) as f64 / 1000.0;
        Totals {
            commands: (last.commands - first.commands) / seconds,
            input_bytes: (last.input_bytes - first.input_bytes) / seconds,
            output_bytes: (last.output_bytes - first.output_bytes) / seconds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_error_codes_cannot_grow_info_without_end() {
        let mut stats = Stats::default();
        stats.note_error("odd:code\r\n text");
        (0..1000).for_each(|code| stats.note_error(&format!("E{code} text")));
        assert_eq!(stats.errors.len(), 128);
        assert_eq!(stats.errors.values().sum::<u64>(), 1001);
    }
}
