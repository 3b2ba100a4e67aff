//! Sorted sets: members and scores packed in order while small, then a table and a counted tree.
//!
//! Every range is turned into ranks first, so reading, counting and removing are each written once.
//! Scores are never NaN.

mod large;
mod score;

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use either::Either;

use super::item::Item;
use super::packed::Packed;
use super::packer::Packer;
use super::{Element, Limits};
use large::Large;

#[derive(Clone)]
pub struct SortedSet(Form);

#[derive(Clone)]
enum Form {
    Packed(Packed<(), 2>),
    Large(Box<Large>),
}

/// A member and its score.
pub type Scored<'a> = (Element<'a>, f64);

/// One end of a range of members: `-`, `+`, `[member` or `(member`.
#[derive(Clone, Copy, Debug)]
pub enum LexBound<'a> {
    Least,
    Greatest,
    Included(&'a [u8]),
    Excluded(&'a [u8]),
}

impl Default for SortedSet {
    fn default() -> Self {
        Self(Form::Packed(Packed::default()))
    }
}

impl SortedSet {
    /// An empty sorted set that is already in the large form.
    pub fn large() -> Self {
        Self(Form::Large(Box::default()))
    }

    /// An empty sorted set in the form that `count` members call for.
    pub fn with_capacity(count: usize, limits: &Limits) -> Self {
        if count > limits.sorted_set_max_entries { Self::large() } else { Self::default() }
    }

    pub fn is_packed(&self) -> bool {
        matches!(self.0, Form::Packed(_))
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.len(),
            Form::Large(large) => large.order.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn heap_bytes(&self) -> usize {
        match &self.0 {
            Form::Packed(packed) => packed.heap_bytes(),
            Form::Large(large) => large.scores.heap_bytes() + large.order.heap_bytes(),
        }
    }

    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match &self.0 {
            Form::Packed(packed) => Some(search(packed, member)?.1),
            Form::Large(large) => large.find(member).1,
        }
    }

    /// The ascending rank of `member`, and its score.
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match &self.0 {
            Form::Packed(packed) => search(packed, member),
            Form::Large(large) => {
                (large.find(member).1).map(|score| (large.rank(member, score), score))
            }
        }
    }

    /// The member of that rank. A random rank gives a fair pick.
    pub fn at(&self, rank: usize) -> Option<Scored<'_>> {
        self.range(rank..rank.saturating_add(1)).next()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Scored<'_>> + ExactSizeIterator + Clone {
        self.range(0..self.len())
    }

    /// Those of the members in `ranks` that exist, ascending.
    pub fn range(
        &self,
        ranks: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Scored<'_>> + ExactSizeIterator + Clone {
        match &self.0 {
            Form::Packed(packed) => Either::Left(
                (packed.rows().slice(ranks))
                    .map(|((), [member, score])| (member.element(), score::unpack(score))),
            ),
            Form::Large(large) => Either::Right(large.range(ranks)),
        }
    }

    /// The ranks of the members whose scores lie between `min` and `max`.
    pub fn ranks_by_score(&self, min: Bound<f64>, max: Bound<f64>) -> Range<usize> {
        let edge = |bound, outward: Ordering, unbounded| match bound {
            Bound::Included(score) => self.count_before(Some(score), |_| outward.reverse()),
            Bound::Excluded(score) => self.count_before(Some(score), |_| outward),
            Bound::Unbounded => unbounded,
        };
        let start = edge(min, Ordering::Less, 0);
        start..edge(max, Ordering::Greater, self.len()).max(start)
    }

    /// The ranks of the members between `min` and `max`. Meaningful when all scores are equal.
    pub fn ranks_by_lex(&self, min: LexBound<'_>, max: LexBound<'_>) -> Range<usize> {
        let beside =
            |member: &[u8], tie| self.count_before(None, |other| (*other).cmp(member).then(tie));
        let edge = |bound, outward: Ordering| match bound {
            LexBound::Least => 0,
            LexBound::Greatest => self.len(),
            LexBound::Included(member) => beside(member, outward.reverse()),
            LexBound::Excluded(member) => beside(member, outward),
        };
        let start = edge(min, Ordering::Less);
        start..edge(max, Ordering::Greater).max(start)
    }

    /// One step of ZSCAN: the next cursor, and about `count` members (all of them while packed).
    pub fn scan(
        &self,
        cursor: u64,
        count: usize,
    ) -> (u64, impl ExactSizeIterator<Item = Scored<'_>> + Clone) {
        let Form::Large(large) = &self.0 else { return (0, Either::Left(self.iter())) };
        let table = &large.scores;
        let (next, indexes) = table.scan(cursor, count);
        let members = (table.rows.range(indexes))
            .map(|(_, [member, score])| (table.spill.element(member), score::unpack(score)));
        (next, Either::Right(members))
    }

    /// Sets the score of `member` and says whether the member is new.
    pub fn insert(&mut self, member: &[u8], score: f64, limits: &Limits) -> bool {
        self.update(member, limits, |_| Some(score)).is_none()
    }

    /// Shows `decide` the score of `member`, if any, and sets the one it returns, if any: all of
    /// ZADD's options in one lookup. Returns the score from before.
    pub fn update(
        &mut self,
        member: &[u8],
        limits: &Limits,
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Large(large) => return large.update(member, decide),
        };
        let found = search(packed, member);
        let old = found.map(|(_, score)| score);
        let Some(new) = decide(old).filter(|new| Some(*new) != old) else { return old };
        if found.is_some() || limits.packs_sorted_set(packed.len() + 1, member) {
            place(packed, found.map(|(rank, _)| rank), member, new);
        } else {
            let mut large = Box::<Large>::default();
            large.extend(self.iter().chain([(member.into(), new)]));
            self.0 = Form::Large(large);
        }
        old
    }

    /// Inserts every member; fastest in ascending order.
    pub fn extend(
        &mut self,
        members: impl IntoIterator<Item = (impl AsRef<[u8]>, f64)>,
        limits: &Limits,
    ) {
        let mut members = members.into_iter().peekable();
        if self.is_packed() && self.is_empty() {
            self.0 = Form::Packed(Packer::pack_while(&mut members, |packer, (member, score)| {
                let (member, mut rows) = (member.as_ref(), packer.rows());
                limits.packs_sorted_set(rows.len() + 1, member)
                    && rows.next_back().is_none_or(|((), last)| precedes(last, member, *score))
                    && packer.push_distinct(member, packed_row(member, *score, &mut [0; 8]))
            }));
        }
        loop {
            if let Form::Large(large) = &mut self.0 {
                return large.extend(members);
            }
            let Some((member, score)) = members.next() else { return };
            self.insert(member.as_ref(), score, limits);
        }
    }

    /// Removes `member` and says whether it was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match &mut self.0 {
            Form::Packed(packed) => packed.remove_named(member),
            Form::Large(large) => large.remove(member),
        }
    }

    /// Removes those of the members in `ranks` that exist.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let ranks = ranks.start..ranks.end.min(self.len());
        match &mut self.0 {
            _ if ranks.is_empty() => {}
            Form::Packed(packed) => packed.splice(ranks, None),
            Form::Large(large) if ranks.len() == large.order.len() => **large = Large::default(),
            Form::Large(large) => large.remove_range(ranks),
        }
    }

    /// How many members have a lower score, or the same one and are `Less` by `compare`.
    fn count_before(&self, score: Option<f64>, compare: impl Fn(Element<'_>) -> Ordering) -> usize {
        match &self.0 {
            Form::Packed(packed) => {
                (packed.rows()).take_while(|((), row)| is_before(*row, score, &compare)).count()
            }
            Form::Large(large) => {
                let compare = |member: Item<'_>| compare(large.scores.spill.element(member));
                large.order.rank(large.order.seek(score, compare).0)
            }
        }
    }
}

/// The rank and score of `member` in a packed set.
fn search(packed: &Packed<(), 2>, member: &[u8]) -> Option<(usize, f64)> {
    let (rank, [_, score]) = packed.rows().search(Item::new(member))?;
    Some((rank, score::unpack(score)))
}

#[inline]
fn is_before(
    [member, own_score]: [Item<'_>; 2],
    score: Option<f64>,
    compare: impl Fn(Element<'_>) -> Ordering,
) -> bool {
    let by_score = score.and_then(|score| score::unpack(own_score).partial_cmp(&score));
    (by_score.unwrap_or(Ordering::Equal)).then_with(|| compare(member.element())).is_lt()
}

fn precedes(row: [Item<'_>; 2], member: &[u8], score: f64) -> bool {
    is_before(row, Some(score), |other| (*other).cmp(member))
}

fn packed_row<'a>(member: &'a [u8], score: f64, scratch: &'a mut [u8; 8]) -> [Item<'a>; 2] {
    // Adding zero drops the sign of `-0`, as a Redis listpack does.
    [Item::new(member), score::pack(score + 0.0, scratch)]
}

/// Puts `member` where `score` belongs in a packed set, taking it from `old_rank` if it has one.
fn place(packed: &mut Packed<(), 2>, old_rank: Option<usize>, member: &[u8], score: f64) {
    let (mut unsearched, mut rank) = (packed.rows(), 0);
    while let (front, mut back) = unsearched.split_at(unsearched.len() / 2)
        && let Some(((), middle)) = back.next()
    {
        if precedes(middle, member, score) {
            (unsearched, rank) = (back, rank + front.len() + 1);
        } else {
            unsearched = front;
        }
    }
    let mut scratch = [0; 8];
    let row = ((), packed_row(member, score, &mut scratch));
    match old_rank {
        Some(old) if (old..=old + 1).contains(&rank) => packed.splice(old..old + 1, Some(row)),
        Some(old) => {
            packed.remove(old);
            packed.insert(rank - usize::from(old < rank), row);
        }
        None => packed.insert(rank, row),
    }
}
