//! Finds the members in a shape, and replies with them or stores them.

use std::ops::Bound::Included;

use super::cover::cover;
use super::grid::Square;
use super::query::{Query, Syntax};
use super::results::{Found, Results};
use super::text::{reply_with_distance, reply_with_point};
use crate::commands::sorted_sets::store;
use crate::commands::{Args, CommandResult, Context};
use crate::resp::Reply;
use crate::values::{End, PartResult, Parts, Ranked, SortedSet, SortedSetBuilder};

pub fn search<'a>(cx: &mut Context<'_>, args: &mut Args<'a>, syntax: Syntax<'a>) -> CommandResult {
    let mut set = cx.db.read::<SortedSet>(args.bytes()?)?;
    let query = Query::parse(args, syntax, &mut set)?;
    let mut results = Results::new(&query.options);
    if let Some((set, mut parts)) = set {
        find(set, &mut parts, &query, &mut results)?;
    }
    let parts = &mut cx.db.parts();
    let Some(destination) = query.options.destination else {
        cx.reply.array(results.len());
        return Ok(results.drain(parts, |_, found| reply_with_found(cx.reply, &found, &query))?);
    };
    let mut members = SortedSetBuilder::default();
    results.drain(parts, |parts, Found { member, score, meters }| {
        let score = if query.options.stores_distance { meters / query.unit_meters } else { score };
        members.push(parts, &member, score);
    })?;
    let result = members.finish(parts, |_, last| last)?;
    let event = match syntax {
        Syntax::Radius { .. } => "georadiusstore",
        Syntax::Search { .. } => "geosearchstore",
    };
    store(cx, destination, result, event);
    Ok(())
}

fn find(
    set: &SortedSet,
    parts: &mut Parts<'_>,
    query: &Query<'_>,
    found: &mut Results,
) -> PartResult<()> {
    let options = &query.options;
    let enough = options.count.filter(|_| options.any).unwrap_or(usize::MAX);
    parts.gather(cover(query.centre, &query.shape), |parts, patch| {
        if found.len() == enough {
            return Ok(());
        }
        let (min, max) = patch.scores().into_inner();
        let ranks = set.ranks_by_score(parts, Included(min), Included(max))?;
        set.visit_while(parts, ranks, End::Front, |parts, (member, score)| {
            let square = Square::from_score(score);
            if patch.contains(square)
                && let Some(meters) = query.shape.meters_if_inside(query.centre, square.centre())
            {
                found.push(parts, Found { member: member[..].into(), score, meters });
            }
            Ok(found.len() < enough)
        })
    })
}

fn reply_with_found(reply: &mut Reply, found: &Found, query: &Query<'_>) {
    let (options, details) = (&query.options, query.options.details());
    if details > 0 {
        reply.array(1 + details);
    }
    reply.bulk(&found.member);
    if options.with_distance {
        reply_with_distance(reply, found.meters / query.unit_meters);
    }
    if options.with_hash {
        reply.integer(found.score as i64);
    }
    if options.with_position {
        reply_with_point(reply, Square::from_score(found.score).centre());
    }
}
