//! Redis 8.10's hashes that share their field names, which are read as ordinary hashes.
//!
//! A file defines each template once, and its hashes refer to that by number. A DUMP payload has
//! the names in front of the values.

use std::collections::HashMap;

use super::assembly::PieceSink;
use super::build::Builder;
use super::compact::Container;

use super::error::RdbError;
use super::format::{template_names, value_type};

use super::source::Source;
use crate::number::parse_integer;
use crate::values::{Hash, Limits, Value};

const MALFORMED: RdbError = RdbError::Malformed("hash template");

type Strings = Vec<Vec<u8>>;

/// The field names of each template that a file has defined.
#[derive(Default)]
pub struct Templates(HashMap<u64, Strings>);

impl Templates {
    /// `id, count, name…`
    pub fn define(&mut self, source: &mut impl Source) -> Result<(), RdbError> {
        let id = source.number()?;
        let count = source.count()?;
        match self.0.insert(id, read_strings(source, count)?) {
            Some(_earlier) => Err(MALFORMED),
            None => Ok(()),
        }
    }

    /// Reads the body of any of [`value_type::TEMPLATED_HASHES`].
    pub fn read_hash<'a>(
        &self,
        kind: u8,
        source: &mut impl Source,
        limits: &'a Limits,
        pieces: PieceSink<'a>,
    ) -> Result<Option<Value>, RdbError> {
        let hash = Builder::new(Value::Hash(Hash::default()), limits, pieces);
        let defined = |id| self.0.get(&id).ok_or(MALFORMED);
        match kind {
            value_type::HASH_NAMES_AND_LISTPACK => {
                let names = read_names(source)?;
                join(&names, &read_id_and_values(source)?.1, hash)
            }
            value_type::HASH_NAMES_AND_VALUES => {
                let names = read_names(source)?;
                join(&names, &read_strings(source, names.len())?, hash)
            }
            value_type::HASH_TEMPLATE_LISTPACK => {
                let (id, values) = read_id_and_values(source)?;
                join(defined(id)?, &values, hash)
            }
            _ => {
                let names = defined(source.number()?)?;
                join(names, &read_strings(source, names.len())?, hash)
            }
        }
    }
}

fn read_names(source: &mut impl Source) -> Result<Strings, RdbError> {
    match source.number()? {
        template_names::LISTPACK => read_listpack(source),
        template_names::STRINGS => {
            let count = source.count()?;
            read_strings(source, count)
        }
        _ => Err(MALFORMED),
    }
}

fn read_strings(source: &mut impl Source, count: usize) -> Result<Strings, RdbError> {
    (0..count).map(|_| source.owned_string()).collect()
}

fn read_listpack(source: &mut impl Source) -> Result<Strings, RdbError> {
    let mut entries = Strings::new();
    Container::Listpack.for_each(&source.owned_string()?, |entry| {
        entries.push(entry.to_vec());
        Ok(())
    })?;
    Ok(entries)
}

/// A listpack of the template's number and then the values.
fn read_id_and_values(source: &mut impl Source) -> Result<(u64, Strings), RdbError> {
    let mut entries = read_listpack(source)?.into_iter();
    let id = entries.next().and_then(|id| parse_integer(&id)).ok_or(MALFORMED)?;
    Ok((id.cast_unsigned(), entries.collect()))
}

fn join(
    names: &[Vec<u8>],
    values: &[Vec<u8>],
    mut hash: Builder<'_>,
) -> Result<Option<Value>, RdbError> {
    if names.len() != values.len() {
        return Err(MALFORMED);
    }
    for string in names.iter().zip(values).flat_map(|(name, value)| [name, value]) {
        hash.push(string)?;
    }
    hash.finish()
}
