//! Splitting a line into words as Redis does for inline commands and redis.conf, and quoting a
//! word so that it splits back to the same bytes.

use std::fmt::{self, Write};

/// A quote is never closed, or its closing mark is followed by more of the word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("unbalanced quotes")]
pub struct UnbalancedQuotes;

/// Splits at white space. `"..."` takes C's escapes and `\xHH`; `'...'` takes only `\'`.
pub fn split(line: &[u8]) -> Result<Vec<Vec<u8>>, UnbalancedQuotes> {
    let mut words = Words::new(line, &[]);
    std::iter::from_fn(|| words.next_word().transpose()).collect()
}

/// Reads a line a word at a time, for callers that may stop before its end.
pub struct Words<'a> {
    unread: &'a [u8],
    extra_blanks: &'a [&'a str],
}

impl<'a> Words<'a> {
    /// Outside quotes, each of `extra_blanks` separates words as a space does.
    pub fn new(line: &'a [u8], extra_blanks: &'a [&'a str]) -> Self {
        let mut words = Self { unread: line, extra_blanks };
        words.skip_blanks();
        words
    }

    /// The line from the start of the next word.
    pub fn unread(&self) -> &'a [u8] {
        self.unread
    }

    pub fn next_word(&mut self) -> Result<Option<Vec<u8>>, UnbalancedQuotes> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let mut word = Vec::new();
        while let [byte, rest @ ..] = self.unread {
            // A vertical tab or form feed is blank between words, but does not end one.
            if !matches!(byte, 0x0b | 0x0c) && self.skip_blanks() {
                break;
            }
            self.unread = rest;
            if matches!(byte, b'"' | b'\'') {
                self.read_quoted(*byte, &mut word)?;
                break;
            }
            word.push(*byte);
        }
        Ok(Some(word))
    }

    fn read_quoted(&mut self, quote: u8, word: &mut Vec<u8>) -> Result<(), UnbalancedQuotes> {
        loop {
            let (byte, rest) = match (quote, self.unread) {
                (_, []) => return Err(UnbalancedQuotes),
                (b'"', [b'\\', escape, rest @ ..]) => unescape(*escape, rest),
                (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
                (_, [byte, rest @ ..]) if *byte == quote => {
                    self.unread = rest;
                    let ends_word = rest.is_empty() || self.skip_blanks();
                    return ends_word.then_some(()).ok_or(UnbalancedQuotes);
                }
                (_, [byte, rest @ ..]) => (*byte, rest),
            };
            word.push(byte);
            self.unread = rest;
        }
    }

    /// Returns whether there were any.
    fn skip_blanks(&mut self) -> bool {
        let before = self.unread.len();
        while let Some(rest) = self.after_blank() {
            self.unread = rest;
        }
        self.unread.len() < before
    }

    fn after_blank(&self) -> Option<&'a [u8]> {
        match self.unread {
            [b' ' | b'\t'..=b'\r', rest @ ..] => Some(rest),
            text => self.extra_blanks.iter().find_map(|blank| text.strip_prefix(blank.as_bytes())),
        }
    }
}

/// Each letter that follows a backslash, and the byte the two stand for.
const ESCAPES: [(u8, u8); 7] = [
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
    (b'a', 0x07),
    (b'b', 0x08),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

fn unescape(escape: u8, rest: &[u8]) -> (u8, &[u8]) {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    if let (b'x', [high, low, after @ ..]) = (escape, rest)
        && let (Some(high), Some(low)) = (digit(high), digit(low))
    {
        return ((high * 16 + low) as u8, after);
    }
    let known = ESCAPES.iter().find(|(letter, _)| *letter == escape);
    (known.map_or(escape, |(_, byte)| *byte), rest)
}

/// The most of a client's own words that an error repeats.
pub const LONGEST_EXCERPT: usize = 128;

/// A client's word, cut short, to repeat in an error.
pub fn excerpt(word: &[u8]) -> Box<str> {
    String::from_utf8_lossy(&word[..word.len().min(LONGEST_EXCERPT)]).into()
}

/// A word may be huge, so its quoted form is never whole in RAM.
const QUOTED_AT_ONCE: usize = 4 << 10;

/// Displays bytes as printable ASCII in double quotes, as MONITOR does.
#[derive(Debug, Clone, Copy)]
pub struct Quoted<'a>(pub &'a [u8]);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('"')?;
        let mut text = String::new();
        for bytes in self.0.chunks(QUOTED_AT_ONCE) {
            text.clear();
            for &byte in bytes {
                match ESCAPES.iter().find(|(_, escaped)| *escaped == byte) {
                    Some(&(letter, _)) => text.extend(['\\', char::from(letter)]),
                    None if matches!(byte, b' '..=b'~') => text.push(char::from(byte)),
                    None => write!(text, "\\x{byte:02x}")?,
                }
            }
            out.write_str(&text)?;
        }
        out.write_char('"')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_split_as_in_redis() {
        let cases: &[(&str, &[&str])] = &[
            (" \t\r\n", &[]),
            ("  set\tkey  value\r\n", &["set", "key", "value"]),
            (r#""a b" "" ''"#, &["a b", "", ""]),
            (r#""\x41\n\"\q\x4""#, &["A\n\"qx4"]),
            (r"'it\'s \n'", &["it's \\n"]),
            (r#"pre"fixed word" a\n"#, &["prefixed word", "a\\n"]),
            ("\x0ca\x0cb #c\u{a0}d", &["a\x0cb", "#c\u{a0}d"]),
        ];
        for (line, words) in cases {
            let words = words.iter().map(|word| word.as_bytes().to_vec()).collect();
            assert_eq!(split(line.as_bytes()), Ok(words), "{line}");
        }
    }

    #[test]
    fn unbalanced_quotes_are_refused() {
        for line in [r#""open"#, "it's", r#""a"b"#, "'a''b'", r#""a\""#, r#""a\"#] {
            assert_eq!(split(line.as_bytes()), Err(UnbalancedQuotes), "{line}");
        }
    }

    #[test]
    fn every_byte_survives_quoting() {
        assert_eq!(Quoted(b"a \"\\\n\x07\xff'").to_string(), r#""a \"\\\n\a\xff'""#);
        let word: Vec<u8> = (0..=u8::MAX).collect();
        assert_eq!(split(Quoted(&word).to_string().as_bytes()), Ok(vec![word]));
    }
}
