//! XRANGE and XREVRANGE.

use super::{ids, output};
use crate::commands::listing::Listing;
use crate::commands::{Args, CommandResult, Context};
use crate::values::End;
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
    let Some(mut stream) = cx.db.view::<Stream>(key)? else {
        cx.reply.array(0);
        return Ok(());
    };
    if count == 0 {
        cx.reply.null_array();
        return Ok(());
    }
    let from = if REVERSED { End::Back } else { End::Front };
    let ranks = stream.value.log.ranks_between(&mut stream.parts, [start, end], from, count)?;
    output::entries(
        &mut stream,
        Listing { from, ..Listing::new(cx.reply.mark(), ranks) },
        cx.reply,
        cx.effects,
    )
}
