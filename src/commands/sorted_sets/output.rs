//! Where members and scores end up: in a reply, or in a new sorted set.

use std::cmp::Ordering;
use std::ops::Range;

use crate::commands::Context;
use crate::resp::Reply;
use crate::store::Event;
use crate::values::{Limits, Scored, SortedSet, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Members,
    /// Members and scores in turn.
    Flat,
    /// An array for each member and its score.
    Pairs,
}

impl Layout {
    pub fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.is_resp3()) {
            (false, _) => Self::Members,
            (true, false) => Self::Flat,
            (true, true) => Self::Pairs,
        }
    }

    #[inline]
    pub fn write(self, reply: &mut Reply, (member, score): Scored<'_>) {
        if self == Self::Pairs {
            reply.array(2);
        }
        reply.bulk(member);
        if self != Self::Members {
            reply.double(score);
        }
    }

    pub fn write_all<'a>(self, reply: &mut Reply, all: impl ExactSizeIterator<Item = Scored<'a>>) {
        reply.array(if self == Self::Flat { 2 * all.len() } else { all.len() });
        all.for_each(|scored| self.write(reply, scored));
    }

    pub fn write_range(
        self,
        reply: &mut Reply,
        set: &SortedSet,
        ranks: Range<usize>,
        direction: Direction,
    ) {
        match direction {
            Direction::Ascending => self.write_all(reply, set.range(ranks)),
            Direction::Descending => self.write_all(reply, set.range(ranks).rev()),
        }
    }
}

pub fn reply_with_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

/// Puts members in a sorted set's order. Runs that are in order already are only merged.
pub fn sort(mut members: Vec<Scored<'_>>) -> Vec<Scored<'_>> {
    members.sort_by(|(a, a_score), (b, b_score)| {
        a_score.partial_cmp(b_score).unwrap_or(Ordering::Equal).then_with(|| (**a).cmp(b))
    });
    members
}

/// Fastest for members in order.
pub fn build(
    members: impl ExactSizeIterator<Item = (impl AsRef<[u8]>, f64)>,
    limits: &Limits,
) -> SortedSet {
    let mut set = SortedSet::with_capacity(members.len(), limits);
    set.extend(members, limits);
    set
}

/// Ends a `*STORE` command, replying with the size of its result.
pub fn store(cx: &mut Context<'_>, key: &[u8], result: SortedSet, event: &'static str) {
    cx.reply.count(result.len());
    cx.db.store_result(key, Value::SortedSet(result), Event::sorted_set(event));
}
