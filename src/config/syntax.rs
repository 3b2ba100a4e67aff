//! How a value is read from words and written back: the traits, and the one-word syntaxes.
//!
//! Invariant: whatever a syntax writes, it reads back as the same value.

use std::ffi::OsStr;
use std::io;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::Word;
use super::error::ValueError;
use super::types::{KeyspaceEvents, Keyword};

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
}

impl Shape {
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
            [_, unit] if S::TAKES_UNIT && unit_size(unit).is_some() => {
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

pub fn parse_text<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

pub fn to_word(value: impl ToString) -> Word {
    value.to_string().into_bytes()
}

pub fn to_path(word: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(word))
}

fn path_word(path: &Path) -> Word {
    path.as_os_str().as_bytes().to_vec()
}

pub struct YesNo;

impl Scalar for YesNo {
    type Value = bool;

    fn parse(&self, word: &[u8]) -> Result<bool, ValueError> {
        match word.to_ascii_lowercase().as_slice() {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err(ValueError::Malformed("argument must be 'yes' or 'no'")),
        }
    }

    fn show(&self, value: &bool) -> Word {
        to_word(if *value { "yes" } else { "no" })
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// A primitive integer of at most 64 bits.
pub trait Integer: Copy + Sync + ToString + TryFrom<i128> + TryInto<i128> {
    fn widen(self) -> i128 {
        self.try_into().unwrap_or(i128::MAX)
    }
}

impl<T: Copy + Sync + ToString + TryFrom<i128> + TryInto<i128>> Integer for T {}

fn within<T: Integer>(number: i128, min: T, max: T) -> Result<T, ValueError> {
    let (min, max) = (min.widen(), max.widen());
    let fitting = T::try_from(number).ok().filter(|_| (min..=max).contains(&number));
    fitting.ok_or(ValueError::OutOfRange { min, max })
}

/// The manual leaves out upper bounds that are only the width of a type.
fn describe_range<T: Integer>(min: T, max: T, spell: impl Fn(&T) -> Word) -> String {
    let spell = |bound| spell(bound).escape_ascii().to_string();
    let is_type_limit = max.widen() >= i32::MAX.into() && max.widen() % 2 == 1;
    if is_type_limit {
        format!("{} or more", spell(&min))
    } else {
        format!("{} to {}", spell(&min), spell(&max))
    }
}

/// A whole number between two inclusive bounds.
pub struct Number<T>(pub T, pub T);

impl<T: Integer> Scalar for Number<T> {
    type Value = T;

    fn parse(&self, word: &[u8]) -> Result<T, ValueError> {
        let number = parse_text(word)
            .ok_or(ValueError::Malformed("argument couldn't be parsed into an integer"))?;
        within(number, self.0, self.1)
    }

    fn show(&self, value: &T) -> Word {
        to_word(*value)
    }

    fn describe(&self) -> String {
        describe_range(self.0, self.1, |bound| self.show(bound))
    }
}

/// Like [`Number`], but a value beyond a bound means that bound.
pub struct Clamped(pub u32, pub u32);

impl Scalar for Clamped {
    type Value = u32;

    fn parse(&self, word: &[u8]) -> Result<u32, ValueError> {
        Ok(Number(0, i32::MAX as u32).parse(word)?.clamp(self.0, self.1))
    }

    fn show(&self, value: &u32) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        Scalar::describe(&Number(self.0, self.1))
    }
}

/// A number of bytes between two inclusive bounds, with an optional unit.
pub struct Size<T>(pub T, pub T);

/// In order of preference when writing a size.
const UNITS: [(&str, i128); 10] = [
    ("tb", 1 << 40),
    ("gb", 1 << 30),
    ("mb", 1 << 20),
    ("kb", 1 << 10),
    ("", 1),
    ("b", 1),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("t", 1_000_000_000_000),
];

fn unit_size(unit: &[u8]) -> Option<i128> {
    let known = UNITS.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name.as_bytes()));
    known.map(|(_, bytes)| *bytes)
}

/// Exact, unlike floating point: `0.1gb` loses only its fraction of a byte.
fn parse_size(word: &[u8]) -> Option<i128> {
    let number_len = word.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    let (number, unit) = word.split_at(number_len);
    let (number, unit) = (str::from_utf8(number).ok()?, unit_size(unit)?);
    // With no unit a point is refused: `1.000` might be one byte or a thousand.
    let (whole, fraction) = number.split_once('.').filter(|_| unit > 1).unwrap_or((number, ""));
    let digits: i128 = [whole, fraction].concat().parse().ok()?;
    Some(digits.checked_mul(unit)? / 10_i128.checked_pow(fraction.len().try_into().ok()?)?)
}

impl<T: Integer> Scalar for Size<T> {
    type Value = T;
    const TAKES_UNIT: bool = true;

    fn parse(&self, word: &[u8]) -> Result<T, ValueError> {
        let bytes =
            parse_size(word).ok_or(ValueError::Malformed("argument must be a memory value"))?;
        within(bytes, self.0, self.1)
    }

    fn show(&self, value: &T) -> Word {
        to_word(*value)
    }

    fn spell(&self, value: &T) -> Word {
        let bytes = value.widen();
        match UNITS.iter().find(|(_, size)| bytes >= *size && bytes % size == 0) {
            Some((unit, size)) => format!("{}{unit}", bytes / size).into_bytes(),
            None => self.show(value),
        }
    }

    fn describe(&self) -> String {
        format!("size, {}", describe_range(self.0, self.1, |bound| self.spell(bound)))
    }
}

/// Permission bits, in octal.
pub struct FileMode;

impl Scalar for FileMode {
    type Value = u32;

    fn parse(&self, word: &[u8]) -> Result<u32, ValueError> {
        let mode = str::from_utf8(word).ok().and_then(|text| u32::from_str_radix(text, 8).ok());
        mode.filter(|mode| *mode <= 0o777)
            .ok_or(ValueError::Malformed("argument must be an octal number between 0 and 777"))
    }

    fn show(&self, value: &u32) -> Word {
        format!("{value:o}").into_bytes()
    }

    fn describe(&self) -> String {
        "octal, 0 to 777".into()
    }
}

/// One of a fixed list of words, in any case.
pub struct OneOf(pub &'static [&'static str]);

fn choose<T: Copy>(
    word: &[u8],
    choices: &[T],
    name: impl Fn(T) -> &'static str,
) -> Result<T, ValueError> {
    let mut candidates = choices.iter().copied();
    candidates
        .find(|choice| word.eq_ignore_ascii_case(name(*choice).as_bytes()))
        .ok_or_else(|| ValueError::UnknownKeyword(list_names(choices, name)))
}

fn list_names<T: Copy>(choices: &[T], name: impl Fn(T) -> &'static str) -> String {
    choices.iter().copied().map(name).collect::<Vec<_>>().join(", ")
}

impl Scalar for OneOf {
    type Value = &'static str;

    fn parse(&self, word: &[u8]) -> Result<&'static str, ValueError> {
        choose(word, self.0, |name| name)
    }

    fn show(&self, value: &&'static str) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        self.0.join(", ")
    }
}

/// One of the variants of an enum.
pub struct Choice<T>(PhantomData<fn() -> T>);

pub const fn choice<T>() -> Choice<T> {
    Choice(PhantomData)
}

impl<T: Keyword> Scalar for Choice<T> {
    type Value = T;

    fn parse(&self, word: &[u8]) -> Result<T, ValueError> {
        choose(word, T::ALL, T::keyword)
    }

    fn show(&self, value: &T) -> Word {
        to_word(value.keyword())
    }

    fn describe(&self) -> String {
        list_names(T::ALL, T::keyword)
    }
}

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

/// The letters of `notify-keyspace-events`.
pub struct EventLetters;

/// In the order Redis prints them. `A` comes first, so that it stands in for the classes it covers.
const EVENT_LETTERS: [(u8, KeyspaceEvents); 15] = {
    use KeyspaceEvents as Events;
    let outside_a = Events::KEYSPACE.union(Events::KEYEVENT).union(Events::KEY_MISS);
    [
        (b'A', outside_a.union(Events::NEW).complement()),
        (b'g', Events::GENERIC),
        (b'$', Events::STRING),
        (b'l', Events::LIST),
        (b's', Events::SET),
        (b'h', Events::HASH),
        (b'z', Events::SORTED_SET),
        (b'x', Events::EXPIRED),
        (b'e', Events::EVICTED),
        (b't', Events::STREAM),
        (b'd', Events::MODULE),
        (b'n', Events::NEW),
        (b'K', Events::KEYSPACE),
        (b'E', Events::KEYEVENT),
        (b'm', Events::KEY_MISS),
    ]
};

impl Scalar for EventLetters {
    type Value = KeyspaceEvents;

    fn parse(&self, word: &[u8]) -> Result<KeyspaceEvents, ValueError> {
        word.iter()
            .map(|byte| EVENT_LETTERS.iter().find(|(letter, _)| letter == byte).map(|row| row.1))
            .collect::<Option<_>>()
            .ok_or(ValueError::Malformed("Invalid event class character. Use 'Ag$lshzxeKEtmdn'."))
    }

    fn show(&self, value: &KeyspaceEvents) -> Word {
        let (mut letters, mut unsaid) = (Word::new(), *value);
        for (letter, events) in EVENT_LETTERS {
            if unsaid.contains(events) {
                letters.push(letter);
                unsaid.remove(events);
            }
        }
        letters
    }

    fn describe(&self) -> String {
        format!("letters of `{}`", EVENT_LETTERS.map(|(letter, _)| letter).escape_ascii())
    }
}
