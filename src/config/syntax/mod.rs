//! How a value is read from words and written back.
//!
//! Invariant: whatever a syntax writes, it reads back as the same value.

mod endpoint;
mod keywords;
mod lists;
mod numbers;
pub mod substitutes;
mod text;

use std::str::FromStr;

pub use endpoint::{Endpoint, HostAndPort, parse_host};
pub use keywords::{EventLetters, OneOf, YesNo, choice};
pub use lists::{
    Address, BufferLimits, ListOf, Percentile, Renames, SavePoints, ScoreAdjustments, Spaced,
    UserRules,
};
pub use numbers::{Clamped, FileMode, Number, PageCount, Size, SizeOrPercent};
pub use text::{Bytes, Directory, FilePath, Label, PathUnless, to_path};

use super::Word;
use super::error::ValueError;

/// How many arguments a directive takes, and what naming it twice means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// One word; the last line wins.
    Word,
    /// Several words; the last line wins.
    List,
    /// Several words; each line adds to those before, and `""` starts afresh.
    Growing,
    /// Two words; each line adds a pair. May hold secrets, so CONFIG knows nothing of it.
    Pairs,
    /// As `Growing`, but it holds passwords, so CONFIG GET and SET know nothing of it. A word that
    /// starts with `#` is a password's hash.
    Rules,
}

impl Shape {
    pub fn grows(self) -> bool {
        matches!(self, Self::Growing | Self::Rules)
    }

    /// The arguments meant by a value given in one piece, as CONFIG SET gives it.
    pub fn words_of(self, value: &[u8]) -> Vec<Word> {
        if self == Self::Word || value.trim_ascii().is_empty() {
            return vec![value.to_vec()];
        }
        value.split(u8::is_ascii_whitespace).filter(|w| !w.is_empty()).map(Word::from).collect()
    }
}

pub trait Syntax: Sync {
    type Value;
    const SHAPE: Shape;

    /// Applies one line's arguments to `value`, or leaves it as it was.
    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError>;

    /// The arguments of each line that it takes to say `value` in a file.
    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>>;

    /// As CONFIG GET shows it.
    fn reply(&self, value: &Self::Value) -> Vec<u8> {
        self.lines(value).concat().join(&b' ')
    }

    /// What may be written, for the manual.
    fn describe(&self) -> String;
}

/// A syntax of exactly one word.
pub trait Scalar: Sync {
    type Value;
    const TAKES_UNIT: bool = false;

    fn parse(&self, word: &[u8]) -> Result<Self::Value, ValueError>;
    fn show(&self, value: &Self::Value) -> Word;
    fn describe(&self) -> String;

    /// As a person would write it in a file.
    fn spell(&self, value: &Self::Value) -> Word {
        self.show(value)
    }
}

impl<S: Scalar> Syntax for S {
    type Value = S::Value;
    const SHAPE: Shape = Shape::Word;

    fn read(&self, words: &[Word], value: &mut S::Value) -> Result<(), ValueError> {
        *value = match words {
            [word] => self.parse(word)?,
            [_, unit] if S::TAKES_UNIT && numbers::unit_size(unit).is_some() => {
                return Err(ValueError::DetachedUnit);
            }
            _ => return Err(ValueError::ArgumentCount),
        };
        Ok(())
    }

    fn lines(&self, value: &S::Value) -> Vec<Vec<Word>> {
        vec![vec![self.spell(value)]]
    }

    fn reply(&self, value: &S::Value) -> Vec<u8> {
        self.show(value)
    }

    fn describe(&self) -> String {
        Scalar::describe(self)
    }
}

fn parse_text<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

fn to_word(value: impl ToString) -> Word {
    value.to_string().into_bytes()
}
