//! Lets clients resume a session, and so skip the certificates, for a limited time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lru::LruCache;
use rustls::server::StoresServerSessions;

use crate::config::Config;

/// A session holds the client's certificates, so a count alone would not bound the cache's RAM.
const MOST_BYTES: usize = 4 << 20;
/// What a session takes beyond its bytes: its id, its node and its slot in the table.
const OVERHEAD_BYTES: usize = 160;

#[derive(Debug)]
pub struct SessionCache {
    sessions: Mutex<Sessions>,
    most_sessions: usize,
    timeout: Duration,
}

#[derive(Debug)]
struct Sessions {
    /// Each with the time when it was stored.
    by_id: LruCache<Vec<u8>, (Vec<u8>, Instant), std::hash::RandomState>,
    bytes: usize,
}

impl Sessions {
    fn remove(&mut self, id: &[u8]) -> Option<(Vec<u8>, Instant)> {
        self.by_id.pop(id).inspect(|(session, _)| self.bytes -= session.capacity() + OVERHEAD_BYTES)
    }
}

impl SessionCache {
    pub fn new(config: &Config) -> Option<Self> {
        let by_id = LruCache::unbounded_with_hasher(Default::default());
        config.tls_session_caching.then(|| Self {
            sessions: Mutex::new(Sessions { by_id, bytes: 0 }),
            most_sessions: match config.tls_session_cache_size {
                0 => usize::MAX,
                size => size,
            },
            timeout: Duration::from_secs(config.tls_session_cache_timeout),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn unless_expired(&self, (session, stored): (Vec<u8>, Instant)) -> Option<Vec<u8>> {
        (stored.elapsed() < self.timeout).then_some(session)
    }
}

impl StoresServerSessions for SessionCache {
    fn put(&self, id: Vec<u8>, mut session: Vec<u8>) -> bool {
        session.shrink_to_fit();
        let mut sessions = self.lock();
        sessions.remove(&id);
        sessions.bytes += session.capacity() + OVERHEAD_BYTES;
        sessions.by_id.put(id, (session, Instant::now()));
        while (sessions.bytes > MOST_BYTES || sessions.by_id.len() > self.most_sessions)
            && let Some(oldest) = sessions.by_id.peek_lru().map(|(id, _)| id.clone())
        {
            sessions.remove(&oldest);
        }
        true
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.lock().by_id.peek(id)?.clone())
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.lock().remove(id)?)
    }

    fn can_cache(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_kept_only_until_its_timeout() {
        for (timeout, expected) in [(300, Some(b"session".to_vec())), (0, None)] {
            let config = Config { tls_session_cache_timeout: timeout, ..Config::default() };
            let cache = SessionCache::new(&config).unwrap();
            assert!(cache.put(b"id".to_vec(), b"session".to_vec()));
            assert_eq!(cache.take(b"id"), expected);
        }
    }

    #[test]
    fn the_oldest_sessions_give_way_by_count_and_by_size() {
        for (most_sessions, size) in [(3, 100), (0, MOST_BYTES / 4)] {
            let config = Config { tls_session_cache_size: most_sessions, ..Config::default() };
            let cache = SessionCache::new(&config).unwrap();
            (0..5).for_each(|id| assert!(cache.put(vec![id], vec![0; size])));
            let kept: Vec<_> = (0..5).filter(|&id| cache.get(&[id]).is_some()).collect();
            assert_eq!(kept, [2, 3, 4]);
        }
    }
}
