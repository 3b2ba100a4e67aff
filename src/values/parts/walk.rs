//! Goes through a range of a value's elements a part at a time, in bounded RAM.

use std::ops::Range;

use super::{Directory, Part, PartResult, Parts};

/// On meeting a swapped part, a walk asks for as many as it has passed, within these bounds. So a
/// search that ends early reads little, and a long one keeps the disk's queue deep.
const LEAST_READ_AHEAD: usize = 4;
const MOST_READ_AHEAD: usize = 64;
/// As many parts of the usual size. A walk reads no further ahead, and makes room as often.
const STRIDE_BYTES: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    /// Takes the `count` ranks that are nearest to this end off `ranks`, or all if there are fewer.
    #[inline]
    pub fn take(self, ranks: &mut Range<usize>, count: usize) -> Range<usize> {
        let count = count.min(ranks.len());
        match self {
            Self::Front => {
                ranks.start += count;
                ranks.start - count..ranks.start
            }
            Self::Back => {
                ranks.end -= count;
                ranks.end..ranks.end + count
            }
        }
    }
}

/// One part's share of a range of ranks.
pub struct Share<'a> {
    pub part: Part<'a>,
    /// The whole part's size, and its number of elements.
    pub size: usize,
    pub count: usize,
    pub ranks: Range<usize>,
    /// The same elements, counted from the part's first.
    pub offsets: Range<usize>,
}

/// How a value's elements lie in its parts: a directory, whatever its fences are.
pub trait Layout: Send + Sync {
    fn element_count(&self) -> usize;

    /// The size of all the parts, wherever they are.
    fn part_bytes(&self) -> usize;

    /// A directory that will never change, and keeps the parts as they are now.
    fn frozen(&self) -> Box<dyn Layout>;

    /// Takes the share that is nearest to `from` off `ranks`, all of which must exist.
    fn take_share(&self, ranks: &mut Range<usize>, from: End) -> Option<Share<'_>>;
}

impl<F: Clone + Send + Sync + 'static> Layout for Directory<F> {
    fn element_count(&self) -> usize {
        self.len()
    }

    fn part_bytes(&self) -> usize {
        self.part_bytes()
    }

    fn frozen(&self) -> Box<dyn Layout> {
        Box::new(self.clone())
    }

    #[inline]
    fn take_share(&self, ranks: &mut Range<usize>, from: End) -> Option<Share<'_>> {
        let nearest = from.take(&mut ranks.clone(), 1).next()?;
        let (slot, offset) = self.at(nearest)?;
        let ranks =
            from.take(ranks, if from == End::Front { slot.count - offset } else { offset + 1 });
        let first = nearest - offset;
        let offsets = ranks.start - first..ranks.end - first;
        Some(Share { part: slot.part, size: slot.size, count: slot.count, ranks, offsets })
    }
}

impl dyn Layout + '_ {
    /// The shares of those of `ranks` that exist.
    #[inline]
    pub fn shares(&self, ranks: Range<usize>, from: End) -> impl Iterator<Item = Share<'_>> {
        let mut ranks = ranks.start..ranks.end.min(self.element_count());
        std::iter::from_fn(move || self.take_share(&mut ranks, from))
    }

    /// Takes ranks off `ranks` until their parts have about `bytes` in all.
    pub fn take_bytes(&self, ranks: &mut Range<usize>, from: End, bytes: usize) -> Range<usize> {
        let (mut count, mut taken_bytes) = (0, 0);
        for share in self.shares(ranks.clone(), from) {
            // A string's zeros are not stored, yet each takes a byte once it is read.
            count += share.ranks.len().min(bytes.max(share.size));
            taken_bytes += share.size.max(share.ranks.len());
            if taken_bytes >= bytes {
                break;
            }
        }
        from.take(ranks, count)
    }

    /// Shows `visit` each share in turn, for it to read, until it returns false.
    #[inline]
    pub fn walk(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Share<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        let mut left = ranks.start..ranks.end.min(self.element_count());
        let mut passed_bytes = 0;
        for passed in 0.. {
            let mut ahead = left.clone();
            let Some(share) = self.take_share(&mut left, from) else { break };
            if passed_bytes >= STRIDE_BYTES {
                passed_bytes = 0;
                parts.make_room();
            }
            passed_bytes += share.size.max(STRIDE_BYTES / MOST_READ_AHEAD);
            if !left.is_empty() && !parts.is_loaded(share.part) {
                let count = passed.clamp(LEAST_READ_AHEAD, MOST_READ_AHEAD);
                let ahead = self.take_bytes(&mut ahead, from, STRIDE_BYTES);
                parts.expect(self.shares(ahead, from).take(count).map(|share| share.part))?;
            }
            if !visit(parts, share)? {
                break;
            }
        }
        Ok(())
    }

    /// Fails unless every part that holds one of `ranks` can be read, with its long elements.
    pub fn check(&self, parts: &mut Parts<'_>, ranks: Range<usize>, from: End) -> PartResult<()> {
        self.walk(parts, ranks, from, |parts, share| {
            parts.check(std::iter::once(share.part))?;
            parts.check_texts_in(share.part).map(|()| true)
        })
    }
}

/// A value whose elements have ranks: their places in the order in which it lists them.
pub trait Ranked {
    type Item<'a>;

    /// Its number of elements.
    fn size(&self) -> usize;

    /// `None` while the value is one packed buffer.
    fn layout(&self) -> Option<&dyn Layout>;

    /// Shows `visit` those of `ranks` that exist, until it returns false. It may use other parts.
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        visit: impl FnMut(&mut Parts<'_>, Self::Item<'_>) -> PartResult<bool>,
    ) -> PartResult<()>;

    #[inline]
    fn visit(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(Self::Item<'_>),
    ) -> PartResult<()> {
        self.visit_while(parts, ranks, from, |_, item| {
            visit(item);
            Ok(true)
        })
    }

    #[inline]
    fn visit_all(
        &self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, Self::Item<'_>) -> PartResult<()>,
    ) -> PartResult<()> {
        self.visit_while(parts, 0..self.size(), End::Front, |parts, item| {
            visit(parts, item).map(|()| true)
        })
    }
}
