//! Finds the members in a shape, and replies with them or stores them.

use std::ops::Bound::Included;

use super::cover::cover;
use super::grid::Square;
use super::query::{Order, Query, Syntax};
use super::text::{reply_with_distance, reply_with_point};
use crate::commands::sorted_sets::store;
use crate::commands::{Args, CommandResult, Context};
use crate::resp::Reply;
use crate::values::{End, PartResult, Parts, Ranked, SortedSet, SortedSetBuilder};

struct Found {
    member: smallvec::SmallVec<[u8; 24]>,
    score: f64,
    meters: f64,
}

pub fn search<'a>(cx: &mut Context<'_>, args: &mut Args<'a>, syntax: Syntax<'a>) -> CommandResult {
    let mut set = cx.db.read::<SortedSet>(args.bytes()?)?;
    let query = Query::parse(args, syntax, &mut set)?;
    let mut found = set.map_or(Ok(Vec::new()), |(set, mut parts)| find(set, &mut parts, &query))?;
    if let Some(order) = query.options.order {
        keep_in_order(&mut found, order, query.options.count.unwrap_or(usize::MAX));
    }
    let Some(destination) = query.options.destination else {
        reply_with_found(cx.reply, &found, &query);
        return Ok(());
    };
    let (mut members, parts) = (SortedSetBuilder::default(), &mut cx.db.parts());
    for Found { member, score, meters } in found {
        members.push(
            parts,
            &member,
            if query.options.stores_distance { meters / query.unit_meters } else { score },
        );
    }
    let result = members.finish(parts, |_, last| last)?;
    let event = match syntax {
        Syntax::Radius { .. } => "georadiusstore",
        Syntax::Search { .. } => "geosearchstore",
    };
    store(cx, destination, result, event);
    Ok(())
}

fn find(set: &SortedSet, parts: &mut Parts<'_>, query: &Query<'_>) -> PartResult<Vec<Found>> {
    let options = &query.options;
    let enough = options.count.filter(|_| options.any).unwrap_or(usize::MAX);
    let mut found = Vec::new();
    parts.gather(cover(query.centre, &query.shape), |parts, patch| {
        if found.len() == enough {
            return Ok(());
        }
        let (min, max) = patch.scores().into_inner();
        let ranks = set.ranks_by_score(parts, Included(min), Included(max))?;
        set.visit_while(parts, ranks, End::Front, |_, (member, score)| {
            let square = Square::from_score(score);
            if patch.contains(square)
                && let Some(meters) = query.shape.meters_if_inside(query.centre, square.centre())
            {
                found.push(Found { member: member[..].into(), score, meters });
            }
            // With COUNT, only the best so far need be kept.
            if let (Some(order), Some(count), false) = (options.order, options.count, options.any)
                && found.len() / 4 > count.max(1024)
            {
                keep_in_order(&mut found, order, count);
            }
            Ok(found.len() < enough)
        })
    })?;
    Ok(found)
}

/// Keeps the first `count`. Members in the same place stay in the set's order.
fn keep_in_order(found: &mut Vec<Found>, order: Order, count: usize) {
    let compare = |a: &Found, b: &Found| {
        let by_distance = match order {
            Order::NearestFirst => a.meters.total_cmp(&b.meters),
            Order::FarthestFirst => b.meters.total_cmp(&a.meters),
        };
        by_distance.then_with(|| a.score.total_cmp(&b.score).then(a.member.cmp(&b.member)))
    };
    if count < found.len() {
        found.select_nth_unstable_by(count, compare);
        found.truncate(count);
    }
    found.sort_unstable_by(compare);
}

fn reply_with_found(reply: &mut Reply, found: &[Found], query: &Query<'_>) {
    let (options, details) = (&query.options, query.options.details());
    reply.array(found.len());
    for found in found {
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
}
