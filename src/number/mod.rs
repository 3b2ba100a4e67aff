//! Numbers as Redis reads and writes them.

mod extended;

pub use extended::{FloatError, LongDouble, add_floats};

/// Reads an integer in its one canonical form: no plus sign, spaces, leading zeros or `-0`.
/// Printing the result therefore gives back `text`.
#[inline]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'1'..=b'9', ..] => (false, text),
        [b'-', b'1'..=b'9', ..] => (true, &text[1..]),
        _ => return None,
    };
    // Nineteen digits hold every `i64` and cannot overflow a `u64`.
    if digits.len() > 19 {
        return None;
    }
    let magnitude = digits.iter().try_fold(0, |sum: u64, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| sum * 10 + u64::from(digit))
    })?;
    if negative { 0_i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// Reads a score: a decimal number or an infinity. NaN is refused, and so is a number too large or
/// too small to be anything but infinity or zero.
pub fn parse_float(text: &[u8]) -> Option<f64> {
    if let Some(integer) = parse_integer(text) {
        return Some(integer as f64);
    }
    let number: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let out_of_range = (number.is_infinite() || number == 0.0)
        && text
            .iter()
            .take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'))
            .any(|byte| matches!(byte, b'1'..=b'9'));
    (!number.is_nan() && !out_of_range).then_some(number)
}

/// A double in the fewest digits that read back the same, laid out as Redis 7.2 replies it.
#[derive(Clone, Copy, Default)]
pub struct FloatText {
    bytes: [u8; 31],
    len: u8,
}

impl AsRef<[u8]> for FloatText {
    fn as_ref(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl FloatText {
    /// Whole numbers up to this size are written in full.
    const LARGEST_PLAIN: f64 = (1_u64 << 62) as f64;

    pub fn new(number: f64) -> Self {
        let mut text = Self::default();
        if number.is_nan() {
            text.push(b"nan");
            return text;
        }
        if number.is_sign_negative() {
            text.push(b"-");
        }
        let size = number.abs();
        if size.is_infinite() {
            text.push(b"inf");
        } else if size <= Self::LARGEST_PLAIN && size as i64 as f64 == size {
            text.push_integer(size as i64);
        } else {
            text.push_shortest(size);
        }
        text
    }

    /// The same, but a whole number that ends in many zeros gets an exponent as others do.
    pub fn shortest(number: f64) -> Self {
        if !number.is_finite() || number.abs() < 1e7 {
            return Self::new(number);
        }
        let mut text = Self::default();
        if number < 0.0 {
            text.push(b"-");
        }
        text.push_shortest(number.abs());
        text
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }

    fn push_shortest(&mut self, size: f64) {
        let mut buffer = zmij::Buffer::new();
        let shortest = buffer.format_finite(size);
        // Here both layouts are the same plain decimal.
        if (0.001..10_000.0).contains(&size) {
            return self.push(shortest.as_bytes());
        }
        let (significand, scale) = significand_and_scale(shortest);
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(significand).as_bytes();
        let whole_digits = digits.len() as i64 + scale;
        let exponent = whole_digits - 1;
        if (0..=7).contains(&scale) {
            self.push(digits);
            self.push_zeros(scale);
        } else if scale > 0 || (scale < -6 && exponent.abs() > 3) {
            self.push_with_point(digits, 1);
            self.push(if exponent < 0 { b"e-" } else { b"e+" });
            self.push_integer(exponent.abs());
        } else if whole_digits > 0 {
            self.push_with_point(digits, whole_digits as usize);
        } else {
            self.push(b"0.");
            self.push_zeros(-whole_digits);
            self.push(digits);
        }
    }

    fn push_with_point(&mut self, digits: &[u8], whole_digits: usize) {
        let (whole, fraction) = digits.split_at(whole_digits);
        self.push(whole);
        if !fraction.is_empty() {
            self.push(b".");
            self.push(fraction);
        }
    }

    fn push_zeros(&mut self, count: i64) {
        (0..count).for_each(|_| self.push(b"0"));
    }

    fn push_integer(&mut self, integer: i64) {
        self.push(itoa::Buffer::new().format(integer).as_bytes());
    }

    fn push(&mut self, part: &[u8]) {
        self.bytes[usize::from(self.len)..][..part.len()].copy_from_slice(part);
        self.len += part.len() as u8;
    }
}

/// Splits a printed positive number into `significand` × 10^`scale`, with no trailing zeros.
fn significand_and_scale(printed: &str) -> (u64, i64) {
    let (mantissa, exponent) = printed.split_once('e').unwrap_or((printed, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut scale = exponent.parse().unwrap_or(0) - fraction.len() as i64;
    let digits = whole.bytes().chain(fraction.bytes());
    let mut significand = digits.fold(0, |sum: u64, byte| sum * 10 + u64::from(byte - b'0'));
    while significand >= 10 && significand.is_multiple_of(10) {
        significand /= 10;
        scale += 1;
    }
    (significand, scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_canonical_integers_are_read() {
        for number in [0, 7, -7, 1_000, i64::MAX, i64::MIN] {
            assert_eq!(parse_integer(number.to_string().as_bytes()), Some(number));
        }
        let too_large = ["9223372036854775808", "-9223372036854775809"];
        let malformed = ["", "-", "-0", "+1", "01", " 1", "1 ", "1.0", "1a"];
        for text in malformed.iter().chain(&too_large) {
            assert_eq!(parse_integer(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn scores_are_numbers_in_range() {
        for (text, number) in [
            ("+1.5", 1.5),
            (".5", 0.5),
            ("1E3", 1e3),
            ("0e9", 0.0),
            ("-Infinity", f64::NEG_INFINITY),
            ("+inf", f64::INFINITY),
        ] {
            assert_eq!(parse_float(text.as_bytes()), Some(number));
        }
        for text in ["", "nan", " 1", "1 ", "1e", "1e999", "1e-999", "1\0"] {
            assert_eq!(parse_float(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn doubles_are_laid_out_as_redis_does() {
        let cases = "0 -0 inf -inf nan 3 -2.5 0.001 0.000001 1e-7 1.2345e-4 12345.678901 \
            1.23456789012e+4 4611686018427387904 12345678901230000000 1e+19 1.5e+300 5e-324";
        for text in cases.split(' ') {
            let printed = FloatText::new(text.parse().expect("a number"));
            assert_eq!(str::from_utf8(printed.as_bytes()), Ok(text));
        }
    }

    #[test]
    fn every_double_reads_back_the_same() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let ordinary = random.f64() * 10_f64.powi(random.i32(-12..28));
            for number in [ordinary, f64::from_bits(random.u64(..))] {
                let read = parse_float(FloatText::new(number).as_bytes());
                assert_eq!(read, Some(number).filter(|number| !number.is_nan()));
            }
        }
    }
}
