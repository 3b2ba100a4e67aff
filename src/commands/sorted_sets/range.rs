//! Ranges by rank, score or member: reading, storing, counting and removing them.

use std::ops::{Bound, Range};

use super::output::{Direction, Layout, store};
use crate::commands::collections::shrink;
use crate::commands::ranges::RankRange;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::number::{parse_float, parse_integer};
use crate::store::{Collection, Event};
use crate::values::{End, Kind, LexBound, PartResult, Parts, Ranked, SortedSet, SortedSetBuilder};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

#[derive(Clone, Copy)]
enum Bounds<'a> {
    Rank(RankRange),
    Score(Bound<f64>, Bound<f64>),
    Lex(LexBound<'a>, LexBound<'a>),
}

impl<'a> Bounds<'a> {
    fn parse(by: By, min: &'a [u8], max: &'a [u8]) -> Result<Self, CommandError> {
        let rank = |text| parse_integer(text).ok_or(CommandError::NotInteger);
        Ok(match by {
            By::Rank => Self::Rank(RankRange { start: rank(min)?, stop: rank(max)? }),
            By::Score => Self::Score(parse_score_bound(min)?, parse_score_bound(max)?),
            By::Lex => Self::Lex(parse_lex_bound(min)?, parse_lex_bound(max)?),
        })
    }

    fn ranks(self, set: &SortedSet, parts: &mut Parts<'_>) -> PartResult<Range<usize>> {
        match self {
            Self::Rank(range) => Ok(range.within(set.len())),
            Self::Score(min, max) => set.ranks_by_score(parts, min, max),
            Self::Lex(min, max) => set.ranks_by_lex(parts, min, max),
        }
    }
}

fn parse_score_bound(text: &[u8]) -> Result<Bound<f64>, CommandError> {
    // Unlike a score, a bound may be empty, start with spaces, or round to zero or infinity.
    let number = |text: &[u8]| {
        let lenient = || match text {
            [] => Some(0.0),
            _ => str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok(),
        };
        let number = parse_float(text).or_else(lenient);
        number.filter(|number| !number.is_nan()).ok_or(CommandError::BoundNotFloat)
    };
    match text {
        [b'(', rest @ ..] => number(rest).map(Bound::Excluded),
        _ => number(text).map(Bound::Included),
    }
}

fn parse_lex_bound(text: &[u8]) -> Result<LexBound<'_>, CommandError> {
    match text {
        b"-" => Ok(LexBound::Least),
        b"+" => Ok(LexBound::Greatest),
        [b'[', member @ ..] => Ok(LexBound::Included(member)),
        [b'(', member @ ..] => Ok(LexBound::Excluded(member)),
        _ => Err(CommandError::InvalidLexBound),
    }
}

/// ZRANGE's arguments after the key.
struct Query<'a> {
    bounds: Bounds<'a>,
    direction: Direction,
    skip: usize,
    take: usize,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// The older commands have a `fixed` kind of range and direction in place of the options.
    fn parse(
        args: &mut Args<'a>,
        fixed: Option<(By, Direction)>,
        allows_with_scores: bool,
    ) -> Result<Self, CommandError> {
        let (from, to) = (args.bytes()?, args.bytes()?);
        let ((mut by, mut direction), mut with_scores) = (fixed.unzip(), false);
        let (mut offset, mut count) = (0, -1);
        while let Some(option) = args.keyword() {
            match option.as_bytes() {
                b"withscores" if allows_with_scores => with_scores = true,
                b"limit" if args.remaining() >= 2 => {
                    (offset, count) = (args.integer()?, args.integer()?);
                }
                b"rev" if direction.is_none() => direction = Some(Direction::Descending),
                b"byscore" if by.is_none() => by = Some(By::Score),
                b"bylex" if by.is_none() => by = Some(By::Lex),
                _ => return Err(CommandError::Syntax),
            }
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Direction::Ascending));
        let bounds = match (by, direction) {
            (By::Rank, _) if count != -1 => return Err(CommandError::LimitByRank),
            (By::Lex, _) if with_scores => return Err(CommandError::WithScoresByLex),
            (By::Rank, _) | (_, Direction::Ascending) => Bounds::parse(by, from, to)?,
            (_, Direction::Descending) => Bounds::parse(by, to, from)?,
        };
        // A negative offset skips everything, and a negative count takes everything.
        let [skip, take] = [offset, count].map(|n| usize::try_from(n).unwrap_or(usize::MAX));
        Ok(Self { bounds, direction, skip, take, with_scores })
    }

    /// Counted from the lowest score, whatever the direction.
    fn ranks(&self, set: &SortedSet, parts: &mut Parts<'_>) -> PartResult<Range<usize>> {
        let all = self.bounds.ranks(set, parts)?;
        let skip = self.skip.min(all.len());
        let take = self.take.min(all.len() - skip);
        Ok(match (self.bounds, self.direction) {
            (Bounds::Rank(_), Direction::Ascending) => all,
            (Bounds::Rank(_), Direction::Descending) => set.len() - all.end..set.len() - all.start,
            (_, Direction::Ascending) => all.start + skip..all.start + skip + take,
            (_, Direction::Descending) => all.end - skip - take..all.end - skip,
        })
    }
}

pub fn zrange(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    fixed: Option<(By, Direction)>,
) -> CommandResult {
    let (key, query) = (args.bytes()?, Query::parse(args, fixed, true)?);
    let layout = Layout::new(query.with_scores, cx.reply);
    let Some(mut set) = cx.db.view::<SortedSet>(key)? else {
        cx.reply.array(0);
        return Ok(());
    };
    let ranks = query.ranks(set.value, &mut set.parts)?;
    layout.send(&mut set, (ranks, query.direction), false, cx.reply, cx.effects)
}

pub fn zrangestore(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let (destination, source) = (args.bytes()?, args.bytes()?);
    let query = Query::parse(args, None, false)?;
    let source = cx.db.freeze(source, &[Kind::SortedSet])?;
    let (mut members, parts) = (SortedSetBuilder::default(), &mut cx.db.parts());
    if let Some(set) = source.as_deref().and_then(SortedSet::of) {
        let ranks = query.ranks(set, parts)?;
        set.visit_while(parts, ranks, End::Front, |parts, (member, score)| {
            members.push(parts, &member, score);
            Ok(true)
        })?;
    }
    let result = members.finish(parts, |_, last| last)?;
    store(cx, destination, result, "zrangestore");
    Ok(())
}

pub fn count(cx: &mut Context<'_>, args: &mut Args<'_>, by: By) -> CommandResult {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    let ranks =
        cx.db.read(key)?.map_or(Ok(0..0), |(set, mut parts)| bounds.ranks(set, &mut parts))?;
    cx.reply.count(ranks.len());
    Ok(())
}

pub fn remove(cx: &mut Context<'_>, args: &mut Args<'_>, by: By) -> CommandResult {
    let (key, bounds) = (args.bytes()?, Bounds::parse(by, args.bytes()?, args.bytes()?)?);
    shrink(cx, key, Event::sorted_set(args.command_name()), |set: &mut SortedSet, parts| {
        let ranks = bounds.ranks(set, parts)?;
        set.remove_range(parts, ranks.clone()).map(|()| ranks.len())
    })
}
