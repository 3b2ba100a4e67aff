//! OBJECT HELP, which needs the command table. The other subcommands need only a database.

use super::{Handler, help};
use crate::command_table;
use crate::commands::Command;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Lists the subcommands.
    "object|help" "", Exactly(2), LOADING, [] => help;
};
