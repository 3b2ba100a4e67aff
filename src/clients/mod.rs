//! The connected clients: each one's state, and what each waits for or follows. It runs no command.

mod blocked;
mod client;
mod deferred;
mod followers;
mod id;
mod labels;
mod lanes;
mod pause;
mod readers;
mod registry;
mod swap_wait;
mod tracking;
mod transaction;
mod turns;
mod watches;

pub(crate) use blocked::Waiting;
pub(crate) use client::{CONNECTION_BYTES, KEPT_BUFFER_BYTES, Modes, State, TLS_SESSION_BYTES};
pub use client::{Client, Peer};
pub(crate) use followers::Followers;
pub use id::ClientId;
pub(crate) use labels::Label;
pub(crate) use lanes::{Lanes, Scale, Weight};
pub(crate) use pause::Scope;
pub(crate) use registry::Clients;
pub(crate) use swap_wait::Delay;
pub(crate) use tracking::{Interest, Outlet, Tracker, Tracking};
pub(crate) use transaction::Transaction;
