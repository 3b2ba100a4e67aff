//! A Redis-compatible server that keeps keys in RAM and swaps cold values to a page file.
//!
//! Modules are listed by layer, from the top down. `docs/architecture.md` gives their exact order.

// Edges.
pub mod inspect;
pub mod server;

// Coordination.
pub mod engine;

// Parts.
mod admin;
mod clients;
mod metrics;
mod persistence;
mod propagation;
mod replication;

// Features.
pub mod acl;
pub mod commands;
pub mod pubsub;
pub mod scripting;

// Memory.
pub mod store;

pub mod eviction;
pub mod vm;

// Data.
pub mod index;
pub mod keyspace;
pub mod rdb;

// Foundations.
pub mod filesystem;
pub mod logging;
pub mod process;
pub mod resp;
pub mod spool;
pub mod swapfile;
pub mod tls;
pub mod values;

pub mod config;

pub mod alloc;
pub mod clock;
pub mod glob;
pub mod lzf;
pub mod number;
pub mod quota;
pub mod roster;
pub mod words;
