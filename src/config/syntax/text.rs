//! Free text and paths.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{OneOf, Scalar, Shape, Syntax, parse_text, to_word};
use crate::config::Word;
use crate::config::error::ValueError;

/// Any bytes; the empty word means none.
pub struct Bytes;

impl Scalar for Bytes {
    type Value = Option<Vec<u8>>;

    fn parse(&self, word: &[u8]) -> Result<Self::Value, ValueError> {
        Ok((!word.is_empty()).then(|| word.to_vec()))
    }

    fn show(&self, value: &Self::Value) -> Word {
        value.clone().unwrap_or_default()
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

/// Text that is safe to put in a log line.
pub struct Label;

impl Scalar for Label {
    type Value = String;

    fn parse(&self, word: &[u8]) -> Result<String, ValueError> {
        parse_text::<String>(word)
            .filter(|text| !text.contains(char::is_control))
            .ok_or(ValueError::Malformed("argument must be printable text"))
    }

    fn show(&self, value: &String) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

pub fn to_path(word: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(word))
}

fn path_word(path: &Path) -> Word {
    path.as_os_str().as_bytes().to_vec()
}

fn parse_path(word: &[u8], what: &'static str) -> Result<PathBuf, ValueError> {
    match word {
        [] => Err(ValueError::Empty(what)),
        _ if word.contains(&0) => Err(ValueError::Malformed("a path can't hold a NUL byte")),
        _ => Ok(to_path(word).into()),
    }
}

pub enum FilePath {
    Any,
    /// A name with no directory part. Holds the directive and the noun that its errors use.
    Bare(&'static str, &'static str),
}

impl Scalar for FilePath {
    type Value = PathBuf;

    fn parse(&self, word: &[u8]) -> Result<PathBuf, ValueError> {
        match *self {
            Self::Any => parse_path(word, "the path"),
            Self::Bare(directive, noun)
                if matches!(word, b"." | b"..") || word.iter().any(|b| b"/\\".contains(b)) =>
            {
                Err(ValueError::NotBareName(directive, noun))
            }
            Self::Bare(directive, _) => parse_path(word, directive),
        }
    }

    fn show(&self, value: &PathBuf) -> Word {
        path_word(value)
    }

    fn describe(&self) -> String {
        if matches!(self, Self::Any) { "path" } else { "name" }.into()
    }
}

/// A path, or one of the given words for none.
pub struct PathUnless(pub &'static [&'static str]);

impl Scalar for PathUnless {
    type Value = Option<PathBuf>;

    fn parse(&self, word: &[u8]) -> Result<Self::Value, ValueError> {
        let means_none = OneOf(self.0).parse(word).is_ok();
        (!means_none).then(|| FilePath::Any.parse(word)).transpose()
    }

    fn show(&self, value: &Self::Value) -> Word {
        value.as_deref().map(path_word).unwrap_or_default()
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// A directory that exists. As with `cd`, a relative path starts from the previous value.
pub struct Directory;

impl Syntax for Directory {
    type Value = PathBuf;
    const SHAPE: Shape = Shape::Word;

    fn read(&self, words: &[Word], value: &mut PathBuf) -> Result<(), ValueError> {
        let [word] = words else { return Err(ValueError::ArgumentCount) };
        let directory = value.join(FilePath::Any.parse(word)?).canonicalize()?;
        if !directory.is_dir() {
            return Err(io::Error::from(io::ErrorKind::NotADirectory).into());
        }
        *value = directory;
        Ok(())
    }

    fn lines(&self, value: &PathBuf) -> Vec<Vec<Word>> {
        FilePath::Any.lines(value)
    }

    fn describe(&self) -> String {
        "path".into()
    }
}
