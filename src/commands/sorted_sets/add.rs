//! Adding members and changing their scores: ZADD, ZINCRBY, and the part that GEOADD shares.

use smallvec::SmallVec;

use super::output::reply_with_score;
use crate::commands::collections::change;
use crate::commands::{Args, CommandError, CommandResult, Context};
use crate::resp::Request;
use crate::store::{Event, IfMissing};
use crate::values::{Named, PartResult, Parts, SortedSet};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct AddOptions {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_updates: bool,
    increments: bool,
}

impl AddOptions {
    /// Reads NX, XX and CH.
    pub fn parse_presence(args: &mut Args<'_>) -> Self {
        let mut options = Self::default();
        while options.take_presence(args) {}
        options
    }

    pub fn check(self) -> CommandResult {
        if self.only_new && self.only_existing {
            Err(CommandError::XxWithNx)
        } else if u8::from(self.only_new) + u8::from(self.only_greater) + u8::from(self.only_less)
            > 1
        {
            Err(CommandError::GtLtWithNx)
        } else {
            Ok(())
        }
    }

    fn take_presence(&mut self, args: &mut Args<'_>) -> bool {
        take(args, "nx", &mut self.only_new)
            || take(args, "xx", &mut self.only_existing)
            || take(args, "ch", &mut self.counts_updates)
    }

    fn take_scoring(&mut self, args: &mut Args<'_>) -> bool {
        take(args, "gt", &mut self.only_greater)
            || take(args, "lt", &mut self.only_less)
            || take(args, "incr", &mut self.increments)
    }

    /// The score that a member is to have, unless it is to be left alone. A sum may be NaN.
    #[inline]
    fn new_score(self, old: Option<f64>, given: f64) -> Option<f64> {
        let Some(old) = old else { return (!self.only_existing).then_some(given) };
        let new = if self.increments { old + given } else { given };
        let is_refused =
            self.only_new || (self.only_greater && new <= old) || (self.only_less && new >= old);
        (!is_refused).then_some(new)
    }
}

#[inline]
fn take(args: &mut Args<'_>, word: &str, flag: &mut bool) -> bool {
    let is_there = args.take(word);
    *flag |= is_there;
    is_there
}

type Addition<'a> = (&'a [u8], f64);

/// Later scores are parsed again each time that they are needed, so that they take no RAM.
const MOST_KEPT_SCORES: usize = 64 << 10;

type ScoreParser = fn(&mut Args<'_>) -> Result<f64, CommandError>;

/// Members, each after the words of its score. All are checked before any is added.
pub struct Additions<'a> {
    words: Request<'a>,
    /// The words of one member, with its score.
    width: usize,
    count: usize,
    parse_score: ScoreParser,
    first_scores: SmallVec<[f64; 4]>,
}

impl<'a> Additions<'a> {
    /// Takes all that is left of `args`, which must be a multiple of `width`.
    #[inline]
    pub fn parse(
        args: &mut Args<'a>,
        width: usize,
        parse_score: ScoreParser,
    ) -> Result<Self, CommandError> {
        let words = args.unread();
        let mut first_scores = SmallVec::new();
        while args.remaining() > 0 {
            let score = parse_score(args)?;
            args.bytes()?;
            if first_scores.len() < MOST_KEPT_SCORES {
                first_scores.push(score);
            }
        }
        Ok(Self { words, width, count: words.len() / width, parse_score, first_scores })
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Addition<'a>> + Clone {
        (0..self.count).map(|index| self.get(index))
    }

    #[inline]
    fn get(&self, index: usize) -> Addition<'a> {
        let score = self.first_scores.get(index).copied();
        let member = self.words.word((index + 1) * self.width - 1);
        (member, score.unwrap_or_else(|| self.parse_again(index)))
    }

    #[cold]
    fn parse_again(&self, index: usize) -> f64 {
        let args = &mut Args::new("", self.words.skip(index * self.width));
        (self.parse_score)(args).expect("it has been parsed before")
    }
}

#[derive(Default)]
struct Outcome {
    added: usize,
    updated: usize,
    /// What the options made of the last member's score.
    score: Option<f64>,
}

pub fn zadd(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    parse_and_add(cx, args, AddOptions::default())
}

pub fn zincrby(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    parse_and_add(cx, args, AddOptions { increments: true, ..AddOptions::default() })
}

fn parse_and_add(
    cx: &mut Context<'_>,
    args: &mut Args<'_>,
    mut options: AddOptions,
) -> CommandResult {
    let key = args.bytes()?;
    while options.take_presence(args) || options.take_scoring(args) {}
    let count = args.remaining() / 2;
    if count == 0 || !args.remaining().is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    options.check()?;
    if options.increments && count > 1 {
        return Err(CommandError::IncrWithManyPairs);
    }
    let members = Additions::parse(args, 2, |args| args.float())?;
    add_members(cx, key, options, &members).map(drop)
}

/// Replies as ZADD does, and returns whether anything changed.
pub fn add_members(
    cx: &mut Context<'_>,
    key: &[u8],
    options: AddOptions,
    members: &Additions<'_>,
) -> Result<bool, CommandError> {
    let if_missing = if options.only_existing { IfMissing::Skip } else { IfMissing::Create };
    let event = Event::sorted_set(if options.increments { "zincr" } else { "zadd" });
    let mut outcome = Outcome::default();
    change(&mut cx.db, key, if_missing, event, |set, parts| {
        outcome = apply(set, parts, options, members)?;
        Ok(outcome.added + outcome.updated)
    })?;
    let Outcome { added, updated, score } = outcome;
    match score {
        _ if !options.increments => {
            cx.reply.count(if options.counts_updates { added + updated } else { added });
        }
        Some(score) if score.is_nan() => return Err(CommandError::ScoreIsNan),
        score => reply_with_score(cx.reply, score),
    }
    Ok(added + updated > 0)
}

#[inline]
fn apply(
    set: &mut SortedSet,
    parts: &mut Parts<'_>,
    options: AddOptions,
    members: &Additions<'_>,
) -> PartResult<Outcome> {
    let mut outcome = Outcome::default();
    if members.count > 1 && set.is_empty() && options == AddOptions::default() {
        *set = SortedSet::with_capacity(members.count, parts.limits());
        set.extend(parts, members.iter())?;
        return Ok(Outcome { added: set.len(), ..outcome });
    }
    let update = |set: &mut SortedSet, parts: &mut Parts<'_>, (member, given)| {
        let old = set.update(parts, member, |old| {
            outcome.score = options.new_score(old, given);
            outcome.score.filter(|new| !new.is_nan())
        })?;
        let new = outcome.score.filter(|new| !new.is_nan());
        outcome.added += usize::from(old.is_none() && new.is_some());
        Ok(old.zip(new).is_some_and(|(old, new)| old != new))
    };
    let updated = set.change_in_any_order(
        parts,
        (members.count, |index| members.get(index)),
        |set, parts, members| set.check_updates(parts, members),
        update,
    )?;
    Ok(Outcome { updated, ..outcome })
}
