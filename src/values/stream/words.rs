//! The numbers and words that a chunk is made of.
//!
//! A number is written in groups of seven bits, lowest first. A word (a field's name or value) is
//! a number: twice its length, before its bytes; or, if odd, an integer that stands for its digits.

use crate::number::parse_integer;
use crate::values::Element;

const MORE: u8 = 0x80;

#[inline]
pub fn put_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= u64::from(MORE) {
        bytes.push(number as u8 | MORE);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Writes a number for [`take_last_number`].
#[inline]
pub fn put_reversed_number(bytes: &mut Vec<u8>, number: u64) {
    let start = bytes.len();
    put_number(bytes, number);
    bytes[start..].reverse();
}

#[inline]
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    number_from(|| bytes.split_off_first().copied())
}

#[inline]
pub fn take_last_number(bytes: &mut &[u8]) -> Option<u64> {
    number_from(|| bytes.split_off_last().copied())
}

#[inline]
fn number_from(mut next: impl FnMut() -> Option<u8>) -> Option<u64> {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = next()?;
        number |= u64::from(byte & !MORE).checked_shl(shift)?;
        if byte < MORE {
            return Some(number);
        }
        shift += 7;
    }
}

#[inline]
pub fn put_word(bytes: &mut Vec<u8>, word: &[u8]) {
    // With its sign in the lowest bit, an integer near zero is short.
    let folded = parse_integer(word).map(|integer| (integer << 1 ^ integer >> 63).cast_unsigned());
    match folded.and_then(|folded| folded.checked_mul(2)) {
        Some(doubled) => put_number(bytes, doubled | 1),
        None => {
            put_number(bytes, word.len() as u64 * 2);
            bytes.extend_from_slice(word);
        }
    }
}

/// Words that follow one another.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let number = take_number(&mut self.0)?;
        let half = number / 2;
        if number % 2 == 0 {
            return self.0.split_off(..half as usize).map(Element::from);
        }
        Some(Element::from((half / 2).cast_signed() ^ -(half % 2).cast_signed()))
    }
}
