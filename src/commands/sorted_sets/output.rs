//! Where members and scores end up: in a reply, or in a new sorted set.

use std::ops::Range;

use crate::commands::listing::Listing;
use crate::commands::{CommandResult, Context, Effects};
use crate::resp::Reply;
use crate::store::{Event, View};
use crate::values::{End, Scored, SortedSet, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// The end that it starts from.
    pub fn start(self) -> End {
        if self == Self::Ascending { End::Front } else { End::Back }
    }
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

    pub fn announce(self, reply: &mut Reply, count: usize) {
        reply.array(if self == Self::Flat { 2 * count } else { count });
    }

    /// Replies with an array of the members of these ranks.
    #[inline]
    pub fn send(
        self,
        set: &mut View<'_, SortedSet>,
        (ranks, direction): (Range<usize>, Direction),
        precedes_change: bool,
        reply: &mut Reply,
        effects: &mut Effects,
    ) -> CommandResult {
        let listing =
            Listing { start: reply.mark(), ranks, from: direction.start(), precedes_change };
        self.announce(reply, listing.ranks.len());
        listing.send(set, reply, effects, move |reply, scored| self.write(reply, scored))
    }
}

pub fn reply_with_score(reply: &mut Reply, score: Option<f64>) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

/// Ends a `*STORE` command, replying with the size of its result.
pub fn store(cx: &mut Context<'_>, key: &[u8], result: SortedSet, event: &'static str) {
    cx.reply.count(result.len());
    cx.db.store_result(key, Value::SortedSet(result), Event::sorted_set(event));
}
