//! A client's unsent replies, written straight in the protocol that it speaks.

use std::fmt::Display;
use std::io::Write;

use crate::number::FloatText;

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
    /// The same place, after [`Reply::insert_at`] has put `length` bytes at `insertion`.
    pub fn after_insertion(self, insertion: Self, length: usize) -> Self {
        Self(if self.0 >= insertion.0 { self.0 + length } else { self.0 })
    }
}

#[derive(Default)]
pub struct Reply {
    bytes: Vec<u8>,
    sent: usize,
    pub protocol: Protocol,
    /// For a reply that must be gathered whole. Once it is longer than this, further strings are left
    /// out, so whoever sets it must check [`Self::is_past_limit`].
    pub limit: Option<usize>,
}

fn without_line_breaks(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if byte == b'\r' || byte == b'\n' { b' ' } else { byte })
}

impl Reply {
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
        if !self.is_past_limit() {
            let bytes = bytes.as_ref();
            self.bytes.reserve(bytes.len() + 32);
            self.begin_bulk(bytes.len());
            self.raw(bytes);
            self.raw(b"\r\n");
        }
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

    /// Takes back, and returns, everything written since `mark`.
    pub fn split_off(&mut self, mark: Mark) -> Vec<u8> {
        self.bytes.split_off(mark.0.min(self.bytes.len()))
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
        self.bytes.extend_from_slice(bytes);
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark(self.bytes.len())
    }

    /// Takes back everything written since `mark`.
    pub fn rewind(&mut self, mark: Mark) {
        self.bytes.truncate(mark.0);
    }

    pub fn since(&self, mark: Mark) -> &[u8] {
        &self.bytes[mark.0..]
    }

    /// Puts what `write` writes at `mark`: for a length known only after its elements.
    pub fn insert_at(&mut self, mark: Mark, write: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write(self);
        let inserted = self.bytes.len() - end;
        self.bytes[mark.0..].rotate_right(inserted);
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    /// Invalidates every [`Mark`].
    pub fn mark_sent(&mut self, count: usize) {
        self.sent += count;
        if self.sent >= self.bytes.len() - self.sent {
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    /// Gives back memory beyond `keep` bytes, if all has been sent.
    pub fn shrink(&mut self, keep: usize) {
        if self.bytes.is_empty() && self.bytes.capacity() > keep {
            self.bytes = Vec::new();
        }
    }

    /// A line break in `text`, which may quote a client, would end the reply early.
    fn line(&mut self, kind: u8, text: impl Display) {
        self.bytes.push(kind);
        let start = self.bytes.len();
        // Writing to a `Vec` cannot fail.
        let _ = write!(self.bytes, "{text}");
        for byte in self.bytes[start..].iter_mut().filter(|byte| byte.is_ascii_control()) {
            *byte = b' ';
        }
        self.raw(b"\r\n");
    }

    fn bytes_line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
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
        self.bytes.push(kind);
        self.raw(itoa::Buffer::new().format(number).as_bytes());
        self.raw(b"\r\n");
    }
}
