//! Sends a long string from its parts, without copying them into the reply.
//!
//! A part that is changed meanwhile is copied first, and one that is swapped out stays in RAM for
//! the reply. So the reply's budget counts each part as if it were a copy.

use std::ops::Range;
use std::sync::Arc;

use crate::resp::Reply;
use crate::store::Collection;
use crate::values::{End, Kind, Parts, Value};

/// Less than this of a string is quicker to copy.
const LEAST_LENT_BYTES: usize = 64 << 10;
/// And so is a part that is smaller than this.
const LEAST_LENT_PART_BYTES: usize = 4 << 10;

struct LentPart(Arc<Value>);

impl AsRef<[u8]> for LentPart {
    fn as_ref(&self) -> &[u8] {
        match &*self.0 {
            Value::String(bytes) => bytes,
            _ => unreachable!("a part is a string"),
        }
    }
}

/// Lends `reply` the first of these ranks, for as long as they are bytes of a string that are in RAM.
/// Returns the rest, which the caller is to write.
#[inline]
pub(super) fn lend_front<T: Collection>(
    value: &T,
    parts: &mut Parts<'_>,
    mut ranks: Range<usize>,
    reply: &mut Reply,
) -> Range<usize> {
    if T::KIND != Kind::String {
        return ranks;
    }
    if let (Some(layout), Parts::Stored(store)) = (value.layout(), parts)
        && ranks.len() >= LEAST_LENT_BYTES
    {
        for share in layout.shares(ranks.clone(), End::Front) {
            // The zeros at the end of a part's range are not stored.
            let is_worthwhile = share.size >= share.offsets.end.max(LEAST_LENT_PART_BYTES);
            let id = share.part.id().filter(|_| is_worthwhile && reply.may_borrow(share.size));
            let Some(part) = id.and_then(|id| store.lend(id)) else { break };
            reply.borrow(LentPart(part), share.offsets);
            ranks.start = share.ranks.end;
        }
    }
    reply.reserve(ranks.len());
    ranks
}
