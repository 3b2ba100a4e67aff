//! Finds the members in a shape, and replies with them or stores them.

use std::ops::Bound::Included;

use super::cover::cover;
use super::grid::Square;
use super::query::{Order, Query, Syntax};
use super::text::{reply_with_distance, reply_with_point};
use crate::commands::sorted_sets::{build, sort, store};
use crate::commands::{Args, CommandResult, Context};
use crate::resp::Reply;
use crate::values::{Element, SortedSet};

struct Found<'a> {
    member: Element<'a>,
    score: f64,
    meters: f64,
}

pub fn search<'a>(cx: &mut Context<'_>, args: &mut Args<'a>, syntax: Syntax<'a>) -> CommandResult {
    let limits = cx.db.limits();
    let set = cx.db.read::<SortedSet>(args.bytes()?)?;
    let query = Query::parse(args, syntax, set)?;
    let mut found = set.map(|set| find(set, &query)).unwrap_or_default();
    if let Some(order) = query.options.order {
        keep_in_order(&mut found, order, query.options.count.unwrap_or(usize::MAX));
    }
    let Some(destination) = query.options.destination else {
        reply_with_found(cx.reply, &found, &query);
        return Ok(());
    };
    let scored = found.iter().map(|found| match query.options.stores_distance {
        true => (found.member, found.meters / query.unit_meters),
        false => (found.member, found.score),
    });
    let result = build(sort(scored.collect()).into_iter(), &limits);
    let event = match syntax {
        Syntax::Radius { .. } => "georadiusstore",
        Syntax::Search { .. } => "geosearchstore",
    };
    store(cx, destination, result, event);
    Ok(())
}

fn find<'s>(set: &'s SortedSet, query: &Query<'_>) -> Vec<Found<'s>> {
    let enough = query.options.count.filter(|_| query.options.any);
    let mut found = Vec::new();
    for patch in cover(query.centre, query.shape) {
        let (min, max) = patch.scores().into_inner();
        for (member, score) in set.range(set.ranks_by_score(Included(min), Included(max))) {
            let square = Square::from_score(score);
            if patch.contains(square)
                && let Some(meters) = query.shape.meters_if_inside(query.centre, square.centre())
            {
                found.push(Found { member, score, meters });
                if Some(found.len()) == enough {
                    return found;
                }
            }
        }
    }
    found
}

/// Keeps the first `count`. Members in the same place stay in the set's order.
fn keep_in_order(found: &mut Vec<Found<'_>>, order: Order, count: usize) {
    let compare = |a: &Found<'_>, b: &Found<'_>| {
        let by_distance = match order {
            Order::NearestFirst => a.meters.total_cmp(&b.meters),
            Order::FarthestFirst => b.meters.total_cmp(&a.meters),
        };
        by_distance.then_with(|| a.score.total_cmp(&b.score).then((*a.member).cmp(&b.member)))
    };
    if count < found.len() {
        found.select_nth_unstable_by(count, compare);
        found.truncate(count);
    }
    found.sort_unstable_by(compare);
}

fn reply_with_found(reply: &mut Reply, found: &[Found<'_>], query: &Query<'_>) {
    let (options, details) = (&query.options, query.options.details());
    reply.array(found.len());
    for found in found {
        if details > 0 {
            reply.array(1 + details);
        }
        reply.bulk(found.member);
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
}
