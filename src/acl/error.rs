//! Why rules are refused, and why commands are. The wording is Redis's, which clients match on.

use std::io;
use std::path::PathBuf;

use crate::commands::CommandError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("Syntax error")]
    Syntax,
    #[error("Unknown command or category name in ACL")]
    UnknownName,
    #[error(
        "Adding a pattern after the * pattern (or the 'all{0}' flag) is not valid and does not have \
         any effect. Try 'reset{0}' to start with an empty list of {1}"
    )]
    AfterAll(&'static str, &'static str),
    #[error("The password you are trying to remove from the user does not exist")]
    NoSuchPassword,
    #[error(
        "The password hash must be exactly 64 characters and contain only lowercase hexadecimal \
         characters"
    )]
    BadHash,
    #[error("Allowing first-arg of a subcommand is not supported")]
    ArgumentOfSubcommand,
}

/// Its text quotes the rule, so it is only for whoever sent that. Logs get [`Self::discreetly`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("Usernames can't contain spaces or null characters, or be empty")]
    Name,
    #[error("Unmatched parenthesis in acl selector starting at '{0}'.")]
    Unclosed(Box<str>),
    #[error("Error in ACL SETUSER modifier '{rule}': {fault}")]
    Rule { rule: Box<str>, position: usize, fault: Fault },
}

impl RuleError {
    /// Quotes only the names of commands: any other mistyped rule may be part of a password.
    pub fn discreetly(&self) -> String {
        match self {
            Self::Name => self.to_string(),
            Self::Unclosed(_) => "Unmatched parenthesis in selector definition".into(),
            Self::Rule { rule, fault: fault @ Fault::UnknownName, .. } => {
                format!("Error in applying operation '{}': {fault}", rule.escape_debug())
            }
            Self::Rule { position, fault, .. } => format!("{fault} in rule {position}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UsersError {
    #[error("users are defined both by `user` directives and by aclfile: keep one or the other")]
    TwoSources,
    #[error(
        "This Redis instance is not configured to use an ACL file. Set aclfile, or keep users in \
         the configuration file with ACL SETUSER and CONFIG REWRITE."
    )]
    NoFile,
    #[error("Error loading ACLs, opening file '{}': {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("There was an error trying to save the ACLs to '{}': {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    /// Each says where it is.
    #[error("{}. No ACL user has been changed.", .0.join(". "))]
    Mistakes(Vec<String>),
}

/// What was not allowed. Of the refusals by a user's selectors, the last in this order is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Command,
    Key,
    /// An argument that stands for any number of keys, as the patterns of SORT do.
    KeyPattern,
    Channel,
    Password,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Denial {
    pub reason: Reason,
    /// Which word of the request it is about.
    pub index: usize,
}

impl From<RuleError> for CommandError {
    fn from(error: RuleError) -> Self {
        Self::Acl(error.to_string().into())
    }
}

impl From<UsersError> for CommandError {
    fn from(error: UsersError) -> Self {
        Self::Acl(error.to_string().into())
    }
}
