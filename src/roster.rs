//! Who is interested in each name: the subscribers of channels, the watchers of keys.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

/// A name is listed only while it has members.
pub struct Roster<Member>(IndexMap<Box<[u8]>, BTreeSet<Member>, ahash::RandomState>);

impl<Member> Default for Roster<Member> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<Member: Ord> Roster<Member> {
    pub fn add(&mut self, name: &[u8], member: Member) {
        self.0.entry(name.into()).or_default().insert(member);
    }

    pub fn remove(&mut self, name: &[u8], member: &Member) {
        if self.0.get_mut(name).is_some_and(|members| members.remove(member) && members.is_empty())
        {
            self.take(name);
        }
    }

    /// Removes a name, and returns who its members were.
    pub fn take(&mut self, name: &[u8]) -> Option<BTreeSet<Member>> {
        let members = self.0.swap_remove(name)?;
        if self.0.len() < self.0.capacity() / 8 {
            self.0.shrink_to_fit();
        }
        Some(members)
    }

    pub fn members(&self, name: &[u8]) -> Option<&BTreeSet<Member>> {
        self.0.get(name)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &BTreeSet<Member>)> {
        self.0.iter().map(|(name, members)| (&**name, members))
    }
}

/// A key, with the number of its database.
pub type DatabaseKey = (usize, Box<[u8]>);

/// A roster for the keys of each database.
pub struct KeyRoster<Member>(BTreeMap<usize, Roster<Member>>);

impl<Member> Default for KeyRoster<Member> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Member: Ord> KeyRoster<Member> {
    pub fn of(&mut self, database: usize) -> &mut Roster<Member> {
        self.0.entry(database).or_default()
    }

    pub fn keys_in(&self, database: usize) -> impl Iterator<Item = &[u8]> {
        self.0.get(&database).into_iter().flat_map(Roster::iter).map(|(key, _)| key)
    }

    pub fn key_count(&self) -> usize {
        self.0.values().map(|roster| roster.0.len()).sum()
    }
}
