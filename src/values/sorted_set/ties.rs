//! Finds a member's place in the order of a sorted set, where a stub cannot tell it.
//!
//! Members are *tied* if they have one score, are longer than a stub's head, and agree that far.
//! No fence tells tied members apart. So a search finds their ranks, and goes on by rank.

use std::cmp::Ordering;

use crate::values::long::HEAD_BYTES;
use crate::values::parts::{PartResult, Parts, Position, Tree};

/// The row of a `member` that is longer than a head, or else the gap where it would go. A row that
/// has the member counts as `if_equal` to it. Other parts that had been read may be swapped out.
#[cold]
pub fn seek(
    order: &Tree<f64, 1>,
    parts: &mut Parts<'_>,
    score: Option<f64>,
    member: &[u8],
    if_equal: Ordering,
) -> PartResult<Position> {
    let by_head = |other: &[u8]| match other.split_at_checked(HEAD_BYTES) {
        Some((head, [_, ..])) => head.cmp(&member[..HEAD_BYTES]),
        _ => other.cmp(member),
    };
    let mut edge =
        |side| order.seek(parts, score, |other| by_head(other).then(side)).map(|it| it.0);
    let before = edge(Ordering::Greater)?;
    let tied = order.rank(before)..order.rank(edge(Ordering::Less)?);
    if tied.is_empty() {
        return Ok(before);
    }
    let row_at = |parts: &mut Parts<'_>, rank| -> PartResult<_> {
        let (position, (_, [other])) =
            order.get(parts, rank)?.expect("a tied member has that rank");
        Ok((position, other.element().to_vec()))
    };
    let mut unsearched = tied.clone();
    while !unsearched.is_empty() {
        let middle = unsearched.start.midpoint(unsearched.end);
        let (_, other) = row_at(parts, middle)?;
        match parts.compare(&other, member)?.then(if_equal) {
            Ordering::Less => unsearched.start = middle + 1,
            Ordering::Equal => unsearched = middle..middle,
            Ordering::Greater => unsearched.end = middle,
        }
    }
    // A new member goes in the part of a tied one, whose fence is sure to admit it.
    match unsearched.start {
        rank if rank < tied.end => Ok(row_at(parts, rank)?.0),
        rank => Ok(row_at(parts, rank - 1)?.0.next()),
    }
}
