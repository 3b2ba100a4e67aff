//! Counts, sizes and file modes.

use super::{Scalar, parse_text, to_word};
use crate::config::Word;
use crate::config::error::ValueError;
use crate::config::types::Portion;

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
const UNITS: [(&str, i128); 14] = [
    ("tb", 1 << 40),
    ("gb", 1 << 30),
    ("mb", 1 << 20),
    ("kb", 1 << 10),
    ("", 1),
    ("b", 1),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("t", 1_000_000_000_000),
];

pub fn unit_size(unit: &[u8]) -> Option<i128> {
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

/// A size, or a percentage of `maxmemory`.
pub struct SizeOrPercent;

impl SizeOrPercent {
    const SIZE: Size<usize> = Size(0, isize::MAX as usize);
}

impl Scalar for SizeOrPercent {
    type Value = Portion;
    const TAKES_UNIT: bool = true;

    fn parse(&self, word: &[u8]) -> Result<Portion, ValueError> {
        match word.strip_suffix(b"%") {
            Some(number) => Number(0, 100).parse(number).map(|percent| match percent {
                0 => Portion::Bytes(0),
                percent => Portion::Percent(percent),
            }),
            None => Self::SIZE.parse(word).map(Portion::Bytes),
        }
    }

    fn show(&self, value: &Portion) -> Word {
        match value {
            Portion::Bytes(bytes) => to_word(bytes),
            Portion::Percent(percent) => to_word(format_args!("{percent}%")),
        }
    }

    fn spell(&self, value: &Portion) -> Word {
        match value {
            Portion::Bytes(bytes) => Self::SIZE.spell(bytes),
            Portion::Percent(_) => self.show(value),
        }
    }

    fn describe(&self) -> String {
        "size, or 1% to 100% of `maxmemory`".into()
    }
}

/// A number of pages. Redis 2.x read it with the units of a size, but `100mb` would mislead.
pub struct PageCount(pub u64, pub u64);

impl Scalar for PageCount {
    type Value = u64;

    fn parse(&self, word: &[u8]) -> Result<u64, ValueError> {
        Size(self.0, self.1).parse(word)
    }

    fn show(&self, value: &u64) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        Number(self.0, self.1).describe()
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
