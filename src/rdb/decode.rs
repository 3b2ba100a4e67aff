//! Turns a type byte and body into a value.

use super::assembly::{Assembly, PieceSink};
use super::build::{self, Builder, RowFormat};
use super::compact::Container;
use super::error::RdbError;
use super::expiring_hashes;
use super::format::{REDIS_VERSIONS, list_node, text_score, value_type as types};
use super::long_strings::read_string;
use super::source::Source;
use super::stream::{Layout, read_stream};
use super::templates::Templates;
use crate::spool::Spool;
use crate::values::{Hash, Limits, List, Parts, Set, SortedSet, Value};

/// Reads a type byte and body as Redis and pagedis write them, which must be all of `encoded`.
pub fn decode_value(encoded: &[u8], parts: &mut Parts<'_>) -> Result<Value, RdbError> {
    decode_value_of(*REDIS_VERSIONS.end(), encoded, parts, None)
}

/// The same from a server that writes this version. `spool` is for the names of a hash template.
pub fn decode_value_of(
    version: u16,
    mut encoded: &[u8],
    parts: &mut Parts<'_>,
    spool: Option<&Spool>,
) -> Result<Value, RdbError> {
    let limits = *parts.limits();
    let value = Assembly::of(parts, |pieces| match encoded.byte()? {
        kind if types::TEMPLATED_HASHES.contains(&kind) => {
            Templates::new(spool).read_hash(kind, &mut encoded, &limits, pieces)
        }
        kind => read_value(kind, version, &mut encoded, &limits, pieces),
    })?;
    match encoded.len() {
        0 => Ok(value),
        left => Err(RdbError::TrailingBytes(left)),
    }
}

/// Reads what [`ValueRef::encode`](super::ValueRef::encode) made of a value, or a record that an
/// earlier release wrote, into a packed or large form whatever the limits are now. For bytes that
/// a checksum vouches for: scores are not looked at.
pub fn decode_value_as(encoded: &[u8], packed: bool) -> Result<Value, RdbError> {
    let mut rows = encoded;
    let value_type = rows.byte()?;
    let mut collection = match (value_type, packed) {
        (types::LIST, true) => Value::List(List::default()),
        (types::LIST, false) => Value::List(List::large()),
        (types::SET, true) => Value::Set(Set::listpack()),
        (types::SET, false) => Value::Set(Set::large()),
        (types::HASH | types::HASH_EXPIRING, true) => Value::Hash(Hash::default()),
        (types::HASH | types::HASH_EXPIRING, false) => Value::Hash(Hash::large()),
        (types::ZSET, true) => Value::SortedSet(SortedSet::default()),
        (types::ZSET, false) => Value::SortedSet(SortedSet::large()),
        (types::SWAPPED_STREAM, _) => return read_swapped_stream(rows),
        _ => return decode_value(encoded, &mut Parts::none()),
    };
    let earliest = (value_type == types::HASH_EXPIRING).then(|| rows.array()).transpose()?;
    let format = RowFormat { kind: collection.kind(), earliest: earliest.map(i64::from_le_bytes) };
    let count = rows.count()?;
    build::extend(&mut collection, format, &mut rows, &Limits::NONE);
    if !rows.is_empty() || build::row_count(&collection) != count {
        return Err(RdbError::Malformed("collection"));
    }
    Ok(collection)
}

fn read_swapped_stream(mut body: &[u8]) -> Result<Value, RdbError> {
    Assembly::of(&mut Parts::none(), |pieces| {
        read_stream(Layout::Swap, &mut body, &Limits::NONE, pieces)
    })
}

/// Reads and checks the body of any value but a templated hash. Returns the value, unless it is big
/// and has gone to `pieces`. An [`Assembly`] then does the rest of the checking.
pub fn read_value<'a>(
    value_type: u8,
    version: u16,
    source: &mut impl Source,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
) -> Result<Option<Value>, RdbError> {
    use Container::{Intset, Listpack, Ziplist, Zipmap};

    let (list, set) = (|| Value::List(List::default()), || Value::Set(Set::default()));
    let (hash, zset) = (|| Value::Hash(Hash::default()), || Value::SortedSet(SortedSet::default()));
    let (empty, container) = match value_type {
        types::STRING => {
            return Ok(read_string(source.string_head()?, source, pieces)?.map(Value::String));
        }
        types::LIST..=types::ZSET | types::LIST_OF_ZIPLISTS | types::LIST_OF_NODES => {
            return read_rows(value_type, source, limits, pieces);
        }
        types::LIST_ZIPLIST => (list(), Ziplist),
        types::SET_INTSET => (set(), Intset),
        types::SET_LISTPACK => (set(), Listpack),
        types::HASH_ZIPMAP => (hash(), Zipmap),
        types::HASH_ZIPLIST => (hash(), Ziplist),
        types::HASH_LISTPACK => (hash(), Listpack),
        types::ZSET_ZIPLIST => (zset(), Ziplist),
        types::ZSET_LISTPACK => (zset(), Listpack),
        types::MODULE | types::MODULE_PRERELEASE => {
            return Err(RdbError::Unsupported("a module's value"));
        }
        types::ARRAY => return Err(RdbError::Unsupported("arrays")),
        types::RATE_LIMITER => return Err(RdbError::Unsupported("GCRA rate limiters")),
        types::HASH_EXPIRING_PRERELEASE..=types::HASH_EXPIRING_LISTPACK => {
            return expiring_hashes::read_hash(value_type, version, source, limits, pieces);
        }
        _ => {
            let layout = Layout::of_type(value_type).ok_or(RdbError::UnknownType(value_type))?;
            return read_stream(layout, source, limits, pieces);
        }
    };
    let mut builder = Builder::new(empty, limits, pieces);
    builder.take_container(container, source, &mut Vec::new())?;
    builder.finish()
}

/// Reads one of the layouts that are a count and that many rows or list nodes.
fn read_rows<'a>(
    value_type: u8,
    source: &mut impl Source,
    limits: &'a Limits,
    pieces: PieceSink<'a>,
) -> Result<Option<Value>, RdbError> {
    let count = source.count()?;
    let empty = match value_type {
        types::SET => Value::Set(Set::with_capacity(count, limits)),
        types::HASH => Value::Hash(Hash::with_capacity(count, limits)),
        types::ZSET | types::ZSET_TEXT_SCORES => {
            Value::SortedSet(SortedSet::with_capacity(count, limits))
        }
        _ => Value::List(List::default()),
    };
    let (mut builder, scratch) = (Builder::new(empty, limits, pieces), &mut Vec::new());
    for _ in 0..count {
        let container = match value_type {
            types::LIST_OF_ZIPLISTS => Some(Container::Ziplist),
            types::LIST_OF_NODES => match source.number()? {
                list_node::ONE_ELEMENT => None,
                list_node::LISTPACK => Some(Container::Listpack),
                _ => return Err(RdbError::Malformed("list node")),
            },
            _ => None,
        };
        if let Some(container) = container {
            builder.take_container(container, source, scratch)?;
            continue;
        }
        builder.take_next(source)?;
        match value_type {
            types::HASH => builder.take_next(source)?,
            types::ZSET => builder.push_score(f64::from_le_bytes(source.array()?))?,
            types::ZSET_TEXT_SCORES => match source.byte()? {
                text_score::NAN => builder.push_score(f64::NAN)?,
                text_score::INFINITY => builder.push_score(f64::INFINITY)?,
                text_score::NEG_INFINITY => builder.push_score(f64::NEG_INFINITY)?,
                len => builder.push(source.bytes(len.into())?)?,
            },
            _ => {}
        }
    }
    builder.finish()
}
