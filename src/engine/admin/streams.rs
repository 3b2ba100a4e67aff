//! The stream subcommands that need the command table.

use super::{Handler, help};
use crate::command_table;
use crate::commands::Command;

pub(super) const COMMANDS: &[Command<Handler>] = command_table! {
    /// Lists the subcommands of XGROUP.
    "xgroup|help" "", Exactly(2), LOADING, [] => help;
    /// Lists the subcommands of XINFO.
    "xinfo|help" "", Exactly(2), LOADING, [] => help;
};
