//! Commands on members by name, and on the whole set.

use super::output::{Direction, reply_with_score};
use crate::commands::collections::answer_each;
use crate::commands::scan::scan_collection;
use crate::commands::{Args, CommandResult, Context};
use crate::number::FloatText;
use crate::values::SortedSet;

pub fn zscore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    answer_each(cx, args, |reply, set: &SortedSet, parts, member| {
        set.score(parts, member).map(|score| reply_with_score(reply, score))
    })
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
    let found = match cx.db.read::<SortedSet>(key)? {
        Some((set, mut parts)) => set.rank(&mut parts, member)?.map(|(rank, score)| {
            (if direction == Direction::Ascending { rank } else { set.len() - 1 - rank }, score)
        }),
        None => None,
    };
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
    scan_collection::<SortedSet>(cx, args, |reply, options, (member, score)| {
        reply.bulk(member);
        if options.names_only {
            return 1;
        }
        reply.bulk(FloatText::new(score).as_bytes());
        2
    })
}
