//! Which history the data belongs to, how far along it is, and who can catch up from the backlog.
//!
//! Invariant: while there is a backlog, every change to the data is in the stream. Whatever breaks
//! that must call [`History::forget`].

use std::ops::Range;

use super::backlog::Backlog;
use crate::config::Config;
use crate::resp::Reply;
use crate::spool::{DiskReader, Spool};

/// A replica that is behind by less than this is fed from RAM, whatever `repl-backlog-size` says. It
/// covers a burst of writes.
const BURST_BYTES: usize = 4 << 20;
/// With VM on, the burst has no more than this share of the limit. A small limit leaves no values to
/// make way for it.
const BURST_SHARE: usize = 16;
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// The data as it is after `offset` bytes of the history `id`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    pub id: String,
    pub offset: u64,
}

pub struct History {
    now: Position,
    /// Where this history branched off another, at a failover.
    origin: Option<Position>,
    backlog: Option<Backlog>,
    spool: Spool,
    /// All but this much of the backlog moves to disk.
    in_ram_bytes: usize,
    random: fastrand::Rng,
}

impl History {
    pub fn new(random: fastrand::Rng) -> Self {
        let now = Position { id: String::new(), offset: 0 };
        let spool = Spool::new("The backlog, for which repl-backlog-disk-size is the limit,");
        let mut history =
            Self { now, origin: None, backlog: None, spool, in_ram_bytes: usize::MAX, random };
        history.forget();
        history
    }

    pub fn now(&self) -> &Position {
        &self.now
    }

    pub fn origin(&self) -> Option<&Position> {
        self.origin.as_ref()
    }

    #[inline]
    pub fn is_recording(&self) -> bool {
        self.backlog.is_some()
    }

    /// The offsets that the backlog has.
    pub fn held(&self) -> Option<Range<u64>> {
        self.backlog.as_ref().map(|backlog| backlog.start()..self.now.offset)
    }

    pub fn heap_bytes(&self) -> usize {
        self.backlog.as_ref().map_or(0, Backlog::heap_bytes)
    }

    pub fn start_recording(&mut self) {
        self.backlog.get_or_insert_with(|| Backlog::starting_at(self.now.offset, &self.spool));
    }

    /// Stops recording, under an id that nobody has.
    pub fn forget(&mut self) {
        self.now.id = self.new_id();
        self.origin = None;
        self.backlog = None;
    }

    /// For a full sync. A primary that names no position starts a history that only we know.
    pub fn restart_at(&mut self, position: Option<Position>) {
        self.forget();
        if let Some(position) = position {
            self.now = position;
        }
        self.start_recording();
    }

    /// Goes on under `id`, or under a new one. The past is still shared with the old id.
    pub fn branch(&mut self, id: Option<String>) {
        self.origin = self.is_recording().then(|| self.now.clone());
        self.now.id = id.unwrap_or_else(|| self.new_id());
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if let Some(backlog) = &mut self.backlog {
            backlog.append(bytes);
            self.now.offset += bytes.len() as u64;
            backlog.move_to_disk(self.now.offset.saturating_sub(self.in_ram_bytes as u64));
        }
    }

    /// Moves all of `commands` to the backlog. Returns false if some could not be read.
    #[must_use]
    pub fn take_all(&mut self, commands: &mut Reply) -> bool {
        let is_whole = commands.visit(0..commands.len(), |piece| self.append(piece)).is_ok();
        commands.clear();
        commands.shrink(KEPT_BUFFER_BYTES);
        is_whole
    }

    /// Whether the backlog leads from `position` to the present.
    pub fn continues(&self, position: &Position) -> bool {
        let precedes = |end: &Position| position.id == end.id && position.offset <= end.offset;
        self.held().is_some_and(|held| held.start <= position.offset)
            && (precedes(&self.now) || self.origin.as_ref().is_some_and(precedes))
    }

    /// Keeps the last `size` bytes, and all from the offset that is still `needed`.
    pub fn trim(&mut self, size: usize, needed: Option<u64>) {
        let first = self.now.offset.saturating_sub(size as u64).min(needed.unwrap_or(u64::MAX));
        if let Some(backlog) = &mut self.backlog {
            backlog.forget_before(first);
        }
    }

    /// Call now and then. It also lets a disk that has refused the backlog be tried again.
    pub fn configure(&mut self, config: &Config) {
        let share = if config.vm_enabled { config.vm_max_memory / BURST_SHARE } else { usize::MAX };
        self.in_ram_bytes = config.repl_backlog_size.max(BURST_BYTES.min(share));
        self.spool.set_place(&config.dir, config.repl_backlog_disk_size);
        self.spool.tick();
    }

    pub fn disk_bytes(&self) -> u64 {
        self.backlog.as_ref().map_or(0, Backlog::disk_bytes)
    }

    pub(super) fn disk_reader(&self, offset: u64, length: usize) -> Option<DiskReader> {
        self.backlog.as_ref()?.disk_reader(offset, length)
    }

    /// How much of the stream from `offset` on is in RAM.
    pub fn bytes_in_ram_from(&self, offset: u64) -> usize {
        let start = self.backlog.as_ref().map_or(self.now.offset, Backlog::start_in_ram);
        (self.now.offset - offset.max(start)) as usize
    }

    pub(super) fn read(&self, offset: u64) -> Option<&[u8]> {
        self.backlog.as_ref()?.read(offset)
    }

    fn new_id(&mut self) -> String {
        (0..40).map(|_| self.random.digit(16)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_shared_past_is_continued() {
        let mut history = History::new(fastrand::Rng::with_seed(1));
        assert!(!history.continues(&history.now().clone()));
        let old = |offset| Position { id: "old".into(), offset };
        history.restart_at(Some(old(100)));
        history.append(&[0; 10]);
        history.branch(None);
        history.append(&[0; 10]);
        let new = Position { id: history.now().id.clone(), offset: 120 };
        let answers = [99, 100, 110, 111].map(|offset| history.continues(&old(offset)));
        assert_eq!(answers, [false, true, true, false]);
        assert!(history.continues(&new));
        assert!(!history.continues(&Position { offset: 121, ..new.clone() }));
        history.forget();
        history.start_recording();
        assert!(!history.continues(&new));
    }
}
