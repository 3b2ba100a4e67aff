//! Takes in the keys of a dump. Once RAM is full their values go straight to the swap file, which
//! spares the search for victims.

use std::io;

use super::Store;
use crate::eviction::Usage;
use crate::keyspace::{Access, Entry, Place};
use crate::rdb::{KeyMetadata, LzfString};
use crate::swapfile::Codec;
use crate::values::{Kind, Parts, Value};
use crate::vm::Vm;

/// Room for the loader's buffers, which come and go. Without it, each would take memory over the
/// threshold and start a search for victims.
const LOADER_BYTES: usize = 4 << 20;
/// A short swapped key, with its share of the table.
const LEAST_KEY_BYTES: usize = 48;
const PREFETCHED_AT_ONCE: usize = 32;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum RestoreFault {
    #[error("it is there twice")]
    Duplicate,
    #[error("its string cannot be expanded")]
    Malformed,
}

impl Store {
    /// Keeps room for the keys that are yet to come, so that no value is loaded only to make way.
    pub fn expect_keys(&mut self, count: u64) {
        self.expected_key_bytes = (count as usize).saturating_mul(LEAST_KEY_BYTES);
    }

    pub fn restore(
        &mut self,
        database: usize,
        key: &[u8],
        mut value: Value,
        metadata: KeyMetadata,
    ) -> Result<(), RestoreFault> {
        value.split_if_big(&mut Parts::Stored(self));
        let entry = Entry::new(key, value.into(), metadata.expires_at_ms, self.access_of(metadata));
        let place = self.insert_restored(database, entry)?;
        if self.is_nearly_full() {
            self.swap_out_new(place);
        }
        Ok(())
    }

    /// Whether strings are better given to [`Self::restore_lzf_strings`] than expanded first.
    pub fn takes_lzf_strings(&self) -> bool {
        self.is_nearly_full() && self.vm.as_ref().is_some_and(|vm| vm.takes_lzf_strings(self.now))
    }

    pub fn restore_lzf_strings<'a>(
        &mut self,
        strings: &[LzfString<&'a [u8]>],
    ) -> Result<(), (LzfString<&'a [u8]>, RestoreFault)> {
        let vm = self.vm.as_mut().filter(|vm| vm.takes_lzf_strings(self.now));
        let mut extents =
            vm.map(|vm| vm.write_lzf_strings(strings, self.now)).unwrap_or_default().into_iter();
        for group in strings.chunks(PREFETCHED_AT_ONCE) {
            self.prefetch(group.iter().map(|string| (string.db, string.key)));
            for &string @ LzfString { db, key, lzf, length, metadata, .. } in group {
                let outcome = if let Some(extent) = extents.next() {
                    let expires_at = metadata.expires_at_ms;
                    let access = self.access_of(metadata);
                    let entry = Entry::swapped(key, Kind::String, extent, expires_at, access);
                    self.insert_restored(db as usize, entry).map(drop)
                } else {
                    let text = Codec::Lzf.expand(lzf, length).ok_or(RestoreFault::Malformed);
                    text.and_then(|it| self.restore(db as usize, key, Value::String(it), metadata))
                };
                outcome.map_err(|fault| (string, fault))?;
            }
        }
        Ok(())
    }

    /// Call when a dump has been read. After an error some values may be missing from the swap
    /// file, so the data must be neither served nor saved.
    pub fn finish_restoring(&mut self) -> io::Result<()> {
        self.expected_key_bytes = 0;
        self.vm.as_mut().map_or(Ok(()), Vm::confirm_restored)
    }

    fn insert_restored(&mut self, database: usize, entry: Entry) -> Result<Place, RestoreFault> {
        if self.find(self.keyspace.table_of(database), entry.key()).is_some() {
            self.dispose(entry);
            return Err(RestoreFault::Duplicate);
        }
        Ok(self.db(database).insert(entry))
    }

    fn access_of(&self, metadata: KeyMetadata) -> Access {
        let idle_ms = metadata.idle_seconds.unwrap_or(0).saturating_mul(1000);
        let first = Usage::first(self.tick_now().earlier_by(idle_ms));
        Access { frequency: metadata.frequency.unwrap_or(first.frequency), ..first }
    }

    pub(super) fn is_nearly_full(&self) -> bool {
        let threshold = self.swap_threshold();
        let in_flight = self.vm.as_ref().map_or(0, Vm::in_flight_bytes);
        let used =
            self.used_bytes().saturating_sub(in_flight).saturating_add(self.expected_key_bytes);
        used > threshold - (threshold / 8).min(LOADER_BYTES)
    }
}
