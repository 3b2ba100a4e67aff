//! A reply in RESP2 or RESP3, and a short way to write one.

use std::fmt;
use std::io::{self, BufRead};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Status(String),
    Error(String),
    Integer(i64),
    Bulk(Vec<u8>),
    Null,
    /// RESP2's `*-1`.
    NullArray,
    Double(String),
    /// An array `*`, set `~`, push `>`, or map `%` with keys and values in turn.
    Many(char, Vec<Reply>),
}

impl Reply {
    pub fn read(input: &mut impl BufRead) -> io::Result<Self> {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        let [kind, text @ .., b'\r', b'\n'] = &line[..] else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let text = String::from_utf8_lossy(text).into_owned();
        Ok(match (*kind, text.as_str()) {
            (b'+', _) => Self::Status(text),
            (b'-', _) => Self::Error(text),
            (b':', _) => Self::Integer(text.parse().unwrap()),
            (b',', _) => Self::Double(text),
            (b'_', _) | (b'$', "-1") => Self::Null,
            (b'*', "-1") => Self::NullArray,
            (b'$' | b'=', length) => {
                let mut bytes = vec![0; length.parse::<usize>().unwrap() + 2];
                input.read_exact(&mut bytes)?;
                assert_eq!(bytes.split_off(bytes.len() - 2), b"\r\n");
                Self::Bulk(if *kind == b'=' { bytes.split_off(4) } else { bytes })
            }
            (b'*' | b'~' | b'>' | b'%', length) => {
                let length = length.parse::<usize>().unwrap() * if *kind == b'%' { 2 } else { 1 };
                Self::Many(
                    char::from(*kind),
                    (0..length).map(|_| Self::read(input)).collect::<Result<_, _>>()?,
                )
            }
            _ => panic!("not a reply: {}", line.escape_ascii()),
        })
    }

    #[track_caller]
    pub fn integer(&self) -> i64 {
        let Self::Integer(number) = self else { panic!("not an integer: {self}") };
        *number
    }

    #[track_caller]
    pub fn text(&self) -> String {
        match self {
            Self::Bulk(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Self::Status(text) | Self::Double(text) => text.clone(),
            _ => panic!("not text: {self}"),
        }
    }

    #[track_caller]
    pub fn items(&self) -> &[Self] {
        let Self::Many(_, items) = self else { panic!("not an array: {self}") };
        items
    }
}

/// `+OK`, `-ERR why`, `:1`, `bulk`, `,1.5`, `nil`, `nil[]`, `[a :2]`, `%[key value]`, `~[a]`, `>[a]`.
impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(text) => write!(out, "+{text}"),
            Self::Error(text) => write!(out, "-{text}"),
            Self::Integer(number) => write!(out, ":{number}"),
            Self::Bulk(bytes) => write!(out, "{}", bytes.escape_ascii()),
            Self::Null => write!(out, "nil"),
            Self::NullArray => write!(out, "nil[]"),
            Self::Double(text) => write!(out, ",{text}"),
            Self::Many(kind, items) => {
                let items: Vec<_> = items.iter().map(Self::to_string).collect();
                write!(out, "{}[{}]", kind.to_string().trim_matches('*'), items.join(" "))
            }
        }
    }
}
