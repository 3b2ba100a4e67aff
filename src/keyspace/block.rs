//! One allocation behind one pointer: a small header, perhaps a value, and some bytes.
//!
//! A `Box<[u8]>` and a separate header would cost each key 24 bytes more and a second cache miss.
//!
//! ```text
//! Header (8 bytes) | tail length (8 bytes, only if it is long) | V (only if present) | tail
//! ```

#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::num::NonZero;
use std::ptr::NonNull;

/// The header's bytes that are the user's.
pub(super) type Meta = [u8; 6];

#[repr(C, align(8))]
struct Header {
    meta: Meta,
    /// `HAS_VALUE`, and the tail's length or `LONG_TAIL`.
    shape: u16,
}

const HAS_VALUE: u16 = 1 << 15;
const LONG_TAIL: u16 = HAS_VALUE - 1;
const WORD: usize = size_of::<Header>();

/// A pointer in six bytes, which leaves two of a table's bucket for part of the hash. Linux gives a
/// process addresses of over 48 bits only if it asks for them, and none in the first 64 kB.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
struct Address {
    high: NonZero<u32>,
    low: u16,
}

impl Address {
    #[inline]
    fn of(pointer: NonNull<u8>) -> Self {
        let address = pointer.expose_provenance().get();
        let high = u32::try_from(address >> u16::BITS).ok().and_then(NonZero::new);
        Self { high: high.expect("the heap's addresses have 17 to 48 bits"), low: address as u16 }
    }

    #[inline]
    fn pointer(self) -> NonNull<Header> {
        let address = (self.high.get() as usize) << u16::BITS | usize::from(self.low);
        NonNull::with_exposed_provenance(NonZero::new(address).expect("`high` is not zero"))
    }
}

/// Invariant: the address owns a fully initialised allocation laid out as `shape` says.
pub(super) struct Block<V>(Address, PhantomData<V>);

impl<V> Block<V> {
    /// The tail is the concatenation of `parts`.
    #[inline]
    pub fn new<const N: usize>(meta: Meta, value: Option<V>, parts: [&[u8]; N]) -> Self {
        const { assert!(align_of::<V>() <= WORD) };
        let length = parts.iter().fold(0, |sum: usize, part| sum.saturating_add(part.len()));
        let short = length.min(usize::from(LONG_TAIL)) as u16;
        let shape = short | if value.is_some() { HAS_VALUE } else { 0 };
        let layout = Self::layout(shape, length);
        // SAFETY: the layout is never empty, since it includes the header.
        let Some(start) = NonNull::new(unsafe { alloc::alloc(layout) }) else {
            alloc::handle_alloc_error(layout)
        };
        // SAFETY: each write is within the layout, at the offset that `shape` implies. Header,
        // length and value are at multiples of `WORD`, which is alignment enough for them.
        unsafe {
            start.cast().write(Header { meta, shape });
            if short == LONG_TAIL {
                start.add(WORD).cast().write(length);
            }
            if let Some(value) = value {
                start.add(Self::value_offset(shape)).cast().write(value);
            }
            let mut next = start.add(Self::tail_offset(shape));
            for part in parts {
                next.as_ptr().copy_from_nonoverlapping(part.as_ptr(), part.len());
                next = next.add(part.len());
            }
        }
        Self(Address::of(start), PhantomData)
    }

    #[inline]
    pub fn meta(&self) -> &Meta {
        &self.header().meta
    }

    #[inline]
    pub fn meta_mut(&mut self) -> &mut Meta {
        // SAFETY: the header is initialised, and `&mut self` makes the access exclusive.
        unsafe { &mut self.0.pointer().as_mut().meta }
    }

    #[inline]
    pub fn value(&self) -> Option<&V> {
        // SAFETY: the pointer is to an initialised value that lives as long as the block.
        self.value_pointer().map(|value| unsafe { value.as_ref() })
    }

    #[inline]
    pub fn value_mut(&mut self) -> Option<&mut V> {
        // SAFETY: as in `value`, and `&mut self` makes the access exclusive.
        self.value_pointer().map(|mut value| unsafe { value.as_mut() })
    }

    #[inline]
    pub fn tail(&self) -> &[u8] {
        // SAFETY: the tail is initialised and lives as long as the block.
        unsafe { self.tail_pointer().as_ref() }
    }

    #[inline]
    pub fn tail_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `tail`, and `&mut self` makes the access exclusive.
        unsafe { self.tail_pointer().as_mut() }
    }

    pub fn into_value(self) -> Option<V> {
        let mut block = ManuallyDrop::new(self);
        // SAFETY: the block is not dropped, so its value is moved out and its memory freed once.
        unsafe { block.dismantle() }
    }

    /// Starts fetching the block into the cache. Hides most of a miss per key in a pipeline.
    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.0.pointer().as_ptr());
        prefetch(self.0.pointer().as_ptr().wrapping_byte_add(64));
    }

    pub fn allocated_bytes(&self) -> usize {
        Self::tail_offset(self.header().shape) + self.tail().len()
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the header is initialised and lives as long as the block.
        unsafe { self.0.pointer().as_ref() }
    }

    #[inline]
    fn value_pointer(&self) -> Option<NonNull<V>> {
        let shape = self.header().shape;
        // SAFETY: a block with a value has it at this offset, within the allocation.
        (shape & HAS_VALUE != 0)
            .then(|| unsafe { self.0.pointer().byte_add(Self::value_offset(shape)).cast() })
    }

    #[inline]
    fn tail_pointer(&self) -> NonNull<[u8]> {
        let shape = self.header().shape;
        // SAFETY: both offsets are within the allocation, and a long tail's length was written.
        unsafe {
            let length = match shape & LONG_TAIL {
                LONG_TAIL => self.0.pointer().byte_add(WORD).cast().read(),
                short => usize::from(short),
            };
            NonNull::slice_from_raw_parts(
                self.0.pointer().byte_add(Self::tail_offset(shape)).cast(),
                length,
            )
        }
    }

    #[inline]
    fn value_offset(shape: u16) -> usize {
        if shape & LONG_TAIL == LONG_TAIL { 2 * WORD } else { WORD }
    }

    #[inline]
    fn tail_offset(shape: u16) -> usize {
        Self::value_offset(shape) + if shape & HAS_VALUE == 0 { 0 } else { size_of::<V>() }
    }

    #[inline]
    fn layout(shape: u16, tail_length: usize) -> Layout {
        Layout::from_size_align(Self::tail_offset(shape).saturating_add(tail_length), WORD)
            .unwrap_or_else(|_| alloc::handle_alloc_error(Layout::new::<Header>()))
    }

    /// # Safety
    /// The block must not be used or dropped afterwards.
    #[inline]
    unsafe fn dismantle(&mut self) -> Option<V> {
        let layout = Self::layout(self.header().shape, self.tail().len());
        // SAFETY: the value is initialised, the layout is the one that was allocated, and the
        // caller promises that neither is touched again.
        unsafe {
            let value = self.value_pointer().map(|value| value.read());
            alloc::dealloc(self.0.pointer().as_ptr().cast(), layout);
            value
        }
    }
}

/// Starts fetching an address into the cache, if it is a valid one.
#[inline]
pub(super) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing, whatever the address; all x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

impl<V> Drop for Block<V> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing uses a block after its drop.
        drop(unsafe { self.dismantle() });
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn every_shape_holds_its_parts_and_drops_its_value_once() {
        let value = Rc::new(());
        for length in [0, 1, 32_765, 32_766, 32_767, 100_000] {
            for has_value in [false, true] {
                let body = vec![7; length];
                let mut block =
                    Block::new(*b"header", has_value.then(|| value.clone()), [b"x", &body]);
                block.tail_mut()[0] = b'y';
                assert_eq!(block.tail().split_first(), Some((&b'y', &body[..])));
                assert_eq!((block.meta(), block.value().is_some()), (b"header", has_value));
                if length % 2 == 0 {
                    assert_eq!(block.into_value().is_some(), has_value);
                }
            }
            assert_eq!(Rc::strong_count(&value), 1);
        }
    }
}
