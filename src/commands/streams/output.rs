//! Entries as replies.

use crate::commands::listing::Listing;
use crate::commands::{CommandResult, Effects};
use crate::resp::Reply;
use crate::store::View;
use crate::values::PartResult;
use crate::values::stream::{Entry, Stream};

#[inline]
pub fn entry(reply: &mut Reply, entry: Entry<'_>) {
    reply.array(2);
    reply.bulk(entry.id.text());
    if let Some((field_count, stub)) = entry.as_long() {
        reply.array(2 * field_count);
        return reply.bulk(stub);
    }
    reply.array(2 * entry.field_count);
    for (name, value) in entry.fields() {
        reply.bulk(name);
        reply.bulk(value);
    }
}

/// Replies with an array of the entries that `listing` names.
#[inline]
pub fn entries(
    stream: &mut View<'_, Stream>,
    listing: Listing,
    reply: &mut Reply,
    effects: &mut Effects,
) -> CommandResult {
    reply.array(listing.ranks.len());
    listing.send(stream, reply, effects, entry)
}

/// An array of what `write` writes and counts.
#[inline]
pub fn list(
    reply: &mut Reply,
    write: impl FnOnce(&mut Reply) -> PartResult<usize>,
) -> PartResult<()> {
    let start = reply.mark();
    let count = write(reply)?;
    reply.insert_at(start, |reply| reply.array(count));
    Ok(())
}
