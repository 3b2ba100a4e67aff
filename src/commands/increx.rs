//! INCREX: an increment with bounds and an expiry, as rate limiters use it.

use super::Needs::Read;
use super::expiry::Unit;
use super::strings::{deadline, propagate_set};
use super::{Args, Command, CommandError, CommandResult, Context, Handler};
use crate::command_table;
use crate::number::{LongDouble, parse_integer};
use crate::resp::Reply;
use crate::store::{Event, Expiry};

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Adds to a number within bounds, and may change its expiry. Returns it and what was added.
    "increx" "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]", AtLeast(2), WRITE | DENYOOM | FAST, [Read.at(1)] => increx;
};

/// A type of number. It is wide enough that a sum can pass the extremes, and be seen to.
trait Amount: Copy + PartialOrd {
    /// Ends the error for text that is not one.
    const DESCRIPTION: &'static str;
    const EVENT: Event;

    fn read(text: &[u8]) -> Option<Self>;
    fn extremes() -> [Self; 2];
    fn sum(self, other: Self) -> Self;
    fn difference(self, other: Self) -> Self;
    /// Fails beyond the extremes.
    fn print(self) -> Result<String, CommandError>;
    fn reply(reply: &mut Reply, printed: &str);

    fn named(name: &'static str, text: &[u8]) -> Result<Self, CommandError> {
        Self::read(text).ok_or(CommandError::NotAmount(name, Self::DESCRIPTION))
    }

    fn finite(self, name: &'static str) -> Result<Self, CommandError> {
        let [least, greatest] = Self::extremes();
        (least..=greatest).contains(&self).then_some(self).ok_or(CommandError::InfiniteAmount(name))
    }
}

impl Amount for i128 {
    const DESCRIPTION: &'static str = "an integer or out of range";
    const EVENT: Event = Event::string("incrby");

    fn read(text: &[u8]) -> Option<Self> {
        parse_integer(text).map(Self::from)
    }

    fn extremes() -> [Self; 2] {
        [i64::MIN.into(), i64::MAX.into()]
    }

    fn sum(self, other: Self) -> Self {
        self + other
    }

    fn difference(self, other: Self) -> Self {
        self - other
    }

    fn print(self) -> Result<String, CommandError> {
        let number = i64::try_from(self).map_err(|_| CommandError::AppliedIncrement("overflow"))?;
        Ok(number.to_string())
    }

    fn reply(reply: &mut Reply, printed: &str) {
        reply.integer(printed.parse().expect("only an i64 is printed"));
    }
}

impl Amount for LongDouble {
    const DESCRIPTION: &'static str = "a valid float";
    const EVENT: Event = Event::string("incrbyfloat");

    fn read(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn extremes() -> [Self; 2] {
        Self::extremes()
    }

    fn sum(self, other: Self) -> Self {
        self.plus(other)
    }

    fn difference(self, other: Self) -> Self {
        self.minus(other)
    }

    fn print(self) -> Result<String, CommandError> {
        self.text().ok_or(CommandError::AppliedIncrement("be Infinity"))
    }

    fn reply(reply: &mut Reply, printed: &str) {
        reply.double_text(printed.as_bytes());
    }
}

enum Step {
    Integer(i128),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    step: Option<Step>,
    /// Whether a sum beyond a bound stops at it. Otherwise nothing changes.
    saturates: bool,
    lower_bound: Option<&'a [u8]>,
    upper_bound: Option<&'a [u8]>,
    time: Option<(Unit, &'a [u8])>,
    persists: bool,
    /// Whether `time` is only for a key that has no expiry yet.
    keeps_expiry: bool,
}

impl<'a> Options<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self, CommandError> {
        let mut it = Self::default();
        while let Some(option) = args.keyword() {
            let has_expiry = it.time.is_some() || it.persists;
            match option.as_bytes() {
                b"byint" if it.step.is_none() => {
                    it.step = Some(Step::Integer(i128::named("Increment", args.bytes()?)?));
                }
                b"byfloat" if it.step.is_none() => {
                    let step = LongDouble::named("Increment", args.bytes()?)?;
                    it.step = Some(Step::Float(step.finite("BYFLOAT increment")?));
                }
                b"saturate" if !it.saturates => it.saturates = true,
                b"lbound" if it.lower_bound.is_none() => it.lower_bound = Some(args.bytes()?),
                b"ubound" if it.upper_bound.is_none() => it.upper_bound = Some(args.bytes()?),
                b"persist" if !has_expiry && !it.keeps_expiry => it.persists = true,
                b"enx" if !it.persists && !it.keeps_expiry => it.keeps_expiry = true,
                other => {
                    let unit = Unit::of_option(other).filter(|_| !has_expiry);
                    it.time = Some((unit.ok_or(CommandError::Syntax)?, args.bytes()?));
                }
            }
        }
        Ok(it)
    }

    fn bounds<A: Amount>(&self) -> Result<[A; 2], CommandError> {
        let [least, greatest] = A::extremes();
        let lower = self.lower_bound.map_or(Ok(least), |text| A::named("LBOUND", text))?;
        let upper = self.upper_bound.map_or(Ok(greatest), |text| A::named("UBOUND", text))?;
        if lower > upper { Err(CommandError::BoundsCrossed) } else { Ok([lower, upper]) }
    }
}

fn increx(cx: &mut Context<'_>, args: &mut Args<'_>) -> CommandResult {
    let key = args.bytes()?;
    let options = Options::parse(args)?;
    match options.step {
        None => increment(cx, args, key, &options, 1_i128),
        Some(Step::Integer(step)) => increment(cx, args, key, &options, step),
        Some(Step::Float(step)) => increment(cx, args, key, &options, step),
    }
}

fn increment<A: Amount>(
    cx: &mut Context<'_>,
    args: &Args<'_>,
    key: &[u8],
    options: &Options<'_>,
    step: A,
) -> CommandResult {
    let [lower, upper] = options.bounds::<A>()?;
    if options.keeps_expiry && options.time.is_none() {
        return Err(CommandError::EnxWithoutExpiry);
    }
    let time = options.time.map(|(unit, amount)| deadline(cx, args, unit, amount)).transpose()?;
    let old = A::named("value", cx.db.string(key)?.as_deref().unwrap_or(b"0"))?.finite("value")?;
    let sum = old.sum(step);
    let new = match sum {
        _ if (lower..=upper).contains(&sum) => Some(sum),
        _ if !options.saturates => None,
        _ if sum < lower => Some(lower),
        _ => Some(upper),
    };
    let result = new.unwrap_or(old);
    let added = result.difference(old).print()?;
    let text = result.print()?;
    cx.reply.array(2);
    A::reply(cx.reply, &text);
    A::reply(cx.reply, &added);
    if new.is_some() {
        let had_expiry = cx.db.peek(key).is_some_and(|entry| entry.expires_at().is_some());
        let expiry = match time {
            Some(deadline) if !(options.keeps_expiry && had_expiry) => Expiry::At(deadline),
            None if options.persists && had_expiry => Expiry::Never,
            _ => Expiry::Keep,
        };
        store(cx, key, text.as_bytes(), expiry, A::EVENT);
    }
    Ok(())
}

fn store(cx: &mut Context<'_>, key: &[u8], number: &[u8], expiry: Expiry, event: Event) {
    if matches!(expiry, Expiry::At(deadline) if cx.db.has_passed(deadline)) {
        cx.db.delete(key);
        return cx.effects.propagate_as([b"DEL", key]);
    }
    cx.db.set(key, number, expiry);
    cx.db.changed(key, event);
    match expiry {
        Expiry::At(_) => cx.db.announce(key, Event::generic("expire")),
        Expiry::Never => cx.db.announce(key, Event::generic("persist")),
        Expiry::Keep => {}
    }
    propagate_set(cx, key, number, expiry);
}
