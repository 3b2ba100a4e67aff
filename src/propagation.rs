//! The one path by which writes leave the engine: each exactly once, in order, as RESP commands.
//!
//! Replaying the stream from an equal dataset gives an equal dataset. Between two commands of the
//! engine it never ends inside a transaction.
//!
//! A write is encoded once for all readers. If a script keeps one from the AOF or from replicas, that
//! reader steps over it. Every reader gets each SELECT, MULTI and EXEC.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use crate::commands::long_elements::write_text;
use crate::resp::{Replacements, Reply, Request};
use crate::scripting::Targets;
use crate::spool::Spool;
use crate::store::{Changes, Recorded};
use crate::values::long::Stub;
use crate::values::{PartResult, Parts};

const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// Each reads the stream at its own pace, so neither has to know of the other.
#[derive(Clone, Copy)]
pub enum Reader {
    /// The AOF.
    Aof,
    /// What replicas are fed from.
    Backlog,
}

/// Where an open [`Reader`] is in the stream.
#[derive(Default)]
struct Cursor {
    /// How much of [`Propagation::stream`] it has read.
    position: usize,
    /// The writes ahead of it that are not meant for it, by their offsets since start-up.
    gaps: VecDeque<Range<u64>>,
    /// The length of the gaps in groups that have ended.
    gap_bytes: usize,
    /// The length of those in the open group.
    open_gap_bytes: usize,
    /// Some writes never reached the stream, which its next read reports.
    has_missed_writes: bool,
}

impl Cursor {
    fn add_gap(&mut self, gap: Range<u64>) {
        self.open_gap_bytes += (gap.end - gap.start) as usize;
        match self.gaps.back_mut() {
            Some(last) if last.end == gap.start => last.end = gap.end,
            _ => self.gaps.push_back(gap),
        }
    }
}

/// The writes so far of a group that has not ended.
#[derive(Clone, Copy)]
struct OpenGroup {
    /// Where in [`Propagation::stream`] they start.
    position: usize,
    /// A single write is atomic anyway, so MULTI is put there only when a second comes.
    has_multi: bool,
}

#[derive(Default)]
pub struct Propagation {
    /// What some reader has yet to read.
    stream: Reply,
    /// How many bytes came before `stream`.
    dropped_bytes: u64,
    /// By [`Reader`].
    cursors: [Option<Cursor>; 2],
    /// The readers that commands are kept from now. Expiry and eviction reach them all the same.
    is_muted: [bool; 2],
    /// See [`Self::last_gap_in_aof`].
    last_gap_in_aof: u64,
    /// The database that a reader of the stream has selected, if that is known.
    selected: Option<usize>,
    /// How many groups have begun and not ended.
    depth: usize,
    group: Option<OpenGroup>,
}

impl Propagation {
    /// A huge write, or the writes of a long script, wait in `spool`.
    pub fn new(spool: &Spool) -> Self {
        Self { stream: Reply::new(Some(spool)), ..Self::default() }
    }

    #[inline]
    pub fn has_readers(&self) -> bool {
        self.cursors.iter().any(Option::is_some)
    }

    /// Whether commands are to be passed on now, to anyone.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on_for(Reader::Aof) || self.is_on_for(Reader::Backlog)
    }

    #[inline]
    pub fn is_on_for(&self, reader: Reader) -> bool {
        self.cursors[reader as usize].is_some() && !self.is_muted[reader as usize]
    }

    /// Says who gets the commands that follow. Only within a group may anyone be left out.
    #[inline]
    pub fn set_targets(&mut self, targets: Targets) {
        self.is_muted[Reader::Aof as usize] = !targets.contains(Targets::AOF);
        self.is_muted[Reader::Backlog as usize] = !targets.contains(Targets::REPLICAS);
    }

    /// Gives `reader` all later writes, in a form that stands alone as a new file's must.
    pub fn open(&mut self, reader: Reader, changes: &mut Changes) {
        let position = self.complete_len();
        self.cursors[reader as usize].get_or_insert(Cursor { position, ..Cursor::default() });
        self.selected = None;
        // Only so do expiry and eviction come to be known.
        changes.recorded = changes.recorded.max(Recorded::Removals);
    }

    pub fn close(&mut self, reader: Reader) {
        self.cursors[reader as usize] = None;
        self.drop_what_is_read();
    }

    #[inline]
    pub fn unread_bytes(&self, reader: Reader) -> usize {
        let cursor = self.cursors[reader as usize].as_ref();
        cursor.map_or(0, |cursor| self.complete_len() - cursor.position - cursor.gap_bytes)
    }

    /// Shows `take` all that `reader` has yet to read, and moves past it. That is one piece unless
    /// it has gaps, or some of it has gone to disk. After an error the reader has missed the rest.
    #[inline]
    pub fn read(&mut self, reader: Reader, mut take: impl FnMut(&[u8])) -> io::Result<()> {
        let (end, end_offset) = (self.complete_len(), self.offset());
        let Some(cursor) = &mut self.cursors[reader as usize] else { return Ok(()) };
        let mut start = std::mem::replace(&mut cursor.position, end);
        let mut outcome = Ok(());
        if std::mem::take(&mut cursor.has_missed_writes) {
            outcome = Err(io::Error::other("the keys that a command found expired are not known"));
        }
        if std::mem::take(&mut cursor.gap_bytes) > 0 {
            let count = cursor.gaps.partition_point(|gap| gap.start < end_offset);
            for gap in cursor.gaps.drain(..count) {
                let before = start..(gap.start - self.dropped_bytes) as usize;
                outcome = outcome.and_then(|()| self.stream.visit(before, &mut take));
                start = (gap.end - self.dropped_bytes) as usize;
            }
            cursor.gaps.shrink_to_fit();
        }
        outcome = outcome.and_then(|()| self.stream.visit(start..end, take));
        self.drop_what_is_read();
        outcome
    }

    /// How long the stream has been since start-up, short of a group that has not ended.
    #[inline]
    pub fn offset(&self) -> u64 {
        self.dropped_bytes + self.complete_len() as u64
    }

    /// The offset just past the last write that replicas got and the AOF did not, or 0.
    #[inline]
    pub fn last_gap_in_aof(&self) -> u64 {
        self.last_gap_in_aof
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
        if self.depth == 0 && self.group.take().is_some_and(|group| group.has_multi) {
            self.stream.bulks(["EXEC"].iter());
            for cursor in self.cursors.iter_mut().flatten() {
                cursor.gap_bytes += std::mem::take(&mut cursor.open_gap_bytes);
            }
        }
    }

    /// A command that changed something: as it came, unless it has `replacements`.
    pub fn command(
        &mut self,
        database: usize,
        request: Request<'_>,
        replacements: &mut Replacements,
    ) {
        let left_out = [Reader::Aof, Reader::Backlog]
            .into_iter()
            .find(|&it| self.is_muted[it as usize] && self.cursors[it as usize].is_some());
        // A gap must not move, so the MULTI before it is written first.
        let is_group = replacements.len() > 1 || left_out.is_some();
        if is_group {
            self.begin_group();
            self.write_multi();
        }
        self.begin_write(database);
        let start = self.stream.len();
        if replacements.is_empty() {
            self.stream.bulks(request.iter());
        } else {
            replacements.move_to(&mut self.stream);
        }
        if let Some(reader) = left_out {
            self.leave_out(reader, start);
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

    /// For when keys may have expired, and it is not known which.
    pub fn note_lost_removals(&mut self) {
        self.cursors.iter_mut().flatten().for_each(|cursor| cursor.has_missed_writes = true);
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
        for name in names.iter().filter(|name| Stub::of(name).is_none()) {
            self.begin_write(database);
            self.stream.bulks([b"HDEL", key, name].into_iter());
        }
        if is_group {
            self.end_group();
        }
    }

    /// The same for a long name, which [`Self::field_removal`] leaves out.
    pub fn long_field_removal(
        &mut self,
        database: usize,
        key: &[u8],
        name: Stub,
        parts: &mut Parts<'_>,
    ) -> PartResult<()> {
        self.begin_write(database);
        let start = self.stream.mark();
        self.stream.array(3);
        self.stream.bulk(b"HDEL");
        self.stream.bulk(key);
        write_text(&mut self.stream, parts, name).inspect_err(|_| self.stream.rewind(start))
    }

    /// The length of `stream`, short of a group that has not ended.
    #[inline]
    fn complete_len(&self) -> usize {
        self.group.map_or(self.stream.len(), |group| group.position)
    }

    fn drop_what_is_read(&mut self) {
        let positions = self.cursors.iter().flatten().map(|cursor| cursor.position);
        let count = positions.min().unwrap_or(self.complete_len());
        for cursor in self.cursors.iter_mut().flatten() {
            cursor.position -= count;
        }
        if let Some(group) = &mut self.group {
            group.position -= count;
        }
        self.dropped_bytes += count as u64;
        self.stream.mark_sent(count);
        self.stream.shrink(KEPT_BUFFER_BYTES);
    }

    /// Has `reader` step over all that has been written since `start`.
    #[cold]
    fn leave_out(&mut self, reader: Reader, start: usize) {
        let [start, end] = [start, self.stream.len()].map(|it| self.dropped_bytes + it as u64);
        if matches!(reader, Reader::Aof) {
            self.last_gap_in_aof = end;
        }
        if let Some(cursor) = &mut self.cursors[reader as usize] {
            cursor.add_gap(start..end);
        }
    }

    /// Puts MULTI at the start of the open group, unless it is there.
    fn write_multi(&mut self) {
        let position = self.complete_len();
        let before = self.group.replace(OpenGroup { position, has_multi: true });
        if !before.is_some_and(|group| group.has_multi) {
            let start = self.stream.mark_at(position);
            self.stream.insert_at(start, |stream| stream.bulks(["MULTI"].iter()));
        }
    }

    fn begin_write(&mut self, database: usize) {
        if self.group.is_some() {
            self.write_multi();
        } else if self.depth > 0 {
            self.group = Some(OpenGroup { position: self.stream.len(), has_multi: false });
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
        stream.removal(0, b"c");
        stream.end_group();
        assert_eq!(take(&mut stream, Reader::Backlog), "MULTI DEL b DEL c EXEC");
    }

    #[test]
    fn a_reader_neither_gets_nor_counts_what_is_kept_from_it() {
        let (mut stream, changes) = (Propagation::default(), &mut Changes::default());
        stream.open(Reader::Aof, changes);
        stream.open(Reader::Backlog, changes);
        let incr = |stream: &mut Propagation, targets, database, key| {
            stream.set_targets(targets);
            let request = crate::resp::OwnedRequest::from_iter(["INCR", key]);
            stream.command(database, request.borrow(), &mut Replacements::default());
        };
        stream.begin_group();
        incr(&mut stream, Targets::all(), 0, "a");
        incr(&mut stream, Targets::AOF, 1, "b");
        incr(&mut stream, Targets::AOF, 1, "c");
        stream.removal(1, b"expired");
        incr(&mut stream, Targets::REPLICAS, 1, "d");
        stream.end_group();
        stream.begin_group();
        incr(&mut stream, Targets::REPLICAS, 1, "e");
        assert_eq!(
            take(&mut stream, Reader::Aof),
            "MULTI SELECT 0 INCR a SELECT 1 INCR b INCR c DEL expired EXEC"
        );
        incr(&mut stream, Targets::AOF, 1, "f");
        stream.end_group();
        let counted = stream.unread_bytes(Reader::Aof);
        let mut bytes = Vec::new();
        stream.read(Reader::Aof, |piece| bytes.extend_from_slice(piece)).expect("a read");
        assert_eq!(
            bytes,
            b"*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nINCR\r\n$1\r\nf\r\n*1\r\n$4\r\nEXEC\r\n"
        );
        assert_eq!(counted, bytes.len());
        assert_eq!(
            take(&mut stream, Reader::Backlog),
            "MULTI SELECT 0 INCR a SELECT 1 DEL expired INCR d EXEC MULTI INCR e EXEC"
        );
        assert!(stream.stream.is_empty());
    }
}
