//! Redis 7's list of the files that make up an AOF. Each line is like:
//!
//! ```text
//! file appendonly.aof.2.incr.aof seq 2 type i
//! ```
//!
//! pagedis adds its [`Lineage`] in a comment, which Redis skips, and drops when it writes the file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::number::parse_integer;
use crate::persistence::lineage::{Lineage, to_json};
use crate::words::{self, Quoted};

const LINEAGE_PREFIX: &str = "# pagedis ";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ManifestError {
    #[error("line {0} does not give a plain file name, a seq and a type of b, i or h")]
    Malformed(usize),
    #[error("line {0} gives a second base file, or an incremental file out of order")]
    OutOfOrder(usize),
    #[error("it lists no files")]
    Empty,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Listed {
    pub name: OsString,
    pub sequence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest {
    pub base: Option<Listed>,
    pub increments: Vec<Listed>,
    pub lineage: Option<Lineage>,
}

impl Manifest {
    pub fn parse(text: &[u8]) -> Result<Self, ManifestError> {
        let mut manifest = Self::default();
        for (number, line) in (1..).zip(text.split(|&byte| byte == b'\n')) {
            if let Some(json) = line.strip_prefix(LINEAGE_PREFIX.as_bytes()) {
                manifest.lineage = serde_json::from_slice(json).ok();
            }
            if line.trim_ascii().is_empty() || line.starts_with(b"#") {
                continue;
            }
            let (file, kind) = parse_line(line).ok_or(ManifestError::Malformed(number))?;
            let follows = |last: &Listed| last.sequence < file.sequence;
            match &kind[..] {
                b"b" if manifest.base.is_none() => manifest.base = Some(file),
                b"i" if manifest.increments.last().is_none_or(follows) => {
                    manifest.increments.push(file);
                }
                b"b" | b"i" => return Err(ManifestError::OutOfOrder(number)),
                // History: a file that has been replaced, and awaits removal.
                b"h" => {}
                _ => return Err(ManifestError::Malformed(number)),
            }
        }
        if manifest.is_empty() { Err(ManifestError::Empty) } else { Ok(manifest) }
    }

    pub fn is_empty(&self) -> bool {
        self.files().next().is_none()
    }

    /// In the order in which they are loaded.
    pub fn files(&self) -> impl Iterator<Item = &Listed> {
        self.base.iter().chain(&self.increments)
    }

    pub fn to_text(&self) -> String {
        let line = |file: &Listed, kind| {
            let name = file.name.as_bytes();
            let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"'\\".contains(byte);
            let name = match name.iter().all(is_plain) {
                true => name.escape_ascii().to_string(),
                false => Quoted(name).to_string(),
            };
            format!("file {name} seq {} type {kind}\n", file.sequence)
        };
        let base = self.base.iter().map(|file| line(file, 'b'));
        let increments = self.increments.iter().map(|file| line(file, 'i'));
        let lineage = self.lineage.iter().map(|it| format!("{LINEAGE_PREFIX}{}\n", to_json(it)));
        base.chain(increments).chain(lineage).collect()
    }
}

/// Newer servers add fields, which are ignored.
fn parse_line(line: &[u8]) -> Option<(Listed, Vec<u8>)> {
    let words = words::split(line).ok()?;
    let field = |name: &[u8]| Some(&words.chunks_exact(2).find(|pair| pair[0] == name)?[1]);
    let name = OsString::from_vec(field(b"file")?.clone());
    let sequence = parse_integer(field(b"seq")?)?.try_into().ok()?;
    let is_plain = Path::new(&name).file_name() == Some(OsStr::new(&name));
    is_plain.then_some((Listed { name, sequence }, field(b"type")?.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_names_come_back_and_unknown_fields_are_ignored() {
        let text = b"# note\nfile \"a b\\n'\" seq 3 type b\nfile x seq 1 type h\n\
                     type i seq 4 file c startoffset 9\n";
        let manifest =
            Manifest { lineage: Some(Lineage::new(None)), ..Manifest::parse(text).unwrap() };
        assert_eq!(manifest.files().map(|file| &file.name).collect::<Vec<_>>(), ["a b\n'", "c"]);
        assert_eq!(Manifest::parse(manifest.to_text().as_bytes()), Ok(manifest));
    }

    #[test]
    fn faults_are_named() {
        for (text, fault) in [
            ("file ../a seq 1 type b", ManifestError::Malformed(1)),
            ("file a seq 1 type b\nfile b seq", ManifestError::Malformed(2)),
            ("file a seq 1 type x", ManifestError::Malformed(1)),
            ("file a seq 1 type b\nfile b seq 2 type b", ManifestError::OutOfOrder(2)),
            ("file a seq 2 type i\nfile b seq 1 type i", ManifestError::OutOfOrder(2)),
            ("\n", ManifestError::Empty),
        ] {
            assert_eq!(Manifest::parse(text.as_bytes()), Err(fault), "{text}");
        }
    }
}
