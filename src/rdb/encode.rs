//! Turns a value into its type byte and body.
//!
//! Only the plain layouts and the intset are written. Elements go in the collection's own order,
//! which is the one it is quickest to rebuild from.

use super::expiring_hashes::FieldFormat;
use super::format::{Version, opcode, value_type};
use super::outline::{Outline, PartFormat};
use super::sink::Sink;
use super::source::plain_string;
use super::stream::{put_active_times, put_stream};
use crate::values::parts::whole;
use crate::values::{Hash, Parts, Ranked, Resident, Set, Value};

/// A value to write, in whichever shape the caller has it.
#[derive(Clone, Copy, Debug)]
pub enum ValueRef<'a> {
    Value(&'a Value),
    /// A hash with fields that expire, in Valkey's layout.
    ValkeyHash(&'a Value),
    String(&'a [u8]),
    /// A string of `length` bytes, already compressed.
    Lzf {
        lzf: &'a [u8],
        length: usize,
    },
    /// What [`Self::encode_for_file`] made. A collection is copied through unread.
    Encoded(&'a [u8]),
}

impl<'a> From<Resident<'a>> for ValueRef<'a> {
    fn from(value: Resident<'a>) -> Self {
        match value {
            Resident::String(string) => Self::String(string),
            Resident::Collection(value) => Self::Value(value),
        }
    }
}

impl<'a> ValueRef<'a> {
    /// The same in the layout that this version has for it, unless it is encoded already.
    pub fn for_version(self, version: Version) -> Self {
        match self {
            Self::Value(hash)
                if version == Version::Valkey9 && hash.fields_expire_at().is_some() =>
            {
                Self::ValkeyHash(hash)
            }
            _ => self,
        }
    }

    /// Appends the type byte and body, uncompressed.
    pub fn encode(self, output: &mut Vec<u8>) {
        output.extend_from_slice(self.type_byte());
        let Ok(()) = self.put_body(output);
    }

    /// The same as an outline, which is the only way to write a value that is in parts.
    pub fn outline(self) -> Outline {
        let mut outline = Outline::default();
        let Ok(()) = outline.put(self.type_byte());
        let Ok(()) = self.put_body(&mut outline);
        outline
    }

    /// The same, after the record that a file has ahead of the key, if there is one.
    pub fn encode_for_file(self, output: &mut Vec<u8>) {
        let Ok(rest) = self.put_preface(output);
        rest.encode(output);
    }

    /// Writes that record, and returns what is left to write.
    pub(super) fn put_preface<S: Sink>(self, sink: &mut S) -> Result<Self, S::Error> {
        match self {
            Self::Value(Value::Stream(stream)) => put_active_times(stream, sink).map(|()| self),
            Self::Encoded(encoded @ [opcode::AUX, field @ ..]) => {
                let mut rest = field;
                let (_name, _value) = (plain_string(&mut rest), plain_string(&mut rest));
                sink.put(&encoded[..encoded.len() - rest.len()]).map(|()| Self::Encoded(rest))
            }
            _ => Ok(self),
        }
    }

    pub(super) fn type_byte(self) -> &'a [u8] {
        match self {
            Self::String(_)
            | Self::Lzf { .. }
            | Self::Value(Value::String(_) | Value::LongString(_)) => &[value_type::STRING],
            Self::Value(Value::List(_)) => &[value_type::LIST],
            Self::ValkeyHash(_) => &[value_type::VALKEY_HASH_EXPIRING],
            Self::Value(Value::Hash(hash)) if hash.earliest_expiry().is_some() => {
                &[value_type::HASH_EXPIRING]
            }
            Self::Value(Value::Hash(_)) => &[value_type::HASH],
            Self::Value(Value::Set(set)) if set.is_intset() => &[value_type::SET_INTSET],
            Self::Value(Value::Set(_)) => &[value_type::SET],
            Self::Value(Value::SortedSet(_)) => &[value_type::ZSET],
            Self::Value(Value::Stream(_)) => &[value_type::STREAM],
            Self::Encoded(encoded) => encoded.get(..1).unwrap_or_default(),
        }
    }

    pub(super) fn put_body<S: Sink>(self, sink: &mut S) -> Result<(), S::Error> {
        match self {
            Self::Value(value) => put_value(value, sink),
            Self::ValkeyHash(Value::Hash(hash)) => put_hash(hash, FieldFormat::Valkey, sink),
            Self::ValkeyHash(_) => unreachable!("only a hash has fields"),
            Self::String(string) => sink.put_string(string),
            Self::Lzf { lzf, length } => sink.put_lzf_string(lzf, length),
            Self::Encoded(encoded) => match string_in(encoded) {
                Some(string) => sink.put_string(string),
                None => sink.put(encoded.get(1..).unwrap_or_default()),
            },
        }
    }
}

/// The string in what [`ValueRef::encode`] made of one. `None` for anything else.
pub(super) fn string_in(encoded: &[u8]) -> Option<&[u8]> {
    let mut body = encoded.strip_prefix(&[value_type::STRING])?;
    plain_string(&mut body).filter(|_| body.is_empty())
}

fn put_value<S: Sink>(value: &Value, sink: &mut S) -> Result<(), S::Error> {
    match value {
        Value::String(string) => sink.put_string(string),
        Value::LongString(string) => {
            put_counted(&**string, PartFormat::Bytes, sink, |sink, it| sink.put(it))
        }
        Value::Stream(stream) => put_stream(stream, sink),
        Value::List(list) => {
            put_counted(list, PartFormat::ListElements, sink, |sink, it| sink.put_string(&it))
        }
        Value::Hash(hash) => put_hash(hash, FieldFormat::of(hash), sink),
        Value::Set(set) if set.is_intset() => put_intset(set, sink),
        Value::Set(set) => {
            put_counted(set, PartFormat::SetMembers, sink, |sink, it| sink.put_string(&it))
        }
        Value::SortedSet(set) => {
            put_counted(set, PartFormat::ScoredMembers, sink, |sink, (member, score)| {
                sink.put_string(&member)?;
                sink.put(&score.to_le_bytes())
            })
        }
    }
}

#[inline]
fn put_hash<S: Sink>(hash: &Hash, format: FieldFormat, sink: &mut S) -> Result<(), S::Error> {
    if let FieldFormat::Redis { earliest } = format {
        sink.put(&earliest.to_le_bytes())?;
    }
    put_counted(hash, PartFormat::HashFields(format), sink, |sink, field| format.put(field, sink))
}

/// A count, and then the value's parts, or the elements of a packed one through `put`.
fn put_counted<T: Ranked, S: Sink>(
    value: &T,
    format: PartFormat,
    sink: &mut S,
    put: impl Fn(&mut S, T::Item<'_>) -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    sink.put_number(value.size() as u64)?;
    if let Some(layout) = value.layout() {
        return sink.put_parts(format, layout);
    }
    let mut outcome = Ok(());
    whole(value.visit_all(&mut Parts::none(), |_, element| {
        if outcome.is_ok() {
            outcome = put(sink, element);
        }
        Ok(())
    }));
    outcome
}

fn put_intset<S: Sink>(set: &Set, sink: &mut S) -> Result<(), S::Error> {
    let mut integers = set.integers().into_iter().flatten();
    let ends = [integers.clone().next(), integers.clone().next_back()];
    let width = ends.into_iter().flatten().fold(2, |width, end| match end {
        _ if i16::try_from(end).is_ok() => width,
        _ if i32::try_from(end).is_ok() => width.max(4),
        _ => 8,
    });
    let header = [width as u32, set.len() as u32].map(u32::to_le_bytes);
    sink.put_number((size_of_val(&header) + width * set.len()) as u64)?;
    sink.put(header.as_flattened())?;
    integers.try_for_each(|integer| sink.put(&integer.to_le_bytes()[..width]))
}
