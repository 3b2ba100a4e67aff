//! A client's long replies that are yet to be written, and the output that must wait for them.

use std::collections::VecDeque;

use crate::commands::DeferredReply;
use crate::resp::{Mark, Reply};
use crate::values::{PartResult, Parts};

pub(super) struct Deferred {
    /// Each with the number of bytes of `later` that lie between it and the one before.
    replies: VecDeque<(usize, DeferredReply)>,
    /// All the output that comes after the first of them.
    pub later: Reply,
}

impl Deferred {
    /// Each of `replies` has its place in `out`. What follows the first is taken from there.
    pub fn new(
        replies: impl Iterator<Item = (Mark, DeferredReply)>,
        out: &mut Reply,
    ) -> Option<Self> {
        let mut replies = replies.peekable();
        let mut previous = replies.peek()?.0;
        let later = out.split_off(previous);
        let spaced = replies.map(|(place, reply)| {
            (place.distance_from(std::mem::replace(&mut previous, place)), reply)
        });
        Some(Self { replies: spaced.collect(), later })
    }

    pub fn charged_bytes(&self) -> usize {
        self.replies.len() * DeferredReply::CHARGED_BYTES
    }

    /// Takes one step of the first reply. Returns whether all have now been written to `out`.
    pub fn advance(&mut self, parts: &mut Parts<'_>, out: &mut Reply) -> PartResult<bool> {
        if let Some((_, reply)) = self.replies.front_mut()
            && reply.advance(parts, out)?
        {
            self.replies.pop_front();
            out.take_from(&mut self.later, self.replies.front().map_or(usize::MAX, |next| next.0));
        }
        Ok(self.replies.is_empty())
    }
}
