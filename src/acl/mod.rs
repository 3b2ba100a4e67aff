//! ACL users, as in Redis 7: who may log in, and which commands, keys and channels each may use.
//!
//! A [`User`] never changes. A new set of rules makes a new one, which takes its place in
//! [`Users`] and in each connection's [`Login`]. So rules apply all together or not at all.

mod command_set;
mod databases;
mod error;
mod file;
mod log;
mod login;
mod selector;
#[cfg(test)]
mod tests;
mod user;
mod users;

pub use error::{Denial, Reason, RuleError, UsersError};
pub use log::{Attempt, Log, Setting};
pub use login::Login;
pub use selector::Selector;
pub use user::User;
pub use users::{DEFAULT_USER, Users};

use crate::commands::CommandTable;
use crate::config::Config;

/// What gives rules their meaning.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub commands: &'a CommandTable,
    pub config: &'a Config,
}

pub struct Acl {
    pub users: Users,
    pub log: Log,
}
