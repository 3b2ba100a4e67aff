//! A replica's link to its primary: whether it is up, and when to connect again if it is not.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::Progress;
use crate::config::Endpoint;

/// The wait after a failed attempt doubles from the first of these, up to the second.
const RETRY_MILLIS: (u64, u64) = (100, 1000);
/// A full sync costs the primary dearly, so one that keeps failing is tried ever more seldom.
const TRANSFER_RETRY_MILLIS: (u64, u64) = (1000, 300_000);

pub enum LinkState<Id> {
    Down {
        retry_ms: u64,
    },
    /// Leaving this state abandons the attempt.
    Connecting(Arc<Progress>),
    /// The primary is this client, though its dump may still be loading.
    Up(Id),
    /// The primary has sent what cannot be applied. Only REPLICAOF starts it again.
    Stopped,
}

pub struct Link<Id> {
    pub primary: Endpoint,
    pub state: LinkState<Id>,
    /// Why it is not up, as one line.
    pub error: Option<String>,
    /// `None` if it has never been up.
    pub down_since_ms: Option<u64>,
    /// The database that the stream has selected, which a partial resync does not repeat.
    pub database: usize,
    /// A primary from before PSYNC would answer an acknowledgement with an error.
    pub acknowledges: bool,
    /// How far this server's AOF is synced, if it is on.
    pub synced: Option<u64>,
    /// The primary asked for an acknowledgement of this offset before the AOF had synced it.
    pub awaited_sync: Option<u64>,
    failed_attempts: u32,
    failed_transfers: u32,
}

impl<Id: Copy> Link<Id> {
    pub fn new(primary: Endpoint, database: usize) -> Self {
        Self {
            primary,
            state: LinkState::Down { retry_ms: 0 },
            error: None,
            down_since_ms: None,
            database,
            acknowledges: true,
            synced: None,
            awaited_sync: None,
            failed_attempts: 0,
            failed_transfers: 0,
        }
    }

    pub fn client(&self) -> Option<Id> {
        if let LinkState::Up(id) = self.state { Some(id) } else { None }
    }

    /// The attempt's progress, once the primary has agreed to a full sync.
    pub fn transfer(&self) -> Option<&Progress> {
        let LinkState::Connecting(progress) = &self.state else { return None };
        progress.is_transferring.load(Relaxed).then_some(progress)
    }

    /// Returns what the new attempt reports to, if one is due.
    pub fn begin_attempt(&mut self, now_ms: u64) -> Option<Weak<Progress>> {
        matches!(self.state, LinkState::Down { retry_ms } if retry_ms <= now_ms).then(|| {
            let progress = Arc::default();
            let watched = Arc::downgrade(&progress);
            self.state = LinkState::Connecting(progress);
            watched
        })
    }

    pub fn note_up(&mut self, id: Id) {
        self.state = LinkState::Up(id);
        self.error = None;
        self.failed_attempts = 0;
        self.failed_transfers = 0;
    }

    /// Logs a cause only when it is new, since it may come every second for days.
    pub fn note_failure(&mut self, cause: impl Display, now_ms: u64) {
        let (failures, (first, longest)) = match self.transfer() {
            Some(_) => (&mut self.failed_transfers, TRANSFER_RETRY_MILLIS),
            None => (&mut self.failed_attempts, RETRY_MILLIS),
        };
        let wait = (first << (*failures).min(16)).min(longest);
        *failures = failures.saturating_add(1);
        if self.go_down(LinkState::Down { retry_ms: now_ms + wait }, cause, now_ms) {
            let primary = &self.primary;
            let cause = self.error.as_deref().unwrap_or_default();
            tracing::warn!("No link to the primary {primary}, and trying again: {cause}");
        }
    }

    pub fn stop(&mut self, cause: impl Display, now_ms: u64) {
        self.go_down(LinkState::Stopped, format_args!("replication has stopped: {cause}"), now_ms);
        let primary = &self.primary;
        let cause = self.error.as_deref().unwrap_or_default();
        tracing::warn!("Until REPLICAOF is given again for {primary}, {cause}");
    }

    /// Returns whether the cause is new.
    fn go_down(&mut self, state: LinkState<Id>, cause: impl Display, now_ms: u64) -> bool {
        if let LinkState::Up(_) = std::mem::replace(&mut self.state, state) {
            self.down_since_ms = Some(now_ms);
        }
        let line = cause.to_string().replace(char::is_control, " ");
        self.error.replace(line) != self.error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails an attempt at time 0, and returns how long the link then waits.
    fn wait_after_failure(link: &mut Link<()>, is_transferring: bool) -> u64 {
        let progress = link.begin_attempt(u64::MAX).expect("an attempt is due");
        progress.upgrade().expect("it is wanted").is_transferring.store(is_transferring, Relaxed);
        link.note_failure("a cause", 0);
        assert_eq!(progress.strong_count(), 0, "the attempt is abandoned");
        let LinkState::Down { retry_ms } = link.state else { panic!("it is not down") };
        assert!(link.begin_attempt(retry_ms - 1).is_none());
        retry_ms
    }

    #[test]
    fn failed_transfers_are_retried_more_slowly_than_failed_connections() {
        let mut link = Link::new(Endpoint { host: "primary".into(), port: 1 }, 0);
        let waits = [(); 5].map(|()| wait_after_failure(&mut link, false));
        assert_eq!(waits, [100, 200, 400, 800, 1000]);
        let waits = [(); 3].map(|()| wait_after_failure(&mut link, true));
        assert_eq!(waits, [1000, 2000, 4000]);
        link.note_up(());
        link.note_failure("a cut", 0);
        assert!(link.begin_attempt(100).is_some());
    }
}
