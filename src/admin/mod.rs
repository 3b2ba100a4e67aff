//! The commands that steer a connection or one part of the server, and so need more than a database.
//!
//! Each family has a `Context` of its own, which names all that its handlers can reach.

pub mod acl;
pub mod client;
pub mod command;
pub mod connection;
pub mod debug;
pub mod diagnostics;
pub mod digest;
pub mod extents;
pub mod functions;
pub mod info;
pub mod memory;
pub mod pubsub;
pub mod scripts;

/// The dialect that is spoken. Clients choose their features by it.
const REDIS_VERSION: &str = "7.4.0";
