//! A store of parts that swaps all of them out whenever it may, and fails one swap-in of three.

use std::collections::BTreeSet;

use ahash::HashMap;

use fastrand::Rng;

use crate::values::parts::{Changed, Owners, PartId, PartStore, apply_patch};
use crate::values::{Limits, PartError, PartResult, Parts};

pub struct Shelf {
    limits: Limits,
    owners: Owners,
    parts: HashMap<PartId, Vec<u8>>,
    loaded: BTreeSet<PartId>,
    random: Rng,
    failures_left: usize,
}

impl Shelf {
    pub fn new(limits: Limits, seed: u64) -> Self {
        let (owners, parts, loaded) = Default::default();
        Self { limits, owners, parts, loaded, random: Rng::with_seed(seed), failures_left: 0 }
    }

    /// Repeats `operation` until it succeeds. One that changed anything and then failed would
    /// leave the value out of step with its model.
    pub fn run<T>(&mut self, mut operation: impl FnMut(&mut Parts<'_>) -> PartResult<T>) -> T {
        self.failures_left = 3;
        loop {
            self.make_room();
            if let Ok(result) = operation(&mut Parts::Stored(self)) {
                return result;
            }
        }
    }

    /// Frees the parts of dropped values, and counts those that are left.
    pub fn count_parts(&mut self) -> usize {
        while let Some(ids) = self.owners.take_returned() {
            for id in ids {
                if self.owners.release(id) {
                    self.destroy(id);
                }
            }
        }
        self.parts.len()
    }
}

impl PartStore for Shelf {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn owners(&mut self) -> &mut Owners {
        &mut self.owners
    }

    fn long_texts(&self) -> &crate::values::long::LongTexts {
        &self.owners.long_texts
    }

    fn create(&mut self, bytes: Vec<u8>) -> PartId {
        let id = self.owners.issue();
        assert!(self.parts.insert(id, bytes).is_none());
        self.loaded.insert(id);
        id
    }

    fn destroy(&mut self, id: PartId) {
        self.parts.remove(&id).unwrap();
    }

    fn has_swapped(&self) -> bool {
        true
    }

    fn is_swapped(&self, id: PartId) -> bool {
        !self.is_loaded(id)
    }

    fn is_loaded(&self, id: PartId) -> bool {
        self.loaded.contains(&id)
    }

    fn expect(&mut self, _: &[PartId]) -> PartResult<()> {
        Ok(())
    }

    fn check(&mut self, id: PartId) -> PartResult<()> {
        if self.is_loaded(id) {
            return Ok(());
        }
        if self.failures_left > 0 && self.random.u8(..3) == 0 {
            self.failures_left -= 1;
            return Err(PartError::Unreadable("made to fail".into()));
        }
        self.loaded.insert(id);
        Ok(())
    }

    fn read(&mut self, id: PartId) -> PartResult<&[u8]> {
        self.check(id)?;
        Ok(&self.parts[&id])
    }

    fn change(&mut self, id: PartId, change: &mut dyn FnMut(&mut Vec<u8>) -> Changed) {
        assert!(self.is_loaded(id), "a part is changed without having been read");
        assert_eq!(self.owners.count(id), 1, "a shared part is changed");
        let part = self.parts.get_mut(&id).unwrap();
        let (mut old, mut patch) = (part.clone(), Vec::new());
        if change(part).append_to(&mut patch, part) {
            apply_patch(&patch, &mut old).unwrap();
            assert_eq!(old, *part, "a change is not as it is described");
        }
    }

    fn make_room(&mut self) {
        self.loaded.clear();
    }
}
