//! Commands on members by name, and on the whole set.

use super::output::{Direction, reply_with_score};
use crate::commands::scan::{ScanOptions, parse_cursor, reply_with_page};
use crate::commands::{Args, CommandResult, Context};
use crate::number::FloatText;
use crate::store::Event;
use crate::values::SortedSet;

pub fn zcard(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.count(cx.db.read(args.bytes()?)?.map_or(0, SortedSet::len));
    Ok(())
}

pub fn zscore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let set = cx.db.read::<SortedSet>(args.bytes()?)?;
    for member in args.rest() {
        reply_with_score(cx.reply, set.and_then(|set| set.score(member)));
    }
    Ok(())
}

pub fn zmscore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    cx.reply.array(args.remaining() - 1);
    zscore(cx, args)
}

pub fn zrank(cx: &mut Context<'_>, args: &mut Args<'_>, direction: Direction) -> CommandResult {
    let (key, member) = (args.bytes()?, args.bytes()?);
    if args.remaining() > 1 {
        return Err(args.wrong_arity());
    }
    let with_score = args.take("withscore");
    args.finish()?;
    let found = cx.db.read::<SortedSet>(key)?.and_then(|set| {
        let (rank, score) = set.rank(member)?;
        Some((if direction == Direction::Ascending { rank } else { set.len() - 1 - rank }, score))
    });
    match (found, with_score) {
        (Some((rank, score)), true) => {
            cx.reply.array(2);
            cx.reply.count(rank);
            cx.reply.double(score);
        }
        (Some((rank, _)), false) => cx.reply.count(rank),
        (None, true) => cx.reply.null_array(),
        (None, false) => cx.reply.null(),
    }
    Ok(())
}

pub fn zrem(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    shrink(cx, args.bytes()?, "zrem", |set| args.rest().for_each(|member| _ = set.remove(member)))
}

/// Replies with how many members `remove` took from the set, if there is one.
pub fn shrink(
    cx: &mut Context<'_>,
    key: &[u8],
    event: &'static str,
    remove: impl FnOnce(&mut SortedSet),
) -> CommandResult {
    let (before, left) = cx.db.write::<SortedSet>(key)?.map_or((0, 0), |set| {
        let before = set.len();
        remove(set);
        (before, set.len())
    });
    if left < before {
        cx.db.shrunk(key, Event::sorted_set(event), left);
    }
    cx.reply.count(before - left);
    Ok(())
}

pub fn zscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, cursor) = (args.bytes()?, parse_cursor(args)?);
    let Some(set) = cx.db.read::<SortedSet>(key)? else {
        reply_with_page(cx.reply, |_| (0, 0));
        return Ok(());
    };
    let options = ScanOptions::parse(args, false)?;
    reply_with_page(cx.reply, |reply| {
        let ((next, members), mut items) = (set.scan(cursor, options.count), 0);
        for (member, score) in members.filter(|(member, _)| options.matches(member)) {
            reply.bulk(member);
            reply.bulk(FloatText::new(score).as_bytes());
            items += 2;
        }
        (items, next)
    });
    Ok(())
}
