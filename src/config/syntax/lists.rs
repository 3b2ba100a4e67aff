//! The syntaxes that take several words.

use std::net::IpAddr;

use super::{Number, Scalar, Shape, Size, Syntax, parse_text, to_word};
use crate::config::Word;
use crate::config::error::ValueError;
use crate::config::types::{BufferLimit, OutputBufferLimits, SavePoint};

/// Any number of one kind of word; `""` is the empty list.
pub struct ListOf<S>(pub S);

fn is_empty_list(words: &[Word]) -> bool {
    matches!(words, [only] if only.is_empty())
}

fn or_empty_list(lines: Vec<Vec<Word>>) -> Vec<Vec<Word>> {
    if lines.iter().all(Vec::is_empty) { vec![vec![Word::new()]] } else { lines }
}

impl<S: Scalar> Syntax for ListOf<S> {
    type Value = Vec<S::Value>;
    const SHAPE: Shape = Shape::List;

    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError> {
        let items = if is_empty_list(words) { &[] } else { words };
        *value = items.iter().map(|word| self.0.parse(word)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>> {
        or_empty_list(vec![value.iter().map(|item| self.0.show(item)).collect()])
    }

    fn describe(&self) -> String {
        format!("list: {}", Scalar::describe(&self.0))
    }
}

/// A list that is written as one word, with spaces between its items.
pub struct Spaced<S>(pub S);

impl<S: Scalar> Scalar for Spaced<S> {
    type Value = Vec<S::Value>;

    fn parse(&self, word: &[u8]) -> Result<Self::Value, ValueError> {
        let items = word.split(u8::is_ascii_whitespace).filter(|item| !item.is_empty());
        items.map(|item| self.0.parse(item)).collect()
    }

    fn show(&self, value: &Self::Value) -> Word {
        value.iter().map(|item| self.0.show(item)).collect::<Vec<_>>().join(&b' ')
    }

    fn describe(&self) -> String {
        format!("list in quotes: {}", Scalar::describe(&self.0))
    }
}

/// An IP address, a host name, `*` or `::*`, after a `-` if it may be unavailable.
pub struct Address;

fn is_host_name(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

impl Scalar for Address {
    type Value = String;

    fn parse(&self, word: &[u8]) -> Result<String, ValueError> {
        let is_address = |text: &String| {
            let host = text.strip_prefix('-').unwrap_or(text);
            let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
            matches!(host, "*" | "::*")
                || without_zone.parse::<IpAddr>().is_ok()
                || is_host_name(host)
        };
        parse_text(word).filter(is_address).ok_or(ValueError::Malformed(
            "arguments must be IP addresses or host names, separated by spaces and with no port",
        ))
    }

    fn show(&self, value: &String) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        "addresses".into()
    }
}

pub struct Percentile;

impl Scalar for Percentile {
    type Value = f64;

    fn parse(&self, word: &[u8]) -> Result<f64, ValueError> {
        let percentile = parse_text(word)
            .ok_or(ValueError::Malformed("Invalid latency-tracking-info-percentiles parameters"))?;
        Some(percentile).filter(|p| (0.0..=100.0).contains(p)).ok_or(ValueError::Malformed(
            "latency-tracking-info-percentiles parameters should sit between [0.0,100.0]",
        ))
    }

    fn show(&self, value: &f64) -> Word {
        to_word(value)
    }

    fn describe(&self) -> String {
        "0 to 100".into()
    }
}

pub struct SavePoints;

fn parse_save_point(words: &[Word]) -> Option<SavePoint> {
    let [seconds, changes] = words else { return None };
    let point = SavePoint { seconds: parse_text(seconds)?, changes: parse_text(changes)? };
    (point.seconds > 0).then_some(point)
}

impl Syntax for SavePoints {
    type Value = Vec<SavePoint>;
    const SHAPE: Shape = Shape::Growing;

    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError> {
        if is_empty_list(words) {
            value.clear();
        } else {
            let points: Option<Vec<_>> = words.chunks(2).map(parse_save_point).collect();
            value.extend(points.ok_or(ValueError::Malformed("Invalid save parameters"))?);
        }
        Ok(())
    }

    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>> {
        let line = |point: &SavePoint| vec![to_word(point.seconds), to_word(point.changes)];
        or_empty_list(value.iter().map(line).collect())
    }

    fn describe(&self) -> String {
        "list: seconds changes".into()
    }
}

/// Changes the limits of the classes it names, and leaves the others.
pub struct BufferLimits;

const BUFFER_SIZE: Size<usize> = Size(0, usize::MAX);

fn parse_buffer_limit(hard: &[u8], soft: &[u8], seconds: &[u8]) -> Option<BufferLimit> {
    Some(BufferLimit {
        hard: BUFFER_SIZE.parse(hard).ok()?,
        soft: BUFFER_SIZE.parse(soft).ok()?,
        soft_seconds: parse_text(seconds)?,
    })
}

fn limit_lines(limits: &OutputBufferLimits, size: impl Fn(&usize) -> Word) -> Vec<Vec<Word>> {
    // Redis 7.2 still says `slave` here.
    [("normal", limits.normal), ("slave", limits.replica), ("pubsub", limits.pubsub)]
        .map(|(class, limit)| {
            vec![to_word(class), size(&limit.hard), size(&limit.soft), to_word(limit.soft_seconds)]
        })
        .into()
}

impl Syntax for BufferLimits {
    type Value = OutputBufferLimits;
    const SHAPE: Shape = Shape::List;

    fn read(&self, words: &[Word], value: &mut OutputBufferLimits) -> Result<(), ValueError> {
        let malformed = ValueError::Malformed;
        let (groups, []) = words.as_chunks() else {
            return Err(malformed("Wrong number of arguments in buffer limit configuration."));
        };
        let mut limits = *value;
        for [class, hard, soft, seconds] in groups {
            let limit = match class.to_ascii_lowercase().as_slice() {
                b"normal" => Ok(&mut limits.normal),
                b"replica" | b"slave" => Ok(&mut limits.replica),
                b"pubsub" => Ok(&mut limits.pubsub),
                _ => Err("Invalid client class specified in buffer limit configuration."),
            };
            *limit.map_err(malformed)? =
                parse_buffer_limit(hard, soft, seconds).ok_or(malformed(
                    "Error in hard, soft or soft_seconds setting in buffer limit configuration.",
                ))?;
        }
        *value = limits;
        Ok(())
    }

    fn lines(&self, value: &OutputBufferLimits) -> Vec<Vec<Word>> {
        limit_lines(value, |size| BUFFER_SIZE.spell(size))
    }

    fn reply(&self, value: &OutputBufferLimits) -> Vec<u8> {
        limit_lines(value, |size| BUFFER_SIZE.show(size)).concat().join(&b' ')
    }

    fn describe(&self) -> String {
        "list: class hard soft seconds".into()
    }
}

/// The three values of `oom-score-adj-values`.
pub struct ScoreAdjustments;

const SCORES: ListOf<Number<i32>> = ListOf(Number(-2000, 2000));

impl Syntax for ScoreAdjustments {
    type Value = [i32; 3];
    const SHAPE: Shape = Shape::List;

    fn read(&self, words: &[Word], value: &mut [i32; 3]) -> Result<(), ValueError> {
        let mut scores = Vec::new();
        SCORES.read(words, &mut scores)?;
        *value = scores.try_into().map_err(|_| ValueError::ArgumentCount)?;
        Ok(())
    }

    fn lines(&self, value: &[i32; 3]) -> Vec<Vec<Word>> {
        SCORES.lines(&value.to_vec())
    }

    fn describe(&self) -> String {
        "three numbers, -2000 to 2000".into()
    }
}

/// A name and its ACL rules on each line. They are checked once the command table is known.
pub struct UserRules;

impl Syntax for UserRules {
    type Value = Vec<Vec<Word>>;
    const SHAPE: Shape = Shape::Rules;

    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError> {
        match words {
            [only] if only.is_empty() => value.clear(),
            _ => value.push(words.to_vec()),
        }
        Ok(())
    }

    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>> {
        value.clone()
    }

    fn describe(&self) -> String {
        "name [rule ...]".into()
    }
}

pub struct Renames;

impl Syntax for Renames {
    type Value = Vec<(Vec<u8>, Vec<u8>)>;
    const SHAPE: Shape = Shape::Pairs;

    fn read(&self, words: &[Word], value: &mut Self::Value) -> Result<(), ValueError> {
        let [old, new] = words else { return Err(ValueError::ArgumentCount) };
        value.push((old.clone(), new.clone()));
        Ok(())
    }

    fn lines(&self, value: &Self::Value) -> Vec<Vec<Word>> {
        value.iter().map(|(old, new)| vec![old.clone(), new.clone()]).collect()
    }

    fn describe(&self) -> String {
        "command new-name".into()
    }
}
