//! Builds the errors that repeat a client's own words, which are cut short to keep them small.

use super::error::CommandError;
use crate::resp::Request;
use crate::words::{LONGEST_EXCERPT, excerpt};

impl CommandError {
    /// A client's word, cut short, to repeat in an error.
    pub fn quote(word: &[u8]) -> Box<str> {
        excerpt(word)
    }

    /// `name` is a subcommand's, as in its row.
    pub fn subcommand_syntax(name: &'static str) -> Self {
        let (command, subcommand) = name.split_once('|').unwrap_or((name, name));
        Self::SubcommandMisused(subcommand.into(), command.to_uppercase().into())
    }

    /// Has an error from [`Self::subcommand_syntax`] spell the subcommand as the client did.
    #[cold]
    pub fn repeat_subcommand_of(&mut self, request: Request<'_>) {
        if let (Self::SubcommandMisused(name, _), Some(typed)) = (self, request.get(1)) {
            *name = Self::quote(typed);
        }
    }

    pub fn no_group(key: &[u8], group: &[u8]) -> Self {
        let (key, group) = (Self::quote(key), Self::quote(group));
        Self::NoGroup(format!("consumer group '{group}' for key name '{key}'").into())
    }

    pub fn no_key_or_group(key: &[u8], group: &[u8], ending: &str) -> Self {
        let (key, group) = (Self::quote(key), Self::quote(group));
        Self::NoGroup(format!("key '{key}' or consumer group '{group}'{ending}").into())
    }

    pub fn unknown_command<'a>(name: &[u8], words: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut arguments = String::new();
        for word in words {
            let Some(room @ 1..) = LONGEST_EXCERPT.checked_sub(arguments.len()) else { break };
            arguments += &format!("'{}' ", Self::quote(&word[..word.len().min(room)]));
        }
        Self::UnknownCommand { name: Self::quote(name), arguments: arguments.into() }
    }
}
