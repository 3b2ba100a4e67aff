//! Removing entries with regard to the consumer groups that still refer to them.
//!
//! The changes here can fail halfway in a stream in parts, so they run under `or_roll_back`.

use super::{Entries, Id, Stream, Threshold};
use crate::values::parts::{PartResult, Parts};

/// What removing an entry does about the groups.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum References {
    /// It stays pending wherever it is.
    #[default]
    Keep,
    /// It is no longer pending anywhere.
    Delete,
    /// It is removed only once every group has read and acknowledged it.
    Acknowledged,
}

impl Stream {
    /// Whether some group has yet to read or to acknowledge this ID.
    pub fn is_referenced(&self, parts: &mut Parts<'_>, id: Id) -> PartResult<bool> {
        if self.is_unread(id) {
            return Ok(true);
        }
        for group in self.groups.values() {
            if group.delivery(parts, id)?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Acknowledges an ID in every group. Returns whether it was pending in any.
    pub fn acknowledge_everywhere(&mut self, parts: &mut Parts<'_>, id: Id) -> PartResult<bool> {
        let mut was_pending = false;
        for group in self.groups.values_mut() {
            self.group_bytes -= group.heap_bytes();
            let outcome = group.acknowledge(parts, id);
            self.group_bytes += group.heap_bytes();
            was_pending |= outcome?;
        }
        Ok(was_pending)
    }

    /// Trims one entry at a time, and returns the last one removed. It starts on no chunk that could
    /// take it past `limit` entries.
    pub fn trim_entries(
        &mut self,
        parts: &mut Parts<'_>,
        threshold: Threshold,
        limit: usize,
        references: References,
    ) -> PartResult<Option<Id>> {
        let fewest = self.len().saturating_sub(limit);
        let max_deleted_id = self.log.max_deleted_id;
        let is_due = |len: usize, id: Id| match threshold {
            Threshold::MaxLen(most) => len > most,
            Threshold::MinId(least) => id < least,
        };
        let waits_for_groups = references == References::Acknowledged;
        let mut kept = 0;
        let mut last_removed = None;
        'chunks: while is_due(self.len(), self.log.first_id())
            && let Some((chunk, offset)) = self.log.directory().at(kept)
            && self.len() - chunk.count >= fewest
        {
            let entries = Entries::of(parts.read(chunk.part)?).skip(offset);
            let ids: Vec<_> = entries.map(|entry| entry.id).collect();
            // Like Redis, it ends with the chunk in which a plain trim would, whatever it had to keep.
            let is_last = !ids.last().is_some_and(|&id| is_due(self.len() - ids.len() + 1, id));
            for id in ids {
                if !is_due(self.len(), id) || waits_for_groups && self.is_unread(id) {
                    break 'chunks;
                }
                if waits_for_groups && self.is_referenced(parts, id)? {
                    kept += 1;
                    continue;
                }
                if references == References::Delete {
                    self.acknowledge_everywhere(parts, id)?;
                }
                self.log.remove(parts, id)?;
                // Trims do not count as deletions.
                self.log.max_deleted_id = max_deleted_id;
                last_removed = Some(id);
            }
            if is_last {
                break;
            }
            parts.make_room();
        }
        Ok(last_removed)
    }

    fn is_unread(&self, id: Id) -> bool {
        self.groups.values().any(|group| group.last_id < id)
    }
}
