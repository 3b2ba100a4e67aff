//! Numbers and byte strings as records and a checkpoint's index store them. These encodings never change.

use super::varint::{put_number, take_number};

pub trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);

    /// Takes it off the front of `input`. `None` if that does not start with one.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// A length, and that many bytes.
#[inline]
pub fn put_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    bytes.len().put(out);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::take(input)?;
    input.split_off(..length)
}

macro_rules! in_leb128 {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                put_number(out, *self as u64);
            }

            #[inline]
            fn take(input: &mut &[u8]) -> Option<Self> {
                take_number(input)?.try_into().ok()
            }
        }
    )*};
}
in_leb128!(u32, u64, usize);

macro_rules! in_little_endian {
    ($($number:ty),*) => {$(
        impl Field for $number {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            #[inline]
            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(*input.split_off(..size_of::<Self>())?.first_chunk()?))
            }
        }
    )*};
}
in_little_endian!(u8, i64, u128, f64);

impl Field for () {
    fn put(&self, _: &mut Vec<u8>) {}

    fn take(_: &mut &[u8]) -> Option<()> {
        Some(())
    }
}

impl Field for Box<[u8]> {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(self, out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_bytes(input).map(Into::into)
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

/// A byte of 0, or of 1 and then the field.
impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.is_some().into());
        if let Some(field) = self {
            field.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match u8::take(input)? {
            0 => Some(None),
            1 => T::take(input).map(Some),
            _ => None,
        }
    }
}
