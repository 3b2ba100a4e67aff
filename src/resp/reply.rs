//! A client's unsent replies, written straight in the protocol that it speaks.
//!
//! They are one buffer, unless some have had to go to disk or are shared with other clients or
//! with a value. Those are in a queue that comes before the buffer.

use std::fmt::{self, Display, Write};
use std::io::{self, IoSlice};
use std::ops::Range;

use crate::number::FloatText;
use crate::spool::{ByteQueue, Spool};

/// A buffer grows past this only into spare RAM. It is also the least `lua-max-memory`.
const LONG_BYTES: usize = 1 << 20;
/// What is not in the buffer is read this much at a time.
const READ_BYTES: usize = 256 << 10;
/// What is in RAM is written this many pieces at a time. Linux takes up to 1,024.
const MOST_SLICES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A place in the output, to go back to or to put a length at.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Mark {
    /// The number of bytes between an earlier place and this one.
    pub fn distance_from(self, earlier: Self) -> usize {
        self.0 - earlier.0
    }

    /// The same place, after [`Reply::insert_at`] has put `length` bytes at `insertion`.
    pub fn after_insertion(self, insertion: Self, length: usize) -> Self {
        Self(if self.0 >= insertion.0 { self.0 + length } else { self.0 })
    }
}

#[derive(Default)]
pub struct Reply {
    queued: ByteQueue,
    bytes: Vec<u8>,
    /// How many of `bytes` have been sent. It is 0 while anything is queued.
    sent: usize,
    pub protocol: Protocol,
    /// For a reply that must be gathered whole. Once it is longer than this, further strings are left
    /// out, so whoever sets it must check [`Self::is_past_limit`].
    pub limit: Option<usize>,
}

fn without_line_breaks(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if byte == b'\r' || byte == b'\n' { b' ' } else { byte })
}

/// Takes a line's text in pieces, so that a long one goes to disk as it is written.
struct Line<'a>(&'a mut Reply);

impl Write for Line<'_> {
    /// A line break in the text, which may quote a client, would end the reply early.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (index, piece) in text.as_bytes().split(u8::is_ascii_control).enumerate() {
            if index > 0 {
                self.0.long_raw(b" ");
            }
            self.0.long_raw(piece);
        }
        Ok(())
    }
}

/// Writing.
impl Reply {
    /// One that may go to disk. The default stays in its buffer.
    pub fn new(spool: Option<&Spool>) -> Self {
        Self { queued: ByteQueue::new(spool), ..Self::default() }
    }

    /// An empty one with the same spool.
    pub fn sibling(&self) -> Self {
        Self::new(self.spool())
    }

    pub fn spool(&self) -> Option<&Spool> {
        self.queued.spool()
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl Display) {
        self.line(b'+', text);
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub fn error(&mut self, text: impl Display) {
        self.line(b'-', text);
    }

    /// A script's own status, which may hold any bytes.
    pub fn status_bytes(&mut self, text: &[u8]) {
        self.bytes_line(b'+', text);
    }

    /// A script's own error, which may hold any bytes.
    pub fn error_bytes(&mut self, text: &[u8]) {
        self.bytes_line(b'-', text);
    }

    #[inline]
    pub fn integer(&mut self, number: i64) {
        self.number_line(b':', number);
    }

    /// An integer reply that is a length or a count.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.number_line(b':', count);
    }

    /// The integer 1 or 0.
    #[inline]
    pub fn flag(&mut self, yes: bool) {
        self.raw(if yes { b":1\r\n" } else { b":0\r\n" });
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        if self.bytes.len() + bytes.len() > LONG_BYTES {
            return self.long_bulk(bytes);
        }
        self.bytes.reserve(bytes.len() + 32);
        self.begin_bulk(bytes.len());
        self.raw(bytes);
        self.raw(b"\r\n");
    }

    #[cold]
    fn long_bulk(&mut self, bytes: &[u8]) {
        if !self.is_past_limit() {
            self.begin_bulk(bytes.len());
            self.long_raw(bytes);
            self.raw(b"\r\n");
        }
    }

    /// Makes room at once for this many bytes that are about to be written, and a line break. A
    /// reply that is long already must not grow that way, since it may have to go to disk.
    #[inline]
    pub fn reserve(&mut self, count: usize) {
        if count > 0 && self.bytes.len() < LONG_BYTES {
            self.bytes.reserve(count + 128);
        }
    }

    /// [`Self::raw`], for bytes that are left out once the reply is past its limit.
    pub fn long_raw(&mut self, bytes: &[u8]) {
        if !self.is_past_limit() {
            self.raw(bytes);
        }
    }

    /// For bytes that the buffer has no room for. It grows, or else goes to disk.
    #[inline(never)]
    fn overflow(&mut self, bytes: &[u8]) {
        // The rest is for a line break, and the next length.
        let needed = self.bytes.len() + bytes.len() + 64;
        if !self.has_ram_for(needed, 2 * needed) {
            self.queue_buffer(ByteQueue::push_on_disk);
            if bytes.len() > READ_BYTES {
                return self.queued.push_on_disk(bytes);
            }
        }
        self.bytes.reserve(bytes.len() + 64);
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn is_past_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.bytes.len() > limit)
    }

    /// Starts a string whose `length` bytes, and then a line break, are to be written raw.
    #[inline]
    pub fn begin_bulk(&mut self, length: usize) {
        self.length_line(b'$', length);
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    pub fn bulk_integer(&mut self, number: impl itoa::Integer) {
        self.bulk(itoa::Buffer::new().format(number));
    }

    pub fn double(&mut self, number: f64) {
        self.double_text(FloatText::new(number).as_bytes());
    }

    /// A double that is already printed.
    #[inline]
    pub fn double_text(&mut self, text: &[u8]) {
        if self.is_resp3() {
            self.bytes.push(b',');
            self.raw(text);
            self.raw(b"\r\n");
        } else {
            self.bulk(text);
        }
    }

    /// Text for people, which a RESP3 client shows without quoting.
    pub fn verbatim(&mut self, text: &str) {
        self.verbatim_as(*b"txt", text.as_bytes());
    }

    pub fn verbatim_as(&mut self, format: [u8; 3], text: &[u8]) {
        if self.is_resp3() {
            self.length_line(b'=', text.len() + 4);
            [&format[..], b":", text, b"\r\n"].iter().for_each(|part| self.raw(part));
        } else {
            self.bulk(text);
        }
    }

    /// The same for a text that may be long, and has been written to a [`Self::sibling`].
    pub fn verbatim_from(&mut self, text: &mut Self) {
        if self.is_resp3() {
            self.length_line(b'=', text.len() + 4);
            self.raw(b"txt:");
        } else {
            self.begin_bulk(text.len());
        }
        self.take_from(text, usize::MAX);
        self.raw(b"\r\n");
    }

    pub fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() {
            self.bytes_line(b'(', digits);
        } else {
            self.bulk(without_line_breaks(digits).collect::<Vec<_>>());
        }
    }

    pub fn boolean(&mut self, yes: bool) {
        if self.is_resp3() {
            self.raw(if yes { b"#t\r\n" } else { b"#f\r\n" })
        } else {
            self.flag(yes)
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    /// Announces `length` replies to follow.
    #[inline]
    pub fn array(&mut self, length: usize) {
        self.length_line(b'*', length);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.length_line(b'%', pairs) } else { self.array(pairs * 2) }
    }

    #[inline]
    pub fn set(&mut self, length: usize) {
        self.length_line(if self.is_resp3() { b'~' } else { b'*' }, length);
    }

    pub fn push(&mut self, length: usize) {
        self.length_line(if self.is_resp3() { b'>' } else { b'*' }, length);
    }

    pub fn bulks(&mut self, items: impl ExactSizeIterator<Item: AsRef<[u8]>>) {
        self.array(items.len());
        items.for_each(|item| self.bulk(item));
    }

    /// Bytes that are already in the protocol.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            return self.overflow(bytes);
        }
        self.bytes.extend_from_slice(bytes);
    }

    fn line(&mut self, kind: u8, text: impl Display) {
        self.raw(&[kind]);
        // Writing to a reply cannot fail.
        let _ = write!(Line(self), "{text}");
        self.raw(b"\r\n");
    }

    fn bytes_line(&mut self, kind: u8, text: &[u8]) {
        self.raw(&[kind]);
        self.bytes.extend(without_line_breaks(text));
        self.raw(b"\r\n");
    }

    /// Most lengths are short, and a fixed-size copy needs no call to `memcpy`.
    #[inline]
    fn length_line(&mut self, kind: u8, length: usize) {
        let digit = |number: usize| b'0' + number as u8;
        match length {
            0..10 => self.raw(&[kind, digit(length), b'\r', b'\n']),
            10..100 => self.raw(&[kind, digit(length / 10), digit(length % 10), b'\r', b'\n']),
            _ => self.number_line(kind, length),
        }
    }

    #[inline]
    fn number_line(&mut self, kind: u8, number: impl itoa::Integer) {
        self.raw(&[kind]);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }
}

/// Editing what has been written.
impl Reply {
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.len())
    }

    /// The place that has `offset` unsent bytes before it.
    pub fn mark_at(&self, offset: usize) -> Mark {
        Mark(offset.min(self.len()))
    }

    #[inline]
    pub fn len_since(&self, mark: Mark) -> usize {
        self.len().saturating_sub(mark.0)
    }

    /// Takes back everything written since `mark`.
    #[inline]
    pub fn rewind(&mut self, mark: Mark) {
        match self.place_in_buffer(mark) {
            Some(place) => self.bytes.truncate(place),
            None => drop(self.split_off(mark)),
        }
    }

    pub fn clear(&mut self) {
        self.rewind(Mark(0));
    }

    /// Takes back, and returns, everything written since `mark`.
    pub fn split_off(&mut self, mark: Mark) -> Self {
        match self.place_in_buffer(mark) {
            Some(place) => {
                Self { bytes: self.bytes.split_off(place.min(self.bytes.len())), ..self.sibling() }
            }
            None => Self {
                queued: self.queued.split_off(mark.0),
                bytes: std::mem::take(&mut self.bytes),
                ..Self::default()
            },
        }
    }

    /// Puts what `write` writes at `mark`: for a length known only after its elements.
    pub fn insert_at(&mut self, mark: Mark, write: impl FnOnce(&mut Self)) {
        let mut inserted = Self { protocol: self.protocol, ..Self::default() };
        match self.place_in_buffer(mark) {
            Some(place) => {
                // With no spool, `write` leaves everything in the buffer.
                std::mem::swap(&mut self.bytes, &mut inserted.bytes);
                let end = inserted.bytes.len();
                write(&mut inserted);
                self.bytes = inserted.bytes;
                let length = self.bytes.len() - end;
                self.bytes[place..].rotate_right(length);
            }
            None => {
                write(&mut inserted);
                let after = self.queued.split_off(mark.0);
                self.queued.push_in_ram(&inserted.bytes);
                self.queued.append(&after);
            }
        }
    }

    /// Moves the first `count` bytes of `other`, or all if it has fewer, to the end of this one.
    #[inline]
    pub fn take_from(&mut self, other: &mut Self, count: usize) {
        let queued = count.min(other.queued.len());
        if queued > 0 {
            self.share(&other.queued.take_front(queued));
        }
        let buffered = (count - queued).min(other.buffer().len());
        if buffered > 0 {
            self.long_raw(&other.buffer()[..buffered]);
            other.mark_sent(buffered);
        }
    }

    /// Takes all that it holds, in a form that others can [`Self::share`].
    pub fn take_shared(&mut self) -> ByteQueue {
        self.close_buffer();
        self.queued.take_front(usize::MAX)
    }

    /// Whether sharing these bytes takes less RAM than a copy of them would.
    pub fn may_share(&self, bytes: &ByteQueue) -> bool {
        self.spool().is_some() && (bytes.len() >= READ_BYTES || self.queued.may_share(bytes))
    }

    pub fn share(&mut self, bytes: &ByteQueue) {
        self.close_buffer();
        self.queued.append(bytes);
    }

    /// Whether it may [`Self::borrow`] this many more bytes. They keep their owner's RAM in use, so
    /// a reply that is long already may only while some is spare.
    pub fn may_borrow(&self, count: usize) -> bool {
        let has_room = |spool: &Spool| self.len() < 2 * LONG_BYTES || spool.prefers_ram_for(count);
        self.limit.is_none() && self.spool().is_some_and(has_room)
    }

    /// [`Self::raw`] for `range` of `bytes`, which are sent from where they are.
    pub fn borrow(&mut self, bytes: impl AsRef<[u8]> + 'static, range: Range<usize>) {
        self.close_buffer();
        self.queued.push_lent(Box::new(bytes), range);
    }

    /// `None` if it is in the queue.
    #[inline]
    fn place_in_buffer(&self, mark: Mark) -> Option<usize> {
        Some(mark.0.checked_sub(self.queued.len())? + self.sent)
    }

    /// Moves the buffer to the queue, so that other bytes can follow it there. That is a copy, so a
    /// long one goes to disk unless RAM has room for it twice.
    fn close_buffer(&mut self) {
        let fits = self.has_ram_for(self.bytes.len(), self.bytes.len());
        self.queue_buffer(if fits { ByteQueue::push_in_ram } else { ByteQueue::push_on_disk });
    }

    /// Whether a buffer of this `length` may take `more` RAM, and need not go to disk.
    fn has_ram_for(&self, length: usize, more: usize) -> bool {
        length <= LONG_BYTES || self.spool().is_none_or(|spool| spool.prefers_ram_for(more))
    }

    fn queue_buffer(&mut self, push: fn(&mut ByteQueue, &[u8])) {
        push(&mut self.queued, &self.bytes[std::mem::take(&mut self.sent)..]);
        self.bytes.clear();
        self.shrink(LONG_BYTES);
    }
}

/// Sending, and the RAM that it takes meanwhile.
impl Reply {
    /// How many bytes are unsent, wherever they are.
    #[inline]
    pub fn len(&self) -> usize {
        self.queued.len() + self.bytes.len() - self.sent
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many of them are not in its buffer.
    #[inline]
    pub fn queued_len(&self) -> usize {
        self.queued.len()
    }

    /// All that is unsent, of one that has nothing queued.
    #[inline]
    pub fn unsent(&self) -> &[u8] {
        assert!(self.queued.is_empty(), "some of the reply is not in its buffer");
        self.buffer()
    }

    /// The start of `range` of what is unsent, which may have to be copied to `scratch`.
    #[inline]
    pub fn read<'a>(
        &'a self,
        range: Range<usize>,
        scratch: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        if let Some(start) = range.start.checked_sub(self.queued.len()) {
            return Ok(&self.buffer()[start..range.end - self.queued.len()]);
        }
        let length = range.len().min(READ_BYTES);
        scratch.clear();
        self.queued.read(range.start..range.start + length, scratch)?;
        scratch.extend_from_slice(&self.buffer()[..length - scratch.len()]);
        Ok(scratch)
    }

    /// Shows `write` some of the first `count` bytes, which must exist, in pieces that are not empty.
    /// Those in RAM are not copied.
    #[inline]
    pub fn with_slices<T>(
        &self,
        count: usize,
        write: impl FnOnce(&[IoSlice<'_>]) -> T,
    ) -> io::Result<T> {
        if self.queued.is_empty() {
            return Ok(write(&[IoSlice::new(&self.buffer()[..count])]));
        }
        let pieces: Vec<_> = self.queued.pieces_in_ram(count).take(MOST_SLICES).collect();
        if pieces.is_empty() {
            return Ok(write(&[IoSlice::new(self.read(0..count, &mut Vec::new())?)]));
        }
        let mut slices: Vec<_> = pieces.iter().map(|piece| IoSlice::new(piece)).collect();
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        if length == self.queued.len() && length < count {
            slices.push(IoSlice::new(&self.buffer()[..count - length]));
        }
        Ok(write(&slices))
    }

    /// Shows `visit` all of `range` of what is unsent, in pieces.
    #[inline]
    pub fn visit(&self, mut range: Range<usize>, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        let mut scratch = Vec::new();
        while !range.is_empty() {
            let piece = self.read(range.clone(), &mut scratch)?;
            range.start += piece.len();
            visit(piece);
        }
        Ok(())
    }

    /// Invalidates every [`Mark`].
    #[inline]
    pub fn mark_sent(&mut self, mut count: usize) {
        if !self.queued.is_empty() {
            count -= self.queued.take_front(count).len();
        }
        self.sent += count;
        if self.sent >= self.bytes.len() - self.sent {
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
    }

    /// Its buffer's size. The spool counts the RAM of what is queued.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Gives back memory beyond `keep` bytes, if its buffer is empty.
    #[inline]
    pub fn shrink(&mut self, keep: usize) {
        if self.bytes.is_empty() && self.bytes.capacity() > keep {
            self.bytes = Vec::new();
        }
    }

    /// Moves what is queued in RAM to disk, for all who share it.
    pub fn spill_queued(&mut self) {
        self.queued.move_to_disk();
    }

    /// Moves its buffer's contents to disk.
    pub fn spill(&mut self) {
        if self.spool().is_some() {
            self.queue_buffer(ByteQueue::push_on_disk);
            self.shrink(0);
        }
    }

    #[inline]
    fn buffer(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }
}
