//! XRANGE and XREVRANGE.

use super::{ids, output};
use crate::commands::{Args, CommandResult, Context};
use crate::values::stream::Stream;

pub fn xrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    range::<false>(cx, args)
}

pub fn xrevrange(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    range::<true>(cx, args)
}

fn range<const REVERSED: bool>(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (key, from, to) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let (start, end) = if REVERSED { (to, from) } else { (from, to) };
    let (start, end, mut count) = (ids::start(start)?, ids::end(end)?, usize::MAX);
    while args.take("count") {
        count = args.integer()?.try_into().unwrap_or(0);
    }
    args.finish()?;
    match cx.db.read::<Stream>(key)?.map(|stream| stream.log.between(start, end)) {
        None => cx.reply.array(0),
        Some(_) if count == 0 => cx.reply.null_array(),
        Some(entries) if REVERSED => output::entries(cx.reply, entries.rev().take(count)),
        Some(entries) => output::entries(cx.reply, entries.take(count)),
    }
    Ok(())
}
