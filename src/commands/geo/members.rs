//! Adding members at positions, and asking where they are.

use either::Either;

use super::grid::Square;
use super::text::{parse_point, parse_unit, reply_with_distance, reply_with_point};
use crate::commands::collections::answer_each;
use crate::commands::sorted_sets::{AddOptions, Additions, add_members};
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::number::FloatText;
use crate::resp::Reply;
use crate::values::{PartResult, Parts, SortedSet};

pub fn square_of(
    set: &SortedSet,
    parts: &mut Parts<'_>,
    member: &[u8],
) -> PartResult<Option<Square>> {
    Ok(set.score(parts, member)?.map(Square::from_score))
}

pub fn geoadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (mut head, given) = (args.clone(), args.remaining());
    let (key, options) = (args.bytes()?, AddOptions::parse_presence(args));
    let count = args.remaining() / 3;
    if count == 0 || !args.remaining().is_multiple_of(3) || options.check().is_err() {
        return Err(CommandError::Syntax);
    }
    let members = Additions::parse(args, 3, |args| Ok(Square::around(parse_point(args)?).score()))?;
    if add_members(cx, key, options, &members)? && cx.effects.is_propagating {
        // As scores, since another machine might round a position differently.
        let key_and_options = head.rest().take(given - 3 * count);
        let start = [&b"ZADD"[..]].into_iter().chain(key_and_options).map(Either::Left);
        let pairs = members.iter().flat_map(|(member, score)| {
            [Either::Right(FloatText::new(score)), Either::Left(member)]
        });
        cx.effects.propagate_as(start.chain(pairs));
    }
    Ok(())
}

pub fn geopos(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    reply_for_each(cx, args, |reply, square| match square {
        Some(square) => reply_with_point(reply, square.centre()),
        None => reply.null_array(),
    })
}

pub fn geohash(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    reply_for_each(cx, args, |reply, square| reply.bulk_or_null(square.map(Square::geohash)))
}

fn reply_for_each(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    write: impl Fn(&mut Reply, Option<Square>),
) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    answer_each(cx, args, |reply, set, parts, member| {
        square_of(set, parts, member).map(|square| write(reply, square))
    })
}

pub fn geodist(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, from, to, unit) = (args.bytes()?, args.bytes()?, args.bytes()?, args.optional());
    args.finish()?;
    let unit_meters = unit.map_or(Ok(1.0), parse_unit)?;
    let Some((set, mut parts)) = cx.db.read::<SortedSet>(key)? else {
        cx.reply.null();
        return Ok(());
    };
    let [from, to] = [from, to].map(|member| square_of(set, &mut parts, member));
    let meters = from?.zip(to?).map(|(from, to)| from.centre().meters_to(to.centre()));
    match meters {
        Some(meters) => reply_with_distance(cx.reply, meters / unit_meters),
        None => cx.reply.null(),
    }
    Ok(())
}
