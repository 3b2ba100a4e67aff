//! Hashes with fields that expire, which Redis and Valkey lay out differently.
//!
//! ```text
//! Redis      earliest:8 | count | for each: 1 + time after the earliest, or 0 | name | value
//! listpack   earliest:8 | a listpack with, for each: name | value | time, or 0
//! Valkey     count | for each: name | value | time:8, or -1
//! ```
//!
//! Redis 7.4's release candidates left the earliest time out, and had whole times in the first.

use super::assembly::PieceSink;
use super::build::{Builder, Column, RowFormat};
use super::compact::Container;
use super::error::RdbError;
use super::format::{VALKEY_VERSION, value_type};
use super::sink::Sink;
use super::source::{Source, StringHead};
use crate::values::{Hash, HashField, Limits, Value};

const MALFORMED: RdbError = RdbError::Malformed("expiry of a hash's field");

/// How each field is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldFormat {
    Plain,
    Redis { earliest: i64 },
    Valkey,
}

impl FieldFormat {
    pub fn of(hash: &Hash) -> Self {
        hash.earliest_expiry().map_or(Self::Plain, |earliest| Self::Redis { earliest })
    }

    #[inline]
    pub fn put<S: Sink>(self, field: HashField<'_>, sink: &mut S) -> Result<(), S::Error> {
        if let Self::Redis { earliest } = self {
            sink.put_number(field.expires_at.map_or(0, |time| time.abs_diff(earliest) + 1))?;
        }
        sink.put_string(&field.name)?;
        sink.put_string(&field.value)?;
        match self {
            Self::Valkey => sink.put(&field.expires_at.unwrap_or(-1).to_le_bytes()),
            Self::Plain | Self::Redis { .. } => Ok(()),
        }
    }
}

/// The expiry that Redis's number before a field stands for.
#[inline]
pub fn expiry_after(earliest: i64, number: u64) -> Option<i64> {
    number.checked_sub(1).map(|later| earliest.saturating_add_unsigned(later))
}

/// Reads the body of any of those types, from a file or payload of this `version`.
pub fn read_hash<'a>(
    kind: u8,
    version: u16,
    source: &mut impl Source,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
) -> Result<Option<Value>, RdbError> {
    let earliest = match kind {
        value_type::HASH_EXPIRING | value_type::HASH_EXPIRING_LISTPACK => {
            i64::from_le_bytes(source.array()?)
        }
        _ => RowFormat::WHOLE_TIMES,
    };
    let (name, value, scratch) = (&mut Vec::new(), &mut Vec::new(), &mut Vec::new());
    let builder = |empty, pieces| Builder::new(Value::Hash(empty), limits, pieces).with_expiry();
    if matches!(
        kind,
        value_type::HASH_EXPIRING_LISTPACK | value_type::HASH_EXPIRING_LISTPACK_PRERELEASE
    ) {
        let (mut hash, mut seen) = (builder(Hash::default(), pieces), 0);
        Container::Listpack.read(source, &mut Vec::new(), |head, entries| {
            seen += 1;
            match seen % 3 {
                1 => hash.read(Column::Name, head, entries, scratch)?.clone_into(name),
                2 => hash.read(Column::Value, head, entries, scratch)?.clone_into(value),
                _ => {
                    let StringHead::Integer(time) = head else { return Err(MALFORMED) };
                    push(&mut hash, name, value, (time != 0).then_some(time))?;
                }
            }
            Ok(())
        })?;
        return if seen % 3 == 0 { hash.finish() } else { Err(MALFORMED) };
    }
    let is_valkeys = version == VALKEY_VERSION && kind == value_type::VALKEY_HASH_EXPIRING;
    let count = source.count()?;
    let mut hash = builder(Hash::with_capacity(count, limits), pieces);
    for _ in 0..count {
        let mut expires_at =
            if is_valkeys { None } else { expiry_after(earliest, source.number()?) };
        hash.read(Column::Name, source.string_head()?, source, scratch)?.clone_into(name);
        hash.read(Column::Value, source.string_head()?, source, scratch)?.clone_into(value);
        if is_valkeys {
            expires_at = Some(i64::from_le_bytes(source.array()?)).filter(|&time| time != -1);
        }
        push(&mut hash, name, value, expires_at)?;
    }
    hash.finish()
}

fn push(
    hash: &mut Builder<'_>,
    name: &[u8],
    value: &[u8],
    expires_at: Option<i64>,
) -> Result<(), RdbError> {
    let time = expires_at.map_or(Ok(0), |time| u64::try_from(time).map(|time| time.max(1)));
    hash.push_expiry(time.map_err(|_| MALFORMED)?);
    hash.push(name)?;
    hash.push(value)
}
