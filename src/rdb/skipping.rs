//! Gets past data that pagedis cannot hold, and keeps a list of what was left out.

use std::collections::BTreeMap;
use std::path::Path;

use super::error::{RdbError, Unsupported};
use super::format::{array_element, module_field, value_type};
use super::long_strings::skip_string;
use super::source::Source;

/// What a reader has left out of a file, by kind.
#[derive(Debug, Default)]
pub struct Omissions {
    by_kind: BTreeMap<Unsupported, Omitted>,
    keys_kept: usize,
}

#[derive(Debug, Default)]
pub struct Omitted {
    pub count: u64,
    /// The database and name of the first few. A module's own state has no key.
    pub keys: Vec<(u64, Vec<u8>)>,
}

impl Omissions {
    /// Remembers the names of at most this many keys of each kind.
    pub fn keeping(keys_kept: usize) -> Self {
        Self { by_kind: BTreeMap::new(), keys_kept }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Unsupported, &Omitted)> {
        self.by_kind.iter()
    }

    /// Says in the log what was left out of the file at `path`.
    pub fn warn(&self, path: &Path) {
        for (kind, Omitted { count, .. }) in self.iter() {
            let fate = kind.fate();
            tracing::warn!("{path:?} has {kind} ({count}). By skip-unsupported-data, {fate}.");
        }
    }

    /// Notes the omission. With no list to note it in, it is an error.
    pub(super) fn note(
        list: &mut Option<Self>,
        kind: Unsupported,
        key: Option<(u64, &[u8])>,
    ) -> Result<(), RdbError> {
        let Some(list) = list else { return Err(RdbError::Skippable(kind)) };
        let omitted = list.by_kind.entry(kind).or_default();
        omitted.count += 1;
        if omitted.keys.len() < list.keys_kept {
            omitted.keys.extend(key.map(|(db, key)| (db, key.to_vec())));
        }
        Ok(())
    }
}

/// If pagedis has no such type of value, reads past its body and says what it was.
pub fn skip_value(kind: u8, source: &mut impl Source) -> Result<Option<Unsupported>, RdbError> {
    Ok(match kind {
        value_type::MODULE => {
            let name = module_name(source.number()?);
            skip_module_fields(source)?;
            Some(Unsupported::ModuleValue(name))
        }
        value_type::ARRAY => {
            skip_array(source)?;
            Some(Unsupported::Array)
        }
        _ => None,
    })
}

/// Reads past a module's own state. Returns `None` if that is empty, as it is in every dump of a
/// server that loads a module and never uses it.
pub fn skip_module_state(source: &mut impl Source) -> Result<Option<Unsupported>, RdbError> {
    let name = module_name(source.number()?);
    if source.number()? != module_field::UNSIGNED {
        return Err(RdbError::Malformed("module record"));
    }
    let _before_or_after_keys = source.number()?;
    Ok(skip_module_fields(source)?.then_some(Unsupported::ModuleState(name)))
}

/// Reads past what modules have attached to the next key.
pub fn skip_key_metadata(source: &mut impl Source) -> Result<(), RdbError> {
    for _ in 0..source.count()? {
        let _class: [u8; 4] = source.array()?;
        skip_module_fields(source)?;
    }
    Ok(())
}

/// A module's data is a list of tagged fields. Returns whether any is other than zero or empty.
fn skip_module_fields(source: &mut impl Source) -> Result<bool, RdbError> {
    let mut has_content = false;
    loop {
        has_content |= match source.number()? {
            module_field::END => return Ok(has_content),
            module_field::SIGNED | module_field::UNSIGNED => source.number()? != 0,
            module_field::FLOAT => source.array()? != [0; 4],
            module_field::DOUBLE => source.array()? != [0; 8],
            module_field::STRING => skip_string(source)?,
            _ => return Err(RdbError::Malformed("module data")),
        };
    }
}

/// `count, 0 | (1, where the next insertion goes), (index, tag, element)…`
fn skip_array(source: &mut impl Source) -> Result<(), RdbError> {
    let count = source.count()?;
    if source.number()? != 0 {
        let _insertion_index = source.number()?;
    }
    for _ in 0..count {
        let _index = source.number()?;
        match source.number()? {
            array_element::STRING | array_element::SHORT_STRING => _ = skip_string(source)?,
            array_element::INTEGER | array_element::FLOAT => _ = source.bytes(8)?,
            _ => return Err(RdbError::Malformed("array")),
        }
    }
    Ok(())
}

/// Names a module's type from its id: nine characters of six bits, then ten bits of version.
fn module_name(id: u64) -> String {
    const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    let character = |place| char::from(ALPHABET[(id >> (10 + 6 * place)) as usize & 63]);
    (0..9).rev().map(character).collect()
}
