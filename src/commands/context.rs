//! All that a handler can reach.

use std::convert::Infallible;
use std::time::Duration;

use super::{CommandError, CommandResult, DeferredReply};
use crate::config::Config;
use crate::quota::Quota;
use crate::resp::{Mark, OwnedRequest, Replacements, Reply};
use crate::spool::Spool;
use crate::store::Db;
use crate::values::Kind;

/// The name of a key, group or consumer is copied for notifications, tracking and its record, and
/// all of that must fit in the slack.
pub const LONGEST_NAME_WITH_VM: usize = 1 << 20;

/// The fields are separate so that a value can be borrowed from `db` while `reply` is written.
/// If the handler fails, whatever it has replied is taken back.
pub struct Context<'a> {
    pub db: Db<'a>,
    pub reply: &'a mut Reply,
    pub effects: &'a mut Effects,
    pub config: &'a Config,
    /// How many of the deferred replies are those of earlier commands of a transaction.
    pub deferred_before: usize,
}

impl Context<'_> {
    /// [`Reply::insert_at`], for a reply some of which may have been deferred.
    pub fn insert_at(&mut self, mark: Mark, write: impl FnOnce(&mut Reply)) {
        let before = self.reply.len_since(mark);
        self.reply.insert_at(mark, write);
        let length = self.reply.len_since(mark) - before;
        for (place, _) in &mut self.effects.deferred[self.deferred_before..] {
            *place = place.after_insertion(mark, length);
        }
    }

    /// How long a command may make a string. What is replayed may have met a higher limit.
    #[inline]
    pub fn longest_string(&self) -> usize {
        // A string's zeros take no RAM, but every save has to write them out.
        const LONGEST_STRING: usize = 64 << 30;
        if self.db.is_replaying() {
            LONGEST_STRING
        } else {
            self.config.proto_max_bulk_len.min(LONGEST_STRING)
        }
    }

    /// For the name of a stream's group or consumer, which never leaves RAM.
    #[inline]
    pub fn check_name(&self, name: &[u8]) -> CommandResult {
        if name.len() > LONGEST_NAME_WITH_VM && self.config.vm_enabled && !self.db.is_replaying() {
            return Err(CommandError::NameTooLong("a group's or consumer's name"));
        }
        Ok(())
    }
}

/// A wish to be run again when one of `keys` holds a value of `kind`.
#[derive(Debug)]
pub struct Block {
    pub keys: Vec<Vec<u8>>,
    pub kind: Kind,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// Whether it is also run again, to fail, when a key goes or changes its type.
    pub needs_its_keys: bool,
    /// In place of a request whose meaning would shift while it waits.
    pub run_again_as: Option<OwnedRequest>,
}

impl Block {
    /// A `timeout` of zero is for ever.
    pub fn new<'k>(
        keys: impl IntoIterator<Item = &'k [u8]>,
        kind: Kind,
        timeout: Duration,
    ) -> Self {
        let keys = keys.into_iter().map(<[u8]>::to_vec).collect();
        let timeout = Some(timeout).filter(|timeout| !timeout.is_zero());
        Self { keys, kind, timeout, needs_its_keys: false, run_again_as: None }
    }
}

/// What a handler asks of the engine, beyond its reply.
#[derive(Default)]
pub struct Effects {
    /// Whether anything, such as the AOF, receives writes.
    pub is_propagating: bool,
    /// If there are none, a command that changed something is propagated as it came.
    pub replacements: Replacements,
    /// False inside a transaction, where a blocking command answers as if it had timed out.
    pub may_block: bool,
    pub block: Option<Block>,
    /// Whether the reply goes to a socket, so that a long one can be written as that drains.
    pub may_defer: bool,
    /// Such replies, each with its place in the client's output.
    pub deferred: Vec<(Mark, DeferredReply)>,
    /// What those are charged to.
    pub quota: Quota,
    /// Whether a script has called the command.
    pub is_in_script: bool,
}

impl Effects {
    pub fn new(spool: &Spool, quota: &Quota) -> Self {
        Self { replacements: Replacements::new(spool), quota: quota.clone(), ..Self::default() }
    }

    /// Whether a long reply is to be deferred. One command can have any number of them, so after
    /// the first they need room. Without it they are written at once, perhaps to disk.
    #[inline]
    pub fn defers(&self) -> bool {
        self.may_defer && (self.deferred.is_empty() || self.quota.is_half_free())
    }

    /// Propagates `words` in place of a command that would not do the same if it were replayed:
    /// one that depends on time, chance or floating-point rounding, or that blocks.
    #[inline]
    pub fn propagate_as(&mut self, words: impl IntoIterator<Item: AsRef<[u8]>, IntoIter: Clone>) {
        if self.is_propagating {
            let words = words.into_iter();
            let Ok(()) = self.replacements.push_with(|command| -> Result<(), Infallible> {
                command.array(words.clone().count());
                words.for_each(|word| command.bulk(word));
                Ok(())
            });
        }
    }
}
