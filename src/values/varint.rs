//! Numbers written in groups of seven bits, lowest first, so that small ones take one byte.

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
