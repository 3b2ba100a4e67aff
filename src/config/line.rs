//! One line of a configuration file: a name, its arguments, and perhaps a comment.

use super::error::Cause;
use super::syntax::Shape;
use super::{Word, find_directive};
use crate::words::{Quoted, Words};

/// What web pages and editors leave in place of a space, or of nothing: no-break, ideographic and
/// zero-width spaces, and the byte-order mark.
const PASTED_BLANKS: &[&str] =
    &["\u{a0}", "\u{2007}", "\u{202f}", "\u{3000}", "\u{200b}", "\u{feff}"];

const TYPOGRAPHIC_QUOTES: [&str; 5] = ["“", "”", "„", "‘", "’"];

pub struct Line<'a> {
    pub name: Word,
    pub arguments: Vec<Word>,
    /// From its `#` on; empty if there is none.
    pub comment: &'a [u8],
}

impl<'a> Line<'a> {
    /// `None` for a line that is blank or only a comment.
    pub fn parse(text: &'a [u8]) -> Result<Option<Self>, Cause> {
        if text.contains(&0) {
            return Err(Cause::NotText);
        }
        let mut words = Words::new(text.trim_ascii_end(), PASTED_BLANKS);
        if words.unread().starts_with(b"#") {
            return Ok(None);
        }
        let Some(name) = words.next_word()? else { return Ok(None) };

        // A `#` starts a comment only once the directive has what it needs, so that
        // `requirepass #abc` is the password it is in Redis.
        let shape = find_directive(&name).map(|it| it.slot.shape());
        let needed = if shape == Some(Shape::Pairs) { 2 } else { 1 };
        let is_comment = |text: &[u8]| match text {
            [b'#', next, ..] if shape == Some(Shape::Rules) => !next.is_ascii_alphanumeric(),
            _ => text.starts_with(b"#"),
        };
        let mut arguments = Vec::new();
        while arguments.len() < needed || !is_comment(words.unread()) {
            if TYPOGRAPHIC_QUOTES.iter().any(|quote| words.unread().starts_with(quote.as_bytes())) {
                return Err(Cause::TypographicQuotes);
            }
            let Some(word) = words.next_word()? else { break };
            arguments.push(word);
        }
        Ok(Some(Self { name, arguments, comment: words.unread() }))
    }
}

/// The lines of `text`, each with its LF, CRLF or CR.
pub fn split_lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = match memchr::memchr2(b'\n', b'\r', text) {
            Some(end) if text[end..].starts_with(b"\r\n") => end + 2,
            Some(end) => end + 1,
            None => text.len(),
        };
        text.split_off(..length).filter(|line| !line.is_empty())
    })
}

/// Arguments as they are written in a file: quoted unless they are plainly harmless.
pub fn spell_arguments(arguments: &[Word]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\#".contains(byte);
    let spell = |word: &Word| {
        if !word.is_empty() && word.iter().all(is_plain) {
            word.escape_ascii().to_string()
        } else {
            Quoted(word).to_string()
        }
    };
    arguments.iter().map(spell).collect::<Vec<_>>().join(" ")
}
