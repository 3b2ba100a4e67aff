//! The one path by which writes leave the engine: each exactly once, in order, as RESP commands.
//!
//! Replaying the stream from an equal dataset gives an equal dataset. Between two commands of the
//! engine it never ends inside a transaction.

use crate::resp::{OwnedRequest, Reply, Request};

const KEPT_BUFFER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Propagation {
    stream: Reply,
    /// The database that a reader of the stream has selected, if that is known.
    selected: Option<usize>,
    /// How many groups have begun and not ended.
    depth: usize,
    /// MULTI is written only once a group has a write.
    has_written_multi: bool,
}

impl Propagation {
    /// The writes that have not been consumed yet.
    pub fn pending(&self) -> &[u8] {
        self.stream.unsent()
    }

    /// Drops the first `count` bytes of [`Self::pending`].
    pub fn consume(&mut self, count: usize) {
        self.stream.mark_sent(count);
        self.stream.shrink(KEPT_BUFFER_BYTES);
    }

    pub fn heap_bytes(&self) -> usize {
        self.stream.heap_bytes()
    }

    /// Makes what follows stand alone, as the start of a new file must.
    pub fn forget_database(&mut self) {
        self.selected = None;
    }

    /// The writes until [`Self::end_group`] are replayed all or not at all.
    pub(super) fn begin_group(&mut self) {
        self.depth += 1;
    }

    pub(super) fn end_group(&mut self) {
        self.depth -= 1;
        if self.depth == 0 && std::mem::take(&mut self.has_written_multi) {
            self.stream.bulks(["EXEC"].iter());
        }
    }

    /// A command that changed something: as it came, unless it has `replacements`.
    pub(super) fn command(
        &mut self,
        database: usize,
        request: Request<'_>,
        replacements: &[OwnedRequest],
    ) {
        match replacements {
            [] => self.write(database, request.iter()),
            [only] => self.write(database, only.borrow().iter()),
            several => {
                self.begin_group();
                several.iter().for_each(|request| self.write(database, request.borrow().iter()));
                self.end_group();
            }
        }
    }

    /// A key that expired or was evicted.
    pub(super) fn removal(&mut self, database: usize, key: &[u8]) {
        self.write(database, [b"DEL", key].into_iter());
    }

    fn write<'a>(&mut self, database: usize, words: impl ExactSizeIterator<Item = &'a [u8]>) {
        if self.depth > 0 && !std::mem::replace(&mut self.has_written_multi, true) {
            self.stream.bulks(["MULTI"].iter());
        }
        if self.selected.replace(database) != Some(database) {
            self.stream.bulks(["SELECT", itoa::Buffer::new().format(database)].iter());
        }
        self.stream.bulks(words);
    }
}
