//! Unions, intersections and differences. A plain set takes part with every score 1.

use std::sync::Arc;

use super::output::{Layout, store};
use crate::commands::listing::send_result;
use crate::commands::operands::{Group, Operands};
use crate::commands::{Args, CommandError, CommandResult, Context, Keyword};
use crate::resp::Request;
use crate::store::Db;
use crate::values::{
    End, Kind, PartResult, Parts, Ranked, Scored, SetBuilder, SortedSetBuilder, Value,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, Default)]
enum Aggregate {
    #[default]
    Sum,
    Min,
    Max,
    /// The sum, with every score taken as 1.
    Count,
}

impl Aggregate {
    fn parse(word: &[u8]) -> Result<Self, CommandError> {
        match Keyword::new(word).as_bytes() {
            b"sum" => Ok(Self::Sum),
            b"min" => Ok(Self::Min),
            b"max" => Ok(Self::Max),
            b"count" => Ok(Self::Count),
            _ => Err(CommandError::Syntax),
        }
    }

    #[inline]
    fn apply(self, so_far: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => zero_if_nan(so_far + next),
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

struct Source {
    /// `None` for a missing key.
    value: Option<Arc<Value>>,
    weight: f64,
    ignores_scores: bool,
}

impl Source {
    fn new(value: Option<Arc<Value>>) -> Self {
        Self { value, weight: 1.0, ignores_scores: false }
    }

    #[inline]
    fn weigh(&self, score: f64) -> f64 {
        if self.ignores_scores { self.weight } else { score * self.weight }
    }

    fn len(&self) -> usize {
        match self.value.as_deref() {
            Some(Value::SortedSet(sorted)) => sorted.len(),
            Some(Value::Set(set)) => set.len(),
            _ => 0,
        }
    }

    /// Shows `visit` the members with their weighted scores, until it returns false. They come in
    /// the order in which other large sources are quickest to ask about them.
    fn visit_while(
        &self,
        parts: &mut Parts<'_>,
        mut visit: impl FnMut(&mut Parts<'_>, Scored<'_>) -> PartResult<bool>,
    ) -> PartResult<()> {
        let weigh = |score: f64| zero_if_nan(self.weigh(score));
        match self.value.as_deref() {
            Some(Value::SortedSet(sorted)) => sorted
                .visit_by_name(parts, |parts, (member, score)| {
                    visit(parts, (member, weigh(score)))
                }),
            Some(Value::Set(set)) => {
                set.visit_while(parts, 0..set.len(), End::Front, |parts, member| {
                    visit(parts, (member, weigh(1.0)))
                })
            }
            _ => Ok(()),
        }
    }

    /// The weighted score, which may be NaN.
    #[inline]
    fn score(&self, parts: &mut Parts<'_>, member: &[u8]) -> PartResult<Option<f64>> {
        parts.make_room();
        Ok(match self.value.as_deref() {
            Some(Value::SortedSet(sorted)) => {
                sorted.score(parts, member)?.map(|score| self.weigh(score))
            }
            Some(Value::Set(set)) => set.contains(parts, member)?.then_some(self.weight),
            _ => None,
        })
    }
}

pub fn reply(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let (members, aggregate, with_scores) = combine(&mut cx.db, args, operation, true)?;
    // The packed form would drop the sign of a score of -0.
    let result =
        members.finish_large(&mut cx.db.parts(), |so_far, next| aggregate.apply(so_far, next))?;
    let layout = Layout::new(with_scores, cx.reply);
    send_result(
        cx,
        result,
        |reply, count| layout.announce(reply, count),
        move |reply, it| layout.write(reply, it),
    )
}

pub fn save(cx: &mut Context<'_>, args: &mut Args<'_>, operation: Operation) -> CommandResult {
    let destination = args.bytes()?;
    let (members, aggregate, _) = combine(&mut cx.db, args, operation, false)?;
    let result =
        members.finish(&mut cx.db.parts(), |so_far, next| aggregate.apply(so_far, next))?;
    store(cx, destination, result, args.command_name());
    Ok(())
}

pub fn zintercard(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (keys, mut limit) = (read_keys(args)?, usize::MAX);
    let mut parse_limit = || {
        while args.take("limit") {
            limit = args.limit("LIMIT")?;
        }
        args.finish().map(|()| Options::default())
    };
    let (mut sources, _) = read_sources(&mut cx.db, keys, Operation::Intersection, parse_limit())?;
    let mut count = 0;
    intersection(&mut sources, &mut cx.db.parts(), Aggregate::Sum, |_, _| {
        count += 1;
        count < limit
    })?;
    cx.reply.count(count);
    Ok(())
}

fn read_keys<'a>(args: &mut Args<'a>) -> Result<Request<'a>, CommandError> {
    let count = usize::try_from(args.integer()?).ok().filter(|&count| count > 0);
    let count = count.ok_or(CommandError::NoInputKeys(args.command_name()))?;
    args.several(count).ok_or(CommandError::Syntax)
}

#[derive(Default)]
struct Options<'a> {
    /// At the weight of the next source. All have been checked.
    weights: Option<Args<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
}

impl<'a> Options<'a> {
    fn parse(
        args: &mut Args<'a>,
        key_count: usize,
        merges_scores: bool,
        allows_with_scores: bool,
    ) -> Result<Self, CommandError> {
        let mut options = Self::default();
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"weights" if merges_scores && args.remaining() >= key_count => {
                    options.weights = Some(args.clone());
                    for _ in 0..key_count {
                        args.float().map_err(|_| CommandError::WeightNotFloat)?;
                    }
                }
                b"aggregate" if merges_scores => {
                    options.aggregate = Aggregate::parse(args.bytes()?)?
                }
                b"withscores" if allows_with_scores => options.with_scores = true,
                _ => return Err(CommandError::Syntax),
            }
        }
        Ok(options)
    }

    fn weigh_next(&mut self, group: Group) -> Vec<Source> {
        let ignores_scores = matches!(self.aggregate, Aggregate::Count);
        let source = |value| {
            let weight = self.weights.as_mut().and_then(|weights| weights.float().ok());
            Source { value, weight: weight.unwrap_or(1.0), ignores_scores }
        };
        group.into_iter().map(source).collect()
    }
}

/// The sources, or fewer on which `operation` gives the same result. A key of another type is
/// reported before a mistake in the options.
fn read_sources<'a>(
    db: &mut Db<'_>,
    keys: Request<'_>,
    operation: Operation,
    options: Result<Options<'a>, CommandError>,
) -> Result<(Vec<Source>, Options<'a>), CommandError> {
    let mut operands = Operands::new(keys, &[Kind::SortedSet, Kind::Set]);
    let first = operands.next_group(db)?;
    while options.is_err() && operands.has_more() {
        operands.next_group(db)?;
    }
    let mut options = options?;
    let (mut sources, aggregate) = (options.weigh_next(first), options.aggregate);
    let folded = |members: SortedSetBuilder, parts: &mut Parts<'_>| -> PartResult<_> {
        let set = members.finish_large(parts, |so_far, next| aggregate.apply(so_far, next))?;
        Ok(Source::new(Some(Arc::new(Value::SortedSet(set)))))
    };
    if operation == Operation::Intersection {
        while operands.has_more() {
            let (mut members, parts) = (SortedSetBuilder::default(), &mut db.parts());
            intersection(&mut sources, parts, aggregate, keep_in(&mut members))?;
            let so_far = folded(members, parts)?;
            sources = options.weigh_next(operands.next_group(db)?);
            sources.push(so_far);
        }
    } else if operands.has_more() {
        let mut others = SortedSetBuilder::default();
        while operands.has_more() {
            let mut group = options.weigh_next(operands.next_group(db)?);
            union(&mut group, &mut db.parts(), keep_in(&mut others))?;
        }
        sources.push(folded(others, &mut db.parts())?);
    }
    Ok((sources, options))
}

fn keep_in(members: &mut SortedSetBuilder) -> impl FnMut(&mut Parts<'_>, Scored<'_>) -> bool {
    |parts, (member, score)| {
        members.push(parts, &member, score);
        true
    }
}

/// The members, how the scores of one that is there twice are merged, and whether WITHSCORES was given.
fn combine(
    db: &mut Db<'_>,
    args: &mut Args<'_>,
    operation: Operation,
    allows_with_scores: bool,
) -> Result<(SortedSetBuilder, Aggregate, bool), CommandError> {
    let keys = read_keys(args)?;
    let options =
        Options::parse(args, keys.len(), operation != Operation::Difference, allows_with_scores);
    let (mut sources, Options { aggregate, with_scores, .. }) =
        read_sources(db, keys, operation, options)?;
    let (mut members, parts) = (SortedSetBuilder::default(), &mut db.parts());
    let keep = keep_in(&mut members);
    match operation {
        Operation::Union => union(&mut sources, parts, keep)?,
        Operation::Intersection => intersection(&mut sources, parts, aggregate, keep)?,
        Operation::Difference => difference(&sources, parts, keep)?,
    }
    Ok((members, aggregate, with_scores))
}

/// Gives a member once for each source that has it.
fn union(
    sources: &mut [Source],
    parts: &mut Parts<'_>,
    mut keep: impl FnMut(&mut Parts<'_>, Scored<'_>) -> bool,
) -> PartResult<()> {
    // Redis adds scores from the smallest source up, and the order shows in the rounding.
    sources.sort_by_key(Source::len);
    sources.iter().try_for_each(|source| source.visit_while(parts, |parts, it| Ok(keep(parts, it))))
}

fn intersection(
    sources: &mut [Source],
    parts: &mut Parts<'_>,
    aggregate: Aggregate,
    mut keep: impl FnMut(&mut Parts<'_>, Scored<'_>) -> bool,
) -> PartResult<()> {
    sources.sort_by_key(Source::len);
    let Some((smallest, others)) = sources.split_first() else { return Ok(()) };
    smallest.visit_while(parts, |parts, (member, mut score)| {
        for other in others {
            let Some(next) = other.score(parts, &member)? else { return Ok(true) };
            score = aggregate.apply(score, next);
        }
        Ok(keep(parts, (member, score)))
    })
}

fn difference(
    sources: &[Source],
    parts: &mut Parts<'_>,
    mut keep: impl FnMut(&mut Parts<'_>, Scored<'_>) -> bool,
) -> PartResult<()> {
    let Some((first, others)) = sources.split_first() else { return Ok(()) };
    // Many small sources are quicker to merge once than to ask in turn about every member.
    let (listed, probed): (Vec<_>, Vec<_>) =
        others.iter().partition(|other| other.len() * 4 < first.len());
    let mut excluded = SetBuilder::default();
    for source in listed {
        source.visit_while(parts, |parts, (member, _)| {
            excluded.push(parts, &member);
            Ok(true)
        })?;
    }
    let excluded = Source::new(Some(Arc::new(Value::Set(excluded.finish(parts)?))));
    first.visit_while(parts, |parts, scored| {
        for other in probed.iter().copied().chain([&excluded]) {
            if other.score(parts, &scored.0)?.is_some() {
                return Ok(true);
            }
        }
        Ok(keep(parts, scored))
    })
}
