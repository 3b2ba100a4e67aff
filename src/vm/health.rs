//! Whether the swap file can take more, when to try again, and telling the operator once.

use std::io;

use super::job::Claim;
use super::tuning::{PATIENCE_MILLIS, RETRY_MILLIS};
use crate::clock::Now;
use crate::keyspace::{Backing, Entry, Keyspace, PARTS_DATABASE};
use crate::logging::UserData;
use crate::swapfile::{Allocator, ReadError};

/// How long after a failed write the file is kept from growing, where holes can serve.
const AVOID_GROWTH_MILLIS: u64 = 10_000;
/// A state that comes and goes is logged again only after it has stayed away this long.
const QUIET_MILLIS: u64 = 60_000;
/// The operator is told while there is still time to add pages.
const NEARLY_FULL_PERCENT: u64 = 80;
const MOST_LOGGED_KEYS: usize = 100;
const LONGEST_LOGGED_KEY: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileState {
    #[default]
    Sound,
    Full,
    /// Writes have just begun to fail, and the fault may pass.
    Retrying,
    /// Writes have failed for longer than writers can be asked to wait.
    Failing,
}

/// Says whether to log a state: the first time, and again after a quiet spell.
#[derive(Default)]
pub struct Notice {
    last_seen_ms: Option<u64>,
}

impl Notice {
    pub fn is_news(&mut self, now: Now) -> bool {
        let previous = self.last_seen_ms.replace(now.steady_ms());
        previous.is_none_or(|seen| now.steady_ms() - seen > QUIET_MILLIS)
    }
}

struct Full {
    /// The smallest value that found no room. None as big is tried while it is still there.
    smallest_refused: Option<Claim>,
    /// Set when no smaller victim was found either, until the next tick.
    nothing_fits: bool,
    resume_at_free_pages: u64,
}

#[derive(Default)]
pub struct Health {
    full: Option<Full>,
    /// When the present run of failed writes began.
    failing_since_ms: Option<u64>,
    last_failure_ms: Option<u64>,
    nearly_full_notice: Notice,
    full_notice: Notice,
    failing_notice: Notice,
    announce_recovery: bool,
    logged_keys: Vec<(usize, Vec<u8>)>,
}

impl Health {
    pub fn state(&self, now: Now) -> FileState {
        match (self.failing_since_ms, &self.full) {
            (Some(since), _) if now.steady_ms() < since + PATIENCE_MILLIS => FileState::Retrying,
            (Some(_), _) => FileState::Failing,
            (None, Some(_)) => FileState::Full,
            (None, None) => FileState::Sound,
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failing_since_ms.is_some()
    }

    pub(super) fn has_failed_lately(&self, now: Now) -> bool {
        self.has_failed_within(AVOID_GROWTH_MILLIS, now)
    }

    /// Whether the file is full, and would not be with this many free pages.
    pub(super) fn is_room_enough(&self, free_pages: u64) -> bool {
        self.full.as_ref().is_some_and(|full| free_pages >= full.resume_at_free_pages)
    }

    pub(super) fn may_write(&mut self, free_pages: u64, now: Now) -> bool {
        if self.is_room_enough(free_pages) {
            self.full = None;
        }
        let is_backing_off = self.has_failed() && self.has_failed_within(RETRY_MILLIS, now);
        !is_backing_off && self.full.as_ref().is_none_or(|full| !full.nothing_fits)
    }

    #[inline]
    pub(super) fn may_fit(&self, value_bytes: usize) -> bool {
        let refused = self.full.as_ref().and_then(|full| full.smallest_refused);
        refused.is_none_or(|refused| value_bytes < refused.value_bytes)
    }

    /// With nothing left to write, no write will show that a fault has gone, so it is forgotten.
    pub(super) fn note_no_demand(&mut self, is_writing: bool) {
        self.failing_since_ms.take_if(|_| !is_writing);
        self.full.take_if(|full| full.smallest_refused.is_none());
    }

    /// `is_all_out` says that no value is left to write, which is as good as no demand.
    pub(super) fn note_no_victim(&mut self, is_all_out: bool) {
        if is_all_out {
            self.note_no_demand(false);
        }
        if let Some(full) = &mut self.full {
            full.nothing_fits = true;
        }
    }

    pub(super) fn found_no_room(
        &mut self,
        claim: Claim,
        record_bytes: usize,
        pages: &Allocator,
        now: Now,
    ) {
        let geometry = pages.geometry();
        if self.may_fit(claim.value_bytes) {
            // Waiting for a thousandth of the file keeps searches of a full bitmap rare.
            let wanted = geometry.pages_for(record_bytes).max(pages.free_pages() + 1);
            self.full = Some(Full {
                smallest_refused: Some(claim),
                nothing_fits: false,
                resume_at_free_pages: wanted + geometry.pages / 1024,
            });
        }
        if self.full_notice.is_news(now) {
            tracing::warn!(
                "The swap file is full: {} of {} pages are used, and a record of {record_bytes} \
                 bytes does not fit. Values stay in RAM, up to maxmemory, until pages are freed. \
                 Delete keys, or raise vm-pages with CONFIG SET.",
                pages.used_pages(),
                geometry.pages,
            );
        }
    }

    pub(super) fn note_use(&mut self, used_pages: u64, pages: u64, now: Now) {
        let percent = used_pages * 100 / pages;
        if percent >= NEARLY_FULL_PERCENT && self.nearly_full_notice.is_news(now) {
            tracing::warn!(
                "The swap file is {percent}% full: {used_pages} of {pages} pages are used. Raise \
                 vm-pages with CONFIG SET, unless it is meant to fill up, as a cache's is."
            );
        }
    }

    pub(super) fn write_failed(&mut self, error: &io::Error, now: Now) {
        self.failing_since_ms.get_or_insert(now.steady_ms());
        self.last_failure_ms = Some(now.steady_ms());
        if self.failing_notice.is_news(now) {
            self.announce_recovery = true;
            tracing::warn!(
                "Writing to the swap file failed: {error}. Nothing is lost: values stay in RAM, up \
                 to maxmemory, and swapping resumes by itself. Free disk space or check the disk."
            );
        }
    }

    pub(super) fn write_succeeded(&mut self) {
        if self.failing_since_ms.take().is_some() && std::mem::take(&mut self.announce_recovery) {
            tracing::info!("Writing to the swap file works again.");
        }
    }

    pub(super) fn read_failed(&mut self, key: &[u8], database: usize, error: &ReadError) {
        let named = (database, key[..key.len().min(LONGEST_LOGGED_KEY)].to_vec());
        if self.logged_keys.len() < MOST_LOGGED_KEYS && !self.logged_keys.contains(&named) {
            match database {
                PARTS_DATABASE => tracing::warn!(
                    "A part of a big value cannot be read from the swap file: {error}. \
                     `pagedis-swap verify` or a save names its key. Delete or overwrite that, and check the disk."
                ),
                _ => tracing::warn!(
                    "The value of key {} in database {database} cannot be read from the swap file: \
                     {error}. Delete or overwrite the key, and check the disk.",
                    UserData(&named.1),
                ),
            }
            self.logged_keys.push(named);
        }
    }

    /// Lets a full file be tried again: with smaller values, or any if the refused one is gone.
    pub(super) fn tick(&mut self, keyspace: &Keyspace, free_pages: u64) {
        if self.is_room_enough(free_pages) {
            self.full = None;
        }
        if let Some(full) = &mut self.full {
            full.nothing_fits = false;
            full.smallest_refused.take_if(|refused| {
                let is_unchanged = |entry: &Entry| {
                    entry.backing() == Backing::None && entry.value_bytes() >= refused.value_bytes
                };
                keyspace.find(refused.table, refused.hash, is_unchanged).is_none()
            });
        }
    }

    fn has_failed_within(&self, millis: u64, now: Now) -> bool {
        self.last_failure_ms.is_some_and(|failure| now.steady_ms() < failure + millis)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::at;
    use super::*;

    #[test]
    fn a_file_is_failing_only_after_several_retries_and_until_one_succeeds() {
        let mut health = Health::default();
        for millis in (0..PATIENCE_MILLIS).step_by(RETRY_MILLIS as usize) {
            assert!(health.may_write(1, at(millis)));
            health.write_failed(&io::ErrorKind::StorageFull.into(), at(millis));
            assert!(!health.may_write(1, at(millis + 1)));
            assert_eq!(health.state(at(millis)), FileState::Retrying);
        }
        assert_eq!(health.state(at(PATIENCE_MILLIS)), FileState::Failing);
        health.write_succeeded();
        assert_eq!(health.state(at(PATIENCE_MILLIS)), FileState::Sound);
    }
}
