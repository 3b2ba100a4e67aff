//! Requests and replies in RESP2 and in memcached's meta protocol, with no allocation.

use std::io::{self, Read};

use anyhow::{Result, anyhow, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Resp,
    Memcached,
}

#[derive(Clone, Copy)]
pub enum Reply<'a> {
    /// A status or an integer.
    Line(&'a [u8]),
    Bulk(&'a [u8]),
    Nil,
    /// Its items, still encoded. None of them is an error.
    Array(&'a [u8]),
}

impl<'a> Reply<'a> {
    pub fn text(self) -> Option<&'a [u8]> {
        match self {
            Self::Line(text) | Self::Bulk(text) => Some(text),
            Self::Nil | Self::Array(_) => None,
        }
    }

    /// The reply itself or, for an array, all that it holds at any depth.
    pub fn leaves(self) -> impl Iterator<Item = Reply<'a>> + Clone {
        let (single, mut rest) = match self {
            Self::Array(items) => (None, items),
            single => (Some(single), &[][..]),
        };
        single.into_iter().chain(std::iter::from_fn(move || {
            while let [b'*', b'0'..=b'9', ..] = rest {
                rest = &rest[rest.iter().position(|&byte| byte == b'\n')? + 1..];
            }
            let (leaf, after) = Protocol::Resp.parse(rest).ok()??;
            rest = after;
            Some(leaf)
        }))
    }
}

/// Spaces separate the words of `command`.
pub fn put_command(out: &mut Vec<u8>, command: &str) {
    put_word_count(out, command.split(' ').count());
    for word in command.split(' ') {
        put_word(out, word.as_bytes(), b"");
    }
}

/// Starts a command.
pub fn put_word_count(out: &mut Vec<u8>, count: usize) {
    put_length(out, b'*', count);
}

/// The word is `head` followed by `body`.
pub fn put_word(out: &mut Vec<u8>, head: &[u8], body: &[u8]) {
    put_length(out, b'$', head.len() + body.len());
    put_around(out, head, body, b"\r\n");
}

/// Sets a value that lives for a day.
pub fn put_setex(out: &mut Vec<u8>, key: &[u8; 16], head: &[u8], body: &[u8]) {
    put_around(out, b"*4\r\n$5\r\nSETEX\r\n$16\r\n", key, b"\r\n$5\r\n86400\r\n");
    put_word(out, head, body);
}

fn put_length(out: &mut Vec<u8>, marker: u8, length: usize) {
    out.push(marker);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

impl Protocol {
    pub fn put_get(self, out: &mut Vec<u8>, key: &[u8; 16]) {
        match self {
            Self::Resp => put_around(out, b"*2\r\n$3\r\nGET\r\n$16\r\n", key, b"\r\n"),
            Self::Memcached => put_around(out, b"mg ", key, b" v\r\n"),
        }
    }

    /// The value is `head` followed by `body`.
    pub fn put_set(self, out: &mut Vec<u8>, key: &[u8; 16], head: &[u8], body: &[u8]) {
        let length = head.len() + body.len();
        match self {
            Self::Resp => {
                put_around(out, b"*3\r\n$3\r\nSET\r\n$16\r\n", key, b"\r\n");
                put_length(out, b'$', length);
            }
            Self::Memcached => {
                put_around(out, b"ms ", key, b"");
                put_length(out, b' ', length);
            }
        }
        put_around(out, head, body, b"\r\n");
    }

    /// The first reply and the bytes after it, once it is whole. An error reply is an `Err`.
    fn parse(self, input: &[u8]) -> Result<Option<(Reply<'_>, &[u8])>> {
        // Lines are so short that a plain search beats a vectorised one.
        let Some(end) = input.iter().position(|&byte| byte == b'\r') else { return Ok(None) };
        let Some(mut rest) = input.get(end + 2..) else { return Ok(None) };
        let reply = match (self, &input[..end]) {
            (Self::Resp, [b'+' | b':', line @ ..]) => Reply::Line(line),
            (Self::Memcached, b"HD") => Reply::Line(b"OK"),
            (Self::Resp, b"$-1" | b"*-1") | (Self::Memcached, b"EN") => Reply::Nil,
            (Self::Resp, [b'$', digits @ ..])
            | (Self::Memcached, [b'V', b'A', b' ', digits @ ..]) => {
                let length = parse_length(digits)?;
                let Some(after) = rest.get(length + 2..) else { return Ok(None) };
                return Ok(Some((Reply::Bulk(&rest[..length]), after)));
            }
            (Self::Resp, [b'*', digits @ ..]) => {
                let items = rest;
                for _ in 0..parse_length(digits)? {
                    let Some((_, after)) = self.parse(rest)? else { return Ok(None) };
                    rest = after;
                }
                Reply::Array(&items[..items.len() - rest.len()])
            }
            (_, line) => bail!("the server replied {}", line.escape_ascii()),
        };
        Ok(Some((reply, rest)))
    }
}

#[inline]
fn put_around(out: &mut Vec<u8>, before: &[u8], middle: &[u8], after: &[u8]) {
    out.extend_from_slice(before);
    out.extend_from_slice(middle);
    out.extend_from_slice(after);
}

fn parse_length(digits: &[u8]) -> Result<usize> {
    let length = digits.iter().try_fold(0u32, |length, &digit| {
        length.checked_mul(10)?.checked_add(char::from(digit).to_digit(10)?)
    });
    Ok(length.ok_or_else(|| anyhow!("bad length {}", digits.escape_ascii()))? as usize)
}

/// Bytes received and not yet parsed.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Inbox {
    /// Reads once. Returns whether that filled the buffer, so that more may be waiting.
    pub fn fill(&mut self, socket: &mut impl Read) -> io::Result<bool> {
        let was_full = self.end == self.buffer.len();
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if was_full && (self.buffer.len() < 1 << 18 || self.end == self.buffer.len()) {
            self.buffer.resize((2 * self.buffer.len()).max(1 << 14), 0);
        }
        match socket.read(&mut self.buffer[self.end..])? {
            0 => return Err(io::Error::other("the server closed the connection")),
            count => self.end += count,
        }
        Ok(self.end == self.buffer.len())
    }

    pub fn next(&mut self, protocol: Protocol) -> Result<Option<Reply<'_>>> {
        match protocol.parse(&self.buffer[self.start..self.end]) {
            Ok(None) => Ok(None),
            Ok(Some((reply, rest))) => {
                self.start = self.end - rest.len();
                Ok(Some(reply))
            }
            Err(error) => {
                self.start = self.end;
                Err(error)
            }
        }
    }
}
