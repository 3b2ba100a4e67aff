//! What has been refused lately, for ACL LOG, and how often, for INFO.

use std::collections::VecDeque;

use super::Reason;

/// An attempt is counted in the entry of an equal one that is this recent, in time and in place.
const GROUPED_MILLIS: i64 = 60_000;
const GROUPED_ENTRIES: usize = 10;
/// Clients choose these texts, so only their start is kept.
const LONGEST_TEXT: usize = 1024;

/// Where a command was when it was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    TopLevel,
    Multi,
    Script,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Attempt {
    pub reason: Reason,
    pub setting: Setting,
    /// The command, key or channel.
    pub object: Box<[u8]>,
    pub username: Box<[u8]>,
}

impl Attempt {
    pub fn new(reason: Reason, setting: Setting, object: &[u8], username: &[u8]) -> Self {
        Self { reason, setting, object: abridged(object), username: abridged(username) }
    }
}

pub struct Entry {
    pub attempt: Attempt,
    pub id: i64,
    pub count: usize,
    /// The line of CLIENT LIST for the last client to make it.
    pub client: Box<[u8]>,
    pub first_unix_ms: i64,
    pub last_unix_ms: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub passwords: u64,
    pub commands: u64,
    pub keys: u64,
    pub channels: u64,
}

#[derive(Default)]
pub struct Log {
    /// Newest first.
    entries: VecDeque<Entry>,
    next_id: i64,
    counts: Counts,
}

impl Log {
    pub fn note(&mut self, attempt: Attempt, client: &str, unix_ms: i64, most_entries: usize) {
        *match attempt.reason {
            Reason::Password => &mut self.counts.passwords,
            Reason::Command => &mut self.counts.commands,
            Reason::Key | Reason::KeyPattern => &mut self.counts.keys,
            Reason::Channel => &mut self.counts.channels,
        } += 1;
        let is_alike = |entry: &Entry| {
            entry.attempt == attempt && (unix_ms - entry.last_unix_ms).abs() <= GROUPED_MILLIS
        };
        let position = self.entries.iter().take(GROUPED_ENTRIES).position(is_alike);
        let client = abridged(client.trim_end().as_bytes());
        let entry = match position.and_then(|position| self.entries.remove(position)) {
            Some(entry) => Entry { count: entry.count + 1, client, last_unix_ms: unix_ms, ..entry },
            None => {
                let id = self.next_id;
                self.next_id += 1;
                Entry {
                    attempt,
                    id,
                    count: 1,
                    client,
                    first_unix_ms: unix_ms,
                    last_unix_ms: unix_ms,
                }
            }
        };
        self.entries.push_front(entry);
        self.entries.truncate(most_entries);
    }

    /// Newest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.iter()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn counts(&self) -> Counts {
        self.counts
    }

    pub fn reset_counts(&mut self) {
        self.counts = Counts::default();
    }
}

fn abridged(text: &[u8]) -> Box<[u8]> {
    text[..text.len().min(LONGEST_TEXT)].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(log: &mut Log, key: &[u8], unix_ms: i64) -> Vec<(i64, usize)> {
        log.note(Attempt::new(Reason::Key, Setting::TopLevel, key, b"alice"), "", unix_ms, 3);
        log.entries().map(|entry| (entry.id, entry.count)).collect()
    }

    #[test]
    fn recent_repeats_are_grouped_and_the_oldest_entries_go() {
        let log = &mut Log::default();
        note(log, b"a", 0);
        note(log, b"b", 0);
        assert_eq!(note(log, b"a", 60_000), [(0, 2), (1, 1)]);
        assert_eq!(note(log, b"b", 60_001), [(2, 1), (0, 2), (1, 1)]);
        assert_eq!(note(log, &[b'c'; 5000], 60_002), [(3, 1), (2, 1), (0, 2)]);
        assert!(log.entries().all(|entry| entry.attempt.object.len() <= LONGEST_TEXT));
        assert_eq!(log.counts(), Counts { keys: 5, ..Counts::default() });
    }
}
