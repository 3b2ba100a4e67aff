//! A row's hint at which parts of a big value its command will need.
//!
//! Handlers find their parts by themselves. The hint lets a pipeline, a transaction or a replay ask
//! for those of later commands too, which keeps the disk's queue deep. A wrong hint wastes a read.

use super::ranges::index_within;
use super::streams;
use crate::number::{parse_float, parse_integer};
use crate::resp::Request;
use crate::values::{End, Named, PartResult, Parts, Ranked, Text, Value};

/// Each number is the index of an argument.
#[derive(Clone, Copy, Debug)]
pub enum Reach {
    Unknown,
    /// A field or a member.
    Name(usize),
    /// The first of those after `FIELDS numfields`.
    FirstField,
    /// A sorted set's member, and its place in the order.
    Member(usize),
    /// The same, and the place of the score just before it.
    ScoredMember(usize),
    /// The place of a score.
    Score(usize),
    Rank(usize),
    End(End),
    Byte(usize),
    Bit(usize),
    Id(usize),
}

impl Reach {
    /// Looks at what the command will look at, for the sake of the parts that this asks for.
    pub fn touch(
        self,
        value: &Value,
        parts: &mut Parts<'_>,
        request: Request<'_>,
    ) -> Option<PartResult<()>> {
        let integer = |index| request.get(index).and_then(parse_integer);
        let offset = |index| usize::try_from(integer(index)?).ok();
        Some(match (self, value) {
            (Self::Name(index), Value::Hash(hash)) => {
                parts.check(hash.part_for(request.get(index)?).into_iter())
            }
            (Self::FirstField, Value::Hash(hash)) => {
                let mut words =
                    request.iter().skip(2).skip_while(|it| !it.eq_ignore_ascii_case(b"fields"));
                parts.check(hash.part_for(words.nth(2)?).into_iter())
            }
            (Self::Name(index), Value::Set(set)) => {
                parts.check(set.part_for(request.get(index)?).into_iter())
            }
            (Self::Name(index), Value::SortedSet(set)) => {
                set.score(parts, request.get(index)?).map(drop)
            }
            (Self::Member(index), Value::SortedSet(set)) => {
                set.rank(parts, request.get(index)?).map(drop)
            }
            (Self::ScoredMember(index), Value::SortedSet(set)) => {
                let update = (request.get(index)?, parse_float(request.get(index - 1)?)?);
                set.check_updates(parts, std::iter::once(update))
            }
            (Self::Score(index), Value::SortedSet(set)) => {
                let score = parse_float(request.get(index)?)?;
                set.ranks_by_score(
                    parts,
                    std::ops::Bound::Included(score),
                    std::ops::Bound::Unbounded,
                )
                .map(drop)
            }
            (Self::Rank(index), Value::List(list)) => touch_rank(list, parts, integer(index)?)?,
            (Self::Rank(index), Value::SortedSet(set)) => touch_rank(set, parts, integer(index)?)?,
            (Self::End(end), Value::List(list)) => {
                touch_rank(list, parts, -i64::from(end == End::Back))?
            }
            (Self::End(end), Value::SortedSet(set)) => {
                touch_rank(set, parts, -i64::from(end == End::Back))?
            }
            (Self::End(end), Value::LongString(string)) => {
                touch_rank(&**string, parts, -i64::from(end == End::Back))?
            }
            (Self::Byte(index), Value::LongString(string)) => {
                Text::Long(string).read(parts, offset(index)?, &mut [0])
            }
            (Self::Bit(index), Value::LongString(string)) => {
                Text::Long(string).read(parts, offset(index)? / 8, &mut [0])
            }
            (Self::Id(index), Value::Stream(stream)) => {
                let chunk = stream.log.chunk_for(streams::exact_id(request.get(index)?).ok()?)?;
                parts.read(chunk.part).map(drop)
            }
            _ => return None,
        })
    }
}

fn touch_rank(value: &impl Ranked, parts: &mut Parts<'_>, position: i64) -> Option<PartResult<()>> {
    let rank = index_within(position, value.size())?;
    Some(value.layout()?.check(parts, rank..rank.saturating_add(1), End::Front))
}
