//! The expired fields of hashes, as a command meets them.
//!
//! They are removed when a command names them, and otherwise in the background. A replica, or a
//! primary that is paused, may not remove them. So commands also hide those that they come across.

use smallvec::SmallVec;

use super::{Db, IfMissing, StoreError};
use crate::keyspace::{Entry, Group};
use crate::resp::OwnedRequest;
use crate::store::{Event, Store};
use crate::values::long::Stub;
use crate::values::parts::count_in_one_step;
use crate::values::{Hash, Named};
use crate::vm::Use;

impl Db<'_> {
    /// A field has expired if its time is before this. For a replayed write, none has.
    #[inline]
    pub fn field_time(&self) -> i64 {
        if self.store.heeds_time() { self.unix_ms() } else { i64::MIN }
    }

    /// Removes those of these fields that have expired. A write always does, as it would otherwise
    /// find them; a read does if the store may.
    #[inline]
    pub fn expire_fields<'n>(
        &mut self,
        key: &[u8],
        mut names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
        usage: Use,
    ) -> Result<(), StoreError> {
        while names.len() > 0 && self.has_fields_to_remove(key, usage) {
            let count = count_in_one_step(names.clone().map(<[u8]>::len));
            self.expire_named(key, names.clone().take(count))?;
            names.nth(count - 1);
        }
        Ok(())
    }

    fn expire_named<'n>(
        &mut self,
        key: &[u8],
        names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    ) -> Result<(), StoreError> {
        let (now, mut expired) = (self.unix_ms(), Vec::new());
        if let Some((hash, mut parts)) = self.unseen().read::<Hash>(key)? {
            hash.for_each_name(&mut parts, names, |parts, name| {
                let field = hash.get(parts, name)?.filter(|it| it.is_expired(now));
                expired.extend(field.map(|it| SmallVec::<[u8; 24]>::from_slice(&it.name)));
                Ok(())
            })?;
        }
        expired.sort_unstable();
        expired.dedup();
        self.remove_expired(key, expired.into_iter().collect())
    }

    /// Removes the expired fields of a hash, or of up to `most_parts` of its parts, if the store may.
    /// Returns how many fields it has looked at.
    pub fn expire_some_fields(
        &mut self,
        key: &[u8],
        most_parts: usize,
    ) -> Result<usize, StoreError> {
        if !self.has_fields_to_remove(key, Use::Read) {
            return Ok(0);
        }
        let (now, mut expired) = (self.unix_ms(), Vec::new());
        let mut db = self.unseen();
        let Some((hash, mut parts)) = db.read::<Hash>(key)? else { return Ok(0) };
        let looked_at = hash.visit_expired(&mut parts, now, most_parts, |field| {
            expired.push((field.expires_at, SmallVec::<[u8; 24]>::from_slice(&field.name)));
        });
        drop(db);
        // Replicas get the removals in the order in which the fields expired.
        expired.sort_by_key(|&(deadline, _)| deadline);
        self.remove_expired(key, expired.into_iter().map(|(_, name)| name).collect())?;
        Ok(looked_at?)
    }

    #[inline]
    fn has_fields_to_remove(&mut self, key: &[u8], usage: Use) -> bool {
        self.store.keyspace[self.table].count(Group::VolatileFields) > 0
            && self.find(key).is_some_and(|place| {
                self.store.has_expired_fields(&self.store.keyspace[place])
                    && (usage == Use::Write || self.store.may_expire(place))
            })
    }

    /// This database, for lookups that count as neither hits nor uses.
    fn unseen(&mut self) -> Db<'_> {
        self.frozen = None;
        Db { touches: false, ..Db::new(self.store, self.index) }
    }

    /// This is no change by the command, just as the expiry of a key is not.
    fn remove_expired(&mut self, key: &[u8], names: OwnedRequest) -> Result<(), StoreError> {
        let count = names.borrow().len();
        if count == 0 {
            return Ok(());
        }
        let mut is_emptied = false;
        self.unseen().modify(key, IfMissing::Skip, |hash: &mut Hash, parts| {
            // Replicas will be sent each name in full.
            names.borrow().iter().filter_map(Stub::of).try_for_each(|it| parts.check_text(it))?;
            hash.remove_all(parts, names.borrow().iter())?;
            is_emptied = hash.is_empty();
            Ok::<_, StoreError>(true)
        })?;
        self.store.stats.expired_fields += count as u64;
        self.store.changes.note_expired_fields(self.index, key, names);
        if is_emptied && self.remove(key) {
            self.announce(key, Event::DEL);
        }
        Ok(())
    }
}

impl Store {
    #[inline]
    pub(in crate::store) fn has_expired_fields(&self, entry: &Entry) -> bool {
        entry.fields_expire_at().is_some_and(|it| it < self.now.unix_ms()) && self.heeds_time()
    }
}
