//! The values that one command combines, as SUNION and BITOP do. There may be millions of them.

use std::sync::Arc;

use super::CommandError;
use crate::resp::Request;
use crate::store::Db;
use crate::values::{Kind, Value};

/// A command has this many in RAM at once. It folds any others into one, a group at a time.
const GROUP_LEN: usize = 1024;

/// `None` where there is no such key.
pub(super) type Group = Vec<Option<Arc<Value>>>;

pub(super) struct Operands<'a> {
    unread: Request<'a>,
    kinds: &'static [Kind],
}

impl<'a> Operands<'a> {
    /// A key of any other kind is an error.
    pub fn new(keys: Request<'a>, kinds: &'static [Kind]) -> Self {
        Self { unread: keys, kinds }
    }

    pub fn has_more(&self) -> bool {
        !self.unread.is_empty()
    }

    pub fn next_group(&mut self, db: &mut Db<'_>) -> Result<Group, CommandError> {
        let keys = self.unread.take(GROUP_LEN);
        self.unread = self.unread.skip(GROUP_LEN);
        let group = db.freeze_all(keys.iter(), self.kinds)?;
        if self.has_more() {
            db.parts().make_room();
        }
        Ok(group)
    }
}
