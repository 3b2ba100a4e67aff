//! Sends a string from where it is, whole or in parts, without copying it into the reply.
//!
//! What is changed meanwhile is copied first, and what is swapped out stays in RAM for the reply.
//! So the reply's budget counts whatever it is lent as if that were a copy.

use std::ops::Range;
use std::sync::Arc;

use crate::resp::Reply;
use crate::store::{Collection, LEAST_LENT_BYTES};
use crate::values::{End, Kind, Parts, Value};

/// A whole string or a part.
struct Lent(Arc<Value>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        match &*self.0 {
            Value::String(bytes) => bytes,
            _ => unreachable!("only strings and their parts are lent"),
        }
    }
}

/// Replies with `range` of a whole string.
pub(super) fn lend_bulk(string: &Arc<Value>, range: Range<usize>, reply: &mut Reply) {
    let string = Lent(Arc::clone(string));
    let length = string.as_ref().len();
    // A loan keeps all of the string in RAM, so a small range of it is copied.
    if range.len() < LEAST_LENT_BYTES.max(length / 2) || !reply.may_borrow(length) {
        return reply.bulk(&string.as_ref()[range]);
    }
    reply.begin_bulk(range.len());
    reply.borrow(string, range);
    reply.raw(b"\r\n");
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
            let is_worthwhile = share.size >= share.offsets.end.max(LEAST_LENT_BYTES);
            let id = share.part.id().filter(|_| is_worthwhile && reply.may_borrow(share.size));
            let Some(part) = id.and_then(|id| store.lend(id)) else { break };
            reply.borrow(Lent(part), share.offsets);
            ranks.start = share.ranks.end;
        }
    }
    reply.reserve(ranks.len());
    ranks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spool::Spool;

    fn string(length: usize) -> Arc<Value> {
        Arc::new(Value::String(vec![b'x'; length]))
    }

    #[test]
    fn only_most_of_a_long_string_is_lent() {
        let spool = Spool::new("A test");
        let is_lent = |length, range| {
            let (string, mut reply) = (string(length), Reply::new(Some(&spool)));
            lend_bulk(&string, range, &mut reply);
            Arc::strong_count(&string) > 1
        };
        assert!(is_lent(50_000, 100..50_000));
        assert!(!is_lent(50_000, 0..20_000) && !is_lent(30, 0..30));
    }

    #[test]
    fn a_loan_makes_no_copy_of_a_long_reply_that_ram_has_no_room_for() {
        let folder = tempfile::tempdir().expect("a folder");
        let spool = Spool::new("A test");
        spool.set_place(folder.path(), 8 << 20);
        let mut reply = Reply::new(Some(&spool));
        spool.set_ram_limit(usize::MAX);
        reply.bulk(vec![0; 3 << 19]);
        assert_eq!(spool.disk_bytes(), 0);
        spool.set_ram_limit(0);
        lend_bulk(&string(10_000), 0..10_000, &mut reply);
        assert!(spool.disk_bytes() >= 3 << 19 && spool.ram_bytes() == 10_000);
    }
}
