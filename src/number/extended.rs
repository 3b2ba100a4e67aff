//! The arithmetic of INCRBYFLOAT and HINCRBYFLOAT.
//!
//! Redis adds in the x87's 80 bits and prints 17 decimals, which is why 0.1 + 0.2 is 0.3 there.
//! Doing that in software gives the same text on every processor.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended as Extended;
use rustc_apfloat::{Float, Round, Status};

/// Redis reads no longer number.
const LONGEST_TEXT: usize = 5 * 1024 - 1;
const DECIMALS: u32 = 17;
/// A stored exponent less this is the power of two by which the whole significand is scaled.
const EXPONENT_BIAS: i32 = 16383 + 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FloatError {
    #[error("the value is not a number")]
    BadCurrent,
    #[error("the increment is not a number")]
    BadIncrement,
    #[error("the sum is not finite")]
    NotFinite,
}

/// The sum as a plain decimal with no trailing zeros. If both are bad, the increment is blamed.
pub fn add_floats(current: &[u8], increment: &[u8]) -> Result<String, FloatError> {
    let increment = parse(increment).ok_or(FloatError::BadIncrement)?;
    let sum = (parse(current).ok_or(FloatError::BadCurrent)? + increment).value;
    if sum.is_finite() { Ok(print(sum)) } else { Err(FloatError::NotFinite) }
}

/// A number in those 80 bits, for commands that also compare and subtract. It is never NaN.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct LongDouble(Extended);

impl LongDouble {
    pub fn parse(text: &[u8]) -> Option<Self> {
        parse(text).map(Self)
    }

    /// The least and the greatest that are finite.
    pub fn extremes() -> [Self; 2] {
        [Self(-Extended::largest()), Self(Extended::largest())]
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// At least one of the two must be finite, here and in [`Self::minus`].
    pub fn plus(self, other: Self) -> Self {
        Self((self.0 + other.0).value)
    }

    pub fn minus(self, other: Self) -> Self {
        Self((self.0 - other.0).value)
    }

    /// As [`add_floats`] prints it. `None` for an infinity.
    pub fn text(self) -> Option<String> {
        self.is_finite().then(|| print(self.0))
    }
}

fn parse(text: &[u8]) -> Option<Extended> {
    match text {
        [b'-', digits @ ..] => parse_plain(digits).map(|size| -size),
        digits => parse_plain(digits),
    }
    .or_else(|| parse_any(text))
}

/// The usual case, digits and perhaps a point, by one integer division.
fn parse_plain(text: &[u8]) -> Option<Extended> {
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    if whole.is_empty() || whole.len() > 20 || fraction.len() > 18 {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0, |sum: u128, &byte| {
        byte.is_ascii_digit().then(|| sum * 10 + u128::from(byte - b'0'))
    })?;
    let shift = digits.leading_zeros().min(127);
    let (scaled, divisor) = (digits << shift, 10_u128.pow(fraction.len() as u32));
    // The quotient has at least 68 bits, so its last can stand for the remainder in rounding.
    let quotient = (scaled / divisor) | u128::from(scaled % divisor != 0);
    Some(Extended::from_u128(quotient).value.scalbn(-(shift as i32)))
}

fn parse_any(text: &[u8]) -> Option<Extended> {
    let text = str::from_utf8(text).ok().filter(|text| text.len() <= LONGEST_TEXT)?;
    // The standard library knows C's grammar better, but not the wider range.
    let rough = text.parse::<f64>().ok().filter(|number| !number.is_nan())?;
    if text.contains(['i', 'I']) {
        return Some(if rough < 0.0 { -Extended::INFINITY } else { Extended::INFINITY });
    }
    let read = Extended::from_str_r(text, Round::NearestTiesToEven).ok()?;
    let is_out_of_range =
        read.value.is_infinite() || read.value.is_zero() && read.status != Status::OK;
    (!is_out_of_range).then_some(read.value)
}

fn print(number: Extended) -> String {
    let bits = number.abs().to_bits();
    let (significand, exponent) = (bits as u64, (bits >> 64) as i32 - EXPONENT_BIAS);
    let mut text = String::with_capacity(40);
    if number.is_negative() {
        text.push('-');
    }
    if exponent >= 0 {
        push_whole(&mut text, significand, exponent.unsigned_abs());
        return text;
    }
    let one = 10_u128.pow(DECIMALS);
    let (scaled, shift) = (u128::from(significand) * one, exponent.unsigned_abs().min(127));
    // Rounds to the nearest, and a tie to the even.
    let units = (scaled + (1 << (shift - 1)) - 1 + (scaled >> shift & 1)) >> shift;
    if units == 0 {
        return "0".into();
    }
    let mut buffer = itoa::Buffer::new();
    text.push_str(buffer.format((units / one) as u64));
    // Adding one keeps the fraction's leading zeros.
    let fraction = buffer.format((units % one + one) as u64)[1..].trim_end_matches('0');
    if !fraction.is_empty() {
        text.extend([".", fraction]);
    }
    text
}

/// Writes `significand` × 2^`exponent` in full.
fn push_whole(text: &mut String, significand: u64, mut exponent: u32) {
    const BASE: u128 = 10_u128.pow(18);
    let mut limbs = vec![u128::from(significand)];
    loop {
        let (step, mut carry) = (exponent.min(59), 0);
        for limb in &mut limbs {
            let product = (*limb << step) + carry;
            (*limb, carry) = (product % BASE, product / BASE);
        }
        while carry > 0 {
            limbs.push(carry % BASE);
            carry /= BASE;
        }
        exponent -= step;
        if exponent == 0 {
            break;
        }
    }
    for (index, limb) in limbs.iter().rev().enumerate() {
        let width = if index == 0 { 1 } else { 18 };
        // Writing to a `String` cannot fail.
        let _ = write!(text, "{limb:0width$}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_read_as_in_redis() {
        for (current, increment, sum) in [
            ("0.1", "0.2", "0.3"),
            ("5.0e3", "+2.0e2", "5200"),
            ("1", "-1.5", "-0.5"),
            ("-1e-30", "0", "0"),
            ("-0", "-0", "0"),
            ("1234.5", ".1", "1234.59999999999999998"),
            ("18446744073709551615", "0", "18446744073709551615"),
            ("1e30", "0", "1000000000000000000024696061952"),
        ] {
            assert_eq!(add_floats(current.as_bytes(), increment.as_bytes()).as_deref(), Ok(sum));
        }
    }

    #[test]
    fn errors_name_their_cause() {
        for bad in
            ["", " 1", "1 ", "nan", "1e", "--1", "1e5000", "1e-5000", "1e99999999999999999999"]
        {
            assert_eq!(add_floats(bad.as_bytes(), b"1"), Err(FloatError::BadCurrent), "{bad}");
            assert_eq!(add_floats(b"x", bad.as_bytes()), Err(FloatError::BadIncrement), "{bad}");
        }
        assert_eq!(add_floats(b"1", b"+Inf"), Err(FloatError::NotFinite));
        assert_eq!(add_floats(b"1e4932", b"1e4932"), Err(FloatError::NotFinite));
    }

    #[test]
    fn the_quick_reading_is_the_exact_one() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let mut digits = || random.u64(..) % 10_u64.pow(random.u32(1..=18));
            let text = format!("{}.{}", digits(), digits());
            assert_eq!(parse_plain(text.as_bytes()), parse_any(text.as_bytes()), "{text}");
        }
    }
}
