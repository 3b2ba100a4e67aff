//! Commands on members by name, and on the whole set.

use super::output::{Direction, reply_with_score};
use crate::commands::scan::scan_collection;
use crate::commands::{Args, CommandResult, Context};
use crate::number::FloatText;
use crate::values::SortedSet;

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

pub fn zscan(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    scan_collection(cx, args, |set: &SortedSet, cursor, options, reply| {
        let ((next, members), mut items) = (set.scan(cursor, options.count), 0);
        for (member, score) in members.filter(|(member, _)| options.matches(member)) {
            reply.bulk(member);
            reply.bulk(FloatText::new(score).as_bytes());
            items += 2;
        }
        (items, next)
    })
}
