//! The one path by which writes leave the engine: each exactly once, in order, as RESP commands.
//!
//! Replaying the stream from an equal dataset gives an equal dataset. Between two commands of the
//! engine it never ends inside a transaction.

use std::io;

use crate::resp::{Replacements, Reply, Request};
use crate::spool::Spool;
use crate::store::Changes;

const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// Each reads the stream at its own pace, so neither has to know of the other.
#[derive(Clone, Copy)]
pub enum Reader {
    /// The AOF.
    Aof,
    /// What replicas are fed from.
    Backlog,
}

#[derive(Default)]
pub struct Propagation {
    /// What some reader has yet to read.
    stream: Reply,
    /// How many bytes came before `stream`.
    dropped_bytes: u64,
    /// How much of `stream` each [`Reader`] has read, if it is open.
    positions: [Option<usize>; 2],
    /// While it is, commands are for this server alone. Expiry and eviction never are.
    pub is_muted: bool,
    /// The database that a reader of the stream has selected, if that is known.
    selected: Option<usize>,
    /// How many groups have begun and not ended.
    depth: usize,
    /// Where the open group starts. MULTI is written only once a group has a write.
    multi_position: Option<usize>,
}

impl Propagation {
    /// A huge write, or the writes of a long script, wait in `spool`.
    pub fn new(spool: &Spool) -> Self {
        Self { stream: Reply::new(Some(spool)), ..Self::default() }
    }

    #[inline]
    pub fn has_readers(&self) -> bool {
        self.positions.iter().any(Option::is_some)
    }

    /// Whether commands are to be passed on now.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.has_readers() && !self.is_muted
    }

    /// Gives `reader` all later writes, in a form that stands alone as a new file's must.
    pub fn open(&mut self, reader: Reader, changes: &mut Changes) {
        let end = self.complete_len();
        self.positions[reader as usize].get_or_insert(end);
        self.selected = None;
        // Only so do expiry and eviction come to be known.
        changes.is_observed = true;
    }

    pub fn close(&mut self, reader: Reader) {
        self.positions[reader as usize] = None;
        self.drop_what_is_read();
    }

    #[inline]
    pub fn unread_bytes(&self, reader: Reader) -> usize {
        self.positions[reader as usize].map_or(0, |position| self.complete_len() - position)
    }

    /// Shows `take` all that `reader` has yet to read, and moves past it. That is one piece unless
    /// some of it has gone to disk. After an error the reader has missed the rest.
    #[inline]
    pub fn read(&mut self, reader: Reader, take: impl FnMut(&[u8])) -> io::Result<()> {
        let end = self.complete_len();
        let Some(position) = &mut self.positions[reader as usize] else { return Ok(()) };
        let outcome = self.stream.visit(std::mem::replace(position, end)..end, take);
        self.drop_what_is_read();
        outcome
    }

    /// How long the stream has been since start-up, short of a group that has not ended.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.dropped_bytes + self.complete_len() as u64
    }

    pub fn heap_bytes(&self) -> usize {
        self.stream.heap_bytes()
    }

    /// The writes until [`Self::end_group`] are replayed all or not at all.
    pub fn begin_group(&mut self) {
        self.depth += 1;
    }

    pub fn is_in_group(&self) -> bool {
        self.depth > 0
    }

    pub fn end_group(&mut self) {
        self.depth -= 1;
        if self.depth == 0 && self.multi_position.take().is_some() {
            self.stream.bulks(["EXEC"].iter());
        }
    }

    /// A command that changed something: as it came, unless it has `replacements`.
    pub fn command(
        &mut self,
        database: usize,
        request: Request<'_>,
        replacements: &mut Replacements,
    ) {
        let is_group = replacements.len() > 1;
        if is_group {
            self.begin_group();
        }
        self.begin_write(database);
        if replacements.is_empty() {
            self.stream.bulks(request.iter());
        } else {
            replacements.move_to(&mut self.stream);
        }
        if is_group {
            self.end_group();
        }
    }

    /// A key that expired or was evicted.
    pub fn removal(&mut self, database: usize, key: &[u8]) {
        self.begin_write(database);
        self.stream.bulks([b"DEL", key].into_iter());
    }

    /// Fields that expired, one to a command. Those that a command has met make up a group.
    pub fn field_removal(
        &mut self,
        database: usize,
        key: &[u8],
        names: Request<'_>,
        is_by_command: bool,
    ) {
        let is_group = is_by_command && names.len() > 1;
        if is_group {
            self.begin_group();
        }
        for name in names.iter() {
            self.begin_write(database);
            self.stream.bulks([b"HDEL", key, name].into_iter());
        }
        if is_group {
            self.end_group();
        }
    }

    /// The length of `stream`, short of a group that has not ended.
    #[inline]
    fn complete_len(&self) -> usize {
        self.multi_position.unwrap_or(self.stream.len())
    }

    fn drop_what_is_read(&mut self) {
        let count = self.positions.into_iter().flatten().min().unwrap_or(self.complete_len());
        let positions = self.positions.iter_mut().chain([&mut self.multi_position]);
        positions.flatten().for_each(|position| *position -= count);
        self.dropped_bytes += count as u64;
        self.stream.mark_sent(count);
        self.stream.shrink(KEPT_BUFFER_BYTES);
    }

    fn begin_write(&mut self, database: usize) {
        if self.depth > 0 && self.multi_position.is_none() {
            self.multi_position = Some(self.stream.len());
            self.stream.bulks(["MULTI"].iter());
        }
        if self.selected.replace(database) != Some(database) {
            self.stream.bulks(["SELECT", itoa::Buffer::new().format(database)].iter());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(stream: &mut Propagation, reader: Reader) -> String {
        let mut text = String::new();
        stream.read(reader, |piece| text += &String::from_utf8_lossy(piece)).expect("a read");
        text.lines().filter(|line| !line.starts_with(['*', '$'])).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_reader_gets_every_write_since_it_opened_once() {
        let (mut stream, changes) = (Propagation::default(), &mut Changes::default());
        stream.open(Reader::Aof, changes);
        stream.removal(0, b"a");
        stream.open(Reader::Backlog, changes);
        stream.removal(0, b"b");
        assert_eq!(take(&mut stream, Reader::Backlog), "SELECT 0 DEL b");
        stream.removal(0, b"c");
        assert_eq!(take(&mut stream, Reader::Aof), "SELECT 0 DEL a SELECT 0 DEL b DEL c");
        stream.close(Reader::Aof);
        stream.removal(0, b"d");
        assert_eq!(take(&mut stream, Reader::Aof), "");
        assert_eq!(take(&mut stream, Reader::Backlog), "DEL c DEL d");
        assert!(stream.stream.is_empty());
    }

    #[test]
    fn a_group_is_offered_only_when_it_has_ended() {
        let mut stream = Propagation::default();
        stream.open(Reader::Backlog, &mut Changes::default());
        stream.removal(0, b"a");
        stream.begin_group();
        stream.removal(0, b"b");
        assert_eq!(take(&mut stream, Reader::Backlog), "SELECT 0 DEL a");
        stream.end_group();
        assert_eq!(take(&mut stream, Reader::Backlog), "MULTI DEL b EXEC");
    }
}
