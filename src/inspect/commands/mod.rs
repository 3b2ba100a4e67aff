//! A file for each subcommand.

pub mod advise;
pub mod get;
pub mod info;
pub mod list;
pub mod map;
pub mod verify;
pub mod watch;
