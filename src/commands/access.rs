//! What a command does to each of its keys, and so which permissions an ACL user needs for it.
//!
//! Unless its row says less, a write is taken to read and change its keys, and any other command
//! to read them. So a row that says nothing asks for too much, never for too little.

use super::{Flags, KeySpec};
use crate::resp::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Its reply tells of the value, such as its length, but has no part of it.
    Inspects,
    Reads,
    ReadsAndUpdates,
    // The rest change the key, and reply with no part of its value.
    Inserts,
    Updates,
    Deletes,
    Overwrites,
    RemovesKey,
}

impl Access {
    pub fn needs_read(self) -> bool {
        matches!(self, Self::Reads | Self::ReadsAndUpdates)
    }

    pub fn needs_write(self) -> bool {
        !matches!(self, Self::Inspects | Self::Reads)
    }

    /// As COMMAND shows it.
    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Inspects => &["RO"],
            Self::Reads => &["RO", "access"],
            Self::ReadsAndUpdates => &["RW", "access", "update"],
            Self::Inserts => &["RW", "insert"],
            Self::Updates => &["RW", "update"],
            Self::Deletes => &["RW", "delete"],
            Self::Overwrites => &["OW", "update"],
            Self::RemovesKey => &["RM", "delete"],
        }
    }
}

/// What a key spec says of its [`Access`].
#[derive(Clone, Copy, Debug)]
pub enum Declared {
    Nothing,
    Always(Access),
    /// This much with the options that pass the test. With any others, it is as if undeclared.
    When(fn(Request<'_>) -> bool, Access),
}

macro_rules! declarations {
    ($($method:ident => $access:ident,)+) => {$(
        pub const fn $method(self) -> Self {
            Self { access: Declared::Always(Access::$access), ..self }
        }
    )+};
}

impl KeySpec {
    declarations! {
        inspects => Inspects,
        reads => Reads,
        inserts => Inserts,
        updates => Updates,
        deletes => Deletes,
        overwrites => Overwrites,
        removes_key => RemovesKey,
    }

    /// Has what was just declared hold only for the requests that pass `test`.
    pub const fn when(self, test: fn(Request<'_>) -> bool) -> Self {
        let Declared::Always(access) = self.access else { panic!("nothing has been declared") };
        Self { access: Declared::When(test, access), ..self }
    }

    /// For a command with these `flags`. Without a request, the most that any could need.
    pub fn access(&self, flags: Flags, request: Option<Request<'_>>) -> Access {
        match self.access {
            Declared::Always(access) => access,
            Declared::When(test, access) if request.is_some_and(test) => access,
            _ if flags.intersects(Flags::WRITE | Flags::MAY_WRITE) => Access::ReadsAndUpdates,
            _ => Access::Reads,
        }
    }
}

/// Which of a command's arguments are channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    None,
    First,
    All,
    /// All are glob patterns.
    Patterns,
}
