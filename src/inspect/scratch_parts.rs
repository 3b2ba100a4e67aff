//! Holds the parts of the value that is being sized, so that it need not fit in RAM.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use ahash::HashMap;

use crate::values::long::LongTexts;
use crate::values::parts::{Changed, Owners, PartId, PartStore};
use crate::values::{Limits, PartError, PartResult};

/// Beyond this, parts go to a temporary file.
const MOST_LOADED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct ScratchParts {
    limits: Limits,
    owners: Owners,
    loaded: HashMap<PartId, Vec<u8>>,
    /// Since the last time that they were written out.
    loaded_bytes: usize,
    written: HashMap<PartId, Range<u64>>,
    file: Option<File>,
    file_bytes: u64,
}

impl ScratchParts {
    /// Call when every value has been dropped.
    pub fn clear(&mut self) {
        if self.owners.has_returned() {
            *self = Self::default();
        }
    }

    fn write_all_out(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        for (&id, part) in &self.loaded {
            if self.written.contains_key(&id) {
                continue;
            }
            let start = self.file_bytes;
            file.write_all_at(part, start)?;
            self.file_bytes += part.len() as u64;
            self.written.insert(id, start..self.file_bytes);
        }
        self.loaded.clear();
        Ok(())
    }

    fn read_back(&self, id: PartId) -> io::Result<Vec<u8>> {
        let (file, place) =
            (self.file.as_ref().expect("a part has been written"), &self.written[&id]);
        let mut part = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut part, place.start).map(|()| part)
    }
}

impl PartStore for ScratchParts {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn owners(&mut self) -> &mut Owners {
        &mut self.owners
    }

    fn long_texts(&self) -> &LongTexts {
        &self.owners.long_texts
    }

    fn create(&mut self, bytes: Vec<u8>) -> PartId {
        let id = self.owners.issue();
        self.loaded_bytes += bytes.len();
        self.loaded.insert(id, bytes);
        id
    }

    fn destroy(&mut self, id: PartId) {
        self.loaded.remove(&id);
        self.written.remove(&id);
    }

    fn has_swapped(&self) -> bool {
        self.file.is_some()
    }

    fn is_swapped(&self, id: PartId) -> bool {
        !self.is_loaded(id)
    }

    fn is_loaded(&self, id: PartId) -> bool {
        self.loaded.contains_key(&id)
    }

    fn expect(&mut self, _: &[PartId]) -> PartResult<()> {
        Ok(())
    }

    fn check(&mut self, id: PartId) -> PartResult<()> {
        if !self.is_loaded(id) {
            let part =
                self.read_back(id).map_err(|it| PartError::Unreadable(it.to_string().into()))?;
            self.loaded_bytes += part.len();
            self.loaded.insert(id, part);
        }
        Ok(())
    }

    fn read(&mut self, id: PartId) -> PartResult<&[u8]> {
        self.check(id)?;
        Ok(&self.loaded[&id])
    }

    fn change(&mut self, id: PartId, change: &mut dyn FnMut(&mut Vec<u8>) -> Changed) {
        self.written.remove(&id);
        change(self.loaded.get_mut(&id).expect("a part is read before it is changed"));
    }

    fn make_room(&mut self) {
        if self.loaded_bytes > MOST_LOADED_BYTES {
            self.loaded_bytes = 0;
            // Parts that cannot be written stay in RAM, which changes no figure.
            let _ = self.write_all_out();
        }
    }
}
