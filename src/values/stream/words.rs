//! The names and values of a stream's entries.
//!
//! Each such word starts with a number: twice its length, before its bytes; or, if odd, an integer
//! that stands for its digits.

use crate::number::parse_integer;
use crate::values::Element;
use crate::values::varint::{put_number, take_number};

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
