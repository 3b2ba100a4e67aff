//! The one command table: every family's rows, found by name.

use hashbrown::HashTable;

use super::{Categories, CommandError, CommandResult, Family, Flags, Spec};
use crate::resp::Request;
use crate::words::Quoted;

#[derive(Debug, thiserror::Error)]
pub enum RenameError {
    #[error("rename-command: there is no command {}", Quoted(.0))]
    NoSuchCommand(Vec<u8>),
    #[error("rename-command: there is already a command {}", Quoted(.0))]
    NameTaken(Vec<u8>),
}

#[derive(Clone, Copy)]
pub struct Row {
    pub spec: &'static Spec,
    pub family: Family,
    /// Its place in [`CommandTable::rows`].
    pub index: u16,
    /// 2 for a subcommand, else 1.
    pub name_words: u8,
}

impl Row {
    /// Whether it has any of these flags.
    #[inline]
    pub fn has(self, flags: Flags) -> bool {
        self.spec.flags.intersects(flags)
    }

    pub fn categories(self) -> Categories {
        Categories::of(self.family, self.spec)
    }

    /// A request's words as they may be shown: without its passwords.
    pub fn redacted(self, request: Request<'_>) -> impl Iterator<Item = &[u8]> {
        request.iter().enumerate().map(move |(index, word)| {
            if (self.spec.is_secret)(request, index) { b"(redacted)" } else { word }
        })
    }

    #[inline]
    pub fn check_arity(self, request: Request<'_>) -> CommandResult {
        if self.spec.arity.allows(request.len()) {
            Ok(())
        } else {
            Err(CommandError::WrongArity(self.spec.name))
        }
    }
}

/// What a request's first word names.
#[derive(Clone)]
struct Named {
    /// In lower case.
    name: Box<[u8]>,
    /// The name before any renaming.
    original: &'static str,
    /// Absent for a command that needs a subcommand.
    row: Option<Row>,
    subcommands: Vec<(&'static str, Row)>,
}

pub struct CommandTable {
    rows: Vec<Row>,
    names: HashTable<Named>,
    /// As `names` was before `rename-command`.
    original_names: HashTable<Named>,
}

/// Ignores case. The table is fixed, so nothing is gained by making names collide.
#[inline]
fn hash_of(name: &[u8]) -> u64 {
    let packed =
        name.iter().fold(0, |hash: u64, byte| hash.rotate_left(5) ^ u64::from(byte | 0x20));
    packed.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

impl CommandTable {
    /// A command renamed to the empty string is removed.
    pub fn new(
        specs: impl Iterator<Item = (Family, &'static Spec)>,
        renames: &[(Vec<u8>, Vec<u8>)],
    ) -> Result<Self, RenameError> {
        let mut table =
            Self { rows: Vec::new(), names: HashTable::new(), original_names: HashTable::new() };
        for (family, spec) in specs {
            let name_words = spec.name.split('|').count() as u8;
            table.add(Row { spec, family, index: table.rows.len() as u16, name_words });
        }
        table.original_names = table.names.clone();
        renames.iter().try_for_each(|(old, new)| table.rename(old, new))?;
        Ok(table)
    }

    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// Each command that has not been removed: its original name, its row and its subcommands.
    pub fn commands(
        &self,
    ) -> impl Iterator<Item = (&'static str, Option<Row>, impl Iterator<Item = Row>)> {
        (self.names.iter())
            .map(|named| (named.original, named.row, named.subcommands.iter().map(|&(_, row)| row)))
    }

    /// The row that a request names, whatever its arity.
    #[inline]
    pub fn find(&self, request: Request<'_>) -> Result<Row, CommandError> {
        find_among(&self.names, request)
    }

    /// The same for an AOF or a primary. pagedis writes a renamed command under its original name,
    /// and Redis under its new one.
    pub fn find_replayed(&self, request: Request<'_>) -> Result<Row, CommandError> {
        find_among(&self.original_names, request).or_else(|_| self.find(request))
    }

    fn add(&mut self, row: Row) {
        self.rows.push(row);
        let (original, subcommand) = row.spec.name.split_once('|').unwrap_or((row.spec.name, ""));
        let name = original.as_bytes();
        let entry = self.names.entry(
            hash_of(name),
            |named| *named.name == *name,
            |named| hash_of(&named.name),
        );
        let new = || Named { name: name.into(), original, row: None, subcommands: Vec::new() };
        let named = entry.or_insert_with(new).into_mut();
        if subcommand.is_empty() {
            named.row = Some(row)
        } else {
            named.subcommands.push((subcommand, row))
        }
    }

    fn rename(&mut self, old: &[u8], new: &[u8]) -> Result<(), RenameError> {
        let entry =
            self.names.find_entry(hash_of(old), |named| named.name.eq_ignore_ascii_case(old));
        let (renamed, _) = match entry {
            Ok(entry) => entry.remove(),
            Err(_) if crate::config::is_other_servers_command(old) => return Ok(()),
            Err(_) => return Err(RenameError::NoSuchCommand(old.into())),
        };
        if named(&self.names, new).is_some() {
            return Err(RenameError::NameTaken(new.into()));
        }
        if !new.is_empty() {
            self.names.insert_unique(
                hash_of(new),
                Named { name: new.to_ascii_lowercase().into(), ..renamed },
                |named| hash_of(&named.name),
            );
        }
        Ok(())
    }
}

#[inline]
fn named<'t>(names: &'t HashTable<Named>, name: &[u8]) -> Option<&'t Named> {
    names.find(hash_of(name), |named| {
        let mut pairs = named.name.iter().zip(name);
        named.name.len() == name.len()
            && pairs.all(|(own, typed)| *own == typed.to_ascii_lowercase())
    })
}

#[inline]
fn find_among(names: &HashTable<Named>, request: Request<'_>) -> Result<Row, CommandError> {
    let unknown = || CommandError::unknown_command(request.name(), request.skip(1).iter());
    let named = named(names, request.name()).ok_or_else(unknown)?;
    match (request.get(1).filter(|_| !named.subcommands.is_empty()), named.row) {
        (None, Some(row)) => Ok(row),
        (None, None) => Err(CommandError::WrongArity(named.original)),
        (Some(word), _) => {
            let found = named
                .subcommands
                .iter()
                .find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
            // A command whose own row takes arguments answers for the subcommands that it lacks.
            let fallback = named.row.filter(|row| !row.spec.arity.allows(1));
            found.map(|&(_, row)| row).or(fallback).ok_or_else(|| {
                CommandError::UnknownSubcommand(
                    CommandError::quote(word),
                    named.original.to_uppercase().into(),
                )
            })
        }
    }
}
