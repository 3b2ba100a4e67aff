//! C's conversions of numbers, whose results scripts can see.

use std::ffi::c_int;

use smallvec::SmallVec;

/// C's cast to `long` on x86-64, where a number that does not fit gives the lowest value.
pub fn c_long_of(number: f64) -> i64 {
    if number.abs() < 2_f64.powi(63) { number as i64 } else { i64::MIN }
}

/// C's cast to `unsigned long`, likewise. A negative number wraps.
pub fn c_unsigned_long_of(number: f64) -> u64 {
    const TOP_BIT: u64 = 1 << 63;
    if number >= TOP_BIT as f64 {
        c_long_of(number - TOP_BIT as f64).cast_unsigned() ^ TOP_BIT
    } else {
        c_long_of(number).cast_unsigned()
    }
}

/// C's cast to `int`, likewise.
pub fn c_int_of(number: f64) -> i32 {
    if number.abs() < 2_f64.powi(31) { number as i32 } else { i32::MIN }
}

/// Appends `number` as `printf` writes it for `%g`, with at most 17 significant `digits`.
pub fn write_number(out: &mut Vec<u8>, number: f64, digits: u8) {
    let digits = digits.min(17);
    let whole = number as i64;
    // Comparing the bits leaves out -0.
    if (whole as f64).to_bits() == number.to_bits()
        && whole.unsigned_abs() < 10_u64.pow(digits.into())
    {
        return out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    }
    let mut text = [0_u8; 32];
    // SAFETY: `snprintf` stays within the size given, and the arguments are those of the format.
    let length = unsafe {
        let format = c"%.*g".as_ptr();
        libc::snprintf(text.as_mut_ptr().cast(), text.len(), format, c_int::from(digits), number)
    };
    out.extend_from_slice(&text[..length as usize]);
}

/// The number that `strtod` finds at the start of `text`, and its length. `text` has no spaces.
pub fn read_number(text: &[u8]) -> Option<(f64, usize)> {
    if let Some(number) = str::from_utf8(text).ok().and_then(|text| text.parse().ok()) {
        return Some((number, text.len()));
    }
    let terminated: SmallVec<[u8; 32]> = text.iter().copied().chain([0]).collect();
    let mut end = std::ptr::null_mut();
    // SAFETY: the text ends with a zero byte.
    let number = unsafe { libc::strtod(terminated.as_ptr().cast(), &raw mut end) };
    let length = end.addr() - terminated.as_ptr().addr();
    (length > 0).then_some((number, length))
}
