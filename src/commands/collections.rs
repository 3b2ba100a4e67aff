//! What commands do in the same way for every type of collection.

use bitvec::slice::BitSlice;

use super::listing::Listing;
use super::{Args, CommandError, CommandResult, Context};
use crate::resp::Reply;
use crate::store::{Collection, Db, Event, IfMissing};
use crate::values::{Named, PartResult, Parts};

/// The handler of LLEN, HLEN, SCARD, ZCARD and XLEN.
pub(super) fn length<T: Collection>(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.count(cx.db.read::<T>(args.bytes()?)?.map_or(0, |(all, _)| all.size()));
    Ok(())
}

/// Makes a change that has been reported count once for each element, as `save` points do in Redis.
#[inline]
pub(super) fn count_elements(db: &mut Db<'_>, elements: usize) {
    db.count_changes(elements.saturating_sub(1));
}

/// Lets `change` change a collection and say in how many elements, reports that as `event`, and
/// deletes the key if nothing is left. Returns that number, or `None` if there is no collection.
#[inline]
pub(super) fn change<T: Collection + Default>(
    db: &mut Db<'_>,
    key: &[u8],
    if_missing: IfMissing,
    event: Event,
    change: impl FnOnce(&mut T, &mut Parts<'_>) -> Result<usize, CommandError>,
) -> Result<Option<usize>, CommandError> {
    let mut outcome = None;
    db.modify(key, if_missing, |all: &mut T, parts| {
        let count = change(all, parts)?;
        outcome = Some((count, all.size()));
        Ok::<_, CommandError>(count > 0)
    })?;
    if let Some((count @ 1.., left)) = outcome {
        db.shrunk(key, event, left);
        count_elements(db, count);
    }
    Ok(outcome.map(|(count, _)| count))
}

/// Those of `words` whose bit is set.
pub(super) fn marked<'a>(
    words: impl Iterator<Item = &'a [u8]> + Clone,
    marks: &BitSlice,
) -> impl Iterator<Item = &'a [u8]> + Clone {
    words.zip(marks).filter_map(|(word, is_marked)| is_marked.then_some(word))
}

/// Replies with how many elements `remove` says that it took from the collection, if there is one.
#[inline]
pub(super) fn shrink<T: Collection + Default>(
    cx: &mut Context<'_>,
    key: &[u8],
    event: Event,
    remove: impl FnOnce(&mut T, &mut Parts<'_>) -> PartResult<usize>,
) -> CommandResult {
    let removed =
        change(&mut cx.db, key, IfMissing::Skip, event, |all, parts| Ok(remove(all, parts)?))?;
    cx.reply.count(removed.unwrap_or(0));
    Ok(())
}

/// The handler of HDEL, SREM and ZREM.
#[inline]
pub(super) fn remove_named<T: Collection + Named + Default>(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    event: Event,
) -> CommandResult {
    shrink(cx, args.bytes()?, event, |from: &mut T, parts| from.remove_all(parts, args.rest()))
}

/// For `key name [name ...]`. Lets `answer` reply for each name. A missing key counts as empty.
#[inline]
pub(super) fn answer_each<T: Collection + Named + Default>(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    answer: impl Fn(&mut Reply, &T, &mut Parts<'_>, &[u8]) -> PartResult<()>,
) -> CommandResult {
    let empty = T::default();
    let (all, mut parts) = cx.db.read::<T>(args.bytes()?)?.unwrap_or((&empty, Parts::none()));
    Ok(all
        .for_each_name(&mut parts, args.rest(), |parts, name| answer(cx.reply, all, parts, name))?)
}

/// Replies with every element, after what `announce` writes for their number.
#[inline]
pub(super) fn list_all<T: Collection>(
    cx: &mut Context<'_>,
    key: &[u8],
    announce: impl FnOnce(&mut Reply, usize),
    write: impl Fn(&mut Reply, T::Item<'_>) + 'static,
) -> CommandResult {
    let Some(mut view) = cx.db.view::<T>(key)? else {
        announce(cx.reply, 0);
        return Ok(());
    };
    let listing = Listing::new(cx.reply.mark(), 0..view.value.size());
    announce(cx.reply, view.value.size());
    listing.send(&mut view, cx.reply, cx.effects, write)
}
