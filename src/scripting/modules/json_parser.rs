//! `cjson.decode`. Unlike strict JSON, it takes any bytes in strings, and numbers as C reads them.
//!
//! Its errors name the same tokens and positions as Redis's, which a JSON library's would not.

use std::borrow::Cow;

use super::DEEPEST;
use super::json_settings::{Setting, Settings};
use crate::scripting::lua::{Frame, Returned, Table, Value, read_number, until_zero};

pub(super) fn decode(lua: &Frame, text: &[u8], settings: Settings<'_>) -> Returned {
    if matches!(text, [0, _, ..] | [_, 0, ..]) {
        lua.fail("JSON parser does not support UTF-16 or UTF-32");
    }
    let mut parser = Parser {
        lexer: Lexer {
            text: until_zero(text),
            at: 0,
            token_start: 0,
            is_lenient: settings.get(lua, Setting::DecodeInvalidNumbers) == 1,
        },
        max_depth: settings.get(lua, Setting::DecodeMaxDepth).min(DEEPEST),
    };
    let first = parser.lexer.next();
    let value = parser.value(lua, &first, 0);
    match parser.lexer.next() {
        Token::End => lua.give(value),
        other => parser.expected(lua, "the end", &other),
    }
}

enum Token<'t> {
    /// One of `{}[]:,`.
    Mark(u8),
    String(Cow<'t, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    fn name(&self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::String(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

struct Parser<'t> {
    lexer: Lexer<'t>,
    max_depth: i32,
}

impl Parser<'_> {
    fn expected(&self, lua: &Frame, what: &str, found: &Token<'_>) -> ! {
        let position = self.lexer.token_start + 1;
        lua.fail(format_args!("Expected {what} but found {} at character {position}", found.name()))
    }

    /// The value that starts with the token `first`.
    fn value<'a>(&mut self, lua: &'a Frame, first: &'a Token<'_>, depth: i32) -> Value<'a> {
        match *first {
            Token::String(ref text) => Value::String(text),
            Token::Number(number) => Value::Number(number),
            Token::Boolean(yes) => Value::Boolean(yes),
            Token::Null => Value::Null,
            Token::Mark(b'[' | b'{') if depth >= self.max_depth => lua.fail(format_args!(
                "Found too many nested data structures ({}) at character {}",
                depth + 1,
                self.lexer.at
            )),
            Token::Mark(b'[') => self.array(lua, depth + 1).into(),
            Token::Mark(b'{') => self.object(lua, depth + 1).into(),
            _ => self.expected(lua, "value", first),
        }
    }

    fn array<'a>(&mut self, lua: &'a Frame, depth: i32) -> Table<'a> {
        let array = lua.table();
        let mut position = 0.0;
        self.list(lua, b']', "comma or array end", |parser, lua, first| {
            position += 1.0;
            lua.set(array, position, parser.value(lua, first, depth));
        });
        array
    }

    fn object<'a>(&mut self, lua: &'a Frame, depth: i32) -> Table<'a> {
        let object = lua.table();
        self.list(lua, b'}', "comma or object end", |parser, lua, first| {
            let Token::String(key) = first else {
                parser.expected(lua, "object key string", first)
            };
            match parser.lexer.next() {
                Token::Mark(b':') => {}
                other => parser.expected(lua, "colon", &other),
            }
            let first = parser.lexer.next();
            lua.set(object, &key[..], parser.value(lua, &first, depth));
        });
        object
    }

    /// Reads entries with commas between them, up to the mark `close`.
    fn list(
        &mut self,
        lua: &Frame,
        close: u8,
        after_entry: &str,
        mut read_entry: impl FnMut(&mut Self, &Frame, &Token<'_>),
    ) {
        let mut first = self.lexer.next();
        if matches!(first, Token::Mark(mark) if mark == close) {
            return;
        }
        loop {
            lua.scope(|lua| read_entry(self, lua, &first));
            match self.lexer.next() {
                Token::Mark(b',') => first = self.lexer.next(),
                Token::Mark(mark) if mark == close => return,
                other => self.expected(lua, after_entry, &other),
            }
        }
    }
}

struct Lexer<'t> {
    text: &'t [u8],
    at: usize,
    /// Where the last token starts, or the fault in it.
    token_start: usize,
    /// Lets in the numbers that JSON does not have: `+1`, `01`, `0x1`, `inf` and `nan`.
    is_lenient: bool,
}

impl<'t> Lexer<'t> {
    fn rest(&self) -> &'t [u8] {
        &self.text[self.at..]
    }

    fn next(&mut self) -> Token<'t> {
        while let [b' ' | b'\t' | b'\n' | b'\r', ..] = self.rest() {
            self.at += 1;
        }
        self.token_start = self.at;
        let (token, length) = match self.rest() {
            [] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => return self.string(),
            rest if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            rest if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            rest if rest.starts_with(b"null") => (Token::Null, 4),
            _ => return self.number(),
        };
        self.at += length;
        token
    }

    fn number(&mut self) -> Token<'t> {
        let rest = self.rest();
        let is_beyond_json = match rest.strip_prefix(b"-").unwrap_or(rest) {
            [b'0', b'x' | b'X' | b'0'..=b'9', ..] => true,
            [b'i' | b'I', b'n' | b'N', b'f' | b'F', ..] => true,
            [b'n' | b'N', b'a' | b'A', b'n' | b'N', ..] => true,
            _ => rest.starts_with(b"+"),
        };
        let is_allowed = self.is_lenient || !is_beyond_json;
        if !(matches!(rest, [b'-' | b'0'..=b'9', ..]) || is_beyond_json && is_allowed) {
            return Token::Invalid("invalid token");
        }
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.()_".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        let Some((number, length)) = read_number(word).filter(|_| is_allowed) else {
            return Token::Invalid("invalid number");
        };
        self.at += length;
        Token::Number(number)
    }

    fn string(&mut self) -> Token<'t> {
        self.at += 1;
        let mut unescaped = Vec::new();
        let problem = loop {
            let rest = self.rest();
            let Some(length) = memchr::memchr2(b'"', b'\\', rest) else {
                self.at = self.text.len();
                break "unexpected end of string";
            };
            self.at += length;
            if rest[length] == b'"' {
                self.at += 1;
                if unescaped.is_empty() {
                    return Token::String(Cow::Borrowed(&rest[..length]));
                }
                unescaped.extend_from_slice(&rest[..length]);
                return Token::String(Cow::Owned(unescaped));
            }
            unescaped.extend_from_slice(&rest[..length]);
            match escape(self.rest()) {
                Ok((character, length)) => {
                    unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    self.at += length;
                }
                Err(problem) => break problem,
            }
        };
        self.token_start = self.at;
        Token::Invalid(problem)
    }
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &[u8]) -> Result<(char, usize), &'static str> {
    const UNICODE_LENGTH: usize = r"\u0000".len();
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b't') => '\t',
        Some(b'n') => '\n',
        Some(b'f') => '\x0c',
        Some(b'r') => '\r',
        Some(b'u') => {
            let units = text.chunks_exact(UNICODE_LENGTH).map_while(|escape| {
                let digits = escape.strip_prefix(br"\u")?.iter();
                digits
                    .map(|&digit| char::from(digit).to_digit(16))
                    .try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
            });
            let Some(Ok(character)) = char::decode_utf16(units).next() else {
                return Err("invalid unicode escape code");
            };
            return Ok((character, character.len_utf16() * UNICODE_LENGTH));
        }
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}
