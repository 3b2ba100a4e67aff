//! What can be wrong with a configuration. Wherever CONFIG can show a message, it is Redis 7.2's.

use std::path::PathBuf;
use std::{fmt, io};

use thiserror::Error;

use crate::words::{Quoted, UnbalancedQuotes};

/// Why a directive's arguments were refused.
#[derive(Debug, Error)]
pub enum ValueError {
    #[error("wrong number of arguments")]
    ArgumentCount,
    #[error("wrong number of arguments; write a size with no space before its unit, as in 100mb")]
    DetachedUnit,
    #[error("argument must be between {min} and {max} inclusive")]
    OutOfRange { min: i128, max: i128 },
    #[error("argument(s) must be one of the following: {0}")]
    UnknownKeyword(String),
    #[error("{0} can't be empty")]
    Empty(&'static str),
    #[error("{0} can't be a path, just a {1}")]
    NotBareName(&'static str, &'static str),
    #[error("{0}")]
    Malformed(&'static str),
    #[error("pagedis does not support {0}")]
    Unsupported(&'static str),
    /// CONFIG SET refuses such a value. In a file it is only a warning, so that the file works.
    #[error("pagedis does not support {feature}")]
    NotHonoured { feature: &'static str, instead: &'static str },
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why the server cannot start with this configuration: all of its mistakes, one to a line.
#[derive(Debug, Error)]
#[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))]
pub struct LoadError(pub(super) Vec<Mistake>);

#[derive(Debug, Error)]
#[error("{place}: {cause}")]
pub(super) struct Mistake {
    pub place: Place,
    pub cause: Cause,
}

#[derive(Debug, Clone)]
pub(super) enum Place {
    CommandLine,
    Line { file: PathBuf, number: usize },
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandLine => out.write_str("command line"),
            Self::Line { file, number } => write!(out, "{}, line {number}", file.display()),
        }
    }
}

#[derive(Debug, Error)]
pub(super) enum Cause {
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} includes itself")]
    IncludeCycle(PathBuf),
    #[error("includes are nested more than {0} deep")]
    IncludesTooDeep(usize),
    #[error("more than {0} files are included")]
    TooManyIncludes(usize),
    #[error("there are more than {0} mistakes, so the rest was not read")]
    TooManyMistakes(usize),
    #[error("the line holds a NUL byte; save the file as UTF-8 text")]
    NotText,
    #[error(transparent)]
    UnbalancedQuotes(#[from] UnbalancedQuotes),
    #[error("typographic quotes do not quote; use \" or ' instead")]
    TypographicQuotes,
    #[error("expected a --directive, found {}", Quoted(.0))]
    StrayArgument(Vec<u8>),
    #[error("unknown directive {}{}", Quoted(.name), did_you_mean(*.closest))]
    UnknownDirective { name: Vec<u8>, closest: Option<&'static str> },
    #[error("{0}: {1}")]
    BadValue(&'static str, ValueError),
    #[error("vm-page-size {page_size} times vm-pages {pages} is more than a file can hold")]
    SwapFileTooLarge { page_size: usize, pages: u64 },
}

impl Cause {
    /// Whether reading on would only give the same mistake again and again.
    pub fn ends_reading(&self) -> bool {
        matches!(
            self,
            Self::NotText
                | Self::IncludesTooDeep(_)
                | Self::TooManyIncludes(_)
                | Self::TooManyMistakes(_)
        )
    }
}

fn did_you_mean(closest: Option<&str>) -> String {
    closest.map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}

/// Why CONFIG SET changed nothing. Displays as the error reply, less its leading `ERR `.
#[derive(Debug, Error)]
pub enum SetError {
    #[error("Unknown option or number of arguments for CONFIG SET - '{}'", .0.escape_ascii())]
    Unknown(Vec<u8>),
    #[error("CONFIG SET failed (possibly related to argument '{}') - {}", .0.escape_ascii(), .1)]
    Refused(Vec<u8>, Refusal),
}

#[derive(Debug, Error)]
pub enum Refusal {
    #[error("can't set immutable config")]
    Immutable,
    #[error("can't set protected config")]
    Protected,
    #[error("duplicate parameter")]
    Duplicate,
    #[error("the value is longer than 256 kB")]
    TooLong,
    #[error(transparent)]
    Value(ValueError),
}

/// Why CONFIG REWRITE failed. Displays as the error reply, less its leading `ERR `.
#[derive(Debug, Error)]
pub enum RewriteError {
    #[error("The server is running without a config file")]
    NoFile,
    #[error("Rewriting config file: {0}")]
    Invalid(#[from] LoadError),
    #[error("Rewriting config file: {0}")]
    Io(#[from] io::Error),
}
