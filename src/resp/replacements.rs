//! Commands that the server makes up, to pass on in place of one that it has run.

use super::Reply;
use crate::spool::Spool;

const KEPT_BUFFER_BYTES: usize = 64 << 10;

/// They are kept in the protocol, where a huge argument can go to disk.
#[derive(Default)]
pub struct Replacements {
    encoded: Reply,
    count: usize,
}

impl Replacements {
    pub fn new(spool: &Spool) -> Self {
        Self { encoded: Reply::new(Some(spool)), count: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds the one command that `write` writes in the protocol, unless that fails.
    pub fn push_with<E>(
        &mut self,
        write: impl FnOnce(&mut Reply) -> Result<(), E>,
    ) -> Result<(), E> {
        let start = self.encoded.mark();
        write(&mut self.encoded).inspect_err(|_| self.encoded.rewind(start))?;
        self.count += 1;
        Ok(())
    }

    pub fn move_to(&mut self, out: &mut Reply) {
        out.take_from(&mut self.encoded, usize::MAX);
        self.clear();
    }

    #[inline]
    pub fn clear(&mut self) {
        if std::mem::take(&mut self.count) > 0 {
            self.encoded.clear();
            self.encoded.shrink(KEPT_BUFFER_BYTES);
        }
    }
}
