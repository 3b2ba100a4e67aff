//! The scripts that EVAL and SCRIPT LOAD have compiled, by their SHA-1.
//!
//! The cache is bounded. A client whose script has been evicted gets NOSCRIPT and sends it again,
//! as it must after a restart.

use std::rc::Rc;
use std::time::Duration;

use lru::LruCache;
use sha1_smol::Sha1;

use super::sandbox::Sandbox;
use super::{Kind, Script, ScriptError, ScriptFlags, header, watchdog};

/// As in Redis 7.4. It bounds programs that write their data into the text of each script.
const MOST_EVAL_SCRIPTS: usize = 500;
/// Compiling cannot be killed. Ordinary code compiles at tens of megabytes a second, but long chains
/// of conditions take quadratic time.
const COMPILE_TIME: Duration = Duration::from_secs(5);

/// In lower-case hexadecimal.
type Digest = [u8; 40];

/// The command that brought a script. Those of SCRIPT LOAD are evicted last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CachedBy {
    Eval,
    ScriptLoad,
}

struct Entry {
    script: Rc<Script>,
    /// What compiling it allocated, which is more than it keeps.
    bytes: usize,
}

pub struct ScriptCache {
    evaluated: LruCache<Digest, Entry, ahash::RandomState>,
    loaded: LruCache<Digest, Entry, ahash::RandomState>,
    /// The sum over all entries.
    bytes: usize,
    sandbox: Option<Rc<Sandbox>>,
    /// How many scripts have had to make way for others.
    pub evictions: u64,
}

impl Default for ScriptCache {
    fn default() -> Self {
        Self {
            evaluated: LruCache::unbounded_with_hasher(ahash::RandomState::new()),
            loaded: LruCache::unbounded_with_hasher(ahash::RandomState::new()),
            bytes: 0,
            sandbox: None,
            evictions: 0,
        }
    }
}

impl ScriptCache {
    /// Counts as a use of the script. `digest` may be in either case.
    pub fn get(&mut self, digest: &[u8]) -> Result<Rc<Script>, ScriptError> {
        let entry = key(digest)
            .and_then(|key| self.loaded.get(&key).or_else(|| self.evaluated.get(&key)))
            .ok_or(ScriptError::NoSuchScript)?;
        Ok(Rc::clone(&entry.script))
    }

    /// The flags in a cached script's `#!` line. Does not count as a use.
    pub fn flags_of(&self, digest: &[u8]) -> Option<ScriptFlags> {
        let key = key(digest)?;
        self.loaded.peek(&key).or_else(|| self.evaluated.peek(&key))?.script.flags
    }

    pub fn clear(&mut self) {
        *self = Self { evictions: self.evictions, ..Self::default() };
    }

    /// Compiles `source`, unless that has been done. `memory_limit` bounds the compiler, and also
    /// the cache as a whole.
    pub fn load(
        &mut self,
        source: &[u8],
        cached_by: CachedBy,
        memory_limit: usize,
    ) -> Result<Rc<Script>, ScriptError> {
        let name = Sha1::from(source).digest().to_string();
        let key = key(name.as_bytes()).expect("a SHA-1 has 40 digits");
        if cached_by == CachedBy::ScriptLoad
            && let Some(entry) = self.evaluated.pop(&key)
        {
            self.loaded.put(key, entry);
        }
        if let Ok(script) = self.get(&key) {
            return Ok(script);
        }
        let entry = self.compile(name, source, memory_limit)?;
        let script = Rc::clone(&entry.script);
        self.bytes += entry.bytes;
        if cached_by == CachedBy::Eval && self.evaluated.len() == MOST_EVAL_SCRIPTS {
            self.evict();
        }
        while self.bytes > memory_limit && self.evict() {}
        match cached_by {
            CachedBy::Eval => self.evaluated.put(key, entry),
            CachedBy::ScriptLoad => self.loaded.put(key, entry),
        };
        Ok(script)
    }

    pub fn count(&self) -> usize {
        self.evaluated.len() + self.loaded.len()
    }

    pub fn lua_bytes(&self) -> usize {
        self.sandbox.as_deref().map_or(0, Sandbox::used_bytes)
    }

    fn compile(
        &mut self,
        name: String,
        source: &[u8],
        memory_limit: usize,
    ) -> Result<Entry, ScriptError> {
        let (flags, code) = header::of_script(source)?;
        let sandbox = Sandbox::in_slot(&mut self.sandbox, Kind::Script)?;
        let compiled = sandbox.enter(|lua| {
            let before = lua.heap().allocated_bytes();
            let compile =
                || lua.heap().limited(memory_limit, || lua.compile(c"@user_script", code));
            let function = watchdog::with_deadline(COMPILE_TIME, compile).map_err(|message| {
                ScriptError::quoting("ERR Error compiling script (new function): ", message)
            })?;
            Ok((lua.reference(function), lua.heap().allocated_bytes().wrapping_sub(before)))
        });
        let (function, bytes) = compiled.map_err(|failure| match failure.error {
            ScriptError::LoadTimeout => ScriptError::CompileTimeout,
            error => error,
        })?;
        let script = Script {
            kind: Kind::Script,
            name: name.into(),
            description: None,
            flags,
            function,
            sandbox,
        };
        // Strings that were in the heap already cost the compiler nothing, but the script keeps them.
        Ok(Entry { script: Rc::new(script), bytes: bytes.max(source.len()) })
    }

    /// Returns whether there was a script to evict.
    fn evict(&mut self) -> bool {
        let Some((_, entry)) = self.evaluated.pop_lru().or_else(|| self.loaded.pop_lru()) else {
            return false;
        };
        self.bytes -= entry.bytes;
        self.evictions += 1;
        true
    }
}

fn key(digest: &[u8]) -> Option<Digest> {
    Some(Digest::try_from(digest).ok()?.map(|digit| digit.to_ascii_lowercase()))
}
