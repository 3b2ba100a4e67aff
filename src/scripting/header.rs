//! The `#!` line that opens a library, and may open a script.

use super::ScriptError;
use super::error::lossy;
use crate::words::{self, excerpt};

/// Splitting a line into words takes many times its size.
const LONGEST_LINE: usize = 64 << 10;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    /// As scripts spell them, such as `no-writes`.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    /// Those in a script's `#!` line, if it has a valid one.
    pub fn declared_in(source: &[u8]) -> Option<Self> {
        of_script(source).ok()?.0
    }

    pub(super) fn named(wanted: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| flag.names().any(|name| name.as_bytes() == wanted))
    }
}

struct Header<'a> {
    engine: Vec<u8>,
    options: Vec<Vec<u8>>,
    /// Starts with the header's line break, so that lines keep their numbers.
    body: &'a [u8],
}

fn split(source: &[u8], longest_line: usize) -> Option<Header<'_>> {
    let length = memchr::memchr(b'\n', source).filter(|&length| length <= longest_line)?;
    let (line, body) = source.split_at(length);
    let mut options = words::split(line).ok()?.into_iter();
    let engine = options.next()?.strip_prefix(b"#!")?.to_vec();
    Some(Header { engine, options: options.collect(), body })
}

/// A script's flags, if it has a header, and its code.
pub(super) fn of_script(source: &[u8]) -> Result<(Option<ScriptFlags>, &[u8]), ScriptError> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let Header { engine, options, body } =
        split(source, LONGEST_LINE).ok_or(ScriptError::Shebang)?;
    if engine != b"lua" {
        return Err(ScriptError::ShebangEngine(format!("#!{}", excerpt(&engine)).into()));
    }
    let mut flags = ScriptFlags::empty();
    for option in &options {
        let names = option
            .strip_prefix(b"flags=")
            .ok_or_else(|| ScriptError::ShebangOption(excerpt(option)))?;
        for name in names.split(|&byte| byte == b',').filter(|_| !names.is_empty()) {
            flags |=
                ScriptFlags::named(name).ok_or_else(|| ScriptError::ShebangFlag(excerpt(name)))?;
        }
    }
    Ok((Some(flags), body))
}

/// A library's name and its code. One that `is_stored` was accepted once, however long its header.
pub(super) fn of_library(source: &[u8], is_stored: bool) -> Result<(Box<str>, &[u8]), ScriptError> {
    if !source.starts_with(b"#!") {
        return Err(ScriptError::NoMetadata);
    }
    let longest_line = if is_stored { usize::MAX } else { LONGEST_LINE };
    let Header { engine, options, body } =
        split(source, longest_line).ok_or(ScriptError::Metadata)?;
    let mut name = None;
    for option in &options {
        let value = (option.split_at_checked("name=".len()))
            .and_then(|(key, value)| key.eq_ignore_ascii_case(b"name=").then_some(value))
            .ok_or_else(|| ScriptError::MetadataValue(excerpt(option)))?;
        if name.replace(value).is_some() {
            return Err(ScriptError::NameRepeated);
        }
    }
    let name = valid_name(name.ok_or(ScriptError::Unnamed)?)?;
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(ScriptError::NoSuchEngine(excerpt(&engine)));
    }
    Ok((name, body))
}

/// Libraries and functions are named by the same rule.
pub(super) fn valid_name(name: &[u8]) -> Result<Box<str>, ScriptError> {
    let is_allowed = |&byte: &u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if name.is_empty() || !name.iter().all(is_allowed) {
        return Err(ScriptError::InvalidName);
    }
    Ok(lossy(name))
}
