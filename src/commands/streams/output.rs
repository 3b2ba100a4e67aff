//! Entries as replies.

use crate::resp::Reply;
use crate::values::stream::Entry;

#[inline]
pub fn entry(reply: &mut Reply, entry: Entry<'_>) {
    reply.array(2);
    reply.bulk(entry.id.text());
    reply.array(2 * entry.field_count);
    for (name, value) in entry.fields() {
        reply.bulk(name);
        reply.bulk(value);
    }
}

#[inline]
pub fn entries<'a>(reply: &mut Reply, entries: impl Iterator<Item = Entry<'a>>) {
    list(reply, entries, entry);
}

/// An array of `items`, whose number is known only at their end.
#[inline]
pub fn list<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) {
    let start = reply.mark();
    let mut count = 0;
    items.for_each(|item| {
        write(reply, item);
        count += 1;
    });
    reply.insert_at(start, |reply| reply.array(count));
}
