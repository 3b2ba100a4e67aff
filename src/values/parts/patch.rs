//! The changes made to a part since it was written, as bytes. Keeping these in RAM spares a write
//! of the whole part for each small change.
//!
//! A patch is a series of replacements, to be made in order. Each is four numbers, in groups of seven
//! bits, and some bytes: an offset, how many bytes to remove there, how many zeros to put in their
//! place, and how many bytes follow the zeros.

use std::ops::Range;

use crate::values::packed::resize_span;
use crate::values::varint::{put_number, take_number};

/// One stretch of a part that a change has replaced.
#[derive(Clone, Default)]
pub struct Replacement {
    /// Where its new bytes are, once the whole change has been made.
    pub added: Range<usize>,
    pub removed: usize,
}

/// What a change has done to a part.
pub enum Changed {
    Everything,
    /// From front to back. A change to packed rows touches three columns and the trailer.
    Stretches([Replacement; 4]),
}

impl Changed {
    pub fn stretch(added: Range<usize>, removed: usize) -> Self {
        let mut stretches = <[Replacement; 4]>::default();
        stretches[0] = Replacement { added, removed };
        Self::Stretches(stretches)
    }

    /// Adds the change to `patch`, given the `part` that it resulted in. Returns false, and adds
    /// nothing, if it cannot be told in stretches.
    pub fn append_to(&self, patch: &mut Vec<u8>, part: &[u8]) -> bool {
        let Self::Stretches(stretches) = self else { return false };
        for stretch in stretches.iter().filter(|it| it.removed + it.added.len() > 0) {
            let added = &part[stretch.added.clone()];
            let zeros = added.iter().take_while(|&&byte| byte == 0).count();
            for number in [stretch.added.start, stretch.removed, zeros, added.len() - zeros] {
                put_number(patch, number as u64);
            }
            patch.extend_from_slice(&added[zeros..]);
        }
        true
    }
}

/// `None` if the patch was not made for this part.
pub fn apply_patch(mut patch: &[u8], part: &mut Vec<u8>) -> Option<()> {
    // Without this, the first replacement that adds a byte would double the allocation.
    part.reserve_exact(patch.len());
    while !patch.is_empty() {
        let mut number = || u32::try_from(take_number(&mut patch)?).ok().map(|it| it as usize);
        let (offset, removed, zeros, length) = (number()?, number()?, number()?, number()?);
        let bytes = patch.split_off(..length)?;
        part.get(offset..offset + removed)?;
        let (gap, rest) =
            resize_span(part, offset..offset + removed, zeros + length).split_at_mut(zeros);
        gap.fill(0);
        rest.copy_from_slice(bytes);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_is_refused_if_it_is_cut_or_reaches_past_the_part() {
        let mut patch = Vec::new();
        assert!(Changed::stretch(2..6, 1).append_to(&mut patch, b"ab\0\0xyd"));
        let mut part = b"abcd".to_vec();
        assert_eq!((apply_patch(&patch, &mut part), &part[..]), (Some(()), &b"ab\0\0xyd"[..]));
        assert_eq!(apply_patch(&patch, &mut b"ab".to_vec()), None);
        assert_eq!(apply_patch(&patch[..patch.len() - 1], &mut b"abcd".to_vec()), None);
    }
}
