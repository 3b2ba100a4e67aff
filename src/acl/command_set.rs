//! The commands that a selector allows, and the rules that made them so.

use ahash::HashSet;
use bitvec::vec::BitVec;
use indexmap::IndexMap;

use super::error::Fault;
use crate::commands::{Categories, CommandTable, Row};
use crate::config::is_other_servers_command;
use crate::glob;
use crate::resp::Request;

/// Categories of types that only Redis 8 has, and subcommands that Redis or Valkey has of commands
/// that pagedis has too.
const OTHER_SERVERS_NAMES: &[&str] = &[
    "@array",
    "@bloom",
    "@cms",
    "@cuckoo",
    "@json",
    "@search",
    "@tdigest",
    "@timeseries",
    "@topk",
    "client|capa",
    "client|import-source",
    "cluster|*",
    "debug|*",
    "memory|malloc-stats",
    "script|show",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct CommandSet {
    starts_from_all: bool,
    /// Since then, in order: a name such as `get`, `config|set` or `@read`, and whether it was
    /// allowed. A rule that a later one undoes is left out.
    rules: IndexMap<Box<[u8]>, bool, ahash::RandomState>,
    /// By [`Row::index`].
    allowed: BitVec,
    /// Rows that are allowed with a certain first argument, as by `+select|0`. In lower case.
    first_arguments: HashSet<(u16, Vec<u8>)>,
}

impl CommandSet {
    pub fn new(has_all: bool, table: &CommandTable) -> Self {
        Self {
            starts_from_all: has_all,
            rules: IndexMap::default(),
            allowed: BitVec::repeat(has_all, table.rows().len()),
            first_arguments: HashSet::default(),
        }
    }

    pub fn has_all(&self) -> bool {
        self.allowed.all()
    }

    #[inline]
    pub fn allows(&self, row: Row, request: Request<'_>) -> bool {
        let is_listed = |word: &[u8]| {
            !self.first_arguments.is_empty()
                && self.first_arguments.contains(&(row.index, word.to_ascii_lowercase()))
        };
        self.allowed[usize::from(row.index)] || request.get(1).is_some_and(is_listed)
    }

    /// Applies `+name` or `-name`. Commands go by their names before any `rename-command`.
    pub fn change(&mut self, name: &[u8], allows: bool, table: &CommandTable) -> Result<(), Fault> {
        let name = &name.to_ascii_lowercase()[..];
        if name == b"@all" {
            *self = Self::new(allows, table);
            return Ok(());
        }
        let rows = rows_named(name, table);
        for row in &rows {
            self.allowed.set(usize::from(row.index), allows);
        }
        if rows.is_empty() {
            if !is_only_elsewhere(name, table) {
                self.allow_first_argument(name, allows, table)?;
            }
            self.rules.shift_remove(name);
        } else {
            self.first_arguments.retain(|(index, _)| rows.iter().all(|row| row.index != *index));
            self.rules.retain(|earlier, _| !is_within(earlier, name));
        }
        self.rules.insert(name.into(), allows);
        Ok(())
    }

    pub fn rules(&self) -> impl Iterator<Item = Vec<u8>> {
        let all = (&b"@all"[..], self.starts_from_all);
        let later = self.rules.iter().map(|(name, &allows)| (&**name, allows));
        let spell =
            |(name, allows): (&[u8], bool)| [if allows { b"+" } else { b"-" }, name].concat();
        std::iter::once(all).chain(later).map(spell)
    }

    fn allow_first_argument(
        &mut self,
        name: &[u8],
        allows: bool,
        table: &CommandTable,
    ) -> Result<(), Fault> {
        let bar = memchr::memrchr(b'|', name).filter(|_| allows).ok_or(Fault::UnknownName)?;
        let command = &name[..bar];
        let argument = &name[bar + 1..];
        match rows_named(command, table)[..] {
            [row] if row.spec.name.as_bytes() == command && row.name_words > 1 => {
                Err(Fault::ArgumentOfSubcommand)
            }
            [_, ..] if argument.is_empty() => Err(Fault::Syntax),
            [row] if row.spec.name.as_bytes() == command => {
                self.first_arguments.insert((row.index, argument.into()));
                Ok(())
            }
            _ => Err(Fault::UnknownName),
        }
    }
}

/// The rows of a category, of a command with all its subcommands, or of one subcommand.
fn rows_named(name: &[u8], table: &CommandTable) -> Vec<Row> {
    let category = name.strip_prefix(b"@").and_then(Categories::named);
    let is_named = |row: &Row| match category {
        Some(category) => row.categories().contains(category),
        None => is_within(row.spec.name.as_bytes(), name),
    };
    table.rows().iter().copied().filter(is_named).collect()
}

/// For a name with no row. A rule written for Redis or Valkey is kept, though it has no effect.
fn is_only_elsewhere(name: &[u8], table: &CommandTable) -> bool {
    let command = name.split(|&byte| byte == b'|').next().unwrap_or_default();
    is_other_servers_command(command) && rows_named(command, table).is_empty()
        || OTHER_SERVERS_NAMES.iter().any(|known| glob::matches(known.as_bytes(), name))
}

/// Whether `name` is `whole` itself, or a subcommand of it.
fn is_within(name: &[u8], whole: &[u8]) -> bool {
    matches!(name.strip_prefix(whole), Some([] | [b'|', ..]))
}
