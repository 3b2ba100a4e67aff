//! When two servers count as having given the same answer.

use std::fmt::Display;
use std::mem::discriminant;

use pagedis::commands::Family;

use super::{Data, Request};
use crate::support::{PATIENCE, Reply};

/// How far apart two servers may have run the same request.
const SKEW_MS: u64 = 3 * PATIENCE.as_millis() as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    Exact,
    /// Groups of this many items, in any order.
    Unordered(usize),
    /// A cursor and such groups. Only a scan that is done in one call has to be the same.
    Scan(usize),
    /// A time in units of this many milliseconds.
    Time(u64),
    /// Left to chance: only the type and length have to be the same.
    Shape,
    /// Not defined at all.
    Anything,
}

impl Rule {
    pub fn of(request: &Request) -> Self {
        let has = |word| request.has(word);
        let has_key = |start| request.keys().iter().any(|key| key.starts_with(start));
        let scan = |cursor: usize, group| match request.words.get(cursor) {
            Some(cursor) if cursor == b"0" => Self::Scan(group),
            _ => Self::Shape,
        };
        match request.spec.name {
            "smembers" | "sinter" | "sunion" | "sdiff" | "keys" | "hkeys" | "hvals" => {
                Self::Unordered(1)
            }
            "hgetall" => Self::Unordered(2),
            "scan" => scan(1, 1),
            "sscan" => scan(2, 1),
            "hscan" | "zscan" if has("NOVALUES") || has("NOSCORES") => scan(2, 1),
            "hscan" | "zscan" => scan(2, 2),
            "ttl" | "expiretime" | "httl" | "hexpiretime" => Self::Time(1000),
            "pttl" | "pexpiretime" | "hpttl" | "hpexpiretime" => Self::Time(1),
            "spop" | "srandmember" | "hrandfield" | "zrandmember" | "randomkey" | "dump"
            | "object|idletime" | "object|freq" => Self::Shape,
            "xadd" if has("*") => Self::Shape,
            "xpending" if request.words.len() > 3 => Self::Shape,
            "xinfo|stream" if has("FULL") => Self::Shape,
            "xinfo|consumers" => Self::Shape,
            // Ties, and sets that are left unsorted, come in no stated order.
            "sort" | "sort_ro"
                if has("BY") && (has("ALPHA") || has_key("set") || has_key("integers")) =>
            {
                Self::Shape
            }
            name if name.starts_with("georadius") || name.starts_with("geosearch") => {
                // As places, the members of other sorted sets are all in one spot.
                let has_ties = has_key("zset") || has_key("lex");
                if has("ANY") || has("COUNT") && has_ties {
                    Self::Shape
                } else if (has("ASC") || has("DESC")) && !has_ties {
                    Self::Exact
                } else {
                    Self::Unordered(1)
                }
            }
            _ => Self::Exact,
        }
    }

    /// Whether a write may leave different data on two servers.
    pub fn leaves_data_open(self) -> bool {
        matches!(self, Self::Shape | Self::Anything)
    }

    pub fn accepts(self, one: &Reply, other: &Reply) -> bool {
        use Reply::{Error, Integer, Many};
        match (self, one, other) {
            (Self::Anything, ..) => true,
            (Self::Unordered(group), Many(..), Many(..)) => {
                sorted(one, group) == sorted(other, group)
            }
            (Self::Scan(group), Many(_, one), Many(_, other)) => {
                one[0].text() != "0"
                    || other[0].text() != "0"
                    || Self::Unordered(group).accepts(&one[1], &other[1])
            }
            (Self::Time(unit), Integer(one @ 1..), Integer(other @ 1..)) => {
                one.abs_diff(*other) <= SKEW_MS / unit
            }
            (Self::Time(_), Many(_, one), Many(_, other)) => {
                one.len() == other.len()
                    && one.iter().zip(other).all(|(one, other)| self.accepts(one, other))
            }
            (Self::Shape, Many(kind, one), Many(other_kind, other)) => {
                (kind, one.len()) == (other_kind, other.len())
            }
            (Self::Shape, ..) if !matches!(one, Error(_)) => {
                discriminant(one) == discriminant(other)
            }
            _ => one == other,
        }
    }
}

pub(super) fn sorted(reply: &Reply, group: usize) -> Reply {
    let Reply::Many(kind, items) = reply else { return reply.clone() };
    let mut groups: Vec<_> = items.chunks(group).collect();
    groups.sort();
    Reply::Many(*kind, groups.concat())
}

/// Writes scores and coordinates in one way, since servers print different numbers of digits.
/// Zero loses its sign, which only a large sorted set keeps.
pub fn numbers_as_numbers(family: Family, reply: Reply) -> Reply {
    let rewrite = |text: &str| Some(format!("{:.12e}", text.parse::<f64>().ok()? + 0.0));
    match reply {
        _ if !matches!(family, Family::SortedSet | Family::Geo) => reply,
        Reply::Double(text) => Reply::Double(rewrite(&text).unwrap()),
        Reply::Bulk(bytes) if bytes == b"-0" => Reply::Bulk(b"0".into()),
        Reply::Bulk(bytes) if bytes.contains(&b'.') || bytes.contains(&b'e') => {
            Reply::Bulk(rewrite(&String::from_utf8_lossy(&bytes)).map_or(bytes, Vec::from))
        }
        Reply::Many(kind, items) => Reply::Many(
            kind,
            items.into_iter().map(|item| numbers_as_numbers(family, item)).collect(),
        ),
        other => other,
    }
}

#[track_caller]
pub fn assert_same_data(one: &Data, other: &Data, after: impl Display) {
    assert!(one.keys().eq(other.keys()), "{:?} and {:?} after {after}", one.keys(), other.keys());
    for ((key, one), other) in one.iter().zip(other.values()) {
        assert!(
            one.value == other.value && Rule::Time(1).accepts(&one.deadline, &other.deadline),
            "{key} differs after {after}:\n{one:?}\n{other:?}"
        );
    }
}
