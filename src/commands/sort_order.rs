//! Puts the elements of a SORT in order: by rank, which is a number, and then by some text.
//!
//! A stub does not sort as its text does. So if there is one, texts that are longer than a stub's head
//! are first put in a sorted set, and each is then sorted as its head and its place in that set.

use std::borrow::Cow;

use crate::values::long::{HEAD_BYTES, Stub};
use crate::values::parts::Sorter;
use crate::values::{PartResult, Parts, SortedSet};

/// How texts that are longer than a stub's head are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LongTexts {
    /// This is quicker, but cannot take a stub.
    Directly,
    ByPlace,
}

pub(super) struct SortOrder {
    /// The texts that decide between equal ranks. After them, the order of arrival does.
    by_weight: bool,
    by_element: bool,
    compares: LongTexts,
    sorter: Sorter,
    long_texts: SortedSet,
    /// In order of arrival, each with its rank before its weight.
    with_long_texts: Sorter,
}

impl SortOrder {
    /// A set has no order of its own, so its members decide even after a weight.
    pub fn new(has_text_weights: bool, is_set: bool, compares: LongTexts) -> Self {
        Self {
            by_weight: has_text_weights,
            by_element: is_set || !has_text_weights,
            compares,
            sorter: Sorter::default(),
            long_texts: SortedSet::large(),
            with_long_texts: Sorter::default(),
        }
    }

    /// Returns false if it cannot take a text, because that is a stub.
    #[inline]
    pub fn push(
        &mut self,
        parts: &mut Parts<'_>,
        rank: u64,
        weight: &[u8],
        element: &[u8],
    ) -> PartResult<bool> {
        let weight = if self.by_weight { weight } else { &[] };
        let texts = [weight, if self.by_element { element } else { &[] }];
        let is_sortable = |text: &&[u8]| match self.compares {
            LongTexts::Directly => Stub::of(text).is_none(),
            LongTexts::ByPlace => text.len() <= HEAD_BYTES,
        };
        if texts.iter().all(is_sortable) {
            self.push_sortable(parts, rank, texts, element);
            return Ok(true);
        } else if self.compares == LongTexts::Directly {
            return Ok(false);
        }
        let weight = parts.keep(weight);
        for text in [&weight, texts[1]].into_iter().filter(|text| text.len() > HEAD_BYTES) {
            self.long_texts.insert(parts, text, 0.0)?;
        }
        let (arrival, ranked) =
            (self.with_long_texts.len(), [&rank.to_ne_bytes(), &*weight].concat());
        self.with_long_texts.push(parts, arrival as u64, &ranked, element);
        Ok(true)
    }

    pub fn drain(
        mut self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, &[u8]),
    ) -> PartResult<()> {
        std::mem::take(&mut self.with_long_texts).drain(
            parts,
            |parts, record| -> PartResult<()> {
                let (&rank, weight) =
                    record.name.split_first_chunk().expect("it starts with a rank");
                let element = if self.by_element { record.value } else { &[] };
                let texts = [self.sortable(parts, weight)?, self.sortable(parts, element)?];
                self.push_sortable(
                    parts,
                    u64::from_ne_bytes(rank),
                    [&texts[0], &texts[1]],
                    record.value,
                );
                parts.make_room();
                Ok(())
            },
        )?;
        self.sorter.drain(parts, |parts, record| {
            let is_name = !self.by_weight && record.value.is_empty();
            visit(parts, if is_name { record.name } else { record.value });
            Ok(())
        })
    }

    fn sortable<'t>(&self, parts: &mut Parts<'_>, text: &'t [u8]) -> PartResult<Cow<'t, [u8]>> {
        if text.len() <= HEAD_BYTES {
            return Ok(text.into());
        }
        let (place, _) = self.long_texts.rank(parts, text)?.expect("it has been inserted");
        Ok([&text[..HEAD_BYTES], &place.to_be_bytes()].concat().into())
    }

    #[inline]
    fn push_sortable(
        &mut self,
        parts: &mut Parts<'_>,
        rank: u64,
        [weight, text]: [&[u8]; 2],
        element: &[u8],
    ) {
        match (self.by_weight, self.by_element) {
            (false, _) if text == element => self.sorter.push(parts, rank, element, &[]),
            (false, _) => self.sorter.push(parts, rank, text, element),
            (true, false) => self.sorter.push(parts, rank, weight, element),
            (true, true) => self.sorter.push(parts, rank, &one_after_other(weight, text), element),
        }
    }
}

/// One string that sorts as the pair does. Each zero byte of the weight gets a one after it, so that
/// the two zeros which end the weight come before anything that could go on.
fn one_after_other(weight: &[u8], element: &[u8]) -> Vec<u8> {
    let escaped =
        weight.iter().flat_map(|&byte| [byte, 1].into_iter().take(1 + usize::from(byte == 0)));
    escaped.chain([0, 0]).chain(element.iter().copied()).collect()
}
