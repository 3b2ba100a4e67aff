//! Names parts, and counts the directories that own each.
//!
//! A part has one owner, unless its value has been copied or frozen. Then it is shared until one
//! side changes it. A directory may be dropped on any thread: it sends its claims back here, and
//! the store frees the parts in slices.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, unbounded};

use crate::values::long::LongTexts;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PartId(pub u32);

impl PartId {
    /// The key of the part's entry, and of its record in the swap file.
    #[inline]
    pub fn key(self) -> [u8; 4] {
        self.0.to_le_bytes()
    }

    pub fn from_key(key: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(key.try_into().ok()?)))
    }
}

pub struct Owners {
    /// By id. Zero for an id that is free.
    counts: Vec<u32>,
    free: Vec<PartId>,
    returns: Arc<Sender<Vec<PartId>>>,
    returned: Receiver<Vec<PartId>>,
    /// What parts own in their turn.
    pub long_texts: LongTexts,
}

impl Default for Owners {
    fn default() -> Self {
        let (returns, returned) = unbounded();
        let long_texts = LongTexts::default();
        Self { counts: Vec::new(), free: Vec::new(), returns: returns.into(), returned, long_texts }
    }
}

impl Owners {
    /// An id for a new part, with one owner.
    pub fn issue(&mut self) -> PartId {
        let id = self.free.pop().unwrap_or_else(|| {
            if self.counts.len() == self.counts.capacity() {
                self.counts.reserve_exact(self.counts.len() / 8 + 64);
            }
            self.counts.push(0);
            PartId((self.counts.len() - 1).try_into().expect("RAM runs out before ids do"))
        });
        self.counts[id.0 as usize] = 1;
        id
    }

    #[inline]
    pub fn count(&self, id: PartId) -> u32 {
        self.counts.get(id.0 as usize).copied().unwrap_or(0)
    }

    /// Takes away one owner. Returns whether that was the last, so that the part must be destroyed.
    pub fn release(&mut self, id: PartId) -> bool {
        let count = &mut self.counts[id.0 as usize];
        *count = count.checked_sub(1).expect("a part is released once by each of its owners");
        let was_last = *count == 0;
        if was_last {
            self.free.push(id);
            if !self.long_texts.is_empty() {
                self.long_texts.assign(id, &[]);
            }
        }
        if self.free.len() == self.counts.len() {
            self.free = Vec::new();
            self.counts = Vec::new();
        }
        was_last
    }

    /// Every id in use is below this.
    pub fn id_limit(&self) -> u32 {
        self.counts.len() as u32
    }

    /// Prepares for the directories of a checkpoint, whose ids are below `id_limit`.
    pub fn begin_adopting(&mut self, id_limit: u32) {
        assert!(self.counts.is_empty(), "a checkpoint is loaded into an empty store");
        self.counts = vec![0; id_limit as usize];
    }

    /// Adds an owner to a part of that checkpoint. `None` if it can have no such part.
    pub(super) fn adopt(&mut self, id: PartId) -> Option<PartId> {
        let count = self.counts.get_mut(id.0 as usize)?;
        *count = count.checked_add(1)?;
        Some(id)
    }

    /// Returns how many parts have been adopted.
    pub fn finish_adopting(&mut self) -> usize {
        let ids = (0..self.id_limit()).rev().map(PartId);
        self.free = ids.filter(|&id| self.count(id) == 0).collect();
        self.counts.len() - self.free.len()
    }

    /// Some of the claims of dropped directories, each of which must be released.
    pub fn take_returned(&mut self) -> Option<Vec<PartId>> {
        self.returned.try_recv().ok()
    }

    pub fn has_returned(&self) -> bool {
        !self.returned.is_empty()
    }

    pub(super) fn claims(&self, ids: Vec<PartId>) -> Claims {
        Claims { ids, returns: self.returns.clone() }
    }

    pub(super) fn share(&mut self, claims: &Claims) -> Claims {
        for id in &claims.ids {
            self.counts[id.0 as usize] += 1;
        }
        self.claims(claims.ids.clone())
    }
}

/// One claim to each of some parts.
pub(super) struct Claims {
    pub ids: Vec<PartId>,
    /// A pointer is half the size of a sender, and every node has room for its claims.
    returns: Arc<Sender<Vec<PartId>>>,
}

impl Claims {
    pub fn with_ids(&self, ids: Vec<PartId>) -> Self {
        Self { ids, returns: self.returns.clone() }
    }
}

impl Drop for Claims {
    fn drop(&mut self) {
        if !self.ids.is_empty() {
            // Sending fails only if the store is gone, and its parts with it.
            let _ = self.returns.send(std::mem::take(&mut self.ids));
        }
    }
}
