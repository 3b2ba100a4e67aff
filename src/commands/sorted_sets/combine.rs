//! Unions, intersections and differences. A plain set takes part with every score 1.

use std::collections::HashSet;

use ahash::RandomState;
use either::Either;
use indexmap::IndexMap;

use super::output::{Layout, build, sort, store};
use crate::commands::{Args, CommandError, CommandResult, Context, Keyword};
use crate::store::{Collection, Db};
use crate::values::{Kind, Resident, Scored, Set, SortedSet};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match Keyword::new(word).as_bytes() {
            b"sum" => Ok(Self::Sum),
            b"min" => Ok(Self::Min),
            b"max" => Ok(Self::Max),
            _ => Err(CommandError::Syntax),
        }
    }

    #[inline]
    fn apply(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum => zero_if_nan(so_far + next),
            Self::Min if next < so_far => next,
            Self::Max if next > so_far => next,
            Self::Min | Self::Max => so_far,
        }
    }
}

/// Infinity times zero, and the sum of opposite infinities, count as zero.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Source<'a> {
    /// `None` for a missing key.
    value: Option<Either<&'a SortedSet, &'a Set>>,
    weight: f64,
}

impl<'a> Source<'a> {
    fn new(value: Option<Resident<'a>>) -> Self {
        let either =
            |value| SortedSet::of(value).map(Either::Left).or(Set::of(value).map(Either::Right));
        Self { value: value.and_then(either), weight: 1.0 }
    }

    fn len(&self) -> usize {
        self.value.map_or(0, |value| value.either(SortedSet::len, Set::len))
    }

    /// The members with their weighted scores.
    fn iter(&self) -> impl Iterator<Item = Scored<'a>> {
        let members = self.value.into_iter().flat_map(|value| {
            value.map_either(SortedSet::iter, |set| set.iter().map(|member| (member, 1.0)))
        });
        members.map(|(member, score)| (member, zero_if_nan(score * self.weight)))
    }

    /// The weighted score, which may be NaN.
    #[inline]
    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.value? {
            Either::Left(sorted) => Some(sorted.score(member)? * self.weight),
            Either::Right(set) => set.contains(member).then_some(self.weight),
        }
    }
}

pub fn reply(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let (members, with_scores) = combine(&mut cx.db, args, operation, true)?;
    Layout::new(with_scores, cx.reply).write_all(cx.reply, members.into_iter());
    Ok(())
}

pub fn save(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let (destination, limits) = (args.bytes()?, cx.db.limits());
    let result = build(combine(&mut cx.db, args, operation, false)?.0.into_iter(), &limits);
    store(cx, destination, result, args.command_name());
    Ok(())
}

pub fn zintercard(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (mut sources, mut limit) = (read_sources(&mut cx.db, args)?, usize::MAX);
    while args.take("limit") {
        limit = args.limit("LIMIT")?;
    }
    args.finish()?;
    let common = intersection(&mut sources, Aggregate::Sum);
    cx.reply.count(common.take(limit).count());
    Ok(())
}

fn read_sources<'a>(
    db: &'a mut Db<'_>,
    args: &mut Args<'_>,
) -> Result<Vec<Source<'a>>, CommandError> {
    let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
    let count = count.ok_or(CommandError::NoInputKeys(args.command_name()))?;
    let keys = args.clone().rest().take(count);
    (0..count).try_for_each(|_| args.bytes().map(drop))?;
    Ok(db.read_many(keys, &[Kind::SortedSet, Kind::Set])?.into_iter().map(Source::new).collect())
}

/// The result in order, and whether WITHSCORES was given.
fn combine<'a>(
    db: &'a mut Db<'_>,
    args: &mut Args<'_>,
    operation: Operation,
    allows_with_scores: bool,
) -> Result<(Vec<Scored<'a>>, bool), CommandError> {
    let mut sources = read_sources(db, args)?;
    let (mut aggregate, mut with_scores) = (Aggregate::Sum, false);
    let merges_scores = operation != Operation::Difference;
    while let Some(option) = args.keyword() {
        match option.as_bytes() {
            b"weights" if merges_scores && args.remaining() >= sources.len() => {
                for source in &mut sources {
                    source.weight = args.float().map_err(|_| CommandError::WeightNotFloat)?;
                }
            }
            b"aggregate" if merges_scores => aggregate = Aggregate::parse(args.bytes()?)?,
            b"withscores" if allows_with_scores => with_scores = true,
            _ => return Err(CommandError::Syntax),
        }
    }
    let members = match operation {
        Operation::Union => union(&mut sources, aggregate),
        Operation::Intersection => intersection(&mut sources, aggregate).collect(),
        Operation::Difference => difference(&sources),
    };
    Ok((sort(members), with_scores))
}

fn union<'a>(sources: &mut [Source<'a>], aggregate: Aggregate) -> Vec<Scored<'a>> {
    // Redis adds scores from the smallest source up, and the order shows in the rounding.
    sources.sort_by_key(Source::len);
    let largest = sources.last().map_or(0, Source::len);
    let mut scores = IndexMap::with_capacity_and_hasher(largest, RandomState::new());
    sources.iter().flat_map(Source::iter).for_each(|(member, score)| {
        let merge = |so_far: &mut f64| *so_far = aggregate.apply(*so_far, score);
        scores.entry(member).and_modify(merge).or_insert(score);
    });
    scores.into_iter().collect()
}

fn intersection<'a>(
    sources: &mut [Source<'a>],
    aggregate: Aggregate,
) -> impl Iterator<Item = Scored<'a>> {
    sources.sort_by_key(Source::len);
    let others = sources.get(1..).unwrap_or_default();
    sources.first().into_iter().flat_map(Source::iter).filter_map(move |(member, score)| {
        let merge =
            |so_far, other: &Source<'_>| Some(aggregate.apply(so_far, other.score(&member)?));
        Some((member, others.iter().try_fold(score, merge)?))
    })
}

fn difference<'a>(sources: &[Source<'a>]) -> Vec<Scored<'a>> {
    let Some((first, others)) = sources.split_first() else { return Vec::new() };
    // Each source costs the lesser of its length and the first's: it is either listed or probed.
    let (listed, probed): (Vec<_>, Vec<_>) =
        others.iter().partition(|other| other.len() <= first.len());
    let longest = listed.iter().map(|other| other.len()).max().unwrap_or(0);
    let mut excluded = HashSet::with_capacity_and_hasher(longest, RandomState::new());
    excluded.extend(listed.into_iter().flat_map(Source::iter).map(|(member, _)| member));
    let kept = first.iter().filter(|(member, _)| {
        !excluded.contains(member) && probed.iter().all(|other| other.score(member).is_none())
    });
    kept.collect()
}
