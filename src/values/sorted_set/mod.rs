//! Sorted sets: members and scores packed in order while small, then a table and a tree in score order.
//!
//! Every range is turned into ranks first, so reading, counting and removing are each written once.
//! Scores are never NaN.

mod large;
pub(super) mod score;
mod ties;

use std::cmp::Ordering;
use std::ops::{Bound, Range};

use super::builders::SortedSetBuilder;
use super::field::Field;
use super::item::Item;
use super::limits::LARGEST_PACKED;
use super::long::HEAD_BYTES;
use super::named::{Named, whole_scan};
use super::packed::Packed;
use super::packer::Packer;
use super::parts::{Directory, End, Layout, Order, PartResult, Parts, Ranked, Slot};
use super::{Element, Limits};
pub(super) use large::Large;
pub use score::sort_key;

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

impl From<Large> for SortedSet {
    fn from(large: Large) -> Self {
        Self(Form::Large(Box::new(large)))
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

    pub(super) fn save_packed(&self, out: &mut Vec<u8>) {
        let Form::Packed(packed) = &self.0 else { unreachable!("it is packed") };
        packed.put(out);
    }

    pub(super) fn restore_packed(input: &mut &[u8]) -> Option<Self> {
        Field::take(input).map(Form::Packed).map(Self)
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
            Form::Large(large) => large.heap_bytes(),
        }
    }

    /// The directory of the members in order. `None` while it is packed.
    pub fn directory(&self) -> Option<&Directory<<f64 as Order>::Fence>> {
        self.as_large().map(|large| &large.order.directory)
    }

    /// The directory of the members by name. `None` while it is packed.
    pub fn table_directory(&self) -> Option<&Directory<u32>> {
        self.as_large().map(|large| &large.scores.rows.directory)
    }

    pub(super) fn store_parts(&mut self, parts: &mut Parts<'_>) {
        if let Form::Large(large) = &mut self.0 {
            large.store_parts(parts);
        }
    }

    #[inline]
    pub fn score(&self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<Option<f64>> {
        Ok(match &self.0 {
            Form::Packed(packed) => search(packed, member).map(|(_, score)| score),
            Form::Large(large) => large.find(parts, member)?.1,
        })
    }

    /// The ascending rank of `member`, and its score.
    pub fn rank(&self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<Option<(usize, f64)>> {
        let large = match &self.0 {
            Form::Packed(packed) => return Ok(search(packed, member)),
            Form::Large(large) => large,
        };
        let Some(score) = large.find(parts, member)?.1 else { return Ok(None) };
        Ok(Some((large.order.rank(large.position(parts, member, score)?), score)))
    }

    /// The ranks of the members whose scores lie between `min` and `max`.
    pub fn ranks_by_score(
        &self,
        parts: &mut Parts<'_>,
        min: Bound<f64>,
        max: Bound<f64>,
    ) -> PartResult<Range<usize>> {
        let mut edge = |bound, outward: Ordering, (infinity, unbounded)| match bound {
            Bound::Included(score) if score != infinity => {
                self.count_before(parts, Some(score), |_| outward.reverse())
            }
            Bound::Excluded(score) => self.count_before(parts, Some(score), |_| outward),
            _ => Ok(unbounded),
        };
        let start = edge(min, Ordering::Less, (f64::NEG_INFINITY, 0));
        between(start, edge(max, Ordering::Greater, (f64::INFINITY, self.len())))
    }

    /// The ranks of the members between `min` and `max`. Meaningful when all scores are equal.
    pub fn ranks_by_lex(
        &self,
        parts: &mut Parts<'_>,
        min: LexBound<'_>,
        max: LexBound<'_>,
    ) -> PartResult<Range<usize>> {
        let mut beside = |member: &[u8], tie| match self.as_large() {
            Some(large) => Ok(large.order.rank(large.seek(parts, None, member, tie)?)),
            None => self.count_before(parts, None, |other| other.cmp(member).then(tie)),
        };
        let mut edge = |bound, outward: Ordering| match bound {
            LexBound::Least => Ok(0),
            LexBound::Greatest => Ok(self.len()),
            LexBound::Included(member) => beside(member, outward.reverse()),
            LexBound::Excluded(member) => beside(member, outward),
        };
        between(edge(min, Ordering::Less), edge(max, Ordering::Greater))
    }

    /// Sets the score of `member` and says whether the member is new.
    pub fn insert(&mut self, parts: &mut Parts<'_>, member: &[u8], score: f64) -> PartResult<bool> {
        Ok(self.update(parts, member, |_| Some(score))?.is_none())
    }

    /// Shows `decide` the score of `member`, if any, and sets the one it returns, if any: all of
    /// ZADD's options in one lookup. Returns the score from before.
    #[inline]
    pub fn update(
        &mut self,
        parts: &mut Parts<'_>,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> PartResult<Option<f64>> {
        let member = &*parts.keep(member);
        let packed = match &mut self.0 {
            Form::Packed(packed) => packed,
            Form::Large(large) => return large.update(parts, member, decide),
        };
        let found = search(packed, member);
        let old = found.map(|(_, score)| score);
        let Some(new) = decide(old).filter(|new| Some(*new) != old) else { return Ok(old) };
        let has_room = packed.bytes.len() + member.len() <= LARGEST_PACKED;
        if found.is_some() || has_room && parts.limits().packs_sorted_set(packed.len() + 1, member)
        {
            place(packed, found.map(|(rank, _)| rank), member, new);
        } else {
            let mut large = Self::large();
            large.extend(parts, packed.rows().map(scored).chain([(member.into(), new)]))?;
            *self = large;
        }
        Ok(old)
    }

    /// Reads all the parts that giving members these scores could change.
    pub fn check_updates<'m>(
        &self,
        parts: &mut Parts<'_>,
        updates: impl ExactSizeIterator<Item = (&'m [u8], f64)> + Clone,
    ) -> PartResult<()> {
        self.check_names(parts, updates.clone().map(|(member, _)| member))?;
        let Some(large) = self.as_large() else { return Ok(()) };
        large.check_moves(
            parts,
            updates.len(),
            updates.map(|(member, score)| (member, Some(score))),
        )
    }

    /// Inserts every member. An empty sorted set is filled fastest in ascending order.
    pub fn extend(
        &mut self,
        parts: &mut Parts<'_>,
        members: impl IntoIterator<Item = (impl AsRef<[u8]>, f64)>,
    ) -> PartResult<()> {
        let (mut members, limits) = (members.into_iter().peekable(), parts.limits());
        match (self.is_empty(), &mut self.0) {
            (true, Form::Packed(packed)) => {
                *packed = Packer::pack_while(&mut members, |packer, (member, score)| {
                    let (member, mut rows) = (member.as_ref(), packer.rows());
                    limits.packs_sorted_set(rows.len() + 1, member)
                        && rows.next_back().is_none_or(|((), last)| precedes(last, member, *score))
                        && packer.push_distinct(member, packed_row(member, *score, &mut [0; 8]))
                });
            }
            (true, Form::Large(large)) => {
                let mut builder = SortedSetBuilder::default();
                members
                    .by_ref()
                    .for_each(|(member, score)| builder.push(parts, member.as_ref(), score));
                **large = builder.into_large(parts, |_, last| last)?;
            }
            (false, _) => {}
        }
        members.try_for_each(|(member, score)| self.insert(parts, member.as_ref(), score).map(drop))
    }

    /// Removes those of the members in `ranks` that exist.
    pub fn remove_range(&mut self, parts: &mut Parts<'_>, ranks: Range<usize>) -> PartResult<()> {
        let ranks = ranks.start..ranks.end.min(self.len());
        match &mut self.0 {
            _ if ranks.is_empty() => {}
            Form::Packed(packed) => packed.splice(ranks, None),
            Form::Large(large) if ranks.len() == large.order.len() => **large = Large::default(),
            Form::Large(large) => large.remove_range(parts, ranks)?,
        }
        Ok(())
    }

    fn as_large(&self) -> Option<&Large> {
        if let Form::Large(large) = &self.0 { Some(large) } else { None }
    }

    /// How many members have a lower score, or the same one and are `Less` by `compare`.
    fn count_before(
        &self,
        parts: &mut Parts<'_>,
        score: Option<f64>,
        compare: impl Fn(&[u8]) -> Ordering,
    ) -> PartResult<usize> {
        Ok(match &self.0 {
            Form::Packed(packed) => {
                (packed.rows()).take_while(|((), row)| is_before(*row, score, &compare)).count()
            }
            Form::Large(large) => large.order.rank(large.order.seek(parts, score, compare)?.0),
        })
    }
}

impl Ranked for SortedSet {
    type Item<'a> = Scored<'a>;

    #[inline]
    fn size(&self) -> usize {
        self.len()
    }

    #[inline]
    fn layout(&self) -> Option<&dyn Layout> {
        Some(self.directory()?)
    }

    #[inline]
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        ranks: Range<usize>,
        from: End,
        mut visit: impl FnMut(&mut Parts<'_>, Scored<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        match &self.0 {
            Form::Packed(packed) => packed
                .rows()
                .slice(ranks)
                .visit_while(from, |row| visit(parts, scored(row)))
                .map(drop),
            Form::Large(large) => {
                large.order.visit_while(parts, ranks, from, |parts, (score, [member])| {
                    visit(parts, (member.element(), score))
                })
            }
        }
    }
}

impl Named for SortedSet {
    const LONGEST_PREPARED: usize = HEAD_BYTES;

    fn name_of<'i>((member, _): &'i Scored<'_>) -> &'i [u8] {
        member
    }

    #[inline]
    fn is_in_parts(&self) -> bool {
        self.directory().is_some_and(Directory::is_stored)
    }

    #[inline]
    fn slot_for(&self, member: &[u8]) -> Option<Slot<'_, u32>> {
        self.as_large()?.scores.slot_for(member)
    }

    fn remove(&mut self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<bool> {
        match &mut self.0 {
            Form::Packed(packed) => Ok(packed.remove_named(member)),
            Form::Large(large) => large.remove(parts, member),
        }
    }

    fn scan(
        &self,
        parts: &mut Parts<'_>,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&mut Parts<'_>, Scored<'_>) -> PartResult<()>,
    ) -> PartResult<u64> {
        let mut visit = |parts: &mut Parts<'_>, it: Scored<'_>| visit(parts, it).map(|()| true);
        let Some(large) = self.as_large() else {
            let (next, ranks) = whole_scan(self.len());
            return self.visit_while(parts, ranks, End::Front, visit).map(|()| next);
        };
        let (next, ranks) = large.scores.scan(parts, cursor, count)?;
        large
            .scores
            .rows
            .visit_while(parts, ranks, End::Front, |parts, row| visit(parts, scored(row)))?;
        Ok(next)
    }

    fn check_removal<'n>(
        &self,
        parts: &mut Parts<'_>,
        members: impl Iterator<Item = &'n [u8]> + Clone,
    ) -> PartResult<()> {
        self.check_names(parts, members.clone())?;
        let Some(large) = self.as_large() else { return Ok(()) };
        large.check_moves(parts, 0, members.map(|member| (member, None)))
    }
}

impl SortedSet {
    /// Shows `visit` every member in the order of a table, in which looking it up in another set or
    /// sorted set is quickest, until it returns false.
    pub fn visit_by_name(
        &self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, Scored<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        let Some(large) = self.as_large() else {
            return self.visit_while(parts, 0..self.len(), End::Front, visit);
        };
        large
            .scores
            .rows
            .visit_while(parts, 0..self.len(), End::Front, |parts, row| visit(parts, scored(row)))
    }
}

/// Both ends are looked for before either fails, so that their parts are swapped in together.
fn between(start: PartResult<usize>, end: PartResult<usize>) -> PartResult<Range<usize>> {
    let start = start?;
    Ok(start..end?.max(start))
}

#[inline]
fn scored<K>((_, [member, score]): (K, [Item<'_>; 2])) -> Scored<'_> {
    (member.element(), score::unpack(score))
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
    compare: impl Fn(&[u8]) -> Ordering,
) -> bool {
    let by_score = score.and_then(|score| score::unpack(own_score).partial_cmp(&score));
    (by_score.unwrap_or(Ordering::Equal)).then_with(|| compare(&member.element())).is_lt()
}

fn precedes(row: [Item<'_>; 2], member: &[u8], score: f64) -> bool {
    is_before(row, Some(score), |other| other.cmp(member))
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
