//! A large sorted set: a table from member to score, and a tree in score order.
//!
//! Invariants: both hold the same members, and both keep their parts in the store or neither does.

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use super::{score, ties};
use crate::values::item::Item;
use crate::values::long::HEAD_BYTES;
use crate::values::parts::{
    End, MOST_PREPARED, PartResult, Parts, Position, Sorter, Tree, count_prepared, or_roll_back,
};
use crate::values::table::{Spot, Table, hash_of};

#[derive(Clone, Default)]
pub struct Large {
    pub scores: Table<2>,
    pub order: Tree<f64, 1>,
}

impl Large {
    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.scores.rows.directory.heap_bytes()
            + self.order.directory.heap_bytes()
    }

    pub fn store_parts(&mut self, parts: &mut Parts<'_>) {
        self.scores.rows.directory.store(parts);
        self.order.directory.store(parts);
    }

    /// Keeps both halves in the store once either is.
    #[inline]
    pub fn store_parts_together(&mut self, parts: &mut Parts<'_>) {
        if self.scores.rows.directory.is_stored() != self.order.directory.is_stored() {
            self.store_parts(parts);
        }
    }

    #[inline]
    pub fn find(&self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<(Spot, Option<f64>)> {
        let (spot, row) = self.scores.find(parts, member)?;
        Ok((spot, row.map(|[_, score]| score::unpack(score))))
    }

    #[inline]
    pub fn position(
        &self,
        parts: &mut Parts<'_>,
        member: &[u8],
        score: f64,
    ) -> PartResult<Position> {
        self.seek(parts, Some(score), &self.order.as_held(member), Ordering::Equal)
    }

    /// Where `member` is or would go. A row that has it counts as `if_equal` to it.
    #[inline]
    pub fn seek(
        &self,
        parts: &mut Parts<'_>,
        score: Option<f64>,
        member: &[u8],
        if_equal: Ordering,
    ) -> PartResult<Position> {
        if member.len() > HEAD_BYTES {
            return ties::seek(&self.order, parts, score, member, if_equal);
        }
        Ok(self.order.seek(parts, score, |other| other.cmp(member).then(if_equal))?.0)
    }

    /// For a member that has been [kept](Parts::keep).
    #[inline]
    pub fn update(
        &mut self,
        parts: &mut Parts<'_>,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> PartResult<Option<f64>> {
        or_roll_back(self, member.len() > HEAD_BYTES, |this| this.set_score(parts, member, decide))
    }

    fn set_score(
        &mut self,
        parts: &mut Parts<'_>,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> PartResult<Option<f64>> {
        let (spot, old) = self.find(parts, member)?;
        let Some(new) = decide(old).filter(|new| Some(*new) != old) else { return Ok(old) };
        let old_slot =
            old.and_then(|old| self.order.slot_for(Some(old), |other| other.cmp(member)));
        let old_read = old_slot.map_or(Ok(()), |slot| parts.read(slot.part).map(drop));
        let position = self.position(parts, member, new)?;
        old_read?;
        // The new row goes in first. Removing the old one could empty the part that was just found.
        self.order.splice(parts, position, 0, Some((new, [Item::new(member)])));
        if let Some(old) = old {
            let position = self.position(parts, member, old)?;
            self.order.splice(parts, position, 1, None);
        }
        let spot = self.read_again(parts, member, spot)?;
        self.scores.put(parts, spot, [Item::new(member), score::pack(new, &mut [0; 8])]);
        self.store_parts_together(parts);
        Ok(old)
    }

    /// Reads the parts of the order that members would leave and, with a new score, enter. The
    /// members' parts of the table have been read. At most `most_leaving` leave any one part.
    pub fn check_moves<'m>(
        &self,
        parts: &mut Parts<'_>,
        most_leaving: usize,
        moves: impl Iterator<Item = (&'m [u8], Option<f64>)>,
    ) -> PartResult<()> {
        let (directory, mut wanted) = (&self.order.directory, Vec::new());
        for (member, new) in moves {
            let slot_for = |score| self.order.slot_for(Some(score), |other| other.cmp(member));
            wanted.extend(new.and_then(slot_for).map(|slot| slot.part));
            let Some(old) = self.find(parts, member)?.1.and_then(slot_for) else { continue };
            wanted.push(old.part);
            if old.count <= most_leaving {
                // If the part is emptied, a member that was bound for it goes to a neighbour.
                let first = directory.rank(old.path);
                let neighbours = first.checked_sub(1).into_iter().chain([first + old.count]);
                wanted.extend(
                    neighbours.filter_map(|rank| directory.at(rank)).map(|(it, _)| it.part),
                );
            }
        }
        parts.check(wanted.into_iter())
    }

    pub fn remove(&mut self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<bool> {
        let member = &*self.order.as_held(member);
        let (spot, Some(score)) = self.find(parts, member)? else { return Ok(false) };
        let position = self.position(parts, member, score)?;
        let spot = self.read_again(parts, member, spot)?;
        self.order.splice(parts, position, 1, None);
        Ok(self.scores.remove(parts, spot))
    }

    /// A search among [`ties`] may have swapped out the member's part of the table.
    #[inline]
    fn read_again(&self, parts: &mut Parts<'_>, member: &[u8], spot: Spot) -> PartResult<Spot> {
        if member.len() > HEAD_BYTES { Ok(self.scores.find(parts, member)?.0) } else { Ok(spot) }
    }

    /// The members leave the table in its own order, so that each of its parts is changed once.
    pub fn remove_range(&mut self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()> {
        let mut leaving = Sorter::default();
        self.order.visit_while(parts, ranks.clone(), End::Front, |parts, (_, [member])| {
            let member = member.element();
            leaving.push(parts, hash_of(&member).into(), &member, &[]);
            Ok(true)
        })?;
        let few = leaving.unsorted().filter(|_| ranks.len() <= MOST_PREPARED);
        let slots = few.map(|few| few.filter_map(|it| self.scores.slot_for(it.name)));
        let slots = slots.map(SmallVec::<[_; 1]>::from_iter);
        let slots = slots.filter(|all| count_prepared(all.iter().map(|it| it.size)) == all.len());
        let prepared = slots.map(|all| parts.check(all.iter().map(|it| it.part)));
        let is_prepared = prepared.transpose()?.is_some();
        or_roll_back(self, !is_prepared, |this| {
            this.order.remove_range(parts, ranks)?;
            leaving.drain(parts, |parts, member| {
                let spot = this.scores.find(parts, member.name)?.0;
                this.scores.remove(parts, spot);
                if !is_prepared {
                    parts.make_room();
                }
                Ok(())
            })
        })
    }
}
