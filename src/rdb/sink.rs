//! Writing RDB's lengths and strings, to memory or to a file.

use std::convert::Infallible;

use super::format::length;
use super::outline::PartFormat;
use crate::values::End;
use crate::values::parts::{Layout, Part};

pub trait Sink {
    type Error;

    fn put(&mut self, bytes: &[u8]) -> Result<(), Self::Error>;

    /// A number in the length encoding.
    #[inline]
    fn put_number(&mut self, number: u64) -> Result<(), Self::Error> {
        match number {
            ..0x40 => self.put(&[number as u8]),
            0x40..0x4000 => self.put(&[length::BITS_14 | (number >> 8) as u8, number as u8]),
            0x4000..=0xffff_ffff => {
                self.put(&[length::BITS_32])?;
                self.put(&(number as u32).to_be_bytes())
            }
            _ => {
                self.put(&[length::BITS_64])?;
                self.put(&number.to_be_bytes())
            }
        }
    }

    #[inline]
    fn put_plain_string(&mut self, string: &[u8]) -> Result<(), Self::Error> {
        self.put_number(string.len() as u64)?;
        self.put(string)
    }

    #[inline]
    fn put_lzf_string(&mut self, lzf: &[u8], expanded_length: usize) -> Result<(), Self::Error> {
        self.put(&[length::LZF])?;
        self.put_number(lzf.len() as u64)?;
        self.put_number(expanded_length as u64)?;
        self.put(lzf)
    }

    /// All the parts of a directory. Only an [`Outline`](super::Outline) takes those in the store.
    fn put_parts(&mut self, format: PartFormat, layout: &dyn Layout) -> Result<(), Self::Error>
    where
        Self: Sized,
    {
        layout.shares(0..layout.element_count(), End::Front).try_for_each(|share| {
            match share.part {
                Part::Inline(part) => format.put(part, share.offsets, self),
                Part::Stored(_) => unreachable!("a value in parts is written from its outline"),
            }
        })
    }

    /// A string, compressed if this sink compresses.
    #[inline]
    fn put_string(&mut self, string: &[u8]) -> Result<(), Self::Error> {
        self.put_plain_string(string)
    }
}

impl Sink for Vec<u8> {
    type Error = Infallible;

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.extend_from_slice(bytes);
        Ok(())
    }
}
