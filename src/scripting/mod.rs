//! Compiles and runs Lua scripts and function libraries, in a sandbox on Lua 5.1.
//!
//! It knows nothing of clients or keys. All that a script does to the server goes through [`Host`].

mod api;
mod cache;
mod error;
mod from_resp;
mod header;
mod host;
mod kind;
mod libraries;
mod lua;
mod modules;
mod registration;
mod sandbox;
mod script;
mod to_resp;
mod watchdog;

pub use cache::{CachedBy, ScriptCache};
pub use error::ScriptError;
pub use header::ScriptFlags;
pub use host::{Host, Targets};
pub use kind::Kind;
pub use libraries::{Libraries, Library, OnConflict};
pub use registration::LoadLimits;
pub use script::Script;
pub use watchdog::Watchdog;
