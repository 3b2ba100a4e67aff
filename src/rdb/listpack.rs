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
}

impl ListpackWriter {
    /// The listpack of the entries that `fill` writes.
    pub fn build(&mut self, fill: impl FnOnce(&mut Self)) -> &[u8] {
        self.count = 0;
        self.bytes.clear();
        self.bytes.extend([0; HEADER_SIZE]);
        fill(self);
        self.bytes.push(END);
        let (size, count) = (self.bytes.len() as u32, self.count.try_into().unwrap_or(u16::MAX));
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_SIZE].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }

    pub fn count(&self) -> usize {
        self.count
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
        let size = head.len() + body.len();
        let more = LINK_STEPS.iter().filter(|&&step| size >= step).count();
        self.bytes.push((size >> (7 * more)) as u8);
        self.bytes.extend((0..more).rev().map(|group| (size >> (7 * group)) as u8 | 0x80));
        self.count += 1;
    }
}
