//! Fair picks from a collection: SRANDMEMBER, HRANDFIELD and ZRANDMEMBER, and SPOP's choice.

use fastrand::Rng;

use super::long_elements::length_of;
use super::{Args, CommandError, CommandResult, Context};
use crate::resp::{OwnedRequest, Reply};
use crate::store::Collection;
use crate::values::parts::{MOST_PREPARED, count_prepared};
use crate::values::{
    Element, End, Hash, HashField, Named, PartResult, Parts, Scored, Set, SortedSet,
};

/// With repeats allowed, a tiny request could ask for a reply of any size.
const LARGEST_REPEATING_REPLY_MB: usize = 64;
const SMALLEST_BULK: usize = "$0\r\n\r\n".len();
/// Finding an element of a large collection by index costs about this many steps of a walk.
const STEPS_PER_SEEK: usize = 16;

pub(super) trait Population: Collection + Named {
    /// The option that asks for each name's value too.
    const WITH_VALUES: Option<&'static str>;

    fn write(reply: &mut Reply, item: Self::Item<'_>, with_value: bool);

    /// The item's value, if that is an element.
    fn value_of<'i>(_: &'i Self::Item<'_>) -> &'i [u8] {
        &[]
    }

    /// A copy to pick from instead, if some of the elements have expired.
    fn unexpired(&self, _: &mut Parts<'_>, _unix_ms: i64) -> PartResult<Option<Self>> {
        Ok(None)
    }
}

impl Population for Set {
    const WITH_VALUES: Option<&'static str> = None;

    fn write(reply: &mut Reply, member: Element<'_>, _: bool) {
        reply.bulk(member);
    }
}

impl Population for Hash {
    const WITH_VALUES: Option<&'static str> = Some("withvalues");

    fn write(reply: &mut Reply, field: HashField<'_>, with_value: bool) {
        reply.bulk(field.name);
        if with_value {
            reply.bulk(field.value);
        }
    }

    fn value_of<'i>(field: &'i HashField<'_>) -> &'i [u8] {
        &field.value
    }

    fn unexpired(&self, parts: &mut Parts<'_>, unix_ms: i64) -> PartResult<Option<Self>> {
        let mut copy = self.has_expired_fields(unix_ms).then(|| self.clone());
        while let Some(copy) = copy.as_mut().filter(|it| it.has_expired_fields(unix_ms)) {
            let mut names = OwnedRequest::default();
            copy.visit_expired(parts, unix_ms, MOST_PREPARED, |it| names.push(&it.name))?;
            copy.remove_all(parts, names.borrow().iter())?;
            parts.make_room();
        }
        Ok(copy)
    }
}

impl Population for SortedSet {
    const WITH_VALUES: Option<&'static str> = Some("withscores");

    fn write(reply: &mut Reply, (member, score): Scored<'_>, with_score: bool) {
        reply.bulk(member);
        if with_score {
            reply.double(score);
        }
    }
}

/// The handler of `key [count [WITHVALUES]]`. A negative count allows repeats.
pub(super) fn pick<T: Population>(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, mut random) = (args.bytes()?, cx.db.random());
    let options = (args.remaining() > 0).then(|| parse_count(args, T::WITH_VALUES)).transpose()?;
    let now = cx.db.field_time();
    let (all, mut parts) =
        cx.db.read::<T>(key)?.map_or((None, Parts::none()), |it| (Some(it.0), it.1));
    let unexpired = all.map_or(Ok(None), |all| all.unexpired(&mut parts, now))?;
    let Some(all) = unexpired.as_ref().or(all).filter(|all| all.size() > 0) else {
        if options.is_some() {
            cx.reply.array(0)
        } else {
            cx.reply.null()
        }
        return Ok(());
    };
    let Some((count, with_values)) = options else {
        let index = any_index(&mut random, all.size());
        return Ok(all.visit(&mut parts, index..index + 1, End::Front, |item| {
            T::write(cx.reply, item, false)
        })?);
    };
    let nests = with_values && cx.reply.is_resp3();
    let write = |reply: &mut Reply, item: T::Item<'_>| {
        if nests {
            reply.array(2);
        }
        T::write(reply, item, with_values);
    };
    let picks = usize::try_from(count).map_or(count.unsigned_abs() as usize, |n| n.min(all.size()));
    cx.reply.array(if with_values && !nests { picks * 2 } else { picks });
    if count < 0 {
        return write_with_repeats(cx.reply, all, &mut parts, &mut random, picks, |reply, item| {
            let elements = [T::name_of(&item), if with_values { T::value_of(&item) } else { &[] }];
            let unwritten = elements.iter().map(|it| length_of(it) - it.len()).sum();
            write(reply, item);
            unwritten
        });
    }
    Ok(visit_distinct(all, &mut parts, &mut random, picks, |_, item| write(cx.reply, item))?)
}

pub(super) fn any_index(random: &mut Rng, len: usize) -> usize {
    random.usize(..len.max(1))
}

/// Visits `count` different items, or all if there are fewer, by ascending index.
pub(super) fn visit_distinct<T: Population>(
    all: &T,
    parts: &mut Parts<'_>,
    random: &mut Rng,
    count: usize,
    mut visit: impl FnMut(&mut Parts<'_>, T::Item<'_>),
) -> PartResult<()> {
    let mut wanted = count.min(all.size());
    if wanted * STEPS_PER_SEEK >= all.size() {
        let mut unseen = all.size();
        return all.visit_while(parts, 0..unseen, End::Front, |parts, item| {
            if random.usize(..unseen) < wanted {
                wanted -= 1;
                visit(parts, item);
            }
            unseen -= 1;
            Ok(wanted > 0)
        });
    }
    let mut indexes = Vec::with_capacity(wanted);
    while indexes.len() < wanted {
        indexes.resize_with(wanted, || random.usize(..all.size()));
        indexes.sort_unstable();
        indexes.dedup();
    }
    visit_each(all, parts, &indexes, visit)
}

/// Visits the items at `indexes`, whose parts are read in batches.
fn visit_each<T: Population>(
    all: &T,
    parts: &mut Parts<'_>,
    mut indexes: &[usize],
    mut visit: impl FnMut(&mut Parts<'_>, T::Item<'_>),
) -> PartResult<()> {
    let share_at = |&index: &usize| all.layout()?.shares(index..index + 1, End::Front).next();
    let size_at = |index| share_at(index).map_or(0, |share| share.size);
    while let Some(batch) = indexes.split_off(..count_prepared(indexes.iter().map(size_at))) {
        parts.make_room();
        parts.expect(batch.iter().filter_map(share_at).map(|share| share.part))?;
        for &index in batch {
            all.visit_while(parts, index..index + 1, End::Front, |parts, item| {
                visit(parts, item);
                Ok(true)
            })?;
        }
    }
    Ok(())
}

fn parse_count(args: &mut Args<'_>, option: Option<&str>) -> Result<(i64, bool), CommandError> {
    if option.is_none() && args.remaining() > 1 {
        return Err(CommandError::Syntax);
    }
    let count = args.negatable()?;
    let with_values = option.is_some_and(|option| args.take(option));
    args.finish()?;
    if with_values && count.abs() > i64::MAX / 2 {
        return Err(CommandError::CountOutOfRange);
    }
    Ok((count, with_values))
}

/// `write` returns how much the reply will grow when the item's stubs give way to their texts.
fn write_with_repeats<T: Population>(
    reply: &mut Reply,
    all: &T,
    parts: &mut Parts<'_>,
    random: &mut Rng,
    count: usize,
    write: impl Fn(&mut Reply, T::Item<'_>) -> usize,
) -> CommandResult {
    let (start, mut left, mut unwritten, mut indexes) = (reply.mark(), count, 0, Vec::new());
    let is_too_large = |reply: &Reply, left: usize, unwritten: usize| {
        (reply.len_since(start) + unwritten).saturating_add(left.saturating_mul(SMALLEST_BULK))
            > LARGEST_REPEATING_REPLY_MB << 20
    };
    while left > 0 {
        if is_too_large(reply, left, unwritten) {
            return Err(CommandError::RandomReplyTooLarge(LARGEST_REPEATING_REPLY_MB));
        }
        indexes.clear();
        indexes.resize_with(left.min(MOST_PREPARED), || any_index(random, all.size()));
        visit_each(all, parts, &indexes, |_, item| {
            if !is_too_large(reply, left, unwritten) {
                unwritten += write(reply, item);
                left -= 1;
            }
        })?;
    }
    Ok(())
}
