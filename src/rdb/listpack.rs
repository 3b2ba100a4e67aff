//! Writes Redis's listpack, the only form in which a stream can be saved.

use crate::number::parse_integer;

/// The size of the whole in four bytes, and the count of entries in two.
const HEADER_SIZE: usize = 6;
const END: u8 = 0xff;
/// The sizes from which an entry's backward link takes one more byte. All but the first are one
/// short of what the bytes could hold, and readers count on that.
const LINK_STEPS: [usize; 4] = [1 << 7, (1 << 14) - 1, (1 << 21) - 1, (1 << 28) - 1];

#[derive(Default)]
pub struct ListpackWriter {
    bytes: Vec<u8>,
    count: usize,
    left_out: usize,
}

impl ListpackWriter {
    /// The listpack of the entries that `fill` writes.
    pub fn build(&mut self, fill: impl FnOnce(&mut Self)) -> &[u8] {
        self.count = 0;
        self.left_out = 0;
        self.bytes.clear();
        self.bytes.extend([0; HEADER_SIZE]);
        fill(self);
        self.bytes.push(END);
        let size = (self.bytes.len() + self.left_out) as u32;
        let count = self.count.try_into().unwrap_or(u16::MAX);
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_SIZE].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Counts `count` entries of `size` bytes in all, which the caller will put in at the offset
    /// that is returned.
    pub fn leave_out(&mut self, count: usize, size: usize) -> usize {
        self.count += count;
        self.left_out += size;
        self.bytes.len()
    }

    /// Takes the entries so far, for a caller that wants no whole listpack.
    pub fn take_entries(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// What comes before and after the bytes of a string of this length, which is at least 4096.
    pub fn around_long_string(length: usize) -> ([u8; 5], impl Iterator<Item = u8>) {
        let [a, b, c, d] = (length as u32).to_le_bytes();
        ([0xf0, a, b, c, d], link(5 + length))
    }

    pub fn integer(&mut self, integer: i64) {
        let bytes = integer.to_le_bytes();
        match integer {
            0..0x80 => self.entry(&bytes[..1], &[]),
            -0x1000..0x1000 => self.entry(&[0xc0 | bytes[1] & 0x1f], &bytes[..1]),
            -0x8000..0x8000 => self.entry(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.entry(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.entry(&[0xf3], &bytes[..4]),
            _ => self.entry(&[0xf4], &bytes),
        }
    }

    pub fn element(&mut self, element: &[u8]) {
        let [a, b, c, d] = (element.len() as u32).to_le_bytes();
        match (parse_integer(element), element.len()) {
            (Some(integer), _) => self.integer(integer),
            (None, ..0x40) => self.entry(&[0x80 | a], element),
            (None, 0x40..0x1000) => self.entry(&[0xe0 | b, a], element),
            (None, _) => self.entry(&[0xf0, a, b, c, d], element),
        }
    }

    #[inline]
    fn entry(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        self.bytes.extend(link(head.len() + body.len()));
        self.count += 1;
    }
}

/// What follows an entry of this size.
#[inline]
fn link(size: usize) -> impl Iterator<Item = u8> {
    let more = LINK_STEPS.iter().filter(|&&step| size >= step).count();
    let rest = (0..more).rev().map(move |group| (size >> (7 * group)) as u8 | 0x80);
    std::iter::once((size >> (7 * more)) as u8).chain(rest)
}
