//! A small set of integers: sorted, all as wide as the widest, and then a byte that gives the width.
//!
//! No packed buffer ends in such a byte, so a set can keep either in one pointer and tell them apart.

use std::mem;

use super::item::{integer_size, read_integer, write_integer};
use super::packed::{LONG_COUNT, MAX_SHORT_COUNT, resize_span};

#[derive(Clone, Copy)]
pub struct Intset<'a> {
    numbers: &'a [u8],
    width: usize,
}

impl<'a> Intset<'a> {
    /// Reads `bytes` if they are an intset. No bytes at all are an empty one.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [] => Some(Self { numbers: bytes, width: 1 }),
            [.., ..=MAX_SHORT_COUNT | LONG_COUNT] => None,
            [numbers @ .., mark] => {
                Some(Self { numbers, width: usize::from(mark - MAX_SHORT_COUNT) })
            }
        }
    }

    pub fn len(self) -> usize {
        self.numbers.len() / self.width
    }

    #[inline]
    pub fn get(self, index: usize) -> i64 {
        read_integer(&self.numbers[index * self.width..][..self.width])
    }

    /// The index of `number`, or else where it would go.
    pub fn search(self, number: i64) -> Result<usize, usize> {
        match self.width {
            1 => self.search_as::<1>(number),
            2 => self.search_as::<2>(number),
            3 => self.search_as::<3>(number),
            4 => self.search_as::<4>(number),
            5 => self.search_as::<5>(number),
            6 => self.search_as::<6>(number),
            7 => self.search_as::<7>(number),
            _ => self.search_as::<8>(number),
        }
    }

    fn search_as<const WIDTH: usize>(self, number: i64) -> Result<usize, usize> {
        let (numbers, _) = self.numbers.as_chunks::<WIDTH>();
        numbers.binary_search_by_key(&number, |bytes| read_integer(bytes))
    }
}

/// Puts `number` at `index` of the intset in `bytes`, widening the others if it needs more room.
pub fn insert(bytes: &mut Box<[u8]>, index: usize, number: i64) {
    let Some(old) = Intset::new(bytes) else { return };
    let width = old.width.max(integer_size(number));
    let mut grown = if width > old.width || bytes.is_empty() {
        let mut wider = vec![MAX_SHORT_COUNT + width as u8; old.len() * width + 1];
        for (slot, index) in wider.chunks_exact_mut(width).zip(0..old.len()) {
            write_integer(old.get(index), slot);
        }
        wider
    } else {
        mem::take(bytes).into_vec()
    };
    grown.reserve_exact(width);
    write_integer(number, resize_span(&mut grown, index * width..index * width, width));
    *bytes = grown.into();
}

/// Removes the number at `index` of the intset in `bytes`.
pub fn remove(bytes: &mut Box<[u8]>, index: usize) {
    let Some(Intset { width, .. }) = Intset::new(bytes) else { return };
    let mut shrunk = mem::take(bytes).into_vec();
    shrunk.drain(index * width..(index + 1) * width);
    *bytes = shrunk.into();
}
