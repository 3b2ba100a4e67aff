//! Lets clients resume a session, and so skip the certificates, for a limited time.

use std::sync::Arc;
use std::time::Instant;

use rustls::server::{ServerSessionMemoryCache, StoresServerSessions};

use crate::config::Config;

/// Redis takes a size of 0 for no limit, but memory here is bounded.
const MOST_SESSIONS: usize = 20 << 10;

/// rustls's cache, with each session's deadline appended to it.
#[derive(Debug)]
pub struct SessionCache {
    sessions: Arc<ServerSessionMemoryCache>,
    created: Instant,
    timeout_seconds: u64,
}

impl SessionCache {
    pub fn new(config: &Config) -> Option<Self> {
        let size = match config.tls_session_cache_size {
            0 => MOST_SESSIONS,
            size => size.min(MOST_SESSIONS),
        };
        config.tls_session_caching.then(|| Self {
            sessions: ServerSessionMemoryCache::new(size),
            created: Instant::now(),
            timeout_seconds: config.tls_session_cache_timeout,
        })
    }

    fn now_seconds(&self) -> u64 {
        self.created.elapsed().as_secs()
    }

    fn unless_expired(&self, stored: Vec<u8>) -> Option<Vec<u8>> {
        let (session, deadline) = stored.split_last_chunk()?;
        (self.now_seconds() < u64::from_ne_bytes(*deadline)).then(|| session.to_vec())
    }
}

impl StoresServerSessions for SessionCache {
    fn put(&self, id: Vec<u8>, session: Vec<u8>) -> bool {
        let deadline = self.now_seconds() + self.timeout_seconds;
        self.sessions.put(id, [&session[..], &deadline.to_ne_bytes()].concat())
    }

    fn get(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.get(id)?)
    }

    fn take(&self, id: &[u8]) -> Option<Vec<u8>> {
        self.unless_expired(self.sessions.take(id)?)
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
}
