//! The databases that a selector allows, under Valkey's rules `alldbs`, `resetdbs` and `db=0,1`.

use std::collections::BTreeSet;

use super::error::Fault;
use crate::commands::{Categories, Flags, Row};
use crate::number::parse_integer;
use crate::resp::Request;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Databases {
    All,
    Only(BTreeSet<usize>),
}

impl Databases {
    /// Reads what follows `db=`.
    pub fn parse(list: &[u8]) -> Result<Self, Fault> {
        let numbers: Option<_> = list.split(|&byte| byte == b',').map(parse_database).collect();
        numbers.map(Self::Only).ok_or(Fault::Syntax)
    }

    /// `selected` is the database that the command will run in, if that is known yet.
    pub fn allow(&self, selected: Option<usize>, row: Row, request: Request<'_>) -> bool {
        let Self::Only(allowed) = self else { return true };
        let indexes = (row.spec.databases)(request);
        let is_on_data = Categories::KEYSPACE | Categories::READ | Categories::WRITE;
        let uses_selected = !row.spec.keys.is_empty()
            || indexes.is_empty() && row.categories().intersects(is_on_data);
        // A word that is no number is left for the handler to refuse.
        let named = indexes.iter().filter_map(|&index| parse_database(request.get(index)?));
        let mut used = named.chain(selected.filter(|_| uses_selected));
        !row.has(Flags::ALL_DATABASES) && used.all(|database| allowed.contains(&database))
    }

    /// None is needed for all of them, and so the user can be given to Redis too.
    pub fn rule(&self) -> Option<Vec<u8>> {
        match self {
            Self::All => None,
            Self::Only(allowed) if allowed.is_empty() => Some(b"resetdbs".into()),
            Self::Only(allowed) => {
                let numbers: Vec<_> = allowed.iter().map(usize::to_string).collect();
                Some(format!("db={}", numbers.join(",")).into())
            }
        }
    }
}

fn parse_database(word: &[u8]) -> Option<usize> {
    parse_integer(word)?.try_into().ok()
}
