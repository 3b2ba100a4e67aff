//! A large sorted set: a table from member to score, and a tree in score order.
//!
//! Invariant: both hold the same members. A long member is spilled once, and the table owns its id.

use std::ops::Range;

use super::{Scored, score};
use crate::values::item::Item;
use crate::values::rows::RowWriter;
use crate::values::table::{Slot, Table};
use crate::values::tree::{Position, Tree};

/// Above this length, two copies of a member cost more than one allocation and two ids.
const MAX_INLINE: usize = 24;

#[derive(Clone, Default)]
pub struct Large {
    pub scores: Table<2, MAX_INLINE>,
    pub order: Tree<f64, 1>,
}

impl Large {
    #[inline]
    pub fn find(&self, member: &[u8]) -> (Slot, Option<f64>) {
        let (slot, row) = self.scores.find(member);
        (slot, row.map(|[_, score]| score::unpack(score)))
    }

    pub fn rank(&self, member: &[u8], score: f64) -> usize {
        self.order.rank(self.position(member, score))
    }

    pub fn range(
        &self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Scored<'_>> + ExactSizeIterator + Clone {
        (self.order.range(ranks))
            .map(|(score, [member])| (self.scores.spill.element(member), score))
    }

    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let (slot, old) = self.find(member);
        if let Some(new) = decide(old).filter(|new| Some(*new) != old) {
            if let Some(old) = old {
                self.order.splice(self.position(member, old), 1, None);
            }
            let stored = self.put_score(slot, member, new);
            self.order.splice(self.position(member, new), 0, Some((new, [stored])));
        }
        old
    }

    /// Sets many scores. New members that come in ascending order join the tree without a search.
    pub fn extend(&mut self, members: impl Iterator<Item = (impl AsRef<[u8]>, f64)>) {
        let mut pending = RowWriter::default();
        for (member, score) in members {
            let member = member.as_ref();
            let last = (pending.rows().next_back()).or_else(|| self.order.last());
            let goes_last = last.is_none_or(|(highest, [last])| {
                highest < score || (highest == score && self.scores.compare(last, member).is_lt())
            });
            if goes_last && let (slot, None) = self.find(member) {
                let stored = self.put_score(slot, member, score);
                self.order.append(&mut pending, (score, [stored]));
            } else {
                self.order.flush(&mut pending);
                self.update(member, |_| Some(score));
            }
        }
        self.order.flush(&mut pending);
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let (slot, Some(score)) = self.find(member) else { return false };
        self.order.splice(self.position(member, score), 1, None);
        self.scores.remove(slot)
    }

    pub fn remove_range(&mut self, ranks: Range<usize>) {
        self.order.remove_range(ranks, |rows| {
            for (_, [member]) in rows {
                let (slot, _) = self.scores.find(&self.scores.spill.element(member));
                self.scores.remove(slot);
            }
        });
    }

    fn position(&self, member: &[u8], score: f64) -> Position {
        self.order.seek(Some(score), |other| self.scores.compare(other, member)).0
    }

    fn put_score<'m>(&mut self, slot: Slot, member: &'m [u8], score: f64) -> Item<'m> {
        let mut scratch = [0; 8];
        let score = score::pack(score, &mut scratch);
        self.scores.put(slot, member, |member, _| [member, score])
    }
}
